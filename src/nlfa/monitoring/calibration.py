"""Learns a detector from normal rows, and scores contiguous blocks of them that it was not fitted to.

Neighbouring rows of a process are alike, so rows held out at random would look too familiar.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nlfa.inference import rows as inference
from nlfa.inference.rows import Inverter
from nlfa.inference.surprise import Detector
from nlfa.learning import fitting
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search.driver import Options
from nlfa.learning.structure import VariationalState
from nlfa.model.cells import Cells
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents
from nlfa.monitoring.tail import Tail

BLOCKS = 5
FITTED_ROWS = 5000  # more rows sharpen the detector little; they still help to place the limit
REFIT_SWEEPS = 80  # for the network to forget a block; the output layer forgets it in the first
LINEAR_SWEEPS = 100  # the search leaves the linear model unfinished when it is far behind
# A refit's noise variance is at least this share of the whole fit's. Else a column that moves in only
# one block would put that block at an absurd distance, and the limit with it.
LEAST_NOISE_SHARE = 0.5
# Nats per cell by which a network must beat the linear model. Its refits start from weights that saw the
# block, and it raises more false alarms when a process wanders a little past its training range.
CLEAR_GAIN = 0.05
KEPT_SHARES = 0.7, 0.35  # of the cells, when held-out rows are scored again with holes made in them


@dataclass(frozen=True)
class Calibrated:
    detector: Detector
    tail: Tail
    held_out: Floats  # each row's score under a model that was fitted without its block


class _Candidate:
    """A fit, with a refit for each block. `cost` is minus the mean log density of the held-out rows."""

    def __init__(self, context: FitSettings, run: Optimiser, z: Floats, blocks: Indices) -> None:
        self.engine, self.whole = context.engine, Inverter.of(run.point)
        self.least_noise = LEAST_NOISE_SHARE / run.net.noise.precision

        def without(block: int) -> Detector:
            rest = z[blocks != block]
            return Detector.of(self.engine, _refitted(context, self.whole, rest), rest, self.least_noise)

        self.refits = self.engine.map(without, range(BLOCKS))
        distances, volumes = self.measure(z, blocks)
        self.sample = distances, _counts(z)
        self.cost = Tail.of(*self.sample).cost(*self.sample) + volumes.mean() / 2

    def measure(self, z: Floats, blocks: Indices) -> Floats:
        """`Detector.measure`, each row by the refit that has not seen its block."""
        parts = self.engine.map(lambda k: self.refits[k].measure(self.engine, z[blocks == k]), range(BLOCKS))
        return np.concatenate(parts, axis=1)


def calibrate(
    context: FitSettings, z: Floats, options: Options, rng: np.random.Generator, say: Callable[[str], None]
) -> Calibrated:
    """`z` are standardised rows in their order in time, none of them empty."""
    all_blocks = np.arange(len(z)) * BLOCKS // len(z)
    chosen = np.sort(rng.permutation(len(z))[:FITTED_ROWS])
    rows, blocks = z[chosen], all_blocks[chosen]
    found = fitting.fit(context, rows, options, rng)
    context = replace(context, on_sweep=lambda _: say("Setting the limit"))
    linear = Optimiser(context, found.linear.data, found.linear.point).advance(LINEAR_SWEEPS)
    best = _Candidate(context, linear, rows, blocks)
    if found.best.net.Q:
        network = _Candidate(context, found.best, rows, blocks)
        best = network if network.cost < best.cost - CLEAR_GAIN * _counts(rows).mean() else best

    samples = [best.sample if len(rows) == len(z) else (best.measure(z, all_blocks)[0], _counts(z))]
    for share in KEPT_SHARES:
        draws = np.where(np.isnan(rows), np.inf, rng.random(rows.shape))
        holey = np.where(draws <= np.maximum(draws.min(1, keepdims=True), share), rows, np.nan)
        samples.append((best.measure(holey, blocks)[0], _counts(holey)))
    tail = Tail.of(*samples[0]).stretched(samples)
    detector = Detector.of(context.engine, best.whole, rows, best.least_noise)
    return Calibrated(detector, tail, tail.scores(*samples[0]))


def _counts(z: Floats) -> Floats:
    return (~np.isnan(z)).sum(1)


def _refitted(context: FitSettings, whole: Inverter, z: Floats) -> Inverter:
    """The same structure, carried on from the whole fit with only these rows."""
    parts = [whole.infer(context.engine, z[rows])[0] for rows in inference.chunks(whole.net, len(z))]
    run = Optimiser(context, Cells(z), VariationalState.at_rest(whole.net, Latents.joined(parts)))
    return Inverter.of(run.advance(REFIT_SWEEPS, 0.0 if whole.net.Q else None).point)
