"""How surprising rows are and which cells are to blame, for one chunk of codes in the user's columns."""

from dataclasses import dataclass

import numpy as np

from nlfa.inference.interface import Judge, LeaveOneOut, Rows, Timeline
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring.charts import Charts
from nlfa.monitoring.gauge import Gauge
from nlfa.monitoring.habits import Habits
from nlfa.monitoring.tail import Tail
from nlfa.table.scaling import CONSTANT, DERIVED, FARTHEST
from nlfa.table.schema import Schema

SUSPICIOUS = np.log(0.1)  # a row with a lower score is worth the second look that blame needs
MEASURED_ROWS = 1000  # for a factor model's tail. No real one is exactly an F, so more would promise too much
ODD_PART = 9  # a part with more blame than this answers for a formula that its row breaks


@dataclass(frozen=True)
class Surprise:
    """A monitor's `tail` is measured on held-out rows, and a factor model's on its own table."""

    schema: Schema
    detector: Judge
    tail: Tail | Gauge | Charts
    habits: Habits

    def measured(self, engine: Engine, rows: Rows) -> Tail:
        """The tail of these rows: of some thousand, evenly spaced, if they stand alone."""
        z = rows.z[:: -(-len(rows.z) // MEASURED_ROWS)] if self.detector.independent else rows.z
        parts = engine.map(
            lambda own: self.detector.judge(engine, rows._replace(z=z[own]))[:2], self.detector.chunks(len(z))
        )
        distances, counts = np.hstack(parts)
        return Tail.of_table(distances[counts > 0], counts[counts > 0])

    def scores(self, engine: Engine, codes: Floats, timeline: Timeline | None) -> tuple[Floats, np.ndarray]:
        """The log chance that a normal row is as far out, and whether the row shows anything to judge."""
        values, widths = self.schema.values(codes), self.habits.widths(self.schema, codes)
        rows, verdict, scores = self._judge(engine, values, widths, timeline)
        departures = self.schema.departures(values, *self._predictions(verdict), widths).sum(1)
        return scores - 0.5 * departures, self.schema.shown(rows.z) | (departures > 0)

    def contributions(self, engine: Engine, codes: Floats, timeline: Timeline | None) -> tuple[Floats]:
        return (self.schema.blame(self._explain(engine, codes, timeline)[0]),)

    def expected(self, engine: Engine, codes: Floats, timeline: Timeline | None) -> tuple[Floats]:
        """A category's indicators give each other away, so it is predicted with all of them hidden.

        A filter does that by itself, since the column's past must stay in view.
        """
        expected = self.schema.codes(self._explain(engine, codes, timeline)[1])
        if formulas := self.schema.formulas:  # from the parts that are shown
            derived = list(formulas.by_column)
            expected[:, derived] = formulas.computed(np.where(np.isnan(codes), expected, codes))[:, derived]
        for j in self.schema.categories if self.detector.independent else ():
            hidden = np.where(np.arange(codes.shape[1]) == j, np.nan, codes)
            expected[:, j] = self.schema.codes(self._explain(engine, hidden, timeline)[1])[:, j]
        return (np.where(self.schema.is_known, codes, expected),)

    def _judge(
        self, engine: Engine, values: Floats, widths: Floats | None, timeline: Timeline | None
    ) -> tuple[Rows, LeaveOneOut, Floats]:
        rows = Rows(self.schema.scaling.standardise(values), timeline, self.schema.standard_widths(widths))
        verdict = self.detector.judge(engine, rows)
        return rows, verdict, self.tail.log_chances(verdict)

    def _predictions(self, verdict: LeaveOneOut) -> tuple[Floats, Floats]:
        std = np.sqrt(self.tail.scale * verdict.variances)
        return self.schema.scaling.restore(verdict.expected), self.schema.scaling.restore_std(std)

    def _explain(self, engine: Engine, codes: Floats, timeline: Timeline | None) -> tuple[Floats, Floats]:
        """The blame and the expected value of each number and indicator."""
        scaling, values = self.schema.scaling, self.schema.values(codes)
        rows, verdict, scores = self._judge(
            engine, values, widths := self.habits.widths(self.schema, codes), timeline
        )
        self.detector.reconsider(engine, rows, verdict, scores < SUSPICIOUS)
        expected, std = self._predictions(verdict)
        departures = self.schema.departures(values, expected, std, widths)
        with np.errstate(all="ignore"):
            distances = np.minimum(np.abs(values - expected) / std, FARTHEST)
        blame = np.where(
            np.isin(scaling.source, [CONSTANT, DERIVED]), departures, np.nan_to_num(distances) ** 2
        )

        if verdict.blame is not None:
            judged = (scaling.source >= 0) & ~np.isnan(values) & ~scaling.wild(values)
            blame = np.where(judged, verdict.blame[:, np.maximum(scaling.source, 0)] / self.tail.scale, blame)
        for j, formula in self.schema.formulas.by_column.items() if self.schema.formulas else ():
            own, parts = self.schema.firsts[j], self.schema.firsts[list(formula.parts)]
            odd = np.flatnonzero(blame[:, parts].max(1) > ODD_PART)
            blame[odd, parts[blame[odd][:, parts].argmax(1)]] += blame[odd, own]
            blame[odd, own] = 0
        # When copies disagree, the one that the other columns contradict most takes the blame.
        places = np.arange(len(values))[:, None]
        for source in np.unique(scaling.source[scaling.copies]):
            group = np.flatnonzero(scaling.source == source)
            worst = group[blame[:, group].argmax(1)]
            blame[places[:, 0], worst] += departures[:, group].sum(1)
            best, next_best = group[np.argsort(distances[:, group], axis=1, kind="stable")].T[:2, :, None]
            witness = np.where(group == best, next_best, best)
            with np.errstate(over="ignore"):
                told = (values[places, witness] - scaling.centre[witness]) / scaling.scale[witness]
            usable = ~np.isnan(told) & ~scaling.wild(values)[places, witness]
            expected[:, group] = np.where(
                usable, scaling.centre[group] + scaling.scale[group] * told, expected[:, group]
            )
        return blame, expected
