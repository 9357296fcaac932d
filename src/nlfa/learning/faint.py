"""Finds factors that were too faint for the search's rows, in the residuals of many more.

Over n rows, D columns of pure noise have no principal component of a variance above (1 + sqrt(D / n))^2, the
edge of Marchenko and Pastur. A factor whose signal-to-noise ratio is r stands out at (1 + r) (1 + D / (n r)).
"""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nlfa.learning import structure
from nlfa.learning.optimiser import Optimiser
from nlfa.learning.search import choices, moves
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.structure import VariationalState
from nlfa.model.packed import Floats
from nlfa.model.priors import StandardNormal

AT_ONCE = 4  # factors that one trial offers
CLEAR = 1.7  # times sqrt(D / n); a lower ratio cannot pay for its weights, and may be noise
POWER_STEPS = 12  # a component near the edge is slow to part from the rest
TRIAL_SWEEPS = 20
GAIN = 0.5  # of the unit that carries a new factor, which leaves it nearly straight


def with_faint_factors(run: Optimiser, prior: str, rng: np.random.Generator) -> Optimiser:
    """A settled network with the further factors that its rows pay for. `prior` is the user's choice."""
    if run.net.prior.isotropic:
        return _grown(run, rng)
    if moves.sweeps_left(run) <= 4 * TRIAL_SWEEPS or not len(_components(run, run.residuals(), 1)[1]):
        return run
    # Only a standard normal prior takes further factors, so clusters or sources are found afresh afterwards.
    rival = _grown(run.branch(run.point.restarted(prior=StandardNormal())).advance(1), rng)
    if rival.net.Q <= run.net.Q:
        return run
    rival = choices.with_prior(rival, prior, rng)
    return moves.cheapest(run, rival) if prior == "auto" else rival


def _grown(run: Optimiser, rng: np.random.Generator) -> Optimiser:
    most = min(SETTINGS.most_nonlinear_factors, run.net.D - 1)
    while moves.sweeps_left(run) > 2 * TRIAL_SWEEPS:
        count = min(AT_ONCE, most - run.net.Q, SETTINGS.most_units - run.net.H)
        residuals = run.residuals()
        if count <= 0 or not len(_components(run, residuals, 1)[1]):
            break
        # A bend that the units miss also shows in the residuals, so both runs get more of them.
        spare = min(SETTINGS.fresh_units, SETTINGS.most_units - run.net.H - count)
        start = run.point.restarted()
        if spare:
            start = structure.with_more_units(start, structure.promising_units(start, residuals, spare, rng))
        run = moves.cheapest(run, run.branch(start, SETTINGS.new_parts).advance(TRIAL_SWEEPS, 0.0))
        scores, ratios = _components(run, run.residuals(), count)
        if not len(ratios):
            break
        rival = run.branch(_offered(run.point, scores, ratios, rng), SETTINGS.new_parts)
        holder = run.branch(run.point.restarted())
        run.context.engine.map(lambda each: each.advance(TRIAL_SWEEPS, 0.0), [rival, holder])
        run = moves.cheapest(holder, rival)
        if run.net.Q < holder.net.Q + AT_ONCE:
            break
    return run


def _components(run: Optimiser, residuals: Floats, count: int) -> tuple[Floats, Floats]:
    """The standard scores and the signal-to-noise ratio of each component that clearly stands out."""
    (n, D), seen = residuals.shape, run.data.seen.mean()
    noises = residuals * np.sqrt(run.net.noise.precision * run.point.latents.weights[:, None] / seen)
    scores, sizes, _ = randomized_svd(noises, count, n_iter=POWER_STEPS, random_state=0)
    excess = np.maximum(sizes**2 / n - 1 - D / n, 0)
    ratios = (excess + np.sqrt(np.maximum(excess**2 - 4 * D / n, 0))) / 2
    clear = ratios > CLEAR * np.sqrt(D / n)
    return scores[:, clear] * np.sqrt(n), ratios[clear]


def _offered(
    point: VariationalState, scores: Floats, ratios: Floats, rng: np.random.Generator
) -> VariationalState:
    """With these factors as a linear model would infer them, and a unit for each."""
    count, wider = len(ratios), structure.with_more_factors(point, scores, rng)
    latents = point.latents.extended(scores * np.sqrt(ratios / (1 + ratios)), 1 / np.sqrt(1 + ratios))
    B, units = wider.net.B.copy(), np.zeros((count, wider.net.B.shape[1]))
    B[:, -count:], units[:, -count:] = 0, GAIN * np.eye(count)
    return structure.with_more_units(replace(wider, net=wider.net.changed(B=B), latents=latents), units)
