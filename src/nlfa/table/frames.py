"""Reads arrays and data frames as codes, and writes codes back into the caller's kind of table.

A frame of another library, such as Polars or PyArrow, comes in through Narwhals and is handled as pandas
columns of Arrow types, which lose nothing.
"""

import datetime
import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array

from nlfa.messages import about_columns, listed
from nlfa.model.packed import Floats
from nlfa.table import matrices
from nlfa.table.clock import Timeline
from nlfa.table.columns import LEVELS, NUMBER, OTHER, Column, Tally, factorised, is_number, plain, tally
from nlfa.table.matrices import LazyRows
from nlfa.table.sources import blocks, columns_at
from nlfa.table.structure import Arranged

NOT_REAL = (str, bytes, complex, datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
STORED_INDEX = re.compile(r"__index_level_\d+__")  # how Arrow and Parquet name a pandas index
LARGEST_EXACT = 2**53  # floating point holds every whole number up to this


@dataclass(frozen=True)
class CodedTable:
    """The caller's rows as codes, with what is needed to answer in the same form."""

    columns: tuple[Column, ...]
    codes: Any  # float32 if the table was; a memory-mapped array stays on disk, and `LazyRows` stay lazy
    frame: pd.DataFrame | None = None  # None for an array
    original: Any = None  # the caller's frame, of whatever library
    warnings: list[Warning] = field(default_factory=list)
    partition: int | None = None  # its number, if the rows are part of a Dask collection
    screened: bool = False  # whether its wild cells have been reported already
    timeline: Timeline | None = None  # with `time`
    arranged: Arranged | None = None  # if `codes` and `columns` are the model's, and differ from the user's

    @property
    def recorded(self) -> "CodedTable":
        """With the user's own codes."""
        return self._recorded or self

    @cached_property
    def _recorded(self) -> "CodedTable | None":
        own = self.arranged
        return replace(self, columns=own.columns, codes=own.recorded, arranged=None) if own else None

    @cached_property
    def holes(self) -> np.ndarray:
        """The cells to fill. A level that the fit never saw has no code, but is not a hole.

        A covariate has none to fill.
        """
        if self.arranged:  # the model's holes
            holes = np.isnan(self.codes)
            holes[:, : len(self.recorded.columns)] &= self.recorded.holes | [
                bool(c.course) for c in self.recorded.columns
            ]
            return holes
        holes = np.isnan(self.codes) & [column.shared or not column.known for column in self.columns]
        for j, column in enumerate(self.columns):
            if column.kind != NUMBER and self.frame is not None:
                holes[:, j] &= self.frame.iloc[:, j].isna().to_numpy() & (column.kind == LEVELS)
        return holes

    def marked(self, unseen: float) -> Any:
        """The user's codes, with that code for a level that the fit never saw."""
        own = self.recorded
        if own.frame is None or not any(column.levels for column in own.columns):
            return own.codes
        new = np.isnan(own.codes) & own.frame.notna().to_numpy() & [bool(each.levels) for each in own.columns]
        return np.where(new, unseen, own.codes)

    def restored(self, tables: Floats, reach: float | None = None) -> Floats:
        """As `Arranged.restored`. The `recorded` table takes the result."""
        return self.arranged.restored(tables, reach) if self.arranged else tables

    @property
    def fits_an_array(self) -> bool:
        """Whether floats can hold every cell. Only pandas follows scikit-learn in giving an array back."""
        if self.frame is None:
            return True
        if self.original is not self.frame and nw.dependencies.is_into_dataframe(self.original):
            return False
        unsure = np.array([dtype.kind != "f" for dtype in self.frame.dtypes])
        large = (np.abs(self.codes[:, unsure]) >= LARGEST_EXACT).any()
        return not large and all(
            (column.kind == NUMBER and not column.limits) or column.numbered for column in self.columns
        )

    def filled(
        self, codes: Floats, added: dict[str, Floats] | None = None, at: np.ndarray | None = None
    ) -> Any:
        """The caller's table with `codes` in its holes, or `at` other cells, and then the `added` columns."""
        added = added or {}
        if self.frame is None:
            return np.column_stack([codes, *added.values()]) if added else codes
        parts = [cells.reset_index(drop=True) for _, cells in self.frame.items()]
        at = self.holes if at is None else at
        changed = np.flatnonzero(at.any(0)).tolist()
        for j in changed:
            parts[j] = _filled(self.columns[j], parts[j], at[:, j], codes[:, j])
        if not nw.dependencies.is_into_dataframe(self.original):
            return np.column_stack([*parts, *added.values()]).astype(float)
        if self.original is self.frame:
            labels = self.frame.columns.append(pd.Index(added)) if added else self.frame.columns
            result = pd.DataFrame(dict(enumerate([*parts, *added.values()])))
            return result.set_axis(self.frame.index).set_axis(labels, axis=1)
        arrow = nw.from_native(self.original).to_arrow()
        for j in changed:
            arrow = arrow.set_column(j, arrow.field(j).with_type((cells := pa.array(parts[j])).type), cells)
        for name, cells in added.items():
            arrow = arrow.append_column(name, pa.array(cells))
        return nw.from_arrow(
            arrow, backend=nw.get_native_namespace(nw.from_native(self.original))
        ).to_native()

    def like(self, values: Floats | pd.DataFrame) -> Any:
        """Fresh cells under the caller's labels and index, in the caller's kind of table."""
        if self.frame is None or not nw.dependencies.is_into_dataframe(self.original):
            return np.asarray(values, float)
        result = pd.DataFrame(values).set_axis(self.frame.index).set_axis(self.frame.columns, axis=1)
        if self.original is self.frame:
            return result
        return converted(result, nw.from_native(self.original).implementation.value)


def _all_numbers(columns: tuple[Column, ...]) -> bool:
    return all(column.kind != OTHER and all(map(is_number, column.levels)) for column in columns)


def decoded(columns: tuple[Column, ...], codes: Floats) -> Any:
    """An array if all columns are numbers, and else a pandas frame in which levels are categories."""
    columns = tuple(column for column in columns if not column.hidden)
    codes = codes[:, : len(columns)]
    if numbered := [j for j, column in enumerate(columns) if column.numbered]:
        codes = codes.copy()
        for j in numbered:
            codes[:, j] = np.append(columns[j].levels, np.nan)[np.nan_to_num(codes[:, j], nan=-1).astype(int)]
    if all(column.kind == NUMBER or column.numbered for column in columns):
        return codes
    frame = pd.DataFrame(codes)
    for j, column in enumerate(columns):
        if column.kind == LEVELS and not column.numbered:
            frame[j] = pd.Categorical.from_codes(
                np.nan_to_num(codes[:, j], nan=-1).astype(int), column.levels
            )
    return frame


def converted(table: Any, library: str, names: Any = None, index: pd.Index | None = None) -> Any:
    """An array or a frame as a frame of "pandas" or of another library, with new `names` if given."""
    if isinstance(table, np.ndarray):
        table = pd.DataFrame(table, index)
    if library == "pandas":
        table = table if isinstance(table, pd.DataFrame) else nw.from_native(table).to_pandas()
        return table if names is None else table.set_axis(names, axis=1)
    labels = [str(name) for name in (nw.from_native(table).columns if names is None else names)]
    if isinstance(table, pd.DataFrame):
        arrow = pa.table([pa.array(cells) for _, cells in table.items()], labels)
        return nw.from_arrow(arrow, backend=import_module(library)).to_native()
    frame = nw.from_native(table)
    if frame.implementation.value != library:
        frame = nw.from_arrow(frame.to_arrow(), backend=import_module(library))
    return frame.rename(dict(zip(frame.columns, labels, strict=True))).to_native()


def opened(X: Any) -> Any:
    """X as a pandas frame, or else as an array or `LazyRows` of float32 or float64 with NaN for holes."""
    if isinstance(X, pd.DataFrame):
        return X
    if matrices.is_matrix(X):
        return matrices.opened(X)
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X).to_arrow().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first, or pass a Dask collection.")
    if isinstance(X, list | tuple | np.ndarray) and np.ndim(X) == 2:
        X = _numeric_array(X)
    return check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, ensure_min_samples=0)


