"""Parallel analysis (Horn, 1965): the eigenvalues of the correlations, beside those that chance gives."""

import numpy as np
from scipy.linalg import eigvalsh

from nlfa.model.packed import Floats, Indices

MOST_SHUFFLES, FEWEST_SHUFFLES = 100, 20
SHUFFLED_CELLS = 1 << 25  # a large table gets fewer shuffles; their eigenvalues hardly vary
LEVEL = 0.95  # of the shuffled tables' eigenvalues; their mean would keep a chance factor half of the time
MOST_PAIRWISE = 500  # columns; in a wider table a hole counts as the column's mean


def eigenvalues(z: Floats, count: int) -> Floats:
    """The `count` largest of the columns' correlation matrix, with NaN beyond its size. NaN marks a hole."""
    seen = ~np.isnan(z)
    z = np.where(seen, z - np.nansum(z, 0) / np.maximum(seen.sum(0), 1), 0)
    z /= np.maximum(np.linalg.norm(z, axis=0), 1e-300)
    if z.shape[1] <= MOST_PAIRWISE:
        squares = (z**2).T @ seen  # of each column, in the rows that show the other
        matrix = z.T @ z / np.maximum(np.sqrt(squares * squares.T), 1e-300)
    else:
        matrix = z.T @ z if z.shape[1] <= len(z) else z @ z.T
    found = eigvalsh(matrix, subset_by_index=(max(len(matrix) - count, 0), len(matrix) - 1))[::-1]
    return np.append(found, np.full(count - len(found), np.nan))


def chance_eigenvalues(z: Floats, owners: Indices, count: int, rng: np.random.Generator) -> Floats:
    """Of z with the rows of each column shuffled. A category's columns have one owner, and move together."""
    groups = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
    shuffled, found = np.array(z, order="F"), []
    for _ in range(int(np.clip(SHUFFLED_CELLS // z.size, FEWEST_SHUFFLES, MOST_SHUFFLES))):
        for group in groups:
            shuffled[:, group] = rng.permutation(shuffled[:, group])
        found.append(eigenvalues(shuffled, count))
    return np.quantile(found, LEVEL, axis=0)
