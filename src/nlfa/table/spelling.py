"""Text as dates or times of day, given the order of its fields; and further stamps in the same spelling.

An order is written in the letters of `strftime`: "dmY" is day, month and year, and the hour, minute, second
and fraction may follow. Cells that differ only in their digits have one shape, and are read together.
"""

import datetime
import re
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nlfa.table.words import folded

CLOCK = "HMSf"
MONTH_NAMES = [
    names.split()
    for names in (
        "january february march april may june july august september october november december",
        "januar februar märz april mai juni juli august september oktober november dezember",
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
        "januari februari maart april mei juni juli augustus september oktober november december",
    )
]
YEARS_AHEAD = 10  # a year of two digits lies no further in the future
_WIDTHS = defaultdict(lambda: 2, {"Y": 4, "j": 3, "q": 1, "f": 3})
_RANGES = {"m": (1, 12), "d": (1, 31), "q": (1, 4), "W": (1, 53), "j": (1, 366), "M": (0, 59), "S": (0, 60)}
_MARKERS = {"q": "q", "w": "W", "m": "m"}  # as in 2024Q1
_TOKEN = re.compile(r"(?i)0+|[ap]\.? ?m\b|[^\W\d_]+")
_FILLER = re.compile(r"(?i:[a-z]|de|del|of|at|um|uhr|las?|min|hrs)|[A-Z]{2,4}[TZ]|[^a-zA-Z]+")  # or a zone
_HOUR = re.compile(r"(?<![0:])(?<![0:][-+])0{1,2}:00")
_ZONE = re.compile(r"(?i)(?:(?<=0)|(?<=m)|(?<=\s))(?:z|(?:utc|gmt)?[-+]00?(?::?00)?|utc|gmt)$")
_SECOND, _DAY = 10**6, 86_400 * 10**6

# What one cell must look like to count as a stamp where nobody has said that it is one.
_MONTH = f"(?:{'|'.join({name[:3]: 0 for names in MONTH_NAMES for name in names})}|mrz|mrt)[a-zéûç]*\\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:\d\d)?|\d{4}[-/]\d\d|\d\d?/\d{4}"
    rf"|\d{{4}}[- ]?(?:q[1-4]|[mw]\d\d?|{_MONTH}(?:[- ]?\d\d?)?)|q[1-4][- /]?\d{{4}}"
    r"|\d{4}年\d\d?月(?:\d\d?日)?"
    rf"|(?:\d\d?(?:\.|st|nd|rd|th)?[- /]?{_MONTH}|{_MONTH}(?: \d\d?(?:st|nd|rd|th)?,?)?)[- /]?\d\d(?:\d\d)?"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|[a-z]{2,3}[ct]|[-+]\d\d(?::?\d\d)?))?"
STAMP = rf"(?i)^(?:(?:[a-z]+,? )?(?:{_DATE})(?:(?:t|:|,? +){_TIME})?|{_TIME}|\d{{8}}t\d{{4,6}}z?)$"


class Field(NamedTuple):
    letter: str  # also b for a month's name, a for a weekday's, p for AM or PM, o for "th", and z for a zone
    start: int
    stop: int


@lru_cache(maxsize=4096)
def _month(word: str) -> int:
    """From 1 to 12, or 0 if the word is none."""
    word = {"mrz": "mar", "mrt": "mar"}.get(folded(word), folded(word))
    found = {k for names in MONTH_NAMES for k, name in enumerate(names, 1) if folded(name).startswith(word)}
    return found.pop() if len(found) == 1 and len(word) >= 3 else 0