def tallies(table: Any, numeric_levels: bool, categories: list[bool]) -> list[Tally]:
    """What each column of some rows holds. `categories` are those that the user has named so."""
    if isinstance(table, LazyRows):
        own = np.flatnonzero(categories).tolist()
        cells = columns_at(table, own).T
        found = {j: tally(pd.Series(each), numeric_levels, True) for j, each in zip(own, cells, strict=True)}
        return [found.get(j, NUMBER) for j in range(table.shape[1])]
    if isinstance(table, np.ndarray) and not any(categories):
        return [NUMBER] * table.shape[1]
    columns = zip(pd.DataFrame(table).items(), categories, strict=True)
    return [tally(_ordinary(cells), numeric_levels, category) for (_, cells), category in columns]


def is_nominal(cells: pd.Series) -> bool:
    """Whether the cells' type declares them to be unordered categories."""
    dtype = _ordinary(cells).dtype
    return isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered


def columns_of(table: Any, parts: list[list[Tally]], categories: list[bool]) -> tuple[Column, ...]:
    """The columns of `table`, from the `tallies` of each of its parts."""
    table = table[:0] if isinstance(table, LazyRows) else table
    if isinstance(table, np.ndarray) and not any(categories):
        return (Column(NUMBER),) * table.shape[1]
    return tuple(
        Column(OTHER)
        if STORED_INDEX.fullmatch(str(label))
        else Column.of([part[j] for part in parts], _ordinary(cells).dtype, categories[j])
        for j, (label, cells) in enumerate(pd.DataFrame(table).iloc[:0].items())
    )


