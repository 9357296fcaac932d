"""The one reader of stamps. It judges a spelling by the whole column.

Each reading of the column has a cost in nats: for how unusual it is, for cells that are no stamps under it,
and for spacings that are not one step. The cheapest wins if it reads every cell and no other comes close.
"""

import datetime
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nlfa.messages import ParameterError, StampError
from nlfa.table.clock import NUMBERS, ROWS, Clock
from nlfa.table.spelling import CLOCK, Shapes, Spelling

NUMBER = "number"  # the format of stamps that are no dates, however they look
# The orders of the fields, with their costs. A small y is a year of two digits within a longer number.
ORDERS = {
    "Ymd": 0, "dmY": 0, "mdY": 0, "mdHMSY": 0, "Ym": 0, "mY": 0, CLOCK: 0, "md": 1.5, "dm": 1.5,
    "Yq": 4, "qY": 4, "YW": 4, "WY": 4, "Yj": 4, "ym": 4, "ymd": 4, "dmy": 4, "mdy": 4,
}  # fmt: skip
# A number that is 20240131 or 202401 is a date at no cost. It takes uneven steps to make any other one.
PLAIN_NUMBER, ODD_NUMBER, NUMBERED_YEARS = 4.0, 8.0, (1800, 2199)
# Numbers may count from an epoch in a unit, both in seconds here. The last are a spreadsheet's days.
EPOCHS = (0, 1.0), (0, 1e-3), (0, 1e-6), (0, 1e-9), (-2_209_161_600, 86_400.0)
PLAUSIBLE = 1e8, 5e9  # from 1973 to 2128
ODD_DOTS = 4.0  # with dots, the day comes first
FAMILIAR = 8.0  # the order that the fit found gives way only to regular stamps that are so much cheaper
UNEVEN, GAP, NONSENSE = 1.0, 3.0, 12.0  # a spacing near a step; one of more, plus its log; a bad cell
CLOSE = 2.0
FEWEST = 20  # stamps that can show their steps to be regular
MOST_INVALID = 0.1  # of the cells; with more, a reading is not even a candidate
YEARS = 100, 9000  # dates beyond are what programs write for "none"
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_PACKED = r"\d{1,17}|\d{1,4}\.\d{1,4}"
_DIRECTIVES = str.maketrans("bBhIeGV", "mmmHdYW")


@dataclass(frozen=True)
class Stamps:
    values: pd.Index  # dates, periods, durations or numbers
    order: str  # of the fields, if they were spelled
    written: Callable[[pd.Index], pd.Index]  # gives further values the column's own spelling and type


class _Reading(NamedTuple):
    order: str
    cost: float
    ways: list[pd.Index]  # of the valid cells; their steps choose among these
    valid: np.ndarray
    written: Callable[[pd.Index], Any]


def read(
    cells: Any, name: str, labels: Any = None, form: str | None = None, fit: tuple[Clock, str] = (Clock(), "")
) -> Stamps:
    """`labels` tell series apart, `form` is the user's format, and `fit` has a fit's clock and order."""
    given = cells = pd.Index(cells)
    if isinstance(cells.dtype, pd.ArrowDtype | pd.CategoricalDtype) or cells.dtype == object:
        cells = pd.Index(cells.tolist(), name=cells.name)
    infinite = np.isinf(cells.to_numpy(float, na_value=np.nan)) if cells.dtype.kind == "f" else False
    if (absent := cells.isna() | infinite).any():
        raise StampError(int(absent.argmax()), f"{name} has no stamp in ", ". Drop such rows.")
    values, order, spell = cells, "", None
    if len(cells) and cells.dtype.kind not in "mM" and not isinstance(cells, pd.PeriodIndex):
        best = _best(cells, name, labels, form, fit)
        values, order, spell = best.ways[0].rename(cells.name), best.order, best.written
    if (
        isinstance(values, pd.DatetimeIndex)
        and (odd := (values.year < YEARS[0]) | (values.year > YEARS[1])).any()
    ):
        row = int(odd.argmax())
        raise StampError(
            row, f"{name}, ", f", holds {cells[row]}, which is no real date. Correct or drop it."
        )
    return Stamps(values, order, partial(_like, given, spell))


def are_packed(text: pd.Index) -> bool:
    """Whether some numbers spell regular dates, as 2024013113 or 2024.12 do."""
    if len(text) < FEWEST or not text.str.fullmatch(r"\d{6,17}|\d{4}\.\d\d?").all():
        return False
    found = (each for each in _readings(text, text, ("Ymd", "Ym")) if each.order in ORDERS)
    return any(_judged(each, None).cost < len(text) / 4 for each in found)


def _like(given: pd.Index, spell: Callable[[pd.Index], Any] | None, stamps: pd.Index) -> pd.Index:
    result = pd.Index(spell(stamps) if spell else stamps, name=stamps.name)
    if spell and isinstance(first := given[0], datetime.date | datetime.time):
        result = pd.Index(list(map(type(first).fromisoformat, result)), object, name=stamps.name)
    elif spell and given.dtype.kind in "iuf":
        result = pd.to_numeric(result)
        result = result.astype(float) if given.dtype.kind == "f" else result
    return result.astype(given.dtype) if isinstance(given.dtype, pd.ArrowDtype) else result


