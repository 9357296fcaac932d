"""A row's distance from the model, and each cell's part in it.

Near a row's own factors the network is linear: z = offset + J s + e, with s ~ N(0, I) and e ~ N(0, noise).
So z is Gaussian with covariance C = J J' + noise. With u = C^-1 (z - offset), over the observed cells,

    squared distance                 (z - offset)' u
    cell j, given the other cells    has mean z_j - u_j / (C^-1)_jj and variance 1 / (C^-1)_jj

For a linear model with a full noise covariance this is the Mahalanobis distance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nlfa.inference.rows import Inverter
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats

MOST_CORRELATED = 128  # columns; a row with holes costs their cube, and past this the noise stays diagonal
# The noise covariance is shrunk towards its diagonal by the share (this many columns per row).
SHRINKAGE = 2.0
NOISE_ROWS = 2000  # enough to estimate that covariance
SUSPECTS = 4  # cells of an abnormal row that are hidden in turn
CHUNK_NUMBERS = 1 << 20


class Tangent(NamedTuple):
    """The network near each row's factors."""

    offset: Floats  # (rows, D)
    slopes: Floats  # (rows, factors, D): J'


class LeaveOneOut(NamedTuple):
    distances: Floats  # (rows,), squared
    expected: Floats  # (rows, D): each cell given the row's other cells, holes included
    variances: Floats  # (rows, D), of those predictions


