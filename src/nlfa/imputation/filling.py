"""A fitted imputer's answers, for tables of codes in the user's columns and units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nlfa.imputation import fitting, levels, members
from nlfa.imputation.predictor import PooledPrediction, Predictor
from nlfa.inference.cells import drawn_weights
from nlfa.learning.optimiser import FitSettings
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.table.columns import NUMBER
from nlfa.table.schema import Schema
from nlfa.table.sources import Sample

MOST_ROWS = 4000  # bounds the time of a fit and the size of the model
INDICATOR_NOISE = 0.05  # indicators add up to one exactly, and the model would spend itself on that


World = tuple[int, Floats]  # the member and the output weights under which one completed table is drawn


@dataclass(frozen=True)
class FittedImputer:
    schema: Schema
    predictor: Predictor | None  # None if no column varies
    sharpness: Floats  # (user's columns,), as are the bounds
    low: Floats
    high: Floats

    def chunks(self, codes: Floats, columns: list[int] | None = None) -> list[Indices]:
        """The rows that have a hole to fill, in any column or in these, in batches of bounded size."""
        owners = self.schema.owners
        rows = np.flatnonzero(np.isnan(codes)[:, np.unique(owners) if columns is None else columns].any(1))
        return [rows[batch] for batch in fitting.batches(len(rows), len(owners))]

    def predict(self, engine: Engine, codes: Floats) -> tuple[Floats, Floats, PooledPrediction | None]:
        """The mean and standard deviation of each number and indicator; that is 0 if the cell is known."""
        values, scaling = self.schema.values(np.asarray(codes, float)), self.schema.scaling
        seen = ~np.isnan(values)
        if self.predictor is None:
            return np.where(seen, values, scaling.centre), np.zeros(values.shape), None
        z = scaling.standardise(values)
        pooled, holes = self.predictor.predict(engine, z), np.isnan(z)
        mean = scaling.restore(np.where(holes, pooled.mean, z))  # so a hole takes its copy's value
        return np.where(seen, values, mean), scaling.restore_std(pooled.std * holes) * ~seen, pooled

    def probabilities(self, mean: Floats, std: Floats) -> dict[int, Floats]:
        return {j: self.schema.probabilities(mean, j, self.sharpness[j], std) for j in self.schema.categories}

    def numbers(self, values: Floats) -> Floats:
        """Codes for the numeric columns, within their bounds, and NaN for the others."""
        return np.clip(self.schema.numbers(values), self.low, self.high)

    def best(self, engine: Engine, codes: Floats) -> Floats:
        """The codes that err least: a number's mean, and the likeliest level."""
        mean, std, _ = self.predict(engine, codes)
        best = self.numbers(mean)
        for j, chances in self.probabilities(mean, std).items():
            best[:, j] = chances.argmax(1)
        return best

    def interval(self, engine: Engine, codes: Floats, level: float) -> Floats:
        mean, std, _ = self.predict(engine, codes)
        reach = self.predictor.calibration.reach(level) if self.predictor else 0
        return np.array([self.numbers(mean - reach * std), self.numbers(mean + reach * std)])

    def worlds(self, count: int, rng: np.random.Generator) -> list[World]:
        if self.predictor is None:
            return [(0, np.empty(0))] * count
        chosen = rng.choice(len(self.predictor.members), count, p=self.predictor.weights)
        return [(k, drawn_weights(self.predictor.members[k].net, rng)) for k in chosen]

    def draws(
        self, engine: Engine, codes: Floats, worlds: list[World], rng: np.random.Generator
    ) -> Iterator[Floats]:
        mean, std, pooled = self.predict(engine, codes)
        schema, probabilities = self.schema, self.probabilities(mean, std)
        for world in worlds:
            deviates = pooled.deviates(*world, rng) if pooled else np.zeros((len(codes), 1))
            deviates = deviates[:, np.maximum(schema.scaling.source, 0)] * np.sign(schema.scaling.scale)
            drawn = self.numbers(mean + std * deviates)
            for j, chances in probabilities.items():
                drawn[:, j] = levels.drawn(schema.columns[j], chances, deviates[:, schema.owners == j], rng)
            yield drawn


def learn(
    context: FitSettings,
    sample: Sample,
    bounds: tuple[Floats, Floats],
    choices: members.Choices,
    rng: np.random.Generator,
) -> tuple[FittedImputer, Floats]:
    """Also returns the held-out errors of the imputer and of the baseline, as (2, user's columns)."""
    schema = sample.schema
    imputer = FittedImputer(schema, None, np.ones(len(schema.columns)), *bounds)
    codes = sample.codes.copy()
    codes[*schema.wild_cells(codes, np.arange(len(codes))).T] = np.nan
    errors = np.full((2, len(schema.columns)), np.nan)
    if sample.z.size:
        floor = np.where(schema.is_indicator, INDICATOR_NOISE, members.rounding(sample.z))
        predictor, answers = fitting.fit(context, sample.z, schema.model_owners, floor, choices, rng)
        sharpness, errors = _judged(imputer, answers, codes[sample.shown])
        imputer = replace(imputer, predictor=predictor, sharpness=sharpness)
    return imputer, np.where(np.fmin.reduce(codes) == np.fmax.reduce(codes), 0, errors)


def _judged(imputer: FittedImputer, answers: fitting.Answers, codes: Floats) -> tuple[Floats, Floats]:
    """The sharpness that calibrates each column's probabilities on held-out cells, and its errors."""
    schema, scaling = imputer.schema, imputer.schema.scaling
    sharpness, errors = imputer.sharpness.copy(), np.full((2, len(schema.columns)), np.nan)
    means = scaling.restore(answers.values)
    guesses = imputer.numbers(means)
    for j, (column, first) in enumerate(zip(schema.columns, schema.firsts, strict=True)):
        own = means[:, first : first + column.width]
        asked = ~np.isnan(own.sum(1) + codes[answers.rows, j])
        truth = codes[answers.rows[asked], j]
        if not len(truth):
            continue
        if column.kind == NUMBER:
            unit = np.abs(scaling.scale[first]) or 1.0
            count = np.count_nonzero(~np.isnan(codes[:, j]))
            from_others = (truth - scaling.centre[first]) * count / max(count - 1, 1)
            misses = np.array([guesses[asked, j] - truth, from_others]) / unit
            errors[:, j] = unit * np.sqrt((misses**2).mean(1))
        else:
            sharpness[j] = levels.best_sharpness(column, own[asked], truth.astype(int))
            chosen = column.probabilities(own[asked], sharpness[j]).argmax(1)
            errors[:, j] = np.mean(chosen != truth), np.mean(truth != 0)
    return sharpness, errors
