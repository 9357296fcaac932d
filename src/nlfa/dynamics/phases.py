"""Finds where in their cycles some rows without stamps lie."""

import numpy as np
from scipy.special import softmax

from nlfa.dynamics.guesses import hidden_values
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.series import LEAD, Series, interpolated
from nlfa.model.packed import Floats

FEWEST_SHIFTS, MOST_SHIFTS = 512, 4096
VAGUE = 0.1  # of a cycle's variance; with more doubt about its waves, the rows do not show their place
TURNS = 2  # a cycle that so many turns leave vague is too faint to matter


def aligned(model: DynamicModel, series: Series) -> tuple[Floats, bool]:
    """The times, with each stretch moved to where a model without factors finds it likeliest.

    Also says whether that place is clear in all. With the innovations e that leave out the waves w,

        cost(shift) = sum over t of (e(t) - w(t + shift) C) covariance^-1 (e(t) - w(t + shift) C)' / 2

    Half of the prior is on the place of the first training row.
    """
    if not len(model.cycles.periods):
        return series.times, True
    block, turns, longest = model.blocks[0], 2j * np.pi * model.cycles.frequencies, model.cycles.periods.max()
    shifts = np.arange(0, max(longest, FEWEST_SHIFTS), np.ceil(longest / MOST_SHIFTS))
    y, steady = hidden_values(series.z, model.likelihoods)[0], np.eye(1, len(block.cycles))
    errors = np.zeros(y.shape)
    errors[series.rows] = block.innovations(series, interpolated(y), np.repeat(steady, len(y), 0))
    counted = ~np.isnan(y).all(1) & (series.ages >= 2 * LEAD)
    errors[np.isnan(y) | ~counted[:, None]] = 0

    # Each frequency comes with both signs, so that w C = sum of exp(turns t) amplitudes.
    half, turns = (block.cycles[1::2] - 1j * block.cycles[2::2]) / 2, np.append(turns, -turns)
    amplitudes = np.vstack([half, half.conj()])
    weighted = np.linalg.solve(block.covariance, amplitudes.T)
    overlaps, waves = amplitudes @ weighted, counted[:, None] * np.exp(turns * series.times[:, None])
    times, rotations, clear = series.times.copy(), np.exp(turns * shifts[:, None]), True
    powers = (amplitudes.conj() * weighted.T).sum(1).real
    for stretch in series.stretches:
        own = waves[stretch]
        squares = (rotations @ (overlaps * (own.T @ own)) * rotations).sum(1)
        gains = (rotations @ (errors[stretch] @ weighted * own).sum(0) - squares / 2).real
        gains[0] += np.log(len(shifts))
        times[stretch] += shifts[gains.argmax()]
        misses = softmax(gains) @ np.abs(rotations - rotations[gains.argmax()]) ** 2
        clear &= bool(misses @ powers < VAGUE * powers.sum() or counted[stretch].sum() > TURNS * longest)
    return times, clear
