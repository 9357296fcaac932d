"""`Imputer`: scikit-learn's contract around an ensemble of the model."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import ndtri
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nlfa.dynamics import fitting as series_fitting
from nlfa.dynamics.ensemble import SeriesEnsemble
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.preparing import UNORDERED
from nlfa.estimators import dask, inputs, streams
from nlfa.estimators.base import TableEstimator
from nlfa.estimators.progress import Progress
from nlfa.estimators.threads import working
from nlfa.imputation import fitting, members
from nlfa.imputation.streaming import ImputerStream
from nlfa.messages import FitWarning, ParameterError, about_columns, listed
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.persistence.container import Tree
from nlfa.persistence.imputer import read_imputer, write_imputer
from nlfa.persistence.section import Section
from nlfa.prediction.answers import Fills, Predictor
from nlfa.prediction.chains import Chains
from nlfa.prediction.networks import Networks
from nlfa.table.columns import OTHER, Column
from nlfa.table.frames import CodedTable
from nlfa.table.rules.courses import Total
from nlfa.table.schema import Schema
from nlfa.table.sources import RARE_CELLS, Sample, blocks, columns_at, random_rows


class Imputer(TransformerMixin, streams.StreamingEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fills the holes of a table, with intervals and with draws for multiple imputation.

    Yes/no, category and few-valued text columns of a data frame inform the fit and are filled with their
    levels. Dates and free text pass through. It learns from all rows, and keeps about 4,000 in memory.

    With `time`, a hole is filled from the rows before and after it too.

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
        How each column is recorded: "gaussian", "real", "ordinal", "count", "category" or "angle". "auto"
        infers it, also for the columns that a dict leaves out.
    covariates : list of str or None, default=None
        Columns of X, numeric or categorical, that are known causes. They inform fills, and are not filled.
        They may have holes. Without names, give their positions.
    groups : str or None, default=None
        The name of a column that tells which rows belong together, such as a school or a patient. Each group
        has its own offsets, shrunk towards the whole. `series` implies it.
    weights : str or None, default=None
        A column of survey weights. Fills are made given them, as a weighted analysis needs. Not with `time`.
    rules : "auto", "none" or dict, default="auto"
        "auto" finds derived columns, skipped questions, angles, running totals and held values. A dict also
        gives a column "total", "held", "none", a list of its parts, or the `{gate: answers}` that skip it.
    noise : {"auto", "gaussian", "student"}, default="auto"
        The members' noise. With "auto" they differ, and held-out cells decide which of them count.
        "student" does not work with `time`.
    prior : {"auto", "gaussian", "mixture"}, default="auto"
        The distribution of the members' factors, likewise. "mixture" does not work with `time`.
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
    error_, baseline_error_ : ndarray of shape (n_features_in_,)
        The error on held-out cells of the imputer, and of the column's mean or commonest level: the RMSE in
        the column's units, or the share of wrong levels. NaN where it could not be measured.
    kinds_ : dict
        Each column's kind, by its name or, without names, by its position.
    rules_ : dict
        For each column that obeys a rule, a phrase that says which.
    categories_ : dict
        For each column that is filled with levels, their list, the commonest first.
    periods_ : ndarray of shape (cycles,)
        With `time`, the length in steps of each cycle that was found, the strongest first.
    dynamics_ : {"none", "linear", "nonlinear"}
        How a row follows from those before it.
    noise_, prior_ : str
        The noise and the prior that won.
    holds_rows_ : bool
        Whether it holds training rows, which `save` leaves out by default.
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
    _fewest_rows = 1

    _stream_: ImputerStream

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
        groups: str | None = None,
        weights: str | None = None,
        rules: Any = "auto",
        noise: str = "auto",
        prior: str = "auto",
        time: bool | str | None = None,
        time_format: str | None = None,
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
        self.groups = groups
        self.weights = weights
        self.rules = rules
        self.noise = noise
        self.prior = prior
        self.time = time
        self.time_format = time_format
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
        return self._fit(X)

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
        return self._partial_fit(X)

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
        filled = self._apply_like(Imputer._filled, X)[0]
        labelled = isinstance(filled, pd.DataFrame) and self._labels_ and self._output() == "pandas"
        return (
            filled
            if labelled and filled.columns.nlevels > 1
            else self._as_chosen(filled, X, self.get_feature_names_out())
        )

    def interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Bounds between which a numeric hole's value lies with probability `level`.

        They follow each row's own holes, whether or not the training rows had such.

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
        model = self._stream_.imputer.model
        parameters = [model and model.drawn_parameters(rng) for _ in range(n_draws)]
        tables = self._apply_like(Imputer._draws, X, parameters, int(rng.integers(2**63)))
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

    def _settling_rows(self, n_columns: int) -> int:
        return fitting.MOST_ROWS

    def _learn(self, engine: Engine, progress: Progress, table: Any, X: Any) -> list[Warning]:
        for name in ("add_indicator", "keep_empty_features"):
            value = getattr(self, name)
            inputs.require(name, value, isinstance(value, bool | np.bool_), "True or False")
        rng, columns, names = inputs.generator(self.random_state), table.columns, self._names()
        labels = list(getattr(self, "feature_names_in_", getattr(X, "columns", range(len(columns)))))
        lowest, complete = table.reduce(engine, _lowest, np.fmin.reduce)
        choices, log = self._choices(columns), None
        if self._timing_:
            sample = Sample.of(engine, table, self._asked_kinds(), np.arange(table.n_rows))
            log = self._timing_.training_series(sample.schema, sample.codes, X, self.time_format)
        if log and log.ordered:
            bounds = self._bounds(lowest, sample.schema, labels)
            found = series_fitting.fit_for_gaps(engine, log, choices.n_factors, rng, progress)
            stream, self.wild_cells_ = (
                ImputerStream.of(replace(found.gaps, bounds=bounds), found.errors),
                sample.wild,
            )
        else:
            sample = Sample.of(
                engine,
                table,
                self._asked_kinds(),
                random_rows(table.n_rows, fitting.MOST_ROWS, rng),
                RARE_CELLS,
            )
            empty = replace(
                Predictor.of(sample.schema, None), bounds=self._bounds(lowest, sample.schema, labels)
            )
            context = members.context(engine, lambda sweeps: progress(f"Learning: sweep {sweeps:,}"))
            stream = ImputerStream.of(
                *fitting.fit(context, empty, sample.z, choices, rng) if len(sample.z) else (empty, None)
            )
            stream, self.wild_cells_ = stream.over(
                engine, table, sample, choices, rng, partial(progress, "Refining on all rows")
            )
        self._adopt(stream)
        passed = np.array([column.kind == OTHER for column in columns])
        self._schema_ = sample.schema
        if self._structure_.matters(columns) and self.add_indicator:  # the model's holes are not the user's
            complete = ~self._read(X).recorded.holes.any(0)
        self._flagged_ = np.flatnonzero((complete == 0) & ~passed[: len(complete)] & self.add_indicator)
        self.categories_ = {labels[j]: list(columns[j].levels) for j in self._levelled()}

        warnings = sample.schema.warnings(names, "zero_filled" if self.keep_empty_features else "empty")
        warnings += about_columns(
            unfilled=[names[j] for j in np.flatnonzero(passed) if labels[j] not in self._reserved()]
        )
        warnings += [FitWarning(UNORDERED)] if log and not log.ordered else []
        return warnings + self._about_wild_cells(self.wild_cells_, len(self.wild_cells_), in_fit=True)

    def _continue(self, engine: Engine, progress: Progress, table: CodedTable) -> list[Warning]:
        if not (stream := self._stream_).can_learn:
            raise ValueError(streams.NO_MEMORY)
        bound, (low, high) = self.min_value, stream.imputer.bounds
        bound = {str(key): each for key, each in bound.items()} if isinstance(bound, Mapping) else bound
        asked = ~np.isnan(_per_column("min_value", bound, self._key_labels()))
        for _, codes in blocks(table.codes):
            stream = stream.continued(engine, codes)
            low = np.where(~asked & (np.fmin.reduce(codes) < low), -np.inf, low)  # it may be negative now
        self._adopt(replace(stream, imputer=replace(stream.imputer, bounds=np.array([low, high]))))
        self._warn_of_wild_cells(table)
        return []

    def _adopt(self, stream: ImputerStream) -> None:
        self._stream_, (self.error_, self.baseline_error_) = stream, stream.errors[:, : self.n_features_in_]

    def _levelled(self) -> list[int]:
        """The columns that are filled with levels."""
        return [
            j
            for j, each in enumerate(self._schema_.columns)
            if each.levels and (each.shared or not each.known)
        ]

    def _holds_own_rows(self) -> bool:
        return self._stream_.holds_rows

    def _forget_rows(self, engine: Engine) -> None:
        self._adopt(self._stream_.without_rows(engine))

    def _dynamics(self) -> tuple[DynamicModel, ...]:
        model = self._stream_.imputer.model
        return model.members if isinstance(model, SeriesEnsemble) else ()

    def _network(self) -> Network | None:
        model = self._stream_.imputer.model
        return model.members[model.weights.argmax()].net if isinstance(model, Networks) else None

    def _restored(self, table: CodedTable, tables: Floats, reach: float | None = None) -> Floats:
        """As `CodedTable.restored`, with the user's zeros, and with their bounds on what that works out."""
        if self.keep_empty_features and not reach:
            zeros = self._stream_.imputer.numbers(np.zeros((1, len(self._schema_.owners))))
            np.copyto(tables, zeros, where=np.isnan(tables) & [not each.skips for each in table.columns])
        if not table.arranged:
            return tables
        labels, numbers = self._keys(), self._schema_.is_number[self._schema_.own]
        low, high = (_per_column(name, getattr(self, name), labels) for name in ("min_value", "max_value"))
        tables = table.restored(tables, reach)
        return np.where(numbers & (tables < low), low, np.where(numbers & (tables > high), high, tables))

    def _filled(self, table: CodedTable) -> tuple[Any]:
        """The filled table, and after it the columns that `add_indicator` adds."""
        codes = self._completed(table, self._stream_.imputer, lambda fills, _: fills.best(), 1)
        codes, table = self._restored(table, codes)[0], table.recorded
        names = self.get_feature_names_out()[self.n_features_in_ :]
        flags = dict(zip(names, table.holes[:, self._flagged_].T.astype(codes.dtype), strict=True))
        if table.partition is None and self._output() == "default" and table.fits_an_array:
            numbered = any(column.numbered for column in table.columns)  # their codes are not their numbers
            table = replace(table, original=None) if numbered else CodedTable(table.columns, table.codes)
        return (table.filled(codes, flags),)

    def _interval(self, table: CodedTable, level: float) -> list[Any]:
        ends = self._completed(table, self._stream_.imputer, lambda fills, _: fills.interval(level), 3)
        return list(map(table.recorded.filled, self._restored(table, ends, ndtri(0.5 + level / 2))[::2]))

    def _draws(self, table: CodedTable, parameters: list[Any], seed: int) -> list[Any]:
        """Each table has its own draw of the groups' offsets."""
        if not (rows := table.arranged) or not rows.groups:
            return self._drawn(table, parameters, seed)
        rng, tables = np.random.default_rng(seed), []
        for each in parameters:
            with working(1):
                own = rows.redrawn(rng)
            tables += self._drawn(
                replace(table, codes=own.codes, arranged=own), [each], int(rng.integers(2**63))
            )
        return tables

    def _drawn(self, table: CodedTable, parameters: list[Any], seed: int) -> list[Any]:
        predictor, seeds = self._stream_.imputer, [seed, table.partition or 0]
        chains = Chains.of(predictor, len(table.codes), len(parameters))

        def drawn(fills: Fills, rows: Indices) -> Any:
            tables, signals = zip(
                *fills.draws(parameters, np.random.default_rng([*seeds, 1 + rows[0]])), strict=True
            )
            if chains:
                chains.add(rows, fills, signals)
            return tables

        tables = self._completed(table, predictor, drawn, len(parameters), every_row=bool(chains))
        if chains:
            with working(self.n_jobs) as engine:
                again = chains.redrawn(engine, tables.astype(float), np.random.default_rng(seeds))
            np.copyto(tables, again, where=table.holes)
        return list(map(table.recorded.filled, self._restored(table, tables)))

    def _probabilities(self, table: CodedTable) -> list[pd.DataFrame]:
        predictor, levelled = self._stream_.imputer, self._levelled()
        codes = columns_at(table.codes, levelled)
        levels = [list(table.columns[j].levels) for j in levelled]
        chances = [
            (own[:, None] == np.arange(len(each))).astype(float)
            for own, each in zip(codes.T, levels, strict=True)
        ]

        def fill(engine: Engine, rows: Indices) -> None:
            found = predictor.fills(engine, table.codes[rows], table.timeline).probabilities
            for whole, j, unknown in zip(chances, levelled, np.isnan(codes[rows]).T, strict=True):
                whole[rows[unknown]] = found[j][unknown] if j in found else 0

        self._each(fill, predictor.chunks(np.asarray(np.isnan(codes).any(1))))
        if (own := table.arranged) and own.offsets:
            for j, by_group in own.offsets.chances.items():
                unknown = own.unshown[:, j]
                chances[levelled.index(j)][unknown] = by_group[own.members[unknown]]
        index = getattr(table.frame, "index", None)
        return [pd.DataFrame(each, index, names) for each, names in zip(chances, levels, strict=True)]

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
        noise, prior = self._noise_and_prior()
        return members.Choices(
            n_factors=inputs.factor_count(self.n_components, columns),
            student=None if noise == "auto" else noise == "student",
            clustered=None if prior == "auto" else prior == "mixture",
        )

    def _bounds(self, lowest: Floats, schema: Schema, labels: list[Any]) -> Floats:
        """The user's. Where there are none, the column's own, unless they leave no room."""
        low, high = (
            np.append(_per_column(name, getattr(self, name), labels), [np.nan] * self._structure_.n_hidden)
            for name in ("min_value", "max_value")
        )
        for j in np.flatnonzero(~np.isnan(low) | ~np.isnan(high)):
            if isinstance(schema.columns[j].course, Total):  # the model's numbers are its rises
                low[j] = high[j] = np.nan
        own_low, own_high = schema.bounds
        own_low = np.where(lowest >= own_low, own_low, -np.inf)  # the schema saw only a sample
        own_low = np.where(lowest >= 0, np.maximum(own_low, 0), own_low)
        high = np.where(np.isnan(high), np.where(low > own_high, np.inf, own_high), high)
        low = np.where(np.isnan(low), np.where(own_low > high, -np.inf, own_low), low)
        for j in np.flatnonzero((low > high) | (low == np.inf) | (high < -1e308)):
            if schema.is_number[j]:
                raise ValueError(f"min_value and max_value leave no room in {self._names()[j]}.")
        return np.array([low, high])

    def _sections(self) -> Tree:
        return write_imputer(self._stream_) | {"flagged_columns": self._flagged_}

    def _restore(self, root: Section) -> None:
        super()._restore(root)
        errors = np.pad([self.error_, self.baseline_error_], ((0, 0), (0, self._structure_.n_hidden)))
        self._stream_ = read_imputer(root, self._schema_, errors)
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
