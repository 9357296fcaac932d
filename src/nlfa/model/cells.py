"""A table's cells as the kernels take them: a Gaussian target and a weight for each."""

import copy
from functools import cached_property

import numpy as np

from nlfa.kernels.arguments import CellTiles
from nlfa.model import packed
from nlfa.model.likelihoods import Likelihood, Outputs, Sites
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import PINNED, to_tiles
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
        self._prepared = []
        for likelihood in likelihoods:
            x = recorded[:, likelihood.columns]
            self.values[:, likelihood.columns] = likelihood.hidden(x)
            if likelihood.conjugate:
                self.jacobians -= np.where(np.isnan(x), 0, likelihood.log_jacobian(x)).sum(1)
            else:
                self.site_columns[likelihood.columns] = True
                self._prepared.append((likelihood, likelihood.prepared(x)))
        self.seen = np.asfortranarray(~np.isnan(self.values))  # likelihoods work column by column
        self.row_counts = self.seen.sum(1).astype(float)
        self.column_counts = self.seen.sum(0).astype(float)
        self.targets = np.where(self.seen, self.values, 0.0)
        self.weights = self.seen.astype(float)
        self.squares: Floats | None = None  # (D,) sums in the site columns, once refreshed
        self.offsets = np.zeros(self.n)  # by row, in the site columns
        self._excess = np.zeros(self.n)  # of each row's squares over the kernels' own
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
    def tiles(self) -> CellTiles:
        nothing = np.empty((self.n, 0))
        weights = self.weights if self.weighted else nothing
        constants = np.column_stack([np.ones(self.n), self.row_counts, self._excess])
        priors = nothing if self.priors is None else self.priors
        return CellTiles(*(to_tiles(part[:, :, None]) for part in (self.targets, weights, constants, priors)))

    def weighting(self, rows: slice, by_column: bool, dense: bool = True) -> Weighting:
        """Of these rows' weights, or of their transpose."""
        key = rows.start, rows.stop, by_column, dense
        if key not in self._weightings:
            self._weightings[key] = Weighting(
                self.weights[rows].T if by_column else self.weights[rows], dense
            )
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

    def _sites(self, outputs: Outputs) -> Sites:
        """The Jacobians of the conjugate columns are left out."""
        sites = Sites.gaussian(self.targets.copy("F"), outputs)
        for likelihood, prepared in self._prepared:
            own = likelihood.columns
            for whole, part in zip(sites, likelihood.sites(prepared, outputs.of(own)), strict=True):
                whole.T[own] = part.T
        return sites

    def costs(self, outputs: Outputs) -> Floats:
        """Each row's E[-log p(x | f)]."""
        return np.where(self.seen, self._sites(outputs).cost, 0).sum(1) + self.jacobians

    def refreshed(self, net: Network, outputs: Outputs) -> "Cells":
        """With the sites that match the likelihoods at these outputs."""
        result = copy.copy(self)
        vars(result).pop("tiles", None)
        result._weightings = {}
        targets, weights, squares, costs = self._sites(outputs)
        result.targets, result.weights = np.where(self.seen, targets, 0), np.where(self.seen, weights, 0)

        own, precision = self.seen & self.site_columns, 1 / outputs.noise
        squares = np.where(own, squares * precision + 1 - weights, 0)  # E[(y - f)^2] / sigma^2
        in_kernels = own * result.weights * ((result.targets - outputs.mean) ** 2 + outputs.variance)
        row_scales = net.noise.precision[0] * outputs.noise[:, 0]  # 1 / the row's weight
        log_noise = own @ -np.log(net.noise.precision) + own.sum(1) * (np.log(row_scales) + LOG_2PI)
        result.squares = squares.sum(0) / net.noise.precision
        result.offsets = np.where(own, costs, 0).sum(1) - 0.5 * (log_noise + squares.sum(1))
        result._excess = (squares - in_kernels * precision).sum(1) * row_scales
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
