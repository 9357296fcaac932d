"""What the reader of each format hands on: named columns of cells that have no meaning yet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from nlfa.io import limits
from nlfa.io.options import Dialect
from nlfa.io.variables import Variable

Kind = Literal["number", "category", "text", "date", "id", "constant", "empty"]


class Categories(NamedTuple):
    levels: tuple[str, ...] = ()  # empty if there are too many to keep
    ordered: bool = False


@dataclass
class Source:
    names: list[str]
    n_rows: int
    batches: Callable[[], Iterator[list[pa.Array]]]  # each call starts again from the first row
    lines: np.ndarray | None = None  # where each row starts in the file; None if it is simply 1, 2, ...
    dialect: Dialect | None = None  # None unless the file is text
    warnings: list[str] = field(default_factory=list)
    headings: dict[str, str] = field(default_factory=dict)  # names as an output spells them, where it differs
    kinds: dict[str, Kind] = field(default_factory=dict)  # what the file itself says that a column is
    categoricals: dict[str, Categories] = field(default_factory=dict)
    stored: dict[str, object] = field(default_factory=dict)  # a workbook's dates and booleans, by their text
    schema: pa.Schema | None = None  # None unless the file is Parquet
    with_empty_rows: "Source | None" = None  # the same, keeping rows that hold only separators
    variables: dict[str, Variable] = field(default_factory=dict)  # empty unless it is from SPSS, Stata or SAS
    title: str | None = None  # the label of such a file
    matched: dict[str, set[str]] = field(default_factory=dict)  # each column's markers that name a label
    roles: dict[str, str] = field(default_factory=dict)  # of columns that are no items, such as SPSS's weight
    annotations: tuple[str, ...] = ()  # columns that only describe the rows of a matrix, as AnnData's obs
    tags: str | None = None  # of a long log, the column whose cells have become the names

    @property
    def typed(self) -> bool:
        """Whether the file tells numbers, text and holes apart."""
        return self.schema is not None or bool(self.variables or self.annotations)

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
