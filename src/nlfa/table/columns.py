"""What kind of column each is, and how its cells become codes and its codes become indicators."""

import numbers
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import softmax

from nlfa.model.packed import Floats, Indices
from nlfa.table import words
from nlfa.table.rules.angles import Angle
from nlfa.table.rules.courses import Held, Total
from nlfa.table.rules.formulas import Formula
from nlfa.table.rules.skips import Skip

NUMBER, LEVELS, OTHER = "number", "levels", "other"
MOST_TEXT_LEVELS, MOST_LEVELS = 100, 1000  # beyond these, text or a category names rows instead of kinds
MOST_INDICATORS = 16  # each costs as much as a column, so the rarest levels share the last one
MOST_KNOWN = 128  # numbers and levels of all covariates; each is an input of every hidden unit
LEAST_SHARE = 0.05  # of a level's frequency: no prediction makes it less likely than this, before sharpening
TILTING_STEPS = 25  # of Newton's method, for the probabilities of ordered levels
SLIP_SHARE = 0.05  # of a level's cells; another case that is commoner is meant, as with `Aa` beside `AA`
FEWEST_MEASURED = 3  # different numbers beside limits such as `<5`; with fewer, all of them name ranges

# How often each level occurs; or the limits that censor some of the numbers; or else NUMBER or OTHER
Tally = Counter[Any] | frozenset[tuple[float, int]] | str


def tally(cells: pd.Series, numeric_levels: bool, category: bool = False) -> Tally:
    """What some cells hold.

    With `numeric_levels`, yes/no and categories of numbers are levels. In a `category` all values are.
    """
    content = "categorical" if category else pd.api.types.infer_dtype(cells, skipna=True)
    if content in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        return NUMBER
    if content not in ("categorical", "boolean", "string", "mixed", "mixed-integer"):
        return NUMBER if cells.dtype == object and cells.isna().all() else OTHER
    positions, found = factorised(cells)
    as_levels = category or (numeric_levels and (cells.dtype != object or found))
    if not as_levels and all(map(is_number, found)):
        return NUMBER
    limits = frozenset(filter(None, map(words.limit, found)))
    measured = content != "string" or len(found) >= len(limits) + FEWEST_MEASURED
    if (
        limits
        and measured
        and content != "categorical"
        and not any(np.isnan(_number(x, True)) for x in found)
    ):
        return limits
    if len(found) > MOST_LEVELS:
        return OTHER
    counts: Counter[Any] = Counter()
    for value, count in zip(found, np.bincount(positions[positions >= 0]).tolist(), strict=True):
        counts[plain(value)] += count
    return counts


