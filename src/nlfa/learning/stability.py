"""Measures how well a refit would find each factor again, by two short refits.

A refit has other rows, and other luck. The first refit carries on from the model without a few rows, and with
fresh clusters if it is linear. It shows how far the axes turn, and a linear model's search holds no other
luck. For a network, the second grows new units from the principal components of some rows, and shows how far
the factors' space bends. So few rows would turn the axes too far, so there a factor may be any weighted sum
of the refit's:

    stability = (largest correlation with a factor of the first) * (multiple correlation with the second's)

Where a linear model and a network were nearly tied, the loser's factors count too, by the chance of an upset.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nlfa.inference.rows import Inverter
from nlfa.learning import embeddings, phases, structure
from nlfa.learning.axes import Axes
from nlfa.learning.optimiser import Optimiser, Schedule
from nlfa.learning.search import choices, moves, starts
from nlfa.learning.search.driver import SearchResult
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.structure import VariationalState
from nlfa.learning.tether import Tether
from nlfa.model.cells import Cells
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.priors import StandardNormal
from nlfa.model.rows import Latents

KEPT_SHARE = 0.98  # of the rows, in the first refit
CARRIED_SWEEPS = 3  # each solves the first layer exactly, and that is what turns the axes
REGROWN_ROWS = 500  # at most; more cost more and read much the same
REGROWN_SWEEPS = 30  # later ones sharpen the bends, and hardly move the rows
SLIGHT = 0.02  # a chance that would not show in a stability
REGROWTH = Schedule(factors=2, noise=8, scales=10, units=10)


def stabilities(
    found: SearchResult, axes_of: Callable[[Network, Floats], Axes], rng: np.random.Generator
) -> Floats:
    """For each factor of the best run, by these axes."""
    run = found.best
    net, means = run.net, run.point.latents.means
    if not net.n_factors:
        return np.empty(0)

    def turned(net: Network, means: Floats) -> Floats:
        return axes_of(net, means).outward(means) if net.pattern is None else means

    factors = turned(net, means)
    rows = rng.permutation(run.data.n)[: max(int(KEPT_SHARE * run.data.n), 2)]
    carried = _carried_on(run, rows, rng)

    def matches(rows: Indices, net: Network, latents: Latents) -> Floats:
        again = turned(net, latents.means)
        return np.abs(_unit(factors[rows]).T @ _unit(again)).max(1, initial=0)

    result, rows = matches(rows, carried.net, carried.point.latents), rows[:REGROWN_ROWS]
    if net.Q:
        regrown = _regrown(
            _restarted(run, rows, gaussian=True), run.cost + found.advantage, net.prior.tag, rng
        )
        span = np.linalg.qr(_unit(regrown.point.latents.means[:, : net.Q]))[0]
        result *= np.linalg.norm(span.T @ _unit(factors[rows]), axis=0)
    if found.runner_up and found.upset > SLIGHT:
        inverter = Inverter.with_rows(found.runner_up.point)
        latents = inverter.infer_roughly(run.context.engine, run.data.recorded[rows], 1e-2)[1]
        result += found.upset * (matches(rows, inverter.net, latents) - result)
    return np.minimum(result, 1)


def _unit(factors: Floats) -> Floats:
    centred = factors - factors.mean(0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-300)


def _restarted(run: Optimiser, rows: Indices, gaussian: bool) -> Optimiser:
    """A run of its own on these rows, from where `run` stands, and under a Gaussian prior on request."""
    tol, net = SETTINGS.rough * run.context.tol, run.net
    context = replace(run.context, tol=tol, fewest_factors=net.n_factors, on_sweep=lambda _: None)
    start = VariationalState.at_rest(net, run.point.latents.rows(rows))
    if gaussian and not net.prior.isotropic:
        start = structure.whitened(start.restarted(prior=StandardNormal()), run.moments())
    cells = context.engine.refreshed(start.net, Cells.of(net, run.data.recorded[rows]), start.latents)
    return Optimiser(context, cells, start)


def _carried_on(run: Optimiser, rows: Indices, rng: np.random.Generator) -> Optimiser:
    if run.net.Q or run.net.prior.isotropic or run.net.pattern is not None:
        return _restarted(run, rows, gaussian=False).advance(CARRIED_SWEEPS)
    return choices.with_prior(_restarted(run, rows, gaussian=True), run.net.prior.tag, rng)


def _regrown(run: Optimiser, linear_cost: float, prior: str, rng: np.random.Generator) -> Optimiser:
    """A new network with as many factors, under the same likelihoods."""
    net, latents = run.net, run.point.latents
    run = run.branch(run.point, tether=Tether.of(linear_cost, latents.means))
    clean = embeddings.unexplained(net.outputs(latents.means, latents.known), latents.known)
    start = phases.grown(
        run.point, embeddings.principal_components(clean, net.Q), net.H + SETTINGS.fresh_units, 0, rng
    )
    best = run.branch(start, REGROWTH, starts.tether(run)).advance(REGROWN_SWEEPS)
    if SETTINGS.most_unrolled >= net.Q:
        best = moves.cheapest(best, *starts.geodesic_starts(run, best, net.Q, rng))
    return choices.with_prior(best, prior, rng)
