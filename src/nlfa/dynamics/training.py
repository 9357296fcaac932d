"""From a table's codes and their times to a `SeriesModel`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlfa.dynamics import fitting, preparing
from nlfa.dynamics.answers import Fills, SeriesModel, on_grid
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.series import Series
from nlfa.inference.rows import Inverter
from nlfa.learning.kinds import Candidates
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table.clock import Clock, Timeline
from nlfa.table.scaling import EMPTY
from nlfa.table.schema import Schema

UNORDERED = (
    "The rows do not seem to depend on those before them, so holes are filled as they are without time."
)


@dataclass(frozen=True)
class Log:
    """A table to learn from, whose rows have times."""

    schema: Schema
    codes: Floats
    timeline: Timeline
    clock: Clock

    @cached_property
    def z(self) -> Floats:
        return self.schema.standardise(np.asarray(self.codes, float))

    @cached_property
    def series(self) -> Series:
        return on_grid(self.z, self.timeline)[0]

    @cached_property
    def sample(self) -> Series:
        return preparing.learnable(self.series)

    @cached_property
    def cycles(self) -> Cycles:
        return Cycles.of(self.sample, self.clock.calendar)

    @cached_property
    def ordered(self) -> bool:
        """Whether the rows' order tells anything."""
        if not self.schema.D:
            return False
        own = replace(self.sample, z=self.sample.z[:, : self.schema.D])
        return preparing.order_matters(own) or len(self.cycles.periods) > 0


def forecaster(
    engine: Engine, log: Log, inverter: Inverter, rng: np.random.Generator, say: Callable[[str], None]
) -> SeriesModel:
    """With dynamics for the factors of a network that is already fitted."""
    network = inverter if inverter.net.n_factors else None
    task = fitting.Task(log.sample, log.schema.model_kinds, log.cycles, True, lambda _: network)
    return SeriesModel(log.schema, fitting.fit(engine, task, rng, say)[0], log.schema.bounds, log.ordered)


def filler(
    engine: Engine,
    log: Log,
    bounds: tuple[Floats, Floats],
    most_factors: int | None,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> tuple[SeriesModel, Floats]:
    """Also returns the held-out errors of its fills and of the baseline, as (2, user's columns)."""
    schema, candidates = log.schema, Candidates.of(log.sample.z, log.schema.model_kinds)
    censored = [real.straight for real in candidates.reals if real.scored.censored.any()]
    likelihoods = (*candidates.settled, *candidates.counts[:1], *censored)

    def network(z: Floats) -> Inverter | None:
        return preparing.short_fit(engine, z, likelihoods, schema.U, most_factors, rng)

    task = fitting.Task(log.sample, schema.model_kinds, log.cycles, False, network)
    ensemble, (mean, std) = fitting.fit(engine, task, rng, say)
    model = SeriesModel(schema, ensemble, np.array(bounds))
    return model, _errors(model, log.sample.z, mean, std)


def _errors(model: SeriesModel, z: Floats, mean: Floats, std: Floats) -> Floats:
    """The RMSE of a number, or the share of wrong levels. `mean` is NaN where nothing was held out."""
    schema, scaling = model.schema, model.schema.scaling
    asked = np.zeros((len(z), len(schema.columns)), bool)
    asked[:, schema.owners] = ~np.isnan(mean[:, np.maximum(scaling.source, 0)]) & (scaling.source != EMPTY)
    z, mean, std = map(np.nan_to_num, (z, mean, std))
    truth = schema.codes(scaling.restore(z))
    fills = Fills(schema, scaling.restore(mean), scaling.restore_std(std), model.bounds)
    baseline = np.nan_to_num(schema.numbers(scaling.centre[None]))  # a mean, or the commonest level
    misses = np.array([fills.best() - truth, baseline - truth])
    with np.errstate(invalid="ignore"):
        losses = (np.where(schema.is_number, misses**2, misses != 0) * asked).sum(1) / asked.sum(0)
    return np.where(schema.is_number, np.sqrt(losses), losses)
