"""The rows' posteriors, laid out in tiles for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nlfa.kernels.arguments import LOG_VOLUME, MISFIT, ROW_FIELDS, WEIGHT, PosteriorTiles
from nlfa.kernels.simd.lanes import LANES
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.tiles import from_tiles, to_tiles

# Where a known input has holes it is a latent, with the prior N(0, 1) in a hole and else N(value, PINNED^2).
PINNED = 1e-3


@dataclass(frozen=True)
class Latents:
    """q(s) for each row, as roots [[1, 0], [m, F]] with covariance F F'; see `nlfa.kernels.tile`."""

    n: int
    roots: Floats  # (tiles, 1 + U + L, 1 + L, LANES), or square if the known inputs are `doubtful`
    scalars: Floats  # (tiles, ROW_FIELDS, 1, LANES)
    speeds: Floats  # (tiles, 1 + U + L, 1, LANES): the means' momentum
    U: int = 0

    @classmethod
    def at(
        cls,
        means: Floats,
        spreads: Floats,
        weights: Floats | float = 1.0,
        known: Floats | None = None,
        guesses: Floats | float = 0.0,
    ) -> "Latents":
        """`spreads` is an F for each row, or one for all. `known` is (rows, U); NaNs start at `guesses`."""
        if known is None or not known.shape[1]:
            return cls._of(means, spreads, weights, 0)
        holes = np.isnan(known)
        result = cls._of(
            np.hstack([np.where(holes, guesses, known), means]), spreads, weights, known.shape[1]
        )
        return result._loosened(np.where(holes, 0.5, PINNED)) if holes.any() else result

    @classmethod
    def _of(cls, inputs: Floats, spreads: Floats, weights: Floats | float, U: int) -> "Latents":
        """`spreads` covers the last of the `inputs`."""
        (n, L), free = inputs.shape, spreads.shape[-1]
        roots, scalars = np.zeros((n, 1 + L, 1 + free)), np.zeros((n, ROW_FIELDS, 1))
        roots[:, 0, 0] = 1
        roots[:, 1:, 0] = inputs
        roots[:, 1 + L - free :, 1:] = spreads
        scalars[:, LOG_VOLUME, 0] = np.linalg.slogdet(spreads)[1]
        scalars[:, WEIGHT, 0] = weights
        return cls._untiled(roots, scalars, U)

    def _loosened(self, stds: Floats | float) -> "Latents":
        """With the known inputs as latents of these standard deviations."""
        own, scalars = np.arange(1, 1 + self.U), from_tiles(self.scalars, self.n).copy()
        roots = np.insert(from_tiles(self.roots, self.n), [1] * self.U, 0, axis=2)
        roots[:, own, own] = stds
        scalars[:, LOG_VOLUME, 0] += np.log(roots[:, own, own]).sum(1)
        return self._untiled(roots, scalars, self.U)

    @property
    def tiles(self) -> PosteriorTiles:
        return PosteriorTiles(self.roots, self.scalars, self.speeds)

    @property
    def dimension(self) -> int:
        """How many latents a row has. Known inputs count only if they are `doubtful`."""
        return self.roots.shape[2] - 1

    @property
    def doubtful(self) -> bool:
        """Whether the known inputs are latents too, as they are if any has a hole."""
        return self.U > 0 and self.roots.shape[1] == self.roots.shape[2]

    @property
    def inputs(self) -> Floats:
        """(rows, U + L): the means of (u, s)."""
        return from_tiles(self.roots[:, 1:, :1], self.n)[:, :, 0]

    @property
    def input_spreads(self) -> Floats:
        """(rows, U + L, dimension): a root of their covariance."""
        return from_tiles(self.roots[:, 1:, 1:], self.n)

    @property
    def known(self) -> Floats:
        return self.inputs[:, : self.U]

    @property
    def known_stds(self) -> Floats:
        return np.linalg.norm(self.input_spreads[:, : self.U], axis=2)

    @property
    def means(self) -> Floats:
        return self.inputs[:, self.U :]

    @property
    def spreads(self) -> Floats:
        return self.input_spreads[:, self.U :]

    def output_spreads(self, net: Network, columns: Indices) -> Floats:
        """(rows, dimension, columns): a root of these outputs' covariance, along the network's tangent."""
        moves = self.spreads.mT @ net.jacobians(self.means, self.known)[:, :, columns]
        if self.doubtful:
            by_known = net.known_jacobians(self.means, self.known)[:, :, columns]
            moves += self.input_spreads[:, : self.U].mT @ by_known
        return moves

    def drawn(self, luck: Floats) -> tuple[Floats, Floats]:
        """The factors and the known inputs, for standard normal `luck` of shape (rows, dimension)."""
        inputs = self.inputs + (self.input_spreads @ luck[:, :, None])[:, :, 0]
        return inputs[:, self.U :], inputs[:, : self.U]

    @property
    def weights(self) -> Floats:
        return self.scalar(WEIGHT)

    @property
    def misfits(self) -> Floats:
        return self.scalar(MISFIT)

    def scalar(self, field: int) -> Floats:
        return self.scalars[:, field, 0].reshape(-1)[: self.n]

    def at_rest(self) -> "Latents":
        return replace(self, speeds=np.zeros_like(self.speeds))

    def transformed(self, matrix: Floats) -> "Latents":
        """The posterior of `matrix @ (1, u, s)`, whose first 1 + U rows must be the identity's."""

        def apply(tiles: Floats) -> Floats:
            return (matrix @ tiles.reshape(*tiles.shape[:2], -1)).reshape(tiles.shape)

        scalars = self.scalars.copy()
        scalars[:, LOG_VOLUME] += np.linalg.slogdet(matrix)[1]
        return Latents(self.n, apply(self.roots), scalars, apply(self.speeds), self.U)

    def marginal(self, keep: Indices) -> "Latents":
        """The posterior of only these latents."""
        keep = np.concatenate([np.arange(self.U), self.U + keep])
        spreads = _triangular(self.input_spreads[:, keep if self.doubtful else keep[self.U :]])
        result = self._of(self.inputs[:, keep], spreads, self.weights, self.U)
        return replace(result, speeds=np.ascontiguousarray(self.speeds[:, np.concatenate([[0], 1 + keep])]))

    def replaced(self, means: Floats, spreads: Floats) -> "Latents":
        """Other latents, for the same rows and known inputs."""
        result = self._of(np.hstack([self.known, means]), spreads, self.weights, self.U)
        return result._loosened(self.known_stds) if self.doubtful else result

    def pinned(self) -> "Latents":
        """With the known inputs fixed at their means, so that `spreads` are square."""
        if not self.doubtful:
            return self
        return self._of(self.inputs, _triangular(self.spreads), self.weights, self.U)

    def extended(self, means: Floats, stds: Floats) -> "Latents":
        """With further latents, independent of these."""
        count = len(stds)
        present = self.input_spreads if self.doubtful else self.spreads
        spreads = np.pad(present, ((0, 0), (0, count), (0, count)))
        spreads[:, -count:, -count:] = np.diag(stds)
        return self._of(np.hstack([self.inputs, means]), spreads, self.weights, self.U)

    @classmethod
    def _untiled(cls, roots: Floats, scalars: Floats, U: int) -> "Latents":
        _, height, width = roots.shape
        padding = np.eye(height, width, width - height)
        padding[:, 0] = np.eye(1, height)
        tiles = to_tiles(roots, padding)
        return cls(len(roots), tiles, to_tiles(scalars), np.zeros_like(tiles[:, :, :1]), U)

    def rows(self, index: Indices) -> "Latents":
        tile, lane = np.divmod(index, LANES)
        return self._untiled(self.roots[tile, :, :, lane], self.scalars[tile, :, :, lane], self.U)

    @classmethod
    def joined(cls, parts: Sequence["Latents"]) -> "Latents":
        if any(part.doubtful for part in parts):
            parts = [part if part.doubtful else part._loosened(PINNED) for part in parts]
        if not any(part.n % LANES for part in parts[:-1]):
            tiles = zip(*((part.roots, part.scalars, part.speeds) for part in parts), strict=True)
            roots, scalars, speeds = map(np.concatenate, tiles)
            return cls(sum(part.n for part in parts), roots, scalars, speeds, parts[0].U)
        roots = np.concatenate([from_tiles(part.roots, part.n) for part in parts])
        scalars = np.concatenate([from_tiles(part.scalars, part.n) for part in parts])
        return cls._untiled(roots, scalars, parts[0].U)


def _triangular(spreads: Floats) -> Floats:
    """Square roots of the same covariances."""
    return np.asarray(np.linalg.qr(spreads.mT, mode="r")).mT
