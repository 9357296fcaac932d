"""The synthetic problems, public tables and scores that benchmarks and tests share."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

PARTS = "tables", "mixed", "logs", "research", "series"  # of the data folder


def standardised(values):
    return (values - np.nanmean(values, 0)) / np.nanstd(values, 0)


def helix(seed, rows=1000):
    """A Gaussian factor wound through three columns, under noise of standard deviation 0.05."""
    rng = np.random.default_rng(seed)
    angle = rng.normal(size=rows)
    curve = np.stack([np.sin(np.pi * angle), np.cos(np.pi * angle), angle], axis=1)
    return curve + rng.normal(scale=0.05, size=(rows, 3))


def mixture(seed, rows=1000, sources=8, hidden=30, columns=20, noise=0.1, gaussian=False):
    """Returns the data, the sources and the noise-free data of a random asinh network.

    Unless `gaussian`, the first half of the sources have heavy tails and the others light ones.
    """
    causes = np.random.default_rng(seed).normal(size=(rows, sources))
    if not gaussian:
        causes = np.where(np.arange(sources) < sources // 2, np.sinh(causes), np.arcsinh(causes))
    causes = standardised(causes)
    draw = np.random.default_rng(100 + seed).normal
    inputs = 2 * causes @ draw(size=(sources, hidden))
    inputs += 4 * draw(size=hidden)
    signal = standardised(np.arcsinh(inputs) @ draw(size=(hidden, columns)))
    return signal + noise * draw(size=signal.shape), causes, signal


def questionnaire(seed, rows=500, traits=3, items=5, levels=5, holes=0.0, design=0):
    """Rated items of correlated traits. Returns the answers, the pattern and the traits' correlations.

    `design` draws the questionnaire, and `seed` its respondents. Loadings are those of the standard normal
    response behind each answer; with `levels=0` that response is the answer. Every fourth item is reversed.
    """
    plan, rng, count = np.random.default_rng([design, 1]), np.random.default_rng([seed, 2]), traits * items
    correlation = np.triu(plan.uniform(0.15, 0.45, (traits, traits)), 1)
    correlation += correlation.T + np.eye(traits)
    sizes = plan.uniform(0.45, 0.8, count) * np.where(np.arange(count) % 4 == 3, -1, 1)
    pattern = np.eye(traits).repeat(items, axis=0) * sizes[:, None]
    noise = np.sqrt(1 - sizes**2) * rng.normal(size=(rows, count))
    answers = rng.normal(size=(rows, traits)) @ np.linalg.cholesky(correlation).T @ pattern.T + noise
    if levels:
        cuts = np.linspace(-2.2, 2.2, levels + 1)[1:-1, None] + plan.uniform(-0.6, 0.6, count)
        answers = 1.0 + (answers[:, None] > cuts).sum(1)
    answers[rng.random(answers.shape) < holes] = np.nan
    names = [f"{chr(ord('A') + k)}{j + 1}" for k in range(traits) for j in range(items)]
    return pd.DataFrame(answers, columns=names), pattern, correlation


# Ways in which an instrument or a questionnaire records a standardised column y
RECORDINGS = {
    "skewed": lambda y, rng: np.exp(y * rng.uniform(0.7, 1.5)),
    "rated": lambda y, rng: 1 + np.searchsorted(np.linspace(-1.2, 1.2, 4) + rng.uniform(-0.7, 0.7), y),
    "yes or no": lambda y, rng: rng.uniform(-1, 1) < y,
    "counted": lambda y, rng: rng.poisson(np.exp(rng.uniform(0, 2) + y)),
    "piled at zero": lambda y, rng: (y - rng.uniform(-0.3, 0.7)).clip(0),
    "spiky": lambda y, rng: np.where(rng.random(y.shape) < 0.02, rng.normal(y, 8), y),
}


def recorded_mixture(way, seed, sources, rows=1000, columns=24):
    """Returns a noisy mixture recorded in one way, or "mixed" for all in turn, and its sources."""
    values, causes, _ = mixture(seed, rows, sources, 15, columns, 0.3, gaussian=True)
    ways, rng = cycle(RECORDINGS if way == "mixed" else [way]), np.random.default_rng(200 + seed)
    return np.array([RECORDINGS[next(ways)](column, rng) for column in values.T], float).T, causes


def rmse(truth, estimate, cells=...):
    return float(np.sqrt(np.mean((np.asarray(estimate) - truth)[cells] ** 2)))


def source_snr(sources, found):
    """Decibels, averaged over the sources after the best one-to-one matching. A lost source counts as 0."""
    shared = (standardised(sources).T @ standardised(found) / len(found)) ** 2
    matched = shared[linear_sum_assignment(shared, maximize=True)]
    return float(-10 * np.log10(1 - matched).sum() / sources.shape[1])


def neighbour_errors(points, labels):
    """How many rows have a nearest neighbour of another class."""
    pairs = KDTree(points).query(points, k=2)[1]
    other = np.where(pairs[:, 0] == np.arange(len(points)), pairs[:, 1], pairs[:, 0])
    return int(np.count_nonzero(np.asarray(labels)[other] != labels))


def table(folder, name):
    """A public table from the data folder, without its class labels, and those labels (or None)."""
    (path,) = (path for part in PARTS for path in Path(folder, part).glob(f"{name}.csv*"))
    frame = pd.read_csv(path)
    labels = frame.pop("label").to_numpy() if "label" in frame else None
    return frame, labels


def distinct_rows(frame, most=2000):
    """A standardised table without repeated rows, which would reward looking up a twin."""
    values = frame.drop_duplicates().to_numpy(float)
    if len(values) > most:
        values = values[np.random.default_rng(0).permutation(len(values))[:most]]
    return standardised(values[:, np.nanmin(values, 0) < np.nanmax(values, 0)])


def hide(truth, seed, share=0.2):
    """Hides cells at random. Returns the table with holes, and the holes whose value is known."""
    chosen = np.random.default_rng(seed).random(truth.shape) < share
    return np.where(chosen, np.nan, truth), chosen & np.isfinite(truth)
