"""Say what each column is, from one pass over its cells in constant memory."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io.cells import DATE, CellReader, is_numeric, is_text, matches
from nlfa.io.options import TableError, listed, shown
from nlfa.io.source import Source
from nlfa.io.units import Unit

Kind = Literal["number", "category", "text", "date", "id", "constant", "empty"]

_STRAY_SHARE = 0.1  # with more words than this, holes in their place would hide too much
_MAX_LEVELS = 100  # text with more different values is not a category
_SAMPLE = 2000  # values kept from the top of a column, to see whether they repeat or are dates
_COUNTER_ROWS = 20  # a shorter run of 1, 2, 3, ... could well be a dose or a rank
_MARKERS = (-99, -200, -999, -999.25, -999.9, -9999, -32768, -99999, 999, 999.9, 9999, 99999)
_MARKER_SHARE = 0.02  # of a column's numbers; fewer are left to the search for wild cells

# These are matched to a name's words, in lower case and joined by spaces.
_ID_NAME = re.compile(r"id|idx|index|row|rownames?|key|nr|#|unnamed 0|index level \d+")
_KEY_NAME = re.compile(
    r".+ id|id .+|(zip|post|postal) ?code"
    r"|(sample|serial|row|record|case|subject|patient|customer|order|obs) ?(id|no|nr|num|number|#)"
)
_DATE_NAME = re.compile(r"(.+ )?(?<!to )(date|datetime|timestamp)( .+)?|day|dt|datum|fecha")
_CLOCK_NAME = re.compile(r"(.+ )?(time|epoch|ts)( .+)?")
_REMARK_NAME = re.compile(r"(.+ )?(comment|note|remark|description)s?")
_CODE = r"^(0[0-9]+|[0-9]{16,})$"  # leading zeros, or more digits than a float keeps
_WITH_UNIT = r"^[<>$€£¥~]? ?[-+]?[0-9][0-9.,]*( ?[^0-9]{1,8})?$"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    numeric: bool = False  # whether its cells can be read as numbers
    decimal: str = "."
    unit: Unit | None = None
    holes: int = 0  # counted among numbers and levels only
    low: float = np.nan  # its least number
    yes_no: bool = False  # whether its numbers are two codes, such as 0 and 1

    @property
    def measured(self) -> bool:
        """Whether it holds measurements, though perhaps constant ones."""
        return self.numeric and self.kind in ("number", "constant")

    @property
    def reason(self) -> str:
        """Why a fit of numbers sets it aside."""
        return {"category": "text", "id": "row ID", "number": ""}.get(self.kind, self.kind)


class Profile:
    """Running facts about one column."""

    def __init__(self, name: str, decimal: str, unit: Unit | None, reader: CellReader) -> None:
        self.name, self.decimal, self.unit, self.reader = name, decimal, unit, reader
        self.rows = self.numbers = self.words = self.labels = 0
        self.low, self.high = np.inf, -np.inf
        self.whole = self.counting = True
        self.first = np.nan
        self.temporal = False
        self.infinite: int | None = None
        self.strays: list[tuple[int, str]] = []
        self.markers: Counter[float] = Counter()
        self.inner = (np.inf, -np.inf)  # the range of the numbers that are not likely markers
        self.levels: set[str] = set()
        self.sample = pa.array([], pa.large_string())

    def add(self, cells: pa.Array) -> None:
        self.temporal = pa.types.is_temporal(cells.type)
        values, words = self.reader.numbers(cells, self.decimal, self.unit)
        if len(self.sample) < _SAMPLE:
            known = cells.filter(~np.isnan(values) | words)[: _SAMPLE - len(self.sample)]
            self.sample = pa.concat_arrays([self.sample, self.reader.labels(known).drop_null()])
        if not is_numeric(cells.type) and len(self.levels) <= _MAX_LEVELS:
            labels = self.reader.labels(cells).drop_null()
            self.levels.update(pc.unique(labels)[: _MAX_LEVELS + 1].tolist())
            self.labels += len(labels)
        if is_text(cells.type):
            rows = np.flatnonzero(words)[: 5 - len(self.strays)]
            self.strays += [(self.rows + row, cells[row].as_py()) for row in rows]
        if self.infinite is None and np.isinf(values).any():
            self.infinite = self.rows + int(np.isinf(values).argmax())
        if len(seen := values[~np.isnan(values)]):
            self._add_numbers(seen)
        self.words += int(words.sum())
        self.rows += len(cells)

    def _add_numbers(self, seen: np.ndarray) -> None:
        self.first = self.first if self.numbers else seen[0]
        self.counting &= bool((seen == self.first + self.numbers + np.arange(len(seen))).all())
        self.whole &= bool((seen == np.floor(seen)).all())
        self.low, self.high = min(self.low, seen.min()), max(self.high, seen.max())
        self.numbers += len(seen)
        marked = np.isin(seen, _MARKERS)
        self.markers.update(dict(zip(*np.unique(seen[marked], return_counts=True), strict=True)))
        self.inner = (seen[~marked].min(initial=self.inner[0]), seen[~marked].max(initial=self.inner[1]))

    @property
    def numeric(self) -> bool:
        return self.numbers > self.words and self.words <= max(1, _STRAY_SHARE * (self.numbers + self.words))

    def column(self, source: Source, needed: bool) -> Column:
        """The verdict. A `needed` column is a measurement whatever it looks like."""
        if needed and not self.numeric and (self.words > 1 or self.words > len(self.strays)):
            example = f", such as {self._strays(source)}" if self.strays else ""
            raise TableError(
                f"column {shown(self.name)} should hold numbers, but {self.words:,} of its cells are "
                f"something else{example}. Give --missing for a word that marks a missing value."
            )
        if needed or self.numeric:
            kind = "number" if needed else self._numeric_kind(self.name in source.row_labels)
            yes_no = not needed and self.whole and self.high - self.low == 1
            holes = self.rows - self.numbers
            return Column(self.name, kind, True, self.decimal, self.unit, holes, self.low, bool(yes_no))
        if not self.words:
            return Column(self.name, "empty", True, self.decimal, holes=self.rows)
        kind = self._text_kind()
        return Column(
            self.name, kind, holes=self.rows - self.labels if kind in ("category", "constant") else 0
        )

    def _name_words(self) -> str:
        return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", self.name).lower()))

    def _distinct(self) -> bool:
        return len(pc.unique(self.sample)) == len(self.sample) > 1

    def _numeric_kind(self, is_row_label: bool) -> Kind:
        name = self._name_words()
        # Day numbers in spreadsheets passed 20,000 in 1954; seconds since 1970 passed 1e9 in 2001.
        least = 2e4 if _DATE_NAME.fullmatch(name) else 1e9 if _CLOCK_NAME.fullmatch(name) else np.inf
        if self.low > max(least, self.high / 2):
            return "date"
        if self.whole and self.low >= 0:
            named = is_row_label or _ID_NAME.fullmatch(name) or (name == "no" and self.counting)  # or a gas
            counter = self.counting and self.low <= 1 and self.numbers == self.rows >= _COUNTER_ROWS
            if counter or _KEY_NAME.fullmatch(name) or (named and (self._distinct() or self.rows == 1)):
                return "id"
            if self._distinct() and matches(self.sample, _CODE).any() and self._one_length():
                return "id"
        return "constant" if self.low == self.high else "number"

    def _one_length(self) -> bool:
        return len(pc.unique(pc.utf8_length(self.sample))) == 1

    def _text_kind(self) -> Kind:
        if self.temporal or matches(self.sample, DATE).sum() > (1 - _STRAY_SHARE) * len(self.sample):
            return "date"
        name = self._name_words()
        if _KEY_NAME.fullmatch(name) or _ID_NAME.fullmatch(name):
            return "id"
        if _REMARK_NAME.fullmatch(name):
            return "text"
        if len(self.levels) == 1:  # in a column of ticks, an empty cell means no
            return "constant" if 2 * self.labels > self.rows else "text"
        if len(self.levels) <= min(_MAX_LEVELS, max(2, (self.words + self.numbers) / 2)):
            return "category"
        spaced = matches(self.sample, r"\s").any() or matches(self.sample, _WITH_UNIT).all()
        return "id" if self._distinct() and not spaced else "text"

    def _strays(self, source: Source) -> str:
        return listed([f"{shown(word)} on {source.where(row)}" for row, word in self.strays], self.words)

    def warnings(self, column: Column, source: Source) -> list[str]:
        """What the user should hear about this column. An infinite measurement is refused."""
        name = shown(self.name)
        if not column.measured:
            with_units = matches(self.sample, _WITH_UNIT).sum() > len(self.sample) / 2
            if column.kind not in ("id", "date") and self.strays and (self.numbers or with_units):
                return [
                    f"Column {name} was read as text because of {self._strays(source)}. Measurements need "
                    "the same unit in every cell, or none; --missing names a word that marks a hole."
                ]
            return []
        if self.infinite is not None:
            raise TableError(
                f"column {name}, {source.where(self.infinite)}, holds an infinite or too large number. "
                "Mend it, or give --missing=inf --missing=-inf to treat such cells as missing."
            )
        found = [f"Column {name} holds numbers, so {self._strays(source)} counted as missing."]
        found = found if self.words else []
        for marker, count in self.markers.items():
            outside = not self.inner[0] <= marker <= self.inner[1]
            if outside and count >= max(2, _MARKER_SHARE * self.numbers):
                found.append(
                    f"Column {name} is {marker:g} in {count / self.numbers:.0%} of its values. "
                    f"If that marks a missing value, give --missing={marker:g}."
                )
        return found
