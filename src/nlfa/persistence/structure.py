"""The section `structure`: groups and weights; docs/model-file.md lists its entries."""

import numpy as np

from nlfa.persistence.container import Tree
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_schema, write_schema
from nlfa.table.groups import Groups, Sums
from nlfa.table.schema import Schema
from nlfa.table.structure import Structure


def write_structure(structure: Structure) -> Tree | None:
    groups, latest = structure.groups, structure.latest
    if not (structure.keys or groups or latest):
        return None
    return {
        "labels": structure.labels,
        "weights": structure.weights,
        "usual_weight": structure.usual_weight,
        "latest": {"labels": list(latest), "readings": np.array(list(latest.values()))} if latest else None,
        "groups": groups and _write_groups(groups),
    }


def _write_groups(groups: Groups) -> Tree:
    return {
        "schema": write_schema(groups.schema),
        "centre": groups.centre,
        "between": groups.between,
        "within": groups.within,
        "memory": groups.memory,
        "projection": groups.projection,
        "known": groups.known._asdict(),
    }


def read_structure(root: Section, schema: Schema) -> Structure:
    structure = Structure()
    if "structure" in root:
        section, latest = root.section("structure"), {}
        if "latest" in section:
            part, width = section.section("latest"), 1 + sum(bool(column.course) for column in schema.columns)
            labels = part.value("labels", list)
            latest = dict(zip(labels, part.array("readings", len(labels), width), strict=True))
        groups = _read_groups(section.section("groups"), schema) if "groups" in section else None
        names = (section.value(name, str | None) for name in ("labels", "weights"))
        structure = Structure(next(names), next(names), groups, section.number("usual_weight"), latest)
    if structure.n_hidden != len(schema.columns) - schema.own.stop:
        raise ValueError("the hidden columns do not fit the groups")
    return structure


def _read_groups(section: Section, whole: Schema) -> Groups:
    schema, part = read_schema(section.section("schema")), section.section("known")
    labels, D = part.value("labels", list), len(schema.model_owners)
    if len(schema.columns) != whole.own.stop:
        raise ValueError("the groups do not fit the columns")
    by_column = (part.array(name, len(labels), D) for name in ("counts", "means"))
    return Groups(
        schema,
        section.array("centre", D),
        section.array("between", D, D),
        section.array("within", D, D),
        section.number("memory"),
        np.array([column.shared for column in whole.columns[whole.own]]),
        section.array("projection", 1 + D, None),
        Sums(labels, part.array("rows", len(labels)), *by_column),
    )
