"""Tables whose number of factors is known."""

import numpy as np
from scipy.stats import ortho_group
from sklearn.datasets import make_s_curve, make_swiss_roll

from benchmarks.problems import mixture


def _turned(sheet, seed):
    """A curled sheet, rotated into six columns, with noise of 3% of its spread."""
    rng = np.random.default_rng(seed)
    values = sheet @ ortho_group.rvs(6, random_state=rng)[:3]
    return values + 0.03 * values.std(0).mean() * rng.normal(size=values.shape)


def _linear(seed, rows, factors, columns, noise):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, columns)) / np.sqrt(max(factors, 1))
    return signal + noise * rng.normal(size=(rows, columns))


def tables(seed):
    """Yields (name, table, true number of factors)."""
    for k, noise in zip(range(1, 7), (0.1, 0.4, 0.2, 0.1, 0.3, 0.2), strict=True):
        yield f"{k} sources, noise {noise}", mixture(seed + k, 1000, k, 20, 20, noise, gaussian=True)[0], k
    yield "3 sources, 300 x 10", mixture(seed, 300, 3, 10, 10, 0.1, gaussian=True)[0], 3
    yield "2 sources, 60 x 500", mixture(seed, 60, 2, 10, 500, 0.2, gaussian=True)[0], 2
    yield "linear, 4 factors", _linear(seed, 500, 4, 15, 0.3), 4
    yield "swiss roll", _turned(make_swiss_roll(1000, random_state=seed)[0], seed), 2
    yield "S-curve", _turned(make_s_curve(1000, random_state=seed)[0], seed), 2
    yield "pure noise", _linear(seed, 500, 0, 10, 1.0), 0
