"""The hierarchical priors: families of Gaussians with a learned mean and log standard deviation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlfa.kernels.parameters import LOG_STD_LIMIT, update_family, update_scales
from nlfa.model.packed import Floats, Indices

# A family whose members agree would shrink to a point and, under a factorised posterior, freeze them.
NARROWEST = 0.2


@dataclass(frozen=True)
class Hyperprior:
    """q over the mean and the log standard deviation that some parameters share."""

    state: Floats  # the mean's mean and variance, then the log standard deviation's

    @classmethod
    def around(cls, centre: float = 0.0) -> "Hyperprior":
        return cls(np.array([centre, 0.01, 0.0, 0.01]))

    @property
    def centre(self) -> float:
        return self.state[0]

    @property
    def precision(self) -> float:
        return np.exp(2 * (self.state[3] - self.state[2]))

    def updated(self, means: Floats, variances: Floats) -> tuple["Hyperprior", float]:
        """Also returns E[-log p(members)] plus the family's own cost."""
        state = self.state.copy()
        return Hyperprior(state), update_family(state, means, variances, NARROWEST)


@dataclass(frozen=True)
class LogStdPosterior:
    """q over a family of log standard deviations."""

    mean: Floats
    variance: Floats
    family: Hyperprior

    @classmethod
    def at(cls, std: Floats) -> "LogStdPosterior":
        mean = np.log(std)
        return cls(mean, np.full(len(mean), 1e-3), Hyperprior.around(mean.mean() if len(mean) else 0.0))

    @cached_property
    def precision(self) -> Floats:
        return np.exp(2 * (self.variance - self.mean))

    def updated(
        self, counts: Floats | float, squares: Floats, ceiling: float = LOG_STD_LIMIT
    ) -> tuple["LogStdPosterior", float]:
        """Each scale governs `counts` zero-mean values whose expected squares sum to `squares`.

        Also returns E[-log p(values)] plus the scales' own cost.
        """
        if not len(squares):
            return self, 0.0
        mean, variance, state = self.mean.copy(), self.variance.copy(), self.family.state.copy()
        cost = update_scales(mean, variance, state, np.zeros(len(mean)) + counts, squares, ceiling, NARROWEST)
        return LogStdPosterior(mean, variance, Hyperprior(state)), cost

    def own_costs(self) -> Floats:
        """Each scale's divergence from its prior."""
        ratio = self.variance * self.family.precision
        return 0.5 * (
            ratio - 1 - np.log(ratio) + self.family.precision * (self.mean - self.family.centre) ** 2
        )

    def subset(self, keep: Indices) -> "LogStdPosterior":
        return LogStdPosterior(self.mean[keep], self.variance[keep], self.family)
