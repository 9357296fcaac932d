"""From numbers and indicators to standardised columns and back, with what is set aside on the way."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from nlfa.model.packed import Floats, Indices
from nlfa.table.copies import EXACT, Copy, find_copies

CONSTANT, EMPTY, DERIVED = -1, -2, -3  # in place of a source column
ROUNDING = 1e-12  # a column that varies less than this, relative to its size, is constant
# A column's farthest 1% of cells are wild if a gap of the first ratio parts them from the rest. Up to 10%
# are if the gap has the second ratio; behind a smaller one, so many cells are more likely a real regime.
FEW_WILD_GAP, MANY_WILD_GAP = 15, 1e4
WIDEST = 1e300  # a column's spread must leave room for predictions before floating point overflows
MOVED = 1e-6  # a constant's allowance in scoring, relative to its size
FARTHEST = 1e6  # standard deviations beyond which a departure adds no more to a score
# Standardised values are rounded to this grid, far below the least noise, so units cannot sway the search.
GRID = 2.0**-26


@dataclass(frozen=True)
class Scaling:
    """Column j is `centre[j] + scale[j] * z[source[j]]`, for standardised model columns z."""

    centre: Floats
    scale: Floats  # negative for a mirrored copy; zero for a constant
    source: Indices  # a model column, CONSTANT, EMPTY or DERIVED
    reach: Floats  # a cell farther than this from its centre is wild
    slack: Floats  # the standard deviation of the rounding that parts a column from its copies

    @classmethod
    def of(cls, values: Floats, known: np.ndarray | None = None) -> "Scaling":
        """The `known` columns come last in z, and are never merged with a column of the other sort."""
        if known is None or not known.any():
            return cls._of(values)
        first, last = cls._of(values[:, ~known]), cls._of(values[:, known])
        last = replace(last, source=np.where(last.source < 0, last.source, last.source + len(first.used)))
        back = np.argsort(np.argsort(known, kind="stable"))
        return cls(*(np.concatenate(pair)[back] for pair in zip(astuple(first), astuple(last), strict=True)))

    @classmethod
    def _of(cls, values: Floats) -> "Scaling":
        n = values.shape[1]
        centre, scale, reach, source = np.full(n, np.nan), np.zeros(n), np.full(n, np.inf), np.full(n, EMPTY)
        for j, column in enumerate(values.T):
            seen = column[~np.isnan(column)]
            if len(seen):
                centre[j], scale[j], reach[j] = _moments(seen)
                source[j] = j if scale[j] else CONSTANT
                if not scale[j] < WIDEST:
                    raise ValueError(f"Column {j} (from 0) spreads over more than {WIDEST:g}. Rescale it.")
        varied = np.flatnonzero(source >= 0)
        source[varied] = np.arange(len(varied))
        return cls(centre, scale, source, reach, np.zeros(n))._with_copies_merged(values)

    def _with_copies_merged(self, values: Floats) -> "Scaling":
        z, varied = self.standardise(values), self.used
        centre, scale, source, reach, slack = astuple(self)
        groups: dict[int, list[Copy]] = {}
        for copy in find_copies(z):
            groups.setdefault(copy.twin, [Copy(copy.twin, copy.twin, 1.0, 0.0, 0.0)]).append(copy)
        for twin, group in groups.items():
            columns, _, slopes, shifts, errors = map(np.array, zip(*group, strict=True))
            told, own = (z[:, columns] - shifts) / slopes, varied[columns]
            merged = told[np.arange(len(z)), np.isnan(told).argmin(1)]  # each may fill the others' holes
            moves, units = scale[own] * (shifts + slopes * np.nanmean(merged)), scale[own] * slopes
            centre[own], scale[own], source[own] = centre[own] + moves, units * np.nanstd(merged), twin
            reach[own] = np.abs(units) * ((reach[own] + np.abs(moves)) / np.abs(units)).max()
            slack[own] = np.abs(units) * np.abs(errors / slopes).max()
        source[varied] = np.unique(source[varied], return_inverse=True)[1]
        return Scaling(centre, scale, source, reach, slack)

    def with_derived(self, values: Floats, derived: np.ndarray) -> "Scaling":
        """Those columns, which it has taken for empty, get their moments but no column of z."""
        centre, scale, source, reach, slack = astuple(self)
        for j in np.flatnonzero(derived & ~np.isnan(values).all(0)):
            (centre[j], scale[j], _), source[j] = _moments(values[~np.isnan(values[:, j]), j]), DERIVED
        return Scaling(centre, scale, source, reach, slack)

    def reweighed(self, values: Floats, weights: Floats) -> "Scaling":
        """With the means and standard deviations that these rows have under their weights."""
        with np.errstate(all="ignore"):
            z = np.where(self.wild(values), np.nan, (values - self.centre) / self.scale)
        twins = self.source >= 0
        z[:, twins] = self.standardise(values)[:, self.source[twins]]
        shares = weights[:, None] * np.isfinite(z)
        shares, z = shares / (shares.sum(0) + 1e-300), np.where(np.isfinite(z), z, 0)
        mean = (shares * z).sum(0)
        std = np.sqrt((shares * (z - mean) ** 2).sum(0))
        return replace(self, centre=self.centre + self.scale * mean, scale=self.scale * np.where(std, std, 1))

    @cached_property
    def used(self) -> Indices:
        """For each model column, the first of the user's columns that holds it."""
        sources, first = np.unique(self.source, return_index=True)
        return first[sources >= 0]

    @cached_property
    def copies(self) -> Indices:
        return np.setdiff1d(np.flatnonzero(self.source >= 0), self.used)

    def wild(self, values: Floats) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.abs(values - self.centre) > self.reach

    def standardise(self, values: Floats) -> Floats:
        """The model's columns. Wild cells become holes, and a copy fills the holes of its twin."""
        with np.errstate(all="ignore"):
            apart = values - self.centre
            z = np.where(np.abs(apart) > self.reach, np.nan, apart / self.scale)
        result = z if np.array_equal(self.used, np.arange(z.shape[1])) else z[:, self.used]
        for j in self.copies:
            twin = result[:, self.source[j]]
            twin[np.isnan(twin)] = z[np.isnan(twin), j]
        return np.round(result / GRID) * GRID

    def restore(self, z: Floats) -> Floats:
        """Means in the user's columns and units."""
        return self.centre + np.where(self.source < 0, 0, self.scale * z[..., np.maximum(self.source, 0)])

    def restore_std(self, std: Floats) -> Floats:
        return (
            np.where(self.source <= EMPTY, np.nan, np.abs(self.scale)) * std[..., np.maximum(self.source, 0)]
        )

    def departures(self, values: Floats, expected: Floats, std: Floats, widths: Floats) -> Floats:
        """For cells that the model does not see, their squared distance from where they belong; else 0.

        These are wild cells, constants and copies. `expected` and `std` are predictions in the user's units.
        Each value may lie anywhere in an interval of its `widths`.
        """
        target, allowed = expected.copy(), np.where(self.wild(values), std, np.inf)
        constant = self.source == CONSTANT
        allowed[:, constant] = np.maximum(MOVED * np.abs(self.centre[constant]), np.finfo(float).tiny)
        twins = self.restore(self.standardise(values))[:, self.copies]
        known = ~np.isnan(twins)
        target[:, self.copies] = np.where(known, twins, target[:, self.copies])
        close = (10 * EXACT * np.abs(self.scale) + 3 * self.slack)[self.copies]
        allowed[:, self.copies] = np.where(known, close, allowed[:, self.copies])
        leeway, first = widths / 2, self.used[self.source[self.copies]]
        leeway[:, self.copies] += leeway[:, first] * np.abs(self.scale[self.copies] / self.scale[first])
        with np.errstate(all="ignore"):
            return np.clip(np.nan_to_num((np.abs(values - target) - leeway) / allowed), 0, FARTHEST) ** 2


