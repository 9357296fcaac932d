"""The model's arithmetic in plain NumPy, with plain means and covariances, as docs/maths.md writes it.

It shares no code with the kernels. Rows come first in every array: `x` is (N, D) with NaN for holes, and
the latents (s2, s1) have means `m` (N, L) and covariances `S` (N, L, L). `row_passes` is the twin of
`Engine.forward` followed by `Engine.backward`.
"""

from dataclasses import astuple, dataclass
from types import SimpleNamespace

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln, logsumexp, multigammaln, softmax, xlogy

from nlfa.kernels.parameters import TOP_VARIANCE
from nlfa.model.priors.mixture import MEAN_WEIGHT, TYPICAL_VARIANCE

LOG_2PI = np.log(2 * np.pi)
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def unpacked(columns):
    """From (packed, count) to (count, n, n)."""
    n = int(np.sqrt(2 * len(columns)))
    i, j = np.tril_indices(n)
    full = np.empty((columns.shape[1], n, n))
    full[:, i, j] = full[:, j, i] = columns.T
    return full


def outer(vectors):
    return vectors[..., :, None] * vectors[..., None, :]


def with_one(mean, covariance):
    """The mean and the second moment of (1, v)."""
    mean = np.column_stack([np.ones(len(mean)), mean])
    second = outer(mean)
    second[:, 1:, 1:] += covariance
    return mean, second


def flat(matrices):
    return matrices.reshape(len(matrices), int(np.prod(matrices.shape[1:])))


def clusters(mixture):
    """For each group of factors, each component's Dirichlet and Normal-Wishart posterior."""
    groups = []
    for index, sums in enumerate(np.split(unpacked(mixture.moments.T), mixture.groups)):
        own = np.array([index]) if mixture.fixes_axes else np.arange(mixture.n_factors)
        d, components = len(own), []
        for moments in sums:
            rows, first, second = moments[0, 0], moments[0, 1 + own], moments[np.ix_(1 + own, 1 + own)]
            beta = MEAN_WEIGHT + rows
            scale = np.linalg.inv(TYPICAL_VARIANCE * (d + 2) * np.eye(d) + second - outer(first) / beta)
            components.append(
                SimpleNamespace(alpha=1 + rows, beta=beta, mean=first / beta, scale=scale, nu=d + 2 + rows)
            )
        groups.append((own, components))
    return groups


def mean_log_det(c):
    return digamma((c.nu - np.arange(len(c.mean))) / 2).sum() + np.linalg.slogdet(2 * c.scale)[1]


@dataclass(frozen=True)
class Model:
    """What the row passes need of a network. Biases come first in each row of A and of B."""

    A: np.ndarray  # (D, 1 + H)
    VA: np.ndarray  # (D, 1 + H, 1 + H)
    B: np.ndarray  # (H, 1 + Q), without rows in phase 1
    VB: np.ndarray  # (H, 1 + Q, 1 + Q)
    tau: np.ndarray  # (D,) expected noise precisions
    floor: np.ndarray
    dof: float
    prior: (
        list  # for each group of latents: their positions, and each component's (mean, precision, constant)
    )

    @classmethod
    def of(cls, net):
        if not net.prior.isotropic:
            prior = [(own, [_component(c, group) for c in group]) for own, group in clusters(net.prior)]
        else:
            L, s1 = net.Q + net.K, net.s1_scales
            precision = np.diag(np.append(np.ones(L - len(s1.mean)), np.exp(2 * s1.variance - 2 * s1.mean)))
            prior = [(np.arange(L), [(np.zeros(L), precision, 0.5 * L * LOG_2PI + s1.mean.sum())])]
        tau = np.exp(2 * net.noise.variance - 2 * net.noise.mean)
        VA, VB = unpacked(net.AA) - outer(net.A.T), np.linalg.inv(unpacked(net.B_precision))
        return cls(net.A.T, VA, net.B, VB, tau, net.floor, net.dof, prior)


