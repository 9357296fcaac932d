"""What every `Predictor` holds beside its model, and how a network's rows are predicted."""

from dataclasses import asdict

from nlfa.inference.cells import PredictionSettings
from nlfa.inference.interface import Model
from nlfa.model.likelihoods import Ordinal, Real
from nlfa.persistence.container import Tree
from nlfa.persistence.network import check_likelihoods, read_variant, write_variant
from nlfa.persistence.section import Section
from nlfa.prediction.answers import Predictor
from nlfa.prediction.calibration import Calibration, Reach
from nlfa.prediction.shapes import Shape
from nlfa.table.schema import Schema

MOST_STARTS, MOST_STEPS = 256, 10_000  # a file cannot ask for more work than this


def write_predictor(predictor: Predictor) -> Tree:
    own = predictor.calibration
    calibration = {
        "knots": own.knots,
        "widths": own.widths,
        "slopes": own.slopes,
        "marginals": {str(j): write_variant(shape.column) for j, shape in own.shapes.items()},
        "reach": asdict(own.reach),
        "step_reach": asdict(own.step_reach),
    }
    return {
        "bounds": predictor.bounds,
        "sharpness": predictor.sharpness,
        "calibration": predictor.model and calibration,
    }


def read_predictor(section: Section, schema: Schema, model: Model | None) -> Predictor:
    n, D = len(schema.columns), len(schema.scaling.used)
    calibration = _read_calibration(section.section("calibration"), D) if model else Calibration.none(D)
    return Predictor(schema, model, calibration, section.array("bounds", 2, n), section.array("sharpness", n))


def _read_calibration(section: Section, D: int) -> Calibration:
    kinds, knots = {kind.tag: kind for kind in (Real, Ordinal)}, section.array("knots", None)
    marginals = tuple(read_variant(part, kinds) for part in section.numbered("marginals").values())
    check_likelihoods(marginals, D)
    shapes = {int(each.columns[0]): Shape(each) for each in marginals}
    reaches = (_read_reach(section.section(name)) for name in ("reach", "step_reach"))
    return Calibration(
        knots, section.array("widths", len(knots), D), section.array("slopes", D), shapes, *reaches
    )


def _read_reach(section: Section) -> Reach:
    levels = section.array("levels", None)
    return Reach(levels, section.array("sizes", len(levels)), section.number("cells"))


def read_settings(section: Section) -> PredictionSettings:
    kinds = PredictionSettings.__annotations__
    settings = PredictionSettings(**{name: section.value(name, kind) for name, kind in kinds.items()})
    if not (
        0 < settings.starts <= MOST_STARTS and 0 < settings.steps <= MOST_STEPS and settings.temperature >= 0
    ):
        raise ValueError("the settings of prediction are impossible")
    return settings
