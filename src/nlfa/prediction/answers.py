"""Any model's fills, intervals, probabilities and draws, for codes in the user's columns and units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from nlfa.inference.interface import Model, Prediction, Rows, Timeline
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.prediction import levels
from nlfa.prediction.calibration import Calibration, HeldOut
from nlfa.table.columns import NUMBER
from nlfa.table.schema import Schema

CHUNK_CELLS = 1 << 16  # bounds the memory that a batch of rows needs


def batches(n_rows: int, n_columns: int) -> list[slice]:
    """Ranges of rows small enough to predict at once."""
    size = int(np.clip(CHUNK_CELLS // max(n_columns, 1), 8, 512))
    return [slice(first, first + size) for first in range(0, n_rows, size)]


@dataclass(frozen=True)
class Predictor:
    schema: Schema
    model: Model | None  # None if no column varies
    calibration: Calibration
    bounds: Floats  # (2, user's columns), of the numbers that it gives
    sharpness: Floats  # (user's columns,), of the levels' probabilities

    @classmethod
    def of(cls, schema: Schema, model: Model | None, calibration: Calibration | None = None) -> "Predictor":
        calibration = calibration or Calibration.none(len(schema.scaling.used))
        return cls(schema, model, calibration, schema.bounds, np.ones(len(schema.columns)))

    def chunks(self, wanted: np.ndarray) -> list[Indices]:
        """The rows that must be predicted together, so that the `wanted` ones get their answers."""
        if self.model and not self.model.independent:
            return [np.arange(len(wanted))]
        rows = np.flatnonzero(wanted)
        return [rows[batch] for batch in batches(len(rows), len(self.schema.owners))]

    def fills(self, engine: Engine, codes: Floats, timeline: Timeline | None = None) -> "Fills":
        codes = np.asarray(codes, float)
        values = self.schema.values(codes)
        z = self.schema.scaling.standardise(values)
        if self.model is None:
            return Fills(self, codes, values, z, z, z, None)
        found = self.model.predict(engine, Rows(z, timeline))
        mean, std = found.mean, self.calibration.std(*found[:3])
        blank, own = found.blank[:, None], self if self.model.independent else self.beyond(codes)
        return Fills(own, codes, values, z, np.where(blank, 0, mean), np.where(blank, 1, std), found)

    def beyond(self, codes: Floats) -> "Predictor":
        """Without each bound of the columns' own that these rows of a series have passed."""
        passed = np.array([(codes < self.bounds[0]).any(0), (codes > self.bounds[1]).any(0)])
        lifted = passed & (self.bounds == self.schema.bounds) & ~self.schema.is_known
        return replace(self, bounds=np.where(lifted, [[-np.inf], [np.inf]], self.bounds))

    def numbers(self, values: Floats) -> Floats:
        """Codes for the numeric columns, within their bounds, and NaN for the others."""
        return np.clip(self.schema.numbers(values), *self.bounds)

    def possible(self, values: Floats) -> Floats:
        """Likewise, as numbers that the columns can take."""
        return np.clip(self.schema.possible(self.schema.numbers(values)), *self.bounds)

    def judged(self, held: HeldOut) -> tuple["Predictor", Floats]:
        """With the sharpness that calibrates each column's probabilities on held-out cells.

        Also returns its errors there and the baseline's, as (2, user's columns): the RMSE of a number, or
        the share of wrong levels.
        """
        schema, scaling = self.schema, self.schema.scaling
        sharpness, errors = self.sharpness.copy(), np.full((2, len(schema.columns)), np.nan)
        means, stds = scaling.restore(held.mean), scaling.restore_std(self.calibration.std(*held[1:4]))
        values, guesses = scaling.restore(held.truth), self.numbers(means)
        for j, (column, first) in enumerate(zip(schema.columns, schema.firsts, strict=True)):
            own = slice(first, first + column.width)
            asked = ~np.isnan(values[:, own].sum(1))
            if not column.width or not asked.any() or column.known or column.formula:
                continue
            if angle := column.angle:
                usual = np.broadcast_to(angle.of(scaling.centre[None, own]), asked.sum())
                misses = angle.apart(np.array([guesses[asked, j], usual]), angle.of(values[asked, own]))
                errors[:, j] = np.sqrt((misses**2).mean(1))
            elif column.kind == NUMBER:
                unit = np.abs(scaling.scale[first]) or 1.0
                misses = np.array([guesses[asked, j], np.full(asked.sum(), scaling.centre[first])])
                errors[:, j] = unit * np.sqrt((((misses - values[asked, first]) / unit) ** 2).mean(1))
            elif column.levels:
                truth = column.nearest_levels(values[asked, own])
                if not column.ranks:
                    sharpness[j] = levels.best_sharpness(column, means[asked, own], truth)
                chosen = schema.probabilities(means[asked], j, sharpness[j], stds[asked]).argmax(1)
                shared = np.bincount(column.slots, column.counts)[column.slots[truth]]
                right = (
                    1 if column.ranks else np.array(column.counts)[truth] / shared
                )  # rare levels look alike
                errors[:, j] = 1 - np.mean((np.array([chosen, 0 * chosen]) == truth) * right, axis=1)
        return replace(self, sharpness=sharpness), errors


