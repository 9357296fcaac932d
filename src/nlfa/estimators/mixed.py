"""Reads arrays and data frames of mixed columns as codes, and writes codes back into them."""

import numbers
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from nlfa.estimators import inputs
from nlfa.imputation.columns import LEVELS, NUMBER, OTHER, Column
from nlfa.io import limits
from nlfa.model.packed import Floats, Indices
from nlfa.table.scaling import listed


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    codes: Floats  # float32 if the table was
    frame: pd.DataFrame | None

    @property
    def labels(self) -> list[Any]:
        """The columns' names, or their positions in an array."""
        return list(range(len(self.columns)) if self.frame is None else self.frame.columns)

    @cached_property
    def holes(self) -> np.ndarray:
        return np.isnan(self.codes) & [column.kind != OTHER for column in self.columns]

    def rows(self, rows: Indices) -> Floats:
        return np.asarray(self.codes[rows], float)

    def written(self, codes: Floats) -> Any:
        """A table of the same type as this one, with `codes` in its holes."""
        if self.frame is None:
            return codes
        parts = [
            column.filled(cells, self.holes[:, j], codes[:, j])
            for j, (column, (_, cells)) in enumerate(zip(self.columns, self.frame.items(), strict=True))
        ]
        result = pd.DataFrame({j: part.reset_index(drop=True) for j, part in enumerate(parts)})
        return result.set_axis(self.frame.index).set_axis(self.frame.columns, axis=1)


def read(estimator: BaseEstimator, X: Any, columns: tuple[Column, ...] | None, marker: Any) -> Table:
    """`columns` are those that the fit found, or None in the fit. `marker` is a number that means missing."""
    valid = marker is None or marker is pd.NA or isinstance(marker, numbers.Real)
    inputs.require("missing_values", marker, valid, "NaN or a number")
    fitting = columns is None
    if isinstance(X, pd.DataFrame) and X.size and X.shape[1] <= limits.MAX_COLUMNS:
        inputs.check_labels(estimator, X, fitting)
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        columns = columns or tuple(Column.of(cells) for _, cells in X.items())
        table = Table(columns, _codes(X, columns, inputs.column_names(estimator)), X)
    elif (
        columns is not None
        and any(column.kind != NUMBER for column in columns)
        and not isinstance(X, pd.DataFrame)
    ):
        raise ValueError(
            "This imputer was fitted on columns that are not numeric, so X must be a data frame."
        )
    else:
        _refuse_text(X)
        codes = inputs.numeric_table(estimator, X, reset=fitting)
        table = Table(columns or (Column(NUMBER),) * codes.shape[1], codes, None)
    if pd.isna(marker):
        return table
    marked = (table.codes == float(marker)) & [column.kind == NUMBER for column in table.columns]
    return Table(table.columns, np.where(marked, np.nan, table.codes), table.frame)


def _refuse_text(X: Any) -> None:
    if isinstance(X, list | tuple | np.ndarray) and np.asarray(X).dtype.kind in "OUS":
        text = next((cell for cell in np.asarray(X, object).flat if isinstance(cell, str | bytes)), None)
        if text is not None:
            raise ValueError(f"X holds text, such as {text!r}. Pass a table with text as a data frame.")


def _codes(frame: pd.DataFrame, columns: tuple[Column, ...], names: list[str]) -> Floats:
    single = all(kind == np.float32 for kind in frame.dtypes)
    codes, unseen = np.empty(frame.shape, np.float32 if single else float), []
    for j, (column, (_, cells)) in enumerate(zip(columns, frame.items(), strict=True)):
        codes[:, j], strays = column.codes(cells)
        if strays and column.kind == NUMBER:
            raise ValueError(f"{names[j]} was numeric in the fit, but now holds {strays[0]!r}.")
        if strays and column.kind == LEVELS:
            unseen.append(f"{listed([repr(level) for level in strays], most=5)} in {names[j]}")
    inputs.refuse_infinity(codes, names)
    if unseen:
        warnings.warn(f"Levels that the fit never saw count as missing: {listed(unseen)}.", stacklevel=4)
    return codes
