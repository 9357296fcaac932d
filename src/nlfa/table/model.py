"""A fitted model's answers, for arrays in the user's columns and units."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nlfa.inference.rows import Inverter, chunks
from nlfa.learning.axes import Axes
from nlfa.model import packed
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import Latents
from nlfa.table.scaling import Scaling


class Posterior(NamedTuple):
    """Each row's factors: `mean` and `std` are (rows, factors), `cov` is (rows, factors, factors) or None."""

    mean: Floats
    std: Floats
    cov: Floats | None = None


@dataclass(frozen=True)
class TableModel:
    """Each method takes one chunk of rows; `by_chunks` applies one to a table of any length."""

    scaling: Scaling
    inverter: Inverter
    axes: Axes

    @property
    def net(self) -> Network:
        return self.inverter.net

    def check(self) -> None:
        if self.axes.turn.shape != (self.net.n_factors,) * 2 or len(self.scaling.used) != self.net.D:
            raise ValueError("the model's parts do not fit together")

    def by_chunks(
        self, engine: Engine, method: Callable[[Floats], tuple[Floats, ...]], values: Floats,
        on_rows: Callable[[float], None] = lambda _: None,
    ) -> tuple[Floats, ...]:  # fmt: skip
        results: list[Floats] = []
        allocating = threading.Lock()

        def store(rows: slice) -> None:
            on_rows(rows.start / len(values))
            parts = method(np.asarray(values[rows], float))
            with allocating:
                results[:] = results or [np.empty((len(values), *p.shape[1:]), p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part

        engine.map(store, chunks(self.net, len(values)))
        return tuple(results)

    def answer(
        self, method: Callable[..., tuple[Floats, ...]], engine: Engine, values: Floats,
        on_rows: Callable[[float], None] = lambda _: None,
    ) -> tuple[Floats, ...]:  # fmt: skip
        """One of the methods below, for a table of any length."""
        return self.by_chunks(engine, partial(method, self, engine), values, on_rows)

    def doubts(self) -> Floats:
        """Each factor's posterior variance in a typical training row."""
        return ((self.axes.turn.T @ self.inverter.spread) ** 2).sum(1)

    def infer(self, engine: Engine, values: Floats) -> tuple[Latents, Floats, np.ndarray]:
        """Each row's posterior, its cost, and which of the model's columns it shows."""
        z = self.scaling.standardise(values)
        return *self.inverter.infer(engine, z), ~np.isnan(z)

    def factors(self, engine: Engine, values: Floats, covariance: bool = False) -> tuple[Floats, ...]:
        latents, _, seen = self.infer(engine, values)
        mean, roots = self.axes.outward(latents.means), self.axes.turn.T @ latents.spreads
        blank = ~seen.any(1)
        mean[blank], roots[blank] = 0, np.eye(self.net.n_factors)
        std = np.sqrt((roots**2).sum(2))
        return (mean, std, roots @ roots.swapaxes(1, 2)) if covariance else (mean, std)

    def noise_variance(self) -> Floats:
        """Of the standardised columns. Most of the floor is taken off again: it only steers learning."""
        dof, noise, floor = self.net.dof, self.net.noise, self.net.floor
        learned = np.exp(2 * (noise.mean + noise.variance)) * (dof / (dof - 2) if dof else 1)
        return np.maximum(learned - floor, 0.1 * floor)

    def predictions(self, engine: Engine, latents: Latents, seen: np.ndarray) -> tuple[Floats, Floats]:
        """The mean and standard deviation, noise included, of a fresh measurement of every cell."""
        mean, variance = engine.predict(self.net, latents, variance=True)
        noise, dof = self.noise_variance(), self.net.dof
        if dof:  # a row's observed cells tell how noisy its other cells are
            noise = noise * ((dof - 2) / dof * (dof + latents.misfits) / (dof + seen.sum(1) - 2))[:, None]
        std, blank = np.sqrt(variance + noise), ~seen.any(1)
        mean[blank], std[blank] = 0, 1
        return self.scaling.restore(mean), self.scaling.restore_std(std)

    def impute(self, engine: Engine, values: Floats, return_std: bool = False) -> tuple[Floats, ...]:
        holes, filled, std = np.isnan(values), values.copy(), np.zeros(values.shape)
        rows = holes.any(1)
        if rows.any():
            latents, _, seen = self.infer(engine, values[rows])
            mean, spread = self.predictions(engine, latents, seen)
            # A hole whose copy is observed is known, but for rounding.
            twins = self.scaling.restore(self.scaling.standardise(values[rows]))
            known = ~np.isnan(twins)
            filled[rows] = np.where(holes[rows], np.where(known, twins, mean), values[rows])
            std[rows] = np.where(holes[rows], np.where(known, self.scaling.slack, spread), 0)
        return (filled, std) if return_std else (filled,)

    def scores(self, engine: Engine, values: Floats) -> tuple[Floats]:
        latents, costs, seen = self.infer(engine, values)
        scaling = self.scaling
        scores = np.where(seen.any(1), -costs - (seen * np.log(scaling.scale[scaling.used])).sum(1), 0.0)
        if len(scaling.used) < values.shape[1] or scaling.wild(values).any():
            scores -= 0.5 * scaling.departures(values, *self.predictions(engine, latents, seen)).sum(1)
        return (scores,)

    def rows_at(self, factors: Floats) -> tuple[Floats]:
        return (self.scaling.restore(self.net.outputs(self.axes.inward(factors))),)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """New rows, whose noise includes the uncertainty of the output weights."""
        net, dof = self.net, self.net.dof
        result = np.empty((count, len(self.scaling.source)))
        VA = net.A_covariance * packed.multiplicity(1 + net.H)[:, None]
        for rows in chunks(net, count):
            n = rows.stop - rows.start
            factors = net.draw_factors(n, rng)
            doubt = packed.outer(np.vstack([np.ones(n), net.hidden(factors).T])).T @ VA
            noise = self.noise_variance() * ((dof - 2) / rng.chisquare(dof, (n, 1)) if dof else 1)
            std = np.sqrt(noise + np.maximum(doubt, 0))
            result[rows] = self.scaling.restore(net.outputs(factors) + std * rng.normal(size=std.shape))
        return result
