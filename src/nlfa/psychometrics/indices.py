"""The indices by which a structure's fit is reported, its loadings' errors, and the changes that would pay.

excess = max(chi-square - df, 0)             the subscript 0 marks a model of independent columns
CFI    = 1 - excess / max(excess, excess_0)
TLI    = (chi-square_0 / df_0 - chi-square / df) / (chi-square_0 / df_0 - 1)
RMSEA  = sqrt(groups excess / (df rows))     with the 90% interval of a noncentral chi-square
SRMR   = the root mean square of the residual covariances over the columns' spreads, diagonal included
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, chndtr

from nlfa.model.packed import Floats
from nlfa.psychometrics.discrepancy import Discrepancy, Solution
from nlfa.psychometrics.structures import LOADING, SPREAD, Parameter, Structure, pattern_parameters

RMSEA_TAIL = 0.05
REDUNDANT = 1e-7  # the share of a change's effect that the present parameters cannot imitate
TRIED_NUMBERS = 1 << 22  # changes times moments, at a time


def p_value(chi_square: float, df: int) -> float:
    return float(chdtrc(df, chi_square)) if df > 0 else np.nan


def independence(discrepancy: Discrepancy) -> Solution:
    moments, none = discrepancy.moments, np.zeros((0, len(discrepancy.moments.cuts)), bool)
    point = Structure.of(none.T * 1.0, np.eye(0), moments.means, moments.stds**2)
    point = replace(point, spread=moments.covariances * np.eye(none.shape[1]))
    own = [each for g in range(len(moments.rows)) for each in pattern_parameters(none, np.empty(0, bool), g)]
    return Solution(discrepancy, point, tuple(own), discrepancy.value(point), True)


def fit_indices(solution: Solution, baseline: Solution) -> dict[str, float]:
    """Without degrees of freedom nothing is tested, and all but SRMR are NaN."""
    moments, chi_square, df = solution.discrepancy.moments, solution.chi_square, solution.df
    i, j = np.tril_indices(len(moments.cuts))
    left = (moments.covariances - solution.point.implied()[1])[:, i, j] / (
        moments.stds[:, i] * moments.stds[:, j]
    )
    srmr = np.average(
        np.sqrt(np.average(left**2, axis=1, weights=moments.shown[:, i, j])), weights=moments.rows
    )
    cfi = tli = rmsea = low = high = np.nan
    if df > 0:
        excess, ratio = max(chi_square - df, 0), baseline.chi_square / baseline.df
        cfi = 1 - excess / max(excess, baseline.chi_square - baseline.df, 1e-300)
        tli = (ratio - chi_square / df) / (ratio - 1) if ratio > 1 else np.nan
        ends = (_noncentrality(chi_square, df, tail) for tail in (1 - RMSEA_TAIL, RMSEA_TAIL))
        rmsea, low, high = np.sqrt(np.array([excess, *ends]) / (df * moments.rows.mean()))
    return {
        "chi_square": chi_square, "df": df, "p_value": p_value(chi_square, df), "cfi": cfi, "tli": tli,
        "rmsea": rmsea, "rmsea_low": low, "rmsea_high": high, "srmr": float(srmr),
    }  # fmt: skip


def _noncentrality(chi_square: float, df: int, below: float) -> float:
    """At which so much of the distribution lies below the statistic."""
    if 1 - chdtrc(df, chi_square) <= below:
        return 0.0
    return brentq(
        lambda shift: chndtr(chi_square, df, shift) - below, 0, chi_square + 10 * chi_square**0.5 + 20
    )


def standardised_loadings(solution: Solution) -> tuple[Floats, Floats]:
    """Of one group, with their standard errors by the delta method. Each is (D, K).

    d(loading / sd) = (d loading - loading d variance / (2 variance)) / sd
    """
    point, errors = solution.point, solution.parameter_errors
    loadings, variances, D = point.loadings[0], point.implied()[1][0].diagonal(), len(point.unscaled)
    by_variance = (
        point.derivatives(solution.parameters)[:, 0, D + np.cumsum(np.arange(1, D + 1)) - 1].T @ errors
    )
    result = np.zeros(loadings.shape)
    for (array, j, k, _), own in zip(solution.parameters, errors, strict=True):
        if array == LOADING:
            result[j, k] = np.linalg.norm(own - loadings[j, k] * by_variance[j] / (2 * variances[j]))
    return loadings / np.sqrt(variances)[:, None], result / np.sqrt(variances)[:, None]


def freed(solution: Solution, parameters: Sequence[Parameter]) -> tuple[Floats, Floats]:
    """How far these would move in one step if they were free together, and a root of that move's covariance.

    Both are 0 along what the present parameters can imitate.
    """
    slopes = solution.slopes(parameters)
    units = np.maximum(np.linalg.norm(slopes, axis=1), 1e-150)[:, None]
    left = solution.unexplained(slopes / units)
    sizes, axes = np.linalg.eigh(left @ left.T)
    readings = axes * np.where(sizes > REDUNDANT, 1 / np.maximum(sizes, REDUNDANT), 0) @ axes.T @ left / units
    return readings @ solution.discrepancy.residuals(solution.point), solution.errors(readings)


def modifications(solution: Solution) -> list[tuple[Parameter, float, float]]:
    """Each loading and pair of noises that is 0, with its score test and its standardised value if freed.

    The test is the chi-square, on one degree of freedom, that freeing it alone would gain. Largest first.
    """
    point, present = solution.point, set(solution.parameters)
    (_, D, K), stds = point.loadings.shape, np.sqrt(point.implied()[1][0].diagonal())
    noises = np.sqrt(point.spread[0].diagonal())
    units = {Parameter(LOADING, j, k): stds[j] for j in range(D) for k in range(K)}
    units |= {Parameter(SPREAD, i, j): noises[i] * noises[j] for i in range(D) for j in range(i + 1, D)}
    offered, found = [each for each in units if each not in present], []
    residuals = solution.discrepancy.residuals(point)
    for first in range(0, len(offered), step := TRIED_NUMBERS // max(len(residuals), 1000) + 1):
        slopes = solution.slopes(own := offered[first : first + step])
        left = solution.unexplained(slopes)
        sizes, pulls, variances = (left**2).sum(1), left @ residuals, (solution.errors(left) ** 2).sum(1)
        for k in np.flatnonzero(sizes > REDUNDANT * (slopes**2).sum(1)):
            found.append((own[k], pulls[k] ** 2 / variances[k], pulls[k] / sizes[k] / units[own[k]]))
    return sorted(found, key=lambda each: -each[1])
