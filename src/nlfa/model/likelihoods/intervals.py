"""Sites of cells that say only that y lies between two cuts: p(x | y) = [low < y <= high]."""

import numpy as np
from scipy.special import log_ndtr

from nlfa.kernels import intervals
from nlfa.kernels.simd.lanes import LANES
from nlfa.model.likelihoods.base import Outputs, Sites
from nlfa.model.packed import Floats, Indices

FAR = 1e4  # stands in for an infinite cut


def listed(places: Indices, *fields: Floats) -> tuple[Indices, Floats]:
    """These places and the fields there, as `nlfa.kernels.sites` takes them."""
    places = np.concatenate([places, places[-1:].repeat(-len(places) % LANES)])
    return places, np.array([field.take(places) for field in fields])


def interval_sites(low: Floats, high: Floats, outputs: Outputs) -> tuple[Sites, Floats]:
    """Also returns how fast each cell's log probability rises with the log of its interval's width."""
    cells = listed(np.arange(low.size), np.maximum(low, -FAR), np.minimum(high, FAR), np.zeros(low.size))
    found, beliefs = np.empty((5, low.size)), np.array(outputs, float).reshape(3, low.size)
    intervals.interval_sites(*cells, np.ascontiguousarray(beliefs), found, np.empty((5, LANES)))
    *sites, by_width = found.reshape(5, *low.shape)
    return Sites(*sites), by_width


def density(t: Floats) -> Floats:
    """Of the standard normal."""
    return np.exp(-0.5 * t**2) / np.sqrt(2 * np.pi)


def mean_below(cut: Floats) -> Floats:
    """E[y | y < cut] for a standard normal y."""
    return -np.exp(-0.5 * cut**2 - log_ndtr(cut)) / np.sqrt(2 * np.pi)
