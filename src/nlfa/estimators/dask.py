"""Dask collections: fitting to their partitions where they lie, and lazy answers for their rows."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from nlfa import messages
from nlfa.estimators.threads import working
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table import frames
from nlfa.table.columns import Column

T = TypeVar("T")

FAN_IN = 8  # results that one task merges


def is_lazy(X: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def without_rows(X: Any) -> Any:
    """A table in memory with the columns of X."""
    if X.ndim != 2 or not (_is_frame(X) or X.shape[1] >= 0):
        raise ValueError("X must have two dimensions, and a known number of columns.")
    if not _is_frame(X):
        return np.empty((0, X.shape[1]), X.dtype)
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def warn(found: list[Warning]) -> None:
    """A cluster's worker passes its warnings on to the client."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # raised where this is no worker
            distributed.get_worker()
            for warning in found:
                distributed.warn(warning)
            return
    messages.warn(found)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def _each(function: Callable[..., Any], X: Any) -> list[Any]:
    """Lazily, `function(rows, number)` for each partition."""
    from dask import delayed

    # Optimised, the graph of a persisted array gives keys in place of blocks in Dask 2025.1.
    blocks = X.to_delayed() if _is_frame(X) else X.rechunk({1: -1}).to_delayed(optimize_graph=False).ravel()
    shared = delayed(partial(_on_partition, function, X.columns if _is_frame(X) else None), traverse=False)
    return [delayed(_called)(shared, block, number) for number, block in enumerate(blocks)]


def _called(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


def _on_partition(function: Callable[..., T], labels: pd.Index | None, block: Any, number: int) -> T:
    """Files that are read together need not order their columns alike, and Dask does not check."""
    try:
        if labels is not None and not block.columns.equals(labels):
            if odd := [repr(label) for label in labels.symmetric_difference(block.columns, sort=False)]:
                raise ValueError(f"its columns differ from the table's in {messages.listed(odd)}.")
            block = block[labels]
        return function(frames.opened(block), number)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def _on_worker(function: Callable[..., T], *arguments: Any) -> T:
    with working(1) as engine:  # Dask's own threads use the cores
        return function(engine, *arguments)


def columns_of(X: Any, numeric_levels: bool, categories: list[bool]) -> tuple[Column, ...]:
    """Takes a pass over the partitions, unless their types say that all columns are numbers."""
    import dask

    head = without_rows(X)
    parts = []
    if any(categories) or (_is_frame(X) and any(dtype.kind not in "iuf" for dtype in head.dtypes)):
        parts = dask.compute(*_each(lambda rows, _: frames.tallies(rows, numeric_levels, categories), X))
    return frames.columns_of(head, parts, categories)


class Partitions:
    """The `Parts` of a Dask array or data frame. Dask recomputes any that a lost worker held."""

    def __init__(self, X: Any, columns: tuple[Column, ...], read: Callable[[Any, int], Floats]) -> None:
        """`read` gives the codes of a partition's rows."""
        import dask

        self._parts = _each(read, X)
        if dask.config.get("scheduler", None) == "dask.distributed":  # workers can spill; threads cannot
            self._parts = list(dask.persist(*self._parts))
        lengths = dask.compute(*map(dask.delayed(len), self._parts))
        self._firsts = np.cumsum([0, *lengths])[:-1].tolist()
        self.columns, self.n_rows = columns, sum(lengths)

    def reduce(self, engine: Engine, visit: Callable[..., T], merge: Callable[..., T]) -> T:
        from dask import delayed

        task = delayed(partial(_on_worker, visit))
        results = [task(part, first) for part, first in zip(self._parts, self._firsts, strict=True)]
        while len(results) > 1:
            results = [delayed(merge)(results[k : k + FAN_IN]) for k in range(0, len(results), FAN_IN)]
        return results[0].compute()

    def share(self, engine: Engine, job: Callable[[Engine, Any], T], items: Sequence[Any]) -> list[T]:
        from dask import compute, delayed

        return list(compute(*(delayed(partial(_on_worker, job, item), traverse=False)() for item in items)))


def answers(answer: Callable[[Any, int], Any], X: Any, names: Any) -> tuple[Any, ...]:
    """Lazily, `answer(rows, number)` for all partitions. For a frame, arrays get its index and `names`."""
    import dask.array as da

    if _is_frame(X):
        answer = partial(_labelled, answer, names)
    parts, results = _each(answer, X), []
    lengths = [np.nan] * len(parts) if _is_frame(X) else X.chunks[0]
    for k, empty in enumerate(answer(frames.opened(without_rows(X)), 0)):
        if isinstance(empty, np.ndarray):
            shapes = [(length, *empty.shape[1:]) for length in lengths]
            blocks = [
                da.from_delayed(part[k], shape, empty.dtype)
                for part, shape in zip(parts, shapes, strict=True)
            ]
            results.append(da.concatenate(blocks))
        else:
            import dask.dataframe as dd

            divisions = X.divisions if X.known_divisions else None
            results.append(dd.from_delayed([part[k] for part in parts], empty, divisions, verify_meta=False))
    return tuple(results)


def _labelled(
    answer: Callable[..., tuple[Any, ...]], names: Any, rows: pd.DataFrame, number: int
) -> list[Any]:
    results = list(answer(rows, number))
    for k, result in enumerate(results):
        if isinstance(result, np.ndarray) and result.ndim == 1:
            results[k] = pd.Series(result, rows.index)
        elif isinstance(result, np.ndarray) and result.ndim == 2:
            results[k] = pd.DataFrame(result, rows.index, rows.columns if names is None else names)
    return results
