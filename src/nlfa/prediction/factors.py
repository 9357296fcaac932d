"""A factor model's factors, densities and samples, for tables of codes in the user's columns and units."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nlfa.inference.cells import drawn_choices
from nlfa.inference.interface import FactorModel, Rows, Timeline
from nlfa.inference.rows import chunks
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table.columns import MOST_INDICATORS
from nlfa.table.model import TableModel


@dataclass(frozen=True)
class FactorAnswers:
    table: TableModel
    model: FactorModel

    def chunks(self, n_rows: int) -> Iterable[slice]:
        return chunks(self.table.net, n_rows) if self.model.independent else [slice(0, n_rows)]

    def factors(
        self, engine: Engine, codes: Floats, timeline: Timeline | None, covariance: bool, within: bool = False
    ) -> tuple[Floats, ...]:
        """The factors' posterior means, standard deviations and, on request, covariances.

        They include the offsets of the rows' groups, unless they are to be those `within` them.
        """
        z = self.table.schema.standardise(codes)
        means, roots = self.model.factors(engine, Rows(z, timeline))
        mean, roots = self.table.axes.outward(means), self.table.axes.turn.T @ roots
        blank = ~self.table.schema.shown(z) & self.model.independent
        mean[blank], roots[blank] = 0, np.linalg.cholesky(self.table.axes.correlation)
        mean += 0 if within else self.table.group_factors(z) @ self.table.axes.turn
        std = np.sqrt((roots**2).sum(2))
        return (mean, std, roots @ roots.mT) if covariance else (mean, std)

    def scores(self, engine: Engine, codes: Floats, timeline: Timeline | None) -> tuple[Floats]:
        """Each row's log density, less a penalty for cells that were set aside and are out of place."""
        schema, scaling, values = (
            self.table.schema,
            self.table.schema.scaling,
            self.table.schema.values(codes),
        )
        rows = Rows(scaling.standardise(values), timeline)
        seen, units = ~np.isnan(rows.z[:, : schema.D]), np.log(scaling.scale[scaling.used[: schema.D]])
        scores = np.where(seen.any(1), self.model.log_densities(engine, rows) - seen @ units, 0.0)
        mean, variance = np.zeros((2, *rows.z.shape))
        if scaling.wild(values).any():  # the others are constants and copies, which need no prediction
            mean, variance = self.model.predict(engine, rows)[:2]
        departures = schema.departures(
            values, scaling.restore(mean), scaling.restore_std(np.sqrt(variance)), None
        )
        return (scores + schema.shared_log_chances(codes) - 0.5 * departures.sum(1),)

    def sample(self, given: Floats, rng: np.random.Generator) -> Floats:
        """The codes of a new row for each row of `given`, which has the codes of any covariates."""
        schema = self.table.schema
        values = schema.scaling.restore(self.model.sample(schema.standardise(given)[:, schema.D :], rng))
        codes = schema.possible(np.fmax(schema.codes(values), schema.known_codes(values)))
        for j in schema.categories:  # rare levels share an indicator
            column, own = schema.columns[j], codes[:, j].astype(int)
            if column.width == MOST_INDICATORS:
                chances = (column.slots == column.slots[own, None]) * np.array(column.counts)
                codes[:, j] = drawn_choices(chances / chances.sum(1, keepdims=True), rng)
        return schema.obeyed(np.where(np.isnan(given), codes, given), given, schema.scales, schema.bounds)
