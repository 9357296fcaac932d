"""What the model cannot see, since it takes such a cell for a hole or likes it too well.

    stuck          a sensor repeats one value, or a respondent gives one answer throughout or alternates two
    gone missing   a sensor has shown nothing for long
    new state      a level or a code that the fit never saw
    impossible     a negative count, or a number well past a bound at which its column piles up

Each is judged by what that column did in the fit, and gets a log chance as the model's distances do.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import betabinom, norm

from nlfa.inference.interface import Timeline
from nlfa.learning.kinds import ORDINAL, REAL
from nlfa.learning.marginals import piled
from nlfa.model.packed import Floats, Indices
from nlfa.monitoring.runs import Runs, readings
from nlfa.table import rounding
from nlfa.table.scaling import CONSTANT
from nlfa.table.schema import Schema

REASONS = OUT_OF_LINE, STUCK, MISSING, NEW_STATE, IMPOSSIBLE = (
    "out of line", "stuck", "gone missing", "new state", "impossible value",
)  # fmt: skip
UNSEEN = -1.0  # the code of a level that the fit never saw
USUAL_RATE = 0.01  # a run that is just too long has a little less than this chance
NO_CHANCE = -50.0
BOUND_MARGIN = 0.25  # standard deviations; a sensor at rest may read a little past its bound
STRAY_SHARE, STRAY_RANGES = 0.01, 3  # at most so many answers, and so many times the others' range beyond
MOST_STATES = 6  # a column with more answers is a measurement, and the model judges a further one
UNSEEN_LEVELS = 0.1  # are expected among as many rows again, besides one for each level that came once
FEWEST_RATINGS, FEWEST_RESPONDENTS = 10, 30
REPEATING = 1e-3  # a row whose repeats have a higher chance is ordinary


@dataclass(frozen=True)
class Habits:
    """Of the user's columns."""

    decimals: Indices
    bounds: Floats  # (2, columns), past which a number is impossible
    novelty: Floats  # the log chance of a new state, or 0 where none is looked for
    repeats: Floats  # the beta distribution of a row's share of repeated ratings, or empty
    runs: Runs | None = None  # of a monitor in time

    @classmethod
    def of_schema(cls, schema: Schema) -> "Habits":
        """As far as the schema tells them."""
        columns = schema.columns[schema.own]
        bounds = np.array([np.where(schema.is_count[schema.own], 0, -np.inf), np.full(len(columns), np.inf)])
        novelty = [
            _novelty(np.array(each.counts)) if each.levels and not each.known else 0.0 for each in columns
        ]
        return cls(np.zeros(len(columns), np.intp), bounds, np.array(novelty), np.empty(0))

    @classmethod
    def of(cls, schema: Schema, codes: Floats) -> "Habits":
        """From the model's codes of normal rows."""
        found, wild, codes = (
            cls.of_schema(schema),
            schema.wild_cells(codes, np.arange(len(codes))),
            codes.copy(),
        )
        codes[*wild.T] = np.nan
        codes = codes[:, schema.own]
        numbers = (schema.is_number & ~schema.is_known)[schema.own]
        constant = (
            schema.scaling.source[schema.firsts[schema.own].clip(max=len(schema.owners) - 1)] == CONSTANT
        )
        for j in np.flatnonzero(numbers):
            (values, counts), column = (
                np.unique(codes[:, j][~np.isnan(codes[:, j])], return_counts=True),
                schema.columns[j],
            )
            found.decimals[j] = 0 if column.course else rounding.usual_decimals(values)
            if len(values) < 2 or column.limits or column.course or column.formula or column.angle:
                continue
            if schema.domains[j].kind == ORDINAL:
                found.novelty[j] = _novelty(counts) if len(values) <= MOST_STATES else 0
                found.bounds[:, j] = _short_of_strays(values, counts)
            elif schema.domains[j].kind == REAL:
                ends = values[[0, -1]] + BOUND_MARGIN * schema.scales[j] * np.array([-1, 1])
                found.bounds[:, j] = np.where(piled(counts)[[0, -1]], _outwards(ends), found.bounds[:, j])
        found.decimals[constant & numbers] = found.decimals.max()  # it is as fine as the table
        repeated, pairs = (each.sum(1) for each in _repeated(schema, codes))
        return replace(
            found, repeats=_beta_of(repeated[pairs >= FEWEST_RATINGS - 2], pairs[pairs >= FEWEST_RATINGS - 2])
        )

    @property
    def idle(self) -> bool:
        """Whether no cell could break one."""
        return not (self.runs or len(self.repeats) or self.novelty.any() or np.isfinite(self.bounds).any())

    def widths(self, schema: Schema, codes: Floats) -> Floats | None:
        """See `rounding.widths`. The codes may be the model's."""
        usual = np.pad(self.decimals, (0, codes.shape[1] - len(self.decimals)))
        return rounding.widths(codes, usual, schema.scales[: len(usual)])

    def learned(self, schema: Schema, codes: Floats) -> "Habits":
        """For which nothing is new or impossible in these normal rows, but a negative count."""
        passed = np.array(
            [(codes < self.bounds[0]).any(0) & ~schema.is_count[schema.own], (codes > self.bounds[1]).any(0)]
        )
        bounds = np.where(passed, [[-np.inf], [np.inf]], self.bounds)
        return replace(self, bounds=bounds, novelty=self.novelty * ~self._new(schema, codes, None).any(0))

    def judge(self, schema: Schema, codes: Floats, timeline: Timeline | None) -> tuple[Floats, np.ndarray]:
        """For the user's codes, with `UNSEEN` for a new level: log chances, and places in `REASONS`."""
        scores, reasons, widths = (
            np.zeros(codes.shape),
            np.zeros(codes.shape, np.int8),
            self.widths(schema, codes),
        )

        def note(reason: str, found: Floats) -> None:
            reasons[found < scores] = REASONS.index(reason)
            np.minimum(scores, found, out=scores)

        if self.runs and timeline:
            for reason, ratios in zip(
                (STUCK, MISSING),
                self.runs.overdue(readings(schema.columns, codes), widths, timeline),
                strict=True,
            ):
                note(reason, np.where(ratios >= 1, 1.05 * np.log(USUAL_RATE) * ratios**2, 0))
        if len(self.repeats):
            repeated, pairs = _repeated(schema, codes)
            note(STUCK, repeated * self._repeating(repeated.sum(1), pairs.sum(1))[:, None])
        new = self._new(schema, codes, widths)
        note(NEW_STATE, new * self.novelty)
        leeway = 0 if widths is None else widths / 2
        outside = (codes + leeway < self.bounds[0]) | (codes - leeway > self.bounds[1])
        signed = np.array([domain.low < 0 for domain in schema.domains[schema.own]])
        outside |= new & schema.is_number[schema.own] & (codes < 0) & ~signed
        note(IMPOSSIBLE, outside * NO_CHANCE)
        reasons[new], reasons[outside] = (
            REASONS.index(NEW_STATE),
            REASONS.index(IMPOSSIBLE),
        )  # even if it stays
        return scores, reasons

    def _new(self, schema: Schema, codes: Floats, widths: Floats | None) -> np.ndarray:
        result = np.zeros(codes.shape, bool)
        for j in np.flatnonzero(self.novelty):
            if schema.columns[j].levels:
                result[:, j] = codes[:, j] == UNSEEN
            else:
                leeway = 1e-3 * schema.scales[j] + (0 if widths is None else widths[:, j] / 2)
                result[:, j] = np.abs(codes[:, j] - schema.domains[j].nearest(codes[:, j])) > leeway
        return result

    def _repeating(self, repeated: Indices, pairs: Indices) -> Floats:
        """The log chance of so many repeats, where it is small."""
        result, (a, b) = np.zeros(len(pairs)), self.repeats
        for n in np.unique(pairs[repeated * (a + b) > a * pairs]):
            chances = np.logaddexp.accumulate(betabinom.logpmf(np.arange(n, -1, -1), n, a, b))[::-1]
            result[pairs == n] = chances[repeated[pairs == n]]
        return np.where(result < np.log(REPEATING), result, 0)


