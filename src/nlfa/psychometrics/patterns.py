"""Patterns of loadings: (factors, columns) arrays that are True where a factor may move a column."""

import numpy as np

from nlfa.psychometrics.structures import generic_point, null_directions, pattern_parameters

SLIGHT = 1e-4  # a parameter's part in a direction that no data could tell


def oblique_factors(pattern: np.ndarray) -> np.ndarray:
    """Which factors may correlate: all but the specific ones, whose columns are a part of another's.

    A general factor could take over any correlation with a specific one, so a bifactor model has none.
    """
    shared, sizes = pattern.astype(int) @ pattern.T, pattern.sum(1)
    return ~((shared == sizes[:, None]) & (sizes > sizes[:, None])).any(1)


def unidentified_factors(pattern: np.ndarray) -> np.ndarray:
    """Those whose loadings could change without any change in the columns' covariances."""
    pattern = pattern[:, pattern.any(0)]
    parameters = pattern_parameters(pattern, oblique_factors(pattern))
    loose = np.linalg.norm(null_directions(generic_point(pattern, parameters), parameters), axis=1) > SLIGHT
    factors = [each.second for each, own in zip(parameters, loose, strict=True) if own and each.loading]
    return np.isin(np.arange(len(pattern)), factors)
