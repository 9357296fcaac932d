"""Tries a settled run with more units, more factors or fewer factors, and keeps what is cheaper."""

import numpy as np

from nlfa.learning import embeddings, structure
from nlfa.learning.axes import find_axes
from nlfa.learning.optimiser import Optimiser, Schedule
from nlfa.learning.structure import VariationalState
from nlfa.model.packed import Floats
from nlfa.model.rows import Cells

MOST_FACTORS, MOST_NONLINEAR_FACTORS, MOST_UNITS = 64, 32, 96
CLOSE = 0.15  # nats per cell within which the linear model may still catch up
ROUGH = 4  # times the tolerance, for runs that may yet be replaced
STRETCH = 8  # sweeps between looks at a challenger
PATIENCE = 40  # a challenger is dropped when this many sweeps at its present pace would not close the gap
SPARE_UNITS = 4  # offered in exchange for a factor
FAINT = 0.05  # of the mean strength; fainter factors often stand in for bends that the units lack
FRESH_UNITS = 8  # the fewest that a trial of more units adds
WORTHWHILE = 0.01  # nats per cell that a trial must gain for another to follow
NEW_PARTS = Schedule(scales=8, units=15)


def race_against(run: Optimiser, target: float, persist: bool = False) -> Optimiser:
    """Advances `run` until it roughly settles, or until it cannot hope to get below `target`.

    With `persist`, a run that is still behind settles fully.
    """
    context = run.context
    while True:
        before, sweeps = run.cost, run.sweeps
        run.advance(STRETCH, context.tol * (1 if persist and run.cost > target else ROUGH))
        hopeless = run.cost - PATIENCE * (before - run.cost) / STRETCH > target
        if run.sweeps < sweeps + STRETCH or (hopeless and run.sweeps > max(run.schedule.units, STRETCH)):
            return run


def _challenged(run: Optimiser, start: VariationalState, schedule: Schedule | None = None) -> Optimiser:
    # A close loss to a holder with more factors may only mean that the rival was stopped too soon.
    rival = race_against(run.branch(start, schedule), run.cost, start.net.n_factors < run.net.n_factors)
    # The holder would have gained something from the same sweeps.
    expected = min(run.pace(), ROUGH * run.context.tol) * run.data.row_counts.mean() * min(rival.sweeps, 10)
    return rival if rival.cost < run.cost - expected * (rival.net.n_factors >= run.net.n_factors) else run


def _residuals(run: Optimiser, point: VariationalState) -> Floats:
    return np.nan_to_num(run.data.values - run.context.engine.predict(point.net, point.latents)[0])


def _with_units(
    run: Optimiser, point: VariationalState, count: int, rng: np.random.Generator
) -> VariationalState:
    count = min(count, MOST_UNITS - point.net.H)
    if count <= 0:
        return point
    return structure.with_more_units(
        point, structure.promising_units(point, _residuals(run, point), count, rng)
    )


def within_reach(linear: Optimiser, best: Optimiser) -> bool:
    return linear.cost < best.cost + CLOSE * best.data.row_counts.mean()


def most_latents(data: Cells) -> int:
    return max(min(MOST_FACTORS, data.values.shape[1] - 1, data.n - 2), 0)


def with_more_latents(run: Optimiser) -> Optimiser:
    """Widens a linear model for as long as its residuals have components that noise would not give."""
    (n, D), most = run.data.values.shape, most_latents(run.data)
    edge = (1 + np.sqrt(D / n)) * np.sqrt(run.data.row_counts.mean() / D)  # Marchenko and Pastur's
    while most > run.net.K and len(run.history) + STRETCH < run.context.max_iter // 2:
        run.advance(3 * STRETCH, ROUGH * run.context.tol)
        scaled = _residuals(run, run.point) * np.sqrt(
            run.net.noise.precision * run.point.latents.weights[:, None]
        )
        scores, sizes = embeddings.principal_components(scaled, min(max(run.net.K, 2), most - run.net.K))
        if sizes[0] <= edge:
            break
        start = structure.with_more_latents(run.point, scores[:, sizes > edge], sizes[sizes > edge])
        rival = race_against(run.branch(start), run.cost)
        if rival.cost >= run.cost or rival.net.K <= run.net.K:
            return min(run, rival, key=lambda run: run.cost)
        run = rival
    return run


def _faint_factors(run: Optimiser) -> int:
    strengths = find_axes(run.net, run.point.latents.means, None).strengths
    return int(np.count_nonzero(strengths < FAINT * strengths.mean()))


def with_fewer_factors(run: Optimiser, rng: np.random.Generator) -> Optimiser:
    """Drops the weakest factors, several at once, while that pays. New units may take over their work."""
    count = max(_faint_factors(run), 1) if run.net.Q else 1
    while (count := min(count, run.net.n_factors - (run.net.Q > 0))) > 0:
        start = structure.whitened(run.point, run.moments())
        start = structure.with_latents(start, np.sort(np.argsort(structure.signal(start))[count:]))
        start = _with_units(run, start, SPARE_UNITS * min(count, 3) if run.net.Q else 0, rng)
        rival = _challenged(
            run, VariationalState.at_rest(start.net, start.latents), NEW_PARTS if run.net.Q else None
        )
        if rival is run:
            count //= 2
        else:
            run, count = rival, max(min(_faint_factors(rival), count), 1) if run.net.Q else count + 1
    return run


def with_more_room(run: Optimiser, most_factors: int, rng: np.random.Generator) -> Optimiser:
    """Adds units for as long as that pays well, and factors for as long as all those offered are used."""
    most_factors = min(most_factors, MOST_NONLINEAR_FACTORS)
    offered = run.offered
    while True:
        net, start = run.net, run.point
        if offered <= net.Q < most_factors:
            scores = embeddings.principal_components(
                _residuals(run, start), min(net.Q, most_factors - net.Q)
            )[0]
            start = structure.with_more_factors(start, scores, rng)
        start = _with_units(run, start, max(net.H // 3, 2 * (start.net.Q - net.Q), FRESH_UNITS), rng)
        rival = run if start is run.point else _challenged(run, start, NEW_PARTS)
        if run.cost - rival.cost < WORTHWHILE * run.data.row_counts.mean():
            return rival
        run, offered = rival, max(offered, start.net.Q)


def improved(run: Optimiser, n_factors: int | None, most_factors: int, rng: np.random.Generator) -> Optimiser:
    """`n_factors`, if given, is kept."""
    run = with_more_room(run, n_factors or most_factors, rng)
    return run if n_factors else with_fewer_factors(run, rng)
