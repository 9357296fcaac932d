"""The means and covariances that a linear model implies in each group, and their derivatives.

The variables are the D columns' noises and then the K factors. With T = [I, loadings],

    means = T centres            covariance = T spread T'

A vector of moments holds, for each group, the means and then the packed covariance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nlfa.model.packed import Floats

LOADING, SPREAD, CENTRE = range(3)
FLAT = 1e-11  # of the largest eigenvalue of the scaled information


class Parameter(NamedTuple):
    """An entry of one of a `Structure`'s arrays, which moves alike in some groups."""

    array: int
    first: int
    second: int = 0
    groups: tuple[int, ...] = (0,)

    @property
    def loading(self) -> bool:
        return self.array == LOADING

    @property
    def variance(self) -> bool:
        return self.array == SPREAD and self.first == self.second


def vectors(means: Floats, covariances: Floats) -> Floats:
    """(..., groups, moments), from (..., groups, D) and (..., groups, D, D)."""
    return np.concatenate([means, covariances[..., *np.tril_indices(means.shape[-1])]], axis=-1)


@dataclass(frozen=True)
class Structure:
    loadings: Floats  # (groups, D, K)
    spread: Floats  # (groups, D + K, D + K)
    centres: Floats  # (groups, D + K)
    unscaled: np.ndarray  # (D,): columns that show no scale, so that only their standardised moments are seen

    @classmethod
    def of(cls, loadings: Floats, correlation: Floats, means: Floats, variances: Floats) -> "Structure":
        """From standardised loadings, for groups with these (groups, D) means and variances."""
        (G, D), K = means.shape, len(correlation)
        noise = np.clip(1 - (loadings @ correlation * loadings).sum(1), 0.05, 1)
        spread, usual = np.zeros((G, D + K, D + K)), variances.mean(0)
        spread[:, range(D), range(D)], spread[:, D:, D:] = noise * usual, correlation
        loadings = np.tile(loadings * np.sqrt(usual)[:, None], (G, 1, 1))
        return cls(loadings, spread, np.pad(means, ((0, 0), (0, K))), np.zeros(D, bool))

    @property
    def paths(self) -> Floats:
        """T"""
        G, D, _ = self.loadings.shape
        return np.concatenate([np.broadcast_to(np.eye(D), (G, D, D)), self.loadings], axis=2)

    def unstandardised(self) -> tuple[Floats, Floats, Floats]:
        """The means, the covariances, and the (groups, D) variances by which `implied` divides."""
        T = self.paths
        covariances = T @ self.spread @ T.mT
        scales = np.where(self.unscaled, covariances.diagonal(0, 1, 2), 1.0)
        return (T @ self.centres[:, :, None])[:, :, 0], covariances, scales

    def implied(self) -> tuple[Floats, Floats]:
        means, covariances, scales = self.unstandardised()
        return means / np.sqrt(scales), covariances / np.sqrt(scales[:, None] * scales[:, :, None])

    def values(self, parameters: Sequence[Parameter]) -> Floats:
        """Of each, in the first of its groups."""
        arrays = self.loadings, self.spread, self.centres[:, :, None]
        return np.array([arrays[array][groups[0], i, j] for array, i, j, groups in parameters])

    def moved(self, parameters: Sequence[Parameter], steps: Floats) -> "Structure":
        arrays = self.loadings.copy(), self.spread.copy(), self.centres[:, :, None].copy()
        for (array, i, j, groups), step in zip(parameters, steps, strict=True):
            for g in groups:
                arrays[array][g, i, j] += step
                if array == SPREAD and i != j:
                    arrays[array][g, j, i] += step
        return Structure(arrays[0], arrays[1], arrays[2][:, :, 0], self.unscaled)

    def derivatives(self, parameters: Sequence[Parameter]) -> Floats:
        """(parameters, groups, moments). Each derivative of a covariance is a b' + b a'."""
        (G, D, _), T = self.loadings.shape, self.paths
        array, first, second = np.array([each[:3] for each in parameters], int).reshape(-1, 3).T
        present = np.array([[g in each.groups for g in range(G)] for each in parameters]).reshape(-1, G, 1)
        loading, (i, j) = array == LOADING, np.tril_indices(D)
        second = second + D * loading
        a = T.transpose(2, 0, 1)[first] * present
        b = np.where(loading[:, None, None], *(M.transpose(2, 0, 1)[second] for M in (T @ self.spread, T)))
        b *= np.where(array == CENTRE, 0, np.where(first == second, 0.5, 1))[:, None, None]
        moves = np.where(loading[:, None], self.centres.T[second], (array == CENTRE)[:, None])
        result = np.concatenate(
            [a * moves[:, :, None], a[..., i] * b[..., j] + b[..., i] * a[..., j]], axis=2
        )
        if self.unscaled.any():
            scales = self.unstandardised()[2]
            logs, stds = a * b / scales * self.unscaled, np.sqrt(scales)  # of the standard deviations
            result /= np.hstack([stds, stds[:, i] * stds[:, j]])
            result -= vectors(*self.implied()) * np.concatenate([logs, logs[..., i] + logs[..., j]], axis=2)
        return result


def pattern_parameters(pattern: np.ndarray, oblique: np.ndarray, group: int = 0) -> list[Parameter]:
    """Of one group whose factors have means of 0 and variances of 1."""
    D, own, free = pattern.shape[1], (group,), np.flatnonzero(oblique).tolist()
    return [
        *(Parameter(LOADING, j, k, own) for j, k in np.argwhere(pattern.T).tolist()),
        *(Parameter(SPREAD, D + k, D + other, own) for k in free for other in free if other < k),
        *(Parameter(SPREAD, j, j, own) for j in range(D)),
        *(Parameter(CENTRE, j, 0, own) for j in range(D)),
    ]


def generic_point(pattern: np.ndarray, parameters: Sequence[Parameter]) -> Structure:
    """Where no parameter has a special value, so that what is not identified there is not anywhere."""
    (K, D), G = pattern.shape, 1 + max(max(each.groups) for each in parameters)
    point = Structure.of(0.5 * pattern.T, np.eye(K), np.zeros((G, D)), np.ones((G, D)))
    return point.moved(parameters, np.random.default_rng(0).uniform(0.05, 0.45, len(parameters)))


def principal_directions(slopes: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """For (parameters, moments) slopes: directions of the parameters, their information, and which have "
    "it."""
    gram = slopes @ slopes.T
    units = np.sqrt(np.maximum(gram.diagonal(), FLAT * gram.diagonal().max(initial=0)) + 1e-300)
    sizes, axes = np.linalg.eigh(gram / np.outer(units, units))
    return axes / units[:, None], sizes, sizes > FLAT * sizes.max(initial=0)


def null_directions(point: Structure, parameters: Sequence[Parameter]) -> Floats:
    """(parameters, any): the moves that change no moment."""
    axes, _, told = principal_directions(point.derivatives(parameters).reshape(len(parameters), -1))
    return axes[:, ~told]
