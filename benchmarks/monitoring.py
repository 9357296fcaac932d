"""Fault detection by `nlfa.Monitor`, beside PCA and the Mahalanobis distance."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA

import nlfa
from benchmarks import harness, problems

RATE = 0.01
PLANT_COMPONENTS, FAULT_STARTS = 11, 160
TABLES = (
    "oil_train",
    "concrete",
    "gas_turbine",
    "pendigits",
    "vehicle",
    "wine_red",
    "breast_cancer",
    "satellite",
)


def peers(normal, components):
    """Each peer's measure of abnormality."""
    mean, std = normal.mean(0), normal.std(0)
    pca = PCA(components, whiten=True).fit((normal - mean) / std)
    gaussian = EmpiricalCovariance().fit((normal - mean) / std)
    measures = {
        "Mahalanobis": gaussian.mahalanobis,
        "PCA T2": lambda z: (pca.transform(z) ** 2).sum(1),
        "PCA Q": lambda z: ((z - pca.inverse_transform(pca.transform(z))) ** 2).sum(1),
    }
    return {name: lambda x, f=f: f((x - mean) / std) for name, f in measures.items()}


def sensor_trial(normal, new, size, components, seed):
    """Adds `size` to one cell of each new row. A peer's limit is set on the new rows, at the exact rate."""
    columns = np.random.default_rng(seed).integers(new.shape[1], size=len(new))
    broken = new + size * np.eye(new.shape[1])[columns]
    start = time.process_time()
    monitor = nlfa.Monitor(RATE, random_state=seed).fit(normal)
    seconds = time.process_time() - start
    result = {
        "false alarms": np.mean(monitor.predict(new) < 0),
        **{
            f"{share:.0%} holes": np.mean(monitor.predict(problems.hide(new, seed, share)[0]) < 0)
            for share in (0.2, 0.5)
        },
        "right column": np.mean(monitor.contributions(broken).argmax(1) == columns),
        "caught": np.mean(monitor.predict(broken) < 0),
    }
    for name, measure in peers(normal, components).items():
        result[name] = np.mean(measure(broken) > np.quantile(measure(new), 1 - RATE))
    return {name: 100 * share for name, share in result.items()} | {"fit (s)": seconds}


def broken_sensor(_, seeds):
    """One cell off by 1, in 12 columns made by 3 factors. Percent of rows."""
    tables = {seed: problems.mixture(seed, 2500, 3, 15, 12, gaussian=True)[0] for seed in seeds}
    return {f"seed {seed}": sensor_trial(x[:1000], x[1000:], 1, 3, seed) for seed, x in tables.items()}


def flawed_training(_, seeds):
    """The same, trained on 500 rows with 8 spikes or on 1,000 with 80% holes. Percent of rows."""
    trials = {}
    for seed in seeds:
        values, rng = problems.mixture(seed, 2500, 3, 15, 12, gaussian=True)[0], np.random.default_rng(seed)
        spikes, new = np.zeros((500, 12)), values[1000:]
        spikes[rng.choice(500, 8, replace=False), rng.integers(12, size=8)] = 1
        broken = new + np.eye(12)[rng.integers(12, size=len(new))]
        flawed = {f"spikes of {size}": values[:500] + size * spikes for size in (5, 10, 30)}
        for name, normal in (flawed | {"80% holes": problems.hide(values[:1000], seed, 0.8)[0]}).items():
            monitor = nlfa.Monitor(RATE, random_state=seed).fit(normal)
            trials.setdefault(name, []).append([100 * np.mean(monitor.predict(x) < 0) for x in (new, broken)])
    return {
        name: {
            "false alarms": alarms.mean(),
            "most": alarms.max(),
            "caught": caught.mean(),
            "least": caught.min(),
        }
        for name, rows in trials.items()
        for alarms, caught in [np.transpose(rows)]
    }


def real_tables(folder, seeds):
    """One cell off by 2 standard deviations, in a random half of a real table. Percent of rows."""
    results = {}
    for name in TABLES:
        values = problems.distinct_rows(problems.table(folder, name)[0])
        components = int(PCA(0.9).fit(values).n_components_)
        halves = [np.array_split(np.random.default_rng(seed).permutation(values), 2) for seed in seeds]
        trials = [sensor_trial(*pair, 2, components, seed) for seed, pair in zip(seeds, halves, strict=True)]
        results[name] = pd.DataFrame(trials).mean().to_dict()
    return results


def plant(folder, seeds):
    """Tennessee Eastman: faulty rows above the normal test run's tenth-highest score; then each method's own
    limit (for a peer, from its training rows). Percent of rows."""
    names = ["d00", *(f"d{fault:02}_te" for fault in range(22))]
    normal, *runs = (pd.read_csv(Path(folder, "tep", f"{name}.csv.gz")).to_numpy(float) for name in names)
    methods = {
        name: (f, np.quantile(f(normal), 1 - RATE)) for name, f in peers(normal, PLANT_COMPONENTS).items()
    }
    for seed in seeds:
        monitor = nlfa.Monitor(RATE, random_state=seed).fit(normal)
        methods[f"Monitor, seed {seed}"] = lambda x, m=monitor: -m.score_samples(x), -monitor.offset_
    results = {}
    for name, (measure, limit) in methods.items():
        calm, faulty = measure(runs[0]), np.array([measure(run[FAULT_STARTS:]) for run in runs[1:]])
        results[name] = {
            "detected": 100 * np.mean(faulty > np.sort(calm)[-10]),
            "at own limit": 100 * np.mean(faulty > limit),
            "false alarms": 100 * np.mean(calm > limit),
        }
    return results


if __name__ == "__main__":
    harness.main(__doc__, (broken_sensor, flawed_training, plant, real_tables), [11, 12, 13])
