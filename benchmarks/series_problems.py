"""The series, their gaps and the scores of the benchmarks in time."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from benchmarks import problems

# The rows in each one's day or year, which only the peers are told
PERIODS = {
    "air_quality": 24, "gas_turbine": 24, "etth1": 24, "etth2": 24, "beijing": 24,
    "jena": 144, "appliances": 144, "ili": 52, "exchange": 0, "fredmd": 0,
}  # fmt: skip
STEPS, ORIGINS = 12, 40


def table(folder, name):
    (path,) = Path(folder).glob(f"*/{name}.csv*")
    return pd.read_csv(path)


def series(folder, name, rows=3000):
    """The first rows, standardised, without stamps and without columns that are constant or half empty."""
    frame = table(folder, name).drop(columns="time", errors="ignore").head(rows).astype(float)
    return problems.standardised(frame.loc[:, (frame.isna().mean() < 0.5) & (frame.std() > 0)].to_numpy())


def hide(truth, seed):
    """5% of single cells; and for each 250 rows, an outage of each column and a blackout of all.

    Returns the series with these holes, and the holes whose value is known.
    """
    rng, (n, width) = np.random.default_rng(seed), truth.shape
    chosen = rng.random((n, width)) < 0.05
    for columns, shortest, longest in [*((j, 6, 48) for j in range(width)), (slice(None), 2, 12)]:
        for first in rng.integers(n, size=max(n // 250, 1)):
            chosen[first : first + rng.integers(shortest, longest + 1), columns] = True
    return np.where(chosen, np.nan, truth), chosen & np.isfinite(truth)


def trials(values):
    """The first four fifths, some pasts that end in the last fifth, and the rows after each."""
    learned = 4 * len(values) // 5
    ends = np.linspace(learned, len(values) - STEPS, ORIGINS).astype(int)
    return values[:learned], [values[:end] for end in ends], values[ends[:, None] + np.arange(STEPS)]


def chaos(seed, rows=1250):
    """Five of the eight states of two Lorenz systems and an oscillator, through a random network, with noise.

    The system is that of Valpola and Karhunen (2002), at a time step of 0.06.
    """
    rng, moments, states = np.random.default_rng(seed), 20 + 0.06 * np.arange(rows), []
    phase = rng.uniform(0, 7)

    def lorenz(_, state, sigma, rho):
        x, y, z = state
        return sigma * (y - x), x * (rho - z) - y, x * y - z

    for constants in (3, 26.5), (4, 30):
        start = 1 + rng.normal(size=3)
        path = solve_ivp(lorenz, (0, moments[-1]), start, t_eval=moments, args=constants, rtol=1e-8).y
        states += [path[0], path[2]]
    states.append(np.sin(phase + np.arange(rows) / 3))
    inputs = problems.standardised(np.transpose(states)) @ rng.normal(size=(5, 20))
    signal = problems.standardised(np.arcsinh(inputs + rng.normal(size=20)) @ rng.normal(size=(20, 10)))
    return signal + rng.normal(scale=0.1, size=signal.shape)
