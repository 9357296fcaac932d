"""The rows' posteriors, laid out in tiles for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nlfa.kernels.arguments import LOG_VOLUME, MISFIT, ROW_FIELDS, WEIGHT, PosteriorTiles
from nlfa.kernels.simd.lanes import LANES
from nlfa.model.packed import Floats, Indices, padded


def to_tiles(array: Floats, fill: Floats | float = 0.0) -> Floats:
    """From (rows, a, b) to (tiles, a, b, LANES)."""
    full = np.empty((padded(len(array)), *array.shape[1:]))
    full[: len(array)], full[len(array) :] = array, fill
    return np.ascontiguousarray(
        full.reshape(len(full) // LANES, LANES, *array.shape[1:]).transpose(0, 2, 3, 1)
    )


def from_tiles(tiles: Floats, n: int) -> Floats:
    return tiles.transpose(0, 3, 1, 2).reshape(len(tiles) * LANES, *tiles.shape[1:3])[:n]


@dataclass(frozen=True)
class Latents:
    """q(s) for each row, as roots [[1, 0], [m, F]] with covariance F F'; see `nlfa.kernels.tile`."""

    n: int
    roots: Floats  # (tiles, 1 + L, 1 + L, LANES)
    scalars: Floats  # (tiles, ROW_FIELDS, 1, LANES)
    speeds: Floats  # (tiles, 1 + L, 1, LANES): the means' momentum

    @classmethod
    def at(cls, means: Floats, spreads: Floats, weights: Floats | float = 1.0) -> "Latents":
        """`spreads` is an F for each row, or one for all. Leading means beyond its size are known inputs."""
        (n, L), free = means.shape, spreads.shape[-1]
        roots, scalars = np.zeros((n, 1 + L, 1 + free)), np.zeros((n, ROW_FIELDS, 1))
        roots[:, 0, 0] = 1
        roots[:, 1:, 0] = means
        roots[:, 1 + L - free :, 1:] = spreads
        scalars[:, LOG_VOLUME, 0] = np.linalg.slogdet(spreads)[1]
        scalars[:, WEIGHT, 0] = weights
        return cls._untiled(roots, scalars)

    @property
    def tiles(self) -> PosteriorTiles:
        return PosteriorTiles(self.roots, self.scalars, self.speeds)

    @property
    def dimension(self) -> int:
        """How many latents a row has, without the known inputs."""
        return self.roots.shape[2] - 1

    @property
    def means(self) -> Floats:
        return from_tiles(self.roots[:, 1:, :1], self.n)[:, :, 0]

    @property
    def spreads(self) -> Floats:
        return from_tiles(self.roots[:, 1:, 1:], self.n)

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
        """The posterior of `matrix @ (1, s)`, whose first row must be (1, 0, ...)."""

        def apply(tiles: Floats) -> Floats:
            return (matrix @ tiles.reshape(*tiles.shape[:2], -1)).reshape(tiles.shape)

        scalars = self.scalars.copy()
        scalars[:, LOG_VOLUME] += np.linalg.slogdet(matrix)[1]
        return Latents(self.n, apply(self.roots), scalars, apply(self.speeds))

    def marginal(self, keep: Indices) -> "Latents":
        """The posterior of only these latents."""
        spreads = np.asarray(np.linalg.qr(self.spreads[:, keep].mT, mode="r")).mT
        result = Latents.at(self.means[:, keep], spreads, self.weights)
        return replace(result, speeds=np.ascontiguousarray(self.speeds[:, np.concatenate([[0], 1 + keep])]))

    def extended(self, means: Floats, stds: Floats) -> "Latents":
        """With further latents, independent of these."""
        count = len(stds)
        spreads = np.pad(self.spreads, ((0, 0), (0, count), (0, count)))
        spreads[:, -count:, -count:] = np.diag(stds)
        return Latents.at(np.hstack([self.means, means]), spreads, self.weights)

    @classmethod
    def _untiled(cls, roots: Floats, scalars: Floats) -> "Latents":
        _, height, width = roots.shape
        tiles = to_tiles(roots, np.eye(height, width, width - height))
        return cls(len(roots), tiles, to_tiles(scalars), np.zeros_like(tiles[:, :, :1]))

    def rows(self, index: Indices) -> "Latents":
        tile, lane = np.divmod(index, LANES)
        return self._untiled(self.roots[tile, :, :, lane], self.scalars[tile, :, :, lane])

    @classmethod
    def joined(cls, parts: Sequence["Latents"]) -> "Latents":
        if not any(part.n % LANES for part in parts[:-1]):
            tiles = zip(*((part.roots, part.scalars, part.speeds) for part in parts), strict=True)
            return cls(sum(part.n for part in parts), *map(np.concatenate, tiles))
        roots = np.concatenate([from_tiles(part.roots, part.n) for part in parts])
        return cls._untiled(roots, np.concatenate([from_tiles(part.scalars, part.n) for part in parts]))
