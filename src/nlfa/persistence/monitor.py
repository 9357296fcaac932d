"""A monitor's own sections: `watch` in time, and else its network, its `tail` and `learning`."""

import numpy as np

from nlfa.dynamics.kalman import Belief, KalmanFilter
from nlfa.inference.surprise import Detector
from nlfa.monitoring.charts import Charts
from nlfa.monitoring.faults import FaultFinder
from nlfa.monitoring.series import SeriesMonitor, SeriesState, Window
from nlfa.monitoring.streaming import RowMonitor
from nlfa.monitoring.tail import Tail
from nlfa.persistence.container import Tree
from nlfa.persistence.dynamics import read_model, write_model
from nlfa.persistence.memory import read_memory, write_memory
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.table.schema import Schema

CHARTS = {"error_spreads": None, "chart_centres": 4, "chart_scales": 4, "chart_rates": 2, "chart_clips": 2}


def write_monitor(monitor: RowMonitor | SeriesMonitor) -> Tree:
    if isinstance(monitor, SeriesMonitor):
        return {"watch": _write_watch(monitor), "held_out_scores": monitor.held_out}
    finder = monitor.finder and write_inverter(monitor.finder.inverter) | {"spreads": monitor.finder.spreads}
    return write_inverter(monitor.detector.inverter) | {
        "noise_covariance": monitor.detector.noise,
        "tail": write_tail(monitor.tail),
        "held_out_scores": monitor.held_out,
        "learning": monitor.memory
        and {
            "optional": True,
            "memory": write_memory(monitor.memory),
            "sentry": finder,
            "recent_rows": monitor.recent,
        },
    }


def read_monitor(root: Section, schema: Schema, in_time: bool) -> RowMonitor | SeriesMonitor:
    held_out, recent = root.array("held_out_scores", None), np.empty((0, schema.D + schema.U))
    if in_time:
        return _read_watch(root.section("watch"), schema, held_out)
    inverter, noise, memory, finder = read_inverter(root, schema), root.array("noise_covariance"), None, None
    if noise.shape not in ((inverter.net.D,), (inverter.net.D,) * 2):
        raise ValueError("the noise covariance does not fit the network")
    if "learning" in root:
        section = root.section("learning")
        memory = read_memory(section.section("memory"), inverter.net)
        recent = section.array("recent_rows", None, schema.D + schema.U)
        if "sentry" in section:
            part = section.section("sentry")
            finder = FaultFinder(read_inverter(part, schema), part.array("spreads", schema.D))
    return RowMonitor(
        schema, Detector(inverter, noise), read_tail(root.section("tail")), held_out, memory, finder, recent
    )


def write_tail(tail: Tail) -> Tree:
    by_cells = {"cell_counts": tail.counts, "stretches": tail.stretches, "most_cells": tail.most_cells}
    return {"scale": tail.scale, "dof": tail.dof, **by_cells}


def read_tail(section: Section) -> Tail:
    scale, dof, counts = section.number("scale"), section.number("dof"), section.array("cell_counts", None)
    return Tail(scale, dof, counts, section.array("stretches", len(counts)), section.number("most_cells"))


def _write_watch(monitor: SeriesMonitor) -> Tree:
    window = monitor.window
    labels, codes = np.unique(window.labels, return_inverse=True)
    states = {
        str(k): {"label": label, "time": time, "mean": mean, "covariance": covariance, "sums": sums}
        for k, (label, (time, (mean, covariance), sums)) in enumerate(monitor.states.items())
    }
    rows = {"rows": window.codes, "times": window.times, "series": codes, "labels": labels.tolist()}
    return dict(zip(CHARTS, vars(monitor.tail).values(), strict=True)) | {
        "model": write_model(monitor.filter.model),
        "window": rows | {"size": window.size, "dropped": window.dropped},
        "presents": states,
    }


def _read_watch(section: Section, schema: Schema, held_out: np.ndarray) -> SeriesMonitor:
    kalman, D = KalmanFilter(read_model(section.section("model"), schema)), len(schema.scaling.used)
    charts, part = (
        Charts(*(section.array(name, size or D) for name, size in CHARTS.items())),
        section.section("window"),
    )
    rows, labels = part.array("rows", None, len(schema.columns)), np.array(part.value("labels", list), object)
    times, labels = part.array("times", len(rows)), labels[part.array("series", len(rows), dtype=int)]
    window = Window(rows, times, labels, part.value("size", int), part.value("dropped", int))
    n, states = len(kalman.first_belief().mean), {}
    for part in section.numbered("presents").values():
        belief = Belief(part.array("mean", n), part.array("covariance", n, n))
        states[part.value("label", str)] = SeriesState(part.number("time"), belief, part.array("sums", 2, D))
    return SeriesMonitor(schema, kalman, charts, held_out, window, states)
