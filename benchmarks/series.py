"""Gaps, forecasts and alarms with `time=True`, beside simple rivals that also use time."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import nlfa
from benchmarks import harness, problems, series_peers, series_problems
from benchmarks.series_problems import PERIODS, STEPS

WEEK, FIRST_HOURS, SHIFT, HOURS_TO_CATCH, SHIFTS_A_WEEK = 168, 1500, 2.0, 6, 5
FAULT_STARTS, PUMP_ROWS = 160, 400


def error(truth, estimate):
    return float(np.sqrt(np.nanmean((np.asarray(estimate) - truth) ** 2)))


def covered(truth, low, high):
    return 100 * np.mean(((low <= truth) & (truth <= high))[np.isfinite(truth)])


def summarised(trial, seeds):
    """Each series' mean over the seeds, and the geometric mean of the ratios."""
    rows = {name: pd.DataFrame([trial(name, seed) for seed in seeds]).mean().to_dict() for name in PERIODS}
    return rows | {
        "geometric mean": {"ratio": np.exp(np.mean([np.log(row["ratio"]) for row in rows.values()]))}
    }


def gaps(folder, seeds):
    """RMSE in the gaps, its ratio to the best peer's, and the percent within 90% intervals."""

    def trial(name, seed):
        truth = series_problems.series(folder, name)
        holes, scored = series_problems.hide(truth, seed)
        imputer = nlfa.Imputer(time=True, random_state=seed)
        filled, seconds = harness.timed(imputer.fit_transform, holes)
        forest, forest_seconds = harness.timed(series_peers.forest, holes)
        fills = {"lines": series_peers.lines(holes), "forest": forest}
        for label, period in ("VAR", 0), ("with cycle", PERIODS[name]):
            fills[label] = series_peers.Autoregression(holes, period).filled
        peers = {label: problems.rmse(truth, fill, scored) for label, fill in fills.items()}
        own, ends = problems.rmse(truth, filled, scored), imputer.interval(holes)
        found = {
            "nlfa": own,
            "ratio": own / min(peers.values()),
            "covered": covered(np.where(scored, truth, np.nan), *ends),
        }
        return peers | found | {"nlfa (s)": seconds, "forest (s)": forest_seconds}

    return summarised(trial, seeds)


def forecast_trial(values, peers, seed):
    """`peers` gives the rivals' forecasters for the training rows."""
    rows, pasts, truth = series_problems.trials(values)
    errors = {name: error(truth, [peer(past) for past in pasts]) for name, peer in peers(rows).items()}
    model, seconds = harness.timed(nlfa.NonlinearFactorAnalysis(time=True, random_state=seed).fit, rows)
    mean, low, high = np.swapaxes([model.forecast(past, STEPS) for past in pasts], 0, 1)
    own = error(truth, mean)
    found = {"nlfa": own, "ratio": own / min(errors.values()), "covered": covered(truth, low, high)}
    return errors | found | {"fit (s)": seconds}


def forecasts(folder, seeds):
    """The same for forecasts of 12 steps from 40 origins in the last fifth of each series."""

    def trial(name, seed):
        def peers(rows):
            linear = series_peers.Autoregression(rows, PERIODS[name])
            return {
                "last value": series_peers.last_value,
                "VAR": linear,
                "window": series_peers.window(rows, PERIODS[name]),
            }

        return forecast_trial(series_problems.series(folder, name), peers, seed)

    return summarised(trial, seeds)


def chaos(_, seeds):
    """Forecasts of two Lorenz systems and an oscillator behind a network; three systems for each seed."""

    def peers(rows):
        return {"VAR": series_peers.Autoregression(rows, 0), "kernel ridge": series_peers.kernel_ridge(rows)}

    systems = [3 * seed + k for seed in seeds for k in range(3)]
    return {f"system {k}": forecast_trial(series_problems.chaos(k), peers, k) for k in systems}


def plant(folder, seeds):
    """Tennessee Eastman: percent of faulty rows beyond the normal run's tenth-worst score, or the limit."""
    names = ["d00", *(f"d{fault:02}_te" for fault in range(22))]
    normal, *runs = (pd.read_csv(Path(folder, "tep", f"{name}.csv.gz")) for name in names)
    results = {}
    for seed in seeds:
        monitor = nlfa.Monitor(time=True, random_state=seed).fit(normal)
        calm, *faulty = map(monitor.decision_function, runs)
        faulty = np.array(faulty)[:, FAULT_STARTS:]
        results[f"seed {seed}"] = {
            "detected": 100 * np.mean(faulty < np.sort(calm)[9]),
            "at own limit": 100 * np.mean(faulty < 0),
            "false alarms": 100 * np.mean(calm < 0),
        }
    return results


