"""Made-up series, and models of them whose answers are known."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from nlfa.dynamics.series import Series

SENSORS = ["flow", "amps", "press", "temp"]


def wandering(rng, rows, columns, persistence=0.9):
    """Independent first-order autoregressions with unit variance."""
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.normal(size=(rows, columns)), axis=0)


def plant(seed=0, rows=600, start="2024-01-01"):
    """Five hourly sensors of a daily cycle and of one slow cause, with noise 0.1."""
    rng = np.random.default_rng(seed)
    day, cause = np.sin(2 * np.pi * np.arange(rows) / 24), wandering(rng, rows, 1)[:, 0]
    signal = np.column_stack([day, cause, day + cause, day - cause, 0.5 * day + cause])
    stamps = pd.date_range(start, periods=rows, freq="h", name="when")
    return pd.DataFrame(signal + rng.normal(0, 0.1, signal.shape), stamps, list("abcde"))


def pump(seed=0, rows=1500):
    """Four hourly sensors of a wandering load, a state and a count. The noise of `temp` is 0.3."""
    rng = np.random.default_rng(seed)
    means = np.array([50, 20, 3, 60]) + wandering(rng, rows, 1, 0.95) * [5, 2, 0.4, 3]
    log = pd.DataFrame(rng.normal(means, [0.5, 0.2, 0.04, 0.3]).round(3), columns=SENSORS)
    log["state"], log["faults"] = np.where(np.arange(rows) % 50 < 15, "IDLE", "RUN"), rng.poisson(2, rows)
    return log.assign(stamp=pd.date_range("2025-01-01", periods=rows, freq="h"))


def as_series(z):
    """One stretch. Its rows are `series.rows`."""
    return Series.of(z, np.arange(len(z), dtype=float), np.ones(len(z), int))[0]


def rmse(found, truth):
    return float(np.sqrt(np.mean((np.asarray(found) - np.asarray(truth)) ** 2)))
