"""Asks the members for held-out cells, and tunes the pooling and the calibration by their answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nlfa.imputation import holdout
from nlfa.imputation.refinement import Refiner
from nlfa.inference.cells import MIXED_STARTS, CellPrediction, pooled
from nlfa.inference.rows import Inverter
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.prediction import stacking
from nlfa.prediction.answers import batches
from nlfa.prediction.calibration import Calibration, HeldOut
from nlfa.prediction.networks import together
from nlfa.prediction.shapes import Shape
from nlfa.table.schema import Schema

# Of remoteness: a lone hole, one whose doubt is all from other holes, and one of which nothing is known
KNOTS = np.array([0.0, 1.0, 2.0])


def held_cells(schema: Schema, z: Floats, rng: np.random.Generator) -> list[np.ndarray]:
    """Disjoint masks of observed cells of z. A category's indicators are held out together."""
    owners, first, groups = np.unique(schema.model_owners, return_index=True, return_inverse=True)
    return [held[:, groups] for held in holdout.folds(~np.isnan(z[:, first]) & ~schema.is_known[owners], rng)]


@dataclass(frozen=True)
class Exam:
    """Some questions, and what each member answers."""

    truth: Floats  # (questions, columns), with NaN in the cells that are not asked for
    posed: Floats
    usual: np.ndarray  # as in `holdout.Questions`
    answers: Floats  # (members, 3, questions, columns): means, variances and remoteness

    @classmethod
    def of(
        cls,
        engine: Engine,
        members: Sequence[Inverter],
        schema: Schema,
        z: Floats,
        held: np.ndarray,
        rng: np.random.Generator,
    ) -> "Exam":
        first, groups = np.unique(schema.model_owners, return_index=True, return_inverse=True)[1:]
        questions = holdout.questions(held[:, first], z[:, first], groups, rng)
        posed = questions.posed(z)
        answers = np.empty((len(members), 3, *posed.shape))

        def answer(k: int) -> None:
            for rows in batches(*posed.shape):
                answers[k, :, rows] = CellPrediction.of(engine, members[k], posed[rows], MIXED_STARTS).moments

        engine.map(answer, range(len(members)))
        return cls(np.where(questions.asked, z[questions.rows], np.nan), posed, questions.usual, answers)

    def errors(self) -> Floats:
        """(members, cells), in the usual questions."""
        return (self.answers[:, 0] - self.truth)[:, ~np.isnan(self.truth) & self.usual[:, None]]

    def views(self, refiner: Refiner, weights: Floats) -> Floats:
        """The refiner's three means and variances, as (2, 3, questions, columns)."""
        return np.array(refiner.views(self.posed, ~np.isnan(self.truth), *together(weights, self.answers)))


def blended(exams: Sequence[Exam], views: Floats) -> Floats:
    """(3, columns): the weights of the views, which are those of all the exams one after another."""
    truth = np.vstack([np.where(exam.usual[:, None], exam.truth, np.nan) for exam in exams])
    asked = ~np.isnan(truth)
    return stacking.by_column((views[0] - truth)[:, asked], np.nonzero(asked)[1], truth.shape[1])


def calibrated(
    exams: Sequence[Exam],
    views: Floats,
    weights: Floats,
    blend: Floats,
    schema: Schema,
    shapes: dict[int, Shape],
    rng: np.random.Generator,
) -> tuple[Calibration, HeldOut]:
    """Also returns the blend's answers to the usual questions."""
    truth, usual = np.vstack([exam.truth for exam in exams]), np.concatenate([exam.usual for exam in exams])
    remoteness = np.vstack([np.tensordot(weights, exam.answers[:, 2], 1) for exam in exams])
    found = *pooled(blend[:, None], *views), remoteness
    calibration = Calibration.of(
        HeldOut(np.where(schema.is_indicator, np.nan, truth), *found), KNOTS, False, shapes, rng
    )
    return calibration, HeldOut(*(part[usual] for part in (truth, *found)))
