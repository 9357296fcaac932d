"""Pools an ensemble afresh: once its members have learned from more rows, and once it has lost its own rows.

The better the members get, the less the second opinions from a few thousand rows are worth.
"""

from dataclasses import replace

import numpy as np

from nlfa.imputation import exams
from nlfa.imputation.ensemble import Ensemble
from nlfa.imputation.exams import Exam
from nlfa.imputation.neighbours import Examples
from nlfa.imputation.refinement import NEIGHBOURS, REGRESSION, Refiner
from nlfa.inference import cells
from nlfa.inference.cells import MIXED_STARTS
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.prediction import stacking
from nlfa.prediction.answers import Predictor

FEWEST_CELLS = 20  # a column that the rows show less often keeps its blend and its calibration
# A member stays only if the pooled error would rise by this share without it, since each takes a pass
# over the table to learn and another to fill it.
WORTH = 0.002
# The made-up rows on which regressions rest in a saved file. They are too few to hold the real ones, and
# their number squared, times the real cells, keeps to the last figure if it can.
STAND_INS, ROWS_PER_STAND_IN, STAND_IN_WORK = (64, 1000), 2, 3e10


def retuned(
    engine: Engine, predictor: Predictor, z: Floats, rng: np.random.Generator
) -> tuple[Predictor, Floats] | None:
    """By standardised rows that no member has seen, with its errors there. None if they are too sparse."""
    model, held = _ensemble(predictor), exams.held_cells(predictor.schema, z, rng)[0]
    measured = held.sum(0) >= FEWEST_CELLS
    if not measured.any():
        return None
    exam = Exam.of(engine, model.members, predictor.schema, z, held & measured, rng)
    kept, weights = _fewest(exam.errors())
    team, memories = tuple(model.members[k] for k in kept), tuple(model.memories[k] for k in kept)
    model = replace(model, members=team, memories=memories, weights=weights)
    exam = replace(exam, answers=exam.answers[kept])
    views = exam.views(model.refiner, weights)
    blend = np.where(measured, exams.blended([exam], views), model.blend)
    model = replace(
        model, blend=blend, refiner=model.refiner.only(blend[REGRESSION] > 0, blend[NEIGHBOURS] > 0)
    )
    return _calibrated(predictor, model, exam, views, measured, rng)


def without_rows(engine: Engine, predictor: Predictor) -> tuple[Predictor, Floats]:
    """With no neighbours, and with regressions that rest on rows which a member has made up.

    The members have seen the cells on which this is measured, so no interval is allowed to get narrower.
    """
    model, schema, rng = _ensemble(predictor), predictor.schema, np.random.default_rng(0)
    examples, member = model.refiner.examples, model.members[model.weights.argmax()]
    z = np.where(examples.seen, examples.values, np.nan)
    count = min(int(np.clip(np.sqrt(STAND_IN_WORK / z.size), *STAND_INS)), len(z) // ROWS_PER_STAND_IN + 1)
    known = member.known[rng.integers(len(member.known), size=count)]
    made_up = np.hstack([cells.sample(member.net, count, rng, known=known), known])

    def distilled(examples: Examples) -> Refiner:
        return model.refiner.distilled(engine, examples, made_up)

    blend = model.blend * (np.arange(3) != NEIGHBOURS)[:, None]
    blend[0] += blend.sum(0) == 0
    blend /= blend.sum(0)
    held, errors = exams.held_cells(schema, z, rng)[0], np.full((2, len(schema.columns)), np.nan)
    result = replace(predictor, model=replace(model, blend=blend))
    if held.any() and (model.blend[0] < 1).any():
        exam = Exam.of(engine, model.members, schema, z, held, rng)
        trial = replace(
            model,
            blend=blend,
            refiner=distilled(Examples(examples.values, examples.variances + 1e-12 * held)),
        )
        result, errors = _calibrated(
            predictor, trial, exam, exam.views(trial.refiner, trial.weights), held.sum(0) >= FEWEST_CELLS, rng
        )
        widths = np.maximum(result.calibration.widths, predictor.calibration.widths)
        result = replace(
            predictor, model=result.model, calibration=replace(result.calibration, widths=widths)
        )
    return replace(result, model=replace(_ensemble(result), refiner=distilled(examples))), errors


def _ensemble(predictor: Predictor) -> Ensemble:
    assert isinstance(predictor.model, Ensemble)
    return predictor.model


def _calibrated(
    predictor: Predictor,
    model: Ensemble,
    exam: Exam,
    views: Floats,
    measured: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Predictor, Floats]:
    """With this model, and with the calibration that the exam gives in the `measured` columns."""
    old = predictor.calibration
    new, held = exams.calibrated([exam], views, model.weights, model.blend, predictor.schema, old.shapes, rng)
    calibration = replace(
        new,
        widths=np.where(measured, new.widths, old.widths),
        slopes=np.where(measured, new.slopes, old.slopes),
        reach=new.reach if new.reach.cells else old.reach,
        step_reach=new.step_reach if new.step_reach.cells else old.step_reach,
    )
    return replace(predictor, model=replace(model, settings=MIXED_STARTS), calibration=calibration).judged(
        held
    )


def _fewest(errors: Floats) -> tuple[Indices, Floats]:
    """The members that are worth their time, and their weights. `errors` is (members, cells)."""

    def error(team: Indices) -> float:
        return float(np.linalg.norm(stacking.overall(errors[team]) @ errors[team]))

    kept = np.flatnonzero(stacking.overall(errors))
    allowed = (1 + WORTH) * error(kept)
    while len(kept) > 1:
        fewer = min((np.delete(kept, k) for k in range(len(kept))), key=error)
        if error(fewer) > allowed:
            break
        kept = fewer
    weights = stacking.overall(errors[kept])
    return kept[weights > 0], weights[weights > 0]