def _novelty(counts: Indices) -> float:
    """By Good and Turing's estimate."""
    return float(np.log(((counts == 1).sum() + UNSEEN_LEVELS) / (counts.sum() + 1)))


def _short_of_strays(answers: Floats, counts: Indices) -> Floats:
    """Bounds that leave out a rare answer far beyond the others, such as 55 on a scale of five."""
    shares = counts.cumsum() / counts.sum()
    low, high = answers[np.searchsorted(shares, [STRAY_SHARE, 1 - STRAY_SHARE])]
    bounds = np.array([low, high]) + STRAY_RANGES * (high - low) * np.array([-1, 1])
    strays = [answers[0] < bounds[0], answers[-1] > bounds[1]]
    return np.where(
        np.array(strays) & (np.searchsorted(answers, high) - np.searchsorted(answers, low) > 1),
        bounds,
        [-np.inf, np.inf],
    )


def _outwards(ends: Floats) -> Floats:
    """Rounded, so that no training cell can be read back."""
    step = 10 ** np.floor(np.log10(np.diff(ends)[0] / 100))
    return np.array([np.floor(ends[0] / step), np.ceil(ends[1] / step)]) * step


def _repeated(schema: Schema, codes: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The ratings that equal the one two places before, as in a careless row; and all that could."""
    own = [
        j
        for j, (column, domain) in enumerate(zip(schema.columns[schema.own], schema.domains, strict=False))
        if domain.kind == ORDINAL and max(len(column.ranks), len(domain.answers)) > 2
    ]
    repeated, pairs = np.zeros((2, *codes.shape), bool)
    if len(own) >= FEWEST_RATINGS:
        x = np.hstack([schema.columns[j].indicators(codes[:, j]) for j in own])
        repeated[:, own[2:]], pairs[:, own[2:]] = x[:, 2:] == x[:, :-2], ~np.isnan(x[:, 2:] + x[:, :-2])
    return repeated, pairs


def _beta_of(repeated: Indices, pairs: Indices) -> Floats:
    """By the shares' median and their ninth decile, which a few careless rows hardly move."""
    if len(pairs) < FEWEST_RESPONDENTS:
        return np.empty(0)
    (median, high), n = np.quantile((repeated + 0.5) / (pairs + 1), [0.5, 0.9]), np.median(pairs)
    # The share's variance is m (1 - m) (1 + (n - 1) / (a + b + 1)) / n.
    excess = n * ((high - median) / norm.ppf(0.9)) ** 2 / (median * (1 - median)) - 1
    total = np.clip((n - 1) / max(excess, 1e-9) - 1, 1, 30)
    return np.array([median, 1 - median]) * total
