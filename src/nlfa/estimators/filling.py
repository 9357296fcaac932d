"""A fitted imputer's answers, for tables of codes in the user's columns and units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlfa.imputation import ensemble, fitting, levels, members
from nlfa.imputation.columns import LEVELS, NUMBER, Column
from nlfa.imputation.predictor import CellPrediction, Predictor
from nlfa.learning.optimiser import FitSettings
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.table.scaling import Scaling

MOST_ROWS = 4000  # bounds the time of a fit and the size of the model
LEAST_CELLS = 50  # a sample of the rows is topped up until each column has so many that are not its usual one
INDICATOR_NOISE = 0.05  # indicators add up to one exactly, and the model would spend itself on that


@dataclass(frozen=True)
class FittedImputer:
    """Codes are as in `Column`. The model sees numbers as they are, and levels as indicators."""

    columns: tuple[Column, ...]
    scaling: Scaling  # of numbers and indicators
    predictor: Predictor | None  # None if no column varies
    sharpness: Floats  # (columns,), as are the bounds
    low: Floats
    high: Floats

    @cached_property
    def owners(self) -> Indices:
        """For each number or indicator, its column."""
        return _owners(self.columns)

    @cached_property
    def categories(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.levels]

    @cached_property
    def _numbers(self) -> tuple[Indices, Indices]:
        """The numeric columns, and where they lie among the numbers and indicators."""
        columns = np.flatnonzero([column.kind == NUMBER for column in self.columns])
        return columns, np.searchsorted(self.owners, columns)

    def check(self) -> None:
        fits = {a.shape for a in (self.sharpness, self.low, self.high)} == {(len(self.columns),)}
        width = self.predictor.blend.shape[1] if self.predictor else 0
        if not fits or len(self.owners) != len(self.scaling.source) or width != len(self.scaling.used):
            raise ValueError("the imputer's parts do not fit together")

    def chunks(self, codes: Floats, columns: list[int] | None = None) -> list[Indices]:
        """The rows that have a hole to fill, in any column or in these, in batches of bounded size."""
        rows = np.flatnonzero(
            np.isnan(codes)[:, np.unique(self.owners) if columns is None else columns].any(1)
        )
        return [rows[batch] for batch in fitting.batches(len(rows), len(self.owners))]

    def beliefs(self, engine: Engine, codes: Floats) -> tuple[Floats, Floats, CellPrediction | None]:
        """The mean and standard deviation of each number and indicator; that is 0 if the cell is known."""
        values, scaling = _expanded(self.columns, codes), self.scaling
        seen = ~np.isnan(values)
        if self.predictor is None:
            return np.where(seen, values, scaling.centre), np.zeros(values.shape), None
        z = scaling.standardise(values)
        forecast, holes = self.predictor.forecast(engine, z), np.isnan(z)
        mean = scaling.restore(np.where(holes, forecast.mean, z))  # so a hole takes its copy's value
        return np.where(seen, values, mean), scaling.restore_std(forecast.std * holes) * ~seen, forecast

    def chances(self, mean: Floats, j: int) -> Floats:
        return levels.probabilities(self.columns[j], mean[:, self.owners == j], self.sharpness[j])

    def numbers(self, values: Floats) -> Floats:
        """Codes for the numeric columns, within their bounds, and NaN for the others."""
        codes, (columns, places) = np.full((len(values), len(self.columns)), np.nan), self._numbers
        codes[:, columns] = values[:, places]
        return np.clip(codes, self.low, self.high)

    def best(self, mean: Floats) -> Floats:
        """The codes that err least: a number's mean, and the likeliest level."""
        codes = self.numbers(mean)
        for j in self.categories:
            codes[:, j] = self.chances(mean, j).argmax(1)
        return codes

    def interval(self, engine: Engine, codes: Floats, level: float) -> Floats:
        mean, std, _ = self.beliefs(engine, codes)
        reach = self.predictor.calibration.reach(level) if self.predictor else 0
        return np.array([self.numbers(mean - reach * std), self.numbers(mean + reach * std)])

    def worlds(self, count: int, rng: np.random.Generator) -> list[tuple[int, Floats]]:
        """For each completed table, the member and the output weights that all its rows are drawn under."""
        if self.predictor is None:
            return [(0, np.empty(0))] * count
        members = self.predictor.members
        chosen = rng.choice(len(members), count, p=self.predictor.weights)
        return [(k, ensemble.drawn_weights(members[k].net, rng)) for k in chosen]

    def draws(
        self, engine: Engine, codes: Floats, worlds: list[tuple[int, Floats]], rng: np.random.Generator
    ) -> Iterator[Floats]:
        mean, std, forecast = self.beliefs(engine, codes)
        chances = {j: self.chances(mean, j) for j in self.categories}
        for world in worlds:
            deviates = forecast.deviates(*world, rng) if forecast else np.zeros((len(codes), 1))
            deviates = deviates[:, np.maximum(self.scaling.source, 0)] * np.sign(self.scaling.scale)
            drawn = self.numbers(mean + std * deviates)
            for j in self.categories:
                drawn[:, j] = levels.drawn(self.columns[j], chances[j], deviates[:, self.owners == j], rng)
            yield drawn


