"""The parameters `time` and `series`: where a table keeps its stamps and its labels."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from nlfa import messages
from nlfa.dynamics.preparing import TrainingSeries
from nlfa.estimators import dask, inputs, keys
from nlfa.model.packed import Floats
from nlfa.table import frames, matrices
from nlfa.table import stamps as stamping
from nlfa.table.clock import Clock, Timeline
from nlfa.table.frames import CodedTable
from nlfa.table.schema import Schema
from nlfa.table.stamps import Stamps

STAMPED = "datetime64", "datetime", "date", "period", "timedelta64"  # what an index may hold


@dataclass(frozen=True)
class Timing:
    """The names of the columns of stamps and of labels, if there are such, and the fit's clock."""

    time: str | None
    series: str | None
    clock: Clock
    order: str = ""  # of the fields in the fit's stamps, which settles a doubt about later ones

    @classmethod
    def of(cls, time: Any, series: Any, form: Any, X: Any) -> "Timing | None":
        """For a table to fit; None without `time`."""
        valid = isinstance(time, str | bool | np.bool_ | None)
        inputs.require("time", time, valid, "None, True, or the name of a column of stamps")
        inputs.require("series", series, isinstance(series, str | None), "None or the name of a column")
        valid = form is None or isinstance(time, str)
        inputs.require("time_format", form, valid, "None unless time names a column")
        if not isinstance(time, str) and not time:
            inputs.require("series", series, series is None, "None unless time is set")
            return None
        inputs.require("series", series, series != time, "another column than time")
        cls.require_memory(X)
        timing = cls(time if isinstance(time, str) else None, series, Clock())
        for parameter, name in ("time", timing.time), ("series", series):
            if name is not None:
                keys.required(X, parameter, name)
        stamps, labels = timing._cells(X, form)
        if not stamps or not len(stamps.values):
            return timing
        inputs.require(
            "time_format", form, form is None or bool(stamps.order), "None for dates that are no text"
        )
        return replace(timing, clock=Clock.of(stamps.values, labels), order=stamps.order)

    @staticmethod
    def require_memory(X: Any) -> None:
        if dask.is_lazy(X):
            raise ValueError("With time, X must be in memory. Compute the Dask collection first.")
        if matrices.is_matrix(X):
            raise ValueError("With time, X must be an array or a data frame, not sparse and not AnnData.")

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.time, self.series) if name is not None]

    def timeline(self, X: Any, form: str | None) -> Timeline:
        (stamps, labels), n = self._cells(X, form), len(X) if hasattr(X, "__len__") else len(np.asarray(X))
        timeline = self.clock.timeline(stamps and stamps.values, labels, n)
        return replace(timeline, written=stamps.written) if stamps else timeline

    def training_series(self, schema: Schema, codes: Floats, X: Any, form: str | None) -> TrainingSeries:
        return TrainingSeries(schema, codes, self.timeline(X, form), self.clock)

    def future_rows(self, given: Any, past: Timeline, steps: int, form: str | None) -> Any:
        """Covariates for the steps after `past`. A frame goes by any labels and stamps that it has."""
        if (frame := keys.frame_of(given.to_frame() if isinstance(given, pd.Series) else given)) is None:
            return given
        (label,), labels = past.runs, keys.column(frame, self.series)
        frame = frame if labels is None or label is None else frame[labels == label]
        stamps = self._cells(frame, form)[0] if past.stamps is not None else None
        frame = keys.without(frame, self.keys)
        if not stamps or past.stamps is None:
            return frame
        due = self.clock.following(past.stamps, steps)
        places = self.clock.places(stamps.values, due, past.stamps)
        if (places < 0).all():
            raise ValueError(f"The covariates have none of the stamps to forecast, which start at {due[0]}.")
        if (places < 0).any():
            lacking = (
                f"The covariates lack {np.sum(places < 0):,} of the stamps, such as {due[places < 0][0]}"
            )
            messages.warn([messages.FitWarning(f"{lacking}. They were forecast there too.")])
        return frame.reset_index(drop=True).reindex(places)

    def ahead(self, table: CodedTable, codes: Floats) -> Any:
        """Rows that follow a table's last, in its kind of table. A frame has their stamps or positions."""
        rows, timeline = frames.decoded(table.columns, codes), table.timeline
        if timeline is None or table.frame is None or not nw.dependencies.is_into_dataframe(table.original):
            return rows
        own = table.frame.index
        first = own.stop if isinstance(own, pd.RangeIndex) and own.step == 1 else len(timeline)
        index = pd.RangeIndex(first, first + len(codes))
        stamps = None if timeline.stamps is None else self.clock.following(timeline.stamps, len(codes))
        stamps = timeline.written(stamps) if timeline.written else stamps
        frame = pd.DataFrame(rows).set_axis(table.frame.columns, axis=1)
        if isinstance(table.original, pd.DataFrame):
            return frame.set_axis(index if stamps is None else stamps)
        frame = frame if stamps is None else frame.set_axis(stamps.rename(self.time)).reset_index()
        return frames.converted(frame, nw.from_native(table.original).implementation.value)

    def _cells(self, X: Any, form: str | None) -> tuple[Stamps | None, pd.Index | None]:
        """The stamps and the labels, as far as X has them."""
        frame = keys.frame_of(X)
        cells, labels, name = (
            keys.column(frame, self.time),
            keys.column(frame, self.series),
            f"Column {self.time!r}",
        )
        if cells is None and frame is not None and frame.index.inferred_type in STAMPED:
            cells, name = frame.index, "The index"
        if labels is not None and labels.hasnans:
            raise ValueError(
                f"{self.series!r} has no label in row {labels.isna().argmax()}, counting from 0."
            )
        return None if cells is None else stamping.read(
            cells, name, labels, form, (self.clock, self.order)
        ), labels


def timeline_of(model: Any, X: Any) -> Timeline:
    """Where a fitted estimator places the rows of X."""
    if not model._timing_:
        raise ValueError("This needs a model that was fitted with time=True, or a column of stamps.")
    return model._timing_.timeline(X, model.time_format)


def stamps_after(model: Any, past: pd.Index | None, count: int) -> pd.Index:
    """Those that follow a timeline's, as dates or numbers however they were spelled."""
    return model._timing_.clock.following(past, count)
