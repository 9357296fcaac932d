"""Suits a fitted model to limits such as `<5` that new rows have, and its training rows did not."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nlfa.learning.kinds import GAUSSIAN, REAL
from nlfa.model.likelihoods import Real
from nlfa.table import words
from nlfa.table.columns import NUMBER, Column, factorised
from nlfa.table.schema import Schema


def with_limits(columns: tuple[Column, ...], table: Any) -> tuple[Column, ...]:
    """The columns, with the limits that these rows' cells name."""
    result = list(columns)
    for j, dtype in enumerate(table.dtypes if isinstance(table, pd.DataFrame) else ()):
        if columns[j].kind == NUMBER and dtype.kind not in "biuf":
            found = filter(None, map(words.limit, factorised(table.iloc[:, j])[1]))
            if (limits := {*columns[j].limits, *found}) != set(columns[j].limits):
                result[j] = replace(columns[j], limits=tuple(sorted(limits)))
    return tuple(result)


def suiting(schema: Schema, columns: tuple[Column, ...]) -> Callable[[Any], Any]:
    """What gives each part of a model of this schema the limits of `columns`."""
    new = replace(schema, columns=columns)
    sources = {
        j: source
        for j, (column, domain) in enumerate(zip(columns, schema.domains, strict=True))
        if column != schema.columns[j] and domain.kind in (REAL, GAUSSIAN)
        if (source := int(schema.scaling.source[schema.firsts[j]])) >= 0
    }

    def change(part: Any) -> Any:
        if not hasattr(part, "likelihoods"):
            return new if isinstance(part, Schema) else part
        by_column = {int(each.columns[0]): each for each in part.likelihoods}
        for j, source in sources.items():
            line, unit = np.array([-1.0, 1.0]), 1 / abs(schema.scaling.scale[schema.firsts[j]])
            real = by_column.get(source) or Real(np.array([source]), line, line, unit=unit)
            by_column[source] = real.censored_by(new.limits(j))
        return replace(part, likelihoods=tuple(by_column.values()))

    return change
