"""Simple rivals that use time. A filler returns the whole series; a forecaster is a function of the past."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.sparse.linalg import factorized
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from benchmarks.series_problems import STEPS


def lines(values):
    return pd.DataFrame(values).interpolate(limit_direction="both").to_numpy(copy=True).reshape(values.shape)


def forest(values):
    """Two rounds of extra trees, from the other columns in three rows and from a line through the gap.

    Each column learns from five copies of its own gaps, moved to other times.
    """
    rng, n, result = np.random.default_rng(0), len(values), lines(values)

    def inputs(j, column):
        seen, others = np.flatnonzero(~np.isnan(column)), np.delete(result, j, axis=1)
        after = np.searchsorted(seen, np.arange(n))
        nearest = np.abs(seen[np.clip([after - 1, after], 0, len(seen) - 1)] - np.arange(n)).min(0)
        return np.column_stack([*(np.roll(others, k, axis=0) for k in (-1, 0, 1)), lines(column), nearest])

    for j in 2 * list(range(values.shape[1])):
        column, holes = values[:, j], np.isnan(values[:, j])
        gaps = [np.roll(holes, shift) & ~holes for shift in rng.integers(n // 20, n - n // 20, 5)]
        questions = np.vstack([inputs(j, np.where(gap, np.nan, column))[gap] for gap in gaps])
        trees = ExtraTreesRegressor(50, min_samples_leaf=2, max_features=0.5, random_state=0)
        trees.fit(questions, np.hstack([column[gap] for gap in gaps]))
        result[holes, j] = trees.predict(inputs(j, column)[holes])
    return result


class Autoregression:
    """Two lags of all columns, and four harmonics of a period, by twelve rounds of stochastic EM."""

    def __init__(self, values, period):
        self.turns = 2j * np.pi * np.arange(1, 5 * bool(period)) / (period or 1)
        rng, holes, path, means = np.random.default_rng(0), np.isnan(values), lines(values), []
        for _ in range(12 if holes.any() else 0):
            mean, deviation = self._smoothed(values, self._learn(path), rng)
            path[holes] = mean + deviation
            means.append(mean)
        path[holes] = np.mean(means[6:], axis=0) if means else 0
        self._learn(path)
        self.filled = path

    def __call__(self, past):
        rows = list(lines(past)[-2:])
        for known in self._known(len(past) + np.arange(STEPS)):
            rows.append(np.r_[rows[-2], rows[-1], known] @ self.weights)
        return np.array(rows[2:])

    def _known(self, times):
        waves = np.exp(times[:, None] * self.turns)
        return np.column_stack([waves.real, waves.imag, np.ones(len(times))])

    def _learn(self, path):
        """Returns the covariance of the innovations."""
        inputs = np.hstack([path[:-2], path[1:-1], self._known(np.arange(2, len(path)))])
        self.weights = np.linalg.solve(inputs.T @ inputs + 3 * np.eye(len(inputs.T)), inputs.T @ path[2:])
        return np.cov((path[2:] - inputs @ self.weights).T) + 1e-5 * np.eye(path.shape[1])

    def _smoothed(self, values, covariance, rng):
        """The holes' mean, and a draw of their deviation from it."""
        (n, D), holes = values.shape, np.flatnonzero(np.isnan(values))
        root = np.linalg.cholesky(np.linalg.inv(covariance))
        by_lag = [-self.weights[:D], -self.weights[D : 2 * D], np.eye(D)]
        slopes = sum(sparse.kron(sparse.eye(n - 2, n, k), (w @ root).T) for k, w in enumerate(by_lag)).tocsc()
        drive = self._known(np.arange(2, n)) @ self.weights[2 * D :] @ root
        misses, free = drive.ravel() - slopes @ np.nan_to_num(values).ravel(), slopes[:, holes]
        solve = factorized((free.T @ free + sparse.diags(np.where(holes < 2 * D, 1.0, 1e-3))).tocsc())
        return solve(free.T @ misses), solve(free.T @ rng.normal(size=len(misses)))


def last_value(past):
    return np.repeat(lines(past)[-1:], STEPS, axis=0)


def window(values, period):
    """NLinear: one ridge regression for all columns, from a window less its last value to the next rows."""
    size = min(max(2 * period, 96), len(values) // 4)
    pieces = np.vstack(sliding_window_view(lines(values), size + STEPS, axis=0))
    before, after = np.hsplit(pieces - pieces[:, [size - 1]], [size])
    weights = RidgeCV(10.0 ** np.arange(4), fit_intercept=False).fit(before, after).coef_

    def forecast(past):
        rows = lines(past)[-size:]
        return rows[-1] + weights @ (rows - rows[-1])

    return forecast


def kernel_ridge(values):
    """From four rows to all the next ones, with its width and penalty chosen by cross-validation."""
    pieces = (
        sliding_window_view(values, 4 + STEPS, axis=0).swapaxes(1, 2).reshape(len(values) - 3 - STEPS, -1)
    )
    grid = {"gamma": [0.003, 0.01, 0.03], "alpha": [0.01, 0.1, 1]}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=TimeSeriesSplit(3))
    search.fit(*np.hsplit(pieces, [4 * values.shape[1]]))
    return lambda past: search.predict(past[-4:].reshape(1, -1)).reshape(STEPS, -1)
