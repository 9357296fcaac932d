"""A monitor's own sections: `watch` in time, and else its network, its `tail` and `learning`."""

import numpy as np

from nlfa.dynamics.kalman import Belief, KalmanFilter
from nlfa.inference.surprise import Detector
from nlfa.monitoring.charts import Charts
from nlfa.monitoring.gauge import Gauge
from nlfa.monitoring.series import SeriesMonitor, SeriesState, Window
from nlfa.monitoring.streaming import RowMonitor
from nlfa.monitoring.tail import Tail
from nlfa.persistence.container import Tree
from nlfa.persistence.dynamics import read_model, write_model
from nlfa.persistence.memory import read_memory, write_memory
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.table.schema import Schema

CHARTS = "error_spreads", "chart_centres", "chart_scales", "chart_rates", "chart_clips", "chart_bends"
GAUGE = "error_scales", "error_dofs", "centres", "variances"


def write_monitor(monitor: RowMonitor | SeriesMonitor) -> Tree:
    if isinstance(monitor, SeriesMonitor):
        return {"watch": _write_watch(monitor), "held_out_scores": monitor.held_out}
    tail, gauge = monitor.tail, None
    if isinstance(tail, Gauge):
        arrays = tail.cell_scales, tail.cell_dofs, tail.centres, tail.variances
        gauge = dict(zip(GAUGE, arrays, strict=True)) | {"redundancy": tail.redundancy}
        tail = tail.tail
    return write_inverter(monitor.detector.inverter) | {
        "noise_covariance": monitor.detector.noise,
        "tail": write_tail(tail),
        "gauge": gauge,
        "held_out_scores": monitor.held_out,
        "learning": monitor.memory
        and {"optional": True, "memory": write_memory(monitor.memory), "recent_rows": monitor.recent},
    }


def read_monitor(root: Section, schema: Schema, in_time: bool) -> RowMonitor | SeriesMonitor:
    held_out = root.array("held_out_scores", None)
    return (
        _read_watch(root.section("watch"), schema, held_out)
        if in_time
        else _read_rows(root, schema, held_out)
    )


def _read_rows(root: Section, schema: Schema, held_out: np.ndarray) -> RowMonitor:
    inverter, noise, memory = read_inverter(root, schema), root.array("noise_covariance"), None
    if noise.shape not in ((inverter.net.D,), (inverter.net.D,) * 2):
        raise ValueError("the noise covariance does not fit the network")
    recent, tail = np.empty((0, schema.D + schema.U)), read_tail(root.section("tail"))
    if "learning" in root:
        section = root.section("learning")
        section.value("sentry")  # a second network, which looked for faults in a stream
        memory = read_memory(section.section("memory"), inverter.net)
        recent = section.array("recent_rows", None, schema.D + schema.U)
    gauge = None
    if "gauge" in root:
        section = root.section("gauge")
        scales, dofs, centres, variances = (section.array(name, schema.D) for name in GAUGE)
        gauge = Gauge(tail, scales, dofs, centres, variances, section.number("redundancy"))
    return RowMonitor(
        schema, Detector(inverter, noise, thorough=bool(gauge)), gauge or tail, held_out, memory, recent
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
        str(k): {
            "label": label,
            "time": time,
            "mean": mean,
            "covariance": covariance,
            "sums": sums,
            "state": state,
        }
        for k, (label, (time, (mean, covariance), sums, state)) in enumerate(monitor.states.items())
    }
    rows = {"rows": window.codes, "times": window.times, "series": codes, "labels": labels.tolist()}
    return dict(zip(CHARTS, vars(monitor.tail).values(), strict=True)) | {
        "model": write_model(monitor.filter.model),
        "window": rows | {"size": window.size, "dropped": window.dropped},
        "presents": states,
        "alone": monitor.alone and write_monitor(monitor.alone),
    }


def _read_watch(section: Section, schema: Schema, held_out: np.ndarray) -> SeriesMonitor:
    kalman, D = KalmanFilter(read_model(section.section("model"), schema)), len(schema.scaling.used)
    alone = (
        _read_rows(part := section.section("alone"), schema, part.array("held_out_scores", 0))
        if "alone" in section
        else None
    )
    n = 4 + bool(alone)
    spreads, centres, scales, rates, clips = map(section.array, CHARTS, (D, n, n, 2, 2))
    bends = section.array("chart_bends", n) if "chart_bends" in section else np.zeros(n)
    charts = Charts(spreads, centres, scales, rates, clips, bends)
    part = section.section("window")
    rows, labels = part.array("rows", None, len(schema.columns)), np.array(part.value("labels", list), object)
    times, labels = part.array("times", len(rows)), labels[part.array("series", len(rows), dtype=int)]
    window = Window(rows, times, labels, part.value("size", int), part.value("dropped", int))
    n, states = len(kalman.first_belief().mean), {}
    for part in section.numbered("presents").values():
        belief = Belief(part.array("mean", n), part.array("covariance", n, n))
        states[part.value("label", str)] = SeriesState(
            part.number("time"), belief, part.array("sums", 2, D), part.value("state", float | None) or 1.0
        )
    return SeriesMonitor(schema, kalman, charts, alone, held_out, window, states)
