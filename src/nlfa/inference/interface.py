"""What every answer asks of a model, whether its rows stand alone or follow each other in time.

All arrays are in the standardised columns z of `nlfa.table.schema`. Calibration, intervals, draws, surprise
and the way back to the user's units are written once above this, in `nlfa.prediction` and `nlfa.monitoring`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices


@dataclass(frozen=True)
class Timeline:
    """A table's rows in the order of their series and their time."""

    order: Indices  # each one's position in the table
    times: Floats  # in steps from the clock's origin
    steps: Indices  # since the row before; 0 starts afresh
    runs: dict[Any, slice]  # the rows of each series, by its label; that is None if there is only one
    stamps: pd.Index | None  # in this order too
    counted: bool  # whether `times` only count from each series' first row, so that its phase is unknown
    written: Callable[[pd.Index], pd.Index] | None = None  # gives stamps the table's own spelling and type

    def __len__(self) -> int:
        return len(self.order)

    def in_table_order(self, values: np.ndarray) -> np.ndarray:
        return values[np.argsort(self.order)]


class Rows(NamedTuple):
    """The cells that are given. Each NaN is a cell that is asked for."""

    z: Floats
    timeline: Timeline | None = None
    widths: Floats | None = None  # like z: of the interval that a coarse cell was rounded from, and else 0

    def at(self, rows: Any) -> "Rows":
        """Some rows that stand alone."""
        return Rows(self.z[rows], None, None if self.widths is None else self.widths[rows])


class Prediction(NamedTuple):
    """The distribution of the holes given all shown cells. Arrays are like z; only holes' entries count."""

    mean: Floats
    variance: Floats
    remoteness: Floats  # how far each hole is from what would tell it; a calibration's widths follow this
    blank: np.ndarray  # (rows,): those of which nothing is known, so that they have the columns' own spread
    # For some drawn parameters: a joint draw in standard deviations from the mean, and its f(s) or None
    draw: Callable[[Any, np.random.Generator], tuple[Floats, Floats | None]]


class LeaveOneOut(NamedTuple):
    """The distribution of each cell given the rest of its row, and given the past if there is one."""

    distances: Floats  # (rows,), squared
    counts: Floats  # (rows,): the cells that they sum over
    expected: Floats  # like z, holes included
    variances: Floats  # likewise; in an observed cell, such that it lies as many deviations out as its y
    blame: Floats | None = None  # likewise, if it is more than that squared distance
    charts: Floats | None = None  # (rows, charts), of a monitor in time; see `nlfa.monitoring.charts`
    # Of rows that stand alone; see `nlfa.monitoring.gauge`
    squares: Floats | None = None  # (rows, D): each y's squared deviations out, and NaN in a hole
    hidden: Floats | None = None  # (rows, D): y as each cell gives it by itself
    rarities: Floats | None = None  # (rows,): -2 log density at its cluster's centre, less a usual cluster's

    @classmethod
    def joined(cls, parts: Sequence["LeaveOneOut"], rows: Any = slice(None)) -> "LeaveOneOut":
        """Some rows of these, one after the other."""
        fields: Any = (
            None if each[0] is None else np.concatenate(each)[rows] for each in zip(*parts, strict=True)
        )
        return cls(*fields)


class Model(Protocol):
    independent: ClassVar[bool]  # whether rows never affect each other, and so can be answered in any batches

    def predict(self, engine: Engine, rows: Rows) -> Prediction: ...

    def drawn_parameters(self, rng: np.random.Generator) -> Any:
        """What all rows of one completed table share."""


class FactorModel(Model, Protocol):
    def factors(self, engine: Engine, rows: Rows) -> tuple[Floats, Floats]:
        """Their posterior means, and roots of their covariances."""

    def log_densities(self, engine: Engine, rows: Rows) -> Floats: ...

    def sample(self, known: Floats, rng: np.random.Generator) -> Floats:
        """A new row for each row of the covariates `known`. Their holes are drawn too."""


class Judge(Protocol):
    independent: ClassVar[bool]

    def chunks(self, n_rows: int) -> Iterable[slice]: ...

    def judge(self, engine: Engine, rows: Rows) -> LeaveOneOut: ...

    def reconsider(self, engine: Engine, rows: Rows, first: LeaveOneOut, odd: np.ndarray) -> None:
        """Improves `first` in the `odd` rows, whose blame matters."""
