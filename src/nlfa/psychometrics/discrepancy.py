"""How near a structure can come to a table's moments, and how near it would come by chance.

    numbers     chi-square = sum over groups of n [log |C| - log |S| + tr(C^-1 (S + d d')) - D]
    ratings     chi-square = sum over moments of (observed - implied)^2 / variance of the observed

S and C are the observed and implied covariances, and d the difference of the means. Near its least, either
is the squared length of the `whitened` residuals. Only the first, in a complete table, follows a chi-square
law. Any other is scaled and shifted to have that law's mean and variance (Asparouhov and Muthen, 2010).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlfa.model import packed
from nlfa.model.packed import Floats
from nlfa.psychometrics.influence import Influences, influences
from nlfa.psychometrics.moments import LEAST_EIGENVALUE, Moments
from nlfa.psychometrics.structures import Parameter, Structure, generic_point, principal_directions, vectors

MOST_STEPS, SETTLED = 200, 1e-7  # scoring stops when a step gains less than this share of the chi-square
FIRST_DAMPING, MOST_DAMPING = 1e-3, 1e6  # of Levenberg and Marquardt
LEAST_NOISE = 1e-3  # of a column's variance
WHITENED_NUMBERS = 1 << 22  # at a time


@dataclass(frozen=True)
class Discrepancy:
    moments: Moments

    @cached_property
    def by_likelihood(self) -> bool:
        """Whether all columns are numbers, with a whole and positive matrix of correlations."""
        moments = self.moments
        positive = np.linalg.eigvalsh(moments.correlations).min() > LEAST_EIGENVALUE
        return bool(positive and moments.shown.all() and not moments.n_cuts.any())

    @cached_property
    def exact(self) -> bool:
        """Whether the statistic needs no correction."""
        moments = self.moments
        complete = np.allclose(moments.counts, moments.rows[:, None, None])
        return self.by_likelihood and complete and bool(np.allclose(moments.imbalance, 0))

    @property
    def name(self) -> str:
        return "ML" if self.exact else "MLMV" if self.by_likelihood else "WLSMV"

    @cached_property
    def influences(self) -> Influences:
        return influences(self.moments)

    @cached_property
    def used(self) -> np.ndarray:
        """(groups, moments): those that the table shows."""
        return vectors(np.ones(self.moments.means.shape), self.moments.shown) > 0

    @cached_property
    def _weights(self) -> Floats:
        """For ratings: the inverse standard error of each moment, with its columns' scales taken as known."""
        moments, own = self.moments, np.eye(len(self.moments.cuts), dtype=bool)
        counts, stds = np.maximum(moments.counts, 1), moments.stds
        variances = np.where(own, 2 / counts, self.influences.correlation_variances)
        errors = np.sqrt(np.maximum(variances, 1e-4 / counts)) * stds[:, None] * stds[:, :, None]
        return self.used / vectors(stds / np.sqrt(counts[:, own]), errors)

    def whitened(self, point: Structure, changes: Floats) -> Floats:
        """(any, groups * moments), from some (any, groups, moments) changes of the moments."""
        if not self.by_likelihood:
            return (changes * self._weights).reshape(len(changes), -1)
        D, result = len(self.moments.cuts), np.empty(changes.shape)
        back, halves = np.linalg.inv(np.linalg.cholesky(point.implied()[1])), np.where(np.eye(D), 0.5**0.5, 1)
        for first in range(0, len(changes), step := WHITENED_NUMBERS // back.size + 1):
            own = changes[first : first + step]
            covariances = back @ own[:, :, D + packed.positions(D)] @ back.mT
            result[first : first + step] = vectors((back @ own[:, :, :D, None])[..., 0], covariances * halves)
        return (result * np.sqrt(self.moments.rows)[:, None]).reshape(len(changes), -1)

    def residuals(self, point: Structure) -> Floats:
        means, covariances = point.implied()
        d = self.moments.means - means
        left = self.moments.covariances - covariances + self.by_likelihood * d[:, None] * d[:, :, None]
        return self.whitened(point, vectors(d, left)[None])[0]

    def value(self, point: Structure) -> float:
        if not (point.unstandardised()[2] > 0).all():
            return np.inf
        if not self.by_likelihood:
            return float((self.residuals(point) ** 2).sum())
        (means, C), S = point.implied(), self.moments.covariances
        if np.linalg.eigvalsh(C).min() <= 0:
            return np.inf
        d = self.moments.means - means
        traces = np.trace(np.linalg.solve(C, S + d[:, None] * d[:, :, None]), axis1=1, axis2=2)
        return float(
            self.moments.rows @ (np.linalg.slogdet(C)[1] - np.linalg.slogdet(S)[1] + traces - d.shape[1])
        )

    def least(self, point: Structure, parameters: Sequence[Parameter], tol: float = SETTLED) -> "Solution":
        """By Fisher scoring from `point`. No noise falls below `LEAST_NOISE`."""
        floors = np.full(len(parameters), -np.inf)
        for k, each in enumerate(parameters):
            if each.variance and each.first < len(self.moments.cuts):
                floors[k] = LEAST_NOISE * self.moments.stds[each.groups[0], each.first] ** 2
        value, damping, gain = self.value(point), FIRST_DAMPING, np.inf
        for _ in range(MOST_STEPS):
            slopes, room = (
                self.whitened(point, point.derivatives(parameters)),
                floors - point.values(parameters),
            )
            pull = slopes @ self.residuals(point)
            free = (room < -1e-12) | (pull > 0)
            gram, step, gain = slopes[free] @ slopes[free].T, np.zeros(len(parameters)), 0.0
            units = np.diag(gram.diagonal() + 1e-6 * gram.diagonal().mean())
            while damping < MOST_DAMPING:
                step[free] = np.linalg.solve(gram + damping * units, pull[free])
                tried = point.moved(parameters, np.maximum(step, room))
                if (gain := value - self.value(tried)) > -SETTLED:
                    point, value, damping = tried, value - gain, max(damping / 5, 1e-9)
                    break
                damping *= 10
            if not gain > tol * max(value, 1):
                break
        settled = not gain > 1e3 * tol * max(value, 1)
        return Solution(self, point, tuple(parameters), max(value, 0.0), settled)


@dataclass(frozen=True)
class Solution:
    discrepancy: Discrepancy
    point: Structure
    parameters: tuple[Parameter, ...]
    value: float  # of the discrepancy, before any correction
    settled: bool

    def slopes(self, parameters: Sequence[Parameter]) -> Floats:
        return self.discrepancy.whitened(self.point, self.point.derivatives(parameters))

    @cached_property
    def _inverse(self) -> tuple[Floats, Floats]:
        """The parameters' move along each of some orthonormal whitened changes, and those changes."""
        slopes = self.slopes(self.parameters)
        axes, sizes, told = principal_directions(slopes)
        axes = axes[:, told] / np.sqrt(sizes[told])
        return axes, axes.T @ slopes

    @cached_property
    def df(self) -> int:
        """The moments, less the directions in which the parameters can move them."""
        point = generic_point((self.point.loadings != 0).any(0).T, self.parameters)
        used = self.discrepancy.used.copy()
        used[:, len(self.point.unscaled) + packed.diagonal(len(self.point.unscaled))] &= ~self.point.unscaled
        slopes = replace(point, unscaled=self.point.unscaled).derivatives(self.parameters)[:, used]
        return int(used.sum() - principal_directions(slopes)[2].sum())

    @cached_property
    def _draws(self) -> Floats:
        return self.discrepancy.whitened(self.point, self.discrepancy.influences.draws)

    def unexplained(self, changes: Floats) -> Floats:
        """What the parameters cannot follow of some whitened changes."""
        return changes - changes @ self._inverse[1].T @ self._inverse[1]

    def errors(self, readings: Floats) -> Floats:
        """A root R of the covariance R R' of `readings @ whitened moments`."""
        return readings if self.discrepancy.exact else readings @ self._draws.T

    @cached_property
    def parameter_errors(self) -> Floats:
        """(parameters, any): likewise of the parameters."""
        axes, changes = self._inverse
        return axes if self.discrepancy.exact else axes @ self.errors(changes)

    @cached_property
    def chi_square(self) -> float:
        if self.discrepancy.exact or not self.df:
            return self.value
        return _corrected(self.value, self.df, self.unexplained(self._draws))

    def against(self, freer: "Solution") -> tuple[float, int]:
        """The chi-square and the degrees of freedom of the constraints that a `freer` structure lacks."""
        gain, df = max(self.value - freer.value, 0.0), self.df - freer.df
        if self.discrepancy.exact or df <= 0:
            return gain, df
        here = replace(self, parameters=freer.parameters)
        return _corrected(gain, df, self.unexplained(self._draws) - here.unexplained(self._draws)), df


def _corrected(value: float, df: int, draws: Floats) -> float:
    """For a sum of squares of errors with the covariance M = draws' draws:

        chi-square = df + (value - tr M) sqrt(df / tr M^2)

    The two factors of M^2 come from different halves of the draws, whose own scatter would else inflate it.
    """
    first, second = draws[::2], draws[1::2]
    if draws.shape[1] < len(first):
        square = 4 * ((first.T @ first) * (second.T @ second)).sum()
    else:
        square = 4 * ((first @ second.T) ** 2).sum()
    return max(float(df + (value - (draws**2).sum()) * np.sqrt(df / square)), 0.0)
