"""How unusual each row is, and why, from the estimator's public methods alone."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

BLOCK_CELLS = 1 << 20  # cells read at once, so that a memory-mapped table stays on disk
MARKED_ROWS = 10
SUSPECTS = 32  # of a row's cells, so many of the worst-fitting are hidden in turn
FARTHEST = 1e6  # standard deviations; a constant that moves is infinitely many away
ROUNDING = 1e-4  # of a column's scale: a copy may differ from its twin by this much


class Reason(NamedTuple):
    """The cell of a row that the other cells predict worst."""

    column: int
    observed: float
    expected: float
    distance: float  # in standard deviations of the prediction


def as_table(X: Any) -> Any:
    return X if isinstance(X, pd.DataFrame | np.ndarray) else np.asarray(X)


def take(X: Any, rows: Any) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def surprises(model: Any, X: Any) -> np.ndarray:
    """For each row, a score that is about standard normal if the model holds. NaN for an empty row.

    A log density would rank rows by which cells they lack. The squared residuals and factors of a row
    add up to a chi-square with a degree of freedom for each observed cell, which compares across rows.
    """
    result, step = np.empty(len(X)), max(BLOCK_CELLS // model.n_features_in_, 1)
    for first in range(0, len(X), step):
        misfits, squares = _misfits(model, take(X, slice(first, first + step)))
        cells = (~np.isnan(misfits) & (model.scale_ > 0)).sum(1)
        n = np.maximum(cells, 1)
        normal = (np.cbrt(squares / n) - 1 + 2 / (9 * n)) / np.sqrt(2 / (9 * n))  # Wilson and Hilferty
        result[first : first + step] = np.where((cells > 0) | (squares > 0), normal, np.nan)
    return result


def most_unusual(scores: np.ndarray) -> np.ndarray:
    """The positions of the highest scores, highest first."""
    count = min(MARKED_ROWS, np.isfinite(scores).sum())
    worst = np.sort(np.argpartition(-scores, max(count - 1, 0))[:count])
    return worst[np.argsort(-scores[worst], kind="stable")]


def reasons(model: Any, X: Any) -> list[Reason]:
    """For each of a few rows. A bad cell drags the factors towards itself, so each suspect is hidden."""
    misfits, squares = _misfits(model, X)
    suspects = np.argsort(-np.nan_to_num(misfits, nan=-1), axis=1, kind="stable")[:, :SUSPECTS]
    found = []
    for row, columns, square in zip(_numbers(X), suspects, squares, strict=True):
        columns = columns[~np.isnan(row + model.mean_)[columns]]
        cells, trials = (np.arange(len(columns)), columns), np.tile(row, (len(columns), 1))
        trials[cells] = np.nan
        table = pd.DataFrame(trials, columns=X.columns) if isinstance(X, pd.DataFrame) else trials
        expected, std = (np.asarray(part)[cells] for part in model.impute(table, return_std=True))
        distances = _distances(row[columns], expected, np.maximum(std, ROUNDING * model.scale_[columns]))
        # Two copies that disagree are equally far from each other. The one farther from the mean is named.
        apart = _distances(row[columns], model.mean_[columns], model.scale_[columns])
        worst = np.argmax(np.where(distances >= 0.999 * distances.max(), apart, -1))
        # No cell is farther out than its whole row. It can seem so if the other cells allow several values.
        distance = min(distances[worst], np.sqrt(square))
        found.append(Reason(columns[worst], row[columns[worst]], expected[worst], distance))
    return found


def _numbers(X: Any) -> np.ndarray:
    if isinstance(X, pd.DataFrame):
        return X.to_numpy(float, na_value=np.nan)
    return np.ma.filled(X.astype(float), np.nan)


def _misfits(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's residual in standard deviations of its noise, and each row's squared distance."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Wild cells")  # they are what is sought
        factors = model.posterior(X).mean
    misfits = _distances(_numbers(X), model.inverse_transform(factors), model.noise_std_)
    return misfits, np.nansum(misfits**2, axis=1) + (factors**2).sum(1)


def _distances(values: np.ndarray, expected: np.ndarray, std: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        allowed = np.maximum(std, 1e-12 * np.abs(expected) + np.finfo(float).tiny)
        return np.minimum(np.abs(values - expected) / allowed, FARTHEST)
