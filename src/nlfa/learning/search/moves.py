"""Tries a settled run with more units, more factors or fewer factors, and keeps what is cheaper."""

import numpy as np
from scipy.special import ndtr

from nlfa.learning import embeddings, structure
from nlfa.learning.axes import effects
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.structure import VariationalState
from nlfa.model import student
from nlfa.model.cells import Cells
from nlfa.model.network import WIDE


def cheapest(*runs: Optimiser) -> Optimiser:
    return min(runs, key=lambda run: run.checked_cost) if len(runs) > 1 else runs[0]


def preferred(*runs: Optimiser) -> Optimiser:
    """The cheapest run, unless it has dropped a factor that predicts.

    The cost makes a factor pay for describing its weights, which on a short or wide table can be more than
    it earns although new rows are clearly better off with it.
    """
    best = cheapest(*runs)
    richer = [run for run in runs if run.net.n_factors > best.net.n_factors]
    if not richer:
        return best
    rival = min(richer, key=lambda run: run.predictive_cost)
    margin = (
        SETTINGS.clear_gain * cells(best)
        if best.net.Q
        else SETTINGS.linear_gain * best.data.row_counts.mean()
    )
    return rival if rival.predictive_cost < best.predictive_cost - margin else best


def sweeps_left(run: Optimiser) -> int:
    return run.context.max_iter - len(run.history)


def roughly_settled(run: Optimiser, sweeps: int | None = None) -> Optimiser:
    return run.advance(sweeps or sweeps_left(run), SETTINGS.rough * run.context.tol)


def cells(run: Optimiser) -> float:
    """Of a row. What a model may still gain, or gain by luck, does not grow once the table is wide."""
    return min(run.data.row_counts.mean(), WIDE)


def reach(run: Optimiser) -> float:
    return SETTINGS.linear_margin * cells(run)


def within_reach(linear: Optimiser, best: Optimiser) -> bool:
    """Whether the linear model may still catch up, with the help of heavy-tailed rows."""
    tails = student.best_dof(linear.point.latents.misfits, linear.data.row_counts)[1] / linear.data.n
    slack = reach(best) + 2 * tie(linear, best)
    return linear.cost - tails * (not linear.net.dof) < best.checked_cost + slack


def clear_gain(network: Optimiser, simpler: Optimiser) -> float:
    """What it is expected to gain new rows, beyond what refits differ by."""
    return simpler.predictive_cost - network.predictive_cost - SETTINGS.clear_gain * cells(simpler)


def tie(linear: Optimiser, best: Optimiser) -> float:
    """The nats a row by which a linear run may lose to a network, and yet be taken.

    A second layer with more weights than there are rows can put each row anywhere, so that its factors are
    chance's. And the costs of two models with clusters differ widely by chance.
    """
    if best.net.B.size > best.data.n:
        return SETTINGS.linear_margin * best.data.row_counts.mean()
    return SETTINGS.clusters_tie * _clustered(linear, best)


def _clustered(*runs: Optimiser) -> bool:
    return not any(run.net.prior.isotropic for run in runs)


def _lead(linear: Optimiser, best: Optimiser) -> float:
    lead = linear.cost - best.checked_cost - tie(linear, best)
    return min(lead, clear_gain(best, linear)) if best.net.Q else lead


def simplest(linear: Optimiser, best: Optimiser) -> Optimiser:
    """The linear run wins a near tie with a network, which must cost less and predict clearly better."""
    return best if _lead(linear, best) > 0 else linear


def upset(linear: Optimiser, network: Optimiser) -> float:
    """The chance that a refit would choose the other of these two."""
    luck = SETTINGS.clear_gain * cells(linear) / 2 + SETTINGS.clusters_tie * _clustered(linear, network) / 1.5
    return float(ndtr(-abs(_lead(linear, network)) / luck))


def race_against(run: Optimiser, target: float, persist: bool = False, enough: bool = False) -> Optimiser:
    """Advances `run` until it roughly settles, or until it cannot hope to get below `target`.

    With `persist`, a run that is still behind settles fully. With `enough`, one that is ahead stops.
    """
    stretch, rough = SETTINGS.stretch, SETTINGS.rough * run.context.tol

    def over() -> bool:
        if (run.pace() <= rough and not (persist and run.cost > target)) or (enough and run.cost < target):
            return True
        if run.sweeps <= max(run.schedule.units, stretch):
            return False
        pace = (max(sweep.cost for sweep in run.history[-stretch:]) - run.cost) / (stretch - 1)
        return run.cost - SETTINGS.patience * pace > target

    return run.advance(sweeps_left(run), until=over)


def challenged(run: Optimiser, start: VariationalState) -> Optimiser:
    """A run from `start` if that proves cheaper, and otherwise `run`."""
    rival = run.branch(start, SETTINGS.new_parts if run.net.Q else SETTINGS.trial)
    # A close loss to a holder with more factors may only mean that the rival was stopped too soon.
    smaller = start.net.n_factors < run.net.n_factors
    race_against(rival, max(run.checked_cost, run.cost) if smaller else run.cost, persist=smaller)
    if rival.net.n_factors < run.net.n_factors:
        return preferred(run, rival)
    return cheapest(run, rival) if rival.cost < run.cost else run


