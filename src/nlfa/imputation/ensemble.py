"""The imputer's `Model`: a few networks, and second opinions on what they predict."""

from dataclasses import dataclass

import numpy as np

from nlfa.imputation.refinement import Refiner
from nlfa.inference.cells import pooled
from nlfa.inference.interface import Prediction, Rows
from nlfa.learning.streaming import RunningStatistics
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.prediction.networks import Networks


@dataclass(frozen=True)
class Ensemble(Networks):
    refiner: Refiner
    blend: Floats  # (3, columns): the weights of the members, the regression and the neighbours
    memories: tuple[RunningStatistics, ...] = ()  # of the members; none in a file that was saved without

    def predict(self, engine: Engine, rows: Rows) -> Prediction:
        found = super().predict(engine, rows)
        mean, variance = pooled(
            self.blend[:, None], *self.refiner.views(rows.z, np.isnan(rows.z), *found[:3])
        )
        return found._replace(mean=mean, variance=variance)
