"""Fits the members without some cells, tunes their pooling on those cells, then puts the cells back."""

from dataclasses import dataclass

import numpy as np

from nlfa.imputation import ensemble, holdout, members
from nlfa.imputation.calibration import Calibration
from nlfa.imputation.ensemble import Opinion
from nlfa.imputation.predictor import Predictor
from nlfa.learning.inference import Inverter
from nlfa.learning.optimiser import Context
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Data


@dataclass(frozen=True)
class Answers:
    """Predictions of held-out cells: for each question its row, and NaN in the cells not asked for."""

    rows: Indices
    values: Floats


def fit(
    context: Context, values: Floats, groups: Indices, floor: Floats, rng: np.random.Generator
) -> tuple[Predictor, Answers]:
    """`values` are standardised. Columns of one group, a category's indicators, are held out together."""
    engine, data = context.engine, Data(values)
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    runs, asked, means, variances = [], [], [], []
    for held in holdout.folds(~np.isnan(values[:, first]), rng):
        team = members.grow(context, np.where(held[:, groups], np.nan, values), floor, rng)
        q = holdout.questions(held, groups, rng)
        posed = q.posed(values) if len(q.rows) else values[:1]
        opinions = [Opinion.of(engine, Inverter.of(run.point), posed) for run in team]
        means.append([o.mean[: len(q.rows)][q.asked] for o in opinions])
        variances.append([o.variance[: len(q.rows)][q.asked] for o in opinions])
        runs += team
        asked.append(q)
    rows, mask = np.concatenate([q.rows for q in asked]), np.vstack([q.asked for q in asked])
    truth = values[rows][mask]
    known = ~np.isnan(truth)
    weights = ensemble.stacking_weights((np.hstack(means) - truth)[:, known])
    mean, variance = ensemble.pooled(weights, np.hstack(means), np.hstack(variances))
    calibration = Calibration.of(
        (mean - truth)[known], variance[known], np.nonzero(mask)[1][known], values.shape[1]
    )
    answers = np.full(mask.shape, np.nan)
    answers[mask] = mean
    final = engine.map(lambda run: Inverter.of(members.completed(run, data).point), runs)
    return Predictor(tuple(final), np.tile(weights, len(asked)) / len(asked), calibration), Answers(
        rows, answers
    )
