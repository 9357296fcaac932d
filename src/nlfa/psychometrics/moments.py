"""The means and covariances of the columns' hidden responses in each group, whatever the factors are.

A test of fit holds a model against these. Each pair of columns counts the rows that show both. A rating is
scored by the mean of its standardised response y at each level, so its score r is a step function of y, with
the Hermite coefficients

    a_m = E[r He_m(y)] / sqrt(m!) = sum over cuts c of step phi(c) He_m-1(c) / sqrt(m!)

A number is its own score, with a_1 = 1. The correlation rho of two responses then solves Mehler's formula,

    Cov(r, r') = sum over m >= 1 of rho^m a_m a'_m

which gives polychoric, polyserial and Pearson correlations alike, with or without covariates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from nlfa.model.likelihoods.intervals import density
from nlfa.model.packed import Floats, Indices
from nlfa.psychometrics.probit import RAREST, Probit

TERMS = 48  # of the series; they give a correlation of 0.95 to within 0.002
MOST_LEVELS = 12  # more are merged, which loses about 3% of the information
HIGHEST = 0.999  # of a correlation
NEWTON_STEPS = 12
FEWEST_ROWS = 5  # a pair that fewer show tells nothing
GRID = np.linspace(-8, 8, 321)  # to which the covariates' effect on a response is rounded
BLOCK_ROWS = 1000  # whose coefficients are held at once
LEAST_EIGENVALUE = 1e-6  # of a matrix of correlations, which need not be positive when it is taken by pairs


@dataclass(frozen=True)
class Moments:
    means: Floats  # (groups, D)
    stds: Floats  # (groups, D)
    correlations: Floats  # (groups, D, D)
    counts: Floats  # (groups, D, D): so many rows of equal weight show each pair
    rows: Floats  # (groups,): and so many are there
    cuts: Floats  # (D, MOST_LEVELS - 1): a rating's, and then NaN
    imbalance: Floats  # (groups, covariates): their means, whitened by their spread within the groups

    @classmethod
    def of(cls, y: Floats, rated: np.ndarray, known: Floats, weights: Floats, members: Indices) -> "Moments":
        """y has NaN in its holes. Only the order of a `rated` column's values counts."""
        (n, D), G = y.shape, members.max() + 1
        weights, groups = weights / weights.mean(), np.eye(G)[members]
        known, imbalance = _whitened(known, weights, groups)
        x, seen = np.hstack([groups, known]), ~np.isnan(y)
        means, stds, cuts = np.zeros((G, D)), np.ones((G, D)), np.full((D, MOST_LEVELS - 1), np.nan)
        scores, offsets = (
            np.zeros((n, D)),
            np.zeros((n, D)),
        )  # r less its mean, and the covariates' effect on y
        for j, rows in enumerate(seen.T):
            own, w, g = x[rows], weights[rows], members[rows]
            if not rated[j]:
                shifts = np.linalg.lstsq(own.T * w @ own, own.T * w @ y[rows, j])[0]
                left = y[rows, j] - own @ shifts
                means[:, j], stds[:, j] = shifts[:G], np.sqrt(np.bincount(g, w * left**2) / np.bincount(g, w))
                scores[rows, j] = left / stds[g, j]
                continue
            levels = _levels(y[rows, j])
            z = own[:, 1 : G if levels.max() > 1 else 1]  # yes or no shows no spread
            probit = Probit.of(levels, w, own, z)
            cuts[j, : levels.max()] = probit.cuts - probit.cuts.mean()
            means[:, j] = probit.shifts[:G] - probit.cuts.mean()
            stds[1 : 1 + z.shape[1], j] = np.exp(probit.log_spreads)
            offsets[:, j] = known @ probit.shifts[G:] / stds[members, j]
            steps = rating_steps((probit.cuts - probit.shifts[:G, None]) / stds[:, j, None])[g]
            scores[rows, j] = centred_scores(levels, probit.standardised(own, z), steps)

        correlations, counts = np.empty((2, G, D, D))
        for k, rows in enumerate(groups.T > 0):
            w, shown = weights[rows], seen[rows].astype(float)
            standard = (cuts - means[k, :, None]) / stds[k, :, None]
            correlations[k] = _correlations(scores[rows], shown, w, standard, offsets[rows])
            counts[k] = (shown.T * w @ shown) ** 2 / np.maximum(shown.T * w**2 @ shown, 1e-300)
        sizes = (weights @ groups) ** 2 / (weights**2 @ groups)
        spent = 1 - known.shape[1] / sizes.sum()
        return cls(means, stds, correlations, counts * spent, sizes * spent, cuts, imbalance)

    @classmethod
    def of_correlations(cls, correlations: Floats, n: float) -> "Moments":
        """Of n whole rows of standardised numbers."""
        ones, cuts = np.ones((1, *correlations.shape)), np.full((len(correlations), MOST_LEVELS - 1), np.nan)
        return cls(
            0 * ones[0, :1], ones[0, :1], correlations[None], n * ones, np.array([n]), cuts, np.empty((1, 0))
        )

    @property
    def sound(self) -> bool:
        """Whether all are numbers, and every column varies."""
        parts = self.means, self.covariances, self.counts, self.rows, self.imbalance
        return all(np.isfinite(part).all() for part in parts) and min(self.stds.min(), self.rows.min()) > 1e-6

    @property
    def n_cuts(self) -> Indices:
        return (~np.isnan(self.cuts)).sum(1)

    @property
    def shown(self) -> np.ndarray:
        """(groups, D, D): the pairs that have a correlation."""
        return self.counts >= FEWEST_ROWS

    @property
    def covariances(self) -> Floats:
        return self.correlations * self.stds[:, None] * self.stds[:, :, None]


