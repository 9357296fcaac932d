"""Judges each row from the past alone, by a Kalman filter that is iterated where the network bends.

With the error e of a row's prediction, and its covariance S, a cell's error given also the rest of its row is

    (S^-1 e)_j / (S^-1)_jj,        with the variance 1 / (S^-1)_jj

The covariates are given and not judged, so their own part is taken off the row's distance and volume.
A cell that only bounds its hidden value stands in by its likelihood's site, as it does in the smoother.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from nlfa.dynamics.guesses import hidden_values, row_factors
from nlfa.dynamics.model import DynamicModel, outputs
from nlfa.dynamics.series import LEAD, Series, lagged
from nlfa.inference.interface import LeaveOneOut
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Category, Outputs, Sites
from nlfa.model.likelihoods.intervals import interval_sites
from nlfa.model.packed import Floats, Indices

ITERATIONS = 2  # of linearising the network; the first starts from what the row says by itself
SITE_WEIGHTS = 1e-6, 1 - 1e-6  # a site tells something, and never everything
COARSE = 0.3  # of a column's innovation; rounding to a finer step adds under 1% to a variance
SUSPECT, SUSPECTS = 5.0, 4  # if a cell lies so many standard deviations out, so many get a second look


class Belief(NamedTuple):
    """About the states of the last few rows, the latest first."""

    mean: Floats  # (lags * K,)
    covariance: Floats


class Errors(NamedTuple):
    """Of the hidden values. Each array is (rows, D), but for `distances` and `volumes`."""

    expected: Floats  # given the past and the rest of the row
    variances: Floats
    pulls: Floats  # S^-1 e, and 0 in holes
    distances: Floats  # e' S^-1 e
    volumes: Floats  # log det S, and twice what the cells cost beyond their Gaussian stand-ins
    seen: np.ndarray  # the cells that are judged: neither holes nor covariates

    @classmethod
    def joined(cls, parts: Sequence["Errors"], rows: Indices | slice = slice(None)) -> "Errors":
        return cls(*(np.concatenate(each)[rows] for each in zip(*parts, strict=True)))


class Row(NamedTuple):
    """One row's cells, as the filter takes them."""

    y: Floats  # NaN in a hole, and a guess where it has a site
    sited: np.ndarray
    z: Floats
    low: Floats  # the interval of each y that has one
    high: Floats

    def without(self, j: int) -> "Row":
        hidden = np.arange(len(self.y)) == j
        return self._replace(y=np.where(hidden, np.nan, self.y), sited=self.sited & ~hidden)


