"""A column of an SPSS, Stata or SAS file, with all that the file says about it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nlfa.io.cells import MISSING
from nlfa.io.levels import level_key
from nlfa.io.options import shown

_EXACT = 2**53  # whole numbers below this are floats too


@dataclass(frozen=True)
class Variable:
    name: str
    package: str  # "SPSS", "Stata" or "SAS"
    values: np.ndarray  # as stored: floats with NaN, or objects that are text
    tags: np.ndarray | None = None  # the letter of each special missing value such as .a, and elsewhere ""
    label: str | None = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)  # by code, or by the letter of a tag
    missing: Sequence[tuple[Any, Any]] = ()  # declared codes, each as the two ends of a range
    display: str | None = None  # its format, such as F8.2
    measure: str = "unknown"
    width: int | None = None  # on the screen
    single: bool = False  # whether its numbers have 32 bits
    weight: bool = False  # whether an SPSS file weights its cases by it
    # How it is read:
    as_labels: bool = False
    marked: Collection[Any] = ()  # the codes that --missing names
    withheld: Collection[Any] = ()  # the codes that are no answer: holes to a model, but never overwritten

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    def declared(self, values: np.ndarray) -> np.ndarray:
        """Which of these values the file declares missing."""
        found = np.zeros(len(values), bool)
        for low, high in self.missing:
            found |= (low <= values) & (values <= high)
        return found

    def holes(self, values: np.ndarray) -> np.ndarray:
        empty = values == "" if self.is_text else np.isnan(values)
        return empty | self.declared(values) | among(values, self.marked)

    @cached_property
    def used(self) -> list[Any]:
        """The codes that its cells hold, holes aside."""
        return pd.unique(self.values[~self.holes(self.values)]).tolist()

    @cached_property
    def steps(self) -> dict[float, str]:
        """The labels of the numbers that are neither holes nor withheld."""
        codes = np.array([code for code in self.value_labels if not isinstance(code, str)], float)
        codes = codes[:0] if self.is_text else codes[~self.holes(codes) & ~among(codes, self.withheld)]
        return {code: self.value_labels[code] for code in codes.tolist()}

    @cached_property
    def levels(self) -> dict[Any, str]:
        """The word for each code in use. No two are alike, and a code without a label is its own word."""
        words = {code: self.value_labels.get(code, "").strip() or spelled(code) for code in self.used}
        counts = Counter(map(level_key, words.values()))
        unclear = {word for word in words.values() if counts[level_key(word)] > 1 or word.lower() in MISSING}
        return {code: f"{w} ({spelled(code)})" if w in unclear else w for code, w in words.items()}

    def cells(self, values: np.ndarray, holes: np.ndarray) -> pa.Array:
        """Some of its values as labels, text or numbers."""
        if self.as_labels:
            places = pd.Index(list(self.levels)).get_indexer(values)
            return pa.array(list(self.levels.values()), pa.large_string()).take(pa.array(places, mask=holes))
        if self.is_text:
            return pa.array(values, pa.large_string(), mask=holes)
        kind = np.int64 if self._whole else np.float32 if self.single else np.float64
        return pa.array(np.where(holes, 0, values).astype(kind), mask=holes)

    @cached_property
    def _whole(self) -> bool:
        seen = self.values[~self.holes(self.values)]
        return bool(((seen == np.floor(seen)) & (np.abs(seen) < _EXACT)).all())

    def stored(self, cells: pa.Array) -> np.ndarray:
        """The reverse of `cells`, for cells without holes."""
        if self.as_labels:
            codes = {word: code for code, word in self.levels.items()}
            return np.array([codes[word] for word in cells.to_pylist()], self.values.dtype)
        return cells.to_numpy(zero_copy_only=False).astype(self.values.dtype)

    def described(self, code: Any, tag: bool = False) -> str:
        """A code with its label, for a message."""
        text = f".{code}" if tag else shown(code) if self.is_text else spelled(code)
        return f"{text} ({shown(self.value_labels[code])})" if code in self.value_labels else text


def among(values: np.ndarray, codes: Collection[Any]) -> np.ndarray:
    return np.isin(values, np.array(list(codes), values.dtype))


def spelled(code: Any) -> str:
    return code if isinstance(code, str) else repr(float(code)).removesuffix(".0")
