"""The density of new rows, by importance sampling around each row's posterior.

    p(x) = E_r[p(x | s) p(s) / r(s)]

The proposal r is the row's posterior with heavier tails. Its draws are the same for every row and every
call, so a row's score is a fixed function of that row.
"""

import functools

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from nlfa.inference.correlation import NoiseCorrelation
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Outputs
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import Latents

DRAWS = 64
PROPOSAL_DOF = 5.0  # q is too narrow where the network bends
DRAWN_CELLS = 1 << 19  # evaluated at once


@functools.cache
def _proposal(dimension: int) -> tuple[Floats, Floats]:
    """Evenly spread draws from a multivariate t, in opposite pairs, and their log densities."""
    uniform = stats.qmc.Sobol(dimension + 1, seed=0).random(DRAWS // 2)
    radii = np.sqrt(PROPOSAL_DOF / stats.chi2.ppf(uniform[:, :1], PROPOSAL_DOF))
    draws = stats.norm.ppf(uniform[:, 1:]) * radii
    draws = np.vstack([draws, -draws])
    if not dimension:
        return draws[:1], np.zeros(1)
    return draws, stats.multivariate_t(np.zeros(dimension), df=PROPOSAL_DOF).logpdf(draws)


def log_density(
    engine: Engine, net: Network, values: Floats, latents: Latents, correlation: NoiseCorrelation | None
) -> Floats:
    """Of each standardised row's observed cells, given `latents` from inverting the network for them."""
    latents = latents.pinned()
    step = max(DRAWN_CELLS // (DRAWS * (net.D + net.n_factors**2)), 1)
    chunks = (np.arange(first, min(first + step, len(values))) for first in range(0, len(values), step))
    return np.concatenate(
        [_log_density(engine, net, values[rows], latents.rows(rows), correlation) for rows in chunks]
    )


def _log_density(
    engine: Engine, net: Network, values: Floats, latents: Latents, correlation: NoiseCorrelation | None
) -> Floats:
    Q, n = net.n_factors, len(values)
    draws, log_proposal = _proposal(Q + bool(net.dof))
    factors = (latents.means[:, None] + draws[:, :Q] @ latents.spreads.mT).reshape(n * len(draws), Q)
    log_weights = net.prior.log_density(factors).reshape(n, -1) - log_proposal
    log_weights += np.linalg.slogdet(latents.spreads)[1][:, None]
    noise = 1 / net.noise.precision
    if net.dof:  # the log of the row's noise weight is one more dimension
        spread = np.sqrt(2 / (net.dof + (~np.isnan(values[:, : net.D])).sum(1, keepdims=True)))
        weights = latents.weights[:, None] * np.exp(np.clip(spread * draws[:, Q], -30, 30))
        log_weights += stats.gamma.logpdf(weights, net.dof / 2, scale=2 / net.dof) + np.log(spread * weights)
        noise = noise / weights.reshape(-1, 1)
    # What is unknown of the weights acts as further noise.
    drawn = Latents.at(factors, 1e-9 * np.eye(Q), known=np.repeat(latents.known, len(draws), 0))
    mean, doubt = engine.predict(net, drawn, variance=True)
    cells = Cells(np.repeat(values[:, : net.D], len(draws), 0), net.likelihoods)
    costs = cells.costs(Outputs(mean, np.zeros(mean.shape), noise + doubt))
    if correlation:
        residuals = (cells.values - mean) / np.sqrt(noise + doubt)
        log_weights += correlation.log_ratio(residuals.reshape(n, len(draws), -1))
    return logsumexp(log_weights - costs.reshape(n, -1), axis=1) - np.log(len(draws))
