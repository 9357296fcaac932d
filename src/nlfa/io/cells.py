"""What a cell means: a number, a hole, a date or a word."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io.units import Unit

# Holes in any column, in any letter case. Those with '#' are a spreadsheet's failed formulas.
MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "missing", "?", "\\n", "#n/a", "#na"),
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

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{{4}}[-/]\d\d|\d\d?/\d{{4}}"
    rf"|(?:[a-z]+,? )?(?:\d\d?\.?[- ]?{_MONTH}|{_MONTH}(?: \d\d?,?)?)[- ]?\d\d(?:\d\d)?"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
DATE = rf"(?i)^(?:(?:{_DAY})(?:(?:t|,? +){_TIME})?|{_TIME})$"


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _ANY_NUMBER.match(cell.strip().translate(_TO_NARROW)) is not None


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def as_text(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, records, raw bytes
        return pa.array([None if c is None else str(c) for c in cells.to_pylist()], pa.large_string())


def mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))


class CellReader:
    """Reads columns of cells, given the user's further markers of a missing value."""

    def __init__(self, markers: Sequence[str] = ()) -> None:
        text = [marker.strip().lower() for marker in markers]
        self.holes = {*MISSING_NUMBER, *text}
        self._text_holes = pa.array([*MISSING, *text], pa.large_string())
        self._number_holes = pa.array(sorted(self.holes), pa.large_string())
        self._markers = {}
        for decimal, other in OTHER_MARK.items():
            first, second = (_spelled_numbers(pa.array(text, pa.string()), d) for d in (decimal, other))
            self._markers[decimal] = np.where(np.isnan(first), second, first)

    def labels(self, cells: pa.Array) -> pa.Array:
        """The cells as trimmed text, null where missing."""
        text = pc.utf8_trim_whitespace(as_text(cells))
        return pc.if_else(pc.is_in(pc.utf8_lower(text), self._text_holes), None, text)

    def numbers(
        self, cells: pa.Array, decimal: str, unit: Unit | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cells as float64, NaN where there is no number, and which of them are words."""
        markers = self._markers[decimal]
        words = np.zeros(len(cells), dtype=bool)
        if is_numeric(cells.type):
            if pa.types.is_float32(cells.type):
                with np.errstate(over="ignore"):
                    markers = markers.astype(np.float32)
            values = _floats(as_text(cells) if pa.types.is_decimal(cells.type) else cells)
        else:
            text = as_text(cells)
            text = pc.if_else(pc.is_in(pc.ascii_lower(text), self._number_holes), None, text)
            if unit is None and (plain := _plain_numbers(text, decimal)) is not None:
                values = plain
            else:
                text = pc.utf8_trim_whitespace(text)
                values = _spelled_numbers(unit.remove(text) if unit else text, decimal)
                holes = mask(pc.is_in(pc.utf8_lower(text), self._number_holes)) | mask(text.is_null())
                words = np.isnan(values) & ~holes
        return np.where(np.isin(values, markers), np.nan, values), words


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _plain_numbers(text: pa.Array, decimal: str) -> np.ndarray | None:
    """The fast path, for a column that holds nothing but numbers as programs write them."""
    if decimal == ",":
        if mask(pc.match_substring(text, ".")).any():
            return None
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        _floats(text[:16])  # a failing cast is slow, so let a column of words fail on a few
        return _floats(text)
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
    values[valid] = _floats(text)
    return values
