"""Mixtures of Gaussians as the factors' prior, with conjugate variational posteriors.

The kernels see a prior as quadratic forms: E[-log p(s, component)] = form @ packed E[(1, s) (1, s)'].
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import digamma, gammaln

from nlfa.model import packed
from nlfa.model.packed import Floats, Indices

# The Normal-Wishart prior of a component, for factors of unit variance: it expects about this
# variance, with the weight of a few rows, and a mean anywhere in the cloud.
TYPICAL_VARIANCE = 0.1
MEAN_WEIGHT = 0.1


@dataclass(frozen=True)
class MixturePrior:
    """One mixture over all factors or, if `independent`, one for each factor."""

    moments: Floats  # (components, packed): responsibility-weighted sums of E[(1, s) (1, s)']
    independent: bool

    @property
    def n_factors(self) -> int:
        return packed.order(self.moments.shape[1]) - 1

    @property
    def groups(self) -> int:
        return self.n_factors if self.independent else 1

    @cached_property
    def _entries(self) -> tuple[Indices, Indices]:
        """Indexes, for each component, the full matrix of its own factors' moments."""
        count, n = len(self.moments), self.n_factors
        if self.independent:
            own = np.column_stack([np.zeros(count, int), 1 + np.arange(count) // (count // n)])
        else:
            own = np.tile(np.arange(1 + n), (count, 1))
        return np.arange(count)[:, None, None], packed.positions(1 + n)[own[:, :, None], own[:, None, :]]

    @cached_property
    def _posterior(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each component's rows, mean, scatter and degrees of freedom."""
        sums = self.moments[self._entries]
        rows, first, d = sums[:, 0, 0], sums[:, 0, 1:], sums.shape[1] - 1
        mean = first / (rows + MEAN_WEIGHT)[:, None]
        scatter = (
            sums[:, 1:, 1:] - mean[:, :, None] * first[:, None, :] + TYPICAL_VARIANCE * (d + 2) * np.eye(d)
        )
        return rows, mean, scatter, rows + d + 2

    def components(self) -> tuple[Floats, Floats, Floats]:
        """Weights, means and covariances, each with leading axes (group, component)."""
        rows, mean, scatter, dof = self._posterior
        weights, shape = rows.reshape(self.groups, -1) + 1, (self.groups, -1)
        covariance = (scatter / dof[:, None, None]).reshape(shape + scatter.shape[1:])
        return weights / weights.sum(1, keepdims=True), mean.reshape(shape + mean.shape[1:]), covariance

    def spread(self) -> tuple[Floats, Floats]:
        """The mean and covariance of the whole mixture."""
        weights, means, covariances = self.components()
        mean = np.einsum("gk,gki->gi", weights, means)
        apart = means - mean[:, None]
        blocks = np.einsum("gk,gkij->gij", weights, covariances + apart[..., None] * apart[..., None, :])
        return mean.ravel(), block_diag(*blocks)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        columns = []
        for weights, means, covariances in zip(*self.components(), strict=True):
            chosen, draws = (
                rng.choice(len(weights), count, p=weights),
                rng.normal(size=(count, means.shape[1])),
            )
            for k, root in enumerate(np.linalg.cholesky(covariances)):
                draws[chosen == k] = means[k] + draws[chosen == k] @ root.T
            columns.append(draws)
        return np.hstack(columns)

    @cached_property
    def quadratics(self) -> Floats:
        rows, mean, scatter, dof = self._posterior
        d, weights = mean.shape[1], rows.reshape(self.groups, -1) + 1
        precision = dof[:, None, None] * np.linalg.inv(scatter)
        log_det = digamma((dof[:, None] - np.arange(d)) / 2).sum(1) - np.linalg.slogdet(scatter / 2)[1]
        log_weight = (digamma(weights) - digamma(weights.sum(1, keepdims=True))).ravel()
        pull = (precision @ mean[:, :, None])[:, :, 0]
        full = np.empty((len(rows), 1 + d, 1 + d))
        full[:, 1:, 1:], full[:, 0, 1:], full[:, 1:, 0] = precision, -pull, -pull
        full[:, 0, 0] = (pull * mean).sum(1) + d / (rows + MEAN_WEIGHT) + d * np.log(2 * np.pi)
        full[:, 0, 0] -= log_det + 2 * log_weight
        quadratics = np.zeros_like(self.moments)
        quadratics[self._entries] = 0.5 * full
        return quadratics * packed.multiplicity(1 + self.n_factors)

    def cost(self) -> float:
        """E[-log p(s, components)] plus the mixture's own cost: minus the log marginal likelihood."""
        rows, mean, scatter, dof = self._posterior
        d, weights = mean.shape[1], rows.reshape(self.groups, -1) + 1
        evidence = (
            (gammaln((dof[:, None] - np.arange(d)) / 2) - gammaln((d + 2 - np.arange(d)) / 2)).sum(1)
            + 0.5 * d * (d + 2) * np.log(TYPICAL_VARIANCE * (d + 2))
            - 0.5 * dof * np.linalg.slogdet(scatter)[1]
            + 0.5 * d * (np.log(MEAN_WEIGHT / (rows + MEAN_WEIGHT)) - rows * np.log(np.pi))
        )
        labels = gammaln(weights).sum(1) - gammaln(weights.sum(1)) + gammaln(weights.shape[1])
        return -float(evidence.sum() + labels.sum())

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

    def transformed(self, matrix: Floats) -> "MixturePrior":
        """The prior for the factors `matrix @ (1, s)`."""
        return replace(self, moments=packed.transformed(self.moments.T, matrix).T.copy())
