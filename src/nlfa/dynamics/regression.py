"""Learns linear dynamics from drawn paths, by Bayesian regression of each change on the past.

    v(t) - v(t - 1) = own(t) a + shared(t) W + e(t)

A variable's `own` inputs are its last level and changes, and sums of its older changes. Their weights a have
a Gaussian prior that all variables share, so a short series borrows from the others. The `shared` inputs are
all variables' levels and changes, and the waves. Their weights are matrix normal, with the innovations'
covariance and a precision for each group of inputs, which switches off a lag or a harmonic that does not
pay. The precisions maximise the evidence (MacKay, 1992). With every weight at zero, v is a random walk.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from nlfa.dynamics.autoregression import Autoregression, changes, remembered
from nlfa.dynamics.series import Series, lagged
from nlfa.model.packed import Floats, Indices

ROUNDS = 3  # of updating the priors and the covariance; they carry over to the next call
FIRST_PRECISION, FIRST_OWN_VARIANCE = 100.0, 0.3
PRECISION_RANGE = 1e-3, 1e7  # in rows' worth
# The covariance is shrunk towards its diagonal by so much when there are as many variables as rows. With more
# rows that fades fast, since it would hide the almost exact relations that tell most about a hole or a fault.
SHRINKAGE, SHRINKAGE_POWER = 0.1, 4
LEAST_VARIANCE = 1e-9
# Least squares finds some pull to the mean even in a random walk (Dickey and Fuller, 1979). With
# `random_walks`, a pull that is fewer standard errors strong than this is taken to be none.
SURE_PULL = 3.0

SPANS = 3.0, 10.0, 40.0  # of the sums of recent changes, in rows
TURNS, FADING = 7, (0.3, 0.85)  # how many turns of a cycle are remembered, and how each counts less
LONGEST_MEMORY = 1100


@dataclass(frozen=True)
class Priors:
    """What one regression hands on to the next."""

    precisions: Floats  # of each group of shared inputs
    own_mean: Floats  # of each own input's weight
    own_variance: Floats
    covariance: Floats
    cost: float = 0.0  # what the weights add to the cost, in nats


def memory_basis(period: float | None) -> Floats:
    """(length, sums): the shapes from which each variable's weights on its older changes are mixed.

    They fade with age. With a cycle, further ones pick the changes at, before and after the same phase.
    """
    if not period or period < 4 or 2 * period > LONGEST_MEMORY:
        ages = np.arange(5 * SPANS[-1])
        return np.column_stack([_fading(ages, span) for span in SPANS])
    ages = np.arange(np.clip(TURNS * period + 3, 5 * SPANS[-1], LONGEST_MEMORY))
    shapes = [_fading(ages, span) for span in SPANS]
    turns = np.round(period * np.arange(1, 1 + min(TURNS, (len(ages) - 2) // period))).astype(int) - 1
    for fading in FADING:
        comb = np.bincount(turns, fading ** np.arange(len(turns)), len(ages))
        comb = comb / np.linalg.norm(comb)
        shapes += [comb, np.roll(comb, 1), np.roll(comb, -1)]
        shapes += [np.convolve(np.roll(comb, 1), _fading(ages, span))[: len(ages)] for span in SPANS[:2]]
        shapes.append(np.convolve(comb[::-1], _fading(ages, period / 8))[: len(ages)][::-1])
    return np.column_stack(shapes)


def _fading(ages: Floats, span: float) -> Floats:
    return np.exp(-ages / span) / np.sqrt(span)


@dataclass(frozen=True)
class LinearRegression:
    lags: int
    basis: Floats | None = None  # of the long memory
    crossed: bool = True  # whether a variable's past may move the others
    random_walks: bool = False
    priors: Priors | None = None

    @property
    def cost(self) -> float:
        return self.priors.cost if self.priors else 0.0

    def fitted(
        self, series: Series, paths: list[Floats], waves: Floats
    ) -> tuple["LinearRegression", Autoregression]:
        """The regression with its updated priors, and the posterior mean of the dynamics."""
        K, n = paths[0].shape[1], len(series.rows)
        groups = self._groups(K, waves.shape[1])
        gram = sum(table.T @ table for table in (self._table(series, path, waves) for path in paths))
        solver = _Solver(np.asarray(gram) / len(paths), groups, K, n)
        priors = self.priors or solver.first_priors()
        for _ in range(ROUNDS if self.priors else 2 * ROUNDS):
            priors, own, shared = solver.updated(priors, self.random_walks)

        # From weights on the level and the changes to weights on each lag
        parts = own[:, : self.lags].T[:, :, None] * np.eye(K)
        if self.crossed:
            parts += shared[waves.shape[1] :].reshape(self.lags, K, K)
        weights = np.zeros((self.lags, K, K))
        weights[0] = np.eye(K) + parts[0]
        weights[:-1] += parts[1:]
        weights[1:] -= parts[1:]
        memory = np.empty((0, K)) if self.basis is None else self.basis @ own[:, self.lags :].T
        dynamics = Autoregression(weights, shared[: waves.shape[1]], priors.covariance, memory)
        return replace(self, priors=priors), dynamics

    def _groups(self, K: int, n_waves: int) -> Indices:
        by_wave = (np.arange(n_waves) + 1) // 2
        return np.append(by_wave, np.repeat(by_wave[-1] + 1 + np.arange(self.lags * self.crossed), K))

    def _table(self, series: Series, path: Floats, waves: Floats) -> Floats:
        """For each row: the shared inputs, each variable's own inputs, and the changes to predict."""
        rows = series.rows
        past = lagged(path, rows, self.lags)
        recent = np.concatenate([past[:, :1], past[:, :-1] - past[:, 1:]], axis=1)
        own = recent.swapaxes(1, 2)
        if self.basis is not None:
            older = remembered(series, changes(series, path)[:, :, None], self.basis[:, None, :])
            own = np.concatenate([own, older[rows - 1]], axis=2)
        parts = waves[rows], recent[:, : self.lags * self.crossed], own, path[rows] - past[:, 0]
        return np.hstack([part.reshape(len(rows), -1) for part in parts])


