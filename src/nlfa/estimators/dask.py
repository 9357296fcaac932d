"""Dask collections: fitting to their partitions where they lie, and lazy answers for their rows."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from nlfa.estimators import inputs
from nlfa.estimators.threads import working
from nlfa.model.packed import Floats
from nlfa.table.sources import unchanged

T = TypeVar("T")

FAN_IN = 8  # results that one task merges


def is_lazy(X: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def stand_in(X: Any) -> Any:
    """Two rows of zeros with the columns of X, for checking and recording its names without computing it."""
    if X.ndim != 2 or np.isnan(count := len(X.columns) if _is_frame(X) else X.shape[1]):
        raise ValueError("X must have two dimensions, and a known number of columns.")
    return pd.DataFrame(np.zeros((2, count)), columns=X.columns) if _is_frame(X) else np.zeros((2, count))


def _by_rows(X: Any) -> Any:
    return X if _is_frame(X) else X.rechunk({1: -1})


def _numbers(block: Any, number: int) -> Floats:
    if len(block) == 0:
        return np.empty(block.shape)
    try:
        return inputs.numeric_table(BaseEstimator(), block, reset=True)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def _on_worker(function: Callable[..., T], *arguments: Any) -> T:
    with working(1) as engine:  # Dask's own threads use the cores
        return function(engine, *arguments)


class Partitions:
    """The `Parts` of a Dask array or data frame. Dask recomputes any that a lost worker held."""

    def __init__(self, X: Any) -> None:
        import dask

        blocks = X.to_delayed() if _is_frame(X) else _by_rows(X).to_delayed().ravel()
        self._parts = [dask.delayed(_numbers)(block, k) for k, block in enumerate(blocks)]
        if dask.config.get("scheduler", None) == "dask.distributed":  # workers can spill; threads cannot
            self._parts = list(dask.persist(*self._parts))
        lengths = dask.compute(*map(dask.delayed(len), self._parts))
        self._firsts = np.cumsum([0, *lengths])[:-1].tolist()
        self.n_rows, self.n_columns = sum(lengths), stand_in(X).shape[1]
        if self.n_rows < 2:
            raise ValueError(f"X has {self.n_rows} rows; at least 2 are needed.")

    def reduce(
        self, visit: Callable[..., T], merge: Callable[[list[T]], T], finish: Callable[..., Any] = unchanged
    ) -> Any:
        from dask import delayed

        task = delayed(partial(_on_worker, visit))
        results = [task(part, first) for part, first in zip(self._parts, self._firsts, strict=True)]
        while len(results) > 1:
            results = [delayed(merge)(results[k : k + FAN_IN]) for k in range(0, len(results), FAN_IN)]
        return delayed(partial(_on_worker, finish))(results[0]).compute()


def _flat_answers(answer: Callable[..., tuple[Floats, ...]], width: int, block: Any, number: int) -> Any:
    """All the answers for a block's rows side by side, so that they are computed once."""
    values, flat = _numbers(block, number), np.empty((0, width))
    if len(values):
        flat = np.hstack([part.reshape(len(values), -1) for part in _on_worker(answer, values)])
    return pd.DataFrame(flat, block.index) if isinstance(block, pd.DataFrame) else flat


def _reshaped(block: Floats, shape: tuple[int, ...]) -> Floats:
    return block.reshape(len(block), *shape)


def answers(answer: Callable[..., tuple[Floats, ...]], X: Any, names: Sequence[Any]) -> tuple[Any, ...]:
    """Lazily, `answer(engine, rows)` for all rows. A frame gives a series, or frames with these names."""
    shapes = [part.shape[1:] for part in _on_worker(answer, np.full((1, stand_in(X).shape[1]), np.nan))]
    bounds = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    apply, width = partial(_flat_answers, answer, bounds[-1]), bounds[-1]
    if _is_frame(X):
        flat = X.map_partitions(
            lambda block, partition_info: apply(block, partition_info["number"]),
            meta=pd.DataFrame(np.empty((0, width)), pd.Index([], X.index.dtype, name=X.index.name)),
        )
    else:
        flat = _by_rows(X).map_blocks(
            lambda block, block_id: apply(block, block_id[0]),
            chunks=(X.chunks[0], width),
            meta=np.empty((0, 0)),
        )

    def result(first: int, shape: tuple[int, ...]) -> Any:
        own = range(first, first + math.prod(shape))
        if _is_frame(X) and len(shape) == 0:
            return flat[first].rename(None)
        if _is_frame(X) and len(shape) == 1:
            return flat[list(own)].rename(columns=dict(zip(own, names, strict=True)))
        cells = (flat.values if _is_frame(X) else flat)[:, own.start : own.stop]
        return cells.map_blocks(
            _reshaped, shape, drop_axis=[] if shape else 1, new_axis=2 if len(shape) == 2 else None,
            chunks=(cells.chunks[0], *shape), meta=np.empty((0,) * (1 + len(shape))),
        )  # fmt: skip

    return tuple(map(result, bounds, shapes))
