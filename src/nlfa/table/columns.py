"""What kind of column each is, and how its cells become codes and its codes become indicators."""

import numbers
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from nlfa.model.packed import Floats, Indices

NUMBER, LEVELS, OTHER = "number", "levels", "other"
MOST_TEXT_LEVELS, MOST_LEVELS = 100, 1000  # beyond these, text or a category names rows instead of kinds
MOST_INDICATORS = 16  # each costs as much as a column, so the rarest levels share the last one
LEAST_SHARE = 0.05  # of a level's frequency: no prediction makes it less likely than this, before sharpening
SLIP_SHARE = 0.05  # of a level's cells; another case that is commoner is meant, as with `Aa` beside `AA`

Tally = Counter[Any] | str  # how often each level occurs, or else NUMBER or OTHER


def tally(cells: pd.Series, numeric_levels: bool) -> Tally:
    """What some cells hold. With `numeric_levels`, yes/no and categories of numbers are levels."""
    content = pd.api.types.infer_dtype(cells, skipna=True)
    if content in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        return NUMBER
    if content not in ("categorical", "boolean", "string", "mixed", "mixed-integer"):
        return NUMBER if cells.dtype == object and cells.isna().all() else OTHER
    positions, found = factorised(cells)
    if (not numeric_levels or (cells.dtype == object and not found)) and all(map(is_number, found)):
        return NUMBER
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

    @classmethod
    def of(cls, tallies: list[Tally], dtype: Any) -> "Column":
        """From the tallies of a column's parts. A rare spelling joins the level that it stands for."""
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
        if len(counts) > (MOST_LEVELS if isinstance(dtype, pd.CategoricalDtype) else few):
            return cls(OTHER)
        return cls(LEVELS, *zip(*counts.most_common(), strict=True))

    @property
    def width(self) -> int:
        """How many columns the model sees. Two levels need one indicator, that of the first."""
        if self.kind != LEVELS:
            return int(self.kind == NUMBER)
        return 1 if len(self.levels) <= 2 else min(len(self.levels), MOST_INDICATORS)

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
            codes = [float(value) if is_number(value) else np.nan for value in found]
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
            return codes[:, None][:, : self.width]
        slots = np.minimum(codes, MOST_INDICATORS - 1)[:, None]
        return np.where(np.isnan(slots), np.nan, slots == np.arange(self.width))

    def probabilities(self, indicators: Floats, sharpness: float = 1.0) -> Floats:
        """(rows, levels). An indicator's mean is nearly a probability; `sharpness` scales its evidence."""
        counts = np.array(self.counts, float)
        if len(counts) < 2:
            return np.ones((len(indicators), len(counts)))
        usual = np.bincount(self.slots, counts) / counts.sum()
        lift = np.maximum(both_ways(indicators, 1.0) / usual, LEAST_SHARE)
        return softmax(np.log(counts) + sharpness * np.log(lift)[:, self.slots], axis=1)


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
