"""Control charts of a filter's errors: two that judge a row by itself, and others that accumulate.

With r the error of a cell given the past and the rest of its row, in standard deviations:

    row         e' S^-1 e / cells
    cell        the largest r^2
    level       the largest m^2,    m(t) = m(t - 1) + LEVEL_RATE (r - m(t - 1))
    variance    the largest v,      v(t) = v(t - 1) + VARIANCE_RATE (r^2 - v(t - 1))
    state       u(t) = u(t - 1) + STATE_RATE (s - u(t - 1)),  for a row's surprise s without its past

The filter follows a lasting fault, but the state does not. Only a process that returns has that chart.
Each chart's root is measured against held-out normal rows, and the one that is farthest out gives the score.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import scipy
from scipy.special import logit

from nlfa.dynamics.kalman import Errors
from nlfa.inference.interface import LeaveOneOut
from nlfa.model.packed import Floats

LEVEL_RATE, VARIANCE_RATE = 0.15, 0.05  # a variance takes more rows to measure than a level
LEVEL_CLIP, VARIANCE_CLIP = 8.0, 3.0  # of r, so that one spike does not ring for long
RATES, CLIPS = np.array([LEVEL_RATE, VARIANCE_RATE]), np.array([LEVEL_CLIP, VARIANCE_CLIP])
STATE_RATE, STATE_CLIP = 0.3, 10.0
STATE_HIGH, STATE_ROWS = (
    0.99,
    15,
)  # that chart is bounded, so its scale is set farther out, with such rows beyond
HIGH, FAR_ROWS, FARTHEST = 0.95, 5, 0.998  # the quantiles that set a chart's scale and its bend
BENDS, UNBENT = (
    np.append(0, np.geomspace(0.01, 1, 40)),
    0.04,
)  # a share stays straight, so a gross fault shows
SLOPE = logit(HIGH)
# An accumulating chart has few independent values among n held-out rows, about n * rate / 2. So its scale is
# widened by this much over the root of their number. In normal running a level wanders more than a variance.
DOUBT = np.array([5.0, 3.5])
PULL = 5  # cells' worth of belief that a column's errors have the spread that the filter expects


class Readings(NamedTuple):
    charts: Floats  # (rows, charts)
    blame: Floats  # (rows, D): the largest of a cell's r^2, and of its m and v in their own variances
    sums: Floats  # (2, D): m and v after the last row


def first_sums(D: int) -> Floats:
    return np.array([np.zeros(D), np.ones(D)])


@dataclass(frozen=True)
class Charts:
    spreads: Floats  # (D,): of held-out errors, in the filter's standard deviations
    centres: Floats  # (charts,)
    scales: Floats
    rates: Floats  # (2,): of the level and the variance, as are the clips
    clips: Floats
    bends: Floats  # (charts,): how much heavier each one's tail is than a logistic distribution's

    scale: ClassVar = 1.0  # of the variances, which have the spreads in them already

    @classmethod
    def of(cls, held_out: list[Errors], states: Floats | None) -> tuple["Charts", Floats]:
        """From the errors in some stretches, and their shown rows' state chart. Also returns the scores."""
        errors, nothing = Errors.joined(held_out), np.empty(0)
        squares = np.minimum(errors.pulls**2 * errors.variances, LEVEL_CLIP**2).sum(0)
        result = cls(
            np.sqrt((squares + PULL) / (errors.seen.sum(0) + PULL)), nothing, nothing, RATES, CLIPS, nothing
        )
        values = np.vstack([result.readings(each, first_sums(len(squares))).charts for each in held_out])
        values = values[errors.seen.any(1)]
        margins = np.append([1, 1], 1 + DOUBT / np.sqrt(len(values) * RATES / 2))
        if states is not None:
            values, margins = np.column_stack([values, states]), np.append(margins, 1)
        far = float(np.clip(1 - FAR_ROWS / len(values), HIGH, FARTHEST))
        centres, highs, ends = np.quantile(values, [0.5, HIGH, far], axis=0)
        scales = np.maximum(highs - centres, 0.1 * centres + 1e-3) * margins
        misses = np.abs(_bent(SLOPE * (ends - centres) / scales, BENDS[:, None]) - logit(far))
        bends = BENDS[misses.argmin(0)]
        if states is not None:  # a lasting fault matters more than a jump, so it counts twice
            high = min(STATE_HIGH, 1 - STATE_ROWS / len(values))
            scale = (np.quantile(values[:, -1], high) - centres[-1]) * SLOPE / logit((1 + high) / 2)
            scales[-1], bends[-1] = max(scale, 0.1 * centres[-1] + 1e-3), 0
        result = replace(result, centres=centres, scales=scales, bends=bends)
        return result, result.scores(values).min(1)

    def readings(self, errors: Errors, sums: Floats) -> Readings:
        """Over consecutive rows. In a hole, a column's sums fall back towards their normal values."""
        r, seen, (level_clip, variance_clip) = (
            errors.pulls * np.sqrt(errors.variances) / self.spreads,
            errors.seen,
            self.clips,
        )
        news = np.clip(r, -level_clip, level_clip), np.where(seen, np.minimum(r**2, variance_clip**2), 1)
        m, v = (
            scipy.signal.lfilter([rate], [1, rate - 1], values, axis=0, zi=(1 - rate) * before[None])[0]
            for rate, values, before in zip(self.rates, news, sums, strict=True)
        )
        row = errors.distances / np.maximum(seen.sum(1), 1)
        charts = np.column_stack([row, *(np.max(each * seen, axis=1) for each in (r**2, m**2, v))])
        level, variance = 2 / self.rates - 1
        alike = (
            r * self.spreads / np.median(self.spreads)
        )  # only on one scale is a faulty cell's error the largest
        blame = np.max([alike**2, level * m**2, variance * np.maximum(v - 1, 0) ** 2 / 2], axis=0) * seen
        return Readings(np.sqrt(np.maximum(charts, 0)), blame, np.array([m[-1], v[-1]]))

    def log_chances(self, verdict: LeaveOneOut) -> Floats:
        assert verdict.charts is not None
        return np.where(verdict.counts > 0, self.scores(verdict.charts).min(1), 0)

    def scores(self, charts: Floats) -> Floats:
        """The log chance of so high a value in each chart."""
        return -np.logaddexp(0, _bent(SLOPE * (charts - self.centres) / self.scales, self.bends))


def state_chart(scores: Floats, before: float) -> Floats:
    """From consecutive rows' own scores. A hole in time has NaN, and counts as an ordinary row."""
    surprises = np.minimum(np.nan_to_num(-scores, nan=1), STATE_CLIP)
    return np.asarray(
        scipy.signal.lfilter([STATE_RATE], [1, STATE_RATE - 1], surprises, zi=[(1 - STATE_RATE) * before])[0]
    )


def _bent(odds: Floats, bends: Floats) -> Floats:
    """Log odds that grow as in a generalised Pareto distribution, beyond those of `HIGH`."""
    beyond = np.maximum(odds - SLOPE, 0)
    bent = np.where(bends > 0, np.log1p(bends * beyond) / np.where(bends > 0, bends, 1), beyond)
    return odds + (1 - UNBENT) * (bent - beyond)
