"""From a table's stamps, and the labels of its series, to each row's place in time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nlfa.inference.interface import Timeline
from nlfa.model.packed import Floats, Indices

ROWS, NUMBERS, NAIVE, ZONED, MONTHS = "rows", "numbers", "naive", "zoned", "months"
UNITS = {
    ROWS: "no stamps",
    NUMBERS: "numbers",
    NAIVE: "dates without a time zone",
    ZONED: "dates with a time zone",
    MONTHS: "dates",
}
HOUR, DAY, MONTH_DAYS = 3600.0, 86400.0, 365.25 / 12
LONGEST_GAP = 200  # steps without a row; after more, the series starts afresh
# A spacing is irregular if it lies so many steps from a whole number of them, and so many spacings may be.
IRREGULAR_STEPS, IRREGULAR_SHARE = 0.3, 0.15
CLOCK_CHANGE_MONTHS = 3, 4, 9, 10, 11  # in which some country sets its clocks back, on a Sunday night


@dataclass(frozen=True)
class Clock:
    """A stamp's time is its distance from the origin in steps. Dates are read in seconds or in months."""

    unit: str = ROWS
    origin: float = 0  # for dates, a whole number of microseconds since 1970
    step: float = 1.0

    @classmethod
    def of(cls, stamps: pd.Index | None, labels: Any) -> "Clock":
        """With the usual spacing of these stamps as its step."""
        if stamps is None:
            return cls()
        dates = _dates(stamps)
        if isinstance(dates, pd.DatetimeIndex):
            clock = cls(ZONED if dates.tz else NAIVE, int(dates.as_unit("us").asi8.min()))
        else:
            clock = cls(NUMBERS, float(dates.min()))
        spacings = clock._spacings(stamps, labels)
        if clock.unit != NUMBERS and len(spacings) and _monthly(spacings / DAY):
            clock = cls(MONTHS, int(cls(MONTHS)._readings(stamps).min()))
            spacings = clock._spacings(stamps, labels)
        return cls(clock.unit, clock.origin, _usual(spacings))

    @property
    def calendar(self) -> list[float]:
        """The steps in a day, a week and a year."""
        if self.unit in (NAIVE, ZONED):
            return [days * DAY / self.step for days in (1, 7, 365.25)]
        return [12 / self.step] if self.unit == MONTHS else []

    def timeline(self, stamps: pd.Index | None, labels: Any, n_rows: int) -> Timeline:
        """Without stamps, the rows of each series are consecutive steps."""
        clock = Clock.of(stamps, labels) if self.unit == ROWS else self
        codes, names = _series(labels, n_rows)
        readings = np.arange(n_rows, dtype=float) if stamps is None else clock._readings(stamps)
        elapsed = readings if stamps is None else clock._unwound(stamps, readings, codes)
        order = np.lexsort([elapsed, codes])
        bounds = np.searchsorted(codes[order], np.arange(len(names) + 1))
        firsts, within = bounds[codes[order]], np.diff(codes[order]) == 0
        if stamps is None:
            times, spacings = np.arange(n_rows, dtype=float) - firsts, np.ones(n_rows - 1)
        else:
            stamps = stamps[order]
            times, spacings = readings[order] / clock.step, np.diff(elapsed[order]) / clock.step
            times = times - times[firsts] if self.unit == ROWS else times
            clock._require_regular(stamps[1:][within], spacings[within])
        steps = np.append(0, np.where(within, steps_in(spacings), 0))
        runs = {name: slice(*ends) for name, ends in zip(names, pairwise(bounds.tolist()), strict=True)}
        return Timeline(order, times, steps, runs, stamps, stamps is None or self.unit == ROWS)

    def following(self, stamps: pd.Index, count: int) -> pd.Index:
        """The stamps after the last of these, which are in order. Days and months go by the calendar."""
        clock = Clock.of(stamps, None) if self.unit == ROWS else self
        last, ahead = _dates(stamps[-1:])[0], clock.step * np.arange(1, 1 + count)
        result: pd.Index
        if clock.unit == NUMBERS:
            whole = stamps.dtype.kind in "iu" and clock.step.is_integer()
            result = pd.Index(stamps[-1] + ahead.astype(int) if whole else last + ahead)
            return (_durations(result) if stamps.dtype.kind == "m" else result).rename(stamps.name)
        if clock.unit == MONTHS:
            ends = _dates(stamps[-12:]).is_month_end.all()
            offsets = (pd.offsets.MonthEnd(k) if ends else pd.DateOffset(months=k) for k in map(int, ahead))
            result = pd.DatetimeIndex([last + offset for offset in offsets])
        elif clock.step % DAY:
            result = last + _durations(ahead)
        else:
            result = last.tz_localize(None) + _durations(ahead)
            result = result.tz_localize(last.tz, ambiguous=np.zeros(count, bool), nonexistent="shift_forward")
        result = result.to_period(stamps.freq) if isinstance(stamps, pd.PeriodIndex) else result
        return result.rename(stamps.name)

    def _readings(self, stamps: pd.Index) -> Floats:
        dates = _dates(stamps)
        unit = (ZONED if dates.tz else NAIVE) if isinstance(dates, pd.DatetimeIndex) else NUMBERS
        if self.unit == MONTHS and unit != NUMBERS:
            return (12 * dates.year + dates.month).to_numpy(float) - self.origin
        if unit != self.unit:
            raise ValueError(f"The stamps are {UNITS[unit]}, but in the fit they were {UNITS[self.unit]}.")
        if unit == NUMBERS:
            return dates.to_numpy(float) - self.origin
        return (dates.as_unit("us").asi8 - int(self.origin)) / 1e6

    def _spacings(self, stamps: pd.Index, labels: Any) -> Floats:
        readings, codes = self._readings(stamps), _series(labels, len(stamps))[0]
        order = np.lexsort([readings, codes])
        spacings = np.diff(readings[order])[np.diff(codes[order]) == 0]
        return spacings[spacings > 0]

    def _unwound(self, stamps: pd.Index, readings: Floats, codes: Indices) -> Floats:
        """Where rows are in order but for a clock that was set back by an hour, that hour is added again."""
        if self.unit != NAIVE or self.step > HOUR:
            return readings
        order = np.argsort(codes, kind="stable")
        dates, spacings = _dates(stamps)[order][1:], np.diff(readings[order])
        back = (spacings <= 0) & (np.diff(codes[order]) == 0)
        night = (dates.day_of_week == 6) & (dates.hour <= 3) & np.isin(dates.month, CLOCK_CHANGE_MONTHS)
        if not (night & (np.abs(spacings + HOUR - self.step) < self.step / 2))[back].all():
            return readings
        return readings + HOUR * np.append(0, back.cumsum())[np.argsort(order)]

    def _require_regular(self, stamps: pd.Index, spacings: Floats) -> None:
        """Each stamp comes so many steps after the one before."""
        if not spacings.all():
            raise ValueError(
                f"The stamp {stamps[np.argmin(spacings)]} is repeated. Drop or merge the repeated rows. If "
                "they come from separate runs or machines, name the column that tells those apart as the "
                "series. If the clocks were set back, give the stamps their time zone."
            )
        off = (np.abs(spacings - np.maximum(np.round(spacings), 1)) > IRREGULAR_STEPS) & (spacings < 10)
        if off.sum() > max(IRREGULAR_SHARE * len(off), 2):
            step = pd.Timedelta(self.step, "s") if self.unit in (NAIVE, ZONED) else f"{self.step:g}"
            raise ValueError(
                f"The stamps are irregular: {off.mean():.0%} of them, such as {stamps[off.argmax()]}, do not "
                f"follow the one before by whole steps of {step}. Resample the rows to a regular step."
            )


