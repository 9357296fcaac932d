"""What the members, taken together, say about a row's holes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from nlfa.inference.rows import Inverter
from nlfa.model import packed
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import Cells, Latents

# A row with holes often has several explanations. Many rough ones predict better than the best, polished.
STARTS, STEPS, TOLERANCE = 6, 7, 3e-3
TEMPERATURE = 2.0  # costs overstate how much better one explanation is than another


@dataclass(frozen=True)
class MemberPrediction:
    """One member's view of some rows: for each, a mixture of the posteriors reached from several starts."""

    net: Network
    latents: Latents  # rows * starts of them
    shares: Floats  # (rows, starts)
    mean: Floats  # (rows, columns)
    variance: Floats  # noise included
    blank: np.ndarray  # (rows,): those that show nothing

    @classmethod
    def of(cls, engine: Engine, member: Inverter, values: Floats) -> "MemberPrediction":
        net = member.net
        starts = min(STARTS, len(member.anchors)) if net.Q else len(member.anchors)
        latents = Latents.at(member.anchors[member.nearest(values, starts).ravel()], member.spread)
        costs = engine.invert(net, Cells(np.repeat(values, starts, 0)), latents, STEPS, TOLERANCE)
        shares = softmax(-costs.reshape(-1, starts) / TEMPERATURE, axis=1)
        means, variances = engine.predict(net, latents, variance=True)
        variances += np.exp(2 * net.noise.mean) / latents.weights[:, None]
        means, variances = (part.reshape(len(values), starts, net.D) for part in (means, variances))
        mean = np.einsum("rs,rsd->rd", shares, means)
        variance = np.einsum("rs,rsd->rd", shares, variances + (means - mean[:, None]) ** 2)
        # A blank row's posterior is exactly the prior, of which a few Gaussians cover only patches.
        blank = np.asarray(np.isnan(values).all(1))
        mean[blank], variance[blank] = 0, 1
        return cls(net, latents, shares, mean, variance, blank)

    def draw(self, weights: Floats, rng: np.random.Generator) -> Floats:
        """Fresh measurements of every cell, under these output weights."""
        n, starts = self.shares.shape
        start = (self.shares.cumsum(1)[:, :-1] < rng.random((n, 1))).sum(1)
        latents = self.latents.rows(starts * np.arange(n) + start)
        factors = latents.means + (latents.spreads @ rng.normal(size=(*latents.means.shape, 1)))[:, :, 0]
        factors[self.blank] = self.net.draw_factors(int(self.blank.sum()), rng)
        signal = self.net.hidden(factors) @ weights[1:] + weights[0]
        noise = np.exp(self.net.noise.mean) / np.sqrt(latents.weights[:, None])
        return signal + noise * rng.normal(size=signal.shape)


def drawn_weights(net: Network, rng: np.random.Generator) -> Floats:
    """A draw from q(A). All rows of one completed table share it, as multiple imputation requires."""
    sizes, axes = np.linalg.eigh(packed.unpack(net.A_covariance).transpose(2, 0, 1))
    steps = np.sqrt(np.maximum(sizes, 0)) * rng.normal(size=sizes.shape)
    return net.A + np.einsum("dij,dj->id", axes, steps)


def pooled(weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a mixture whose parts lie along the first axis."""
    mean = (weights * means).sum(0)
    return mean, (weights * (variances + (means - mean) ** 2)).sum(0)
