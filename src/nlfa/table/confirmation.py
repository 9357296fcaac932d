"""A linear model's tests, from the moments that its fit kept. Each is worked out when first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlfa.model.packed import Floats
from nlfa.psychometrics import indices
from nlfa.psychometrics.discrepancy import Discrepancy, Solution
from nlfa.psychometrics.invariance import Invariance
from nlfa.psychometrics.patterns import oblique_factors
from nlfa.psychometrics.structures import Parameter, Structure, pattern_parameters
from nlfa.table.observed import Observed

NUDGE = 0.02  # a loading starts at least so far from 0, where a factor would have no slope to follow


@dataclass(frozen=True)
class Confirmation:
    """Arrays are by the tested columns. A test starts from the model, and moves it to its own best fit."""

    observed: Observed
    pattern: np.ndarray | None  # (factors, columns)
    loadings: Floats  # (columns, factors): the model's, standardised
    correlation: Floats
    effective_rows: float

    @cached_property
    def _start(self) -> Floats:
        nudges = np.random.default_rng(0).uniform(NUDGE, 2 * NUDGE, self.loadings.shape)
        start = np.where(np.abs(self.loadings) < NUDGE, np.copysign(nudges, self.loadings), self.loadings)
        return start if self.pattern is None else start * self.pattern.T

    @cached_property
    def solution(self) -> Solution:
        moments, K = self.observed.pooled, len(self.correlation)
        share = min(self.effective_rows / moments.rows[0], 1)  # rows in time tell less than their number
        moments = replace(moments, counts=share * moments.counts, rows=share * moments.rows)
        if self.pattern is None:
            parameters = pattern_parameters(np.ones(self.loadings.T.shape, bool), np.zeros(K, bool))
        else:
            parameters = pattern_parameters(self.pattern, oblique_factors(self.pattern))
        start = Structure.of(self._start, self.correlation, moments.means, moments.stds**2)
        return Discrepancy(moments).least(start, parameters)

    @cached_property
    def fit_indices(self) -> dict[str, float]:
        found = indices.fit_indices(self.solution, indices.independence(self.solution.discrepancy))
        return found | {"n_rows": float(self.solution.discrepancy.moments.rows[0])}

    @cached_property
    def standardised(self) -> tuple[Floats, Floats]:
        """The test's own loadings, and their standard errors."""
        return indices.standardised_loadings(self.solution)

    @cached_property
    def modifications(self) -> list[tuple[Parameter, float, float]]:
        return indices.modifications(self.solution)

    @cached_property
    def invariance(self) -> Invariance:
        assert self.observed.by_group and self.pattern is not None
        return Invariance.of(self.observed.by_group, self.pattern, self._start, self.correlation)
