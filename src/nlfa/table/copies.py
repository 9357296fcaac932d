"""Finds columns that repeat another in other units, exactly or but for rounding in print.

Left in, such a pair would pass for two noise-free measurements, and the factors would follow their noise.
All values here are standardised.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from nlfa.model.packed import Floats, Indices

EXACT = 1e-5  # departures below this are the rounding of single precision, not noise
COARSEST = 0.05  # rounding errors above this share of a column's spread make it a measurement of its own
LEAST_BITS = 32  # a match must be this improbable, since a wide table has billions of pairs
LEAST_OVERLAP = 5
SCREENED_ROWS, BLOCK = 256, 64  # all pairs are first compared on this many rows, so many columns at a time
ALL_PAIRS_UP_TO = 8000  # columns; of more, only those are compared whose nearest neighbour is close
FEWEST_BANDS, MOST_BANDS, SHORTEST_BAND = 3, 64, 4  # sets of rows on which neighbours are sought
KEY_SIZE, MISSED = 5, 1e-3  # numbers that stand for a column in a band; the chance that no band shows a pair


class Copy(NamedTuple):
    """`column` is `slope * twin + shift` wherever both are seen, with errors of this standard deviation."""

    column: int
    twin: int
    slope: float
    shift: float
    error: float


class Sums(NamedTuple):
    """Of one column of each pair, over the rows that show both."""

    values: Floats
    squares: Floats
    step: Floats


def find_copies(z: Floats) -> list[Copy]:
    """Each copy names the first column of its group as its twin."""
    steps = np.array([_step(column) for column in z.T])
    telling = np.flatnonzero(np.array(list(map(_bits, z.T, steps))) > LEAST_BITS)
    found: dict[int, Copy] = {}
    merged: dict[int, Floats] = {}  # twins with their holes filled, so that copies must agree with each other
    screened = z[:: max(len(z) // SCREENED_ROWS, 1)]
    if len(telling) > ALL_PAIRS_UP_TO:
        telling = telling[_with_close_neighbours(screened[:, telling], steps[telling])]
    for pair in _close_pairs(screened[:, telling], steps[telling]):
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


def _near_a_line(n: Floats, a: Sums, b: Sums, products: Floats) -> np.ndarray:
    """Whether 1 - r^2 is no more than rounding would leave, from sums over the n rows that show both."""
    va, vb = (n * each.squares - each.values**2 for each in (a, b))
    la, lb = (np.minimum(each.step**2 / 4, 3 * COARSEST**2) + 10 * EXACT**2 for each in (a, b))
    close = va * vb - (n * products - a.values * b.values) ** 2 < (n * n * la) * vb + (n * n * lb) * va
    return close & (n >= LEAST_OVERLAP) & (va > 1e-9) & (vb > 1e-9)


def _close_pairs(z: Floats, steps: Floats) -> Iterator[np.ndarray]:
    """Pairs (later, earlier) that lie near a line. No columns-by-columns matrix is built."""
    x, seen = np.nan_to_num(z.T), (~np.isnan(z.T)).astype(float)
    squares, complete = x * x, seen.all()
    for first in range(0, len(x), BLOCK):
        a, b = slice(first, first + BLOCK), slice(first + BLOCK)
        p, q = (seen[:1], seen[:1]) if complete else (seen[a], seen[b])
        later = Sums(x[a] @ q.T, squares[a] @ q.T, steps[a, None])
        close = _near_a_line(p @ q.T, later, Sums(p @ x[b].T, p @ squares[b].T, steps[b]), x[a] @ x[b].T)
        yield from np.argwhere(np.tril(close, first - 1)) + np.array([first, 0])


def _with_close_neighbours(z: Floats, steps: Floats) -> Indices:
    """The columns that lie near a line with one of their nearest neighbours."""
    x, seen = (np.ascontiguousarray(part) for part in (np.nan_to_num(z.T), ~np.isnan(z.T)))
    pairs, found = np.unique(np.sort(np.vstack(list(_neighbours(x, seen))), axis=1), axis=0), []
    for some in np.array_split(pairs, len(pairs) // BLOCK + 1):
        both = seen[some].all(1)
        a, b = (x[columns] * both for columns in some.T)
        one, other = (Sums(v.sum(1), (v * v).sum(1), steps[some[:, k]]) for k, v in enumerate((a, b)))
        found.append(some[_near_a_line(both.sum(1), one, other, (a * b).sum(1))])
    return np.unique(np.vstack(found))


def _neighbours(x: Floats, seen: np.ndarray) -> Iterator[Indices]:
    """For each band of rows, pairs of the columns that are whole in it: each with its nearest, in any units.

    A band is so short that about half of the columns are whole in it. Copies then have the same key: a
    random projection of their centred values, scaled to length 1 and with a positive first entry.
    """
    rng, share = np.random.default_rng(0), min(seen.mean(), 1 - 1e-9)
    rows = np.flatnonzero(seen.mean(0) >= share / 2)
    length = min(max(int(np.log(0.5) / np.log(share)), SHORTEST_BAND), len(rows))
    bands = np.log(MISSED) / np.log1p(-max(share ** (2 * length), 1e-9))
    yield np.empty((0, 2), np.intp)
    for _ in range(int(np.clip(bands, FEWEST_BANDS, MOST_BANDS))):
        band = rng.choice(rows, length, replace=False)
        whole = np.flatnonzero(seen[:, band].all(1))
        values = x[np.ix_(whole, band)]
        keys = (values - values.mean(1, keepdims=True)) @ rng.normal(size=(length, KEY_SIZE))
        sizes = np.linalg.norm(keys, axis=1)
        whole, keys, sizes = (part[sizes > EXACT] for part in (whole, keys, sizes))
        if len(whole) > 1:
            keys = keys / np.copysign(sizes, keys[:, 0])[:, None]
            pairs = whole[KDTree(keys).query(keys, 2)[1]]
            yield np.column_stack([whole, np.where(pairs[:, 0] == whole, pairs[:, 1], pairs[:, 0])])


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