def coded(table: Any, columns: tuple[Column, ...], names: list[str], marker: float) -> CodedTable:
    """Reads an `opened` table. `names` are for messages, and the number `marker` means a hole."""
    if isinstance(table, LazyRows):
        return _coded_matrix(table, columns, names, marker)
    numeric = [column.kind == NUMBER for column in columns]
    frame = table if isinstance(table, pd.DataFrame) else None
    if frame is None and not all(numeric):
        if not _all_numbers(columns):
            raise ValueError(
                "The model was fitted on columns that are not numeric, so X must be a data frame."
            )
        return replace(coded(pd.DataFrame(table), columns, names, marker), original=table)
    warnings: list[Warning] = []
    if frame is None or (all(numeric) and set(map(str, frame.dtypes)) in ({"float64"}, {"float32"})):
        codes = np.asarray(table)
    else:
        codes, warnings = _codes(frame, columns, names)
    _require_finite(codes, names)
    if not np.isnan(marker):
        codes = np.where((codes == marker) & numeric, np.nan, codes)
    return CodedTable(columns, codes, frame, frame, warnings)


def lazily_coded(
    frame: pd.DataFrame, columns: tuple[Column, ...], names: list[str], marker: float
) -> CodedTable:
    """As `coded`, but the codes of a frame's rows are only made when they are read, and are not kept."""
    numeric, warnings = [column.kind == NUMBER for column in columns], dict[str, Warning]()

    def fetch(rows: Any) -> Floats:
        codes, found = _codes(frame.iloc[rows], columns, names)
        warnings.update({str(warning): warning for warning in found})
        return np.where((codes == marker) & numeric, np.nan, codes)

    codes = LazyRows(fetch, frame.shape, np.dtype(float))
    _require_finite(codes, names)
    return CodedTable(columns, codes, warnings=list(warnings.values()))


def _coded_matrix(
    table: LazyRows, columns: tuple[Column, ...], names: list[str], marker: float
) -> CodedTable:
    _require_finite(table, names)
    levelled = np.flatnonzero([column.kind != NUMBER for column in columns])
    if not len(levelled) and np.isnan(marker):
        return CodedTable(columns, table)
    own, labels = tuple(columns[j] for j in levelled), [names[j] for j in levelled]

    def codes(rows: Floats) -> Floats:
        result = np.where(rows == marker, np.nan, rows).astype(float)
        result[:, levelled] = _codes(pd.DataFrame(rows[:, levelled]), own, labels)[0]
        return result

    warnings = coded(columns_at(table, levelled), own, labels, marker).warnings if own else []
    return CodedTable(columns, table.mapped(codes, float if own else table.dtype), warnings=warnings)


def _require_finite(codes: Any, names: list[str]) -> None:
    for first, block in blocks(codes):
        if np.isinf(block).any():
            row, j = np.argwhere(np.isinf(block))[0]
            raise ValueError(
                f"X contains infinity (inf) in row {first + row} of {names[j]}, counting from 0. "
                "Use NaN for a missing value."
            )


def _codes(
    frame: pd.DataFrame, columns: tuple[Column, ...], names: list[str]
) -> tuple[Floats, list[Warning]]:
    codes = np.empty(frame.shape)
    odd: dict[str, list[str]] = {"unseen": [], "respelt": []}
    for j, (_, cells) in enumerate(frame.items()):
        codes[:, j], strays, respelt = columns[j].codes(_ordinary(cells))
        if strays and columns[j].kind == NUMBER:
            raise ValueError(
                f"{names[j]} is not numeric: it holds {strays[0]!r}, but held numbers in the fit."
            )
        for reason, levels in ("unseen", strays), ("respelt", respelt):
            if levels:
                odd[reason].append(f"{listed(list(map(repr, levels)), most=5)} in {names[j]}")
    return codes, about_columns(**odd)


