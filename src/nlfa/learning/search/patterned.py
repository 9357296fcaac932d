"""A confirmatory model's start, and what it would gain without its pattern."""

from dataclasses import replace

import numpy as np

from nlfa.learning import embeddings, phases, structure
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search import growing, moves
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.structure import VariationalState
from nlfa.model.cells import Cells
from nlfa.model.hyperpriors import LogStdPosterior
from nlfa.model.packed import Floats
from nlfa.model.priors import CorrelatedNormal, StandardNormal
from nlfa.model.rows import Latents
from nlfa.psychometrics.patterns import oblique_factors

FIRST_SPREAD = 0.5  # of a row's factors, and of a factor's weights


def start(data: Cells, pattern: np.ndarray, dof: float) -> VariationalState:
    """Each factor is its columns' first principal component; a specific one's is of what the others leave."""
    table = embeddings.unexplained(np.nan_to_num(data.values), data.known)
    oblique, scores = oblique_factors(pattern), np.zeros((data.n, len(pattern)))
    for factors in oblique, ~oblique:
        for k in np.flatnonzero(factors):
            alone = pattern[k] & (pattern[factors].sum(0) == 1)  # cross-loadings would blur the start
            own = table[:, alone if alone.sum() > 1 else pattern[k]]
            scores[:, k] = embeddings.principal_components(own, 1)[0][:, 0]
        table = embeddings.unexplained(table, scores[:, factors])
    net = phases.linear_start(data, len(pattern), dof).net
    net = net.changed(
        pattern=pattern, prior=CorrelatedNormal(np.eye(len(pattern)), oblique),
        A_scales=LogStdPosterior.at(np.full(len(net.centres), FIRST_SPREAD)),
        noise=LogStdPosterior.at(np.full(net.D, FIRST_SPREAD)),
    )  # fmt: skip
    spread = FIRST_SPREAD * np.eye(len(pattern))
    return VariationalState.at_rest(
        net, Latents.at(np.sqrt(1 - FIRST_SPREAD**2) * scores, spread, known=data.known)
    )


def free_gains(run: Optimiser, rng: np.random.Generator) -> Floats:
    """The nats a row that as many factors gain without the zeros: along lines, and with bends too.

    A column that the pattern leaves out adds nothing to the first.
    """
    assert run.net.pattern is not None
    named, K = run.net.pattern.any(0), run.net.n_factors
    context = replace(run.context, tol=run.context.tol / SETTINGS.pattern_tolerance, on_sweep=lambda _: None)

    def freed(point: VariationalState, pattern: np.ndarray | None) -> Optimiser:
        free = Optimiser(context, run.data, point.restarted(pattern=pattern))
        return free.advance(context.max_iter)

    point = structure.whitened(run.point.restarted(prior=StandardNormal(), pattern=None), run.moments())
    wide = freed(point, None)
    linear = wide if named.all() else freed(point, np.tile(named, (K, 1)))
    bends = 0.0
    if moves.sweeps_left(wide) > SETTINGS.growth.length:
        bends = max(wide.cost - growing.best_network([wide], wide, wide, K, True, rng).checked_cost, 0.0)
    return run.cost - linear.cost + np.array([0.0, bends])
