"""The next stamp is right, in the column's own spelling and type, or the column is refused."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from nlfa.messages import StampError
from nlfa.table.clock import Clock
from nlfa.table.stamps import read


def following(cells, count=3, form=None):
    stamps = read(cells, "'t'", form=form)
    clock = Clock.of(stamps.values, None)
    timeline = clock.timeline(stamps.values, None, len(stamps.values))
    return stamps.written(clock.following(timeline.stamps, count))


def spelled(dates, form):
    """`strftime`, in which %-d has no leading zero on any system."""
    marked = re.sub("%-(.)", r"~%\1", form)
    return [re.sub("~0?", "", date.strftime(marked)) for date in dates]


DAYS = [
    "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%y", "%-d.%-m.%Y", "%d.%m.%y", "%y/%m/%d", "%d-%b-%Y",
    "%d%b%Y", "%B %-d, %Y", "%a, %d %b %Y", "%A %-d %B %Y", "%Y%m%d", "%Y/%-m/%-d", "%Y-%j",
]  # fmt: skip
TIMES = [" %H:%M", "T%H:%M:%S", " %-H:%M:%S", " %-I:%M %p", " %I:%M:%S %p", " %H.%M.%S", " %H:%M:%S.%f"]
MONTHS = ["%b-%y", "%Y-%m", "%m/%Y", "%B %Y", "%Y%m", "%Y.%m", "%YM%m", "%y-%b"]
STEPS = {
    "within a day": ["min", "5min", "7min", "30min", "h", "3h", "8h", "bh"],
    "days": ["D", "2D", "B", "W-MON", "2W", "28D", "ME", "BME", "BMS", "QE", "SMS", "WOM-3FRI", "YE"],
    "months": ["MS", "2MS", "QS", "QS-FEB", "YS"],
}


def regular(rng):
    """Some stamps, the next three, and a spelling."""
    sort, zone = rng.choice(list(STEPS)), rng.choice([None, None, "UTC", "Europe/London", "America/New_York"])
    step, form = rng.choice(STEPS[sort]), rng.choice(DAYS + MONTHS * 2 * (sort == "months"))
    n = rng.choice([24, 40, 60]) if step[0] in "YQ" else rng.choice([24, 60, 300])
    n = 300 if step == "bh" else n
    end = pd.Timestamp("1995") + pd.Timedelta(int(rng.integers(30 * 365 * 24)), "h")
    end = end if sort == "within a day" else end.normalize()
    dates = pd.date_range(end=end, periods=n + 4, freq=step)[-n - 3 :]
    if sort == "within a day" or (rng.random() < 0.2 and form in DAYS):
        form += "%H%M" if form == "%Y%m%d" else rng.choice(TIMES)
        if zone and ":%S" in form:
            if step == "bh" or sort != "within a day":
                dates = dates.tz_localize(zone)
            else:
                dates = dates.tz_localize("UTC").tz_convert(zone)
            form += "%z"
    kept = np.flatnonzero(rng.random(n) >= rng.choice([0, 0, 0.05]) * (n > 50) * (np.arange(n) < n - 1))
    return dates[kept][:: rng.choice([1, 1, -1])], dates[n:], form


@settings(max_examples=150, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_the_next_stamp_is_right_or_the_column_is_refused(seed):
    past, future, form = regular(np.random.default_rng(seed))
    try:
        found = following(spelled(past, form))
    except StampError as error:
        assert error.formats and past.normalize().nunique() <= 31, error  # only for a real doubt
        found = following(spelled(past, form), form=form)
    if "%z" in form:  # no column tells when its offset will next change
        if past.normalize().nunique() == len(past):
            future = future.tz_localize(None).tz_localize(datetime.timezone(past.max().utcoffset()))
        elif future.freq != "bh" and future[0].utcoffset() == future[-1].utcoffset():
            future = future.tz_convert(datetime.timezone(past.max().utcoffset()))
        else:
            return
    padding = r"(?<!\d)0(?=\d\b)"  # the cells need not show it
    assert [re.sub(padding, "", x) for x in found] == [re.sub(padding, "", x) for x in spelled(future, form)]


def monthly(start, count):
    return pd.date_range(start, periods=count, freq="MS")


HOURS, NIGHT = (
    pd.date_range("2024-01-25", periods=240, freq="h"),
    pd.date_range("2024 22:00", periods=240, freq="2min"),
)
ENDING = [f"{hour:%d.%m.%Y} {hour.hour + 1:02}:00" for hour in HOURS]
GERMAN = ["Jan", "Feb", "Mrz", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (spelled(monthly("2015", 60), "%b-%y"), ["Jan-20", "Feb-20"]),
        (spelled(monthly("1970", 598), "%-m/%-d/%y"), ["11/1/19", "12/1/19", "1/1/20"]),
        (spelled(HOURS, "%Y%m%d%H"), ["2024020400", "2024020401"]),
        (list(map(int, spelled(HOURS, "%Y%m%d%H"))), [2024020400, 2024020401]),
        (spelled(monthly("2020", 60), "%Y.%m"), ["2025.01", "2025.02"]),
        (
            list(map(float, spelled(monthly("2020", 56), "%Y.%m"))),
            [2024.09, 2024.1, 2024.11, 2024.12, 2025.01],
        ),
        ([str(1706857200000 - 3600000 * k) for k in range(50)], ["1706860800000"]),
        (monthly("2020", 48).as_unit("ms").asi8, [1704067200000, 1706745600000, 1709251200000]),
        ([f"{45320 + k / 24:.6f}" for k in range(100)], ["45324.166667", "45324.208333"]),
        ([45292 + k for k in range(96) if k % 7 < 5], [45390]),
        (list(map(int, spelled(NIGHT, "%H%M"))), [600, 602]),
        (spelled(monthly("2020", 48), "%y%m"), ["2401"]),
        (spelled(monthly("2020", 48), "%m.%Y"), ["01.2024"]),
        ([round(2010 + k / 12, 3) for k in range(60)], [2015.0, 2015.083]),
        (
            [
                f"{day:%d/%m/%Y}" if day.day > 12 else str(day.date())
                for day in pd.date_range("2024", "2024-02-17")
            ],
            ["18/02/2024"],
        ),
        (pd.period_range("2024", periods=30, freq="W").astype(str), ["2024-07-29/2024-08-04"]),
        ([str(pd.Timedelta(hours=k)) for k in range(48)], ["2 days 00:00:00"]),
        (spelled(NIGHT, "%H:%M"), ["06:00", "06:02"]),
        (spelled(NIGHT[:60], "%-I:%M %p"), ["12:00 AM", "12:02 AM"]),
        (np.random.default_rng(0).permutation(spelled(NIGHT, "%H:%M:%S")), ["06:00:00"]),
        (list(NIGHT.time), [datetime.time(6)]),
        ([f"{hours}:00:00" for hours in range(30)], ["30:00:00"]),
        (ENDING[:-1], ["03.02.2024 24:00", "04.02.2024 01:00"]),
        (list(pd.bdate_range("2024-01-01", periods=100).date), [datetime.date(2024, 5, 20)]),
        (spelled(pd.date_range("2023-11-20", periods=60), "%d-%b"), ["19-Jan"]),
        (pd.period_range("2015Q1", periods=32, freq="Q").astype(str), ["2023Q1"]),
        ([f"{year}{quarter}" for year in range(2010, 2020) for quarter in "1234"], ["20201", "20202"]),
        (spelled(pd.date_range("2018-01-01", periods=156, freq="W-MON"), "%G-W%V"), ["2020-W53", "2021-W01"]),
        ([f"{month} {year}" for year in (2022, 2023) for month in GERMAN][:-3], ["Okt 2023"]),
        ([f"{day}th of March 2024" for day in range(4, 21)], ["21st of March 2024", "22nd of March 2024"]),
        ([date.ctime() for date in HOURS[:100]], ["Mon Jan 29 04:00:00 2024"]),
        ([f"{0.25 * k:.2f}" for k in range(40)], ["10.00", "10.25"]),
        ([f"{k:03}" for k in range(40)], ["040"]),
        (range(1990, 2025), [2025]),
        (range(199980, 200020), [200020]),
        (pd.period_range("2015Q1", periods=32, freq="Q-MAR"), [pd.Period("2023Q1", "Q-MAR")]),
        (pd.period_range("2024", periods=30, freq="W"), [pd.Period("2024-07-29", "W")]),
        (monthly("2020", 51).tz_localize("Europe/London"), [pd.Timestamp("2024-04-01", tz="Europe/London")]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_stamps_go_on_in_their_own_spelling_and_type(cells, expected):
    found = following(list(cells) if isinstance(cells, range) else cells, len(expected)).tolist()
    assert found == expected and type(found[0]) is type(expected[0])


def test_years_of_two_digits_lie_in_the_past():
    assert read(spelled(monthly("1970", 598), "%-m/%-d/%y"), "t").values.equals(monthly("1970", 598))


@pytest.mark.parametrize("row", [0, 150, 239])
@pytest.mark.parametrize("year", ["2204", "2023", "2025", "0001", "9999"])
def test_a_mistyped_year_is_refused_with_its_row(row, year):
    cells = spelled(HOURS, "%Y-%m-%d %H:%M")
    cells[row] = year + cells[row][4:]
    with pytest.raises(StampError) as refusal:
        following(cells)
    assert refusal.value.row == row


def test_a_mistyped_day_is_refused_but_a_pause_is_not():
    cells = spelled(HOURS, "%d/%m/%Y %H:%M")
    with pytest.raises(StampError, match="2024-10-27 00:00:00 in row 48"):
        following([cell.replace("27/01", "27/10") for cell in cells])
    assert following(HOURS[:100].append(HOURS[100:] + pd.Timedelta(400, "D")), 1)[0] == pd.Timestamp(
        "2025-03-10"
    )


@pytest.mark.parametrize(
    ("form", "bad"), [("%Y%m%d%H", "2024013225"), ("%d/%m/%Y %H:%M", "30/02/2024 10:00")]
)
def test_every_cell_must_be_a_stamp(form, bad):
    with pytest.raises(StampError, match=f"row 7 .*{bad}"):
        following([bad if row == 7 else cell for row, cell in enumerate(spelled(HOURS, form))])


def test_a_doubt_is_settled_by_a_format_or_by_the_fit():
    cells = spelled(pd.date_range("2024-03-04", periods=50, freq="min"), "%m/%d/%Y %H:%M")
    with pytest.raises(StampError) as refusal:
        read(cells, "t")
    assert {read(cells, "t", form=form).values[0].month for form in refusal.value.formats} == {3, 4}
    assert read(cells, "t", fit=(Clock.of(HOURS, None), "mdY")).values[0].month == 3
    assert following(list(range(20240101, 20240134)), 1, "number")[0] == 20240134


def test_bursts_do_not_set_the_step():
    rng, grid = np.random.default_rng(0), pd.date_range("2024", periods=2640, freq="3min")
    stamps = grid.append(
        grid[np.append(rng.permutation(2639)[:360], -1)] + pd.Timedelta(1, "s")
    ).sort_values()
    assert Clock.of(stamps, None).step == 180 and following(stamps, 1)[0] == grid[-1] + grid.freq
    mostly = (grid[:300].to_numpy()[:, None] + np.arange(10) * np.timedelta64(1, "s")).ravel()
    timeline = Clock.of(pd.Index(mostly), None).timeline(pd.Index(mostly), None, 3000)
    assert timeline.steps.sum() < 3000


def test_rows_that_are_absent_by_chance_close_no_part_of_the_week():
    rng = np.random.default_rng(0)
    for step in "D", "h":
        grid = pd.date_range("2024", periods=40 if step == "D" else 400, freq=step)
        closed = [len(Clock.of(grid[rng.random(len(grid)) > 0.2], None).open_slots) > 0 for _ in range(100)]
        assert sum(closed) <= 4


def test_scattered_later_rows_are_read_as_the_fit_read_its_own():
    cells, fit = (
        np.array(spelled(HOURS + pd.Timedelta(7, "D"), "%d/%m/%y %H.%M.%S")),
        (Clock.of(HOURS, None), "dmY"),
    )
    for seed in range(20):
        rows = np.random.default_rng(seed).permutation(240)[: 1 + seed]
        assert read(cells[rows], "t", fit=fit).values.equals(HOURS[rows] + pd.Timedelta(7, "D"))
    assert read(spelled(HOURS + pd.Timedelta(7, "D"), "%m/%d/%y %H:%M"), "t", fit=fit).order == "mdY"


def test_numbers_with_gaps_stay_numbers():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        first, step = (
            rng.choice([0, 1, 100, 1001, 1950, 10101, 100000]),
            rng.choice([1, 2, 5, 10, 100, 0.01, 0.1, 0.25]),
        )
        numbers = (first + step * np.flatnonzero(rng.random(rng.choice([30, 60, 400])) > 0.1)).round(2)
        assert read(numbers, "t").order == "number", numbers
