"""A real column's piles and the knots of its warp, from that column alone.

The warp that maps each value to its normal score makes the column exactly Gaussian. The knots are those of
the piecewise linear warp that comes nearest to it for its number of parameters.
"""

import operator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from nlfa.model.likelihoods import Real
from nlfa.model.packed import Floats, Indices

# A value is a pile if it holds the first share of a column, or the second at a bound where it stands out.
PILE_SHARE, BOUND_SHARE, LEAST_PILE = 0.1, 0.02, 5
CANDIDATES = 28  # knots, evenly spread over the normal scores
MOST_GAPS, GAP_RATIO = 8, 20.0  # a gap this much wider than its neighbours has a candidate at each end
FEWEST_CELLS = 15  # fewer show no shape
LEAST_TAIL = 4  # cells beyond the outermost knot
FAR_FROM_GAUSSIAN = 0.1  # nats per cell; such a column gets knots enough for a smooth curve


@dataclass(frozen=True)
class Marginal:
    """One column's likelihood with the warp to its normal scores, which may be straight."""

    scored: Real
    gain: float  # nats per cell over the straight warp, after paying for the knots

    @property
    def straight(self) -> Real:
        """With as straight a warp as its piles allow."""
        real = self.scored
        if real.stepped:
            return real
        ends = real.knots[[0, -1]]
        return replace(real, knots=ends, values=real.values[[0, -1]] if len(real.piles) else ends)


def knot_cost(cells: int) -> float:
    """What a parameter costs that so many cells inform: the Bayesian information criterion."""
    return 0.5 * float(np.log(max(cells, 2)))


def marginal(column: int, x: Floats, unit: float, limits: Floats) -> Marginal:
    """`limits` has a row (value, low, high) for each value that stands for a censored cell."""
    levels, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    piles = _piles(levels, counts, np.isin(levels, limits[:, 0]))
    n, cost = int(counts.sum()), knot_cost(counts.sum())
    if n < FEWEST_CELLS and not len(piles) and not len(limits):
        return Marginal(
            Real(np.array([column]), levels[[0, -1]], levels[[0, -1]], unit=unit, knot_cost=cost), 0.0
        )
    places, shares, forced = _candidates(levels, counts, piles)
    scores = ndtri(shares)
    fits = n * _segment_fits(places, scores, shares, open_ends=np.isinf(piles[:, 1:]).sum(0) > 0)
    fits[np.cumsum(forced)[:, None] < np.cumsum(forced) - forced] = -np.inf  # no segment skips a pile
    chosen, best = _best_path(fits - cost)
    if len(piles):
        straight = fits[0, -1] if np.isfinite(fits[0, -1]) else best
    else:
        straight = n * np.diff(np.r_[0, shares[1:-1], 1]) @ _log_chances(np.r_[-np.inf, places[1:-1], np.inf])
    gain = (best + cost - straight) / n if len(chosen) > 2 else 0.0
    if gain > FAR_FROM_GAUSSIAN:
        steps = np.arange(len(scores))
        too_long = (scores - scores[:, None] > 4 / n**0.25) & (steps - steps[:, None] > 1)
        chosen = _best_path(np.where(too_long, -np.inf, fits - cost))[0]
    piles = np.vstack([piles[~np.isin(piles[:, 0], limits[:, 0])], limits])
    piles = piles[np.argsort(piles[:, 0])]
    censored = np.isin(piles[:, 0], limits[:, 0])
    return Marginal(
        Real(np.array([column]), places[chosen], scores[chosen], piles, censored, unit, cost), gain
    )


def piled(counts: Indices) -> np.ndarray:
    """Which of a column's distinct values, with these counts in their order, are piles."""
    result = counts >= max(PILE_SHARE * counts.sum(), LEAST_PILE)
    for end, inner in ((0, 1), (-1, -2)):
        result[end] |= counts[end] >= max(BOUND_SHARE * counts.sum(), LEAST_PILE, 3 * counts[inner])
    return result


def _piles(levels: Floats, counts: Indices, censored: np.ndarray) -> Floats:
    """Each reaches halfway to its neighbours. A censored value shapes the warp only at an end."""
    edges, chosen = np.r_[-np.inf, (levels[1:] + levels[:-1]) / 2, np.inf], piled(counts) & ~censored
    chosen[[0, -1]] |= censored[[0, -1]]
    return np.column_stack([levels, edges[:-1], edges[1:]])[chosen]


