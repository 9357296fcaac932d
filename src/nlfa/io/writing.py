"""Write a table in batches, in the format that the file's extension names."""

import gzip
import io
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io.atomic import replacing
from nlfa.io.cells import as_text, is_numeric, matches
from nlfa.io.formulas import Guard
from nlfa.io.options import Dialect, TableError, shown
from nlfa.io.units import Unit

_FORMATS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".xlsx")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's limits


@dataclass(frozen=True)
class Numbers:
    """A column of numbers that remembers how some of them were spelled."""

    values: np.ndarray
    text: pa.Array | None  # what a text file gets instead of the value, where not null
    decimal: str
    unit: Unit | None = None


Columns = dict[str, pa.Array | Numbers]


def output_format(path: str | os.PathLike[str], n_rows: int = 0, n_columns: int = 0) -> str:
    """The format that `path` names. Call it before long work, to refuse a hopeless output early."""
    name = Path(path).name.lower()
    found = next((ending for ending in _FORMATS if name.endswith(ending)), None)
    if found is None:
        raise TableError(f"{path}: the name of an output table must end in one of {', '.join(_FORMATS)}.")
    if found == ".xlsx":
        _check_sheet(n_rows, n_columns)
    return found


def write_table(
    path: str | os.PathLike[str], batches: Iterable[Mapping[str, Any]], as_read: Dialect | None = None
) -> list[str]:
    """Write batches of rows, each a mapping of the same names to columns, all or nothing.

    A column is an array, a list, or the result of `Batch.original` or `Batch.filled`. NaN and None
    are written as empty cells. Returns warnings.

    `as_read` is the dialect of a text file that is being written again. A text format then follows it,
    and gets no apostrophe before what looks like a formula, since that file had none either.
    """
    ending, guard = output_format(path), Guard(active=as_read is None)
    with replacing(path) as temporary:
        names, columns = _peek(batches)
        if ending in (".parquet", ".xlsx"):
            writer = _write_parquet if ending == ".parquet" else _write_workbook
            writer(temporary, names, columns)
        else:
            _write_text(temporary, names, columns, ending, as_read or Dialect(), guard)
    return guard.warnings


