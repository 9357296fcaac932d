"""Evidence for the number of factors: a fit with each count, and parallel analysis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nlfa.inference.cells import BEST_START, CellPrediction
from nlfa.inference.rows import chunks
from nlfa.learning.embeddings import unexplained
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search.driver import Options
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.psychometrics import parallel
from nlfa.table.model import TableModel
from nlfa.table.sources import Parts, Sample, Whole, random_rows
from nlfa.table.training import Recipe, settling_rows, train

HIDDEN_SHARE = 0.1  # of the cells; more would change which count is best
BEYOND = 3  # counts past the model's own, to show where the curves turn
MOST_EIGENVALUES = 100  # well past the most factors that a model can have
MOST_COUNTS = 12  # each is a whole fit


def usual_counts(found: int, most: int) -> list[int]:
    """From 1 to a few past the `found` number. Where those are too many, they thin out away from it."""
    last = max(min(found + BEYOND, most), found, 1)
    if last <= MOST_COUNTS:
        return list(range(1, last + 1))
    near = range(found - 2, last + 1)
    return sorted({*np.linspace(1, near[0], MOST_COUNTS - len(near) + 1).round().astype(int).tolist(), *near})


def evidence(
    context: FitSettings,
    table: Parts,
    model: TableModel,
    recipe: Recipe,
    counts: Sequence[int],
    on_count: Callable[[int], None],
) -> dict[str, Any]:
    """A number for each of `counts`, under each name. The fits have `model`'s form, and the same holes."""
    engine, net, rng = context.engine, model.net, np.random.default_rng([recipe.seed, 1])
    sample = _sample(engine, table, model.net.D, recipe, rng)
    schema, codes = sample.schema, sample.codes
    hidden = (rng.random(codes.shape) < HIDDEN_SHARE) & ~schema.is_known
    held = np.flatnonzero(schema.scaling.source >= 0)
    holed = codes.copy()  # a copy loses its cell with its twin
    for j, twin in zip(schema.owners[held], schema.model_owners[schema.scaling.source[held]], strict=True):
        holed[hidden[:, twin], j] = np.nan

    prior = net.prior.tag if net.pattern is None else "gaussian"
    options = Options(None, "student" if net.dof else "gaussian", prior, linear=not net.Q)
    costs, squares = [], []
    for count in counts:
        on_count(count)
        own = replace(recipe, options=replace(options, n_factors=count), rotation=None, refits=False)
        settings = replace(context, fewest_factors=count)
        result = train(settings, Whole(table.columns, holed), own, lambda _: None)[0]
        costs.append(float(result.in_units(result.history["cost"][-1])))
        squares.append(_squared_errors(engine, result.model, codes, holed))

    errors, doubts = _relative_errors(np.array(squares))
    found = {"cost": costs, "held_out_error": errors, "held_out_std_error": doubts}
    spectra = _parallel_analysis(sample, max(counts), rng)
    return found | {name: values[np.array(counts) - 1] for name, values in spectra.items()}


def eigenvalues(engine: Engine, table: Parts, model: TableModel, recipe: Recipe) -> dict[str, Floats]:
    """Parallel analysis alone, which needs no fit: the largest eigenvalues, and those that chance gives."""
    rng = np.random.default_rng([recipe.seed, 1])
    sample = _sample(engine, table, model.net.D, recipe, rng)
    return _parallel_analysis(sample, min(len(sample.z), sample.schema.D, MOST_EIGENVALUES), rng)


def _sample(engine: Engine, table: Parts, D: int, recipe: Recipe, rng: np.random.Generator) -> Sample:
    """As many rows as a network of D columns settles on."""
    sample = Sample.of(engine, table, recipe.kinds, random_rows(table.n_rows, settling_rows(D), rng))
    if not sample.z.size:
        raise ValueError("Every column of X is constant or empty, so there is nothing to count.")
    return sample


def _parallel_analysis(sample: Sample, count: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Of the modelled columns, without the covariates' linear effect."""
    z, known = np.hsplit(sample.z, [sample.schema.D])
    z = np.where(np.isnan(z), np.nan, unexplained(np.nan_to_num(z), known))
    chance = parallel.chance_eigenvalues(z, sample.schema.model_owners[: sample.schema.D], count, rng)
    return {"eigenvalue": parallel.eigenvalues(z, count), "parallel_eigenvalue": chance}


def _squared_errors(engine: Engine, model: TableModel, codes: Floats, holed: Floats) -> Floats:
    """(2, rows): each row's sum over its hidden cells, for the model's fills and for the columns' means."""
    sums = np.zeros((2, len(codes)))
    for rows in chunks(model.net, len(codes)):
        truth, z = model.schema.standardise(codes[rows]), model.schema.standardise(holed[rows])
        truth[~np.isnan(z)] = np.nan
        fills = CellPrediction.of(engine, model.inverter, z, BEST_START).mean
        sums[:, rows] = np.nansum((truth - fills) ** 2, 1), np.nansum(truth**2, 1)
    return sums


@np.errstate(invalid="ignore", divide="ignore")  # a tiny table may have no hidden cell
def _relative_errors(squares: Floats) -> tuple[Floats, Floats]:
    """For (counts, 2, rows) sums: the errors, and the standard error of each one's distance from the least.

    error = sqrt(sum of the fills' squares / sum of the means' squares)
    """
    own, plain = squares[:, 0], squares[0, 1].sum()
    errors = np.sqrt(own.sum(1) / plain)
    best = np.nan_to_num(errors).argmin()
    return errors, (own - own[best]).std(1) * np.sqrt(own.shape[1]) / plain / (errors + errors[best])
