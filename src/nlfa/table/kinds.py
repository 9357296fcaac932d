"""Infers each column's kind from its cells, and the values that it can take."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nlfa.learning.kinds import (
    ANGLE,
    CATEGORY,
    COUNT,
    COUNT_SHARE,
    COVARIATE,
    FEWEST_COUNTS,
    GAUSSIAN,
    ORDINAL,
    REAL,
)
from nlfa.learning.marginals import piled
from nlfa.messages import ORDERING, KindError
from nlfa.model.packed import Floats
from nlfa.table.columns import LEVELS, NUMBER, Column
from nlfa.table.words import censored_code

AUTO, UNUSED, DERIVED, SHARED = "auto", "unused", "derived", "group-level"
MOST_ANSWERS, CELLS_PER_ANSWER = 20, 4  # so few values, each repeated so often, are ordered answers
MOST_NAMED_ANSWERS = 200  # if the user says that they are
RARE_TOP = 0.02  # a count thins out upwards, whereas a scale's last step holds more than this share
LOW_START = 2  # a count starts this near to zero, unlike an age or a price
UNSEEN_TWOS = 2  # a Poisson column may show no 2 although so many are expected
MOST_DECIMALS = 6
# A column levels off at an end if this share of its cells, or at least so many, lie so many times closer
# together there than in its middle half.
PLATEAU_SHARE, FEWEST_ON_PLATEAU, PLATEAU_CROWDING = 0.03, 10, 3.0
BOUND_STEP = 0.005  # of a column's range; a bound is rounded outwards by about so much, and is no one's cell


@dataclass(frozen=True)
class Domain:
    """A column's kind, and the numbers that it can take."""

    kind: str = GAUSSIAN
    low: float = -np.inf
    high: float = np.inf
    decimals: int | None = None  # None if its values are not rounded
    answers: Floats = field(default_factory=lambda: np.empty(0))  # increasing; only an ordinal column has any

    def nearest(self, numbers: Floats) -> Floats:
        """The possible value nearest to each."""
        if len(self.answers):
            places = np.searchsorted((self.answers[1:] + self.answers[:-1]) / 2, numbers)
            return np.where(np.isnan(numbers), np.nan, self.answers[places])
        numbers = np.clip(numbers, self.low, self.high)
        return numbers if self.decimals is None else numbers.round(self.decimals)


def domains(columns: Sequence[Column], codes: Floats, asked: Sequence[str]) -> tuple[Domain, ...]:
    """`asked` is the user's kind for each column, or "auto". `codes` hold no wild cell."""
    tallies = [np.unique(cells[~np.isnan(cells)], return_counts=True) for cells in codes.T]
    inferred = [_inferred(column, *tally) for column, tally in zip(columns, tallies, strict=True)]
    silent = [
        kind == COVARIATE or (kind != COUNT and _rare(column, *tally))
        for kind, column, tally in zip(inferred, columns, tallies, strict=True)
    ]
    if inferred.count(COUNT) >= max(FEWEST_COUNTS, COUNT_SHARE * silent.count(False)):
        # In a table of counts, a rare or a common species is counted too.
        for j, (column, (values, _)) in enumerate(zip(columns, tallies, strict=True)):
            if column.kind == NUMBER and not column.limits and _whole(values):
                inferred[j] = COUNT
    return tuple(
        _covariate(columns[j], tallies[j][0])
        if columns[j].known
        else _ruled(columns[j], tallies[j][0])
        if columns[j].angle or columns[j].formula
        else _domain(j, columns[j], inferred[j] if kind == AUTO else kind, *tallies[j], codes[:, j])
        for j, kind in enumerate(asked)
    )


def _whole(values: Floats) -> bool:
    return len(values) > 0 and values[0] >= 0 and values[-1] < 2**53 and (values == values.round()).all()


def _rare(column: Column, values: Floats, counts: np.ndarray) -> bool:
    """Whether it has no more than ones, and so few that a count of that rate could well lack a 2 too."""
    if column.kind != NUMBER or not _whole(values) or values[-1] > 1:
        return False
    return bool((counts @ values) ** 2 / (2 * counts.sum()) <= UNSEEN_TWOS)


