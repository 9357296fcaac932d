"""Changes of coordinates and of size: whitening the factors, and pruning."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nlfa.model import packed
from nlfa.model.cost import unit_worth
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents

DEAD_FACTOR = 0.01  # a factor whose posterior means vary less than this has fallen back to its prior
SILENT_LATENT = 0.05  # likewise for a latent of s1, relative to its prior variance
CANDIDATES, JUDGING_ROWS = 128, 2000  # new units are chosen among this many, on this many rows
COLLINEAR = 1e-6  # a ridge on the known inputs' second moments
VARY = 0.5  # how far a variant lies from its unit, in prior standard deviations


@dataclass(frozen=True)
class VariationalState:
    """The whole posterior, with B's momentum."""

    net: Network
    latents: Latents
    speed: Floats

    @classmethod
    def at_rest(cls, net: Network, latents: Latents) -> "VariationalState":
        return cls(net, latents.at_rest(), np.zeros_like(net.B))

    def restarted(self, **changes: Any) -> "VariationalState":
        """At rest, with these fields of the network changed."""
        return self.at_rest(self.net.changed(**changes) if changes else self.net, self.latents)


def turned(point: VariationalState, back: Floats) -> VariationalState:
    """The same predictions in new factors s', where (1, s) = back @ (1, s')."""
    places = point.net.factor_places
    whole = np.eye(len(places) + point.net.U)
    whole[np.ix_(places, places)] = back
    return _transformed(point, whole)


def _transformed(point: VariationalState, back: Floats) -> VariationalState:
    """Likewise, where (1, u, s) = back @ (1, u, s')."""
    net, to = point.net, np.linalg.inv(back)
    if net.U:  # rounding must not move the known inputs
        to[: 1 + net.U] = back[: 1 + net.U]
    whole = np.eye(1 + net.U + net.Q + net.K)
    whole[: len(to), : len(to)] = to
    latents = point.latents.transformed(whole)
    net = net.changed(prior=net.prior.transformed(to[np.ix_(net.factor_places, net.factor_places)]))
    if net.Q:
        net = net.changed(B=net.B @ back, B_precision=packed.transformed(net.B_precision, to))
        return VariationalState(net, latents, point.speed @ back)
    AA = packed.transformed(net.AA, back.T)
    A_scales = net.A_scales.updated(net.fan_outs, AA[packed.diagonal(len(back))[1:]].sum(1))[0]
    centres = (to @ np.append(1, net.centres))[1:]
    net = net.changed(A=back.T @ net.A, AA=AA, centres=centres, A_scales=A_scales)
    return VariationalState(net, latents, point.speed)


def whitened(point: VariationalState, moments: Floats) -> VariationalState:
    """Centres and whitens the factors, and orders them by the size of their weights.

    What the known inputs predict of the factors passes to those inputs' weights. A pattern's factors are
    only centred and scaled, since to mix them would fill its zeros.
    """
    net, k, n = point.net, 1 + point.net.U, 1 + point.net.U + point.net.n_factors
    back: Floats = np.eye(n)
    if net.U:  # a category's indicators are collinear
        back[k:, :k] = moments[k:n, :k] @ np.linalg.inv(moments[:k, :k] + COLLINEAR * np.eye(k))
        back[k:, k:] = np.linalg.cholesky(moments[k:n, k:n] - back[k:, :k] @ moments[:k, k:n])
    else:
        back = np.linalg.cholesky(moments[:n, :n])
    if not net.prior.isotropic and net.pattern is not None:
        back[k:, k:] = np.diag(np.linalg.norm(back[k:, k:], axis=1))
        return _transformed(point, back)
    second = (
        packed.unpack(net.B_spread[0].sum(1)) + net.B.T @ net.B if net.Q else packed.unpack(net.AA.sum(1))
    )
    rotation = np.linalg.eigh((back.T @ second @ back)[k:, k:])[1][:, ::-1]
    back[:, k:] = back[:, k:] @ rotation
    return _transformed(point, back)


def with_latents(point: VariationalState, keep: Indices) -> VariationalState:
    """Only these latents, counted along (s2, s1)."""
    net, latents = point.net, point.latents.marginal(keep)
    factors = keep[keep < net.n_factors]
    inputs = np.concatenate([np.arange(1 + net.U), 1 + net.U + factors])
    net = net.changed(prior=net.prior.transformed(np.eye(1 + net.n_factors)[np.append(0, 1 + factors)]))
    if net.Q == 0:
        return VariationalState(net.with_units(keep), latents, point.speed)
    fed = keep[keep >= net.Q] - net.Q
    units = np.concatenate([fed, np.setdiff1d(np.arange(net.H), fed)])
    net = net.with_units(units)
    net = net.changed(
        B=net.B[:, inputs], B_precision=packed.submatrix(net.B_precision, inputs),
        B_scales=net.B_scales.subset(inputs[1:] - 1), s1_scales=net.s1_scales.subset(np.arange(len(fed))),
    )  # fmt: skip
    return VariationalState(net, latents, point.speed[np.ix_(units, inputs)])


def signal(point: VariationalState) -> Floats:
    """For each latent, the share of its prior variance that the rows' means account for."""
    share = point.latents.means.var(0)
    share[point.net.n_factors :] *= point.net.s1_scales.precision
    return share


