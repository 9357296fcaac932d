"""A monitor that goes on learning. It scores new rows before it learns from them, to place its limit."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.inference.surprise import NOISE_ROWS, Detector
from nlfa.learning.streaming import FORGETTING, Learner, RunningStatistics
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring.blame import Surprise
from nlfa.monitoring.calibration import LEAST_NOISE_SHARE, MOST_ROWS
from nlfa.monitoring.faults import Sentry, sound, without_faults


@dataclass(frozen=True)
class MonitorStream:
    """What a monitor keeps in order to go on learning."""

    memory: RunningStatistics
    sentry: Sentry | None
    recent: Floats  # standardised rows that the noise covariance has yet to learn from

    def continued(
        self, engine: Engine, surprise: Surprise, held_out: Floats, z: Floats
    ) -> tuple["MonitorStream", Surprise, Floats]:
        """All three after these standardised rows, none of them blank."""
        z, detector = without_faults(engine, self.sentry, z), surprise.detector
        scores = surprise.tail.scores(*detector.measure(engine, z)[:2])
        z = z[sound(engine, detector.inverter, z)]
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
        return (
            MonitorStream(learner.memory, self.sentry, recent),
            replace(surprise, detector=Detector(learner.inverter, noise)),
            np.append(held_out, scores)[-MOST_ROWS:],
        )
