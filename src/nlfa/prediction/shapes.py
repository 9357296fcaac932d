"""Gives a fill's mean and spread the shape of its column: skewed, bounded or stepped.

Under the warp to its normal scores, a column is Gaussian. A hole is taken to be the record of
y ~ N(centre, spread^2) on that scale, with the centre and spread that give it the fill's mean and variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlfa.learning.kinds import Candidates, ColumnKind, marginals
from nlfa.model.likelihoods import Outputs, Real, warp
from nlfa.model.packed import Floats

SPREADS = np.append(1e-7, np.geomspace(0.01, 1.5, 15))  # the whole column's is 1
FAR = 1e3
INSIDE = 0.03  # standard deviations by which a mean must lie inside a bound, to have any spread


@dataclass(frozen=True)
class Shape:
    column: Real

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats]:
        """Some centres, and the record's mean and standard deviation as (spreads, centres)."""
        centres = np.unique(np.r_[-FAR, np.linspace(-6, 6, 121), FAR, self.column.values])
        grid, spreads = np.meshgrid(centres, SPREADS)
        means, variances = self.column.moments(grid, Outputs(grid, 0 * grid, spreads**2))
        return centres, means + 1e-12 * grid, np.sqrt(variances)

    def hidden(self, x: Floats) -> Floats:
        return warp.interpolated(x, self.column.knots, self.column.values)

    def located(self, mean: Floats, std: Floats) -> tuple[Floats, Floats]:
        """The centre and the spread."""
        grid, means, stds = self._table
        mean = np.clip(mean, means[0, 0] + INSIDE * std, means[0, -1] - INSIDE * std)
        centres = np.array([np.interp(mean, row, grid) for row in means])
        reached = np.array([np.interp(mean, *rows) for rows in zip(means, stds, strict=True)])
        reached = np.log(np.maximum.accumulate(reached) + 1e-12)

        # Between the two spreads whose standard deviations enclose the one that is wanted
        cells, wanted = np.arange(len(mean)), np.log(std + 1e-12)
        k = np.clip((reached < wanted).sum(0), 1, len(SPREADS) - 1)
        below, above = reached[k - 1, cells], reached[k, cells]
        along = np.clip((wanted - below) / np.maximum(above - below, 1e-9), 0, 1)
        spread = SPREADS[k - 1] ** (1 - along) * SPREADS[k] ** along
        if self.column.stepped:  # steps alone give a variance, and would leave none for the spread
            spread = np.maximum(spread, np.minimum(self.hidden(mean + std) - self.hidden(mean - std), 2) / 4)
        along = (spread - SPREADS[k - 1]) / (SPREADS[k] - SPREADS[k - 1])
        centre = centres[k - 1, cells] + np.minimum(along, 1) * (centres[k, cells] - centres[k - 1, cells])
        return centre, spread

    def residuals(self, x: Floats, mean: Floats, std: Floats) -> Floats:
        """(2, cells): the ends of the interval of each y, in spreads from its centre."""
        centre, spread = self.located(mean, std)
        return (self.column.cuts(x) - centre) / spread


def shapes_of(z: Floats, kinds: Sequence[ColumnKind], candidates: Candidates) -> dict[int, Shape]:
    """Of each column of numbers or ranks that is not Gaussian."""
    alone = marginals(z, kinds) if candidates.counts else candidates.warped(0)
    return {int(each.columns[0]): Shape(each) for each in alone if isinstance(each, Real)}
