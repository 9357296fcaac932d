"""Second opinions on the members' predictions, from the training rows themselves."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.imputation import neighbours, regression
from nlfa.imputation.neighbours import Examples
from nlfa.imputation.regression import ColumnRegression
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices

REGRESSION, NEIGHBOURS = 1, 2  # among the views; the first is that of the members
LEEWAY = 4.0  # of the members' standard deviations: where they are sure, as in an exact sum, they prevail
TRUSTED = 0.9, 1.5  # of remoteness: between these, second opinions fade out, since they rest on fills
LEAST_CELLS = 8  # a column with fewer observed cells gets no second opinion


@dataclass(frozen=True)
class Refiner:
    examples: Examples
    regressions: dict[int, ColumnRegression]
    voting: np.ndarray  # (columns,): whether the neighbours are asked
    leeway: float = LEEWAY
    width: float = neighbours.WIDTH

    @classmethod
    def pilot(cls, engine: Engine, examples: Examples, groups: Indices, wanted: np.ndarray) -> "Refiner":
        """For the `wanted` columns, with regressions that rest on a few rows."""
        wanted = wanted & (examples.seen.sum(0) >= LEAST_CELLS) & (np.ptp(groups) > 0)
        regressions = regression.pilots(engine, examples, groups, np.flatnonzero(wanted))
        return cls(examples, regressions, wanted & (len(groups) <= neighbours.MOST_COLUMNS))

    def refitted(self, engine: Engine, examples: Examples, thorough: np.ndarray) -> "Refiner":
        """On these examples, of which the regressions of the `thorough` columns take many."""
        regressions = regression.refitted(engine, examples, self.regressions, thorough)
        return replace(self, examples=examples, regressions=regressions)

    def distilled(self, engine: Engine, examples: Examples, made_up: Floats) -> "Refiner":
        """With regressions that learn from these examples, but keep only the `made_up` rows."""
        found = engine.map(lambda j: self.regressions[j].distilled(examples, j, made_up), self.regressions)
        regressions = dict(zip(self.regressions, found, strict=True))
        kept = made_up if regressions else made_up[:0]
        return Refiner(Examples(kept, np.ones(kept.shape)), regressions, self.voting & False, self.leeway)

    def only(self, regressed: np.ndarray, voting: np.ndarray | bool) -> "Refiner":
        """With each view in only these columns."""
        regressions = {j: one for j, one in self.regressions.items() if regressed[j]}
        return replace(self, regressions=regressions, voting=self.voting & voting)

    def views(
        self, values: Floats, asked: np.ndarray, mean: Floats, variance: Floats, remoteness: Floats
    ) -> tuple[Floats, Floats]:
        """Three means and variances for the holes `asked` of `values`, given the members'.

        A view that is not available repeats the members'.
        """
        means, variances = np.array([mean] * 3), np.array([variance] * 3)
        filled = np.where(np.isnan(values), mean, values)
        for j, one in self.regressions.items():
            if asked[:, j].any():
                means[REGRESSION, asked[:, j], j] = one.predict(self.examples, filled[asked[:, j]])
        rows = np.flatnonzero(asked[:, self.voting].any(1))
        if len(rows):
            cells = np.ix_(rows, self.voting)
            means[NEIGHBOURS][cells], variances[NEIGHBOURS][cells] = self.examples.vote(
                values[rows], self.voting, self.width
            )
        leeway = self.leeway * np.sqrt(variance)
        variances[NEIGHBOURS] = np.clip(
            variances[NEIGHBOURS], variance / self.leeway**2, leeway**2
        )  # they may all agree
        trust = np.interp(remoteness, TRUSTED, [1, 0])
        return mean + trust * np.clip(means - mean, -leeway, leeway), variance + trust * (
            variances - variance
        )