@dataclass(frozen=True)
class Fills:
    """What a predictor says of some rows. Its answers are codes, of which only those at holes count."""

    predictor: Predictor
    given: Floats  # the rows' codes
    values: Floats  # their numbers and indicators
    z: Floats
    z_mean: Floats
    z_std: Floats
    prediction: Prediction | None

    def _restored(self, fills: Floats) -> Floats:
        """The numbers and indicators with standardised `fills` in their holes, or else a copy's value."""
        scaling = self.predictor.schema.scaling
        filled = (
            scaling.restore(np.where(np.isnan(self.z), fills, self.z)) if self.prediction else scaling.centre
        )
        return np.where(np.isnan(self.values), filled, self.values)

    @cached_property
    def mean(self) -> Floats:
        """Of each number and indicator."""
        return self._restored(self.z_mean)

    @cached_property
    def std(self) -> Floats:
        """Likewise. A hole whose copy is observed is known, but for rounding."""
        if not self.prediction:
            return np.zeros(self.values.shape)
        scaling = self.predictor.schema.scaling
        std = scaling.restore_std(np.where(np.isnan(self.z), self.z_std, 0))
        return np.where(np.isnan(self.values), np.where(std == 0, scaling.slack, std), 0)

    def widened(self, stds: Floats) -> "Fills":
        """With further doubts, in the user's columns and units."""
        schema = self.predictor.schema
        further = stds[:, schema.model_owners] / schema.scaling.scale[schema.scaling.used]
        return replace(self, z_std=np.hypot(self.z_std, further))

    @cached_property
    def _own_spreads(self) -> Floats:
        return np.pad(self.std, ((0, 0), (0, 1)))[:, self.predictor.schema.firsts]

    @cached_property
    def spreads(self) -> Floats:
        """The standard deviation of each of the user's columns, or of its commonest level's indicator."""
        schema, spreads = self.predictor.schema, self._own_spreads.copy()
        for j, angle in schema.angles.items():
            spreads[:, j] = angle.reach(
                self.mean[:, schema.owners == j], self.std[:, schema.owners == j], 12**-0.5
            )
        if schema.formulas:
            return schema.formulas.spreads(self.best(), np.isnan(self.given), spreads, schema.scales)
        return spreads

    @cached_property
    def probabilities(self) -> dict[int, Floats]:
        """No gate takes an answer that would have skipped a question which the row shows."""
        schema, sharpness = self.predictor.schema, self.predictor.sharpness
        found = {j: schema.probabilities(self.mean, j, sharpness[j], self.std) for j in schema.categories}
        for j, skips in schema.skips.items():
            for skip in (skip for skip in skips if skip.gate in found):
                own = found[skip.gate] + 1e-12
                own[np.ix_(~np.isnan(self.given[:, j]), np.array(skip.answers, int))] = 1e-300
                found[skip.gate] = own / own.sum(1, keepdims=True)
        return found

    def obeyed(self, codes: Floats) -> Floats:
        return self.predictor.schema.obeyed(codes, self.given, self._own_spreads, self.predictor.bounds)

    def best(self) -> Floats:
        """The codes that err least: a number's mean, and the likeliest level."""
        best = self.predictor.numbers(self.mean)
        for j, chances in self.probabilities.items():
            best[:, j] = chances.argmax(1)
        return self.obeyed(best)

    def interval(self, level: float) -> Floats:
        """The low end, the best guess and the high end of each number, as (3, rows, user's columns).

        An angle's ends lie to either side of its guess, and so may pass the ends of its circle.
        """
        predictor, schema = self.predictor, self.predictor.schema
        ends = predictor.calibration.interval(np.isnan(self.z), self.z_mean, self.z_std, level)
        ends = np.sort([self._restored(end) for end in ends], axis=0)  # a copy may be mirrored
        (low, high), best = map(schema.numbers, ends), self.best()
        if schema.formulas:
            own, reach = schema.formulas.members, ndtri(0.5 + level / 2) * self.spreads
            ruled = (
                np.isin(own, list(schema.formulas.by_column)) | (self.spreads != self._own_spreads)[:, own]
            )
            for end, side in (low, -1), (high, 1):
                end[:, own] = np.where(ruled, (best + side * reach)[:, own], end[:, own])
        for end, side in ((low, -1), (high, 1)):  # a pile at 2 must not come back as 2.00000001
            end += side * schema.rounding
            nearest = schema.possible(end)
            np.copyto(end, nearest, where=np.abs(nearest - end) <= 2 * schema.rounding)
            np.clip(end, *predictor.bounds, out=end)
        for j, angle in schema.angles.items():
            own_ends = ends[:, :, schema.owners == j]
            reach = angle.reach(self.mean[:, schema.owners == j], (own_ends[1] - own_ends[0]) / 2, level / 2)
            low[:, j], high[:, j] = best[:, j] - reach, best[:, j] + reach
        return np.array([np.minimum(low, best), best, np.maximum(high, best)])

    def draws(
        self, parameters: list[Any], rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats | None]]:
        """For each of the model's drawn `parameters`: a joint draw of the holes, and any f(s) of it."""
        predictor, schema, scaling = self.predictor, self.predictor.schema, self.predictor.schema.scaling
        deviates, signals = np.zeros((len(parameters), len(self.z), 1)), (None,) * len(parameters)
        fills: Floats = np.zeros((len(parameters), *self.z.shape))
        if self.prediction:
            found, signals = zip(*(self.prediction.draw(each, rng) for each in parameters), strict=True)
            deviates = np.array(found)
            fills = predictor.calibration.draws(np.isnan(self.z), self.z_mean, self.z_std, deviates)
        deviates = deviates[:, :, np.maximum(scaling.source, 0)] * np.sign(scaling.scale)
        for fill, leanings, signal in zip(fills, deviates, signals, strict=True):
            drawn = predictor.possible(self._restored(fill))
            for j, chances in self.probabilities.items():
                drawn[:, j] = levels.drawn(schema.columns[j], chances, leanings[:, schema.owners == j], rng)
            yield self.obeyed(drawn), signal
