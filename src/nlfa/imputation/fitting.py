"""Fits everything without some cells, tunes the pooling on those cells, then puts the cells back."""

from dataclasses import dataclass

import numpy as np

from nlfa.imputation import holdout, members, stacking
from nlfa.imputation.calibration import Calibration
from nlfa.imputation.holdout import Questions
from nlfa.imputation.neighbours import Examples
from nlfa.imputation.predictor import Predictor, pooled_members
from nlfa.imputation.refinement import Refiner
from nlfa.inference.cells import MIXED_STARTS, CellPrediction, pooled
from nlfa.inference.rows import Inverter
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices

CHUNK_CELLS = 1 << 16  # bounds the memory that a batch of rows needs


@dataclass(frozen=True)
class Answers:
    """Predictions of held-out cells: for each question its row, and NaN in the cells not asked for."""

    rows: Indices
    values: Floats


@dataclass(frozen=True)
class Fold:
    """Members that never saw some cells, and what they predict for them."""

    team: list[Optimiser]
    questions: Questions
    posed: Floats  # (questions, columns)
    means: Floats  # (members, questions, columns)
    variances: Floats

    @classmethod
    def of(cls, engine: Engine, team: list[Optimiser], questions: Questions, values: Floats) -> "Fold":
        posed = questions.posed(values)
        means, variances = np.empty((2, len(team), *posed.shape))

        def answer(k: int) -> None:
            member = Inverter.of(team[k].point)
            for rows in batches(*posed.shape):
                prediction = CellPrediction.of(engine, member, posed[rows], MIXED_STARTS)
                means[k, rows], variances[k, rows] = prediction.mean, prediction.variance

        engine.map(answer, range(len(team)))
        return cls(team, questions, posed, means, variances)

    def views(self, engine: Engine, weights: Floats, groups: Indices) -> Floats:
        """The refiner's means and variances, as (2, 3, cells asked)."""
        asked, wanted = self.questions.asked, np.ones((3, len(groups)), bool)
        refiner = Refiner.of(engine, _examples(self.team, weights), groups, wanted)
        together = pooled(weights[:, None, None], self.means, self.variances)
        return np.array([part[:, asked] for part in refiner.views(self.posed, asked, *together)])


def batches(n_rows: int, n_columns: int) -> list[slice]:
    """Ranges of rows small enough to predict at once."""
    size = int(np.clip(CHUNK_CELLS // max(n_columns, 1), 8, 512))
    return [slice(first, first + size) for first in range(0, n_rows, size)]


def fit(
    context: FitSettings,
    values: Floats,
    groups: Indices,
    floor: Floats,
    choices: members.Choices,
    rng: np.random.Generator,
) -> tuple[Predictor, Answers]:
    """`values` are standardised. Columns of one group, a category's indicators, are held out together."""
    engine, n_columns, folds = context.engine, values.shape[1], []
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    for held in holdout.folds(~np.isnan(values[:, first]), rng):
        team = members.grow(context, np.where(held[:, groups], np.nan, values), floor, choices, rng)
        folds.append(Fold.of(engine, team, holdout.questions(held, groups, rng), values))
    rows = np.concatenate([fold.questions.rows for fold in folds])
    asked = np.vstack([fold.questions.asked for fold in folds])
    truth, columns = values[rows][asked], np.nonzero(asked)[1]
    known = ~np.isnan(truth)  # a merged copy can leave one indicator of a category without its value

    guesses = np.hstack([fold.means[:, fold.questions.asked] for fold in folds])
    weights = stacking.overall((guesses - truth)[:, known])
    means, variances = np.concatenate([fold.views(engine, weights, groups) for fold in folds], axis=2)
    blend = stacking.by_column((means - truth)[:, known], columns[known], n_columns)
    mean, variance = pooled(blend[:, columns], means, variances)
    calibration = Calibration.of((mean - truth)[known], variance[known], columns[known], n_columns)
    answers = np.full(asked.shape, np.nan)
    answers[asked] = mean

    data, kept = Cells(values), [fold.team[k] for fold in folds for k in np.flatnonzero(weights)]
    team = engine.map(lambda run: members.completed(run, data), kept)
    weights = np.tile(weights[weights > 0], len(folds)) / len(folds)
    refiner = Refiner.of(engine, _examples(team, weights), groups, blend > 0)
    predictor = Predictor(tuple(Inverter.of(run.point) for run in team), weights, refiner, blend, calibration)
    return predictor, Answers(rows, answers)


def _examples(team: list[Optimiser], weights: Floats) -> Examples:
    values, engine = team[0].data.values, team[0].context.engine
    runs = [team[k] for k in np.flatnonzero(weights)]
    predictions = [
        CellPrediction.at(engine, run.net, values, run.point.latents, MIXED_STARTS) for run in runs
    ]
    mean, variance = pooled_members(weights[weights > 0], predictions)
    return Examples(np.where(np.isnan(values), mean, values), np.where(np.isnan(values), variance, 0))