def _fields(shape: str, order: str) -> list[Field] | None:
    """Where each field stands in a cell whose digits are all 0. None if the order does not fit."""
    hour, zone = _HOUR.search(shape), _ZONE.search(shape) if re.search(":00|0T0", shape) else None
    tokens = list(_TOKEN.finditer(shape, 0, zone.start() if zone else len(shape)))
    order = "Ymd" if order in ("dmY", "mdY") and re.match("0000[-/]", shape) else order  # among others
    fields, letters = [Field("z", *zone.span())] if zone else [], list(order)
    if "H" not in order and ("j" in order or ("d" in order and (hour or len(order) > 2))):
        early = CLOCK[: 1 + shape.split()[0].count(":")] if hour and not hour.start() else ""
        letters = list(early + order if early else order + CLOCK)
    for k, token in enumerate(tokens):
        word, (start, stop) = token[0].lower(), token.span()
        if word[0] == "0":
            taken = _within(len(word), letters, first=all(field.letter in "az" for field in fields))
            if not taken or (taken == ["f"] and shape[start - 1] not in ".,:"):
                return None
            ends = stop - np.cumsum([0, *(_WIDTHS[letter] for letter in taken[:0:-1])])[::-1]
            fields += map(Field, "".join(taken).replace("y", "Y"), [start, *ends[:-1]], ends)
            letters = letters[len(taken) :]
        elif _month(word) and (k or not any(_month(other[0]) for other in tokens[1:])):
            if letters[:1] != ["m"]:
                return None
            fields, letters = [*fields, Field("b", start, stop)], letters[1:]
        elif word in _MARKERS and "H" not in letters[:1] and "S" not in letters[:1]:
            if _MARKERS[word] not in letters[:1] + [field.letter for field in fields[-1:]]:
                return None
        elif re.fullmatch(r"[ap]\.? ?m", word):
            fields.append(Field("p", start, start + 1))
        elif not k or (word in ("st", "nd", "rd", "th") and shape[start - 1] == "0"):
            fields.append(Field("o" if k else "a", start, stop))
        elif not _FILLER.fullmatch(token[0]):
            return None
    if "j" in order and not re.match(r"0000(\D?000(?!0)|\t)", shape):
        return None
    starts = {field.letter: field.start for field in fields}
    if (
        set(letters) - set(CLOCK)
        or ("H" in order[1:] and not hour)
        or (hour and starts.get("H") != hour.start())
    ):
        return None
    timed = (
        (hour and not hour.start())
        or "p" in starts
        or re.fullmatch(r"0+:00.*|00?([.h\s]00?){1,2}|0000(00)?", shape)
    )
    return fields if timed or order != CLOCK else None


def _within(digits: int, letters: list[str], first: bool) -> list[str]:
    """The next fields that a run of so many digits holds. It may have lost a leading zero.

    Only the `first` run packs several fields of a date.
    """
    widths = np.cumsum([_WIDTHS[letter] for letter in letters])
    taken = letters[: 1 + np.searchsorted(widths, digits)]
    spare = widths[len(taken) - 1] - digits if taken else -1
    if len(taken) == 1:
        return taken if {"f": True, "Y": spare in (0, 2), "y": False}.get(taken[0], spare >= 0) else []
    return taken if taken and spare in (0, taken[0] != "Y") and (first or taken[0] in CLOCK) else []


class Shapes:
    """A column of text, in groups of cells that differ only in their digits."""

    def __init__(self, text: pd.Index) -> None:
        self.text = text.to_numpy(object)
        self.codes, self.shapes = pd.factorize(text.str.replace("[1-9]", "0", regex=True))
        self.rows = np.split(np.argsort(self.codes, kind="stable"), np.bincount(self.codes).cumsum()[:-1])


