"""What the three estimators share: reading tables, fitting all or nothing, and applying in chunks."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from nlfa import messages
from nlfa.dynamics.model import DynamicModel
from nlfa.estimators import arranging, covariates, dask, inputs, keys, rules
from nlfa.estimators.progress import Progress
from nlfa.estimators.saving import SavedEstimator
from nlfa.estimators.threads import working
from nlfa.estimators.timing import Timing
from nlfa.io import limits
from nlfa.learning.kinds import CATEGORY, GAUSSIAN
from nlfa.messages import MOST_LISTED, KindError, WildCellWarning, about_columns, listed
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.prediction.answers import Fills, Predictor
from nlfa.table import censoring, frames, matrices
from nlfa.table.columns import OTHER, Column
from nlfa.table.frames import CodedTable
from nlfa.table.kinds import AUTO, SHARED
from nlfa.table.matrices import LazyRows
from nlfa.table.scaling import CONSTANT, EMPTY
from nlfa.table.sources import Parts, Whole, blocks

MOST_COPIED_CELLS = 1 << 24


class TableEstimator(SavedEstimator):
    """A subclass learns from the `Parts` that `_open` gives, and answers through `_apply`."""

    # Whether dates and free text pass through, and yes/no and categories of numbers count as levels.
    _fills_any_column: ClassVar[bool] = False
    _judges: ClassVar[bool] = (
        False  # whether new rows are suspect, and so must not move their groups' offsets
    )

    notes_: list[str]
    kinds: Any
    covariates: Any
    groups: str | None
    rules: Any
    random_state: Any
    time: bool | str | None
    time_format: str | None
    series: str | None
    noise: str
    prior: str
    verbose: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not (self.time or self.groups)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_schema_")

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the kind of table that `transform`, `contributions` and `expected` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"} or None, default=None
            None keeps the present choice. Answers for a Dask collection stay lazy whatever it is.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).set_output(transform="pandas")
        >>> model.fit_transform(X).columns.tolist()
        ['factor_1', 'factor_2']
        """
        if transform is not None:
            inputs.require_option("transform", transform, "default", "pandas", "polars")
            self._sklearn_output_config = {"transform": transform}  # where `clone` looks for it
        return self

    @contextmanager
    def _fitting(self) -> Iterator[tuple[Engine, Progress]]:
        """Puts the attributes back if the block fails, so that an old model never meets new names."""
        before = dict(vars(self))
        try:
            with working(self.n_jobs) as engine, Progress(self.verbose) as progress:
                yield engine, progress
        except BaseException as error:
            if isinstance(error, KindError) and isinstance(error.column, int):
                error.column = self._names()[error.column]
            self.__dict__ = before
            raise

    def _note(self, found: list[Warning], known: Sequence[str] = ()) -> None:
        """Keeps a fit's warnings in `notes_`, and gives those that are not `known`."""
        self.notes_ = list(map(str, found))
        messages.warn([warning for warning in found if str(warning) not in known])

    def _open(self, X: Any, least_rows: int) -> Parts:
        """A table to fit. Its columns' names are recorded, and their kinds found."""
        self._timing_ = Timing.of(self.time, self.series, self.time_format, X)
        self._structure_ = arranging.named(self.groups, getattr(self, "weights", None), self._timing_, X)
        table = self._checked(self._without_keys(X), reset=True)
        kinds = self._asked_kinds()
        known = covariates.places(self.covariates, self._key_labels(), self._reserved())
        categories = [kind == CATEGORY for kind in kinds]
        if isinstance(table, pd.DataFrame):  # as a covariate, batch number 3 does not lie between 2 and 4
            for j in known:
                categories[j] |= kinds[j] == AUTO and frames.is_nominal(table.iloc[:0, j])
        parts = self._coded_parts(X, table, known, categories, [])
        _require_rows(parts.n_rows, len(parts.columns), least_rows)
        numbered = covariates.numbered(parts, [j for j in known if kinds[j] == AUTO], bool(self._timing_))
        parts = self._coded_parts(X, table, known, categories, numbered) if numbered else parts
        return self._structured(parts, kinds, X)

    def _structured(self, parts: Any, kinds: list[str], X: Any) -> Parts:
        """With the columns' rules, and as the model takes the table."""
        timeline = self._timing_.timeline(X, self.time_format) if self._timing_ else None
        own, structure = rules.ruled(parts, self.rules, kinds, self._key_labels(), timeline), self._structure_
        if dask.is_lazy(X):
            parts.columns = own
            return parts
        if structure.weights and self._fills_any_column:  # as usual, fills are made given the weights
            structure = replace(structure, usual_weight=float(keys.weights(X, structure.weights).mean()))
        with working(1):
            structure = arranging.learned(
                structure, own, parts.codes, kinds, X, self._timing_, timeline, self._judges
            )
            self._structure_, columns = structure, structure.columns(own)
            if not structure.matters(own):
                return Whole(own, parts.codes)
            rows = arranging.arranged(
                structure, columns[: len(own)], parts.codes, X, self._timing_, timeline, False
            )
            self._structure_ = structure.after(rows) if self._judges else structure
            if structure.groups and structure.groups.drawn_in_training:
                # A row that is judged meets the doubt of its group's offsets as noise, so that counts twice.
                rows = rows.redrawn(inputs.generator(self.random_state), 2**0.5 if self._judges else 1.0)
            return Whole(columns, rows.codes)

    def _reserved(self) -> list[str]:
        """The names of the columns that are no features."""
        return list(dict.fromkeys([*(self._timing_.keys if self._timing_ else []), *self._structure_.keys]))

    def _coded_parts(
        self, X: Any, table: Any, known: list[int], categories: list[bool], numbered: list[int]
    ) -> Parts:
        lazy, categories = dask.is_lazy(X), [each or j in numbered for j, each in enumerate(categories)]
        if lazy:
            columns = dask.columns_of(X, self._fills_any_column, categories)
        else:
            tallies = frames.tallies(table, self._fills_any_column, categories)
            columns = frames.columns_of(table, [tallies], categories)
        if reserved := self._reserved():  # those that are still there pass through
            named = zip(self._keys(), columns, strict=True)
            columns = tuple(Column(OTHER) if key in reserved else column for key, column in named)
        columns = tuple(replace(each, numbered=j in numbered) for j, each in enumerate(columns))
        columns = covariates.marked(columns, known, self._names())
        for name, column in zip(self._names(), columns, strict=True):
            if column.kind == OTHER and (column.known or not self._fills_any_column):
                raise ValueError(
                    f"{name} is not numeric, nor a category with few levels. Drop or convert that column."
                )
        read = partial(copy.copy(self)._codes, columns)
        return dask.Partitions(X, columns, read) if lazy else Whole(columns, read(table, None))

    @property
    def kinds_(self) -> dict[Any, str]:
        """Each column's kind, by its name or, without names, by its position."""
        check_is_fitted(self)
        own = zip(self._keys(), self._schema_.columns, self._schema_.domains, strict=False)
        return {key: SHARED if column.shared else domain.kind for key, column, domain in own}

    @property
    def rules_(self) -> dict[Any, str]:
        """For each column that obeys a rule, a phrase that says which."""
        check_is_fitted(self)
        found, own = rules.told(self._schema_.columns, self._key_labels()), self._keys()
        return {own[j]: phrase for j, phrase in found.items()}

    @property
    def periods_(self) -> Floats:
        """The length in steps of each cycle that a fit in time found, the strongest first."""
        check_is_fitted(self)
        return next((model.cycles.periods.copy() for model in self._dynamics()), np.empty(0))

    @property
    def dynamics_(self) -> str:
        """Is "nonlinear" if a second network won, "linear" if none did, and "none" if rows stand alone."""
        check_is_fitted(self)
        bent = [model.blocks[0].network is not None for model in self._dynamics()]
        return "nonlinear" if any(bent) else "linear" if bent else "none"

    @property
    def noise_(self) -> str:
        """The noise that won: "gaussian" or "student". An imputer's is that of its weightiest member."""
        check_is_fitted(self)
        return "student" if (net := self._network()) and net.dof else GAUSSIAN

    @property
    def prior_(self) -> str:
        """Likewise the factors' prior: "gaussian", "mixture", "independent", or a pattern's "correlated"."""
        check_is_fitted(self)
        return net.prior.tag if (net := self._network()) else GAUSSIAN

    def _noise_and_prior(self, *priors: str) -> tuple[str, str]:
        """The parameters, with "auto" settled for the plain model. `priors` are further options."""
        inputs.require_option("noise", self.noise, AUTO, GAUSSIAN, "student")
        inputs.require_option("prior", self.prior, AUTO, GAUSSIAN, "mixture", *priors)
        for name, value in ("noise", self.noise), ("prior", self.prior):
            if self._timing_ and value in ("student", "mixture"):
                raise ValueError(f"{name}={value!r} does not work with time. Leave out one of the two.")
        auto = (
            GAUSSIAN if isinstance(self.kinds, str) and self.kinds == GAUSSIAN else AUTO
        )  # the paper's model
        return self.noise.replace(AUTO, auto), self.prior.replace(AUTO, auto)

    def _network(self) -> Network | None:
        """The one that counts most, if there is any."""
        raise NotImplementedError

    def _dynamics(self) -> tuple[DynamicModel, ...]:
        """The models in time that answer for the rows of a table."""
        raise NotImplementedError

    def _keys(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _key_labels(self) -> list[str]:
        return self._labels_ or list(map(str, self._keys()))

    def _given(self, values: Any, n_rows: int) -> Floats:
        """The codes of rows that hold nothing but these values of the covariates."""
        columns = self._schema_.columns
        codes = covariates.given_codes(values, n_rows, columns, self._key_labels(), self._names())
        self._warn_of_extrapolation(codes)
        return codes

    def _warn_of_extrapolation(self, codes: Floats) -> None:
        parts = blocks(codes) if self._schema_.is_known.any() else ()
        if beyond := sorted({j for _, block in parts for j in self._schema_.extrapolated(block)}):
            dask.warn(about_columns(extrapolated=[self._names()[j] for j in beyond]))

    def _asked_kinds(self) -> list[str]:
        """With one for each hidden column."""
        return (
            inputs.column_kinds(self.kinds, self._keys(), self._labels_) + [AUTO] * self._structure_.n_hidden
        )

    def _checked(self, X: Any, reset: bool) -> Any:
        """X as an array or a pandas frame, once its columns are recorded or found to be those of the fit."""
        X = dask.without_rows(X) if dask.is_lazy(X) else X
        if len(getattr(X, "shape", ())) == 2:
            if X.shape[1] > limits.MAX_COLUMNS:
                raise ValueError(f"X has {X.shape[1]:,} columns; the limit is {limits.MAX_COLUMNS:,}.")
            if isinstance(X, np.ndarray) and X.dtype not in (np.float64, np.float32):
                inputs.require_memory(8 * X.size, "As floating-point numbers, X")
        table = head = frames.opened(X)
        labels = []
        if isinstance(table, LazyRows):
            head = table[:0] if table.names is None else pd.DataFrame(columns=table.names)
        if isinstance(head, pd.DataFrame):
            names = [str(label) if isinstance(label, str) else label for label in head.columns]  # not np.str_
            head = pd.DataFrame(
                np.empty((0, len(names))), columns=pd.Index(names, object, tupleize_cols=False)
            )
            labels = [] if any(isinstance(name, str) for name in names) else list(map(str, names))
        if reset:
            self._labels_ = labels
        elif labels != self._labels_ and sorted(labels) == sorted(self._labels_):
            raise ValueError(f"X's columns must be in the same order as in fit: {listed(self._labels_)}.")
        validate_data(self, head, reset=reset, skip_check_array=True)
        return table

    def _marker(self) -> float:
        """The number that marks a hole."""
        return np.nan

    def _names(self) -> list[str]:
        """How messages name the columns."""
        if hasattr(self, "feature_names_in_"):
            return [f"'{name}'" for name in self.feature_names_in_] + [
                "a hidden input"
            ] * self._structure_.n_hidden
        return [f"column {j}" for j in self._labels_ or range(self.n_features_in_)]

    def _coded(self, columns: tuple[Column, ...], table: Any, partition: int | None) -> CodedTable:
        coded = frames.coded(table, columns, self._names(), self._marker())
        dask.warn([_as_new_state(each) if self._judges else each for each in coded.warnings])
        return replace(coded, partition=partition)

    def _codes(self, columns: tuple[Column, ...], table: Any, partition: int | None) -> Floats:
        """For a fit, which reads a large frame a few rows at a time, and needs no second copy of it."""
        large = isinstance(table, pd.DataFrame) and table.size > MOST_COPIED_CELLS and partition is None
        if not large or self._timing_:
            return self._coded(columns, table, partition).codes
        coded = frames.lazily_coded(table, columns, self._names(), self._marker())
        dask.warn(coded.warnings)
        return coded.codes

    def _read(self, X: Any) -> CodedTable:
        """Further rows in memory, with the columns of the fit, and with their times if it had any."""
        if self._timing_:
            self._timing_.require_memory(X)
        table = self._checked(cells := self._without_keys(X), reset=False)
        _require_rows(len(table), table.shape[1], least=1)
        timeline = self._timing_.timeline(X, self.time_format) if self._timing_ else None
        coded = replace(self._further(table, None), original=cells, timeline=timeline)
        if not self._structure_.matters(coded.columns):
            return coded
        with working(1):
            own = self._structure_, coded.columns, coded.codes, X, self._timing_, timeline, self._judges
            rows = arranging.arranged(*own)
            if self._judges and rows.sums:
                dask.warn(about_columns(new_groups=[repr(rows.sums.labels[k]) for k in rows.new_groups]))
            return replace(
                coded, columns=self._structure_.columns(coded.columns), codes=rows.codes, arranged=rows
            )

    def _further(self, table: Any, partition: int | None) -> CodedTable:
        coded = self._coded(
            censoring.with_limits(self._schema_.columns[self._schema_.own], table), table, partition
        )
        self._warn_of_extrapolation(coded.codes)
        _, first = next(blocks(coded.codes), (0, None)) if self._schema_.is_count.any() else (0, None)
        if first is not None and (
            odd := [self._names()[j] for j in self._schema_.uncounted(first, self._judges)]
        ):
            raise ValueError(
                f"The model took {listed(odd)} for counts, but these rows hold fractions or negative numbers "
                "there. Give the raw counts, or fit a model to values like these."
            )
        return coded

    def _suited(self, table: CodedTable) -> Self:
        """Or a copy that knows the limits, such as `<5`, which these rows have and the fit's did not."""
        same = table.columns == self._schema_.columns
        if same:
            return self
        result = self._changed(censoring.suiting(self._schema_, table.columns))
        result._structure_ = self._structure_
        return result

    def _without_keys(self, X: Any) -> Any:
        """They are no features, unless any column may pass through."""
        return X if self._fills_any_column else keys.without(X, self._reserved())

    def _apply(
        self, method: Callable[..., Any], X: Any, *arguments: Any, names: Any = None
    ) -> tuple[Any, ...]:
        """The answers of `method(self, table, *arguments)`, or for a Dask collection the same lazily.

        `names` are those of a lazy frame's columns, if they are not X's.
        """
        check_is_fitted(self)
        if self._structure_.groups and (dask.is_lazy(X) or matrices.is_matrix(X)):
            raise ValueError("With groups, X must be a data frame in memory.")
        if self._timing_ or not dask.is_lazy(X):
            return tuple(method(self._suited(table := self._read(X)), table, *arguments))
        self._checked(X, reset=False)
        frozen = copy.copy(self)  # a later fit must not change these answers
        frozen.n_jobs, frozen.verbose = 1, 0
        return dask.answers(partial(frozen._on_partition, method, arguments), X, names)

    def _apply_like(self, method: Callable[..., Any], X: Any, *arguments: Any) -> tuple[Any, ...]:
        """`_apply` for answers that are tables like X. A sparse matrix gets sparse ones, block by block."""
        if not matrices.is_matrix(X):
            return self._apply(method, X, *arguments)
        check_is_fitted(self)
        table, stacks = self._read(X), list[matrices.Stack]()
        self._warn_of_wild_cells(table)
        cells = matrices.opened(X)
        for first, block in blocks(cells):
            rows = frames.coded(block.astype(cells.dtype), table.columns, self._names(), self._marker())
            answers = method(self, replace(rows, partition=first, screened=True), *arguments)
            stacks = stacks or [matrices.Stack(X) for _ in answers]
            for stack, answer in zip(stacks, answers, strict=True):
                stack.append(answer)
        return tuple(stack.whole() for stack in stacks)

    def _on_partition(self, method: Callable[..., Any], arguments: tuple, rows: Any, number: int) -> Any:
        return method(self._suited(table := self._further(rows, number)), table, *arguments)

    def _each(self, job: Callable[[Engine, Any], None], chunks: Iterable[Any]) -> None:
        """Does `job(engine, chunk)` for all chunks, on the threads that `n_jobs` allows."""
        chunks = list(chunks)
        started = iter(range(len(chunks)))
        with working(self.n_jobs) as engine, Progress(self.verbose, patience=1.0) as progress:

            def run(chunk: Any) -> None:
                progress("Inferring rows", next(started) / len(chunks))
                job(engine, chunk)

            engine.map(run, chunks)

    def _stacked(
        self, answer: Callable[..., tuple], codes: Floats, chunks: Iterable[slice]
    ) -> tuple[Any, ...]:
        """The arrays that `answer(engine, codes)` gives for each chunk of rows, put together."""
        if not len(codes):  # a blank row shows the answers' shapes
            blank = np.full((1, codes.shape[1]), np.nan)
            return tuple(part[:0] for part in self._stacked(answer, blank, [slice(1)]))
        results: list[np.ndarray] = []
        allocating = threading.Lock()

        def store(engine: Engine, rows: slice) -> None:
            parts = answer(engine, np.asarray(codes[rows], float))
            with allocating:
                results[:] = results or [np.empty((len(codes), *p.shape[1:]), p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part

        self._each(store, chunks)
        return tuple(results)

    def _answers(
        self, answer: Callable[..., tuple], table: CodedTable, chunks: Callable[[int], Iterable[slice]]
    ) -> tuple[Any, ...]:
        """Likewise for `answer(engine, codes, timeline)`, in the chunks that a model asks for."""
        return self._stacked(partial(answer, timeline=table.timeline), table.codes, chunks(len(table.codes)))

    def _completed(
        self,
        table: CodedTable,
        predictor: Predictor,
        answer: Callable[[Fills, Indices], Any],
        count: int,
        every_row: bool = False,
    ) -> Floats:
        """`count` copies of the codes, with `answer(fills, rows)` in the holes of each chunk."""
        self._warn_of_wild_cells(table)
        tables, holes = np.repeat(np.asarray(table.codes[:])[None], count, 0), table.holes
        doubts = table.arranged.doubts if table.arranged else None

        def fill(engine: Engine, rows: Indices) -> None:
            fills = predictor.fills(engine, table.codes[rows], table.timeline)
            found = answer(fills if doubts is None else fills.widened(doubts[rows]), rows)
            tables[:, rows] = np.where(holes[rows], found, tables[:, rows])

        self._each(fill, predictor.chunks(np.asarray(holes.any(1) | every_row)))
        return tables

    def _about_wild_cells(self, cells: Indices, count: int, in_fit: bool, where: str = "") -> list[Warning]:
        names = self._names()
        first = [(row, names[j] + where) for row, j in cells[:MOST_LISTED].tolist()]
        return [WildCellWarning(first, count, in_fit)] if count else []

    def _warn_of_wild_cells(self, table: CodedTable) -> None:
        if table.screened:
            return
        first_few, count = np.empty((0, 2), np.intp), 0
        for first, block in blocks(table.codes):
            wild = self._schema_.wild_cells(block, first + np.arange(len(block)))
            first_few = np.vstack([first_few, wild[:MOST_LISTED]])
            count += len(wild)
        where = "" if table.partition is None else f" in partition {table.partition}"
        dask.warn(self._about_wild_cells(first_few, count, False, where))

    def _moved(self, codes: Floats) -> list[str]:
        """The columns that were set aside as constant or empty, and no longer are."""
        scaling, names = self._schema_.scaling, self._schema_.value_names(self._names())
        aside = np.flatnonzero(np.isin(scaling.source, [CONSTANT, EMPTY]))
        moved = np.zeros(len(aside), bool)
        for _, block in blocks(codes):
            cells = self._schema_.values(block)[:, aside]
            same = np.isclose(cells, scaling.centre[aside], atol=0) & (scaling.source[aside] != EMPTY)
            moved |= ~(same | np.isnan(cells)).all(0)
        return [names[j] for j in aside[moved]]

    def _output(self) -> str:
        """The choice of `set_output`, or else scikit-learn's global one."""
        return getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])

    def _as_chosen(self, result: Any, X: Any, names: Any) -> Any:
        """An answer for X, as the kind of table that `set_output` asks for."""
        if self._output() == "default" or dask.is_lazy(X):
            return result
        if issparse(result):
            raise ValueError(
                "The answer is sparse, so it cannot be a data frame. Set the output to 'default'."
            )
        return frames.converted(result, self._output(), names, matrices.row_labels(X))


def _as_new_state(warning: Any) -> Warning:
    return replace(warning, reason="new_state") if warning.reason == "unseen" else warning


def _require_rows(n_rows: int, n_columns: int, least: int) -> None:
    """Refuses a table that is too small, in scikit-learn's words."""
    check_array(np.broadcast_to(0.0, (n_rows, n_columns)), ensure_min_samples=least, ensure_all_finite=False)
