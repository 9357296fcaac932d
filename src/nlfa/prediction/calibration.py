"""Turns a model's variances into intervals and draws that hold on held-out cells.

A hole's standard deviation is the model's times  width * exp(slope * place).  Each column has a width at a
few knots of remoteness, with lines between: from a lone hole to one whose row is mostly empty, or from a
short gap in time to a long one. `place` is the normal score of the fill, so the slope lets errors grow with
the value, as they do in most positive columns.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from nlfa.model.packed import Floats, Indices
from nlfa.prediction.shapes import Shape

COLUMN_PULL = 20  # held-out cells' worth of belief that a column is calibrated like the rest
SLOPE_PULL = 10  # likewise, that its slope is 0
NORMAL_SCORE = np.sqrt(2 / np.pi)  # the mean absolute value of a standard normal variable
FARTHEST = 10.0  # one freak error must not widen a whole column
FARTHEST_PLACE = 2.5  # the slope was not measured beyond this
FARTHEST_DRAW = 3.0  # a member's draw may have the column's long tail already, and must not get it twice
ROUNDS, STEPS = 3, 5  # of measuring the errors, and of moving the widths in each
MOST_QUANTILES = 400


@dataclass(frozen=True)
class Reach:
    """How many standard deviations an interval spans on each side, at some levels."""

    levels: Floats = field(default_factory=lambda: np.empty(0))
    sizes: Floats = field(default_factory=lambda: np.empty(0))
    cells: float = 0.0  # so many independent ones would have measured it as well

    @classmethod
    def of(cls, scores: Floats, worth: Floats) -> "Reach":
        """From held-out absolute residuals."""
        n = len(scores)
        ranks = np.linspace(0, n - 1, min(n, MOST_QUANTILES)).round().astype(int)
        return cls((ranks + 1) / (n + 1), np.sort(scores)[ranks], float(worth.sum()))

    def at(self, level: float) -> float:
        if not len(self.levels):
            return float(ndtri(0.5 + level / 2))
        # One standard error more, so that too wide is likelier than too narrow.
        level = float(expit(logit(level) + min(1 / np.sqrt(self.cells * level * (1 - level)), 0.5)))
        normal = float(ndtri(0.5 + level / 2))
        if level > self.levels[-1]:  # past the last score, the tail grows as a Gaussian's does
            return max(normal, self.sizes[-1] * normal / ndtri(0.5 + self.levels[-1] / 2))
        return float(np.interp(level, np.append(0, self.levels), np.append(0, self.sizes)))


class HeldOut(NamedTuple):
    """Predictions of cells that the model has not seen. Each is (rows, columns)."""

    truth: Floats  # NaN in all other cells
    mean: Floats
    variance: Floats
    remoteness: Floats
    worth: Floats | float = 1.0  # less than 1 for a cell whose neighbours err alike


@dataclass(frozen=True)
class Calibration:
    knots: Floats  # of remoteness, increasing
    widths: Floats  # (knots, columns)
    slopes: Floats  # (columns,)
    shapes: dict[int, Shape]  # the other columns are Gaussian
    reach: Reach = Reach()
    step_reach: Reach = Reach()  # for ratings and small counts, as far as the nearest edge of the true step

    @classmethod
    def none(cls, n_columns: int) -> "Calibration":
        """Takes the model at its word."""
        return cls(np.zeros(1), np.ones((1, n_columns)), np.zeros(n_columns), {})

    @classmethod
    def of(
        cls, held: HeldOut, knots: Floats, in_time: bool, shapes: dict[int, Shape], rng: np.random.Generator
    ) -> "Calibration":
        """`in_time`, few errors are independent, and a series may leave its range. So there are no slopes,
        and a column departs from the others in the same way at every knot."""
        truth, mean = held.truth, held.mean
        n_columns, asked = truth.shape[1], ~np.isnan(truth)
        result = cls(knots, np.ones((len(knots), n_columns)), np.zeros(n_columns), shapes)
        columns, luck = np.nonzero(asked)[1], rng.random(truth.shape)
        hats, worth = result._hats(held.remoteness[asked]), np.broadcast_to(held.worth, asked.shape)[asked]
        places = np.where(np.isin(columns, list(shapes)) & (not in_time), result._places(mean)[asked], 0)
        counts = np.bincount(columns, worth, n_columns) + COLUMN_PULL
        squares = np.bincount(columns, worth * places**2, n_columns) + SLOPE_PULL
        for done in range(ROUNDS + 1):
            std = result.std(*held[1:4])
            scores = np.abs(result._residuals(truth, mean, std, luck)[asked])
            sizes = np.minimum(scores / NORMAL_SCORE, FARTHEST)
            if done < ROUNDS:
                widths, sizes = _widths(result.widths, hats, sizes, columns, worth, in_time)
                trends = np.bincount(columns, worth * places * (sizes - 1), n_columns)
                steps = np.clip((trends - SLOPE_PULL * result.slopes) / squares, -0.5, 0.5)
                result = replace(result, widths=widths, slopes=result.slopes + steps)
        leverage = 1 / counts[columns] + places**2 / squares[columns]
        without_own = np.maximum(1 - leverage * (sizes - 1), 0.5)  # as for a cell that is really new
        on_steps = np.isin(columns, [j for j in shapes if shapes[j].column.stepped])
        nearest = np.abs(result._residuals(truth, mean, std, None)[asked]) / without_own
        reach = Reach.of((scores / without_own)[~on_steps], worth[~on_steps])
        return replace(result, reach=reach, step_reach=Reach.of(nearest[on_steps], worth[on_steps]))

    def _hats(self, remoteness: Floats) -> Floats:
        """Each knot's share in the width of each cell, along a new first axis."""
        return np.array([np.interp(remoteness, self.knots, unit) for unit in np.eye(len(self.knots))])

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

    def std(self, mean: Floats, variance: Floats, remoteness: Floats) -> Floats:
        widths = np.einsum("knd,kd->nd", self._hats(remoteness), self.widths)
        return widths * np.exp(self.slopes * self._places(mean)) * np.sqrt(variance)

    def interval(self, holes: np.ndarray, mean: Floats, std: Floats, level: float) -> Floats:
        """The two ends, as (2, rows, columns)."""
        reach, step_reach = (np.array([[-1], [1]]) * each.at(level) for each in (self.reach, self.step_reach))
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


