"""`NonlinearFactorAnalysis`: scikit-learn's contract around the model."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nlfa.dynamics import fitting
from nlfa.dynamics.ensemble import SeriesEnsemble
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.preparing import TrainingSeries, rests_on_network
from nlfa.estimators import dask, inputs, keys
from nlfa.estimators.blame import BlamingEstimator
from nlfa.estimators.covariates import marked_among
from nlfa.estimators.progress import Progress
from nlfa.estimators.threads import working
from nlfa.estimators.training import TrainingEstimator
from nlfa.inference.cells import noise_variance
from nlfa.inference.interface import Judge, Rows
from nlfa.inference.rows import chunks
from nlfa.inference.surprise import Detector
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.monitoring.habits import Habits
from nlfa.monitoring.surprise import Surprise
from nlfa.monitoring.tail import Tail
from nlfa.persistence.container import Tree
from nlfa.persistence.dynamics import read_dynamics, write_dynamics
from nlfa.persistence.factor_model import (
    read_factor_model,
    read_factor_names,
    write_factor_model,
    write_factor_names,
)
from nlfa.persistence.monitor import read_tail, write_tail
from nlfa.persistence.section import Section
from nlfa.prediction.answers import Fills, Predictor
from nlfa.prediction.factors import FactorAnswers
from nlfa.prediction.networks import SingleNetwork
from nlfa.table import frames
from nlfa.table.frames import CodedTable
from nlfa.table.structure import sampled
from nlfa.table.training import continued, settling_rows

LEAST_SURPRISE = -1e-9  # a log chance; keeps a row that lies exactly on the model finite
FILTERED_ROWS = 500  # that measure the scale of surprise in time; each takes a step of the filter
MOST_STEPS = 10_000  # of a forecast; each takes some milliseconds


class Posterior(NamedTuple):
    """Each row's factors: `mean` and `std` are (rows, factors), `cov` is (rows, factors, factors) or None."""

    mean: Floats
    std: Floats
    cov: Floats | None = None


class Forecast(NamedTuple):
    """The rows to come, and the ends of their intervals. Each is (steps, columns)."""

    mean: Any
    low: Any
    high: Any


