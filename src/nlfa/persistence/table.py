"""The sections that all estimators share: the schema, and a network with its starting points."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nlfa.inference.rows import Inverter
from nlfa.persistence.container import Tree
from nlfa.persistence.network import read_network, write_network
from nlfa.persistence.section import Section
from nlfa.table.columns import LEVELS, NUMBER, OTHER, Column
from nlfa.table.kinds import Domain
from nlfa.table.rules.angles import Angle
from nlfa.table.rules.courses import Held, Total
from nlfa.table.rules.formulas import Formula
from nlfa.table.rules.skips import Skip
from nlfa.table.scaling import Scaling
from nlfa.table.schema import Schema


def write_schema(schema: Schema) -> Tree:
    columns = {
        str(j): _write_column(column) for j, column in enumerate(schema.columns) if column != Column(NUMBER)
    }
    answers = {str(j): domain.answers for j, domain in enumerate(schema.domains) if len(domain.answers)}
    return {
        "n_columns": len(schema.columns),
        "columns": columns,
        "domains": {
            "kinds": [domain.kind for domain in schema.domains],
            "bounds": schema.bounds,
            "decimals": [domain.decimals for domain in schema.domains],
            "answers": answers,
        },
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
    columns = tuple(listed.get(j, Column(NUMBER)) for j in range(n_columns))
    schema = Schema(columns, scaling, _read_domains(section.section("domains"), n_columns))
    if len(schema.owners) != n or not np.array_equal(scaling.source[scaling.used], range(len(scaling.used))):
        raise ValueError("the columns do not fit together")
    named = [skip.gate for column in columns for skip in column.skips]
    if not set(named).union(schema.formulas.members if schema.formulas else ()) <= set(range(n_columns)):
        raise ValueError("a rule names a column that is not there")
    if schema.is_known[schema.model_owners[: schema.D]].any():
        raise ValueError("the covariates do not come last")
    return schema


def _write_column(column: Column) -> Tree:
    entries = {"levels": column.levels, "counts": column.counts}
    optional = {
        "ranks": column.ranks,
        "limits": column.limits,
        "covariate": column.known,
        "numbered": column.numbered,
        "shared": column.shared,
        "hidden": column.hidden,
        "angle": column.angle and asdict(column.angle),
        "formula": column.formula and asdict(column.formula),
        "skips": {str(k): asdict(skip) for k, skip in enumerate(column.skips)},
        "course": column.course and {"kind": type(column.course).__name__.lower(), **asdict(column.course)},
    }
    return {"kind": column.kind, **entries, **{name: value or None for name, value in optional.items()}}


def _read_column(section: Section) -> Column:
    levels, counts = tuple(section.value("levels", list)), tuple(section.value("counts", list))
    ranks = tuple(section.value("ranks", list | None) or ())
    limits = tuple(map(tuple, section.value("limits", list | None) or ()))
    if len(counts) != len(levels) or (ranks and sorted(ranks) != list(range(len(levels)))):
        raise ValueError("a column's levels do not fit together")
    flags = {"known": "covariate", "numbered": "numbered", "shared": "shared", "hidden": "hidden"}
    further: Any = {field: bool(section.value(name, bool | None)) for field, name in flags.items()}
    return Column(
        section.tag(NUMBER, LEVELS, OTHER), levels, counts, ranks, limits, **further, **_read_rules(section)
    )


def _read_rules(column: Section) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "angle" in column:
        found["angle"] = Angle(*map(column.section("angle").number, ("start", "turn")))
    if "formula" in column:
        part = column.section("formula")
        parts, weights = (tuple(part.value(name, list)) for name in ("parts", "weights"))
        constant, slack, kinship = map(part.number, ("constant", "slack", "kinship"))
        found["formula"] = Formula(parts, weights, constant, part.value("product", bool), slack, kinship)
    if "skips" in column:
        found["skips"] = tuple(
            Skip(
                part.value("gate", int), tuple(part.value("answers", list)), tuple(part.value("others", list))
            )
            for part in column.numbered("skips").values()
        )
    if "course" in column:
        part = column.section("course")
        found["course"] = Total() if part.tag("total", "held") == "total" else Held(part.value("every", int))
    return found


def _read_domains(section: Section, n: int) -> tuple[Domain, ...]:
    answers, (low, high) = section.section("answers"), section.array("bounds", 2, n)
    listed = zip(range(n), section.value("kinds", list), section.value("decimals", list), strict=True)
    return tuple(
        Domain(
            kind, low[j], high[j], decimals, answers.array(str(j), None) if str(j) in answers else np.empty(0)
        )
        for j, kind, decimals in listed
    )


def write_inverter(inverter: Inverter) -> Tree:
    """The sections `network` and `starts`."""
    starts = {"factors": inverter.anchors, "covariance_root": inverter.spread, "most": inverter.most_starts}
    starts |= {"covariates": inverter.known if inverter.net.U else None, "from_rows": inverter.holds_rows}
    return {"network": write_network(inverter.net), "starts": starts}


def read_inverter(parent: Section, schema: Schema) -> Inverter:
    net = read_network(parent.section("network"), schema.D, schema.U)
    starts, n = parent.section("starts"), net.n_factors
    if not len(anchors := starts.array("factors", None, n)):
        raise ValueError("there are no starting points")
    known = starts.array("covariates", None, net.U) if net.U else np.empty((1, 0))
    most, from_rows = starts.value("most", int | None), starts.value("from_rows", bool) and net.Q + net.U > 0
    return Inverter(
        net, anchors, starts.array("covariance_root", n, n), known, most and max(most, 1), from_rows
    )
