"""Learns a detector from normal rows, and scores contiguous blocks of them that it was not fitted to.

Neighbouring rows of a process are alike, so rows held out at random would look too familiar.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nlfa.inference import rows as inference
from nlfa.inference.cells import recorded_moments
from nlfa.inference.rows import Inverter
from nlfa.inference.surprise import Detector
from nlfa.learning import fitting
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search.driver import Options
from nlfa.learning.structure import VariationalState
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents
from nlfa.monitoring.tail import Tail

BLOCKS = 5
FITTED_ROWS = 5000  # more rows sharpen the detector little; they still help to place the limit
REFIT_SWEEPS = 80  # for the network to forget a block; the output layer forgets it in the first
WIDE_REFIT_SWEEPS = 10  # in a wide table, that layer holds nearly all the weights
LINEAR_SWEEPS = 100  # the search leaves the linear model unfinished when it is far behind
# A refit's noise variance is at least this share of the whole fit's. Else a column that moves in only
# one block would put that block at an absurd distance, and the limit with it.
LEAST_NOISE_SHARE = 0.5
# Nats per cell by which a network must beat the linear model. Its refits start from weights that saw the
# block, and it raises more false alarms when a process wanders a little past its training range.
# Slight warps must gain as much: faults lie beyond their last knots, where their slopes are a guess.
CLEAR_GAIN = 0.05
# A stray cell is a fault, and no part of normal running, if it lies this many deviations of its noise and
# this many of its column from its prediction.
FAULT_NOISES, FAULT_SPREADS = 10.0, 2.0
FULLEST = 0.9  # of the training rows, ranked by their cells; a limit for fuller rows was never measured
KEPT_SHARES = 0.7, 0.35  # of the cells, when held-out rows are scored again with holes made in them


@dataclass(frozen=True)
class Calibrated:
    detector: Detector
    tail: Tail
    held_out: Floats  # each row's score under a model that was fitted without its block
    faults: Indices  # (cells, 2): the row and column of z of each cell that was left out as a fault


class _Candidate:
    """A fit, with a refit for each block. `cost` is minus the mean log density of the held-out rows."""

    def __init__(self, context: FitSettings, run: Optimiser, z: Floats, blocks: Indices) -> None:
        self.engine = context.engine
        self.whole = replace(Inverter.of(run.point), net=run.net.without_strays())
        self.least_noise = LEAST_NOISE_SHARE / run.net.noise.precision

        def without(block: int) -> Detector:
            rest = z[blocks != block]
            return Detector.of(self.engine, _refitted(context, self.whole, rest), rest, self.least_noise)

        self.refits = self.engine.map(without, range(BLOCKS))
        distances, counts, volumes = self.measure(z, blocks)
        self.sample = distances, counts
        self.cost = Tail.of(distances, counts).cost(distances, counts) + volumes.mean() / 2

    def measure(self, z: Floats, blocks: Indices) -> Floats:
        """`Detector.measure`, each row by the refit that has not seen its block."""
        parts = self.engine.map(lambda k: self.refits[k].measure(self.engine, z[blocks == k]), range(BLOCKS))
        return np.concatenate(parts, axis=1)


def calibrate(
    context: FitSettings, z: Floats, options: Options, rng: np.random.Generator, say: Callable[[str], None]
) -> Calibrated:
    """`z` are standardised rows in their order in time, none of them empty."""
    options = replace(options, slight_gain=CLEAR_GAIN)
    chosen = np.sort(rng.permutation(len(z))[:FITTED_ROWS])
    found = fitting.fit(context, z[chosen], options, rng)
    faults = _faults(context.engine, Inverter.of(found.best.point), z)
    if len(faults):
        z = z.copy()
        z[*faults.T] = np.nan
        found = fitting.fit(context, z[chosen], options, rng)
    all_blocks = np.arange(len(z)) * BLOCKS // len(z)
    rows, blocks = z[chosen], all_blocks[chosen]
    context = replace(context, on_sweep=lambda _: say("Setting the limit"))
    linear = Optimiser(context, found.linear.data, found.linear.point).advance(LINEAR_SWEEPS)
    best = _Candidate(context, linear, rows, blocks)
    if found.best.net.Q:
        network = _Candidate(context, found.best, rows, blocks)
        best = network if network.cost < best.cost - CLEAR_GAIN * best.sample[1].mean() else best

    samples = [best.sample if len(rows) == len(z) else tuple(best.measure(z, all_blocks)[:2])]
    cells = rows[:, : linear.net.D]
    for share in KEPT_SHARES:
        holey, draws = rows.copy(), np.where(np.isnan(cells), np.inf, rng.random(cells.shape))
        holey[:, : linear.net.D][draws > np.maximum(draws.min(1, keepdims=True), share)] = np.nan
        samples.append(tuple(best.measure(holey, blocks)[:2]))
    tail = replace(Tail.of(*samples[0]), most_cells=float(np.quantile(samples[0][1], FULLEST)))
    tail = tail.stretched(samples)
    detector = Detector.of(context.engine, best.whole, rows, best.least_noise)
    return Calibrated(detector, tail, tail.scores(*samples[0]), faults)


def _faults(engine: Engine, inverter: Inverter, z: Floats) -> Indices:
    """Gross stray cells. Left in, a few would raise the limit until no real fault reached it."""
    net, found = inverter.net, [np.empty((0, 2), np.intp)]
    if net.likelihoods == net.without_strays().likelihoods:
        return found[0]
    spreads = np.ptp(np.nanquantile(z[:, : net.D], [0.05, 0.95], axis=0), axis=0) / 3.3
    for rows in inference.chunks(net, len(z)):
        latents = inverter.infer(engine, z[rows])[0]
        outputs, x = engine.outputs(net, latents), z[rows, : net.D]
        weights = Cells(x, net.likelihoods).refreshed(net, outputs).weights
        mean, variance = recorded_moments(net, x, outputs, holes_only=False)
        gross = np.abs(x - mean) > np.maximum(FAULT_NOISES * np.sqrt(variance), FAULT_SPREADS * spreads)
        for likelihood in net.likelihoods:
            gross[:, likelihood.columns] &= likelihood.continuous(x[:, likelihood.columns])
        gross &= weights < 0.5
        gross &= (gross | np.isnan(x)).all(1, keepdims=True) == 0  # a row keeps some cell
        found.append(np.argwhere(gross) + np.array([rows.start, 0]))
    return np.vstack(found)


def _refitted(context: FitSettings, whole: Inverter, z: Floats) -> Inverter:
    """The same structure, carried on from the whole fit with only these rows."""
    parts = [whole.infer(context.engine, z[rows])[0] for rows in inference.chunks(whole.net, len(z))]
    latents = Latents.joined(parts)
    cells = context.engine.refreshed(whole.net, Cells.of(whole.net, z), latents)
    run = Optimiser(context, cells, VariationalState.at_rest(whole.net, latents))
    return Inverter.of(
        run.advance(WIDE_REFIT_SWEEPS if whole.net.wide else REFIT_SWEEPS, 0.0 if whole.net.Q else None).point
    )
