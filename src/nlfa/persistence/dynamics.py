"""The sections of an estimator that was fitted in time: `clock`, `dynamics`, and each model in time."""

from typing import Any

from nlfa.dynamics.autoregression import Autoregression, Transition
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.ensemble import SeriesEnsemble
from nlfa.dynamics.fitting import SeriesFit
from nlfa.dynamics.model import DynamicModel, Start
from nlfa.dynamics.series import LEAD
from nlfa.model.likelihoods import Likelihood
from nlfa.persistence.container import Tree
from nlfa.persistence.network import check_likelihoods, read_variant, write_variant
from nlfa.persistence.predictor import read_predictor, write_predictor
from nlfa.persistence.section import Section, UnknownEntryError
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.prediction.answers import Predictor
from nlfa.table.clock import UNITS, Clock
from nlfa.table.schema import Schema


def write_clock(time: str | None, series: str | None, clock: Clock, order: str) -> Tree:
    columns = {"time_column": time, "series_column": series, "order": order, "open_slots": clock.open_slots}
    return {"kind": clock.unit, "origin": clock.origin, "step": clock.step, **columns}


def read_clock(section: Section) -> tuple[str | None, str | None, Clock, str]:
    slots = section.array("open_slots", None, dtype=int)
    clock = Clock(section.tag(*UNITS), section.number("origin"), float(section.number("step")), slots)
    if not clock.step > 0:
        raise ValueError("the clock has no step")
    time, series = (section.value(name, str | None) for name in ("time_column", "series_column"))
    return time, series, clock, section.value("order", str)


def write_dynamics(fit: SeriesFit) -> Tree:
    def written(predictor: Any) -> Tree:
        return write_predictor(predictor) | {"weights": predictor.model.weights}

    assert isinstance(fit.gaps.model, SeriesEnsemble)
    return {
        "members": {str(k): write_model(member) for k, member in enumerate(fit.gaps.model.members)},
        "gaps": written(fit.gaps),
        "forecasts": fit.forecasts and written(fit.forecasts),
        "usual_distances": fit.gaps.model.usual_distances,
        "order_matters": fit.ordered,
    }


def read_dynamics(section: Section, schema: Schema) -> SeriesFit:
    members = tuple(read_model(part, schema) for part in section.numbered("members").values())
    shape = len(members), len(schema.scaling.used)
    usual = section.array("usual_distances", shape[1])

    def read(name: str) -> Predictor:
        part = section.section(name)
        return read_predictor(part, schema, SeriesEnsemble(members, part.array("weights", *shape), usual))

    return SeriesFit(
        read("gaps"),
        read("forecasts") if "forecasts" in section else None,
        section.value("order_matters", bool),
    )


def write_model(model: DynamicModel) -> Tree:
    columns = {str(k): write_variant(each) for k, each in enumerate(model.likelihoods)}
    return (write_inverter(model.inverter) if model.inverter else {"columns": columns}) | {
        "periods": model.cycles.periods,
        "frequencies": model.cycles.frequencies,
        "factors": _write_block(model.blocks[0]) if model.inverter else None,
        "noise": _write_block(model.blocks[-1]),
        "remembering": model.remembering and _write_block(model.remembering),
        "lead": LEAD,
        "start_mean": model.start.mean,
        "start_covariance": model.start.covariance,
    }


def read_model(section: Section, schema: Schema) -> DynamicModel:
    cycles = Cycles(section.array("periods", None), section.array("frequencies", None))
    inverter = read_inverter(section, schema) if "network" in section else None
    D, n_waves = len(schema.scaling.used), 1 + 2 * len(cycles.frequencies)
    blocks = [_read_block(section.section("noise"), D, n_waves)]
    if inverter:
        likelihoods = inverter.net.without_strays().likelihoods
        blocks.insert(0, _read_block(section.section("factors"), inverter.net.n_factors, n_waves))
    else:
        likelihoods = tuple(
            read_variant(part, Likelihood.variants) for part in section.numbered("columns").values()
        )
        check_likelihoods(likelihoods, D)
    if section.value("lead", int) != LEAD:
        raise UnknownEntryError("length of a series' lead")
    n = LEAD * sum(block.size for block in blocks)
    start = Start(section.array("start_mean", n), section.array("start_covariance", n, n))
    remembering = (
        _read_block(section.section("remembering"), D, n_waves) if "remembering" in section else None
    )
    return DynamicModel(inverter, likelihoods, cycles, tuple(blocks), start, remembering, schema.U)


def _write_block(block: Autoregression) -> Tree:
    network = block.network
    return {
        "lag_weights": block.weights,
        "wave_weights": block.cycles,
        "covariance": block.covariance,
        "memory": block.memory,
        "transition": network and {"B": network.B, "b": network.b, "A": network.A},
    }


def _read_block(section: Section, K: int, n_waves: int) -> Autoregression:
    weights, network = section.array("lag_weights", None, K, K), None
    if not 1 <= len(weights) <= LEAD:
        raise ValueError("the dynamics have the wrong number of lags")
    if "transition" in section:
        part = section.section("transition")
        b = part.array("b", None)
        network = Transition(part.array("B", LEAD * K, len(b)), b, part.array("A", len(b), K))
    cycles, covariance = section.array("wave_weights", n_waves, K), section.array("covariance", K, K)
    return Autoregression(weights, cycles, covariance, section.array("memory", None, K), network)
