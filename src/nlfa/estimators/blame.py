"""The methods by which a factor model and a monitor explain a surprising row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nlfa.estimators import inputs
from nlfa.estimators.base import TableEstimator
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring.habits import UNSEEN, Habits
from nlfa.monitoring.surprise import Surprise
from nlfa.persistence.container import Tree
from nlfa.persistence.habits import read_habits, write_habits
from nlfa.persistence.section import Section
from nlfa.table import frames
from nlfa.table.frames import CodedTable
from nlfa.table.sources import BLOCK_CELLS


class BlamingEstimator(TableEstimator):
    _habits_: Habits

    def contributions(self, X: Any) -> Any:
        """Each cell's blame: its squared distance from what the rest of its row implies.

        With `time` it also uses the past, and a monitor gives more where a column has been off for a while.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        blame : ndarray of shape (rows, n_features_in_)
            In variances: about 1 for a normal number, and 0 for an ordinary hole. A category gets the sum
            over its levels' indicators. `set_output` can ask for a data frame.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> int(nlfa.Monitor(random_state=0).fit(X).contributions([[5.1, 3.5, 1.4, 2.4]]).argmax())
        3
        """
        return self._by_cell(BlamingEstimator._blame, X)

    def expected(self, X: Any) -> Any:
        """Each cell's expected value given the other cells of its row, holes included.

        With `time` it also uses the rows before it.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        expected : ndarray or data frame of shape (rows, n_features_in_)
            A data frame if `set_output` asks for one, or if there are categories: they get their likeliest
            level.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> bool(nlfa.Monitor(random_state=0).fit(X).expected([[5.1, 3.5, 1.4, 2.4]])[0, 3] < 1)
        True
        """
        return self._by_cell(partial(BlamingEstimator._judged, method=Surprise.expected), X, decoded=True)

    def _surprise(self) -> Surprise:
        raise NotImplementedError

    def _judged(self, table: CodedTable, method: Callable[..., tuple]) -> tuple[Any, ...]:
        surprise = self._surprise()
        return self._answers(partial(method, surprise), table, surprise.detector.chunks)

    def _log_chances(self, table: CodedTable) -> tuple[Floats, np.ndarray]:
        """By the model or by the columns' habits, whichever is lower; and whether a row shows anything."""
        scores, shown = self._judged(table, Surprise.scores)
        if self._habits_.idle:
            return scores, shown
        odd = self._against_habits(table, by_row=True)[0]
        return np.minimum(scores, odd), shown | (odd < 0)

    def _blame(self, table: CodedTable) -> tuple[Floats]:
        blame = self._judged(table, Surprise.contributions)[0][:, self._schema_.own]
        return (blame if self._habits_.idle else np.maximum(blame, -2 * self._against_habits(table)[0]),)

    def _against_habits(self, table: CodedTable, by_row: bool = False) -> tuple[Any, ...]:
        """`Habits.judge`, or each row's lowest score."""
        stretch = self._stretch()

        def judge(_: Engine, codes: Floats) -> tuple[np.ndarray, ...]:
            scores, reasons = self._habits_.judge(self._schema_, codes, table.timeline)
            return (stretch * scores.min(1),) if by_row else (stretch * scores, reasons)

        codes = table.marked(UNSEEN)
        step = len(codes) if table.timeline else BLOCK_CELLS // codes.shape[1]
        return self._stacked(judge, codes, (slice(k, k + step) for k in range(0, len(codes), step or 1)))

    def _stretch(self) -> float:
        """How many times as low as a log chance the model's scores of normal rows are."""
        return 1.0

    def _sections(self) -> Tree:
        return {"habits": write_habits(self._habits_)}

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        self._habits_ = read_habits(root, self._schema_)

    def _by_cell(self, method: Callable[..., tuple], X: Any, decoded: bool = False) -> Any:
        """`method(self, table)` gives a number for each cell. If these are codes, they are `decoded`."""
        result, X = self._apply(BlamingEstimator._cells, X, method, decoded)[0], self._without_keys(X)
        unnamed = [f"x{j}" for j in range(self.n_features_in_)]
        return self._as_chosen(
            result, X, None if hasattr(X, "columns") else getattr(self, "feature_names_in_", unnamed)
        )

    def _cells(self, table: CodedTable, method: Callable[..., tuple], decoded: bool) -> tuple[Any]:
        inputs.require_memory(8.0 * len(table.codes) * len(table.columns), "An answer for every cell")
        result = method(self, table)[0]
        if table.arranged:
            result = table.arranged.expected(result) if decoded else result[:, self._schema_.own]
        result = frames.decoded(table.columns, result) if decoded else result
        return (
            table.like(result) if isinstance(result, pd.DataFrame) or self._output() != "default" else result,
        )
