"""`fit` and `partial_fit` for all three estimators."""

from typing import Any, Self

import numpy as np

from nlfa import messages
from nlfa.estimators import dask
from nlfa.estimators.base import TableEstimator
from nlfa.estimators.progress import Progress
from nlfa.learning.streaming import EarlyRows
from nlfa.messages import FitWarning
from nlfa.model.engine import Engine
from nlfa.table.frames import CodedTable
from nlfa.table.matrices import joined
from nlfa.table.sources import Whole

NO_MEMORY = "This model was saved without what partial_fit needs. Fit it again, or start a new stream."


def without_its_rows(dropped: int, meanwhile: str) -> Warning:
    return FitWarning(
        f"The model was saved without its {dropped:,} rows, so {meanwhile} until it has as many again. "
        "For a checkpoint, save it with rows=True."
    )


class StreamingEstimator(TableEstimator):
    """A subclass can `_learn` from a table, and `_continue` with further rows. Each returns its warnings."""

    _fewest_rows: int  # of a fit

    def _learn(self, engine: Engine, progress: Progress, table: Any, X: Any) -> list[Warning]:
        raise NotImplementedError

    def _continue(self, engine: Engine, progress: Progress, table: CodedTable) -> list[Warning]:
        raise NotImplementedError

    def _settling_rows(self, n_columns: int) -> int:
        """How many rows of a stream decide its structure."""
        raise NotImplementedError

    def _fit(self, X: Any) -> Self:
        with self._fitting() as (engine, progress):
            self._early_rows_ = None
            found = self._learn(engine, progress, self._open(X, self._fewest_rows), X)
        self._note(found)
        return self

    def _partial_fit(self, X: Any) -> Self:
        """A young stream's model is found afresh whenever its rows have doubled, and once they are enough."""
        if dask.is_lazy(X):
            raise ValueError("partial_fit takes rows that are in memory. Give a Dask collection to fit.")
        for name in "weights", *["groups"] * (not self.time):
            if getattr(self, name, None) is not None:
                raise ValueError(f"partial_fit does not work with {name}. Give all the rows to fit.")
        started = self.__sklearn_is_fitted__()
        with self._fitting() as (engine, progress):
            table: Any = self._read(X) if started else self._open(X, self._fewest_rows)
            self.__dict__.update(vars(self._suited(table)) if started else {})
            early, found = self._early_rows_ if started else EarlyRows(table.codes[:0]), []
            if early:
                rows = joined(early.codes, table.codes) if len(early.codes) else table.codes
                settling = self._settling_rows(sum(column.width for column in table.columns))
                settled = len(rows) >= settling or self._timing_
                doubled = (
                    len(rows).bit_length() > len(early.codes).bit_length() and len(rows) >= early.dropped
                )
                dropped = 0 if doubled else early.dropped
                self._early_rows_ = None if settled else EarlyRows(np.array(rows[:], float), dropped)
                if settled or doubled:
                    found = self._learn(engine, progress, Whole(table.columns, rows), X)
                    self._note(found, self.notes_ if started else [])
                    return self
                if dropped and not len(early.codes):
                    found = [without_its_rows(dropped, "only its weights adapt")]
            found += self._continue(engine, progress, table)
        moved = [] if self._early_rows_ or self._timing_ else self._moved(table.codes)
        messages.warn([*found, *messages.about_columns(moved=moved)])
        return self
