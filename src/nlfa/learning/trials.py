"""Tries a settled run with more units, more factors or fewer factors, and keeps what is cheaper."""

import numpy as np

from nlfa.learning import embeddings, structure
from nlfa.learning.optimiser import Run, Schedule
from nlfa.learning.structure import Point

MOST_UNITS, MOST_NONLINEAR_FACTORS = 96, 32
ROUGH = 4  # times the tolerance, for runs that may yet be replaced
STRETCH = 8  # sweeps between looks at a challenger
PATIENCE = 40  # a challenger is dropped when this many sweeps at its present pace would not close the gap
SPARE_UNITS = 4  # offered in exchange for a factor
NEW_PARTS = Schedule(scales=8, units=15)


def chase(run: Run, target: float) -> Run:
    """Advances `run` until it settles, or until it cannot hope to get below `target`."""
    context = run.context
    while True:
        before, sweeps = run.cost, run.sweeps
        run.advance(STRETCH, ROUGH * context.tol)
        hopeless = run.cost - PATIENCE * (before - run.cost) / STRETCH > target
        if run.sweeps < sweeps + STRETCH or (hopeless and run.sweeps > max(run.schedule.units, STRETCH)):
            return run


def _challenged(run: Run, start: Point, schedule: Schedule | None = None) -> Run:
    rival = chase(run.branch(start, schedule), run.cost)
    # The holder would have gained something from the same sweeps.
    expected = min(run.pace(), ROUGH * run.context.tol) * run.data.row_counts.mean() * min(rival.sweeps, 10)
    return rival if rival.cost < run.cost - expected * (rival.net.n_factors >= run.net.n_factors) else run


def with_fewer_factors(run: Run, rng: np.random.Generator) -> Run:
    """Drops the weakest factor for as long as that pays. New units may take over its work."""
    while run.net.n_factors > (run.net.Q > 0):
        start = structure.whitened(run.point, run.moments())
        start = structure.with_latents(start, np.sort(np.argsort(structure.signal(start))[1:]))
        if run.net.Q:
            start = structure.with_more_units(start, min(SPARE_UNITS, MOST_UNITS - run.net.H), rng)
        rival = _challenged(run, Point.at_rest(start.net, start.latents), NEW_PARTS if run.net.Q else None)
        if rival is run:
            break
        run = rival
    return run


def with_more_room(run: Run, most_factors: int, rng: np.random.Generator) -> Run:
    """Adds factors or units for as long as the run uses nearly all that it was given."""
    most_factors, offered = min(most_factors, MOST_NONLINEAR_FACTORS), run.offered
    while True:
        net, start = run.net, run.point
        if offered[0] <= net.Q < most_factors:
            residuals = np.nan_to_num(run.data.values - run.context.engine.predict(net, start.latents)[0])
            scores = embeddings.principal_components(residuals, min(net.Q, most_factors - net.Q))[0]
            start = structure.with_more_factors(start, scores, rng)
        extra = min(max(net.H // 2, 2 * (start.net.Q - net.Q)), MOST_UNITS - net.H)
        if extra > 0 and (net.H >= 0.85 * offered[1] or start.net.Q > net.Q):
            start = structure.with_more_units(start, extra, rng)
        if start is run.point or (rival := _challenged(run, start, NEW_PARTS)) is run:
            return run
        run, offered = rival, (max(offered[0], start.net.Q), start.net.H)


def improved(run: Run, n_factors: int | None, most_factors: int, rng: np.random.Generator) -> Run:
    """`n_factors`, if given, is kept."""
    run = with_more_room(run, n_factors or most_factors, rng)
    return run if n_factors else with_fewer_factors(run, rng)
