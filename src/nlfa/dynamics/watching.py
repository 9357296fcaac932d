"""Learns a `Watch` from normal rows, and scores contiguous blocks of them that it was not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nlfa.dynamics.charts import Charts
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.kalman import Errors, KalmanFilter
from nlfa.dynamics.learning import Learner
from nlfa.dynamics.preparing import short_fit
from nlfa.dynamics.series import LEAD, Series
from nlfa.inference.rows import Inverter
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring.tail import Tail

BLOCKS = 5
SWEEPS, REFIT_SWEEPS = 5, 3  # of the whole fit; and for a refit to forget its block
# Nats per cell by which the model with factors must predict held-out rows better. Its hidden units have seen
# those rows, and it raises more false alarms when a process wanders past its training range.
CLEAR_GAIN = 0.15


@dataclass(frozen=True)
class Watch:
    filter: KalmanFilter
    charts: Charts
    held_out: Floats  # each row's score under a model that was fitted without its block


class _Candidate:
    """A fit, and the errors of a refit on each block. `cost` is minus their log density, for each cell."""

    def __init__(self, learner: Learner) -> None:
        engine, series = learner.engine, learner.smoother.series
        self.filter = KalmanFilter(learner.advance(SWEEPS).model)
        shown = np.flatnonzero(~np.isnan(series.z).all(1))
        bounds = [*shown[np.arange(BLOCKS) * len(shown) // BLOCKS], len(series)]
        self.held_out: list[tuple[Errors, np.ndarray]] = []
        for first, stop in pairwise(bounds):
            rest = learner.moved_to(series.excerpt([(0, first), (stop, len(series))]))
            refit, block = KalmanFilter(rest.advance(REFIT_SWEEPS).model), series.excerpt([(first, stop)])
            for stretch in block.stretches:
                z, times = block.z[stretch][LEAD:], block.times[stretch][LEAD:]
                self.held_out.append((refit.run(engine, z, times, refit.first_belief())[0], refit.judged(z)))
        found = np.hstack([[e.distances, seen.sum(1), e.volumes] for e, seen in self.held_out])
        distances, counts, volumes = found[:, found[1] > 0]
        self.cost = (Tail.of(distances, counts).cost(distances, counts) + volumes.mean() / 2) / counts.mean()


def fit(
    engine: Engine,
    series: Series,
    U: int,
    cycles: Cycles,
    most_factors: int | None,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> Watch:
    """The dynamics are linear, and a column that may be a random walk is taken to be one."""
    say("Learning the dynamics")
    inverters: list[Inverter | None] = [None]
    if most_factors != 0 and (inverter := short_fit(engine, series.z, (), U, most_factors, rng)):
        inverters.append(inverter)
    learners = [
        Learner(engine, series, cycles, (), each, stream, random_walks=True, U=U)
        for each, stream in zip(inverters, rng.spawn(len(inverters)), strict=True)
    ]
    say("Setting the limit")
    candidates = engine.map(_Candidate, learners)
    best = candidates[-1] if candidates[-1].cost < candidates[0].cost - CLEAR_GAIN else candidates[0]
    return Watch(best.filter, *Charts.of(best.held_out))
