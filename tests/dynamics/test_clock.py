"""From stamps to steps: the right result, or a clear message."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nlfa.table.clock import Clock
from nlfa.table.stamps import read

HOURS = pd.date_range("2024-01-01", periods=50, freq="h")
AUTUMN = pd.date_range("2024-10-26 20:00", periods=30, freq="30min", tz="Europe/Berlin")


def timeline(cells, labels=None):
    stamps = read(cells, "'t'", labels).values
    return Clock.of(stamps, labels).timeline(stamps, labels, len(stamps))


@pytest.mark.parametrize(
    "stamps",
    [
        HOURS,
        HOURS.strftime("%Y-%m-%dT%H:%M"),
        HOURS - HOURS[0],
        HOURS + pd.to_timedelta(np.random.default_rng(0).uniform(-300, 300, 50), "s"),
        pd.date_range("2024-01-01", periods=50, freq="250us"),
        pd.date_range("2024-01-31", periods=50, freq="ME"),
        pd.date_range("2024-01-01", periods=50, freq="QS"),
        pd.date_range("1950-01-01", periods=50, freq="YS"),
        pd.date_range("2024-01-01", periods=50, freq="28D"),
        pd.date_range("2024-03-01", periods=50, freq="D", tz="Europe/Berlin"),
        pd.date_range("2024-01-01", periods=50).date,
        pd.period_range("2020-01", periods=50, freq="M"),
        AUTUMN,
        AUTUMN.astype(str),
        0.1 * np.arange(50),
        1_700_000_000 + 60 * np.arange(50),
    ],
)
def test_unsorted_stamps_are_sorted_and_absent_ones_are_steps(stamps):
    kept = np.random.default_rng(0).permutation(np.delete(np.arange(len(stamps)), [7, 8, 20]))
    found = timeline(stamps[kept])
    assert_array_equal(kept[found.order], np.sort(kept))
    assert_array_equal(found.steps[1:], np.diff(np.sort(kept)))
    assert np.abs(found.times - np.sort(kept)).max() < 0.3


def test_a_clock_that_is_set_back_keeps_the_rows_in_order():
    found = timeline(AUTUMN.tz_localize(None))
    assert_array_equal(found.order, np.arange(30))
    assert (found.steps[1:] == 1).all()


def test_series_and_very_long_gaps_start_afresh():
    found = timeline(np.array([5, 1, 2, 6, 3, 1000]), pd.Index(list("baabaa")))
    assert found.order.tolist() == [0, 3, 1, 2, 4, 5] and found.steps.tolist() == [0, 1, 0, 1, 1, 0]
    assert found.runs == {"b": slice(0, 2), "a": slice(2, 6)}


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (HOURS.insert(3, HOURS[3]), "2024-01-01 03:00:00 is repeated"),
        (AUTUMN.tz_localize(None).sort_values(), "time zone"),
        (np.random.default_rng(0).exponential(size=200).cumsum(), "irregular"),
        (HOURS.insert(3, pd.NaT), "no stamp in row 3"),
        (np.array([1, 2, np.inf]), "no stamp in row 2"),
        (["03/04/2024", "03/04/2024 01:00"], "could be 2024-04-03 or 2024-03-04.*time_format='%d/%m/%Y' or"),
    ],
)
def test_unusable_stamps_are_refused(stamps, message):
    with pytest.raises(ValueError, match=message):
        timeline(stamps)


def test_later_stamps_must_be_like_those_of_the_fit():
    clock = Clock.of(HOURS, None)
    assert clock.timeline(HOURS[30:], None, 20).times[0] == 30 and clock.calendar[:2] == [24, 168]
    with pytest.raises(ValueError, match="with a time zone, but in the fit they were dates without"):
        clock.timeline(HOURS.tz_localize("UTC"), None, 50)
    with pytest.raises(ValueError, match="irregular"):
        clock.timeline(pd.date_range("2024", periods=50, freq="10min"), None, 50)


@pytest.mark.parametrize(
    "stamps",
    [
        HOURS,
        AUTUMN[:16],
        pd.date_range("2023-01-31", periods=15, freq="ME"),
        pd.date_range("2023-01-01", periods=15, freq="QS"),
        pd.date_range("2024-03-20", periods=14, freq="D", tz="Europe/Berlin"),
        pd.period_range("2020-01", periods=15, freq="M"),
        HOURS - HOURS[0],
        pd.Index(5 * np.arange(10)),
    ],
)
def test_the_stamps_to_come_follow_the_calendar(stamps):
    assert list(Clock.of(stamps[:-4], None).following(stamps[:-4], 4)) == list(stamps[-4:])
