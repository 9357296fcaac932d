"""Counts: x ~ Poisson(exp(centre + spread y + size)), where size ~ N(0, size_std^2) is the row's own.

The noise in y makes them overdispersed. Under q the size is Gaussian, and so is y given f:

    q(y | f) = N(mu + k (f - m), k sigma^2),    k = 1 / (1 + sigma^2 spread^2 r),    r = E[rate]

At the best q, mu = m + sigma^2 spread (x - r), which leaves one equation for each r and one for the size.

A rate is the exponential of a Gaussian, so a tail that no row has visited could rule its mean. A fresh
count's rate therefore stops at a ceiling a little above its column's largest count, or higher in a large row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr

from nlfa.kernels import counts as kernels
from nlfa.kernels.counts import LARGEST_LOG
from nlfa.kernels.simd.lanes import LANES
from nlfa.model.likelihoods.base import Likelihood, Outputs, Regression, Sites
from nlfa.model.packed import Floats, Indices, padded
from nlfa.model.tiles import blocks, from_tiles, tiled_fields, to_tiles

LEAST_SPREAD = 0.3  # for a column that varies no more than Poisson noise does
HOLE = -1.0
HEADROOM = 1.5  # a ceiling is the next power of two above so many times the largest count
SLIGHT = np.log(1.1)  # a moment that the ceiling would lower by less than this is left as it is


class Counts(NamedTuple):
    """In tiles."""

    x: Floats
    constant: Floats  # log x!, and the unit

    def within(self, tiles: slice) -> "Counts":
        return Counts(self.x[tiles], self.constant[tiles])


class Rates(NamedTuple):
    """The best q for some rows."""

    log_rate: Floats  # log r
    size: Floats  # (rows, 1), as is its variance
    size_variance: Floats


@dataclass(frozen=True, eq=False)
class Count(Likelihood):
    tag = "count"
    saved: ClassVar = {
        "columns": "columns",
        "zeros": "zeros",
        "units": "units",
        "log_rate_centres": "centres",
        "log_rate_spreads": "spreads",
        "log_size_std": "size_std",
        "log_rate_ceilings": "ceilings",
    }

    zeros: Floats  # a standardised count is zero + unit * x
    units: Floats
    centres: Floats
    spreads: Floats
    size_std: float  # 0 leaves the sizes in
    ceilings: Floats | float = LARGEST_LOG

    @classmethod
    def of(cls, columns: Indices, z: Floats, zeros: Floats, units: Floats, sized: bool) -> Self:
        """With the centres and spreads that give y a mean near 0 and a variance near 1."""
        x = np.maximum((z - zeros) / units, 0)
        sizes = _totals(x, np.nanmean(x, axis=0)) if sized else np.ones((len(x), 1))
        logs = np.log((x + 0.5) / sizes)
        spreads = np.maximum(np.nanstd(logs, axis=0), LEAST_SPREAD)
        mean = np.nanmean(x / sizes, axis=0)
        excess = np.nanmean(x * (x - 1) / sizes**2, axis=0) / mean**2  # exp(spread^2), by the moments
        spreads = np.maximum(spreads, np.sqrt(np.log(np.maximum(excess, 1))))
        ceilings = np.log(2) * np.ceil(np.log2(HEADROOM * (np.nanmax(x, axis=0) + 1)))
        centres = np.log(mean) - spreads**2 / 2
        return cls(columns, zeros, units, centres, spreads, float(np.log(sizes).std()), ceilings)

    @property
    def learns(self) -> bool:
        return self.size_std > 0

    def continuous(self, x: Floats) -> np.ndarray:
        return np.zeros(x.shape, bool)

    def _counts(self, x: Floats) -> Floats:
        """With NaN in holes."""
        return np.maximum((x - self.zeros) / self.units, 0)

    def prepared(self, x: Floats) -> Counts:
        counts, constants = np.empty((2, padded(len(x)) // LANES, len(self.columns), 1, LANES))
        for tiles, rows in blocks(*x.shape):
            counts[tiles] = _tiled(self._counts(x[rows]))
        kernels.log_factorials(counts, np.full(len(self.columns), np.log(self.units)), constants)
        return Counts(counts, constants)

    def hidden(self, x: Floats) -> Floats:
        """Where each cell alone would put a standard normal y."""
        result = np.empty(x.shape)
        for _, rows in blocks(*x.shape):
            counts = self._counts(x[rows])
            result[rows] = self.spreads * (counts - np.exp(self._rates(counts, (0.0, 0.0, 1.0)).log_rate))
        return result

    def _link(self, columns: Indices) -> kernels.Link:
        """The kernels trust these shapes, also in a loaded model."""
        centres, spreads = (np.full(len(columns), part, float) for part in (self.centres, self.spreads))
        return kernels.Link(np.array(columns, np.intp), centres, spreads, float(self.size_std))

    def _rates(self, counts: Floats, outputs: Sequence[Floats | float]) -> Rates:
        n, D = counts.shape
        link, beliefs = self._link(np.arange(D)), [np.broadcast_to(part, (n, D)) for part in outputs]
        log_rates, sizes = np.empty((n, D)), np.empty((n, 2))
        for _, rows in blocks(n, D):
            found = _solved(link, _tiled(counts[rows]), tiled_fields([part[rows] for part in beliefs]))
            log_rates[rows], sizes[rows] = (from_tiles(part, n - rows.start)[:, :, 0] for part in found)
        return Rates(log_rates, sizes[:, :1], sizes[:, 1:])

    def write_sites(self, counts: Counts, columns: Indices, outputs: Floats, sites: Floats) -> None:
        """For tiles of outputs and of sites, among whose columns the counts have these."""
        link = self._link(columns)
        kernels.count_sites(link, *counts, outputs, *_solved(link, counts.x, outputs), sites)

    def sites(self, prepared: Counts, outputs: Outputs) -> Sites:
        (n, D), found = outputs.mean.shape, np.empty((len(Sites._fields), *prepared.x.shape))
        beliefs = tiled_fields(outputs)
        if beliefs.shape[1:] != prepared.x.shape:
            raise ValueError("the outputs are not those of these counts")
        self.write_sites(prepared, np.arange(D), beliefs, found)
        return Sites(*(from_tiles(part, n)[:, :, 0] for part in found))

    def learned(self, x: Floats, regression: Regression) -> Self:
        _, size, variance = self._rates(self._counts(x), regression.outputs)
        return replace(self, size_std=float(max(np.sqrt(np.mean(size**2 + variance)), 1e-3)))

    def _sizes(self, x: Floats, outputs: Outputs) -> tuple[Floats | float, Floats | float]:
        return self._rates(self._counts(x), outputs)[1:] if self.size_std else (0.0, 0.0)

    def moments(self, x: Floats, outputs: Outputs) -> tuple[Floats, Floats]:
        size, size_variance = self._sizes(x, outputs)
        variance = self.spreads**2 * (outputs.variance + outputs.noise) + size_variance
        centre, top = self.centres + self.spreads * outputs.mean + size, self.ceilings + np.maximum(size, 0)
        std, logs = np.sqrt(variance + 1e-300), []
        for k in 1, 2:  # log E[rate^k], without the ceiling and with it
            free = k * centre + k * k * variance / 2
            capped = np.logaddexp(
                free + log_ndtr((top - centre) / std - k * std), k * top + log_ndtr((centre - top) / std)
            )
            logs.append(np.minimum(free, capped + k * k * SLIGHT))
        mean = np.exp(logs[0])
        spread = mean + mean**2 * np.expm1(np.clip(logs[1] - 2 * logs[0], 0, LARGEST_LOG))
        return self.zeros + self.units * mean, self.units**2 * spread

    def own_rates(self, x: Floats, outputs: Outputs, moved: Floats) -> Floats:
        """E[rate] given each count itself and its row's size, were f `moved` by so much."""
        rates = np.exp(self._rates(self._counts(x), outputs).log_rate + self.spreads * moved)
        fresh = self.moments(x, outputs._replace(mean=outputs.mean + moved))[0]
        return np.where(np.isnan(x), fresh, self.zeros + self.units * rates)

    def recorded(self, x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        size, variance = self._sizes(x, Outputs(y, np.zeros(y.shape), np.full(y.shape, 0.5)))
        top, size = (
            self.ceilings + np.maximum(size, 0),
            size + np.sqrt(variance) * rng.normal(size=(len(y), 1)),
        )
        rates = np.exp(np.minimum(self.centres + self.spreads * y + size, np.minimum(top, LARGEST_LOG)))
        return self.zeros + self.units * rng.poisson(rates)


def _tiled(counts: Floats) -> Floats:
    return to_tiles(np.fmax(counts, HOLE)[:, :, None], HOLE)


def _solved(link: kernels.Link, counts: Floats, outputs: Floats) -> tuple[Floats, Floats]:
    """Tiles of log r, and of each row's size with its variance."""
    log_rates, sizes = np.empty(counts.shape), np.empty((len(counts), 2, 1, LANES))
    scratch = np.empty((kernels.SCRATCH * len(link.columns), LANES))
    kernels.rates(link, counts, outputs, log_rates, sizes, scratch)
    return log_rates, sizes


def _totals(x: Floats, expected: Floats) -> Floats:
    """Each row's total over what was expected in its observed cells."""
    return (np.nansum(x, 1, keepdims=True) + 1) / ((~np.isnan(x) * expected).sum(1, keepdims=True) + 1)
