"""Turns the ensemble's variances into intervals that hold on held-out cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from nlfa.model.packed import Floats, Indices

COLUMN_PULL = 20  # held-out cells' worth of belief that a column is calibrated like the rest
NORMAL_SCORE = np.sqrt(2 / np.pi)  # the mean absolute value of a standard normal variable
FARTHEST = 10.0  # one freak error must not widen a whole column


@dataclass(frozen=True)
class Calibration:
    widths: Floats  # (columns,): multiplies each column's standard deviations
    scores: Floats  # held-out absolute errors over their standard deviations, ascending

    @classmethod
    def of(cls, errors: Floats, variances: Floats, columns: Indices, n_columns: int) -> "Calibration":
        scores = np.abs(errors) / np.sqrt(variances)
        sizes = np.minimum(scores / NORMAL_SCORE, FARTHEST)
        typical = (sizes.sum() + 1) / (len(sizes) + 1)
        totals = np.bincount(columns, sizes, n_columns) + COLUMN_PULL * typical
        counts = np.bincount(columns, minlength=n_columns) + COLUMN_PULL
        without_own = (totals[columns] - sizes) / (counts[columns] - 1)  # as for a cell that is really new
        return cls(totals / counts, np.sort(scores / without_own))

    def std(self, variances: Floats) -> Floats:
        return self.widths * np.sqrt(variances)

    def reach(self, level: float) -> float:
        """How many standard deviations an interval spans on each side."""
        n = len(self.scores)
        if not n:
            return float(ndtri(0.5 + level / 2))
        ranks = np.arange(1, n + 1) / (n + 1)
        # One standard error more, so that too wide is likelier than too narrow.
        level = float(expit(logit(level) + min(1 / np.sqrt(n * level * (1 - level)), 0.5)))
        normal = float(ndtri(0.5 + level / 2))
        if level > ranks[-1]:  # past the last score, the tail grows as a Gaussian's does
            return max(normal, self.scores[-1] * normal / ndtri(0.5 + ranks[-1] / 2))
        return float(np.interp(level, np.append(0, ranks), np.append(0, self.scores)))
