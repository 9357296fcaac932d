"""Read a table from a file of any supported format."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nlfa.io.cells import CellReader, is_text, unit_of, without_limit_sign
from nlfa.io.columns import FileColumn, Profile, hole_habits
from nlfa.io.decimals import decimal_marks
from nlfa.io.levels import level_key, rating_warnings
from nlfa.io.long import widened
from nlfa.io.matrices import refuse_matrix
from nlfa.io.missing import SuspectCodes, code_warnings, split_markers, unmatched_warning
from nlfa.io.names import match_each, match_names
from nlfa.io.options import Dialect, ReadOptions, TableError, listed, shown
from nlfa.io.source import Source
from nlfa.io.table import Table


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    expect: Sequence[str] = (),
    as_text: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> Table:
    """Read a file and classify its columns, or raise a `TableError` that says why not.

    `expect` names the columns that a model needs. All must be present, and are read as numbers whatever
    they look like, unless they are also in `as_text`.
    Columns in `ignore`, or outside those expected, are only carried along: a flaw in one makes it text.
    """
    options = options or ReadOptions()
    try:
        source = _open(Path(path), options, expect, as_text, ignore)
        source = widened(source, [*expect, *options.numeric, *options.used], ignore)
        matched = zip(expect, match_names(expect, source.names), strict=True)
        wanted = {found for name, found in matched if name not in as_text}
        needed = {*wanted, *match_each(options.numeric, source.names)}
        ignored = set(source.names) - wanted if expect else set(match_each(ignore, source.names))
        table = _classify(source, options, needed, ignored | (set(source.annotations) - needed))
        if not needed and not expect and not source.annotations:
            refuse_matrix(table)
        return table
    except TableError as error:
        raise TableError(f"{path}: {error}") from None
    except OSError as error:
        raise TableError(f"{path}: {error.strerror or error}.") from None


def _open(
    path: Path, options: ReadOptions, expected: Sequence[str], as_text: Sequence[str], ignore: Sequence[str]
) -> Source:
    if path.exists() and not path.is_file():
        raise TableError("it is a folder or a pipe, not a file.")
    ending = path.suffix.lower()
    if ending in (".parquet", ".pq"):
        from nlfa.io.parquet import read_parquet

        return read_parquet(path)
    if ending == ".h5ad":
        from nlfa.io.h5ad import read_h5ad

        return read_h5ad(path)
    if ending in (".xlsx", ".xlsm", ".xls"):
        from nlfa.io.workbook import read_workbook

        return read_workbook(path, options, expected)
    if ending in (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"):
        from nlfa.io.codebook import read_package

        return read_package(path, options, expected, as_text, ignore)
    if ending == ".sas7bcat":
        raise TableError("it is a SAS catalogue, which holds only labels. Give the .sas7bdat file beside it.")
    from nlfa.io.delimited import read_delimited

    return read_delimited(path, options, expected)


def _classify(source: Source, options: ReadOptions, needed: set[str], ignored: set[str]) -> Table:
    markers = split_markers(options.missing, source.names)
    reader_of = functools.cache(CellReader)  # a column's reader knows its markers, and most columns share one
    readers = [reader_of(tuple(m.value for m in markers.values() if m.applies_to(n))) for n in source.names]
    units = [
        unit_of(without_limit_sign(reader.labels(cells))) if is_text(cells.type) else None
        for reader, cells in zip(readers, next(source.batches()), strict=True)
    ]
    marks: Sequence[str | TableError]
    if options.decimal:
        decimal, marks = options.decimal, [options.decimal] * len(source.names)
    else:
        decimal, marks = decimal_marks(source, readers, units)
    profiles = [
        Profile(name, mark if isinstance(mark, str) else ".", unit, reader, options.scales)
        for name, mark, unit, reader in zip(source.names, marks, units, readers, strict=True)
    ]
    for batch in source.batches():
        for profile, cells in zip(profiles, batch, strict=True):
            profile.add(cells)
    for profile in profiles:
        profile.matched |= source.matched.get(profile.name, set())

    habits = hole_habits(profiles, source)
    used = match_each(options.used, source.names)
    columns = []
    warnings = []
    codes: dict[str, SuspectCodes] = {}
    bare = True
    for profile, mark in zip(profiles, marks, strict=True):
        column = profile.column(source, profile.name in needed, profile.name in used, habits)
        bare &= column.measured or column.kind == "empty"
        doubt = mark if column.measured and isinstance(mark, TableError) else None
        if column.name not in ignored:
            if doubt:
                raise doubt
            warnings += profile.warnings(column, source, habits)
            codes |= {column.name: profile.codes} if column.measured else {}
        elif doubt or (column.measured and (profile.words or column.unit or profile.infinite is not None)):
            column = FileColumn(column.name, "text")
        columns.append(column)
    unordered = {c.name: set(c.levels.values()) for c in columns if not c.order and c.name not in ignored}
    warnings += rating_warnings(unordered, options.scales)
    orders = [list(map(level_key, column.order)) for column in columns if column.order]
    for scale in options.scales:
        if not any(set(order) <= set(map(level_key, scale)) for order in orders):
            warnings.append(f"--scale {shown(','.join(scale))} has the words of no column.")
    if not source.annotations:  # a matrix of counts has its 99s, and no codes
        warnings = code_warnings(codes) + warnings
    if found := [f"{shown(c.name)} ({c.unit})" for c in columns if c.measured and c.unit]:
        warnings.append(f"Numbers were read without their units, and not converted: {listed(found)}.")
    for argument, marker in markers.items():
        if not any(marker.value in each.matched for each in profiles if marker.applies_to(each.name)):
            warnings.append(unmatched_warning(argument, marker))
    # Among bare numbers, ',,,' is how a record with no values is written. Beside labels it is a spacer.
    if source.with_empty_rows and bare:
        source = source.with_empty_rows
    dialect = replace(source.dialect or Dialect(), names=tuple(source.names))
    if source.dialect:
        dialect = replace(dialect, decimal=decimal)
    by_name = {profile.name: profile.reader for profile in profiles}
    return Table(source, columns, by_name, dialect, source.warnings + warnings)