def _best(cells: pd.Index, name: str, labels: Any, form: str | None, fit: tuple[Clock, str]) -> _Reading:
    whole = cells.dtype.kind == "f" and ((cells == cells.round()) & (abs(cells) < 2**63)).all()
    text = (cells.astype(np.int64) if whole else cells).astype(str).str.strip()
    found = list(_readings(cells, text, _orders(form)))
    if fit[0].unit != ROWS:  # later rows must be of the fit's sort
        found = [r for r in found if (r.ways[0].dtype.kind in "MO") == (fit[0].unit != NUMBERS)] or found
    if form:
        found = [each for each in found if each.order in (_orders(form) or (NUMBER,))]
    found = [_judged(each, labels) for each in found]
    found.sort(key=lambda each: each.cost)
    for k, own in enumerate(found):
        beaten = len(text) >= FEWEST and found[0].cost < min(own.cost - FAMILIAR, len(text) / 2)
        if own.order == fit[1] and own.valid.all() and (own.order == NUMBER or not beaten):
            found.insert(0, found.pop(k))
    if not found or not found[0].valid.all():
        row = int(found[0].valid.argmin()) if found else _oddest(text)
        what = (
            f"in the format {form!r}" if form else "like the others" if row or found else "that nlfa can read"
        )
        cell = " ".join(text[row].split())[:60]
        raise StampError(row, f"{name}, ", f", holds {cell!r}, which is not a stamp {what}.")
    best = found[0]
    for rival in found[1:] if best.order != fit[1] else ():
        if rival.cost < best.cost + CLOSE and not _alike(best.ways[0], rival.ways[0]):
            row = int(np.argmax(best.ways[0].astype(str) != rival.ways[0].astype(str)))
            one, other = (str(each.ways[0][row]).removesuffix(" 00:00:00") for each in (best, rival))
            doubt = f", holds {text[row]!r}, which could be {one} or {other}, and the steps do not tell."
            raise StampError(row, f"{name}, ", doubt, tuple(_format(each.order) for each in (best, rival)))
    return best


def _orders(form: str | None) -> tuple[str, ...]:
    """A format only says which fields come in which order. Its separators are taken from the cells."""
    if form is None or form == NUMBER:
        return () if form else tuple(ORDERS)
    letters = "".join(re.findall(r"%-?([YymbBhdejqWVGHIMSf])", str(form))).translate(_DIRECTIVES)
    date = re.sub(f"[{CLOCK}]", "", letters)
    if not isinstance(form, str) or not letters or len(set(letters.replace("y", "Y"))) < len(letters):
        raise ParameterError("time_format", f"{NUMBER!r} or a format such as '%d/%m/%Y %H:%M'", form)
    order = CLOCK if not date else date if letters.startswith(date) else letters
    return tuple(dict.fromkeys([order.replace("y", "Y"), order, order.replace("Y", "y")]))


def _format(order: str) -> str:
    return order if order == NUMBER else "/".join(f"%{letter}" for letter in order.replace("W", "V"))


def _readings(cells: pd.Index, text: pd.Index, orders: tuple[str, ...]) -> Iterator[_Reading]:
    most, numeric, restore = MOST_INVALID * len(text), text.str.fullmatch(_NUMBER), str
    with suppress(ValueError):
        if (own := _as_pandas_writes(text)) is not None and (own.map(str) == text).all():
            yield _Reading("", 0, [own], np.ones(len(text), bool), lambda stamps: stamps.map(str))
            return
    if numbered := (~numeric).sum() <= most:
        yield from _as_numbers(cells[numeric], text[numeric], numeric)
        if (~text.str.fullmatch(_PACKED)).sum() > most or text.str.len().max() < 3:
            return
        text, restore = _with_zeros(text)
    column, dotted = Shapes(text), bool(re.match(r"\d\d?\.", text[0]))
    if len(orders) == len(ORDERS) and all(re.match("0000[-/]", shape) for shape in column.shapes):
        orders = tuple(order for order in orders if order[0] == "Y")
    for order in orders:
        spelling = Spelling(column, order, most)
        cost = ORDERS.get(order, 0) + ODD_DOTS * (dotted and order.startswith("md"))
        cost += len(text) * (dotted and order == CLOCK)  # 10.11.12 is a time only if it cannot be a date
        if numbered:
            years = 1970 + spelling.micros.astype("M8[us]").astype("M8[Y]").astype(int)
            spelling.valid &= (years >= NUMBERED_YEARS[0]) & (years <= NUMBERED_YEARS[1])
            spelling.valid &= spelling.dated | (spelling.numbers["H"] <= 24)
            cost = 0 if order in ("Ymd", "Ym") and re.match(r"\d{4}", text[0]) else ODD_NUMBER
        if (~spelling.valid).sum() <= most * (cost < ODD_NUMBER or not numbered or len(orders) < len(ORDERS)):
            ways: Any = spelling.readings()
            cost += GAP * np.ptp(ways[0].year) if order in ("md", "dm") else 0  # for each unwritten new year
            yield _Reading(order, cost, ways, spelling.valid, partial(_spelled, spelling, restore))


