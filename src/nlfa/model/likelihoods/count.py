"""Counts: x ~ Poisson(exp(centre + spread y + size)), where size ~ N(0, size_std^2) is the row's own.

The noise in y makes them overdispersed. Under q the size is Gaussian, and so is y given f:

    q(y | f) = N(mu + k (f - m), k sigma^2),    k = 1 / (1 + sigma^2 spread^2 r),    r = E[rate]

At the best q, mu = m + sigma^2 spread (x - r), which leaves one equation for each r and one for the size.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from nlfa.model.likelihoods.base import Likelihood, Outputs, Regression, Sites
from nlfa.model.packed import Floats, Indices

NEWTON_STEPS, SETTLED = 40, 2e-3  # a few suffice, unless the outputs are very uncertain
LEAST_SPREAD = 0.3  # for a column that varies no more than Poisson noise does
LARGEST_LOG = 40.0  # of a rate; NumPy draws no larger count


class Counts(NamedTuple):
    x: Floats  # 0 in holes
    seen: Floats
    constant: Floats  # log x!, and the unit


class Rates(NamedTuple):
    """The best q for some rows."""

    rate: Floats  # r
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
    }

    zeros: Floats  # a standardised count is zero + unit * x
    units: Floats
    centres: Floats
    spreads: Floats
    size_std: float  # 0 leaves the sizes in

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
        return cls(columns, zeros, units, np.log(mean) - spreads**2 / 2, spreads, float(np.log(sizes).std()))

    @property
    def learns(self) -> bool:
        return self.size_std > 0

    def continuous(self, x: Floats) -> np.ndarray:
        return np.zeros(x.shape, bool)

    def prepared(self, x: Floats) -> Counts:
        counts = np.maximum(np.nan_to_num((x - self.zeros) / self.units), 0)
        return Counts(counts, ~np.isnan(x) * 1.0, gammaln(counts + 1) + np.log(self.units))

    def hidden(self, x: Floats) -> Floats:
        """Where each cell alone would put a standard normal y."""
        counts, zero = self.prepared(x), np.zeros(x.shape)
        rate = self._rates(counts, Outputs(zero, zero, zero + 1)).rate
        return np.where(np.isnan(x), np.nan, self.spreads * (counts.x - rate))

    def _rates(self, counts: Counts, outputs: Outputs) -> Rates:
        """Newton's method on log r + s r = centre + spread m + s x + size + variance / 2, and on the size."""
        x, seen = counts.x, counts.seen
        s, variance = self.spreads**2 * outputs.noise, self.spreads**2 * outputs.variance
        level = np.minimum(self.centres + self.spreads * outputs.mean, LARGEST_LOG)
        size = size_variance = np.zeros((len(x), 1))
        if self.size_std:
            size = np.log(_totals(np.where(seen, x, np.nan), np.exp(level + np.minimum(s + variance, 4) / 2)))
        pull = s * (x + 0.5)
        log_rate = (level + size + pull * np.log(x + 0.5)) / (1 + pull)
        moving = np.ones((len(x), 1), bool)  # each row stops by itself, whatever the others do
        for _ in range(NEWTON_STEPS):
            rate = np.exp(log_rate)
            k = 1 / (1 + s * rate)
            spread = k * (s + k * variance) + size_variance
            gain = 1 / (1 + s * rate * (1 + k * k * (s / 2 + k * variance)))
            step = gain * (level + size + spread / 2 + s * (x - rate) - log_rate)
            if self.size_std:
                slope = (seen * (x - rate * (1 + step))).sum(1, keepdims=True) - size / self.size_std**2
                move = np.clip(
                    slope / ((seen * gain * rate).sum(1, keepdims=True) + self.size_std**-2), -1, 1
                )
                size, step = size + moving * move, step + gain * move
                settled = 1 / ((seen * rate).sum(1, keepdims=True) + self.size_std**-2)
                step += gain * (settled - size_variance) / 2
                size_variance = np.where(moving, settled, size_variance)
            log_rate += moving * np.clip(step, -3, 1 - np.minimum(log_rate + 3, 0))  # tiny rates are linear
            moving &= (np.abs(step) * seen > SETTLED).any(1, keepdims=True)
            if not moving.any():
                break
        return Rates(np.exp(log_rate), size, size_variance)

    def sites(self, prepared: Counts, outputs: Outputs) -> Sites:
        x, seen = prepared.x, prepared.seen
        rate, size, size_variance = self._rates(prepared, outputs)
        s = self.spreads**2 * outputs.noise
        k = 1 / (1 + s * rate)
        weight = np.maximum(s * rate * k, 1e-12)
        # mu - m, from the equation for r, which unlike x - r is well conditioned for large counts
        spread = k * (s + k * self.spreads**2 * outputs.variance) + size_variance
        log_rate = np.log(rate) - spread / 2
        shift = (log_rate - size - self.centres) / self.spreads - outputs.mean
        square = shift**2 + weight**2 * outputs.variance
        cost = rate - x * log_rate + prepared.constant + 0.5 * (square / outputs.noise - weight - np.log(k))
        if self.size_std:
            ratio = size_variance / self.size_std**2
            divergence = 0.5 * ((size / self.size_std) ** 2 + ratio - 1 - np.log(ratio))
            cost += divergence / np.maximum(seen.sum(1, keepdims=True), 1)
        return Sites(outputs.mean + shift / weight, weight, square, cost)

    def learned(self, x: Floats, regression: Regression) -> Self:
        _, size, variance = self._rates(self.prepared(x), regression.outputs)
        return replace(self, size_std=float(max(np.sqrt(np.mean(size**2 + variance)), 1e-3)))

    def _sizes(self, x: Floats, outputs: Outputs) -> tuple[Floats | float, Floats | float]:
        return self._rates(self.prepared(x), outputs)[1:] if self.size_std else (0.0, 0.0)

    def moments(self, x: Floats, outputs: Outputs) -> tuple[Floats, Floats]:
        size, size_variance = self._sizes(x, outputs)
        variance = self.spreads**2 * (outputs.variance + outputs.noise) + size_variance
        mean = np.exp(
            np.minimum(self.centres + self.spreads * outputs.mean + size + variance / 2, LARGEST_LOG)
        )
        spread = mean + mean**2 * np.expm1(np.minimum(variance, LARGEST_LOG))
        return self.zeros + self.units * mean, self.units**2 * spread

    def recorded(self, x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        size, variance = self._sizes(x, Outputs(y, np.zeros(y.shape), np.full(y.shape, 0.5)))
        size = size + np.sqrt(variance) * rng.normal(size=(len(y), 1))
        rates = np.exp(np.minimum(self.centres + self.spreads * y + size, LARGEST_LOG))
        return self.zeros + self.units * rng.poisson(rates)


def _totals(x: Floats, expected: Floats) -> Floats:
    """Each row's total over what was expected in its observed cells."""
    return (np.nansum(x, 1, keepdims=True) + 1) / ((~np.isnan(x) * expected).sum(1, keepdims=True) + 1)
