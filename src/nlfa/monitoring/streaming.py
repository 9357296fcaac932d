"""A monitor that goes on learning. It scores new rows before it learns from them, to place its limit."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.inference.surprise import NOISE_ROWS, Detector
from nlfa.learning.streaming import FORGETTING, Learner, RunningStatistics
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring.gauge import Gauge
from nlfa.monitoring.screening import LEAST_NOISE_SHARE, sound
from nlfa.monitoring.tail import Tail
from nlfa.table.schema import Schema

MOST_ROWS = 50_000  # scored for the limit; so many place one of 0.1% to within a seventh of that rate


@dataclass(frozen=True)
class RowMonitor:
    """A monitor of rows that stand alone."""

    schema: Schema
    detector: Detector
    tail: Gauge | Tail  # formats 1 and 2 have the row's tail alone
    held_out: Floats  # each row's score under a model that had not seen it
    memory: RunningStatistics | None  # None in a file that was saved without
    recent: Floats  # standardised rows that the noise covariance has yet to learn from

    @property
    def holds_rows(self) -> bool:
        return len(self.recent) > 0

    def without_rows(self) -> "RowMonitor":
        return replace(self, recent=self.recent[:0])

    def continued(self, engine: Engine, z: Floats, whole_tail: bool = True) -> "RowMonitor":
        """After these standardised rows. If they lack the `whole_tail`, they do not move the limit."""
        assert self.memory
        if not len(z := z[self.schema.shown(z)]):
            return self
        detector, learned = self.detector, sound(engine, self.detector.inverter, z)
        held_out = self.held_out
        if whole_tail:
            scores = self.tail.log_chances(detector.measure(engine, z)[0])
            held_out = np.append(held_out, np.where(learned, scores, -np.inf))[-MOST_ROWS:]
        z = z[learned]
        learner = Learner(detector.inverter, self.memory).continued(engine, z)
        noise, recent = detector.noise, np.vstack([self.recent, z])
        if len(recent) >= (NOISE_ROWS if noise.ndim == 2 else 1):
            least = LEAST_NOISE_SHARE / learner.inverter.net.noise.precision
            fresh = Detector.of(engine, learner.inverter, recent, least).noise
            kept = max(1 - len(recent) / learner.memory.seen, 0) ** FORGETTING
            if noise.ndim == 1:
                noise = fresh.diagonal().copy() if fresh.ndim == 2 else fresh
            else:
                noise = kept * noise + (1 - kept) * (fresh if fresh.ndim == 2 else np.diag(fresh))
            recent = recent[:0].copy()
        detector = replace(detector, inverter=learner.inverter, noise=noise)
        return replace(self, detector=detector, held_out=held_out, memory=learner.memory, recent=recent)