def _widths(
    widths: Floats, hats: Floats, sizes: Floats, columns: Indices, worth: Floats, alike: bool
) -> tuple[Floats, Floats]:
    """Steps towards errors whose `sizes` average 1, at each knot and in each column. Also returns them."""
    errors = sizes * (hats * widths[:, columns]).sum(0)
    for _ in range(STEPS):
        parts = hats * widths[:, columns]
        shares, sizes = worth * parts / parts.sum(0), errors / parts.sum(0)
        counts, sums = (
            np.array([np.bincount(columns, row, widths.shape[1]) for row in each])
            for each in (shares, shares * sizes)
        )
        typical = ((sums * widths).sum(1, keepdims=True) + 1) / (counts.sum(1, keepdims=True) + 1)
        sums = sums * widths / typical
        counts, sums = (counts.sum(0), sums.sum(0)) if alike else (counts, sums)
        widths = typical * (sums + COLUMN_PULL) / (counts + COLUMN_PULL)
    return widths, errors / (hats * widths[:, columns]).sum(0)


def _between(low: Floats, high: Floats, luck: Floats) -> Floats:
    """A standard normal value within each interval, from a uniform one."""
    side = np.where(low > -high, -1, 1)  # the lower tail is the precise one
    chance = luck * ndtr(side * low) + (1 - luck) * ndtr(side * high)
    return np.clip(side * ndtri(np.clip(chance, 1e-300, 1 - 1e-16)), low, high)
