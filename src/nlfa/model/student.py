"""Student-t noise: each row's noise precisions share a Gamma(dof / 2, dof / 2) weight."""

import numpy as np
from scipy.special import gammaln

from nlfa.model.packed import Floats

# Candidate degrees of freedom. Above two, so that the noise keeps a variance to report.
DEGREES = np.geomspace(2.5, 500, 24)
FIRST_DOF = 10.0


def weights_cost(weights: Floats, counts: Floats, dof: float) -> float:
    """What q(weight) = Gamma with shape (dof + count) / 2 and the given mean adds to the cost."""
    shape = (dof + counts) / 2
    constant = shape * (np.log(shape) - 1) - gammaln(shape) + gammaln(dof / 2) - dof / 2 * np.log(dof / 2)
    return float((constant - shape * np.log(weights) + dof / 2 * weights).sum())


def normaliser(counts: Floats, dof: Floats | float) -> Floats:
    """The cost of a row under its best q(weight), less (dof + count) / 2 * log(1 + misfit / dof)."""
    return gammaln(dof / 2) - gammaln((dof + counts) / 2) + counts / 2 * np.log(dof / 2)


def best_dof(misfits: Floats, counts: Floats) -> tuple[float, float]:
    """Also returns the nats that it gains over the lightest tails."""
    dof = DEGREES[:, None]
    levels, rows = np.unique(counts, return_counts=True)
    by_row = (dof + counts) / 2 * np.log1p(np.maximum(misfits, 0) / dof)
    costs = normaliser(levels, dof) @ rows + by_row.sum(1)
    return float(DEGREES[costs.argmin()]), float(costs[-1] - costs.min())
