"""Grows the model from several starts, and lets starts and structures compete by cost."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from nlfa.learning import mixture_starts, structure
from nlfa.learning.kinds import Candidates, ColumnKind
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search import choices, moves, sketch, starts
from nlfa.learning.search.moves import cheapest, preferred
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.search.starts import filled as filled
from nlfa.learning.suspects import suspects
from nlfa.model import student
from nlfa.model.cells import Cells
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class Options:
    n_factors: int | None = None  # None lets the cost decide
    noise: str = "gaussian"  # "auto" lets the cost decide, as for the prior
    prior: str = "gaussian"
    kinds: tuple[ColumnKind, ...] = ()  # without them every column is Gaussian
    slight_gain: float = SETTINGS.straight_margin  # nats per cell that nearly straight warps must earn
    linear: bool = False  # whether no network is tried
    brief: bool = False  # one start on fewer rows, for a network that dynamics will go on to refit


@dataclass(frozen=True)
class SearchResult:
    """The cheapest run, and the linear one (which may be the same)."""

    best: Optimiser
    linear: Optimiser
    advantage: float  # nats per row over the linear run, on the rows that both were fitted to

    @classmethod
    def of(cls, best: Optimiser, linear: Optimiser) -> "SearchResult":
        return cls(best, linear, linear.cost - best.cost)


def search(
    context: FitSettings,
    values: Floats,
    options: Options,
    rng: np.random.Generator,
    candidates: Candidates | None = None,
) -> SearchResult:
    """The best model of these standardised rows, whether linear or not."""
    candidates = candidates or Candidates.of(values, options.kinds)
    dof = student.FIRST_DOF if options.noise == "student" else 0.0
    trusted = np.where(suspects(values, candidates), np.nan, values)

    def first_linear(likelihoods: tuple[Likelihood, ...]) -> Optimiser:
        run = starts.first_linear(context, Cells(trusted, likelihoods, candidates.U), options.n_factors, dof)
        return run if options.n_factors else moves.with_more_latents(run)

    linears = context.engine.map(first_linear, candidates.starts())
    best = linear = cheapest(*linears)
    if not options.linear and values.shape[1] > 1 and moves.sweeps_left(linear) > SETTINGS.growth.length:
        margin = SETTINGS.start_margin * linear.data.row_counts.mean()
        close = [linear] if options.brief else [run for run in linears if run.cost < linear.cost + margin]
        best = (_sketched_network if sketch.pays(linear) else _best_network)(close, options, rng)
    moves.roughly_settled(linear, 2 * SETTINGS.linear_sweeps)
    finalists = [_finished(best, candidates, options, rng)] if best.net.Q else []
    if moves.within_reach(linear, best):
        moves.roughly_settled(linear)
        linear = linear if options.n_factors else moves.with_fewer_factors(linear, rng)
        linear = _finished(linear, candidates, options, rng)
        finalists.append(linear)
    elif options.prior == "auto" and linear.net.K:  # clusters may do what the network's bends did
        rival = moves.race_against(linear.branch(mixture_starts.clustered(linear.point, rng)), best.cost)
        if rival.cost < best.cost:
            finalists.append(_finished(rival, candidates, replace(options, prior="gaussian"), rng))
    best = preferred(*finalists)
    if options.prior in ("auto", "mixture") and linears[0].net.K and moves.sweeps_left(linears[0]) > 0:
        best = _with_gaps(best, linears[0], options, rng)
    if not np.array_equal(trusted, values, equal_nan=True):
        runs = {run: choices.with_suspects(run, values, candidates) for run in dict.fromkeys((best, linear))}
        best, linear = runs[best].advance(moves.sweeps_left(best)), runs[linear]
    if candidates.reals and not options.n_factors:  # a factor must not win by the shape of one column
        cells = Cells(values, candidates.warped(0), candidates.U)
        best = cheapest(starts.without_factors(context, cells, dof, best.checked_cost), best)
    return SearchResult.of(best, linear if best.net.Q else best)


def _with_gaps(best: Optimiser, straight: Optimiser, options: Options, rng: np.random.Generator) -> Optimiser:
    """Or a linear model of clusters that lie far apart, which also wins a close race.

    Warps and bends can squeeze a gap out of sight, and a row in it would then be the most normal of all.
    """
    rival, point, rng = None, straight.point, rng.spawn(1)[0]
    margin = SETTINGS.gap_margin * min(best.data.row_counts.mean(), SETTINGS.gap_columns)
    while start := mixture_starts.far_apart(point, rng):
        smaller = straight.branch(start).advance(min(SETTINGS.gap_sweeps, moves.sweeps_left(straight)))
        rival, net = min(rival or smaller, smaller, key=lambda run: run.cost), smaller.net
        if options.n_factors or net.K < 2 or smaller.cost > rival.cost + margin:
            break
        root = np.linalg.cholesky(net.prior_moments()[1])
        moved = root.T @ net.output_weights * np.sqrt(net.noise.precision)
        axes = block_diag(1.0, root @ np.linalg.svd(moved, full_matrices=False)[0])  # the weakest is last
        point = structure.with_latents(structure.turned(smaller.point, axes), np.arange(net.K - 1))
    target = best.checked_cost + margin
    if rival and moves.race_against(rival, target).cost < target:
        return rival.advance(moves.sweeps_left(rival))
    return best


def _best_network(linears: list[Optimiser], options: Options, rng: np.random.Generator) -> Optimiser:
    """Grows networks from the principal components, and then rivals that unroll the table."""
    n_factors, grown = options.n_factors, []
    for linear in linears:
        Q = n_factors or int(np.clip(linear.net.K, 1, SETTINGS.first_factors))
        grown.append(starts.principal_start(linear, Q, rng))
    grown = linears[0].context.engine.map(moves.roughly_settled, grown)
    first = cheapest(*grown)
    linear = linears[grown.index(first)]
    if options.brief:
        return first if n_factors else moves.with_fewer_factors(first, rng)
    first = moves.improved(first, n_factors, linear.net.K, rng)
    rivals = starts.geodesic_starts(linear, first, n_factors, rng)
    return preferred(first, *(moves.improved(run, n_factors, 0, rng) for run in rivals))


def _sketched_network(linears: list[Optimiser], options: Options, rng: np.random.Generator) -> Optimiser:
    """Finds the network on a sketch, and tries it with the likelihoods of each linear run."""
    linear = cheapest(*linears)
    narrow = sketch.Sketch.of(moves.with_more_latents(linear) if options.n_factors else linear, rng)
    found = narrow.finished(_best_network([narrow.start(rng)], options, rng))
    best = cheapest(*(moves.roughly_settled(sketch.widened(each, found)) for each in linears))
    return moves.with_more_room(best, 0, rng)  # for bends that were too faint for the linear model


def _finished(
    run: Optimiser, candidates: Candidates, options: Options, rng: np.random.Generator
) -> Optimiser:
    """With the likelihoods, the noise and the prior that pay, and settled."""
    before = run.cost
    run = choices.without_slight_warps(choices.with_warps(run, candidates), options.slight_gain)
    if options.noise == "auto" and run.net.n_factors:
        run = choices.with_heavy_tails(run)
    if not options.n_factors and before - run.cost > SETTINGS.rethink * run.data.row_counts.mean():
        run = moves.with_fewer_factors(run, rng)
    run = choices.with_prior(run.advance(moves.sweeps_left(run)), options.prior, rng)
    return run.advance(moves.sweeps_left(run))
