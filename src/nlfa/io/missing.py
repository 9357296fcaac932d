"""How a file marks its holes: the codes that the user names, and the numbers that look like such codes."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nlfa.io.names import name_key
from nlfa.io.options import quoted, shown

# Hardly ever measured, so they are suspect wherever they lie outside a column's other values.
_FAR_CODES = (-99, -200, -999, -999.25, -999.9, -9999, -32768, -99999, 999, 999.9, 9999, 99999)
# These are also everyday values, so they must lie well apart from the rest.
_NEAR_CODES = (
    *(*range(-9, 0), 7, 8, 9, 66, 77, 88, 96, 97, 98, 99, 99.9, 99.99, -66, -77, -88, -97, -98, -99.9),
    *(-99.99, 666, 777, 888, 996, 997, 998, -888, -998, 7777, 8888, 9997, 9998, 999999, -999999, 9999999),
)
USUAL_CODES = _FAR_CODES + _NEAR_CODES
_SHARE = 0.02  # of a column's numbers; a rarer code must lie a whole range away
_GAP = 0.1  # of the other values' range: a smaller gap is what any tail has
_RANGES_AWAY = 3  # any other value that repeats is suspect this many ranges beyond the rest
_MOST_WARNINGS = 5  # of one code; more would bury every other warning
_LEAST_NUMBERS = 20  # fewer leave gaps everywhere


class Marker(NamedTuple):
    value: str  # trimmed, and in lower case
    columns: list[str]  # empty if it is for all

    def applies_to(self, name: str) -> bool:
        return not self.columns or name in self.columns


def split_markers(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Marker]:
    """What each `--missing` argument means. In `a=b`, `a` is part of the value unless it names a column."""
    found = {}
    for argument in arguments:
        name, _, value = argument.rpartition("=")
        alike = [other for other in names if name_key(other) == name_key(name)] if name else []
        columns = [name] if name in alike else alike
        found[argument] = Marker((value if columns else argument).strip().lower(), columns)
    return found


def unmatched_warning(argument: str, marker: Marker) -> str:
    name = argument.rpartition("=")[0]
    reason = f", and there is no column named {shown(name)}" if name and not marker.columns else ""
    return f"--missing {shown(argument)} matches no cell{reason}."


class SuspectCodes:
    """Counts the usual codes for a missing value in one column, and the extremes of its other numbers."""

    def __init__(self) -> None:
        self.counts: Counter[float] = Counter()
        self.total = 0
        self.lasting_zeros = 0  # those that follow a zero
        self.ends: Counter[float] = Counter()  # the two least and two greatest numbers of each batch

    def add(self, numbers: np.ndarray) -> None:
        coded = (numbers == np.floor(numbers)) | (np.abs(numbers) > 99)  # a quick sieve that all codes pass
        coded[coded] = np.isin(numbers[coded], USUAL_CODES)
        self.counts.update(dict(zip(*np.unique(numbers[coded], return_counts=True), strict=True)))
        self.total += len(numbers)
        self.lasting_zeros += int(np.count_nonzero((numbers[1:] == 0) & (numbers[:-1] == 0)))
        others = numbers[~coded]
        for _ in range(2):
            if len(others):
                ends = {float(others.min()), float(others.max())}
                self.ends.update({end: int(np.count_nonzero(others == end)) for end in ends})
                others = others[(others > min(ends)) & (others < max(ends))]

    def suspects(self) -> list[float]:
        """The codes that lie apart from the column's values."""
        found = self._outlying()
        low, high = self._range(self.ends.keys() - set(found))
        span = high - low
        for code, count in sorted(self.counts.items()):
            if high < code < 0:  # a negative code lies below the values
                continue
            gap = max(low - code, code - high)
            common = count >= max(2, _SHARE * self.total)
            if code in _FAR_CODES and common and gap > 0:
                found.append(code)
            elif self.total >= _LEAST_NUMBERS and gap > 0 and span >= (1 if abs(code) < 10 else 0):
                apart = gap > max(1, _GAP * span) or code < 0 <= low
                if (common and apart) or gap >= max(2, span):
                    found.append(code)
        # Surveys use 7 and 8 only beside 9. Alone, they are the top of a short scale.
        return [code for code in found if code not in (7, 8) or 9 in found]

    def _outlying(self) -> list[float]:
        """The least or greatest number, if it repeats far from all others."""
        found = []
        for end in sorted({min(self.ends), max(self.ends)} if self.ends else ()):
            low, high = self._range(self.ends.keys() - {end})
            repeats = self.total >= _LEAST_NUMBERS and 2 <= self.ends[end] <= self.total / 2
            stopped = end == 0 and 3 * self.lasting_zeros >= 2 * self.ends[end]  # as a pump is, for a while
            if repeats and not stopped and max(low - end, end - high) > _RANGES_AWAY * (high - low) > 0:
                found.append(end)
        return found

    def _range(self, numbers: Collection[float]) -> tuple[float, float]:
        """The range of these numbers, widened by codes that continue it, as 7 does 1 to 6."""
        low = min(numbers, default=np.inf)
        high = max(numbers, default=-np.inf)
        # A -1 with nothing below it does not continue a range of counts.
        lone = {-1} if -2 not in self.counts and high > 2 else set()
        for code in sorted(self.counts.keys() - lone - set(_FAR_CODES), key=abs):
            if low > high or low - 1 <= code <= high + 1:
                low = min(low, code)
                high = max(high, code)
        return low, high

    def warning(self, name: str, code: float) -> str:
        count = self.counts[code] + self.ends[code]
        return (
            f"Column {shown(name)} is {code:.10g} in {count:,} of its {self.total:,} values, "
            f"apart from the rest. If that marks a missing value, give --missing={code:.10g}, "
            f"or --missing={shlex.quote(f'{name}={code:.10g}')} for this column alone."
        )


def code_warnings(columns: Mapping[str, SuspectCodes]) -> list[str]:
    """One for each suspect code of each column, or a single one for a code that many columns share."""
    holders = defaultdict(list)
    for name, codes in columns.items():
        for code in codes.suspects():
            holders[code].append(name)
    found = []
    for code, names in holders.items():
        if len(names) <= (_MOST_WARNINGS if code else 1):
            found += [columns[name].warning(name, code) for name in names]
        else:
            found.append(
                f"Columns {quoted(names)} hold {code:.10g}, apart from their other values. "
                f"If that marks a missing value, give --missing={code:.10g}, or --missing=COLUMN={code:.10g} "
                "for one column."
            )
    return found