def _numeric_array(X: Any) -> np.ndarray:
    """Refuses what NumPy would quietly turn into numbers. Masked cells, None and `pd.NA` become NaN."""
    array = np.asarray(X)
    if array.dtype.kind in "biufc":
        return np.where(X.mask, np.nan, array) if isinstance(X, np.ma.MaskedArray) else array
    cells = array if array.dtype.kind in "mM" else np.asarray(X, object)
    holes = pd.isna(cells) | np.ma.getmask(X)
    for (i, j), cell in np.ndenumerate(cells):
        if not holes[i, j] and isinstance(cell, NOT_REAL):
            raise ValueError(
                f"Column {j} is not numeric: it holds {cell!r}. Pass a table with text as a data frame."
            )
    return np.where(holes, np.nan, cells.astype(object))


def _ordinary(cells: pd.Series) -> pd.Series:
    """The same cells in a type that pandas handles fully: not sparse, and not one of Arrow's rarer ones."""
    if isinstance(cells.dtype, pd.SparseDtype):
        return cells.sparse.to_dense()
    if not isinstance(cells.dtype, pd.ArrowDtype) or cells.dtype.kind in "biufmM":
        return cells
    array = pa.array(cells.array)
    if pa.types.is_dictionary(array.type):  # older releases of Arrow cannot convert unsigned indices
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        indices = array.indices.cast(pa.int32())
        return pa.DictionaryArray.from_arrays(
            indices, array.dictionary, ordered=array.type.ordered
        ).to_pandas()
    if isinstance(array.type, pa.ExtensionType):
        return array.to_pandas()
    return pd.Series(array.to_numpy(zero_copy_only=False), dtype=object)


def _cast(cells: pd.Series, kind: pa.DataType) -> pa.Array:
    guessed = not pa.types.is_uint64(kind)  # Arrow's guess for whole numbers is signed
    return pa.array(cells.array, None if guessed else kind, from_pandas=True).cast(kind)


def _filled(column: Column, original: pd.Series, holes: np.ndarray, codes: Floats) -> pd.Series:
    """`original` with `codes` in its holes. Its other cells stay, and so does its type if it can."""
    cells, dtype = _ordinary(original), original.dtype
    known = holes & ~np.isnan(codes)
    if column.kind == NUMBER and dtype.kind == "f":
        return pd.Series(np.where(holes, codes, cells.to_numpy(na_value=np.nan))).astype(dtype)
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    values = cells.astype(object).to_numpy(copy=True)
    values[holes & cells.notna().to_numpy()] = None  # a marker that gets no fill
    if column.kind == NUMBER:
        values[known] = _nearest(codes[known], cells, dtype)
    else:
        own = {plain(value): value for value in (cells.cat.categories if declared else factorised(cells)[1])}
        levels = np.fromiter((own.get(level, level) for level in column.levels), object)
        values[known] = levels[codes[known].astype(int)]
    result = pd.Series(values, dtype=object)
    if declared:
        new = [value for value in pd.unique(values[known]) if value not in cells.cat.categories]
        result = result.astype(cells.cat.add_categories(new).dtype if new else cells.dtype)
    try:
        if isinstance(dtype, pd.ArrowDtype):
            return pd.Series(pd.arrays.ArrowExtensionArray(_cast(result, dtype.pyarrow_dtype)))
        return result if declared or dtype.kind == "f" else result.astype(dtype)
    except (TypeError, ValueError, NotImplementedError):  # such as words for a column that came empty
        return result


def _nearest(numbers: Floats, cells: pd.Series, stored: Any) -> list[Any]:
    """The nearest values that can stand among these cells, which the caller has `stored` in some type."""
    content = pd.api.types.infer_dtype(cells)
    dtype = cells.dtype if content == "categorical" else stored
    if content == "string":  # numbers beside limits such as <0.05
        return list(map(repr, numbers.tolist()))
    if isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories):
        return list(dtype.categories[np.abs(numbers[:, None] - dtype.categories.to_numpy(float)).argmin(1)])
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_decimal(dtype.pyarrow_dtype):
        return [Decimal(f"{number:.{dtype.pyarrow_dtype.scale}f}") for number in numbers]
    if dtype.kind in "iu":
        limits = np.iinfo(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        return [min(max(round(number), limits.min), limits.max) for number in numbers.tolist()]
    return (numbers > 0.5 if dtype.kind == "b" or content == "boolean" else numbers).tolist()
