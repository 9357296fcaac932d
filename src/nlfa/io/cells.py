"""What a cell means: a number with or without a unit, a hole, a date or a word."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Holes, unless they are levels in a file that marks its holes in another way. Letter case is ignored.
MISSING_WORDS = ("na", "n/a", "n.a.", "nan", "nat", "null", "missing")
# Those with '#' are a spreadsheet's failed formulas.
MISSING = (
    *(*MISSING_WORDS, "", "<na>", "?", "\\n", "#n/a", "#na"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
# Holes among numbers, but real answers among words (pain: none; test result: -).
MISSING_NUMBER = (*MISSING, "none", "nil", "-nan", ".", "..", "...", "-", "--", "---", "\u2013", "\u2014")

_GAPS = " '\u2019\u00a0\u2009\u202f"  # thousands separators that are never a decimal mark
# East Asian keyboards type these. Unicode's own normalisation would also make 102 of ten squared.
_FULL_WIDTH = {chr(ord(narrow) + 0xFEE0): narrow for narrow in "0123456789.+-"}
_TO_NARROW = str.maketrans(_FULL_WIDTH)
OTHER_MARK = {".": ",", ",": "."}


def _number_pattern(decimal: str) -> str:
    group = f"[{OTHER_MARK[decimal]}{_GAPS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if decimal == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    size = f"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+\u2212]?[0-9]+)?"
    return f"^(?:[-+\u2212]?(?:{size}|(?i:inf|infinity)|\u221e)|\\({size}\\)|{size}-)$"


NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}
_ANY_NUMBER = re.compile("|".join(NUMBER.values()))
LONG_WHOLE = r"^\s*[-+]?[0-9]{16,}\s*$"  # more digits than a float keeps

_BELOW = "<\u2264\u2266\uff1c"
_ABOVE = ">\u2265\u2267\uff1e"
_LIMIT_SIGN = f"^[{_BELOW}{_ABOVE}]=?[ \u00a0\u2009\u202f]*"

_UNIT_SAMPLE = 2000  # cells from the top of a column that must agree on the unit
_CURRENCY = "[$€£¥₹₩]"
# A single letter that touches its number is more often a code (4B) or a multiplier (3k) than a unit.
_AFTER = rf"\s?(?:[%‰°]|{_CURRENCY})|\s[^\W\d_]|\s?(?:°|[^\W\d_])(?:[^\W\d_]|[/°]){{1,7}}"
_DIGITS = "[0-9](?:[0-9.,' \u00a0\u202f]*[0-9])?(?:[eE][-+]?[0-9]+)?"
_QUANTITY = re.compile(rf"[-+\u2212(]?({_CURRENCY}\s?)?[-+\u2212]?[.,]?{_DIGITS}({_AFTER})?\)?")


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _ANY_NUMBER.match(cell.strip().translate(_TO_NARROW)) is not None


def is_censored(cell: str) -> bool:
    """Whether a cell gives only a limit, as <0.05 does."""
    sign = re.match(_LIMIT_SIGN, cell.strip())
    return sign is not None and is_number(cell.strip()[sign.end() :])


def without_limit_sign(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, _LIMIT_SIGN, "")


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_period(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ExtensionType) and kind.extension_name == "pandas.period"


def as_text(cells: pa.Array) -> pa.Array:
    if is_period(cells.type):  # stored as a count of months, say, since 1970
        periods = pd.Series(cells.type.to_pandas_dtype().__from_arrow__(cells))
        return pa.array(periods.astype(str).tolist(), pa.large_string(), mask=periods.isna().to_numpy())
    if not pa.types.is_duration(cells.type):  # Arrow would give its count without the unit
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, records, raw bytes
            return cells.cast(pa.large_string())
    return pa.array([None if c is None else str(c) for c in cells.to_pylist()], pa.large_string())


def as_floats(cells: pa.Array) -> np.ndarray:
    exact = as_text(cells) if pa.types.is_decimal(cells.type) else cells
    return exact.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))


class Unit(NamedTuple):
    """What stands before and after each number of a column, with any space: $1,200, 12% or 5 kg."""

    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.before.strip()} {self.after.strip()}".strip()

    def remove(self, text: pa.Array) -> pa.Array:
        """Trimmed cells without the unit. A bare number may be in another one, so it becomes empty."""
        before, after = (rf"\Q{part.strip()}\E\s*" if part else "" for part in self)
        text = pc.replace_substring_regex(text, "[\u00a0\u202f]", " ")
        pattern = rf"^([-+\x{{2212}}(]?){before}(.*[0-9])\s*{after}(\)?)$"
        found = pc.or_(pc.match_substring_regex(text, pattern), pc.equal(text, "0"))
        return pc.if_else(found, pc.replace_substring_regex(text, pattern, r"\1\2\3"), "")

    def add(self, text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(text, "^(-?)(.+)$", rf"\1{self.before}\2{self.after}")


def unit_of(labels: pa.Array) -> Unit | None:
    """The unit of a column of trimmed text, if most cells are numbers and all but zeros have that unit."""
    cells = labels.drop_null()[:_UNIT_SAMPLE]
    units: dict[str, Unit] = {}
    words = 0
    for cell in cells:
        found = _QUANTITY.fullmatch(cell.as_py())
        if not found:
            words += 1
        elif found[0] != "0":
            unit = Unit(*found.groups(""))
            units.setdefault(str(unit), unit)
        if "" in units or len(units) > 1 or 2 * words >= len(cells):
            return None
    return next(iter(units.values()), None)


class Reading(NamedTuple):
    """A column of cells, read as numbers."""

    values: np.ndarray  # float64: NaN where there is no number, and the limit of a censored cell
    words: np.ndarray  # which cells are neither a number nor a hole
    limits: np.ndarray  # int8: -1 where the true value is below that in `values`, +1 above, otherwise 0


class CellReader:
    """Reads columns of cells, given the user's further markers of a missing value."""

    def __init__(self, markers: Sequence[str] = ()) -> None:
        self.markers = sorted({marker.strip().lower() for marker in markers})
        self.holes = {*MISSING_NUMBER, *self.markers}
        self._text_holes = pa.array([*MISSING, *self.markers], pa.large_string())
        self._number_holes = pa.array(sorted(self.holes), pa.large_string())
        self._marker_values = {}
        for decimal, other in OTHER_MARK.items():
            own = _spelled_numbers(pa.array(self.markers, pa.string()), decimal)
            foreign = _spelled_numbers(pa.array(self.markers, pa.string()), other)
            self._marker_values[decimal] = np.where(np.isnan(own), foreign, own)

    def labels(self, cells: pa.Array) -> pa.Array:
        """The cells as trimmed text, null where missing."""
        text = pc.utf8_trim_whitespace(as_text(cells))
        return pc.if_else(pc.is_in(pc.utf8_lower(text), self._text_holes), None, text)

    def read(self, cells: pa.Array, decimal: str, unit: Unit | None = None) -> Reading:
        reading = self._parse(cells, decimal, unit)
        marked = np.isin(reading.values, self._values(cells.type, decimal)) & (reading.limits == 0)
        return reading._replace(values=np.where(marked, np.nan, reading.values))

    def markers_in(self, cells: pa.Array, decimal: str, unit: Unit | None) -> set[str]:
        """The user's markers that stand among these cells, by their spelling or their value."""
        spellings = set(pc.unique(pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells)))).to_pylist())
        by_value = np.isin(self._values(cells.type, decimal), self._parse(cells, decimal, unit).values)
        return {m for m, found in zip(self.markers, by_value, strict=True) if found or m in spellings}

    def _values(self, kind: pa.DataType, decimal: str) -> np.ndarray:
        """The markers as numbers, rounded as a column of this type would hold them."""
        with np.errstate(over="ignore"):
            return self._marker_values[decimal].astype(np.float32 if pa.types.is_float32(kind) else float)

    def _parse(self, cells: pa.Array, decimal: str, unit: Unit | None) -> Reading:
        no_words = np.zeros(len(cells), dtype=bool)
        limits = np.zeros(len(cells), dtype=np.int8)
        if is_numeric(cells.type):
            return Reading(as_floats(cells), no_words, limits)
        text = as_text(cells)
        text = pc.if_else(pc.is_in(pc.ascii_lower(text), self._number_holes), None, text)
        if unit is None and (plain := _plain_numbers(text, decimal)) is not None:
            return Reading(plain, no_words, limits)
        text = pc.utf8_trim_whitespace(text)
        holes = mask(pc.is_in(pc.utf8_lower(text), self._number_holes)) | mask(text.is_null())
        if (signed := matches(text, _LIMIT_SIGN)).any():
            limits[signed] = np.where(matches(text, f"^[{_BELOW}]"), -1, 1)[signed]
            text = without_limit_sign(text)
        text = unit.remove(text) if unit else text
        values = _spelled_numbers(text, decimal)
        unread = signed & np.isnan(values)
        if unread.any():  # a limit is typed, beside numbers that a program wrote
            values[unread] = _spelled_numbers(text.filter(unread), OTHER_MARK[decimal])
        values[holes] = np.nan
        limits[np.isnan(values)] = 0
        return Reading(values, np.isnan(values) & ~holes, limits)


def _plain_numbers(text: pa.Array, decimal: str) -> np.ndarray | None:
    """The fast path, for a column that holds nothing but numbers as programs write them."""
    if decimal == ",":
        if mask(pc.match_substring(text, ".")).any():
            return None
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        as_floats(text[:16])  # a failing cast is slow, so let a column of words fail on a few
        return as_floats(text)
    return None


def _spelled_numbers(text: pa.Array, decimal: str) -> np.ndarray:
    """Numbers as people write them: grouped digits, a true minus sign, an accountant's negatives."""
    if matches(text, f"[{''.join(_FULL_WIDTH)}]").any():
        for wide, narrow in _FULL_WIDTH.items():
            text = pc.replace_substring(text, wide, narrow)
    valid = matches(text, NUMBER[decimal])
    text = pc.replace_substring_regex(text.filter(valid), f"[{OTHER_MARK[decimal]}{_GAPS}]", "")
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    for old, new in ((",", "."), ("\u2212", "-"), ("\u221e", "inf")):
        text = pc.replace_substring(text, old, new)
    values = np.full(len(valid), np.nan)
    values[valid] = as_floats(text)
    return values
