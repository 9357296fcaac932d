"""A table as parts that are visited where they lie, and the two things that learning asks of a part."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from nlfa.estimators import inputs
from nlfa.inference.rows import Inverter, chunks
from nlfa.learning import streaming
from nlfa.learning.streaming import BatchStatistics
from nlfa.model.engine import MOST_SHARDS, Engine
from nlfa.model.packed import Floats, Indices
from nlfa.table.scaling import Scaling

T = TypeVar("T")

RUN = 32  # rows that are read together: long enough for a disk, short enough to mix a sorted table


class Parts(Protocol):
    n_rows: int
    n_columns: int

    def reduce(
        self,
        visit: Callable[[Engine, Floats, int], T],
        merge: Callable[[list[T]], T],
        finish: Callable[[Engine, T], Any] = ...,
    ) -> Any:
        """`finish(merge(visits))`, where each part is visited with the position of its first row."""


def unchanged(engine: Engine, value: T) -> T:
    return value


class Whole:
    """An array in memory or mapped from disk: a single part."""

    def __init__(self, engine: Engine, values: Floats) -> None:
        self._engine, self._values = engine, values
        self.n_rows, self.n_columns = values.shape

    def reduce(self, visit: Callable[..., T], merge: Any, finish: Callable[..., Any] = unchanged) -> Any:
        return finish(self._engine, visit(self._engine, self._values, 0))


@dataclass(frozen=True)
class Sample:
    """Random rows, and rows that show variety which those may have missed."""

    rows: Floats
    rarities: Floats

    @classmethod
    def of(cls, count: int, total: int, seed: int, engine: Engine, values: Floats, first: int) -> "Sample":
        """This part's rows among `count` of the table's `total`, which are the same however it is parted."""
        if count >= total:
            return cls(np.asarray(values, float), np.empty((0, values.shape[1])))
        chosen = np.sort(np.random.default_rng([seed, 0]).choice(total, count, replace=False)) - first
        rows = np.asarray(values[chosen[(chosen >= 0) & (chosen < len(values))]], float)
        return cls(rows, _rarities(rows, values))

    @classmethod
    def merged(cls, samples: list["Sample"]) -> "Sample":
        rows = np.vstack([sample.rows for sample in samples])
        return cls(rows, _rarities(rows, np.vstack([sample.rarities for sample in samples])))

    @property
    def values(self) -> Floats:
        return np.vstack([self.rows, self.rarities]) if len(self.rarities) else self.rows


def _rarities(rows: Floats, values: Floats) -> Floats:
    """For each column that is constant or empty in `rows`, the rows of `values` with its extremes."""
    low, high = np.fmin.reduce(rows, initial=np.inf), np.fmax.reduce(rows, initial=-np.inf)
    flat, found = np.flatnonzero(low >= high), {}
    for first, block in inputs.blocks(values) if len(flat) else ():
        for sign, record in ((-1, low), (1, high)):
            cells = np.nan_to_num(sign * block[:, flat], nan=-np.inf)
            for k in np.flatnonzero(cells.max(0) > sign * record[flat]):
                found[sign, k] = first + cells[:, k].argmax()
                record[flat[k]] = sign * cells[:, k].max()
    return np.asarray(values[sorted(set(found.values()))], float)


@dataclass(frozen=True)
class ChunkStatistics:
    """The evidence of some rows, or None if all were blank, and the row and column of their wild cells."""

    evidence: BatchStatistics | None
    wild: Indices

    @classmethod
    def of(
        cls, scaling: Scaling, inverter: Inverter, span: tuple[float, float], seed: int,
        engine: Engine, values: Floats, first: int,
    ) -> "ChunkStatistics":  # fmt: skip
        """Visits the rows within `span`, a range of shares of the part in an order that `seed` shuffles."""
        rng = np.random.default_rng([seed, first])
        count = -(-len(values) // RUN)
        start, stop = (np.array(span) * count + rng.random()).astype(int)
        rows = (RUN * np.sort(rng.permutation(count)[start:stop])[:, None] + np.arange(RUN)).ravel()
        rows = rows[rows < len(values)]
        pieces = [rows[chunk] for chunk in chunks(inverter.net, len(rows))]

        def shard(k: int) -> "ChunkStatistics":
            seen = cls.merged([])
            for piece in pieces[k::MOST_SHARDS]:
                new = cls.and_factors(scaling, inverter, engine, values[piece], first + piece)[0]
                seen = cls.merged([seen, new])
            return seen

        return cls.merged(engine.map(shard, range(min(len(pieces), MOST_SHARDS))))

    @classmethod
    def and_factors(
        cls, scaling: Scaling, inverter: Inverter, engine: Engine, values: Floats, positions: Indices
    ) -> tuple["ChunkStatistics", Floats]:
        """For one chunk of rows, which stand at `positions` in their table."""
        values = np.asarray(values, float)
        wild, z = np.argwhere(scaling.wild(values)), scaling.standardise(values)
        wild[:, 0] = positions[wild[:, 0]]
        z = z[~np.isnan(z).all(1)]
        evidence, factors = streaming.observe(engine, inverter, z) if len(z) else (None, inverter.anchors[:0])
        return cls(evidence, wild), factors

    @classmethod
    def merged(cls, parts: list["ChunkStatistics"]) -> "ChunkStatistics":
        wild = np.vstack([np.empty((0, 2), np.intp), *(part.wild for part in parts)])
        return cls(streaming.pooled([part.evidence for part in parts]), wild)
