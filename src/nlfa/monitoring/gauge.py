"""Scores rows that stand alone, by three chances that a normal row is as far out.

    row       of so low a density on the hidden scale: its squared distance, plus its cluster's rarity
    cell      of so bad a worst cell, where each column's errors follow a Student's t of their own
    extent    of values so far from the columns' means

The score is -log of a weighted mean of their inverses, which is about a log chance again. Clusters and bends
can learn a group of abnormal rows on the outskirts, which the extent still ranks low. It is bounded, so
that a rare but normal mode raises few alarms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, gammaln, softmax, stdtrit

from nlfa.inference.interface import LeaveOneOut
from nlfa.model.packed import Floats
from nlfa.monitoring.tail import Tail, log_beyond

CELL_WEIGHT, CELL_START = 1.0, 0.1  # a worst cell with a higher chance than the second says nothing
LEAST_EXTENT_CHANCE = 0.01
DOFS = np.array([2.5, 3, 4, 5, 7, 10, 15, 30, 100])  # equally likely
UPPER = 0.1  # the share of a column's errors that show its tail
POOLED_CELLS = 10  # so many of those are borrowed from all columns
LEAST_EDGE = (
    1.2  # deviations, at which they start; a level that is nearly sure would else make any other wild
)
NEAR = 4  # squared scales, within which a cell is not worth looking up
CORRELATED_ROWS = 300  # show how alike the columns are


def distances(found: LeaveOneOut) -> Floats:
    """With the rarities, and bent so that they stay positive."""
    if found.rarities is None or not found.rarities.any():
        return found.distances
    unit = np.maximum(found.counts, 1) / 4
    return unit * np.logaddexp(0, (found.distances + found.rarities) / unit)


@dataclass(frozen=True)
class Gauge:
    tail: Tail
    cell_scales: Floats  # (D,), squared
    cell_dofs: Floats
    centres: Floats  # (D,): of the hidden values
    variances: Floats
    redundancy: (
        float  # how many columns say the same, by their squared correlations; infinite with covariates
    )

    @classmethod
    def of(cls, found: LeaveOneOut, tail: Tail, covariates: bool) -> "Gauge":
        """From normal rows."""
        assert found.squares is not None and found.hidden is not None
        seen = ~np.isnan(found.hidden)
        centres = np.nansum(found.hidden, 0) / np.maximum(seen.sum(0), 1)
        apart = np.where(seen, found.hidden - centres, 0)
        variances = ((apart**2).sum(0) + 1) / (seen.sum(0) + 1)
        some = apart[:: -(-len(apart) // CORRELATED_ROWS)] / np.sqrt(variances)
        products = some @ some.T  # their squares sum to those of the columns' products
        alike = ((products**2).sum() - (products.diagonal() ** 2).sum()) / max(len(some) ** 2 - len(some), 1)
        redundancy = np.inf if covariates else max(alike / (seen.mean() ** 2 * len(centres)), 1.0)
        return cls(tail, *_cell_tails(found.squares), centres, variances, float(redundancy))

    @property
    def scale(self) -> float:
        return self.tail.scale

    def stretched(self, samples: Sequence[LeaveOneOut]) -> "Gauge":
        return replace(self, tail=self.tail.stretched([(distances(each), each.counts) for each in samples]))

    def log_chances(self, verdict: LeaveOneOut) -> Floats:
        assert verdict.squares is not None and verdict.hidden is not None
        counts = np.maximum(verdict.counts, 1)
        row = -self.tail.scores(distances(verdict), verdict.counts)

        squares, cells = verdict.squares / self.cell_scales, np.zeros(verdict.squares.shape)
        far = np.nonzero(squares > NEAR)
        cells[far] = log_beyond(squares[far], 1, self.cell_dofs[far[1]])
        cell = -cells.min(1) - np.log(counts)  # Bonferroni's
        with np.errstate(all="ignore"):
            cell += np.log(CELL_WEIGHT * np.maximum(1 - np.exp(-cell) / CELL_START, 0))

        total, weight = np.logaddexp(row, cell), 0.0
        if np.isfinite(self.redundancy):
            alike = 1 + (self.redundancy - 1) * (counts - 1) / max(len(self.centres) - 1, 1)
            extent = np.nansum((verdict.hidden - self.centres) ** 2 / self.variances, axis=1)
            weight = 1 / self.redundancy
            chance = chdtrc(counts / alike, extent / alike) + LEAST_EXTENT_CHANCE
            total = np.logaddexp(total, np.log(weight * (1 + LEAST_EXTENT_CHANCE) / chance))
        return np.where(verdict.counts > 0, np.minimum(np.log1p(weight) - total, 0), 0)


def log_student(squares: Floats, scale: Floats | float, dof: Floats | float) -> Floats:
    """The log density of a Student's t with this squared scale, at the root of `squares`."""
    peak = gammaln((dof + 1) / 2) - gammaln(dof / 2) - np.log(np.pi * dof * scale) / 2
    return peak - (dof + 1) / 2 * np.log1p(squares / (dof * scale))


def _cell_tails(squares: Floats) -> tuple[Floats, Floats]:
    """Each column's squared scale and degrees of freedom, from its largest errors."""
    ordered, counts = -np.sort(-np.nan_to_num(squares, nan=-1), axis=0), (~np.isnan(squares)).sum(0)
    tops = (UPPER * counts).astype(int)
    edges = np.maximum(np.take_along_axis(ordered, tops[None], 0)[0], LEAST_EDGE**2)
    edges = (tops * edges + POOLED_CELLS * np.median(edges)) / (tops + POOLED_CELLS)
    ratios = ordered[: 2 * tops.max()] / edges
    starts = stdtrit(DOFS, UPPER / 2) ** 2
    fits = np.array(
        [
            np.where(ratios > 1, log_student(np.abs(ratios), 1 / start, dof), 0).sum(0)
            for dof, start in zip(DOFS, starts, strict=True)
        ]
    )
    fits += fits.sum(1, keepdims=True) * min(POOLED_CELLS / max(tops.sum(), 1), 1)
    dofs = 1 / (1 / DOFS @ softmax(fits, axis=0))
    return edges / stdtrit(dofs, UPPER / 2) ** 2, dofs
