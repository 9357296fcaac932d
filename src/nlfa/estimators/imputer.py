"""`Imputer`: scikit-learn's contract around an ensemble of the model."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nlfa.dynamics import training
from nlfa.dynamics.answers import SeriesModel
from nlfa.dynamics.model import DynamicModel
from nlfa.estimators import dask, inputs, streams
from nlfa.estimators.base import TableEstimator
from nlfa.estimators.progress import Progress
from nlfa.estimators.threads import working
from nlfa.imputation import filling, members
from nlfa.imputation.streaming import ImputerStream
from nlfa.messages import FitWarning, ParameterError, about_columns, listed
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.persistence.container import Tree
from nlfa.persistence.dynamics import read_dynamics, write_dynamics
from nlfa.persistence.imputer import read_imputer, read_stream, write_imputer, write_stream
from nlfa.persistence.section import Section
from nlfa.table import matrices
from nlfa.table.columns import OTHER, Column
from nlfa.table.frames import CodedTable
from nlfa.table.schema import Schema
from nlfa.table.sources import RARE_CELLS, Parts, Sample, blocks, columns_at, random_rows


class Imputer(TransformerMixin, streams.StreamingEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fills the holes of a table, with intervals and with draws for multiple imputation.

    Yes/no, category and few-valued text columns of a data frame inform the fit and are filled with their
    levels. Dates and free text pass through. It learns from all rows, and keeps about 4,000 of them.

    With `time`, a hole is filled from the rows before and after it too, and `noise` and `prior` do not apply.

    Parameters
    ----------
    missing_values : float, default=nan
        A number that marks a hole in numeric columns, as NaN, None and NA always do.
    min_value, max_value : float, array of shape (n_features,), dict by column, or None, default=None
        Bounds on filled numbers. Without them, fills stay in the range of the column's kind, and are
        not negative if it never was in `fit`.
    add_indicator : bool, default=False
        Makes `transform` append a 0/1 column for each column that had holes in `fit`.
    keep_empty_features : bool, default=False
        A numeric column that was empty in `fit` is always kept. It stays NaN, or is filled with 0 if True.
    n_components : "auto" or int, default="auto"
        The most factors that a member of the ensemble may have.
    kinds : str or dict, default="auto"
        How each column is recorded: "gaussian", "real", "ordinal", "count" or "category". "auto" infers it,
        also for the columns that a dict leaves out.
    covariates : list of str or None, default=None
        Columns of X, numeric or categorical, that are known causes. They inform fills, and are not filled.
        They may have holes. Without names, give their positions.
    noise : {"auto", "gaussian", "student"}, default="auto"
        The members' noise. With "auto" they differ, and held-out cells decide which of them count.
    prior : {"auto", "gaussian", "mixture"}, default="auto"
        The distribution of the members' factors, likewise.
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
    error_, baseline_error_ : ndarray of shape (n_features_in_,)
        The error on held-out cells of the imputer, and of the column's mean or commonest level: the RMSE in
        the column's units, or the share of wrong levels. NaN where it could not be measured.
    kinds_ : dict
        Each column's kind, by its name or, without names, by its position.
    categories_ : dict
        For each column that is filled with levels, their list, the commonest first.
    periods_ : ndarray of shape (cycles,)
        With `time`, the length in steps of each cycle that was found, the strongest first.
    dynamics_ : {"none", "linear", "nonlinear"}
        How a row follows from those before it.
    wild_cells_ : ndarray of shape (cells, 2)
        The row and column of each cell that the fit set aside as far out of range.
    notes_ : list of str
        The warnings that the fit gave.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import nlfa
    >>> imputer = nlfa.Imputer(random_state=0).fit(load_iris().data)
    >>> low, high = imputer.interval([[5.1, 3.5, float("nan"), 0.2]])
    >>> bool(low[0, 2] < 1.4 < high[0, 2])
    True
    """

    _kind = "imputer"
    _saved_attributes = ("error", "baseline_error", "categories", "wild_cells", "notes")
    _fills_any_column = True
    _filling_: filling.FittedImputer
    _stream_: ImputerStream | None = None
    _series_: SeriesModel | None = None  # stands in for that where the rows' order in time matters

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        min_value: Any = None,
        max_value: Any = None,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_components: int | str = "auto",
        kinds: Any = "auto",
        covariates: Any = None,
        noise: str = "auto",
        prior: str = "auto",
        time: bool | str | None = None,
        series: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.missing_values = missing_values
        self.min_value = min_value
        self.max_value = max_value
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_components = n_components
        self.kinds = kinds
        self.covariates = covariates
        self.noise = noise
        self.prior = prior
        self.time = time
        self.series = series
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    set_output = TableEstimator.set_output  # scikit-learn's own would compute a lazy answer

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn to fill holes, and measure the error on held-out cells.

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
        >>> imputer = nlfa.Imputer(random_state=0).fit(X)
        >>> bool((imputer.error_ < imputer.baseline_error_).all())
        True
        """
        with self._fitting() as (engine, progress):
            warnings = self._learn(engine, progress, self._open(X, least_rows=1), X)
            self._early_rows_ = None
        self._note(warnings)
        return self

    @available_if(lambda self: not self.time and not self._timing_)
    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from the next rows of a stream, in constant memory. Carries on from `fit` or a saved imputer.

        A new stream's first 4,000 rows are kept, and the imputer is found afresh whenever they have doubled.
        After that the weights adapt, and `error_` is measured again whenever the rows have doubled.
        An imputer with `time` has no `partial_fit`.

        Parameters
        ----------
        X : array, sparse matrix, data frame or AnnData of shape (rows, columns)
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
        >>> imputer = nlfa.Imputer(random_state=0).partial_fit(X[::2]).partial_fit(X[1::3])
        >>> bool(1 < imputer.transform([[5.1, 3.5, float("nan"), 0.2]])[0, 2] < 2)
        True
        """
        return self._next_rows(X, 1, filling.MOST_ROWS)

    def transform(self, X: Any) -> Any:
        """X with its holes filled. Observed cells are untouched.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        filled : ndarray or data frame of shape (rows, n_features_in_ + indicators)
            As in scikit-learn, an array unless `set_output` asks otherwise. But a Polars or Arrow frame, or
            a pandas one that floats cannot hold, as with text or 19-digit integers, comes back as a frame.
            A frame keeps its index and types, so the fills of an integer column are rounded.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> imputer = nlfa.Imputer(random_state=0).fit(X)
        >>> bool(1 < imputer.transform([[5.1, 3.5, float("nan"), 0.2]])[0, 2] < 2)
        True
        """
        if self._series_:
            table, fills = self._in_time(self._series_.fills, X)
            filled = self._flagged(table, self._in_holes(table, [fills.best()])[0])
        else:
            filled = self._apply_like(Imputer._filled, X)[0]
        return self._as_chosen(filled, X, self.get_feature_names_out())

    def interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Bounds between which a numeric hole's value lies with probability `level`.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)
        level : float, default=0.9

        Returns
        -------
        low, high : tables like X
            Every other cell is as in X, so holes among levels stay holes; see `probabilities`.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> imputer = nlfa.Imputer(random_state=0).fit(X)
        >>> low, high = imputer.interval([[5.1, 3.5, float("nan"), 0.2]])
        >>> bool(low[0, 2] < 1.4 < high[0, 2])
        True
        """
        inputs.require_share("level", level)
        if self._series_:
            table, ends = self._in_time(self._series_.interval, X, float(level))
            low, high = map(table.filled, self._in_holes(table, ends))
        else:
            low, high = self._apply_like(Imputer._interval, X, float(level))
        return low, high

    def draw(self, X: Any, n_draws: int = 5, random_state: Any = None) -> Any:
        """Completed tables for multiple imputation, in which each row's holes are drawn jointly.

        With `time`, all the holes are: each table follows one whole path.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)
        n_draws : int, default=5
        random_state : int, RandomState, Generator or None, default=None
            If None, the imputer's own is used.

        Returns
        -------
        tables : ndarray of shape (n_draws, rows, n_features_in_)
            For a data frame or a sparse matrix, a list of them.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> imputer = nlfa.Imputer(random_state=0).fit(X)
        >>> imputer.draw([[5.1, 3.5, float("nan"), 0.2]], 3).shape
        (3, 1, 4)
        """
        check_is_fitted(self)
        inputs.require_count("n_draws", n_draws, 1)
        if not dask.is_lazy(X):
            cells = X.nnz if issparse(X) else np.prod(np.shape(X), dtype=float)
            inputs.require_memory(16.0 * cells * n_draws, f"{n_draws:,} draws")
        rng = inputs.generator(self.random_state if random_state is None else random_state)
        if self._series_:
            table, paths = self._in_time(self._series_.draws, X, n_draws, rng)
            tables = tuple(map(table.filled, self._with_zeros(self._in_holes(table, paths))))
        else:
            with working(self.n_jobs) as engine:
                worlds = self._filling_.worlds(engine, n_draws, rng)
            in_parts = dask.is_lazy(X) or matrices.is_matrix(X)
            tables = self._apply_like(
                Imputer._draws, X, worlds, int(rng.integers(2**63)) if in_parts else rng
            )
        return list(tables) if hasattr(tables[0], "columns") or issparse(tables[0]) else np.stack(tables)

    def probabilities(self, X: Any) -> dict[Any, Any]:
        """The probability of each level, in each column that is filled with levels.

        Parameters
        ----------
        X : array, sparse matrix, data frame, AnnData or Dask collection of shape (rows, n_features_in_)

        Returns
        -------
        probabilities : dict
            For each key of `categories_`, a pandas frame of shape (rows, levels). An observed level has 1.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"length": X[:, 2], "size": ["small"] * 50 + ["large"] * 99 + [None]})
        >>> nlfa.Imputer(random_state=0).fit(frame).probabilities(frame)["size"].iloc[-1].idxmax()
        'large'
        """
        if self._series_:
            table, fills = self._in_time(self._series_.fills, X)
            tables = self._chances(table, [(np.arange(len(table.codes)), fills.probabilities())])
        else:
            tables = self._apply(Imputer._probabilities, X)
        return dict(zip(self.categories_, tables, strict=True))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The input's names, and then `missingindicator_NAME` for each column that `add_indicator` adds.

        Parameters
        ----------
        input_features : array of str or None, default=None
            The names, if `fit` saw none.

        Returns
        -------
        names : ndarray of shape (n_features_in_ + indicators,)

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> imputer = nlfa.Imputer(random_state=0).fit(X)
        >>> imputer.get_feature_names_out().tolist()
        ['x0', 'x1', 'x2', 'x3']
        """
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([*names, *(f"missingindicator_{names[j]}" for j in self._flagged_)], dtype=object)

    def _learn(self, engine: Engine, progress: Progress, table: Any, X: Any) -> list[Warning]:
        for name in ("add_indicator", "keep_empty_features"):
            value = getattr(self, name)
            inputs.require(name, value, isinstance(value, bool | np.bool_), "True or False")
        rng, columns, names = inputs.generator(self.random_state), table.columns, self._names()
        labels = list(getattr(self, "feature_names_in_", getattr(X, "columns", range(len(columns)))))
        lowest, complete = table.reduce(engine, _lowest, np.fmin.reduce)
        choices, self._series_, self._stream_ = self._choices(columns), None, None
        sample, log = self._log(engine, table, X)
        if sample and log and log.ordered:
            bounds, self.wild_cells_ = self._bounds(lowest, log.schema, labels), sample.wild
            self._series_, errors = training.filler(engine, log, bounds, choices.n_factors, rng, progress)
            self.error_, self.baseline_error_ = errors
        else:
            rows = random_rows(table.n_rows, filling.MOST_ROWS, rng)
            sample = Sample.of(engine, table, self._asked_kinds(), rows, RARE_CELLS)
            bounds = self._bounds(lowest, sample.schema, labels)
            context = members.context(engine, lambda sweeps: progress(f"Learning: sweep {sweeps:,}"))
            stream = ImputerStream.of(*filling.learn(context, sample, bounds, choices, rng))
            on_rows = partial(progress, "Refining on all rows")
            stream, self.wild_cells_ = stream.over(engine, table, sample, choices, rng, on_rows)
            self._adopt(stream)
        passed = np.array([column.kind == OTHER for column in columns])
        self._schema_ = sample.schema
        self._flagged_ = np.flatnonzero((complete == 0) & ~passed & self.add_indicator)
        self.categories_ = {labels[j]: list(columns[j].levels) for j in sample.schema.categories}

        warnings = sample.schema.warnings(names, "zero_filled" if self.keep_empty_features else "empty")
        keys = self._timing_.keys if self._timing_ else []
        warnings += about_columns(
            unfilled=[names[j] for j in np.flatnonzero(passed) if labels[j] not in keys]
        )
        warnings += [FitWarning(training.UNORDERED)] if log and not self._series_ else []
        return warnings + self._about_wild_cells(self.wild_cells_, len(self.wild_cells_), in_fit=True)

    def _continue(self, engine: Engine, codes: Floats) -> None:
        if not self._stream_:
            raise ValueError(streams.NO_MEMORY)
        stream = self._stream_.continued(engine, codes)
        low = stream.imputer.low  # a column that has never been negative may be so now
        bound = self.min_value
        bound = {str(key): each for key, each in bound.items()} if isinstance(bound, Mapping) else bound
        asked = ~np.isnan(_per_column("min_value", bound, self._key_labels()))
        low = np.where(~asked & (np.fmin.reduce(codes) < low), -np.inf, low)
        self._adopt(replace(stream, imputer=replace(stream.imputer, low=low)))

    def _adopt(self, stream: ImputerStream) -> None:
        self._stream_, self._filling_ = stream, stream.imputer
        self.error_, self.baseline_error_ = stream.errors

    def _log(self, engine: Engine, table: Parts, X: Any) -> tuple[Sample, training.Log] | tuple[None, None]:
        """With `time`, all rows of the table, and the same with their times."""
        if not self._timing_:
            return None, None
        sample = Sample.of(engine, table, self._asked_kinds(), np.arange(table.n_rows))
        return sample, training.Log(
            sample.schema, sample.codes, self._timing_.timeline(X), self._timing_.clock
        )

    def _completed(
        self, table: CodedTable, count: int, fills: Callable[[Engine, Floats, int], Any]
    ) -> Floats:
        """`count` copies of the codes, with `fills(engine, codes, k)` in the holes of the k-th chunk."""
        self._warn_of_wild_cells(table)
        tables, holes = np.repeat(table.codes[None], count, 0), table.holes

        def fill(engine: Engine, chunk: tuple[int, Indices]) -> None:
            k, rows = chunk
            for codes, found in zip(tables, fills(engine, table.codes[rows], k), strict=True):
                codes[rows] = np.where(holes[rows], found, codes[rows])

        self._each(fill, enumerate(self._filling_.chunks(table.codes)))
        return tables

    def _in_holes(self, table: CodedTable, fills: list[Floats]) -> Floats:
        """A copy of the codes for each of `fills`."""
        self._warn_of_wild_cells(table)
        return np.where(table.holes, fills, table.codes).astype(table.codes.dtype)

    def _dynamics(self) -> tuple[DynamicModel, ...]:
        return self._series_.ensemble.members if self._series_ else ()

    def _with_zeros(self, codes: Floats) -> Floats:
        if self.keep_empty_features:
            bounds = self._series_.bounds if self._series_ else (self._filling_.low, self._filling_.high)
            zeros = np.clip(self._schema_.numbers(np.zeros((1, len(self._schema_.owners)))), *bounds)
            np.copyto(codes, zeros, where=np.isnan(codes))
        return codes

    def _filled(self, table: CodedTable) -> tuple[Any]:
        codes = self._completed(table, 1, lambda engine, rows, _: [self._filling_.best(engine, rows)])[0]
        return (self._flagged(table, codes),)

    def _flagged(self, table: CodedTable, codes: Floats) -> Any:
        """The filled table, and after it the columns that `add_indicator` adds."""
        names = self.get_feature_names_out()[self.n_features_in_ :]
        flags = dict(zip(names, table.holes[:, self._flagged_].T.astype(codes.dtype), strict=True))
        if table.partition is None and self._output() == "default" and table.fits_an_array:
            table = CodedTable(table.columns, table.codes)
        return table.filled(self._with_zeros(codes), flags)

    def _interval(self, table: CodedTable, level: float) -> list[Any]:
        ends = self._completed(table, 2, lambda engine, rows, _: self._filling_.interval(engine, rows, level))
        return [table.filled(codes) for codes in ends]

    def _draws(self, table: CodedTable, worlds: list[filling.World], seed: Any) -> list[Any]:
        rng = seed if table.partition is None else np.random.default_rng([seed, table.partition])
        streams = members.streams(rng, len(self._filling_.chunks(table.codes)))
        tables = self._completed(
            table, len(worlds), lambda engine, rows, k: self._filling_.draws(engine, rows, worlds, streams[k])
        )
        return [table.filled(codes) for codes in self._with_zeros(tables)]

    def _probabilities(self, table: CodedTable) -> list[pd.DataFrame]:
        imputer, found, levelled = self._filling_, [], self._schema_.categories

        def fill(engine: Engine, rows: Indices) -> None:
            found.append((rows, imputer.probabilities(*imputer.predict(engine, table.codes[rows])[:2])))

        parts = blocks(table.codes)
        self._each(fill, (first + rows for first, block in parts for rows in imputer.chunks(block, levelled)))
        return self._chances(table, found)

    def _chances(self, table: CodedTable, found: list[tuple[Indices, dict[int, Floats]]]) -> Any:
        """A frame for each column with levels, from the probabilities that were found for some rows."""
        tables, levelled = [], self._schema_.categories
        for j, codes in zip(levelled, columns_at(table.codes, levelled).T, strict=True):
            levels = list(table.columns[j].levels)
            chances = (codes[:, None] == np.arange(len(levels))).astype(float)
            for rows, probabilities in found:
                unknown = np.isnan(codes[rows])
                chances[rows[unknown]] = probabilities[j][unknown]
            tables.append(pd.DataFrame(chances, getattr(table.frame, "index", None), levels))
        return tables

    def _checked(self, X: Any, reset: bool) -> Any:
        if issparse(X) and self._marker() == 0:
            raise ValueError("An absent entry of a sparse matrix is a zero, so missing_values cannot be 0.")
        return super()._checked(X, reset)

    def _marker(self) -> float:
        marker = (
            np.nan if self.missing_values is None or self.missing_values is pd.NA else self.missing_values
        )
        inputs.require("missing_values", marker, isinstance(marker, numbers.Real), "NaN or a number")
        return float(marker)

    def _choices(self, columns: tuple[Column, ...]) -> members.Choices:
        inputs.require_option("noise", self.noise, "auto", "gaussian", "student")
        inputs.require_option("prior", self.prior, "auto", "gaussian", "mixture")
        return members.Choices(
            n_factors=inputs.factor_count(self.n_components, columns),
            student=None if self.noise == "auto" else self.noise == "student",
            clustered=None if self.prior == "auto" else self.prior == "mixture",
        )

    def _bounds(self, lowest: Floats, schema: Schema, labels: list[Any]) -> tuple[Floats, Floats]:
        """The user's. Where there are none, the column's own, unless they leave no room."""
        low = _per_column("min_value", self.min_value, labels)
        high = _per_column("max_value", self.max_value, labels)
        own_low, own_high = schema.bounds
        own_low = np.where(lowest >= own_low, own_low, -np.inf)  # the schema saw only a sample
        own_low = np.where(lowest >= 0, np.maximum(own_low, 0), own_low)
        high = np.where(np.isnan(high), np.where(low > own_high, np.inf, own_high), high)
        low = np.where(np.isnan(low), np.where(own_low > high, -np.inf, own_low), low)
        for j in np.flatnonzero((low > high) | (low == np.inf) | (high < -1e308)):
            if schema.is_number[j]:
                raise ValueError(f"min_value and max_value leave no room in {self._names()[j]}.")
        return low, high

    def _sections(self) -> Tree:
        own = {"dynamics": write_dynamics(self._series_)} if self._series_ else write_imputer(self._filling_)
        return own | {"flagged_columns": self._flagged_} | write_stream(self._stream_, self._early_rows_)

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        if self._timing_ and "dynamics" in root:
            self._series_ = read_dynamics(root.section("dynamics"), self._schema_)
        else:
            self._series_, self._filling_ = None, read_imputer(root, self._schema_)
            if "learning" in root:
                errors = np.array([self.error_, self.baseline_error_])
                stream, self._early_rows_ = read_stream(root.section("learning"), self._filling_, errors)
                self._adopt(stream)
        self._flagged_ = root.array("flagged_columns", None, dtype=int)


def _lowest(engine: Engine, codes: Floats, first: int) -> Floats:
    """Each column's lowest code, and below that 0 if the column has a hole and else 1."""
    result = np.array([[np.nan], [1]]).repeat(codes.shape[1], 1)
    for _, block in blocks(codes):
        result = np.fmin(result, [np.fmin.reduce(block), ~np.isnan(block).any(0)])
    return result


def _per_column(name: str, bound: Any, labels: list[Any]) -> Floats:
    """A bound for each column, with NaN where none is set."""
    if isinstance(bound, Mapping):
        if unknown := [repr(key) for key in bound if key not in labels]:
            raise ValueError(f"{name} names columns that X lacks: {listed(unknown)}.")
        bound = [bound.get(label) for label in labels]
    try:
        return np.broadcast_to(np.array(bound, float), len(labels)).copy()
    except (TypeError, ValueError):
        expected = f"a number, one for each of the {len(labels)} columns, or a dict by column"
        raise ParameterError(name, expected, bound) from None
