"""Checks of parameters and tables, with errors that name the column or cell at fault."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from nlfa.io import limits
from nlfa.model.packed import Floats

BLOCK_CELLS = 1 << 20


def generator(random_state: Any) -> np.random.Generator:
    """Takes whatever scikit-learn takes as a `random_state`, and a Generator too."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def is_count(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least


def require(name: str, value: Any, valid: bool, expected: str) -> None:
    if not valid:
        raise ValueError(f"{name} must be {expected}; got {value!r}.")


def require_option(name: str, value: Any, *options: str | None) -> None:
    require(name, value, isinstance(value, str | None) and value in options, " or ".join(map(repr, options)))


def column_names(estimator: BaseEstimator) -> list[str]:
    """How messages name the columns."""
    if hasattr(estimator, "feature_names_in_"):
        return [f"'{name}'" for name in estimator.feature_names_in_]
    return [f"column {j}" for j in range(estimator.n_features_in_)]


def cell_name(row: int, column: str) -> str:
    return f"row {row} of {column}"


def blocks(values: Floats) -> Iterator[tuple[int, Floats]]:
    """Consecutive rows as float64, with the first one's position. A large table is never copied whole."""
    step = max(BLOCK_CELLS // max(values.shape[1], 1), 1)
    return ((first, np.asarray(values[first : first + step], float)) for first in range(0, len(values), step))


def refuse_infinity(values: Floats, names: list[str], offset: int = 0) -> None:
    for first, block in blocks(values):
        if np.isinf(block).any():
            row, column = np.argwhere(np.isinf(block))[0]
            where = cell_name(offset + first + row, names[column])
            raise ValueError(
                f"X contains infinity (inf) in {where}, counting from 0. Use NaN for a missing value."
            )


def numeric_table(estimator: BaseEstimator, X: Any, *, reset: bool, least_rows: int = 1) -> Floats:
    """X as an array of float32 or float64, with NaN for holes. Memory-mapped arrays stay on disk."""
    if len(getattr(X, "shape", ())) == 2 and X.shape[1] > limits.MAX_COLUMNS:
        raise ValueError(f"X has {X.shape[1]:,} columns; the limit is {limits.MAX_COLUMNS:,}.")
    if isinstance(X, np.ma.MaskedArray):
        X = X.astype(float).filled(np.nan)
    values = validate_data(
        estimator, numeric_frame(X) if isinstance(X, pd.DataFrame) else _without_text(X), reset=reset,
        dtype=[np.float64, np.float32], ensure_all_finite=False, ensure_min_samples=least_rows,
    )  # fmt: skip
    refuse_infinity(values, column_names(estimator))
    return values


def numeric_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Converts columns that hold numbers as objects, and refuses text, dates and categories of text."""
    unsure = [j for j, kind in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(kind)]
    frame = frame.copy(deep=False) if unsure else frame
    for j in unsure:
        cells = frame.iloc[:, j].astype(object)
        stray = next(
            (cell for cell in cells.dropna() if not isinstance(cell, numbers.Number | np.bool_)), None
        )
        if stray is not None:
            raise ValueError(_not_numeric(f"Column '{frame.columns[j]}'", stray))
        frame.isetitem(j, cells.where(cells.notna(), np.nan).astype(float))
    return frame


def _without_text(X: Any) -> Any:
    if (
        isinstance(X, list | tuple | np.ndarray)
        and (array := np.asarray(X)).ndim == 2
        and array.dtype.kind in "OUSM"
    ):
        for (_, j), cell in np.ndenumerate(np.asarray(X, object)):
            if isinstance(cell, str | bytes) or array.dtype.kind == "M":
                raise ValueError(_not_numeric(f"Column {j}", cell))
    return X


def _not_numeric(column: str, cell: Any) -> str:
    return (
        f"{column} is not numeric: it holds {cell!r}. Drop or convert it, or use nlfa.Imputer for categories."
    )


def like(X: Any, result: Floats) -> Any:
    """`result` with the index and columns of X, if X is a data frame."""
    return pd.DataFrame(result, X.index, X.columns) if isinstance(X, pd.DataFrame) else result


def require_memory(needed: float, what: str) -> None:
    if needed > limits.memory():
        have = limits.memory() / 2**30
        raise ValueError(
            f"{what} would take {needed / 2**30:,.0f} GiB of memory, and there are {have:,.0f} GiB."
        )
