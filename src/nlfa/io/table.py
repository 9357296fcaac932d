"""A table that has been read, small or huge, and its rows in batches."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io import limits
from nlfa.io.cells import LONG_WHOLE, CellReader, Reading, as_text, is_text, mask, matches
from nlfa.io.columns import FileColumn
from nlfa.io.levels import level_key
from nlfa.io.names import match_names
from nlfa.io.options import Dialect, TableError, shown
from nlfa.io.source import Kind, Source
from nlfa.io.variables import among
from nlfa.io.written import Cells, Coded, Labels, Numbers, typed

_CAST_FROM_TEXT = (pa.string(), pa.binary(), pa.large_binary(), pa.bool_())


@dataclass(eq=False, repr=False)
class Table:
    """The result of `read_table`. Every method matches the names it is given as `match` does."""

    source: Source
    columns: list[FileColumn]
    readers: dict[str, CellReader]  # by the columns' names
    dialect: Dialect
    warnings: list[str]

    def __post_init__(self) -> None:
        self.n_rows, self.schema, self.title = self.source.n_rows, self.source.schema, self.source.title
        self._index = {column.name: j for j, column in enumerate(self.columns)}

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

    def column(self, name: str) -> FileColumn:
        return self.columns[self._index[self.match([name])[0]]]

    def heading(self, name: str) -> str:
        """A column's name in an output. An unnamed index stays unnamed, and so is still known as one."""
        return self.source.headings.get(name, name)

    def label(self, name: str) -> str | None:
        """A column's description in an SPSS, Stata or SAS file, such as the wording of its question."""
        variable = self.source.variables.get(self.column(name).name)
        return variable.label if variable else None

    def line(self, row: int) -> int:
        """Where a row, counted from 0, stands in the file, counted from 1."""
        return self.source.line(row)

    def where(self, row: int) -> str:
        """The same for a message: 'line 12' in a text file, 'row 12' in others."""
        return self.source.where(row)

    def batches(self) -> Iterator["Batch"]:
        start = 0
        for cells in self.source.batches():
            rows = np.arange(start, start := start + len(cells[0]))
            yield Batch(rows, self, cells)

    def whole(self) -> "Table":
        """The same table, held in memory as a single batch."""
        cells = self.take(np.arange(self.n_rows))._cells
        return replace(self, source=replace(self.source, batches=lambda: iter([cells])))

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

    def _get(self, name: str) -> tuple[FileColumn, pa.Array]:
        column = self._table.column(name)
        return column, self._cells[self._table._index[column.name]]

    def _read(self, name: str) -> Reading:
        column, cells = self._get(name)
        if not column.numeric:
            raise TableError(f"column {shown(name)} does not hold numbers.")
        return self._table.readers[column.name].read(cells, column.decimal, column.unit)

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Rows x names as floats: NaN where missing, and the limit itself for a cell such as <0.05."""
        values = np.empty((len(self._cells[0]), len(names)))
        for j, name in enumerate(self._table.match(names)):
            values[:, j] = self._read(name).values
        return values

    def limits(self, name: str) -> np.ndarray:
        """A column of int8: -1 where the true value is below that in `numbers`, +1 above, otherwise 0."""
        return self._read(name).limits

    def _labels(self, name: str) -> pa.Array:
        column, cells = self._get(name)
        if not column.levels:
            return self._table.readers[column.name].labels(cells)
        spellings = pa.array(list(column.levels), pa.large_string())
        levels = pa.array(list(column.levels.values()), pa.large_string())
        return levels.take(pc.index_in(pc.utf8_trim_whitespace(as_text(cells)), spellings))

    def labels(self, name: str) -> np.ndarray:
        """Any column as an object array of trimmed text, None where missing. A level has one spelling."""
        return self._labels(name).to_numpy(zero_copy_only=False)

    def levels(self, name: str, known: Sequence[Any]) -> np.ndarray:
        """`labels` for a model that knows these levels: a cell that spells one of them becomes that level."""
        column, cells = self._get(name)
        reader = self._table.readers[column.name]
        exact = {str(level).strip(): level for level in known}
        if (withheld := self.withheld(name)).any():  # "Don't know" may be one of the model's levels
            words = as_text(typed(self.original(name)))
            is_level = mask(pc.is_in(words, pa.array(list(exact), words.type)))
            cells = pc.if_else(withheld & is_level, words, as_text(cells))
        coded = pc.utf8_trim_whitespace(as_text(cells)).fill_null("").dictionary_encode()
        near = {level_key(text): level for text, level in reversed(exact.items())}
        found = reader.labels(coded.dictionary).to_numpy(zero_copy_only=False)
        for k, text in enumerate(coded.dictionary.to_pylist()):
            if text and text.lower() not in reader.markers:
                found[k] = exact.get(text, near.get(level_key(column.levels.get(text, text)), found[k]))
        return found[coded.indices.to_numpy()]

    def withheld(self, name: str) -> np.ndarray:
        """Which cells hold a code such as "Don't know". They are holes to a model, but are never filled."""
        variable = self._table.source.variables.get(self._table.column(name).name)
        if variable is None:
            return np.zeros(len(self.rows), bool)
        return among(variable.values[self.rows], variable.withheld)

    def original(self, name: str) -> Cells:
        """The cells as they stand in the file."""
        column, cells = self._get(name)
        if column.measured and is_text(cells.type):
            cells = self._spelled(name, self._read(name).values, cells)
        elif self._table.source.typed:
            cells = self._encoded(column, cells)
        else:  # only a typed file tells empty text from a hole
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
        return self._coded(name, cells, np.zeros(len(self.rows), bool))

    def carried(self, name: str) -> Cells:
        """The same for a new table, in which numbers have a decimal point."""
        cells = self.original(name)
        if not isinstance(cells, Numbers) or cells.decimal == ".":
            return cells
        words = pc.if_else(np.isnan(cells.values) | matches(cells.text, LONG_WHOLE), cells.text, None)
        cells = replace(cells, text=words, decimal=".")
        if cells.verbatim is None:
            return cells
        signs = pa.array(["<", "", ">"], pa.large_string()).take(self.limits(name) + 1)
        text = pc.binary_join_element_wise(signs, cells.spelled(), pa.scalar("", pa.large_string()))
        return replace(cells, text=text)

    def filled(self, name: str, values: Any) -> Cells:
        """The cells as they stand in the file, with `values` (numbers or labels) in the holes only."""
        values = np.asarray(values)
        as_numbers = values.dtype.kind in "fiu"
        cells = (self._filled_numbers if as_numbers else self._filled_labels)(name, values)
        if not self._table.source.variables:
            return cells
        holes = np.isnan(self._read(name).values) if as_numbers else mask(self._labels(name).is_null())
        return self._coded(name, cells, holes & mask(typed(cells).is_valid()) & ~self.withheld(name))

    def replaced(self, name: str, values: np.ndarray, at: np.ndarray) -> Cells:
        """The cells as they stand in the file, with these numbers `at` some of them."""
        return self._coded(name, self._filled_numbers(name, values, at), at)

    def _coded(self, name: str, cells: Cells, new: np.ndarray) -> Cells:
        """For an SPSS, Stata or SAS file, the cells beside its own values, of which only the `new` change."""
        variable = self._table.source.variables.get(self._table.column(name).name)
        if variable is None:
            return cells
        values, plain, withheld = variable.values[self.rows], typed(cells), self.withheld(name)
        if withheld.any() and not pa.types.is_temporal(plain.type):
            cells = pc.if_else(withheld, variable.cells(values, ~withheld), plain)
        if new.any():
            values[new] = variable.stored(plain.filter(new))
        tags = np.where(new, "", "" if variable.tags is None else variable.tags[self.rows])
        return Coded(cells, variable, values, tags, new)

    def _filled_labels(self, name: str, values: np.ndarray) -> Cells:
        column, cells = self._get(name)
        holes = mask(self._labels(name).is_null())
        result = pc.if_else(holes, as_text(pa.array(values, from_pandas=True)), as_text(cells))
        if cells.type in _CAST_FROM_TEXT or pa.types.is_integer(cells.type):
            result = result.cast(cells.type)
        return Labels(self._encoded(column, result), holes)

    def _filled_numbers(self, name: str, fills: np.ndarray, at: np.ndarray | None = None) -> Cells:
        cells, fills = self._get(name)[1], fills.astype(float)
        observed = self._read(name).values
        holes = np.isnan(observed) if at is None else at
        values = np.where(holes, fills, observed)
        if pa.types.is_floating(cells.type):
            return pc.if_else(holes, pa.array(values, from_pandas=True).cast(cells.type), cells)
        if pa.types.is_integer(cells.type):
            ends = np.iinfo(cells.type.to_pandas_dtype())
            whole = np.where(holes, fills, 0).round().clip(ends.min, np.nextafter(ends.max + 1.0, 0))
            return pc.if_else(holes, pa.array(whole, from_pandas=True).cast(cells.type, safe=False), cells)
        if pa.types.is_decimal128(cells.type):
            whole = 10.0 ** (cells.type.precision - cells.type.scale)
            most = whole - max(10.0**-cells.type.scale, 1e-15 * whole)
            fitting = pa.array(np.where(holes, fills, 0).clip(-most, most), from_pandas=True)
            return pc.if_else(holes, fitting.cast(cells.type), cells)
        return self._spelled(name, values, pc.if_else(holes, None, as_text(cells)))

    def _spelled(self, name: str, values: np.ndarray, text: pa.Array) -> Numbers:
        column = self._table.column(name)
        verbatim = None
        if column.censored or column.long or self._table.source.typed:  # text stays text
            verbatim = (self.limits(name) != 0) | matches(text, LONG_WHOLE)
        return Numbers(values, text, column.decimal, column.unit, verbatim)

    def _encoded(self, column: FileColumn, cells: pa.Array) -> pa.Array:
        """A Parquet file's categorical as a categorical again."""
        listing = self._table.source.categoricals.get(column.name)
        if listing is None or not listing.levels:
            return cells if listing is None else cells.dictionary_encode()
        levels = pa.array(listing.levels, cells.type)
        # A fill is spelled as its level is, without any spaces around it.
        places = pc.coalesce(pc.index_in(cells, levels), pc.index_in(cells, pc.utf8_trim_whitespace(levels)))
        return pa.DictionaryArray.from_arrays(places, levels, ordered=listing.ordered)
