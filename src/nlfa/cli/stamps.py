"""Reads the columns that `--time` and `--series` name, and suggests `--time` where it would help."""

import re
import warnings
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from nlfa.cli.console import CommandError, Console
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.table import Batch, Table

HINT_ROWS, FEWEST_ROWS, REGULAR_SHARE = 500, 20, 0.8  # of the first rows, so many must be evenly spaced
_COMPACT = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d|)"  # 20240331, or 202403
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$"


def parts(table: Table, time: str) -> list[str]:
    """The file's columns for `--time`: one, or a date and a time of day that are joined by a plus sign."""
    whole = name_key(time) in map(name_key, table.names())
    return table.match([time] if whole else time.split("+", 1))


def keys(table: Table, time: bool | str | None, series: str | None, console: Console) -> pd.DataFrame:
    """The stamps and the labels of a whole table, under the names that the estimator has for them."""
    found, rows = pd.DataFrame(index=range(table.n_rows)), next(table.batches())
    if isinstance(time, str):
        found[time] = _stamps(table, rows, parts(table, time), console)
    if series is not None:
        found[series] = rows.labels(series)
    for name, cells in found.items():
        if cells.hasnans:
            row = int(cells.isna().to_numpy().argmax())
            text = " ".join(filter(None, (rows.labels(part)[row] for part in parts(table, str(name)))))
            problem = f"holds {shown(text)}, which is not a stamp like the others" if text else "is empty"
            raise CommandError(f"column {shown(name)}, {table.where(row)}, {problem}.")
    return found


def regular(table: Table) -> str | None:
    """What to give as `--time`, if the first rows have evenly spaced stamps."""
    dates = table.names("date")[:3]
    if table.n_rows < FEWEST_ROWS or not dates:
        return None
    rows = next(table.batches())
    rows = rows.take(np.arange(min(len(rows.rows), HINT_ROWS)))
    for names in *([name] for name in dates), *map(list, pairwise(dates)):
        with suppress(ValueError, OverflowError):  # nobody has asked for these dates to be read
            if _evenness(_stamps(table, rows, names, None)) >= REGULAR_SHARE:
                return "+".join(names)
    return None


def hint(table: Table) -> list[str]:
    name = regular(table)
    return (
        [f"The stamps are regular. To use the rows' order in time, give --time {shown(name)}."]
        if name
        else []
    )


def written(times: pd.Index) -> pd.Index:
    """Dates lose their fraction of a second, unless they have one."""
    whole = isinstance(times, pd.DatetimeIndex) and (times == times.as_unit("s")).all()
    return times.as_unit("s") if whole else times


def _stamps(table: Table, rows: Batch, names: list[str], console: Console | None) -> pd.Series:
    """Numbers or dates. A time of day alone becomes its seconds, and a cell that is no stamp NaN."""
    text, *clock = (pd.Series(rows.labels(name), dtype="string") for name in names)
    if clock:  # a spreadsheet may have given the date a midnight, and the time a day
        text = text.str.replace(r"[ T]00:00:00(\.0+)?$", "", regex=True)
        text += " " + clock[0].str.replace(r"^\S+ (?=\d\d?:)", "", regex=True)
    elif text.str.fullmatch(_COMPACT).all():
        text = text.str.replace(_COMPACT, r"\1-\2-\3", regex=True).str.removesuffix("-")
    elif table.column(names[0]).numeric:
        return pd.Series(rows.numbers(names)[:, 0])
    elif text.str.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?").all():
        return pd.to_timedelta(text.where(text.str.count(":") > 1, text + ":00")).dt.total_seconds()
    text = text.str.replace(r" (\d\d?)\.(\d\d)\.(\d\d)$", r" \1:\2:\3", regex=True)
    found = _readings(text.str.replace(r" ?(UTC|GMT)$", "Z", regex=True))
    merits = [(dates.count(), _evenness(dates)) for dates in found]
    if console and merits[0] == merits[-1] and not found[0].equals(found[-1]):
        console.warn(f"The dates in {shown(names[0])} were read with the day first, but may have the month.")
    return found[merits.index(max(merits))]


def _readings(text: pd.Series) -> list[pd.Series]:
    """With the day first and with the month first, unless the year is."""
    first = next(iter(text.dropna()), "")
    read = partial(pd.to_datetime, text, errors="coerce", utc=bool(text.str.contains(_ZONE).any()))
    if re.match(r"\d{4}-", first):
        return [read(format="ISO8601")]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas would comment on the order that does not fit
        orders = [False] if first[:4].isdigit() else [True, False]
        return [read(format=guess_datetime_format(first, day) or "mixed", dayfirst=day) for day in orders]


def _evenness(stamps: pd.Series) -> float:
    """The share of spacings that are within an eighth of the median one, as months are."""
    spacings = stamps.diff().abs()
    usual = spacings.median()
    return float(((spacings - usual).abs() < usual / 8).mean()) if spacings.count() else 0.0
