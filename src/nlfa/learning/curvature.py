"""The curvature of the cost in B, given that every sweep solves A anew (variable projection).

A change of B[i, a] moves unit i by phi_ia = g_i s_a, for its slope g_i and the input s_a. A takes back
whatever of that the hidden layer h can express, which is nearly all, so only the rest has a price
(Kaufman, 1975):

    K[ia, jb] = G_ij (sum phi_ia phi_jb - c_ia' (sum h h')^-1 c_jb),       c_ia = sum h phi_ia

The sums run over rows, and G = sum over columns of E[A A'] / sigma^2. Steps under the curvature for a fixed A
are far shorter, and take three to five times as many sweeps.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from nlfa.model import packed
from nlfa.model.cost import SufficientStatistics
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents

KEPT = 0.002  # of what A takes back, since it can do so only for short steps
DAMPING = 0.03  # Marquardt's: the share by which the diagonal is raised
FEWEST_ROWS, ROWS_PER_UNIT = 400, 10  # in the sample; A would absorb too much of fewer


def unit_precision(net: Network, sums: SufficientStatistics) -> Floats:
    """The units' part of G, for a row with the mean weights."""
    weights = sums.counts if net.conjugate else sums.hh[0]
    return packed.unpack(net.AA @ (net.noise.precision * weights))[-net.H :, -net.H :] / sums.n_rows


def cautious_step(net: Network, gradient: Floats, slopes: Floats, sums: SufficientStatistics) -> Floats:
    """For a stream, whose A lags behind: under the curvature for a fixed A, as (units x inputs) + prior."""
    n = net.B.shape[1]
    inputs = sums.latents(net.prior.groups)[:n, :n]
    mean, precision = net.B_prior
    scale = precision**-0.5
    l1, U1 = np.linalg.eigh(slopes * unit_precision(net, sums))
    l2, U2 = np.linalg.eigh(inputs * np.outer(scale, scale))
    rotated = U1.T @ ((gradient + (net.B - mean) * precision) * scale) @ U2
    return -(U1 @ (rotated / (np.outer(l1 + 1e-3 * l1.mean(), l2) + 1)) @ U2.T) * scale


@dataclass(frozen=True)
class Curvature:
    """K plus the prior's precision. It only steers the steps, so single precision and some rows will do."""

    factor: Floats  # Cholesky's

    @classmethod
    def of(cls, net: Network, latents: Latents, G: Floats) -> "Curvature":
        H, n = net.B.shape
        factors, known = latents.drawn(np.random.default_rng(0).normal(size=(latents.n, latents.dimension)))
        inputs = np.column_stack([np.ones(latents.n), known, factors[:, : net.Q]])
        activations = (inputs @ net.B.T).astype(np.float32)
        hidden = np.hstack([inputs[:, : 1 + net.U], np.arcsinh(activations)])
        hidden[:, 1 + net.U : 1 + net.U + net.K] += factors[:, net.Q :]

        ridge = np.append(0, net.A_scales.precision) / net.noise.precision.mean()
        sizes = np.sqrt(latents.weights)[:, None]
        basis = _orthonormal(sizes * hidden, ridge)
        if latents.n > (count := max(FEWEST_ROWS, ROWS_PER_UNIT * H)):
            rows, chances = _sample(np.einsum("ij,ij->i", basis, basis), count)
            sizes = sizes[rows] / np.sqrt(chances)[:, None]
            inputs, activations = inputs[rows], activations[rows]
            basis = _orthonormal(sizes * hidden[rows], ridge)

        slopes = 1 / np.sqrt(1 + activations**2)
        phi = np.einsum("ni,na->nia", slopes, (sizes * inputs).astype(np.float32)).reshape(-1, H * n)
        absorbed = phi.T @ basis.astype(np.float32)
        K = blas.ssyrk(KEPT - 1, absorbed, 1.0, blas.ssyrk(1.0, phi.T), overwrite_c=True)
        K.T.reshape(H, n, H * n)[...] *= G.astype(np.float32).repeat(n, axis=1)[:, None]
        diagonal = (1 + DAMPING) * np.abs(K.diagonal()) + np.tile(net.B_prior[1], H)
        np.fill_diagonal(K, diagonal)
        factor, failed = lapack.spotrf(K, overwrite_a=True, clean=False)
        return cls(np.diag(np.sqrt(H * diagonal)).astype(np.float32) if failed else factor)

    def step(self, gradient: Floats) -> Floats:
        """Newton's, for the whole cost's gradient by B."""
        return -lapack.spotrs(self.factor, gradient.ravel())[0].reshape(gradient.shape).astype(float)


def _orthonormal(hidden: Floats, ridge: Floats) -> Floats:
    """A basis of its columns, shortened where the prior keeps A from using them."""
    gram = hidden.T @ hidden
    gram += np.diag(ridge + 1e-10 * gram.diagonal())
    return hidden @ lapack.dtrtri(lapack.dpotrf(gram)[0])[0]


def _sample(leverages: Floats, count: int) -> tuple[Indices, Floats]:
    """About `count` rows and their chances, which go by leverage: a unit's bend may rest on a few rows."""
    chances = leverages
    for _ in range(4):
        chances = np.minimum(chances * count / chances.sum(), 1)
    rows = np.flatnonzero(np.diff(np.floor(chances.cumsum()), prepend=0))
    return rows, chances[rows]
