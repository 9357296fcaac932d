"""Calibrates the probabilities of a category's levels, and draws from them."""

import numpy as np
from scipy.special import log_ndtr, ndtr

from nlfa.model.packed import Floats, Indices
from nlfa.table.columns import Column, both_ways

SHARPNESSES = np.geomspace(0.25, 4, 17)


def best_sharpness(column: Column, indicators: Floats, truth: Indices) -> float:
    """The most probable one given held-out cells, under a log-normal prior around 1."""
    rows = np.arange(len(truth))
    fits = [np.log(column.probabilities(indicators, s)[rows, truth]).sum() for s in SHARPNESSES]
    return float(SHARPNESSES[np.argmax(fits - 2 * np.log(SHARPNESSES) ** 2)])


def drawn(column: Column, chances: Floats, deviates: Floats, rng: np.random.Generator) -> Indices:
    """Levels that follow `chances`, and lean the way that the row's drawn indicators do.

    `deviates` are those indicators as standard normal scores. The likeliest level wins if its own is high
    enough; otherwise the rest race with Gumbel variables made from theirs.
    """
    rows, likeliest = np.arange(len(chances)), chances.argmax(1)
    if chances.shape[1] < 2:
        return likeliest
    if column.ranks:  # one deviate stands for the rank, and picks its quantile
        order = np.argsort(column.ranks)
        return order[(chances[:, order].cumsum(1)[:, :-1] < ndtr(deviates)).sum(1)]
    deviates = both_ways(deviates, 0.0)[:, column.slots]
    shared = np.bincount(column.slots)[column.slots] > 1  # levels that share an indicator need their own luck
    deviates[:, shared] = rng.normal(size=(len(rows), shared.sum()))
    race = np.log(chances) - np.log(-log_ndtr(np.minimum(deviates, 8)))
    race[rows, likeliest] = -np.inf
    return np.where(ndtr(-deviates[rows, likeliest]) < chances[rows, likeliest], likeliest, race.argmax(1))
