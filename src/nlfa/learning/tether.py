"""Settles how the factors' space is bent, which the fit alone leaves to chance.

Any smooth map of the factors that keeps their distribution fits the table about as well, since the network
can undo it. Of these, learning prefers the one whose factors are most nearly linear in the rows, as a back
constraint does in a GP-LVM (Lawrence and Quinonero-Candela, 2006). Each row pays a strength times the tension

    T = trace(C^-1 R) / 2

for the factors' covariance C, and the covariance R of what a regression on the rows leaves of their means.
No linear map of the factors changes T. It steers the steps, and is no part of a cost that is compared.
"""

from dataclasses import dataclass

import numpy as np

from nlfa.kernels.simd.lanes import LANES
from nlfa.model.packed import Floats
from nlfa.model.rows import Latents
from nlfa.model.tiles import to_tiles

# What a bend gains by chance grows with what all bends gain over the linear model, and so does the strength.
STRENGTH, BY_GAIN = 1.5, 0.3
TYPICAL_TILES = 16  # their rows give the mean posterior covariance well enough


@dataclass(frozen=True)
class Tether:
    basis: Floats  # (rows, any), orthonormal, with the constant
    linear_cost: float

    @classmethod
    def of(cls, linear_cost: float, *guides: Floats) -> "Tether":
        """To these coordinates of the rows."""
        return cls(np.linalg.qr(np.column_stack([np.ones(len(guides[0])), *guides]))[0], linear_cost)

    def strength(self, cost: float) -> float:
        """For a network of this cost."""
        return STRENGTH + BY_GAIN * max(self.linear_cost - cost, 0)

    def tension(self, latents: Latents, Q: int) -> tuple[float, Floats]:
        """T for the first Q latents, and the gradient of its sum over the rows by their means."""
        means = latents.means[:, :Q]
        means = means - means.mean(0)
        left = means - self.basis @ (self.basis.T @ means)
        roots = latents.roots[:TYPICAL_TILES, 1 + latents.U : 1 + latents.U + Q, 1:]
        roots = roots.reshape(len(roots), Q, -1)
        inverse = np.linalg.inv(means.T @ means / latents.n + (roots @ roots.mT).mean(0) / LANES)
        shares = inverse @ (left.T @ left) / latents.n
        return 0.5 * shares.trace(), (left - means @ shares) @ inverse


def pull(latents: Latents, gradient: Floats, stride: float, momentum: float) -> None:
    """Adds the natural-gradient step for this further gradient to the step that the kernels have taken."""
    F, first = latents.roots[:, :, 1:], 1 + latents.U
    own = F[:, first : first + gradient.shape[1]]
    whitened = np.einsum("tijl,til->tjl", own, to_tiles(gradient[:, :, None])[:, :, 0])
    step = -stride * np.einsum("tijl,tjl->til", F, whitened)
    latents.speeds[:, :, 0] += step
    latents.roots[:, :, 0] += (1 + momentum) * step
