"""Finds new rows' factors by inverting the network. Rows never affect each other."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nlfa.kernels.simd.lanes import LANES
from nlfa.learning.structure import VariationalState
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents

MOST_ANCHORS, ANCHOR_DRAWS = 256, 2000  # the first so many are chosen among so many draws from the prior
LEAST_SHARED, DECIMALS = 5, 4  # cells behind each value that a model keeps of a covariate, and its rounding
EDGE = 0.01  # the share of rows at each end of a known input's range that is too small to show its slope
STARTS = 3  # the cost has several minima where the table is curled or the row has holes
WIDE_STARTS = 2  # so many columns seldom leave a row several explanations
PRIOR_DRAWS = 4096  # so many leave some tens that suit a row with one precise cell
STEPS, TOLERANCE = 100, 1e-4  # a row stops when a full step gains fewer nats than this
GUESSES = 16  # typical known inputs that are tried in a hole; a category has a minimum at each level
ROUGH_REFRESHES = 4  # they leave a row within a few hundredths of a nat
CHUNK_NUMBERS = 1 << 20  # a chunk's rows times the numbers kept for each


def chunks(net: Network, n_rows: int) -> Iterator[slice]:
    """Ranges of rows small enough to infer at once."""
    size = (
        int(np.clip(CHUNK_NUMBERS // (net.D + (1 + net.U + net.n_factors) ** 2), 64, 2048)) // LANES * LANES
    )
    return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))


@dataclass(frozen=True)
class Inverter:
    """A network, with the points from which to start inverting it."""

    net: Network
    anchors: Floats  # (anchors, factors)
    spread: Floats  # (factors, factors): the lower factor of the training rows' mean covariance
    known: Floats = field(default_factory=lambda: np.empty((1, 0)))  # (any, U): typical of each known input
    most_starts: int | None = None
    holds_rows: bool = False  # whether `anchors` and `known` are training rows', as in formats 1 and 2

    @classmethod
    def of(cls, point: VariationalState) -> "Inverter":
        return cls.with_rows(point, 2).without_rows()

    @classmethod
    def with_rows(cls, point: VariationalState, count: int = MOST_ANCHORS) -> "Inverter":
        """For use during a fit, when the rows' factors may not yet follow their prior."""
        net, means, spreads = point.net, point.latents.means, point.latents.spreads
        spread = np.linalg.cholesky(np.tensordot(spreads, spreads, ((0, 2), (0, 2))) / len(spreads))
        anchors = means[_spread_out(means, count)] if net.Q else net.prior.modes(net.K)
        return cls(net, anchors, spread, point.latents.known, WIDE_STARTS if net.wide else None, True)

    def without_rows(self) -> "Inverter":
        net, rng = self.net, np.random.default_rng(0)
        known = _made_up(self.known, rng) if net.U else np.empty((1, 0))
        if net.Q:
            draws = net.draw_factors(ANCHOR_DRAWS, rng)
            anchors = np.pad(draws[_spread_out(draws, MOST_ANCHORS)], ((0, 0), (0, net.K)))  # any s1 is 0
        else:  # a linear model has one posterior mode for each of its prior's
            anchors = net.prior.modes(net.K)
        return replace(self, anchors=anchors, known=known, holds_rows=False)

    @cached_property
    def prior_draws(self) -> tuple[Floats, Floats, Floats]:
        """Factors from the prior, and the mean and variance of their outputs."""
        net = self.net
        count = int(np.clip(4 * CHUNK_NUMBERS // net.D, MOST_ANCHORS, PRIOR_DRAWS))
        factors = net.draw_factors(count, np.random.default_rng(1))
        return factors, *Engine().predict(net, Latents.at(factors, 1e-9 * np.eye(net.n_factors)), True)

    @cached_property
    def _anchor_rows(self) -> Floats:
        usual = np.zeros((len(self.anchors), self.net.U))
        return Engine().predict(self.net, Latents.at(self.anchors, self.spread, known=usual))[0]

    def _as_usual(self, values: Floats, known: Floats) -> Floats:
        """Roughly what these hidden values would be with the known inputs at their means."""
        if not self.net.U:
            return values
        middle = np.tile(self.anchors.mean(0), (len(values), 1))
        return values - self.net.outputs(middle, np.nan_to_num(known)) + self.net.outputs(middle[:1])

    @cached_property
    def _range(self) -> Floats:
        return np.quantile(self.known, [EDGE, 1 - EDGE], axis=0)

    @cached_property
    def _slope_doubts(self) -> Floats:
        """(U, D): the variance of each output's slope by each known input, beyond the training range."""
        count = min(len(self.known), MOST_ANCHORS)
        slopes = self.net.known_jacobians(
            np.resize(self.anchors, (count, self.net.n_factors)), self.known[:count]
        )
        return slopes.var(0)

    def extrapolation(self, known: Floats) -> Floats:
        """(rows, D): the variance that each output gains where known inputs leave their training range.

        No row shows how an effect goes on there. Its slope may change by as much as it varies within.
        """
        return np.nan_to_num(known - np.clip(known, *self._range)) ** 2 @ self._slope_doubts

    def _anchor_costs(self, values: Floats) -> Floats:
        """(rows, anchors): twice the cost of each anchor as a row's factors, less the row's own squares."""
        weights, rows = ~np.isnan(values) * self.net.noise.precision, self._anchor_rows
        costs = weights @ (rows * rows).T - 2 * (weights * np.nan_to_num(values)) @ rows.T
        return costs + (self.anchors**2).sum(1)

    def _guessed(self, values: Floats, known: Floats) -> Floats:
        """The known inputs, with holes filled by the typical ones that best explain the hidden values."""
        holey, result = np.isnan(known).any(1), np.nan_to_num(known)
        if self.net.Q and holey.any():
            own, guesses = known[holey], self.known[_spread_out(self.known, GUESSES)]
            tried = (self._as_usual(values[holey], np.where(np.isnan(own), each, own)) for each in guesses)
            costs = [
                np.nan_to_num(y) ** 2 @ self.net.noise.precision + self._anchor_costs(y).min(1) for y in tried
            ]
            result[holey] = np.where(np.isnan(own), guesses[np.argmin(costs, 0)], own)
        return result

    def nearest(self, values: Floats, count: int) -> Indices:
        """For each row, the anchors that explain its hidden values best, in no order."""
        if len(self.anchors) == 1:
            return np.zeros((len(values), count), np.intp)
        costs, best = self._anchor_costs(values), np.empty((len(values), count), np.intp)
        for k in range(count):
            best[:, k] = costs.argmin(1)
            costs[np.arange(len(values)), best[:, k]] = np.inf
        return best

    def explore(
        self, engine: Engine, values: Floats, starts: int, steps: int, tolerance: float
    ) -> tuple[Latents, Floats]:
        """The posteriors reached from several starts, row by row, and their costs as (rows, starts)."""
        starts = min(starts, len(self.anchors), self.most_starts or starts)
        cells = Cells.of(self.net, np.repeat(values, starts, 0))
        latents = self._started(cells, starts)
        costs = engine.invert(self.net, cells, latents, steps, tolerance)
        return latents, costs.reshape(-1, starts)

    def _started(self, cells: Cells, starts: int) -> Latents:
        """For rows that each come so many times."""
        guessed = self._guessed(values := cells.values[::starts], cells.known[::starts])
        anchors = self.anchors[self.nearest(self._as_usual(values, guessed), starts).ravel()]
        return Latents.at(anchors, self.spread, known=cells.known, guesses=np.repeat(guessed, starts, 0))

    def infer_roughly(self, engine: Engine, values: Floats, tolerance: float) -> tuple[Cells, Latents]:
        """From one start, and as precisely as sums over the rows need. The cells have their sites."""
        cells = Cells.of(self.net, values)
        latents = self._started(cells, 1)
        return engine.settled(self.net, cells, latents, STEPS, tolerance, ROUGH_REFRESHES), latents

    def settle(
        self, engine: Engine, values: Floats, starts: int = STARTS, tolerance: float = TOLERANCE
    ) -> tuple[Latents, Floats]:
        """Each row's posterior and cost, by the best of several starts."""
        latents, costs = self.explore(engine, values, starts, STEPS, tolerance)
        if costs.shape[1] > 1:
            latents = latents.rows(costs.shape[1] * np.arange(len(values)) + costs.argmin(1))
        return latents, costs.min(1)

    def infer(
        self, engine: Engine, values: Floats, starts: int = STARTS, tolerance: float = TOLERANCE
    ) -> tuple[Latents, Floats]:
        """Like `settle`, but complete rows take the kernels' faster path, whatever their neighbours."""
        holes, D = np.isnan(values), self.net.D
        paths = (holes[:, :D].any(1) & self.net.conjugate) + 2 * holes[:, D:].any(1)
        if len(taken := np.unique(paths)) < 2:
            return self.settle(engine, values, starts, tolerance)
        parts, costs = zip(
            *(self.settle(engine, values[paths == path], starts, tolerance) for path in taken), strict=True
        )
        back = np.argsort(np.argsort(paths, kind="stable"))
        return Latents.joined(parts).rows(back), np.concatenate(costs)[back]


def shared_quantiles(values: Floats) -> Floats:
    """Evenly spaced quantiles of each column, each of which is a value or a mean that several cells share."""
    count = int(np.clip(len(values) // LEAST_SHARED, 1, MOST_ANCHORS))
    ordered, starts = np.sort(values.round(DECIMALS), axis=0), np.arange(count) * len(values) // count
    sizes = np.diff(starts, append=len(values))
    middles = ordered[starts + sizes // 2]
    ties = [
        np.searchsorted(x, m, "right") - np.searchsorted(x, m)
        for x, m in zip(ordered.T, middles.T, strict=True)
    ]
    return np.where(
        np.transpose(ties) >= LEAST_SHARED, middles, np.add.reduceat(ordered, starts) / sizes[:, None]
    )


def _made_up(known: Floats, rng: np.random.Generator) -> Floats:
    """Rows of shared quantiles in random order. Indicators keep the combinations that several rows have."""
    result = rng.permuted(shared_quantiles(known), axis=0)
    at_ends = np.abs(known - result.min(0)) < 0.01, np.abs(known - result.max(0)) < 0.01
    binary = np.mean(at_ends[0] | at_ends[1], axis=0) > 0.5
    patterns, counts = np.unique(at_ends[1][:, binary], axis=0, return_counts=True)
    if binary.any() and (shared := counts * (counts >= LEAST_SHARED)).any():
        drawn = rng.choice(patterns, len(result), p=shared / shared.sum())
        result[:, binary] = np.where(drawn, result.max(0)[binary], result.min(0)[binary])
    return result


def _spread_out(points: Floats, count: int) -> Indices:
    """Half of the chosen points follow the cloud's density, and the rest fill its gaps and edges."""
    if len(points) <= count:
        return np.arange(len(points))
    chosen = list(np.linspace(0, len(points) - 1, count // 2).astype(int))
    squares = (points**2).sum(1)
    gaps = (squares[chosen] - 2 * points @ points[chosen].T).min(1) + squares
    while len(chosen) < count:
        chosen.append(gaps.argmax())
        gaps = np.minimum(gaps, squares + squares[chosen[-1]] - 2 * points @ points[chosen[-1]])
    return np.array(chosen)
