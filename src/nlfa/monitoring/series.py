"""A monitor in time: a `Judge` that knows where each series stands, and how it moves on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from nlfa.dynamics import preparing
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.kalman import Belief, KalmanFilter
from nlfa.dynamics.preparing import TrainingSeries
from nlfa.dynamics.series import LEAD, Series
from nlfa.inference.interface import LeaveOneOut, Rows, Timeline
from nlfa.inference.rows import Inverter
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring import series_fitting
from nlfa.monitoring.charts import HIGH, Charts, first_sums, state_chart
from nlfa.monitoring.streaming import RowMonitor
from nlfa.table.clock import steps_in
from nlfa.table.schema import Schema

WINDOW_RANGE = 2000, preparing.MOST_ROWS  # of the rows that are kept: as many as the fit had, within these
SETTLING_ROWS = 200  # after so many, the filter and the charts have forgotten how they started


class SeriesState(NamedTuple):
    """Where one series stands after its last row."""

    time: float
    belief: Belief
    sums: Floats  # see `Readings`
    state: float = 1.0  # that chart


@dataclass(frozen=True)
class Window:
    """The latest normal rows, the oldest first."""

    codes: Floats
    times: Floats
    labels: np.ndarray  # of str
    size: int  # the most that it keeps
    dropped: int = 0  # rows that the model has learned from, but that a file did not keep

    def emptied(self) -> "Window":
        return Window(
            self.codes[:0], self.times[:0], self.labels[:0], self.size, max(self.dropped, len(self.codes))
        )

    def extended(self, codes: Floats, timeline: Timeline) -> "Window":
        """Rows without stamps follow on from the last of their series. A repeated stamp counts once."""
        times, labels = timeline.times.copy(), np.empty(len(codes), object)
        for label, rows in timeline.runs.items():
            labels[rows], before = str(label), self.times[self.labels == str(label)]
            times[rows] += before[-1] + 1 if timeline.counted and len(before) else 0
        arrival = np.argsort(timeline.order if timeline.counted else times, kind="stable")[-self.size :]
        new = codes[timeline.order[arrival]], times[arrival], labels[arrival]
        codes, times, labels = map(
            np.concatenate, zip((self.codes, self.times, self.labels), new, strict=True)
        )
        kept = np.flatnonzero(~pd.MultiIndex.from_arrays([times, labels]).duplicated("last"))
        kept = kept if timeline.counted else kept[np.argsort(times[kept], kind="stable")]
        codes, times, labels = (part[kept[-self.size :]] for part in (codes, times, labels))
        return replace(self, codes=codes, times=times, labels=labels)

    def series(self, schema: Schema) -> Series:
        order = np.argsort(self.labels, kind="stable")
        times, labels = self.times[order], self.labels[order]
        steps = np.append(0, steps_in(np.diff(times)) * (labels[1:] == labels[:-1]))
        return Series.of(schema.standardise(self.codes[order]), times, steps)[0]


@dataclass(frozen=True)
class SeriesMonitor:
    independent: ClassVar = False

    schema: Schema
    filter: KalmanFilter
    tail: Charts
    alone: RowMonitor | None  # judges rows without their past, for the state chart
    held_out: Floats  # each row's score under a model that was fitted without its block
    window: Window
    states: Mapping[str, SeriesState]  # by the text of each series' label

    @classmethod
    def fit(
        cls,
        engine: Engine,
        log: TrainingSeries,
        n_factors: int | None,
        rng: np.random.Generator,
        say: Callable[[str], None],
    ) -> "SeriesMonitor":
        found = series_fitting.fit(
            engine, log.sample, log.schema, _cycles(log, log.sample), n_factors, rng, say
        )
        size = int(np.clip(len(log.z), *WINDOW_RANGE))
        empty = Window(np.empty((0, len(log.schema.columns))), np.empty(0), np.empty(0, object), size)
        result = cls(log.schema, *found, empty.extended(log.codes, log.timeline), {})
        return result if log.timeline.counted else result._after_window(engine)

    def moved_on(
        self,
        engine: Engine,
        log: TrainingSeries,
        normal: np.ndarray | None,
        kinds: list[str],
        n_factors: int | None,
        rng: np.random.Generator,
        say: Callable[[str], None],
    ) -> "SeriesMonitor":
        """Learned afresh from the window with these rows added. Factors that have once lost are not tried.

        It only advances while the window holds fewer rows than a file has dropped from it. If only some rows
        are `normal`, those lack the tail that places a limit, so the limit and the charts stay.
        """
        codes = log.codes if normal is None else np.where(normal[:, None], log.codes, np.nan)
        window, moved = (
            self.window.extended(codes, log.timeline),
            self.advanced(engine, Rows(log.z, log.timeline)),
        )
        if len(window.codes) < window.dropped:
            return replace(moved, window=window)
        schema = Schema.of(self.schema.columns, window.codes, kinds)
        series = preparing.learnable(window.series(schema))
        n_factors = n_factors if n_factors or self.filter.model.Q else 0
        found = series_fitting.fit(engine, series, schema, _cycles(log, series), n_factors, rng, say)
        result = SeriesMonitor(schema, *found, replace(window, dropped=0), {})
        if normal is None:
            return result if log.timeline.counted and not self.states else result._after_window(engine)
        states = (
            replace(result, window=self.window.extended(log.codes, log.timeline))._after_window(engine).states
        )
        if np.array_equal(schema.scaling.used, self.schema.scaling.used):
            states = {
                label: state._replace(sums=moved.states.get(label, state).sums)
                for label, state in states.items()
            }
        if bool(result.alone) != bool(self.alone):
            return replace(result, states=states)
        charts = replace(self.tail, spreads=result.tail.spreads)
        return replace(result, tail=charts, held_out=self.held_out, states=states)

    @property
    def detector(self) -> "SeriesMonitor":
        return self

    @property
    def inverter(self) -> Inverter | None:
        return self.filter.model.inverter

    @property
    def holds_rows(self) -> bool:
        return bool(len(self.window.codes) or self.states)

    def without_rows(self) -> "SeriesMonitor":
        """Where a series stands is its last few rows, so that goes too."""
        return replace(self, window=self.window.emptied(), states={})

    def chunks(self, n_rows: int) -> list[slice]:
        return [slice(0, n_rows)]

    def advanced(self, engine: Engine, rows: Rows) -> "SeriesMonitor":
        return replace(self, states={**self.states, **self._followed(engine, rows)[1]})

    def judge(self, engine: Engine, rows: Rows) -> LeaveOneOut:
        return self._followed(engine, rows)[0]

    def reconsider(self, engine: Engine, rows: Rows, first: LeaveOneOut, odd: np.ndarray) -> None:
        """The filter has taken its second look already."""

    def _followed(self, engine: Engine, rows: Rows) -> tuple[LeaveOneOut, dict[str, SeriesState]]:
        """Each series carries on from its state if its rows follow that, and else starts afresh."""
        timeline, states, parts = rows.timeline, {}, []
        assert timeline
        widths = np.zeros(rows.z.shape) if rows.widths is None else rows.widths
        for label, run in timeline.runs.items():
            state, times, own = self.states.get(str(label)), timeline.times[run], timeline.order[run]
            times = times + (state.time + 1 if state and timeline.counted else 0)
            found, states[str(label)] = self._run(
                engine, rows.z[own], widths[own], times, timeline.steps[run], state
            )
            parts.append(found)
        return LeaveOneOut.joined(parts, np.argsort(timeline.order)), states

    def _run(
        self,
        engine: Engine,
        z: Floats,
        widths: Floats,
        times: Floats,
        steps: np.ndarray,
        state: SeriesState | None,
    ) -> tuple[LeaveOneOut, SeriesState]:
        """For the rows of one series. Also returns the state after them."""
        (series, slots), parts, D = Series.of(np.hstack([z, widths]), times, steps), [], z.shape[1]
        for stretch in series.stretches:
            cells, when = series.z[stretch][LEAD:], series.times[stretch][LEAD:]
            absent = int(steps_in(when[:1] - state.time)[0]) - 1 if state else -1
            if not state or absent < 0:
                state, absent = SeriesState(0, self.filter.first_belief(), first_sums(D)), 0
            rows, widths = np.hsplit(np.vstack([np.full((absent, 2 * D), np.nan), cells]), 2)
            when, widths = np.append(when[0] - np.arange(absent, 0, -1), when), np.nan_to_num(widths)
            errors, belief = self.filter.run(engine, rows, when, state.belief, widths)
            read = self.tail.readings(errors, state.sums)
            verdict = self.filter.verdict(errors, self.tail.spreads)._replace(
                blame=read.blame, charts=read.charts
            )
            if self.alone:
                verdict = self._with_state(
                    engine, Rows(rows, None, widths if widths.any() else None), verdict, state.state
                )
            assert verdict.charts is not None
            parts.append(LeaveOneOut.joined([verdict], slice(absent, None)))
            state = SeriesState(
                float(when[-1]), belief, read.sums, float(verdict.charts[-1, -1]) if self.alone else 1.0
            )
        assert state
        return LeaveOneOut.joined(parts, np.searchsorted(series.rows, slots)), state

    def _with_state(self, engine: Engine, rows: Rows, verdict: LeaveOneOut, before: float) -> LeaveOneOut:
        """Where that chart is the farthest out, the blame is that of the row by itself."""
        assert self.alone and verdict.charts is not None and verdict.blame is not None
        found = self.alone.detector.measure(engine, rows.z, rows.widths)[0]
        scores = np.where(found.counts > 0, self.alone.tail.log_chances(found), np.nan)
        charts = np.column_stack([verdict.charts, state_chart(scores, before)])
        chances = self.tail.scores(charts)
        own = (chances.argmin(1) == charts.shape[1] - 1) & (chances[:, -1] < np.log(1 - HIGH))
        assert found.squares is not None
        verdict.blame[own, : self.schema.D] = np.nan_to_num(found.squares[own])
        return verdict._replace(charts=charts)

    def _after_window(self, engine: Engine) -> "SeriesMonitor":
        """With each series standing at its last normal row."""
        window, states = self.window, {}
        for label in dict.fromkeys(window.labels):
            own = np.flatnonzero(window.labels == label)[-SETTLING_ROWS:]
            z, times = self.schema.standardise(window.codes[own]), window.times[own]
            states[label] = self._run(
                engine, z, np.zeros(z.shape), times, np.append(0, steps_in(np.diff(times))), None
            )[1]
        return replace(self, states=states)


def _cycles(log: TrainingSeries, series: Series) -> Cycles:
    """Without stamps, the phase of a new row would be unknown."""
    return Cycles.none() if log.timeline.counted else Cycles.of(series, log.clock.calendar)
