"""One network, or a weighted few, as the `Model` of rows that stand alone."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nlfa.inference import cells
from nlfa.inference.cells import CellPrediction, PredictionSettings, drawn_weights, pooled
from nlfa.inference.correlation import NoiseCorrelation
from nlfa.inference.density import log_density
from nlfa.inference.interface import Prediction, Rows
from nlfa.inference.rows import Inverter, chunks
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table.model import TableModel


@dataclass(frozen=True)
class Networks:
    independent: ClassVar = True

    members: tuple[Inverter, ...]
    weights: Floats  # (members,)
    settings: PredictionSettings
    correlation: NoiseCorrelation | None

    def predict(self, engine: Engine, rows: Rows) -> Prediction:
        each = [
            CellPrediction.of(engine, one, rows.z, self.settings, self.correlation) for one in self.members
        ]
        mean, variance, remoteness = together(self.weights, np.array([one.moments for one in each]))

        def draw(parameters: tuple[int, Floats], rng: np.random.Generator) -> tuple[Floats, Floats]:
            cells, signal = each[parameters[0]].draw(parameters[1], rng)
            return (cells - mean) / np.sqrt(variance + 1e-300), signal

        return Prediction(mean, variance, remoteness, each[0].blank, draw)

    def drawn_parameters(self, rng: np.random.Generator) -> Any:
        """A member, and its output weights."""
        member = rng.choice(len(self.members), p=self.weights)
        return member, drawn_weights(self.members[member].net, rng)


def together(weights: Floats, moments: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, variance and remoteness of a mixture, from the members' as (members, 3, rows, columns)."""
    means, variances, remoteness = moments.swapaxes(0, 1)
    return *pooled(weights[:, None, None], means, variances), np.tensordot(weights, remoteness, 1)


@dataclass(frozen=True)
class SingleNetwork(Networks):
    """The `FactorModel` of rows that stand alone."""

    table: TableModel

    @classmethod
    def of(cls, table: TableModel) -> "SingleNetwork":
        return cls((table.inverter,), np.ones(1), table.settings, table.correlation, table)

    def factors(self, engine: Engine, rows: Rows) -> tuple[Floats, Floats]:
        latents = self.table.inverter.infer(engine, rows.z)[0].pinned()
        return latents.means, latents.spreads

    def log_densities(self, engine: Engine, rows: Rows) -> Floats:
        net, (latents, costs) = self.table.net, self.table.inverter.infer(engine, rows.z)
        if self.table.scores_are_bounds:
            return -costs
        holes = np.isnan(rows.z[:, net.D :]).any(1)  # the bound also covers the holes of covariates
        return np.where(holes, -costs, log_density(engine, net, rows.z, latents, self.correlation))

    def sample(self, known: Floats, rng: np.random.Generator) -> Floats:
        net, covariates = self.table.net, self.table.covariates
        known = covariates.draw(self.table.schema, known, rng) if covariates else known
        z = np.hstack([np.empty((len(known), net.D)), known])
        for rows in chunks(net, len(z)):
            z[rows, : net.D] = cells.sample(net, len(z[rows]), rng, self.correlation, known[rows])
        return z
