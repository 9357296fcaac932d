"""Control charts of a filter's errors: two that judge a row by itself, and two that accumulate.

With r the error of a cell given the past and the rest of its row, in standard deviations:

    row         e' S^-1 e / cells
    cell        the largest r^2
    level       the largest m^2,    m(t) = m(t - 1) + LEVEL_RATE (r - m(t - 1))
    variance    the largest v,      v(t) = v(t - 1) + VARIANCE_RATE (r^2 - v(t - 1))

Each chart's root is measured against held-out normal rows, and the one that is farthest out gives the score.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from nlfa.dynamics.kalman import Errors
from nlfa.model.packed import Floats

LEVEL_RATE, VARIANCE_RATE = 0.15, 0.05  # a variance takes more rows to measure than a level
LEVEL_CLIP, VARIANCE_CLIP = 8.0, 3.0  # of r, so that one spike does not ring for long
RATES = np.array([LEVEL_RATE, VARIANCE_RATE])
HIGH = 0.95  # the quantile that sets a chart's scale
# An accumulating chart has few independent values among n held-out rows, about n * rate / 2. So its scale is
# widened by this much over the root of their number. In normal running a level wanders more than a variance.
DOUBT = np.array([5.0, 3.5])
PULL = 5  # cells' worth of belief that a column's errors have the spread that the filter expects


class Readings(NamedTuple):
    charts: Floats  # (rows, 4)
    blame: Floats  # (rows, D): the largest of a cell's r^2, and of its m and v in their own variances
    sums: Floats  # (2, D): m and v after the last row


def first_sums(D: int) -> Floats:
    return np.array([np.zeros(D), np.ones(D)])


def readings(errors: Errors, seen: np.ndarray, spreads: Floats, sums: Floats) -> Readings:
    """Over consecutive rows. In a hole, a column's sums fall back towards their normal values."""
    r = errors.pulls * np.sqrt(errors.variances) / spreads
    news = np.clip(r, -LEVEL_CLIP, LEVEL_CLIP), np.where(seen, np.minimum(r**2, VARIANCE_CLIP**2), 1)
    m, v = (
        lfilter([rate], [1, rate - 1], values, axis=0, zi=(1 - rate) * before[None])[0]
        for rate, values, before in zip(RATES, news, sums, strict=True)
    )
    row = errors.distances / np.maximum(seen.sum(1), 1)
    charts = np.column_stack([row, *(np.max(each * seen, axis=1) for each in (r**2, m**2, v))])
    level, variance = 2 / RATES - 1
    alike = r * spreads / np.median(spreads)  # only on one scale is a faulty cell's error the largest
    blame = np.max([alike**2, level * m**2, variance * np.maximum(v - 1, 0) ** 2 / 2], axis=0) * seen
    return Readings(np.sqrt(np.maximum(charts, 0)), blame, np.array([m[-1], v[-1]]))


@dataclass(frozen=True)
class Charts:
    spreads: Floats  # (D,): of held-out errors, in the filter's standard deviations
    centres: Floats  # (4,)
    scales: Floats

    @classmethod
    def of(cls, held_out: list[tuple[Errors, np.ndarray]]) -> tuple["Charts", Floats]:
        """From the errors and the seen cells of some stretches. Also returns the scores of their rows."""
        seen = np.vstack([cells for _, cells in held_out])
        squares = sum(np.minimum(e.pulls**2 * e.variances, LEVEL_CLIP**2).sum(0) for e, _ in held_out)
        spreads, sums = np.sqrt((squares + PULL) / (seen.sum(0) + PULL)), first_sums(seen.shape[1])
        values = np.vstack([readings(*each, spreads, sums).charts for each in held_out])[seen.any(1)]
        centres, highs = np.quantile(values, [0.5, HIGH], axis=0)
        margins = np.append([1, 1], 1 + DOUBT / np.sqrt(len(values) * RATES / 2))
        result = cls(spreads, centres, np.maximum(highs - centres, 0.1 * centres + 1e-3) * margins)
        return result, result.scores(values).min(1)

    def scores(self, charts: Floats) -> Floats:
        """For each chart, the log of the chance of so high a value, if its tail is logistic."""
        return -np.logaddexp(0, np.log(HIGH / (1 - HIGH)) * (charts - self.centres) / self.scales)
