"""Read a table from a file of any supported format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nlfa.io.cells import CellReader
from nlfa.io.columns import Profile
from nlfa.io.decimals import decimal_marks
from nlfa.io.names import match_names
from nlfa.io.options import Dialect, ReadOptions, TableError
from nlfa.io.source import Source
from nlfa.io.table import Table


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    expect: Sequence[str] = (),
    expect_labels: Sequence[str] = (),
) -> Table:
    """Read a file and classify its columns, or raise a `TableError` that says why not.

    `expect` names the columns that a model needs as numbers, and `expect_labels` those that it needs
    as categories. All must be present. The former are read as numbers whatever they look like.
    """
    options = options or ReadOptions()
    try:
        source = _open(Path(path), options, [*expect, *expect_labels])
        needed = match_names([*expect, *expect_labels], source.names)[: len(expect)]
        return _classify(source, options, {*needed, *match_names(options.numeric, source.names)})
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


def _classify(source: Source, options: ReadOptions, needed: set[str]) -> Table:
    reader = CellReader(options.missing)
    marks: Sequence[str | TableError]
    if options.decimal:
        decimal, marks = options.decimal, [options.decimal] * len(source.names)
    else:
        decimal, marks = decimal_marks(source, reader)
    profiles = [
        Profile(name, mark if isinstance(mark, str) else ".", reader)
        for name, mark in zip(source.names, marks, strict=True)
    ]
    for batch in source.batches():
        for profile, cells in zip(profiles, batch, strict=True):
            profile.add(cells)

    columns, warnings = [], []
    for profile, mark in zip(profiles, marks, strict=True):
        columns.append(column := profile.column(source, profile.name in needed))
        if column.measured and isinstance(mark, TableError):
            raise mark
        warnings += profile.warnings(column, source)
    # Among bare numbers, ',,,' is how a record with no values is written. Beside labels it is a spacer.
    if source.with_empty_rows and all(column.measured or column.kind == "empty" for column in columns):
        source = source.with_empty_rows
    dialect = replace(source.dialect, decimal=decimal) if source.dialect else Dialect()
    return Table(source, columns, reader, dialect, source.warnings + warnings)
