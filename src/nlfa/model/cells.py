"""A table's cells as the kernels take them: a Gaussian target and a weight for each."""

import copy
from functools import cached_property

import numpy as np

from nlfa.kernels.arguments import CellTiles
from nlfa.model import student
from nlfa.model.likelihoods import Likelihood, Outputs
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import to_tiles

LOG_2PI = np.log(2 * np.pi)


class Cells:
    """Standardised rows, with NaN for a hole, under some likelihoods.

    A cell's cost is written as a Gaussian's, weight (log sigma + log(2 pi) / 2) + square / (2 sigma^2), plus
    an offset. Where a likelihood is not conjugate, all of these hold for the outputs of the last `refreshed`.
    `priors`, of shape (rows, packed), gives each row's latents a further quadratic cost of their own.
    """

    def __init__(
        self, recorded: Floats, likelihoods: tuple[Likelihood, ...] = (), priors: Floats | None = None
    ) -> None:
        self.recorded, self.likelihoods, self.priors = recorded, likelihoods, priors
        self.n = len(recorded)
        self.values = recorded.copy() if likelihoods else recorded  # y, or a guess of it
        self.jacobians = np.zeros(self.n)  # each row's -log dy/dx, in the conjugate columns
        self.site_columns = np.zeros(recorded.shape[1], bool)  # the others
        self._prepared = []
        for likelihood in likelihoods:
            x = recorded[:, likelihood.columns]
            self.values[:, likelihood.columns] = likelihood.hidden(x)
            if likelihood.conjugate:
                self.jacobians -= np.where(np.isnan(x), 0, likelihood.log_jacobian(x)).sum(1)
            else:
                self.site_columns[likelihood.columns] = True
                self._prepared.append((likelihood, likelihood.prepared(x)))
        self.seen = ~np.isnan(self.values)
        self.row_counts = self.seen.sum(1).astype(float)
        self.targets = np.where(self.seen, self.values, 0.0)
        self.weights = self.seen.astype(float)
        self.squares: Floats | None = None  # (D,) sums in the site columns, once refreshed
        self.offsets = np.zeros(self.n)  # by row, in the site columns
        self._excess = np.zeros(self.n)  # of each row's squares over the kernels' own

    @cached_property
    def holes(self) -> bool:
        return not self.seen.all()

    @property
    def weighted(self) -> bool:
        return self.holes or self.squares is not None

    @cached_property
    def column_weights(self) -> Floats:
        return self.weights.sum(0)

    @cached_property
    def row_weights(self) -> Floats:
        return self.weights.sum(1)

    @cached_property
    def tiles(self) -> CellTiles:
        nothing = np.empty((self.n, 0))
        weights = self.weights if self.weighted else nothing
        constants = np.column_stack([np.ones(self.n), self.row_weights, self._excess])
        priors = nothing if self.priors is None else self.priors
        return CellTiles(*(to_tiles(part[:, :, None]) for part in (self.targets, weights, constants, priors)))

    def under(self, net: Network) -> "Cells":
        """The same cells under this network's likelihoods. Sites move along with the hidden values."""
        if net.likelihoods == self.likelihoods:
            return self
        result = Cells(self.recorded, net.likelihoods, self.priors)
        kept = self.site_columns & result.site_columns & self.seen & result.seen
        if self.squares is not None and kept.any():
            result.targets = np.where(kept, self.targets + result.values - self.values, result.targets)
            result.weights = np.where(kept, self.weights, result.weights)
            result.squares = np.where(self.site_columns, self.squares, result.noise_squares(net))
        return result

    def refreshed(self, net: Network, outputs: Outputs) -> "Cells":
        """With the sites that match the likelihoods at these outputs."""
        result = copy.copy(self)
        for name in ("tiles", "column_weights", "row_weights"):
            vars(result).pop(name, None)
        targets, weights = self.targets.copy(), self.weights.copy()
        squares, costs = np.zeros((2, *targets.shape))
        for likelihood, prepared in self._prepared:
            own = likelihood.columns
            targets[:, own], weights[:, own], squares[:, own], costs[:, own] = likelihood.sites(
                prepared, outputs.of(own)
            )
        result.targets, result.weights = np.where(self.seen, targets, 0), np.where(self.seen, weights, 0)

        sites, precision = self.seen & self.site_columns, 1 / outputs.noise
        squares, weights = np.where(sites, squares, 0) * precision, np.where(sites, weights, 0)
        gaussian = 0.5 * (weights * (LOG_2PI - np.log(precision)) + squares)
        in_kernels = weights * precision * ((result.targets - outputs.mean) ** 2 + outputs.variance)
        row_scales = net.noise.precision[0] * outputs.noise[:, 0]  # 1 / the row's weight
        result.squares = squares.sum(0) / net.noise.precision
        result.offsets = (np.where(sites, costs, 0) - gaussian).sum(1)
        result._excess = (squares - in_kernels).sum(1) * row_scales
        return result

    def noise_squares(self, net: Network) -> Floats:
        """Each site column's sum of squares. Before the first refresh they leave the noise as it is."""
        return self.column_weights / net.noise.precision if self.squares is None else self.squares

    def site_cost(self, net: Network, row_weights: Floats) -> float:
        """The terms of the cost that a refresh changes."""
        by_column = self.column_weights * (net.noise.mean + 0.5 * LOG_2PI)
        by_column += 0.5 * net.noise.precision * self.noise_squares(net)
        rows = student.weights_cost(row_weights, self.row_weights, net.dof) if net.dof else 0.0
        return float(by_column[self.site_columns].sum() + self.offsets.sum() + rows)

    def residuals(self, means: Floats) -> Floats:
        """From these outputs, scaled so that their variance is about the noise's. A hole has 0."""
        return np.sqrt(self.weights) * (self.targets - means)

    def filled(self, means: Floats) -> Floats:
        """The mean of each y, given its cell and these outputs."""
        return np.where(self.weights == 1, self.targets, means + self.weights * (self.targets - means))
