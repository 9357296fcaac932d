"""A cell stands for the interval that it was rounded from, if it has fewer decimals than in the fit.

A cell may end in zeros by chance. So its interval is that of the finest cell of its row, if the whole row
has lost decimals. A cell that has lost several by itself stands for no more than its column's spread.
"""

import numpy as np

from nlfa.model.packed import Floats
from nlfa.table.kinds import MOST_DECIMALS

UNROUNDED, ENDING_IN_ZERO = MOST_DECIMALS + 1, 0.2
LOST_BY_ROW, LOST_BY_CELL = 3, 2  # decimals; by chance, one row in 1,000 and one cell in 100 lack so many


@np.errstate(all="ignore")
def decimals(codes: Floats) -> np.ndarray:
    """Of each cell, up to `UNROUNDED`. A hole has none."""
    single, found = codes.astype(np.float32), np.where(np.isnan(codes), 0, UNROUNDED)
    was_single = single == codes
    for count in range(MOST_DECIMALS, -1, -1):
        rounded = codes.round(count)
        found[(rounded == codes) | (was_single & (rounded.astype(np.float32) == single))] = count
    return found


def usual_decimals(values: Floats) -> int:
    """Of a column with these distinct values. A tenth end in a zero, and more if it goes in steps."""
    return int(np.quantile(decimals(values), ENDING_IN_ZERO, method="higher")) if len(values) else 0


def widths(codes: Floats, usual: np.ndarray, scales: Floats) -> Floats | None:
    """Of the cells' intervals: 0 where they have their columns' `usual` decimals. None if all have."""
    if not len(own := np.flatnonzero(usual > 0)):
        return None
    cells, usual = codes[:, own], usual[own]
    shown, telling = decimals(cells), np.abs(cells) > 0  # a zero is round at any precision
    finest = shown.max(1, keepdims=True)
    by_row = (np.maximum(usual - finest, 0) * telling).sum(1, keepdims=True) >= LOST_BY_ROW
    with np.errstate(divide="ignore"):
        alone = np.maximum(shown, np.ceil(-np.log10(scales[own])))
    counts = np.where(by_row, finest, np.where((usual - shown >= LOST_BY_CELL) & telling, alone, usual))
    result = np.zeros(codes.shape)
    result[:, own] = np.where((counts < usual) & ~np.isnan(cells), 10.0**-counts, 0)
    return result if result.any() else None
