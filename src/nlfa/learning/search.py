"""Grows the model from several starts, and lets starts and structures compete by cost."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.learning import phases, priors
from nlfa.learning.optimiser import Context, Run, Schedule
from nlfa.learning.structure import Point
from nlfa.model import student
from nlfa.model.packed import Floats
from nlfa.model.rows import Data

MOST_FACTORS, MOST_UNITS = 64, 96
LEAST_NOISE_VARIANCE = 1e-10


@dataclass(frozen=True)
class Options:
    n_factors: int | None = None  # None lets the cost decide
    student: bool = False
    prior: str = "gaussian"


@dataclass(frozen=True)
class Found:
    """The cheapest run, and the linear one (which may be the same)."""

    best: Run
    linear: Run
    notes: tuple[str, ...] = ()


def search(context: Context, values: Floats, options: Options, rng: np.random.Generator) -> Found:
    data = Data(values)
    D = values.shape[1]
    start = phases.linear_start(
        data, options.n_factors or min(D - 1, 24, data.n - 1), np.full(D, LEAST_NOISE_VARIANCE)
    )
    if options.student:
        start = replace(start, net=start.net.changed(dof=student.FIRST_DOF))
    linear = Run(context, data, start).advance(30)
    runs = [linear]
    if linear.net.K and context.max_iter > 100:
        factors, sizes = phases.principal_components(np.nan_to_num(values), min(12, linear.net.K))
        start = phases.grown(linear.point, factors, sizes, 40, min(15, linear.net.K), 1.0, rng)
        runs.append(linear.branch(start, Schedule(10, 20, 30, 60, 60)).advance(300))
    linear.advance(100)
    best = min(runs, key=lambda run: run.cost)
    if options.prior != "gaussian" and best.net.n_factors:
        change = priors.clustered if options.prior == "mixture" else priors.separated
        best = best.branch(change(best.point, rng)).advance(100)
    return Found(best, linear)
