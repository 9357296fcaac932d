"""Grows the model from several starts, and lets starts and structures compete by cost."""

from dataclasses import dataclass

import numpy as np

from nlfa.learning import embeddings, mixture_starts, phases
from nlfa.learning.optimiser import FitSettings, Optimiser, Schedule
from nlfa.learning.search import moves
from nlfa.learning.structure import VariationalState
from nlfa.model import student
from nlfa.model.packed import Floats
from nlfa.model.rows import Cells

FIRST_FACTORS, MOST_S1, SPARE_LATENTS = 12, 8, 2
FIRST_LINEAR_SWEEPS = 10  # enough to build on; the linear model gets more if it stays in the race
GROWTH = Schedule(factors=3, noise=12, scales=15, handover=12, units=30)
UNROLLING = Schedule(factors=15, noise=15, scales=20, handover=10, units=40)
UNROLLING_GAIN, UNROLLING_NOISE = 3.0, 0.15  # a curled sheet needs sharp bends, and a guess that is trusted
BASE_UNITS = 20  # a start has these and two for each factor; too few is worse than too many
HEAT_SWEEPS = 60  # after which the starts are compared
FINALISTS = 2
FEW_FACTORS = 5  # a table that needs no more than this may be a curled line, sheet or solid
FEWEST_TO_UNROLL = 30
NEIGHBOURS = (6, 14)
SOURCE_TOLERANCE = 0.05  # times `tol`: sources keep getting cleaner while the cost hardly moves


@dataclass(frozen=True)
class Options:
    n_factors: int | None = None  # None lets the cost decide
    student: bool = False
    prior: str = "gaussian"
    thorough: bool = True  # else a single start, and no trials of other structures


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
    data, rough = Cells(values), moves.ROUGH * context.tol
    linear = _linear(context, data, options)
    runs = []
    if values.shape[1] > 1 and len(linear.history) + GROWTH.length < context.max_iter:
        Q = options.n_factors or min(max(linear.net.K, 1), FIRST_FACTORS)
        runs.append(_grown(linear, Q, rng).advance(context.max_iter, rough))
        if options.thorough:
            runs = [moves.improved(run, options.n_factors, linear.net.K, rng) for run in runs]
            rivals = _geodesic_starts(linear, runs[0], options, rng)
            runs += [moves.improved(run, options.n_factors, 0, rng) for run in rivals]
    best = min(runs, key=lambda run: run.cost, default=linear)
    linear.advance(2 * FIRST_LINEAR_SWEEPS, rough)
    if best.net.phase == 3:  # a network must not win merely because it found the better optimum
        flat = moves.race_against(linear.branch(phases.flattened(linear.point, best.point)), linear.cost)
        linear = min(linear, flat, key=lambda run: run.cost)
    if moves.within_reach(linear, best):
        linear.advance(context.max_iter, rough)
        if not options.n_factors:
            linear = moves.with_fewer_factors(linear, rng)
        linear.advance(context.max_iter)
    best = min(linear, best.advance(context.max_iter), key=lambda run: run.cost)
    if options.prior != "gaussian" and best.net.n_factors and len(best.history) < context.max_iter:
        change = mixture_starts.clustered if options.prior == "mixture" else mixture_starts.separated
        tol = context.tol * (1 if options.prior == "mixture" else SOURCE_TOLERANCE)
        best = best.branch(change(best.point, rng)).advance(context.max_iter, tol)
    return SearchResult.of(best, linear)


def filled(run: Optimiser) -> Floats:
    """The run's rows, with its predictions in their holes."""
    values = run.data.values
    if not run.data.holes:
        return values
    return np.where(np.isnan(values), run.context.engine.predict(run.net, run.point.latents)[0], values)


def _first_units(Q: int) -> int:
    return BASE_UNITS + 2 * Q


def _linear(context: FitSettings, data: Cells, options: Options) -> Optimiser:
    """Phase 1. Far too many latents would prop each other up, so it starts with few and adds more."""
    first = min(moves.most_latents(data), FIRST_FACTORS)
    K = options.n_factors or min(
        embeddings.linear_rank(np.nan_to_num(data.values), first) + SPARE_LATENTS, first
    )
    start = phases.linear_start(data, K, student.FIRST_DOF if options.student else 0.0)
    run = Optimiser(context, data, start).advance(int(np.clip(context.max_iter // 4, 1, FIRST_LINEAR_SWEEPS)))
    return run if options.n_factors else moves.with_more_latents(run)


def _grown(linear: Optimiser, Q: int, rng: np.random.Generator) -> Optimiser:
    guess = embeddings.principal_components(filled(linear), Q)
    units = _first_units(max(Q, min(linear.net.D, FIRST_FACTORS)))  # few factors have the more to bend
    start = phases.grown(linear.point, guess, units, int(np.clip(linear.net.K, 1, MOST_S1)), rng)
    return linear.branch(start, GROWTH)


def _geodesic_starts(
    linear: Optimiser, best: Optimiser, options: Options, rng: np.random.Generator
) -> list[Optimiser]:
    """Races starts that unroll the table, if it needs few factors. Returns those that may beat `best`."""
    context, (n, D) = linear.context, linear.data.values.shape
    if n < FEWEST_TO_UNROLL or len(linear.history) + HEAT_SWEEPS >= context.max_iter:
        return []
    table, found = filled(best), options.n_factors or best.net.Q
    if found > FEW_FACTORS:
        Q = found if options.n_factors else round(min(embeddings.local_dimension(table), found)) + 1
        runs = [moves.race_against(_grown(linear, Q, rng), best.cost)] if found - 1 > Q else []
        return [run for run in runs if run.cost < best.cost + 0.25 * D]
    counts = [found] if options.n_factors else range(1, min(max(found, 2), 3, D - 1) + 1)
    guesses = [
        (s[:, :Q], sizes[:Q])
        for s, sizes in embeddings.unrolled(table, NEIGHBOURS, max(counts))
        for Q in counts
    ]
    guesses += [embeddings.leading_column(table)] * (1 in counts)

    def heat(start: VariationalState) -> Optimiser:
        return linear.branch(start, UNROLLING).advance(HEAT_SWEEPS)

    starts = [
        phases.grown(
            linear.point, guess, _first_units(len(guess[1])), 1, rng, UNROLLING_GAIN, UNROLLING_NOISE, False
        )
        for guess in guesses
    ]
    runs = sorted(context.engine.map(heat, starts), key=lambda run: run.cost)[:FINALISTS]
    runs = context.engine.map(lambda run: moves.race_against(run, best.cost), runs)
    return [run for run in runs if run.cost < best.cost + 0.05 * D]
