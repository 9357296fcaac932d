"""What the members, taken together, say about a row's holes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from nlfa.learning.inference import Inverter
from nlfa.model import packed
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import Latents

TOLERANCE = 3e-3  # nats; a row's factors need less polish for a prediction than for a score
EVEN_PULL = 8  # held-out cells' worth of belief that the members deserve equal weights


@dataclass(frozen=True)
class Opinion:
    """One member's view of some rows. Variances include the noise."""

    net: Network
    latents: Latents
    mean: Floats  # (rows, columns)
    variance: Floats
    noise: Floats

    @classmethod
    def of(cls, engine: Engine, member: Inverter, values: Floats) -> "Opinion":
        net = member.net
        latents = member.infer(engine, values, tolerance=TOLERANCE)[0]
        mean, variance = engine.predict(net, latents, variance=True)
        noise = np.exp(2 * net.noise.mean) / latents.weights[:, None]
        return cls(net, latents, mean, variance + noise, noise)

    def draw(self, weights: Floats, rng: np.random.Generator) -> Floats:
        """Fresh measurements of every cell, under these output weights."""
        means = self.latents.means
        factors = means + (self.latents.spreads @ rng.normal(size=(*means.shape, 1)))[:, :, 0]
        signal = self.net.hidden(factors) @ weights[1:] + weights[0]
        return signal + np.sqrt(self.noise) * rng.normal(size=signal.shape)


def drawn_weights(net: Network, rng: np.random.Generator) -> Floats:
    """A draw from q(A). All rows of one completed table share it, as multiple imputation requires."""
    sizes, axes = np.linalg.eigh(packed.unpack(net.A_covariance).transpose(2, 0, 1))
    steps = np.sqrt(np.maximum(sizes, 0)) * rng.normal(size=sizes.shape)
    return net.A + np.einsum("dij,dj->id", axes, steps)


def pooled(weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of the members' mixture. Members lie along the first axis."""
    mean = np.tensordot(weights, means, 1)
    return mean, np.tensordot(weights, variances + (means - mean) ** 2, 1)


def stacking_weights(errors: Floats) -> Floats:
    """Non-negative weights that add up to one and minimise the pooled error. `errors` is (members, cells)."""
    count = len(errors)
    if not errors.any():
        return np.full(count, 1 / count)
    errors = errors / np.sqrt((errors**2).mean(1).min() + 1e-300)
    system = np.vstack([errors.T, np.sqrt(EVEN_PULL) * np.eye(count), np.ones(count)])
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0])[0]
    return weights / weights.sum()
