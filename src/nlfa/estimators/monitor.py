"""`Monitor`: scikit-learn's outlier detector contract around the model."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OutlierMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nlfa import messages
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.preparing import TrainingSeries
from nlfa.estimators import dask, history, inputs, streams
from nlfa.estimators.alarms import AlarmingEstimator, has_time
from nlfa.estimators.history import Modes
from nlfa.estimators.progress import Progress
from nlfa.estimators.threads import working
from nlfa.inference.interface import Rows
from nlfa.learning.search.driver import Options
from nlfa.messages import MOST_LISTED, AbnormalRowWarning, FitWarning
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.monitoring.calibration import BLOCKS, FITTED_ROWS, calibrate
from nlfa.monitoring.habits import UNSEEN, Habits
from nlfa.monitoring.history import Survey, surveyed
from nlfa.monitoring.runs import Runs, readings
from nlfa.monitoring.series import SeriesMonitor
from nlfa.monitoring.streaming import MOST_ROWS, RowMonitor
from nlfa.monitoring.surprise import Surprise
from nlfa.persistence.container import Tree
from nlfa.persistence.monitor import read_monitor, write_monitor
from nlfa.persistence.section import Section, decoded, encoded
from nlfa.table import frames, matrices
from nlfa.table.frames import CodedTable
from nlfa.table.sources import Sample, blocks, random_rows
from nlfa.table.training import affordable


class Monitor(OutlierMixin, streams.StreamingEstimator, AlarmingEstimator):
    """Learns from history, and raises an alarm on a new row that is unlike it, with a column and a reason.

    Rows may have holes, and some percent of them may be abnormal. Give `fit` the rows in their order in time:
    the limit comes from contiguous blocks of them, each scored by a model that was fitted without it.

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
    strike : list or None, default=None
        What `fit` must not take for normal: numbers from `modes_`, and periods as pairs (start, end). Those
        are stamps with `time`, or else positions of rows. Both ends count.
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
        The number of factors behind the normal rows. Clusters may use more than a factor model would.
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
    abnormal_rows_ : ndarray of shape (rows,)
        The positions of the rows that were left out as abnormal.
    modes_ : pandas frame
        The history's operating modes, numbered from 1: each one's `share` and number of `rows`, in how many
        `periods` it came, its `first` and `last` stamp or position, and the share of it that was `struck`.
    mode_values_ : pandas frame
        Each mode's typical value of each column.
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

    _modes_: Modes
    _abnormal_: Indices
    # What the command line has given it so far: the digests of files, and by series the spans of their times
    followed_: Mapping[str, Any] = MappingProxyType({})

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
        strike: list[Any] | None = None,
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
        self.strike = strike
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

    def partial_fit(self, X: Any, y: None = None, *, skip_alarms: bool = False) -> Self:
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
        skip_alarms : bool, default=False
            True learns only from the rows that raise no alarm, and with `time` advances over all. The limit
            then stays, since those rows lack the tail that places it.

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
        if self.strike and not (self.__sklearn_is_fitted__() and self._early_rows_ is None):
            raise ValueError("strike does not work in a new stream. Give the first rows to fit.")
        if not skip_alarms:
            return self._partial_fit(X)
        check_is_fitted(self)
        if self._early_rows_ or dask.is_lazy(X):
            raise ValueError(
                "skip_alarms needs rows in memory, and a monitor from fit or from a settled stream."
            )
        with self._fitting() as (engine, progress):
            self.__dict__.update(vars(self._suited(table := self._read(X))))
            found = self._continue(engine, progress, table, self._log_chances(table)[0] >= self.offset_)
        messages.warn(found)
        return self

    @available_if(has_time)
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
            schema, codes = model._schema_, np.asarray(table.codes, float)
            widths = schema.standard_widths(self._habits_.widths(schema, codes))
            rows = Rows(schema.standardise(codes), table.timeline, widths)
            self._monitor_ = replace(self._monitor_, states=model._monitor_.advanced(engine, rows).states)  # type: ignore[call-arg]
        self._follow(table)
        return self

    @property
    def modes_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return self._modes_.frames(self._keys())[0]

    @property
    def mode_values_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return self._modes_.frames(self._keys())[1]

    @property
    def abnormal_rows_(self) -> Indices:
        check_is_fitted(self)
        return self._abnormal_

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

    def _settling_rows(self, n_columns: int) -> int:
        return FITTED_ROWS

    def _learn(self, engine: Engine, progress: Progress, table: Any, X: Any) -> list[Warning]:
        inputs.require_share("false_alarm_rate", self.false_alarm_rate)
        rng, (noise, prior) = inputs.generator(self.random_state), self._noise_and_prior()
        count, places = inputs.factor_count(self.n_components, table.columns), None
        sample, survey = self._surveyed(engine, table, rng)
        struck = self._struck(sample, survey, table, X)
        warnings = _about_modes(survey, struck[sample.positions])
        if struck.any():  # nor may they leave a level or a range behind
            X = _safe_indexing(X, places := np.flatnonzero(~struck))
            sample, survey = self._surveyed(engine, table := self._open(X, self._fewest_rows), rng)

        schema, wild, self._habits_ = sample.schema, sample.wild, Habits.of(sample.schema, sample.codes)
        if self._timing_:
            timeline = self._timing_.timeline(X, self.time_format)
            log = TrainingSeries(schema, table.codes, timeline, self._timing_.clock)
            self._adopt(SeriesMonitor.fit(engine, log, count, rng, progress))
            codes, abnormal = readings(schema.columns, self._recorded(X, table)), np.flatnonzero(survey.far)
            runs = Runs.of(schema, codes, timeline)
            self._habits_ = replace(
                self._habits_, runs=runs if timeline.counted else runs.advanced(codes, None, timeline)
            )
        else:
            options, sampled = (
                Options(count, noise, prior, schema.model_kinds),
                len(sample.codes) < table.n_rows,
            )
            monitor, left_out = calibrate(
                engine, schema, sample.z, survey, options, rng, progress, table, sampled
            )
            self._adopt(monitor)
            (rows, columns), abnormal = left_out.cells.T, left_out.rows
            cells = np.column_stack([sample.positions[rows], schema.model_owners[columns]])
            wild = np.unique(np.vstack([wild if left_out.wild is None else left_out.wild, cells]), axis=0)
        self.wild_cells_, self._abnormal_ = wild, sample.positions[abnormal]
        if places is not None:
            self.wild_cells_[:, 0], self._abnormal_ = places[wild[:, 0]], places[self._abnormal_]

        warnings += schema.warnings(self._names()) + self._about_wild_cells(wild, len(wild), in_fit=True)
        warnings += [AbnormalRowWarning(self._abnormal_[:MOST_LISTED].tolist(), len(abnormal))] * bool(
            len(abnormal)
        )
        if self.false_alarm_rate * (len(sample.z) + 1) < 1:
            few = f"{len(sample.z):,} rows are too few to measure a false alarm rate of"
            warnings.append(FitWarning(f"{few} {self.false_alarm_rate:g}, so the limit is extrapolated."))
        return warnings

    def _struck(self, sample: Sample, survey: Survey, table: Any, X: Any) -> np.ndarray:
        """Which of the table's rows `strike` takes out. The modes are those of all rows."""
        if history.asked(self.strike) != ([], []) and (dask.is_lazy(X) or matrices.is_matrix(X)):
            raise ValueError("strike takes an array or a data frame: not Dask, not sparse and not AnnData.")
        timeline = self._timing_.timeline(X, self.time_format) if self._timing_ else None
        struck = history.struck(self.strike, sample, survey.modes, table.n_rows, timeline)
        arranged = self._structure_.matters(table.columns)
        codes = self._recorded(X, table)[sample.positions] if arranged else sample.codes[sample.shown]
        self._modes_, self.followed_ = Modes.of(sample, survey.modes, struck, codes, timeline), {}
        return struck

    def _surveyed(self, engine: Engine, table: Any, rng: np.random.Generator) -> tuple[Sample, Survey]:
        room = MOST_ROWS if self._timing_ else max(affordable(MOST_ROWS, len(table.columns)), FITTED_ROWS)
        sample = Sample.of(
            engine, table, self._asked_kinds(), random_rows(table.n_rows, min(room, MOST_ROWS), rng)
        )
        if len(sample.z) < BLOCKS:
            raise ValueError(f"A monitor needs at least {BLOCKS} rows with a value in a column that varies.")
        return sample, surveyed(engine, sample.schema, sample.z)

    def _continue(
        self, engine: Engine, progress: Progress, table: CodedTable, normal: np.ndarray | None = None
    ) -> list[Warning]:
        """With the rows that are `normal`, if not all are."""
        monitor, found, habits = self._monitor_, [], self._habits_
        codes, rows = table.marked(UNSEEN), np.ones(len(table.codes), bool) if normal is None else normal
        if isinstance(monitor, SeriesMonitor):
            assert self._timing_ and table.timeline
            log = TrainingSeries(self._schema_, table.codes, table.timeline, self._timing_.clock)
            count, fresh = (
                inputs.factor_count(self.n_components, table.columns),
                not len(monitor.window.codes),
            )
            rng = inputs.generator(self.random_state)
            monitor = monitor.moved_on(engine, log, normal, self._asked_kinds(), count, rng, progress)
            if fresh and monitor.window.dropped:
                found.append(streams.without_its_rows(monitor.window.dropped, "it only advances"))
            if monitor.schema is not self._schema_:
                anew = Habits.of(monitor.schema, monitor.window.codes)
                novelty = np.where(monitor.schema.is_number[monitor.schema.own], anew.novelty, habits.novelty)
                habits = replace(anew, novelty=novelty, runs=habits.runs)
            if habits.runs and normal is None:  # else each fault's first rows would lengthen what is allowed
                habits = replace(
                    habits, runs=habits.runs.learned(readings(table.columns, codes), table.timeline)
                )
        elif not monitor.memory:
            raise ValueError(streams.NO_MEMORY)
        else:
            for first, block in blocks(table.codes):
                z = self._schema_.standardise(block[rows[first : first + len(block)]])
                monitor = monitor.continued(engine, z, whole_tail=normal is None)
        for first, block in () if habits.idle else blocks(codes):
            habits = habits.learned(monitor.schema, block[rows[first : first + len(block)]])
        self._adopt(monitor)
        self._habits_ = habits
        self._follow(table)
        if normal is None:
            self._warn_of_wild_cells(table)
        return found

    def _recorded(self, X: Any, table: Any) -> Floats:
        """The user's codes of the rows that are being fitted."""
        cells = self._checked(self._without_keys(X), reset=False)
        return np.asarray(
            frames.coded(cells, table.columns[: self.n_features_in_], self._names(), np.nan).codes, float
        )

    def _follow(self, table: CodedTable) -> None:
        if table.arranged:
            self._structure_ = self._structure_.after(table.arranged)
        if (runs := self._habits_.runs) and table.timeline:
            codes = np.asarray(table.marked(UNSEEN), float)
            runs = runs.advanced(
                readings(table.columns, codes), self._habits_.widths(self._schema_, codes), table.timeline
            )
            self._habits_ = replace(self._habits_, runs=runs)

    def _adopt(self, monitor: RowMonitor | SeriesMonitor) -> None:
        self._monitor_, self._schema_ = monitor, monitor.schema
        self.n_components_ = net.n_factors if (net := self._network()) else 0

    def _holds_own_rows(self) -> bool:
        return self._monitor_.holds_rows

    def _forget_rows(self, engine: Engine) -> None:
        self._monitor_ = self._monitor_.without_rows()

    def _dynamics(self) -> tuple[DynamicModel, ...]:
        return (self._monitor_.filter.model,) if isinstance(self._monitor_, SeriesMonitor) else ()

    def _network(self) -> Network | None:
        inverter = self._monitor_.detector.inverter
        return inverter.net if inverter else None

    def _surprise(self) -> Surprise:
        return Surprise(self._schema_, self._monitor_.detector, self._monitor_.tail, self._habits_)

    def _scores(self, table: CodedTable) -> tuple[Floats, ...]:
        return self._log_chances(table)[:1]

    def _sections(self) -> Tree:
        abnormal = {"optional": True, "rows": self._abnormal_} if len(self._abnormal_) else None
        own = {
            "modes": self._modes_.written(),
            "abnormal": abnormal,
            "followed": encoded(self.followed_) if self.followed_ else None,
        }
        return write_monitor(self._monitor_) | own | super()._sections()

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        self._monitor_ = read_monitor(root, self._schema_, in_time=bool(self._timing_))
        self._modes_, self.followed_ = Modes.read(root), decoded(root.value("followed", dict | None)) or {}
        self._abnormal_ = np.empty(0, np.intp)
        if "abnormal" in root:
            self._abnormal_ = root.section("abnormal").array("rows", None, dtype=int)


def _about_modes(survey: Survey, struck: np.ndarray) -> list[Warning]:
    rows, apart = (np.bincount(survey.modes, each) for each in (None, survey.together & ~struck))
    return [
        FitWarning(
            f"Mode {k + 1} holds {rows[k] / rows.sum():.1%} of the rows and lies far from the rest. "
            "It was taken for normal; strike it out if it is not."
        )
        for k in np.flatnonzero(apart > rows / 2)
    ]
