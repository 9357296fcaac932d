"""Learns a detector from normal rows, and scores contiguous blocks of them that it was not fitted to.

Neighbouring rows of a process are alike, so rows held out at random would look too familiar.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nlfa.learning import fitting, inference
from nlfa.learning.inference import Inverter
from nlfa.learning.optimiser import Context, Run
from nlfa.learning.search import Options
from nlfa.learning.structure import Point
from nlfa.model.packed import Floats
from nlfa.model.rows import Data, Latents
from nlfa.monitoring.detector import Detector
from nlfa.monitoring.tail import Tail

BLOCKS = 5
FITTED_ROWS = 5000  # more rows sharpen the detector little; they still help to place the limit
REFIT_SWEEPS = 40  # for the network to forget a block; the output layer forgets it in the first
# A refit's noise variance is at least this share of the whole fit's. Else a column that moves in only
# one block would put that block at an absurd distance, and the limit with it.
LEAST_NOISE_SHARE = 0.5


@dataclass(frozen=True)
class Calibrated:
    detector: Detector
    tail: Tail
    held_out: Floats  # each row's score under a model that was fitted without its block


def calibrate(
    context: Context, z: Floats, rng: np.random.Generator, on_block: Callable[[int], None]
) -> Calibrated:
    """`z` are standardised rows in their order in time, none of them empty."""
    engine, blocks = context.engine, np.arange(len(z)) * BLOCKS // len(z)
    fitted = np.sort(rng.permutation(len(z))[:FITTED_ROWS])
    inverter = Inverter.of(fitting.fit(context, z[fitted], Options(), rng).best.point)
    least_noise = LEAST_NOISE_SHARE / inverter.net.noise.precision
    quiet = replace(context, on_sweep=lambda _: None)

    def held_out_distances(block: int) -> Floats:
        on_block(block)
        rest, held = z[fitted[blocks[fitted] != block]], z[blocks == block]
        detector = Detector.of(engine, _refitted(quiet, inverter, rest), rest, least_noise)
        return np.concatenate(
            [detector.judge(engine, held[rows]).distances for rows in detector.chunks(len(held))]
        )

    distances = np.concatenate(engine.map(held_out_distances, np.unique(blocks)))
    counts = (~np.isnan(z)).sum(1)
    tail = Tail.of(distances, counts)
    detector = Detector.of(engine, inverter, z[fitted], least_noise)
    return Calibrated(detector, tail, tail.scores(distances, counts))


def _refitted(context: Context, whole: Inverter, z: Floats) -> Inverter:
    """The same structure, carried on from the whole fit with only these rows."""
    parts = [whole.infer(context.engine, z[rows])[0] for rows in inference.chunks(whole.net, len(z))]
    run = Run(context, Data(z), Point.at_rest(whole.net, Latents.joined(parts)))
    return Inverter.of(run.advance(REFIT_SWEEPS).point)
