"""The fitted imputer for standardised rows."""

from dataclasses import dataclass

import numpy as np

from nlfa.imputation import ensemble
from nlfa.imputation.calibration import Calibration
from nlfa.imputation.ensemble import MemberPrediction
from nlfa.imputation.refinement import Refiner
from nlfa.inference.rows import Inverter
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class CellPrediction:
    """Only the entries at holes mean anything."""

    mean: Floats  # (rows, columns)
    std: Floats
    opinions: list[MemberPrediction]
    pooled_mean: Floats  # of the members alone
    pooled_variance: Floats

    def deviates(self, member: int, weights: Floats, rng: np.random.Generator) -> Floats:
        """One member's joint draw of each row, in standard deviations of the ensemble from its mean."""
        return (self.opinions[member].draw(weights, rng) - self.pooled_mean) / np.sqrt(self.pooled_variance)


@dataclass(frozen=True)
class Predictor:
    members: tuple[Inverter, ...]
    weights: Floats  # (members,)
    refiner: Refiner
    blend: Floats  # (3, columns): the weights of the members, the regression and the neighbours
    calibration: Calibration

    def check(self) -> None:
        n = self.blend.shape[1]
        widths = {self.refiner.examples.values.shape[1], *(member.net.D for member in self.members)}
        if (
            widths != {n}
            or self.weights.shape != (len(self.members),)
            or self.calibration.widths.shape != (n,)
        ):
            raise ValueError("the imputer's members do not fit together")

    def forecast(self, engine: Engine, values: Floats) -> CellPrediction:
        opinions = [MemberPrediction.of(engine, member, values) for member in self.members]
        pooled = ensemble.pooled(
            self.weights[:, None, None],
            np.array([o.mean for o in opinions]),
            np.array([o.variance for o in opinions]),
        )
        views = self.refiner.views(values, np.isnan(values), *pooled)
        mean, variance = ensemble.pooled(self.blend[:, None], *views)
        std, blank = self.calibration.std(variance), opinions[0].blank
        mean[blank], std[blank] = 0, 1
        return CellPrediction(mean, std, opinions, *pooled)
