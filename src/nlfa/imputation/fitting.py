"""Fits everything without some cells, tunes the pooling on those cells, then puts the cells back."""

from dataclasses import replace

import numpy as np

from nlfa.imputation import exams, holdout, members, regression
from nlfa.imputation.ensemble import Ensemble
from nlfa.imputation.exams import Exam
from nlfa.imputation.neighbours import Examples
from nlfa.imputation.refinement import NEIGHBOURS, REGRESSION, Refiner
from nlfa.inference.cells import MIXED_STARTS, CellPrediction
from nlfa.inference.rows import Inverter
from nlfa.learning.kinds import Candidates
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.streaming import RunningStatistics
from nlfa.model.packed import Floats
from nlfa.prediction import stacking
from nlfa.prediction.answers import Predictor
from nlfa.prediction.networks import together
from nlfa.prediction.shapes import shapes_of

MOST_ROWS = 4000  # that the members are found on, and that the second opinions keep
INDICATOR_NOISE = 0.05  # indicators add up to one exactly, and a Gaussian member would spend itself on that
# The weight that pilot regressions must earn, in a column or on average, to be fitted again on many rows
PROMISING = 0.125


def fit(
    context: FitSettings, empty: Predictor, z: Floats, choices: members.Choices, rng: np.random.Generator
) -> tuple[Predictor, Floats]:
    """Gives `empty` a model of these standardised rows. Also returns the errors of `Predictor.judged`."""
    engine, schema, z = context.engine, empty.schema, z[holdout.without_copies(z)]
    floor = np.where(schema.is_indicator, INDICATOR_NOISE, members.rounding(z))
    candidates, masks = Candidates.of(z, schema.model_kinds), exams.held_cells(schema, z, rng)
    teams = members.grow(context, z, masks, floor, candidates, choices, rng)
    taken = [
        Exam.of(engine, list(map(members.inverter, team)), schema, z, held, rng)
        for held, team in zip(masks, teams, strict=True)
    ]
    weights = stacking.overall(np.hstack([exam.errors() for exam in taken]))
    exact = np.array([not len(kind.limits) for kind in schema.model_kinds])  # the refiner knows no censoring
    exact &= ~schema.is_known[schema.model_owners]
    refiners = [Refiner.pilot(engine, _examples(team, weights), schema.model_owners, exact) for team in teams]

    def views_of(refiners: list[Refiner]) -> Floats:
        return np.concatenate(
            [exam.views(each, weights) for exam, each in zip(taken, refiners, strict=True)], 2
        )

    views = views_of(refiners)
    blend = exams.blended(taken, views)
    thorough = np.maximum(blend[REGRESSION], blend[REGRESSION].mean()) >= PROMISING
    if (again := thorough & (refiners[0].examples.seen.sum(0) > regression.PILOT_ROWS)).any():
        longer = [each.only(again, False).refitted(engine, each.examples, again) for each in refiners]
        views[0, REGRESSION] = np.where(again, views_of(longer)[0, REGRESSION], views[0, REGRESSION])
        blend = exams.blended(taken, views)
    shapes = shapes_of(z, schema.model_kinds, candidates)
    calibration, held = exams.calibrated(taken, views, weights, blend, schema, shapes, rng)

    kept = [team[k] for team in teams for k in np.flatnonzero(weights)]
    team = engine.map(lambda run: members.completed(run, z), kept)
    weights = np.tile(weights[weights > 0], len(teams)) / len(teams)
    refiner = refiners[0].only(blend[REGRESSION] > 0, blend[NEIGHBOURS] > 0)
    refiner = refiner.refitted(engine, _examples(team, weights), thorough)
    inverters, memories = tuple(map(members.inverter, team)), tuple(map(RunningStatistics.of, team))
    model = Ensemble(inverters, weights, MIXED_STARTS, None, refiner, blend, memories)
    return replace(empty, model=model, calibration=calibration).judged(held)


def _examples(team: list[Optimiser], weights: Floats) -> Examples:
    values, engine = team[0].data.recorded, team[0].context.engine
    moments = [
        CellPrediction.at(
            engine, Inverter.of(run.point), values, run.point.latents, members.AS_LEARNED
        ).moments
        for run in (team[k] for k in np.flatnonzero(weights))
    ]
    mean, variance, _ = together(weights[weights > 0], np.array(moments))
    return Examples(np.where(np.isnan(values), mean, values), np.where(np.isnan(values), variance, 0))
