"""Redraws holes by chained regressions, so that drawn tables keep the linear relations between columns.

The members explain columns by a few factors, and shrink what two columns share beyond those. That helps a
single fill, but biases a regression on drawn tables, which pooled intervals cannot show. So a column whose
fills are nearly linear in the others is drawn again, from

    x_j | others, s  ~  b . (1, others, f_j(s)) + residual,

where s is one member's draw of the row's factors. If the member is right, b gives its f_j(s) all the weight
and nothing changes. The hole takes the value of a training row with a like prediction (predictive mean
matching). Each completed table has its own bootstrap sample of the training rows, for b and for the donors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from nlfa.imputation.neighbours import Examples
from nlfa.inference.cells import CellPrediction
from nlfa.model.packed import Floats, Indices

SWEEPS = 5  # over the columns; the chain starts at the members' answer, which is near
DONORS = 10  # a bootstrap sample holds each row about twice, so these are some five different rows
FAR = 0.5  # residual standard deviations: a donor whose prediction is farther lends only its residual
CURVED = 0.25  # of a hole's variance: fills that a line misses by more are left to the members
ROWS_PER_WEIGHT = 4  # with fewer, a regression is too noisy, and the members' shrinkage is needed
MOST_COLUMNS = 100  # the time of a sweep grows with the cube of this
RIDGE = 0.01  # in rows; it only keeps collinear inputs apart


@dataclass(frozen=True)
class Equation:
    own: np.ndarray  # (columns,): a number, or the indicators of a category
    weights: Floats  # (inputs, own columns)
    predictions: KDTree  # of the donors
    donors: Floats  # (donors, own columns)
    spread: float  # of the residuals

    @classmethod
    def of(cls, own: np.ndarray, z: Floats, signal: Floats) -> "Equation":
        """From completed rows in which the own columns were observed."""
        inputs, donors = _inputs(own, z, signal), z[:, own]
        weights = np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1]), inputs.T @ donors)
        predictions = inputs @ weights
        return cls(own, weights, KDTree(predictions), donors, float((donors - predictions).std()))

    def redraw(self, z: Floats, holes: np.ndarray, signal: Floats, rng: np.random.Generator) -> None:
        """Changes z in the holes of the own columns."""
        rows = np.flatnonzero(holes[:, self.own].all(1))
        if not len(rows):
            return
        wanted = _inputs(self.own, z[rows], signal[rows]) @ self.weights
        nearest = self.predictions.query(wanted, DONORS)[1]
        chosen = nearest[np.arange(len(rows)), rng.integers(DONORS, size=len(rows))]
        gaps = wanted - self.predictions.data[chosen]
        far = (np.abs(gaps) > FAR * self.spread) & (gaps.shape[1] == 1)
        z[np.ix_(rows, self.own)] = self.donors[chosen] + far * gaps


def suited(examples: Examples, groups: Indices) -> list[np.ndarray]:
    """A mask of the columns of each group that has holes, enough observed cells, and nearly linear fills."""
    found: list[np.ndarray] = []
    for group in np.unique(groups) if len(groups) <= MOST_COLUMNS and np.ptp(groups) else ():
        own = groups == group
        seen, holes = examples.seen[:, own].all(1), np.asarray(~examples.seen[:, own].any(1))
        enough = seen.sum() >= max(ROWS_PER_WEIGHT * (len(groups) + 1), 2 * DONORS)
        if enough and holes.any() and curvature(examples, own, holes) < CURVED:
            found.append(own)
    return found


def curvature(examples: Examples, own: np.ndarray, holes: np.ndarray) -> float:
    """The mean square by which a line in the other columns misses the fills, over the holes' variance."""
    inputs = np.column_stack([np.ones(len(holes)), examples.values[:, ~own]])
    fills, spare = examples.values[:, own], holes.sum() - inputs.shape[1]
    # The holes' own line is free of the bias that is to be mended, but needs enough of them.
    among, count = (holes, spare) if spare >= inputs.shape[1] else (np.ones_like(holes), holes.sum())
    misses = fills[holes] - inputs[holes] @ np.linalg.lstsq(inputs[among], fills[among])[0]
    return float((misses**2).sum() / count / examples.variances[np.ix_(holes, own)].sum(1).mean())


def learned(
    examples: Examples, columns: Sequence[np.ndarray], signal: Floats, rng: np.random.Generator
) -> list[Equation]:
    """The equations of one completed table: the last of a chain over the training rows."""
    z, holes = examples.values.copy(), ~examples.seen
    equations: list[Equation] = []
    for _ in range(SWEEPS):
        equations = []
        for own in columns:
            seen = np.flatnonzero(~holes[:, own].any(1))
            rows = rng.choice(seen, len(seen))
            equations.append(Equation.of(own, z[rows], signal[rows]))
            equations[-1].redraw(z, holes, signal, rng)
    return equations


def redrawn(
    equations: Sequence[Equation], z: Floats, holes: np.ndarray, signal: Floats, rng: np.random.Generator
) -> Floats:
    z = z.copy()
    for _ in range(SWEEPS):
        for equation in equations:
            equation.redraw(z, holes, signal, rng)
    return z


def drawn_signal(prediction: CellPrediction, weights: Floats, rng: np.random.Generator) -> Floats:
    """f(s) for one draw of each row's factors: a member's draw without its noise, and on its own scale."""
    zeros, ones = np.zeros(prediction.mean.shape), np.ones(prediction.mean.shape)
    bare = replace(prediction, noise=0 * prediction.noise, mean=zeros, variance=ones, hidden=(zeros, ones))
    return bare.draw(weights, rng)


def _inputs(own: np.ndarray, z: Floats, signal: Floats) -> Floats:
    return np.column_stack([np.ones(len(z)), z[:, ~own], signal[:, own]])
