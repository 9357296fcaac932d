"""`Monitor`: scikit-learn's outlier detector contract around the model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nlfa import messages
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.preparing import TrainingSeries
from nlfa.estimators import inputs, streams
from nlfa.estimators.blame import BlamingEstimator
from nlfa.estimators.progress import Progress
from nlfa.estimators.threads import working
from nlfa.inference.interface import Rows
from nlfa.learning.optimiser import FitSettings, Sweep
from nlfa.learning.search.driver import Options
from nlfa.messages import DriftWarning, FitWarning
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.monitoring import episodes, tail
from nlfa.monitoring.calibration import BLOCKS, FITTED_ROWS, calibrate
from nlfa.monitoring.series import SeriesMonitor
from nlfa.monitoring.streaming import MOST_ROWS, RowMonitor
from nlfa.monitoring.surprise import Surprise
from nlfa.persistence.container import Tree
from nlfa.persistence.monitor import read_monitor, write_monitor
from nlfa.persistence.section import Section
from nlfa.table.frames import CodedTable
from nlfa.table.sources import Sample, blocks
from nlfa.table.training import affordable

TOL, MAX_ITER = 1e-4, 2000
DRIFTING = 5  # times the false alarm rate: so many rows must raise alarms that crept up, for a warning


def _has_time(monitor: "Monitor") -> bool:
    return bool(monitor.time or monitor._timing_)


class Monitor(OutlierMixin, streams.StreamingEstimator, BlamingEstimator):
    """Learns from normal rows, raises an alarm on a new row that is unlike them, and names the column.

    Rows may have holes. Give `fit` the rows in their order in time: the limit comes from contiguous blocks
    of them, each scored by a model that was fitted without it.

    With `time`, a row is judged by what its past predicts, and small lasting changes of a column's level or
    variance add up. The monitor then holds up to 10,000 of its latest normal rows in memory.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of normal rows that may raise an alarm. `set_params` changes it without a refit.
    n_components : "auto" or int, default="auto"
        The number of factors. With "auto" the cost decides.
    kinds : str or dict, default="auto"
        How each column is recorded: "gaussian", "real", "ordinal", "count", "category" or "angle". "auto"
        infers it, also for the columns that a dict leaves out.
    covariates : list of str or None, default=None
        Columns of X, numeric or categorical, that are known causes. They are allowed for, and never blamed.
        They may have holes. Without names, give their positions.
    groups : str or None, default=None
        The name of a column that tells which rows belong together, such as a school or a patient. Each group
        has its own offsets, shrunk towards the whole. `series` implies it.
    rules : "auto", "none" or dict, default="auto"
        "auto" finds derived columns, skipped questions, angles, running totals and held values. A dict also
        gives a column "total", "held", "none", a list of its parts, or the `{gate: answers}` that skip it.
    noise : {"gaussian", "student", "auto"}, default="gaussian"
        With "student", noisy training rows count for less. The limit allows for heavy tails in any case.
        "student" does not work with `time`.
    prior : {"auto", "gaussian", "mixture"}, default="auto"
        With "mixture" the factors are learned as clusters, and a row is measured from its nearest. With
        "auto" the cost decides. "mixture" does not work with `time`.
    time : None, True or str, default=None
        True takes the rows as a series in time: by a DatetimeIndex if there is one, and else in their order.
        A string names a column of stamps. A stamp without a row is a hole in time.
    time_format : str or None, default=None
        The order of the stamps' fields, such as "%d/%m/%Y", if their steps do not show it; or "number".
    series : str or None, default=None
        With `time`, the name of a column that tells separate runs or machines apart.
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
    kinds_ : dict
        Each column's kind, by its name or, without names, by its position.
    rules_ : dict
        For each column that obeys a rule, a phrase that says which.
    periods_ : ndarray of shape (cycles,)
        With `time`, the length in steps of each cycle that was found, the strongest first.
    dynamics_ : {"none", "linear", "nonlinear"}
        How a row follows from those before it.
    noise_, prior_ : str
        The noise and the prior that won.
    holds_rows_ : bool
        Whether it holds training rows, which `save` leaves out by default.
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

    _kind = "monitor"
    _saved_attributes = ("n_components", "wild_cells", "notes")
    _fewest_rows = BLOCKS
    _judges = True

    _monitor_: RowMonitor | SeriesMonitor

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        *,
        n_components: int | str = "auto",
        kinds: Any = "auto",
        covariates: Any = None,
        groups: str | None = None,
        rules: Any = "auto",
        noise: str = "gaussian",
        prior: str = "auto",
        time: bool | str | None = None,
        time_format: str | None = None,
        series: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.n_components = n_components
        self.kinds = kinds
        self.covariates = covariates
        self.groups = groups
        self.rules = rules
        self.noise = noise
        self.prior = prior
        self.time = time
        self.time_format = time_format
        self.series = series
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from normal rows, in their order in time.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, columns)
            NaN marks a hole. A frame may hold categories and text with few levels.
        y : None
            Ignored.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> monitor = nlfa.Monitor(random_state=0).fit(X)
        >>> monitor.offset_ < 0
        True
        """
        return self._fit(X)

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from the next normal rows, in constant memory. Carries on from `fit` or a saved monitor.

        A new stream's first 5,000 rows are kept, and the monitor is found afresh whenever they have doubled.
        After that each row is scored, and then the weights adapt to it. The latest 50,000 scores place the
        limit.

        With `time`, it learns afresh from its latest rows, with these added. It keeps as many as `fit` was
        given, but from 2,000 to 10,000, so older ways are forgotten.

        Parameters
        ----------
        X : array, sparse matrix, data frame or AnnData of shape (rows, columns)
            Normal rows that follow those it has learned from. The first call settles each category's levels.
        y : None
            Ignored.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlfa, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(400, 3))
        >>> monitor = nlfa.Monitor(time=True, random_state=0).fit(X[:200])
        >>> monitor.partial_fit(X[200:]).offset_ < 0
        True
        """
        return self._partial_fit(X)

    @available_if(_has_time)
    def advance(self, X: Any) -> Self:
        """Take these rows as the past of those that are scored next, without learning from them.

        A stream that is scored and advanced piece by piece gets the scores that it would get as a whole.

        Parameters
        ----------
        X : array or data frame of shape (rows, columns)

        Returns
        -------
        self

        Examples
        --------
        >>> import nlfa, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(400, 3))
        >>> monitor = nlfa.Monitor(time=True, random_state=0).fit(X[:200])
        >>> whole = monitor.score_samples(X[200:])
        >>> np.allclose(monitor.advance(X[200:300]).score_samples(X[300:]), whole[100:])
        True
        """
        table = self._read_in_time(X)
        model: Any = self._suited(table)
        with working(self.n_jobs) as engine:
            rows = Rows(model._schema_.standardise(np.asarray(table.codes, float)), table.timeline)
            self._monitor_ = replace(self._monitor_, states=model._monitor_.advanced(engine, rows).states)  # type: ignore[call-arg]
        self._follow(table)
        return self

    @available_if(_has_time)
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
            `columns` lists those to blame, the worst first. `drift` is True if the scores crept up to the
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
        scores, blame = (
            model._judged(table, method)[0] for method in (Surprise.scores, Surprise.contributions)
        )
        found = episodes.find(timeline, scores, blame, self.offset_, self._monitor_.held_out)
        crept = sum(episode.alarms for episode in found if episode.drift) / len(timeline)
        if crept > DRIFTING * self._rate():
            text = (
                f"The alarms look like drift: {crept:.0%} of the rows raise one in episodes that grew slowly."
            )
            messages.warn([DriftWarning(f"{text} If that is the new normal, learn from those rows too.")])
        names = self._keys() if table.frame is None else list(table.frame.columns)
        return episodes.as_frame(found, timeline, names)

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        return tail.limit(self._monitor_.held_out, self._rate())

    def score_samples(self, X: Any) -> Floats:
        """About the log of the chance that a normal row is as far out as each row.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        scores : ndarray of shape (rows,)
            Higher is more normal.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> monitor = nlfa.Monitor(random_state=0).fit(X)
        >>> bool(monitor.score_samples([[5.1, 3.5, 1.4, 2.4]])[0] < -5)
        True
        """
        return self._apply(Monitor._scores, X)[0]

    def decision_function(self, X: Any) -> Floats:
        """`score_samples` minus `offset_`.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        margins : ndarray of shape (rows,)
            Negative for an alarm.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> monitor = nlfa.Monitor(random_state=0).fit(X)
        >>> bool(monitor.decision_function([[5.1, 3.5, 1.4, 2.4]])[0] < 0)
        True
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Which rows raise an alarm.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        labels : ndarray of shape (rows,)
            -1 for an alarm and 1 for a normal row.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> monitor = nlfa.Monitor(random_state=0).fit(X)
        >>> monitor.predict([[5.1, 3.5, 1.4, 0.2], [5.1, 3.5, 1.4, 2.4]]).tolist()
        [1, -1]
        """
        return 1 - 2 * (self.decision_function(X) < 0)

    def _rate(self) -> float:
        inputs.require_share("false_alarm_rate", self.false_alarm_rate)
        return float(self.false_alarm_rate)

    def _settling_rows(self, n_columns: int) -> int:
        return FITTED_ROWS

    def _learn(self, engine: Engine, progress: Progress, table: Any, X: Any) -> list[Warning]:
        rate, rng = self._rate(), inputs.generator(self.random_state)
        noise, prior = self._noise_and_prior()
        count = inputs.factor_count(self.n_components, table.columns)
        room = table.n_rows if self._timing_ else max(affordable(MOST_ROWS, len(table.columns)), FITTED_ROWS)
        rows = rng.choice(table.n_rows, min(table.n_rows, room, MOST_ROWS), replace=False)
        sample = Sample.of(engine, table, self._asked_kinds(), np.sort(rows))
        if len(sample.z) < BLOCKS:
            raise ValueError(f"A monitor needs at least {BLOCKS} rows with a value in a column that varies.")

        def show(sweep: Sweep) -> None:
            progress(f"Learning: {sweep.n_components} factors, cost {sweep.cost:.3f}")

        if self._timing_:
            log, self.wild_cells_ = (
                self._timing_.training_series(sample.schema, table.codes, X, self.time_format),
                sample.wild,
            )
            self._adopt(SeriesMonitor.fit(engine, log, count, rng, progress))
        else:
            context = FitSettings(engine, TOL, MAX_ITER, count or 0, show)
            options = Options(count, noise, prior, sample.schema.model_kinds)
            monitor, self.wild_cells_ = calibrate(context, table, sample, options, rng, progress)
            self._adopt(monitor)
        warnings = sample.schema.warnings(self._names())
        warnings += self._about_wild_cells(self.wild_cells_, len(self.wild_cells_), in_fit=True)
        if rate * (len(sample.z) + 1) < 1:
            few = f"{len(sample.z):,} rows are too few to measure a false alarm rate of {rate:g}"
            warnings.append(FitWarning(f"{few}, so the limit is extrapolated."))
        return warnings

    def _continue(self, engine: Engine, progress: Progress, table: CodedTable) -> list[Warning]:
        monitor, found = self._monitor_, []
        if isinstance(monitor, SeriesMonitor):
            assert self._timing_ and table.timeline
            log = TrainingSeries(self._schema_, table.codes, table.timeline, self._timing_.clock)
            count, fresh = (
                inputs.factor_count(self.n_components, table.columns),
                not len(monitor.window.codes),
            )
            monitor = monitor.moved_on(
                engine, log, self._asked_kinds(), count, inputs.generator(self.random_state), progress
            )
            if fresh and monitor.window.dropped:
                found.append(streams.without_its_rows(monitor.window.dropped, "it only advances"))
        elif not monitor.memory:
            raise ValueError(streams.NO_MEMORY)
        else:
            for _, codes in blocks(table.codes):
                monitor = monitor.continued(engine, self._schema_.standardise(codes))
        self._adopt(monitor)
        self._follow(table)
        self._warn_of_wild_cells(table)
        return found

    def _follow(self, table: CodedTable) -> None:
        if table.arranged:
            self._structure_ = self._structure_.after(table.arranged)

    def _adopt(self, monitor: RowMonitor | SeriesMonitor) -> None:
        self._monitor_, self._schema_ = monitor, monitor.schema
        self.n_components_ = net.n_factors if (net := self._network()) else 0

    def _holds_own_rows(self) -> bool:
        return self._monitor_.holds_rows

    def _forget_rows(self, engine: Engine) -> None:
        self._monitor_ = self._monitor_.without_rows()

    def _read_in_time(self, X: Any) -> CodedTable:
        check_is_fitted(self)
        if not self._timing_:
            raise ValueError("This monitor was fitted without time. Fit it again.")
        return self._read(X)

    def _dynamics(self) -> tuple[DynamicModel, ...]:
        return (self._monitor_.filter.model,) if isinstance(self._monitor_, SeriesMonitor) else ()

    def _network(self) -> Network | None:
        inverter = self._monitor_.detector.inverter
        return inverter.net if inverter else None

    def _surprise(self) -> Surprise:
        return Surprise(self._schema_, self._monitor_.detector, self._monitor_.tail)

    def _scores(self, table: CodedTable) -> tuple[Floats, ...]:
        return self._judged(table, Surprise.scores)[:1]

    def _sections(self) -> Tree:
        return write_monitor(self._monitor_)

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        self._monitor_ = read_monitor(root, self._schema_, in_time=bool(self._timing_))