class NonlinearFactorAnalysis(
    TransformerMixin,
    TrainingEstimator,
    BlamingEstimator,
    auto_wrap_output_keys=None,
):  # type: ignore[call-arg]
    """Explains a table, holes and all, by a few hidden factors that act through a small neural network.

    A data frame may hold categories, and text with few levels. Where an attribute has one number for each
    column, a category's is that of the 0/1 indicator of its commonest level. With `covariates`, loadings and
    shares of variance are those of the columns once adjusted for them, and a covariate's own are NaN.

    A linear model also has `fit_indices_` and `modification_indices_`. One with a `pattern` has
    `tested_loadings_`, `bends_` and, with a few `groups`, `invariance_`, `dif_` and `group_factors_`.

    Parameters
    ----------
    n_components : "auto" or int, default="auto"
        The number of factors. With "auto" the cost decides.
    pattern : dict or None, default=None
        For a confirmatory model, each factor's name and its columns: `{"visual": ["x1", "x2", "x3"], ...}`.
        The model is then linear, a column loads only on the factors that name it, and the factors correlate.
        One whose columns are a part of another's correlates with none, as in a bifactor model. Not with
        `time`, `rotation`, a `prior` that is not Gaussian, or `partial_fit`.
    kinds : str or dict, default="auto"
        How each column is recorded: "gaussian", "real", "ordinal", "count", "category" or "angle". "auto"
        infers it, also for the columns that a dict leaves out. "gaussian" for all is the paper's plain
        model, in which no rule is looked for.
    covariates : list of str or None, default=None
        Columns of X, numeric or categorical, that are known causes. The factors are what they leave.
        They may have holes. Without names, give their positions.
    groups : str or None, default=None
        The name of a column that tells which rows belong together, such as a school or a patient. Each group
        has its own offsets, shrunk towards the whole. `series` implies it. With a `pattern`, up to 8 groups
        are also compared.
    weights : str or None, default=None
        A column of survey weights, of any scale. Estimates then describe the population. Not with `time`.
    rules : "auto", "none" or dict, default="auto"
        "auto" finds derived columns, skipped questions, angles, running totals and held values. A dict also
        gives a column "total", "held", "none", a list of its parts, or the `{gate: answers}` that skip it.
    noise : {"auto", "gaussian", "student"}, default="auto"
        With "student" each row has a noise level of its own, so noisy rows count for less.
        With "auto" the cost decides, except in the plain model and under a `pattern`, whose tests assume
        Gaussian noise. "student" does not work with `time`.
    prior : {"auto", "gaussian", "mixture", "independent"}, default="auto"
        The factors' distribution: one Gaussian, clusters, or a separate non-Gaussian one for each factor.
        With "auto" the cost decides between the first two, except in the plain model. "mixture" does not
        work with `time`.
    rotation : {None, "varimax", "oblimin", "promax"}, default=None
        Turns the factors so that each moves few columns. "varimax" keeps them uncorrelated, and the other
        two let them correlate. Predictions do not change.
    max_iter : int, default=2000
        The most sweeps in the run that is kept, over all its phases.
    tol : float, default=1e-4
        Learning stops when the cost falls by less than this many nats per observed cell per sweep.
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
    n_components_, n_hidden_ : int
        Factors and hidden units. There are no hidden units if the linear model won.
    kinds_ : dict
        Each column's kind, by its name or, without names, by its position.
    rules_ : dict
        For each column that obeys a rule, a phrase that says which.
    components_ : ndarray of shape (n_components_, n_features_in_)
        The average change of each column for one standard deviation of each factor. Factors have unit
        variance, the strongest comes first, and each one's largest standardised loading is positive;
        under an oblique rotation, the sum of its loadings is. `name_factors` can reverse them.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each factor's share of the standardised columns' variance.
    weak_factors_ : ndarray of bool of shape (n_components_,)
        True where a factor explains under 1% of the variance, or a row tells under half of its variance.
    loadings_, loadings_std_error_, factor_correlation_, residual_correlation_ : DataFrame
        The tables for a paper. `summary` prints them.
    scales_ : DataFrame
        Each factor's items, and the omega and alpha of their sum.
    communalities_, curvature_, reliability_, stability_ : Series
    residual_rms_ : float
    major_factors_ : ndarray of bool of shape (n_components_,)
    noise_std_, signal_share_, mean_, scale_ : ndarray of shape (n_features_in_,)
        Each column's noise, the share of its variance that is not noise, its mean and its standard deviation.
    cost_, linear_cost_ : float
        Minus the evidence bound in nats per row, for this model and for the linear one. Lower is better.
    converged_ : bool
    n_iter_ : int
    history_ : dict of ndarray of shape (n_iter_,)
        `phase`, `cost`, `n_components`, `n_hidden` and `first_layer_share` after each sweep.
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
    >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(load_iris().data)
    >>> model.posterior([[5.1, float("nan"), 1.4, 0.2]]).std.shape
    (1, 2)
    """

    _kind = "factor_analysis"
    _saved_attributes = (
        *("n_components", "n_hidden", "components", "explained_variance_ratio", "weak_factors"),
        *("mean", "scale", "noise_std", "signal_share", "cost", "linear_cost"),
        *("converged", "n_iter", "history", "wild_cells", "notes"),
    )
    _fewest_rows = 2

    _tail_: Tail | None  # None in a file that was saved before tails were measured

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        pattern: Any = None,
        kinds: Any = "auto",
        covariates: Any = None,
        groups: str | None = None,
        weights: str | None = None,
        rules: Any = "auto",
        noise: str = "auto",
        prior: str = "auto",
        rotation: str | None = None,
        max_iter: int = 2000,
        tol: float = 1e-4,
        time: bool | str | None = None,
        time_format: str | None = None,
        series: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.pattern = pattern
        self.kinds = kinds
        self.covariates = covariates
        self.groups = groups
        self.weights = weights
        self.rules = rules
        self.noise = noise
        self.prior = prior
        self.rotation = rotation
        self.max_iter = max_iter
        self.tol = tol
        self.time = time
        self.time_format = time_format
        self.series = series
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    set_output = BlamingEstimator.set_output  # scikit-learn's own would compute a lazy answer

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the model. A memory-mapped array stays on disk.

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
        >>> nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).components_.shape
        (2, 4)
        """
        return self._fit(X)

    @available_if(TrainingEstimator._streams)
    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from the next rows of a stream, in constant memory. Carries on from `fit` or a saved model.

        A new stream's first 4,000 rows are kept, and the model is found afresh whenever they have doubled,
        so the number of factors can change until then. After that only the weights adapt.
        A model with `time` or a `pattern` has no `partial_fit`.

        Parameters
        ----------
        X : array or data frame of shape (rows, columns)
            The first call settles each category's levels.
        y : None
            Ignored.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0)
        >>> model.partial_fit(X[::2]).partial_fit(X[1::2]).n_components_
        2
        """
        return self._partial_fit(X)

    def transform(self, X: Any) -> Any:
        """Each row's factors: their posterior means.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        factors : ndarray of shape (rows, n_components_)
            `set_output` can ask for a data frame.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.transform(X).shape
        (150, 2)
        """
        return self._as_chosen(self.posterior(X).mean, X, self.get_feature_names_out())

    def posterior(self, X: Any, covariance: bool = False) -> Posterior:
        """Each row's factors with error bars. With `time`, they draw on the rows before and after it.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)
        covariance : bool, default=False
            Whether to compute `cov`.

        Returns
        -------
        posterior : named tuple
            `mean` and `std` of shape (rows, n_components_), and `cov` of shape
            (rows, n_components_, n_components_) or None.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.posterior(X, covariance=True).cov.shape
        (150, 2, 2)
        """
        names = self.get_feature_names_out()
        return Posterior(*self._apply(NonlinearFactorAnalysis._factors, X, covariance, names=names))

    def inverse_transform(self, X: Any, *, covariates: Any = None) -> Any:
        """The noise-free rows that some factors cause.

        Parameters
        ----------
        X : array of shape (rows, n_components_)
        covariates : data frame, dict or None, default=None
            Their values by name: one for all rows, or one for each. One that is left out is held at its
            average, which takes its effect out of the rows, and comes back as NaN.

        Returns
        -------
        rows : ndarray of shape (rows, n_features_in_)
            A pandas frame if there are categories, which get their likeliest level.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.inverse_transform([[0.0, 1.0]]).shape
        (1, 4)
        """
        check_is_fitted(self)
        names = self.get_feature_names_out().tolist()
        if isinstance(X, pd.DataFrame) and sorted(map(str, X.columns)) == sorted(names):
            X = X[names]
        factors = check_array(X, dtype=float, ensure_min_features=0)
        if factors.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {factors.shape[1]} columns, but the model has {self.n_components_} factors."
            )
        n, model = len(factors), self._result_.model
        given = np.empty((n, 0)) if covariates is None else self._given(covariates, n)

        def rows_at(engine: Engine, both: Floats) -> tuple[Floats]:
            own, codes = np.hsplit(both, [self.n_components_])
            return model.rows_at(own, None if covariates is None else codes)

        return self._decoded(self._stacked(rows_at, np.hstack([factors, given]), chunks(model.net, n))[0])

    def denoise(self, X: Any, *, remove: Any = None) -> Any:
        """Each row as its factors and covariates would have it, holes included.

        A category keeps its observed labels, and a count loses only its Poisson noise.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)
        remove : list or None, default=None
            Covariates whose effect is taken out, by holding them at their average. So is a hole in one.

        Returns
        -------
        rows : ndarray or data frame of shape (rows, n_features_in_)
            As for `expected`.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).denoise(X).shape
        (150, 4)
        """
        check_is_fitted(self)
        removed = marked_among(remove, self._key_labels(), self._schema_.is_known)
        return self._by_cell(partial(NonlinearFactorAnalysis._denoised, removed=removed), X, decoded=True)

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """X with its holes filled: a number by its mean, and a category by its likeliest level.

        With `time`, a hole draws on the rows before and after it.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)
        return_std : bool, default=False

        Returns
        -------
        filled : table like X
            A frame keeps its labels, index and types, so the fills of an integer column are rounded.
        std : table like X
            On request, each cell's standard deviation. It is 0 where the cell was observed.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> bool(1 < model.impute([[5.1, 3.5, float("nan"), 0.2]])[0, 2] < 2)
        True
        """
        results = tuple(
            keys.restored(each, X, self._reserved())
            for each in self._apply_like(NonlinearFactorAnalysis._imputed, X, return_std)
        )
        return results if return_std else results[0]

    def forecast(self, past: Any, steps: int, level: float = 0.9, *, covariates: Any = None) -> Forecast:
        """The rows that follow `past`, with intervals. The model must have been fitted with `time`.

        Parameters
        ----------
        past : array or data frame of shape (rows, columns)
            Any stretch of one series, holes and all. Without stamps, its rows must show where in
            each cycle they lie.
        steps : int
            How many rows to forecast.
        level : float, default=0.9
            The probability that a number lies between `low` and `high`.
        covariates : data frame, dict or None, default=None
            If the model has any, their values in the rows to come: one for all steps, or one for each.
            A frame with stamps goes by those. One that is left out or NaN is forecast from its own past,
            and the intervals widen for that.

        Returns
        -------
        forecast : named tuple
            `mean`, `low` and `high` of shape (steps, n_features_in_). For a data frame they are frames with
            the future stamps, in the spelling and type of its own. A category has its likeliest level in
            `mean`, and no interval.

        Examples
        --------
        >>> import nlfa, numpy as np
        >>> wave = np.sin(np.arange(300) * np.pi / 10)
        >>> X = np.outer(wave, [1, 2, 3]) + np.random.default_rng(0).normal(0, 0.1, (300, 3))
        >>> model = nlfa.NonlinearFactorAnalysis(time=True, random_state=0).fit(X)
        >>> model.forecast(X, 6).mean[-1].round().tolist()
        [1.0, 2.0, 3.0]
        """
        check_is_fitted(self)
        if not self._in_time_ or not self._timing_:
            raise ValueError(
                "A forecast needs a model that was fitted with time=True, or a column of stamps."
            )
        inputs.require(
            "steps",
            steps,
            inputs.is_count(steps, 1) and steps <= MOST_STEPS,
            f"a whole number from 1 to {MOST_STEPS:,}",
        )
        inputs.require_share("level", level)
        table = self._read(past)
        if table.timeline and len(table.timeline.runs) > 1:
            raise ValueError(
                f"past holds {len(table.timeline.runs):,} series. Give the rows of one at a time."
            )
        own = np.array([column.known and not (column.hidden or column.shared) for column in table.columns])
        if covariates is None and own.any():
            raise ValueError("The model has covariates. Give their future values, or NaN, as `covariates`.")
        assert table.timeline
        covariates = self._timing_.future_rows(covariates, table.timeline, int(steps), self.time_format)
        shape = int(steps), len(table.columns)
        future = np.full(shape, np.nan) if covariates is None else self._given(covariates, int(steps))
        future = np.where(self._schema_.is_known & ~own, table.codes[table.timeline.order[-1]], future)
        self._warn_of_wild_cells(table)
        predictor: Any = self._suited(table)._in_time_.forecasts  # type: ignore[union-attr]
        rows = Rows(predictor.schema.standardise(np.asarray(table.codes, float)), table.timeline)
        with working(self.n_jobs) as engine:
            fills = replace(predictor.beyond(table.codes), model=predictor.model.after(rows)).fills(
                engine, future
            )
        found = np.where(self._schema_.is_known, future, fills.interval(float(level)))
        low, mean, high = table.arranged.ahead(found) if table.arranged else found
        return Forecast(*(self._timing_.ahead(table, codes) for codes in (mean, low, high)))

    def score_samples(self, X: Any) -> Floats:
        """The approximate log density of each row's observed cells. Higher is more normal.

        With `time`, it is the density given the rows before it.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        scores : ndarray of shape (rows,)

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.score_samples(X).shape
        (150,)
        """
        return self._apply(NonlinearFactorAnalysis._scores, X)[0]

    def score(self, X: Any, y: None = None) -> float:
        """The mean of `score_samples`.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)
        y : None
            Ignored.

        Returns
        -------
        score : float

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.score(X) > model.score(X + 1)
        True
        """
        mean: Any = self.score_samples(X).mean()
        return float(mean.compute() if dask.is_lazy(X) else mean)

    def surprise(self, X: Any) -> Floats:
        """How unusual each row is. Unlike a density, this compares across rows with different holes.

        Its scale was measured on the training rows. With `time`, a row is judged by what its past predicts.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        surprise : ndarray of shape (rows,)
            About standard normal for ordinary rows, and NaN for a blank row. `contributions` says why.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> (model.surprise([[5.1, 3.5, 1.4, 0.2], [5.1, 3.5, 1.4, 2.4]]) > 3).tolist()
        [False, True]
        """
        return self._apply(NonlinearFactorAnalysis._normal_scores, X)[0]

    def sample(self, n_samples: int = 1, random_state: Any = None, *, covariates: Any = None) -> Any:
        """New rows from the model, noise included. With `time`, they are consecutive steps of one new series.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState, Generator or None, default=None
        covariates : data frame, dict or None, default=None
            Their values by name: one for all rows, or one for each. Those that are left out are drawn from
            a distribution that was fitted to them, and never from a training row.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features_in_)
            A pandas frame if there are categories.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.sample(3, random_state=0).shape
        (3, 4)
        """
        check_is_fitted(self)
        inputs.require_count("n_samples", n_samples, 0)
        inputs.require_memory(8 * n_samples * self.n_features_in_, f"{n_samples:,} rows")
        given = np.full((n_samples, len(self._schema_.columns)), np.nan)
        given = given if covariates is None else self._given(covariates, n_samples)
        answers, rng = self._models()[0], inputs.generator(random_state)
        for rows in answers.chunks(n_samples) if n_samples else ():
            given[rows] = answers.sample(given[rows], rng)
        return self._decoded(sampled(self._schema_.columns, given))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The factors' names: `factor_1` and so on, or those that `pattern` or `name_factors` gave.

        Parameters
        ----------
        input_features : array of str or None, default=None
            Only checked against the names in `fit`.

        Returns
        -------
        names : ndarray of shape (n_components_,)

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.get_feature_names_out().tolist()
        ['factor_1', 'factor_2']
        """
        check_is_fitted(self)
        if input_features is not None:
            input_features = [name for name in input_features if name not in self._reserved()]
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # only checks them
        return np.array(self._factor_labels(), dtype=object)

    def _settling_rows(self, n_columns: int) -> int:
        return settling_rows(n_columns)

    def _learn(self, engine: Engine, progress: Progress, table: Any, X: Any) -> list[Warning]:
        timeline = self._timing_ and self._timing_.timeline(X, self.time_format)  # before the search
        with self._names_carried_over():
            sample = self._train(engine, progress, table, X, brief=bool(timeline))
        self._in_time_, self._tail_, rows = None, None, Rows(sample.z)
        self._habits_ = Habits.of(sample.schema, sample.codes)
        if self._timing_ and timeline:
            log, rng = (
                TrainingSeries(sample.schema, table.codes, timeline, self._timing_.clock),
                inputs.generator(self.random_state),
            )
            if rests_on_network(engine, log, self._result_.model.inverter):
                self._train(engine, progress, table, X, brief=False)
            network = self._result_.model.inverter if self.n_components_ else None
            self._in_time_ = fitting.fit(engine, log, lambda _: network, True, rng, progress)
            if log.ordered:
                self._discount_rows(table.codes, timeline)
                rows = log.latest(FILTERED_ROWS)
        self._tail_ = self._surprise().measured(engine, rows)
        return self._warnings()

    def _continue(self, engine: Engine, progress: Progress, table: CodedTable) -> list[Warning]:
        self._adopt(continued(engine, self._result_, table.codes))
        known, found = self.notes_, self._warnings()
        self.notes_ = list(map(str, found))
        return [warning for warning in found if str(warning) not in known]

    def _models(self) -> tuple[FactorAnswers, Predictor, Judge]:
        """Those in time where the rows' order matters, and else the network alone."""
        table = self._result_.model
        if self._in_time_ and self._in_time_.ordered:
            ensemble: Any = self._in_time_.gaps.model
            return FactorAnswers(table, ensemble), self._in_time_.gaps, ensemble
        network, net = SingleNetwork.of(table), table.net
        detector = Detector(replace(table.inverter, net=net.without_strays()), noise_variance(net))
        return FactorAnswers(table, network), Predictor.of(table.schema, network), detector

    def _dynamics(self) -> tuple[DynamicModel, ...]:
        model = self._models()[1].model
        return model.members if isinstance(model, SeriesEnsemble) else ()

    def _network(self) -> Network:
        return self._result_.model.net

    def _factors(self, table: CodedTable, covariance: bool) -> tuple[Floats, ...]:
        self._warn_of_wild_cells(table)
        answers = self._models()[0]
        return self._answers(partial(answers.factors, covariance=covariance), table, answers.chunks)

    def _denoised(self, table: CodedTable, removed: np.ndarray) -> tuple[Floats]:
        answers, model = self._models()[0], self._result_.model

        def clean(engine: Engine, codes: Floats, timeline: Any) -> tuple[Floats]:
            factors = answers.factors(engine, codes, timeline, False, within=True)[0]
            return (model.denoised(codes, factors, removed),)

        self._warn_of_wild_cells(table)
        return self._answers(clean, table, answers.chunks)

    def _imputed(self, table: CodedTable, return_std: bool) -> tuple[Any, ...]:
        def answer(fills: Fills, _: Any) -> list[Floats]:
            return [fills.best(), fills.spreads] if return_std else [fills.best()]

        found, own = self._completed(table, self._models()[1], answer, 1 + return_std), table.recorded
        if not return_std:
            return (own.filled(table.restored(found)[0]),)
        best, std = found[0], np.where(table.holes, found[1], 0)
        if table.arranged:
            low, best, high = table.restored(np.array([best - std, best, best + std]), 1.0)
            std = (high - low) / 2
        return own.filled(best), own.like(
            np.where(own.holes & ~np.isnan(best), std, np.where(own.holes, np.nan, 0))
        )

    def _scores(self, table: CodedTable) -> tuple[Floats, ...]:
        answers = self._models()[0]
        return self._answers(answers.scores, table, answers.chunks)

    def _surprise(self) -> Surprise:
        """Without a measured tail, it is the one that the model's noise implies."""
        own = replace(Tail.gaussian(), dof=self._network().dof or Tail.gaussian().dof)
        return Surprise(self._schema_, self._models()[2], self._tail_ or own, self._habits_)

    def _measured_on(self, X: Any) -> Self:
        """Or, if it has no measured tail, a copy with that of these rows."""
        if self._tail_:
            return self
        result, table = copy.copy(self), self._read(X)
        with working(self.n_jobs) as engine:
            rows = Rows(self._schema_.standardise(np.asarray(table.codes[:], float)), table.timeline)
            result._tail_ = self._surprise().measured(engine, rows)
        return result

    def _normal_scores(self, table: CodedTable) -> tuple[Floats]:
        log_chances, shown = self._log_chances(table)
        return (np.where(shown, -ndtri_exp(np.minimum(log_chances, LEAST_SURPRISE)), np.nan),)

    def _decoded(self, codes: Floats) -> Any:
        rows = frames.decoded(self._schema_.columns, codes)
        if isinstance(rows, pd.DataFrame):
            rows.columns = getattr(self, "feature_names_in_", self._labels_)
        return rows

    def _sections(self) -> Tree:
        own = {
            "tail": self._tail_ and write_tail(self._tail_),
            "dynamics": self._in_time_ and write_dynamics(self._in_time_),
        }
        return (
            write_factor_model(self._result_)
            | write_factor_names(self._factor_names_)
            | own
            | super()._sections()
        )

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        self._result_ = read_factor_model(root, self._schema_, self.wild_cells_, self.rotation)
        self._factor_names_ = read_factor_names(root, self._result_.model.net.n_factors)
        self._tail_ = read_tail(root.section("tail")) if "tail" in root else None
        self._in_time_ = read_dynamics(root.section("dynamics"), self._schema_) if self._timing_ else None
