"""`Imputer`: scikit-learn's contract around an ensemble of the model."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nlfa.estimators import inputs, mixed, notes
from nlfa.estimators.filling import FittedImputer, learn
from nlfa.estimators.progress import Progress
from nlfa.estimators.saving import Saveable
from nlfa.estimators.threads import working
from nlfa.imputation import members
from nlfa.imputation.columns import LEVELS, NUMBER, OTHER, Column
from nlfa.model.packed import Floats, Indices
from nlfa.table.scaling import listed


class Imputer(Saveable, TransformerMixin, BaseEstimator):
    """Fills the holes of a table, with intervals and with draws for multiple imputation.

    Yes/no, category and few-valued text columns of a data frame inform the fit and are filled with their
    levels. Dates and free text pass through. A fitted imputer holds up to 4,000 of its training rows.

    Parameters
    ----------
    missing_values : float, default=nan
        A number that marks a hole in numeric columns, as NaN, None and NA always do.
    min_value, max_value : float, array of shape (n_features,), dict by column, or None, default=None
        Bounds on filled numbers. A column without a `min_value` gets 0 if it was never negative in `fit`.
    add_indicator : bool, default=False
        Makes `transform` append a 0/1 column for each column that had holes in `fit`.
    keep_empty_features : bool, default=False
        A numeric column that was empty in `fit` is always kept. It stays NaN, or is filled with 0 if True.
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
    categories_ : dict
        For each column that is filled with levels, their list, the commonest first.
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

    _filling_: FittedImputer

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        min_value: Any = None,
        max_value: Any = None,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.missing_values = missing_values
        self.min_value = min_value
        self.max_value = max_value
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_filling_")

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from X, an array or a data frame of shape (rows, columns)."""
        for name in ("add_indicator", "keep_empty_features"):
            value = getattr(self, name)
            inputs.require(name, value, isinstance(value, bool | np.bool_), "True or False")
        with inputs.all_or_nothing(self):
            self._learn(X)
        for note in self.notes_:
            warnings.warn(note, stacklevel=2)
        return self

    def _learn(self, X: Any) -> None:
        table = mixed.read(self, X, None, self.missing_values)
        columns, names = table.columns, inputs.column_names(self)
        labels = table.labels
        low, high = self._bounds(table.codes, columns, labels)
        with working(self.n_jobs) as engine, Progress(self.verbose) as progress:
            context = members.context(engine, lambda sweeps: progress(f"Learning: sweep {sweeps:,}"))
            learned = learn(context, columns, table.codes, low, high, inputs.generator(self.random_state))
        filling = self._filling_ = learned.filling
        self.error_, self.baseline_error_ = learned.error, learned.baseline_error
        self.wild_cells_ = learned.wild
        self.categories_ = {labels[j]: list(columns[j].levels) for j in filling.categories}
        self._flagged_ = np.flatnonzero(table.holes.any(0) & self.add_indicator)

        self.notes_ = filling.scaling.notes(_indicator_names(columns, names))
        if self.keep_empty_features:
            self.notes_ = [note.replace("stay empty", "are filled with 0", 1) for note in self.notes_]
        if other := [name for name, column in zip(names, columns, strict=True) if column.kind == OTHER]:
            self.notes_.append(f"Dates and many-valued text pass through unfilled: {listed(other)}.")
        self.notes_ += notes.wild_cells(learned.wild, names)

    def transform(self, X: Any) -> Any:
        """X with its holes filled. Observed cells are untouched.

        As in scikit-learn, the result is an array unless `set_output` asks otherwise. But a data frame
        with a column that is not numeric always comes back as a data frame.
        """
        table, filling = self._read(X), self._filling_
        codes = table.codes.copy()
        with working(self.n_jobs) as engine, Progress(self.verbose) as progress:

            def fill(rows: Indices) -> None:
                progress(f"Filling: row {rows[0]:,} of {len(codes):,}")
                mean = filling.beliefs(engine, table.rows(rows))[0]
                codes[rows] = np.where(table.holes[rows], filling.best(mean), codes[rows])

            engine.map(fill, filling.chunks(table.codes))
        self._fill_empty(codes)
        flags = table.holes[:, self._flagged_].astype(codes.dtype)
        if all(column.kind == NUMBER for column in filling.columns):
            return np.hstack([codes, flags]) if flags.size else codes
        frame = table.written(codes)
        if flags.size:
            names = self.get_feature_names_out()[self.n_features_in_ :]
            frame = pd.concat([frame, pd.DataFrame(flags, frame.index, names)], axis=1)
        return frame

    def interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Tables `(low, high)` like X, between which a numeric hole's value lies with probability `level`.

        Every other cell is as in X, so holes among levels stay holes; see `probabilities`.
        """
        valid = isinstance(level, numbers.Real) and 0 < float(level) < 1
        inputs.require("level", level, valid, "a number between 0 and 1, such as 0.9")
        table, filling = self._read(X), self._filling_
        ends = np.array([table.codes, table.codes])
        with working(self.n_jobs) as engine:

            def fill(rows: Indices) -> None:
                found = filling.interval(engine, table.rows(rows), float(level))
                ends[:, rows] = np.where(table.holes[rows], found, ends[:, rows])

            engine.map(fill, filling.chunks(table.codes))
        return table.written(ends[0]), table.written(ends[1])

    def draw(self, X: Any, n_draws: int = 5, random_state: Any = None) -> Any:
        """Completed tables for multiple imputation, in which each row's holes are drawn jointly.

        Returns a list of data frames for a data frame, and else an array of shape (n_draws, rows, columns).
        If `random_state` is None, the imputer's own is used.
        """
        inputs.require("n_draws", n_draws, inputs.is_count(n_draws, 1), "a whole number, 1 or more")
        table, filling = self._read(X), self._filling_
        inputs.require_memory(table.codes.nbytes * int(n_draws), f"{n_draws:,} draws")
        rng = inputs.generator(self.random_state if random_state is None else random_state)
        worlds, chunks = filling.worlds(n_draws, rng), filling.chunks(table.codes)
        tables = np.repeat(table.codes[None], n_draws, 0)
        with working(self.n_jobs) as engine:

            def fill(job: tuple[Indices, np.random.Generator]) -> None:
                rows, own = job
                for codes, drawn in zip(
                    tables, filling.draws(engine, table.rows(rows), worlds, own), strict=True
                ):
                    codes[rows] = np.where(table.holes[rows], drawn, codes[rows])

            engine.map(fill, zip(chunks, members.streams(rng, len(chunks)), strict=True))
        self._fill_empty(tables)
        return tables if table.frame is None else [table.written(codes) for codes in tables]

    def probabilities(self, X: Any) -> dict[Any, pd.DataFrame]:
        """For each column in `categories_`, a data frame of shape (rows, levels). An observed level has 1."""
        table, filling = self._read(X), self._filling_
        chances = {
            j: (table.codes[:, j, None] == np.arange(len(filling.columns[j].levels))).astype(float)
            for j in filling.categories
        }
        with working(self.n_jobs) as engine:

            def fill(rows: Indices) -> None:
                mean = filling.beliefs(engine, table.rows(rows))[0]
                for j, result in chances.items():
                    holes = table.holes[rows, j]
                    result[rows[holes]] = filling.chances(mean[holes], j)

            engine.map(fill, filling.chunks(table.codes, filling.categories))
        return {
            table.labels[j]: pd.DataFrame(result, X.index, list(filling.columns[j].levels))
            for j, result in chances.items()
        }

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The input's names, and then `missingindicator_NAME` for each column that `add_indicator` adds."""
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([*names, *(f"missingindicator_{names[j]}" for j in self._flagged_)], dtype=object)

    def _read(self, X: Any) -> mixed.Table:
        check_is_fitted(self)
        return mixed.read(self, X, self._filling_.columns, self.missing_values)

    def _fill_empty(self, codes: Floats) -> None:
        if self.keep_empty_features:
            np.copyto(
                codes,
                self._filling_.numbers(np.zeros((1, len(self._filling_.owners)))),
                where=np.isnan(codes),
            )

    def _bounds(self, codes: Floats, columns: tuple[Column, ...], labels: list[Any]) -> tuple[Floats, Floats]:
        high = np.nan_to_num(_per_column("max_value", self.max_value, labels), nan=np.inf, posinf=np.inf)
        never_negative = (np.fmin.reduce(codes) >= 0) & (high >= 0)
        low = _per_column("min_value", self.min_value, labels)
        low = np.where(np.isnan(low), np.where(never_negative, 0, -np.inf), low)
        for j in np.flatnonzero((low > high) | (low == np.inf) | (high < -1e308)):
            if columns[j].kind == NUMBER:
                raise ValueError(f"min_value and max_value leave no room in {inputs.column_names(self)[j]}.")
        return low, high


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
        raise ValueError(f"{name} must be {expected}; got {bound!r}.") from None


def _indicator_names(columns: tuple[Column, ...], names: list[str]) -> list[str]:
    return [
        f"{name} = {column.levels[k]!r}" if column.kind == LEVELS and len(column.levels) > 1 else name
        for name, column in zip(names, columns, strict=True)
        for k in range(column.width)
    ]
