"""A table's cells as the kernels take them: a Gaussian target and a weight for each."""

import copy
from functools import cached_property

import numpy as np

from nlfa.kernels import sites
from nlfa.kernels.arguments import EXCESS, CellTiles
from nlfa.kernels.simd.lanes import LANES
from nlfa.model import packed
from nlfa.model.likelihoods import Likelihood, Outputs, Sites
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Mapper
from nlfa.model.rows import PINNED
from nlfa.model.sites import Block, Refresher
from nlfa.model.tiles import from_tiles, tiled_fields, to_tiles
from nlfa.model.weighting import Weighting

LOG_2PI = np.log(2 * np.pi)


class Cells:
    """Standardised rows, with NaN for a hole, under some likelihoods. The last U columns are known inputs.

    A cell's cost is written as a Gaussian's, log sigma + log(2 pi) / 2 + E[(y - f)^2] / (2 sigma^2), plus an
    offset. Where a likelihood is not conjugate, these hold for the outputs of the last `refreshed`.
    `priors`, of shape (rows, packed), gives each row's latents a further quadratic cost of their own.
    """

    def __init__(
        self,
        recorded: Floats,
        likelihoods: tuple[Likelihood, ...] = (),
        U: int = 0,
        priors: Floats | None = None,
    ) -> None:
        self.recorded, self.likelihoods, self.U = recorded, likelihoods, U
        self.n, D = len(recorded), recorded.shape[1] - U
        self.known = recorded[:, D:]
        self.priors = _pinning(self.known) if priors is None and np.isnan(self.known).any() else priors
        self.values = recorded[:, :D].copy() if likelihoods else recorded[:, :D]  # y, or a guess of it
        self.jacobians = np.zeros(self.n)  # each row's -log dy/dx, in the conjugate columns
        self.site_columns = np.zeros(D, bool)  # the others
        for likelihood in likelihoods:
            x = recorded[:, likelihood.columns]
            self.values[:, likelihood.columns] = likelihood.hidden(x)
            if likelihood.conjugate:
                self.jacobians -= np.where(np.isnan(x), 0, likelihood.log_jacobian(x)).sum(1)
            else:
                self.site_columns[likelihood.columns] = True
        self.seen = np.asfortranarray(~np.isnan(self.values))  # likelihoods work column by column
        self.row_counts = self.seen.sum(1).astype(float)
        self.column_counts = self.seen.sum(0).astype(float)
        self.squares: Floats | None = None  # (D,) sums in the site columns, once refreshed
        self.offsets = np.zeros(self.n)  # by row, in the site columns
        self._sites: CellTiles | None = None  # those of the last refresh
        self._weightings: dict[tuple[int, int, bool, bool], Weighting] = {}

    @classmethod
    def of(cls, net: Network, recorded: Floats) -> "Cells":
        return cls(recorded, net.likelihoods, net.U)

    @cached_property
    def holes(self) -> bool:
        return not self.seen.all()

    @property
    def weighted(self) -> bool:
        return self.holes or self.squares is not None

    @cached_property
    def targets(self) -> Floats:
        if self._sites:
            return from_tiles(self._sites.targets, self.n)[:, :, 0]
        return np.where(self.seen, self.values, 0.0)

    @cached_property
    def weights(self) -> Floats:
        return from_tiles(self._sites.weights, self.n)[:, :, 0] if self._sites else self.seen.astype(float)

    @property
    def uneven_tiles(self) -> float:
        """The share of the tiles that have a weight other than 1."""
        return 1.0 if self.squares is not None else self._tiles_with_holes

    @cached_property
    def _tiles_with_holes(self) -> float:
        return len(np.unique(np.flatnonzero(~self.seen.all(1)) // LANES)) / max(-(-self.n // LANES), 1)

    @cached_property
    def tiles(self) -> CellTiles:
        if self._sites:
            return self._sites
        nothing = np.empty((self.n, 0))
        weights = self.weights if self.weighted else nothing
        constants = np.column_stack([np.ones(self.n), self.row_counts, np.zeros(self.n)])
        priors = nothing if self.priors is None else self.priors
        return CellTiles(*(to_tiles(part[:, :, None]) for part in (self.targets, weights, constants, priors)))

    @cached_property
    def _refresher(self) -> Refresher:
        return Refresher(self.recorded, self.seen, [each for each in self.likelihoods if not each.conjugate])

    @cached_property
    def _site_counts(self) -> Floats:
        return self.seen[:, self.site_columns].sum(1)

    def weighting(self, rows: slice, by_column: bool, dense: bool = True) -> Weighting:
        """Of these rows' weights, or of their transpose."""
        key = rows.start, rows.stop, by_column, dense
        if key not in self._weightings:
            weights = self.weights[rows]
            self._weightings[key] = Weighting(weights.T if by_column else weights, dense)
        return self._weightings[key]

    def under(self, net: Network) -> "Cells":
        """The same cells under this network's likelihoods. Sites move along with the hidden values."""
        if net.likelihoods == self.likelihoods:
            return self
        result = Cells(self.recorded, net.likelihoods, self.U, self.priors)
        kept = self.site_columns & result.site_columns & self.seen & result.seen
        if self.squares is not None and kept.any():
            result.targets = np.where(kept, self.targets + result.values - self.values, result.targets)
            result.weights = np.where(kept, self.weights, result.weights)
            result.squares = np.where(self.site_columns, self.squares, result.noise_squares(net))
        return result

    def costs(self, outputs: Outputs) -> Floats:
        """Each row's E[-log p(x | f)]."""
        if not self.site_columns.any():
            return np.where(self.seen, Sites.gaussian(self.values, outputs).cost, 0).sum(1) + self.jacobians
        result, plain = self.jacobians.copy(), np.flatnonzero(~self.site_columns)
        for block in self._refresher.blocks:
            own = Outputs(*(part[block.rows] for part in outputs))
            found = self._refresher.sites(block, tiled_fields(own))[sites.COST]
            costs = from_tiles(found, len(own.mean))[:, :, 0]
            costs[:, plain] = Sites.gaussian(self.values[block.rows, plain], own.of(plain)).cost
            result[block.rows] += np.where(self.seen[block.rows], costs, 0).sum(1)
        return result

    def refreshed(
        self, net: Network, means: Floats, variances: Floats, row_weights: Floats, each: Mapper = map
    ) -> "Cells":
        """With the sites that match the likelihoods at these tiles of outputs. `each` maps the blocks."""
        refresher, old, columns = self._refresher, self.tiles, np.flatnonzero(self.site_columns)
        noises, scales = 1 / net.noise.precision, to_tiles(1 / row_weights[:, None, None], 1.0)
        log_noises, by_row = np.log(noises) + LOG_2PI, np.empty((len(means), 2, 1, LANES))
        targets, weights = np.empty_like(means), np.empty_like(means)

        def job(block: Block) -> Floats:
            tiles, squares = block.tiles, np.zeros((net.D, LANES))
            outputs, seen = np.empty((3, *means[tiles].shape)), refresher.seen[tiles]
            sites.spell_out(means[tiles], variances[tiles], net.floor, noises, scales[tiles], outputs)
            if len(columns) < net.D:
                targets[tiles], weights[tiles] = old.targets[tiles], seen
            found = refresher.sites(block, outputs)
            written = targets[tiles], weights[tiles], squares, by_row[tiles]
            sites.fold(outputs, found, seen, columns, log_noises, *written)
            return squares.sum(1)

        squares = np.sum(list(each(job, refresher.blocks)), axis=0)
        constants = old.constants.copy()
        constants[:, EXCESS] = by_row[:, sites.EXCESS] * scales[:, 0]
        offsets = from_tiles(by_row, self.n)[:, sites.OFFSET, 0]
        offsets = offsets + 0.5 * self._site_counts * np.log(row_weights)
        result = copy.copy(self)
        for name in "tiles", "targets", "weights":
            vars(result).pop(name, None)
        result._sites, result._weightings = CellTiles(targets, weights, constants, old.priors), {}
        result.squares, result.offsets = squares * noises, offsets
        return result

    def noise_squares(self, net: Network) -> Floats:
        """Each site column's sum of squares. Before the first refresh they leave the noise as it is."""
        return self.column_counts / net.noise.precision if self.squares is None else self.squares

    def site_cost(self, net: Network) -> float:
        """The terms of the cost that a refresh changes."""
        by_column = self.column_counts * net.noise.mean + 0.5 * net.noise.precision * self.noise_squares(net)
        return float(by_column[self.site_columns].sum() + self.offsets.sum())

    def residuals(self, means: Floats) -> Floats:
        """From these outputs, scaled so that their variance is about the noise's. A hole has 0."""
        return np.sqrt(self.weights) * (self.targets - means)

    def filled(self, means: Floats) -> Floats:
        """The mean of each y, given its cell and these outputs."""
        return np.where(self.weights == 1, self.targets, means + self.weights * (self.targets - means))


def _pinning(known: Floats) -> Floats:
    """(rows, packed 1 + U): the quadratic of each row's prior on its known inputs; see `PINNED`."""
    holes, n = np.isnan(known), 1 + known.shape[1]
    centres, precisions = np.where(holes, 0, known), np.where(holes, 1, PINNED**-2)
    result = np.zeros((len(known), packed.size(n)))
    result[:, 0] = 0.5 * (precisions * centres**2 + LOG_2PI - np.log(precisions)).sum(1)
    result[:, packed.positions(n)[0, 1:]] = -precisions * centres
    result[:, packed.diagonal(n)[1:]] = 0.5 * precisions
    return result
