"""The hierarchy of priors, as the paper has it. Every distribution is Gaussian.

    noise of column d           n_d  ~ N(0, exp(v_n,d)^2)
    weights out of unit h       A_dh ~ N(0, exp(v_A,h)^2)       the prior of A; it switches off spare units
    weights out of factor q     B_hq ~ N(0, exp(v_B,q)^2)       the prior of B; it switches off spare factors
    first-layer latent k        s1_k ~ N(0, exp(v_s,k)^2)

    each family v_n, v_A, v_B, v_s, and the biases a and b    ~ N(centre, exp(log_std)^2)    `Hyperprior`
    each centre and log_std                                   ~ N(0, 100^2)

The top level is flat in effect, yet proper, so that the costs of structures compare.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlfa.kernels.parameters import LOG_STD_LIMIT, update_hyperprior, update_log_stds
from nlfa.model.packed import Floats, Indices

# A family whose members agree would shrink to a point and, under a factorised posterior, freeze them.
NARROWEST = 0.2


@dataclass(frozen=True)
class Hyperprior:
    """q over the centre and the log standard deviation that a family of parameters shares."""

    centre: float = 0.0
    centre_variance: float = 0.01
    log_std: float = 0.0
    log_std_variance: float = 0.01

    @property
    def precision(self) -> float:
        return math.exp(2 * (self.log_std_variance - self.log_std))

    def updated(self, means: Floats, variances: Floats) -> tuple["Hyperprior", float]:
        """Also returns E[-log p(members)] plus the hyperprior's own cost."""
        *fields, cost = update_hyperprior(self.log_std, self.log_std_variance, means, variances, NARROWEST)
        return Hyperprior(*fields), cost


@dataclass(frozen=True)
class LogStdPosterior:
    """q over a family of log standard deviations v."""

    mean: Floats
    variance: Floats
    hyperprior: Hyperprior

    @classmethod
    def at(cls, std: Floats) -> "LogStdPosterior":
        mean = np.log(std)
        return cls(mean, np.full(len(mean), 1e-3), Hyperprior(float(mean.mean()) if len(mean) else 0.0))

    @cached_property
    def precision(self) -> Floats:
        """E[exp(-2 v)]"""
        return np.exp(2 * (self.variance - self.mean))

    def updated(
        self, counts: Floats | float, squares: Floats, ceiling: float = LOG_STD_LIMIT
    ) -> tuple["LogStdPosterior", float]:
        """Each v governs `counts` zero-mean values whose expected squares sum to `squares`.

        Also returns E[-log p(values)] plus the cost of the family and its hyperprior.
        """
        if not len(squares):
            return self, 0.0
        mean, variance, prior = self.mean.copy(), self.variance.copy(), self.hyperprior
        counts = np.zeros(len(mean)) + counts
        cost = update_log_stds(mean, variance, counts, squares, prior.centre, prior.precision, ceiling)
        prior, prior_cost = prior.updated(mean, variance)
        return LogStdPosterior(mean, variance, prior), cost + prior_cost

    def own_costs(self) -> Floats:
        """Each v's divergence from its prior."""
        prior = self.hyperprior
        ratio = self.variance * prior.precision
        return 0.5 * (ratio - 1 - np.log(ratio) + prior.precision * (self.mean - prior.centre) ** 2)

    def extended(self, std: Floats) -> "LogStdPosterior":
        """With further members, at these standard deviations."""
        mean = np.append(self.mean, np.log(std))
        return LogStdPosterior(mean, np.full(len(mean), 1e-3), self.hyperprior)

    def subset(self, keep: Indices) -> "LogStdPosterior":
        return LogStdPosterior(self.mean[keep], self.variance[keep], self.hyperprior)
