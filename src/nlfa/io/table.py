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
        self.n_rows, self.is_text = source.n_rows, source.dialect is not None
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

    def heading(self, name: str) -> str:
        """A column's name in an output. An unnamed index stays unnamed, and so is still known as one."""
        return "" if name == self._source.unnamed_index else name

    def line(self, row: int) -> int:
        """Where a row, counted from 0, stands in the file, counted from 1."""
        return self._source.line(row)

    def where(self, row: int) -> str:
        """The same for a message: 'line 12' in a text file, 'row 12' in others."""
        return self._source.where(row)

    def batches(self) -> Iterator["Batch"]:
        start = 0
        for cells in self._source.batches():
            rows = np.arange(start, start := start + len(cells[0]))
            yield Batch(rows, self, cells)

    def take(self, rows: np.ndarray) -> "Batch":
        """The rows at these increasing positions."""
        parts = []
        for batch in self.batches():
            first, last = np.searchsorted(rows, [batch.rows[0], batch.rows[-1] + 1])
            parts.append(batch.take(rows[first:last] - batch.rows[0])._cells)
        return Batch(rows, self, [pa.concat_arrays(cells) for cells in zip(*parts, strict=True)])

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Rows x names as floats, NaN where missing. A large result is mapped from a temporary file."""
        shape = (self.n_rows, len(names))
        if 8 * shape[0] * shape[1] <= limits.SPOOL_BYTES:
            values = np.empty(shape)
            for batch in self.batches():
                values[batch.rows] = batch.numbers(names)
            return values
        first = next(self.batches())
        single = all(pa.types.is_float32(first._get(name)[1].type) for name in names)
        dtype, folder = np.dtype(np.float32 if single else np.float64), tempfile.gettempdir()
        size = dtype.itemsize * shape[0] * shape[1]
        if size > shutil.disk_usage(folder).free:
            raise TableError(
                f"the table's numbers need {size / 2**30:,.1f} GiB in {folder}, which has less free. "
                "Set TMPDIR to a folder with more room."
            )
        with tempfile.TemporaryFile() as file:  # the space is freed with the array, or with the process
            for batch in self.batches():
                # A full disk would kill the process if it wrote through the map.
                file.write(batch.numbers(names).astype(dtype, copy=False).data)
            file.flush()
            return np.memmap(file, dtype=dtype, mode="r", shape=shape)


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. `original`, `carried` and `filled` give columns for `write_table`."""

    rows: np.ndarray  # their positions in the table
    _table: Table
    _cells: list[pa.Array]

    def where(self, position: int) -> str:
        return self._table.where(self.rows[position])

    def take(self, positions: np.ndarray) -> "Batch":
        return Batch(self.rows[positions], self._table, [cells.take(positions) for cells in self._cells])

    def _get(self, name: str) -> tuple[Column, pa.Array]:
        column = self._table.column(name)
        return column, self._cells[self._table._index[column.name]]

    def _numbers(self, name: str) -> np.ndarray:
        column, cells = self._get(name)
        if not column.numeric:
            raise TableError(f"column {shown(name)} does not hold numbers.")
        return self._table._reader.numbers(cells, column.decimal, column.unit)[0]

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        values = np.empty((len(self._cells[0]), len(names)))
        for j, name in enumerate(self._table.match(names)):
            values[:, j] = self._numbers(name)
        return values

    def labels(self, name: str) -> np.ndarray:
        """Any column as an object array of trimmed text, None where missing."""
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
            words = pc.if_else(np.isnan(cells.values), cells.text, None)
            return Numbers(cells.values, words, ".", self._table.column(name).unit)
        return cells

    def filled(self, name: str, values: Any) -> pa.Array | Numbers:
        """The cells as they stand in the file, with `values` (numbers or labels) in the holes only."""
        column, cells = self._get(name)
        values = np.asarray(values)
        if values.dtype.kind in "fiu":
            observed = self._numbers(name)
            holes = np.isnan(observed)
            values = np.where(holes, values, observed)
            if pa.types.is_floating(cells.type):
                return pa.array(values, from_pandas=True).cast(cells.type)
            text = pc.if_else(holes, None, cells) if is_text(cells.type) else None
            return Numbers(values, text, column.decimal, column.unit)
        labels = as_text(pa.array(values, from_pandas=True))
        result = pc.if_else(self._table._reader.labels(cells).is_null(), labels, as_text(cells))
        return result.cast(cells.type) if pa.types.is_boolean(cells.type) else result
