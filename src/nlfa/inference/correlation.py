"""Correlation that is too faint to pay for a factor, kept in the noise.

The noise of the columns with a density is N(0, S R S), with its standard deviations on the diagonal of S.
R comes from one step of EM after the fit, and is shrunk towards the identity by the share of its size that
chance would explain (Ledoit and Wolf, 2004). It is no part of the cost.
"""

from dataclasses import dataclass

import numpy as np

from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents

MOST_COLUMNS = 128  # a row with holes costs their cube
MOST_ROWS = 4000
LEAST_SHRINKAGE = 0.1  # keeps R well conditioned
MOST_SHRINKAGE = 0.9  # beyond this, R is not worth its time


@dataclass(frozen=True)
class NoiseCorrelation:
    columns: Indices
    matrix: Floats  # R

    @classmethod
    def of(cls, engine: Engine, net: Network, cells: Cells, latents: Latents) -> "NoiseCorrelation | None":
        """None if there is nothing to keep."""
        columns = np.flatnonzero(~cells.site_columns)
        if not 1 < len(columns) <= MOST_COLUMNS or not net.n_factors:
            return None
        rows = np.arange(0, cells.n, -(-cells.n // MOST_ROWS))
        latents, seen = latents.rows(rows), cells.seen[rows][:, columns]
        scale = seen * np.sqrt(np.outer(latents.weights, net.noise.precision[columns]))
        residuals = scale * (cells.targets[rows] - engine.predict(net, latents)[0])[:, columns]
        doubts = (latents.output_spreads(net, columns) * scale[:, None]).reshape(-1, len(columns))
        pairs = np.maximum(seen.T @ (1.0 * seen), 1)
        covariance = (residuals.T @ residuals + doubts.T @ doubts) / len(rows)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 1e-12))
        matrix = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))

        apart = ~np.eye(len(columns), dtype=bool)
        squares = residuals**2
        chance = (squares.T @ squares / pairs**2)[apart].sum()
        shrinkage = max(chance / max((matrix[apart] ** 2).sum(), 1e-300), LEAST_SHRINKAGE)
        return (
            cls(columns, np.where(apart, (1 - shrinkage) * matrix, 1)) if shrinkage < MOST_SHRINKAGE else None
        )

    def _observed(self, seen: np.ndarray) -> Floats:
        """For each row, R with the identity's entries at its holes. Complete rows share one."""
        if seen.all():
            return self.matrix[None]
        return np.where(seen[:, :, None] & seen[:, None, :], self.matrix, np.eye(len(self.matrix)))

    def log_ratio(self, residuals: Floats) -> Floats:
        """The log density over that of independent noise, for (rows, draws, D) standardised residuals."""
        own = residuals[:, :, self.columns]
        matrices, own = self._observed(~np.isnan(own[:, 0])), np.nan_to_num(own)
        excess = ((own @ np.linalg.inv(matrices) - own) * own).sum(2)
        return -0.5 * (excess + np.linalg.slogdet(matrices)[1][:, None])

    def expected(self, residuals: Floats) -> Floats:
        """Each hole's standardised noise, given the (rows, D) standardised residuals of the other cells."""
        own, result = residuals[:, self.columns], np.zeros(residuals.shape)
        pulls = np.linalg.solve(self._observed(~np.isnan(own)), np.nan_to_num(own)[:, :, None])[:, :, 0]
        result[:, self.columns] = np.isnan(own) * (pulls @ self.matrix)
        return result

    def correlated(self, draws: Floats) -> Floats:
        """From independent standard normal (rows, D) draws."""
        draws[:, self.columns] = draws[:, self.columns] @ np.linalg.cholesky(self.matrix).T
        return draws
