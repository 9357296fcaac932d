"""Read a Parquet file in batches, so that it may be larger than memory, and keep what pandas noted in it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nlfa.io import limits
from nlfa.io.cells import as_text, is_period, is_text
from nlfa.io.names import unique_names
from nlfa.io.options import TableError
from nlfa.io.source import Categories, Kind, Source

_BUFFER = 2**16  # bytes for each column; without a buffer a whole row group is read at once
_MOST_LISTED = 1000  # an unordered categorical with more levels holds IDs, which need no list
_UNNAMED_INDEX = "__index_level_0__"


def read_parquet(path: Path) -> Source:
    pa.array(pd.array([], "period[D]"))  # Arrow knows pandas' own types only once it has met one
    with _opened(path) as file:
        stored, metadata = file.schema_arrow, file.metadata
    schema, index = _with_range_index(stored, metadata.num_rows)
    limits.check_shape(metadata.num_rows, len(schema))
    names = unique_names([name.strip() for name in schema.names])
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    row_bytes = max(group.total_byte_size // max(group.num_rows, 1) for group in groups)
    limits.check_memory(4 * row_bytes)
    step = limits.batch_rows(max(len(names), row_bytes // 16))

    def batches() -> Iterator[list[pa.Array]]:
        start = 0
        with _opened(path) as file:
            if not file.metadata.equals(metadata):
                raise TableError("the file changed while it was being read.")
            for batch in file.iter_batches(step, use_threads=False):
                columns = [_plain(cells) for cells in batch.columns]
                if index:
                    labels = index[start : start + len(batch)]
                    columns.insert(0, pa.array(labels.start + labels.step * np.arange(len(labels))))
                start += len(batch)
                yield columns

    fields = dict(zip(names, schema, strict=True))
    source = Source(names, metadata.num_rows, batches, kinds=_declared_kinds(fields, schema), schema=schema)
    for name, field in fields.items():
        source.headings[name] = field.name
        if _is_categorical(field.type):
            source.categoricals[name] = _categories(path, field, step)
    return source


def with_notes(schema: pa.Schema, origin: pa.Schema) -> pa.Schema:
    """A schema with what `origin` says of its columns and of a pandas index, as far as that still holds."""
    fields = {field.name: field for field in origin}
    schema = pa.schema(_annotated(field, fields.get(field.name, field)) for field in schema)
    notes = origin.pandas_metadata
    if not notes:
        return schema
    types = dict(zip(origin.names, origin.types, strict=True))
    kept = {field.name for field in schema if types.get(field.name) == field.type}
    kept.update(name for name in notes["index_columns"] if isinstance(name, str))
    notes["columns"] = [column for column in notes["columns"] if column.get("field_name") in kept]
    if schema.names != origin.names:  # added names are text, whatever the others were
        notes["column_indexes"] = []
    return schema.with_metadata({"pandas": json.dumps(notes)})


def _annotated(field: pa.Field, old: pa.Field) -> pa.Field:
    """Polars, for one, keeps an enum's levels in its field."""
    same = field.type == old.type or (_is_categorical(field.type) and _is_categorical(old.type))
    return old.with_nullable(True) if same else field


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as handle:
        try:
            yield pq.ParquetFile(
                handle, buffer_size=_BUFFER, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError) as error:
            raise TableError(f"it is not a readable Parquet file ({str(error).strip()}).") from None


def _with_range_index(schema: pa.Schema, n_rows: int) -> tuple[pa.Schema, range | None]:
    """pandas stores an evenly spaced index as a note. Unless it is 0, 1, 2, ... it becomes a first column."""
    notes = schema.pandas_metadata or {}
    note = next((index for index in notes.get("index_columns", []) if isinstance(index, dict)), None)
    if note is None:
        return schema, None
    index = range(note["start"], note["stop"], note["step"])
    name = note.get("name")
    if len(index) != n_rows or (name is None and index == range(n_rows)):  # a cut table keeps a stale note
        return schema, None
    field = _UNNAMED_INDEX if name is None or str(name) in schema.names else str(name)
    notes["index_columns"] = [field]
    notes["columns"].append(
        {"name": name, "field_name": field, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    )
    return schema.insert(0, pa.field(field, pa.int64())).with_metadata({"pandas": json.dumps(notes)}), index


def _declared_kinds(fields: dict[str, pa.Field], schema: pa.Schema) -> dict[str, Kind]:
    """The columns that the file itself says are no measurements."""
    notes = schema.pandas_metadata or {}
    unordered = {
        column.get("field_name")
        for column in notes.get("columns", [])
        if column.get("pandas_type") == "categorical" and not (column.get("metadata") or {}).get("ordered")
    }
    kinds: dict[str, Kind] = {}
    for name, field in fields.items():
        if pa.types.is_temporal(field.type) or is_period(field.type):
            kinds[name] = "date"
        elif field.name in notes.get("index_columns", []):
            kinds[name] = "id"
        elif field.name in unordered or (_is_categorical(field.type) and field.type.ordered):
            kinds[name] = "category"
    return kinds


def _is_categorical(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) and is_text(kind.value_type)


def _categories(path: Path, field: pa.Field, step: int) -> Categories:
    """Each row group lists its own levels, so the fullest list leads."""
    lists: dict[tuple[str, ...], None] = {}
    with _opened(path) as file:
        for batch in file.iter_batches(step, columns=[field.name], use_threads=False):
            if len(levels := batch[field.name].dictionary) > _MOST_LISTED and not field.type.ordered:
                return Categories()
            lists[tuple(levels.to_pylist())] = None
    merged = dict.fromkeys(level for levels in sorted(lists, key=len, reverse=True) for level in levels)
    return Categories(tuple(merged), field.type.ordered)


def _plain(cells: pa.Array) -> pa.Array:
    """The same values, in a layout that all of Arrow's functions take."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_binary_view(cells.type):
        return cells.cast(pa.large_binary())
    return as_text(cells) if "string_view" in str(cells.type) else cells  # also within lists and records
