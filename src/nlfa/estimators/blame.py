"""The methods by which a factor model and a monitor explain a surprising row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from nlfa.estimators import inputs
from nlfa.estimators.base import TableEstimator
from nlfa.monitoring.surprise import Surprise
from nlfa.table import frames
from nlfa.table.frames import CodedTable


class BlamingEstimator(TableEstimator):
    def contributions(self, X: Any) -> Any:
        """Each cell's blame: its squared distance from what the rest of its row implies.

        With `time` it also uses the past, and a monitor gives more where a column has been off for a while.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        blame : ndarray of shape (rows, n_features_in_)
            In variances: about 1 for a normal number, and 0 for a hole. A category gets the sum over its
            levels' indicators. `set_output` can ask for a data frame.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> int(nlfa.Monitor(random_state=0).fit(X).contributions([[5.1, 3.5, 1.4, 2.4]]).argmax())
        3
        """
        return self._by_cell(partial(BlamingEstimator._judged, method=Surprise.contributions), X)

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
