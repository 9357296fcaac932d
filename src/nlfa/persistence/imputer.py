"""An imputer's own sections: `filling`, `learning` and, unless no column varies, `ensemble`."""

from dataclasses import replace

from nlfa.imputation.calibration import Calibration
from nlfa.imputation.filling import FittedImputer
from nlfa.imputation.neighbours import Examples
from nlfa.imputation.predictor import Predictor
from nlfa.imputation.refinement import Refiner
from nlfa.imputation.regression import Regression
from nlfa.imputation.shapes import Shape
from nlfa.imputation.streaming import CHECK_ROWS, ImputerStream
from nlfa.model.likelihoods import Ordinal, Real
from nlfa.model.packed import Floats
from nlfa.persistence.container import Tree
from nlfa.persistence.memory import read_memory, write_memory
from nlfa.persistence.network import check_likelihoods, read_variant, write_variant
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.table.schema import Schema


def write_imputer(imputer: FittedImputer) -> Tree:
    return {
        "filling": {"sharpness": imputer.sharpness, "low": imputer.low, "high": imputer.high},
        "ensemble": imputer.predictor and _write_ensemble(imputer.predictor),
    }


def read_imputer(root: Section, schema: Schema) -> FittedImputer:
    filling, n = root.section("filling"), len(schema.columns)
    predictor = _read_ensemble(root.section("ensemble"), schema) if len(schema.scaling.used) else None
    low, high = filling.array("low", n), filling.array("high", n)
    return FittedImputer(schema, predictor, filling.array("sharpness", n), low, high)


def write_stream(stream: ImputerStream | None, early_rows: Floats | None) -> Tree:
    if not stream:
        return {}
    memories = stream.imputer.predictor.memories if stream.imputer.predictor else ()
    section = {
        "memories": {str(k): write_memory(memory) for k, memory in enumerate(memories)},
        "held_back_rows": stream.waiting,
        "next_check": stream.due,
    }
    return {"learning": {"optional": True, "early_rows": early_rows, **section}}


def read_stream(
    section: Section, imputer: FittedImputer, errors: Floats
) -> tuple[ImputerStream, Floats | None]:
    """Also returns a young stream's rows."""
    n, predictor, parts = len(imputer.schema.columns), imputer.predictor, section.numbered("memories")
    if predictor:
        pairs = zip(parts.values(), predictor.members, strict=True)
        memories = tuple(read_memory(part, member.net) for part, member in pairs)
        imputer = replace(imputer, predictor=replace(predictor, memories=memories))
    waiting, due = section.array("held_back_rows", None, n), section.number("next_check")
    if len(waiting) >= CHECK_ROWS or not 0 <= due < 2**63:
        raise ValueError("the stream's next check is impossible")
    early = section.array("early_rows", None, n) if "early_rows" in section else None
    return ImputerStream(imputer, errors, waiting, due), early


def _write_ensemble(predictor: Predictor) -> Tree:
    refiner = predictor.refiner
    return {
        "members": {str(k): write_inverter(member) for k, member in enumerate(predictor.members)},
        "member_weights": predictor.weights,
        "example_means": refiner.examples.values,
        "example_variances": refiner.examples.variances,
        "regressions": {str(j): _write_regression(one) for j, one in refiner.regressions.items()},
        "neighbours_vote": refiner.voting,
        "blend": predictor.blend,
        "std_factors": predictor.calibration.widths,
        "std_slopes": predictor.calibration.slopes,
        "marginals": {
            str(j): write_variant(shape.column) for j, shape in predictor.calibration.shapes.items()
        },
        "held_out_errors": predictor.calibration.scores,
        "held_out_step_errors": predictor.calibration.step_scores,
    }


def _read_ensemble(section: Section, schema: Schema) -> Predictor:
    n = len(schema.scaling.used)
    members = tuple(read_inverter(part, schema) for part in section.numbered("members").values())
    means = section.array("example_means", None, n)
    examples = Examples(means, section.array("example_variances", *means.shape))
    regressions = {j: _read_regression(part) for j, part in section.numbered("regressions").items()}
    return Predictor(
        members=members,
        weights=section.array("member_weights", len(members)),
        refiner=Refiner(examples, regressions, section.array("neighbours_vote", n, dtype=bool)),
        blend=section.array("blend", 3, n),
        calibration=_read_calibration(section, n),
    )


def _read_calibration(section: Section, n: int) -> Calibration:
    kinds = {kind.tag: kind for kind in (Real, Ordinal)}
    marginals = tuple(read_variant(part, kinds) for part in section.numbered("marginals").values())
    check_likelihoods(marginals, n)
    return Calibration(
        widths=section.array("std_factors", n),
        slopes=section.array("std_slopes", n),
        shapes={int(each.columns[0]): Shape(each) for each in marginals},
        scores=section.array("held_out_errors", None),
        step_scores=section.array("held_out_step_errors", None),
    )


def _write_regression(one: Regression) -> Tree:
    kernel = {"metric": one.metric, "weights": one.weights}
    return {"examples": one.rows, "inputs": one.inputs, "slopes": one.slopes, **kernel}


def _read_regression(section: Section) -> Regression:
    rows, inputs = section.array("examples", None, dtype=int), section.array("inputs", None, dtype=int)
    slopes, metric = section.array("slopes", len(inputs)), section.array("metric", len(inputs), len(inputs))
    return Regression(rows, inputs, slopes, metric, section.array("weights", len(rows)))
