"""Learns a filter from normal rows, and scores contiguous blocks of them that it was not fitted to."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.kalman import Errors, KalmanFilter
from nlfa.dynamics.learning import DynamicsLearner
from nlfa.dynamics.preparing import likelihoods_in_time, short_fit
from nlfa.dynamics.series import Series
from nlfa.learning.kinds import Candidates
from nlfa.learning.search.driver import Options
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring import calibration, history
from nlfa.monitoring.calibration import BLOCKS
from nlfa.monitoring.charts import Charts, state_chart
from nlfa.monitoring.streaming import RowMonitor
from nlfa.monitoring.tail import Tail
from nlfa.table.schema import Schema

SWEEPS, REFIT_SWEEPS = 5, 3  # of the whole fit; and for a refit to forget its block
# Nats per cell by which the model with factors must predict held-out rows better. Its hidden units have seen
# those rows, and it raises more false alarms when a process wanders past its training range.
CLEAR_GAIN = 0.15
# A process keeps returning if its blocks differ by less than this share of the variance, in the mean over
# the columns and in nine of ten. Else new rows would often lie where no training row did.
RETURNING, FEWEST_RETURNING = (0.015, 0.05), 300


class _Trial:
    """A fit, and the errors of a refit on each block. `cost` is minus their log density, for each cell."""

    def __init__(self, learner: DynamicsLearner) -> None:
        engine, series = learner.engine, learner.smoother.series
        self.filter = KalmanFilter(learner.advance(SWEEPS).model)
        shown = np.flatnonzero(~np.isnan(series.z).all(1))
        bounds = [*shown[np.arange(BLOCKS) * len(shown) // BLOCKS], len(series)]
        self.held_out: list[Errors] = []
        for first, stop in pairwise(bounds):
            rest = learner.moved_to(series.excerpt([(0, first), (stop, len(series))])).advance(REFIT_SWEEPS)
            self.held_out += KalmanFilter(rest.model).over(engine, series.excerpt([(first, stop)]))
        errors = Errors.joined(self.held_out)
        found = np.array([errors.distances, errors.seen.sum(1), errors.volumes])
        distances, counts, volumes = found[:, found[1] > 0]
        self.cost = (Tail.of(distances, counts).cost(distances, counts) + volumes.mean() / 2) / counts.mean()


class Fitted(NamedTuple):
    filter: KalmanFilter
    charts: Charts
    alone: RowMonitor | None  # for the state chart
    held_out: Floats  # each row's score under a model that was fitted without its block


def fit(
    engine: Engine,
    series: Series,
    schema: Schema,
    cycles: Cycles,
    n_factors: int | None,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> Fitted:
    """Rows that lie far from all others are left out.

    The dynamics are linear, and a column that may be a random walk is taken to be one. Without `n_factors`,
    the held-out rows decide whether there are any.
    """
    say("Learning the dynamics")
    shown = np.flatnonzero(schema.shown(series.z))
    survey, far = history.surveyed(engine, schema, series.z[shown]), np.zeros(series.z.shape, bool)
    far[shown[survey.far], : schema.D] = True
    series, shown = series.without(far), shown[~survey.far]
    likelihoods = likelihoods_in_time(series, Candidates.of(series.z, schema.model_kinds))
    inverter = short_fit(engine, series.z, likelihoods, schema.U, n_factors, rng) if n_factors != 0 else None
    inverters = [inverter] if n_factors or not inverter else [None, inverter]
    learners = [
        DynamicsLearner(
            engine,
            series,
            cycles,
            each.net.likelihoods if each else likelihoods,
            each,
            stream,
            random_walks=True,
            U=schema.U,
        )
        for each, stream in zip(inverters, rng.spawn(len(inverters)), strict=True)
    ]
    say("Setting the limit")
    trials = engine.map(_Trial, learners)
    best = trials[-1] if trials[-1].cost < trials[0].cost - CLEAR_GAIN else trials[0]
    alone = states = None
    if _keeps_returning(series.z[shown, : schema.D]):
        options = Options(n_factors or None, "gaussian", "auto", schema.model_kinds)
        alone = calibration.calibrate(
            engine, schema, series.z[shown], survey.at(~survey.far), options, rng, say
        )[0]
        states, alone = state_chart(alone.held_out, 1.0), replace(alone, held_out=np.empty(0), memory=None)
    return Fitted(best.filter, (found := Charts.of(best.held_out, states))[0], alone, found[1])


def _keeps_returning(z: Floats) -> bool:
    if len(z) < FEWEST_RETURNING:
        return False
    cells = pd.DataFrame(z)
    shares = (cells.groupby(np.arange(len(z)) * BLOCKS // len(z)).mean().var(ddof=0) / cells.var()).dropna()
    return bool(shares.mean() < RETURNING[0] and shares.quantile(0.9) < RETURNING[1])
