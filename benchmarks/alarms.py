"""`nlfa.Monitor` on labelled anomalies, logs, careless respondents and spoiled cells, beside simple peers."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors

import nlfa
from benchmarks import harness, problems

FITTED, SCORED = 1500, 2000
TRAINING_ROWS = {"genesis": 4055, "batadal": 3000, "asd1": 3000}
SPOILED = "vehicle", "gas_turbine", "oil_train"
SPOILED_SHARE, CARELESS = 0.06, 20


def read(folder, part, name):
    return pd.read_csv(Path(folder, part, f"{name}.csv.gz"))


def labelled_tables(folder):
    for path in sorted(Path(folder, "anomalies").glob("*.csv.gz")):
        frame = pd.read_csv(path)
        yield path.name.split(".")[0], frame.drop(columns="label").to_numpy(float), frame["label"].to_numpy()


def with_mean(results):
    return results | {"mean": pd.DataFrame(results).mean(axis=1).to_dict()}


def fifth_neighbour(normal, new):
    mean, std = normal.mean(0), np.where(normal.std(0) > 0, normal.std(0), 1)
    return NearestNeighbors().fit((normal - mean) / std).kneighbors((new - mean) / std)[0][:, -1]


def clean_history(folder, seeds):
    """ADBench: half of the normal rows are fitted, and the others scored among the anomalies. Percent."""
    results = {}
    for name, x, labels in labelled_tables(folder):
        trials = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            normal = rng.permutation(np.flatnonzero(labels == 0))
            fitted, others = np.split(normal, [len(normal) // 2])
            scored = rng.permutation(np.append(others, np.flatnonzero(labels)))[:SCORED]
            start, normal, odd = time.process_time(), x[fitted[:FITTED]], labels[scored] > 0
            margins = nlfa.Monitor(random_state=seed).fit(normal).decision_function(x[scored])
            trial = {"seconds": time.process_time() - start, "AUC": 100 * roc_auc_score(odd, -margins)}
            trial["neighbour's AUC"] = 100 * roc_auc_score(odd, fifth_neighbour(normal, x[scored]))
            trials.append(trial | {"false alarms": 100 * np.mean(margins[~odd] < 0)})
        results[name] = pd.DataFrame(trials).mean().to_dict()
    return with_mean(results)


def dirty_history(folder, seeds):
    """The same tables, fitted and scored with their anomalies in them. AUC in percent."""
    results = {}
    for name, x, labels in labelled_tables(folder):
        trials = []
        for seed in seeds:
            rows = np.random.default_rng(seed).permutation(len(x))[:FITTED]
            methods = {
                "Monitor": nlfa.Monitor(random_state=seed),
                "forest": IsolationForest(random_state=seed),
            }
            scores = {key: method.fit(x[rows]).score_samples(x[rows]) for key, method in methods.items()}
            trials.append({key: 100 * roc_auc_score(labels[rows], -each) for key, each in scores.items()})
        results[name] = pd.DataFrame(trials).mean().to_dict()
    return with_mean(results)


def logs(folder, seeds):
    """Labelled logs with `time`, after their training rows."""
    results = {}
    for name, count in TRAINING_ROWS.items():
        frame = read(folder, "logs", name).drop(columns="time", errors="ignore")
        odd = frame.pop("label")[count:] > 0
        for seed in seeds:
            margins = (
                nlfa.Monitor(time=True, random_state=seed).fit(frame[:count]).decision_function(frame[count:])
            )
            results[f"{name}, seed {seed}"] = {
                "average precision": average_precision_score(odd, -margins),
                "caught": np.mean(margins[odd] < 0),
                "false alarms": np.mean(margins[~odd] < 0),
            }
    return results


def turbine(folder, seeds):
    """Learned from one month's healthy rows: the next month's healthy rows and stoppages that alarm."""
    log = read(folder, "logs", "turbine").astype({"time": "datetime64[s]"}).set_index("time")
    healthy = (log["rated_curve"] <= 300) | (log["power"] >= log["rated_curve"] / 2)
    stopped, X, results = (log["power"] <= 0) & (log["wind"] > 6), log[["power", "wind", "direction"]], {}
    for month in sorted(set(log.index.month))[:-1]:
        monitor = nlfa.Monitor(time=True, random_state=seeds[0]).fit(X[healthy & (log.index.month == month)])
        later = log.index.month == month + 1
        alarms = monitor.predict(X[later]) < 0
        results[f"month {month}"] = {
            "healthy": alarms[healthy[later]].mean(),
            "stopped": alarms[stopped[later]].mean(),
        }
    return results


def careless(folder, seeds):
    """spi, where 20 of 1,000 rows each give one answer, alternate two, or guess: the AUC of `surprise`."""
    results = {}
    for seed in seeds:
        rng, x = (
            np.random.default_rng(seed),
            read(folder, "research", "spi").sample(1000, random_state=seed).to_numpy(copy=True),
        )
        pairs = np.array([rng.permutation(6)[:2] for _ in range(CARELESS)])
        kinds = {
            "one answer": rng.integers(6, size=(CARELESS, 1)) + 0 * x[0],
            "alternating": pairs[:, np.arange(x.shape[1]) % 2],
            "random": rng.integers(6, size=(CARELESS, x.shape[1])),
        }
        x[: 3 * CARELESS] = 1 + np.vstack(list(kinds.values()))
        *odd, rest = np.split(
            nlfa.NonlinearFactorAnalysis(random_state=seed).fit(x).surprise(x), CARELESS * np.arange(1, 4)
        )
        labels = np.arange(CARELESS + len(rest)) < CARELESS
        results[f"seed {seed}"] = {
            kind: roc_auc_score(labels, np.append(own, rest)) for kind, own in zip(kinds, odd, strict=True)
        }
    return results


def spoil(truth, rng):
    """In 6% of the rows, one cell slips its decimal point or takes another row's value, a deviation away."""
    x, std = truth.copy(), truth.std(0)
    for i in rng.permutation(len(x))[: int(SPOILED_SHARE * len(x))]:
        j = rng.integers(x.shape[1])
        options = truth[:, j] if rng.random() < 0.5 else x[i, j] * rng.choice([10, 0.1], 1)
        if len(options := options[np.abs(options - x[i, j]) > std[j]]):
            x[i, j] = rng.choice(options)
    return x


def repair(folder, seeds):
    """`repair` of the fitted table: F1 over its cells, and the percent changed if none is wrong."""
    results = {}
    for name in SPOILED:
        frame = problems.table(folder, name)[0].dropna().drop_duplicates()
        truth, scores = frame.sample(min(len(frame), FITTED), random_state=0).to_numpy(float), []
        for seed in seeds:
            x = spoil(truth, np.random.default_rng(seed))
            changed = nlfa.Monitor(random_state=seed).fit(x).repair(x) != x
            scores.append((f1_score((x != truth).ravel(), changed.ravel()), (x != truth)[changed].mean()))
        changed = nlfa.Monitor(random_state=seeds[0]).fit(truth).repair(truth) != truth
        results[name] = dict(zip(("F1", "precision"), np.mean(scores, 0), strict=True)) | {
            "unspoiled": 100 * changed.mean()
        }
    return with_mean(results)


if __name__ == "__main__":
    harness.main(__doc__, (clean_history, dirty_history, logs, turbine, careless, repair), [11, 12, 13])
