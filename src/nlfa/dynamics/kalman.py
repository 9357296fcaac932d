"""Judges each row from the past alone, by a Kalman filter that is iterated where the network bends.

With the error e of a row's prediction, and its covariance S, a cell's error given also the rest of its row is

    (S^-1 e)_j / (S^-1)_jj,        with the variance 1 / (S^-1)_jj

The covariates are given and not judged, so their own part is taken off the row's distance and volume.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from nlfa.dynamics.guesses import row_factors
from nlfa.dynamics.model import DynamicModel, outputs
from nlfa.dynamics.series import lagged
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats

ITERATIONS = 2  # of linearising the network; the first starts from what the row says by itself
SUSPECT, SUSPECTS = 5.0, 4  # if a cell lies so many standard deviations out, so many get a second look


class Belief(NamedTuple):
    """About the states of the last few rows, the latest first."""

    mean: Floats  # (lags * K,)
    covariance: Floats


class Errors(NamedTuple):
    """Each array is (rows, D), but for the last two."""

    expected: Floats  # given the past and the rest of the row
    variances: Floats
    pulls: Floats  # S^-1 e, and 0 in holes
    distances: Floats  # e' S^-1 e
    volumes: Floats  # log det S

    @classmethod
    def empty(cls, n: int, D: int) -> "Errors":
        return cls(np.zeros((n, D)), np.zeros((n, D)), np.zeros((n, D)), np.zeros(n), np.zeros(n))


@dataclass(frozen=True)
class KalmanFilter:
    """For a model with linear dynamics, in which each cell is its hidden value."""

    model: DynamicModel

    @cached_property
    def _dynamics(self) -> tuple[Floats, Floats, Floats]:
        """state = past W + waves C + innovation: W, C and the innovation's covariance."""
        blocks, lags = self.model.blocks, len(self.model.slopes) - 1
        weights = np.vstack(
            [-block_diag(*(block.slopes()[k] for block in blocks)) for k in range(1, 1 + lags)]
        )
        cycles = np.hstack([block.cycles for block in blocks])
        return weights, cycles, block_diag(*(block.covariance for block in blocks))

    def first_belief(self) -> Belief:
        n = len(self._dynamics[0])
        return Belief(self.model.start.mean[:n], self.model.start.covariance[:n, :n])

    def judged(self, z: Floats) -> np.ndarray:
        """The cells that are seen, and are no covariates."""
        return ~np.isnan(z) & (np.arange(z.shape[1]) < z.shape[1] - self.model.U)

    def _given_known(self, found: Errors, errors: Floats, covariance: Floats, seen: np.ndarray) -> Errors:
        """`errors` and their `covariance` are of all columns, of which the row or rows show `seen`."""
        if not self.model.U:
            return found
        own = np.flatnonzero(seen & ~self.judged(np.zeros((1, len(seen))))[0])
        errors, covariance = errors[..., own], covariance[np.ix_(own, own)]
        found.pulls[..., own] = 0
        return found._replace(
            distances=np.maximum(found.distances - (errors @ np.linalg.inv(covariance) * errors).sum(-1), 0),
            volumes=found.volumes - np.linalg.slogdet(covariance)[1],
        )

    def run(self, engine: Engine, z: Floats, times: Floats, belief: Belief) -> tuple[Errors, Belief]:
        """Over consecutive rows. Also returns the belief after the last."""
        model, errors = self.model, Errors.empty(*z.shape)
        drives = model.cycles.waves(times) @ self._dynamics[1]
        guesses = row_factors(engine, model.inverter, z)[0] if model.inverter else z[:, :0]
        holey, t = np.append(np.flatnonzero(np.isnan(z).any(1)), len(z)), 0
        while t < len(z):
            stop = holey[np.searchsorted(holey, t)]
            if stop > t and not belief.covariance.any():
                found, belief = self._certain(z[t:stop], drives[t:stop], belief)
            else:
                stop = t + 1
                before = self._predicted(belief, drives[t])
                found, belief = self._updated(z[t], guesses[t], before)
                if model.Q and (found.pulls**2 * found.variances).max() > SUSPECT**2:
                    self._reconsider(z[t], found, before, belief.mean[: model.Q])
            for whole, part in zip(errors, found, strict=True):
                whole[t:stop] = part
            t = stop
        return errors, belief

    def _certain(self, z: Floats, drives: Floats, belief: Belief) -> tuple[Errors, Belief]:
        """For complete rows after a past that is known exactly, S is the innovation's covariance."""
        weights, _, covariance = self._dynamics
        past, precision = belief.mean.reshape(-1, z.shape[1]), np.linalg.inv(covariance)
        windows = lagged(np.vstack([past[::-1], z]), len(past) + np.arange(len(z) + 1), len(past))
        windows = windows.reshape(len(windows), -1)
        errors = z - windows[:-1] @ weights - drives
        pulls, variances = errors @ precision, 1 / precision.diagonal()
        volume = np.linalg.slogdet(covariance)[1]
        found = Errors(z - pulls * variances, variances, pulls, (errors * pulls).sum(1), volume)
        found = self._given_known(found, errors, covariance, np.ones(z.shape[1], bool))
        return found, belief._replace(mean=windows[-1])

    def _predicted(self, belief: Belief, drive: Floats) -> Belief:
        weights, _, innovation = self._dynamics
        K, across = len(drive), belief.covariance @ weights
        covariance = np.empty(belief.covariance.shape)
        covariance[:K, :K], covariance[K:, K:] = weights.T @ across + innovation, belief.covariance[:-K, :-K]
        covariance[K:, :K], covariance[:K, K:] = across[:-K], across[:-K].T
        return Belief(np.append(belief.mean @ weights + drive, belief.mean[:-K]), covariance)

    def _reconsider(self, row: Floats, found: Errors, before: Belief, factors: Floats) -> None:
        """A faulty cell drags the factors to where the network has other slopes, which smears the blame.

        So the chief suspects in `found` are each predicted afresh, without their own value.
        """
        squares = found.pulls**2 * found.variances
        for j in np.argsort(-squares)[: min(SUSPECTS, int(np.count_nonzero(squares)))]:
            without = self._updated(np.where(np.arange(len(row)) == j, np.nan, row), factors, before)[0]
            gain = max(float(found.distances - without.distances), 0)
            found.expected[j], found.variances[j] = without.expected[j], without.variances[j]
            found.pulls[j] = np.sign(row[j] - found.expected[j]) * np.sqrt(gain / found.variances[j])

    def _updated(self, row: Floats, factors: Floats, belief: Belief) -> tuple[Errors, Belief]:
        model, Q, K, seen = self.model, len(factors), len(factors) + len(row), np.flatnonzero(~np.isnan(row))
        mean, covariance = belief
        factors = mean[:Q] if np.isnan(factors).any() or not len(seen) else factors
        known = np.where(np.isnan(row), mean[Q:K], row)[None, len(row) - model.U :]
        for _ in range(ITERATIONS if Q else 1):
            # Near these factors, y = predicted + (s - mean s) J + (n - mean n)
            predicted, across = mean[Q:K], covariance[:, Q:K]
            spread = across[Q:K]
            if model.inverter:
                J = model.jacobians(factors[None], known)[0]
                f = outputs(model.inverter.net, factors[None], known)[0]
                predicted = predicted + f + (mean[:Q] - factors) @ J
                across = across + covariance[:, :Q] @ J
                spread = across[Q:K] + J.T @ across[:Q]
                if model.U:
                    spread += np.diag(np.pad(model.inverter.extrapolation(known)[0], (0, model.U)))
            precision, error = np.linalg.inv(spread[seen][:, seen]), (row - predicted)[seen]
            pull = precision @ error
            factors = mean[:Q] + across[:Q, seen] @ pull

        expected = predicted + spread[:, seen] @ pull
        variances = spread.diagonal() - (spread[:, seen] @ precision * spread[:, seen]).sum(1)
        variances[seen], pulls = 1 / precision.diagonal(), np.zeros(len(row))
        expected[seen], pulls[seen] = row[seen] - pull * variances[seen], pull
        found = Errors(expected, variances, pulls, error @ pull, -np.linalg.slogdet(precision)[1])
        found = self._given_known(found, row - predicted, spread, ~np.isnan(row))

        covariance = covariance - across[:, seen] @ precision @ across[:, seen].T
        if not Q:  # these are now known exactly, whatever rounding has left
            covariance[seen], covariance[:, seen] = 0, 0
        return found, Belief(mean + across[:, seen] @ pull, (covariance + covariance.T) / 2)
