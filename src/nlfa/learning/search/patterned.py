"""A confirmatory model's start, and what it would gain without its pattern."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nlfa.inference.cells import noise_variance
from nlfa.inference.rows import STEPS
from nlfa.learning import embeddings, phases, structure
from nlfa.learning.optimiser import FitSettings, Optimiser, Schedule
from nlfa.learning.phases import LEAST_NOISE
from nlfa.learning.search import growing, moves
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.structure import VariationalState
from nlfa.model import packed
from nlfa.model.cells import Cells
from nlfa.model.hyperpriors import LogStdPosterior
from nlfa.model.packed import Floats
from nlfa.model.priors import CorrelatedNormal, StandardNormal
from nlfa.model.rows import Latents
from nlfa.psychometrics.discrepancy import Discrepancy
from nlfa.psychometrics.loadings import Lines
from nlfa.psychometrics.moments import Moments, positive_roots
from nlfa.psychometrics.patterns import oblique_factors
from nlfa.psychometrics.structures import Structure, pattern_parameters

FIRST_SPREAD = 0.5  # of a factor's weights
FIRST_LOADING = 0.7  # a typical one, at which the principal components are taken
MOST_POLISHED = 60  # columns; more tell the factors so well that the sweeps are quick
SHRINKAGE = 0.99  # of the first correlations, which must be positive definite
ROUGH = 1e-3  # the share of the discrepancy that a step of the start must gain


class Unpatterned(NamedTuple):
    """What as many factors do without the zeros."""

    gains: Floats  # nats a row over the pattern: along lines, and with bends too
    bends: Floats  # (D,): the share of the variance of each hidden value that lies in those bends


def first_run(context: FitSettings, data: Cells, pattern: np.ndarray, dof: float) -> Optimiser:
    """From the best fit to the columns' rough correlations.

    Sweeps creep where the rows hardly tell two factors apart, and would stop well short of the answer.
    """
    (K, D), named = pattern.shape, pattern.any(0)
    table, seen = np.nan_to_num(data.values), data.seen * 1.0
    counts = np.maximum(data.column_counts, 1)
    squares = (table**2).sum(0) / counts
    inputs = np.column_stack([np.ones(data.n), np.nan_to_num(data.known)])
    direct = np.linalg.solve(inputs.T @ inputs + np.eye(1 + data.U), inputs.T @ table)
    table = (table - inputs @ direct) * seen
    variances = np.maximum((table**2).sum(0) / counts, LEAST_NOISE**2)
    # A coarse cell's guess keeps only a share of the variance of y, and that share of each covariance.
    kept = np.where(data.site_columns, np.clip(squares, 0.5, 1), 1)
    table, stds = table / np.sqrt(variances), np.sqrt(variances / kept)
    own, shown = (table / np.sqrt(kept))[:, named], seen[:, named]
    loadings = np.zeros((D, K))
    correlation: Floats = np.eye(K)
    loadings[named] = _components(own, pattern[:, named])
    if named.sum() <= MOST_POLISHED:
        correlations = own.T @ own / np.maximum(shown.T @ shown, 1)
        loadings[named], correlation = _polished(correlations, data.n, pattern[:, named], loadings[named])

    noise = stds * np.sqrt(np.clip(1 - (loadings @ correlation * loadings).sum(1), 0.05, 1))
    A = np.vstack([direct, loadings.T * stds])
    net = phases.linear_start(data, K, dof).net.changed(
        A=A, AA=packed.outer(A), pattern=pattern,
        prior=CorrelatedNormal(correlation, oblique_factors(pattern)),
        A_scales=LogStdPosterior.at(np.full(data.U + K, FIRST_SPREAD)), noise=LogStdPosterior.at(noise),
    )  # fmt: skip
    latents = Latents.at(np.zeros((data.n, K)), np.eye(K), known=data.known)
    data = context.engine.settled(net, data, latents, STEPS, ROUGH, refreshes=2)
    return Optimiser(context, data, VariationalState.at_rest(net, latents)).advance(SETTINGS.linear_sweeps)


def _components(table: Floats, pattern: np.ndarray) -> Floats:
    """Loadings: each factor is its columns' principal component, and a specific one that of what is left."""
    oblique, loadings = oblique_factors(pattern), np.zeros(pattern.T.shape)
    for factors in oblique, ~oblique:
        scores = np.zeros((len(table), len(pattern)))
        for k in np.flatnonzero(factors):
            alone = pattern[k] & (pattern[factors].sum(0) == 1)  # cross-loadings would blur it
            scores[:, k] = embeddings.principal_components(
                table[:, alone if alone.sum() > 1 else pattern[k]], 1
            )[0][:, 0]
        loadings += table.T @ scores / len(table) * pattern.T
        table = embeddings.unexplained(table, scores[:, factors])
    return FIRST_LOADING * loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1)


def _polished(correlations: Floats, n: int, pattern: np.ndarray, loadings: Floats) -> tuple[Floats, Floats]:
    """The loadings and the factors' correlations of the greatest likelihood."""
    (K, D), oblique = pattern.shape, oblique_factors(pattern)
    moments = Moments.of_correlations(_positive(correlations), n)
    start = Structure.of(loadings, np.eye(K), moments.means, moments.stds**2)
    found = Discrepancy(moments).least(start, pattern_parameters(pattern, oblique), ROUGH).point
    return np.clip(found.loadings[0], -1, 1), _positive(found.spread[0, D:, D:]) * np.maximum(
        np.outer(oblique, oblique), np.eye(K)
    )


def _positive(correlations: Floats) -> Floats:
    own = np.eye(len(correlations))
    roots = positive_roots(np.where(own, 1, correlations))
    return SHRINKAGE * roots @ roots.T + (1 - SHRINKAGE) * own


def unpatterned(run: Optimiser, rng: np.random.Generator) -> Unpatterned:
    """The warps and cuts stay the pattern's, and a column that it leaves out adds no linear gain."""
    assert run.net.pattern is not None
    named, K = run.net.pattern.any(0), run.net.n_factors
    context = replace(run.context, tol=run.context.tol / SETTINGS.pattern_tolerance, on_sweep=lambda _: None)

    def freed(point: VariationalState, pattern: np.ndarray | None) -> Optimiser:
        free = Optimiser(
            context, run.data, point.restarted(pattern=pattern), Schedule(likelihoods=context.max_iter)
        )
        return free.advance(context.max_iter)

    point = structure.whitened(run.point.restarted(prior=StandardNormal(), pattern=None), run.moments())
    wide = freed(point, None)
    linear = wide if named.all() else freed(point, np.tile(named, (K, 1)))
    curved, bends = wide, np.zeros(wide.net.D)
    if moves.sweeps_left(wide) > SETTINGS.growth.length:
        curved = moves.cheapest(wide, growing.best_network([wide], wide, wide, K, True, rng))
    if curved.net.Q:
        lines = Lines.through(curved.net, curved.net.outputs)
        bends = lines.bent / (lines.straight + lines.bent + noise_variance(curved.net))
    return Unpatterned(run.cost - linear.cost + np.array([0.0, wide.cost - curved.checked_cost]), bends)