class _Solver:
    """Works on the Gram matrix of `LinearRegression._table` alone."""

    def __init__(self, gram: Floats, groups: Indices, K: int, n_rows: int) -> None:
        self.gram, self.groups, self.K, self.n = gram, groups, K, n_rows
        self.sizes = gram.diagonal()[: len(groups)] / n_rows + 1e-12  # the priors are for unit inputs
        self.each = (len(gram) - len(groups)) // K - 1  # own inputs

    def first_priors(self) -> Priors:
        precisions = np.full(self.groups[-1] + 1, FIRST_PRECISION)
        covariance = np.diag(self.gram.diagonal()[-self.K :] / self.n + LEAST_VARIANCE)
        return Priors(precisions, np.zeros(self.each), np.full(self.each, FIRST_OWN_VARIANCE), covariance)

    def updated(self, priors: Priors, random_walks: bool) -> tuple[Priors, Floats, Floats]:
        """Better priors, and the means of the own weights (K, each) and of the shared ones (inputs, K)."""
        F, K = len(self.groups), self.K
        penalties = priors.precisions[self.groups] * self.sizes
        spread = np.linalg.inv(self.gram[:F, :F] + np.diag(penalties))
        projection = spread @ self.gram[:F, F:]
        rest = self.gram[F:, F:] - self.gram[F:, :F] @ projection  # with the shared weights integrated out
        own, variances, own_volume = self._own_weights(rest, priors, random_walks)

        to_errors = np.vstack([-(own[:, :, None] * np.eye(K)[:, None]).reshape(-1, K), np.eye(K)])
        shared = projection @ to_errors
        squares = to_errors.T @ rest @ to_errors
        squares = (squares + squares.T) / 2
        known = np.clip(1 - variances / priors.own_variance, 0, 1).sum() / K
        extra = (
            SHRINKAGE * min(K / self.n, 2) ** SHRINKAGE_POWER * np.abs(squares.diagonal())
            + LEAST_VARIANCE * self.n
        )
        covariance = (squares + np.diag(extra)) / max(self.n - known, 1)

        determined = np.bincount(self.groups, 1 - spread.diagonal() * penalties)
        sizes = np.bincount(self.groups, (shared @ np.linalg.inv(covariance) * shared).sum(1) * self.sizes)
        precisions = np.clip((K * determined + 1e-3) / (sizes + 1e-9), *PRECISION_RANGE)
        mean = own.sum(0) / (K + 1)  # as if one more variable had no weights
        variance = (((own - mean) ** 2 + variances).sum(0) + mean**2) / K + 1e-8

        # Each set of weights costs (log det(posterior precision / prior precision) + its prior's squares) / 2
        cost = priors.precisions @ sizes - K * (np.linalg.slogdet(spread)[1] + np.log(penalties).sum())
        cost += own_volume + ((own - priors.own_mean) ** 2 / priors.own_variance).sum()
        return Priors(precisions, mean, variance, covariance, cost / 2), own, shared

    def _own_weights(self, rest: Floats, priors: Priors, random_walks: bool) -> tuple[Floats, Floats, float]:
        """Their means, variances and log det(precision / prior's), by generalised least squares."""
        K = self.K
        coupling = np.repeat(np.linalg.inv(priors.covariance), self.each, axis=0)
        prior = np.tile(1 / priors.own_variance, K)
        precision = rest[:-K, :-K] * np.repeat(coupling, self.each, axis=1) + np.diag(prior)
        factor, failed = lapack.dpotrf(precision, lower=True)
        root = lapack.dtrtri(factor, lower=True)[0]
        if failed:
            raise FloatingPointError("the regression on the past could not be solved")
        pull = (rest[:-K, -K:] * coupling).sum(1) + prior * np.tile(priors.own_mean, K)
        means, variances = root.T @ (root @ pull), (root**2).sum(0)
        if random_walks:
            levels = np.arange(K) * self.each
            weak = levels[means[levels] > -SURE_PULL * np.sqrt(variances[levels])]
            between = root.T @ root[:, weak]
            means -= between @ np.linalg.solve(between[weak], means[weak])  # given that these are zero
        volume = np.log(factor.diagonal() ** 2 / prior).sum()
        return means.reshape(K, -1), variances.reshape(K, -1), float(volume)