def text_lines(batches: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """What `write_table` would write to a .csv file, line by line."""
    return _lines(*_peek(batches), Dialect(), Guard())


def _peek(batches: Iterable[Mapping[str, Any]]) -> tuple[list[str], Iterator[Columns]]:
    rest = ({str(name): _column(values) for name, values in batch.items()} for batch in batches)
    first = next(rest, None)
    if not first:
        raise TableError("There are no columns to write.")
    return list(first), chain([first], rest)


def _column(values: Any) -> pa.Array | Numbers:
    if isinstance(values, pa.Array | Numbers):
        return values
    array = pa.array(values, from_pandas=True)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return as_text(array) if pa.types.is_null(array.type) else array


def _typed(column: pa.Array | Numbers) -> pa.Array:
    return pa.array(column.values, pa.float64(), from_pandas=True) if isinstance(column, Numbers) else column


def _write_text(
    path: Path, names: list[str], batches: Iterator[Columns], ending: str, style: Dialect, guard: Guard
) -> None:
    if ending.startswith(".tsv"):
        style = replace(style, separator="\t")
    elif ending.startswith(".csv") and style.separator.isspace():
        style = replace(style, separator=";" if style.decimal == "," else ",")
    with ExitStack() as stack:
        raw: Any = stack.enter_context(path.open("wb"))
        if ending.endswith(".gz"):  # with no name or time inside, equal tables give equal files
            raw = stack.enter_context(gzip.GzipFile("", "wb", 6, raw, mtime=0))
        file = stack.enter_context(io.TextIOWrapper(raw, style.encoding, newline=""))
        try:
            file.writelines(_lines(names, batches, style, guard))
        except UnicodeEncodeError as error:
            text = shown(error.object[error.start : error.end])
            raise TableError(f"{text} cannot be written in the encoding {style.encoding}.") from None


def _lines(names: list[str], batches: Iterator[Columns], style: Dialect, guard: Guard) -> Iterator[str]:
    header = style.separator.join(_fields(pa.array(names), style, guard).tolist())
    yield "\ufeff" * style.byte_order_mark + header + style.newline
    separator = pa.scalar(style.separator, pa.large_string())
    for batch in batches:
        lines = pc.binary_join_element_wise(*(_fields(batch[n], style, guard) for n in names), separator)
        yield from ((line or '""') + style.newline for line in lines.tolist())


def _fields(column: pa.Array | Numbers, style: Dialect, guard: Guard) -> pa.Array:
    """A column as the fields of a text file."""
    cells = _typed(column)
    text = as_text(cells)
    if is_numeric(cells.type):
        decimal = column.decimal if isinstance(column, Numbers) else style.decimal
        text = pc.replace_substring(text, ".", decimal) if decimal != "." else text
        if isinstance(column, Numbers) and column.text is not None:
            text = column.unit.add(text) if column.unit else text
            text = pc.coalesce(guard(as_text(column.text), np.isnan(column.values)), text)
    else:
        text = guard(text)
    text = text.fill_null("")
    # Quoting every common separator keeps a cell whole in a spreadsheet that expects another one.
    special = rf'^ |["\r\n\t;\x{{{ord(style.separator):x}}}]' + ("|^$" if style.separator == " " else "")
    if (quoted := matches(text, special + r"|,\s*[-+=@]")).any():
        doubled = pc.replace_substring(text, '"', '""')
        text = pc.if_else(quoted, pc.replace_substring_regex(doubled, r"(?s)^(.*)$", r'"\1"'), text)
    return text


def _write_parquet(path: Path, names: list[str], batches: Iterator[Columns]) -> None:
    import pyarrow.parquet as pq

    tables = (pa.table([_typed(batch[name]) for name in names], names=names) for batch in batches)
    first = next(tables)
    with path.open("wb") as file, pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _check_sheet(n_rows: int, n_columns: int) -> None:
    if n_rows >= _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        raise TableError(
            f"A sheet holds at most {_SHEET_ROWS - 1:,} rows of {_SHEET_COLUMNS:,} columns. "
            "Write a .csv or .parquet file instead."
        )


def _write_workbook(path: Path, names: list[str], batches: Iterator[Columns]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        workbook = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = workbook.add_worksheet()
        rows = (
            row for batch in batches for row in zip(*(_sheet_cells(batch[n]) for n in names), strict=True)
        )
        try:
            for i, row in enumerate(chain([tuple(names)], rows)):
                _check_sheet(i, len(row))
                for j, value in enumerate(row):
                    _write_cell(sheet, i, j, value)
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()


def _sheet_cells(column: pa.Array | Numbers) -> list[Any]:
    cells = _typed(column)
    if pa.types.is_floating(cells.type) or pa.types.is_boolean(cells.type):
        return cells.to_pylist()
    if is_numeric(cells.type):  # a spreadsheet keeps 15 digits, too few for a long ID
        return [cell if cell is None or abs(cell) < 10**15 else str(cell) for cell in cells.to_pylist()]
    return as_text(cells).to_pylist()


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif not isinstance(value, str):
        if value is not None and math.isfinite(value):
            sheet.write_number(row, column, value)
        elif value is not None and math.isinf(value):
            sheet.write_string(row, column, str(value))
    elif len(value) > _CELL_CHARACTERS:
        raise TableError(f"{shown(value)} is too long for a sheet. Write a .csv or .parquet file instead.")
    elif value.startswith("<r>") and value.endswith("</r>"):  # write_string would pass this on as markup
        sheet.write_rich_string(row, column, value[0], value[1], value[2:])
    elif value:
        sheet.write_string(row, column, value)
