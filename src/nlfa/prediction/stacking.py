"""Weights for several predictions of the same cells, from their errors on held-out ones."""

import numpy as np
from scipy.optimize import nnls

from nlfa.model.packed import Floats, Indices

# Beliefs, in held-out cells' worth: that the parts deserve equal weights, and that a column is like the rest.
EVEN_PULL, COLUMN_PULL = 8, 15
FREAK = 3.0  # typical errors; a cell that all parts miss by more counts as if by this
LEAST_WEIGHT = 0.04  # a part that would get less is not worth its time


def overall(errors: Floats) -> Floats:
    """Non-negative weights that add up to one and minimise the pooled error. `errors` is (parts, cells)."""
    return _weights(errors, np.full(len(errors), 1 / len(errors)), EVEN_PULL)


def by_column(errors: Floats, columns: Indices, n_columns: int) -> Floats:
    """The same for each column, as (parts, columns). `columns` says which each cell is from."""
    usual = overall(errors)
    useful, result = usual > 0, np.zeros((len(errors), n_columns))
    useful[0] = True  # the first part is what every column can fall back on
    for j in range(n_columns):
        result[useful, j] = _weights(errors[:, columns == j][useful], usual[useful], COLUMN_PULL)
    return result


def _weights(errors: Floats, prior: Floats, pull: float) -> Floats:
    """Minimises w'Mw on the simplex, as non-negative least squares followed by a rescaling."""
    if not errors.any():
        return prior
    errors = errors / np.sqrt(max((errors**2).mean(1).min(), 1e-12 * (errors**2).mean()))
    errors = errors / np.maximum(np.sqrt((errors**2).mean(0)) / FREAK, 1)
    system = np.vstack([errors.T, np.sqrt(pull) * (np.eye(len(prior)) - prior[:, None]), np.ones(len(prior))])
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0])[0]
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
