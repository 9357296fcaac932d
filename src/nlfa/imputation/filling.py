"""A fitted imputer's answers, for tables of codes in the user's columns and units."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nlfa.imputation import chains, fitting, holdout, levels, members
from nlfa.imputation.predictor import PooledPrediction, Predictor
from nlfa.inference.cells import MIXED_STARTS, CellPrediction, drawn_weights
from nlfa.learning.optimiser import FitSettings
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.table.columns import NUMBER
from nlfa.table.schema import Schema
from nlfa.table.sources import Sample

MOST_ROWS = 4000  # that the members are found on, and that the second opinions keep
MOST_WORLDS = 100  # that have equations, which take time to learn; further tables share them


class World(NamedTuple):
    """The parameters under which one completed table is drawn."""

    member: int
    weights: Floats  # of its outputs
    equations: list[chains.Equation]


@dataclass(frozen=True)
class FittedImputer:
    schema: Schema
    predictor: Predictor | None  # None if no column varies
    sharpness: Floats  # (user's columns,), as are the bounds
    low: Floats
    high: Floats

    def chunks(self, codes: Floats, columns: list[int] | None = None) -> list[Indices]:
        """The rows that have a hole to fill, in any column or in these, in batches of bounded size."""
        owners = self.schema.owners[~self.schema.is_known[self.schema.owners]]
        rows = np.flatnonzero(np.isnan(codes)[:, np.unique(owners) if columns is None else columns].any(1))
        return [rows[batch] for batch in fitting.batches(len(rows), len(owners))]

    def predict(self, engine: Engine, codes: Floats) -> tuple[Floats, Floats, PooledPrediction | None]:
        """The mean and standard deviation of each number and indicator; that is 0 if the cell is known."""
        values, scaling = self.schema.values(np.asarray(codes, float)), self.schema.scaling
        seen = ~np.isnan(values)
        if self.predictor is None:
            return np.where(seen, values, scaling.centre), np.zeros(values.shape), None
        pooled = self.predictor.predict(engine, scaling.standardise(values))
        return (
            self._restored(codes, pooled.mean),
            scaling.restore_std(pooled.std * pooled.holes) * ~seen,
            pooled,
        )

    def _restored(self, codes: Floats, fills: Floats) -> Floats:
        """The numbers and indicators with standardised `fills` in their holes, or else a copy's value."""
        values = self.schema.values(np.asarray(codes, float))
        z = self.schema.scaling.standardise(values)
        filled = self.schema.scaling.restore(np.where(np.isnan(z), fills, z))
        return np.where(np.isnan(values), filled, values)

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
        mean, _, pooled = self.predict(engine, codes)
        ends = np.array([mean, mean])
        if self.predictor and pooled:
            standardised = self.predictor.calibration.interval(pooled.holes, pooled.mean, pooled.std, level)
            ends = np.sort(self._restored(codes, standardised), axis=0)  # a copy may be mirrored
        low, high, fills = *map(self.schema.numbers, ends), self.numbers(mean)
        for end, side in ((low, -1), (high, 1)):  # a pile at 2 must not come back as 2.00000001
            end += side * self.schema.rounding
            nearest = self.schema.possible(end)
            np.copyto(end, nearest, where=np.abs(nearest - end) <= 2 * self.schema.rounding)
            np.clip(end, self.low, self.high, out=end)
        return np.array([np.minimum(low, fills), np.maximum(high, fills)])

    def worlds(self, engine: Engine, count: int, rng: np.random.Generator) -> list[World]:
        if self.predictor is None:
            return [World(0, np.empty(0), [])] * count
        team, examples = self.predictor.members, self.predictor.refiner.examples
        columns = [own for own in chains.suited(examples, self.schema.model_owners) if self._matchable(own)]
        chosen = rng.choice(
            len(team), min(count, MOST_WORLDS) if columns else count, p=self.predictor.weights
        )
        worlds = [World(k, drawn_weights(team[k].net, rng), []) for k in chosen]
        z = np.where(examples.seen, examples.values, np.nan)
        for k in np.unique(chosen) if columns else ():
            parts = [
                CellPrediction.of(engine, team[k], z[rows], MIXED_STARTS)
                for rows in fitting.batches(*z.shape)
            ]
            for world in (world for world in worlds if world.member == k):
                signal = np.vstack([chains.drawn_signal(part, world.weights, rng) for part in parts])
                world.equations.extend(chains.learned(examples, columns, signal, rng))
        return [worlds[k % len(worlds)] for k in range(count)]

    def _matchable(self, own: np.ndarray) -> bool:
        """Whether a donor's cell can stand in a hole. A limit cannot, nor an indicator of several levels."""
        column = self.schema.columns[self.schema.model_owners[own][0]]
        return not column.limits and (bool(column.ranks) or len(set(column.slots)) == len(column.levels))

    def draws(
        self, engine: Engine, codes: Floats, worlds: list[World], rng: np.random.Generator
    ) -> Iterator[Floats]:
        mean, std, pooled = self.predict(engine, codes)
        schema, probabilities = self.schema, self.probabilities(mean, std)
        deviates, values = np.zeros((len(worlds), len(codes), 1)), np.array([mean] * len(worlds))
        streams = members.streams(rng, len(worlds))
        twins = deepcopy(streams)  # from which the chains get the same factors again
        if self.predictor and pooled:
            pairs = zip(worlds, streams, strict=True)
            deviates = np.array([pooled.deviates(world.member, world.weights, own) for world, own in pairs])
            fills = self.predictor.calibration.draws(pooled.holes, pooled.mean, pooled.std, deviates)
            values = self._restored(codes, fills)
        deviates = deviates[:, :, np.maximum(schema.scaling.source, 0)] * np.sign(schema.scaling.scale)
        for table, leanings, world, twin in zip(values, deviates, worlds, twins, strict=True):
            drawn = np.clip(schema.possible(schema.numbers(table)), self.low, self.high)
            for j, chances in probabilities.items():
                drawn[:, j] = levels.drawn(schema.columns[j], chances, leanings[:, schema.owners == j], rng)
            if pooled and world.equations:
                signal = chains.drawn_signal(pooled.by_member[world.member], world.weights, twin)
                drawn = self._chained(codes, drawn, world, pooled, signal, rng)
            yield drawn

    def _chained(
        self,
        codes: Floats,
        drawn: Floats,
        world: World,
        pooled: PooledPrediction,
        signal: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """The members' drawn codes, with the columns that have an equation drawn again."""
        schema, prediction = self.schema, pooled.by_member[world.member]
        z = np.where(pooled.holes, schema.standardise(drawn), schema.standardise(np.asarray(codes, float)))
        z, holes = np.where(np.isnan(z), pooled.mean, z), pooled.holes & ~prediction.blank[:, None]
        values = schema.scaling.restore(chains.redrawn(world.equations, z, holes, signal, rng))
        again = np.clip(schema.possible(schema.numbers(values)), self.low, self.high)
        chained = np.flatnonzero(np.any([equation.own for equation in world.equations], axis=0))
        changed = np.unique(schema.owners[np.isin(schema.scaling.source, chained)])
        for j in np.intersect1d(changed, schema.categories).astype(int):
            patterns = schema.columns[j].indicators(np.arange(len(schema.columns[j].levels), dtype=float))
            again[:, j] = ((values[:, None, schema.owners == j] - patterns) ** 2).sum(2).argmin(1)
        drawn[:, changed] = again[:, changed]
        return drawn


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
    codes = tamed(schema, sample.codes)
    errors = np.full((2, len(schema.columns)), np.nan)
    if len(sample.z):
        rows = holdout.without_copies(sample.z)
        predictor, answers = fitting.fit(context, sample.z[rows], schema, choices, rng)
        sharpness, errors = judged(imputer, answers, codes[sample.shown][rows])
        imputer = replace(imputer, predictor=predictor, sharpness=sharpness)
    return imputer, np.where(np.fmin.reduce(codes) == np.fmax.reduce(codes), 0, errors) + np.where(
        schema.is_known, np.nan, 0
    )


def tamed(schema: Schema, codes: Floats) -> Floats:
    """With holes for the wild cells."""
    codes = codes.copy()
    codes[*schema.wild_cells(codes, np.arange(len(codes))).T] = np.nan
    return codes


def judged(imputer: FittedImputer, answers: fitting.Answers, codes: Floats) -> tuple[Floats, Floats]:
    """The sharpness that calibrates each column's probabilities on held-out cells, and its errors."""
    schema, scaling = imputer.schema, imputer.schema.scaling
    sharpness, errors = imputer.sharpness.copy(), np.full((2, len(schema.columns)), np.nan)
    means, stds = scaling.restore(answers.mean), scaling.restore_std(answers.std)
    guesses = imputer.numbers(means)
    for j, (column, first) in enumerate(zip(schema.columns, schema.firsts, strict=True)):
        own = means[:, first : first + column.width]
        asked = ~np.isnan(own.sum(1) + codes[answers.rows, j])
        truth = codes[answers.rows[asked], j]
        if not len(truth) or column.known:
            continue
        if column.kind == NUMBER:
            unit = np.abs(scaling.scale[first]) or 1.0
            count = np.count_nonzero(~np.isnan(codes[:, j]))
            from_others = (truth - scaling.centre[first]) * count / max(count - 1, 1)
            misses = np.array([guesses[asked, j] - truth, from_others]) / unit
            errors[:, j] = unit * np.sqrt((misses**2).mean(1))
        else:
            if not column.ranks:
                sharpness[j] = levels.best_sharpness(column, own[asked], truth.astype(int))
            chosen = schema.probabilities(means[asked], j, sharpness[j], stds[asked]).argmax(1)
            errors[:, j] = np.mean(chosen != truth), np.mean(truth != 0)
    return sharpness, errors
