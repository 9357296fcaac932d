"""The methods by which a monitor explains its alarms and repairs cells."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nlfa import messages
from nlfa.estimators import dask, inputs, keys
from nlfa.estimators.blame import BlamingEstimator
from nlfa.messages import DriftWarning
from nlfa.model.packed import Floats
from nlfa.monitoring import episodes, repair, tail
from nlfa.monitoring.gauge import Gauge
from nlfa.monitoring.habits import IMPOSSIBLE, NEW_STATE, OUT_OF_LINE, REASONS, USUAL_RATE
from nlfa.monitoring.series import SeriesMonitor
from nlfa.monitoring.streaming import RowMonitor
from nlfa.monitoring.surprise import Surprise
from nlfa.table import frames, matrices
from nlfa.table.frames import CodedTable
from nlfa.table.scaling import CONSTANT

DRIFTING = 5  # times the false alarm rate: so many rows must raise alarms that crept up, for a warning


class Findings(NamedTuple):
    """Of each row."""

    scores: Floats
    blame: Floats  # (rows, columns)
    reasons: np.ndarray


def has_time(monitor: Any) -> bool:
    return bool(monitor.time or monitor._timing_)


class AlarmingEstimator(BlamingEstimator):
    _monitor_: RowMonitor | SeriesMonitor
    false_alarm_rate: float

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        inputs.require_share("false_alarm_rate", self.false_alarm_rate)
        return tail.limit(self._monitor_.held_out, float(self.false_alarm_rate))

    def alarms(self, X: Any) -> pd.DataFrame:
        """The rows that raise an alarm, each with its reason and the column to blame.

        Parameters
        ----------
        X : array or data frame of shape (rows, columns)

        Returns
        -------
        alarms : pandas frame with a row for each
            `row` is its position in X. `reason` is "out of line", "stuck", "gone missing", "new state" or
            "impossible value". `expected` and `observed` are the values of `column`.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> monitor = nlfa.Monitor(random_state=0).fit(sklearn.datasets.load_iris().data)
        >>> found = monitor.alarms([[5.1, 3.5, 1.4, 0.2], [5.1, 3.5, 1.4, 2.4]])
        >>> found[["row", "column", "reason"]].values.tolist()
        [[1, 3, 'out of line']]
        """
        table = self._in_memory(X, "alarms")
        model, own = self._suited(table), table.recorded
        found = model._findings(table)
        rows = np.flatnonzero(found.scores < self.offset_)
        columns = found.blame[rows].argmax(1)
        expected: Floats = np.empty((0, len(own.columns)))
        if len(rows):
            expected = model._judged(table, Surprise.expected)[0]
            expected = (table.arranged.expected(expected) if table.arranged else expected)[rows]
        observed = pd.DataFrame(own.codes[rows]) if own.frame is None else own.frame.iloc[rows]
        cells, names = (np.arange(len(rows)), columns), self._column_keys(table)
        return pd.DataFrame(
            {
                "row": rows,
                "score": found.scores[rows],
                "reason": pd.Series(found.reasons[rows], dtype=object),
                "column": pd.Series([names[j] for j in columns], dtype=object),
                "expected": np.asarray(frames.decoded(own.columns, expected), object)[cells],
                "observed": observed.to_numpy(object)[cells],
            }
        )

    @available_if(has_time)
    def episodes(self, X: Any) -> pd.DataFrame:
        """The alarms of a monitor with `time`, gathered where they follow each other within ten steps.

        It warns if many of them look like drift.

        Parameters
        ----------
        X : array or data frame of shape (rows, columns)

        Returns
        -------
        episodes : pandas frame with a row for each
            `start`, `end` and `peak` are stamps or, without stamps, positions in X. `alarms` counts its rows
            with an alarm, and `score` is the peak's. `first_column` was the farthest out at the start, and
            `columns` lists those to blame in most of its alarms. `reason` is theirs most often; see `alarms`.
            `drift` is True if the scores crept up to the
            limit, or kept growing beyond it. With `series`, a column of that name comes first.

        Examples
        --------
        >>> import nlfa, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(600, 3))
        >>> X[550:570, 2] += 6
        >>> found = nlfa.Monitor(time=True, random_state=0).fit(X[:500]).episodes(X[500:])
        >>> found.loc[found["score"].idxmin(), "columns"]
        [2]
        """
        table = self._read_in_time(X)
        model, timeline = self._suited(table), table.timeline
        assert timeline
        found = episodes.find(timeline, *model._findings(table), self.offset_, self._monitor_.held_out)
        crept = sum(episode.alarms for episode in found if episode.drift) / len(timeline)
        if crept > DRIFTING * self.false_alarm_rate:
            text = (
                f"The alarms look like drift: {crept:.0%} of the rows raise one in episodes that grew slowly."
            )
            messages.warn([DriftWarning(f"{text} If that is the new normal, learn from those rows too.")])
        return episodes.as_frame(found, timeline, self._column_keys(table))

    def repair(self, X: Any, *, return_log: bool = False) -> Any:
        """X with the numbers replaced that are likelier wrong than right. Every other cell stays, holes too.

        The monitor may have been fitted to X itself. A number whose decimal point has slipped gets it back,
        and any other becomes what the rest of its row implies. It does not work with `time`.

        Parameters
        ----------
        X : array or data frame of shape (rows, columns)
        return_log : bool, default=False
            Whether to return the log as well.

        Returns
        -------
        repaired : like X
        log : pandas frame with a row for each replaced cell
            `row` is its position in X. It has the `column`, the `old` and the `new` value, the `chance` that
            the old one was wrong, and the `reason`: "out of line", "slipped decimal" or "impossible value".

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> X[60, 2] *= 10
        >>> repaired, log = nlfa.Monitor(random_state=0).fit(X).repair(X, return_log=True)
        >>> log[["row", "column", "old", "new"]].values.tolist()
        [[60, 2, 35.0, 3.5]]
        """
        table = self._in_memory(X, "repair")
        if self._timing_:
            raise ValueError("repair does not work with time. Fit a monitor without it.")
        if not isinstance(self._monitor_.tail, Gauge):
            raise ValueError("This monitor was saved without what repair needs. Fit it again.")
        surprise, own = self._suited(table)._surprise(), table.recorded
        found = self._stacked(
            partial(repair.repaired, surprise), table.codes, surprise.detector.chunks(len(own.codes))
        )
        codes, chances, why = (each[:, self._schema_.own] for each in found)
        result = keys.restored(own.filled(codes.astype(own.codes.dtype), at=chances > 0), X, self._reserved())
        if not return_log:
            return result
        cells, names = np.nonzero(chances), self._column_keys(table)
        log = {
            "row": cells[0],
            "column": pd.Series([names[j] for j in cells[1]], dtype=object),
            "old": own.codes[cells],
            "new": codes[cells],
            "chance": chances[cells],
            "reason": pd.Series(np.array(repair.WHY, object)[why[cells]], dtype=object),
        }
        return result, pd.DataFrame(log)

    def _findings(self, table: CodedTable) -> Findings:
        """A broken habit is the reason wherever it is enough for an alarm, since the rest follows from it."""
        inputs.require_memory(32.0 * len(table.codes) * len(table.columns), "The blame of every cell")
        scores, blame = self._log_chances(table)[0], self._blame(table)[0]
        (odd, why), schema, rows = self._against_habits(table), self._schema_, np.arange(len(scores))
        habitual = odd.min(1) < self.offset_
        blame[habitual] = -2 * odd[habitual] * (odd[habitual] < self.offset_)
        j = blame.argmax(1)
        whole = np.array([each.low == 0 and each.decimals == 0 for each in schema.domains])
        reasons = np.select(
            [
                habitual,
                np.append(schema.scaling.source, 0)[schema.firsts[j]] == CONSTANT,
                np.array([bool(each.formula) for each in schema.columns])[j],
                whole[j] & (np.asarray(table.recorded.codes[:])[rows, j] < 0),
            ],
            [np.array(REASONS)[why[rows, j]], NEW_STATE, IMPOSSIBLE, IMPOSSIBLE],
            OUT_OF_LINE,
        )
        return Findings(scores, blame, reasons.astype(object))

    def _stretch(self) -> float:
        return max(tail.limit(self._monitor_.held_out, USUAL_RATE) / np.log(USUAL_RATE), 1.0)

    def _column_keys(self, table: CodedTable) -> list[Any]:
        return self._keys() if table.frame is None else list(table.frame.columns)

    def _in_memory(self, X: Any, method: str) -> CodedTable:
        check_is_fitted(self)
        if dask.is_lazy(X) or matrices.is_matrix(X):
            raise ValueError(
                f"{method} takes an array or a data frame: not Dask, not sparse and not AnnData."
            )
        return self._read(X)

    def _read_in_time(self, X: Any) -> CodedTable:
        check_is_fitted(self)
        if not self._timing_:
            raise ValueError("This monitor was fitted without time. Fit it again.")
        return self._read(X)
