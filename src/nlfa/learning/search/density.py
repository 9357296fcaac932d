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
    best = None if prior == "gaussian" else _clustered([run for run in wides if run.net.K], rng)
    cells = moves.cells(wide)
    plain = wide  # whose spare latents cost too little to matter if clusters are far ahead
    if not n_factors and not (best and best.cost < wide.cost - SETTINGS.hopeless * cells):
        plain = moves.with_fewer_factors(moves.roughly_settled(wide), rng)
    if best and best.cost > plain.cost:
        narrow = _clustered([plain], rng) if 0 < plain.net.K < best.net.K else best
        if prior == "auto" and narrow.cost > plain.cost:
            best = plain
        elif narrow.cost < best.cost - SETTINGS.spare_latents_margin * cells:
            best = narrow
    best = best or plain
    margin = SETTINGS.linear_margin if prior == "gaussian" else SETTINGS.clear_bends
    target = min(best.cost, plain.cost) - margin * cells
    return None if _bends(wide, plain, n_factors, target, rng) else (plain, best)


def _clustered(runs: list[Optimiser], rng: np.random.Generator) -> Optimiser:
    first, further = SETTINGS.cluster_sweeps
    rivals = [run.branch(mixture_starts.clustered(run.point, rng), SETTINGS.trial) for run in runs]
    return cheapest(*(rival.advance(first) for rival in rivals)).advance(further)


def _bends(
    wide: Optimiser, plain: Optimiser, n_factors: int | None, target: float, rng: np.random.Generator
) -> bool:
    """Whether a network gets below the `target` cost. On few rows its start says little."""
    if (
        not wide.net.K
        or wide.data.recorded.shape[1] < 2
        or bends.promised_gain(plain) < (plain.cost - target) / 4
    ):
        return False
    Q = n_factors or min(plain.net.K + SETTINGS.spare_factors, wide.net.K, SETTINGS.first_factors)
    trial = starts.principal_start(wide, Q, rng).advance(SETTINGS.growth.units)
    if plain.predictive_cost - trial.predictive_cost > plain.cost - target:
        return True  # on few rows, much of its cost is that of its weights
    hopeful = trial.cost - target < SETTINGS.hopeless * moves.cells(plain) + (plain.cost - trial.cost) / 2
    return (hopeful or wide.data.n <= SETTINGS.sketch_rows[0]) and moves.race_against(
        trial, target, enough=True
    ).cost < target
