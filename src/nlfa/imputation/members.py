"""The short fits that make up the ensemble."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nlfa.learning import embeddings, phases, priors, search
from nlfa.learning.optimiser import Context, Run
from nlfa.learning.structure import Point
from nlfa.model import student
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.model.rows import Data

TOLERANCE, MOST_SWEEPS = 1e-4, 1000
RETURN_SWEEPS = 20


def context(engine: Engine, show: Callable[[int], None]) -> Context:
    """`show` is told how many sweeps all the members have made."""
    sweeps = itertools.count(1)
    return Context(engine, TOLERANCE, MOST_SWEEPS, on_sweep=lambda _: show(next(sweeps)))


def streams(rng: np.random.Generator, count: int) -> list[np.random.Generator]:
    """A generator for each job, so that the order in which threads take them does not matter."""
    return [np.random.default_rng(seed) for seed in rng.integers(2**63, size=count)]


def grow(context: Context, values: Floats, floor: Floats, rng: np.random.Generator) -> list[Run]:
    data = Data(values)
    start = phases.linear_start(data, max(min(values.shape[1] - 1, 30, data.n - 1), 0), student.FIRST_DOF)
    linear = Run(context, data, replace(start, net=start.net.changed(floor=floor))).advance(30)
    if not linear.net.K:
        return [linear] * 4
    guess = embeddings.principal_components(search.filled(linear), min(12, linear.net.K))

    def nonlinear(rng: np.random.Generator) -> Run:
        start = phases.grown(linear.point, guess, 30, min(15, linear.net.K), rng)
        run = linear.branch(start, search.GROWTH).advance(80)
        return run.branch(priors.clustered(run.point, rng)).advance(30)

    return [linear, *context.engine.map(nonlinear, streams(rng, 3))]


def completed(run: Run, data: Data) -> Run:
    """Carries on with the held-out cells put back."""
    return Run(run.context, data, Point.at_rest(run.net, run.point.latents)).advance(RETURN_SWEEPS)
