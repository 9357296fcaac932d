"""The attributes and methods by which a factor model goes into a paper."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nlfa import messages
from nlfa.estimators import dask, inputs, keys
from nlfa.estimators.base import TableEstimator
from nlfa.estimators.progress import Progress
from nlfa.estimators.summary import summarise
from nlfa.estimators.threads import working
from nlfa.learning import weighing
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search.driver import Options
from nlfa.learning.search.settings import SETTINGS
from nlfa.messages import FitWarning, listed
from nlfa.model.packed import Floats
from nlfa.psychometrics.errors import rows_per_independent_row
from nlfa.psychometrics.rotations import matched
from nlfa.table import counting
from nlfa.table.clock import Timeline
from nlfa.table.description import Description
from nlfa.table.sources import Parts, Whole, blocks
from nlfa.table.training import FitResult, Recipe

SAME_FACTOR = 0.5**0.5  # the congruence above which no factor at right angles to it could match as well


class ReportingEstimator(TableEstimator):
    _result_: FitResult
    _factor_names_: tuple[str, ...] | None = None  # None until `name_factors`
    _cached: Description | None = None
    n_components_: int
    components_: Floats
    weak_factors_: np.ndarray
    max_iter: int
    tol: float
    random_state: Any

    @property
    def loadings_(self) -> pd.DataFrame:
        """Standardised loadings, columns x factors. Under an oblique rotation this is the pattern matrix.

        A rating's are those of the continuous response behind it, as with polychoric correlations, and a
        count's are those of its log. In a nonlinear model they give the best line through each curve.
        A column that was set aside has NaN.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris(as_frame=True).data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> bool(model.loadings_.loc["petal length (cm)", "factor_1"] > 0.9)
        True
        """
        return pd.DataFrame(self._described("loadings"), self._column_labels(), self._factor_labels())

    @property
    def loadings_std_error_(self) -> pd.DataFrame:
        """The standard errors of `loadings_`, which include the doubt about the factors' axes.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> (model.loadings_ - 1.96 * model.loadings_std_error_).shape
        (4, 2)
        """
        return pd.DataFrame(self._described("errors"), self._column_labels(), self._factor_labels())

    @property
    def factor_correlation_(self) -> pd.DataFrame:
        """The factors' correlations, factors x factors. It is the identity unless the rotation is oblique.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).factor_correlation_.to_numpy().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        check_is_fitted(self)
        names = self._factor_labels()
        return pd.DataFrame(self._result_.model.axes.correlation.copy(), names, names)

    @property
    def communalities_(self) -> pd.Series:
        """The share of each column's variance that the factors explain, with bends, on the loadings' scale.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> bool(nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).communalities_[2] > 0.9)
        True
        """
        return pd.Series(self._described("communalities"), self._column_labels(), name="communality")

    @property
    def curvature_(self) -> pd.Series:
        """The share of the variance of each column's curve that the best line misses, in its own units.

        It is 0 for a line, and 1 for a curve such as a U that no line describes.

        Examples
        --------
        >>> import nlfa, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> s = rng.normal(size=500)
        >>> X = np.column_stack([s, s, s, s**2]) + rng.normal(0, 0.2, (500, 4))
        >>> nlfa.NonlinearFactorAnalysis(1, random_state=0).fit(X).curvature_.round().tolist()
        [0.0, 0.0, 0.0, 1.0]
        """
        return pd.Series(self._described("curvatures"), self._column_labels(), name="curvature")

    @property
    def reliability_(self) -> pd.Series:
        """Each factor's squared correlation with its scores from `transform`, in a typical training row.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> bool(nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).reliability_["factor_1"] > 0.9)
        True
        """
        return pd.Series(self._described("reliabilities"), self._factor_labels(), name="reliability")

    @property
    def stability_(self) -> pd.Series:
        """Each factor's correlation with the closest factor of a refit, with another seed and 2% fewer rows.

        It is measured by short refits during `fit`. Below 0.85, do not interpret the factor on its own.
        A model whose file holds none has NaN.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> bool(nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).stability_["factor_1"] > 0.9)
        True
        """
        return pd.Series(self._described("stabilities"), self._factor_labels(), name="stability")

    @property
    def residual_correlation_(self) -> pd.DataFrame:
        """The training rows' correlations less the model's, columns x columns, on the loadings' scale.

        The diagonal is 0. A table of over 400 columns gets up to 400, evenly spaced. NaN marks a pair that no
        row shows, and fills the table of a model whose file holds no residuals.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).residual_correlation_.shape
        (4, 4)
        """
        columns, matrix = self._description().residuals()
        labels = self._column_labels()[columns]
        return pd.DataFrame(matrix, labels, labels)

    @property
    def residual_rms_(self) -> float:
        """The root mean square of `residual_correlation_` off its diagonal, which psych calls RMSR.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).residual_rms_ < 0.05
        True
        """
        values = self._description().residual_pairs()[1]
        return float(np.sqrt(np.mean(values**2))) if len(values) else np.nan

    @property
    def major_factors_(self) -> np.ndarray:
        """For each factor, whether it is major.

        It is if it is not weak, and explains as much as one whole column, or a tenth of what all explain.
        Beyond 25 columns that first bar grows as the root of their number. Under a rotation, as many of the
        strongest pass it as do without one.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> bool(nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).major_factors_[0])
        True
        """
        return self._described("large") & ~self.weak_factors_

    def name_factors(self, names: Iterable[str] | Mapping[str, str], *, flip: Iterable[str] = ()) -> Self:
        """Name the factors, and reverse some. Names and signs follow into every output and the saved model.

        They last through `partial_fit`. A new `fit` finds new factors, and forgets them.

        Parameters
        ----------
        names : list of str, or dict
            A name for each factor in order, or a dict from present names to new ones. `{}` keeps all.
        flip : list of str or int, default=()
            The factors to reverse, by their new names, their present names, or their positions from 0.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.name_factors({"factor_1": "smallness"}, flip=["smallness"]).get_feature_names_out().tolist()
        ['smallness', 'factor_2']
        """
        check_is_fitted(self)
        present = self._factor_labels()
        new = _renamed(present, names)
        self._relabel(new, _signs(present, new, flip))
        return self

    def summary(self, *, cutoff: float = 0.0, sort: bool = False, digits: int = 2) -> str:
        """The loadings with their standard errors, the factors' sizes and correlations, and the residuals.

        Parameters
        ----------
        cutoff : float, default=0.0
            Loadings of a smaller size are left blank.
        sort : bool, default=False
            Whether to group the columns by the factor on which they load most.
        digits : int, default=2
            The decimals to show.

        Returns
        -------
        summary : str
            A console or a notebook shows it without `print`.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).summary(cutoff=0.3)
        Factor analysis of 150 rows and 4 columns
        2 factors, ...
        """
        description = self._description()
        valid = isinstance(cutoff, int | float | np.number) and cutoff >= 0
        inputs.require("cutoff", cutoff, bool(valid), "0 or more")
        inputs.require(
            "digits", digits, inputs.is_count(digits, 1) and digits <= 10, "a whole number from 1 to 10"
        )
        with working(1):
            return summarise(self, description, float(cutoff), bool(sort), int(digits))

    def count_evidence(self, X: Any, *, counts: Iterable[int] | None = None) -> pd.DataFrame:
        """The evidence for each number of factors: cost, held-out error and parallel analysis.

        Each count takes a fit to at most 4,000 rows, with a tenth of their cells hidden. The fits have
        this model's noise and prior, and are linear if it is. The model itself does not change.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)
            Usually the training rows. They are taken as independent, even with `time`.
        counts : list of int or None, default=None
            The numbers of factors to try. None tries up to 12, from 1 to three more than the model has.

        Returns
        -------
        evidence : DataFrame
            Indexed by the number of factors. `cost` is in nats per row, and lower is better.
            `held_out_error` is the root mean square error of the hidden cells' fills, where column means
            have 1. `held_out_std_error` is the standard error of its distance from the least.
            `eigenvalue` is that of the columns' correlations, and `parallel_eigenvalue` is what 95% of
            shuffled tables stay below: parallel analysis keeps factors while the first is larger.

        Examples
        --------
        >>> import nlfa, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2)).repeat(4, axis=1) + rng.normal(0, 0.7, (300, 8))
        >>> evidence = nlfa.NonlinearFactorAnalysis(random_state=0).fit(X).count_evidence(X)
        >>> evidence.query("eigenvalue > parallel_eigenvalue").index.tolist()
        [1, 2]
        """
        check_is_fitted(self)
        model, columns = self._result_.model, self._schema_.columns
        if counts is None:
            most = SETTINGS.most_nonlinear_factors if model.net.Q else SETTINGS.most_factors
            counts = counting.usual_counts(self.n_components_, min(most, model.net.D))
        given = list(counts) if isinstance(counts, Iterable) else []
        valid = bool(given) and all(inputs.is_count(count, 1) for count in given)
        inputs.require("counts", counts, valid, "a list of whole numbers, each 1 or more")
        tried = sorted(set(map(int, given)))
        inputs.factor_count(tried[-1], columns)
        seed = int(inputs.generator(self.random_state).integers(2**63))
        recipe = Recipe(Options(), self._asked_kinds(), None, seed)
        with working(self.n_jobs) as engine, Progress(self.verbose) as progress:

            def show(count: int) -> None:
                progress(f"Trying {count} factors", tried.index(count) / len(tried))

            context = FitSettings(engine, self.tol, self.max_iter)
            found = counting.evidence(context, self._parts(X), model, recipe, tried, show)
        return pd.DataFrame(found, pd.Index(tried, name="factors"))

    def parallel_analysis(self, X: Any) -> pd.DataFrame:
        """The eigenvalues of `count_evidence` alone, which take no fit and so are quick.

        Parameters
        ----------
        X : array, data frame or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        evidence : DataFrame
            `eigenvalue` and `parallel_eigenvalue`, indexed by the number of factors, up to 100.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
        >>> model.parallel_analysis(X).query("eigenvalue > parallel_eigenvalue").index.tolist()
        [1]
        """
        check_is_fitted(self)
        seed = int(inputs.generator(self.random_state).integers(2**63))
        recipe = Recipe(Options(), self._asked_kinds(), None, seed)
        with working(self.n_jobs) as engine:
            found = pd.DataFrame(counting.eigenvalues(engine, self._parts(X), self._result_.model, recipe))
        return found.set_axis(pd.RangeIndex(1, len(found) + 1, name="factors"))

    def _parts(self, X: Any) -> Parts:
        """Further rows, wherever they lie, with the columns of the fit."""
        columns = self._schema_.columns
        if self._timing_ or not dask.is_lazy(X):
            table = self._read(X)
            if (name := self._structure_.weights) is None:
                return Whole(table.columns, table.codes)
            return Whole(
                table.columns, np.asarray(table.codes[:])[weighing.representative(keys.weights(X, name))]
            )
        self._checked(X, reset=False)
        return dask.Partitions(X, columns, partial(copy.copy(self)._codes, columns))

    def _description(self) -> Description:
        check_is_fitted(self)
        if self._cached is None or self._cached.result is not self._result_:
            self._cached = Description(self._result_)
        return self._cached

    def _described(self, name: str) -> Any:
        """A copy of one of the description's arrays. On one thread, it is always the same."""
        description = self._description()
        with working(1):
            return getattr(description, name).copy()

    def _column_labels(self) -> pd.Index:
        if not self._labels_:
            return pd.Index(self._keys())
        whole = all(label.removeprefix("-").isdecimal() for label in self._labels_)
        return pd.Index(list(map(int, self._labels_)) if whole else self._labels_)

    def _factor_labels(self) -> list[str]:
        return list(self._factor_names_ or (f"factor_{k + 1}" for k in range(self.n_components_)))

    def _relabel(self, names: list[str], signs: Floats) -> None:
        self._factor_names_ = tuple(names)
        if (signs < 0).any():
            model = self._result_.model
            self._result_ = replace(self._result_, model=replace(model, axes=model.axes.signed(signs)))
            self.components_ = self.components_ * signs[:, None]

    @contextmanager
    def _names_carried_over(self) -> Iterator[None]:
        """Where a young stream's model is found afresh, a name and a sign go to the closest factor."""
        if self._factor_names_ is None:
            yield
            return
        old, before = self._factor_names_, np.nan_to_num(self._described("loadings"))
        yield
        names, signs = {}, np.ones(self.n_components_)
        for was, now, congruence in zip(
            *matched(before, np.nan_to_num(self._described("loadings"))), strict=True
        ):
            if abs(congruence) > SAME_FACTOR:
                names[now], signs[now] = old[was], np.sign(congruence)
        spare = (name for k in range(len(old) + len(signs)) if (name := f"factor_{k + 1}") not in old)
        self._relabel([names.get(k) or next(spare) for k in range(len(signs))], signs)
        if lost := [repr(name) for name in old if name not in names.values()]:
            messages.warn(
                [FitWarning(f"The new rows changed the factors, and none is now like {listed(lost)}.")]
            )

    def _discount_rows(self, codes: Floats, timeline: Timeline) -> None:
        """Rows that follow each other in time tell less than as many independent ones."""
        result = self._result_
        weights = np.linalg.pinv(result.model.axes.loadings)  # rough scores show their memory well enough
        scores = [
            np.nan_to_num(self._schema_.standardise(block)[:, : len(weights)]) @ weights
            for _, block in blocks(codes)
        ]
        ordered = np.vstack(scores)[timeline.order]
        inflation = rows_per_independent_row([ordered[rows] for rows in timeline.runs.values()])
        self._result_ = replace(result, effective_rows=result.effective_rows / inflation)


