"""The cost by its definition: draw everything from q, and average log q - log p. No moment is used."""

from dataclasses import astuple

import numpy as np
import oracle
from scipy import stats

from nlfa.kernels.parameters import TOP_VARIANCE
from nlfa.model.priors.mixture import MEAN_WEIGHT, TYPICAL_VARIANCE


class Draws:
    """`costs` collects log q - log p for each draw. Every array has the draws on its first axis."""

    def __init__(self, count, seed=0):
        self.rng, self.costs = np.random.default_rng(seed), np.zeros(count)

    def add(self, terms):
        self.costs += oracle.flat(terms).sum(1)

    def gaussians(self, mean, covariance):
        noise = self.rng.normal(size=(len(self.costs), *mean.shape))
        root = np.linalg.cholesky(covariance)
        self.add(-0.5 * (noise**2 + oracle.LOG_2PI) - np.log(np.diagonal(root, axis1=-2, axis2=-1)))
        return mean + np.einsum("...ij,...j->...i", root, noise)

    def scalars(self, mean, variance):
        return self.gaussians(mean, np.diag(variance))

    def explain(self, values, mean, std, seen=True):
        self.add(seen * (0.5 * (((values - mean) / std) ** 2 + oracle.LOG_2PI) + np.log(std)))

    def family(self, family, members):
        top = self.scalars(*np.array(astuple(family)).reshape(2, 2).T)
        self.explain(top, 0, np.sqrt(TOP_VARIANCE))
        self.explain(members, top[:, :1], np.exp(top[:, 1:]))

    def stds(self, scales):
        logs = self.scalars(scales.mean, scales.variance)
        if len(scales.mean):
            self.family(scales.hyperprior, logs)
        return np.exp(logs)[:, None, :]

    def mixture(self, mixture, s, shares):
        count = len(self.costs)
        for (own, components), chances in zip(oracle.clusters(mixture), shares, strict=True):
            d, alpha = len(own), np.array([c.alpha for c in components])
            weights = self.rng.dirichlet(alpha, count)
            self.add(stats.dirichlet.logpdf(weights.T, alpha) - stats.dirichlet.logpdf(weights.T, alpha**0))
            labels = (self.rng.random((count, len(chances), 1)) > chances.cumsum(1)).sum(2)
            self.add(
                np.log(chances[np.arange(len(chances)), labels] / np.take_along_axis(weights, labels, 1))
            )
            for k, c in enumerate(components):
                precision = stats.wishart(c.nu, c.scale).rvs(count, self.rng).reshape(count, d, d)
                self.add(_log_wishart(precision, c.nu, c.scale))
                self.add(-_log_wishart(precision, d + 2, np.eye(d) / (TYPICAL_VARIANCE * (d + 2))))
                mean = self.gaussians(c.mean, np.linalg.inv(c.beta * precision))[:, None]
                self.add(_surprise(mean, MEAN_WEIGHT * precision))
                self.add((labels == k) * _surprise(s[:, :, own] - mean, precision))


def _log_wishart(precisions, nu, scale):
    at_identity = stats.wishart(nu, scale).logpdf(np.eye(len(scale)))
    power = 0.5 * (nu - len(scale) - 1) * np.linalg.slogdet(precisions)[1]
    return at_identity + power - 0.5 * ((precisions - np.eye(len(scale))) * np.linalg.inv(scale)).sum((1, 2))


def _surprise(apart, precision):
    volume = np.linalg.slogdet(precision / (2 * np.pi))[1]
    return 0.5 * ((apart @ precision * apart).sum(2) - volume[:, None])


def cells(A, B, s):
    """Equations (2), (3) and (4), for draws of the weights and of each row's (s2, s1)."""
    Q = B.shape[2] - 1
    h = np.arcsinh(s[:, :, :Q] @ B[:, :, 1:].mT + B[:, None, :, 0]) if Q else np.zeros_like(s)
    h[:, :, : s.shape[2] - Q] += s[:, :, Q:]
    return h @ A[:, :, 1:].mT + A[:, None, :, 0]


def sampled_cost(net, x, m, S, weights, shares, count=4000):
    """The mean over the draws, and its standard error."""
    model, q, seen, pinned = oracle.Model.of(net), Draws(count), ~np.isnan(x), net.n_factors
    A, B, s = q.gaussians(model.A, model.VA), q.gaussians(model.B, model.VB), q.gaussians(m, S)
    q.explain(A[:, :, 1:], 0, q.stds(net.A_scales))
    q.explain(B[:, :, 1:], 0, q.stds(net.B_scales))
    q.family(net.A_biases, A @ np.append(1, net.centres))
    if net.Q:
        q.family(net.B_biases, B[:, :, 0])
    if not net.prior.isotropic:
        q.mixture(net.prior, s, shares)
    else:
        q.explain(s[:, :, :pinned], 0, 1)
        q.explain(s[:, :, pinned:], 0, q.stds(net.s1_scales))

    noise = q.stds(net.noise)
    if net.dof:
        shape = (net.dof + seen.sum(1)) / 2
        posterior, prior = (
            stats.gamma(shape, scale=weights / shape),
            stats.gamma(net.dof / 2, scale=2 / net.dof),
        )
        drawn = posterior.rvs((count, len(x)), q.rng)
        q.add(posterior.logpdf(drawn) - prior.logpdf(drawn))
        noise = noise / np.sqrt(drawn)[:, :, None]
    jittered = np.nan_to_num(x) + np.sqrt(net.floor) * q.rng.normal(size=(count, *x.shape))
    q.explain(jittered, cells(A, B, s), noise, seen)
    return q.costs.mean(), q.costs.std() / np.sqrt(count)
