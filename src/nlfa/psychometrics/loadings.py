"""Standardised loadings: the straight line through each column's hidden value y = f(s) + noise.

    f(s)         = line . s + bend(s)                 by least squares, for factors s from their prior
    Var(y)       = Var(line . s) + Var(bend) + noise
    loadings     = line / sd(y)
    communality  = (Var(line . s) + Var(bend)) / Var(y)

For a Gaussian column y is the column itself. For a rating it is the continuous response behind the answer,
as with polychoric correlations. For a count it is the log of the count, so Poisson noise is noise too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from nlfa.inference.cells import given_factors, noise_variance
from nlfa.inference.rows import chunks
from nlfa.model.likelihoods.category import Category
from nlfa.model.likelihoods.count import Count
from nlfa.model.likelihoods.intervals import density
from nlfa.model.likelihoods.real import Real
from nlfa.model.network import Network
from nlfa.model.packed import Floats

# Draws from the prior. They move a loading by at most 0.007, and in a linear model not at all.
MOST_DRAWS, FEWEST_DRAWS = 20_000, 2000
DRAWN_CELLS = 1 << 23  # a wide table gets fewer draws
FAR = 40.0  # standard deviations that stand in for an infinite cut
LEAST_KEPT = 1e-3  # of y's variance, by the record of an answer that almost nobody gives


@dataclass(frozen=True)
class Lines:
    """Least-squares lines through some functions of the factors."""

    means: Floats  # (D,)
    slopes: Floats  # (D, factors), by the network's own factors
    straight: Floats  # (D,): the variance along the line
    bent: Floats  # (D,): and about it

    @classmethod
    def through(cls, net: Network, function: Callable[[Floats], Floats]) -> "Lines":
        count = int(np.clip(DRAWN_CELLS // net.D, FEWEST_DRAWS, MOST_DRAWS))
        factors = net.draw_factors(count, np.random.default_rng(0))
        origin, covariance = net.prior_moments()
        design = np.column_stack([np.ones(count), factors - origin])
        products: Any = 0.0
        squares: Any = 0.0
        for rows in chunks(net, count):
            values = function(factors[rows])
            products = products + design[rows].T @ values
            squares = squares + (values**2).sum(0)
        weights = np.linalg.solve(design.T @ design, products)
        slopes, bent = weights[1:].T, (squares - (weights * products).sum(0)) / count
        return cls(weights[0], slopes, (slopes @ covariance * slopes).sum(1), np.maximum(bent, 0))


@dataclass(frozen=True)
class Standardised:
    """Each array has an entry or a row for each of the network's columns."""

    loadings: Floats  # (D, factors), by the network's own factors
    communalities: Floats
    spreads: Floats  # sd(y)
    kept: Floats  # the share of Var(y) that the record keeps: 1 for a number, 2 / pi for an even yes or no

    @classmethod
    def of(cls, net: Network) -> "Standardised":
        lines = Lines.through(net, net.outputs)
        signal = (lines.straight + lines.bent) * (net.n_factors > 0)
        variance = signal + noise_variance(net)
        variance += _counting_noise(net, lines.means, variance)
        spreads = np.sqrt(variance)
        kept = _kept(net, lines.means, spreads)
        return cls(lines.slopes / spreads[:, None], signal / variance, spreads, kept)


def curvatures(net: Network) -> Floats:
    """For each column's curve E[x | s] as it is recorded: Var(bend) / (Var(line . s) + Var(bend))."""
    if not net.n_factors:
        return np.zeros(net.D)
    lines = Lines.through(net, lambda factors: given_factors(net, factors)[0])
    return np.round(lines.bent / (lines.straight + lines.bent + 1e-6), 9)  # a flat curve is a line


def _counting_noise(net: Network, means: Floats, variances: Floats) -> Floats:
    """What Poisson noise adds to the log of a count of mean m, log(1 + 1 / m), in the units of y."""
    added = np.zeros(net.D)
    for counts in net.likelihoods:
        if isinstance(counts, Count):
            own, squares = counts.columns, counts.spreads**2
            log_mean = counts.centres + counts.spreads * means[own] + squares * variances[own] / 2
            added[own] = np.logaddexp(0, -log_mean) / squares
    return added


def _kept(net: Network, means: Floats, spreads: Floats) -> Floats:
    kept = np.ones(net.D)
    for likelihood in net.likelihoods:
        if isinstance(likelihood, Real):
            (j,) = likelihood.columns
            cuts = likelihood.cuts(likelihood.piles[:, 0])
            kept[j] -= _variance_within((cuts - means[j]) / spreads[j]).sum() + likelihood.strays
        elif isinstance(likelihood, Category):
            own = likelihood.columns
            cuts = (likelihood.cuts - means[own]) / spreads[own]
            for side in (-FAR, FAR):
                kept[own] -= _variance_within(np.sort([cuts, np.full(len(own), side)], axis=0))
    return np.maximum(kept, LEAST_KEPT)


def _variance_within(cuts: Floats) -> Floats:
    """P(a < t <= b) Var(t | a < t <= b) for a standard normal t, and (2, intervals) cuts a and b."""
    cuts = np.clip(cuts, -FAR, FAR)
    mass, first, second = (part[1] - part[0] for part in (ndtr(cuts), density(cuts), cuts * density(cuts)))
    return np.where(mass > 1e-12, mass - second - first**2 / np.maximum(mass, 1e-12), 0)
