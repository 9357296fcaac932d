"""Puts the learned factors in their documented order and sign, and measures what each one does."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.inference.cells import given_factors
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.psychometrics.loadings import Standardised
from nlfa.psychometrics.rotations import OBLIQUE, oblique, principal, varimax

# A factor is major if it explains as much as one whole column (Kaiser's bar). What a few alike columns share
# grows about as the root of the table's width, so beyond so many columns the bar does too.
MAJOR_WIDTH = 25
MAJOR_SHARE = 0.1  # or this share of all that the factors explain, since few columns cannot reach that bar


@dataclass(frozen=True)
class Axes:
    """The factors that users see are `(s - origin) @ turn`. Predictions do not depend on this choice."""

    origin: Floats  # (factors,)
    turn: Floats  # (factors, factors)
    loadings: Floats  # (factors, D): the mean derivative of each standardised column
    strengths: Floats  # (factors,): shares of the squared derivatives, summing to one
    rotation: str | None = None  # the rule that chose them
    oblique: Floats | None = None  # (factors, factors): their correlations, unless they are uncorrelated
    left_out: int = 0  # the last so many are minor, and took no part in the rotation

    @property
    def correlation(self) -> Floats:
        return np.eye(len(self.turn)) if self.oblique is None else self.oblique

    @property
    def back(self) -> Floats:
        """Each column is how far one unit of a factor moves s."""
        return np.linalg.inv(self.turn).T

    def outward(self, factors: Floats) -> Floats:
        return (factors - self.origin) @ self.turn

    def inward(self, factors: Floats) -> Floats:
        return factors @ np.linalg.inv(self.turn) + self.origin

    def signed(self, signs: Floats) -> "Axes":
        """With the factors reversed whose sign is -1."""
        oblique = None if self.oblique is None else self.oblique * np.outer(signs, signs)
        return replace(self, turn=self.turn * signs, loadings=self.loadings * signs[:, None], oblique=oblique)


def record_gains(net: Network, factors: Floats) -> Floats | float:
    """How much each recorded column changes with its output, by least squares."""
    if not net.likelihoods:
        return 1.0
    outputs, records = net.outputs(factors), given_factors(net, factors)[0]
    outputs -= outputs.mean(0)
    return (outputs * records).mean(0) / np.maximum(outputs.var(0), 1e-12)


def axis_gains(net: Network, factors: Floats) -> Floats | float:
    """The scale of each column on which the principal axes are found.

    A linear model's are those of its standardised loadings. A network's warps stretch tails that few rows
    reach, so its axes are firmer by the columns as they were recorded.
    """
    if net.Q or not net.likelihoods:
        return record_gains(net, factors)
    return 1 / Standardised.of(net).spreads


def effects(net: Network, factors: Floats, gains: Floats | float) -> tuple[Floats, Floats]:
    """The mean of J' and of J'J over `factors`, for the Jacobian J of the outputs times their `gains`."""
    slopes, inputs = net.slopes(factors), net.input_weights
    A = net.output_weights * gains
    return (inputs.T * slopes.mean(0)) @ A, inputs.T @ (
        (slopes.T @ slopes / len(factors)) * (A @ A.T)
    ) @ inputs


def _measured(
    net: Network, origin: Floats, back: Floats, found: tuple[Floats, Floats], rotation: str | None
) -> Axes:
    """Correlated factors share what they explain together: the strengths are diag(correlation J'J)."""
    (loadings, power), turn, correlation = found, np.linalg.inv(back).T, None
    squares = back.T @ power @ back
    if rotation in OBLIQUE or net.pattern is not None:
        covariance = turn.T @ net.prior_moments()[1] @ turn
        correlation = (covariance + covariance.T) / 2 / np.sqrt(np.outer(*2 * [covariance.diagonal()]))
        np.fill_diagonal(correlation, 1)
        squares = correlation @ squares
    strengths = np.maximum(np.diag(squares), 1e-300)
    return Axes(origin, turn, back.T @ loadings, strengths / strengths.sum(), rotation, correlation)


def are_major(net: Network, shares: Floats) -> np.ndarray:
    """For the strengths of unrotated axes."""
    columns = shares * Standardised.of(net).communalities.sum()
    return (columns >= np.sqrt(max(net.D / MAJOR_WIDTH, 1))) | (shares >= MAJOR_SHARE)


def find_axes(net: Network, factors: Floats, rotation: str | None, every: bool = True) -> Axes:
    """Unit-variance axes, strongest first, each signed so that its largest loading is positive.

    An oblique factor is signed by the sum of its loadings instead. It then points as most of its items do,
    even where the strongest of them is worded in reverse. Unless `every` factor is to be rotated, the minor
    ones stay as they are and come last, since they would split the major ones.
    """
    found = loadings, _ = effects(net, factors, record_gains(net, factors))
    origin, covariance = net.prior_moments()
    back, n, left_out = np.linalg.cholesky(covariance), net.n_factors, 0
    if n == 0:
        return Axes(origin, back, loadings, np.empty(0), rotation)
    if net.pattern is not None:  # its factors keep their order, and point as most of their columns do
        votes = (np.sign(loadings) * net.pattern).sum(1) + loadings.sum(1) / net.D
        return _measured(net, origin, np.diag(np.copysign(covariance.diagonal() ** 0.5, votes)), found, None)
    if not net.prior.fixes_axes:
        back = back @ np.linalg.eigh(back.T @ effects(net, factors, axis_gains(net, factors))[1] @ back)[1]
    if rotation and not every:
        left_out = n - max(int(are_major(net, _measured(net, origin, back, found, None).strengths).sum()), 1)
    if rotation in OBLIQUE:
        standardised = Standardised.of(net).loadings
        back = back @ oblique(standardised @ back, rotation, left_out)
    elif rotation:
        back = back @ principal(Standardised.of(net).loadings @ back)[0] if left_out else back
        back[:, : n - left_out] @= varimax(loadings.T @ back[:, : n - left_out])
    strengths = _measured(net, origin, back, found, rotation).strengths
    back = back[:, np.lexsort([-strengths, np.arange(n) >= n - left_out])]
    turned = back.T @ loadings
    leading = (standardised @ back).sum(0) if rotation in OBLIQUE else turned[range(n), abs(turned).argmax(1)]
    return replace(
        _measured(net, origin, back * np.where(leading < 0, -1, 1), found, rotation), left_out=left_out
    )


def remeasured(axes: Axes, net: Network, factors: Floats) -> Axes:
    """The same axes, so that factors keep their meaning, with the effects that they have in `net`."""
    measured = _measured(
        net, axes.origin, axes.back, effects(net, factors, record_gains(net, factors)), axes.rotation
    )
    return replace(measured, left_out=axes.left_out)
