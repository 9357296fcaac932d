"""The cost C = E_q[log q - log p(x, everything)], which is minus the evidence bound, term by term:

    data          sum over cells    E[(y - A h - a)^2] E[1 / sigma^2] / 2 + E[log sigma] + log(2 pi) / 2
    latents       sum over rows     E[-log p(s)] - entropy of q(s)
    first layer   sum over columns  E[-log p(A, a)] - entropy of q(A, a)
    second layer  sum over units    E[-log p(B, b)] - entropy of q(B, b)
    hyperpriors   KL(q || p) of every log standard deviation and hyperparameter

h is the hidden layer of equations (2) to (4) in `nlfa.model.network`, and sigma a column's noise. A hole has
no term. Under another likelihood a cell's term is E[-log p(x | A h + a)]; `nlfa.model.cells` puts it in the
form above. Each function here minimises C over some posteriors, given sums over the rows, and returns the
network with its terms of C, so every update serves the one cost that the optimiser tests.
"""

from dataclasses import dataclass

import numpy as np

from nlfa.kernels.parameters import LOG_STD_LIMIT
from nlfa.model import packed
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Mapper

ENTROPY = 0.5 * (1 + np.log(2 * np.pi))  # of a standard normal


@dataclass(frozen=True)
class SufficientStatistics:
    """What the forward pass adds up, for targets x and the hidden layer h. Each cell counts by its weight."""

    n_rows: float
    counts: Floats  # (D,) observed cells
    xx: Floats  # (D,); in a column that is not conjugate, the noise's expected squares instead
    hx: Floats  # (1 + U + H, D)
    hh: Floats  # (packed 1 + U + H, D), or one column for all when every weight is 1
    moments: Floats  # (prior components, packed 1 + U + Q + K) of the latents
    row_cost: float  # what no shared parameter affects: entropies, Student-t weights and Jacobians

    def latents(self, groups: int) -> Floats:
        """The mean of E[(1, u, s) (1, u, s)']."""
        return packed.unpack(self.moments.sum(0)) / (groups * self.n_rows)


def update_outputs(net: Network, sums: SufficientStatistics, each: Mapper = map) -> tuple[Network, float]:
    """The data and first-layer terms. Solves q(A) in closed form, then updates the noise and A's priors.

    A column's weights have precision P = E[1 / sigma^2] hh + the prior's, and mean P^-1 E[1 / sigma^2] hx.
    The bias's prior applies to the output at the units' means, or each column would pay for cancelling those.
    """
    n, tau = len(net.A), net.noise.precision
    centre = sums.hh[packed.positions(n)[0]].sum(1)
    centre /= centre[0]
    at_centre = packed.outer(centre)
    prior = net.A_biases.precision * at_centre
    prior[packed.diagonal(n)[1:]] += net.A_scales.precision
    pull = tau * sums.hx + (net.A_biases.precision * net.A_biases.centre * centre)[:, None]
    if net.pattern is None:
        A, n_weights = packed.gaussians(sums.hh, tau, prior, pull, each), pull.size
    else:
        A, n_weights = packed.gaussians_within(net.free, sums.hh, tau, prior, pull), int(net.free.sum())

    errors = np.maximum(sums.xx - 2 * (A.means * sums.hx).sum(0) + A.traces, 0) + net.floor * sums.hh[0]
    for likelihood in net.likelihoods:
        if not likelihood.conjugate:
            errors[likelihood.columns] = sums.xx[likelihood.columns]
    noise, data_cost = net.noise.updated(sums.counts, errors)
    A_scales, weight_cost = net.A_scales.updated(net.fan_outs, (A.variances[1:] + A.means[1:] ** 2).sum(1))
    biases = centre @ A.means
    bias_variances = (at_centre * packed.multiplicity(n)) @ A.seconds - biases**2
    A_biases, bias_cost = net.A_biases.updated(biases, bias_variances)
    entropy = A.log_volumes.sum() + ENTROPY * n_weights
    net = net.changed(A=A.means, AA=A.seconds, centres=centre[1:], noise=noise)
    return net.changed(A_scales=A_scales, A_biases=A_biases), data_cost + weight_cost + bias_cost - entropy


