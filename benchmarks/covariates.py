"""Known causes: the figures of docs/covariates.md.

python -m benchmarks.covariates DATA
"""

import numpy as np
import pandas as pd

import nlfa
from benchmarks import harness, problems
from benchmarks.columns import recovery

KNOWN, AMBIENT = ["temperature", "batch"], ["AT", "AP", "AH"]
TRAINING_ROWS = 2000


def with_known_causes(seed, holes, rows=1000):
    """A random network of two hidden factors and a temperature, shifted by one of three batches."""
    values, causes, _ = problems.mixture(seed, rows, sources=3, hidden=15, columns=12, gaussian=True)
    rng = np.random.default_rng(seed + 300)
    batch = rng.integers(0, 3, rows)
    table = pd.DataFrame(values + rng.normal(size=(3, 12))[batch]).add_prefix("x")
    table["temperature"], table["batch"] = 15 + 8 * causes[:, 2], np.array(["a", "b", "c"])[batch]
    table[KNOWN] = table[KNOWN].mask(rng.random((rows, 2)) < holes)
    return table, causes[:, :2]


def factors(data, seeds):
    """Two hidden factors beside a temperature and a batch: the count, and the share of them recovered."""
    rows = {}
    for name, covariates, holes in (
        ("ordinary columns", None, 0),
        ("covariates", KNOWN, 0),
        ("10% holes", KNOWN, 0.1),
    ):
        counts, shares = [], []
        for seed in seeds:
            table, truth = with_known_causes(seed, holes)
            found = nlfa.NonlinearFactorAnalysis(covariates=covariates, random_state=seed).fit_transform(
                table
            )
            counts.append(found.shape[1])
            shares.append(recovery(truth, found[:, :2]))
        rows[name] = {"factors": counts, "least recovery by the first two": min(shares), "most": max(shares)}
    return rows


def turbine(data, seeds):
    """gas_turbine after its first 2,000 rows: the share that alarms, and of 3-sigma faults that is caught."""
    table, rows = problems.table(data, "gas_turbine"), {}
    normal, later = table[:TRAINING_ROWS], table[TRAINING_ROWS:]
    sensors, hot = table.columns.difference(AMBIENT), (normal.AT.max() < later.AT).to_numpy()
    rng, faulty = np.random.default_rng(0), later.copy()
    chosen = np.eye(len(sensors))[rng.integers(len(sensors), size=len(later))]
    faulty[sensors] += chosen * rng.choice([-3, 3], (len(later), 1)) * normal[sensors].std().to_numpy()
    for time in None, True:
        for covariates in None, AMBIENT:
            for seed in seeds[: 1 if time else 3]:
                monitor = nlfa.Monitor(covariates=covariates, time=time, random_state=seed).fit(normal)
                row = {"alarms": np.mean(monitor.predict(later) < 0)}
                if not time:  # in time, a fault in every row would be one long fault
                    caught = monitor.predict(faulty) < 0
                    row |= {"caught in range": caught[~hot].mean(), "caught when hotter": caught[hot].mean()}
                rows[f"covariates={covariates}, time={time}, seed {seed}"] = row
    return rows


if __name__ == "__main__":
    harness.main(__doc__, [factors, turbine], [0, 1, 2, 3, 4])
