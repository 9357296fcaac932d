"""Predicts a hole from the training rows that resemble its row.

A smooth network cannot express that some rows are near-repeats of others. Neighbours can.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlfa.model.packed import Floats

WIDTH = 0.1  # standard deviations within which two cells count as alike
MOST_COLUMNS = 64  # in a wider table, the nearest row takes the whole vote and is seldom near
FAINTEST = -600.0  # log weight; keeps a column's vote defined when the nearest rows all lack that column
BLOCK = 64  # rows compared at once, so that the work stays in cache


@dataclass(frozen=True)
class Examples:
    """The training rows, with their holes filled by the members. Made-up rows have no observed cell."""

    values: Floats  # (rows, columns)
    variances: Floats  # 0 in observed cells

    @cached_property
    def seen(self) -> np.ndarray:
        return self.variances == 0

    def vote(self, values: Floats, columns: np.ndarray, width: float) -> tuple[Floats, Floats]:
        """The weighted mean and variance of the observed cells of `columns`, for each row of `values`."""
        powers = np.hstack([self.seen[:, columns] * self.values[:, columns] ** power for power in range(3)])
        spreads = np.ascontiguousarray(width**2 + self.variances.T, np.float32)
        by_column = np.ascontiguousarray(self.values.T, np.float32), spreads, np.log(spreads, dtype=float)
        sums = np.vstack(
            [self._weights(values[k : k + BLOCK], *by_column) @ powers for k in range(0, len(values), BLOCK)]
        )
        total, first, second = np.split(sums, 3, axis=1)
        mean = first / total
        return mean, np.maximum(second / total - mean**2, 0)

    def _weights(
        self, values: Floats, centres: np.ndarray, spreads: np.ndarray, log_spreads: Floats
    ) -> Floats:
        """The product over a row's observed cells of Student's t density, v / (v + difference^2)^1.5.

        Its heavy tails let a row that differs in a few cells, and agrees in the rest, count as a neighbour.
        """
        seen, distance = ~np.isnan(values), np.zeros((len(values), len(self.values)), np.float32)
        for j, cells in enumerate(values.T.astype(np.float32)):
            terms = cells[seen[:, j], None] - centres[j]
            terms *= terms
            terms += spreads[j]
            distance[seen[:, j]] += np.log(terms, out=terms)
        logs = seen @ log_spreads - 1.5 * distance
        logs -= logs.max(1, keepdims=True)
        return np.exp(np.maximum(logs, FAINTEST, out=logs), out=logs)
