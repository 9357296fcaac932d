"""From a table in the user's units to a fitted model, with what there is to say about the fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from nlfa.inference.rows import Inverter, chunks
from nlfa.learning import fitting, streaming
from nlfa.learning.axes import find_axes, remeasured
from nlfa.learning.optimiser import FitSettings, Sweep
from nlfa.learning.search.driver import Options, SearchResult
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.streaming import BatchStatistics, RunningStatistics
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.table.model import TableModel
from nlfa.table.scaling import Scaling
from nlfa.table.sources import ChunkStatistics, Parts, Sample

SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 1 << 23  # a table beyond either is sampled, and then streamed
SETTLING_ROWS = 4000
GROWTH = 1.3  # each round of a pass brings the rows seen up by this factor
TYPICAL_ROWS = 2000  # drawn from the prior, to measure what the factors do when no rows are at hand


@dataclass(frozen=True)
class Recipe:
    options: Options
    rotation: str | None
    tol: float
    max_iter: int
    seed: int


@dataclass(frozen=True)
class FitResult:
    """Small enough to send between machines. Costs are nats per shown row of standardised data."""

    fitted: TableModel
    memory: RunningStatistics
    history: dict[str, np.ndarray]  # an array for each field of a Record
    advantage: float  # of this model's cost over the linear model's, on the rows that both were fitted to
    n_rows: int
    shown: float  # the share of rows that are not blank
    stopped: str  # why learning stopped before it converged, or nothing
    notes: list[str]
    wild: Indices  # (cells, 2)

    def check(self) -> None:
        if not self.memory.fits(self.fitted.net):
            raise ValueError("the running sums do not fit the network")

    def in_units(self, cost: Floats | float) -> Floats:
        """Nats per row of the user's table."""
        scaling = self.fitted.scaling
        return self.shown * (cost + self.memory.sums.counts @ np.log(scaling.scale[scaling.used]))


def _affordable(rows: int, n_columns: int) -> int:
    return max(min(rows, SAMPLE_CELLS // n_columns), fitting.SEARCH_ROWS)


def settling_rows(n_columns: int) -> int:
    """How many rows of a stream decide its structure."""
    return _affordable(SETTLING_ROWS, n_columns)


def train(
    table: Parts, recipe: Recipe, on_sweep: Callable[[Sweep], None], on_rows: Callable[[float], None]
) -> FitResult:
    """Fits a sample of the rows where it was gathered and then, unless that was all of them, streams all."""
    count = _affordable(SAMPLE_ROWS, table.n_columns)
    share = count / table.n_rows
    trained: FitResult = table.reduce(
        partial(Sample.of, count, table.n_rows, recipe.seed),
        Sample.merged,
        partial(_fit_sample, recipe, share, on_sweep),
    )
    if share >= 1 and trained.memory.seen == round(trained.shown * table.n_rows):
        return trained
    return _streamed(table, trained, recipe, on_rows)


def _fit_sample(
    recipe: Recipe, share: float, on_sweep: Callable[[Sweep], None], engine: Engine, sample: Sample
) -> FitResult:
    values, options = sample.values, recipe.options
    scaling = Scaling.of(values)
    if not len(scaling.used):
        raise ValueError("Every column is constant or empty, so there is nothing to model.")
    z = scaling.standardise(values)
    shown = ~np.isnan(z).all(1)
    context = FitSettings(engine, recipe.tol, recipe.max_iter, options.n_factors or 0, on_sweep)
    rng = np.random.default_rng(recipe.seed)
    found = fitting.fit(context, z if shown.all() else z[shown], options, rng, share)
    run = found.best
    fitted = TableModel(
        scaling, Inverter.of(run.point), find_axes(run.net, run.point.latents.means, recipe.rotation)
    )
    history = dict(zip(Sweep._fields, map(np.array, zip(*run.history, strict=True)), strict=True))
    stopped = f"it reached max_iter={recipe.max_iter} while the cost was still falling"
    return FitResult(
        fitted, RunningStatistics.of(run), history, found.advantage, len(values), shown.mean(),
        "" if run.converged else stopped, _ceilings(found, options), np.argwhere(scaling.wild(values)),
    )  # fmt: skip


def _streamed(
    table: Parts, trained: FitResult, recipe: Recipe, on_rows: Callable[[float], None]
) -> FitResult:
    """One pass over all rows, in rounds of growing size. It counts as the last sweep."""
    n, start = table.n_rows, trained.memory.seen
    marks = np.geomspace(start, start + n, 2 + int(math.log(1 + n / start, GROWTH)))
    shares = [0.0, *((marks[1:-1] - start) / n), 1.0]
    history = {
        name: np.append(past[: recipe.max_iter - 1], past[-1]) for name, past in trained.history.items()
    }
    trained, wild = replace(trained, history=history), []
    for span in pairwise(shares):
        on_rows(span[0])
        fitted = trained.fitted
        seen = table.reduce(
            partial(ChunkStatistics.of, fitted.scaling, fitted.inverter, span, recipe.seed),
            ChunkStatistics.merged,
        )
        wild.append(seen.wild)
        if seen.evidence:
            trained = _adapted(trained, seen.evidence, trained.shown * n)
    fitted, shown = trained.fitted, (trained.memory.seen - start) / n
    axes = find_axes(fitted.net, _typical_factors(fitted.net), recipe.rotation)
    return replace(
        trained, fitted=replace(fitted, axes=axes), n_rows=n, shown=shown,
        memory=replace(trained.memory, seen=shown * n), wild=np.unique(np.vstack(wild), axis=0),
    )  # fmt: skip


def continued(engine: Engine, trained: FitResult, values: Floats) -> FitResult:
    """Adapts a model to further rows. Its last record then stands for all that came since the fit."""
    scaling, wild = trained.fitted.scaling, []
    for rows in chunks(trained.fitted.net, len(values)):
        inverter, positions = trained.fitted.inverter, np.arange(rows.start, rows.stop)
        seen, factors = ChunkStatistics.and_factors(scaling, inverter, engine, values[rows], positions)
        wild.append(seen.wild)
        if seen.evidence:
            trained = replace(trained, fitted=replace(trained.fitted, inverter=inverter.visiting(factors)))
            trained = _adapted(trained, seen.evidence, trained.memory.seen + len(factors))
    fitted, n_rows = trained.fitted, trained.n_rows + len(values)
    fitted = replace(fitted, axes=remeasured(fitted.axes, fitted.net, _typical_factors(fitted.net)))
    return replace(
        trained, fitted=fitted, n_rows=n_rows, shown=trained.memory.seen / n_rows, wild=np.vstack(wild)
    )


def _adapted(trained: FitResult, evidence: BatchStatistics, n_rows: float) -> FitResult:
    fitted = trained.fitted
    net, memory, cost = streaming.adapt(fitted.net, trained.memory, evidence, n_rows)
    history = {**trained.history, "cost": np.append(trained.history["cost"][:-1], cost)}
    return replace(
        trained,
        fitted=replace(fitted, inverter=replace(fitted.inverter, net=net)),
        memory=memory,
        history=history,
    )


def _typical_factors(net: Network) -> Floats:
    return net.draw_factors(TYPICAL_ROWS, np.random.default_rng(0))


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
