"""The short fits that make up the ensemble.

They differ on purpose. Stopping early and pruning late raises their cost but lowers their error, and
held-out cells decide which of them count.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import eigvalsh

from nlfa.inference.cells import MIXED_STARTS, CellPrediction
from nlfa.inference.rows import Inverter
from nlfa.learning import embeddings, mixture_starts, phases
from nlfa.learning.kinds import CATEGORY, ORDINAL, Candidates
from nlfa.learning.optimiser import FitSettings, Optimiser, Schedule
from nlfa.learning.search import driver as search
from nlfa.learning.structure import VariationalState
from nlfa.model import student
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats

TOLERANCE, MOST_SWEEPS = 1e-4, 200
LINEAR_FACTORS = (20, 40)  # the second, if even the weakest of the first is clear
CLEAR = 0.75  # the share of a factor's variance that the rows reveal
UNPRUNED = Schedule(scales=MOST_SWEEPS)  # weak factors cost more than they earn, yet they help to predict
LINEAR_STRIDE, LINEAR_PACE = 4, 4e-3  # a linear fit stops when so many sweeps gain so few nats a cell each
GROWTH = Schedule(factors=2, noise=6, scales=30, units=40)
# A network grows for as long as each stride lowers its error on the held-out cells by this share.
FIRST_SWEEPS, STRIDE, MOST_STRIDES, GAIN = 12, 6, 10, 0.01
CLUSTER_SWEEPS, RETURN_SWEEPS = 10, 10
SHAPES_GAIN = 0.03  # of the linear model's error, that shapes must take off to get a network of their own
LEAST_FACTORS = 4
AS_LEARNED = replace(MIXED_STARTS, widened=False)  # for the training rows, whose posteriors are at hand
START_CELLS = 24  # a row's starts times its cells: the more it shows, the fewer explanations it has
LINEAR_STARTS = 3  # the nearest clusters; a farther one seldom explains a row
ROUNDING_CAP = 0.05  # of a column's variance: an indicator's step says little about its noise


@dataclass(frozen=True)
class MemberRecipe:
    factors: int = 0  # at most; with 0 the member stays linear
    units: int = 0  # beyond one for each factor
    gain: float = phases.FIRST_GAIN
    student: bool = False
    clustered: bool = True
    shaped: bool = False  # with a likelihood for each column's kind; else Gaussian where that is possible


RECIPES = (
    MemberRecipe(clustered=False),
    MemberRecipe(),
    MemberRecipe(clustered=False, shaped=True),
    MemberRecipe(10, 20, gain=4.0, student=True),
    MemberRecipe(10, 18, gain=3.0, shaped=True),
)


def context(engine: Engine, show: Callable[[int], None]) -> FitSettings:
    """`show` is told how many sweeps all the members have made."""
    sweeps = itertools.count(1)
    return FitSettings(engine, TOLERANCE, 2 * MOST_SWEEPS, on_sweep=lambda _: show(next(sweeps)))


def streams(rng: np.random.Generator, count: int) -> list[np.random.Generator]:
    """A generator for each job, so that the order in which threads take them does not matter."""
    return [np.random.default_rng(seed) for seed in rng.integers(2**63, size=count)]


def rounding(values: Floats) -> Floats:
    """The variance that rounding adds to each column. Without it, noise collapses onto a common value."""
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    steps = np.min(gaps, axis=0, where=gaps > 0, initial=1.0)
    return np.clip(steps**2 / 12, phases.LEAST_NOISE**2, ROUNDING_CAP)


@dataclass(frozen=True)
class Choices:
    """What the user has fixed for all members. With None, they differ."""

    n_factors: int | None = None  # at most
    student: bool | None = None
    clustered: bool | None = None

    def recipes(self, discrete: bool) -> list[MemberRecipe]:
        """In a `discrete` table, a Gaussian member would spend its bends or clusters on the steps."""
        useful = [r for r in RECIPES if r.shaped or not (discrete and (r.factors or r.clustered))]
        fixed: dict[str, Any] = {"student": self.student, "clustered": self.clustered}
        fixed = {name: value for name, value in fixed.items() if value is not None}
        recipes = [replace(r, factors=min(r.factors, self.n_factors or r.factors), **fixed) for r in useful]
        return list(dict.fromkeys(recipes))


def grow(
    context: FitSettings,
    values: Floats,
    folds: list[np.ndarray],
    floor: Floats,
    candidates: Candidates,
    choices: Choices,
    rng: np.random.Generator,
) -> list[list[Optimiser]]:
    """For each fold, a mask of cells, a team that does not learn from those. All follow the same recipes.

    `floor` is the least noise variance of each column that is taken as Gaussian.
    """
    discrete = _mostly_discrete(candidates, values.shape[1])
    recipes = choices.recipes(discrete)
    likelihoods = {False: candidates.plain(), True: candidates.starts()[-1]}
    if len(likelihoods[True]) == len(likelihoods[False]):  # no column has a shape
        recipes = [recipe for recipe in recipes if not recipe.shaped]

    def root(held: np.ndarray, shaped: bool) -> Optimiser:
        data = Cells(np.where(held, np.nan, values), likelihoods[shaped], candidates.U)
        for most in (choices.n_factors,) if choices.n_factors else LINEAR_FACTORS:
            run = _linear(context, data, floor, most, student.FIRST_DOF if choices.student else 0.0)
            if most > run.net.K or _clarity(run) < CLEAR:
                break
        return run

    kinds = list(itertools.product(range(len(folds)), sorted({recipe.shaped for recipe in recipes})))
    roots = dict(zip(kinds, context.engine.map(lambda k: root(folds[k[0]], k[1]), kinds), strict=True))
    if len(roots) > len(folds) and not discrete:
        squares = np.zeros(2)
        for (k, shaped), run in roots.items():
            squares[int(shaped)] += _missed_squares(run, values, folds[k])
        if squares[1] > (1 - SHAPES_GAIN) ** 2 * squares[0]:
            recipes = [recipe for recipe in recipes if not (recipe.shaped and recipe.factors)]

    def member(k: int, recipe: MemberRecipe, own: np.random.Generator) -> Optimiser:
        return _member(roots[k, recipe.shaped], values, folds[k], recipe, own)

    jobs = [
        (k, *job) for k in range(len(folds)) for job in zip(recipes, streams(rng, len(recipes)), strict=True)
    ]
    runs = context.engine.map(lambda job: member(*job), jobs)
    return [runs[first : first + len(recipes)] for first in range(0, len(runs), len(recipes))]


def inverter(run: Optimiser) -> Inverter:
    """With no more starts than its rows need."""
    starts = max(int(START_CELLS / max(run.data.row_counts.mean(), 1)), 1)
    most = starts if run.net.Q else min(starts + 1, LINEAR_STARTS)
    return replace(Inverter.of(run.point), most_starts=most)


def completed(run: Optimiser, values: Floats) -> Optimiser:
    """Carries on with the held-out cells put back."""
    net, latents = run.net, run.point.latents
    data = run.context.engine.refreshed(net, Cells.of(net, values), latents)
    again = Optimiser(run.context, data, VariationalState.at_rest(net, latents), UNPRUNED)
    return again.advance(RETURN_SWEEPS)


def _mostly_discrete(candidates: Candidates, n_columns: int) -> bool:
    """Whether most of the user's columns hold levels, ratings or Poisson counts."""
    levelled = [each for each in candidates.settled if each.tag in (ORDINAL, CATEGORY)]
    counts = sum(len(each.columns) for each in candidates.counts[:1])
    others = n_columns - candidates.U - counts - sum(len(each.columns) for each in levelled)
    return len(levelled) + counts > others


