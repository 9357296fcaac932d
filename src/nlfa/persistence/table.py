"""The sections that all estimators share: the schema, and a network with its starting points."""

import numpy as np

from nlfa.inference.rows import Inverter
from nlfa.persistence.container import Tree
from nlfa.persistence.network import read_network, write_network
from nlfa.persistence.section import Section
from nlfa.table.columns import LEVELS, NUMBER, OTHER, Column
from nlfa.table.scaling import Scaling
from nlfa.table.schema import Schema


def write_schema(schema: Schema) -> Tree:
    columns = {
        str(j): {"kind": column.kind, "levels": list(column.levels), "counts": list(column.counts)}
        for j, column in enumerate(schema.columns)
        if column.kind != NUMBER
    }
    return {
        "n_columns": len(schema.columns),
        "columns": columns,
        "centre": schema.scaling.centre,
        "scale": schema.scaling.scale,
        "model_column": schema.scaling.source,
        "outlier_cutoff": schema.scaling.reach,
        "copy_rounding": schema.scaling.slack,
    }


def read_schema(section: Section) -> Schema:
    listed = {j: _read_column(part) for j, part in section.numbered("columns").items()}
    n_columns = section.value("n_columns", int)
    n = n_columns + sum(column.width - 1 for column in listed.values())
    scaling = Scaling(
        centre=section.array("centre", n),
        scale=section.array("scale", n),
        source=section.array("model_column", n, dtype=int),
        reach=section.array("outlier_cutoff", n),
        slack=section.array("copy_rounding", n),
    )
    schema = Schema(tuple(listed.get(j, Column(NUMBER)) for j in range(n_columns)), scaling)
    if len(schema.owners) != n or not np.array_equal(scaling.source[scaling.used], range(len(scaling.used))):
        raise ValueError("the columns do not fit together")
    return schema


def _read_column(section: Section) -> Column:
    pairs = zip(section.value("levels", list), section.value("counts", list), strict=True)
    return Column(section.tag(LEVELS, OTHER), *zip(*pairs, strict=True))


def write_inverter(inverter: Inverter) -> Tree:
    """The sections `network` and `starts`."""
    starts = {"factors": inverter.anchors, "covariance_root": inverter.spread}
    return {"network": write_network(inverter.net), "starts": starts}


def read_inverter(parent: Section, schema: Schema) -> Inverter:
    net = read_network(parent.section("network"), len(schema.scaling.used))
    starts, n = parent.section("starts"), net.n_factors
    if not len(anchors := starts.array("factors", None, n)):
        raise ValueError("there are no starting points")
    return Inverter(net, anchors, starts.array("covariance_root", n, n))
