"""Chooses cells to hide in gaps like the series' own, so that the errors in such gaps can be measured."""

import numpy as np

from nlfa.dynamics.series import Series, run_lengths
from nlfa.model.packed import Indices

OWN_SHARE = 0.1  # of the seen cells, hidden by moving the series' own holes to other times
MOST_MOVES = 12
PIECES = 40  # a move that would hide too much is kept in only some of so many pieces of the series
# A series may have no holes yet, so each column also loses this share in runs of each of these lengths.
USUAL_SHARE, USUAL_LENGTHS = 0.015, (1, 4, 16)
LONGEST = 0.05  # of the rows; a longer gap would leave its column too little to learn from


def hidden_cells(series: Series, groups: Indices, rng: np.random.Generator) -> np.ndarray:
    """A (T, D) mask of seen cells. Columns of one group, a category's indicators, are hidden together."""
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    holes = np.isnan(series.z[series.rows][:, first])
    n, hidden = len(holes), np.zeros(holes.shape, bool)
    own, pieces = holes & (run_lengths(holes) <= max(LONGEST * n, 1)), np.arange(n) * PIECES // n
    for _ in range(MOST_MOVES):
        wanted = OWN_SHARE * np.count_nonzero(~holes) - np.count_nonzero(hidden)
        moved = np.roll(own, rng.integers(n), axis=0) & ~holes
        kept = rng.random(PIECES) * np.count_nonzero(moved) < wanted
        hidden |= moved & kept[pieces, None]
    for length in USUAL_LENGTHS:
        if length <= max(LONGEST * n, 1):
            starts = rng.integers(n - length + 1, size=(int(np.ceil(USUAL_SHARE * n / length)), len(first)))
            hidden[starts[:, None] + np.arange(length)[:, None], np.arange(len(first))] = True
    hidden &= ~holes
    hidden &= 2 * hidden.sum(0) <= (~holes).sum(0)  # a sparse column keeps what little it has
    result = np.zeros(series.z.shape, bool)
    result[series.rows] = hidden[:, groups]
    return result & ~np.isnan(series.z)
