"""Sparse matrices and AnnData objects, as arrays whose rows become dense only when they are asked for.

An absent entry is a zero. A hole is a stored NaN.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nlfa.model.packed import Floats, Indices


@dataclass(frozen=True)
class LazyRows:
    """Stands in for an array that is only ever indexed by a slice of rows, or by increasing positions."""

    fetch: Callable[[slice | Indices], Floats]
    shape: tuple[int, int]
    dtype: np.dtype
    names: pd.Index | None = None  # of the columns

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Indices) -> Floats:
        return np.asarray(self.fetch(rows), self.dtype)

    def __array__(self, *_: Any, **__: Any) -> Floats:
        raise TypeError("These rows must be read a few at a time.")

    def mapped(self, function: Callable[[Floats], Floats], dtype: Any) -> "LazyRows":
        """The rows as `function` changes them, when they are read."""
        return replace(self, fetch=lambda rows: function(self[rows]), dtype=np.dtype(dtype))


def is_annotated(X: Any) -> bool:
    return "anndata" in sys.modules and isinstance(X, sys.modules["anndata"].AnnData)


def is_matrix(X: Any) -> bool:
    return sparse.issparse(X) or is_annotated(X)


def row_labels(X: Any) -> pd.Index | None:
    return X.obs_names if is_annotated(X) else X.index if isinstance(X, pd.DataFrame) else None


def opened(X: Any) -> LazyRows:
    """A sparse matrix, or the `X` of an AnnData object under its `var_names`."""
    matrix, names = (X.X, X.var_names) if is_annotated(X) else (X, None)
    if matrix is None:
        raise ValueError("The AnnData object has no X. Put the matrix to be fitted there.")
    if hasattr(matrix, "dask"):
        raise ValueError("The AnnData object holds a Dask array. Pass its X in place of the object.")
    if hasattr(matrix, "to_memory"):  # sparse, in a file
        matrix = matrix.to_memory()
    if len(matrix.shape) != 2:
        raise ValueError(f"Expected a 2D sparse matrix, got one of shape {matrix.shape}. Reshape your data.")
    if matrix.dtype.kind not in "biuf":
        what = "Complex data not supported" if matrix.dtype.kind == "c" else "X is not numeric"
        raise ValueError(f"{what}: its type is {matrix.dtype}.")
    dtype = np.dtype(np.float32 if matrix.dtype == np.float32 else np.float64)
    if sparse.issparse(matrix):
        return LazyRows(partial(_dense, sparse.csr_array(matrix)), matrix.shape, dtype, names)
    if isinstance(matrix, np.ma.MaskedArray):
        return LazyRows(
            lambda rows: np.ma.filled(matrix[rows].astype(dtype), np.nan), matrix.shape, dtype, names
        )
    return LazyRows(matrix.__getitem__, matrix.shape, dtype, names)


def _dense(matrix: sparse.csr_array, rows: slice | Indices) -> Floats:
    return matrix[rows].toarray()


def joined(first: Floats, second: Any) -> Any:
    """The rows of an array and then those of `second`, which stay lazy if they are."""
    if not isinstance(second, LazyRows):
        return np.vstack([first, second])
    count = len(first) + len(second)

    def fetch(rows: slice | Indices) -> Floats:
        places = np.arange(*rows.indices(count)) if isinstance(rows, slice) else rows
        early = places < len(first)
        return np.vstack([first[places[early]], second[places[~early] - len(first)]])

    return LazyRows(fetch, (count, first.shape[1]), np.dtype(float))


class Stack:
    """Collects blocks of rows as a matrix of the same sort as X's: a sparse one stays sparse throughout."""

    def __init__(self, X: Any) -> None:
        self._like, self._blocks = X.X if is_annotated(X) else X, list[Any]()
        self._sparse = hasattr(self._like, "format")

    def append(self, rows: Floats) -> None:
        self._blocks.append(sparse.csr_array(rows) if self._sparse else rows)

    def whole(self) -> Any:
        if not self._sparse:
            return np.vstack(self._blocks)
        result = sparse.vstack(self._blocks, format="csr")
        result = result if isinstance(self._like, sparse.sparray) else sparse.csr_matrix(result)
        return result.asformat("csr" if self._like.format == "dia" else self._like.format)
