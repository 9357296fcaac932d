"""`Monitor`: scikit-learn's outlier detector contract around the model."""

import numbers
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nlfa.estimators import inputs, notes
from nlfa.estimators.progress import Progress
from nlfa.estimators.saving import Saveable
from nlfa.estimators.threads import working
from nlfa.estimators.watch import FittedMonitor
from nlfa.learning.optimiser import FitSettings, Sweep
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring import tail
from nlfa.monitoring.calibration import BLOCKS, calibrate
from nlfa.table.scaling import Scaling

# A longer table is sampled. So many rows place a limit of 0.1% to within about a seventh of that rate.
MOST_ROWS = 50_000
TOL, MAX_ITER = 1e-4, 2000


class Monitor(Saveable, OutlierMixin, BaseEstimator):
    """Learns from normal rows, raises an alarm on a new row that is unlike them, and names the column.

    Rows may have holes. Give `fit` the rows in their order in time: the limit comes from contiguous blocks
    of them, each scored by a model that was fitted without it.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of normal rows that may raise an alarm. `set_params` changes it without a refit.
    n_jobs : int or None, default=None
        Threads. None means one, and -1 all cores. Results do not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The same integer gives the same result.
    verbose : int, default=0
        If not zero, progress is shown on standard error.

    Attributes
    ----------
    offset_ : float
        The limit for the current `false_alarm_rate`. A lower score is an alarm.
    n_components_ : int
        The number of factors behind the normal rows.
    wild_cells_ : ndarray of shape (cells, 2)
        The row and column of each cell that was too far out to be fitted.
    notes_ : list of str
        The warnings that the fit gave.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nlfa
    >>> monitor = nlfa.Monitor(random_state=0).fit(load_iris().data)
    >>> rows = [[5.1, 3.5, 1.4, 0.2], [5.1, 3.5, 1.4, 2.4]]
    >>> monitor.predict(rows).tolist(), int(monitor.contributions(rows)[1].argmax())
    ([1, -1], 3)
    """

    _watch_: FittedMonitor
    _held_out_: Floats

    def __init__(
        self, false_alarm_rate: float = 0.01, *, n_jobs: int | None = None, random_state: Any = None,
        verbose: int = 0,
    ) -> None:  # fmt: skip
        self.false_alarm_rate = false_alarm_rate
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_watch_")

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from normal rows X, of shape (rows, columns), in which NaN marks a hole."""
        self._rate()
        with inputs.all_or_nothing(self):
            self._learn(X)
        for note in self.notes_:
            warnings.warn(note, stacklevel=2)
        return self

    def _learn(self, X: Any) -> None:
        rng = inputs.generator(self.random_state)
        table = inputs.numeric_table(self, X, reset=True, least_rows=BLOCKS)
        rows = np.sort(rng.choice(len(table), min(len(table), MOST_ROWS), replace=False))
        values = np.asarray(table[rows], float)
        scaling = Scaling.of(values)
        z = scaling.standardise(values)
        shown = ~np.isnan(z).all(1)
        if shown.sum() < BLOCKS:
            raise ValueError(f"A monitor needs at least {BLOCKS} rows with a value in a column that varies.")

        with working(self.n_jobs) as engine, Progress(self.verbose) as progress:

            def show(record: Sweep) -> None:
                progress(f"Learning: {record.n_components} factors, cost {record.cost:.3f}")

            found = calibrate(FitSettings(engine, TOL, MAX_ITER, on_sweep=show), z[shown], rng, progress)
        self._watch_, self._held_out_ = FittedMonitor(scaling, found.detector, found.tail), found.held_out
        self.n_components_ = found.detector.inverter.net.n_factors

        names = inputs.column_names(self)
        wild = self.wild_cells_ = np.argwhere(scaling.wild(values))
        wild[:, 0] = rows[wild[:, 0]]
        self.notes_ = scaling.notes(names) + notes.wild_cells(wild, names)
        if self._rate() * (shown.sum() + 1) < 1:
            self.notes_.append(
                f"{shown.sum():,} rows are too few to measure a false alarm rate of {self._rate():g}, "
                "so the limit is extrapolated."
            )

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        return tail.limit(self._held_out_, self._rate())

    def score_samples(self, X: Any) -> Floats:
        """About the log of the chance that a normal row is as far out as each row. Higher is more normal."""
        return self._apply(FittedMonitor.scores, X)

    def decision_function(self, X: Any) -> Floats:
        """`score_samples` minus `offset_`: negative for an alarm."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an alarm and 1 for a normal row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def contributions(self, X: Any) -> Floats:
        """Each cell's blame, as an array shaped like X: its squared distance from `expected`, in standard
        deviations. About 1 for a normal cell, and 0 for a hole."""
        return self._apply(FittedMonitor.contributions, X)

    def expected(self, X: Any) -> Floats:
        """Each cell's expected value given the other cells of its row, as an array shaped like X."""
        return self._apply(FittedMonitor.expected, X)

    def _rate(self) -> float:
        rate = self.false_alarm_rate
        valid = isinstance(rate, numbers.Real) and 0 < float(rate) < 1
        inputs.require("false_alarm_rate", rate, valid, "a number between 0 and 1")
        return float(rate)

    def _apply(self, method: Callable[[FittedMonitor, Engine, Floats], Floats], X: Any) -> Floats:
        check_is_fitted(self)
        values = inputs.numeric_table(self, X, reset=False)
        result = np.empty(len(values) if method is FittedMonitor.scores else values.shape)
        with working(self.n_jobs) as engine, Progress(self.verbose, patience=1.0) as progress:

            def store(rows: slice) -> None:
                progress(f"Checking rows: {rows.start / len(values):.0%}")
                result[rows] = method(self._watch_, engine, np.asarray(values[rows], float))

            engine.map(store, self._watch_.detector.chunks(len(values)))
        return result
