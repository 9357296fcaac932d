"""The section `observed`: the moments by which a linear model is tested."""

from dataclasses import asdict

import numpy as np

from nlfa.persistence.container import Tree
from nlfa.persistence.section import Section
from nlfa.psychometrics.moments import MOST_LEVELS, Moments
from nlfa.table.observed import MOST_GROUPS, MOST_TESTED, Observed


def write_observed(observed: Observed) -> Tree:
    by_group = observed.by_group and asdict(observed.by_group) | {"labels": list(observed.labels)}
    return {
        "optional": True,
        "columns": observed.columns,
        "recorded_covariance": observed.recorded,
        "pooled": asdict(observed.pooled),
        "by_group": by_group,
        "not_compared": observed.not_compared or None,
    }


def read_observed(section: Section, n_columns: int) -> Observed:
    columns = section.array("columns", None, dtype=int)
    D, by_group, labels = len(columns), None, []
    if len(np.intersect1d(columns, np.arange(n_columns))) < D or not 1 < D <= MOST_TESTED:
        raise ValueError("the moments do not fit the network")
    if "by_group" in section:
        labels = (part := section.section("by_group")).value("labels", list)
        by_group = _read_moments(part, len(labels), D)
    recorded, pooled = (
        section.array("recorded_covariance", D, D),
        _read_moments(section.section("pooled"), 1, D),
    )
    reason = section.value("not_compared", str | None) or ""
    return Observed(columns, recorded, pooled, by_group, tuple(map(str, labels)), reason)


def _read_moments(section: Section, G: int, D: int) -> Moments:
    moments = Moments(
        means=section.array("means", G, D),
        stds=section.array("stds", G, D),
        correlations=section.array("correlations", G, D, D),
        counts=section.array("counts", G, D, D),
        rows=section.array("rows", G),
        cuts=section.array("cuts", D, MOST_LEVELS - 1),
        imbalance=section.array("imbalance", G, None),
    )
    if not (0 < G <= MOST_GROUPS and moments.sound):
        raise ValueError("the moments are impossible")
    return moments
