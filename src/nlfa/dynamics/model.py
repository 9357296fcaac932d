"""The generative model in time. A row's hidden values are those of equation (4) in `nlfa.model.network`,

    y(t) = f(s(t)) + n(t)

but the factors s and the noise n now each follow an `Autoregression`, in place of being drawn afresh. With
no factors, f is 0 and the noise is all there is: a vector autoregression of the hidden values. Each column's
likelihood says how y is recorded, as it does without time.

Covariates u are the last U variables of n. So their past and present inform the other columns, and their own
holes are smoothed over. They also enter f(s, u), with straight lines through their holes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from nlfa.dynamics.autoregression import Autoregression, whitener
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.series import LEAD, Series, interpolated, lagged
from nlfa.inference.rows import Inverter
from nlfa.model.likelihoods import Likelihood, Outputs
from nlfa.model.network import Network
from nlfa.model.packed import Floats

START_SHRINKAGE = 0.05  # of the correlations between variables; few rows may have to show many of them


def known_path(z: Floats, U: int) -> Floats:
    return interpolated(z[:, z.shape[1] - U :])


def outputs(net: Network, factors: Floats, known: Floats) -> Floats:
    """f(s, u), which is 0 in the covariates' own columns."""
    return _padded(net.outputs(factors, known), net.U)


def _padded(array: Floats, U: int) -> Floats:
    return np.concatenate([array, np.zeros((*array.shape[:-1], U))], axis=-1) if U else array


@dataclass(frozen=True)
class Start:
    """The Gaussian prior of the states in the lead of a stretch, the latest first."""

    mean: Floats  # (LEAD * K,)
    covariance: Floats

    @classmethod
    def of(cls, series: Series, states: Floats) -> "Start":
        """A stretch may begin like any few rows of this path."""
        windows = lagged(states, series.rows + 1, LEAD).reshape(len(series.rows), -1)
        mean, K = windows.mean(0), states.shape[1]
        covariance = (windows - mean).T @ (windows - mean) / len(windows)
        covariance *= 1 - START_SHRINKAGE * (1 - np.tile(np.eye(K), (LEAD, LEAD)))
        return cls(mean, covariance + 1e-6 * np.eye(len(mean)))

    @cached_property
    def whitener(self) -> Floats:
        return whitener(self.covariance)


@dataclass(frozen=True)
class DynamicModel:
    """A row's state is (s, n), of size K = Q + D."""

    inverter: Inverter | None  # holds f; None without factors
    likelihoods: tuple[Likelihood, ...]
    cycles: Cycles
    blocks: tuple[Autoregression, ...]  # that of the factors, if any, and that of the noise
    start: Start
    # Without factors: the noise's dynamics once more, with a long memory. It moves the smoother's mean and
    # makes the forecasts. The smoother's spread comes from `blocks`, whose precision is nearly banded.
    remembering: Autoregression | None = None
    U: int = 0

    @property
    def Q(self) -> int:
        return self.inverter.net.n_factors if self.inverter else 0

    @property
    def linear(self) -> bool:
        return not (self.inverter and self.inverter.net.Q) and not self.blocks[0].network

    @property
    def best_blocks(self) -> tuple[Autoregression, ...]:
        return (self.remembering,) if self.remembering else self.blocks

    @cached_property
    def parts(self) -> list[slice]:
        """Where each block's variables lie in the state."""
        return [slice(self.Q), slice(self.Q, None)] if self.inverter else [slice(None)]

    @cached_property
    def slopes(self) -> Floats:
        """(1 + lags, K, K): of the whitened innovations by each lag of the state, without the network."""
        lags = max(block.lags for block in self.blocks)
        by_block = [block.slopes() @ block.whitener for block in self.blocks]
        return np.array([block_diag(*by_lag) for by_lag in zip(*by_block, strict=True)])[: 1 + lags]

    def known(self, z: Floats) -> Floats:
        """(T, U): the covariates of consecutive rows, as f takes them."""
        return known_path(z, self.U)

    def outputs(self, states: Floats, known: Floats) -> Floats | float:
        """f(s, u), for an array whose last axis starts with the factors."""
        if not self.inverter:
            return 0.0
        n = math.prod(states.shape[:-1])
        factors = states.reshape(n, -1)[:, : self.Q]
        return outputs(self.inverter.net, factors, known.reshape(n, self.U)).reshape(*states.shape[:-1], -1)

    def jacobians(self, factors: Floats, known: Floats) -> Floats:
        """(rows, Q, D): of f by the factors."""
        assert self.inverter
        return _padded(self.inverter.net.jacobians(factors, known), self.U)

    def moments(self, z: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the record of each hole of z, from those of its hidden value."""
        hidden = Outputs(mean, np.zeros(mean.shape), np.maximum(variance, 1e-12))
        mean, variance = mean.copy(), hidden.noise.copy()
        for likelihood in self.likelihoods:
            own: Any = np.ix_(np.isnan(z[:, likelihood.columns]).any(1), likelihood.columns)
            mean[own], variance[own] = likelihood.moments(z[own], Outputs(*(part[own] for part in hidden)))
        return mean, np.maximum(variance, 1e-12)

    def recorded(self, z: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        """A fresh record of each y, in rows that show z."""
        y = y.copy()
        for likelihood in self.likelihoods:
            own = likelihood.columns
            y[:, own] = likelihood.recorded(z[:, own], y[:, own], rng)
        return y
