"""From the user's file to what an estimator takes."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from nlfa.cli.console import CommandError, Console, some
from nlfa.io.options import ReadOptions
from nlfa.io.reading import read_table
from nlfa.io.table import Batch, Table
from nlfa.wording import counted


def read(path: Path, arguments: Namespace, console: Console, **columns: Sequence[str]) -> Table:
    """Reads a file under the command's options, and passes its warnings on."""
    options = ReadOptions(
        separator=arguments.separator,
        decimal=arguments.decimal,
        header_line=arguments.header_line,
        sheet=arguments.sheet,
        encoding=arguments.encoding,
        missing=tuple(arguments.missing),
        numeric=tuple(arguments.numeric),
    )
    table = read_table(path, options, **columns)
    one_of_two = "new" in arguments
    console.warn(*(f"{path}: {text}" if one_of_two else text for text in table.warnings))
    return table


def choose(
    table: Table, offered: Sequence[str], left_out: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The columns to hand to an estimator, and the reason for every column that will not shape the fit.

    Constant columns are in both, since a constant that moves makes a row abnormal.
    """
    left_out = {table.column(name).name: reason for name, reason in left_out.items()}
    names = [name for name in offered if name not in left_out]
    chosen = set(names)
    aside = {
        column.name: left_out.get(column.name, column.reason)
        for column in table.columns
        if column.name not in chosen or column.kind == "constant"
    }
    if table.n_rows < 2:
        raise CommandError("the table has one row, and a fit needs at least two.")
    if len(aside) == len(table.columns):
        raise CommandError(
            f"no column of measurements is left to fit. Set aside: {some(with_reasons(aside), 10)}. "
            "--numeric COLUMN takes a column as a measurement, and --separator corrects a misjudged layout."
        )
    return names, aside


def with_reasons(aside: dict[str, str]) -> list[str]:
    return [f"{name} ({reason})" for name, reason in aside.items()]


def column_lines(table: Table, aside: dict[str, str], noun: str = "row") -> list[str]:
    """The opening of a summary."""
    used = [name for name in table.names() if name not in aside]
    lines = [f"Read {counted(table.n_rows, noun)}.", f"Used {counted(len(used), 'column')}: {some(used)}."]
    if aside:
        lines.append(f"Set aside: {some(with_reasons(aside))}.")
    if any(table.column(name).numeric and reason in ("row ID", "date") for name, reason in aside.items()):
        lines[-1] += " If one of these is a measurement, give --numeric COLUMN."
    return lines


def frame(rows: Table | Batch, names: Sequence[str]) -> pd.DataFrame:
    """These columns as numbers. A large table's are mapped from disk, and the frame does not copy them."""
    return pd.DataFrame(rows.numbers(names), columns=list(names), copy=False)


def following(table: Table, console: Console) -> Iterator[Batch]:
    """The table's batches, with progress if there are several."""
    for batch in table.batches():
        if batch.rows[0]:
            console.progress(f"Writing: {batch.rows[0]:,} of {table.n_rows:,} rows done")
        yield batch


def row_names(table: Table, batch: Batch) -> list[str]:
    """Where each row stands in the file, after its ID or date if it has one."""
    places = [table.where(row) for row in batch.rows]
    for name in table.names("id", "date")[:1]:
        return [
            f"{label} ({at})" if label else at for label, at in zip(batch.labels(name), places, strict=True)
        ]
    return places
