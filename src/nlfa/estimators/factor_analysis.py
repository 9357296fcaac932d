"""`NonlinearFactorAnalysis`: scikit-learn's contract around the model."""

import functools
import numbers
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from nlfa.estimators import dask, inputs, notes
from nlfa.estimators.progress import Progress
from nlfa.estimators.saving import Saveable
from nlfa.estimators.threads import working
from nlfa.learning.optimiser import Sweep
from nlfa.learning.search.driver import Options
from nlfa.learning.search.settings import SETTINGS
from nlfa.model.packed import Floats
from nlfa.table.model import Posterior, TableModel
from nlfa.table.sources import Whole
from nlfa.table.training import FitResult, Recipe, continued, settling_rows, train

WEAK_SHARE = 0.01  # a factor is weak if it explains less of the variance than this,
WEAK_DOUBT = 0.5  # or if a typical row leaves more than this share of its prior variance


class NonlinearFactorAnalysis(Saveable, TransformerMixin, BaseEstimator):
    """Explains a table, holes and all, by a few hidden factors that act through a small neural network.

    Parameters
    ----------
    n_components : "auto" or int, default="auto"
        The number of factors. With "auto" the cost decides.
    noise : {"gaussian", "student"}, default="gaussian"
        With "student" each row has a noise level of its own, so noisy rows count for less.
    prior : {"gaussian", "mixture", "independent"}, default="gaussian"
        The factors' distribution: one Gaussian, clusters, or a separate non-Gaussian one for each factor.
    rotation : {None, "varimax"}, default=None
        "varimax" turns the factors so that each moves few columns. Predictions do not change.
    max_iter : int, default=2000
        The most sweeps in the run that is kept, over all its phases.
    tol : float, default=1e-4
        Learning stops when the cost falls by less than this many nats per observed cell per sweep.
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
    components_ : ndarray of shape (n_components_, n_features_in_)
        The average change of each column for one standard deviation of each factor. Factors have unit
        variance, the strongest comes first, and each one's largest standardised loading is positive.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each factor's share of the standardised columns' variance.
    weak_factors_ : ndarray of bool of shape (n_components_,)
        True where a factor explains under 1% of the variance, or a row tells under half of its variance.
    noise_std_, signal_share_, mean_, scale_ : ndarray of shape (n_features_in_,)
        Each column's noise, the share of its variance that is not noise, its mean and its standard deviation.
    cost_, linear_cost_ : float
        Minus the evidence bound in nats per row, for this model and for the linear one. Lower is better.
    converged_ : bool
    n_iter_ : int
    history_ : dict of ndarray of shape (n_iter_,)
        `phase`, `cost`, `n_components`, `n_hidden` and `first_layer_share` after each sweep.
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

    _trained_: FitResult
    _early_rows_: Floats | None  # a stream's rows, for as long as they are too few to settle the structure

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        noise: str = "gaussian",
        prior: str = "gaussian",
        rotation: str | None = None,
        max_iter: int = 2000,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.prior = prior
        self.rotation = rotation
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained_")

    @property
    def _fitted(self) -> TableModel:
        return self._trained_.fitted

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the model from X, of shape (rows, columns), in which NaN marks a hole.

        X may be an array, a data frame, a memory-mapped array, or a Dask array or data frame.
        """
        recipe, lazy = self._recipe(), dask.is_lazy(X)
        with inputs.all_or_nothing(self):
            values = inputs.numeric_table(self, dask.stand_in(X) if lazy else X, reset=True, least_rows=2)
            self._early_rows_ = None
            self._adopt(self._train(recipe, dask.Partitions(X) if lazy else values))
        self._warn(self.notes_)
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from the next rows of a stream, in constant memory. Carries on from `fit` or a saved model.

        A new stream's first 4,000 rows are kept, and the model is found afresh whenever they have doubled,
        so the number of factors can change until then. After that only the weights adapt.
        """
        recipe, started = self._recipe(), self.__sklearn_is_fitted__()
        if dask.is_lazy(X):
            raise ValueError("partial_fit takes rows that are in memory. Give a Dask collection to fit.")
        before = self.notes_ if started else []
        with inputs.all_or_nothing(self):
            values = inputs.numeric_table(self, X, reset=not started, least_rows=1 if started else 2)
            early = self._early_rows_ if started else values[:0]
            rows = values if early is None or not len(early) else np.vstack([early, values])
            enough = settling_rows(values.shape[1])
            if early is not None and (
                len(rows) >= enough or len(rows).bit_length() > len(early).bit_length()
            ):
                self._adopt(self._train(recipe, rows))
            else:
                with working(self.n_jobs) as engine:
                    self._adopt(continued(engine, self._trained_, values))
            self._early_rows_ = None if early is None or len(rows) >= enough else np.array(rows, float)
        self._warn([note for note in self.notes_ if note not in before])
        if self._early_rows_ is None and (
            moved := notes.moved(self._fitted.scaling, values, inputs.column_names(self))
        ):
            warnings.warn(moved, stacklevel=2)
        return self

    def transform(self, X: Any) -> Floats:
        """Each row's factors: their posterior means, of shape (rows, n_components_)."""
        return self._apply(TableModel.factors, X)[0]

    def posterior(self, X: Any, covariance: bool = False) -> Posterior:
        """Each row's factors with error bars: a record of `mean`, `std` and, on request, `cov`."""
        return Posterior(*self._apply(TableModel.factors, X, covariance=covariance))

    def inverse_transform(self, X: Any) -> Floats:
        """The noise-free rows that the factors X, of shape (rows, n_components_), cause."""
        check_is_fitted(self)
        factors = check_array(X, dtype=float, ensure_min_features=0)
        if factors.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {factors.shape[1]} columns, but the model has {self.n_components_} factors."
            )
        with working(self.n_jobs) as engine:
            return self._fitted.by_chunks(engine, self._fitted.rows_at, factors)[0]

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """X with its holes filled and, on request, each cell's standard deviation (0 where observed).

        A data frame comes back as a data frame.
        """
        results = [
            inputs.like(X, result) for result in self._apply(TableModel.impute, X, return_std=return_std)
        ]
        return tuple(results) if return_std else results[0]

    def score_samples(self, X: Any) -> Floats:
        """The approximate log density of each row's observed cells. Higher is more normal."""
        return self._apply(TableModel.scores, X)[0]

    def score(self, X: Any, y: None = None) -> float:
        """The mean of `score_samples`."""
        mean: Any = self.score_samples(X).mean()
        return float(mean.compute() if dask.is_lazy(X) else mean)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """New rows from the model, noise included, of shape (n_samples, n_features_in_)."""
        check_is_fitted(self)
        inputs.require("n_samples", n_samples, inputs.is_count(n_samples, 0), "a whole number, 0 or more")
        inputs.require_memory(8 * n_samples * self.n_features_in_, f"{n_samples:,} rows")
        return self._fitted.sample(n_samples, inputs.generator(random_state))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`factor_1`, `factor_2` and so on."""
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # only checks them
        return np.array([f"factor_{k + 1}" for k in range(self.n_components_)], dtype=object)

    def _recipe(self) -> Recipe:
        count = (
            None if isinstance(self.n_components, str) and self.n_components == "auto" else self.n_components
        )
        valid = count is None and self.n_components is not None
        valid = valid or (inputs.is_count(count, 1) and count <= SETTINGS.most_factors)  # type: ignore[operator]
        inputs.require(
            "n_components",
            self.n_components,
            valid,
            f"'auto' or a whole number from 1 to {SETTINGS.most_factors}",
        )
        inputs.require(
            "max_iter", self.max_iter, inputs.is_count(self.max_iter, 1), "a whole number, 1 or more"
        )
        inputs.require(
            "tol", self.tol, isinstance(self.tol, numbers.Real) and float(self.tol) >= 0, "0 or more"
        )
        inputs.require_option("noise", self.noise, "gaussian", "student")
        inputs.require_option("prior", self.prior, "gaussian", "mixture", "independent")
        inputs.require_option("rotation", self.rotation, None, "varimax")
        if self.rotation and self.prior == "independent":
            raise ValueError("rotation='varimax' would mix the sources that prior='independent' separates.")
        options = Options(count and int(count), self.noise == "student", self.prior)  # type: ignore[arg-type]
        seed = int(inputs.generator(self.random_state).integers(2**63))
        return Recipe(options, self.rotation, self.tol, self.max_iter, seed)

    def _train(self, recipe: Recipe, table: Floats | dask.Partitions) -> FitResult:
        with working(self.n_jobs) as engine, Progress(self.verbose) as progress:

            def on_sweep(record: Sweep) -> None:
                progress(
                    f"Learning: phase {record.phase}, {record.n_components} factors, cost {record.cost:.3f}"
                )

            def on_rows(share: float) -> None:
                progress(f"Refining on all rows: {share:.0%}")

            if isinstance(table, dask.Partitions):
                progress("Finding the structure on a worker")
                return train(table, recipe, lambda _: None, on_rows)
            return train(Whole(engine, table), recipe, on_sweep, on_rows)

    def _apply(self, method: Callable[..., tuple[Floats, ...]], X: Any, **arguments: bool) -> tuple[Any, ...]:
        check_is_fitted(self)
        answer = functools.partial(self._fitted.answer, functools.partial(method, **arguments))
        if dask.is_lazy(X):
            inputs.numeric_table(self, dask.stand_in(X), reset=False)
            names = (
                self.get_feature_names_out() if method is TableModel.factors else getattr(X, "columns", ())
            )
            return dask.answers(answer, X, list(names))
        values = inputs.numeric_table(self, X, reset=False)
        if method is not TableModel.scores:  # a wild cell is what a score is meant to show
            inputs.warn_of_wild_cells(self, self._fitted.scaling, values)
        with working(self.n_jobs) as engine, Progress(self.verbose, patience=1.0) as progress:
            return answer(engine, values, lambda share: progress(f"Inferring rows: {share:.0%}"))

    def _adopt(self, trained: FitResult) -> None:
        self._trained_, fitted = trained, trained.fitted
        scaling, net, noise = fitted.scaling, fitted.net, fitted.noise_variance()
        self.n_components_, self.n_hidden_ = net.n_factors, len(net.B)
        self.mean_, self.scale_ = scaling.centre.copy(), scaling.restore_std(np.ones(net.D))
        self.noise_std_ = scaling.restore_std(np.sqrt(noise))
        signal = np.clip(1 - noise, 0, 1) * (net.n_factors > 0)
        self.signal_share_ = np.where(scaling.source >= 0, signal[np.maximum(scaling.source, 0)], np.nan)
        self.components_ = scaling.scale * fitted.axes.loadings[:, np.maximum(scaling.source, 0)]
        self.explained_variance_ratio_ = fitted.axes.strengths * signal.mean()
        self.weak_factors_ = (self.explained_variance_ratio_ < WEAK_SHARE) | (fitted.doubts() > WEAK_DOUBT)
        self.history_ = {**trained.history, "cost": trained.in_units(trained.history["cost"])}
        self.cost_ = float(self.history_["cost"][-1])
        self.linear_cost_ = self.cost_ + float(trained.shown * trained.advantage)
        self.n_iter_, self.converged_ = len(self.history_["cost"]), not trained.stopped
        self.wild_cells_, self.notes_ = trained.wild, notes.of(trained, inputs.column_names(self))

    def _warn(self, messages: list[str]) -> None:
        for message in messages:
            kind = ConvergenceWarning if message.startswith(notes.UNCONVERGED) else UserWarning
            warnings.warn(message, kind, stacklevel=3)
