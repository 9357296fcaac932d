"""Learns a detector from normal rows, and scores contiguous blocks of them that it was not fitted to.

Neighbouring rows of a process are alike, so rows held out at random would look too familiar.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nlfa.inference.interface import LeaveOneOut
from nlfa.inference.rows import Inverter
from nlfa.inference.surprise import Detector
from nlfa.learning.optimiser import FitSettings, Optimiser, Sweep
from nlfa.learning.search.driver import Options
from nlfa.learning.streaming import Learner, RunningStatistics
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents
from nlfa.monitoring import gauge, screening, tail
from nlfa.monitoring.gauge import Gauge
from nlfa.monitoring.history import Survey
from nlfa.monitoring.screening import LEAST_NOISE_SHARE, sound
from nlfa.monitoring.streaming import RowMonitor
from nlfa.monitoring.tail import Tail
from nlfa.table import passes
from nlfa.table.schema import Schema
from nlfa.table.sources import LocalCallback, Parts, Whole

TOL, MAX_ITER = 4e-4, 2000
BLOCKS = 5
FITTED_ROWS = 5000  # settle the structure; further rows adapt the weights
# Nats per cell. A network must beat the plain linear model by so much on held-out rows: its refits start from
# weights that saw the block, and it raises more false alarms when a process wanders past its training range.
# Clusters may lose by as much, since they alone know that a gap is empty.
CLEAR_GAIN = 0.05
FULLEST = 0.9  # of the training rows, ranked by their cells; a limit for fuller rows was never measured
KEPT_SHARES = 0.7, 0.35  # of the cells, when held-out rows are scored again with holes made in them
HOLEY_ROWS = 750  # so many are enough for that
# The refits keep the structure that the fitted rows chose, and the gauge has seen their scores. Without
# this, new rows of real tables raise about a fifth more alarms than was asked for.
OPTIMISM = 1.05
FALSE_SHARE = 0.02  # of the rows that do not count for the limit, so many may be normal


class LeftOut(NamedTuple):
    """What a monitor has not learned from."""

    cells: Indices  # (cells, 2): the row and the column of z
    rows: Indices
    wild: Indices | None  # if a pass was made over the table: the row and the user's column there


class _Candidate:
    """A fit, with a refit for each block. `cost` is minus the mean log density of the held-out rows."""

    def __init__(
        self, context: FitSettings, table: Parts, run: Optimiser, z: Floats, blocks: Indices
    ) -> None:
        self.engine, self.table, self.run = context.engine, table, run
        self.whole = Inverter.of(run.point)
        self.least_noise = LEAST_NOISE_SHARE / run.net.noise.precision
        settings = context.tol, context.max_iter, context.fewest_factors, LocalCallback(context.on_sweep)
        own = np.array_equal(run.data.recorded, z, equal_nan=True)
        self.latents = latents = run.point.latents if own else screening.inferred(self.engine, self.whole, z)
        rests = [(z[blocks != k], latents.rows(np.flatnonzero(blocks != k))) for k in range(BLOCKS)]
        job = partial(_refit, settings, run.net, self.least_noise)
        self.learners, self.refits = zip(*table.share(self.engine, job, rests), strict=True)
        self.verdict, volumes = self.measure(z, blocks)
        self.cost = _cost(self.verdict, volumes)

    def measure(self, z: Floats, blocks: Indices) -> tuple[LeaveOneOut, Floats]:
        """`Detector.measure`, each row by the refit that has not seen its block."""
        jobs, back = self._jobs(z, blocks)
        verdicts, volumes = zip(*self.table.share(self.engine, _measured, jobs), strict=True)
        return LeaveOneOut.joined(verdicts, back), np.concatenate(volumes)[back]

    def scores(self, scale: Gauge, z: Floats, blocks: Indices) -> Floats:
        jobs, back = self._jobs(z, blocks)
        return np.concatenate([np.empty(0), *self.table.share(self.engine, partial(_scored, scale), jobs)])[
            back
        ]

    def _jobs(self, z: Floats, blocks: Indices) -> tuple[list[tuple[Detector, Floats]], Indices]:
        """Each refit with its block, and what puts their rows back in order."""
        jobs = [(refit, z[blocks == k]) for k, refit in enumerate(self.refits) if (blocks == k).any()]
        return jobs, np.argsort(np.argsort(blocks, kind="stable"))

    def catch_up(self, fitted: Floats, blocks: Indices, further: Floats, further_blocks: Indices) -> None:
        """Teaches each refit the `further` rows outside its block."""
        jobs = [
            (learner, fitted[blocks != k], further[further_blocks != k])
            for k, learner in enumerate(self.learners)
        ]
        self.refits = tuple(self.table.share(self.engine, partial(_caught_up, self.least_noise), jobs))
        self.verdict = self.measure(fitted, blocks)[0]


def _blocks(modes: Indices) -> Indices:
    """Each mode is cut by itself, so that every refit knows it."""
    blocks = np.empty(len(modes), np.intp)
    for mode, count in enumerate(np.bincount(modes)):
        blocks[modes == mode] = np.arange(count) * BLOCKS // max(count, 1)
    return blocks


def _cost(verdict: LeaveOneOut, volumes: Floats) -> float:
    return float(Tail.of(*verdict[:2]).cost(*verdict[:2]) + volumes.mean() / 2)


def _refit(
    settings: tuple, net: Network, least_noise: Floats, engine: Engine, rows: tuple[Floats, Latents]
) -> tuple[Learner, Detector]:
    run = screening.refitted(FitSettings(engine, *settings), net, *rows)
    return Learner.of(run), screening.of_run(engine, run, rows[0], least_noise)


def _chosen(
    context: FitSettings, table: Parts, found: screening.Screened, z: Floats, blocks: Indices, forced: bool
) -> _Candidate:
    """The best fit, unless the plain linear one does about as well on held-out rows."""
    best, linear = _Candidate(context, table, found.best, z, blocks), found.linear
    if linear is found.best or (forced and linear.net.prior.isotropic):
        return best
    bar = best.cost + CLEAR_GAIN * best.verdict.counts.mean() * (1 if found.best.net.Q else -1)
    engine = context.engine
    if _cost(*screening.of_run(engine, linear, z).measure(engine, z)) > bar:
        return best  # the linear model does no better on new rows than on its own
    linear = screening.refitted(
        context, linear.net, z, screening.inferred(engine, Inverter.of(linear.point), z)
    )
    rival = _Candidate(context, table, linear, z, blocks)
    return best if rival.cost > bar else rival


def _measured(engine: Engine, job: tuple[Detector, Floats]) -> tuple[LeaveOneOut, Floats]:
    return job[0].measure(engine, job[1])


def _scored(scale: Gauge, engine: Engine, job: tuple[Detector, Floats]) -> Floats:
    detector, z = job
    return np.concatenate(
        [scale.log_chances(detector.measure(engine, z[own])[0]) for own in detector.chunks(len(z))]
    )


def _caught_up(least_noise: Floats, engine: Engine, job: tuple) -> Detector:
    learner, fitted, further = job
    return Detector.of(engine, learner.continued(engine, further).inverter, fitted, least_noise).rough


def _gauge(best: _Candidate, z: Floats, blocks: Indices, rng: np.random.Generator) -> Gauge:
    """From the held-out rows, as they are and with holes made in them."""
    usual = ~tail.beyond_any_tail(gauge.distances(best.verdict), best.verdict.counts, FALSE_SHARE)
    verdict, z, blocks = LeaveOneOut.joined([best.verdict], usual), z[usual], blocks[usual]
    D, samples, step = best.run.net.D, [verdict], -(-len(z) // HOLEY_ROWS)
    for share in KEPT_SHARES:
        holey = z[::step].copy()
        draws = np.where(np.isnan(holey[:, :D]), np.inf, rng.random((len(holey), D)))
        holey[:, :D][draws > np.maximum(draws.min(1, keepdims=True), share)] = np.nan
        samples.append(best.measure(holey, blocks[::step])[0])
    rows = Tail.of(gauge.distances(verdict), verdict.counts)
    rows = replace(rows, most_cells=float(np.quantile(verdict.counts, FULLEST)))
    return Gauge.of(verdict, rows, bool(best.run.net.U)).stretched(samples)


def calibrate(
    engine: Engine, schema: Schema, z: Floats, survey: Survey, options: Options,
    rng: np.random.Generator, say: Callable[..., None], table: Parts | None = None, sampled: bool = False,
) -> tuple[RowMonitor, LeftOut]:  # fmt: skip
    """Learns from the rows z, in their order in time. They may be `sampled` from a `table`."""

    def show(sweep: Sweep) -> None:
        say(f"Learning: {sweep.n_components} factors, cost {sweep.cost:.3f}")

    context = FitSettings(engine, TOL, MAX_ITER, options.n_factors or 0, show)
    chosen = np.sort(rng.permutation(len(z))[:FITTED_ROWS])
    found = screening.fit(context, z[chosen], survey.at(chosen), replace(options, dense=True), rng)
    kept, all_blocks = schema.shown(found.z), _blocks(survey.modes)
    rows, blocks = found.z[kept], all_blocks[chosen[kept]]
    context = replace(context, on_sweep=lambda _: say("Setting the limit"))
    best = _chosen(context, table or Whole((), z), found, rows, blocks, options.prior == "mixture")

    whole, wild = Learner(best.whole, RunningStatistics.of(best.run)), None
    if table and (sampled or len(chosen) < len(z)):
        seed, screen = int(rng.integers(2**63)), partial(screening.only_sound, best.whole)
        on_rows = partial(say, "Refining on all rows")
        (whole,), wild = passes.taught(engine, table, schema, [whole], seed, screen, on_rows)
        say("Setting the limit")
        best.least_noise = LEAST_NOISE_SHARE / whole.inverter.net.noise.precision
        further = rng.permutation(np.setdiff1d(np.arange(len(z)), chosen))
        further = further[sound(engine, best.whole, z[further])]
        best.catch_up(rows, blocks, z[further], all_blocks[further])

    scale, scores = _gauge(best, rows, blocks, rng), np.full(len(z), np.nan)
    hidden = np.isnan(found.z) & ~np.isnan(z[chosen])
    scores[chosen[kept]] = np.where(hidden[kept].any(1), np.nan, scale.log_chances(best.verdict))
    rest = np.isnan(scores)
    scores[rest] = best.scores(scale, z[rest], all_blocks[rest])
    scores[faulty := tail.abnormal(scores, FALSE_SHARE)] = -np.inf
    scores[chosen] *= OPTIMISM

    places, columns = np.nonzero(hidden & (kept & faulty[chosen])[:, None])
    left_out = LeftOut(np.column_stack([chosen[places], columns]), chosen[~kept], wild)
    detector = Detector.of(
        engine, whole.inverter, rows, best.least_noise, best.latents if whole.inverter is best.whole else None
    )
    return RowMonitor(schema, detector, scale, scores, whole.memory, z[:0].copy()), left_out