def _renamed(present: list[str], names: Any) -> list[str]:
    if isinstance(names, Mapping):
        if unknown := [repr(name) for name in names if name not in present]:
            raise ValueError(f"No factor is named {listed(unknown)}. The factors are {_quoted(present)}.")
        names = [names.get(name, name) for name in present]
    ordered = isinstance(names, Iterable) and not isinstance(names, str | set | frozenset)
    inputs.require("names", names, ordered, "a list of names, or a dict from present names to new ones")
    new = list(names)
    inputs.require(
        "names", new, all(isinstance(name, str) and name.strip() for name in new), "text that is not empty"
    )
    inputs.require("names", new, len(new) == len(present), f"one for each of the {len(present)} factors")
    inputs.require("names", new, len(set(new)) == len(new), "different for each factor")
    return list(map(str, new))


def _signs(present: list[str], new: list[str], flip: Any) -> Floats:
    signs = np.ones(len(new))
    for factor in flip if isinstance(flip, Iterable) and not isinstance(flip, str) else [flip]:
        places = {names.index(factor) for names in (new, present) if factor in names}
        if inputs.is_count(factor, 0) and factor < len(new):
            places = {factor}
        if not places:
            raise ValueError(f"flip lists {factor!r}, but the factors are {_quoted(new)}.")
        if len(places) > 1:
            raise ValueError(
                f"flip lists {factor!r}, which passes from one factor to another. Give its position."
            )
        signs[places.pop()] = -1
    return signs


def _quoted(names: list[str]) -> str:
    return listed(list(map(repr, names))) or "none"
