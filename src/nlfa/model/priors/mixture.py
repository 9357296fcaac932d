"""Clusters: s ~ sum_k pi_k N(mu_k, Sigma_k), with Dirichlet and Normal-Wishart priors and posteriors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import digamma, gammaln, logsumexp

from nlfa.model import packed
from nlfa.model.packed import Floats, Indices
from nlfa.model.priors.base import FactorPrior

# The Normal-Wishart prior of a component, for factors of unit variance: it expects at first about this
# variance, with the weight of a few rows, and a mean anywhere in the cloud.
TYPICAL_VARIANCE = 0.1
MEAN_WEIGHT = 0.1


@dataclass(frozen=True)
class MixturePrior(FactorPrior):
    tag = "mixture"
    saved: ClassVar = {name: name for name in ("moments", "mean_weight", "typical_variance", "predictive")}

    moments: Floats  # (components, packed): responsibility-weighted sums of E[(1, s) (1, s)']
    mean_weight: float = MEAN_WEIGHT
    typical_variance: float = TYPICAL_VARIANCE
    predictive: bool = False  # whether `around` allows for the doubt about a component

    @property
    def n_factors(self) -> int:
        return packed.order(self.moments.shape[1]) - 1

    def _own_factors(self) -> Indices:
        """For each component, the positions in (1, s) that it covers."""
        return np.tile(np.arange(1 + self.n_factors), (len(self.moments), 1))

    @cached_property
    def _entries(self) -> tuple[Indices, Indices]:
        """Indexes, for each component, the full matrix of its own factors' moments."""
        own, positions = self._own_factors(), packed.positions(1 + self.n_factors)
        return np.arange(len(own))[:, None, None], positions[own[:, :, None], own[:, None, :]]

    @cached_property
    def _posterior(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each component's rows, mean, scatter and degrees of freedom."""
        sums = self.moments[self._entries]
        rows, first, d = sums[:, 0, 0], sums[:, 0, 1:], sums.shape[1] - 1
        mean = first / (rows + self.mean_weight)[:, None]
        scatter = (
            sums[:, 1:, 1:]
            - mean[:, :, None] * first[:, None, :]
            + self.typical_variance * (d + 2) * np.eye(d)
        )
        return rows, mean, scatter, rows + d + 2

    def components(self) -> tuple[Floats, Floats, Floats]:
        """Weights, means and covariances, each with leading axes (group, component)."""
        rows, mean, scatter, dof = self._posterior
        weights, shape = rows.reshape(self.groups, -1) + 1, (self.groups, -1)
        covariance = (scatter / dof[:, None, None]).reshape(shape + scatter.shape[1:])
        return weights / weights.sum(1, keepdims=True), mean.reshape(shape + mean.shape[1:]), covariance

    def modes(self, n: int) -> Floats:
        return self.components()[1][0]

    def spread(self, n: int) -> tuple[Floats, Floats]:
        weights, means, covariances = self.components()
        mean = np.einsum("gk,gki->gi", weights, means)
        apart = means - mean[:, None]
        blocks = np.einsum("gk,gkij->gij", weights, covariances + apart[..., None] * apart[..., None, :])
        return mean.ravel(), block_diag(*blocks)

    def around(self, factors: Floats) -> tuple[Floats, Floats]:
        """Those of the likeliest component of each group."""
        (n, Q), means = factors.shape, self.components()[1]
        best, groups = self._log_densities(factors).argmax(1).T, np.arange(self.groups)
        apart = np.einsum("ngij,gh->ngihj", self._scales[groups, best], np.eye(self.groups))
        return means[groups, best].reshape(n, Q), apart.reshape(n, Q, Q)

    def usual(self, n: int) -> tuple[Floats, float]:
        """Geometric means over the components, by their weights."""
        weights, (sizes, axes) = self.components()[0], np.linalg.eigh(self._scales)
        sizes, axes = np.linalg.eigh(
            np.einsum("gk,gkij->gij", weights, axes * np.log(sizes)[..., None, :] @ axes.mT)
        )
        return block_diag(*(axes * np.exp(sizes)[:, None] @ axes.mT)), -2 * (weights * np.log(weights)).sum()

    def rarities(self, factors: Floats) -> Floats:
        best = self._log_densities(factors).argmax(1)
        return -2 * np.log(np.take_along_axis(self.components()[0], best, axis=1)).sum(0)

    def without_rare(self, least_rows: float) -> Self:
        rows = self.moments[:, 0]
        return replace(self, moments=self.moments[rows >= min(least_rows, rows.max())])

    @cached_property
    def _scales(self) -> Floats:
        """The covariances, or the predictive's scales if a learned prior keeps no small component wide."""
        (rows, _, _, dof), covariances = self._posterior, self.components()[2]
        widening = dof * (1 + 1 / (rows + 1)) / (dof - self.n_factors + 1)
        return covariances * widening[:, None, None] if self.predictive else covariances

    def log_density(self, factors: Floats) -> Floats:
        return logsumexp(self._log_densities(factors), axis=1).sum(0)

    def _log_densities(self, factors: Floats) -> Floats:
        """(groups, components, rows), weights included. Each posterior predictive is a multivariate t."""
        (_, mean, _, dof), own = self._posterior, self._own_factors()[:, 1:] - 1
        (whitenings, peaks), parts = self._predictives, []
        for j, centre, back in zip(own, mean, whitenings, strict=True):
            white = (factors[:, j] - centre) @ back.T
            parts.append(np.einsum("nq,nq->n", white, white))
        logs = peaks[:, None] - (dof[:, None] + 1) / 2 * np.log1p(parts)
        return logs.reshape(self.groups, len(own) // self.groups, len(factors))

    @cached_property
    def _predictives(self) -> tuple[Floats, Floats]:
        """For each component: what whitens its factors, and its log density at its centre."""
        rows, mean, scatter, dof = self._posterior
        d, roots = (
            mean.shape[1],
            np.linalg.cholesky(scatter * (1 + 1 / (rows + self.mean_weight))[:, None, None]),
        )
        peaks = gammaln((dof + 1) / 2) - gammaln((dof + 1 - d) / 2) - d / 2 * np.log(np.pi)
        peaks += np.log(self.components()[0].ravel()) - np.log(roots.diagonal(0, 1, 2)).sum(1)
        return np.linalg.inv(roots), peaks

    def draw(self, n: int, count: int, rng: np.random.Generator) -> Floats:
        columns = []
        for weights, means, covariances in zip(*self.components(), strict=True):
            chosen = rng.choice(len(weights), count, p=weights)
            draws = rng.normal(size=(count, means.shape[1]))
            for k, root in enumerate(np.linalg.cholesky(covariances)):
                draws[chosen == k] = means[k] + draws[chosen == k] @ root.T
            columns.append(draws)
        return np.hstack(columns)

    def quadratics(self, n: int) -> Floats:
        rows, mean, scatter, dof = self._posterior
        d, weights = mean.shape[1], rows.reshape(self.groups, -1) + 1
        precision = dof[:, None, None] * np.linalg.inv(scatter)
        log_det = digamma((dof[:, None] - np.arange(d)) / 2).sum(1) - np.linalg.slogdet(scatter / 2)[1]
        log_weight = (digamma(weights) - digamma(weights.sum(1, keepdims=True))).ravel()
        pull = (precision @ mean[:, :, None])[:, :, 0]
        full = np.empty((len(rows), 1 + d, 1 + d))
        full[:, 1:, 1:], full[:, 0, 1:], full[:, 1:, 0] = precision, -pull, -pull
        full[:, 0, 0] = (pull * mean).sum(1) + d / (rows + self.mean_weight) + d * np.log(2 * np.pi)
        full[:, 0, 0] -= log_det + 2 * log_weight
        quadratics = np.zeros_like(self.moments)
        quadratics[self._entries] = 0.5 * full
        return quadratics * packed.multiplicity(1 + self.n_factors)

    def updated(self, moments: Floats) -> tuple[Self, float]:
        prior = replace(self, moments=moments)
        return prior, prior.cost()

    def cost(self) -> float:
        """E[-log p(s, components)] plus the mixture's own cost: minus the log marginal likelihood."""
        rows, mean, scatter, dof = self._posterior
        d, weights = mean.shape[1], rows.reshape(self.groups, -1) + 1
        evidence = (
            (gammaln((dof[:, None] - np.arange(d)) / 2) - gammaln((d + 2 - np.arange(d)) / 2)).sum(1)
            + 0.5 * d * (d + 2) * np.log(self.typical_variance * (d + 2))
            - 0.5 * dof * np.linalg.slogdet(scatter)[1]
            + 0.5 * d * (np.log(self.mean_weight / (rows + self.mean_weight)) - rows * np.log(np.pi))
        )
        labels = gammaln(weights).sum(1) - gammaln(weights.sum(1)) + gammaln(weights.shape[1])
        return -float(evidence.sum() + labels.sum())

    def transformed(self, matrix: Floats) -> Self:
        return replace(self, moments=packed.transformed(self.moments.T, matrix).T.copy())

    def tidied(self) -> tuple[Self, Floats | None]:
        """Also learns what the components' covariances have in common, by empirical Bayes.

        The best prior expects their mean precision. The map makes that round, and keeps the volume.
        """
        prior = self.without_rare(0.5)
        if len(prior.moments) < 2:
            return prior, None
        _, _, scatter, dof = prior._posterior
        sizes, axes = np.linalg.eigh(np.mean(dof[:, None, None] * np.linalg.inv(scatter), axis=0))
        size = float(np.exp(np.log(sizes).mean()))
        return replace(prior, typical_variance=1 / size, predictive=True), block_diag(
            1.0, axes * np.sqrt(sizes / size) @ axes.T
        )
