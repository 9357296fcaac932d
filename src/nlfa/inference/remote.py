"""The doubt about holes that lie far from anything that their row shows.

A row with many holes leaves its factors on a curved sheet, of which the variational Gaussian covers only a
flat patch. Two better accounts stand beside it. Along the network's tangent J, with the cells' precisions W
and the prior's covariance C,

    Var(f) = diag J' (J W J' + C^-1)^-1 J

And where the shown cells say so little that many draws s_m from the prior suit them, the draws are weighed:

    weight_m is proportional to exp(-(y - f(s_m))' W (y - f(s_m)) / 2)
"""

from dataclasses import dataclass

import numpy as np

from nlfa.inference.rows import PRIOR_DRAWS, Inverter
from nlfa.model.cells import Cells
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents

# Effective numbers of draws: below the first they are ignored, and from the second they alone count.
ENOUGH_DRAWS = 15, 60
FAINTEST = -60.0  # log weight; arithmetic on numbers that underflow is slow
WORTH_WEIGHING = 2.0  # the tangent must promise so many; it misses a row's other explanations


@dataclass(frozen=True)
class WeighedDraws:
    """The prior's draws, for some of the rows."""

    rows: Indices
    trust: Floats  # (rows, 1), from 0 to 1
    weights: Floats  # (rows, draws)
    factors: Floats  # (draws, factors)
    mean: Floats  # (rows, D), of the outputs f
    variance: Floats

    @classmethod
    def of(cls, inverter: Inverter, rows: Indices, y: Floats, precisions: Floats) -> "WeighedDraws":
        factors, f, doubts = inverter.prior_draws
        precisions = precisions / (1 + precisions * doubts.mean(0))
        weights = np.hstack([precisions * y, -0.5 * precisions]) @ np.hstack([f, f * f]).T
        weights -= weights.max(1, keepdims=True)
        weights = np.exp(np.maximum(weights, FAINTEST, out=weights), out=weights)
        weights /= weights.sum(1, keepdims=True)
        trust = np.interp(1 / np.einsum("nm,nm->n", weights, weights), ENOUGH_DRAWS, [0, 1])
        rows, weights = rows[trust > 0], weights[trust > 0]
        mean = weights @ f
        variance = np.maximum(weights @ (f * f + doubts) - mean**2, 0)
        return cls(rows, trust[trust > 0, None], weights, factors, mean, variance)

    def mixed(self, starts: int, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """The outputs' moments from each start of each row, moved as far to the draws' as is trusted."""
        moments = np.array([means, variances]).reshape(2, -1, starts, means.shape[1])
        own = np.array([self.mean, self.variance])[:, :, None]
        moments[:, self.rows] += self.trust[:, None] * (own - moments[:, self.rows])
        return moments[0].reshape(means.shape), moments[1].reshape(means.shape)


def widened(
    inverter: Inverter, cells: Cells, latents: Latents, shares: Floats, variances: Floats, noise: Floats
) -> tuple[Floats, Floats, WeighedDraws | None]:
    """For each start of each row: the outputs' variances, and each cell's if it were its row's only hole.

    Also returns any weighed draws.
    """
    net, precisions = inverter.net, cells.weights / noise
    if not net.Q:  # the variational posterior is exact within each cluster
        slopes = np.linalg.cholesky(net.prior_moments()[1]).T @ net.output_weights
        return (
            variances,
            _alone(slopes[None], noise[:1] * latents.weights[0]) / latents.weights[:, None],
            None,
        )
    roots = np.linalg.cholesky(net.prior.around(latents.means)[1])
    slopes = roots.mT @ net.jacobians(latents.means, latents.known)
    along, log_volumes = _variances(slopes, precisions)
    variances, best = (
        np.maximum(variances, along),
        shares.shape[1] * np.arange(len(shares)) + shares.argmax(1),
    )
    rows = np.flatnonzero(PRIOR_DRAWS * np.exp(log_volumes[best]) > WORTH_WEIGHING)
    draws = None
    if len(rows) and not net.U:  # with covariates, each row would need draws of its own
        draws = WeighedDraws.of(inverter, rows, cells.targets[best[rows]], precisions[best[rows]])
    return variances, _alone(slopes, noise), draws


def remoteness(variances: Floats, alone: Floats) -> Floats:
    """The share of a hole's standard deviation that it would lose if its row had no other hole.

    It counts up to twice, as that deviation nears the whole column's.
    """
    return (1 - np.sqrt(np.minimum(alone / variances, 1))) * (1 + np.sqrt(np.minimum(variances, 1)))


def _variances(slopes: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """Var(f) for standard factors, and the log of their posterior's share of the prior's volume."""
    root = np.linalg.cholesky((slopes * precisions[:, None]) @ slopes.mT + np.eye(slopes.shape[1]))
    moves = np.linalg.inv(root) @ slopes
    return np.einsum("nqd,nqd->nd", moves, moves), -np.log(root.diagonal(0, 1, 2)).sum(1)


def _alone(slopes: Floats, noise: Floats) -> Floats:
    """Given all other cells, a cell's variance is noise / (1 - leverage)."""
    return noise / np.maximum(1 - _variances(slopes, 1 / noise)[0] / noise, 1e-12)
