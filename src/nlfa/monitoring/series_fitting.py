"""Learns a filter from normal rows, and scores contiguous blocks of them that it was not fitted to."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.guesses import hidden_values
from nlfa.dynamics.kalman import Errors, KalmanFilter
from nlfa.dynamics.learning import DynamicsLearner
from nlfa.dynamics.preparing import short_fit
from nlfa.dynamics.series import Series, interpolated
from nlfa.learning.kinds import Candidates
from nlfa.learning.marginals import Marginal
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood, Real
from nlfa.model.packed import Floats
from nlfa.monitoring.calibration import BLOCKS
from nlfa.monitoring.charts import Charts
from nlfa.monitoring.tail import Tail
from nlfa.table.schema import Schema

SWEEPS, REFIT_SWEEPS = 5, 3  # of the whole fit; and for a refit to forget its block
# Nats per cell by which the model with factors must predict held-out rows better. Its hidden units have seen
# those rows, and it raises more false alarms when a process wanders past its training range.
CLEAR_GAIN = 0.15
WARP_GAIN = (
    0.1  # nats per cell, likewise for a warp: faults lie beyond its last knots, where its slope is a guess
)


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


def fit(
    engine: Engine,
    series: Series,
    schema: Schema,
    cycles: Cycles,
    n_factors: int | None,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> tuple[KalmanFilter, Charts, Floats]:
    """Also returns each row's score under a model that was fitted without its block.

    The dynamics are linear, and a column that may be a random walk is taken to be one. Without `n_factors`,
    the held-out rows decide whether there are any.
    """
    say("Learning the dynamics")
    likelihoods = _likelihoods(series, Candidates.of(series.z, schema.model_kinds))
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
    return best.filter, *Charts.of(best.held_out)


def _likelihoods(series: Series, candidates: Candidates) -> tuple[Likelihood, ...]:
    """With the warps under which the rows clearly follow better from their past and from each other."""

    def cost(likelihoods: tuple[Likelihood, ...], warps: list[Real], columns: Any) -> float:
        y = interpolated(hidden_values(series.z, likelihoods)[0][:, columns])[series.rows]
        past = np.column_stack([np.ones(len(y) - 1), y[:-1]])
        errors = y[1:] - past @ np.linalg.lstsq(past, y[1:])[0]
        volume = np.linalg.slogdet(errors.T @ errors + 1e-9 * np.eye(y.shape[1]))[1] / 2
        cells = [(each, series.z[:, each.columns]) for each in warps]
        return volume - sum(each.log_jacobian(x[~np.isnan(x)]).mean() for each, x in cells)

    def gain(reals: list[Marginal], columns: Any) -> float:
        straight, scored = [real.straight for real in reals], [real.scored for real in reals]
        return (cost(tuple(straight), straight, columns) - cost(tuple(scored), scored, columns)) / len(reals)

    bent = [
        real
        for real in candidates.reals
        if real.gain > WARP_GAIN and gain([real], real.scored.columns) > WARP_GAIN
    ]
    kept = (
        {int(real.scored.columns[0]): real.scored for real in bent}
        if bent and gain(bent, slice(None)) > WARP_GAIN
        else {}
    )
    return tuple(({int(each.columns[0]): each for each in candidates.warped(np.inf)} | kept).values())