def _component(c, group):
    log_weight = digamma(c.alpha) - digamma(sum(other.alpha for other in group))
    constant = 0.5 * (len(c.mean) * (LOG_2PI + 1 / c.beta) - mean_log_det(c)) - log_weight
    return c.mean, c.nu * c.scale, constant


def unit_moments(y, v):
    """The mean, variance and slope of asinh(N(y, v)), and the derivatives of all three by y and by v."""
    sd = np.sqrt(v)
    points = y[..., None] + sd[..., None] * NODES
    f = np.arcsinh(points)
    mean = f @ WEIGHTS
    apart = f - mean[..., None]
    slope = apart @ (WEIGHTS * NODES) / sd

    def through(df):
        return df @ WEIGHTS, 2 * (apart * df) @ WEIGHTS, df @ (WEIGHTS * NODES) / sd

    df = 1 / np.sqrt(1 + points**2)
    mean_v, variance_v, slope_v = through(df * NODES / (2 * sd[..., None]))
    return (mean, apart**2 @ WEIGHTS, slope), through(df), (mean_v, variance_v, slope_v - slope / (2 * v))


def hidden_layer(model, m, S):
    """The mean `h` and second moment `hh` of (1, hidden layer), with the steps on the way."""
    (N, L), H, Q = m.shape, model.A.shape[1] - 1, model.B.shape[1] - 1
    units, weights = np.arange(len(model.B)), model.B[:, 1:]
    s, ss = with_one(m[:, :Q], S[:, :Q, :Q])
    caused = ((weights @ S[:, :Q, :Q]) * weights).sum(2)
    (f, variance, g), by_y, by_v = unit_moments(s @ model.B.T, caused + flat(ss) @ flat(model.VB).T)

    mean, W = np.zeros((N, H)), np.zeros((N, H, L))
    mean[:, units], W[:, units, :Q] = f, g[:, :, None] * weights
    mean[:, : L - Q] += m[:, Q:]
    W[:, : L - Q, Q:] = np.eye(L - Q)
    covariance = W @ S @ W.mT
    covariance[:, units, units] += variance - g**2 * caused
    h, hh = with_one(mean, covariance)
    return SimpleNamespace(h=h, hh=hh, W=W, s=s, ss=ss, g=g, caused=caused, by_y=by_y, by_v=by_v)


def predictions(model, m, S):
    """The mean and variance of each noise-free cell."""
    layer = hidden_layer(model, m, S)
    mean = layer.h @ model.A.T
    return mean, flat(layer.hh) @ flat(model.VA + outer(model.A)).T - mean**2


def misfits(model, x, layer):
    """Each row's expected squared error, weighted by the noise precisions."""
    squares = flat(layer.hh) @ flat(model.VA + outer(model.A)).T
    return np.nansum(model.tau * (x**2 - 2 * x * (layer.h @ model.A.T) + squares + model.floor), 1)


def component_costs(model, m, S):
    """For each group, (N, components): E[-log p(s, component)]."""
    return [
        np.column_stack(
            [
                constant + 0.5 * ((outer(m[:, own] - mean) + S[:, own][:, :, own]) * precision).sum((1, 2))
                for mean, precision, constant in components
            ]
        )
        for own, components in model.prior
    ]


def responsibilities(model, m, S):
    return [softmax(-costs, axis=1) for costs in component_costs(model, m, S)]


def best_weights(model, x, errors):
    counts = (~np.isnan(x)).sum(1)
    return (model.dof + counts) / (model.dof + errors) if model.dof else np.ones(len(x))


