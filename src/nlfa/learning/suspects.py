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
RESIDUALS, SPREADS = 7.0, 1.2
GROSS = 2.0  # deviations; if no suspect lies so far, they harm less than holes would slow the search


def suspects(values: Floats, candidates: Candidates) -> np.ndarray:
    """A mask of standardised `values`. Each column is made roughly normal, and predicted by PCA."""
    scores, eligible = Cells(values, candidates.warped(0)).values.copy(), np.zeros(values.shape, bool)
    for real in candidates.reals:
        j = real.scored.columns[0]
        own = real.scored.continuous(values[:, j])
        if own.sum() >= FEWEST_CELLS:
            knots, first = np.unique(np.nanquantile(values[:, j], LEVELS), return_index=True)
            if len(knots) > len(LEVELS) // 2:
                scores[:, j], eligible[:, j] = (
                    warp.interpolated(values[:, j], knots, ndtri(LEVELS[first])),
                    own,
                )
    columns = eligible.any(0)
    if not columns.any() or values.shape[1] < 2:
        return np.zeros(values.shape, bool)
    tame = np.clip(np.nan_to_num(scores), -3, 3)
    rank = embeddings.linear_rank(tame, min(MOST_COMPONENTS, values.shape[1] // 2))
    components = np.column_stack([np.ones(len(tame)), embeddings.principal_components(tame, rank)[0]])
    misses = np.abs(scores - components @ np.linalg.lstsq(components, tame, rcond=None)[0])
    typical = np.nanmedian(np.where(eligible, misses, np.nan)[:, columns], axis=0) / ndtri(0.75)
    eligible[:, columns] &= misses[:, columns] > np.maximum(RESIDUALS * typical, SPREADS)
    eligible &= eligible.sum(1, keepdims=True) <= 1 + values.shape[1] // 10  # else the whole row is odd
    return eligible & (misses[eligible] > GROSS).any()
