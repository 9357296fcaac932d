"""Turns the ensemble's variances into intervals and draws that hold on held-out cells.

A hole's standard deviation is the ensemble's times  width * exp(slope * place),  where `place` is the
normal score of its fill. The slope lets errors grow with the value, as they do in most positive columns.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from nlfa.imputation.shapes import Shape
from nlfa.model.packed import Floats, Indices

COLUMN_PULL = 20  # held-out cells' worth of belief that a column is calibrated like the rest
SLOPE_PULL = 10  # likewise, that its slope is 0
NORMAL_SCORE = np.sqrt(2 / np.pi)  # the mean absolute value of a standard normal variable
FARTHEST = 10.0  # one freak error must not widen a whole column
FARTHEST_PLACE = 2.5  # the slope was not measured beyond this
FARTHEST_DRAW = 3.0  # a member's draw may have the column's long tail already, and must not get it twice
ROUNDS = 3


@dataclass(frozen=True)
class Calibration:
    widths: Floats  # (columns,), as are the slopes
    slopes: Floats
    shapes: dict[int, Shape]  # the other columns are Gaussian
    scores: Floats  # held-out absolute residuals, ascending
    step_scores: Floats  # the same for ratings and small counts, as far as the nearest edge of the true step

    @classmethod
    def of(
        cls, truth: Floats, mean: Floats, variance: Floats, shapes: dict[int, Shape], rng: np.random.Generator
    ) -> "Calibration":
        """From held-out (rows, columns) cells, with NaN in the `truth` of all others."""
        n_columns, asked = truth.shape[1], ~np.isnan(truth)
        result = cls(np.ones(n_columns), np.zeros(n_columns), shapes, np.empty(0), np.empty(0))
        columns, luck = np.nonzero(asked)[1], rng.random(truth.shape)
        places = np.where(np.isin(columns, list(shapes)), result._places(mean)[asked], 0)
        counts = np.bincount(columns, minlength=n_columns) + COLUMN_PULL
        squares = np.bincount(columns, places**2, n_columns) + SLOPE_PULL
        for done in range(ROUNDS + 1):
            scores = np.abs(result._residuals(truth, mean, result.std(mean, variance), luck)[asked])
            sizes = np.minimum(scores / NORMAL_SCORE, FARTHEST)
            if done < ROUNDS:
                result = result._improved(sizes, places, columns, counts, squares)
        leverage = 1 / counts[columns] + places**2 / squares[columns]
        without_own = np.maximum(1 - leverage * (sizes - 1), 0.5)  # as for a cell that is really new
        on_steps = np.isin(columns, [j for j in shapes if shapes[j].column.stepped])
        nearest = (
            np.abs(result._residuals(truth, mean, result.std(mean, variance), None)[asked]) / without_own
        )
        return replace(
            result, scores=np.sort((scores / without_own)[~on_steps]), step_scores=np.sort(nearest[on_steps])
        )

    def _improved(
        self, sizes: Floats, places: Floats, columns: Indices, counts: np.ndarray, squares: np.ndarray
    ) -> "Calibration":
        """One step towards sizes that average 1, in each column and at each place."""
        typical = (sizes @ self.widths[columns] + 1) / (len(sizes) + 1)
        factors = (np.bincount(columns, sizes, len(counts)) + COLUMN_PULL * typical / self.widths) / counts
        trends = np.bincount(columns, places * (sizes / factors[columns] - 1), len(counts))
        steps = np.clip((trends - SLOPE_PULL * self.slopes) / squares, -0.5, 0.5)
        return replace(self, widths=self.widths * factors, slopes=self.slopes + steps)

    def _places(self, mean: Floats) -> Floats:
        places = mean.copy()
        for j, shape in self.shapes.items():
            places[:, j] = shape.hidden(mean[:, j])
        return np.clip(places, -FARTHEST_PLACE, FARTHEST_PLACE)

    def _residuals(self, truth: Floats, mean: Floats, std: Floats, luck: Floats | None) -> Floats:
        """Standard normal if the predictions are right, given uniform `luck`. Without it, the least."""
        residuals = (truth - mean) / std
        for j, shape in self.shapes.items():
            own = ~np.isnan(truth[:, j])
            low, high = shape.residuals(truth[own, j], mean[own, j], std[own, j])
            residuals[own, j] = np.clip(0, low, high) if luck is None else _between(low, high, luck[own, j])
        return residuals

    def std(self, mean: Floats, variance: Floats) -> Floats:
        return self.widths * np.exp(self.slopes * self._places(mean)) * np.sqrt(variance)

    def interval(self, holes: np.ndarray, mean: Floats, std: Floats, level: float) -> Floats:
        """The two ends, as (2, rows, columns)."""
        reach, step_reach = (
            np.array([[-1], [1]]) * _reach(s, level) for s in (self.scores, self.step_scores)
        )
        ends = mean + reach[:, :, None] * std
        for j, shape in self.shapes.items():
            own = holes[:, j]
            centre, spread = shape.located(mean[own, j], std[own, j])
            ends[:, own, j] = shape.column.unwarped(
                centre + (step_reach if shape.column.stepped else reach) * spread
            )
        return ends

    def draws(self, holes: np.ndarray, mean: Floats, std: Floats, deviates: Floats) -> Floats:
        """For standard normal `deviates` of shape (draws, rows, columns)."""
        draws = mean + std * deviates
        for j, shape in self.shapes.items():
            own = holes[:, j]
            centre, spread = shape.located(mean[own, j], std[own, j])
            tamed = np.clip(deviates[:, own, j], -FARTHEST_DRAW, FARTHEST_DRAW)
            draws[:, own, j] = shape.column.unwarped(centre + spread * tamed)
        return draws


def _reach(scores: Floats, level: float) -> float:
    """How many standard deviations an interval spans on each side."""
    n = len(scores)
    if not n:
        return float(ndtri(0.5 + level / 2))
    ranks = np.arange(1, n + 1) / (n + 1)
    # One standard error more, so that too wide is likelier than too narrow.
    level = float(expit(logit(level) + min(1 / np.sqrt(n * level * (1 - level)), 0.5)))
    normal = float(ndtri(0.5 + level / 2))
    if level > ranks[-1]:  # past the last score, the tail grows as a Gaussian's does
        return max(normal, scores[-1] * normal / ndtri(0.5 + ranks[-1] / 2))
    return float(np.interp(level, np.append(0, ranks), np.append(0, scores)))


def _between(low: Floats, high: Floats, luck: Floats) -> Floats:
    """A standard normal value within each interval, from a uniform one."""
    side = np.where(low > -high, -1, 1)  # the lower tail is the precise one
    chance = luck * ndtr(side * low) + (1 - luck) * ndtr(side * high)
    return np.clip(side * ndtri(np.clip(chance, 1e-300, 1 - 1e-16)), low, high)