def row_costs(net, x, m, S, weights=None, shares=None):
    """Each row's terms of the cost. Noise weights and responsibilities are the best ones unless given."""
    model, seen = Model.of(net), ~np.isnan(x)
    errors, counts = misfits(model, x, hidden_layer(model, m, S)), seen.sum(1)
    weights = best_weights(model, x, errors) if weights is None else weights
    cost = 0.5 * weights * errors + seen @ (net.noise.mean + 0.5 * LOG_2PI)
    if net.dof:
        half, shape = net.dof / 2, (net.dof + counts) / 2
        log_weight = digamma(shape) + np.log(weights / shape)
        log_prior = half * np.log(half) - gammaln(half) + (half - 1) * log_weight - half * weights
        cost -= 0.5 * counts * log_weight + log_prior + stats.gamma(shape, scale=weights / shape).entropy()
    for group, costs in enumerate(component_costs(model, m, S)):
        if shares is None:
            cost -= logsumexp(-costs, axis=1)
        else:
            cost += (shares[group] * costs + xlogy(shares[group], shares[group])).sum(1)
    return cost - entropy(S)


def entropy(covariances):
    return 0.5 * np.linalg.slogdet(2 * np.pi * np.e * covariances)[1]


def gradients(model, x, m, S, layer):
    """Derivatives of E[-log p] by each row's m and S, and of its data term by B and VB."""
    Q, units, weights = model.B.shape[1] - 1, np.arange(len(model.B)), model.B[:, 1:]
    errors = misfits(model, x, layer)
    noise_weights = best_weights(model, x, errors)
    precisions = noise_weights[:, None] * model.tau * ~np.isnan(x)
    G = (precisions @ flat(model.VA + outer(model.A))).reshape(layer.hh.shape)
    dh = ((G @ layer.h[:, :, None])[:, :, 0] - (precisions * np.nan_to_num(x)) @ model.A)[:, 1:]
    dC = 0.5 * G[:, 1:, 1:]

    dS, dW = layer.W.mT @ dC @ layer.W, (2 * dC @ layer.W @ S)[:, units, :Q]
    df, dvariance = dh[:, units], dC[:, units, units]
    dg = (dW * weights).sum(2) - 2 * dvariance * layer.g * layer.caused
    dy, dv = (df * by[0] + dvariance * by[1] + dg * by[2] for by in (layer.by_y, layer.by_v))
    dcaused = dv - dvariance * layer.g**2
    dss = (dv @ flat(model.VB)).reshape(layer.ss.shape)

    dm = np.column_stack([dy @ weights + 2 * (dss @ layer.s[:, :, None])[:, 1:, 0], dh[:, : m.shape[1] - Q]])
    dS[:, :Q, :Q] += (weights.T * dcaused[:, None]) @ weights + dss[:, 1:, 1:]
    dB = dy.T @ layer.s
    dB[:, 1:] += (layer.g[:, :, None] * dW + 2 * dcaused[:, :, None] * (weights @ S[:, :Q, :Q])).sum(0)

    for (own, components), shares in zip(model.prior, responsibilities(model, m, S), strict=True):
        for (mean, precision, _), share in zip(components, shares.T, strict=True):
            dm[:, own] += share[:, None] * (m[:, own] - mean) @ precision
            dS[:, own[:, None], own] += 0.5 * share[:, None, None] * precision
    dVB = (dv.T @ flat(layer.ss)).reshape(model.VB.shape)
    return SimpleNamespace(m=dm, S=dS, B=dB, VB=dVB, weights=noise_weights, misfits=errors)


def stepped(m, S, d, rate, stride, reach, careful):
    """The natural-gradient step. `careful` rows add a term that keeps their precision positive definite."""
    precision = np.linalg.inv(S)
    change = rate * (2 * d.S - precision)
    S = np.linalg.inv(precision + change + 0.5 * careful[:, None, None] * (change @ S @ change))
    direction = -(S @ d.m[:, :, None])[:, :, 0]
    return m + stride * direction / np.maximum(np.linalg.norm(direction, axis=1)[:, None] / reach, 1), S


