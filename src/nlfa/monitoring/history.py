"""A first look at a history, before any flexible model can make room for its faults.

A plain linear model of the numbers is fitted to its nearest rows, twice. Rows that lie far from it
are abnormal, unless they lie together: then they are a mode, which the user may strike out.
"""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from nlfa.inference.interface import LeaveOneOut
from nlfa.inference.rows import Inverter
from nlfa.inference.surprise import Detector
from nlfa.learning.kinds import COUNT, GAUSSIAN, REAL
from nlfa.learning.marginals import piled
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search import starts
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.monitoring import modes, tail
from nlfa.table.schema import Schema

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 30, 5000, 1 << 21  # that are fitted
FALSE_SHARE = 0.05  # of the far rows, so many may be the end of a heavy tail
LEAST_COMPANY, FEWEST_IN_COMPANY = 0.015, 6  # of the rows, within the reach of one
MOST_COMPARED = 1000
TWINS, NEAR_SHARE, MEASURED_ROWS = 2, 0.9, 200  # so many, as near as they are for this share of so many rows


class Survey(NamedTuple):
    """Of each row."""

    modes: Indices  # numbered from the largest
    far: np.ndarray  # by itself
    together: np.ndarray  # far, but in a mode

    def at(self, rows: np.ndarray) -> "Survey":
        return Survey(*(part[rows] for part in self))


def surveyed(engine: Engine, schema: Schema, z: Floats) -> Survey:
    """Levels and ratings do not count, since nothing could lie between them. The same z gives the same."""
    numbers = np.array([kind.kind in (REAL, COUNT, GAUSSIAN) for kind in schema.model_kinds], bool)
    numbers &= ~schema.is_indicator
    labels, far = modes.labels(z[:, numbers]), np.zeros(len(z), bool)
    together = far.copy()
    for j in np.flatnonzero(numbers):  # a rare value beside a pile is not far
        counts = np.unique(z[:, j][~np.isnan(z[:, j])], return_counts=True)[1]
        numbers[j] = len(counts) > 1 and not piled(counts).any()
    if (~np.isnan(z[:, numbers])).any(1).sum() >= FEWEST_ROWS:
        found = _rigid_verdict(engine, np.hstack([z[:, numbers], z[:, schema.D :]]), schema.U)
        far = tail.beyond_any_tail(found.distances, found.counts, FALSE_SHARE)
        together[far] = _in_company(found, far)
        together |= with_twins(z, far)
        mostly_far = (np.bincount(labels, far) > np.bincount(labels) / 2)[labels]
        if (together & ~mostly_far).sum() >= FEWEST_IN_COMPANY:
            labels = np.where(together & ~mostly_far, labels.max() + 1, labels)
        together |= far & mostly_far
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return Survey(ranks[labels], far & ~together, together)


def with_twins(z: Floats, odd: np.ndarray) -> np.ndarray:
    """The `odd` rows that have others as near as usual rows have neighbours. Faults seldom repeat so well."""
    x, result = np.clip(np.nan_to_num(z), -modes.REACH, modes.REACH), np.zeros(len(z), bool)
    if odd.sum() > TWINS:
        usual = x[~odd][:: -(-len(x) // MOST_ROWS)]
        reach = np.quantile(_to_neighbour(usual[:: -(-len(usual) // MEASURED_ROWS)], usual), NEAR_SHARE)
        result[odd] = _to_neighbour(x[odd], x[odd]) <= reach
    return result


def _to_neighbour(rows: Floats, among: Floats) -> Floats:
    return NearestNeighbors(n_neighbors=1 + TWINS, algorithm="brute").fit(among).kneighbors(rows)[0][:, -1]


def _rigid_verdict(engine: Engine, x: Floats, U: int) -> LeaveOneOut:
    """In the end each half is judged by the other, or the rows that were left out would stand out."""
    cells, odd = x[:, : x.shape[1] - U], np.arange(len(x)) % 2 == 1
    counts = (~np.isnan(cells)).sum(1)

    def nearest(distances: Floats) -> np.ndarray:
        means = np.where(counts > 0, distances / np.maximum(counts, 1), np.nan)
        return np.asarray(means <= np.nanquantile(means, 1 - tail.MOST_ABNORMAL))

    def judged(rows: Floats, by: Floats) -> LeaveOneOut:
        by = by[:: -(-len(by) // min(MOST_ROWS, MOST_CELLS // x.shape[1]))]
        run = starts.first_linear(FitSettings(engine, 1e-3, 100), Cells(by, (), U), None, 0.0)
        return Detector.of(engine, Inverter.of(run.point), by, np.zeros(run.net.D)).measure(engine, rows)[0]

    near = nearest(judged(x, x[nearest(np.nansum((cells - np.nanmedian(cells, 0)) ** 2, axis=1))]).distances)
    odd[near] = np.arange(near.sum()) % 2 == 1
    halves = [judged(x[odd == side], x[near & (odd != side)]) for side in (False, True)]
    return LeaveOneOut.joined(halves, np.argsort(np.argsort(odd, kind="stable")))


def _in_company(found: LeaveOneOut, far: np.ndarray) -> np.ndarray:
    """For the far rows. Two are (y - y')' C^-1 (y - y') apart: in one mode, twice a usual distance."""
    assert found.hidden is not None
    y = np.where(np.isnan(found.hidden[far]), found.expected[far], found.hidden[far])
    pulls, step = (y - found.expected[far]) / found.variances[far], -(-len(y) // MOST_COMPARED) or 1
    own = (y * pulls).sum(1)
    between = own[:, None] + own[::step] - y @ pulls[::step].T - pulls @ y[::step].T
    reach = 2 * np.quantile(found.distances[~far], 1 - tail.MOST_ABNORMAL)
    core = step * (between[::step] < reach).sum(1) >= max(LEAST_COMPANY * len(far), FEWEST_IN_COMPANY)
    return np.asarray((between[:, core] < 2 * reach).any(1))
