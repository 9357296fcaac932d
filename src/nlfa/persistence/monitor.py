"""A monitor's own section: `surprise`."""

from nlfa.inference.surprise import Detector
from nlfa.monitoring.blame import Surprise
from nlfa.monitoring.tail import Tail
from nlfa.persistence.container import Tree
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