def without_dead_latents(point: VariationalState, fewest: int) -> VariationalState:
    """Drops latents that have fallen back to their priors, but keeps at least `fewest` factors."""
    share, n = signal(point), point.net.n_factors
    alive = share > np.where(np.arange(len(share)) < n, DEAD_FACTOR, SILENT_LATENT)
    alive[np.argsort(-share[:n])[:fewest]] = True
    return point if alive.all() else with_latents(point, np.flatnonzero(alive))


def without_spare_units(point: VariationalState, fewest: int) -> VariationalState:
    """Drops hidden units that cost more than they explain, judging each after the removal of the last."""
    net, keep = point.net, np.arange(point.net.H)
    while fewest < net.H:
        worth = unit_worth(net)
        worst = int(worth.argmin())
        if worth[worst] >= 0:
            break
        covariance, row = net.A_covariance, 1 + net.U + worst
        cross = covariance[packed.positions(len(net.A))[row]]
        spread = np.maximum(cross[row], 1e-300)
        A = net.A - cross * net.A[row] / spread  # q(A) given that the unit's weights are zero
        net = net.changed(A=A, AA=covariance - packed.outer(cross) / spread + packed.outer(A))
        net, keep = net.with_units(np.delete(np.arange(net.H), worst)), np.delete(keep, worst)
    return point if net is point.net else replace(point, net=net, speed=point.speed[keep])


def promising_units(
    point: VariationalState, residuals: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Rows for B: of many random units, those that would take most off the residuals, chosen one by one."""
    net, (mean, precision) = point.net, point.net.B_prior
    factors, known = point.latents.means[:JUDGING_ROWS], point.latents.known[:JUDGING_ROWS]
    residuals = residuals[:JUDGING_ROWS] * np.sqrt(net.noise.precision)
    drawn = mean + rng.normal(size=(CANDIDATES, len(mean))) / np.sqrt(precision)
    # Half are variants of present units, one of which often stands in for two.
    drawn[::2] = net.B[rng.integers(net.H, size=len(drawn[::2]))] + VARY * (drawn[::2] - mean)
    outputs = np.arcsinh(net.inputs(factors, known) @ drawn[:, 1:].T + drawn[:, 0])
    basis = np.linalg.qr(np.column_stack([np.ones(len(factors)), net.hidden(factors, known)]))[0]
    outputs -= basis @ (basis.T @ outputs)
    gram, pulls = outputs.T @ outputs, outputs.T @ residuals
    chosen: list[int] = []
    ridge = np.mean(net.A_scales.precision) / np.mean(net.noise.precision)
    for _ in range(count):
        sizes = np.maximum(gram.diagonal(), 0) + ridge
        gains = (pulls**2).sum(1) / sizes
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        overlap = gram[best] / sizes[best]
        gram, pulls = gram - np.outer(overlap, gram[best]), pulls - np.outer(overlap, pulls[best])
    return drawn[chosen]


def _with_outputs(net: Network, sizes: Floats) -> Network:
    """Room in A for units whose weights have about these sizes. The next sweep solves them."""
    count = len(sizes)
    return net.changed(
        A=np.pad(net.A, ((0, count), (0, 0))),
        AA=np.pad(net.AA, ((0, packed.size(len(net.A) + count) - len(net.AA)), (0, 0))),
        centres=np.pad(net.centres, (0, count)),
        A_scales=net.A_scales.extended(sizes),
    )


def with_more_units(point: VariationalState, units: Floats) -> VariationalState:
    """Adds these rows to B."""
    net, count = point.net, len(units)
    precision = np.hstack([net.B_precision, np.tile(net.B_precision.mean(1)[:, None], count)])
    net = _with_outputs(net, np.full(count, np.exp(net.A_scales.mean[net.U :].min())))
    net = net.changed(B=np.vstack([net.B, units]), B_precision=precision)
    return VariationalState.at_rest(net, point.latents)


def with_more_factors(point: VariationalState, scores: Floats, rng: np.random.Generator) -> VariationalState:
    """Adds factors to a phase 3 network, at `scores` and with small weights."""
    net, count = point.net, scores.shape[1]
    n, least = net.B.shape[1], np.exp(net.B_scales.mean[net.U :].min())
    size = 0.1 * least
    precision = np.pad(net.B_precision, ((0, packed.size(n + count) - packed.size(n)), (0, 0)))
    precision[packed.diagonal(n + count)[n:]] = np.maximum(net.B_precision[0], size**-2)
    net = net.changed(
        B=np.hstack([net.B, size * rng.normal(size=(net.H, count))]),
        B_precision=precision,
        B_scales=net.B_scales.extended(np.full(count, least)),
    )
    return VariationalState.at_rest(net, point.latents.extended(scores, np.full(count, 0.3)))


def with_more_latents(point: VariationalState, scores: Floats, sizes: Floats) -> VariationalState:
    """Adds latents to a phase 1 network. `sizes` are their strengths, in units of the noise."""
    weights = sizes * np.exp(point.net.noise.mean.mean()) / np.sqrt(point.net.D)
    latents = point.latents.extended(scores, 1 / np.hypot(1, sizes))
    return VariationalState.at_rest(_with_outputs(point.net, weights), latents)
