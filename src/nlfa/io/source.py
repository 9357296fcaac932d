"""What the reader of each format hands on: named columns of cells that have no meaning yet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from nlfa.io import limits
from nlfa.io.options import Dialect


@dataclass
class Source:
    names: list[str]
    n_rows: int
    batches: Callable[[], Iterator[list[pa.Array]]]  # each call starts again from the first row
    lines: np.ndarray | None = None  # where each row starts in the file; None if it is simply 1, 2, ...
    dialect: Dialect | None = None  # None unless the file is text
    row_labels: set[str] = field(default_factory=set)  # columns that the writer may have used as an index
    warnings: list[str] = field(default_factory=list)
    unnamed_index: str | None = None  # the name given to a first column that the header leaves blank
    with_empty_rows: "Source | None" = None  # the same, keeping rows that hold only separators

    def line(self, row: int) -> int:
        return int(row + 1 if self.lines is None else self.lines[row])

    def where(self, row: int) -> str:
        return f"{'line' if self.dialect else 'row'} {self.line(row)}"


def batches_of(table: pa.Table) -> Callable[[], Iterator[list[pa.Array]]]:
    def batches() -> Iterator[list[pa.Array]]:
        step = limits.batch_rows(table.num_columns)
        for start in range(0, table.num_rows, step):
            yield [column.combine_chunks() for column in table.slice(start, step).columns]

    return batches
