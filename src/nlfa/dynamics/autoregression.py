"""How some variables v move from row to row:

v(t) = sum over k of v(t - k) W_k             the last few rows
     + waves(t) C                             cycles, and a constant
     + asinh(past B + b) A                    a network of the same few rows, where it pays
     + sum over l of m_l (v(t-l) - v(t-l-1))  each variable's own long memory, where it is used
     + e(t)                                   an innovation, N(0, covariance)
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from nlfa.dynamics.series import LEAD, Series, lagged
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class Transition:
    """The second network, from the past to the next row. It has the first one's asinh units."""

    B: Floats  # (lags * K, H)
    b: Floats  # (H,)
    A: Floats  # (H, K)

    def outputs(self, past: Floats) -> Floats:
        return np.arcsinh(past @ self.B + self.b) @ self.A

    def jacobians(self, past: Floats) -> Floats:
        """(rows, lags * K, K)"""
        slopes = 1 / np.hypot(1, past @ self.B + self.b)
        links = self.B.T[:, :, None] * self.A[:, None, :]
        return np.tensordot(slopes, links, 1)


@dataclass(frozen=True)
class Autoregression:
    weights: Floats  # W: (lags, K, K)
    cycles: Floats  # C: (waves, K)
    covariance: Floats  # (K, K)
    memory: Floats  # m: (length, K); no rows without a long memory
    network: Transition | None = None

    @property
    def lags(self) -> int:
        return len(self.weights)

    @property
    def size(self) -> int:
        return len(self.covariance)

    @cached_property
    def whitener(self) -> Floats:
        return whitener(self.covariance)

    def predicted(self, past: Floats, waves: Floats) -> Floats:
        """The next row without the long memory, from a `past` of shape (..., lags or more, K)."""
        past = past[..., : self.lags, :].reshape(*past.shape[:-2], -1)
        result = past @ self.weights.reshape(-1, self.size) + waves @ self.cycles
        return result + self.network.outputs(past) if self.network else result

    def innovations(self, series: Series, path: Floats, waves: Floats) -> Floats:
        """e(t) along a path, for `series.rows`."""
        rows = series.rows
        result = path[rows] - self.predicted(lagged(path, rows, self.lags), waves[rows])
        if len(self.memory):
            result -= remembered(series, changes(series, path), self.memory)[rows - 1]
        return result

    def slopes(self) -> Floats:
        """(1 + LEAD, K, K): of e(t) by v(t - k), through the weights W alone."""
        result = np.zeros((1 + LEAD, self.size, self.size))
        result[0], result[1 : 1 + self.lags] = np.eye(self.size), -self.weights
        return result

    def pulled_back(self, series: Series, path: Floats, by_innovations: Floats) -> Floats:
        """The derivative of a cost by the path, from that by the `innovations`."""
        rows, result = series.rows, np.zeros(path.shape)
        result[rows] = by_innovations
        if len(self.memory):
            by_sums = np.roll(result, -1, axis=0)
            by_changes = remembered(series, by_sums, self.memory, backwards=True)
            by_changes[series.ages <= LEAD] = 0
            result -= by_changes - np.roll(by_changes, -1, axis=0)
        by_past = by_innovations @ self.weights.reshape(-1, self.size).T
        if self.network:
            past = lagged(path, rows, self.lags).reshape(len(rows), -1)
            slopes = 1 / np.hypot(1, past @ self.network.B + self.network.b)
            by_past += (by_innovations @ self.network.A.T * slopes) @ self.network.B.T
        for k, part in enumerate(np.hsplit(by_past, self.lags), 1):
            result[rows - k] -= part
        return result


def whitener(covariance: Floats) -> Floats:
    """R, such that e R has the identity as its covariance."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def changes(series: Series, path: Floats) -> Floats:
    """v(t) - v(t - 1), and 0 up to the first row of each stretch."""
    return np.where(series.ages[:, None] > LEAD, path - np.roll(path, 1, axis=0), 0)


def remembered(series: Series, values: Floats, taps: Floats, backwards: bool = False) -> Floats:
    """The sum over l of taps[l] * values[t - l] within each stretch, or `backwards` over values[t + l]."""
    result = np.empty((len(values), *np.broadcast_shapes(values.shape[1:], taps.shape[1:])))
    way = -1 if backwards else 1
    for stretch in series.stretches:
        own = values[stretch][::way]
        result[stretch] = scipy.signal.fftconvolve(own, taps[: len(own)], axes=0)[: len(own)][::way]
    return result
