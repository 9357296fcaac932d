"""The parameters `groups` and `weights`: from a table's own columns to the `Structure` of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from nlfa.estimators import inputs, keys
from nlfa.estimators.timing import Timing
from nlfa.inference.interface import Timeline
from nlfa.table.columns import Column
from nlfa.table.groups import Groups
from nlfa.table.schema import Schema
from nlfa.table.structure import Arranged, Structure, memberships, neighbours

FEWEST_WEIGHED = 2  # effective rows


def named(groups: Any, weights: Any, timing: Timing | None, X: Any) -> Structure:
    """For a table to fit, before anything is learned."""
    taken = [timing.time] if timing else []
    for parameter, name in ("groups", groups), ("weights", weights):
        inputs.require(parameter, name, isinstance(name, str | None), "None or the name of a column")
        if name is not None:
            inputs.require(parameter, name, name not in taken, "a column that no other parameter names")
            keys.required(X, parameter, name)
            taken.append(name)
    if weights is not None:
        if timing:
            raise ValueError("weights do not work with time. Leave out one of the two.")
        own = keys.weights(X, weights)
        if not own.any() or (own / own.max()).sum() ** 2 < FEWEST_WEIGHED * ((own / own.max()) ** 2).sum():
            raise ValueError(
                f"The weights in {weights!r} leave less than {FEWEST_WEIGHED} rows' worth to fit."
            )
    return Structure(groups, weights)


def learned(
    structure: Structure, columns: tuple[Column, ...], codes: Any, kinds: list[str], X: Any,
    timing: Timing | None, timeline: Timeline | None, judges: bool,
) -> Structure:  # fmt: skip
    """With its groups, if they differ. Series are groups too, where they differ beyond chance."""
    labels = _labels(structure, timing, X)
    if labels is None:
        return structure
    modelled, (members, names) = structure.courses(columns, codes, timeline), memberships(labels, len(codes))
    schema, pairs = Schema.of(columns, modelled, kinds), neighbours(timeline)
    groups = Groups.of(schema, modelled, members, names, pairs, not judges, structure.labels is None)
    if groups:
        groups = replace(groups, known=groups.known.at(np.flatnonzero([name != "" for name in names])))
    return replace(structure, groups=groups)


def arranged(
    structure: Structure, columns: tuple[Column, ...], codes: Any, X: Any,
    timing: Timing | None, timeline: Timeline | None, judged: bool,
) -> Arranged:  # fmt: skip
    weights = keys.weights(X, structure.weights) if structure.weights and structure.usual_weight else None
    labels = _labels(structure, timing, X) if structure.groups else None
    return structure.arranged(columns, codes, timeline, labels, weights, judged)


def _labels(structure: Structure, timing: Timing | None, X: Any) -> Any:
    if structure.labels is not None:
        return keys.required(X, "groups", structure.labels)
    return keys.column(keys.frame_of(X), timing.series) if timing else None
