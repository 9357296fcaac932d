"""The parameters `time` and `series`: where a table keeps its stamps and its labels."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from nlfa.dynamics.preparing import TrainingSeries
from nlfa.estimators import dask, inputs
from nlfa.model.packed import Floats
from nlfa.table import frames, matrices
from nlfa.table.clock import Clock, Timeline, as_stamps
from nlfa.table.frames import CodedTable
from nlfa.table.schema import Schema

STAMPED = pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex


@dataclass(frozen=True)
class Timing:
    """The names of the columns of stamps and of labels, if there are such, and the fit's clock."""

    time: str | None
    series: str | None
    clock: Clock

    @classmethod
    def of(cls, time: Any, series: Any, X: Any) -> "Timing | None":
        """For a table to fit; None without `time`."""
        valid = isinstance(time, str | bool | np.bool_ | None)
        inputs.require("time", time, valid, "None, True, or the name of a column of stamps")
        inputs.require("series", series, isinstance(series, str | None), "None or the name of a column")
        if not isinstance(time, str) and not time:
            inputs.require("series", series, series is None, "None unless time is set")
            return None
        inputs.require("series", series, series != time, "another column than time")
        cls.require_memory(X)
        timing = cls(time if isinstance(time, str) else None, series, Clock())
        for parameter, name in ("time", timing.time), ("series", series):
            if name is not None and _column(_frame(X), name) is None:
                raise ValueError(f"{parameter}={name!r} needs a data frame that has a column of that name.")
        stamps, labels = timing._cells(X)
        return (
            timing if stamps is None or not len(stamps) else replace(timing, clock=Clock.of(stamps, labels))
        )

    @staticmethod
    def require_memory(X: Any) -> None:
        if dask.is_lazy(X):
            raise ValueError("With time, X must be in memory. Compute the Dask collection first.")
        if matrices.is_matrix(X):
            raise ValueError("With time, X must be an array or a data frame, not sparse and not AnnData.")

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.time, self.series) if name is not None]

    def timeline(self, X: Any) -> Timeline:
        return self.clock.timeline(*self._cells(X), len(X) if hasattr(X, "__len__") else len(np.asarray(X)))

    def training_series(self, schema: Schema, codes: Floats, X: Any) -> TrainingSeries:
        return TrainingSeries(schema, codes, self.timeline(X), self.clock)

    def without_keys(self, X: Any) -> Any:
        if not (present := self._present(X)):
            return X
        return (
            X.drop(columns=present)
            if isinstance(X, pd.DataFrame)
            else nw.from_native(X).drop(present).to_native()
        )

    def with_keys(self, result: Any, X: Any) -> Any:
        """An answer that has the other columns of X, with these two back in their places."""
        if not (present := self._present(X)):
            return result
        if isinstance(X, pd.DataFrame):
            result = result.copy()
            for name in sorted(present, key=X.columns.get_loc):
                result.insert(X.columns.get_loc(name), name, X[name].array)
            return result
        whole = nw.from_native(X)
        return (
            nw.from_native(result)
            .with_columns(*(whole[name] for name in present))
            .select(whole.columns)
            .to_native()
        )

    def ahead(self, table: CodedTable, codes: Floats) -> Any:
        """Rows that follow a table's last, in its kind of table. A frame has their stamps or positions."""
        rows, timeline = frames.decoded(table.columns, codes), table.timeline
        if timeline is None or table.frame is None or not nw.dependencies.is_into_dataframe(table.original):
            return rows
        index = pd.RangeIndex(len(timeline), len(timeline) + len(codes))
        stamps = None if timeline.stamps is None else self.clock.following(timeline.stamps, len(codes))
        frame = pd.DataFrame(rows).set_axis(table.frame.columns, axis=1)
        if isinstance(table.original, pd.DataFrame):
            return frame.set_axis(index if stamps is None else stamps)
        frame = frame if stamps is None else frame.set_axis(stamps.rename(self.time)).reset_index()
        return frames.converted(frame, nw.from_native(table.original).implementation.value)

    def _present(self, X: Any) -> list[str]:
        if not nw.dependencies.is_into_dataframe(X):
            return []
        names = list(X.columns if isinstance(X, pd.DataFrame) else nw.from_native(X).columns)
        return [name for name in self.keys if name in names]

    def _cells(self, X: Any) -> tuple[pd.Index | None, pd.Index | None]:
        """The stamps and the labels, as far as X has them."""
        frame = _frame(X)
        stamps, labels = _column(frame, self.time), _column(frame, self.series)
        if stamps is not None:
            stamps = as_stamps(stamps, repr(self.time))
        elif frame is not None and isinstance(frame.index, STAMPED):
            stamps = as_stamps(frame.index, "The index")
        if labels is not None and labels.hasnans:
            raise ValueError(
                f"{self.series!r} has no label in row {labels.isna().argmax()}, counting from 0."
            )
        return stamps, labels


def timeline_of(model: Any, X: Any) -> Timeline:
    """Where a fitted estimator places the rows of X."""
    if not model._timing_:
        raise ValueError("This needs a model that was fitted with time=True, or a column of stamps.")
    return model._timing_.timeline(X)


def _frame(X: Any) -> Any:
    return frames.opened(X) if nw.dependencies.is_into_dataframe(X) else None


def _column(frame: pd.DataFrame | None, name: str | None) -> pd.Index | None:
    """A column, or else a level of the index."""
    if frame is None or name is None:
        return None
    if name in frame.columns:
        if list(frame.columns).count(name) > 1:
            raise ValueError(f"X has several columns that are called {name!r}.")
        return pd.Index(frame[name])
    return frame.index.get_level_values(name) if name in frame.index.names else None
