"""From a table in the user's units to a fitted model, with what there is to say about the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nlfa.inference.correlation import NoiseCorrelation
from nlfa.inference.rows import Inverter, chunks
from nlfa.learning import fitting, streaming, weighing
from nlfa.learning.axes import find_axes, remeasured
from nlfa.learning.kinds import CATEGORY, Candidates
from nlfa.learning.optimiser import FitSettings, Optimiser, Sweep
from nlfa.learning.search.driver import Options, SearchResult
from nlfa.learning.search.patterned import Unpatterned, unpatterned
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.stability import stabilities
from nlfa.learning.streaming import BatchStatistics, RunningStatistics
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.psychometrics.residuals import Residuals
from nlfa.table import passes
from nlfa.table.covariates import Covariates
from nlfa.table.model import TableModel, typical_factors
from nlfa.table.observed import Observed
from nlfa.table.patterns import Pattern
from nlfa.table.schema import Schema
from nlfa.table.sources import Parts, Sample, random_rows

SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 1 << 23  # a table beyond either is sampled, and then streamed
SETTLING_ROWS = 4000


@dataclass(frozen=True)
class Recipe:
    options: Options
    kinds: list[str]
    rotation: str | None
    seed: int
    refits: bool = True  # whether the factors' stability is measured
    pattern: Pattern | None = None

    def options_for(self, schema: Schema) -> Options:
        pattern = self.pattern.of_network(schema) if self.pattern else None
        return replace(self.options, kinds=schema.model_kinds, pattern=pattern)


@dataclass(frozen=True)
class FitResult:
    """Costs are nats per shown row of standardised data."""

    model: TableModel
    memory: RunningStatistics
    history: dict[str, np.ndarray]  # an array for each field of a Sweep
    advantage: float  # of this model's cost over the linear model's, on the rows that both were fitted to
    n_rows: int
    shown: float  # the share of rows that are not blank
    stopped: str  # why learning stopped before it converged, or nothing
    ceilings: list[str]  # what to say of each that the model reached
    wild: Indices  # (cells, 2)
    effective_rows: float  # so many independent rows of equal weight would tell as much
    residuals: Residuals | None  # None in a file that was saved without them
    stabilities: Floats | None = None  # likewise; each factor's correlation with a refit's
    observed: Observed | None = None  # None unless the model is linear, and has learned no further rows
    unpatterned: Unpatterned | None = None  # None without a pattern

    def in_units(self, cost: Floats | float) -> Floats:
        """Nats per row of the user's table."""
        scaling = self.model.schema.scaling
        counts = self.memory.sums.counts.copy()
        for likelihood in self.model.net.likelihoods:  # a category's later questions are not always asked
            if likelihood.tag == CATEGORY:
                counts[likelihood.columns] = counts[likelihood.columns[0]]
        return self.shown * (cost + counts @ np.log(scaling.scale[scaling.used[: len(counts)]]))


