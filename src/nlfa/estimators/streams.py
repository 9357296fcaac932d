"""Streams, whose first rows are kept until they are enough to settle the model's structure."""

from typing import Any, NamedTuple, Self

import numpy as np

from nlfa import messages
from nlfa.estimators import dask
from nlfa.estimators.base import TableEstimator
from nlfa.estimators.progress import Progress
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table.matrices import joined
from nlfa.table.sources import Whole, blocks

NO_MEMORY = "This model was saved without what partial_fit needs. Fit it again, or start a new stream."


class Step(NamedTuple):
    afresh: Any  # the codes on which to find the model afresh, or None if it only adapts to the new ones
    early_rows: Floats | None  # the codes to keep, or None once the structure is settled

    @classmethod
    def of(cls, early: Floats | None, codes: Any, settling: int) -> "Step":
        """The model is found afresh whenever the rows have doubled, and once there are `settling` of them."""
        if early is None:
            return cls(None, None)
        rows = joined(early, codes) if len(early) else codes
        if len(rows) >= settling:
            return cls(rows, None)
        doubled = len(rows).bit_length() > len(early).bit_length()
        return cls(rows if doubled else None, np.array(rows[:], float))


def require_memory(X: Any) -> None:
    if dask.is_lazy(X):
        raise ValueError("partial_fit takes rows that are in memory. Give a Dask collection to fit.")


class StreamingEstimator(TableEstimator):
    """`partial_fit` for a subclass that can `_learn` from a table, and `_continue` with further rows."""

    _early_rows_: Floats | None = None

    def _learn(self, engine: Engine, progress: Progress, table: Any, X: Any) -> list[Warning]:
        raise NotImplementedError

    def _continue(self, engine: Engine, codes: Floats) -> None:
        raise NotImplementedError

    def _next_rows(self, X: Any, least_rows: int, settling: int) -> Self:
        require_memory(X)
        started = self.__sklearn_is_fitted__()
        with self._fitting() as (engine, progress):
            table: Any = self._read(X) if started else self._open(X, least_rows)
            early = self._early_rows_ if started else table.codes[:0]
            rows, self._early_rows_ = Step.of(early, table.codes, settling)
            if rows is not None:
                found = self._learn(engine, progress, Whole(table.columns, rows), X)
                self._note(found, self.notes_ if started else [])
                return self
            for _, block in blocks(table.codes):
                self._continue(engine, block)
        self._warn_of_wild_cells(table)
        if self._early_rows_ is None:
            messages.warn(messages.about_columns(moved=self._moved(table.codes)))
        return self
