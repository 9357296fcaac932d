"""Write a table as an .xlsx workbook of one sheet."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from nlfa.io.cells import as_text, is_numeric
from nlfa.io.options import TableError, shown
from nlfa.io.written import Cells, Columns, Numbers, typed

# Excel's limits
_ROWS = 1_048_576
_COLUMNS = 16_384
_CELL_UNITS = 32_767  # of UTF-16, in which an emoji takes two


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).removesuffix(".0")


class _Percent(_Exact):
    """A share, which the sheet shows in hundredths."""


_FORMATS: dict[type, str] = {
    _Percent: "0.00%",
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def check_sheet(n_rows: int, n_columns: int) -> None:
    if n_rows >= _ROWS or n_columns > _COLUMNS:
        raise TableError(
            f"A sheet holds at most {_ROWS - 1:,} rows of {_COLUMNS:,} columns. "
            "Write a .csv or .parquet file instead."
        )


def check_text(cells: Iterable[str]) -> None:
    for cell in cells:
        if len(cell.encode("utf-16-le")) > 2 * _CELL_UNITS:
            raise TableError(f"{shown(cell)} is too long for a sheet. Write a .csv or .parquet file instead.")


def write_workbook(
    path: Path, names: list[str], batches: Iterator[Columns], stored: Mapping[str, object]
) -> None:
    """Text that is a key of `stored` is written as its value."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        workbook = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = workbook.add_worksheet()
        formats = {kind: workbook.add_format({"num_format": code}) for kind, code in _FORMATS.items()}
        rows = (row for batch in batches for row in zip(*(_values(batch[n]) for n in names), strict=True))
        try:
            for i, row in enumerate(chain([tuple(names)], rows)):
                check_sheet(i, len(row))
                for j, value in enumerate(row):
                    _write_cell(sheet, i, j, stored.get(value, value) if i else value, formats)
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()


def _values(column: Cells) -> list[Any]:
    """A column as floats, booleans, text and None."""
    if isinstance(column, Numbers):
        values = column.values.tolist()
        if str(column.unit) == "%":
            values = [_Percent(Decimal(repr(value)).scaleb(-2)) for value in values]
        if column.verbatim is not None:
            for row in column.verbatim.nonzero()[0]:
                values[row] = column.text[row].as_py()
        return values
    cells = typed(column)
    if pa.types.is_floating(cells.type) or pa.types.is_boolean(cells.type):
        return cells.to_pylist()
    if is_numeric(cells.type):
        return [None if cell is None else _float_or_text(cell) for cell in cells.to_pylist()]
    return as_text(cells).to_pylist()


def _float_or_text(number: int | Decimal) -> float | str:
    """A spreadsheet keeps 15 digits, too few for a long ID."""
    fits = -(10**15) < number < 10**15 and Decimal(f"{number:.15g}") == number
    return float(number) if fits else str(number)


def _write_cell(sheet: Any, row: int, column: int, value: Any, formats: Mapping[type, Any]) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, date | time | timedelta):
        sheet.write_datetime(row, column, value, formats[type(value)])
    elif isinstance(value, str):
        check_text([value])
        if value.startswith("<r>") and value.endswith("</r>"):  # write_string would pass this on as markup
            sheet.write_rich_string(row, column, value[0], value[1], value[2:])
        elif value:
            sheet.write_string(row, column, value)
    elif value is not None and math.isfinite(value):
        sheet.write_number(row, column, _Exact(value), formats.get(type(value)))
    elif value is not None and math.isinf(value):
        sheet.write_string(row, column, str(value))
