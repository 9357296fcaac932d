"""What several models of one series say together, in standardised columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.pooling import Pool
from nlfa.dynamics.series import Series, run_lengths
from nlfa.dynamics.simulation import simulated, unrest
from nlfa.dynamics.smoother import Smoother
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats

# Of paths in a forecast, whose spread is then right to 10% or 3%. Pairs times steps times columns keeps to
# the last number if it can, since a path remembers its own past.
FEWEST_PAIRS, MOST_PAIRS, PATH_CELLS = 50, 500, 500_000


@dataclass(frozen=True)
class Filling:
    """Only the entries at holes mean anything. Arrays are (T, D)."""

    mean: Floats
    std: Floats
    smoothers: list[Smoother]
    holes: list[tuple[Floats, Floats]]  # each smoother's mean and variance
    shares: Floats  # of the draws that come from each

    def deviates(self, count: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Whole paths, each from one member, in that member's standard deviations from its mean."""
        for k in rng.choice(len(self.shares), count, p=self.shares):
            mean, variance = self.holes[k]
            yield (self.smoothers[k].draw(rng) - mean) / np.sqrt(variance)


@dataclass(frozen=True)
class Ensemble:
    members: tuple[DynamicModel, ...]  # the last has the factors, if any has
    gaps: Pool
    forecasts: Pool | None

    def filling(self, engine: Engine, series: Series) -> Filling:
        smoothers = [Smoother(engine, self.members[k], series).settled() for k in self.gaps.counted]
        holes = [smoother.holes() for smoother in smoothers]
        means, variances = np.swapaxes(holes, 0, 1)
        mean, std = self.gaps.pooled(means, variances, run_lengths(np.isnan(series.z)))
        return Filling(mean, std, smoothers, holes, self.gaps.weights[self.gaps.counted].mean(1))

    def factors(self, engine: Engine, series: Series) -> tuple[Floats, Floats]:
        """Their (T, Q) means and (T, Q, Q) covariances."""
        smoother, Q = Smoother(engine, self.members[-1], series).settled(), self.members[-1].Q
        return smoother.path[:, :Q], smoother.precision.leading_covariances(Q)

    def forecast(self, engine: Engine, series: Series, future: Floats) -> tuple[Floats, Floats]:
        """The (steps, D) mean and standard deviation after the last row. They are the same at each call.

        `future` holds the (steps, U) covariates.
        """
        assert self.forecasts
        steps = len(future)
        pairs = int(np.clip(PATH_CELLS // (steps * series.z.shape[1]), FEWEST_PAIRS, MOST_PAIRS))
        found = [
            simulated(
                engine,
                self.members[k],
                series,
                series.ends[-1:],
                steps,
                pairs,
                np.random.default_rng(0),
                future[None],
            )
            for k in self.forecasts.counted
        ]
        means, variances = np.swapaxes(found, 0, 1)[:, :, 0]
        variances *= unrest(self.members[0], series, series.ends[-1:])
        return self.forecasts.pooled(means, variances, np.arange(1, 1 + steps)[:, None])
