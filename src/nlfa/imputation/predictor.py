"""The fitted imputer for standardised rows."""

from dataclasses import dataclass

import numpy as np

from nlfa.imputation.calibration import Calibration
from nlfa.imputation.refinement import Refiner
from nlfa.inference.cells import MIXED_STARTS, CellPrediction, pooled
from nlfa.inference.rows import Inverter
from nlfa.learning.streaming import RunningStatistics
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class PooledPrediction:
    """Only the entries at holes mean anything."""

    holes: np.ndarray  # (rows, columns)
    mean: Floats
    std: Floats
    by_member: list[CellPrediction]
    pooled_mean: Floats  # of the members alone
    pooled_variance: Floats

    def deviates(self, member: int, weights: Floats, rng: np.random.Generator) -> Floats:
        """One member's joint draw of each row, in standard deviations of the ensemble from its mean."""
        return (self.by_member[member].draw(weights, rng) - self.pooled_mean) / np.sqrt(
            self.pooled_variance + 1e-300
        )


@dataclass(frozen=True)
class Predictor:
    members: tuple[Inverter, ...]
    weights: Floats  # (members,)
    refiner: Refiner
    blend: Floats  # (3, columns): the weights of the members, the regression and the neighbours
    calibration: Calibration
    memories: tuple[RunningStatistics, ...] = ()  # of the members; none in a file that was saved without

    def predict(self, engine: Engine, z: Floats) -> PooledPrediction:
        by_member = [CellPrediction.of(engine, member, z, MIXED_STARTS) for member in self.members]
        together = pooled_members(self.weights, by_member)
        mean, variance = pooled(self.blend[:, None], *self.refiner.views(z, np.isnan(z), *together))
        std, blank = self.calibration.std(mean, variance), by_member[0].blank
        mean[blank], std[blank] = 0, 1
        return PooledPrediction(np.isnan(z), mean, std, by_member, *together)


def pooled_members(weights: Floats, predictions: list[CellPrediction]) -> tuple[Floats, Floats]:
    means = np.array([prediction.mean for prediction in predictions])
    return pooled(
        weights[:, None, None], means, np.array([prediction.variance for prediction in predictions])
    )
