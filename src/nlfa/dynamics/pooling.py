"""Pools several models' predictions, with weights and widths that were measured on held-out cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from nlfa.imputation import stacking
from nlfa.inference.cells import pooled
from nlfa.model.packed import Floats, Indices

LENGTHS = 1, 4, 16  # of a gap or a forecast, at which widths are measured
PULL = 40  # held-out cells' worth of belief that a column, or a length, is calibrated like the rest
NORMAL_SIZE = np.sqrt(2 / np.pi)  # the mean absolute value of a standard normal variable
FARTHEST = 10.0  # one freak error must not widen a whole column
USUAL_LEVEL = 0.9  # at which a Gaussian with the standard deviation gives the right interval
LEVELS = np.array([0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.998])


def best_weights(truth: Floats, means: Floats) -> Floats:
    """(members, D), for `means` of shape (members, ..., D). `truth` is NaN where nothing is asked.

    Neighbours' errors are alike, so a column's own cells tell less than their number suggests.
    """
    asked = ~np.isnan(truth)
    errors, columns = (means - truth)[:, asked], np.nonzero(asked)[-1]
    return (stacking.by_column(errors, columns, truth.shape[-1]) + stacking.overall(errors)[:, None]) / 2


@dataclass(frozen=True)
class Pool:
    weights: Floats  # (members, D)
    by_column: Floats  # (D,): multiplies the standard deviations
    by_length: Floats  # likewise, at each of LENGTHS
    reaches: Floats  # how many of those an interval spans on each side, at each of LEVELS

    @classmethod
    def of(cls, weights: Floats, truth: Floats, means: Floats, variances: Floats, lengths: Indices) -> "Pool":
        """The arrays are as for `best_weights`. `lengths` are those of each cell's gap or forecast."""
        asked, D = ~np.isnan(truth), truth.shape[-1]
        columns, errors = np.nonzero(asked)[-1], (means - truth)[:, asked]
        error, variance = pooled(weights[:, columns], errors, variances[:, asked])
        scores = np.abs(error) / np.sqrt(variance + 1e-12)

        nearest = np.abs(np.log(np.broadcast_to(lengths, asked.shape)[asked, None] / LENGTHS)).argmin(1)
        by_length = _widths(scores, nearest, len(LENGTHS))
        by_column = _widths(scores / by_length[nearest], columns, D)
        normal = ndtri((np.arange(PULL) + 0.5) / (2 * PULL) + 0.5)  # speaks where the cells are few
        scores = np.append(scores / by_length[nearest] / by_column[columns], normal)
        unit = np.quantile(scores, USUAL_LEVEL) / ndtri(0.5 + USUAL_LEVEL / 2)
        reaches = np.append(0, np.quantile(scores, LEVELS[1:]) / unit)
        return cls(weights, unit * by_column, by_length, reaches)

    @property
    def counted(self) -> Indices:
        """The members that have any weight."""
        return np.flatnonzero(self.weights.any(1))

    def pooled(self, means: Floats, variances: Floats, lengths: Indices) -> tuple[Floats, Floats]:
        """The mean and the calibrated standard deviation, from the (counted, rows, D) predictions."""
        mean, variance = pooled(self.weights[self.counted, None], means, variances)
        by_length = np.interp(np.log(np.maximum(lengths, 1)), np.log(LENGTHS), self.by_length)
        return mean, np.sqrt(variance) * by_length * self.by_column

    def reach(self, level: float) -> float:
        """Past the last of LEVELS, the tail grows as a Gaussian's does."""
        normal, last = ndtri(0.5 + np.array([level, LEVELS[-1]]) / 2)
        return float(np.interp(level, LEVELS, self.reaches) * max(normal / last, 1))


def _widths(scores: Floats, groups: Indices, n_groups: int) -> Floats:
    sizes = np.minimum(scores / NORMAL_SIZE, FARTHEST)
    typical = (sizes.sum() + 1) / (len(sizes) + 1)
    return (np.bincount(groups, sizes, n_groups) + PULL * typical) / (
        np.bincount(groups, None, n_groups) + PULL
    )
