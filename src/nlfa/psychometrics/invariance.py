"""Whether groups answer alike: a ladder of ever stricter structures, and the columns that break it.

    configural   each group has its own loadings and intercepts, in the same pattern
    metric       the loadings are equal, and the factors' spreads may differ
    scalar       the intercepts are equal too, and the factors' means may differ
    partial      as scalar, but the flagged columns have their own loadings and intercepts

The first group's factors have means of 0 and variances of 1. A yes or no shows no scale, so its noise is
taken as equal in all groups.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nlfa.model.packed import Floats
from nlfa.psychometrics import indices
from nlfa.psychometrics.discrepancy import Discrepancy, Solution
from nlfa.psychometrics.moments import Moments
from nlfa.psychometrics.patterns import oblique_factors
from nlfa.psychometrics.structures import CENTRE, LOADING, SPREAD, Parameter, Structure, pattern_parameters

LEVEL = 0.05  # of each step of the ladder, and of all the columns' tests together
LEAST_BIAS = 0.1  # of a column's standard deviation; very many rows would else flag every column
FEWEST_ANCHORS = 2  # of a factor's columns stay equal; with fewer, nothing tells bias from a true difference


class Bias(NamedTuple):
    """Of one column, in its standard deviations, in the group that differs most from the first."""

    group: int
    shift: float  # at the first group's mean of the factors
    shift_std_error: float
    slope: float  # of its loading
    slope_std_error: float
    chi_square: float  # of all its differences together
    df: int
    p_value: float


@dataclass(frozen=True)
class Invariance:
    ladder: dict[str, dict[str, float]]
    biases: list[Bias]
    flagged: np.ndarray
    factors: (
        Floats  # (4, groups, K): their means, those means' errors, their spreads and those spreads' errors
    )
    settled: bool

    @classmethod
    def of(cls, moments: Moments, pattern: np.ndarray, loadings: Floats, correlation: Floats) -> "Invariance":
        """From the model's standardised loadings and its factors' correlations."""
        discrepancy, D, binary = Discrepancy(moments), pattern.shape[1], moments.n_cuts == 1
        means = np.tile(np.average(moments.means, axis=0, weights=moments.rows), (len(moments.rows), 1))
        start = replace(Structure.of(loadings, correlation, means, moments.stds**2), unscaled=binary)
        configural, metric, scalar = _rungs(pattern, binary, len(means))
        found = {
            "configural": discrepancy.least(start, configural),
            "metric": discrepancy.least(start, metric),
        }
        found["scalar"] = partial = discrepancy.least(start, scalar)
        flagged = np.zeros(D, bool)
        while True:  # the worst column distorts the others' tests, so they are freed one at a time
            biases = [_bias(partial, pattern, j) for j in range(D)]
            spare = ~pattern[(pattern & ~flagged).sum(1) <= FEWEST_ANCHORS].any(0) & ~flagged
            suspects = [j for j in np.flatnonzero(spare) if _is_clear(biases[j], D)]
            if not suspects:
                break
            worst = max(suspects, key=lambda j: (biases[j].chi_square - biases[j].df) / biases[j].df ** 0.5)
            flagged[worst], own = True, _differences(pattern, int(worst), len(means))
            found["partial"] = partial = discrepancy.least(partial.point, [*partial.parameters, *own])

        baseline, ladder = indices.independence(discrepancy), {}
        for name, solution in found.items():
            ladder[name] = indices.fit_indices(solution, baseline)
            # With its loadings freed too, the partial structure is no special case of the metric one.
            if freer := {"metric": "configural", "scalar": "metric", "partial": "configural"}.get(name):
                gain, df = solution.against(found[freer])
                ladder[name] |= {
                    "delta_chi_square": gain, "delta_df": df, "delta_p_value": indices.p_value(gain, df),
                    "delta_cfi": ladder[name]["cfi"] - ladder[freer]["cfi"],
                }  # fmt: skip
        return cls(ladder, biases, flagged, _factors(partial), all(each.settled for each in found.values()))


def _rungs(pattern: np.ndarray, binary: np.ndarray, G: int) -> tuple[list[Parameter], ...]:
    (K, D), everyone, oblique = pattern.shape, tuple(range(G)), oblique_factors(pattern)
    own = [each for g in everyone for each in pattern_parameters(pattern, oblique, g)]

    def tied(*arrays: int) -> list[Parameter]:
        equal = [each.array in arrays or (each.variance and binary[each.first]) for each in own]
        shared = (
            each._replace(groups=everyone) if same else each for each, same in zip(own, equal, strict=True)
        )
        return list(dict.fromkeys(shared))

    spreads = [Parameter(SPREAD, D + k, D + k, (g,)) for g in everyone[1:] for k in range(K)]
    means = [Parameter(CENTRE, D + k, 0, (g,)) for g in everyone[1:] for k in range(K)]
    return tied(), tied(LOADING) + spreads, tied(LOADING, CENTRE) + spreads + means


def _differences(pattern: np.ndarray, j: int, G: int) -> list[Parameter]:
    """For each later group, from the first: of a column's intercept, and then of its loadings."""
    own = [(CENTRE, j, 0), *((LOADING, j, k) for k in np.flatnonzero(pattern[:, j]).tolist())]
    return [Parameter(*entry, (g,)) for g in range(1, G) for entry in own]


def _bias(solution: Solution, pattern: np.ndarray, j: int) -> Bias:
    """What its differences are, or would be if it were freed too."""
    point, G = solution.point, len(solution.point.loadings)
    own = _differences(pattern, j, G)
    if own[0] in solution.parameters:
        sizes: Floats = point.values(own) - point.values([each._replace(groups=(0,)) for each in own])
        errors = solution.parameter_errors[[solution.parameters.index(each) for each in own]]
    else:
        sizes, errors = indices.freed(solution, own)
    covariance = errors @ errors.T
    df = int(np.linalg.matrix_rank(covariance, rtol=1e-9, hermitian=True))
    chi_square = float(sizes @ np.linalg.pinv(covariance, rtol=1e-9, hermitian=True) @ sizes)
    unit = np.sqrt(point.unstandardised()[1][0, j, j])
    sizes, errors = np.reshape([sizes, np.sqrt(covariance.diagonal())], (2, G - 1, -1)) / unit
    g = int((sizes**2).sum(1).argmax())
    k = 1 + np.abs(sizes[g, 1:]).argmax()
    slope = sizes[g, k] * np.sign(point.loadings[0, j, own[k].second])  # positive if it is steeper there
    p_value = indices.p_value(chi_square, df)
    return Bias(1 + g, sizes[g, 0], errors[g, 0], slope, errors[g, k], chi_square, df, p_value)


def _is_clear(bias: Bias, n_columns: int) -> bool:
    return bias.p_value < LEVEL / n_columns and max(abs(bias.shift), abs(bias.slope)) >= LEAST_BIAS


def _factors(solution: Solution) -> Floats:
    point, D = solution.point, len(solution.point.unscaled)
    result: Floats = np.zeros((4, *point.centres[:, D:].shape))
    variances = point.spread.diagonal(0, 1, 2)[:, D:]
    result[0], result[2] = point.centres[:, D:], np.sqrt(np.where(variances > 0, variances, np.nan))
    for each, errors in zip(solution.parameters, solution.parameter_errors, strict=True):
        if each.first >= D and (each.variance or each.array == CENTRE):
            result[3 if each.variance else 1, each.groups[0], each.first - D] = np.linalg.norm(errors)
    result[3] /= 2 * result[2]
    return result
