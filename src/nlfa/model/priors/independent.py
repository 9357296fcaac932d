"""Independent sources: each factor has a mixture of Gaussians of its own."""

from typing import Self

import numpy as np

from nlfa.model import packed
from nlfa.model.packed import Floats, Indices
from nlfa.model.priors.mixture import MixturePrior


class IndependentPrior(MixturePrior):
    tag = "independent"
    fixes_axes = True

    @property
    def groups(self) -> int:
        return self.n_factors

    def _own_factors(self) -> Indices:
        count = len(self.moments)
        return np.column_stack([np.zeros(count, int), 1 + np.arange(count) // (count // self.n_factors)])

    def modes(self, n: int) -> Floats:
        return np.zeros((1, n))

    def tidied(self) -> tuple[Self, Floats | None]:
        return self, self.unmixing()

    def unmixing(self) -> Floats:
        """The map of (1, s) that best fits independent sources to their priors, for fixed responsibilities.

        Gradient steps turn the factors only slowly, since every row and all of B must move together.
        """
        rows, mean, scatter, dof = self._posterior
        n = self.n_factors
        weighted = (self.moments * (dof / scatter[:, 0, 0])[:, None]).reshape(n, -1, self.moments.shape[1])
        matrix, count = np.eye(1 + n), rows.sum() / n
        for i, (sums, centres) in enumerate(zip(weighted, mean.reshape(n, -1), strict=True), 1):
            # Minimises w'Vw / 2 - b'w - count log |c'w|, where w is row i and c is its cofactors.
            c, b = np.linalg.inv(matrix)[:, i], packed.unpack(centres @ sums)[0]
            by_b, by_c = np.linalg.solve(packed.unpack(sums.sum(0)), np.column_stack([b, c])).T
            p, q = c @ by_b, c @ by_c
            matrix[i] = by_b + by_c * (np.sqrt(p * p + 4 * count * q) - p) / (2 * q)
        return matrix
