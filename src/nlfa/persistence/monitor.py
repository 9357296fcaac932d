"""A monitor's own sections: `surprise` and `learning`."""

from nlfa.inference.surprise import Detector
from nlfa.model.packed import Floats
from nlfa.monitoring.blame import Surprise
from nlfa.monitoring.faults import Sentry
from nlfa.monitoring.streaming import MonitorStream
from nlfa.monitoring.tail import Tail
from nlfa.persistence.container import Tree
from nlfa.persistence.memory import read_memory, write_memory
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.table.schema import Schema


def write_monitor(surprise: Surprise) -> Tree:
    tail = surprise.tail
    section = {
        "noise_covariance": surprise.detector.noise,
        "tail_scale": tail.scale,
        "tail_dof": tail.dof,
        "cell_counts": tail.counts,
        "stretches": tail.stretches,
        "most_cells": tail.most_cells,
    }
    return write_inverter(surprise.detector.inverter) | {"surprise": section}


def read_monitor(root: Section, schema: Schema) -> Surprise:
    inverter, section = read_inverter(root, schema), root.section("surprise")
    noise, counts = section.array("noise_covariance"), section.array("cell_counts", None)
    if noise.shape not in ((inverter.net.D,), (inverter.net.D,) * 2):
        raise ValueError("the noise covariance does not fit the network")
    stretches = section.array("stretches", len(counts))
    tail = Tail(
        section.number("tail_scale"),
        section.number("tail_dof"),
        counts,
        stretches,
        section.number("most_cells"),
    )
    return Surprise(schema, Detector(inverter, noise), tail)


def write_stream(stream: MonitorStream | None, early_rows: Floats | None) -> Tree:
    if not stream:
        return {}
    sentry = stream.sentry and write_inverter(stream.sentry.inverter) | {"spreads": stream.sentry.spreads}
    section = {"memory": write_memory(stream.memory), "sentry": sentry, "recent_rows": stream.recent}
    return {"learning": {"optional": True, "early_rows": early_rows, **section}}


def read_stream(root: Section, surprise: Surprise) -> tuple[MonitorStream | None, Floats | None]:
    """Also returns a young stream's rows."""
    if "learning" not in root:
        return None, None
    section, schema, sentry = root.section("learning"), surprise.schema, None
    if "sentry" in section:
        part = section.section("sentry")
        sentry = Sentry(read_inverter(part, schema), part.array("spreads", schema.D))
    memory = read_memory(section.section("memory"), surprise.detector.inverter.net)
    stream = MonitorStream(memory, sentry, section.array("recent_rows", None, schema.D + schema.U))
    return stream, section.array("early_rows", None, len(schema.columns)) if "early_rows" in section else None