def positive_roots(correlations: Floats) -> Floats:
    """R, such that R R' is the nearest positive matrix of correlations."""
    sizes, axes = np.linalg.eigh(correlations)
    roots = axes * np.sqrt(np.maximum(sizes, LEAST_EIGENVALUE)) @ axes.T
    return roots / np.linalg.norm(roots, axis=1, keepdims=True)


def _whitened(known: Floats, weights: Floats, groups: Floats) -> tuple[Floats, Floats]:
    """The covariates about their means, in the directions that vary within groups, and the groups' means."""
    known = known - weights @ known / weights.sum()
    means = groups.T * weights @ known / (weights @ groups)[:, None]
    within = known - groups @ means
    sizes, axes = np.linalg.eigh(within.T * weights @ within / weights.sum())
    turn = axes[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8])
    return known @ turn, means @ turn


def _levels(values: Floats) -> Indices:
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= MOST_LEVELS:
        return levels
    bins = ((counts.cumsum() - counts / 2) / counts.sum() * MOST_LEVELS).astype(int)
    return np.unique(bins, return_inverse=True)[1][levels]


def rating_steps(cuts: Floats) -> Floats:
    """How far E[y | level] rises at each of some standardised cuts, which may end in NaN."""
    cuts = np.nan_to_num(np.clip(cuts, -6, 6), nan=np.inf)
    means = -np.diff(density(cuts), prepend=0, append=0) / np.maximum(
        np.diff(ndtr(cuts), prepend=0, append=1), RAREST
    )
    return np.where(np.isinf(cuts), 0, np.diff(means))


def centred_scores(levels: Indices, cuts: Floats, steps: Floats) -> Floats:
    """r - E[r] for each row, given its standardised cuts."""
    return (((levels[:, None] > np.arange(cuts.shape[-1])) - ndtr(-cuts)) * steps).sum(1)


def hermite_terms(cuts: Floats, count: int = TERMS) -> Floats:
    """phi(c) He_m-1(c) / sqrt(m!) for m from 1 to `count`, along a new first axis."""
    cuts = np.nan_to_num(cuts, nan=0)
    terms = [0 * cuts, density(cuts)]
    for m in range(1, count):
        terms.append(cuts * terms[-1] / np.sqrt(m + 1) - terms[-2] * (m - 1) / np.sqrt(m * (m + 1)))
    return np.array(terms[1:])


def coefficients(cuts: Floats, offsets: Floats | float = 0.0) -> Floats:
    """(terms, ..., D): a, for (D, any) standardised cuts and the (..., D) offsets of the responses."""
    cuts = cuts[:, : max((~np.isnan(cuts)).sum(1).max(), 1)]
    result = (hermite_terms(cuts - np.asarray(offsets)[..., None]) * rating_steps(cuts)).sum(-1)
    result[0] += np.isnan(cuts[:, 0])
    return result


def series(products: Floats, rho: Floats) -> tuple[Floats, Floats]:
    """sum of rho^m products[m - 1], and its derivative, by Horner's rule."""
    value, slope = np.zeros((2, *rho.shape))
    for product in products[::-1]:
        value, slope = value * rho + product, slope * rho + value
    return value * rho, value + slope * rho


def _correlations(scores: Floats, seen: Floats, weights: Floats, cuts: Floats, offsets: Floats) -> Floats:
    numbers, total = np.isnan(cuts[:, 0]), np.maximum(seen.T * weights @ seen, 1e-300)
    spreads = np.where(numbers[:, None], (scores**2).T * weights @ seen / total, 1)  # in each pair's own rows
    target = scores.T * weights @ scores / total / np.sqrt(np.maximum(spreads * spreads.T, 1e-300))
    rho = np.clip(target, -1, 1)
    if not numbers.all():
        a = coefficients(cuts)
        products = a[:, :, None] * a[:, None]
        if offsets.any():
            products, on_grid = np.zeros_like(products), coefficients(cuts, GRID[:, None])
            places = np.searchsorted((GRID[1:] + GRID[:-1]) / 2, offsets)
            for first in range(0, len(seen), BLOCK_ROWS):
                rows = slice(first, first + BLOCK_ROWS)
                a = on_grid[:, places[rows], range(len(cuts))] * seen[rows]
                products += a.mT * weights[rows] @ a / total
        for _ in range(NEWTON_STEPS):
            value, slope = series(products, rho)
            step = np.clip((target - value) / np.maximum(slope, 1e-9), -0.25, 0.25)
            rho = np.clip(rho + step, -HIGHEST, HIGHEST)
            if np.abs(step)[np.abs(rho) < HIGHEST].max(initial=0) < 1e-7:
                break
    np.fill_diagonal(rho, 1)
    return rho
