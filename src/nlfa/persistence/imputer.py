"""An imputer's own sections: `dynamics`, or else `filling`, `learning` and any `ensemble`."""

from dataclasses import asdict, replace

from nlfa.dynamics.ensemble import SeriesEnsemble
from nlfa.dynamics.fitting import SeriesFit
from nlfa.imputation.ensemble import Ensemble
from nlfa.imputation.neighbours import Examples
from nlfa.imputation.refinement import Refiner
from nlfa.imputation.regression import ColumnRegression
from nlfa.imputation.streaming import CHECK_ROWS, ImputerStream
from nlfa.model.packed import Floats
from nlfa.persistence.container import Tree
from nlfa.persistence.dynamics import read_dynamics, write_dynamics
from nlfa.persistence.memory import read_memory, write_memory
from nlfa.persistence.predictor import read_predictor, read_settings, write_predictor
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.table.schema import Schema


def write_imputer(stream: ImputerStream) -> Tree:
    model = stream.imputer.model
    if isinstance(model, SeriesEnsemble):
        return {"dynamics": write_dynamics(SeriesFit(stream.imputer, None, True))}
    assert isinstance(model, Ensemble | None)
    learning = {
        "optional": True,
        "memories": {
            str(k): write_memory(memory) for k, memory in enumerate(model.memories if model else ())
        },
        "held_back_rows": stream.waiting,
        "next_check": stream.due,
    }
    return {
        "filling": write_predictor(stream.imputer),
        "ensemble": model and _write_ensemble(model),
        "learning": learning if stream.can_learn else None,
    }


def read_imputer(root: Section, schema: Schema, errors: Floats) -> ImputerStream:
    if "dynamics" in root:
        return ImputerStream.of(read_dynamics(root.section("dynamics"), schema).gaps, errors)
    model = _read_ensemble(root.section("ensemble"), schema) if len(schema.scaling.used) else None
    imputer = read_predictor(root.section("filling"), schema, model)
    if "learning" not in root:
        return ImputerStream.of(imputer, errors)
    section = root.section("learning")
    pairs = zip(section.numbered("memories").values(), model.members if model else (), strict=True)
    model = model and replace(model, memories=tuple(read_memory(part, member.net) for part, member in pairs))
    waiting, due = section.array("held_back_rows", None, len(schema.columns)), section.number("next_check")
    if len(waiting) >= CHECK_ROWS or not 0 <= due < 2**63:
        raise ValueError("the stream's next check is impossible")
    return ImputerStream(replace(imputer, model=model), errors, waiting, due)


def _write_ensemble(model: Ensemble) -> Tree:
    refiner = model.refiner
    return {
        "members": {str(k): write_inverter(member) for k, member in enumerate(model.members)},
        "member_weights": model.weights,
        "prediction": asdict(model.settings),
        "example_means": refiner.examples.values,
        "example_variances": refiner.examples.variances,
        "regressions": {str(j): _write_regression(one) for j, one in refiner.regressions.items()},
        "neighbours_vote": refiner.voting,
        "neighbour_width": refiner.width,
        "leeway": refiner.leeway,
        "blend": model.blend,
    }


def _read_ensemble(section: Section, schema: Schema) -> Ensemble:
    n = len(schema.scaling.used)
    members = tuple(read_inverter(part, schema) for part in section.numbered("members").values())
    means, voting = section.array("example_means", None, n), section.array("neighbours_vote", n, dtype=bool)
    examples = Examples(means, section.array("example_variances", *means.shape))
    regressions = {j: _read_regression(part) for j, part in section.numbered("regressions").items()}
    refiner = Refiner(
        examples, regressions, voting, section.number("leeway"), section.number("neighbour_width")
    )
    weights, settings = (
        section.array("member_weights", len(members)),
        read_settings(section.section("prediction")),
    )
    return Ensemble(members, weights, settings, None, refiner, section.array("blend", 3, n))


def _write_regression(one: ColumnRegression) -> Tree:
    kernel = {"metric": one.metric, "weights": one.weights}
    return {"examples": one.rows, "inputs": one.inputs, "slopes": one.slopes, **kernel}


def _read_regression(section: Section) -> ColumnRegression:
    rows, inputs = section.array("examples", None, dtype=int), section.array("inputs", None, dtype=int)
    slopes, metric = section.array("slopes", len(inputs)), section.array("metric", len(inputs), len(inputs))
    return ColumnRegression(rows, inputs, slopes, metric, section.array("weights", len(rows)))
