"""From the user's columns to standardised ones and back, with what is set aside on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlfa.model.packed import Floats, Indices

CONSTANT, EMPTY = -1, -2  # in place of a source column
ROUNDING = 1e-12  # a column that varies less than this, relative to its size, is constant
# A column's farthest 1% of cells are wild if a gap of the first ratio parts them from the rest. Up to 10%
# are if the gap has the second ratio; behind a smaller one, so many cells are more likely a real regime.
FEW_WILD_GAP, MANY_WILD_GAP = 15, 1e4
COPY_TOLERANCE = 1e-5  # of a copy's departures, in standard deviations: rounding in print, not noise
COPY_ROWS = 256  # rows on which all pairs of columns are compared
MOVED = 1e-6  # a constant's allowance in scoring, relative to its size
FARTHEST = 1e6  # standard deviations beyond which a departure adds no more to a score
# Standardised values are rounded to this grid, far below the least noise, so units cannot sway the search.
GRID = 2.0**-26


@dataclass(frozen=True)
class Scaling:
    """Column j is `centre[j] + scale[j] * z[source[j]]`, for standardised model columns z."""

    centre: Floats
    scale: Floats  # negative for a mirrored copy; zero for a constant
    source: Indices  # a model column, CONSTANT or EMPTY
    reach: Floats  # a cell farther than this from its centre is wild

    @classmethod
    def of(cls, values: Floats) -> "Scaling":
        n = values.shape[1]
        centre, scale, reach, source = np.full(n, np.nan), np.zeros(n), np.full(n, np.inf), np.full(n, EMPTY)
        for j, column in enumerate(values.T):
            seen = column[~np.isnan(column)]
            if len(seen):
                centre[j], scale[j], reach[j] = _moments(seen)
                source[j] = j if scale[j] else CONSTANT
        varied = np.flatnonzero(source >= 0)
        source[varied] = np.arange(len(varied))
        z = cls(centre, scale, source, reach).standardise(values)
        for copy, twin, slope, shift in _copies(z):
            j = varied[copy]
            centre[j], scale[j], source[j] = centre[j] + scale[j] * shift, scale[j] * slope, twin
        source[varied] = np.unique(source[varied], return_inverse=True)[1]
        return cls(centre, scale, source, reach)

    @cached_property
    def used(self) -> Indices:
        """For each model column, the first of the user's columns that holds it."""
        sources, first = np.unique(self.source, return_index=True)
        return first[sources >= 0]

    @cached_property
    def copies(self) -> Indices:
        return np.setdiff1d(np.flatnonzero(self.source >= 0), self.used)

    def check(self) -> None:
        n, sources = len(self.centre), self.source[self.used]
        shapes = {array.shape for array in (self.centre, self.scale, self.source, self.reach)}
        if shapes != {(n,)} or not np.array_equal(sources, np.arange(len(sources))):
            raise ValueError("the columns' arrays do not fit together")

    def wild(self, values: Floats) -> np.ndarray:
        return np.abs(values - self.centre) > self.reach

    def standardise(self, values: Floats) -> Floats:
        """The model's columns. Wild cells become holes, and a copy fills the holes of its twin."""
        with np.errstate(all="ignore"):
            apart = values - self.centre
            z = np.where(np.abs(apart) > self.reach, np.nan, apart / self.scale)
        result = z if len(self.used) == z.shape[1] else z[:, self.used]
        for j in self.copies:
            twin = result[:, self.source[j]]
            twin[np.isnan(twin)] = z[np.isnan(twin), j]
        return np.round(result / GRID) * GRID

    def restore(self, z: Floats) -> Floats:
        """Means in the user's columns and units."""
        return self.centre + self.scale * z[..., np.maximum(self.source, 0)]

    def restore_std(self, std: Floats) -> Floats:
        return (
            np.where(self.source == EMPTY, np.nan, np.abs(self.scale)) * std[..., np.maximum(self.source, 0)]
        )

    def departures(self, values: Floats, expected: Floats, std: Floats) -> Floats:
        """For cells that the model does not see, their squared distance from where they belong; else 0.

        These are wild cells, constants and copies. `expected` and `std` are predictions in the user's units.
        """
        target, allowed = expected.copy(), np.where(self.wild(values), std, np.inf)
        constant = self.source == CONSTANT
        allowed[:, constant] = np.maximum(MOVED * np.abs(self.centre[constant]), np.finfo(float).tiny)
        twins = self.restore(self.standardise(values))[:, self.copies]
        known = ~np.isnan(twins)
        target[:, self.copies] = np.where(known, twins, target[:, self.copies])
        close = 10 * COPY_TOLERANCE * np.abs(self.scale[self.copies])
        allowed[:, self.copies] = np.where(known, close, allowed[:, self.copies])
        with np.errstate(all="ignore"):
            return np.minimum(np.nan_to_num(np.abs(values - target) / allowed), FARTHEST) ** 2

    def notes(self, names: Sequence[str]) -> list[str]:
        """What was set aside, in plain sentences."""
        copies = [f"{names[j]} (of {names[self.used[self.source[j]]]})" for j in self.copies]
        kinds = (
            ("Empty columns stay empty", [names[j] for j in np.flatnonzero(self.source == EMPTY)]),
            ("Constant columns were set aside", [names[j] for j in np.flatnonzero(self.source == CONSTANT)]),
            ("Columns that are a copy of another were merged with it", copies),
        )
        return [f"{what}: {listed(which)}." for what, which in kinds if which]


