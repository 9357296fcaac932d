"""What kind of column each is, and how its cells become numbers and come back."""

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nlfa.model.packed import Floats, Indices

NUMBER, LEVELS, OTHER = "number", "levels", "other"
MOST_TEXT_LEVELS, MOST_LEVELS = 100, 1000  # beyond these, text or a category names rows instead of kinds
MOST_INDICATORS = 16  # each costs as much as a column, so the rarest levels share the last one


@dataclass(frozen=True)
class Column:
    """A cell's code is its number, or its position in `levels`, or NaN."""

    kind: str
    levels: tuple[Any, ...] = ()  # the commonest first
    counts: tuple[int, ...] = ()

    @classmethod
    def of(cls, cells: pd.Series) -> "Column":
        declared = isinstance(cells.dtype, pd.CategoricalDtype)
        content = "categorical" if declared else _content(cells)
        if content == NUMBER:
            return cls(NUMBER)
        if content not in ("categorical", "boolean", "string", "mixed", "mixed-integer"):
            return cls(OTHER)
        positions, found = _factorised(cells)
        few = min(MOST_TEXT_LEVELS, max(int(np.count_nonzero(positions >= 0)) // 2, 2))
        if len(found) > (MOST_LEVELS if declared else few):
            return cls(OTHER)
        counts = np.bincount(positions[positions >= 0], minlength=len(found))
        order = np.argsort(-counts, kind="stable")
        return cls(LEVELS, tuple(_plain(found[k]) for k in order), tuple(counts[order].tolist()))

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

    def codes(self, cells: pd.Series) -> tuple[Floats, list[Any]]:
        """The cells' codes, and the values that have none: unseen levels, or text among numbers."""
        if self.kind == OTHER:
            return np.full(len(cells), np.nan), []
        if self.kind == NUMBER and cells.dtype.kind in "biuf":
            return cells.to_numpy(float, na_value=np.nan), []
        positions, found = _factorised(cells)
        if self.kind == NUMBER:
            codes = [float(value) if _is_number(value) else np.nan for value in found]
        else:
            known = {level: k for k, level in enumerate(self.levels)}
            codes = [known.get(_plain(value), np.nan) for value in found]
        strays = [value for value, code in zip(found, codes, strict=True) if np.isnan(code)]
        return np.append(codes, np.nan)[positions], strays

    def indicators(self, codes: Floats) -> Floats:
        """The model's columns, of shape (rows, width)."""
        if self.kind != LEVELS:
            return codes[:, None][:, : self.width]
        slots = np.minimum(codes, MOST_INDICATORS - 1)[:, None]
        return np.where(np.isnan(slots), np.nan, slots == np.arange(self.width))

    def filled(self, cells: pd.Series, holes: np.ndarray, codes: Floats) -> pd.Series:
        """`cells` with `codes` in its holes. The other cells, and the type where it can, stay as they are."""
        if not holes.any():
            return cells
        if self.kind == NUMBER:
            return pd.Series(codes, cells.index).astype(cells.dtype if cells.dtype.kind == "f" else float)
        declared = isinstance(cells.dtype, pd.CategoricalDtype)
        own = {
            _plain(value): value for value in (cells.cat.categories if declared else _factorised(cells)[1])
        }
        levels = np.fromiter((*(own.get(level, level) for level in self.levels), None), object)
        values = cells.to_numpy(object, copy=True)
        values[holes] = levels[np.nan_to_num(codes[holes], nan=-1).astype(int)]
        result = pd.Series(values, cells.index, object)
        if declared:
            added = [level for level in self.levels if level not in own]
            return result.astype(cells.cat.add_categories(added).dtype if added else cells.dtype)
        return result.astype(cells.dtype) if _content(result) == _content(cells) else result


def _content(cells: pd.Series) -> str:
    """NUMBER, or else pandas' name for what the cells hold."""
    content = pd.api.types.infer_dtype(cells, skipna=True)
    numeric = content in ("floating", "integer", "mixed-integer-float", "decimal", "empty")
    if cells.dtype == object and not numeric and cells.isna().all():
        return NUMBER
    return NUMBER if numeric else content


def _factorised(cells: pd.Series) -> tuple[Indices, list[Any]]:
    if cells.dtype == object:  # lists and the like cannot be hashed
        cells = cells.map(lambda cell: cell if pd.api.types.is_hashable(cell) else str(cell))
    positions, found = pd.factorize(cells)
    return positions, list(found)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.bool_) and not isinstance(value, complex)


def _plain(level: Any) -> Any:
    """A level as a model file can hold it: intervals, dates and the like go by their text."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)
