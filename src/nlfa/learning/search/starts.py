"""The models that the search starts from: one linear model, and networks grown on top of it."""

import numpy as np

from nlfa.learning import embeddings, phases
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search import moves
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.tether import Tether
from nlfa.model.cells import Cells
from nlfa.model.packed import Floats


def filled(run: Optimiser) -> Floats:
    """The run's rows, with its predictions in their holes, and without the known inputs' linear effects."""
    data, latents = run.data, run.point.latents
    values = data.filled(run.context.engine.predict(run.net, latents)[0]) if data.weighted else data.values
    return embeddings.unexplained(values, latents.known)


def first_linear(context: FitSettings, data: Cells, n_factors: int | None, dof: float) -> Optimiser:
    """Phase 1, after a few sweeps. Every other run of a search descends from this one."""
    most = min(moves.most_latents(data), SETTINGS.first_factors)
    table = embeddings.unexplained(np.nan_to_num(data.values), data.known)
    K = n_factors or min(embeddings.linear_rank(table, most) + SETTINGS.spare_latents, most)
    run = Optimiser(context, data, phases.linear_start(data, K, dof))
    return run.advance(int(np.clip(context.max_iter // 4, 1, SETTINGS.linear_sweeps)))


def without_factors(context: FitSettings, data: Cells, dof: float, target: float) -> Optimiser:
    """It is left unfinished if it starts too far above the `target` cost."""
    run = Optimiser(context, data, phases.linear_start(data, 0, dof)).advance(SETTINGS.first_sweeps)
    hopeless = run.cost > target + SETTINGS.start_margin * data.row_counts.mean()
    return run if hopeless else run.advance(context.max_iter)


def _first_units(Q: int) -> int:
    return SETTINGS.base_units + SETTINGS.units_per_factor * Q


def tether(run: Optimiser, *guides: Floats) -> Tether:
    """To the principal components of the rows of a run that a network will grow from, and to any `guides`."""
    count = min(max(run.net.n_factors, SETTINGS.first_factors), run.net.D)
    scores, _ = embeddings.principal_components(filled(run), count)
    return Tether.of(
        run.tether.linear_cost if run.tether else run.cost, run.point.latents.known, scores, *guides
    )


def principal_start(linear: Optimiser, Q: int, rng: np.random.Generator) -> Optimiser:
    """Phase 2, with Q principal components as the factors and the linear model's latents as s1."""
    guess = embeddings.principal_components(filled(linear), Q)
    units = _first_units(max(Q, min(linear.net.D, SETTINGS.first_factors)))  # few factors have more to bend
    K = int(np.clip(linear.net.K, 1, SETTINGS.most_s1))
    return linear.branch(phases.grown(linear.point, guess, units, K, rng), SETTINGS.growth, tether(linear))


def geodesic_starts(
    linear: Optimiser, best: Optimiser, n_factors: int | None, rng: np.random.Generator
) -> list[Optimiser]:
    """Races starts that unroll a curled table, and returns those that may beat `best`."""
    if linear.data.n < SETTINGS.fewest_rows or moves.sweeps_left(linear) <= SETTINGS.heat_sweeps:
        return []
    if (n_factors or best.net.n_factors) > SETTINGS.few_factors:
        return []
    if best.data.weights.sum() < SETTINGS.sharpest * best.data.seen.sum():
        return []
    table = filled(best)
    if embeddings.local_dimension(table) > SETTINGS.thickest:
        return []
    most = n_factors or min(max(best.net.n_factors, 2), SETTINGS.most_unrolled, linear.net.D - 1)
    runs = []
    for scores, sizes in embeddings.unrolled(table, SETTINGS.neighbours, most):
        Q = n_factors or max(int(np.count_nonzero(sizes > SETTINGS.thinnest * sizes[0])), 1)
        runs.append(_trusting(linear, (scores[:, :Q], sizes[:Q]), rng))
    finalists = linear.context.engine.map(
        lambda run: moves.race_against(run.advance(SETTINGS.heat_sweeps), best.cost), runs
    )
    return [run for run in finalists if run.cost < best.cost + SETTINGS.unrolled_margin * linear.net.D]


def _trusting(linear: Optimiser, guess: tuple[Floats, Floats], rng: np.random.Generator) -> Optimiser:
    """Phase 2, with sharp units, little noise and a single fresh latent as s1."""
    units = _first_units(guess[0].shape[1]) + SETTINGS.unrolling_units
    gain, noise = SETTINGS.unrolling_gain, SETTINGS.unrolling_noise
    start = phases.grown(linear.point, guess, units, 1, rng, gain, noise, inherit=False)
    return linear.branch(start, SETTINGS.unrolling, tether(linear, guess[0]))
