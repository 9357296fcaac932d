"""Grows the model from several starts, and lets starts and structures compete by cost."""

from dataclasses import dataclass

import numpy as np

from nlfa.learning import mixture_starts
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search import moves, starts
from nlfa.learning.search.moves import cheapest
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.search.starts import filled as filled
from nlfa.model import student
from nlfa.model.cells import Cells
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class Options:
    n_factors: int | None = None  # None lets the cost decide
    student: bool = False
    prior: str = "gaussian"


@dataclass(frozen=True)
class SearchResult:
    """The cheapest run, and the linear one (which may be the same)."""

    best: Optimiser
    linear: Optimiser
    advantage: float  # nats per row over the linear run, on the rows that both were fitted to

    @classmethod
    def of(cls, best: Optimiser, linear: Optimiser) -> "SearchResult":
        return cls(best, linear, linear.cost - best.cost)


def search(context: FitSettings, values: Floats, options: Options, rng: np.random.Generator) -> SearchResult:
    """The best model of these standardised rows, whether linear or not."""
    dof = student.FIRST_DOF if options.student else 0.0
    linear = starts.first_linear(context, Cells(values), options.n_factors, dof)
    if not options.n_factors:
        linear = moves.with_more_latents(linear)
    best = linear
    if values.shape[1] > 1 and moves.sweeps_left(linear) > SETTINGS.growth.length:
        best = _best_network(linear, options.n_factors, rng)
    moves.roughly_settled(linear, 2 * SETTINGS.linear_sweeps)
    if moves.within_reach(linear, best):
        moves.roughly_settled(linear)
        if not options.n_factors:
            linear = moves.with_fewer_factors(linear, rng)
        linear.advance(context.max_iter)
    best = cheapest(linear, best.advance(context.max_iter))
    return SearchResult.of(_with_prior(best, options.prior, rng), linear)


def _best_network(linear: Optimiser, n_factors: int | None, rng: np.random.Generator) -> Optimiser:
    """Grows a network from the principal components, and then rivals that unroll the table."""
    Q = n_factors or int(np.clip(linear.net.K, 1, SETTINGS.first_factors))
    first = moves.roughly_settled(starts.principal_start(linear, Q, rng))
    first = moves.improved(first, n_factors, linear.net.K, rng)
    rivals = starts.geodesic_starts(linear, first, n_factors, rng)
    return cheapest(first, *(moves.improved(run, n_factors, 0, rng) for run in rivals))


def _with_prior(run: Optimiser, prior: str, rng: np.random.Generator) -> Optimiser:
    """Carries on under the prior that was asked for. The structure is found under the Gaussian one."""
    if prior == "gaussian" or not run.net.n_factors or moves.sweeps_left(run) <= 0:
        return run
    if prior == "mixture":
        return run.branch(mixture_starts.clustered(run.point, rng)).advance(moves.sweeps_left(run))
    tol = SETTINGS.source_tolerance * run.context.tol
    return run.branch(mixture_starts.separated(run.point, rng)).advance(moves.sweeps_left(run), tol)
