"""The parameter `covariates`: which columns it names, and the values that a method is given for them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from nlfa.estimators.inputs import is_count, require
from nlfa.messages import listed
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table import frames
from nlfa.table.columns import MOST_KNOWN, NUMBER, Column
from nlfa.table.numbered import MOST_ROWS, are_levels, may_be_codes
from nlfa.table.sources import Parts, random_rows, rows_at
from nlfa.table.training import affordable


def places(covariates: Any, labels: list[str], reserved: list[str]) -> list[int]:
    """The position of each covariate among the columns' `labels`. The `reserved` are no features."""
    if covariates is None:
        return []
    several = isinstance(covariates, Iterable) and not isinstance(covariates, str | bytes | Mapping)
    asked = list(covariates) if several else [covariates]
    valid = all(isinstance(key, str) or is_count(key, 0) for key in asked)
    require("covariates", covariates, valid, "None, or a list of the names of columns of X")
    asked = list(dict.fromkeys(map(str, asked)))
    if taken := [repr(key) for key in asked if key in reserved]:
        raise ValueError(
            f"{listed(taken)} cannot be a covariate, since it gives time, series, groups or weights."
        )
    if unknown := [repr(key) for key in asked if key not in labels]:
        raise ValueError(f"covariates names columns that X lacks: {listed(unknown)}.")
    if asked and set(labels) <= {*asked, *reserved}:
        raise ValueError("Every column is a covariate, so there is nothing to model.")
    return list(map(labels.index, asked))


def marked(columns: tuple[Column, ...], known: list[int], names: list[str]) -> tuple[Column, ...]:
    """With the columns at these places as covariates."""
    columns = tuple(replace(column, known=True) if j in known else column for j, column in enumerate(columns))
    if (total := sum(columns[j].width for j in known)) > MOST_KNOWN:
        widest = max(known, key=lambda j: columns[j].width)
        raise ValueError(
            f"The covariates have {total:,} numbers and levels, of which {names[widest]} has "
            f"{columns[widest].width:,}; the limit is {MOST_KNOWN}."
        )
    for j in known:
        if 2 * len(columns[j].levels) > max(sum(columns[j].counts), 4):
            raise ValueError(f"{names[j]} has a level for nearly every row, so it would explain everything.")
    return columns


def numbered(table: Parts, candidates: list[int], in_time: bool) -> list[int]:
    """Those of the `candidates` whose numbers only name levels."""
    if not (candidates := [j for j in candidates if table.columns[j].kind == NUMBER]):
        return []
    rows = random_rows(table.n_rows, affordable(MOST_ROWS, len(table.columns)), np.random.default_rng(0))
    codes, found = rows_at(Engine(), table, np.arange(len(rows)) if in_time else rows), []

    def values(columns: Iterable[int]) -> Floats:
        return np.hstack([codes[:, :0], *(table.columns[j].indicators(codes[:, j]) for j in columns)])

    known = {j for j, column in enumerate(table.columns) if column.known}
    for j in (j for j in candidates if may_be_codes(codes[:, j])):
        outcomes = values(sorted(set(range(codes.shape[1])) - known))
        found += [j] * are_levels(codes[:, j], values(known - {j}), outcomes, in_time)
    return found


def marked_among(remove: Any, labels: list[str], known: np.ndarray) -> np.ndarray:
    """For each column, whether it is one of the `known` ones that `remove` names."""
    asked = [] if remove is None else list(map(str, remove if np.ndim(remove) else [remove]))
    if unknown := [repr(key) for key in asked if key not in np.array(labels)[known[: len(labels)]]]:
        raise ValueError(f"remove names columns that are no covariates: {listed(unknown)}.")
    return np.pad(np.isin(labels, asked), (0, len(known) - len(labels)))


def given_codes(
    given: Any, n_rows: int, columns: tuple[Column, ...], labels: list[str], names: list[str]
) -> Floats:
    """(n_rows, columns): the codes of the covariates' `given` values, and NaN everywhere else."""
    known = {labels[j]: j for j, column in enumerate(columns) if column.known and not column.hidden}
    if not known:
        raise ValueError("The model was fitted without covariates, so it takes no values for them.")
    frame = _frame(given, list(known))
    if len(frame) not in (1, n_rows):
        raise ValueError(f"covariates has {len(frame):,} rows. Give one for all, or {n_rows:,}.")
    own = [known[label] for label in frame.columns]
    coded = frames.coded(frame, tuple(columns[j] for j in own), [names[j] for j in own], np.nan)
    for j, (_, cells), codes in zip(own, frame.items(), coded.codes.T, strict=True):
        if len(unseen := cells[np.isnan(codes) & cells.notna().to_numpy()]):
            levels = listed(list(map(repr, columns[j].levels)))
            raise ValueError(f"The fit never saw {unseen.iloc[0]!r} in {names[j]}; it saw {levels}.")
    result = np.full((n_rows, len(columns)), np.nan)
    result[:, own] = coded.codes
    return result


def _frame(given: Any, known: list[str]) -> pd.DataFrame:
    """The columns of `given` that are covariates. An array has all of them, in the order of X's columns."""
    if isinstance(given, pd.Series) and str(given.name) in known:
        given = given.to_frame()
    elif isinstance(given, Mapping | pd.Series):
        lengths = [len(cells) for _, cells in given.items() if np.ndim(cells)]
        cells = {key: list(each) if np.ndim(each) else each for key, each in given.items()}
        given = pd.DataFrame(cells, range(max(lengths, default=1)))
    elif not nw.dependencies.is_into_dataframe(given):
        array = np.array(given, object)
        array = array.reshape(-1, 1) if len(known) == 1 and array.ndim < 2 else np.atleast_2d(array)
        valid = array.ndim == 2 and array.shape[1] == len(known)
        require("covariates", given, valid, f"a data frame, a dict, or an array of {len(known)} columns")
        given = pd.DataFrame(array, columns=known).infer_objects()
    frame = pd.DataFrame(frames.opened(given)).rename(columns=str)
    absent, foreign = [key for key in known if key not in frame], [key for key in frame if key not in known]
    if absent and (foreign or not len(frame.columns)):  # that looks like a misspelt name
        raise ValueError(f"covariates lacks {listed(list(map(repr, absent)))}.")
    return frame[[key for key in known if key in frame]]
