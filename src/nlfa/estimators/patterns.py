"""The parameter `pattern`: its checks, and those of the parameters that it cannot go with."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nlfa.estimators import inputs
from nlfa.learning.search.settings import SETTINGS
from nlfa.messages import listed
from nlfa.table.patterns import Pattern, PatternError

_FORM = "None, or a dict from each factor's name to a list of its columns"


def asked(model: Any, labels: list[str], names: list[str]) -> Pattern | None:
    """Of an estimator whose columns have these `labels`, and these `names` in messages."""
    pattern = model.pattern
    if pattern is None:
        return None
    valid = isinstance(pattern, Mapping) and 0 < len(pattern) <= SETTINGS.most_factors
    inputs.require("pattern", pattern, valid, f"{_FORM}, for 1 to {SETTINGS.most_factors} factors")
    for name, usual in ("time", None), ("rotation", None), ("prior", "auto"):
        if (value := getattr(model, name)) not in (usual, False, "gaussian"):
            raise PatternError(f"does not work with {name}={value!r}. Leave out one of the two.")
    if model.n_components not in ("auto", len(pattern)):
        raise PatternError(
            f"sets the number of factors to {len(pattern)}, so it cannot be {model.n_components!r}."
        )
    named = np.zeros((len(pattern), len(labels)), bool)
    for own, (factor, columns) in zip(named, pattern.items(), strict=True):
        several = isinstance(columns, Iterable) and not isinstance(columns, str | bytes | Mapping)
        inputs.require(
            "pattern", pattern, several and isinstance(factor, str) and bool(factor.strip()), _FORM
        )
        keys = list(map(str, columns))
        if taken := [repr(key) for key in keys if key in (model.groups, model.weights)]:
            raise PatternError(f"names {listed(taken)}, which gives the groups or the weights.")
        if unknown := [repr(key) for key in keys if key not in labels]:
            raise PatternError(f"names columns that X lacks: {listed(unknown)}, for {factor!r}.")
        if twice := [repr(key) for key in dict.fromkeys(keys) if keys.count(key) > 1]:
            raise PatternError(f"names {listed(twice)} twice for {factor!r}.")
        own[list(map(labels.index, keys))] = True
    return Pattern(tuple(map(str, pattern)), names, named)
