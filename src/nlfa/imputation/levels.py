"""From the predicted indicators of a category to probabilities of its levels, and to draws."""

import numpy as np
from scipy.special import log_ndtr, ndtr, softmax

from nlfa.imputation.columns import Column
from nlfa.model.packed import Floats, Indices

LEAST_SHARE = 0.05  # of a level's frequency: no prediction makes it less likely than this, before sharpening
SHARPNESSES = np.geomspace(0.25, 4, 17)


def probabilities(column: Column, indicators: Floats, sharpness: float) -> Floats:
    """(rows, levels). An indicator's mean is nearly a probability; `sharpness` scales the evidence in it."""
    counts = np.array(column.counts, float)
    if len(counts) < 2:
        return np.ones((len(indicators), len(counts)))
    usual = np.bincount(column.slots, counts) / counts.sum()
    lift = np.maximum(_both_ways(indicators, 1.0) / usual, LEAST_SHARE)
    return softmax(np.log(counts) + sharpness * np.log(lift)[:, column.slots], axis=1)


def best_sharpness(column: Column, indicators: Floats, truth: Indices) -> float:
    """The most probable one given held-out cells, under a log-normal prior around 1."""
    rows = np.arange(len(truth))
    fits = [np.log(probabilities(column, indicators, s)[rows, truth]).sum() for s in SHARPNESSES]
    return float(SHARPNESSES[np.argmax(fits - 2 * np.log(SHARPNESSES) ** 2)])


def drawn(column: Column, chances: Floats, deviates: Floats, rng: np.random.Generator) -> Indices:
    """Levels that follow `chances`, and lean the way that the row's drawn indicators do.

    `deviates` are those indicators as standard normal scores. The likeliest level wins if its own is high
    enough; otherwise the rest race with Gumbel variables made from theirs.
    """
    rows, likeliest = np.arange(len(chances)), chances.argmax(1)
    if chances.shape[1] < 2:
        return likeliest
    deviates = _both_ways(deviates, 0.0)[:, column.slots]
    shared = np.bincount(column.slots)[column.slots] > 1  # levels that share an indicator need their own luck
    deviates[:, shared] = rng.normal(size=(len(rows), shared.sum()))
    race = np.log(chances) - np.log(-log_ndtr(np.minimum(deviates, 8)))
    race[rows, likeliest] = -np.inf
    return np.where(ndtr(-deviates[rows, likeliest]) < chances[rows, likeliest], likeliest, race.argmax(1))


def _both_ways(values: Floats, total: float) -> Floats:
    """Adds the second level's column where one indicator stands for two levels."""
    return np.hstack([values, total - values]) if values.shape[1] == 1 else values