def _inferred(column: Column, values: Floats, counts: np.ndarray) -> str:
    if column.known:
        return COVARIATE
    if column.kind != NUMBER:
        return UNUSED if column.kind != LEVELS else ORDINAL if column.ranks else CATEGORY
    n = counts.sum()
    few = len(values) <= min(MOST_ANSWERS, n // CELLS_PER_ANSWER)
    if column.limits or len(values) < 2:
        return REAL
    if _whole(values) and len(values) > 2 and counts[-1] <= max(RARE_TOP * n, 2):
        skewed = counts @ (values - counts @ values / n) ** 3 > 0
        if skewed and values[0] <= (0 if few else LOW_START):
            return COUNT
    return ORDINAL if few else REAL


def _covariate(column: Column, values: Floats) -> Domain:
    """Its bounds are about the range that the fit saw."""
    if column.kind != NUMBER or not len(values):
        return Domain(COVARIATE)
    return Domain(COVARIATE, *_rounded_range(values), decimals_of(values))


def _ruled(column: Column, values: Floats) -> Domain:
    """A derived column takes any value that its parts give, within its sign and any two answers."""
    if column.angle:
        return Domain(ANGLE, column.angle.start, column.angle.start + column.angle.turn, decimals_of(values))
    low, high = values if len(values) == 2 else (-np.inf if (values < 0).any() else 0, np.inf)
    return Domain(DERIVED, float(low), float(high), decimals_of(values))


def _rounded_range(values: Floats) -> tuple[float, float]:
    step = 10.0 ** np.ceil(np.log10(BOUND_STEP * (values[-1] - values[0]) or 1.0) - 0.5)
    return float(np.floor(values[0] / step) * step), float(np.ceil(values[-1] / step) * step)


def _levels_off(cells: Floats) -> bool:
    """Whether the highest cells crowd against a ceiling, which the column leaves and comes back to.

    One that has merely stalled at its highest may yet rise.
    """
    cells = cells[~np.isnan(cells)]
    n, count = len(cells), max(int(PLATEAU_SHARE * len(cells)), FEWEST_ON_PLATEAU)
    if n < 10 * count:
        return False
    lower, median, upper, edge, top = np.sort(cells)[[n // 4, n // 2, 3 * n // 4, -count, -1]]
    first, last = np.flatnonzero(cells >= edge)[[0, -1]]
    crowded = PLATEAU_CROWDING * (top - edge) / count < (upper - lower) / (n / 2)
    return bool(crowded and (cells[first:last] < median).any())


def _domain(j: int, column: Column, kind: str, values: Floats, counts: np.ndarray, cells: Floats) -> Domain:
    if column.kind != NUMBER:
        if column.kind == LEVELS and kind not in (GAUSSIAN, CATEGORY, ORDINAL):
            raise KindError(j, kind, "it holds words")
        if kind == ORDINAL and not column.ranks and len(column.levels) > 2:
            raise KindError(j, kind, f"the order of its words is unknown. {ORDERING}")
        return Domain(kind if column.kind == LEVELS else UNUSED)
    if kind not in (REAL, ORDINAL, COUNT) or not len(values):
        return Domain(kind)
    if kind == COUNT:
        if not _whole(values):
            raise KindError(j, kind, "not all its values are whole numbers from 0 up")
        return Domain(kind, low=0.0, decimals=0)
    if kind == ORDINAL:
        if len(values) > MOST_NAMED_ANSWERS:
            raise KindError(j, kind, f"it has more than {MOST_NAMED_ANSWERS} different values")
        return Domain(kind, float(values[0]), float(values[-1]), answers=values)
    sides = {side for _, side in column.limits}
    bounded = piled(counts) if len(values) > 1 else [False]
    low = values[0] if bounded[0] and -1 not in sides else 0.0 if values[0] >= 0 else -np.inf
    high = values[-1] if bounded[-1] and 1 not in sides else np.inf
    if not bounded[0] and -1 not in sides and _levels_off(-cells):
        low = max(low, _rounded_range(values)[0])
    if not bounded[-1] and 1 not in sides and _levels_off(cells):
        high = _rounded_range(values)[1]
    for limit in column.limits:
        values = values[values != censored_code(*limit)]
    return Domain(kind, float(low), float(high), decimals_of(values))


@np.errstate(over="ignore", invalid="ignore")
def decimals_of(values: Floats) -> int | None:
    shifted = values * 10.0 ** np.arange(MOST_DECIMALS + 1)[:, None]
    whole = (np.abs(shifted - shifted.round()) <= 1e-7).all(1)
    return int(whole.argmax()) if whole.any() else None