def _candidates(levels: Floats, counts: Indices, piles: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """Where knots may lie, the share of cells below each, and which must be knots. The ends come too."""
    n, gaps = counts.sum(), np.diff(levels)
    below, middles = counts.cumsum()[:-1] / n, levels[:-1] + gaps / 2
    forced = np.isin(middles, piles[:, 1:])
    reach = -ndtri(min(LEAST_TAIL / n, 0.4))
    chosen = forced.copy()
    chosen[np.searchsorted(below, ndtr(np.linspace(-reach, reach, CANDIDATES))).clip(0, len(gaps) - 1)] = True

    # The typical gap among the five before, or among the five after
    typical = np.convolve(np.pad(gaps, 5, constant_values=np.inf), np.ones(5) / 5, "valid")
    margins = np.minimum(np.array([typical[: len(gaps)], typical[6:]]), gaps / 2) / 2
    ratios = np.where(forced, 0, gaps / (2 * margins.min(0)))
    wide = np.argsort(-ratios)[:MOST_GAPS]
    wide = wide[ratios[wide] > GAP_RATIO]
    chosen[wide] = False

    parts = [
        (middles[chosen], below[chosen], forced[chosen]),
        (levels[wide] + margins[0, wide], below[wide] - 0.25 / n, np.zeros(len(wide), bool)),
        (levels[wide + 1] - margins[1, wide], below[wide] + 0.25 / n, np.zeros(len(wide), bool)),
    ]
    ends = [(levels[:1], counts[:1] / (2 * n)), (levels[-1:], 1 - counts[-1:] / (2 * n))]
    unpiled = [end for end, is_cut in zip(ends, forced[[0, -1]], strict=True) if not is_cut]
    parts += [(*end, np.zeros(1, bool)) for end in (unpiled if len(unpiled) + chosen.sum() > 1 else ends)]
    places, shares, forced = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(places)
    return places[order], shares[order], forced[order]


def _log_chances(cuts: Floats) -> Floats:
    """Of a standard normal value between neighbouring cuts, along the last axis."""
    tails = ndtr(-np.abs(cuts))  # the nearer tail is the precise one
    chances = np.diff(np.where(cuts > 0, -tails, tails)) + np.diff(1.0 * (cuts > 0))
    return np.log(np.maximum(chances, 1e-300))


def _segment_fits(places: Floats, scores: Floats, shares: Floats, open_ends: np.ndarray) -> Floats:
    """[i, j]: the log likelihood per cell of the bins from candidate i to j, under one straight segment."""
    first, last = np.triu_indices(len(places), 1)
    slopes = (scores[last] - scores[first]) / (places[last] - places[first])
    # Each segment's cuts lie end to end in one array.
    lengths = last - first + 1
    segment = np.repeat(np.arange(len(first)), lengths)
    place = np.arange(len(segment)) + (first + lengths - lengths.cumsum())[segment]
    cuts = scores[first][segment] + slopes[segment] * (places[place] - places[first][segment])
    shares = shares.copy()
    for end, piled, share in zip((0, len(places) - 1), open_ends, (0, 1), strict=True):
        if not piled:  # the outermost bin takes the whole tail
            cuts[place == end], shares[end] = (2 * share - 1) * np.inf, share
    terms = _log_chances(cuts) * np.append(np.diff(shares), 0)[place[:-1]] * (np.diff(segment) == 0)
    fits = np.full((len(places),) * 2, -np.inf)
    fits[first, last] = np.bincount(segment[:-1], terms)
    return fits


def _best_path(gains: Floats) -> tuple[Indices, float]:
    """The knots from the first candidate to the last whose segments gain most, by dynamic programming."""
    best, before = [0.0], [0]
    for arriving in gains.T[1:].tolist():
        totals = list(map(operator.add, best, arriving))
        best.append(max(totals))
        before.append(totals.index(best[-1]))
    path = [len(gains) - 1]
    while path[-1]:
        path.append(before[path[-1]])
    return np.array(path[::-1]), float(best[-1])
