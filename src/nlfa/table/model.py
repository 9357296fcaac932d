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
        """For each model column, the variance of its noise, and the share that is not noise.

        Covariates are held at their means.
        """
        net = self.net
        if not net.likelihoods and not net.U:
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
        latents = self.inverter.infer(engine, z)[0].pinned()
        mean, roots = self.axes.outward(latents.means), self.axes.turn.T @ latents.spreads
        blank = ~self.schema.shown(z)
        mean[blank], roots[blank] = 0, np.linalg.cholesky(self.axes.correlation)
        std = np.sqrt((roots**2).sum(2))
        return (mean, std, roots @ roots.swapaxes(1, 2)) if covariance else (mean, std)

    def impute(self, engine: Engine, codes: Floats, return_std: bool = False) -> tuple[Floats, ...]:
        """The codes with their holes filled and, on request, each cell's standard deviation."""
        schema, scaling, holes = self.schema, self.schema.scaling, np.isnan(codes) & ~self.schema.is_known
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
        seen, holes = ~np.isnan(z[:, : self.net.D]), np.isnan(z[:, self.net.D :]).any(1)
        latents, costs = self.inverter.infer(engine, z)
        if not self.scores_are_bounds:  # the bound also covers the holes of covariates
            costs = np.where(holes, costs, -log_density(engine, self.net, z, latents, self.correlation))
        units = np.log(scaling.scale[scaling.used[: self.net.D]])
        scores = np.where(seen.any(1), -costs - (seen * units).sum(1), 0.0)
        scores += self.schema.shared_log_chances(codes)
        if len(scaling.used) < values.shape[1] or scaling.wild(values).any():
            prediction = CellPrediction.at(engine, self.inverter, z, latents, BEST_START)
            scores -= 0.5 * self.schema.departures(values, *self._in_units(prediction)).sum(1)
        return (scores,)

    def rows_at(self, factors: Floats, given: Floats | None = None) -> tuple[Floats]:
        """The codes of the noise-free rows that these factors cause, with the covariates' `given` codes.

        Where none is given, a number is held at its mean, and a category at the mix of its levels.
        """
        known = self._known(given, np.zeros((len(factors), self.net.U)))
        means = cells.given_factors(self.net, self.axes.inward(factors), known)[0]
        codes = self.schema.codes(self.schema.scaling.restore(np.hstack([means, known])))
        return (codes if given is None else np.where(self.schema.is_known, given, codes),)

    def sample(self, count: int, rng: np.random.Generator, given: Floats | None = None) -> Floats:
        """The codes of any number of new rows. Covariates that are not `given` come from training rows."""
        schema, codes = self.schema, np.empty((count, len(self.schema.columns)))
        for rows in chunks(self.net, count):
            n, usual = rows.stop - rows.start, self.inverter.known
            usual = usual[rng.integers(len(usual), size=n)] if self.net.U else np.empty((n, 0))
            known = self._known(None if given is None else given[rows], usual)
            outputs = cells.sample(self.net, n, rng, self.correlation, known)
            values = schema.scaling.restore(np.hstack([outputs, known]))
            codes[rows] = schema.possible(np.fmax(schema.codes(values), schema.known_codes(values)))
            for j in schema.categories:  # rare levels share an indicator
                column, own = schema.columns[j], codes[rows, j].astype(int)
                if column.width == MOST_INDICATORS:
                    chances = (column.slots == column.slots[own, None]) * np.array(column.counts)
                    codes[rows, j] = cells.drawn_choices(chances / chances.sum(1, keepdims=True), rng)
        return codes if given is None else np.where(np.isnan(given), codes, given)

    def _known(self, given: Floats | None, otherwise: Floats) -> Floats:
        if given is None:
            return otherwise
        known = self.schema.standardise(given)[:, self.net.D :]
        return np.where(np.isnan(known), otherwise, known)

    def _in_units(self, prediction: CellPrediction) -> tuple[Floats, Floats]:
        scaling = self.schema.scaling
        return scaling.restore(prediction.mean), scaling.restore_std(np.sqrt(prediction.variance))