def row_passes(model, x, m, S, weights=1.0, rate=0.5, stride=0.5, reach=1.0, careful=False):
    """All the work that one sweep does on the rows: sums, gradients, and a step without momentum."""
    layer, weighted = hidden_layer(model, m, S), np.reshape(weights, (-1, 1)) * ~np.isnan(x)
    cells, shares = np.nan_to_num(x), np.hstack(responsibilities(model, m, S))
    d = gradients(model, x, m, S, layer)
    new_m, new_S = stepped(m, S, d, rate, stride, reach, np.broadcast_to(careful, len(x)))
    return SimpleNamespace(
        xx=(weighted * cells**2).sum(0), hx=layer.h.T @ (weighted * cells),
        hh=np.tensordot(weighted, layer.hh, (0, 0)), moments=np.tensordot(shares, with_one(m, S)[1], (0, 0)),
        slopes=(layer.g.T * d.weights) @ layer.g, gradients=d, m=new_m, S=new_S,
    )  # fmt: skip


def _surprise(mean, variance, centre, log_std):
    """The sum of E[-log N(value | centre, exp(log_std)^2)]; `centre` and `log_std` are (mean, variance)."""
    squares = (mean - centre[0]) ** 2 + variance + centre[1]
    return np.sum(0.5 * LOG_2PI + log_std[0] + 0.5 * squares * np.exp(2 * log_std[1] - 2 * log_std[0]))


def family_cost(family, mean, variance):
    centre, log_std = np.array(astuple(family)).reshape(2, 2)
    means, variances = np.array([centre, log_std]).T
    top = _surprise(means, variances, (0, 0), (0.5 * np.log(TOP_VARIANCE), 0))
    own = top - entropy(variances[:, None, None]).sum()
    return own + _surprise(mean, variance, centre, log_std)


def _mixture_cost(mixture):
    """The divergences of the Dirichlet and Normal-Wishart posteriors from their priors."""
    cost = 0.0
    for own, components in clusters(mixture):
        d, nu = len(own), len(own) + 2
        cost -= stats.dirichlet([c.alpha for c in components]).entropy() + gammaln(len(components))
        for c in components:
            ratio = MEAN_WEIGHT / c.beta
            cost += 0.5 * (d * (ratio - 1 - np.log(ratio)) + MEAN_WEIGHT * c.nu * c.mean @ c.scale @ c.mean)
            cost -= stats.wishart(c.nu, c.scale).entropy() + 0.5 * (nu - d - 1) * mean_log_det(c)
            cost += 0.5 * TYPICAL_VARIANCE * nu * c.nu * np.trace(c.scale) + multigammaln(nu / 2, d)
            cost -= 0.5 * nu * d * np.log(TYPICAL_VARIANCE * nu / 2)
    return cost


def shared_cost(net):
    """The terms of the cost that belong to no row."""
    model, centre = Model.of(net), np.append(1, net.centres)
    cost = family_cost(net.A_biases, model.A @ centre, model.VA @ centre @ centre)
    if net.Q:
        cost += family_cost(net.B_biases, model.B[:, 0], model.VB[:, 0, 0])
    for mean, covariance, scales in ((model.A, model.VA, net.A_scales), (model.B, model.VB, net.B_scales)):
        variance = np.diagonal(covariance, axis1=1, axis2=2)
        cost += _surprise(mean[:, 1:], variance[:, 1:], (0, 0), (scales.mean, scales.variance))
        cost -= entropy(covariance).sum()
    for scales in (net.noise, net.A_scales, net.B_scales, net.s1_scales):
        if len(scales.mean):
            cost += family_cost(scales.hyperprior, scales.mean, scales.variance)
            cost -= entropy(scales.variance[:, None, None]).sum()
    return cost + (_mixture_cost(net.prior) if not net.prior.isotropic else 0.0)


def cost(net, x, m, S, weights=None, shares=None):
    """E_q[log q - log p], in nats."""
    return row_costs(net, x, m, S, weights, shares).sum() + shared_cost(net)
