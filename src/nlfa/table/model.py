"""A fitted network with the schema of its table, and what it says without being given any row."""

from dataclasses import dataclass

import numpy as np

from nlfa.inference import cells
from nlfa.inference.cells import SETTLED_STARTS, PredictionSettings
from nlfa.inference.correlation import NoiseCorrelation
from nlfa.inference.rows import Inverter, chunks
from nlfa.learning.axes import Axes
from nlfa.model.likelihoods import Outputs
from nlfa.model.likelihoods.count import Count
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.table.covariates import Covariates
from nlfa.table.schema import Schema

TYPICAL_ROWS = 2000
SLOPE_DRAWS = 64


def typical_factors(net: Network) -> Floats:
    """Drawn from the prior, to measure what the factors do when no rows are at hand."""
    return net.draw_factors(TYPICAL_ROWS, np.random.default_rng(0))


@dataclass(frozen=True)
class TableModel:
    schema: Schema
    inverter: Inverter
    axes: Axes
    correlation: NoiseCorrelation | None = None
    covariates: Covariates | None = None
    scores_are_bounds: bool = False  # as a model of format version 1 promises; else they are sampled
    settings: PredictionSettings = SETTLED_STARTS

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

    def group_factors(self, z: Floats) -> Floats:
        """The offsets of the network's factors that best explain those of the groups of these rows.

        With the outputs' mean slopes J by the factors and K by the groups' inputs u, and precisions T:

            offset = (J T J' + I)^-1 J T K' u
        """
        net, schema = self.net, self.schema
        hidden = np.array([schema.columns[j].hidden for j in schema.model_owners[net.D :]], bool)
        factors = net.draw_factors(SLOPE_DRAWS * bool(hidden.any()), np.random.default_rng(0))
        if not len(factors):
            return np.zeros((len(z), net.n_factors))
        J, K = (
            slopes(factors, np.zeros((1, net.U))).mean(0) for slopes in (net.jacobians, net.known_jacobians)
        )
        pulls = J * net.noise.precision
        prior = np.eye(len(J)) if net.pattern is None else np.linalg.inv(net.prior_moments()[1])
        return z[:, net.D :][:, hidden] @ np.linalg.solve(pulls @ J.T + prior, pulls @ K[hidden].T).T

    def rows_at(self, factors: Floats, given: Floats | None = None) -> tuple[Floats]:
        """The codes of the noise-free rows that these factors cause, with the covariates' `given` codes.

        Where none is given, a number is held at its mean, and a category at the mix of its levels.
        """
        codes = self.schema.codes(self.values_at(factors, given))
        return (codes if given is None else np.where(self.schema.is_known, given, codes),)

    def values_at(self, factors: Floats, given: Floats | None = None) -> Floats:
        """The same rows' numbers, and their levels' chances or mean ranks."""
        known = np.zeros((len(factors), self.net.U))
        if given is not None:
            known = np.nan_to_num(self.schema.standardise(given)[:, self.net.D :])
        means = cells.given_factors(self.net, self.axes.inward(factors), known)[0]
        return self.schema.scaling.restore(np.hstack([means, known]))

    def denoised(self, codes: Floats, factors: Floats, removed: np.ndarray) -> Floats:
        """Rows with these factors, without their noise and the effect of the `removed` covariates.

        A label is no noisy measurement, so it stays. A count is exact but for Poisson noise, so it goes to
        its own rate: what the factors alone expect of a bursty count can be a hundred times off.
        """
        schema, net, s = self.schema, self.net, self.axes.inward(factors)
        z, own = np.hsplit(schema.standardise(codes), [net.D])
        known = np.nan_to_num(schema.standardise(np.where(removed, np.nan, codes))[:, net.D :])
        means, f = cells.given_factors(net, s, known)[0], net.outputs(s, np.nan_to_num(own))
        parts = np.broadcast_arrays(z, net.outputs(s, known) - f, f, 0.0, cells.noise_variance(net))
        for counts in (each for each in net.likelihoods if isinstance(each, Count)):
            x, moved, *outputs = (part[:, counts.columns] for part in parts)
            means[:, counts.columns] = counts.own_rates(x, Outputs(*outputs), moved)
        clean = schema.codes(schema.scaling.restore(np.hstack([means, known])))
        labels = np.array([bool(column.levels) and not column.ranks for column in schema.columns])
        for j, gates in schema.skips.items():
            clean[np.isnan(codes[:, j]) & np.any([gate.applies(codes) for gate in gates], axis=0), j] = np.nan
        return np.where(schema.is_known | (labels & ~np.isnan(codes)), codes, clean)
