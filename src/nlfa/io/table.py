"""A table that has been read, small or huge, and its rows in batches."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io import limits
from nlfa.io.cells import CellReader, as_text, is_text
from nlfa.io.columns import Column, Kind
from nlfa.io.names import match_names
from nlfa.io.options import Dialect, TableError, shown
from nlfa.io.source import Source
from nlfa.io.writing import Numbers


class Table:
    """The result of `read_table`. Every method matches the names it is given as `match` does."""

    def __init__(
        self, source: Source, columns: list[Column], reader: CellReader, dialect: Dialect, warnings: list[str]
    ) -> None:
        self.columns, self.dialect, self.warnings = columns, dialect, warnings
        self.n_rows = source.n_rows
        self._source, self._reader = source, reader
        self._index = {column.name: j for j, column in enumerate(columns)}

    def names(self, *kinds: Kind) -> list[str]:
        """The names of the columns of these kinds, or of all columns, in the file's order."""
        return [column.name for column in self.columns if not kinds or column.kind in kinds]

    @property
    def measurements(self) -> list[str]:
        """The columns of numbers, constant ones included."""
        return [column.name for column in self.columns if column.measured]

    def match(self, names: Sequence[str]) -> list[str]:
        """The file's spelling of each name, whatever its letter case or spacing."""
        return list(names) if all(n in self._index for n in names) else match_names(names, self.names())

    def column(self, name: str) -> Column:
        return self.columns[self._index[self.match([name])[0]]]

    def line(self, row: int) -> int:
        """Where a row, counted from 0, stands in the file, counted from 1."""
        return self._source.line(row)

    def where(self, row: int) -> str:
        """The same for a message: 'line 12' in a text file, 'row 12' in others."""
        return self._source.where(row)

    def batches(self) -> Iterator["Batch"]:
        start = 0
        for cells in self._source.batches():
            rows = slice(start, start := start + len(cells[0]))
            yield Batch(rows, self, cells)

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Rows x names as float64, NaN where missing. A large result is mapped from a temporary file."""
        shape = (self.n_rows, len(names))
        size = 8 * shape[0] * shape[1]
        if size <= limits.SPOOL_BYTES:
            values = np.empty(shape)
            for batch in self.batches():
                values[batch.rows] = batch.numbers(names)
            return values
        folder = tempfile.gettempdir()
        if size > shutil.disk_usage(folder).free:
            raise TableError(
                f"the table's numbers need {size / 2**30:,.1f} GiB in {folder}, which has less free. "
                "Set TMPDIR to a folder with more room."
            )
        with tempfile.TemporaryFile() as file:  # the space is freed with the array, or with the process
            for batch in self.batches():
                file.write(batch.numbers(names).data)  # a full disk would kill a write through the map
            file.flush()
            return np.memmap(file, dtype=np.float64, mode="r", shape=shape)

    def labels(self, name: str) -> np.ndarray:
        """Any column as an object array of trimmed text, None where missing."""
        return np.concatenate([batch.labels(name) for batch in self.batches()])


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table. `original`, `carried` and `filled` give columns for `write_table`."""

    rows: slice
    _table: Table
    _cells: list[pa.Array]

    def _get(self, name: str) -> tuple[Column, pa.Array]:
        column = self._table.column(name)
        return column, self._cells[self._table._index[column.name]]

    def _numbers(self, name: str) -> np.ndarray:
        column, cells = self._get(name)
        if not column.numeric:
            raise TableError(f"column {shown(name)} does not hold numbers.")
        return self._table._reader.numbers(cells, column.decimal)[0]

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        values = np.empty((len(self._cells[0]), len(names)))
        for j, name in enumerate(self._table.match(names)):
            values[:, j] = self._numbers(name)
        return values

    def labels(self, name: str) -> np.ndarray:
        return self._table._reader.labels(self._get(name)[1]).to_numpy(zero_copy_only=False)

    def original(self, name: str) -> pa.Array | Numbers:
        """The cells as they stand in the file."""
        column, cells = self._get(name)
        if column.measured and is_text(cells.type):
            return Numbers(self._numbers(name), cells, column.decimal)
        return cells

    def carried(self, name: str) -> pa.Array | Numbers:
        """The same for a new table, in which numbers have a decimal point."""
        cells = self.original(name)
        if isinstance(cells, Numbers) and cells.decimal != ".":
            return Numbers(cells.values, pc.if_else(np.isnan(cells.values), cells.text, None), ".")
        return cells

    def filled(self, name: str, values: Any) -> pa.Array | Numbers:
        """The cells as they stand in the file, with `values` (numbers or labels) in the holes only."""
        column, cells = self._get(name)
        values = np.asarray(values)
        if values.dtype.kind in "fiu":
            observed = self._numbers(name)
            holes = np.isnan(observed)
            text = pc.if_else(holes, None, cells) if is_text(cells.type) else None
            return Numbers(np.where(holes, values, observed), text, column.decimal)
        labels = as_text(pa.array(values, from_pandas=True))
        result = pc.if_else(self._table._reader.labels(cells).is_null(), labels, as_text(cells))
        return result.cast(cells.type) if pa.types.is_boolean(cells.type) else result
