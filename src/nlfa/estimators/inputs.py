"""Checks of parameters, with errors that name the one at fault."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from nlfa.io import limits
from nlfa.learning.kinds import ANGLE, KINDS
from nlfa.learning.search.settings import SETTINGS
from nlfa.messages import ParameterError, listed
from nlfa.model.likelihoods import Likelihood
from nlfa.table.columns import Column
from nlfa.table.kinds import AUTO

FACTORS_PER_COLUMN = 2  # a network can use a few more factors than there are columns, but not many


def generator(random_state: Any) -> np.random.Generator:
    """Takes whatever scikit-learn takes as a `random_state`, and a Generator too."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def is_count(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least


def require(name: str, value: Any, valid: bool, expected: str) -> None:
    if not valid:
        raise ParameterError(name, expected, value)


def require_count(name: str, value: Any, least: int) -> None:
    require(name, value, is_count(value, least), f"a whole number, {least} or more")


def require_share(name: str, value: Any) -> None:
    require(name, value, isinstance(value, numbers.Real) and 0 < float(value) < 1, "a number between 0 and 1")


def require_option(name: str, value: Any, *options: str | None) -> None:
    require(name, value, isinstance(value, str | None) and value in options, " or ".join(map(repr, options)))


def require_jobs(n_jobs: Any) -> None:
    whole = isinstance(n_jobs, numbers.Integral) and not isinstance(n_jobs, bool)
    valid = n_jobs is None or (whole and n_jobs != 0)
    require("n_jobs", n_jobs, valid, "None, a number of threads, or -1 for all cores")


def factor_count(n_components: Any, columns: tuple[Column, ...]) -> int | None:
    """The number of factors asked for, or None for "auto"."""
    if isinstance(n_components, str) and n_components == "auto":
        return None
    valid = is_count(n_components, 1) and n_components <= SETTINGS.most_factors
    require(
        "n_components", n_components, valid, f"'auto' or a whole number from 1 to {SETTINGS.most_factors}"
    )
    most = FACTORS_PER_COLUMN * max(sum(column.width for column in columns), 4)
    expected = f"at most {most}, since this table has too few columns to hold more factors"
    require("n_components", n_components, n_components <= most, expected)
    return int(n_components)


def column_kinds(kinds: Any, keys: list[Any], labels: list[str]) -> list[str]:
    """The kind asked for each column. A dict goes by `keys`, or by `labels` that are not strings."""
    if isinstance(kinds, Mapping):
        places = {label: j for j, label in enumerate(labels or map(str, keys))}
        if unknown := [repr(key) for key in kinds if str(key) not in places]:
            raise ValueError(f"kinds names columns that X lacks: {listed(unknown)}.")
        by_place = {places[str(key)]: kind for key, kind in kinds.items()}
        asked = [by_place.get(j, AUTO) for j in range(len(keys))]
    else:
        asked = [kinds] * len(keys)
    known = list(dict.fromkeys([AUTO, *KINDS, ANGLE, *Likelihood.variants]))
    for kind in asked:
        valid = isinstance(kind, str) and kind in known
        require("kinds", kind, valid, f"one of {', '.join(map(repr, known))}, or a dict of them by column")
    return asked


def require_memory(needed: float, what: str) -> None:
    if needed > limits.memory():
        have = limits.memory() / 2**30
        raise ValueError(
            f"{what} would take {needed / 2**30:,.0f} GiB of memory, and there are {have:,.0f} GiB."
        )
