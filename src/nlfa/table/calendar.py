"""The calendar that a log keeps: the hours in which it is closed, and the days of the month that it takes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import binom

from nlfa.model.packed import Indices

CHANCE = 0.05  # that rows which are absent at random make some part of the week look closed
RARELY_OPEN = 0.1  # a slot with rows in no more than this share of its weeks counts as closed


def open_slots(steps: Indices, days: Indices, per_day: int) -> Indices:
    """The steps of the week at which a log has rows, or nothing if it is never closed.

    `steps` and `days` count each row's steps and calendar days, from a Thursday's first step.
    """
    slots, steps = np.arange(7 * per_day), np.unique(steps)
    if len(np.unique(steps // len(slots))) * len(slots) > 100 * len(steps):  # too sparse to show a pattern
        return slots[:0]
    closed = _closed(np.unique(days), 7, 7)[slots // per_day] | _closed(steps, len(slots), len(slots))
    closed |= _closed(steps, per_day, len(slots))[slots % per_day]
    return slots[~closed] if closed.any() else slots[:0]


def _closed(places: Indices, period: int, week: int) -> np.ndarray:
    """Which phases of a period lack rows far more often than the others do, in the weeks that have any."""
    grid = (np.unique(places // week)[:, None] * week + np.arange(week)).ravel()
    visits = np.bincount(grid[(grid >= places[0]) & (grid <= places[-1])] % period, minlength=period)
    seen = np.bincount(places % period, minlength=period)
    rare = seen <= RARELY_OPEN * visits
    presence = (seen[~rare].sum() + 0.5) / (visits[~rare].sum() + 1)
    return rare & (visits > 1) & (binom.cdf(seen, visits, presence) < CHANCE / period)


def days_after(past: pd.DatetimeIndex, spanned: int, months: int, count: int) -> pd.DatetimeIndex | None:
    """The next midnights by a rule such as "the last weekday", in every so many months.

    The rule must give each of the `past` days, and `spanned` days in all from the first to the last.
    """
    first, last = past[0], past[-1]
    days = pd.date_range(first, last + pd.DateOffset(months=months * (count + 1)), unit="s")
    days = days[(days.to_period("M").asi8 - last.to_period("M").ordinal) % months == 0]
    for places in _places_in_month(days):
        chosen = days[np.isin(places, places[days.isin(past)])]
        if (chosen <= last).sum() == spanned and len(chosen) >= spanned + count:
            return chosen[spanned : spanned + count]
    return None


def _places_in_month(days: pd.DatetimeIndex) -> Iterator[np.ndarray]:
    """The ways in which people name a day of the month."""
    day, left, weekday = days.day.to_numpy(), (days.days_in_month - days.day).to_numpy(), days.day_of_week
    dates = days.to_numpy("M8[D]")
    yield day * (left > 0)
    yield np.where(weekday < 5, np.busday_count(dates, dates + left + 1), -1)
    yield np.where(weekday < 5, np.busday_count(dates - day + 1, dates), -1)
    yield (day - 1) // 7 * 7 + weekday.to_numpy()
    yield left // 7 * 7 + weekday.to_numpy()