def affordable(rows: int, n_columns: int) -> int:
    """So many rows, or fewer if they would hold too many cells."""
    return max(min(rows, SAMPLE_CELLS // n_columns), fitting.SEARCH_ROWS)


def settling_rows(n_columns: int) -> int:
    """How many rows of a stream decide its structure."""
    return affordable(SETTLING_ROWS, n_columns)


def train(
    context: FitSettings, table: Parts, recipe: Recipe, on_rows: Callable[[float], None]
) -> tuple[FitResult, Sample]:
    """Fits a sample of the rows and then, unless that was all of them, streams all."""
    count = affordable(SAMPLE_ROWS, sum(column.width for column in table.columns))
    share = count / table.n_rows
    rows = random_rows(table.n_rows, count, np.random.default_rng([recipe.seed, 0]))
    sample = _sample(context.engine, table, recipe, rows)
    options = recipe.options_for(sample.schema)
    found = fitting.fit(context, sample.z, options, np.random.default_rng(recipe.seed), share)
    result = _result(sample, recipe, found, found.best)
    if share >= 1 and result.memory.seen == len(sample.z):
        return result, sample
    return _streamed(context, table, result, recipe, on_rows), sample


def train_weighted(
    context: FitSettings, table: Parts, recipe: Recipe, weights: Floats
) -> tuple[FitResult, Sample]:
    """The structure is found on as many rows as the weights are worth, and then learned from all."""
    count = affordable(SAMPLE_ROWS, sum(column.width for column in table.columns))
    if np.count_nonzero(weights) > count:
        weights = np.bincount(weighing.repeated(weights, count), minlength=len(weights)).astype(float)
    sample = _sample(context.engine, table, recipe, np.flatnonzero(weights))
    schema, codes = sample.schema, sample.codes[sample.shown]
    weights = weights[sample.positions]
    schema = replace(schema, scaling=schema.scaling.reweighed(schema.values(codes), weights))
    z, options = schema.standardise(codes), recipe.options_for(schema)
    sample = replace(sample, schema=schema, z=z[weighing.representative(weights)], weights=weights)
    rng, candidates = np.random.default_rng(recipe.seed), Candidates.of(z, schema.model_kinds)
    found = fitting.fit(context, sample.z, options, rng, candidates=candidates)
    run, effective = fitting.reweighed(context, found.best, z, weights)
    return replace(_result(sample, recipe, found, run), n_rows=table.n_rows, effective_rows=effective), sample


def _sample(engine: Engine, table: Parts, recipe: Recipe, rows: Indices) -> Sample:
    sample = Sample.of(engine, table, recipe.kinds, rows)
    if not sample.z.size:
        raise ValueError(
            "Every column is constant or empty, at least within any groups, so there is nothing to model."
        )
    return sample


def _result(sample: Sample, recipe: Recipe, found: SearchResult, run: Optimiser) -> FitResult:
    """Of `run`, which is the one that was `found` or has carried on from it."""
    engine, best, rng = run.context.engine, found.best, np.random.default_rng([recipe.seed, 2])
    axes_of = partial(find_axes, rotation=recipe.rotation, every=bool(recipe.options.n_factors))
    axes = axes_of(run.net, run.point.latents.means)
    correlation = NoiseCorrelation.of(engine, best.net, best.data, best.point.latents)
    covariates = Covariates.of(sample.schema, run.point.latents.known)
    stopped = f"it reached max_iter={run.context.max_iter} while the cost was still falling"
    return FitResult(
        model=TableModel(sample.schema, Inverter.of(run.point), axes, correlation, covariates),
        memory=RunningStatistics.of(run),
        history=dict(zip(Sweep._fields, map(np.array, zip(*run.history, strict=True)), strict=True)),
        advantage=found.advantage,
        n_rows=len(sample.codes),
        shown=sample.shown.mean(),
        stopped="" if run.converged else stopped,
        ceilings=_ceilings(found, recipe.options),
        wild=sample.wild,
        effective_rows=run.data.n,
        residuals=Residuals.of(engine, run.net, run.data, run.point.latents),
        stabilities=stabilities(found, axes_of, rng) if recipe.refits else None,
        unpatterned=unpatterned(best, rng) if recipe.pattern else None,
    )


def _streamed(
    context: FitSettings, table: Parts, result: FitResult, recipe: Recipe, on_rows: Callable[[float], None]
) -> FitResult:
    """One pass over all rows, in rounds of growing size. It counts as the last sweep."""
    n, start = table.n_rows, result.memory.seen
    history = {
        name: np.append(past[: context.max_iter - 1], past[-1]) for name, past in result.history.items()
    }
    result, wild = replace(result, history=history), []
    for span in passes.spans(start, n):
        on_rows(span[0])
        asked = passes.Round(result.model.schema, [result.model.inverter], span, recipe.seed)
        (statistics,), cells = asked.over(context.engine, table)
        wild.append(cells)
        if statistics:
            result = _adapted(result, statistics, result.shown * n)
    model, shown = result.model, (result.memory.seen - start) / n
    axes = find_axes(model.net, typical_factors(model.net), recipe.rotation, bool(recipe.options.n_factors))
    model = replace(model, axes=axes)
    memory = replace(result.memory, seen=shown * n)
    return replace(
        result, model=model, n_rows=n, shown=shown, memory=memory, wild=np.unique(np.vstack(wild), axis=0)
    )


def continued(engine: Engine, result: FitResult, codes: Floats) -> FitResult:
    """Adapts a model to further rows. Its last record then stands for all that came since the fit."""
    wild, residuals = [], []

    def watch(*inferred: Any) -> None:
        residuals.append(partial(Residuals.of, earlier=result.memory.seen)(*inferred))

    for rows in chunks(result.model.net, len(codes)):
        schema, own = result.model.schema, np.asarray(codes[rows], float)
        wild.append(schema.wild_cells(own, np.arange(rows.start, rows.stop)))
        z = schema.standardise(own)
        if len(z := z[schema.shown(z)]):
            statistics, factors = streaming.observe(engine, result.model.inverter, z, watch)
            fading = (1 + len(factors) / result.memory.seen) ** (1 - streaming.FORGETTING)
            result = replace(result, residuals=residuals.pop().after(result.residuals, fading))
            result = _adapted(result, statistics, result.memory.seen + len(factors))
    model, n_rows = result.model, result.n_rows + len(codes)
    model = replace(model, axes=remeasured(model.axes, model.net, typical_factors(model.net)))
    result = replace(result, observed=None)
    return replace(
        result, model=model, n_rows=n_rows, shown=result.memory.seen / n_rows, wild=np.vstack(wild)
    )


def _adapted(result: FitResult, statistics: BatchStatistics, n_rows: float) -> FitResult:
    inverter = result.model.inverter
    net, memory, cost = streaming.adapt(inverter.net, result.memory, statistics, n_rows)
    history = {**result.history, "cost": np.append(result.history["cost"][:-1], cost)}
    model = replace(result.model, inverter=replace(inverter, net=net))
    kept = (result.memory.seen / memory.seen) ** streaming.FORGETTING  # the earlier rows' share of the means
    rows = 1 / (kept**2 / result.effective_rows + (1 - kept) ** 2 / statistics.sums.n_rows)
    return replace(result, model=model, memory=memory, history=history, effective_rows=min(rows, n_rows))


def _ceilings(found: SearchResult, options: Options) -> list[str]:
    net, notes = found.best.net, []
    most = SETTINGS.most_nonlinear_factors if net.Q else SETTINGS.most_factors
    if not options.n_factors and most <= net.n_factors < net.D - 1:
        notes.append(f"The model reached its ceiling of {most} factors; the table may hold more.")
    if len(net.B) >= SETTINGS.most_units:
        notes.append(
            f"The model reached its ceiling of {net.H} hidden units; the table may bend more finely."
        )
    return notes