def steps_in(spacings: Floats) -> Indices:
    """Whole steps, or 0 where the series starts afresh."""
    continued = (spacings > 0) & (spacings <= LONGEST_GAP)
    return np.where(continued, np.maximum(np.round(spacings), 1), 0).astype(np.intp)


def as_stamps(cells: Any, name: str) -> pd.Index:
    """Dates, durations or numbers. Text must be in ISO 8601, since 03/04 could be either of two days."""
    stamps = pd.Index(cells)
    if isinstance(stamps.dtype, pd.ArrowDtype | pd.CategoricalDtype) or stamps.dtype == object:
        stamps = pd.Index(stamps.tolist(), name=stamps.name)
    absent = stamps.isna() | (
        np.isinf(stamps.to_numpy(float, na_value=np.nan)) if stamps.dtype.kind == "f" else False
    )
    if absent.any():
        raise ValueError(f"{name} has no stamp in row {absent.argmax()}, counting from 0. Drop such rows.")
    if stamps.dtype.kind in "iufmM" or isinstance(stamps, pd.PeriodIndex):
        return stamps
    text = stamps.astype(str)
    zoned = text.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$")
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=bool(zoned.any()))
    if dates.hasnans:
        raise ValueError(
            f"{name} holds {text[dates.isna().argmax()]!r}, which is not a stamp such as 2024-03-31 13:00. "
            "Convert it to dates or numbers first."
        )
    return dates


def _dates(stamps: pd.Index) -> Any:
    """As dates, or else as numbers."""
    if isinstance(stamps, pd.PeriodIndex):
        return stamps.to_timestamp()
    return stamps.total_seconds() if isinstance(stamps, pd.TimedeltaIndex) else stamps


def _durations(seconds: Any) -> pd.TimedeltaIndex:
    return pd.TimedeltaIndex(np.round(1e6 * np.asarray(seconds)).astype("timedelta64[us]"))


def _series(labels: Any, n_rows: int) -> tuple[Indices, list[Any]]:
    if labels is None:
        return np.zeros(n_rows, np.intp), [None]
    codes, names = pd.factorize(labels)
    return codes, names.tolist()


def _monthly(days: Floats) -> bool:
    """Whether spacings are whole months, whose lengths vary. Four weeks or 30 days are no month."""
    months = np.round(days / MONTH_DAYS)
    whole = (months >= 1) & (np.abs(days - MONTH_DAYS * months) < 4)
    return bool(whole.all() and np.ptp(days / months) > 0)


def _usual(spacings: Floats) -> float:
    """The shortest common spacing, or the mean spacing of a clock that jitters."""
    if not len(spacings):
        return 1.0
    step = np.quantile(spacings, 0.1, method="higher")
    for _ in range(3):
        near = spacings[np.abs(spacings / step - 1) < 0.5]
        step = np.quantile(near, 0.5, method="lower")
    if np.mean(np.isclose(near, step, rtol=1e-6, atol=0)) > 0.5:
        return float(f"{step:.9g}")
    steps = np.round(spacings / step)
    short = (steps >= 1) & (steps < 10)
    return float(spacings[short].sum() / steps[short].sum())
