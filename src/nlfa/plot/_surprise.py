"""Picks the most unusual rows, and the cell to blame in each."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nlfa.table.frames import opened

MARKED_ROWS = 10
FALSE_LISTING = 0.05  # the share of clean tables in which some row may pass the limit
CAUTION = 2  # a fitted network misses the fringe of its table, where rows then pass twice as often as is due


class Reason(NamedTuple):
    """The cell of a row that the other cells predict worst."""

    column: int
    observed: Any  # a number or a level
    expected: Any
    distance: float  # in standard deviations of the prediction

    @property
    def gap(self) -> float:
        """Between the observed and the expected number; NaN for words and censored cells."""
        both = isinstance(self.observed, Real) and isinstance(self.expected, Real)
        return abs(self.observed - self.expected) if both else np.nan


def as_table(X: Any) -> Any:
    return X if isinstance(X, pd.DataFrame | np.ndarray) else opened(X)


def surprises(model: Any, X: Any) -> np.ndarray:
    """`model.surprise(X)`. A file that holds no scale for it gets that of these rows."""
    return model._measured_on(X).surprise(X)


def limit(scores: np.ndarray) -> float:
    """The surprise that no row passes in 19 of 20 clean tables with so many scores."""
    return float(-ndtri(FALSE_LISTING / CAUTION / max(np.isfinite(scores).sum(), 1)))


def most_unusual(scores: np.ndarray, count: int = MARKED_ROWS) -> np.ndarray:
    """The positions of the highest scores, highest first."""
    count = min(count, np.isfinite(scores).sum())
    worst = np.sort(np.argpartition(-scores, max(count - 1, 0))[:count])
    return worst[np.argsort(-scores[worst], kind="stable")]


def reasons(model: Any, X: pd.DataFrame, rows: np.ndarray) -> list[Reason]:
    """For each of a few rows of X."""
    X, own = (
        (X, rows) if model.time or model.groups else (X.iloc[rows], slice(None))
    )  # a row needs the others
    blame, expected = np.asarray(model.contributions(X))[own], np.asarray(model.expected(X), object)[own]
    observed = np.asarray(X.drop(columns=model._reserved(), errors="ignore"), object)[own]
    return [
        Reason(j, observed[i, j], expected[i, j], np.sqrt(blame[i, j])) for i, j in enumerate(blame.argmax(1))
    ]
