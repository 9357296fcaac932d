"""A table as parts that are visited where they lie, and the sample of its rows that a fit starts from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.table.columns import Column
from nlfa.table.schema import Schema

T = TypeVar("T")

BLOCK_CELLS = 1 << 20
RARE_CELLS = 50  # so many rows are fetched for a column whose variety a sample has missed


class Parts(Protocol):
    """The codes of a table's rows."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    @property
    def n_rows(self) -> int: ...

    def reduce(self, engine: Engine, visit: Callable[[Engine, Floats, int], T], merge: Callable[..., T]) -> T:
        """`merge` of the list of visits. Each part is visited with the position of its first row."""

    def share(self, engine: Engine, job: Callable[[Engine, Any], T], items: Sequence[Any]) -> list[T]:
        """`job(engine, item)` for each item, side by side on whatever visits the parts."""


@dataclass(frozen=True)
class Whole:
    """An array in memory or mapped from disk, or `LazyRows`: a single part."""

    columns: tuple[Column, ...]
    codes: Floats

    @property
    def n_rows(self) -> int:
        return len(self.codes)

    def reduce(self, engine: Engine, visit: Callable[..., T], merge: Any) -> T:
        return visit(engine, self.codes, 0)

    def share(self, engine: Engine, job: Callable[[Engine, Any], T], items: Sequence[Any]) -> list[T]:
        return engine.map(partial(job, engine), items)


@dataclass(frozen=True)
class LocalCallback:
    """A callback that a shared job may carry. In another process it does nothing."""

    callback: Callable[..., None] | None = None

    def __call__(self, *arguments: Any) -> None:
        if self.callback:
            self.callback(*arguments)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return LocalCallback, ()


class PlacedRows(NamedTuple):
    positions: Indices  # in the table, increasing
    codes: Floats


@dataclass(frozen=True)
class Sample:
    """Some rows of a table, and the schema that they give."""

    schema: Schema
    codes: Floats  # blank rows included
    shown: np.ndarray  # (rows,): those that have a cell which the model predicts
    z: Floats  # the shown rows, standardised
    wild: Indices  # (cells, 2): the position in the table, and the column
    positions: Indices  # in the table, of the shown rows
    weights: Floats | None = None  # of the shown rows; z then repeats rows to stand for them

    @classmethod
    def of(
        cls, engine: Engine, table: Parts, kinds: list[str], positions: Indices, least_unusual: int = 1
    ) -> "Sample":
        """The rows at these increasing positions, which are the same however the table is parted.

        A sparse or nearly constant column is not lost by chance: if fewer than `least_unusual` of its cells
        differ from its median, rows that do are added.
        """
        rows = table.reduce(engine, partial(_taken, positions), _joined)
        if len(positions) < table.n_rows:
            ordered = np.sort(rows.codes, axis=0)
            usual = ordered[(~np.isnan(ordered)).sum(0) // 2, np.arange(ordered.shape[1])]
            rare = np.flatnonzero(_unusual(rows.codes, usual).sum(0) < least_unusual)
            if len(rare):
                found = table.reduce(engine, partial(_rarities, rare, usual), _joined)
                first = _rarities(rare, usual, engine, found.codes, 0).positions
                rows = _joined([rows, PlacedRows(found.positions[first], found.codes[first])])
        schema = Schema.of(table.columns, rows.codes, kinds)
        z = schema.standardise(rows.codes)
        shown = schema.shown(z)
        wild = schema.wild_cells(rows.codes, rows.positions)
        return cls(schema, rows.codes, shown, z if shown.all() else z[shown], wild, rows.positions[shown])


def random_rows(total: int, most: int, rng: np.random.Generator) -> Indices:
    """Up to `most` increasing positions."""
    return np.sort(rng.choice(total, most, replace=False)) if most < total else np.arange(total)


def rows_at(engine: Engine, table: Parts, positions: Indices) -> Floats:
    """The codes at these increasing positions."""
    return table.reduce(engine, partial(_taken, positions), _joined).codes


def blocks(codes: Any) -> Iterator[tuple[int, Floats]]:
    """Consecutive rows as float64, with the first one's position. A large table is never copied whole."""
    step = max(BLOCK_CELLS // max(codes.shape[1], 1), 1)
    return ((first, np.asarray(codes[first : first + step], float)) for first in range(0, len(codes), step))


def columns_at(codes: Any, places: Indices | list[int]) -> Floats:
    """These columns alone, of an array or of `LazyRows`."""
    result = np.empty((len(codes), len(places)))
    for first, block in blocks(codes) if len(places) else ():
        result[first : first + len(block)] = block[:, places]
    return result


def _taken(positions: Indices, engine: Engine, codes: Floats, first: int) -> PlacedRows:
    own = positions[(first <= positions) & (positions < first + len(codes))]
    return PlacedRows(own, np.asarray(codes[:] if len(own) == len(codes) else codes[own - first], float))


def _joined(parts: list[PlacedRows]) -> PlacedRows:
    positions, order = np.unique(np.concatenate([part.positions for part in parts]), return_index=True)
    return PlacedRows(positions, np.vstack([part.codes for part in parts])[order])


def _unusual(codes: Floats, usual: Floats) -> np.ndarray:
    return ~np.isnan(codes) & (codes != usual)


def _rarities(columns: Indices, usual: Floats, engine: Engine, codes: Floats, first: int) -> PlacedRows:
    """For each of `columns`, the first rows in which it has another value than its usual one."""
    counts, found = np.zeros(len(columns), int), [np.empty(0, np.intp)]
    for start, block in blocks(codes):
        unusual = _unusual(block[:, columns], usual[columns])
        found.append(start + np.flatnonzero((unusual & (counts + unusual.cumsum(0) <= RARE_CELLS)).any(1)))
        counts += unusual.sum(0)
    return _taken(first + np.concatenate(found), engine, codes, first)
