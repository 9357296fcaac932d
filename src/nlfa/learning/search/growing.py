"""Grows networks on top of linear models, from several starts, and lets those compete."""

import numpy as np

from nlfa.learning import bends
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search import moves, sketch, starts
from nlfa.learning.search.moves import cheapest, preferred
from nlfa.learning.search.settings import SETTINGS


def best_network(
    firsts: list[Optimiser], wide: Optimiser, linear: Optimiser,
    n_factors: int | None, brief: bool, rng: np.random.Generator,
) -> Optimiser:  # fmt: skip
    """Grows a network from the principal components, and then rivals that unroll the table.

    `firsts` are the first linear runs, with ever more warps. `wide` is the last with all the latents that it
    could use, and `linear` is that without spare ones. It comes back if no network shows a bend.
    """
    best = linear
    if bends.promised_gain(linear) > SETTINGS.faint_bends * moves.cells(linear):
        wide, best = _from_components(firsts, wide, linear, n_factors, brief, rng)
    if brief:
        return best
    rivals = starts.geodesic_starts(wide, best, n_factors, rng)
    return preferred(best, *(moves.improved(run, n_factors, 0, rng) for run in rivals))


def _from_components(
    firsts: list[Optimiser], wide: Optimiser, linear: Optimiser,
    n_factors: int | None, brief: bool, rng: np.random.Generator,
) -> tuple[Optimiser, Optimiser]:  # fmt: skip
    """The linear run whose likelihoods suit a network best, and that network or else `linear`."""
    Q = n_factors or min(linear.net.K + SETTINGS.spare_factors, max(wide.net.K, 1), SETTINGS.first_factors)
    peer = linear if n_factors or Q >= linear.net.K else firsts[-1]  # it has no more factors than the network
    first = moves.race_against(starts.principal_start(wide, Q, rng), peer.cost + moves.reach(peer))
    if brief:
        return wide, first if n_factors else moves.with_fewer_factors(first, rng)
    for other in firsts[:-1]:
        if other.cost - firsts[-1].cost < peer.cost - first.cost:  # bends may stand in for the warps
            rival = moves.race_against(starts.principal_start(other, Q, rng), first.cost)
            wide, first = (other, rival) if cheapest(first, rival) is rival else (wide, first)
    if moves.clear_gain(first, peer) <= 0:
        return wide, linear
    return wide, moves.improved(first, n_factors, linear.net.K, rng)


def sketched_network(
    linear: Optimiser, simpler: list[Optimiser], n_factors: int | None, brief: bool, rng: np.random.Generator
) -> Optimiser:
    """Finds the network on a sketch, and tries it with the likelihoods of each linear run."""
    narrow = sketch.Sketch.of(moves.with_more_latents(linear) if n_factors else linear, rng)
    start = moves.roughly_settled(narrow.start(rng))
    found = best_network([start], start, start, n_factors, brief, rng)
    if not found.net.Q:
        return linear
    point = narrow.finished(found)
    return cheapest(*(moves.roughly_settled(sketch.widened(each, point)) for each in (linear, *simpler)))
