"""Runs the kernels over shards of rows, on threads."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from nlfa.kernels import passes
from nlfa.kernels.arguments import COST, BackwardSums, ForwardSums, HiddenTiles, PosteriorTiles, Step
from nlfa.kernels.functions import UNIT_FIELDS
from nlfa.kernels.simd.lanes import LANES
from nlfa.model import packed, student, weighting
from nlfa.model.cells import LOG_2PI, Cells
from nlfa.model.cost import ENTROPY, SufficientStatistics
from nlfa.model.likelihoods import Outputs, Regression
from nlfa.model.network import Network
from nlfa.model.packed import Floats, padded
from nlfa.model.rows import Latents
from nlfa.model.tiles import from_tiles

T = TypeVar("T")
Item = TypeVar("Item")

# Shards depend on the rows alone, so the number of threads never changes a result.
SHARD_TILES, MOST_SHARDS = 64, 16
REACH = 1.0  # the longest step of a row's factors, in prior standard deviations
# A new row's sites are refreshed so often, with at most so many steps of its factors in between.
REFRESHES, STEPS_BETWEEN = 8, 5
NOTHING = np.empty((0, 0))


@dataclass(frozen=True)
class Gradients:
    """What the backward pass adds up, for the data term of the cost."""

    B: Floats  # (H, 1 + U + Q)
    precision: Floats  # (packed 1 + U + Q, H): twice the derivative by the covariance of each row of B
    slopes: Floats  # (H, H): the sum of g g'


class Engine:
    """Shares the work between the caller's thread and so many `helpers` from `pool`."""

    def __init__(self, pool: Executor | None = None, helpers: int = 1) -> None:
        self._pool, self._helpers, self._local = pool, helpers, threading.local()

    def map(self, job: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Runs jobs side by side. Whatever a job itself maps stays on its thread."""
        items = list(items)
        if self._pool is None or len(items) < 2 or getattr(self._local, "busy", False):
            return [job(item) for item in items]
        waiting, results = deque(enumerate(items)), {}

        def work(take: Callable[[], tuple[int, Item]]) -> None:
            self._local.busy = True
            try:
                while True:
                    try:
                        place, item = take()
                    except IndexError:
                        return
                    results[place] = job(item)
            finally:
                waiting.clear()  # after an error or Ctrl-C, no further job starts
                self._local.busy = False

        # The caller works too, since a sleeping thread is slow to wake. It starts from the other end than
        # the helpers, so that from pass to pass a shard tends to stay in the same core's cache.
        helpers = [self._pool.submit(work, waiting.pop) for _ in range(min(self._helpers, len(items) - 1))]
        work(waiting.popleft)
        for helper in helpers:
            helper.result()
        return [results[place] for place in range(len(items))]

    def _buffer(self, name: str, *shape: int) -> Floats:
        """Memory that this thread reuses, aligned to a cache line. Fresh pages cost more than the sums."""
        size = math.prod(shape)
        memory = getattr(self._local, name, None)
        if memory is None or len(memory) < size:
            memory = _aligned(size)
            setattr(self._local, name, memory)
        return memory[:size].reshape(shape)

    def _shards(self, job: Callable[[int, int, Floats], T], net: Network, tiles: int) -> list[T]:
        H, L = len(net.A), 1 + net.U + net.Q + net.K
        scratch = 4 * H * H + 4 * H * L + 8 * L * L + 32 * H + (L + 3) * net.D + len(net.quadratics) + 64
        count = min(max(round(tiles / SHARD_TILES), 1), MOST_SHARDS)
        bounds = pairwise(tiles * i // count for i in range(count + 1))
        return self.map(lambda span: job(*span, self._buffer("scratch", scratch, LANES)), bounds)

    def _hidden(self, net: Network, latents: Latents) -> HiddenTiles:
        tiles = len(latents.roots)
        return HiddenTiles(
            self._buffer("units", tiles, len(net.B), UNIT_FIELDS, LANES),
            self._buffer("roots", tiles, len(net.A), 1 + latents.dimension, LANES),
        )

    def forward(self, net: Network, cells: Cells, latents: Latents) -> SufficientStatistics:
        H, D, quadratics = len(net.A), net.D, net.quadratics
        arguments = cells.tiles, latents.tiles, self._hidden(net, latents), net.second_layer
        size, apart = packed.size(H), weighting.pays(net.D * cells.uneven_tiles)

        def job(first: int, last: int, scratch: Floats) -> tuple[float, Floats, Floats, Floats, Floats]:
            sums = ForwardSums(
                hx=np.zeros((H, padded(D))),
                hh=np.zeros((size, padded(D) if cells.weighted and not apart else 1)),
                xx=np.zeros((D, LANES)),
                moments=np.zeros((len(quadratics), padded(quadratics.shape[1]))),
            )
            if not apart:
                return passes.forward(first, last, scratch, *arguments, sums, NOTHING), *sums
            rows = slice(first * LANES, min(last * LANES, cells.n))
            outers = self._buffer("by row", (last - first) * LANES, weighting.width(size))
            outers[:, size:] = 0
            cost = passes.forward(first, last, scratch, *arguments, sums, outers)
            outers, hh = outers[: rows.stop - rows.start], _aligned(D, outers.shape[1])
            hh = cells.weighting(rows, by_column=True).times(outers, outers.sum(0), hh)
            return cost, *sums._replace(hh=hh)

        cost, hx, hh, xx, moments = _add(self._shards(job, net, len(latents.roots)))
        hh = np.ascontiguousarray(hh[:, :size].T) if apart else hh
        moments = moments[:, : quadratics.shape[1]]
        cost -= (quadratics * moments).sum() + ENTROPY * cells.n * latents.dimension
        cost += cells.jacobians.sum() + cells.offsets.sum()
        if net.dof:
            cost += student.weights_cost(latents.weights, cells.row_counts, net.dof)
        xx = np.where(cells.site_columns, cells.noise_squares(net), xx.sum(1))
        return SufficientStatistics(cells.n, cells.column_counts, xx, hx[:, :D], hh[:, :D], moments, cost)

    def backward(
        self, net: Network, cells: Cells, latents: Latents, rate: float, stride: float, momentum: float
    ) -> tuple[Latents, Gradients]:
        """Steps the rows' posteriors. Must follow this thread's `forward` on the same rows and B."""
        H, n = net.B.shape
        new = PosteriorTiles(
            np.empty_like(latents.roots), np.empty_like(latents.scalars), np.zeros_like(latents.speeds)
        )
        rows = cells.tiles, latents.tiles, self._hidden(net, latents)
        layers = net.second_layer, net.first_layer
        step = Step(float(rate), float(stride), float(momentum), _reach(net))
        grams = self._grams(net, cells, weighting.pays(net.D * cells.uneven_tiles))

        def job(first: int, last: int, scratch: Floats) -> BackwardSums:
            sums = BackwardSums(
                np.zeros((H, n)), np.zeros((packed.size(n), padded(H))), np.zeros((H, padded(H)))
            )
            passes.backward(first, last, scratch, *rows, *layers, step, new, sums, grams(first, last))
            return sums

        by_B, by_covariance, slopes = _add(self._shards(job, net, len(latents.roots)))
        return Latents(latents.n, *new, latents.U), Gradients(by_B, 2 * by_covariance[:, :H], slopes[:, :H])

    def invert(self, net: Network, cells: Cells, latents: Latents, steps: int, tolerance: float) -> Floats:
        """Improves `latents` in place with the weights frozen. Returns each row's cost."""
        cells = self.settled(net, cells.under(net), latents, steps, tolerance)
        if not net.conjugate:
            self._descend(net, cells, latents, 1, tolerance)  # only measures the cost
        cost = latents.scalar(COST) - ENTROPY * latents.dimension + cells.jacobians + cells.offsets
        cost += np.where(cells.seen, net.noise.mean + 0.5 * LOG_2PI, 0).sum(1)
        return cost + student.normaliser(cells.row_counts, net.dof) if net.dof else cost

    def settled(
        self,
        net: Network,
        cells: Cells,
        latents: Latents,
        steps: int,
        tolerance: float,
        refreshes: int = REFRESHES,
    ) -> Cells:
        """Like `invert`, but returns the cells with their sites at the result."""
        if net.conjugate:
            self._descend(net, cells, latents, steps, tolerance)
            return cells
        for _ in range(min(steps, refreshes)):
            self._descend(net, cells, latents, min(steps // REFRESHES + 2, STEPS_BETWEEN), tolerance)
            cells = self.refreshed(net, cells, latents)
        return cells

    def _descend(self, net: Network, cells: Cells, latents: Latents, steps: int, tolerance: float) -> None:
        arguments = cells.tiles, latents.tiles, net.second_layer, net.first_layer
        limits = int(steps), float(tolerance), _reach(net)
        # A dense product's rounding would depend on a row's neighbours.
        apart = net.conjugate and weighting.pays(net.D * cells.weighted)
        grams = self._grams(net, cells, apart, dense=False)

        def job(first: int, last: int, scratch: Floats) -> None:
            passes.invert(first, last, scratch, *arguments, *limits, grams(first, last))

        self._shards(job, net, len(latents.roots))

    def _grams(
        self, net: Network, cells: Cells, apart: bool, dense: bool = True
    ) -> Callable[[int, int], Floats]:
        """For a range of tiles, each row's packed G, or nothing if the passes sum it themselves."""
        if not apart:
            return lambda *_: NOTHING
        layer = net.first_layer
        terms = self._buffer("by column", net.D, weighting.width(len(layer.AA)))
        terms[:, len(layer.AA) :] = 0
        np.multiply(layer.AA.T, layer.precisions, out=terms[:, : len(layer.AA)])
        total = terms.sum(0)

        def grams(first: int, last: int) -> Floats:
            rows = slice(first * LANES, min(last * LANES, cells.n))
            result = self._buffer("by row", (last - first) * LANES, len(total))
            result[rows.stop - rows.start :] = 0
            cells.weighting(rows, False, dense).times(terms, total, result[: rows.stop - rows.start])
            return result

        return grams

    def predict(self, net: Network, latents: Latents, variance: bool = False) -> tuple[Floats, Floats]:
        """The means of the outputs f, and their variances if asked for (else no columns)."""
        means, variances = self._predicted(net, latents, variance)
        return from_tiles(means, latents.n)[:, :, 0], np.maximum(from_tiles(variances, latents.n)[:, :, 0], 0)

    def _predicted(
        self, net: Network, latents: Latents, variance: bool,
        columns: np.ndarray | slice = slice(None), kept: bool = False,
    ) -> tuple[Floats, Floats]:  # fmt: skip
        A, tiles, AA = np.ascontiguousarray(net.A[:, columns]), len(latents.roots), NOTHING
        means, variances = (np.empty((tiles, A.shape[1] * wanted, 1, LANES)) for wanted in (True, variance))
        if variance:
            AA = np.multiply(net.AA[:, columns].T, packed.multiplicity(len(A)), order="C")
        hidden = self._hidden(net, latents) if kept else HiddenTiles(*np.empty((2, 0, 0, 0, LANES)))
        arguments = latents.roots, hidden, net.second_layer, A, AA, means, variances
        self._shards(lambda *shard: passes.predict(*shard, *arguments), net, tiles)
        return means, variances

    def outputs(self, net: Network, latents: Latents) -> Outputs:
        """The outputs and the noise as the cost takes them, the noise's floor included."""
        mean, variance = self.predict(net, latents, variance=True)
        noise = np.outer(1 / net.noise.precision, 1 / latents.weights).T
        return Outputs(np.asfortranarray(mean), np.asfortranarray(variance) + net.floor, noise)

    def regression(self, net: Network, latents: Latents) -> Regression:
        """What the likelihoods learn from."""
        hidden = self.predict(net.changed(A=np.eye(len(net.A))), latents)[0]
        return Regression(self.outputs(net, latents), hidden, net.A_covariance)

    def refreshed(self, net: Network, cells: Cells, latents: Latents, kept: bool = False) -> Cells:
        """The cells with sites that match the present predictions.

        With `kept`, it takes the hidden layer of this thread's last `forward`, on the same rows and B.
        """
        if net.conjugate:
            return cells
        if cells.site_columns.all():
            means, variances = self._predicted(net, latents, True, kept=kept)
        else:
            means, variances = np.zeros((2, len(latents.roots), net.D, 1, LANES))
            own = cells.site_columns
            means[:, own], variances[:, own] = self._predicted(net, latents, True, own, kept)
        return cells.refreshed(net, means, variances, latents.weights, self.map)


def _aligned(*shape: int) -> Floats:
    memory = np.empty(math.prod(shape) + LANES)
    return memory[-(memory.ctypes.data // 8) % LANES :][: math.prod(shape)].reshape(shape)


def _reach(net: Network) -> float:
    return REACH if net.Q else np.inf  # a linear model's step is exact


def _add(parts: list[tuple]) -> list:
    return [sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True)]