@dataclass(frozen=True)
class Learned:
    filling: FittedImputer
    error: Floats
    baseline_error: Floats
    wild: Indices  # (cells, 2): the row and column of each cell that was set aside


def learn(
    context: FitSettings, columns: tuple[Column, ...], codes: Floats, low: Floats, high: Floats,
    rng: np.random.Generator,
) -> Learned:  # fmt: skip
    rows = _sample(codes, rng)
    codes = np.array(codes[rows], float)
    values = _expanded(columns, codes)
    scaling = Scaling.of(values)
    filling = FittedImputer(columns, scaling, None, np.ones(len(columns)), low, high)
    wild = np.argwhere(scaling.wild(values))
    wild[:, 1] = filling.owners[wild[:, 1]]
    codes[wild[:, 0], wild[:, 1]] = np.nan
    wild[:, 0] = rows[wild[:, 0]]
    constant = np.fmin.reduce(codes) == np.fmax.reduce(codes)
    if not len(scaling.used):
        return Learned(filling, np.where(constant, 0, np.nan), np.where(constant, 0, np.nan), wild)

    z, groups = scaling.standardise(values), filling.owners[scaling.used]
    shown = ~np.isnan(z).all(1)
    floor = np.where([columns[j].kind == LEVELS for j in groups], INDICATOR_NOISE, members.rounding(z))
    predictor, answers = fitting.fit(context, z[shown], groups, floor, rng)
    filling, error, baseline = _judged(
        replace(filling, predictor=predictor), scaling.restore(answers.values), codes[shown], answers.rows
    )
    return Learned(filling, np.where(constant, 0, error), np.where(constant, 0, baseline), wild)


def _judged(
    filling: FittedImputer, means: Floats, codes: Floats, rows: Indices
) -> tuple[FittedImputer, Floats, Floats]:
    """Calibrates the probabilities on held-out predictions, and measures each column's errors."""
    sharpness, errors = filling.sharpness.copy(), np.full((2, len(filling.columns)), np.nan)
    guesses, starts = filling.numbers(means), np.searchsorted(filling.owners, np.arange(codes.shape[1]))
    for j, column in enumerate(filling.columns):
        own = means[:, starts[j] : starts[j] + column.width]
        asked = ~np.isnan(own.sum(1) + codes[rows, j])
        truth = codes[rows[asked], j]
        if not len(truth):
            continue
        if column.kind == NUMBER:
            unit, n = (
                np.abs(filling.scaling.scale[starts[j]]) or 1.0,
                np.count_nonzero(~np.isnan(codes[:, j])),
            )
            from_others = (truth - filling.scaling.centre[starts[j]]) * n / max(n - 1, 1)
            misses = np.array([guesses[asked, j] - truth, from_others]) / unit
            errors[:, j] = unit * np.sqrt((misses**2).mean(1))
        else:
            sharpness[j] = levels.best_sharpness(column, own[asked], truth.astype(int))
            chosen = levels.probabilities(column, own[asked], sharpness[j]).argmax(1)
            errors[:, j] = np.mean(chosen != truth), np.mean(truth != 0)
    return replace(filling, sharpness=sharpness), errors[0], errors[1]


def _owners(columns: tuple[Column, ...]) -> Indices:
    return np.repeat(np.arange(len(columns)), [column.width for column in columns])


def _expanded(columns: tuple[Column, ...], codes: Floats) -> Floats:
    if all(column.kind == NUMBER for column in columns):
        return codes
    return np.hstack([column.indicators(cells) for column, cells in zip(columns, codes.T, strict=True)])


def _sample(codes: Floats, rng: np.random.Generator) -> Indices:
    """The rows to learn from. A sparse or nearly constant column is not lost by chance."""
    if len(codes) <= MOST_ROWS:
        return np.arange(len(codes))
    order = rng.permutation(len(codes))
    chosen = [order[:MOST_ROWS]]
    for column in codes.T:
        cells = column[chosen[0]]
        cells = np.sort(cells[~np.isnan(cells)])
        usual = cells[len(cells) // 2] if len(cells) else np.nan
        if np.count_nonzero(cells != usual) < LEAST_CELLS:
            chosen.append(order[(~np.isnan(column) & (column != usual))[order]][:LEAST_CELLS])
    return np.unique(np.concatenate(chosen))
