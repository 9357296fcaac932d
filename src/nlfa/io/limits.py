"""Limits on the size of a table, checked before memory is spent on it."""

import os
from contextlib import suppress
from pathlib import Path

from nlfa.io.options import TableError

MAX_COLUMNS = 100_000  # several times a whole transcriptome
MAX_CELLS = 10**11  # 800 GB as float64; a few kilobytes of Parquet or sparse matrix can claim any shape
MAX_LINE = 2**24  # characters; room for MAX_COLUMNS long numbers
BATCH_CELLS = 2**22  # 32 MiB of float64: large enough to hide the cost of a call for each column
SPOOL_BYTES = 2**28  # a larger array of numbers goes to a temporary file
# Tables compress 3 to 30 times, and deflate at best about 1,000 times. Small files may do as they like.
_MAX_EXPANSION = 250
_SMALL_BYTES = 2**26
_ASSUMED_MEMORY = 2**34  # where the system does not say


def memory() -> int:
    """Bytes of memory on this machine, or in this container if that is less."""
    size = _ASSUMED_MEMORY
    with suppress(AttributeError, ValueError, OSError):
        size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            size = min(size, int(Path("/sys/fs/cgroup", limit).read_text()))
    return size


def check_memory(needed: int) -> None:
    if needed > memory():
        raise TableError(
            f"reading it would take {needed / 2**30:,.1f} GiB of memory or more, and there are "
            f"{memory() / 2**30:,.1f} GiB. A Parquet file is read in pieces and may be of any length."
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(_SMALL_BYTES, _MAX_EXPANSION * packed):
        raise TableError(f"it unpacks to more than {_MAX_EXPANSION} times its size, which is the limit.")


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TableError(f"it has {count:,} columns; the limit is {MAX_COLUMNS:,}.")


def check_shape(rows: int, columns: int) -> None:
    check_columns(columns)
    if not rows or not columns:
        raise TableError("it is empty.")
    if rows * columns > MAX_CELLS:
        raise TableError(f"it has {rows * columns:,} cells; the limit is {MAX_CELLS:,}.")


def batch_rows(columns: int) -> int:
    return max(1, BATCH_CELLS // max(columns, 16))