@dataclass(frozen=True)
class KalmanFilter:
    """It does not use a long memory."""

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

    @cached_property
    def _spreads(self) -> Floats:
        """Of each column's innovation, given those of the others."""
        return np.linalg.inv(self._dynamics[2]).diagonal()[self.model.Q :] ** -0.5

    def first_belief(self) -> Belief:
        n = len(self._dynamics[0])
        return Belief(self.model.start.mean[:n], self.model.start.covariance[:n, :n])

    def _given_known(self, found: Errors, errors: Floats, covariance: Floats, seen: np.ndarray) -> Errors:
        """`errors` and their `covariance` are of all columns, of which the row or rows show `seen`."""
        if not self.model.U:
            return found
        own = np.flatnonzero(seen & (np.arange(len(seen)) >= len(seen) - self.model.U))
        errors, covariance = errors[..., own], covariance[np.ix_(own, own)]
        found.pulls[..., own] = 0
        return found._replace(
            distances=np.maximum(found.distances - (errors @ np.linalg.inv(covariance) * errors).sum(-1), 0),
            volumes=found.volumes - np.linalg.slogdet(covariance)[1],
        )

    def over(self, engine: Engine, series: Series, widths: Floats | None = None) -> list[Errors]:
        """For each stretch, without its lead."""
        parts = [slice(stretch.start + LEAD, stretch.stop) for stretch in series.stretches]
        widths = np.zeros(series.z.shape) if widths is None else widths
        return [
            self.run(engine, series.z[t], series.times[t], self.first_belief(), widths[t])[0] for t in parts
        ]

    def verdict(self, errors: Errors, spreads: Floats | float = 1.0) -> LeaveOneOut:
        """For the cells as they are recorded. `spreads` multiply the standard deviations."""
        blank = np.full(errors.expected.shape, np.nan)
        expected, variances = self.model.moments(blank, errors.expected, errors.variances)
        blame = errors.pulls**2 * errors.variances
        return LeaveOneOut(errors.distances, errors.seen.sum(1), expected, variances * spreads**2, blame)

    def run(
        self, engine: Engine, z: Floats, times: Floats, belief: Belief, widths: Floats
    ) -> tuple[Errors, Belief]:
        """Over consecutive rows, with the `widths` of `Rows`. Also returns the belief after the last."""
        model, (y, exact) = self.model, hidden_values(z, self.model.likelihoods)
        seen = ~np.isnan(y) & (np.arange(z.shape[1]) < z.shape[1] - model.U)
        errors = Errors(*np.zeros((3, *z.shape)), *np.zeros((2, len(z))), seen)  # type: ignore[call-arg]
        drives, (low, high, constants) = model.cycles.waves(times) @ self._dynamics[1], self._intervals(z)
        if (coarse := exact & seen & (widths > 0)).any():
            ends = [hidden_values(z + side * widths, model.likelihoods)[0] for side in (-0.5, 0.5)]
            coarse &= ends[1] - ends[0] > COARSE * self._spreads
            (low, high), exact = np.where(coarse, ends, [low, high]), exact & ~coarse
        guesses = row_factors(engine, model.inverter, z)[0] if model.inverter else z[:, :0]
        unsure, t = (
            np.append(np.flatnonzero(~exact.all(1) | (model.blocks[0].network is not None)), len(z)),
            0,
        )
        while t < len(z):
            stop = unsure[np.searchsorted(unsure, t)]
            if stop > t and not belief.covariance.any():
                found, belief = self._certain(y[t:stop], drives[t:stop], belief)
            else:
                stop, row = t + 1, Row(y[t], seen[t] & ~exact[t], z[t], low[t], high[t])
                before = self._predicted(belief, drives[t])
                found, belief = self._updated(row, guesses[t], before)
                if model.Q and (found.pulls**2 * found.variances).max() > SUSPECT**2:
                    self._reconsider(row, found, before, belief.mean[: model.Q])
            for whole, part in zip(errors[:-1], found[:-1], strict=True):
                whole[t:stop] = part
            t = stop
        return errors._replace(volumes=errors.volumes + 2 * np.where(seen, constants, 0).sum(1)), belief

    def _intervals(self, z: Floats) -> Floats:
        """The ends of each cell's interval, or NaN, and what its units and its warp add to its cost."""
        result = np.array([np.nan, np.nan, 0.0])[:, None, None] * np.ones(z.shape)
        for likelihood in self.model.likelihoods:
            for whole, part in zip(
                result, likelihood.intervals(z[:, likelihood.columns]) or (), strict=False
            ):
                whole[:, likelihood.columns] = part
        return result

    def _sites(self, row: Row, mean: Floats, variances: Floats) -> tuple[Floats, Floats, float]:
        """Each cell as a measurement of its y with a variance of its own, given this belief about y.

        Also returns what the cells cost beyond these stand-ins.
        """
        belief, bounded = (
            Outputs(mean[None], 1e-6 * variances[None], variances[None]),
            row.sited & ~np.isnan(row.low),
        )
        found = np.zeros((len(Sites._fields), len(mean)))
        if bounded.any():
            sites = interval_sites(
                row.low[None, bounded],
                row.high[None, bounded],
                Outputs(*(part[:, bounded] for part in belief)),
            )[0]
            found[:, bounded] = np.vstack(sites)
        for each in self.model.likelihoods if (row.sited & ~bounded).any() else ():
            if (row.sited & ~bounded)[each.columns].any():
                found[:, each.columns] = np.vstack(
                    each.sites(each.prepared(row.z[None, each.columns]), belief.of(each.columns))
                )
        targets, weights = np.where(row.sited, found[0], row.y), np.clip(found[1], *SITE_WEIGHTS)
        stand_ins = 0.5 * (
            weights * (targets - mean) ** 2 / variances + np.log(2 * np.pi * variances / weights)
        )
        return (
            targets,
            row.sited * variances * (1 - weights) / weights,
            (found[3] - stand_ins)[row.sited].sum(),
        )

    def _certain(self, z: Floats, drives: Floats, belief: Belief) -> tuple[Errors, Belief]:
        """For complete rows after a past that is known exactly, S is the innovation's covariance."""
        weights, _, covariance = self._dynamics
        past, precision = belief.mean.reshape(-1, z.shape[1]), np.linalg.inv(covariance)
        windows = lagged(np.vstack([past[::-1], z]), len(past) + np.arange(len(z) + 1), len(past))
        windows = windows.reshape(len(windows), -1)
        errors = z - windows[:-1] @ weights - drives
        pulls, variances = errors @ precision, 1 / precision.diagonal()
        volume = np.linalg.slogdet(covariance)[1]
        found = Errors(z - pulls * variances, variances, pulls, (errors * pulls).sum(1), volume, np.empty(0))
        found = self._given_known(found, errors, covariance, np.ones(z.shape[1], bool))
        return found, belief._replace(mean=windows[-1])

    def _predicted(self, belief: Belief, drive: Floats) -> Belief:
        (weights, _, innovation), first = self._dynamics, self.model.blocks[0]
        if first.network:  # along its tangent at the mean
            own = (len(drive) * np.arange(LEAD)[:, None] + np.arange(first.size)).ravel()
            past, weights, drive = belief.mean[own], weights.copy(), drive.copy()
            slopes = first.network.jacobians(past[None])[0]
            weights[own, : first.size] += slopes
            drive[: first.size] += first.network.outputs(past) - past @ slopes
        K, across = len(drive), belief.covariance @ weights
        covariance = np.empty(belief.covariance.shape)
        covariance[:K, :K], covariance[K:, K:] = weights.T @ across + innovation, belief.covariance[:-K, :-K]
        covariance[K:, :K], covariance[:K, K:] = across[:-K], across[:-K].T
        return Belief(np.append(belief.mean @ weights + drive, belief.mean[:-K]), covariance)

    def _reconsider(self, row: Row, found: Errors, before: Belief, factors: Floats) -> None:
        """A faulty cell drags the factors to where the network has other slopes, which smears the blame.

        So the chief suspects in `found` are each predicted afresh, without their own value.
        """
        squares = found.pulls**2 * found.variances
        for j in np.argsort(-squares)[: min(SUSPECTS, int(np.count_nonzero(squares)))]:
            without = self._updated(row.without(j), factors, before)[0]
            gain = max(float(found.distances - without.distances), 0)
            found.expected[j], found.variances[j] = without.expected[j], without.variances[j]
            found.pulls[j] = np.sign(row.y[j] - found.expected[j]) * np.sqrt(gain / found.variances[j])

    def _updated(self, row: Row, factors: Floats, belief: Belief) -> tuple[Errors, Belief]:
        model, (mean, covariance), D = self.model, belief, len(row.y)
        Q, K, seen = len(factors), len(factors) + D, np.flatnonzero(~np.isnan(row.y))
        factors = mean[:Q] if np.isnan(factors).any() or not len(seen) else factors
        known = np.where(np.isnan(row.y), mean[Q:K], row.y)[None, D - model.U :]
        excess: Floats = np.zeros(D)
        y, site_cost = row.y, 0.0
        for _ in range(ITERATIONS if Q or row.sited.any() else 1):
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
            if (
                row.sited.any()
            ):  # the sites are matched where the other cells put each y: at first, the exact ones
                given = seen if excess.any() else seen[~row.sited[seen]]
                expected, variances = _given_others(y, predicted, spread, excess, given)[:2]
                y, excess, site_cost = self._sites(row, expected, np.maximum(variances - excess, 1e-9))
            expected, variances, pulls, precision = _given_others(y, predicted, spread, excess, seen)
            factors = mean[:Q] + across[:Q] @ pulls
        volume = 2 * site_cost - np.linalg.slogdet(precision)[1]
        pulls_seen, errors = pulls[seen], y - predicted
        sure = np.maximum(variances - excess, 1e-12)
        for own in self._categories:  # a category's indicators give each other away
            others = _given_others(y, predicted, spread, excess, np.setdiff1d(seen, own))
            expected[own], sure[own] = others[0][own], np.maximum(others[1] - excess, 1e-12)[own]
        scaled = np.where(
            excess > 0, pulls * np.sqrt(np.abs(variances) / sure), pulls
        )  # as many deviations out
        found = Errors(
            expected, np.where(excess > 0, sure, variances), scaled, errors[seen] @ pulls_seen, volume, seen
        )
        found = self._given_known(found, errors, spread, ~np.isnan(y))
        covariance = covariance - across[:, seen] @ precision @ across[:, seen].T
        if not Q:  # these are now known exactly, whatever rounding has left
            exact = seen[~row.sited[seen]]
            covariance[exact], covariance[:, exact] = 0, 0
        return found, Belief(mean + across[:, seen] @ pulls_seen, (covariance + covariance.T) / 2)

    @cached_property
    def _categories(self) -> list[Indices]:
        return [each.columns for each in self.model.likelihoods if isinstance(each, Category)]


def _given_others(
    y: Floats, predicted: Floats, spread: Floats, excess: Floats, seen: Indices
) -> tuple[Floats, ...]:
    """Each cell's mean and variance given the other `seen` ones; S^-1 e; and S^-1 among those."""
    spread = spread + np.diag(excess)
    precision, across = np.linalg.inv(spread[seen][:, seen]), spread[:, seen]
    pulls = np.zeros(len(y))
    pulls[seen] = precision @ (y - predicted)[seen]
    expected, variances = predicted + spread @ pulls, spread.diagonal() - (across @ precision * across).sum(1)
    variances[seen] = 1 / precision.diagonal()
    expected[seen] = (y - pulls * variances)[seen]
    return expected, variances, pulls, precision
