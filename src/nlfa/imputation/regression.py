"""Predicts each column from the others, once the members have filled their holes.

The members explain all columns at once. A regression can spend itself on one, and so picks up detail that
is too small to pay for a factor. It is a ridge regression plus a Gaussian process on what that leaves.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from nlfa.imputation.neighbours import Examples
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices

MOST_INPUTS = 32  # keeps the cost linear in the number of columns
RANK, SHRINKAGE = 64, 0.1  # of the covariance by which a wide table's inputs are chosen
WORK = 4e11  # bounds columns * rows^3, and so the time that the Cholesky factors take
RIDGE, RIDGE_PER_DOUBT = 0.1, 2.0  # an input is trusted less, the more of it was filled
LENGTH = 2.0  # the kernel's length scale, for inputs whose variances add up to one
NOISE, NOISE_PER_DOUBT = 0.003, 0.09  # likewise for a row; the least noise keeps single precision safe
STAND_IN_NOISE = 0.001  # the least noise, for a regression that rests on made-up rows
PILOT_ROWS = 300  # enough to show along which directions a column changes, and whether more rows would pay
ROUNDNESS = 0.1  # the share of the metric that is spread evenly over the inputs
BLOCK = 64  # rows of a kernel matrix that are computed at once, so that the work stays in cache


@dataclass(frozen=True)
class ColumnRegression:
    rows: Indices  # the examples that it rests on
    inputs: Indices
    slopes: Floats  # (inputs,)
    metric: Floats  # (inputs, inputs): maps the inputs to the space in which the kernel is round
    weights: Floats  # (rows,)

    @classmethod
    def pilot(cls, examples: Examples, column: int, inputs: Indices) -> "ColumnRegression":
        """Finds the metric. Its Gaussian process rests on a few rows."""
        slopes, rows, points = _ridge(examples, column, inputs, PILOT_ROWS)
        metric = _metric(*points)
        return cls(rows, inputs, slopes, metric, _solved(*points, metric))

    def refitted(self, examples: Examples, column: int, most: int) -> "ColumnRegression":
        """With the same inputs and metric, on at most so many of these examples."""
        slopes, rows, points = _ridge(examples, column, self.inputs, most)
        return replace(self, rows=rows, slopes=slopes, weights=_solved(*points, self.metric))

    def distilled(self, examples: Examples, column: int, points: Floats) -> "ColumnRegression":
        """Resting on a few `points` Z in place of the examples X, as a subset of regressors:

        weights = (K_ZX K_XZ / noise + K_ZZ)^-1 K_ZX y / noise
        """
        slopes, _, (x, doubts, y) = _ridge(examples, column, self.inputs, len(examples.values))
        points, shares = points[:, self.inputs] @ self.metric, (self.metric**2).sum(1)
        across, among = _matern(*_factors(x @ self.metric, points)), _matern(*_factors(points, points))
        weighted = across.T / (STAND_IN_NOISE + NOISE_PER_DOUBT * doubts @ shares / shares.sum())
        weights = np.linalg.solve(weighted @ across + among + 1e-6 * np.eye(len(points)), weighted @ y)
        return replace(self, rows=np.arange(len(points)), slopes=slopes, weights=weights)

    def predict(self, examples: Examples, filled: Floats) -> Floats:
        x, known = filled[:, self.inputs], examples.values[np.ix_(self.rows, self.inputs)]
        left, right = _factors(x @ self.metric, known @ self.metric)
        bends = [_matern(left[k : k + BLOCK], right) @ self.weights for k in range(0, len(x), BLOCK)]
        return x @ self.slopes + np.concatenate(bends)


def pilots(
    engine: Engine, examples: Examples, groups: Indices, columns: Indices
) -> dict[int, ColumnRegression]:
    """Regressions for `columns`. A column's inputs come from other groups: its own goes missing with it."""
    links = _links(examples.values)

    def one(column: int) -> ColumnRegression:
        inputs = np.flatnonzero(groups != groups[column])
        if len(inputs) > MOST_INPUTS:
            inputs = inputs[np.argsort(-np.abs(links @ links[column])[inputs])[:MOST_INPUTS]]
        return ColumnRegression.pilot(examples, column, inputs)

    return dict(zip(columns.tolist(), engine.map(one, columns), strict=True))


