"""The prior of a pattern's factors: s ~ N(0, Phi), where Phi is 0 between factors that may not correlate.

Phi is the rows' second moment, with one imagined row of uncorrelated factors to keep it positive definite.
Each correlation pays log(rows) / 2 for its description, so that the cost compares with a free model's.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from nlfa.model import packed
from nlfa.model.packed import Floats
from nlfa.model.priors.base import FactorPrior


@dataclass(frozen=True)
class CorrelatedNormal(FactorPrior):
    tag = "correlated"
    saved: ClassVar = {"covariance": "covariance", "is_oblique": "oblique"}
    fixes_axes = True

    covariance: Floats  # Phi
    oblique: np.ndarray  # (factors,): those that may correlate with each other

    @property
    def _log_volume(self) -> float:
        return float(np.log(np.linalg.cholesky(2 * np.pi * self.covariance).diagonal()).sum())

    def quadratics(self, n: int) -> Floats:
        full = np.zeros((1 + n, 1 + n))
        full[0, 0], full[1:, 1:] = self._log_volume, 0.5 * np.linalg.inv(self.covariance)
        return (packed.pack(full) * packed.multiplicity(1 + n))[None]

    def updated(self, moments: Floats) -> tuple[Self, float]:
        sums, n = packed.unpack(moments[0]), len(self.oblique)
        rows, squares = sums[0, 0], sums[1:, 1:]
        shared = np.outer(self.oblique, self.oblique) * squares / (rows + 1)
        prior = replace(self, covariance=np.where(np.eye(n), squares / rows, shared))
        correlations = packed.size(int(self.oblique.sum()) - 1)
        return prior, float(moments[0] @ prior.quadratics(n)[0] + correlations * np.log(rows + 1) / 2)

    def spread(self, n: int) -> tuple[Floats, Floats]:
        return np.zeros(n), self.covariance

    def log_density(self, factors: Floats) -> Floats:
        return -0.5 * (factors @ np.linalg.inv(self.covariance) * factors).sum(1) - self._log_volume

    def draw(self, n: int, count: int, rng: np.random.Generator) -> Floats:
        return rng.normal(size=(count, n)) @ np.linalg.cholesky(self.covariance).T

    def transformed(self, matrix: Floats) -> Self:
        return replace(self, covariance=matrix[1:, 1:] @ self.covariance @ matrix[1:, 1:].T)
