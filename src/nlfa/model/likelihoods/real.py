"""Real numbers of any shape: y = warp(x), with piles of tied values, and with stray cells.

    a value of its own    p(x | f) = (1 - e) N(warp(x) | f, sigma^2) warp'(x) + e Cauchy(x)
    a pile                p(x | f) = P(warp(low) < y <= warp(high))

A pile at a bound, or a cell that is censored by a limit, has an interval that is open on one side. The
share e of stray cells, which say nothing about y, is 0 unless it pays, and so is the warp's bend.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from nlfa.model import packed
from nlfa.model.likelihoods import warp
from nlfa.model.likelihoods.base import Intervals, Likelihood, Outputs, Regression, Sites
from nlfa.model.likelihoods.intervals import density, interval_sites, mean_below
from nlfa.model.packed import Floats, Indices

SAME = 2.0**-24  # standardised values that are so close are one value
STRAY_SCALE = 3.0  # of the Cauchy distribution, in the column's standard deviations
STRAY_RANGE = 1e-4, 0.1  # beyond a tenth, such cells are a regime for the factors to explain
FIRST_REACH = 3.0  # where cells may be strays, no first guess of y lies farther out
FARTHEST = 1e3


class Located(NamedTuple):
    """One column's cells on the hidden scale."""

    y: Floats
    log_slope: Floats
    stray_cost: Floats  # -log(e Cauchy(x))
    piled: Indices  # the rows whose cell is an interval
    low: Floats  # its cuts
    high: Floats

    @property
    def whole(self) -> bool:
        return len(self.piled) == len(self.y)


