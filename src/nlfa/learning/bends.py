"""What bends promise a linear model, by a score test that takes no sweep.

A bend leaves its trace in the residuals, or the linear model has spent a latent on it. So each column's
residual, and each latent, is regressed on the products and cubes of the stronger latents:

    gain = -log(1 - R^2 + chance) / 2  nats a row,      chance = sum(leverage r^2) / sum(r^2)

A tight curl can hide from such low powers. The geodesic starts look for that.
"""

import numpy as np

from nlfa.learning.embeddings import principal_components
from nlfa.learning.optimiser import Optimiser
from nlfa.model.packed import Floats

MULTIPLIED, CUBED = 6, 3  # the strongest so many latents
ROWS_PER_TERM = 4  # with fewer, the test can rule nothing out


def promised_gain(linear: Optimiser) -> float:
    net, latents = linear.net, linear.point.latents
    if not net.K:
        return np.inf
    scores, _ = principal_components(latents.means @ net.output_weights * np.sqrt(net.noise.precision), net.K)
    spent = sum(_gain(scores[:, [k]], scores[:, :k], latents.known) for k in range(1, net.K))
    return spent + _gain(linear.residuals(), scores, latents.known)


def _gain(targets: Floats, scores: Floats, known: Floats) -> float:
    """Summed over the `targets`. The known inputs may bend too."""
    leading = np.hstack([scores[:, :MULTIPLIED], known[:, :MULTIPLIED]])
    n, tamed = len(scores), np.arcsinh(leading)  # so that no far row rules
    i, j = np.triu_indices(tamed.shape[1])
    lines = np.column_stack([np.ones(n), scores, known])
    terms = np.column_stack([lines, tamed[:, i] * tamed[:, j], tamed[:, :CUBED] ** 3])
    if n < ROWS_PER_TERM * terms.shape[1]:
        return np.inf
    straight, bent = np.hsplit(np.linalg.qr(terms)[0], [lines.shape[1]])
    left = targets - straight @ (straight.T @ targets)
    explained = ((bent.T @ left) ** 2).sum(0) - (bent**2).sum(1) @ left**2
    return float(-0.5 * np.log1p(-np.minimum(explained / ((left**2).sum(0) + 1e-12), 0.999)).sum())