def update_second_layer(net: Network) -> tuple[Network, float]:
    """The second-layer term. Updates the priors of B and of its biases."""
    if net.Q == 0:
        return net, 0.0
    covariance, volumes = net.B_spread
    variances = covariance[packed.diagonal(net.B.shape[1])]
    B_scales, weight_cost = net.B_scales.updated(net.H, (variances[1:] + net.B.T[1:] ** 2).sum(1))
    B_biases, bias_cost = net.B_biases.updated(net.B[:, 0].copy(), variances[0])
    cost = weight_cost + bias_cost - volumes.sum() - ENTROPY * net.B.size
    return net.changed(B_scales=B_scales, B_biases=B_biases), cost


def update_latent_prior(net: Network, sums: SufficientStatistics, s1_ceiling: float) -> tuple[Network, float]:
    """The latents' term, but for their entropy. Updates the priors of the factors and of s1."""
    prior, factor_cost = net.prior.updated(sums.moments.take(net.factor_entries, axis=1))
    s1 = packed.diagonal(1 + net.U + net.Q + net.K)[1 + net.U + net.n_factors :]
    squares = sums.moments[:, s1].sum(0) / net.prior.groups
    s1_scales, s1_cost = net.s1_scales.updated(sums.n_rows, squares, s1_ceiling)
    return net.changed(prior=prior, s1_scales=s1_scales), factor_cost + s1_cost


def update(
    net: Network, sums: SufficientStatistics, s1_ceiling: float = LOG_STD_LIMIT, each: Mapper = map
) -> tuple[Network, float]:
    """Every update that needs no backward pass. Returns the whole cost, in nats."""
    net, outputs = update_outputs(net, sums, each)
    net, second = update_second_layer(net)
    net, latents = update_latent_prior(net, sums, s1_ceiling)
    shapes = sum(likelihood.own_cost for likelihood in net.likelihoods)
    return net, float(sums.row_cost + outputs + second + latents + shapes)


def occam_cost(net: Network) -> float:
    """The part of C that pays for describing the weights, and that new rows would not pay again.

    That is the weights' KL(q || p), less half of their effective number. The data term already holds the
    other half, so C minus this estimates the cost of as many new rows, as Akaike's criterion does.
    """
    covariance = packed.unpack(net.A_covariance)[1:, 1:].T
    variances, precision = covariance.diagonal(0, 1, 2), net.A_scales.precision
    volumes = 0.5 * np.linalg.slogdet(covariance)[1]
    layers = [(net.A[1:].T, variances, precision, volumes)]
    if net.Q:
        (covariance, volumes), (mean, precision) = net.B_spread, net.B_prior
        layers.append((net.B - mean, covariance[packed.diagonal(net.B.shape[1])].T, precision, volumes))
    return sum(
        float((precision * (means**2 / 2 + variances) - 1 - np.log(precision) / 2).sum() - volumes.sum())
        for means, variances, precision, volumes in layers
    )


def unit_worth(net: Network) -> Floats:
    """How much the cost would rise without each hidden unit, if only q(A) were solved again."""
    variances = net.AA[packed.diagonal(len(net.A))[1:]] - net.A[1:] ** 2
    variances = np.maximum(variances, 1e-300)
    # The Savage-Dickey ratio: the prior's density at zero over the posterior's.
    log_ratio = net.A[1:] ** 2 / variances + np.log(variances * net.A_scales.precision[:, None])
    covariance, volumes = net.B_spread
    mean, precision = net.B_prior
    squares = covariance[packed.diagonal(net.B.shape[1])].T + (net.B - mean) ** 2
    divergence = 0.5 * (squares * precision - 1 - np.log(precision)).sum(1) - volumes
    return 0.5 * log_ratio.sum(1)[net.U :] - divergence - net.A_scales.own_costs()[net.U :]