def listed(items: Sequence[str], total: int | None = None, most: int = 10) -> str:
    more = (len(items) if total is None else total) - min(len(items), most)
    return ", ".join(items[:most]) + (f" and {more} more" if more else "")


def _moments(seen: Floats) -> tuple[float, float, float]:
    """The mean and standard deviation without wild cells, and how far from that mean a cell becomes wild."""
    ordered = np.sort(seen)
    median = ordered[len(seen) // 2]
    apart = np.abs(ordered - median)
    # Only cells that differ from the median set the scale, so a rare level is not mistaken for a wild cell.
    sizes = np.sort(apart[apart > ROUNDING * abs(median)])
    if not len(sizes):
        return median, 0.0, np.inf
    bulk = int(0.9 * (len(sizes) - 1))
    beyond = np.arange(len(sizes) - bulk)[::-1]
    limits = np.where(beyond <= max(len(seen) // 100, 1), FEW_WILD_GAP, MANY_WILD_GAP) * sizes[bulk:]
    last = bulk + int(np.argmax(np.append(sizes[bulk + 1 :], np.inf) > limits))
    tame = (ordered[apart <= sizes[last]] - median) / sizes[last]  # in units that cannot overflow
    return median + sizes[last] * tame.mean(), sizes[last] * tame.std(), FEW_WILD_GAP * sizes[last]


def _copies(z: Floats) -> list[tuple[int, int, float, float]]:
    """(copy, twin, slope, shift) for each column that is `slope * twin + shift` wherever both are seen."""
    part = z[:: max(len(z) // COPY_ROWS, 1)]
    seen, x = (~np.isnan(part)).astype(float), np.nan_to_num(part)
    found: dict[int, tuple[int, int, float, float]] = {}
    for first in range(0, z.shape[1], 128):  # in blocks, so that no columns-by-columns matrix is built
        (a, p), (b, q) = (
            (x[:, cut].T, seen[:, cut].T) for cut in (slice(first, first + 128), slice(first + 128))
        )
        n, sa, sb = p @ q.T, a @ q.T, p @ b.T
        va, vb = n * (a**2 @ q.T) - sa**2, n * (p @ (b**2).T) - sb**2
        close = (
            ((n * (a @ b.T) - sa * sb) ** 2 > (1 - 1e-6) * va * vb) & (n >= 5) & (np.minimum(va, vb) > 1e-9)
        )
        for copy, twin in np.argwhere(np.tril(close, first - 1)) + np.array([first, 0]):
            if copy not in found and twin not in found and (line := _line(z[:, twin], z[:, copy])):
                found[copy] = (copy, twin, *line)
    return list(found.values())


def _line(x: Floats, y: Floats) -> tuple[float, float] | None:
    """The slope and shift that give y from x exactly, unless so few cells vary that this could be chance."""
    both = ~np.isnan(x + y)
    x, y = x[both], y[both]
    slope = np.mean((x - x.mean()) * y) / x.var()
    shift = y.mean() - slope * x.mean()
    if np.std(y - slope * x) > COPY_TOLERANCE:
        return None
    counts = np.unique(x, return_counts=True)[1]
    surprise = -(counts * np.log2(counts / len(x))).sum()
    return (slope, shift) if surprise > 32 or len(counts) == len(x) else None
