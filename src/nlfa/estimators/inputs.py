"""Checks of parameters and tables, with errors that name the column or cell at fault."""

import datetime
import numbers
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from nlfa.io import limits
from nlfa.model.packed import Floats
from nlfa.table.scaling import Scaling, listed

BLOCK_CELLS = 1 << 20
REAL = (numbers.Real, Decimal, np.bool_)
NOT_REAL = (str, bytes, complex, datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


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


def require_jobs(n_jobs: Any) -> None:
    whole = isinstance(n_jobs, numbers.Integral) and not isinstance(n_jobs, bool)
    valid = n_jobs is None or (whole and n_jobs != 0)
    require("n_jobs", n_jobs, valid, "None, a number of threads, or -1 for all cores")


def column_names(estimator: BaseEstimator) -> list[str]:
    """How messages name the columns."""
    if hasattr(estimator, "feature_names_in_"):
        return [f"'{name}'" for name in estimator.feature_names_in_]
    return [f"column {j}" for j in getattr(estimator, "_labels_", []) or range(estimator.n_features_in_)]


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


def warn_of_wild_cells(estimator: BaseEstimator, scaling: Scaling, values: Floats) -> None:
    """For a public method that reads new rows through one helper."""
    cells: list[str] = []
    names, count = column_names(estimator), 0
    for first, block in blocks(values):
        wild = np.argwhere(scaling.wild(block))
        cells += [cell_name(first + row, names[j]) for row, j in wild[: 10 - len(cells)]]
        count += len(wild)
    if count:
        warnings.warn(
            f"Wild cells were treated as holes (counting from 0): {listed(cells, count)}.", stacklevel=4
        )


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """Puts the estimator's attributes back if the block fails, so an old model never meets new names."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def numeric_table(estimator: BaseEstimator, X: Any, *, reset: bool, least_rows: int = 1) -> Floats:
    """X as an array of float32 or float64, with NaN for holes. Memory-mapped arrays stay on disk."""
    if len(getattr(X, "shape", ())) == 2:
        if X.shape[1] > limits.MAX_COLUMNS:
            raise ValueError(f"X has {X.shape[1]:,} columns; the limit is {limits.MAX_COLUMNS:,}.")
        if isinstance(X, np.ndarray) and X.dtype not in (np.float64, np.float32):
            require_memory(8 * X.size, "As floating-point numbers, X")
    check_labels(estimator, X, reset)
    values = validate_data(
        estimator, numeric_frame(X) if isinstance(X, pd.DataFrame) else _numeric_array(X), reset=reset,
        dtype=[np.float64, np.float32], ensure_all_finite=False, ensure_min_samples=least_rows,
    )  # fmt: skip
    refuse_infinity(values, column_names(estimator))
    return values


def check_labels(estimator: BaseEstimator, X: Any, reset: bool) -> None:
    """scikit-learn ignores labels that are not strings, such as years, and so would miss a new order."""
    unnamed = isinstance(X, pd.DataFrame) and not any(isinstance(label, str) for label in X.columns)
    labels, known = list(map(str, X.columns)) if unnamed else [], getattr(estimator, "_labels_", [])
    if reset:
        estimator._labels_ = labels
    elif labels != known and sorted(labels) == sorted(known):
        raise ValueError(f"X's columns must be in the same order as in fit: {listed(known)}.")


def numeric_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Converts columns that hold numbers as objects, and refuses text, dates and categories of text."""
    unsure = [j for j, kind in enumerate(frame.dtypes) if not _holds_numbers(kind)]
    frame = frame.copy(deep=False) if unsure else frame
    for j in unsure:
        cells = frame.iloc[:, j].astype(object)
        stray = next((cell for cell in cells.dropna() if not isinstance(cell, REAL)), None)
        if stray is not None:
            raise ValueError(_not_numeric(f"Column '{frame.columns[j]}'", stray))
        frame.isetitem(j, cells.where(cells.notna(), np.nan).astype(float))
    return frame


def _holds_numbers(kind: Any) -> bool:
    """scikit-learn would read a sparse column's gaps as zeros."""
    return kind.kind in "biuf" and not isinstance(kind, pd.SparseDtype)


def _numeric_array(X: Any) -> Any:
    """Refuses what NumPy would quietly turn into numbers. Masked cells, None and `pd.NA` become NaN."""
    if not isinstance(X, list | tuple | np.ndarray) or (array := np.asarray(X)).ndim != 2:
        return X
    if array.dtype.kind in "biufc":
        return np.where(X.mask, np.nan, array) if isinstance(X, np.ma.MaskedArray) else array
    cells = np.asarray(X, object)
    holes = pd.isna(cells) | np.ma.getmask(X)
    for (i, j), cell in np.ndenumerate(cells):
        if not holes[i, j] and (isinstance(cell, NOT_REAL) or array.dtype.kind in "mM"):
            raise ValueError(_not_numeric(f"Column {j}", array[i, j] if array.dtype.kind in "mM" else cell))
    return np.where(holes, np.nan, cells)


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
