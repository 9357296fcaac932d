"""Yes/no and ordered answers: level k is recorded if y lies between the learned cuts c_k and c_k+1.

This is the ordered probit, as a real column in which every value is a pile.
"""

from typing import Self

import numpy as np
from scipy.special import ndtri

from nlfa.model.likelihoods.real import Real
from nlfa.model.packed import Floats, Indices


class Ordinal(Real):
    tag = "ordinal"

    @classmethod
    def of(cls, column: int, x: Floats, unit: float, knot_cost: float) -> Self:
        """With the cuts that give each level its frequency under a standard normal y."""
        levels, counts = np.unique(x[~np.isnan(x)], return_counts=True)
        knots, cuts = (levels[1:] + levels[:-1]) / 2, ndtri(counts.cumsum()[:-1] / counts.sum())
        piles = np.column_stack([levels, np.append(-np.inf, knots), np.append(knots, np.inf)])
        if len(knots) == 1:  # a second knot gives a slope, for values beyond the two levels
            knots, cuts = np.append(knots, levels[1]), np.append(cuts, cuts + 1)
        return cls(np.array([column]), knots, cuts, piles, np.zeros(len(piles), bool), unit, knot_cost)

    def _pile_of(self, x: Floats) -> Indices:
        """The nearest level. A value well beyond the first or last is taken as a number of its own."""
        levels, cuts = self.piles[:, 0], self.piles[1:, 1]
        near = (2 * levels[0] - cuts[0] <= x) & (x <= 2 * levels[-1] - cuts[-1])
        return np.where(near, np.searchsorted(cuts, x), -1)
