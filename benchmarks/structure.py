"""Groups, weights, rules and interactions: whether estimates and their intervals hold."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import nlfa
from benchmarks import harness, problems
from benchmarks import structure_problems as made

SAMPLES, DRAWS = 100, 5

# mice's two-level methods: a random intercept for the pupils' column, and the schools' means for theirs
MICE = """
arguments <- commandArgs(TRUE)
for (path in list.files(arguments[1], "csv$", full.names = TRUE)) {
    holey <- read.csv(path)
    inputs <- mice::make.predictorMatrix(holey)
    inputs[, "school"] <- -2
    inputs["school", ] <- 0
    methods <- c(school = "", budget = "2lonly.norm", prior = "", score = "2l.pan")
    tables <- mice::mice(holey, as.integer(arguments[2]), methods, inputs, seed = 1, printFlag = FALSE)
    write.csv(mice::complete(tables, "long"), path, row.names = FALSE)
}
"""


def _draws(given, seed, count=DRAWS, **options):
    return nlfa.Imputer(random_state=seed, **options).fit(given).draw(given, count)


def shares(folder, seeds):
    """The schools' share of the variance: without holes, and in ten draws with and without `groups`."""
    pupils = problems.table(folder, "pupils")[0]
    cases = {f"schools, seed {seed}": (*made.schools(seed), "score") for seed in seeds}
    hidden = np.random.default_rng(seeds[0]).random(len(pupils)) < 0.3
    cases["pupils"] = pupils, pupils.assign(lpo=pupils["lpo"].mask(hidden)), "lpo"
    results = {}
    for name, (truth, given, column) in cases.items():
        plain = [pd.DataFrame(each) for each in _draws(given.drop(columns="school"), 0, 10)]
        tables = {"no holes": [truth], "groups": _draws(given, 0, 10, groups="school"), "without": plain}
        results[name] = {
            key: np.mean([made.between_share(each[column], truth["school"]) for each in own])
            for key, own in tables.items()
        }
    return results


def _least_squares(inputs, outcome):
    """The last input's slope, and its variance."""
    inputs = np.column_stack([np.ones(len(outcome)), inputs])
    slopes, squares = np.linalg.lstsq(inputs, outcome)[:2]
    return slopes[-1], squares[0] / (len(inputs) - len(slopes)) * np.linalg.inv(inputs.T @ inputs)[-1, -1]


def _pooled(trials, analysis, truth, df):
    """For each method's completed tables of each sample."""
    results = {}
    for name, samples in trials.items():
        pooled = pd.concat(
            nlfa.pool(*zip(*map(analysis, tables), strict=True), df_complete=df) for tables in samples
        )
        covered = (pooled["low"] <= truth) & (truth <= pooled["high"])
        width = (pooled["high"] - pooled["low"]).mean()
        results[name] = {
            "estimate": pooled["estimate"].mean(),
            "covered %": 100 * covered.mean(),
            "width": width,
        }
    return results


def _mice(samples):
    with tempfile.TemporaryDirectory() as folder:
        paths, script = [Path(folder, f"{k}.csv") for k in range(len(samples))], Path(folder, "mice.R")
        for given, path in zip(samples, paths, strict=True):
            given.to_csv(path, index=False)
        script.write_text(MICE)
        subprocess.run(["Rscript", script, folder, str(DRAWS)], check=True)
        return [[each for _, each in pd.read_csv(path).groupby(".imp")] for path in paths]


def slopes(_, seeds):
    """Pooled 95% intervals of the slope of 0.3 on the schools' budget. mice runs if there is an Rscript."""

    def analysis(table):
        means = table.assign(score=table["score"] - 0.5 * table["prior"]).groupby("school").mean()
        return _least_squares(means["budget"], means["score"])

    truths, samples = zip(*(made.schools(seeds[0] + k) for k in range(SAMPLES)), strict=True)
    trials = {"no holes": [[truth] * 2 for truth in truths]}
    trials["nlfa"] = [_draws(given, k, groups="school") for k, given in enumerate(samples)]
    return _pooled(trials | ({"mice": _mice(samples)} if shutil.which("Rscript") else {}), analysis, 0.3, 58)


def interactions(_, seeds):
    """Pooled 95% intervals of an interaction of 0.4."""

    def analysis(table):
        return _least_squares(table.assign(y=table["x"] * table["z"])[["x", "z", "y"]], table["y"])

    truths, samples = zip(*(made.interaction(seeds[0] + k) for k in range(SAMPLES // 2)), strict=True)
    trials = {"no holes": [[truth] * 2 for truth in truths], "nlfa": [_draws(each, 0) for each in samples]}
    return _pooled(trials, analysis, 0.4, 596)


def faults(_, seeds):
    """Percent of rows with an alarm, when one pump's flow rises by the 15% that the other always has."""
    results = {}
    for seed in seeds:
        log = made.pumps(seed, rows=2000)
        normal, new = log.groupby("pump").head(1500), log.groupby("pump").tail(500)
        monitor = nlfa.Monitor(time="stamp", series="pump", random_state=seed).fit(normal)
        faulty = new[new["pump"] == "P0"].eval("flow = 1.15 * flow")
        results[f"seed {seed}"] = {
            name: 100 * np.mean(monitor.predict(rows) < 0)
            for name, rows in (("normal", new), ("fault", faulty))
        }
    return results


def weights(_, seeds):
    """One factor's loadings from 4,000 rows that were drawn with unequal chances."""
    trials = {"weights": [], "without": []}
    for k in range(SAMPLES // 2):
        table = made.unequal_sample(seeds[0] + k)
        for name, own in [("weights", table), ("without", table.drop(columns="weight"))][
            : 1 + (k < len(seeds))
        ]:
            options = {"weights": "weight"} if name == "weights" else {"n_components": 1}
            model = nlfa.NonlinearFactorAnalysis(random_state=k, **options).fit(own)
            errors = model.loadings_["factor_1"] - made.LOADINGS
            covered = errors.abs() < 1.96 * model.loadings_std_error_["factor_1"]
            trials[name].append([*errors, 100 * covered.mean(), 100 * (model.n_components_ == 1)])
    results = {}
    for name, own in trials.items():
        errors, (covered, single) = np.array(own)[:, :-2], np.mean(own, axis=0)[-2:]
        results[name] = {
            "largest bias": np.abs(errors.mean(0)).max(), "RMSE": np.sqrt((errors**2).mean()),
            "covered %": covered, "one factor %": single,
        }  # fmt: skip
    return results


if __name__ == "__main__":
    harness.main(__doc__, (shares, slopes, interactions, faults, weights), [101, 102, 103, 104, 105])
