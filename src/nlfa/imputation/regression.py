"""Predicts each column from the others, once the members have filled their holes.

The members explain all columns at once. A regression can spend itself on one, and so picks up detail that
is too small to pay for a factor. It is a ridge regression plus a Gaussian process on what that leaves.
"""

from dataclasses import dataclass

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
PILOT_ROWS = 300  # enough to show along which directions a column changes
ROUNDNESS = 0.1  # the share of the metric that is spread evenly over the inputs


@dataclass(frozen=True)
class Regression:
    rows: Indices  # the examples that it rests on
    inputs: Indices
    slopes: Floats  # (inputs,)
    metric: Floats  # (inputs, inputs): maps the inputs to the space in which the kernel is round
    weights: Floats  # (rows,)

    @classmethod
    def of(cls, examples: Examples, column: int, rows: Indices, inputs: Indices) -> "Regression":
        x, doubts = examples.values[np.ix_(rows, inputs)], examples.variances[np.ix_(rows, inputs)]
        y, penalty = examples.values[rows, column], np.diag(RIDGE + RIDGE_PER_DOUBT * doubts.sum(0))
        slopes = np.linalg.solve(x.T @ x + penalty, x.T @ y)
        y, pilot = y - x @ slopes, _evenly(len(rows), PILOT_ROWS)
        metric = _metric(x[pilot], doubts[pilot], y[pilot])
        return cls(rows, inputs, slopes, metric, _solved(x, doubts, y, metric))

    def predict(self, examples: Examples, filled: Floats) -> Floats:
        x, known = filled[:, self.inputs], examples.values[np.ix_(self.rows, self.inputs)]
        return x @ self.slopes + _matern(x @ self.metric, known @ self.metric) @ self.weights


def fit(engine: Engine, examples: Examples, groups: Indices, columns: Indices) -> dict[int, Regression]:
    """Regressions for `columns`. A column's inputs come from other groups: its own goes missing with it."""
    most, links = int(np.cbrt(WORK / len(groups))), _links(examples.values)

    def one(column: int) -> Regression:
        inputs, rows = np.flatnonzero(groups != groups[column]), np.flatnonzero(examples.seen[:, column])
        if len(inputs) > MOST_INPUTS:
            inputs = inputs[np.argsort(-np.abs(links @ links[column])[inputs])[:MOST_INPUTS]]
        return Regression.of(examples, column, rows[_evenly(len(rows), most)], inputs)

    return dict(zip(columns.tolist(), engine.map(one, columns), strict=True))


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
    points = x @ round_metric
    pulls = np.exp(-_distances(points, points)) * _solved(x, doubts, y, round_metric)
    gradients = pulls @ points - pulls.sum(1)[:, None] * points
    change = gradients.T @ gradients
    change += np.diag(np.diag(change) + 1e-12)  # the pilot is surer of single inputs than of their mixtures
    metric = np.linalg.cholesky(change / np.trace(change) + ROUNDNESS / n * np.eye(n))
    return metric / (LENGTH * np.sqrt(max((x @ metric).var(0).sum(), 0.01)))


def _solved(x: Floats, doubts: Floats, y: Floats, metric: Floats) -> Floats:
    points = (x @ metric).astype(np.float32)
    kernel, shares = _matern(points, points), (metric**2).sum(1)
    np.fill_diagonal(kernel, 1 + NOISE + NOISE_PER_DOUBT * doubts @ shares / shares.sum())
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, y.astype(np.float32), check_finite=False).astype(float)


def _distances(a: Floats, b: Floats) -> Floats:
    left = np.column_stack([a, (a * a).sum(1), np.ones(len(a), a.dtype)])
    right = np.column_stack([-2 * b, np.ones(len(b), b.dtype), (b * b).sum(1)])
    squares = left @ right.T
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _matern(a: Floats, b: Floats) -> Floats:
    """(1 + r) exp(-r)"""
    result = _distances(a, b)
    for first in range(0, len(a), 32):  # in blocks that stay in cache
        r = result[first : first + 32]
        decay = np.exp(-r)
        r += 1
        r *= decay
    return result


def _evenly(count: int, most: int) -> Indices:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
