"""`NonlinearFactorAnalysis`: scikit-learn's contract around the model."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nlfa import messages
from nlfa.dynamics import training
from nlfa.dynamics.answers import SeriesModel
from nlfa.dynamics.model import DynamicModel
from nlfa.estimators import dask, inputs, streams
from nlfa.estimators.blame import BlamingEstimator
from nlfa.estimators.progress import Progress
from nlfa.estimators.reporting import ReportingEstimator
from nlfa.estimators.threads import working
from nlfa.inference.cells import noise_variance
from nlfa.inference.rows import chunks
from nlfa.inference.surprise import Detector
from nlfa.learning.kinds import GAUSSIAN
from nlfa.learning.optimiser import FitSettings, Sweep
from nlfa.learning.search.driver import Options
from nlfa.messages import FitWarning, about_columns
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring.blame import Surprise
from nlfa.monitoring.tail import Tail
from nlfa.persistence.container import Tree
from nlfa.persistence.dynamics import read_dynamics, write_dynamics
from nlfa.persistence.factor_model import (
    read_factor_model,
    read_factor_names,
    write_factor_model,
    write_factor_names,
)
from nlfa.persistence.section import Section
from nlfa.psychometrics.rotations import ROTATIONS
from nlfa.table import frames
from nlfa.table.frames import CodedTable
from nlfa.table.model import TableModel
from nlfa.table.sources import Parts, Whole
from nlfa.table.training import FitResult, Recipe, continued, settling_rows, train

NOISE_FREE = 0.01  # of a column's standard deviation
LEAST_SURPRISE = -1e-9  # a log chance; keeps a row that lies exactly on the model finite
MOST_STEPS = 10_000  # of a forecast; each takes some milliseconds
WEAK_SHARE = 0.01  # a factor is weak if it explains less of the variance than this,
WEAK_DOUBT = 0.5  # or if a typical row leaves more than this share of its prior variance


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
    TransformerMixin, ReportingEstimator, BlamingEstimator, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """Explains a table, holes and all, by a few hidden factors that act through a small neural network.

    A data frame may hold categories, and text with few levels. Where an attribute has one number for each
    column, a category's is that of the 0/1 indicator of its commonest level. With `covariates`, loadings and
    shares of variance are those of the columns once adjusted for them, and a covariate's own are NaN.

    Parameters
    ----------
    n_components : "auto" or int, default="auto"
        The number of factors. With "auto" the cost decides.
    kinds : str or dict, default="auto"
        How each column is recorded: "gaussian", "real", "ordinal", "count" or "category". "auto" infers it,
        also for the columns that a dict leaves out. "gaussian" for all is the paper's plain model.
    covariates : list of str or None, default=None
        Columns of X, numeric or categorical, that are known causes. The factors are what they leave.
        They may have holes. Without names, give their positions.
    noise : {"auto", "gaussian", "student"}, default="auto"
        With "student" each row has a noise level of its own, so noisy rows count for less.
        With "auto" the cost decides, except in the plain model.
    prior : {"auto", "gaussian", "mixture", "independent"}, default="auto"
        The factors' distribution: one Gaussian, clusters, or a separate non-Gaussian one for each factor.
        With "auto" the cost decides between the first two, except in the plain model.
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
    communalities_, curvature_, reliability_ : Series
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
    _saved_attributes = tuple(
        [
            "n_components",
            "n_hidden",
            "components",
            "explained_variance_ratio",
            "weak_factors",
            "mean",
            "scale",
            "noise_std",
            "signal_share",
            "cost",
            "linear_cost",
            "converged",
            "n_iter",
            "history",
            "wild_cells",
            "notes",
        ]
    )
    _series_: SeriesModel | None = None  # None without `time`
    _early_rows_: Floats | None  # a stream's codes, for as long as they are too few to settle the structure

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        kinds: Any = "auto",
        covariates: Any = None,
        noise: str = "auto",
        prior: str = "auto",
        rotation: str | None = None,
        max_iter: int = 2000,
        tol: float = 1e-4,
        time: bool | str | None = None,
        series: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.kinds = kinds
        self.covariates = covariates
        self.noise = noise
        self.prior = prior
        self.rotation = rotation
        self.max_iter = max_iter
        self.tol = tol
        self.time = time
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
        with self._fitting() as (engine, progress):
            table: Any = self._open(X, least_rows=2)
            timeline = self._timing_ and self._timing_.timeline(X)
            self._adopt(self._train(engine, progress, table))
            self._early_rows_ = self._series_ = self._factor_names_ = None
            if self._timing_ and timeline:
                log = training.Log(self._schema_, table.codes, timeline, self._timing_.clock)
                rng, inverter = inputs.generator(self.random_state), self._result_.model.inverter
                self._series_ = training.forecaster(engine, log, inverter, rng, progress)
                if self._dynamics():
                    self._discount_rows(table.codes, timeline)
        self._note(self._warnings())
        return self

    @available_if(lambda self: not self.time and not self._timing_)
    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from the next rows of a stream, in constant memory. Carries on from `fit` or a saved model.

        A new stream's first 4,000 rows are kept, and the model is found afresh whenever they have doubled,
        so the number of factors can change until then. After that only the weights adapt.
        A model with `time` has no `partial_fit`.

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
        streams.require_memory(X)
        started = self.__sklearn_is_fitted__()
        with self._fitting() as (engine, progress):
            table: Any = self._read(X) if started else self._open(X, least_rows=2)
            early = self._early_rows_ if started else table.codes[:0]
            settling = settling_rows(sum(column.width for column in table.columns))
            rows, early = streams.Step.of(early, table.codes, settling)
            if rows is not None:
                with self._names_carried_over():
                    self._adopt(self._train(engine, progress, Whole(table.columns, rows)))
            else:
                self._adopt(continued(engine, self._result_, table.codes))
            self._early_rows_ = early
        self._note(self._warnings(), known=self.notes_ if started else [])
        if self._early_rows_ is None:
            messages.warn(about_columns(moved=self._moved(table.codes)))
        return self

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
        if self._series_ and self._dynamics() and self.n_components_:
            table, (means, covariances) = self._in_time(self._series_.factors, X)
            self._warn_of_wild_cells(table)
            axes = self._result_.model.axes
            cov = axes.turn.T @ covariances @ axes.turn
            return Posterior(axes.outward(means), np.sqrt(cov.diagonal(0, 1, 2)), cov if covariance else None)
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
        if self._series_ and self._dynamics():
            table, fills = self._in_time(self._series_.fills, X)
            self._warn_of_wild_cells(table)
            std = np.where(table.holes, fills.std[:, self._schema_.firsts], 0)
            results = table.filled(np.where(table.holes, fills.best(), table.codes)), table.like(std)
        else:
            results = self._apply_like(NonlinearFactorAnalysis._imputed, X, return_std)
        if self._timing_:
            results = tuple(self._timing_.with_keys(result, X) for result in results)
        return results if return_std else results[0]

    def forecast(self, past: Any, steps: int, level: float = 0.9, *, covariates: Any = None) -> Forecast:
        """The rows that follow `past`, with intervals. The model must have been fitted with `time`.

        Parameters
        ----------
        past : array or data frame of shape (rows, columns)
            Any stretch of one series, holes and all. Without stamps it is taken to begin where the training
            rows did, which places it in each cycle.
        steps : int
            How many rows to forecast.
        level : float, default=0.9
            The probability that a number lies between `low` and `high`.
        covariates : data frame, dict or None, default=None
            If the model has any, their values in the rows to come: one for all steps, or one for each.
            One that is left out or NaN is forecast from its own past, and the intervals widen for that.

        Returns
        -------
        forecast : named tuple
            `mean`, `low` and `high` of shape (steps, n_features_in_). For a data frame they are frames with
            the future stamps. A category has its likeliest level in `mean`, and no interval.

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
        if not self._series_ or not self._timing_:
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
        table, timeline = self._read_in_time(past)
        if len(timeline.runs) > 1:
            raise ValueError(f"past holds {len(timeline.runs):,} series. Give the rows of one at a time.")
        if covariates is None and self._schema_.is_known.any():
            raise ValueError("The model has covariates. Give their future values, or NaN, as `covariates`.")
        shape = int(steps), self.n_features_in_
        future = np.full(shape, np.nan) if covariates is None else self._given(covariates, int(steps))
        self._warn_of_wild_cells(table)
        with working(self.n_jobs) as engine:
            found = self._series_.forecast(engine, table.codes, timeline, future, float(level))
        return Forecast(*(self._timing_.ahead(table, timeline, codes) for codes in found))

    def score_samples(self, X: Any) -> Floats:
        """The approximate log density of each row's observed cells. Higher is more normal.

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

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        surprise : ndarray of shape (rows,)
            About standard normal if the model holds, and NaN for a blank row. `contributions` says why.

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
        """New rows from the model, noise included.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState, Generator or None, default=None
        covariates : data frame, dict or None, default=None
            Their values by name: one for all rows, or one for each. Those that are left out are drawn from
            the training rows.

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
        given = None if covariates is None else self._given(covariates, n_samples)
        return self._decoded(self._result_.model.sample(n_samples, inputs.generator(random_state), given))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The factors' names: `factor_1` and so on, or those that `name_factors` gave.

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
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # only checks them
        return np.array(self._factor_labels(), dtype=object)

    def _train(self, engine: Engine, progress: Progress, table: Parts) -> FitResult:
        count = inputs.factor_count(self.n_components, table.columns)
        inputs.require_count("max_iter", self.max_iter, 1)
        inputs.require(
            "tol", self.tol, isinstance(self.tol, numbers.Real) and float(self.tol) >= 0, "0 or more"
        )
        inputs.require_option("noise", self.noise, "auto", "gaussian", "student")
        inputs.require_option("prior", self.prior, "auto", "gaussian", "mixture", "independent")
        inputs.require_option("rotation", self.rotation, None, *ROTATIONS)
        if self.rotation and self.prior == "independent":
            raise ValueError(
                f"rotation={self.rotation!r} would mix the sources that prior='independent' separates."
            )

        def show(sweep: Sweep) -> None:
            progress(f"Learning: phase {sweep.phase}, {sweep.n_components} factors, cost {sweep.cost:.3f}")

        seed = int(inputs.generator(self.random_state).integers(2**63))
        plain = isinstance(self.kinds, str) and self.kinds == GAUSSIAN  # the paper's model, with no additions
        noise, prior = (GAUSSIAN if plain and own == "auto" else own for own in (self.noise, self.prior))
        recipe = Recipe(Options(count, noise, prior), self._asked_kinds(), self.rotation, seed)
        context = FitSettings(engine, self.tol, self.max_iter, count or 0, show)
        return train(context, table, recipe, partial(progress, "Refining on all rows"))

    def _adopt(self, result: FitResult) -> None:
        """Sets the fitted attributes."""
        model, net, scaling = result.model, result.model.net, result.model.schema.scaling
        firsts = model.schema.firsts
        source, unknown = scaling.source[firsts], np.full(net.U, np.nan)
        noise, signal = model.variances()
        self._result_ = result
        self._schema_ = model.schema
        self.n_components_ = net.n_factors
        self.n_hidden_ = len(net.B)
        self.mean_ = scaling.centre[firsts]
        self.scale_ = scaling.restore_std(np.ones(net.D + net.U))[firsts]
        self.noise_std_ = scaling.restore_std(np.append(np.sqrt(noise), unknown))[firsts]
        self.signal_share_ = np.where(source >= 0, np.append(signal, unknown)[np.maximum(source, 0)], np.nan)
        loadings = np.hstack([model.axes.loadings, np.tile(unknown, (net.n_factors, 1))])
        self.components_ = scaling.scale[firsts] * loadings[:, np.maximum(source, 0)]
        self.explained_variance_ratio_ = model.axes.strengths * signal.mean()
        self.weak_factors_ = (self.explained_variance_ratio_ < WEAK_SHARE) | (model.doubts() > WEAK_DOUBT)
        self.history_ = {**result.history, "cost": result.in_units(result.history["cost"])}
        self.cost_ = float(self.history_["cost"][-1])
        self.linear_cost_ = self.cost_ + float(result.shown * result.advantage)
        self.n_iter_ = len(self.history_["cost"])
        self.converged_ = not result.stopped
        self.wild_cells_ = result.wild

    def _warnings(self) -> list[Warning]:
        result, schema, names = self._result_, self._schema_, self._names()
        exact = (noise_variance(result.model.net) < NOISE_FREE**2) & ~schema.is_indicator[: schema.D]
        found = [*schema.warnings(names), *map(FitWarning, result.ceilings)]
        found += self._about_wild_cells(result.wild, len(result.wild), in_fit=True)
        found += about_columns(noise_free=[names[j] for j in schema.model_owners[: schema.D][exact]])
        if self.n_components_ == 0:
            found.append(FitWarning("No factors were found: the columns look like independent noise."))
        if self.n_components_ > result.model.net.D:
            many = (
                f"{self.n_components_} factors are more than the {result.model.net.D} columns can tell apart"
            )
            found.append(FitWarning(f"{many}; ask for fewer."))
        if self._series_ and not self._dynamics():
            found.append(FitWarning(training.UNORDERED))
        if result.stopped:
            found.append(ConvergenceWarning(f"The fit did not converge: {result.stopped}."))
        return found

    def _dynamics(self) -> tuple[DynamicModel, ...]:
        return self._series_.ensemble.members if self._series_ and self._series_.ordered else ()

    def _inferred(self, method: Callable[..., tuple], codes: Floats, **options: bool) -> tuple[Any, ...]:
        model = self._result_.model
        return self._stacked(partial(method, model, **options), codes, chunks(model.net, len(codes)))

    def _factors(self, table: CodedTable, covariance: bool) -> tuple[Floats, ...]:
        self._warn_of_wild_cells(table)
        return self._inferred(TableModel.factors, table.codes, covariance=covariance)

    def _imputed(self, table: CodedTable, return_std: bool) -> tuple[Any, ...]:
        self._warn_of_wild_cells(table)
        filled, *std = self._inferred(TableModel.impute, table.codes, return_std=return_std)
        return table.filled(filled), *map(table.like, std)

    def _scores(self, table: CodedTable) -> tuple[Floats, ...]:
        return self._inferred(TableModel.scores, table.codes)

    def _surprise(self) -> Surprise:
        model = self._result_.model
        detector = Detector(
            replace(model.inverter, net=model.net.without_strays()), noise_variance(model.net)
        )
        return Surprise(model.schema, detector, Tail.gaussian())

    def _normal_scores(self, table: CodedTable) -> tuple[Floats]:
        log_chances, shown = self._judged(table, Surprise.scores)
        return (np.where(shown, -ndtri_exp(np.minimum(log_chances, LEAST_SURPRISE)), np.nan),)

    def _decoded(self, codes: Floats) -> Any:
        rows = frames.decoded(self._schema_.columns, codes)
        if isinstance(rows, pd.DataFrame):
            rows.columns = getattr(self, "feature_names_in_", self._labels_)
        return rows

    def _sections(self) -> Tree:
        dynamics = self._series_ and write_dynamics(self._series_)
        return (
            write_factor_model(self._result_)
            | write_factor_names(self._factor_names_)
            | {"early_rows": self._early_rows_, "dynamics": dynamics}
        )

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        self._result_ = read_factor_model(root, self._schema_, self.wild_cells_, self.rotation)
        self._factor_names_ = read_factor_names(root, self._result_.model.net.n_factors)
        self._series_ = read_dynamics(root.section("dynamics"), self._schema_) if self._timing_ else None
        self._early_rows_ = (
            root.array("early_rows", None, self.n_features_in_) if "early_rows" in root else None
        )