def refitted(
    engine: Engine, examples: Examples, regressions: dict[int, ColumnRegression], thorough: np.ndarray
) -> dict[int, ColumnRegression]:
    """On these examples: as many as time allows in the `thorough` columns, and a pilot's in the others."""
    most = np.where(thorough, int(np.cbrt(WORK / len(thorough))), PILOT_ROWS)
    found = engine.map(lambda j: regressions[j].refitted(examples, j, most[j]), regressions)
    return dict(zip(regressions, found, strict=True))


def _ridge(
    examples: Examples, column: int, inputs: Indices, most: int
) -> tuple[Floats, Indices, tuple[Floats, Floats, Floats]]:
    """The slopes from all rows that show the column; `most` of those, with inputs, doubts and residuals."""
    rows = np.flatnonzero(examples.seen[:, column])
    x, doubts = examples.values[:, inputs][rows], examples.variances[:, inputs][rows]
    y, penalty = examples.values[rows, column], np.diag(RIDGE + RIDGE_PER_DOUBT * doubts.sum(0))
    slopes, some = np.linalg.solve(x.T @ x + penalty, x.T @ y), _evenly(len(rows), most)
    return slopes, rows[some], (x[some], doubts[some], (y - x @ slopes)[some])


def _links(values: Floats) -> Floats:
    """Rows whose dot products are the partial correlations of the columns, under a low-rank covariance."""
    if values.shape[1] <= MOST_INPUTS:
        return np.empty((0, 0))
    _, sizes, axes = np.linalg.svd(values[_evenly(len(values), 1000)], full_matrices=False)
    variances = sizes[:RANK] ** 2 / min(len(values), 1000)
    links = axes[:RANK].T * np.sqrt(variances / (variances + SHRINKAGE))
    return links / np.sqrt(1 - (links**2).sum(1, keepdims=True))


def _metric(x: Floats, doubts: Floats, y: Floats) -> Floats:
    """Stretches the directions in which a pilot fit with a round kernel changes fastest."""
    n = x.shape[1]
    round_metric = np.eye(n) / (LENGTH * np.sqrt(n))
    points = (x @ round_metric).astype(np.float32)
    pulls = np.exp(-_distances(*_factors(points, points)))
    pulls *= _solved(x, doubts, y, round_metric).astype(np.float32)
    gradients = (pulls @ points - pulls.sum(1)[:, None] * points).astype(float)
    change = gradients.T @ gradients
    change += np.diag(np.diag(change) + 1e-12)  # the pilot is surer of single inputs than of their mixtures
    metric = np.linalg.cholesky(change / np.trace(change) + ROUNDNESS / n * np.eye(n))
    return metric / (LENGTH * np.sqrt(max((x @ metric).var(0).sum(), 0.01)))


def _solved(x: Floats, doubts: Floats, y: Floats, metric: Floats) -> Floats:
    points = (x @ metric).astype(np.float32)
    (left, right), shares = _factors(points, points), (metric**2).sum(1)
    kernel = np.empty((len(x), len(x)), np.float32)
    for first in range(0, len(x), BLOCK):  # the factorisation reads only this triangle
        kernel[first : first + BLOCK, first:] = _matern(left[first : first + BLOCK], right[first:])
    np.fill_diagonal(kernel, 1 + NOISE + NOISE_PER_DOUBT * doubts @ shares / shares.sum())
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, y.astype(np.float32), check_finite=False).astype(float)


def _factors(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Rows whose dot products are the squared distances between those of a and b."""
    left = np.column_stack([a, (a * a).sum(1), np.ones(len(a), a.dtype)])
    return left, np.column_stack([-2 * b, np.ones(len(b), b.dtype), (b * b).sum(1)])


def _distances(left: Floats, right: Floats) -> Floats:
    squares = left @ right.T
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _matern(left: Floats, right: Floats) -> Floats:
    """(1 + r) exp(-r)"""
    r = _distances(left, right)
    decay = np.exp(-r)
    r += 1
    r *= decay
    return r


def _evenly(count: int, most: int) -> Indices:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
