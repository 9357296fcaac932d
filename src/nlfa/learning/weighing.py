"""Survey weights w, as repeats of rows: a row that comes k times has k times its whole cost.

Rows are repeated by systematic sampling, so each count is within one of what its weight asks for. Together
they tell as much as Kish's (sum w)^2 / sum w^2 independent rows.
"""

import numpy as np

from nlfa.model.packed import Floats, Indices


def effective_rows(weights: Floats) -> float:
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights**2).sum())


def repeated(weights: Floats, count: int) -> Indices:
    """So many increasing positions. Rows are taken by weight, so that a table's own order cannot alias."""
    shares = np.round(weights / weights.max(), 12)  # the weights' scale then changes nothing at all
    order = np.random.default_rng(0).permutation(len(shares))
    order = order[np.argsort(shares[order], kind="stable")]
    ends = np.cumsum(shares[order])
    return np.sort(order[np.searchsorted(ends, (np.arange(count) + 0.5 + 1e-6) * ends[-1] / count)])


def representative(weights: Floats) -> Indices:
    """A sample of the population, with as much evidence as the table holds."""
    return repeated(weights, max(round(effective_rows(weights)), 2))
