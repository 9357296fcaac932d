"""Lets linear models and networks, with the likelihoods, noise and prior that suit each, compete by cost."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from nlfa.learning import mixture_starts, phases, structure
from nlfa.learning.kinds import Candidates, ColumnKind
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search import choices, density, growing, moves, patterned, sketch, starts
from nlfa.learning.search.moves import cheapest
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.search.starts import filled as filled
from nlfa.learning.suspects import suspects
from nlfa.model import student
from nlfa.model.cells import Cells
from nlfa.model.likelihoods import Likelihood, Real
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class Options:
    n_factors: int | None = None  # None lets the cost decide
    noise: str = "gaussian"  # "auto" lets the cost decide, as for the prior
    prior: str = "gaussian"
    kinds: tuple[ColumnKind, ...] = ()  # without them every column is Gaussian
    dense: bool = False  # whether only the density matters, and not the factors; see `density`
    linear: bool = False  # whether no network is tried
    brief: bool = False  # one start on fewer rows, for a network that dynamics will go on to refit
    pattern: np.ndarray | None = None  # (factors, columns): the only weights of a confirmatory model


@dataclass(frozen=True)
class SearchResult:
    """The cheapest run, and the linear one (which may be the same)."""

    best: Optimiser
    linear: Optimiser
    advantage: float  # nats per row over the linear run, on the rows that both were fitted to
    runner_up: Optimiser | None = None  # of the other kind, linear or not
    upset: float = 0.0  # the chance that a refit would choose it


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
    trusted = values if options.dense else np.where(suspects(values, candidates), np.nan, values)

    def first_linear(likelihoods: tuple[Likelihood, ...]) -> Optimiser:
        data = Cells(trusted, likelihoods, candidates.U)
        if options.pattern is None:
            return starts.first_linear(context, data, options.n_factors, dof)
        return patterned.first_run(context, data, options.pattern, dof)

    linears = context.engine.map(first_linear, candidates.starts())
    if options.pattern is not None:
        best = _finished(moves.roughly_settled(cheapest(*linears)), candidates, options, rng)
        found = SearchResult(best, best, 0.0)
    elif options.dense and (flat := density.without_bends(linears, options.n_factors, options.prior, rng)):
        best = choices.with_heavy_tails(flat[1]) if options.noise == "auto" and flat[1].net.K else flat[1]
        found = SearchResult(best, flat[0], 0.0)
    else:
        found = _contested(linears[: linears.index(cheapest(*linears)) + 1], candidates, options, rng)
    best, linear, upset = found.best, found.linear, found.upset
    shows_gaps = options.dense and not best.net.Q and not best.net.prior.isotropic and not _warped(best)
    if (
        options.prior in ("auto", "mixture")
        and linears[0].net.K
        and moves.sweeps_left(linears[0]) > 0
        and not shows_gaps
    ):
        gapped = _with_gaps(best, linears[0], options, rng)
        best, upset = gapped, upset * (gapped is best)
    if not np.array_equal(trusted, values, equal_nan=True):
        runs = {run: choices.with_suspects(run, values, candidates) for run in dict.fromkeys((best, linear))}
        best, linear = runs[best].advance(moves.sweeps_left(best)), runs[linear]
    best = best.released(SETTINGS.release)
    if candidates.reals and not options.n_factors:  # a factor must not win by the shape of one column
        cells = Cells(values, candidates.warped(0), candidates.U)
        best = cheapest(starts.without_factors(context, cells, dof, best.checked_cost), best)
    linear = linear if best.net.Q or options.dense else best
    return SearchResult(best, linear, linear.cost - best.cost, found.runner_up, upset)


def _contested(
    linears: list[Optimiser], candidates: Candidates, options: Options, rng: np.random.Generator
) -> SearchResult:
    """`linears` are the first runs, with ever more warps, as far as those have paid."""
    wide = linears[-1] if options.n_factors else moves.with_more_latents(linears[-1])
    bends = (
        not options.linear
        and wide.data.recorded.shape[1] > 1
        and moves.sweeps_left(wide) > SETTINGS.growth.length
    )
    fixed, sketched = options.n_factors, bends and sketch.pays(wide)
    if sketched:
        linear, best = wide, growing.sketched_network(wide, linears[:-1], fixed, options.brief, rng)
        best = (
            moves.with_more_room(best, 0, rng) if best.net.Q else best
        )  # for bends too faint for the sketch
    else:
        best = linear = _trimmed(wide, options, rng)
        best = growing.best_network(linears, wide, linear, fixed, options.brief, rng) if bends else best
    racing = moves.within_reach(linear, best)
    network = best = _finished(best, candidates, options, rng) if best.net.Q else best
    if racing:
        linear = _finished(_trimmed(wide, options, rng) if sketched else linear, candidates, options, rng)
        best = moves.simplest(linear, best) if best.net.Q else linear
    if options.prior == "auto" and wide.net.K and not (racing and linear.net.prior.isotropic):
        # Clusters may do what the network's bends did, and can use latents that a Gaussian could not.
        rival = wide.branch(mixture_starts.clustered(wide.point, rng), SETTINGS.trial)
        target = best.checked_cost + 3 * moves.tie(rival, best)  # it gains more once it is finished
        if (not racing or wide.net.K > linear.net.K) and moves.race_against(rival, target).cost < target:
            linear = _finished(rival, candidates, replace(options, prior="gaussian"), rng)
            best = moves.simplest(linear, best)
    runner_up, upset = (
        linear if best.net.Q else network,
        moves.upset(linear, network) if network.net.Q else 0.0,
    )
    return SearchResult(best, linear, linear.cost - best.cost, runner_up, upset)


def _warped(run: Optimiser) -> bool:
    return any(
        isinstance(each, Real) and len(each.knots) > 2 and not each.stepped for each in run.net.likelihoods
    )


def _with_gaps(best: Optimiser, straight: Optimiser, options: Options, rng: np.random.Generator) -> Optimiser:
    """Or a linear model of clusters that lie far apart, which also wins a close race.

    Warps and bends can squeeze a gap out of sight, and a row in it would then be the most normal of all.
    """
    rival, least, point, rng = None, np.inf, straight.point, rng.spawn(1)[0]
    margin = SETTINGS.gap_margin * min(best.data.row_counts.mean(), SETTINGS.gap_columns)
    while start := mixture_starts.far_apart(point, rng):
        smaller = straight.branch(start).advance(min(SETTINGS.gap_sweeps, moves.sweeps_left(straight)))
        least = min(least, smaller.cost)
        if smaller.cost > least + margin:
            break
        rival, net = smaller, smaller.net  # the fewest factors take a near tie
        if options.n_factors or net.K < 2 or least > best.cost + SETTINGS.hopeless * moves.cells(best):
            break
        root = np.linalg.cholesky(net.prior_moments()[1])
        moved = root.T @ net.output_weights * np.sqrt(net.noise.precision)
        axes = block_diag(1.0, root @ np.linalg.svd(moved, full_matrices=False)[0])  # the weakest is last
        point = structure.with_latents(structure.turned(smaller.point, axes), np.arange(net.K - 1))
    target = best.checked_cost + margin
    if rival and moves.race_against(rival, target).cost < target:
        return rival.advance(moves.sweeps_left(rival))
    return best


def _trimmed(linear: Optimiser, options: Options, rng: np.random.Generator) -> Optimiser:
    moves.roughly_settled(linear, 2 * SETTINGS.linear_sweeps)
    if options.n_factors:
        return linear
    linear = moves.with_fewer_factors(linear, rng)
    if (
        linear.net.K < 2
        or linear.net.wide
        or not linear.net.prior.isotropic
        or moves.sweeps_left(linear) <= 0
    ):
        return linear
    start = phases.common_start(linear.point, linear.data, filled(linear))
    rival = moves.challenged(linear, start) if start.net.K < linear.net.K else linear
    return linear if rival is linear else moves.with_fewer_factors(rival, rng)


def _finished(
    run: Optimiser, candidates: Candidates, options: Options, rng: np.random.Generator
) -> Optimiser:
    """With the likelihoods, the noise and the prior that pay, and settled."""
    before = run.cost
    margin = SETTINGS.dense_straight_margin if options.dense else SETTINGS.straight_margin
    run = choices.without_slight_warps(choices.with_warps(run, candidates), margin)
    if options.noise == "auto" and run.net.n_factors:
        run = choices.with_heavy_tails(run)
    if not options.n_factors and before - run.cost > SETTINGS.rethink * run.data.row_counts.mean():
        run = moves.with_fewer_factors(run, rng)
    run = choices.with_prior(run.advance(moves.sweeps_left(run)), options.prior, rng)
    return run.advance(moves.sweeps_left(run))
