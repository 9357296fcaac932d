"""Learns a detector from normal rows, and scores contiguous blocks of them that it was not fitted to.

Neighbouring rows of a process are alike, so rows held out at random would look too familiar.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nlfa.inference import rows as inference
from nlfa.inference.rows import Inverter
from nlfa.inference.surprise import Detector
from nlfa.learning import fitting
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search.driver import Options, SearchResult
from nlfa.learning.streaming import Learner, RunningStatistics
from nlfa.learning.structure import VariationalState
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents
from nlfa.monitoring.faults import FaultFinder, find_faults, screened, sound
from nlfa.monitoring.streaming import LEAST_NOISE_SHARE, RowMonitor
from nlfa.monitoring.tail import Tail
from nlfa.table import passes
from nlfa.table.sources import LocalCallback, Parts, Sample

BLOCKS = 5
FITTED_ROWS = 5000  # settle the structure; further rows adapt the weights
REFIT_SWEEPS = 30  # for the network to forget a block; the output layer forgets it in the first
WIDE_REFIT_SWEEPS = 6  # in a wide table, that layer holds nearly all the weights
FAULT_ROUNDS = 2  # several faults in one column can hide a further one, until they are left out
LINEAR_SWEEPS = 100  # the search leaves the linear model unfinished when it is far behind
# Nats per cell by which a network must beat the linear model. Its refits start from weights that saw the
# block, and it raises more false alarms when a process wanders a little past its training range.
# Slight warps must gain as much: faults lie beyond their last knots, where their slopes are a guess.
CLEAR_GAIN = 0.05
FULLEST = 0.9  # of the training rows, ranked by their cells; a limit for fuller rows was never measured
KEPT_SHARES = 0.7, 0.35  # of the cells, when held-out rows are scored again with holes made in them


class _Candidate:
    """A fit, with a refit for each block. `cost` is minus the mean log density of the held-out rows."""

    def __init__(
        self, context: FitSettings, table: Parts, run: Optimiser, z: Floats, blocks: Indices
    ) -> None:
        self.engine, self.table, self.run = context.engine, table, run
        self.whole = replace(Inverter.of(run.point), net=run.net.without_strays())
        self.least_noise = LEAST_NOISE_SHARE / run.net.noise.precision
        settings = context.tol, context.max_iter, context.fewest_factors, LocalCallback(context.on_sweep)
        parts = self.engine.map(
            lambda rows: self.whole.infer(self.engine, z[rows])[0], inference.chunks(run.net, len(z))
        )
        latents = Latents.joined(parts)
        rests = [(z[blocks != k], latents.rows(np.flatnonzero(blocks != k))) for k in range(BLOCKS)]
        job = partial(_refit, settings, self.whole.net, self.least_noise)
        self.learners, self.refits = zip(*table.share(self.engine, job, rests), strict=True)
        measured = self.measure(z, blocks)
        self.sample, self.cost = tuple(measured[:2]), _cost(*measured)

    def measure(self, z: Floats, blocks: Indices) -> Floats:
        """`Detector.measure`, each row by the refit that has not seen its block."""
        jobs = [(refit, z[blocks == k]) for k, refit in enumerate(self.refits)]
        return np.concatenate(self.table.share(self.engine, _measured, jobs), axis=1)

    def learner(self, z: Floats) -> Learner:
        """The whole fit, ready to go on from its rows z."""
        if self.whole.net.likelihoods == self.run.net.likelihoods:
            return Learner(self.whole, RunningStatistics.of(self.run))
        return Learner.after(self.engine, self.whole, z)

    def catch_up(self, z: Floats, blocks: Indices, fitted: Indices, further: Indices) -> None:
        """Teaches each refit the `further` rows of z outside its block, and measures all rows."""
        jobs = [
            (learner, *(z[rows[blocks[rows] != k]] for rows in (fitted, further)), z[blocks == k])
            for k, learner in enumerate(self.learners)
        ]
        found = self.table.share(self.engine, partial(_caught_up, self.least_noise), jobs)
        self.refits, parts = zip(*found, strict=True)
        self.sample = tuple(np.concatenate(parts, axis=1)[:2])


def _cost(distances: Floats, counts: Floats, volumes: Floats) -> float:
    return float(Tail.of(distances, counts).cost(distances, counts) + volumes.mean() / 2)


def _refit(
    settings: tuple, net: Network, least_noise: Floats, engine: Engine, rows: tuple[Floats, Latents]
) -> tuple[Learner, Detector]:
    """The same structure, carried on from the whole fit with only these rows."""
    z, latents = rows
    cells = engine.refreshed(net, Cells.of(net, z), latents)
    run = Optimiser(FitSettings(engine, *settings), cells, VariationalState.at_rest(net, latents))
    learner = Learner.of(run.advance(WIDE_REFIT_SWEEPS if net.wide else REFIT_SWEEPS, 0.0 if net.Q else None))
    return learner, Detector.of(engine, learner.inverter, z, least_noise)


def _chosen(
    context: FitSettings, table: Parts, found: SearchResult, z: Floats, blocks: Indices
) -> _Candidate:
    """The network if it is clearly the better on held-out rows, and else the linear model."""
    linear = found.linear
    if not linear.converged:
        linear = Optimiser(context, linear.data, linear.point).advance(LINEAR_SWEEPS)
    if not found.best.net.Q:
        return _Candidate(context, table, linear, z, blocks)
    network = _Candidate(context, table, found.best, z, blocks)
    bar = network.cost + CLEAR_GAIN * network.sample[1].mean()
    whole = replace(Inverter.of(linear.point), net=linear.net.without_strays())
    detector = Detector.of(context.engine, whole, z, LEAST_NOISE_SHARE / linear.net.noise.precision)
    if _cost(*detector.measure(context.engine, z)) > bar:
        return network  # the linear model does no better on new rows than on its own
    rival = _Candidate(context, table, linear, z, blocks)
    return network if rival.cost > bar else rival


def _measured(engine: Engine, job: tuple[Detector, Floats]) -> Floats:
    return job[0].measure(engine, job[1])


def _caught_up(least_noise: Floats, engine: Engine, job: tuple) -> tuple[Detector, Floats]:
    learner, fitted, further, own = job
    detector = Detector.of(engine, learner.continued(engine, further).inverter, fitted, least_noise)
    return detector, detector.measure(engine, own)


def calibrate(
    context: FitSettings,
    table: Parts,
    sample: Sample,
    options: Options,
    rng: np.random.Generator,
    say: Callable[..., None],
) -> tuple[RowMonitor, Indices]:
    """Learns from the whole table, and places the limit by its `sample`. Rows are in their order in time.

    Also returns the table's row and column of each cell that was left out.
    """
    options, z, schema = replace(options, slight_gain=CLEAR_GAIN), sample.z, sample.schema
    chosen = np.sort(rng.permutation(len(z))[:FITTED_ROWS])
    found = fitting.fit(context, z[chosen], options, rng)
    finder, faults = FaultFinder.of(found.best, z), np.empty((0, 2), np.intp)
    for _ in range(FAULT_ROUNDS):
        if not len(more := find_faults(context.engine, FaultFinder.of(found.best, z), z)):
            break
        z, faults = z.copy(), np.vstack([faults, more])
        z[*more.T] = np.nan
        found = fitting.fit(context, z[chosen], options, rng)
    all_blocks = np.arange(len(z)) * BLOCKS // len(z)
    rows, blocks = z[chosen], all_blocks[chosen]
    context = replace(context, on_sweep=lambda _: say("Setting the limit"))
    best = _chosen(context, table, found, rows, blocks)

    whole, wild = best.learner(rows), sample.wild
    if len(rows) < len(z) or len(sample.codes) < table.n_rows:
        seed, screen = int(rng.integers(2**63)), partial(screened, finder, best.whole)
        on_rows = partial(say, "Refining on all rows")
        (whole,), wild = passes.taught(context.engine, table, schema, [whole], seed, screen, on_rows)
        say("Setting the limit")
        best.least_noise = LEAST_NOISE_SHARE / whole.inverter.net.noise.precision
        further = rng.permutation(np.setdiff1d(np.arange(len(z)), chosen))
        best.catch_up(z, all_blocks, chosen, further[sound(context.engine, best.whole, z[further])])

    samples = [best.sample]
    cells = rows[:, : best.run.net.D]
    for share in KEPT_SHARES:
        holey, draws = rows.copy(), np.where(np.isnan(cells), np.inf, rng.random(cells.shape))
        holey[:, : best.run.net.D][draws > np.maximum(draws.min(1, keepdims=True), share)] = np.nan
        samples.append(tuple(best.measure(holey, blocks)[:2]))
    tail = replace(Tail.of(*samples[0]), most_cells=float(np.quantile(samples[0][1], FULLEST)))
    tail = tail.stretched(samples)
    detector = Detector.of(context.engine, whole.inverter, rows, best.least_noise)
    places = np.column_stack([sample.positions[faults[:, 0]], schema.model_owners[faults[:, 1]]])
    wild = np.unique(np.vstack([wild, places]), axis=0)
    return RowMonitor(
        schema, detector, tail, tail.scores(*samples[0]), whole.memory, finder, z[:0].copy()
    ), wild
