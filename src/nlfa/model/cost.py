"""The cost E_q[log q - log p], and the updates that minimise it given sums over rows.

Each function returns the updated network with its part of the cost, so every update serves the one
cost that the optimiser tests.
"""

from dataclasses import dataclass

import numpy as np

from nlfa.kernels.parameters import LOG_STD_LIMIT
from nlfa.model import packed
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.priors.mixture import MixturePrior

ENTROPY = 0.5 * (1 + np.log(2 * np.pi))  # of a standard normal


@dataclass(frozen=True)
class SufficientStatistics:
    """What the forward pass adds up. Data terms carry each row's noise weight and skip missing cells."""

    n_rows: float
    counts: Floats  # (D,) observed cells
    xx: Floats  # (D,)
    hx: Floats  # (1 + H, D)
    hh: Floats  # (packed 1 + H, D), or one column for all when no cell is missing
    moments: Floats  # (prior components, packed 1 + Q + K) of the latents
    row_cost: float  # the terms that no shared parameter affects: entropies, and Student-t weights

    def latents(self, groups: int) -> Floats:
        """The mean of E[(1, s) (1, s)']."""
        return packed.unpack(self.moments.sum(0)) / (groups * self.n_rows)


def update_outputs(net: Network, sums: SufficientStatistics) -> tuple[Network, float]:
    """Solves q(A) in closed form, then updates the noise and A's priors."""
    n, tau = 1 + net.H, net.noise.precision
    centre = sums.hh[packed.positions(n)[0]].sum(1)
    centre /= centre[0]
    at_centre = packed.outer(centre)
    prior = net.A_biases.precision * at_centre
    prior[packed.diagonal(n)[1:]] += net.A_scales.precision
    pull = tau * sums.hx + (net.A_biases.precision * net.A_biases.centre * centre)[:, None]
    A, AA, summary = packed.gaussians(sums.hh, tau, prior, pull)

    errors = np.maximum(sums.xx - 2 * (A * sums.hx).sum(0) + summary[n + 1], 0) + net.floor * sums.hh[0]
    noise, noise_cost = net.noise.updated(sums.counts, errors)
    A_scales, weight_cost = net.A_scales.updated(net.D, (summary[1:n] + A[1:] ** 2).sum(1))
    biases = centre @ A
    A_biases, bias_cost = net.A_biases.updated(biases, (at_centre * packed.multiplicity(n)) @ AA - biases**2)
    net = net.changed(A=A, AA=AA, centres=centre[1:], noise=noise, A_scales=A_scales, A_biases=A_biases)
    return net, noise_cost + weight_cost + bias_cost - summary[n].sum() - ENTROPY * A.size


def update_second_layer(net: Network) -> tuple[Network, float]:
    """Updates the priors of B and of its biases."""
    if net.Q == 0:
        return net, 0.0
    covariance, volumes = net.B_spread
    variances = covariance[packed.diagonal(1 + net.Q)]
    B_scales, weight_cost = net.B_scales.updated(net.H, (variances[1:] + net.B.T[1:] ** 2).sum(1))
    B_biases, bias_cost = net.B_biases.updated(net.B[:, 0].copy(), variances[0])
    cost = weight_cost + bias_cost - volumes.sum() - ENTROPY * net.B.size
    return net.changed(B_scales=B_scales, B_biases=B_biases), cost


def update_latent_prior(net: Network, sums: SufficientStatistics, s1_ceiling: float) -> tuple[Network, float]:
    if net.mixture:
        mixture = MixturePrior(sums.moments, net.mixture.independent)
        return net.changed(mixture=mixture), mixture.cost()
    squares = sums.moments[0, packed.diagonal(1 + net.Q + net.K)[1:]]
    pinned = net.n_factors
    s1_scales, cost = net.s1_scales.updated(sums.n_rows, squares[pinned:], s1_ceiling)
    cost += 0.5 * (squares[:pinned].sum() + sums.n_rows * pinned * np.log(2 * np.pi))
    return net.changed(s1_scales=s1_scales), cost


def update(
    net: Network, sums: SufficientStatistics, s1_ceiling: float = LOG_STD_LIMIT
) -> tuple[Network, float]:
    """Every update that needs no backward pass. Returns the whole cost, in nats."""
    net, outputs = update_outputs(net, sums)
    net, second = update_second_layer(net)
    net, latents = update_latent_prior(net, sums, s1_ceiling)
    return net, float(sums.row_cost + outputs + second + latents)


def unit_worth(net: Network) -> Floats:
    """How much the cost would rise without each hidden unit, if only q(A) were solved again."""
    variances = net.AA[packed.diagonal(1 + net.H)[1:]] - net.A[1:] ** 2
    variances = np.maximum(variances, 1e-300)
    # The Savage-Dickey ratio: the prior's density at zero over the posterior's.
    log_ratio = net.A[1:] ** 2 / variances + np.log(variances * net.A_scales.precision[:, None])
    covariance, volumes = net.B_spread
    mean, precision = net.B_prior
    squares = covariance[packed.diagonal(1 + net.Q)].T + (net.B - mean) ** 2
    divergence = 0.5 * (squares * precision - 1 - np.log(precision)).sum(1) - volumes
    return 0.5 * log_ratio.sum(1) - divergence - net.A_scales.own_costs()
