"""A real column's piles and the knots of its warp, from that column alone.

The warp that maps each value to its normal score makes the column exactly Gaussian. The knots are those of
the piecewise linear warp that comes nearest to it for its number of parameters.
"""

import operator
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from nlfa.model.likelihoods import Real, warp
from nlfa.model.packed import Floats, Indices

# A value is a pile if it holds the first share of a column, or the second at a bound where it stands out.
PILE_SHARE, BOUND_SHARE, LEAST_PILE = 0.1, 0.02, 5
CANDIDATES = 14, 28  # knots, evenly spread over the normal scores: the root of the cells, within these
MOST_GAPS, GAP_RATIO = 8, 20.0  # a gap this much wider than its neighbours has a candidate at each end
FEWEST_CELLS = 15  # fewer show no shape
LEAST_TAIL = 4  # cells beyond the outermost knot
STEEP, STEEP_TAIL = 2.0, 8  # times the column's mean slope; an end that is steeper needs so many cells
FAR_FROM_GAUSSIAN = 0.1  # nats per cell; such a column gets knots enough for a smooth curve


@dataclass(frozen=True)
class Marginal:
    """One column's likelihood with the warp to its normal scores, which may be straight."""

    scored: Real
    gain: float  # nats per cell over the straight warp, after paying for the knots

    @cached_property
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
    piles = _piles(levels, counts, _among(levels, limits[:, 0]))
    n, cost = int(counts.sum()), knot_cost(counts.sum())
    if n < FEWEST_CELLS and not len(piles) and not len(limits):
        ends = _rounded_ends(levels[[0, -1]])
        return Marginal(Real(np.array([column]), ends, ends, unit=unit, knot_cost=cost), 0.0)
    places, shares, forced = _candidates(levels, counts, piles)
    scores = ndtri(shares)
    fits = n * _segment_fits(places, scores, shares, open_ends=np.isinf(piles[:, 1:]).sum(0) > 0)
    passed = forced.cumsum()
    fits[passed[:, None] < passed - forced] = -np.inf  # no segment skips a pile
    chosen, best = _best_path(_without_chance_ends(fits, places, scores, shares * n, forced) - cost)
    if len(chosen) == 2:
        gain = 0.0
    elif len(piles):
        gain = (best + cost - (fits[0, -1] if np.isfinite(fits[0, -1]) else best)) / n
    else:
        bins = np.diff(_between(0, shares[1:-1], 1))
        gain = (best + cost) / n - float(bins @ _log_chances(_between(-np.inf, places[1:-1], np.inf)))
    if gain > FAR_FROM_GAUSSIAN:
        steps = np.arange(len(scores))
        too_long = (scores - scores[:, None] > 4 / n**0.25) & (steps - steps[:, None] > 1)
        chosen = _best_path(np.where(too_long, -np.inf, fits - cost))[0]
    if len(limits):
        piles = np.vstack([piles[~_among(piles[:, 0], limits[:, 0])], limits])
        piles = piles[np.argsort(piles[:, 0])]
    censored = _among(piles[:, 0], limits[:, 0])
    knots = _rounded_ends(places[chosen])
    values = warp.interpolated(knots, places[chosen], scores[chosen])
    return Marginal(Real(np.array([column]), knots, values, piles, censored, unit, cost), gain)


def _rounded_ends(knots: Floats) -> Floats:
    """Moved outwards along their segments, which keeps the warp. Else they would be two training cells."""
    low, high = 2 ** np.floor(np.log2(warp.steps(knots)[[0, -1]] / 16))  # a small part of each segment
    return _between(np.floor(knots[0] / low) * low, knots[1:-1], np.ceil(knots[-1] / high) * high)


def _among(values: Floats, few: Floats) -> np.ndarray:
    """`numpy.isin`. Here and below, a wide table would feel the overhead of NumPy's conveniences."""
    return np.asarray((values[:, None] == few.ravel()).any(1))


def _between(first: float, values: Floats, last: float) -> Floats:
    return np.concatenate([[first], values, [last]])


def piled(counts: Indices) -> np.ndarray:
    """Which of a column's distinct values, with these counts in their order, are piles."""
    result = counts >= max(PILE_SHARE * counts.sum(), LEAST_PILE)
    for end, inner in ((0, 1), (-1, -2)):
        result[end] |= counts[end] >= max(BOUND_SHARE * counts.sum(), LEAST_PILE, 3 * counts[inner])
    return result


def _piles(levels: Floats, counts: Indices, censored: np.ndarray) -> Floats:
    """Each reaches halfway to its neighbours. A censored value shapes the warp only at an end."""
    edges, chosen = _between(-np.inf, (levels[1:] + levels[:-1]) / 2, np.inf), piled(counts) & ~censored
    chosen[0] |= censored[0]
    chosen[-1] |= censored[-1]
    return np.array([levels[chosen], edges[:-1][chosen], edges[1:][chosen]]).T.copy()


