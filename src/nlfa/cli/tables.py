"""Reads the user's file, and goes through its rows."""

import csv
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from nlfa.cli.console import Console
from nlfa.io.options import ReadOptions
from nlfa.io.reading import read_table
from nlfa.io.table import Batch, Table


def read(path: Path, arguments: Namespace, console: Console, **columns: Sequence[str]) -> Table:
    """Reads a file under the command's options, and passes its warnings on."""
    kinds = {name: kind for name, kind in getattr(arguments, "kind", ()) if name}
    ruled = [name for name, rule in getattr(arguments, "rule", ()) if rule in ("total", "held")]
    options = ReadOptions(
        separator=arguments.separator,
        decimal=arguments.decimal,
        header_line=arguments.header_line,
        sheet=arguments.sheet,
        encoding=arguments.encoding,
        missing=tuple(arguments.missing),
        numeric=(
            *arguments.numeric,
            *(name for name, kind in kinds.items() if kind in ("real", "count", "angle")),
            *ruled,
        ),
        scales=tuple(tuple(next(csv.reader([scale], skipinitialspace=True))) for scale in arguments.scale),
        used=() if "expect" in columns else (*kinds, *getattr(arguments, "covariate", ())),
        ordered=tuple(name for name, kind in kinds.items() if kind == "ordinal"),
        categories=tuple(name for name, kind in kinds.items() if kind == "category"),
    )
    table = read_table(path, options, **columns)
    console.warn(*(f"{path}: {text}" if "files" in arguments else text for text in table.warnings))
    return table


def following(table: Table, console: Console) -> Iterator[Batch]:
    """The table's batches, with progress if there are several."""
    for batch in table.batches():
        if batch.rows[0]:
            console.progress(f"Writing: {batch.rows[0]:,} of {table.n_rows:,} rows done")
        yield batch


def row_names(table: Table, batch: Batch) -> list[str]:
    """Where each row stands in the file, after its ID or date if it has one."""
    places = [table.where(row) for row in batch.rows]
    names = table.names("id", "date")
    labels = batch.labels(names[0]) if names else [None] * len(places)
    return [f"{label} ({at})" if label else at for label, at in zip(labels, places, strict=True)]