def _linear(context: FitSettings, data: Cells, floor: Floats, most: int, dof: float) -> Optimiser:
    floor = floor[: data.values.shape[1]].copy()
    start = phases.linear_start(data, max(min(most, len(floor) - 1, data.n - 1), 0), dof)
    for likelihood in data.likelihoods:
        floor[likelihood.columns] = start.net.floor[likelihood.columns]
    run = Optimiser(context, data, replace(start, net=start.net.changed(floor=floor)), UNPRUNED).advance(2)
    for _ in range(MOST_SWEEPS // LINEAR_STRIDE // 2):
        before = run.cost
        if before - run.advance(LINEAR_STRIDE).cost < LINEAR_PACE * LINEAR_STRIDE * data.row_counts.mean():
            break
    return run


def _clarity(linear: Optimiser) -> float:
    """The share of the weakest factor's variance that lies between the rows' posterior means."""
    means, spreads = linear.point.latents.means, linear.point.latents.spreads
    between, within = means.T @ means, np.tensordot(spreads, spreads, ((0, 2), (0, 2)))
    return float(eigvalsh(between, between + within)[0])


def _error(run: Optimiser, values: Floats, held: np.ndarray) -> float:
    """The summed distances of the outputs from the hidden values of the held-out cells."""
    rows = np.flatnonzero(held.any(1))
    outputs = run.context.engine.predict(run.net, run.point.latents)[0][rows]
    misses = (outputs - Cells.of(run.net, values[rows]).values)[held[rows, : run.net.D]]
    return float(np.nansum(np.abs(misses)))


def _missed_squares(run: Optimiser, values: Floats, held: np.ndarray) -> float:
    """The summed squares by which the fills miss the held-out cells, as these were recorded."""
    rows = np.flatnonzero(held.any(1))
    z, latents = run.data.recorded[rows], run.point.latents.rows(rows)
    fills = CellPrediction.at(run.context.engine, Inverter.of(run.point), z, latents, AS_LEARNED).mean
    return float(np.nansum((fills - values[rows])[held[rows]] ** 2))


def _member(
    linear: Optimiser, values: Floats, held: np.ndarray, recipe: MemberRecipe, rng: np.random.Generator
) -> Optimiser:
    run, K = linear, linear.net.K
    if K and recipe.factors:
        Q = min(max(K, min(LEAST_FACTORS, *linear.data.values.shape)), recipe.factors)
        guess = embeddings.principal_components(search.filled(linear), Q)
        start = phases.grown(linear.point, guess, Q + recipe.units, 0, rng, recipe.gain)
        start = replace(start, net=start.net.changed(dof=recipe.student * student.FIRST_DOF))
        run = linear.branch(start, GROWTH).advance(FIRST_SWEEPS)
        error = _error(run, values, held)
        for _ in range(MOST_STRIDES):
            before, error = error, _error(run.advance(STRIDE), values, held)
            if error >= (1 - GAIN) * before:
                break
    if K and recipe.clustered:
        run = run.branch(mixture_starts.clustered(run.point, rng)).advance(CLUSTER_SWEEPS)
    return run
