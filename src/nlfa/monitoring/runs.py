"""Stuck and missing sensors: how long a column has repeated its value, or shown none, against its habit.

The columns are followed by the row as a whole, which is stuck if all its cells are. A value on which a
column often rests, such as a pile at zero, is given longer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nlfa.inference.interface import Timeline
from nlfa.learning.marginals import piled
from nlfa.model.packed import Floats
from nlfa.table.columns import OTHER, Column
from nlfa.table.schema import Schema
from nlfa.table.words import censored_code

SHORTEST = 7  # rows of a run that raises an alarm
MARGINS = np.array([2, 4, 2])[
    :, None
]  # times the longest in the fit: of other values, of rests, and of holes
LASTING = 0.1  # a column that was in one run for this share of the fit's rows may stay in one for ever
MOST_RESTS = 12
COARSE = 0.25  # of a column's usual change; a value that is rounded by more may repeat by itself
STATE_ROWS = 5  # the last value; its run; that of holes; whether it was coarse, and the one before its run


class RunState(NamedTuple):
    time: float
    columns: Floats  # (STATE_ROWS, columns + 1)


@dataclass(frozen=True)
class Runs:
    watched: np.ndarray  # (columns,)
    rests: Floats  # (MOST_RESTS, columns), with NaN for none and infinity first for all
    changes: Floats  # (columns,): the median size of those that are not zero
    longest: Floats  # (3, columns + 1); see MARGINS
    n_rows: int
    states: Mapping[str, RunState] = field(default_factory=dict)  # by the text of each series' label

    @classmethod
    def of(cls, schema: Schema, codes: Floats, timeline: Timeline) -> "Runs":
        """From the `readings` of normal rows."""
        n = codes.shape[1]
        rests, changes = np.full((MOST_RESTS, n), np.nan), np.zeros(n)
        for j, cells in enumerate(codes[timeline.order].T):
            values, counts = np.unique(cells := cells[np.isfinite(cells)], return_counts=True)
            if schema.columns[j].levels or len(schema.domains[j].answers) or len(values) < 2:
                rests[0, j] = np.inf
            else:
                own = values[piled(counts) | ((values == 0) & (counts > 1))][:MOST_RESTS]
                rests[: len(own), j], changes[j] = own, np.median(np.abs(np.diff(cells))[np.diff(cells) != 0])
        watched = np.array([each.kind != OTHER and not each.known for each in schema.columns[:n]])
        return cls(watched, rests, changes, np.zeros((3, n + 1)), 0).learned(codes, timeline)

    @property
    def holds_rows(self) -> bool:
        return bool(self.states)

    def without_rows(self) -> "Runs":
        return replace(self, states={})

    def learned(self, codes: Floats, timeline: Timeline) -> "Runs":
        """With the runs of these rows taken as usual."""
        found = [lengths.max(1) for _, _, lengths, _ in self._followed(codes, None, timeline)]
        return replace(self, longest=np.max([self.longest, *found], axis=0), n_rows=self.n_rows + len(codes))

    def advanced(self, codes: Floats, widths: Floats | None, timeline: Timeline) -> "Runs":
        found = {label: state for label, _, _, state in self._followed(codes, widths, timeline)}
        return replace(self, states={**self.states, **found})

    def overdue(self, codes: Floats, widths: Floats | None, timeline: Timeline) -> Floats:
        """(2, rows, columns): each cell's run of one value, and of holes, over what is allowed."""
        allowed = np.maximum(MARGINS * self.longest + 1, SHORTEST)
        allowed[self.longest > max(LASTING * self.n_rows, SHORTEST)] = np.inf
        result, seen = np.zeros((2, *codes.shape)), ~np.isnan(codes)
        for _, rows, lengths, _ in self._followed(codes, widths, timeline):
            ratios = lengths / allowed[:, None]
            ratios = np.maximum(ratios[:, :, :-1], ratios[:, :, -1:] * (self.changes > 0))
            result[:, rows] = ratios[:2].max(0) * seen[rows], ratios[2]
        return result * self.watched

    def _followed(
        self, codes: Floats, widths: Floats | None, timeline: Timeline
    ) -> Iterator[tuple[str, np.ndarray, Floats, RunState]]:
        """For each series: its label, its rows in order, the lengths of their runs so far, and its state."""
        coarse = np.zeros(codes.shape, bool) if widths is None else widths > COARSE * self.changes
        for label, run in timeline.runs.items():
            rows, times, state = timeline.order[run], timeline.times[run], self.states.get(str(label))
            follows = state and (timeline.counted or times[0] > state.time)
            first = np.zeros((STATE_ROWS, codes.shape[1] + 1))
            first[0] = np.nan
            lengths, after = self._lengths(
                codes[rows], coarse[rows], state.columns if state and follows else first
            )
            yield str(label), rows, lengths, RunState(float(times[-1]), after)

    def _lengths(self, x: Floats, coarse: np.ndarray, state: Floats) -> tuple[Floats, Floats]:
        """A hole neither ends a run of one value nor adds to it."""
        last, repeats, holes, was_coarse, began_coarse = state
        shown, seen, x = ~np.isnan(x), np.isfinite(x), np.where(np.isinf(x), np.nan, x)
        values = _carried(last[:-1], x)
        changed = seen & (x != values[:-1])
        coarseness = _carried(was_coarse[:-1], np.where(seen, coarse, np.nan))
        before = _carried(began_coarse[:-1], np.where(changed, coarseness[:-1], np.nan))
        counted = seen & (changed | ~(coarse & (before[1:] > 0)))
        resting = (x[:, None] == self.rests).any(1) | np.isinf(self.rests[0])

        def and_row(cells: np.ndarray, least: int = 1) -> np.ndarray:
            return np.column_stack([cells, (cells & self.watched).sum(1) >= least])

        changed, shown, moving = and_row(changed), and_row(shown), and_row(counted & ~resting)
        counted = and_row(counted, 2) | changed
        repeats, holes = _counted(counted, changed, repeats), _counted(~shown, shown, holes)
        padded = (np.append(each[-1], 0) for each in (values, coarseness, before))
        after = np.array([next(padded), repeats[-1], holes[-1], *padded])
        return np.array([repeats * moving, repeats * (counted & ~moving), holes]), after


def readings(columns: Sequence[Column], codes: Floats) -> Floats:
    """The codes as `Runs` takes them. A cell such as <5 is infinite: no hole, but no reading that repeats."""
    codes = np.array(codes, float)
    for j, column in enumerate(columns[: codes.shape[1]]):
        codes[np.isin(codes[:, j], [censored_code(*limit) for limit in column.limits]), j] = np.inf
    return codes


def _carried(first: Floats, values: Floats) -> Floats:
    """With the row `first` before them, and each NaN replaced by what came before it."""
    return pd.DataFrame(np.vstack([first, values])).ffill().to_numpy()


def _counted(counted: np.ndarray, starts: np.ndarray, before: Floats) -> Floats:
    """How many rows have counted since the last start, that one included."""
    sums = before + counted.cumsum(0)
    return np.asarray(sums - np.maximum.accumulate(np.where(starts, sums - counted, 0)))
