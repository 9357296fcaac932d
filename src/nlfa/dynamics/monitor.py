"""A monitor in time: its answers for a table of codes, where each series stands, and how it moves on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nlfa.dynamics import charts, preparing, watching
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.kalman import Belief
from nlfa.dynamics.series import LEAD, Series
from nlfa.dynamics.training import Log
from nlfa.dynamics.watching import Watch
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table.clock import Timeline, steps_in
from nlfa.table.schema import Schema

WINDOW_RANGE = 2000, preparing.MOST_ROWS  # of the rows that are kept: as many as the fit had, within these
SETTLING_ROWS = 200  # after so many, the filter and the charts have forgotten how they started


class Present(NamedTuple):
    """Where one series stands after its last row."""

    time: float
    belief: Belief
    sums: Floats  # see `charts.Readings`


class Verdict(NamedTuple):
    """For each row of a table, in its own order."""

    scores: Floats
    blame: Floats  # (rows, user's columns), as are the expected codes
    expected: Floats
    presents: dict[str, Present]  # by the text of each series' label


@dataclass(frozen=True)
class Window:
    """The latest normal rows, the oldest first."""

    codes: Floats
    times: Floats
    labels: np.ndarray  # of str
    size: int  # the most that it keeps

    def extended(self, codes: Floats, timeline: Timeline) -> "Window":
        """Rows without stamps follow on from the last of their series."""
        times, labels = timeline.times.copy(), np.empty(len(codes), object)
        for label, rows in timeline.runs.items():
            labels[rows], before = str(label), self.times[self.labels == str(label)]
            times[rows] += before[-1] + 1 if timeline.counted and len(before) else 0
        arrival = np.argsort(timeline.order if timeline.counted else times, kind="stable")[-self.size :]
        new = codes[timeline.order[arrival]], times[arrival], labels[arrival]
        joined = map(np.concatenate, zip((self.codes, self.times, self.labels), new, strict=True))
        codes, times, labels = (part[-self.size :] for part in joined)
        return Window(codes, times, labels, self.size)

    def series(self, schema: Schema) -> Series:
        order = np.argsort(self.labels, kind="stable")
        times, labels = self.times[order], self.labels[order]
        steps = np.append(0, steps_in(np.diff(times)) * (labels[1:] == labels[:-1]))
        return Series.of(schema.standardise(self.codes[order]), times, steps)[0]


@dataclass(frozen=True)
class SeriesMonitor:
    schema: Schema
    watch: Watch
    window: Window
    presents: Mapping[str, Present]

    @classmethod
    def fit(
        cls,
        engine: Engine,
        log: Log,
        most_factors: int | None,
        rng: np.random.Generator,
        say: Callable[[str], None],
    ) -> "SeriesMonitor":
        watch = watching.fit(
            engine, log.sample, log.schema.U, _cycles(log, log.sample), most_factors, rng, say
        )
        empty = Window(
            np.empty((0, len(log.schema.columns))),
            np.empty(0),
            np.empty(0, object),
            int(np.clip(len(log.z), *WINDOW_RANGE)),
        )
        result = cls(log.schema, watch, empty.extended(log.codes, log.timeline), {})
        return result if log.timeline.counted else result._after_window(engine)

    def moved_on(
        self,
        engine: Engine,
        log: Log,
        kinds: list[str],
        most_factors: int | None,
        rng: np.random.Generator,
        say: Callable[[str], None],
    ) -> "SeriesMonitor":
        """Learned afresh from the window with these rows added. Factors that have once lost are not tried."""
        window = self.window.extended(log.codes, log.timeline)
        schema = Schema.of(self.schema.columns, window.codes, kinds)
        series = preparing.learnable(window.series(schema))
        most_factors = most_factors if self.watch.filter.model.Q else 0
        watch = watching.fit(engine, series, schema.U, _cycles(log, series), most_factors, rng, say)
        result = SeriesMonitor(schema, watch, window, {})
        return result if log.timeline.counted and not self.presents else result._after_window(engine)

    def advanced(self, engine: Engine, codes: Floats, timeline: Timeline) -> "SeriesMonitor":
        return replace(self, presents={**self.presents, **self.judge(engine, codes, timeline).presents})

    def judge(self, engine: Engine, codes: Floats, timeline: Timeline) -> Verdict:
        """Each series carries on from its present if its rows follow that, and else starts afresh."""
        schema, scaling, values = self.schema, self.schema.scaling, self.schema.values(codes)
        z, presents = scaling.standardise(values)[timeline.order], {}
        scores, (blame, expected, variances) = np.empty(len(z)), np.empty((3, *z.shape))
        for label, rows in timeline.runs.items():
            present, times = self.presents.get(str(label)), timeline.times[rows]
            times = times + (present.time + 1 if present and timeline.counted else 0)
            found, presents[str(label)] = self._run(engine, z[rows], times, timeline.steps[rows], present)
            scores[timeline.order[rows]] = found[0]
            for whole, part in zip((blame, expected, variances), found[1:], strict=True):
                whole[timeline.order[rows]] = part

        # Cells that the model does not see are judged as they are without time.
        expected, std = scaling.restore(expected), scaling.restore_std(np.sqrt(np.maximum(variances, 1e-12)))
        departures = schema.departures(values, expected, std)
        blame = departures + blame[:, np.maximum(scaling.source, 0)] * (
            (scaling.source >= 0) & ~np.isnan(values)
        )
        expected = np.where(schema.is_known, codes, schema.codes(expected, std))
        return Verdict(scores - departures.sum(1) / 2, schema.blame(blame), expected, presents)

    def _run(
        self, engine: Engine, z: Floats, times: Floats, steps: np.ndarray, present: Present | None
    ) -> tuple[list[Floats], Present]:
        """For the rows of one series: their scores, and their cells' blame, means and variances."""
        watch, parts = self.watch, []
        series, slots = Series.of(z, times, steps)
        for stretch in series.stretches:
            rows, when = series.z[stretch][LEAD:], series.times[stretch][LEAD:]
            absent = int(steps_in(when[:1] - present.time)[0]) - 1 if present else -1
            if not present or absent < 0:
                present, absent = Present(0, watch.filter.first_belief(), charts.first_sums(z.shape[1])), 0
            rows = np.vstack([np.full((absent, z.shape[1]), np.nan), rows])
            when = np.append(when[0] - np.arange(absent, 0, -1), when)
            errors, belief = watch.filter.run(engine, rows, when, present.belief)
            seen = watch.filter.judged(rows)
            read = charts.readings(errors, seen, watch.charts.spreads, present.sums)
            scores = np.where(seen.any(1), watch.charts.scores(read.charts).min(1), 0)
            variances = errors.variances * watch.charts.spreads**2
            parts.append([part[absent:] for part in (scores, read.blame, errors.expected, variances)])
            present = Present(float(when[-1]), belief, read.sums)
        assert present
        places = np.searchsorted(series.rows, slots)
        return [np.concatenate(each)[places] for each in zip(*parts, strict=True)], present

    def _after_window(self, engine: Engine) -> "SeriesMonitor":
        """With each series standing at its last normal row."""
        window, presents = self.window, {}
        for label in dict.fromkeys(window.labels):
            own = np.flatnonzero(window.labels == label)[-SETTLING_ROWS:]
            steps = np.append(0, steps_in(np.diff(window.times[own])))
            presents[label] = self._run(
                engine, self.schema.standardise(window.codes[own]), window.times[own], steps, None
            )[1]
        return replace(self, presents=presents)


def _cycles(log: Log, series: Series) -> Cycles:
    """Without stamps, the phase of a new row would be unknown."""
    return Cycles.none() if log.timeline.counted else Cycles.of(series, log.clock.calendar)
