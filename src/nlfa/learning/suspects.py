"""Finds the cells that may be strays, before any model is fitted.

A model that has seen a few spikes spends a factor or a column's noise on them, and then no longer finds them
odd. So the search looks for the structure without the suspects, and the cost judges them afterwards.
"""

import numpy as np
from scipy.special import ndtri

from nlfa.learning import embeddings
from nlfa.learning.kinds import Candidates
from nlfa.model.cells import Cells
from nlfa.model.likelihoods import warp
from nlfa.model.packed import Floats

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])  # quantiles that a few spikes hardly move
FEWEST_CELLS = 30
MOST_COMPONENTS = 12
# A suspect lies this many typical residuals, and this many of its column's deviations, from its prediction.
RESIDUALS, SPREADS = 5.0, 1.2
DRAGGED = 0.7  # of its row's worst miss; a smaller one may only be the prediction that a spike has dragged
EXTREME = 1.5  # deviations; a cell beyond such a prediction may only follow a cause farther than a line does
GROSS = 2.3  # deviations; if no suspect lies so far, they harm less than holes would slow the search


def suspects(values: Floats, candidates: Candidates) -> np.ndarray:
    """A mask of standardised `values`. Each column is made roughly normal, and predicted linearly."""
    scores, eligible = Cells(values, candidates.warped(0)).values.copy(), np.zeros(values.shape, bool)
    quantiles = _quantiles(values, LEVELS)
    for real in candidates.reals:
        j = real.scored.columns[0]
        own = real.scored.continuous(values[:, j])
        if own.sum() >= FEWEST_CELLS:
            knots, first = np.unique(quantiles[:, j], return_index=True)
            if len(knots) > len(LEVELS) // 2:
                scores[:, j] = warp.interpolated(values[:, j], knots, ndtri(LEVELS[first]))
                eligible[:, j] = own
    columns = eligible.any(0)
    if not columns.any() or values.shape[1] < 2:
        return np.zeros(values.shape, bool)
    expected = _given_others(np.clip(np.nan_to_num(scores), -3, 3))
    misses = np.abs(scores - expected)
    typical = _quantiles(np.where(eligible, misses, np.nan)[:, columns], np.array([0.5])) / ndtri(0.75)
    sizes = np.zeros(values.shape)
    sizes[:, columns] = np.where(eligible, misses, 0)[:, columns] / np.maximum(typical, SPREADS / RESIDUALS)
    eligible = sizes > np.maximum(RESIDUALS, DRAGGED * sizes.max(1, keepdims=True))
    eligible &= eligible.sum(1, keepdims=True) <= 1 + values.shape[1] // 10  # else the whole row is odd
    eligible &= expected * np.sign(scores) < EXTREME
    gross = eligible & (misses > GROSS)
    return eligible & (gross.any() and _off_as_recorded(values, gross))


def _quantiles(values: Floats, levels: Floats) -> Floats:
    """(levels, columns). `numpy.nanquantile` takes the columns one by one, and 7 to 16 times as long."""
    ordered, places = np.sort(values, axis=0), np.outer(levels, np.maximum((~np.isnan(values)).sum(0) - 1, 0))
    below, above = (np.take_along_axis(ordered, f(places).astype(int), 0) for f in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)


def _off_as_recorded(values: Floats, cells: np.ndarray) -> bool:
    """Whether any of these cells is no mere artefact of the normal scores, which stretch a short tail."""
    rows, columns = np.nonzero(cells)
    expected = _given_others(np.clip(np.nan_to_num(values), -4, 4), 3 * MOST_COMPONENTS)
    spreads = np.diff(_quantiles(values[:, columns], np.array([0.25, 0.75])), axis=0) / (2 * ndtri(0.75))
    return bool((np.abs(values - expected)[rows, columns] > SPREADS * spreads).any())


def _given_others(table: Floats, most_components: int = MOST_COMPONENTS) -> Floats:
    """Each cell's mean given the rest of its row, x_j - (P x)_j / P_jj, under probabilistic PCA.

    Its precision P is proportional to I - V diag(1 - noise / variances) V'.
    """
    (n, D), centred = table.shape, table - table.mean(0)
    rank = embeddings.linear_rank(centred, min(most_components, D // 2))
    scores, sizes = embeddings.principal_components(centred, rank)
    noise = max((centred.var(0).sum() - sizes @ sizes) / (D - rank), 1e-3)
    variances = np.maximum(sizes**2, noise)
    axes = centred.T @ scores / n * np.sqrt(variances - noise) / variances
    return table - (centred - centred @ axes @ axes.T) / (1 - (axes**2).sum(1))
