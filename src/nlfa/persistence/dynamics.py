"""The sections of an estimator that was fitted in time: `clock`, and `dynamics` or `watch`."""

import numpy as np

from nlfa.dynamics.answers import SeriesModel
from nlfa.dynamics.autoregression import Autoregression, Transition
from nlfa.dynamics.charts import Charts
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.ensemble import Ensemble
from nlfa.dynamics.kalman import Belief, KalmanFilter
from nlfa.dynamics.model import DynamicModel, Start
from nlfa.dynamics.monitor import Present, SeriesMonitor, Window
from nlfa.dynamics.pooling import LENGTHS, LEVELS, Pool
from nlfa.dynamics.series import LEAD
from nlfa.dynamics.watching import Watch
from nlfa.model.likelihoods import Likelihood
from nlfa.persistence.container import Tree
from nlfa.persistence.network import check_likelihoods, read_variant, write_variant
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.table.clock import UNITS, Clock
from nlfa.table.schema import Schema


def write_clock(time: str | None, series: str | None, clock: Clock) -> Tree:
    columns = {"time_column": time, "series_column": series}
    return {"kind": clock.unit, "origin": clock.origin, "step": clock.step, **columns}


def read_clock(section: Section) -> tuple[str | None, str | None, Clock]:
    clock = Clock(section.tag(*UNITS), section.number("origin"), float(section.number("step")))
    if not clock.step > 0:
        raise ValueError("the clock has no step")
    return section.value("time_column", str | None), section.value("series_column", str | None), clock


def write_dynamics(model: SeriesModel) -> Tree:
    ensemble = model.ensemble
    return {
        "members": {str(k): _write_model(member) for k, member in enumerate(ensemble.members)},
        "gaps": _write_pool(ensemble.gaps),
        "forecasts": ensemble.forecasts and _write_pool(ensemble.forecasts),
        "bounds": model.bounds,
        "order_matters": model.ordered,
    }


def read_dynamics(section: Section, schema: Schema) -> SeriesModel:
    members = tuple(_read_model(part, schema) for part in section.numbered("members").values())
    shape = len(members), len(schema.scaling.used)
    forecasts = _read_pool(section.section("forecasts"), *shape) if "forecasts" in section else None
    ensemble = Ensemble(members, _read_pool(section.section("gaps"), *shape), forecasts)
    bounds = section.array("bounds", 2, len(schema.columns))
    return SeriesModel(schema, ensemble, bounds, section.value("order_matters", bool))


def write_watch(monitor: SeriesMonitor) -> Tree:
    charts, window = monitor.watch.charts, monitor.window
    labels, codes = np.unique(window.labels, return_inverse=True)
    presents = {
        str(k): {"label": label, "time": time, "mean": mean, "covariance": covariance, "sums": sums}
        for k, (label, (time, (mean, covariance), sums)) in enumerate(monitor.presents.items())
    }
    return {
        "model": _write_model(monitor.watch.filter.model),
        "error_spreads": charts.spreads,
        "chart_centres": charts.centres,
        "chart_scales": charts.scales,
        "window": {
            "rows": window.codes,
            "times": window.times,
            "series": codes,
            "labels": labels.tolist(),
            "size": window.size,
        },
        "presents": presents,
    }


def read_watch(section: Section, schema: Schema, held_out: np.ndarray) -> SeriesMonitor:
    kalman, D = KalmanFilter(_read_model(section.section("model"), schema)), len(schema.scaling.used)
    charts = Charts(
        section.array("error_spreads", D), section.array("chart_centres", 4), section.array("chart_scales", 4)
    )
    part = section.section("window")
    rows, labels = part.array("rows", None, len(schema.columns)), np.array(part.value("labels", list), object)
    window = Window(
        rows,
        part.array("times", len(rows)),
        labels[part.array("series", len(rows), dtype=int)],
        part.value("size", int),
    )
    n, presents = len(kalman.first_belief().mean), {}
    for part in section.numbered("presents").values():
        belief = Belief(part.array("mean", n), part.array("covariance", n, n))
        presents[part.value("label", str)] = Present(part.number("time"), belief, part.array("sums", 2, D))
    return SeriesMonitor(schema, Watch(kalman, charts, held_out), window, presents)


def _write_pool(pool: Pool) -> Tree:
    widths = {"std_factors": pool.by_column, "length_factors": pool.by_length, "reaches": pool.reaches}
    return {"weights": pool.weights, **widths}


def _read_pool(section: Section, n_members: int, D: int) -> Pool:
    widths = section.array("std_factors", D), section.array("length_factors", len(LENGTHS))
    return Pool(section.array("weights", n_members, D), *widths, section.array("reaches", len(LEVELS)))


def _write_model(model: DynamicModel) -> Tree:
    columns = {str(k): write_variant(each) for k, each in enumerate(model.likelihoods)}
    return (write_inverter(model.inverter) if model.inverter else {"columns": columns}) | {
        "periods": model.cycles.periods,
        "frequencies": model.cycles.frequencies,
        "factors": _write_block(model.blocks[0]) if model.inverter else None,
        "noise": _write_block(model.blocks[-1]),
        "remembering": model.remembering and _write_block(model.remembering),
        "start_mean": model.start.mean,
        "start_covariance": model.start.covariance,
    }


def _read_model(section: Section, schema: Schema) -> DynamicModel:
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
