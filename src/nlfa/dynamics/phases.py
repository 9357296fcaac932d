"""Finds where in their cycles some rows without stamps lie."""

import numpy as np

from nlfa.dynamics.guesses import hidden_values
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.series import LEAD, Series, interpolated
from nlfa.model.packed import Floats

CLEAR_GAIN = 10.0  # nats by which another phase must beat that of the first training row
MOST_SHIFTS = 4096


def aligned(model: DynamicModel, series: Series) -> Floats:
    """The times, with each stretch moved to where a model without factors finds its innovations smallest."""
    if not len(model.cycles.periods):
        return series.times
    block, turns = model.blocks[0], 2j * np.pi * model.cycles.frequencies
    longest = model.cycles.periods.max()
    shifts = np.arange(0, longest, np.ceil(longest / MOST_SHIFTS))
    y, steady = hidden_values(series.z, model.likelihoods)[0], np.eye(1, len(block.cycles))
    errors = np.zeros(y.shape)
    errors[series.rows] = block.innovations(series, interpolated(y), np.repeat(steady, len(y), 0))
    errors[np.isnan(y) | (series.ages[:, None] < 2 * LEAD)] = 0

    # The cost falls by the sum over t of error(t) covariance^-1 (waves(t + shift) C)'
    amplitudes = np.linalg.solve(block.covariance, (block.cycles[1::2] - 1j * block.cycles[2::2]).T)
    terms = errors @ amplitudes * np.exp(turns * series.times[:, None])
    times, rotations = series.times.copy(), np.exp(turns * shifts[:, None])
    for stretch in series.stretches:
        gains = (rotations @ terms[stretch].sum(0)).real
        if gains.max() > gains[0] + CLEAR_GAIN:
            times[stretch] += shifts[gains.argmax()]
    return times
