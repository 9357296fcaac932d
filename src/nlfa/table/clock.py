"""From a table's stamps, and the labels of its series, to each row's place in time."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nlfa.inference.interface import Timeline
from nlfa.messages import StampError
from nlfa.model.packed import Floats, Indices
from nlfa.table import calendar

ROWS, NUMBERS, NAIVE, ZONED, MONTHS = "rows", "numbers", "naive", "zoned", "months"
UNITS = {
    ROWS: "no stamps",
    NUMBERS: "numbers",
    NAIVE: "dates without a time zone",
    ZONED: "dates with a time zone",
    MONTHS: "dates",
}
MINUTE, HOUR, DAY, WEEK, MONTH_DAYS = 60.0, 3600.0, 86400.0, 604800.0, 365.25 / 12
LONGEST_GAP = 200  # steps without a row; after more, the series starts afresh
SPARSEST = 10  # steps for each row; in a sparser table, so many without a row start the series afresh
BURST = 8  # spacings that are so many times shorter than the median one are no step
RECENT = 36  # stamps that show which calendar a series keeps
# A spacing is irregular if it lies so many steps from a whole number of them, and so many spacings may be.
IRREGULAR_STEPS, IRREGULAR_SHARE = 0.3, 0.15
CLOCK_CHANGE_MONTHS = 3, 4, 9, 10, 11  # in which some country sets its clocks back, on a Sunday night


@dataclass(frozen=True)
class Clock:
    """A stamp's time is its distance from the origin in steps. Dates are read in seconds or in months."""

    unit: str = ROWS
    origin: float = 0  # for dates, a whole number of microseconds since 1970
    step: float = 1.0
    # If the log is ever closed, as on weekends: the steps of a week from the origin at which it is open. The
    # others do not count, and the origin is then by the clock on the wall.
    open_slots: Indices = field(default_factory=lambda: np.empty(0, np.intp))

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
        spacings = clock.spacings(stamps, labels)
        if clock.unit != NUMBERS and spacings.any() and _monthly(spacings[spacings > 0] / DAY):
            clock = cls(MONTHS, int(cls(MONTHS).readings(stamps).min()))
            spacings = clock.spacings(stamps, labels)
        clock = replace(clock, step=_usual(spacings[spacings > 0], stamps.dtype.kind == "f"))
        return clock._with_closures(dates) if clock.unit in (NAIVE, ZONED) else clock

    def _with_closures(self, dates: pd.DatetimeIndex) -> "Clock":
        per_day = max(round(DAY / self.step), 1)
        step, wall = DAY / per_day, _on_wall(dates) / 1e6
        if not step >= MINUTE or self.step > 0.9 * WEEK or len(np.unique(wall)) < len(dates.unique()):
            return self
        phase = (wall[0] + np.median(_off_grid(wall - wall[0], step))) % step
        if np.mean(np.abs(_off_grid(wall - phase, step)) > IRREGULAR_STEPS * step) > IRREGULAR_SHARE:
            return self
        steps = np.round((wall - phase) / step).astype(np.intp)
        slots = calendar.open_slots(steps, steps // per_day, per_day)
        first, week = steps.min(), 7 * per_day
        origin = round(1e6 * phase) + round(1e6 * step) * int(first)
        return Clock(self.unit, origin, step, np.sort((slots - first) % week)) if len(slots) else self

    @property
    def calendar(self) -> list[float]:
        """The steps in a day, a week and a year."""
        if n := len(self.open_slots):
            days = (self.origin / 1e6 + self.open_slots * self.step) // DAY % 7
            return [float(np.bincount(days.astype(int)).max()), n, n * 365.25 / 7]
        if self.unit in (NAIVE, ZONED):
            return [days * DAY / self.step for days in (1, 7, 365.25)]
        return [12 / self.step] if self.unit == MONTHS else []

    def timeline(self, stamps: pd.Index | None, labels: Any, n_rows: int) -> Timeline:
        """Without stamps, the rows of each series are consecutive steps."""
        clock = Clock.of(stamps, labels) if self.unit == ROWS else self
        codes, names = _series(labels, n_rows)
        readings = np.arange(n_rows, dtype=float) if stamps is None else clock.readings(stamps)
        elapsed = readings if stamps is None else clock._unwound(stamps, readings, codes)
        order = np.lexsort([elapsed, codes])
        bounds = np.searchsorted(codes[order], np.arange(len(names) + 1))
        firsts, within = bounds[codes[order]], np.diff(codes[order]) == 0
        if stamps is None:
            times, spacings = np.arange(n_rows, dtype=float) - firsts, np.ones(n_rows - 1)
        else:
            for rows in np.split(np.argsort(codes, kind="stable"), bounds[1:-1]):
                clock._require_in_place(stamps[rows], elapsed[rows] / clock.step, rows)
            stamps = stamps[order]
            times, spacings = readings[order] / clock.step, np.diff(elapsed[order]) / clock.step
            times = times - times[firsts] if self.unit == ROWS else times
            clock._require_regular(stamps[1:][within], spacings[within], order[1:][within])
        steps = np.append(0, np.where(within, steps_in(spacings), 0))
        runs = {name: slice(*ends) for name, ends in zip(names, pairwise(bounds.tolist()), strict=True)}
        return Timeline(order, times, steps, runs, stamps, stamps is None or self.unit == ROWS)

    def following(self, stamps: pd.Index, count: int) -> pd.Index:
        """The stamps after the last of these, which are in order. Days and months go by the calendar."""
        clock, dates = Clock.of(stamps, None) if self.unit == ROWS else self, _dates(stamps)
        result: pd.Index
        if clock.unit == NUMBERS and stamps.dtype.kind != "m":
            ahead = clock._ahead((stamps - stamps[-1] + 0.0).to_numpy(float), count)
            result = pd.Index(
                stamps[-1] + (ahead.round().astype(int) if stamps.dtype.kind in "iu" else ahead)
            )
        elif clock.unit == NUMBERS:
            result = stamps[-1] + _durations(clock._ahead(dates.to_numpy() - dates[-1], count))
        else:
            result = clock._next_dates(dates, count).as_unit(dates.unit)
        result = result.to_period(stamps.freq) if isinstance(stamps, pd.PeriodIndex) else result
        return result.rename(stamps.name)

    def places(self, stamps: pd.Index, wanted: pd.Index, past: pd.Index) -> Indices:
        """Where each of the `wanted` stamps is among `stamps`, to the nearest step, or else -1."""
        clock = Clock.of(past, None) if self.unit == ROWS else self
        own, asked = (clock.readings(each) / clock.step for each in (stamps, wanted))
        if (twice := pd.Index(own).duplicated()).any():
            raise ValueError(f"The table of covariates repeats a stamp, {stamps[twice.argmax()]}.")
        found = pd.Index(np.sort(own)).get_indexer(asked, "nearest", tolerance=IRREGULAR_STEPS)
        return np.append(np.argsort(own), -1)[found]

    def _ahead(self, past: Floats, count: int) -> Floats:
        """From the last reading, which is 0. The last few set the grid, since that one may be off it."""
        return np.median(_off_grid(past[-5:], self.step)) + self.step * np.arange(1, 1 + count)

    def _next_dates(self, dates: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
        wall, recent = dates.tz_localize(None), dates.tz_localize(None)[-RECENT:]
        local, elapsed = ((each - each[-1]).total_seconds().to_numpy() for each in (wall, dates))
        on_wall, exact = (not _off_grid(each, self.step).round(6).any() for each in (local, elapsed))
        result: Any = None
        if n := len(self.open_slots):
            last = int(self.readings(dates[-1:])[0] / self.step + IRREGULAR_STEPS)
            weeks, slots = np.divmod(last + np.arange(1, 1 + count), n)
            seconds = WEEK * weeks + self.step * self.open_slots[slots]
            result = pd.Timestamp(int(self.origin), unit="us") + _durations(seconds)
        elif self.unit == MONTHS or (self.step >= WEEK and not on_wall and not exact):
            months = int(self.step) if self.unit == MONTHS else 1
            spanned = 1 + int(np.round(np.diff(self.readings(dates[-RECENT:])) / self.step).sum())
            days = calendar.days_after(recent.normalize(), spanned, months, count)
            if days is None and self.unit == MONTHS:  # as on the 30th, which February lacks
                day = recent.day.max() if recent[-1].is_month_end else recent[-1].day
                moves = (pd.DateOffset(months=months * k, day=int(day)) for k in range(1, 1 + count))
                days = pd.DatetimeIndex([recent[-1].normalize() + move for move in moves])
            result = days if days is None else days + (recent[-1] - recent[-1].normalize())
        if result is None:
            by_wall = on_wall if on_wall != exact else not self.step % DAY
            ahead = self._ahead(local if by_wall else elapsed, count)
            grain = next(
                g for g in (DAY, MINUTE, 1, 1e-3, 1e-6) if not _off_grid(local, g).round(7).any() or g < 1e-3
            )
            ahead = _durations((ahead / grain).round() * grain if grain <= self.step else ahead)
            if not by_wall:
                return dates[-1] + ahead
            result = wall[-1] + ahead
        return result.tz_localize(dates.tz, ambiguous=np.zeros(count, bool), nonexistent="shift_forward")

    def readings(self, stamps: pd.Index) -> Floats:
        dates = _dates(stamps)
        unit = (ZONED if dates.tz else NAIVE) if isinstance(dates, pd.DatetimeIndex) else NUMBERS
        if self.unit == MONTHS and unit != NUMBERS:
            return (12 * dates.year + dates.month).to_numpy(float) - self.origin
        if unit != self.unit:
            raise ValueError(f"The stamps are {UNITS[unit]}, but in the fit they were {UNITS[self.unit]}.")
        if unit == NUMBERS:
            return dates.to_numpy(float) - self.origin
        if not (n := len(self.open_slots)):
            return (dates.as_unit("us").asi8 - int(self.origin)) / 1e6
        weeks, seconds = np.divmod((_on_wall(dates) - int(self.origin)) / 1e6, WEEK)
        opens = (self.step * self.open_slots + WEEK * np.arange(-1, 2)[:, None]).ravel()
        return self.step * (n * weeks + np.interp(seconds, opens, np.arange(-n, 2 * n)))

    def spacings(self, stamps: pd.Index, labels: Any) -> Floats:
        """Between the stamps of each series, once they are sorted."""
        readings, codes = self.readings(stamps), _series(labels, len(stamps))[0]
        order = np.lexsort([readings, codes])
        return np.diff(readings[order])[np.diff(codes[order]) == 0]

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

    def _require_in_place(self, stamps: pd.Index, times: Floats, rows: Indices) -> None:
        """Refuses a mistyped stamp, among those of one series in the table's order. It would move its row."""
        moves, n = np.diff(times), len(times)
        if n < 10:
            return
        jumps, wrong = np.flatnonzero(np.abs(moves) > 5), list[int]()
        if len(jumps) <= n / 5:  # the rows are in order, but for some that leap out and back
            there, back = moves[jumps[:-1]], moves[jumps[1:]]
            fits = np.abs(there + back - 2 * np.sign(np.median(moves))) < IRREGULAR_STEPS
            wrong += (jumps[:-1][fits] + 1).tolist()
        order = np.argsort(times, kind="stable")
        gaps, year = np.diff(times[order]), self.calendar[-1:]
        regular = n > 20 and np.median(gaps) < 1.5
        for gap in np.flatnonzero(
            (gaps > 12) & regular
        ):  # or a few lie at one end, absurdly far or whole years off
            few = order[: gap + 1] if 2 * gap < n else order[gap + 1 :]
            rest = np.ptp(np.delete(times, few)) if len(few) <= max(n // 50, 1) else np.inf
            years = gaps[gap] / year[0] if year and rest < np.inf else 0
            if gaps[gap] > 10 * rest or (years > 0.9 and abs(years - round(years)) < 0.005 + 1 / year[0]):
                wrong.append(few[0])
        if wrong:
            raise StampError(
                int(rows[wrong[0]]),
                f"The stamp {stamps[wrong[0]]} in ",
                " lies far from those around it, as if mistyped. Correct it, or drop that row.",
            )

    def _require_regular(self, stamps: pd.Index, spacings: Floats, rows: Indices) -> None:
        """Each stamp comes so many steps after the one before."""
        if not spacings.all():
            raise StampError(
                int(rows[np.argmin(spacings)]),
                f"The stamp {stamps[np.argmin(spacings)]} is repeated, in ",
                ". Drop or merge the repeated rows. If they come from separate runs or machines, name the "
                "column that tells those apart as the series. If the clocks were set back, give the stamps "
                "their time zone.",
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
    steps = np.where((spacings > 0) & (spacings <= LONGEST_GAP), np.maximum(np.round(spacings), 1), 0)
    longest = SPARSEST if steps.sum() > SPARSEST * (len(steps) + LONGEST_GAP) else LONGEST_GAP
    return np.where(steps <= longest, steps, 0).astype(np.intp)


def _off_grid(readings: Floats, step: float) -> Floats:
    return readings - step * np.round(readings / step)


def _on_wall(dates: pd.DatetimeIndex) -> np.ndarray:
    """Microseconds since 1970, as the dates' own clock shows them."""
    return dates.tz_localize(None).as_unit("us").asi8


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
    whole = (months >= 1) & (np.abs(days - MONTH_DAYS * months) < 7.5)
    return bool(whole.all() and np.ptp(days / months) > 0.1 / months.max() and (days % days.min()).any())


def _usual(spacings: Floats, decimal: bool) -> float:
    """The shortest common spacing, or the mean spacing of a clock that jitters, or of rounded decimals."""
    if not len(spacings):
        return 1.0
    step = np.quantile(spacings[BURST * spacings >= np.median(spacings)], 0.1, method="higher")
    for _ in range(3):
        near = spacings[np.abs(spacings / step - 1) < 0.5]
        step = np.quantile(near, 0.5, method="lower")
    misses = (near / step - 1).round(6)
    rounded = (
        np.count_nonzero(misses) > 0.1 * len(near) and np.ptp(np.sign(misses)) < 2 and np.ptp(misses) < 0.05
    )
    if np.mean(misses == 0) > 0.5 and not (decimal and rounded):
        return float(f"{step:.9g}")
    steps = np.round(spacings / step)
    short = (steps >= 1) & (steps < 10)
    return float(spacings[short].sum() / steps[short].sum())
