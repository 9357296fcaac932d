"""Columns of a data frame that are no features: stamps, labels of series or groups, and weights."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from nlfa.model.packed import Floats
from nlfa.table import frames


def frame_of(X: Any) -> Any:
    return frames.opened(X) if nw.dependencies.is_into_dataframe(X) else None


def column(frame: pd.DataFrame | None, name: str | None) -> pd.Index | None:
    """A column, or else a level of the index."""
    if frame is None or name is None:
        return None
    if name in frame.columns:
        if list(frame.columns).count(name) > 1:
            raise ValueError(f"X has several columns that are called {name!r}.")
        return pd.Index(frame[name])
    return frame.index.get_level_values(name) if name in frame.index.names else None


def required(X: Any, parameter: str, name: str) -> pd.Index:
    if (cells := column(frame_of(X), name)) is None:
        raise ValueError(
            f"{parameter}={name!r} needs a data frame that has a column of that name, in memory."
        )
    return cells


def weights(X: Any, name: str) -> Floats:
    cells = required(X, "weights", name)
    numbers = pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~((numbers >= 0) & (numbers < np.inf))).any():
        raise ValueError(
            f"The weights in {name!r} must be numbers from 0 up, but row {bad.argmax()} (from 0) has "
            f"{cells[bad.argmax()]!r}. A weight of 0 leaves a row out."
        )
    return numbers


def without(X: Any, names: Sequence[str]) -> Any:
    if not (present := _present(X, names)):
        return X
    return (
        X.drop(columns=present)
        if isinstance(X, pd.DataFrame)
        else nw.from_native(X).drop(present).to_native()
    )


def restored(result: Any, X: Any, names: Sequence[str]) -> Any:
    """An answer that has the other columns of X, with these back in their places."""
    if not (present := _present(X, names)):
        return result
    if isinstance(X, pd.DataFrame):
        result = result.copy()
        for name in sorted(present, key=X.columns.get_loc):
            result.insert(X.columns.get_loc(name), name, X[name].array)
        return result
    whole = nw.from_native(X)
    return (
        nw.from_native(result).with_columns(*map(whole.get_column, present)).select(whole.columns).to_native()
    )


def _present(X: Any, names: Sequence[str]) -> list[str]:
    if not names or not nw.dependencies.is_into_dataframe(X):
        return []
    own = list(X.columns if isinstance(X, pd.DataFrame) else nw.from_native(X).columns)
    return [name for name in names if name in own]
