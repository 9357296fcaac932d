"""Columns on their way to a file, with what a writer must know of where their cells came from."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io.cells import Unit, as_text
from nlfa.io.variables import Variable


@dataclass(frozen=True)
class Numbers:
    """A column of numbers that remembers how some of them were spelled."""

    values: np.ndarray
    text: pa.Array  # what a text file gets instead of the value, where not null
    decimal: str
    unit: Unit | None = None
    # The cells that no float can stand for, such as <0.05. None if no batch of the column has any.
    verbatim: np.ndarray | None = None

    def spelled(self) -> pa.Array:
        text = as_text(pa.array(self.values, pa.float64(), from_pandas=True))
        text = pc.replace_substring(text, ".", self.decimal) if self.decimal != "." else text
        return pc.coalesce(as_text(self.text), self.unit.add(text) if self.unit else text)


@dataclass(frozen=True)
class Labels:
    """A column of labels, of which the `new` ones were not in the input."""

    cells: pa.Array
    new: np.ndarray


@dataclass(frozen=True)
class Coded:
    """A column of an SPSS, Stata or SAS file. Such a file gets its `values`, and any other its `cells`."""

    cells: pa.Array | Numbers | Labels
    variable: Variable
    values: np.ndarray  # as are the next two, for these rows only
    tags: np.ndarray
    new: np.ndarray


Cells: TypeAlias = pa.Array | Numbers | Labels | Coded
Columns = dict[str, Cells]


def uncoded(column: Cells) -> pa.Array | Numbers | Labels:
    return column.cells if isinstance(column, Coded) else column


def typed(column: Cells) -> pa.Array:
    """A column as an array of one type, which is text if floats would change a value."""
    column = uncoded(column)
    if isinstance(column, Labels):
        return column.cells
    if not isinstance(column, Numbers):
        return column
    if column.verbatim is not None:
        return column.spelled()
    return pa.array(column.values, pa.float64(), from_pandas=True)