def _as_pandas_writes(text: pd.Index) -> pd.Index | None:
    """Durations such as "2 days 01:00:00", or weeks such as "2024-01-01/2024-01-07"."""
    if re.fullmatch(r"[-\d]{10}/[-\d]{10}", text[0]):
        ends = pd.to_datetime(text.str[-10:], format="%Y-%m-%d")
        return ends.to_period(pd.offsets.Week(weekday=ends[0].day_of_week))
    return pd.to_timedelta(text) if re.match(r"-?\d+ days", text[0]) else None


def _with_zeros(text: pd.Index) -> tuple[pd.Index, Any]:
    """Numbers lose zeros, as 0030 and 2024.10 do. Also returns what takes those off again."""
    for short, full in (r"^\d{4}\.1$", r"\.0\d$"), (r"^\d\d?\.\d{3}$", r"\.\d{4}$"):
        if (lacking := text.str.match(short)).any() and text.str.contains(full).any():
            return text.where(~lacking, text + "0"), lambda cell: cell.removesuffix("0")
    lengths = text.str.len()
    if text.str.isdecimal().all() and lengths.min() < lengths.max() in (4, 6):
        return text.str.zfill(lengths.max()), lambda cell: cell.lstrip("0") or "0"
    return text, str


def _spelled(spelling: Spelling, restore: Callable[[str], str], stamps: pd.Index) -> list[str]:
    return list(map(restore, spelling.written(stamps)))


def _as_numbers(cells: pd.Index, text: pd.Index, valid: np.ndarray) -> Iterator[_Reading]:
    """As they are, and as the time since any epoch for which that is plausible."""
    typed = cells.dtype.kind in "iuf"
    numbers = cells if typed else pd.to_numeric(text)

    def written(values: Any) -> Any:
        decimals = text.str.replace(r"^[^.]*\.?", "", regex=True).str.len()
        if text.str.contains("[eE]").any():
            return values if typed else list(map(repr, values.tolist()))
        if values.dtype.kind in "iu" and not decimals.max():
            return [f"{value:0{text.str.len().min() * text.str.match('0.').any()}}" for value in values]
        trim: Any = "k" if decimals.min() == decimals.max() > 0 else "0" if decimals.min() else "-"
        return [np.format_float_positional(value, decimals.max(), trim != "k", trim=trim) for value in values]

    def counted(epoch: int, unit: float, dates: Any) -> Any:
        seconds = dates.as_unit("s").asi8 - epoch
        return written(pd.Index(seconds * round(1 / unit) if unit <= 1 else seconds / unit))

    yield _Reading(NUMBER, PLAIN_NUMBER, [numbers], valid, written)
    for epoch, unit in EPOCHS:
        exact = epoch + unit * numbers.to_numpy(float)
        seconds = exact.round()
        if np.all(
            (seconds > PLAUSIBLE[0]) & (seconds < PLAUSIBLE[1]) & (abs(exact - seconds) < 1e-6 * unit + 1e-5)
        ):
            hours = unit > 1 and not (seconds % 60).any() and (seconds % 864).any()  # as 0.041667 of a day is
            dates = pd.DatetimeIndex(seconds.astype(np.int64).astype("M8[s]"), tz=None if epoch else "UTC")
            yield _Reading("s", 0 if hours else ODD_NUMBER, [dates], valid, partial(counted, epoch, unit))


def _judged(reading: _Reading, labels: Any) -> _Reading:
    """With its cheapest way alone, and with its whole cost."""
    costs, labels = [], None if labels is None else labels[reading.valid]
    for way in reading.ways:
        clock = Clock.of(way, labels)
        steps = clock.spacings(way, labels) / clock.step
        each = np.where(steps < 1.5, UNEVEN * (np.abs(steps - 1) > 1e-3), GAP + np.log(np.maximum(steps, 1)))
        costs.append(np.where(steps > 0, each, NONSENSE).sum() + NONSENSE * (~reading.valid).sum())
    return reading._replace(cost=reading.cost + min(costs), ways=[reading.ways[int(np.argmin(costs))]])


def _alike(one: pd.Index, other: pd.Index) -> bool:
    """Whether the choice between two readings is of no account, as it is if one takes mere numbers."""
    if one.dtype.kind != other.dtype.kind or len(one) != len(other):
        return len(one) != len(other) or bool({one.dtype.kind, other.dtype.kind} & set("iuf"))
    yearly = one.dtype.kind == "M" and one.year.is_unique and len(one) > 1 and (one.year == other.year).all()
    return bool(yearly or (one == other).all())


def _oddest(text: pd.Index) -> int:
    """The first cell whose pattern of digits and words is not the commonest, or else the first of all."""
    patterns = text.str.replace(r"\d+", "0", regex=True).str.replace(r"[^\W\d]+", "a", regex=True)
    return int(np.argmax(patterns != patterns.value_counts().index[0]))
