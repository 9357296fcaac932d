"""`Monitor`: scikit-learn's outlier detector contract around the model."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from nlfa.estimators import inputs
from nlfa.estimators.blame import BlamingEstimator
from nlfa.learning.optimiser import FitSettings, Sweep
from nlfa.learning.search.driver import Options
from nlfa.messages import FitWarning
from nlfa.model.packed import Floats
from nlfa.monitoring import tail
from nlfa.monitoring.blame import Surprise
from nlfa.monitoring.calibration import BLOCKS, calibrate
from nlfa.persistence.container import Tree
from nlfa.persistence.monitor import read_monitor, write_monitor
from nlfa.persistence.section import Section
from nlfa.table.frames import CodedTable
from nlfa.table.sources import Sample

# A longer table is sampled. So many rows place a limit of 0.1% to within about a seventh of that rate.
MOST_ROWS = 50_000
TOL, MAX_ITER = 1e-4, 2000


class Monitor(OutlierMixin, BlamingEstimator):
    """Learns from normal rows, raises an alarm on a new row that is unlike them, and names the column.

    Rows may have holes. Give `fit` the rows in their order in time: the limit comes from contiguous blocks
    of them, each scored by a model that was fitted without it.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of normal rows that may raise an alarm. `set_params` changes it without a refit.
    n_components : "auto" or int, default="auto"
        The number of factors. With "auto" the cost decides.
    kinds : str or dict, default="auto"
        How each column is recorded: "gaussian", "real", "ordinal", "count" or "category". "auto" infers it,
        also for the columns that a dict leaves out.
    noise : {"gaussian", "student", "auto"}, default="gaussian"
        With "student", noisy training rows count for less. The limit allows for heavy tails in any case.
    prior : {"gaussian", "mixture", "auto"}, default="gaussian"
        With "mixture" the factors are learned as clusters.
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
    _surprise_: Surprise
    _held_out_: Floats

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        *,
        n_components: int | str = "auto",
        kinds: Any = "auto",
        noise: str = "gaussian",
        prior: str = "gaussian",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.n_components = n_components
        self.kinds = kinds
        self.noise = noise
        self.prior = prior
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from normal rows, in their order in time.

        Parameters
        ----------
        X : array, data frame or Dask collection of shape (rows, columns)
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
        rate, rng = self._rate(), inputs.generator(self.random_state)
        inputs.require_option("noise", self.noise, "gaussian", "student", "auto")
        inputs.require_option("prior", self.prior, "gaussian", "mixture", "auto")
        with self._fitting() as (engine, progress):
            table = self._open(X, least_rows=BLOCKS)
            count = inputs.factor_count(self.n_components, table.columns)
            rows = rng.choice(table.n_rows, min(table.n_rows, MOST_ROWS), replace=False)
            sample = Sample.of(engine, table, self._asked_kinds(), np.sort(rows))
            if len(sample.z) < BLOCKS:
                raise ValueError(
                    f"A monitor needs at least {BLOCKS} rows with a value in a column that varies."
                )

            def show(sweep: Sweep) -> None:
                progress(f"Learning: {sweep.n_components} factors, cost {sweep.cost:.3f}")

            context = FitSettings(engine, TOL, MAX_ITER, count or 0, show)
            options = Options(count, self.noise, self.prior, sample.schema.model_kinds)
            found = calibrate(context, sample.z, options, rng, progress)
        self._schema_ = sample.schema
        self._surprise_ = Surprise(sample.schema, found.detector, found.tail)
        self._held_out_ = found.held_out
        self.n_components_ = found.detector.inverter.net.n_factors
        faults = sample.positions[found.faults[:, 0]], sample.schema.model_owners[found.faults[:, 1]]
        self.wild_cells_ = np.unique(np.vstack([sample.wild, np.column_stack(faults)]), axis=0)

        warnings = sample.schema.warnings(self._names())
        warnings += self._about_wild_cells(self.wild_cells_, len(self.wild_cells_), in_fit=True)
        if rate * (len(sample.z) + 1) < 1:
            few = f"{len(sample.z):,} rows are too few to measure a false alarm rate of {rate:g}"
            warnings.append(FitWarning(f"{few}, so the limit is extrapolated."))
        self._note(warnings)
        return self

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        return tail.limit(self._held_out_, self._rate())

    def score_samples(self, X: Any) -> Floats:
        """About the log of the chance that a normal row is as far out as each row.

        Parameters
        ----------
        X : array, data frame or Dask collection of shape (rows, n_features_in_)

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
        X : array, data frame or Dask collection of shape (rows, n_features_in_)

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
        X : array, data frame or Dask collection of shape (rows, n_features_in_)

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

    def _surprise(self) -> Surprise:
        return self._surprise_

    def _scores(self, table: CodedTable) -> tuple[Floats, ...]:
        return self._judged(table, Surprise.scores)[:1]

    def _sections(self) -> Tree:
        return write_monitor(self._surprise_) | {"held_out_scores": self._held_out_}

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        self._surprise_ = read_monitor(root, self._schema_)
        self._held_out_ = root.array("held_out_scores", None)
