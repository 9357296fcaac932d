"""A fitted model's answers, for one chunk of codes in the user's columns and units."""

from dataclasses import dataclass

import numpy as np

from nlfa.inference import cells
from nlfa.inference.cells import BEST_START, CellPrediction
from nlfa.inference.correlation import NoiseCorrelation
from nlfa.inference.density import log_density
from nlfa.inference.rows import Inverter, chunks
from nlfa.learning.axes import Axes
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.table.columns import MOST_INDICATORS
from nlfa.table.schema import Schema

TYPICAL_ROWS = 2000


def typical_factors(net: Network) -> Floats:
    """Drawn from the prior, to measure what the factors do when no rows are at hand."""
    return net.draw_factors(TYPICAL_ROWS, np.random.default_rng(0))


@dataclass(frozen=True)
class TableModel:
    schema: Schema
    inverter: Inverter
    axes: Axes
    correlation: NoiseCorrelation | None = None
    scores_are_bounds: bool = False  # as a model of format version 1 promises; else they are sampled

    @property
    def net(self) -> Network:
        return self.inverter.net

    def doubts(self) -> Floats:
        """Each factor's posterior variance in a typical training row."""
        return ((self.axes.turn.T @ self.inverter.spread) ** 2).sum(1)

    def variances(self) -> tuple[Floats, Floats]:
        """For each model column, the variance of its noise, and the share that is not noise."""
        net = self.net
        if not net.likelihoods:
            noise = cells.noise_variance(net)
            return noise, np.clip(1 - noise, 0, 1) * (net.n_factors > 0)
        factors, sums = typical_factors(net), np.zeros((3, net.D))
        for rows in chunks(net, len(factors)):
            means, variances = cells.given_factors(net, factors[rows])
            sums += means.sum(0), (means**2).sum(0), variances.sum(0)
        mean, square, noise = sums / len(factors)
        signal = np.maximum(square - mean**2, 0)
        return noise, signal / (signal + noise + 1e-300) * (net.n_factors > 0)

    def factors(self, engine: Engine, codes: Floats, covariance: bool = False) -> tuple[Floats, ...]:
        """The factors' posterior means, standard deviations and, on request, covariances."""
        z = self.schema.standardise(codes)
        latents = self.inverter.infer(engine, z)[0]
        mean, roots = self.axes.outward(latents.means), self.axes.turn.T @ latents.spreads
        blank = np.isnan(z).all(1)
        mean[blank], roots[blank] = 0, np.linalg.cholesky(self.axes.correlation)
        std = np.sqrt((roots**2).sum(2))
        return (mean, std, roots @ roots.swapaxes(1, 2)) if covariance else (mean, std)

    def impute(self, engine: Engine, codes: Floats, return_std: bool = False) -> tuple[Floats, ...]:
        """The codes with their holes filled and, on request, each cell's standard deviation."""
        schema, scaling, holes = self.schema, self.schema.scaling, np.isnan(codes)
        filled, std, rows = codes.copy(), np.zeros(codes.shape), holes.any(1)
        if rows.any():
            z = schema.standardise(codes[rows])
            mean, spread = self._in_units(
                CellPrediction.of(engine, self.inverter, z, BEST_START, self.correlation)
            )
            twins = scaling.restore(z)  # a hole whose copy is observed is known, but for rounding
            known = ~np.isnan(twins)
            fills = schema.codes(np.where(known, twins, mean), np.where(known, 0, spread))
            filled[rows] = np.where(holes[rows], fills, codes[rows])
            std[rows] = np.where(holes[rows], np.where(known, scaling.slack, spread)[:, schema.firsts], 0)
        return (filled, std) if return_std else (filled,)

    def scores(self, engine: Engine, codes: Floats) -> tuple[Floats]:
        """Each row's log density, less a penalty for cells that were set aside and are out of place."""
        scaling, values = self.schema.scaling, self.schema.values(codes)
        z = scaling.standardise(values)
        seen = ~np.isnan(z)
        latents, costs = self.inverter.infer(engine, z)
        if not self.scores_are_bounds:
            costs = -log_density(engine, self.net, z, latents, self.correlation)
        scores = np.where(seen.any(1), -costs - (seen * np.log(scaling.scale[scaling.used])).sum(1), 0.0)
        scores += self.schema.shared_log_chances(codes)
        if len(scaling.used) < values.shape[1] or scaling.wild(values).any():
            prediction = CellPrediction.at(engine, self.net, z, latents, BEST_START)
            scores -= 0.5 * scaling.departures(values, *self._in_units(prediction)).sum(1)
        return (scores,)

    def rows_at(self, engine: Engine, factors: Floats) -> tuple[Floats]:
        """The codes of the noise-free rows that these factors cause."""
        means = cells.given_factors(self.net, self.axes.inward(factors))[0]
        return (self.schema.codes(self.schema.scaling.restore(means)),)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """The codes of any number of new rows."""
        schema, codes = self.schema, np.empty((count, len(self.schema.columns)))
        for rows in chunks(self.net, count):
            values = schema.scaling.restore(
                cells.sample(self.net, rows.stop - rows.start, rng, self.correlation)
            )
            codes[rows] = schema.possible(schema.codes(values))
            for j in schema.categories:  # rare levels share an indicator
                column, own = schema.columns[j], codes[rows, j].astype(int)
                if column.width == MOST_INDICATORS:
                    chances = (column.slots == column.slots[own, None]) * np.array(column.counts)
                    codes[rows, j] = cells.drawn_choices(chances / chances.sum(1, keepdims=True), rng)
        return codes

    def _in_units(self, prediction: CellPrediction) -> tuple[Floats, Floats]:
        scaling = self.schema.scaling
        return scaling.restore(prediction.mean), scaling.restore_std(np.sqrt(prediction.variance))