def pump(folder, seeds):
    """SKAB: each of 34 runs is monitored after its first 400 rows."""
    runs = [run for _, run in series_problems.table(folder, "skab").groupby("run")]
    faulty, results = np.hstack([run["anomaly"][PUMP_ROWS:] for run in runs]) > 0, {}
    for seed in seeds:
        alarms = []
        for run in runs:
            normal, later = np.split(run.drop(columns=["run", "time", "anomaly"]).to_numpy(), [PUMP_ROWS])
            alarms.extend(nlfa.Monitor(time=True, random_state=seed).fit(normal).predict(later) < 0)
        alarms = np.array(alarms)
        results[f"seed {seed}"] = {
            "F1": 2 * np.sum(alarms & faulty) / (alarms.sum() + faulty.sum()),
            "false alarms": 100 * alarms[~faulty].mean(),
        }
    return results


def seasons(folder, seeds):
    """Air quality after 1,500 hours, moved on week by week: percent of rows with an alarm, and of lasting
    shifts of two standard deviations in one sensor that are caught within six hours."""
    values, results = series_problems.table(folder, "air_quality").drop(columns="NMHC_gt").to_numpy(), {}
    sizes = SHIFT * np.nanstd(values[:FIRST_HOURS], axis=0)
    for seed in seeds:
        rng, alarms, caught = np.random.default_rng(seed), [], []
        monitor = nlfa.Monitor(time=True, random_state=seed).fit(values[:FIRST_HOURS])
        for week in np.split(values, np.arange(FIRST_HOURS, len(values) - WEEK + 1, WEEK))[1:]:
            alarms.extend(monitor.predict(week) < 0)
            for j, start in rng.integers([len(sizes), WEEK - HOURS_TO_CATCH], size=(SHIFTS_A_WEEK, 2)):
                shifted = week[: start + HOURS_TO_CATCH].copy()
                shifted[start:, j] += rng.choice([-1, 1]) * sizes[j]
                if np.isfinite(shifted[start:, j]).all():
                    rows = start + np.flatnonzero(monitor.predict(shifted)[start:] < 0)
                    caught.append(
                        (
                            len(rows) > 0,
                            len(rows) > 0 and monitor.contributions(shifted)[rows[0]].argmax() == j,
                        )
                    )
            monitor.partial_fit(week)
        shares = 100 * np.mean(alarms), *100 * np.mean(caught, axis=0), len(caught)
        results[f"seed {seed}"] = dict(zip(("alarms", "caught", "and blamed", "shifts"), shares, strict=True))
    return results


def speed(folder, seeds):
    """CPU seconds to fit and fill air quality with gaps, and ten copies of it end to end."""
    truth, results = series_problems.series(folder, "air_quality"), {}
    nlfa.Imputer(time=True).fit_transform(series_problems.hide(truth[:300], 0)[0])  # loads the kernels
    for copies in 1, 10:
        holes = series_problems.hide(np.tile(truth, (copies, 1)), seeds[0])[0]
        fillers = {"nlfa": nlfa.Imputer(time=True, random_state=seeds[0]).fit_transform}
        results[f"{len(holes):,} rows"] = row = {}
        for name, fill in (fillers | {"forest": series_peers.forest} if copies == 1 else fillers).items():
            start = time.process_time()
            harness.timed(fill, holes)
            row[name] = time.process_time() - start
    return results


def shuffled(folder, seeds):
    """RMSE of filling a fifth of the cells when the rows are in random order."""
    results = {}
    for name in "air_quality", "gas_turbine", "etth1":
        truth = np.random.default_rng(seeds[0]).permutation(series_problems.series(folder, name))
        holes, scored = problems.hide(truth, seeds[0])
        imputers = {
            f"time={option}": nlfa.Imputer(time=option, random_state=seeds[0]) for option in (None, True)
        }
        results[name] = {
            k: problems.rmse(truth, each.fit_transform(holes), scored) for k, each in imputers.items()
        }
    return results


if __name__ == "__main__":
    harness.main(__doc__, (gaps, forecasts, chaos, plant, pump, seasons, speed, shuffled), [0])
