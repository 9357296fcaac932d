"""Sites of cells that say only that y lies between two cuts: p(x | y) = [low < y <= high]."""

import numpy as np
from scipy.special import log_ndtr

from nlfa.kernels import intervals
from nlfa.model.likelihoods.base import Outputs, Sites
from nlfa.model.packed import Floats, padded

FAR = 1e4  # stands in for an infinite cut
LEAST_WEIGHT = 1e-4  # a cell that is certain to lie inside says nothing, and would have no target


def interval_sites(low: Floats, high: Floats, outputs: Outputs) -> tuple[Sites, Floats]:
    """Also returns how fast each cell's log probability rises with the log of its interval's width."""
    cells = np.ones((5, padded(low.size)))
    for row, part in zip(cells, (np.maximum(low, -FAR), np.minimum(high, FAR), *outputs), strict=True):
        row[: low.size] = part.ravel()
    results = np.empty_like(cells)
    intervals.interval_costs(cells, results)
    cost, by_mean, by_variance, by_noise, by_width = results[:, : low.size].reshape(5, *low.shape)
    weight = np.maximum(by_variance, LEAST_WEIGHT)
    target = outputs.mean - np.sqrt(outputs.noise) * by_mean / weight
    return Sites(target, weight, outputs.noise * np.maximum(weight - by_noise, 0), cost), by_width


def mean_below(cut: Floats) -> Floats:
    """E[y | y < cut] for a standard normal y."""
    return -np.exp(-0.5 * cut**2 - log_ndtr(cut)) / np.sqrt(2 * np.pi)
