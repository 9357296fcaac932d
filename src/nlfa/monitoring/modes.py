"""A history's operating modes: groups of rows that a clear valley parts from the rest.

The model's clusters also tile one curved cloud, so they are no modes. A group is split where its rows,
seen along one direction, thin out between two peaks, and then each side is tried again. The directions
are the columns, their residuals given the other columns, and Fisher's between a few k-means centres.
"""

from itertools import pairwise

import numpy as np

from nlfa.learning import embeddings, mixture_starts
from nlfa.model.packed import Floats, Indices

MOST_MODES, MOST_ROWS = 12, 3000  # so many rows show the valleys
LEAST_SHARE, FEWEST_ROWS = 0.025, 10  # of a mode; a smaller group is more likely a fault
BINS, WINDOW = 48, 3
DEPTH, CHANCE_ROWS = 0.2, 3  # a valley with so many rows added is still this share of the lower peak
APART = 2.4  # times the sum of their standard deviations, between the means of the two sides
CENTRES, MOST_AXES = (2, 4, 8), 30
ROWS_PER_AXIS = 10  # with fewer, a direction that was chosen by the rows shows a valley by chance
UNKNOWN = 0.01  # a row does not show a direction if more than this share of it lies in holes
FILLING_STEPS, FILLING_AXES, FILLING_ROWS = 10, 4, 200
REACH = 30  # standard deviations


def labels(x: Floats) -> Indices:
    """Each standardised row's mode."""
    x = np.clip(x, -REACH, REACH)
    least, result = max(LEAST_SHARE * len(x), FEWEST_ROWS), np.zeros(len(x), np.intp)
    waiting = [0] if x.shape[1] else []
    while waiting and (count := result.max() + 1) < MOST_MODES:
        rows = np.flatnonzero(result == (mode := waiting.pop(0)))
        if len(rows) >= 2 * least and (beyond := _split(x[rows], least / len(rows))).any():
            result[rows[beyond]] = count
            waiting += [mode, count]
    return result


def _split(x: Floats, least_share: float) -> np.ndarray:
    """The rows beyond the deepest valley, if there is one."""
    rng, holes = np.random.default_rng(0), np.isnan(x)
    centred = np.where(holes, 0, x - np.nansum(x, 0) / np.maximum((~holes).sum(0), 1))
    x = centred / (np.sqrt((centred**2).mean(0)) + 1e-9)
    some = np.sort(rng.permutation(len(x))[:MOST_ROWS])
    for _ in range(FILLING_STEPS * holes.any()):  # by the other columns, or a row would fall into the valley
        axes = np.linalg.svd(x[some[:FILLING_ROWS]], full_matrices=False)[2][
            : min(FILLING_AXES, x.shape[1] // 2)
        ]
        x = np.where(holes, x @ axes.T @ axes, x)
    directions = _directions(x[some], rng)
    shown = holes[some] @ directions**2 <= UNKNOWN * (directions**2).sum(0)
    along = np.hstack([x[some], x[some] @ directions]).T
    depths, cuts = np.transpose(
        [
            _valley(each[own], least_share)
            for each, own in zip(along, np.hstack([~holes[some], shown]).T, strict=True)
        ]
    )
    k = depths.argmin()
    values = x[:, k] if k < x.shape[1] else x @ directions[:, k - x.shape[1]]
    return (values > cuts[k]) & np.isfinite(depths[k])


def _directions(x: Floats, rng: np.random.Generator) -> Floats:
    """(columns, any)"""
    count = min(x.shape[1], MOST_AXES, len(x) // ROWS_PER_AXIS)
    axes = np.linalg.qr(x.T @ embeddings.principal_components(x, count)[0])[0]
    scores, ridge = x @ axes, 1e-4 * np.eye(count)
    found = [np.eye(count, 1), np.linalg.solve(scores.T @ scores / len(x) + ridge, axes.T[:, :MOST_AXES])]
    for k in (k for k in CENTRES if k * FEWEST_ROWS <= len(x)):
        shares = mixture_starts.memberships(scores, k, rng)
        centres = shares.T @ scores / shares.sum(0)[:, None]
        left, (a, b) = scores - shares @ centres, np.triu_indices(len(centres), 1)
        found.append(np.linalg.solve(left.T @ left / len(x) + ridge, (centres[a] - centres[b]).T))
    return axes @ np.hstack(found)


def _valley(values: Floats, least_share: float) -> tuple[float, float]:
    """How full the emptiest one is, against its lower peak, or infinity if none is clear; and its place."""
    distinct = np.unique(values)
    if len(distinct) < 2 or len(values) < 2 * FEWEST_ROWS:
        return np.inf, 0.0
    low, high = np.quantile(values, [least_share / 4, 1 - least_share / 4])
    width = max((high - low) / BINS, np.median(np.diff(distinct)))  # rounding leaves no valley
    inside = values[(low <= values) & (values <= high)]
    counts = np.bincount(((inside - low) / width).astype(int), minlength=WINDOW)
    heights, below = (
        np.convolve(counts, np.ones(WINDOW), "same"),
        counts.cumsum() / len(values) + least_share / 4,
    )
    peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    depths = np.where(
        np.minimum(below, 1 - below) >= least_share, (heights + CHANCE_ROWS) / (peaks + 1e-9), np.inf
    )
    runs = np.split(bins := np.flatnonzero(depths <= DEPTH), 1 + np.flatnonzero(np.diff(bins) > 1))
    runs = [run[depths[run] == depths[run].min()] for run in runs if len(run)]
    cuts = np.array([low + width * (run[len(run) // 2] + 0.5) for run in runs])
    sides = [inside[np.searchsorted(cuts, inside) == k] for k in range(1 + len(cuts))]
    clear = [
        (float(depths[run[0]]), float(cut))
        for run, cut, (a, b) in zip(runs, cuts, pairwise(sides), strict=True)
        if min(len(a), len(b)) > 1 and b.mean() - a.mean() >= APART * (a.std() + b.std() + width)
    ]
    return min(clear, default=(np.inf, 0.0))
