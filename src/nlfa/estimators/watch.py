"""A fitted monitor's answers, for one chunk of rows in the user's columns and units."""

from dataclasses import dataclass

import numpy as np

from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring.detector import Detector, LeaveOneOut
from nlfa.monitoring.tail import Tail
from nlfa.table.scaling import CONSTANT, FARTHEST, Scaling

SUSPICIOUS = np.log(0.1)  # a row with a lower score is worth the second look that blame needs


@dataclass(frozen=True)
class FittedMonitor:
    scaling: Scaling
    detector: Detector
    tail: Tail

    def check(self) -> None:
        if len(self.scaling.used) != self.detector.inverter.net.D:
            raise ValueError("the monitor's columns do not fit its model")

    def scores(self, engine: Engine, values: Floats) -> Floats:
        _, verdict, scores = self._judge(engine, values)
        return scores - 0.5 * self.scaling.departures(values, *self._predictions(verdict)).sum(1)

    def contributions(self, engine: Engine, values: Floats) -> Floats:
        return self._explain(engine, values)[0]

    def expected(self, engine: Engine, values: Floats) -> Floats:
        return self._explain(engine, values)[1]

    def _judge(self, engine: Engine, values: Floats) -> tuple[Floats, LeaveOneOut, Floats]:
        z = self.scaling.standardise(values)
        verdict = self.detector.judge(engine, z)
        return z, verdict, self.tail.scores(verdict.distances, (~np.isnan(z)).sum(1))

    def _predictions(self, verdict: LeaveOneOut) -> tuple[Floats, Floats]:
        std = np.sqrt(self.tail.scale * verdict.variances)
        return self.scaling.restore(verdict.expected), self.scaling.restore_std(std)

    def _explain(self, engine: Engine, values: Floats) -> tuple[Floats, Floats]:
        scaling = self.scaling
        z, verdict, scores = self._judge(engine, values)
        if self.detector.inverter.net.Q and (odd := scores < SUSPICIOUS).any():
            second = self.detector.reconsider(engine, z[odd], LeaveOneOut(*(part[odd] for part in verdict)))
            verdict.expected[odd], verdict.variances[odd] = second.expected, second.variances
        expected, std = self._predictions(verdict)
        departures = scaling.departures(values, expected, std)
        with np.errstate(all="ignore"):
            distances = np.minimum(np.abs(values - expected) / std, FARTHEST)
        blame = np.where(scaling.source == CONSTANT, departures, np.nan_to_num(distances) ** 2)

        # When copies disagree, the one that the other columns contradict most takes the blame.
        rows = np.arange(len(values))[:, None]
        for source in np.unique(scaling.source[scaling.copies]):
            group = np.flatnonzero(scaling.source == source)
            worst = group[blame[:, group].argmax(1)]
            blame[rows[:, 0], worst] += departures[:, group].sum(1)
            best, next_best = group[np.argsort(distances[:, group], axis=1, kind="stable")].T[:2, :, None]
            witness = np.where(group == best, next_best, best)
            with np.errstate(over="ignore"):
                told = (values[rows, witness] - scaling.centre[witness]) / scaling.scale[witness]
            usable = ~np.isnan(told) & ~scaling.wild(values)[rows, witness]
            expected[:, group] = np.where(
                usable, scaling.centre[group] + scaling.scale[group] * told, expected[:, group]
            )
        return blame, expected
