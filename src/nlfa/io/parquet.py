"""Read a Parquet file in batches, so that it may be larger than memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nlfa.io import limits
from nlfa.io.grid import unique_names
from nlfa.io.options import TableError
from nlfa.io.source import Source

_MAX_CELLS = 10**11  # 800 GB as float64; a few kilobytes of Parquet can claim any number of rows
_BUFFER = 2**16  # bytes for each column; without a buffer a whole row group is read at once


def read_parquet(path: Path) -> Source:
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
        index = (schema.pandas_metadata or {}).get("index_columns", [])
    limits.check_columns(len(schema))
    names = unique_names([name.strip() for name in schema.names])
    if not metadata.num_rows or not names:
        raise TableError("it is empty.")
    if metadata.num_rows * len(names) > _MAX_CELLS:
        raise TableError(f"it has {metadata.num_rows * len(names):,} cells; the limit is {_MAX_CELLS:,}.")
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    row_bytes = max(group.total_byte_size // max(group.num_rows, 1) for group in groups)
    limits.check_memory(4 * row_bytes)
    step = limits.batch_rows(max(len(names), row_bytes // 16))

    def batches() -> Iterator[list[pa.Array]]:
        with _opened(path) as file:
            if not file.metadata.equals(metadata):
                raise TableError("the file changed while it was being read.")
            for batch in file.iter_batches(step, use_threads=False):
                yield [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns]

    return Source(names, metadata.num_rows, batches, row_labels={n for n in index if isinstance(n, str)})


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as handle:
        try:
            yield pq.ParquetFile(handle, buffer_size=_BUFFER, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise TableError(f"it is not a readable Parquet file ({str(error).strip()}).") from None