@np.errstate(over="ignore", invalid="ignore")
def _moments(seen: Floats) -> tuple[float, float, float]:
    """The mean and standard deviation without wild cells, and how far from that mean a cell becomes wild."""
    ordered = np.sort(seen)
    median = ordered[len(seen) // 2]
    apart = np.abs(ordered - median)
    # Only cells that differ from the median set the scale, so a rare level is not mistaken for a wild cell.
    sizes = np.sort(apart[apart > ROUNDING * abs(median)])
    if not len(sizes):
        return median, 0.0, np.inf
    few = max(len(seen) // 100, 1)
    if len(sizes) <= min(few, len(seen) - 3) and sizes[0] > MANY_WILD_GAP * abs(median) > 0:
        return median, 0.0, FEW_WILD_GAP * abs(median)  # a constant, but for wild cells
    bulk = int(0.9 * (len(sizes) - 1))
    beyond = np.arange(len(sizes) - bulk)[::-1]
    limits = np.where(beyond <= few, FEW_WILD_GAP, MANY_WILD_GAP) * sizes[bulk:]
    last = bulk + int(np.argmax(np.append(sizes[bulk + 1 :] > limits[:-1], True)))
    tame = (ordered[apart <= sizes[last]] - median) / sizes[last]  # in units that cannot overflow
    reach = (
        np.ceil(FEW_WILD_GAP / tame.std()) * tame.std()
    )  # whole deviations do not give the farthest cell away
    return median + sizes[last] * tame.mean(), sizes[last] * tame.std(), sizes[last] * reach