@dataclass(frozen=True, eq=False)
class Real(Likelihood):
    tag = "real"
    saved: ClassVar = {
        "columns": "columns",
        "knots": "knots",
        "hidden_at_knots": "values",
        "piles": "piles",
        "pile_is_censored": "censored",
        "unit": "unit",
        "cost_per_knot": "knot_cost",
        "stray_share": "strays",
    }

    knots: Floats
    values: Floats
    piles: Floats = field(default_factory=lambda: np.empty((0, 3)))  # each one's value, low and high
    censored: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # such a pile hides true values
    unit: float = 1.0  # the length of one of the user's units, over which a pile's probability is spread
    knot_cost: float = 0.0  # of describing one parameter
    strays: float = 0.0  # e

    @property
    def conjugate(self) -> bool:
        return not len(self.piles) and not self.strays

    @property
    def own_cost(self) -> float:
        return self.knot_cost * (len(self.knots) - 2 + (self.strays > 0))

    @property
    def learns(self) -> bool:
        return len(self.knots) > 2 or self.strays > 0

    @property
    def identity(self) -> bool:
        """Whether it is the plain Gaussian, which needs no likelihood."""
        return self.conjugate and np.array_equal(self.knots, self.values)

    @property
    def stepped(self) -> bool:
        """Whether it has a pile between two cuts."""
        return bool(np.isfinite(self.piles).all(1).any())

    def without_strays(self) -> Self:
        return replace(self, strays=0.0) if self.strays else self

    def censored_by(self, limits: Floats) -> Self:
        """With a pile for each row (value, low, high) of `limits`."""
        piles, censored = (
            np.vstack([limits, self.piles]),
            np.append(np.ones(len(limits), bool), self.censored),
        )
        order = np.unique(piles[:, 0], return_index=True)[1]
        return replace(self, piles=piles[order], censored=censored[order])

    def continuous(self, x: Floats) -> np.ndarray:
        return ~np.isnan(x) & (self._pile_of(x) < 0)

    def _warped(self, x: Floats) -> Floats:
        return warp.interpolated(x, self.knots, self.values)

    @cached_property
    def _cuts(self) -> Floats:
        return self._warped(self.piles[:, 1:])

    def _pile_of(self, x: Floats) -> Indices:
        """-1 for a value of its own."""
        if not len(self.piles):
            return np.full(np.shape(x), -1)
        k = np.searchsorted((self.piles[1:, 0] + self.piles[:-1, 0]) / 2, x)
        return np.where(np.abs(x - self.piles[k, 0]) < SAME, k, -1)

    def cuts(self, x: Floats) -> Floats:
        """(2, cells): the interval of each y. It has no width for a value of its own."""
        pile = self._pile_of(x)
        return np.where(pile < 0, self._warped(x), np.vstack([self._cuts, [0, 0]])[pile].T)

    def hidden(self, x: Floats) -> Floats:
        reach = FIRST_REACH if self.strays else FARTHEST
        y = np.clip(self._warped(x), -reach, reach)
        if not len(self.piles):
            return y
        (low, high), pile = np.clip(self._cuts.T, -FARTHEST, FARTHEST), self._pile_of(x)
        guesses = np.select(
            [np.isinf(self.piles[:, 1]), np.isinf(self.piles[:, 2])],
            [mean_below(high), -mean_below(-low)],
            (low + high) / 2,
        )
        return np.where(pile < 0, y, guesses[pile])

    def log_jacobian(self, x: Floats) -> Floats:
        return np.log(warp.steps(self.values) / warp.steps(self.knots))[warp.segments(self.knots, x)]

    def prepared(self, x: Floats) -> Located:
        pile = self._pile_of(x[:, 0])
        # Where every value is piled, the holes go along with them, which saves picking the rest out.
        piled = np.flatnonzero((pile >= 0) | (len(self.piles) and not self.continuous(x).any()))
        x = np.where(np.isnan(x), 0, x)
        cauchy = np.log(np.pi * STRAY_SCALE * (1 + (x / STRAY_SCALE) ** 2))
        stray_cost = cauchy - np.log(self.strays or 1.0)
        y = np.clip(self._warped(x), -FARTHEST, FARTHEST)
        low, high = self._cuts[pile[piled]].T[:, :, None]
        return Located(y, self.log_jacobian(x), stray_cost, piled, low, high)

    def intervals(self, x: Floats) -> Intervals:
        pile, unit = self._pile_of(x), np.log(self.unit)
        if len(self.piles) and ((pile >= 0) | np.isnan(x)).all():
            return Intervals(self._cuts[:, 0][pile], self._cuts[:, 1][pile], unit)
        cells = self.prepared(x)
        low, high, constant = cells.y, cells.y.copy(), -cells.log_slope - np.log1p(-self.strays)
        low[cells.piled], high[cells.piled], constant[cells.piled] = cells.low, cells.high, unit
        return Intervals(low, high, constant, cells.stray_cost if self.strays else np.inf)

    def sites(self, prepared: Located, outputs: Outputs) -> Sites:
        return self._sites(prepared, outputs)[0]

    def _sites(self, cells: Located, outputs: Outputs) -> tuple[Sites, Floats]:
        """Also returns how much each cell counts in the Jacobian."""
        if cells.whole:
            sites, counts = interval_sites(cells.low, cells.high, outputs)
            return sites._replace(cost=sites.cost + np.log(self.unit)), counts
        target, weight, square, cost = Sites.gaussian(cells.y.copy(), outputs)
        cost -= cells.log_slope
        if self.strays:
            regular = cost - np.log1p(-self.strays)
            cost = -np.logaddexp(-regular, -cells.stray_cost)
            weight = np.exp(cost - regular)
        sites, counts = Sites(target, weight, weight * square, cost), weight.copy()
        if len(cells.piled):
            piled = Outputs(*(part[cells.piled] for part in outputs))
            found, counts[cells.piled] = interval_sites(cells.low, cells.high, piled)
            for whole, part in zip(sites, found, strict=True):
                whole[cells.piled] = part
            sites.cost[cells.piled] += np.log(self.unit)
        return sites, counts

    def learned(self, x: Floats, regression: Regression) -> Self:
        cells = self.prepared(x)
        sites, counts = self._sites(cells, regression.outputs)
        result = self._with_best_warp(self._warp_cost(x[:, 0], sites, counts[:, 0], regression))
        if self.strays:
            own = np.delete(np.where(np.isnan(x), np.nan, sites.weight), cells.piled)
            share = np.nansum(1 - own) / max(np.count_nonzero(~np.isnan(own)), 1)
            result = replace(result, strays=float(np.clip(share, *STRAY_RANGE)))
        return result

    def _with_best_warp(self, cost: warp.WarpCost) -> Self:
        if len(self.knots) < 3 or cost.masses.sum() < len(self.knots):
            return self
        best, straight = cost.minimum(), cost.straightened(self.knots)
        pays = cost.change(best) + self.knot_cost * (len(best) - 2) <= cost.change(straight)
        if not pays and not self.stepped:  # steps need their knots
            return replace(self, knots=self.knots[[0, -1]], values=straight[[0, -1]])
        return replace(self, values=best)

    def _warp_cost(self, x: Floats, sites: Sites, counts: Floats, regression: Regression) -> warp.WarpCost:
        """A pile moves with the middle of its interval, or with its one finite cut."""
        seen, pile = ~np.isnan(x), self._pile_of(x)
        ends = np.where(np.isinf(self.piles[:, 1:]), self.piles[:, :0:-1], self.piles[:, 1:])
        places = np.where(pile < 0, np.where(seen, x, 0), np.append(ends.mean(1), 0)[pile])
        between = np.append(ends[:, 0] < ends[:, 1], False)[pile]
        mean, _, noise = (part[:, 0] for part in regression.outputs)
        weights = np.where(seen, sites.weight[:, 0], 0)
        basis = warp.basis(places, self.knots)
        weighted = basis.T * (weights / noise)
        through_A = weighted @ regression.hidden
        covariance = packed.unpack(regression.covariances[:, 0])
        sizes, axes = np.linalg.eigh(weighted @ basis - through_A @ covariance @ through_A.T)
        curvature = axes * np.maximum(sizes, 0) @ axes.T  # q(A) was solved for the last sweep's weights

        # An output near one cut feels that cut alone, so an interval's width is stiffer than its Jacobian.
        segment, K = warp.segments(self.knots, places), len(self.knots)
        differences = warp.steps(np.eye(K))
        stiffness = np.bincount(segment, between * weights / noise, K - 1) / 4
        return warp.WarpCost(
            values=self.values,
            gradient=weighted @ (sites.target[:, 0] - mean),
            curvature=curvature + differences.T * stiffness @ differences,
            counts=np.bincount(segment, np.where(seen & ((pile < 0) | between), counts, 0), K - 1).astype(
                float
            ),
            masses=np.clip(basis, 0, 1).T @ weights,
        )

    @cached_property
    def _pieces(self) -> tuple[Floats, Floats, Floats]:
        """x as a function of y: where its straight pieces meet, and their intercepts and slopes."""
        joints = np.unique(np.append(self.values[1:-1], self._cuts[np.isfinite(self._cuts)]))
        edges = np.r_[joints[:1] - 1, joints, joints[-1:] + 1] if len(joints) else np.zeros(2)
        y = (edges[1:] + edges[:-1]) / 2
        slopes = (warp.steps(self.knots) / warp.steps(self.values))[warp.segments(self.values, y)]
        intercepts = warp.interpolated(y, self.values, self.knots) - slopes * y
        for value, (low, high) in zip(self.piles[~self.censored, 0], self._cuts[~self.censored], strict=True):
            inside = (low < y) & (y <= high)
            intercepts[inside], slopes[inside] = value, 0
        return joints, intercepts, slopes

    def moments(self, x: Floats, outputs: Outputs) -> tuple[Floats, Floats]:
        """Exactly, from the moments of a standard normal t on each piece."""
        joints, intercepts, slopes = self._pieces
        centre, spread = outputs.mean[..., None], np.sqrt(outputs.variance + outputs.noise)[..., None]
        t = (joints - centre) / spread
        if not slopes.any():  # a rating rises only in steps
            above = ndtr(-t)
            mean = above @ np.diff(intercepts)
            squares = above @ np.diff((intercepts - intercepts[0]) ** 2)
            return intercepts[0] + mean, np.maximum(squares - mean**2, 0)
        heights = density(t)
        mass = np.diff(ndtr(t), prepend=0, append=1)
        first = -np.diff(heights, prepend=0, append=0)
        second = mass - np.diff(t * heights, prepend=0, append=0)
        levels, gains = intercepts + slopes * centre, slopes * spread
        mean = (levels * mass + gains * first).sum(-1)
        levels -= mean[..., None]
        return mean, np.maximum(
            (levels**2 * mass + 2 * levels * gains * first + gains**2 * second).sum(-1), 0
        )

    def recorded(self, x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        return self.unwarped(y)

    def unwarped(self, y: Floats) -> Floats:
        joints, intercepts, slopes = self._pieces
        piece = np.searchsorted(joints, y)
        return intercepts[piece] + slopes[piece] * y