def _with_units(
    run: Optimiser, point: VariationalState, count: int, rng: np.random.Generator
) -> VariationalState:
    count = min(count, SETTINGS.most_units - point.net.H)
    if count <= 0:
        return point
    units = structure.promising_units(point, run.residuals(point), count, rng)
    return structure.with_more_units(point, units)


def most_latents(data: Cells) -> int:
    return max(min(SETTINGS.most_factors, data.values.shape[1] - 1, data.n - 2), 0)


def with_more_latents(run: Optimiser) -> Optimiser:
    """Widens a linear model for as long as its residuals have components that noise would not give."""
    D, most = run.net.D, most_latents(run.data)
    edge = (1 + np.sqrt(D / run.data.n)) * np.sqrt(run.data.row_counts.mean() / D)  # Marchenko and Pastur's
    while most > run.net.K and len(run.history) + SETTINGS.stretch < run.context.max_iter // 2:
        roughly_settled(run, SETTINGS.residual_sweeps)
        precision = run.net.noise.precision * run.point.latents.weights[:, None]
        count = min(most if run.net.wide else max(run.net.K, SETTINGS.spare_latents), most - run.net.K)
        scores, sizes = embeddings.principal_components(run.residuals() * np.sqrt(precision), count)
        if sizes[0] <= edge:
            break
        start = structure.with_more_latents(run.point, scores[:, sizes > edge], sizes[sizes > edge])
        rival = race_against(run.branch(start, SETTINGS.trial), run.cost)
        if rival.cost >= run.cost or rival.net.K <= run.net.K:
            return cheapest(run, rival)
        run = rival
    return run


def _faint_factors(run: Optimiser) -> int:
    """How many factors are faint, but at least one."""
    if not run.net.Q:
        return max(run.net.K // SETTINGS.first_cut, 1)
    strengths = np.linalg.eigvalsh(effects(run.net, run.point.latents.means[:, : run.net.Q], 1.0)[1])
    return max(int(np.count_nonzero(strengths < SETTINGS.faint * strengths.mean())), 1)


def _without_weakest(run: Optimiser, count: int, units: int, rng: np.random.Generator) -> VariationalState:
    start = structure.whitened(run.point, run.moments())
    start = structure.with_latents(start, np.sort(np.argsort(structure.signal(start))[count:]))
    return run.solved(_with_units(run, start, units, rng)).restarted()


def with_fewer_factors(run: Optimiser, rng: np.random.Generator) -> Optimiser:
    """Drops the weakest factors, several at once, while that pays. New units may take over their work."""
    nonlinear, too_few = run.net.Q > 0, -1  # a network keeps at least one factor
    count, wider = _faint_factors(run), run
    while (count := min(count, run.net.n_factors - nonlinear)) > 0 and sweeps_left(run) > 0:
        units = nonlinear * min(SETTINGS.spare_units * count, SETTINGS.most_spare_units)
        rival = challenged(run, _without_weakest(run, count, units, rng))
        if rival is run:
            too_few, count = run.net.n_factors - count, count // 2
        else:
            count = min(_faint_factors(rival), count) if nonlinear else count + 1
            count = max(min(count, (rival.net.n_factors - too_few) // 2), 1)
            wider = run
        run = rival
    if not nonlinear and (between := wider.net.K - run.net.K - 1) > 0:  # the last leap may have gone too far
        rival = wider.branch(_without_weakest(wider, between, 0, rng), SETTINGS.trial)
        return preferred(run, roughly_settled(rival))
    return run


def with_more_room(run: Optimiser, most_factors: int, rng: np.random.Generator) -> Optimiser:
    """Adds units for as long as that pays well, and factors for as long as all those offered are used."""
    most_factors = min(most_factors, SETTINGS.most_nonlinear_factors)
    offered = run.offered
    while sweeps_left(run) > 0:
        net, start = run.net, run.point
        factors = min(net.Q, most_factors - net.Q) if offered <= net.Q < most_factors else 0
        if factors:
            scores, _ = embeddings.principal_components(run.residuals(), factors)
            start = structure.with_more_factors(start, scores, rng)
        units = max(net.H // SETTINGS.units_per_fresh_unit, SETTINGS.units_per_factor * factors)
        start = _with_units(run, start, max(units, SETTINGS.fresh_units), rng)
        rival = run if start is run.point else challenged(run, start)
        if run.cost - rival.cost < SETTINGS.worthwhile * run.data.row_counts.mean():
            return rival
        run = rival
        offered = max(offered, start.net.Q)
    return run


def improved(run: Optimiser, n_factors: int | None, most_factors: int, rng: np.random.Generator) -> Optimiser:
    """A network after trials of more room and of fewer factors. `n_factors`, if given, is kept."""
    run = with_more_room(run, n_factors or most_factors, rng)
    return run if n_factors else with_fewer_factors(run, rng)
