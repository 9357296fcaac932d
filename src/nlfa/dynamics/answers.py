"""An ensemble's answers for a whole table of codes, in the user's columns, units and order of rows."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.dynamics.ensemble import Ensemble, Filling
from nlfa.dynamics.phases import aligned
from nlfa.dynamics.series import Series
from nlfa.imputation import levels
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.table.clock import Timeline
from nlfa.table.schema import Schema


def on_grid(z: Floats, timeline: Timeline) -> tuple[Series, Indices]:
    """The rows of a table as a series, and where each of them lies in it."""
    series, slots = Series.of(z[timeline.order], timeline.times, timeline.steps)
    return series, timeline.in_table_order(slots)


@dataclass(frozen=True)
class Fills:
    """Each number and indicator of a table, as (rows, values). A cell that is known has no spread."""

    schema: Schema
    mean: Floats
    std: Floats
    bounds: Floats  # (2, user's columns)

    def probabilities(self) -> dict[int, Floats]:
        return {j: self.schema.probabilities(self.mean, j, std=self.std) for j in self.schema.categories}

    def numbers(self, reach: Floats | float) -> Floats:
        """Codes for the numeric columns, so many standard deviations from their means; NaN for the others."""
        return np.clip(self.schema.numbers(self.mean + reach * self.std), *self.bounds)

    def best(self) -> Floats:
        """The codes that err least: a number's mean, and the likeliest level."""
        best = self.numbers(0)
        for j, chances in self.probabilities().items():
            best[:, j] = chances.argmax(1)
        return best


@dataclass(frozen=True)
class SeriesModel:
    schema: Schema
    ensemble: Ensemble
    bounds: Floats  # (2, user's columns), of the numbers that it gives
    ordered: bool = True  # whether the training rows' order mattered

    def fills(self, engine: Engine, codes: Floats, timeline: Timeline) -> Fills:
        return self._filled(engine, codes, timeline)[0]

    def interval(self, engine: Engine, codes: Floats, timeline: Timeline, level: float) -> list[Floats]:
        fills, reach = self.fills(engine, codes, timeline), self.ensemble.gaps.reach(level)
        return [fills.numbers(-reach), fills.numbers(reach)]

    def draws(
        self, engine: Engine, codes: Floats, timeline: Timeline, count: int, rng: np.random.Generator
    ) -> list[Floats]:
        """Completed tables, each of which follows one whole path."""
        fills, filling, slots = self._filled(engine, codes, timeline)
        schema, probabilities, tables = self.schema, fills.probabilities(), []
        for path in filling.deviates(count, rng):
            deviates = path[slots][:, np.maximum(schema.scaling.source, 0)] * np.sign(schema.scaling.scale)
            drawn = np.clip(schema.possible(fills.numbers(deviates)), *self.bounds)
            for j, chances in probabilities.items():
                drawn[:, j] = levels.drawn(schema.columns[j], chances, deviates[:, schema.owners == j], rng)
            tables.append(drawn)
        return tables

    def factors(self, engine: Engine, codes: Floats, timeline: Timeline) -> tuple[Floats, Floats]:
        """Their means and covariances."""
        series, slots = self._series(codes, timeline)
        means, covariances = self.ensemble.factors(engine, series)
        return means[slots], covariances[slots]

    def forecast(
        self, engine: Engine, codes: Floats, timeline: Timeline, future: Floats, level: float
    ) -> list[Floats]:
        """The codes of the means, and of the intervals' two ends. `future` has the covariates' codes."""
        assert self.ensemble.forecasts
        scaling, reach = self.schema.scaling, self.ensemble.forecasts.reach(level)
        series = on_grid(self.schema.standardise(np.asarray(codes, float)), timeline)[0]
        mean, std = self.ensemble.forecast(
            engine, series, self.schema.standardise(future)[:, self.schema.D :]
        )
        fills = Fills(self.schema, scaling.restore(mean), scaling.restore_std(std), self.bounds)
        found = fills.best(), fills.numbers(-reach), fills.numbers(reach)
        return [np.where(self.schema.is_known, future, codes) for codes in found]

    def _series(self, codes: Floats, timeline: Timeline) -> tuple[Series, Indices]:
        series, slots = on_grid(self.schema.standardise(codes), timeline)
        if timeline.counted:
            series = replace(series, times=aligned(self.ensemble.members[0], series))
        return series, slots

    def _filled(self, engine: Engine, codes: Floats, timeline: Timeline) -> tuple[Fills, Filling, Indices]:
        series, slots = self._series(codes, timeline)
        filling, scaling, z = self.ensemble.filling(engine, series), self.schema.scaling, series.z[slots]
        values, holes = self.schema.values(codes), np.isnan(z)
        mean = scaling.restore(np.where(holes, filling.mean[slots], z))  # so a hole takes its copy's value
        std, seen = scaling.restore_std(filling.std[slots] * holes), ~np.isnan(values)
        return Fills(self.schema, np.where(seen, values, mean), std * ~seen, self.bounds), filling, slots
