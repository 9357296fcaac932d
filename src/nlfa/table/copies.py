"""Finds columns that repeat another in other units, exactly or but for rounding in print.

Left in, such a pair would pass for two noise-free measurements, and the factors would follow their noise.
All values here are standardised.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nlfa.model.packed import Floats

EXACT = 1e-5  # departures below this are the rounding of single precision, not noise
COARSEST = 0.05  # rounding errors above this share of a column's spread make it a measurement of its own
LEAST_BITS = 32  # a match must be this improbable, since a wide table has billions of pairs
LEAST_OVERLAP = 5
SCREENED_ROWS, BLOCK = 256, 64  # all pairs are first compared on this many rows, so many columns at a time


class Copy(NamedTuple):
    """`column` is `slope * twin + shift` wherever both are seen, with errors of this standard deviation."""

    column: int
    twin: int
    slope: float
    shift: float
    error: float


def find_copies(z: Floats) -> list[Copy]:
    """Each copy names the first column of its group as its twin."""
    steps = np.array([_step(column) for column in z.T])
    telling = np.flatnonzero(
        [_bits(column, step) > LEAST_BITS for column, step in zip(z.T, steps, strict=True)]
    )
    found: dict[int, Copy] = {}
    merged: dict[int, Floats] = {}  # twins with their holes filled, so that copies must agree with each other
    for pair in _close_pairs(z[:: max(len(z) // SCREENED_ROWS, 1), telling], steps[telling]):
        column, twin = telling[pair]
        if column in found or twin in found:
            continue
        x, y = merged.get(twin, z[:, twin]), z[:, column]
        if line := _line(x, y, steps[twin], steps[column]):
            copy = found[column] = Copy(column, twin, *line)
            merged[twin] = np.where(np.isnan(x), (y - copy.shift) / copy.slope, x)
    return list(found.values())


def _step(column: Floats) -> float:
    """The spacing of the grid that the values lie on, or 0 if they show none."""
    gaps = np.sort(np.diff(np.unique(column[~np.isnan(column)])))[:12]
    if len(gaps) == 0 or gaps[0] < EXACT:
        return 0.0
    steps = gaps[0] / np.arange(1, 65)
    multiples = gaps / steps[:, None]
    return float(steps[(np.abs(multiples - np.round(multiples)) < 0.02).all(1)].max(initial=0))


def _bits(column: Floats, step: float) -> float:
    """How unlikely another column is to match these values by chance. Any two levels fit some line."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) < 2:
        return 0.0
    pattern = -(counts * np.log2(counts / counts.sum())).sum()
    return max(pattern, (len(levels) - 2) * np.log2(np.ptp(levels) / max(step, EXACT)))


def _close_pairs(z: Floats, steps: Floats) -> Iterator[np.ndarray]:
    """Pairs (later, earlier) that lie near a line. No columns-by-columns matrix is built."""
    x, seen = np.nan_to_num(z.T), (~np.isnan(z.T)).astype(float)
    squares, complete = x * x, seen.all()
    leeway = np.minimum(steps**2 / 4, 3 * COARSEST**2) + 10 * EXACT**2
    for first in range(0, len(x), BLOCK):
        a, b = slice(first, first + BLOCK), slice(first + BLOCK)
        p, q = (seen[:1], seen[:1]) if complete else (seen[a], seen[b])
        n, sa, sb = p @ q.T, x[a] @ q.T, p @ x[b].T
        va, vb = n * (squares[a] @ q.T) - sa**2, n * (p @ squares[b].T) - sb**2
        unexplained = va * vb - (n * (x[a] @ x[b].T) - sa * sb) ** 2
        close = unexplained < (n * n * leeway[a, None]) * vb + (n * n * leeway[b]) * va
        close &= (n >= LEAST_OVERLAP) & (va > 1e-9) & (vb > 1e-9)
        yield from np.argwhere(np.tril(close, first - 1)) + np.array([first, 0])


def _line(x: Floats, y: Floats, x_step: float, y_step: float) -> tuple[float, float, float] | None:
    """The slope and shift that give y from x, and the error, if rounding accounts for all of it."""
    both = ~np.isnan(x + y)
    x, y = x[both], y[both]
    slope = np.mean((x - x.mean()) * y) / x.var()
    shift = y.mean() - slope * x.mean()
    apart = y - slope * x - shift
    error, x_rounding = apart.std(), abs(slope) * x_step
    if error > EXACT * y.std() and (
        error > 1.25 * np.hypot(x_rounding, y_step) / np.sqrt(12)  # rounding errors are uniform
        or np.abs(apart).max() > 0.75 * (x_rounding + y_step)
        or error > COARSEST * np.ptp(np.quantile(y, [0.25, 0.75])) / 1.35
    ):
        return None
    if min(_bits(x, x_step), _bits(y, y_step)) <= LEAST_BITS:
        return None
    return slope, shift, error * (error > EXACT)
