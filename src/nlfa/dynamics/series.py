"""Standardised rows on a regular grid in time, in stretches that know nothing of each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from nlfa.inference.interface import Rows
from nlfa.model.packed import Floats, Indices

LEAD = 3  # blank rows before each stretch, which give its first row a past; no model looks further back


@dataclass(frozen=True)
class Series:
    """A step for which the table has no row is a row of holes."""

    z: Floats  # (T, D)
    times: Floats  # (T,) in steps; they set the phase of each cycle
    ages: Indices  # (T,) how many rows of the same stretch come before, the lead included

    @classmethod
    def of(cls, z: Floats, times: Floats, steps: Indices) -> tuple["Series", Indices]:
        """From rows in order, each so many `steps` after the last; 0 starts a stretch.

        Also returns where each of these rows lies on the grid.
        """
        opens = np.append(True, steps[1:] == 0)
        slots = np.cumsum(np.where(opens, LEAD + 1, steps)) - 1
        grid = np.full((slots[-1] + 1, z.shape[1]), np.nan)
        grid[slots] = z
        places = np.arange(len(grid))
        following = np.searchsorted(slots, places)
        firsts = np.maximum.accumulate(np.where(opens, slots - LEAD, 0))
        return cls(grid, times[following] - (slots[following] - places), places - firsts[following]), slots

    @classmethod
    def on_grid(cls, rows: Rows) -> tuple["Series", Indices]:
        """The rows of a table, and where each of them lies on the grid."""
        timeline = rows.timeline
        assert timeline
        series, slots = cls.of(rows.z[timeline.order], timeline.times, timeline.steps)
        return series, timeline.in_table_order(slots)

    def __len__(self) -> int:
        return len(self.z)

    @cached_property
    def rows(self) -> Indices:
        """All but the leads."""
        return np.flatnonzero(self.ages >= LEAD)

    @cached_property
    def stretches(self) -> list[slice]:
        """Each with its lead."""
        return [slice(*ends) for ends in pairwise([*np.flatnonzero(self.ages == 0).tolist(), len(self)])]

    @property
    def ends(self) -> Indices:
        """The last row of each stretch."""
        return np.array([stretch.stop - 1 for stretch in self.stretches])

    def without(self, cells: np.ndarray) -> "Series":
        return replace(self, z=np.where(cells, np.nan, self.z))

    def until(self, stop: int) -> "Series":
        return Series(self.z[:stop], self.times[:stop], self.ages[:stop])

    def excerpt(self, spans: Sequence[tuple[int, int]]) -> "Series":
        """These ranges of rows, each cut off from the others."""
        parts = [self.rows[slice(*np.searchsorted(self.rows, span))] for span in spans]
        rows = np.concatenate(parts)
        steps = np.concatenate([np.arange(len(part)) > 0 for part in parts]) & (self.ages[rows] > LEAD)
        return Series.of(self.z[rows], self.times[rows], steps.astype(np.intp))[0]

    def before(self, ends: Indices, length: int) -> "Series":
        """A stretch of up to `length` rows that ends at each of `ends`."""
        firsts = ends - np.minimum(self.ages[ends], length - 1)
        return self.excerpt(list(zip(firsts, ends + 1, strict=True)))


def lagged(path: Floats, rows: Indices, lags: int) -> Floats:
    """(rows, lags, variables): what came before each of `rows`, the latest first."""
    return path[rows[:, None] - np.arange(1, 1 + lags)]


def interpolated(values: Floats) -> Floats:
    """With straight lines through the holes. An empty column gets zeros."""
    result, places = np.zeros(values.shape), np.arange(len(values))
    for j, column in enumerate(values.T):
        if (seen := ~np.isnan(column)).any():
            result[:, j] = np.interp(places, places[seen], column[seen])
    return result


def run_lengths(marked: np.ndarray) -> Indices:
    """For each marked cell of a (T, D) mask, the length of the run down its column. The others get 0."""
    places = np.arange(len(marked))[:, None]
    before = np.maximum.accumulate(np.where(marked, -1, places))
    after = np.minimum.accumulate(np.where(marked, len(marked), places)[::-1])[::-1]
    return np.maximum(after - before - 1, 0)