@lru_cache(maxsize=256)
def _even_shares(n: int) -> Floats:
    reach = -ndtri(min(LEAST_TAIL / n, 0.4))
    return ndtr(np.linspace(-reach, reach, int(np.clip(np.sqrt(n), *CANDIDATES))))


def _candidates(levels: Floats, counts: Indices, piles: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """Where knots may lie, the share of cells below each, and which must be knots. The ends come too."""
    n, gaps = int(counts.sum()), levels[1:] - levels[:-1]
    below, middles = counts.cumsum()[:-1] / n, levels[:-1] + gaps / 2
    forced = _among(middles, piles[:, 1:])
    chosen = forced.copy()
    chosen[below[:-1].searchsorted(_even_shares(n))] = True

    # The typical gap among the five before, or among the five after
    typical = np.convolve(np.concatenate([[np.inf] * 5, gaps, [np.inf] * 5]), [0.2] * 5, "valid")
    before, after = np.minimum(typical[: len(gaps)], gaps / 2) / 2, np.minimum(typical[6:], gaps / 2) / 2
    ratios = gaps / (2 * np.minimum(before, after))
    wide = ((ratios > GAP_RATIO) & ~forced).nonzero()[0]
    wide = wide[(-ratios[wide]).argsort()[:MOST_GAPS]]
    chosen[wide] = False

    parts = [(middles[chosen], below[chosen], forced[chosen])]
    if len(wide):
        parts.append((levels[wide] + before[wide], below[wide] - 0.25 / n, forced[wide]))
        parts.append((levels[wide + 1] - after[wide], below[wide] + 0.25 / n, forced[wide]))
    ends = [(levels[:1], counts[:1] / (2 * n)), (levels[-1:], 1 - counts[-1:] / (2 * n))]
    unpiled = [end for end, is_cut in zip(ends, forced[[0, -1]], strict=True) if not is_cut]
    parts += [(*end, np.zeros(1, bool)) for end in (unpiled if len(unpiled) + chosen.sum() > 1 else ends)]
    places, shares, forced = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(places)
    return places[order], shares[order], forced[order]


def _log_chances(cuts: Floats) -> Floats:
    """Of a standard normal value between neighbouring cuts."""
    above = cuts > 0
    tails = np.copysign(ndtr(-np.abs(cuts)), 0.5 - above)  # the nearer tail is the precise one
    chances = (tails[1:] - tails[:-1]) + (above[1:] > above[:-1])
    return np.log(np.maximum(chances, 1e-300))


@cache
def _layout(count: int) -> tuple[Indices, Indices, Indices, Indices]:
    """Each segment's first and last candidate and its start, and all segments' candidates end to end."""
    first, last = np.triu_indices(count, 1)
    lengths = last - first + 1
    starts = lengths.cumsum() - lengths
    return first, last, starts, np.arange(lengths.sum()) + (first - starts).repeat(lengths)


def _segment_fits(places: Floats, scores: Floats, shares: Floats, open_ends: np.ndarray) -> Floats:
    """[i, j]: the log likelihood per cell of the bins from candidate i to j, under one straight segment."""
    first, last, starts, place = _layout(len(places))
    lengths, ends = last - first + 1, starts + last - first
    slopes = (scores[last] - scores[first]) / (places[last] - places[first])
    cuts = scores[first].repeat(lengths) + slopes.repeat(lengths) * (
        places[place] - places[first].repeat(lengths)
    )
    shares = shares.copy()
    if not open_ends[0]:  # the outermost bin takes the whole tail
        cuts[starts[first == 0]], shares[0] = -np.inf, 0
    if not open_ends[1]:
        cuts[ends[last == len(places) - 1]], shares[-1] = np.inf, 1
    masses = shares[place[1:]] - shares[place[:-1]]
    masses[ends[:-1]] = 0  # no bin lies between two segments
    fits = np.full((len(places),) * 2, -np.inf)
    fits[first, last] = np.add.reduceat(_log_chances(cuts) * masses, starts)
    return fits


def _without_chance_ends(
    fits: Floats, places: Floats, scores: Floats, below: Floats, forced: np.ndarray
) -> Floats:
    """A few extreme cells may lie close by chance, and their slope would hold for all values beyond them."""
    fits, steep = fits.copy(), STEEP * (scores[-1] - scores[0]) / (places[-1] - places[0])
    for end, segments in (0, fits[0]), (-1, fits[:, -1]):
        thin = (np.abs(below - below[end]) < STEEP_TAIL - 1) & ~forced & ~forced[end]
        segments[thin & (np.abs(scores - scores[end]) > steep * np.abs(places - places[end]))] = -np.inf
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