class Spelling:
    """A column under one order of its fields. `valid` marks the cells that are stamps then."""

    def __init__(self, column: Shapes, order: str, most_invalid: float) -> None:
        self.column, self.order, n = column, order, len(column.text)
        self.numbers: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(n, np.int64))
        self.layouts: dict[int, list[Field]] = {}
        self.padded: dict[str, bool] = {}  # for the fields that show it
        self.valid, zoned, unfit = np.zeros(n, bool), np.zeros(n, bool), 0
        for k, (shape, rows) in enumerate(zip(column.shapes, column.rows, strict=True)):
            if fields := _fields(shape, order):
                self.layouts[k], self.valid[rows] = fields, self._read(rows, shape, fields)
                zoned[rows] = fields[0].letter == "z"
            elif (unfit := unfit + len(rows)) > most_invalid:
                self.valid[:] = False
                break
        self.zoned, self.dated = 2 * zoned.sum() > n, order != CLOCK
        self.valid &= zoned == self.zoned
        hours, numbers = self.numbers["H"], self.numbers
        self.micros = ((hours * 60 + numbers["M"]) * 60 + numbers["S"]) * _SECOND + numbers["f"]
        if self.dated and self.valid.any():
            self.micros += self._days().astype("M8[us]").astype(np.int64)
            self.valid &= hours <= 24

    def _read(self, rows: np.ndarray, shape: str, fields: list[Field]) -> np.ndarray:
        """Fills in `numbers`, and returns which of these rows have each in its range."""
        digits = self.column.text[rows].astype(f"U{len(shape)}").view(np.int32).reshape(len(rows), -1) - 48

        def number(start: int, stop: int) -> np.ndarray:
            return digits[:, start:stop] @ 10 ** np.arange(stop - start)[::-1]

        valid, numbers = np.ones(len(rows), bool), self.numbers
        for letter, start, stop in fields:
            if letter == "b":
                numbers["m"][rows] = _month(shape[start:stop])
            elif letter == "z" and (found := re.compile("([-+])(00?):?(00|)").search(shape, start)):
                minutes = 60 * number(*found.span(2)) + number(*found.span(3))
                numbers["z"][rows], valid = (-1 if found[1] == "-" else 1) * minutes, minutes < 24 * 60
            elif letter == "p":
                valid &= (numbers["H"][rows] > 0) & (numbers["H"][rows] <= 12)
                numbers["H"][rows] = numbers["H"][rows] % 12 + 12 * (shape[start] in "pP")
            elif letter == "f":
                numbers["f"][rows] = number(start, min(stop, start + 6)) * 10 ** max(6 - stop + start, 0)
            elif letter not in "aoz":
                numbers[letter][rows] = values = number(start, stop)
                low, high = _RANGES.get(letter, (0, np.inf))
                valid &= (low <= values) & (values <= high)
                if letter == "Y":
                    numbers["short"][rows] = stop - start == 2
                elif stop - start < _WIDTHS[letter] or (digits[:, start] == 0).any():
                    self.padded[letter] = self.padded.get(letter) or stop - start == _WIDTHS[letter]
        return valid

    def _days(self) -> np.ndarray:
        numbers, order = self.numbers, self.order
        years, months = self._years(), 3 * numbers["q"] - 2 if "q" in order else np.maximum(numbers["m"], 1)
        firsts = (12 * (years - 1970) + months - 1).astype("M8[M]")
        days = firsts.astype("M8[D]") + np.maximum(numbers["j" if "j" in order else "d"], 1) - 1
        if "W" in order:  # by ISO 8601, a week belongs to the year of its Thursday
            days = np.busday_offset(days, numbers["W"] - 1, "forward", "Thu")
        span = "M8[Y]" if "j" in order or "W" in order else "M8[M]"
        self.valid &= days.astype(span) == firsts.astype(span)
        return days - 3 * ("W" in order)

    def _years(self) -> np.ndarray:
        """Years of two digits lie as close together as they can. Absent ones follow the rows' order."""
        years, months, short = self.numbers["Y"], self.numbers["m"], self.valid & (self.numbers["short"] > 0)
        if "y" not in self.order.lower():
            years = ((np.unwrap(months, period=12) - months) // 12).astype(np.int64)
            leaping = years[(months == 2) & (self.numbers["d"] == 29)]
            return years + (2000 - leaping[0] if len(leaping) else 2001 - years.min())
        if not short.any():
            return years
        seen, limit = np.unique(years[short]), datetime.date.today().year + YEARS_AHEAD
        last = seen[np.diff(seen, append=seen[0] + 100).argmax()]
        last = limit - (limit - last) % 100
        return np.where(short, last - (last - years) % 100, years)

    def readings(self) -> list[pd.Index]:
        """The valid cells' stamps, in each way that the order leaves open. The plainest comes first."""
        micros, offsets = self.micros[self.valid], self.numbers["z"][self.valid]
        if not self.dated:  # past midnight in the rows' order, or else after the longest pause
            seen = np.unique(micros)
            late = micros <= seen[np.diff(seen, append=seen[0] + _DAY).argmax()]
            unwound = np.unwrap(micros, period=_DAY)
            ways = [micros, unwound - unwound.min() // _DAY * _DAY, micros + _DAY * late]
            return [pd.TimedeltaIndex(way.astype("m8[us]")) for way in ways[: 3 if seen[-1] < _DAY else 1]]
        if not self.zoned:
            return [pd.DatetimeIndex(micros.astype("M8[us]"))]
        # Hours go by the instant, but days and months by the clock on the wall, whose offset changes.
        latest = offsets[micros.argmax()]
        zone = datetime.timezone(datetime.timedelta(minutes=int(latest)))
        ways = [micros + (latest - offsets) * 60 * _SECOND, micros][not np.ptp(micros % _DAY) :]
        return [pd.DatetimeIndex(way.astype("M8[us]")).tz_localize(zone) for way in ways]

    def written(self, stamps: Any) -> list[str]:
        """Like the latest of the cells that have the most fields."""
        sizes = np.array([len(self.layouts[k]) for k in range(len(self.layouts))])[self.column.codes]
        row = np.lexsort([self.micros - 60 * _SECOND * self.numbers["z"], sizes])[-1]
        example, fields = self.column.text[row], self.layouts[self.column.codes[row]]
        dates = stamps.tz_localize(None) if self.dated else stamps + pd.Timestamp(0)
        hours, letters = dates.hour.to_numpy(), {field.letter for field in fields}
        if self.numbers["H"].max() >= 24 and not self.dated:
            hours = hours + 24 * stamps.days
        elif self.numbers["H"].max() == 24:  # hours are named by their ends
            ending = dates == dates.normalize()
            dates, hours = dates - pd.to_timedelta(1 * ending, "D"), hours + 24 * ending
        week = dates.isocalendar()
        numbers = {
            "Y": week["year"] if "W" in letters else dates.year, "m": dates.month, "d": dates.day,
            "q": dates.quarter, "W": week["week"], "j": dates.day_of_year, "M": dates.minute,
            "H": (hours - 1) % 12 + 1 if "p" in letters else hours, "S": dates.second,
        }  # fmt: skip
        cells = [example] * len(dates)
        for letter, start, stop in sorted(fields, key=lambda field: -field.start):
            old, new = example[start:stop], list[str]()
            if letter == "Y":
                new = [f"{year:04}"[-len(old) :] for year in numbers["Y"]]
            elif letter in numbers:
                like = self.padded.get(letter, self.padded.get({"m": "d", "d": "m"}.get(letter, ""), True))
                new = [f"{value:0{_WIDTHS[letter] if like else 1}}" for value in numbers[letter]]
            elif letter == "f":
                new = [f"{micros:06}".ljust(len(old), "0")[: len(old)] for micros in dates.microsecond]
            elif letter != "z":
                new = list(np.array(self._words(letter, old))[self._keys(letter, dates)])
            cells = [
                cell[:start] + text + cell[stop:] for cell, text in zip(cells, new, strict=False)
            ] or cells
        return cells

    @staticmethod
    def _keys(letter: str, dates: pd.DatetimeIndex) -> Any:
        return {"b": dates.month - 1, "a": dates.day_of_week, "p": dates.hour // 12, "o": dates.day}[letter]

    def _words(self, letter: str, example: str) -> list[str]:
        """The word for each of `_keys`: the column's own where it has one, and else one of the same sort."""
        own = {
            int(self._keys(letter, pd.DatetimeIndex(self.micros[rows[:1]].astype("M8[us]")))[0]): shape[a:b]
            for k, (shape, rows) in enumerate(zip(self.column.shapes, self.column.rows, strict=True))
            for other, a, b in self.layouts[k]
            if other == letter
        }
        words = [{1: "st", 2: "nd", 3: "rd"}.get(day % 10 * (day // 10 != 1), "th") for day in range(32)]
        if letter == "p":
            words = ["a", "p"]
        elif letter == "a":
            words = list(pd.date_range("2024-01-01", periods=7).day_name())
            if not any(word.lower().startswith(example.lower()) for word in words):
                words = [example] * 7
        elif letter == "b":
            words = max(MONTH_NAMES, key=lambda names: sum(names[k].startswith(own[k].lower()) for k in own))
        whole = all(len(word) >= len(words[k]) for k, word in own.items()) and max(map(len, own.values())) > 3
        case = str.upper if example.isupper() else str.lower if example.islower() else str.capitalize
        usual = [case(word if whole else word[:3]) for word in words]
        return usual if letter in "po" else [own.get(k, word) for k, word in enumerate(usual)]
