"""The columns that `--time` and `--series` name: their cells for an estimator, and stamps for an output."""

import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nlfa.cli.console import CommandError
from nlfa.io.cells import is_numeric, is_text
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.table import Batch, Table
from nlfa.io.written import Cells, Numbers, typed
from nlfa.messages import StampError
from nlfa.table import stamps
from nlfa.table.clock import Clock

HINT_ROWS, FEWEST_ROWS, REGULAR_SHARE = 500, 20, 0.6  # of the first rows, so many must be a step apart
PART_NAMES = "year", "quarter", "month", "week", "day", "date", "hour", "minute", "second"
_JOINT = "\t"  # between the parts of a stamp


def parts(table: Table, time: str) -> list[str]:
    """The file's columns for `--time`: one, or several that are joined by plus signs."""
    whole = name_key(time) in map(name_key, table.names())
    return table.match([time] if whole else time.split("+"))


def keys(table: Table, time: bool | str | None, series: str | None) -> pd.DataFrame:
    """The stamps and the labels of a whole table, under the names that the estimator has for them."""
    found, rows = pd.DataFrame(index=range(table.n_rows)), next(table.batches())
    if isinstance(time, str):
        found[time] = _cells(table, rows, parts(table, time))
    if series is not None:
        found[series] = rows.labels(series)
        if found[series].hasnans:
            raise CommandError(
                f"column {shown(series)}, {table.where(found[series].isna().argmax())}, is empty."
            )
    return found


def regular(table: Table) -> str | None:
    """What to give as `--time`, if most of the first rows have evenly spaced stamps."""
    dates, known = table.names("date")[:3], {name_key(name): name for name in table.names()}
    choices = [*([name] for name in dates), *map(list, pairwise(dates))]
    if len(named := [known[name] for name in PART_NAMES if name in known]) > 1:
        choices.append(named)
    if table.n_rows < FEWEST_ROWS or not choices:
        return None
    rows = next(table.batches())
    rows = rows.take(np.arange(min(len(rows.rows), HINT_ROWS)))
    found = [
        (names, values)
        for names in choices
        if (values := _if_regular(_cells(table, rows, names))) is not None
    ]
    found.sort(key=lambda pair: isinstance(pair[1], pd.TimedeltaIndex))  # a time of day needs its date
    return "+".join(found[0][0]) if found else None


def _if_regular(cells: pd.Series) -> pd.Index | None:
    """A doubt, or a bad cell or two, must be refused later, and not make the column look irregular."""
    cells, form = cells.dropna(), None
    for _ in range(4):
        try:
            values = stamps.read(cells, "", form=form).values
        except StampError as error:
            cells, form = (
                (cells, error.formats[0]) if error.formats else (cells.drop(cells.index[error.row]), form)
            )
            continue
        clock = Clock.of(values, None) if len(values) >= FEWEST_ROWS else None
        moves = np.abs(np.diff(clock.readings(values))) / clock.step if clock else 0
        return values if np.mean(np.abs(moves - 1) < 0.25) >= REGULAR_SHARE else None
    return None


def hint(table: Table) -> list[str]:
    name = regular(table)
    return [f"The stamps are regular. To use the rows' order in time, give --time {shown(name)}."] * bool(
        name
    )


def plain(times: pd.Index) -> pd.Index:
    """Dates lose their fraction of a second, unless they have one."""
    whole = isinstance(times, pd.DatetimeIndex) and (times == times.as_unit("s")).all()
    return times.as_unit("s") if whole else times


def columns(table: Table, time: str, future: pd.Index, ending: str | None) -> dict[str, Cells]:
    """A forecast's stamps, in the columns, the spelling and the type that the table has for its own."""
    names, rows, found = parts(table, time), next(table.batches()), dict[str, Cells]()
    for j, name in enumerate(names):
        column, kind = table.column(name), typed(rows.original(name)).type
        if not pd.api.types.is_string_dtype(future):
            found[name] = pa.array(future).cast(kind) if ending == ".parquet" else pa.array(plain(future))
            continue
        found[name] = text = pa.array([cell.split(_JOINT)[j] for cell in future], pa.large_string())
        own = table.source.stored.get(rows.labels(name)[0]) or typed(rows.original(name))[0].as_py()
        if isinstance(own, datetime.date | datetime.time):  # a workbook's text stands for such values
            both = (datetime.datetime if isinstance(own, datetime.date) else datetime.time).fromisoformat
            values = {cell: both(cell) for cell in text.to_pylist()}
            table.source.stored.update(values)
            found[name] = (
                pa.array(map(values.get, text.to_pylist())).cast(kind) if table.source.typed else text
            )
        elif column.numeric and not table.source.typed:
            found[name] = Numbers(text.cast(pa.float64()).to_numpy(), text, ".")
        elif is_numeric(kind):
            found[name] = text.cast(kind)
    return found


def _cells(table: Table, rows: Batch, names: list[str]) -> Any:
    """A typed file's own dates and numbers, and else text."""
    own, column = typed(rows.original(names[0])), table.column(names[0])
    if (
        len(names) == 1
        and table.source.typed
        and not is_text(own.type)
        and not pa.types.is_dictionary(own.type)
    ):
        return pa.table({"stamps": own}).to_pandas()["stamps"]
    text, *others = (pd.Series(rows.labels(name), dtype="string") for name in names)
    if column.numeric and not others:
        numbers, text = pd.Series(rows.numbers(names)[:, 0]), text.str.replace(column.decimal, ".")
        bare = text.str.fullmatch(r"-?\d+(\.\d+)?")[numbers.notna()].all()
        return text if bare and column.decimals is not None else numbers
    for other in others:  # a spreadsheet may have given the date a midnight, and the time a day
        text = text.str.replace(r"[ T]00:00:00(\.0+)?$", "", regex=True)
        text += _JOINT + other.str.replace(r"^\S+ (?=\d\d?:)", "", regex=True)
    return text
