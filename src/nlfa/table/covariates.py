"""The covariates' own distribution, from which `sample` draws those that it is not given.

It holds no row: only some quantiles of each, and the covariance C of the levels' indicators and the numbers'
normal scores. The covariates are drawn in turn, the categories first, from their regression on those before:

    E[own | before] = before C_bb^-1 C_bo        Var = C_oo - C_ob C_bb^-1 C_bo

For a category that mean gives the chance of each level. A number's score is mapped to its quantile.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from nlfa.inference.cells import drawn_choices
from nlfa.inference.rows import shared_quantiles
from nlfa.model.packed import Floats
from nlfa.table.schema import Schema


@dataclass(frozen=True)
class Covariates:
    quantiles: Floats  # (any, U), increasing
    covariance: Floats  # C

    @classmethod
    def of(cls, schema: Schema, known: Floats) -> "Covariates | None":
        """From standardised rows without holes. None if there are no covariates."""
        if not schema.U:
            return None
        scores = ndtri((rankdata(known, axis=0) - 0.5) / len(known))
        scores = np.where(schema.is_number[schema.model_owners[schema.D :]], scores, known)
        return cls(shared_quantiles(known), np.atleast_2d(np.cov(scores, rowvar=False, bias=True)))

    def draw(self, schema: Schema, given: Floats, rng: np.random.Generator) -> Floats:
        """`given` with its holes drawn, each given the row's other covariates. It is (rows, U)."""
        owners, known = schema.model_owners[schema.D :], given.copy()
        scores, before = np.zeros(known.shape), np.zeros(schema.U, bool)
        holed = {j: np.isnan(known[:, owners == j]).any() for j in owners.tolist()}
        for j in sorted(holed, key=lambda j: (holed[j], schema.is_number[j])):
            own, C = np.flatnonzero(owners == j), self.covariance
            slopes = np.linalg.pinv(C[before][:, before], 1e-8) @ C[before][:, own]
            mean, holes = scores[:, before] @ slopes, np.isnan(known[:, own])
            if schema.is_number[j]:
                score = rng.normal(mean, np.sqrt(np.abs(C[own, own] - C[own][:, before] @ slopes)))
                drawn, shown = _numbers(
                    self.quantiles[:, own[0]], score / np.sqrt(C[own, own] + 1e-300), known[:, own]
                )
                scores[:, own] = np.where(holes, score, shown)
            else:
                levels, chances = _levels(schema, j, own, mean)
                drawn = levels[drawn_choices(chances, rng)]
                scores[:, own] = np.where(holes, drawn, known[:, own])
            known[:, own], before[own] = np.where(holes, drawn, known[:, own]), True
        return known


def _numbers(quantiles: Floats, scores: Floats, given: Floats) -> tuple[Floats, Floats]:
    """The numbers that have these standard normal scores, and the scores of the `given` numbers."""
    n, (values, steps) = len(quantiles), np.unique(quantiles, return_inverse=True)
    shares, places = (np.arange(n) + 0.5) / n, ndtr(scores)
    if 2 * len(values) < n:  # a column of few values has none between them
        places = shares[np.minimum(places * n, n - 1).astype(int)]
    middles = np.bincount(steps, shares) / np.bincount(steps)
    return np.interp(places, shares, quantiles), ndtri(np.interp(given, values, middles))


def _levels(schema: Schema, j: int, own: np.ndarray, mean: Floats) -> tuple[Floats, Floats]:
    """The standardised inputs of each level of column j, and the chances that give them this mean."""
    codes = np.full((len(schema.columns[j].levels), len(schema.columns)), np.nan)
    codes[:, j], usual = np.arange(len(codes)), np.array(schema.columns[j].counts, float)
    levels, usual = np.nan_to_num(schema.standardise(codes)[:, schema.D + own]), usual / usual.sum()
    lifts = mean @ np.linalg.pinv(levels.T * usual @ levels, 1e-8) @ levels.T
    chances = usual * np.maximum(1 + lifts, 1e-9)
    return levels, chances / chances.sum(1, keepdims=True)
