"""One pass over all rows of a table, in rounds. Rows stay where they are; sums and weights travel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nlfa.inference.rows import Inverter, chunks
from nlfa.learning import streaming
from nlfa.learning.streaming import GROWTH, BatchStatistics, Learner
from nlfa.model.engine import MOST_SHARDS, Engine
from nlfa.model.packed import Floats, Indices
from nlfa.table.schema import Schema
from nlfa.table.sources import Parts

RUN = 32  # rows that are read together: long enough for a disk, short enough to mix a sorted table

Span = tuple[float, float]  # a range of shares of each part, in a shuffled order of its rows
Screen = Callable[[Engine, Floats, Indices], Floats]  # hides some cells of standardised rows at these places


class Evidence(NamedTuple):
    statistics: list[BatchStatistics | None]  # for each network; None if all rows are blank
    wild: Indices  # (cells, 2)


@dataclass(frozen=True)
class Round:
    """Asks some networks what the rows within `span` say about their weights."""

    schema: Schema
    inverters: Sequence[Inverter]
    span: Span
    seed: int
    screen: Screen | None = None

    def over(self, engine: Engine, table: Parts) -> Evidence:
        return table.reduce(engine, self._visit, _merged)

    def _visit(self, engine: Engine, codes: Floats, first: int) -> Evidence:
        rng = np.random.default_rng([self.seed, first])
        count = -(-len(codes) // RUN)
        start, stop = (np.array(self.span) * count + rng.random()).astype(int)
        rows = (RUN * np.sort(rng.permutation(count)[start:stop])[:, None] + np.arange(RUN)).ravel()
        rows = rows[rows < len(codes)]
        widest = max((inverter.net for inverter in self.inverters), key=lambda net: net.n_factors)
        pieces = [rows[chunk] for chunk in chunks(widest, len(rows))]
        nothing = Evidence([None] * len(self.inverters), np.empty((0, 2), np.intp))

        def shard(k: int) -> Evidence:
            total = nothing
            for piece in pieces[k::MOST_SHARDS]:
                found = self._observed(engine, np.asarray(codes[piece], float), first + piece)
                total = _merged([total, found])
            return total

        return _merged([nothing, *engine.map(shard, range(min(len(pieces), MOST_SHARDS)))])

    def _observed(self, engine: Engine, codes: Floats, positions: Indices) -> Evidence:
        z = self.schema.standardise(codes)
        z = self.screen(engine, z, positions) if self.screen else z
        z = z[self.schema.shown(z)]
        found = [streaming.observe(engine, each, z)[0] if len(z) else None for each in self.inverters]
        return Evidence(found, self.schema.wild_cells(codes, positions))


def spans(seen: float, n_rows: int) -> list[Span]:
    """The rounds of a pass over so many rows, for a model that has `seen` some."""
    marks = np.geomspace(seen, seen + n_rows, 2 + int(math.log(1 + n_rows / seen, GROWTH)))
    return list(pairwise([0.0, *((marks[1:-1] - seen) / n_rows), 1.0]))


def taught(
    engine: Engine,
    table: Parts,
    schema: Schema,
    learners: Sequence[Learner],
    seed: int,
    screen: Screen | None,
    on_rows: Callable[[float], None],
) -> tuple[list[Learner], Indices]:
    """The learners after one pass over the table, and its wild cells."""
    learners, wild, shown = list(learners), [], 0.0
    for span in spans(min(learner.memory.seen for learner in learners), table.n_rows):
        on_rows(span[0])
        found = Round(schema, [each.inverter for each in learners], span, seed, screen).over(engine, table)
        wild.append(found.wild)
        for k, statistics in enumerate(found.statistics):
            if statistics:
                shown += statistics.sums.n_rows * (k == 0)
                learners[k] = learners[k].adapted(statistics, shown / span[1])
    counted = [replace(each, memory=replace(each.memory, seen=max(shown, 1.0))) for each in learners]
    return counted, np.unique(np.vstack(wild), axis=0)


def _merged(parts: list[Evidence]) -> Evidence:
    by_network = zip(*(part.statistics for part in parts), strict=True)
    return Evidence(list(map(streaming.pooled, by_network)), np.vstack([part.wild for part in parts]))