@dataclass(frozen=True)
class Detector:
    inverter: Inverter
    noise: Floats  # (D, D) covariance, or (D,) variances

    @classmethod
    def of(cls, engine: Engine, inverter: Inverter, z: Floats, least_noise: Floats) -> "Detector":
        """Learns from the training rows `z` how their residuals vary together, by one step of EM.

        The factors leave out weak correlations, which cost more than they explain but still betray a fault.
        """
        variances = np.maximum(1 / inverter.net.noise.precision, least_noise)
        plain, D = cls(inverter, variances), len(variances)
        shrinkage = SHRINKAGE * D / max((~np.isnan(z)).sum(0).mean(), 1)
        if D > MOST_CORRELATED or shrinkage >= 1:
            return plain
        z, excess = z[:: -(-len(z) // NOISE_ROWS)], np.zeros((D, D))
        for rows in plain.chunks(len(z)):
            pulls, diagonal, explained, _ = plain._solve(z[rows], plain._tangent(engine, z[rows]))
            explained = explained.reshape(-1, D)
            excess += pulls.T @ pulls - np.diag(diagonal.sum(0)) + explained.T @ explained
        step = variances[:, None] * excess * variances / len(z)
        return replace(plain, noise=np.diag(variances) + (1 - shrinkage) * step)

    def chunks(self, n_rows: int) -> Iterator[slice]:
        net = self.inverter.net
        size = max(CHUNK_NUMBERS // (self.noise.size + (net.D + net.H) * (1 + net.n_factors)), 1)
        return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))

    def judge(self, engine: Engine, z: Floats) -> LeaveOneOut:
        return self._verdict(z, self._tangent(engine, z))

    def measure(self, engine: Engine, z: Floats) -> tuple[Floats, Floats]:
        """Each row's squared distance and the log-determinant of its C, for a table of any length."""
        distances, volumes = np.empty((2, len(z)))
        for rows in self.chunks(len(z)):
            tangent, seen = self._tangent(engine, z[rows]), ~np.isnan(z[rows])
            pulls, _, _, root = self._solve(z[rows], tangent)
            distances[rows] = _distances(z[rows], tangent, pulls)
            full = self.noise.ndim == 2
            volumes[rows] = (
                np.linalg.slogdet(self._observed_noise(seen))[1] if full else seen @ np.log(self.noise)
            )
            volumes[rows] -= 2 * np.log(root.diagonal(0, 1, 2)).sum(1)
        return distances, volumes

    def reconsider(self, engine: Engine, z: Floats, first: LeaveOneOut) -> LeaveOneOut:
        """A bad cell drags a row's factors away, and the tangent with them.

        So each suspect is hidden in turn, and the row is judged from the factors that suit the rest best.
        """
        misfits = np.nan_to_num((z - first.expected) ** 2 / first.variances, nan=-1)
        rows = np.arange(len(z))
        misfits[rows, np.nan_to_num(np.abs(z), nan=-1).argmax(1)] = np.inf
        best, least = None, np.full(len(z), np.inf)
        for columns in np.argsort(-misfits, axis=1, kind="stable")[:, :SUSPECTS].T:
            trial = z.copy()
            trial[rows, columns] = np.nan
            tangent = self._tangent(engine, trial)
            distances = self._verdict(trial, tangent).distances
            best, better = best or tangent, distances < least
            best.offset[better], best.slopes[better] = tangent.offset[better], tangent.slopes[better]
            least = np.minimum(least, distances)
        assert best is not None
        return self._verdict(z, best)

    def _tangent(self, engine: Engine, z: Floats) -> Tangent:
        net = self.inverter.net
        centre, covariance = net.prior_moments()
        root = np.linalg.cholesky(covariance).T  # makes a clustered prior's factors standard too
        if net.Q == 0:
            offset = net.A[0] + centre @ net.A[1:]
            return Tangent(np.tile(offset, (len(z), 1)), np.tile(root @ net.A[1:], (len(z), 1, 1)))
        latents = self.inverter.infer(engine, z)[0]
        slopes = (net.slopes(latents.means)[:, None, :] * net.input_weights.T) @ net.A[1:]
        offset = engine.predict(net, latents)[0] - np.einsum("nq,nqd->nd", latents.means - centre, slopes)
        return Tangent(offset, root @ slopes)

    def _verdict(self, z: Floats, tangent: Tangent) -> LeaveOneOut:
        pulls, diagonal, explained, root = self._solve(z, tangent)
        seen, J, full = ~np.isnan(z), tangent.slopes, self.noise.ndim == 2
        factors = np.einsum("nqd,nd->nq", J, pulls)
        filled = tangent.offset + np.einsum("nq,nqd->nd", factors, J) + (pulls @ self.noise if full else 0)
        doubts = ((root @ J) ** 2).sum(1) + (self.noise.diagonal() if full else self.noise)
        # No cell is less certain given the others than alone, though rounding could make it seem so.
        alone = (J**2).sum(1) + (self.noise.diagonal() if full else self.noise)
        variances = np.where(seen, 1 / np.maximum(diagonal - (explained**2).sum(1), 1 / alone), doubts)
        return LeaveOneOut(
            _distances(z, tangent, pulls), np.where(seen, z - pulls * variances, filled), variances
        )

    def _solve(self, z: Floats, tangent: Tangent) -> tuple[Floats, Floats, Floats, Floats]:
        """By Woodbury's identity C^-1 = P - E' E, where P inverts the observed cells' noise covariance.

        Returns u, P's diagonal, E, and R such that R' R is the factors' posterior covariance.
        """
        seen, J = ~np.isnan(z), tangent.slopes
        sides = np.concatenate([np.where(seen, z - tangent.offset, 0)[:, None], J], axis=1)
        weighted, diagonal = self._weighted(sides, seen)
        information = weighted[:, 1:] @ J.swapaxes(1, 2) + np.eye(J.shape[1])
        root = np.linalg.inv(np.linalg.cholesky(information))
        explained = root @ weighted[:, 1:]
        pulls = weighted[:, 0] - np.einsum(
            "nq,nqd->nd", np.einsum("nqd,nd->nq", explained, sides[:, 0]), explained
        )
        return pulls, diagonal, explained, root

    def _weighted(self, sides: Floats, seen: np.ndarray) -> tuple[Floats, Floats]:
        """`sides @ P` and P's diagonal, for each row's P."""
        if self.noise.ndim == 1:
            return sides * (seen / self.noise)[:, None], seen / self.noise
        weighted, diagonal = sides @ self._precision, np.tile(self._precision.diagonal(), (len(seen), 1))
        holey = ~seen.all(1)
        precisions = np.linalg.inv(self._observed_noise(seen[holey])) * seen[holey, None, :]
        weighted[holey], diagonal[holey] = sides[holey] @ precisions, precisions.diagonal(0, 1, 2)
        return weighted, diagonal

    def _observed_noise(self, seen: np.ndarray) -> Floats:
        """For each row, the noise covariance with the identity's entries at its holes."""
        return np.where(seen[:, :, None] & seen[:, None, :], self.noise, np.eye(len(self.noise)))

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.noise)


def _distances(z: Floats, tangent: Tangent, pulls: Floats) -> Floats:
    return np.maximum(np.nansum((z - tangent.offset) * pulls, axis=1), 0)
