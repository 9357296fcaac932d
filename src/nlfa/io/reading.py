"""Read a table from a file of any supported format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nlfa.io.cells import CellReader, is_text
from nlfa.io.columns import Column, Profile
from nlfa.io.decimals import decimal_marks
from nlfa.io.names import match_each, match_names
from nlfa.io.options import Dialect, ReadOptions, TableError, listed, shown
from nlfa.io.source import Source
from nlfa.io.table import Table
from nlfa.io.units import unit_of


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    expect: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> Table:
    """Read a file and classify its columns, or raise a `TableError` that says why not.

    `expect` names the columns that a model needs as numbers. All must be present, and are read as
    numbers whatever they look like.
    Columns in `ignore`, or outside those expected, are only carried along: a flaw in one makes it text.
    """
    options = options or ReadOptions()
    try:
        source = _open(Path(path), options, expect)
        wanted = match_names(expect, source.names)
        needed = {*wanted, *match_each(options.numeric, source.names)}
        ignored = set(source.names) - set(wanted) if wanted else set(match_each(ignore, source.names))
        return _classify(source, options, needed, ignored)
    except TableError as error:
        raise TableError(f"{path}: {error}") from None
    except OSError as error:
        raise TableError(f"{path}: {error.strerror or error}.") from None


def _open(path: Path, options: ReadOptions, expected: Sequence[str]) -> Source:
    if path.exists() and not path.is_file():
        raise TableError("it is a folder or a pipe, not a file.")
    if path.suffix.lower() in (".parquet", ".pq"):
        from nlfa.io.parquet import read_parquet

        return read_parquet(path)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        from nlfa.io.workbook import read_workbook

        return read_workbook(path, options, expected)
    from nlfa.io.delimited import read_delimited

    return read_delimited(path, options, expected)


def _classify(source: Source, options: ReadOptions, needed: set[str], ignored: set[str]) -> Table:
    reader = CellReader(options.missing)
    units = [
        unit_of(reader.labels(cells)) if is_text(cells.type) else None for cells in next(source.batches())
    ]
    marks: Sequence[str | TableError]
    if options.decimal:
        decimal, marks = options.decimal, [options.decimal] * len(source.names)
    else:
        decimal, marks = decimal_marks(source, reader, units)
    profiles = [
        Profile(name, mark if isinstance(mark, str) else ".", unit, reader)
        for name, mark, unit in zip(source.names, marks, units, strict=True)
    ]
    for batch in source.batches():
        for profile, cells in zip(profiles, batch, strict=True):
            profile.add(cells)

    columns, warnings, bare = [], [], True
    for profile, mark in zip(profiles, marks, strict=True):
        column = profile.column(source, profile.name in needed)
        bare &= column.measured or column.kind == "empty"
        doubt = mark if column.measured and isinstance(mark, TableError) else None
        if column.name not in ignored:
            if doubt:
                raise doubt
            warnings += profile.warnings(column, source)
        elif doubt or (column.measured and (profile.words or column.unit or profile.infinite is not None)):
            column = Column(column.name, "text")
        columns.append(column)
    if found := [f"{shown(c.name)} ({c.unit})" for c in columns if c.measured and c.unit]:
        warnings.append(f"Numbers were read without their units, and not converted: {listed(found)}.")
    # Among bare numbers, ',,,' is how a record with no values is written. Beside labels it is a spacer.
    if source.with_empty_rows and bare:
        source = source.with_empty_rows
    dialect = replace(source.dialect, decimal=decimal) if source.dialect else Dialect()
    return Table(source, columns, reader, dialect, source.warnings + warnings)