@dataclass(frozen=True)
class Column:
    """A cell's code is its number, or its position in `levels`, or NaN."""

    kind: str
    levels: tuple[Any, ...] = ()  # the commonest first
    counts: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()  # each level's place from the lowest, if they are ordered
    limits: tuple[tuple[float, int], ...] = ()  # that censor some numbers, from below (-1) or above (1)
    known: bool = False  # a covariate: an input of the model, in which each level has its own indicator
    numbered: bool = False  # whether its levels are numbers that nobody called levels, and stay numbers
    shared: bool = False  # constant within groups, which fill it; to the network it is a known input
    hidden: bool = False  # a known input after the user's columns, such as a group's offset
    angle: Angle | None = None
    formula: Formula | None = None
    skips: tuple[Skip, ...] = ()
    course: Total | Held | None = None

    @classmethod
    def of(cls, tallies: list[Tally], dtype: Any, category: bool = False) -> "Column":
        """From the tallies of a column's parts. A rare spelling joins the level that it stands for."""
        if limits := [part for part in tallies if isinstance(part, frozenset)]:
            return cls(NUMBER, limits=tuple(sorted(frozenset().union(*limits))))
        counters = [part for part in tallies if isinstance(part, Counter)]
        if OTHER in tallies or not counters:
            return cls(OTHER if OTHER in tallies else NUMBER)
        counts, usual = sum(counters, Counter[Any]()), {}  # type: ignore[var-annotated]
        for level, count in counts.most_common():
            first = usual.setdefault(_folded(level), level)
            if first != level and (
                count <= max(SLIP_SHARE * counts[first], 1) or _composed(first) == _composed(level)
            ):
                counts[first] += counts.pop(level)
        few = min(MOST_TEXT_LEVELS, max(counts.total() // 2, 2))
        declared = isinstance(dtype, pd.CategoricalDtype)
        if len(counts) > (MOST_LEVELS if declared or category else few):
            return cls(OTHER)
        levels, sizes = zip(*counts.most_common(), strict=True) if counts else ((), ())
        ranks = words.ranks(levels)
        if declared and dtype.ordered and len(levels) > 1:
            order = [level for level in map(plain, dtype.categories) if level in counts]
            ranks = tuple(map(order.index, levels))
        return cls(LEVELS, levels, sizes, () if category else ranks)

    @property
    def width(self) -> int:
        """How many columns the model sees: a number, a rank, or indicators, of which two levels need one."""
        if self.kind != LEVELS:
            return 2 if self.angle else int(self.kind == NUMBER)
        if len(self.levels) <= 2 or self.ranks:
            return 1
        return len(self.levels) if self.known else min(len(self.levels), MOST_INDICATORS)

    @cached_property
    def slots(self) -> Indices:
        """Each level's indicator."""
        return np.minimum(np.arange(len(self.levels)), MOST_INDICATORS - 1)

    def codes(self, cells: pd.Series) -> tuple[Floats, list[Any], list[Any]]:
        """The cells' codes, the values that have none, and those that are another spelling of a level."""
        if self.kind == OTHER:
            return np.full(len(cells), np.nan), [], []
        if self.kind == NUMBER and cells.dtype.kind in "biuf":
            return cells.to_numpy(float, na_value=np.nan), [], []
        positions, found = factorised(cells)
        if self.kind == NUMBER:
            censored = bool(self.limits) or any(map(words.limit, found))
            codes = [_number(value, censored) for value in found]
            respelt = []
        else:
            exact = {level: k for k, level in enumerate(self.levels)}
            near = {_folded(level): k for level, k in reversed(exact.items())}
            found = list(map(plain, found))
            codes = [exact.get(value, near.get(_folded(value), np.nan)) for value in found]
            respelt = [value for value in found if value not in exact and _folded(value) in near]
        strays = [value for value, code in zip(found, codes, strict=True) if np.isnan(code)]
        return np.append(codes, np.nan)[positions], strays, respelt

    def indicators(self, codes: Floats) -> Floats:
        """The column's number or indicators, of shape (rows, width)."""
        if self.kind != LEVELS:
            return self.angle.points(codes) if self.angle else codes[:, None][:, : self.width]
        if self.ranks:
            return np.append(self.ranks, np.nan)[np.nan_to_num(codes, nan=-1).astype(int), None]
        slots = np.minimum(codes, max(self.width - 1, 1))[:, None]
        return np.where(np.isnan(slots), np.nan, slots == np.arange(self.width))

    def nearest_levels(self, indicators: Floats) -> Indices:
        """The level whose indicators or rank lie nearest to each row. Of several alike, the commonest."""
        return cdist(indicators, self.indicators(np.arange(len(self.levels), dtype=float))).argmin(1)

    def probabilities(self, indicators: Floats, sharpness: float = 1.0, std: Floats | None = None) -> Floats:
        """(rows, levels). An indicator's mean is nearly a probability; `sharpness` scales its evidence.

        A rank also needs its `std`, without which the nearest level is certain.
        """
        if self.ranks:
            return self._rank_probabilities(indicators, std)
        counts = np.array(self.counts, float)
        if len(counts) < 2:
            return np.ones((len(indicators), len(counts)))
        usual = np.bincount(self.slots, counts) / counts.sum()
        lift = np.maximum(both_ways(indicators, 1.0) / usual, LEAST_SHARE)
        return softmax(np.log(counts) + sharpness * np.log(lift)[:, self.slots], axis=1)

    def _rank_probabilities(self, mean: Floats, std: Floats | None) -> Floats:
        """Of all distributions with this mean and spread, that nearest to the levels' frequencies."""
        apart = np.array(self.ranks) - np.clip(np.nan_to_num(mean), 1e-3, len(self.ranks) - 1 - 1e-3)
        if std is None:
            return np.eye(len(self.ranks))[np.abs(apart).argmin(1)]
        below, above = (np.where(side * apart > 0, side * apart, np.inf).min(1)[:, None] for side in (-1, 1))
        widest = -apart.min(1, keepdims=True) * apart.max(1, keepdims=True)
        variance = np.clip(std**2, np.minimum(below * above + 0.01, 0.99 * widest), 0.99 * widest)
        moments = np.stack([apart, apart**2 - variance], axis=2)  # both must average zero
        logs = np.tile(np.log(self.counts), (len(mean), 1))
        for _ in range(TILTING_STEPS):
            chances = softmax(logs, axis=1)[:, :, None]
            centred = moments - (gap := (chances * moments).sum(1, keepdims=True))
            step = moments @ np.linalg.solve(centred.mT @ (chances * centred) + 1e-6 * np.eye(2), gap.mT)
            logs -= (step / np.maximum(np.sqrt(np.abs((chances * step).sum(1, keepdims=True))), 1))[:, :, 0]
        return softmax(logs, axis=1)


def _number(value: Any, censored: bool) -> float:
    """NaN if it is none. Only beside `censored` cells may a number be text."""
    if limit := words.limit(value):
        return words.censored_code(*limit)
    try:
        return float(value) if is_number(value) or (censored and isinstance(value, str)) else np.nan
    except ValueError:
        return np.nan


def both_ways(values: Floats, total: float) -> Floats:
    """Adds the second level's column where one indicator stands for two levels."""
    return np.hstack([values, total - values]) if values.shape[1] == 1 else values


def factorised(cells: pd.Series) -> tuple[Indices, list[Any]]:
    """Each cell's position among the distinct values, or -1 for a hole, and those values."""
    if cells.dtype == object:  # lists and the like cannot be hashed
        cells = cells.map(lambda cell: cell if pd.api.types.is_hashable(cell) else str(cell))
    positions, found = pd.factorize(cells)
    return positions, list(found)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.bool_) and not isinstance(value, complex | np.timedelta64)


def plain(level: Any) -> Any:
    """A level as a model file can hold it: intervals, dates and the like go by their text."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _folded(level: Any) -> Any:
    return " ".join(_composed(level).casefold().split()) if isinstance(level, str) else level
