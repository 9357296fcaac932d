"""A quick search for a monitor, which needs the rows' density and has no use for their factors.

On most real tables, clusters on all the latents of a linear model predict new rows as well as the best
network does, in a tenth of the time. So a network is only grown if a short trial of one is far ahead.
"""

import numpy as np

from nlfa.learning import bends, mixture_starts
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search import moves, sketch, starts
from nlfa.learning.search.moves import cheapest
from nlfa.learning.search.settings import SETTINGS


def without_bends(
    firsts: list[Optimiser], n_factors: int | None, prior: str, rng: np.random.Generator
) -> tuple[Optimiser, Optimiser] | None:
    """The best linear run under a Gaussian prior, and the best of all. None if the full search is needed."""
    wides = firsts if n_factors else firsts[0].context.engine.map(moves.with_more_latents, firsts)
    wide = cheapest(*wides)
    if sketch.pays(wide) or not wide.net.K:
        return None
    best = plain = wide if n_factors else moves.with_fewer_factors(moves.roughly_settled(wide), rng)
    if not wide.net.K:  # its last latents have died
        return None
    if prior != "gaussian":
        cells = moves.cells(plain)
        best = _clustered([run for run in wides if run.net.K], rng)
        margin = SETTINGS.spare_latents_margin * cells
        if best.cost > plain.cost and 0 < plain.net.K < best.net.K:
            narrow = _clustered([plain], rng)
            if narrow.cost < min(plain.cost if prior == "auto" else np.inf, best.cost - margin):
                best = narrow
            elif narrow.cost > plain.cost and prior == "auto":
                best = plain
        elif best.cost > plain.cost and prior == "auto":
            best = plain
    margin = SETTINGS.linear_margin if prior == "gaussian" else SETTINGS.clear_bends
    target = min(best.cost, plain.cost) - margin * moves.cells(plain)
    return None if _bends(wide, plain, n_factors, target, rng) else (plain, best)


def _clustered(runs: list[Optimiser], rng: np.random.Generator) -> Optimiser:
    first, further = SETTINGS.cluster_sweeps
    rivals = [run.branch(mixture_starts.clustered(run.point, rng), SETTINGS.trial) for run in runs]
    return cheapest(*(rival.advance(first) for rival in rivals)).advance(further)


def _bends(
    wide: Optimiser, plain: Optimiser, n_factors: int | None, target: float, rng: np.random.Generator
) -> bool:
    """Whether a network gets below the `target` cost."""
    if wide.data.recorded.shape[1] < 2 or bends.promised_gain(plain) < (plain.cost - target) / 4:
        return False
    Q = n_factors or min(plain.net.K + SETTINGS.spare_factors, wide.net.K, SETTINGS.first_factors)
    trial = starts.principal_start(wide, Q, rng).advance(SETTINGS.growth.units)
    return moves.race_against(trial, target, enough=True).cost < target
