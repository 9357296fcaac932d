"""Multiple imputation: whether pooled 95% intervals hold, beside those from R's mice."""

import argparse
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import nlfa
from benchmarks import harness, problems

ROWS, HIDDEN, DRAWS = 300, 0.3, 5

# mice with its defaults: predictive mean matching for numbers, and logistic models for words
MICE = """
arguments <- commandArgs(TRUE)
for (seed in seq_len(as.integer(arguments[2])) - 1) {
    path <- file.path(arguments[1], paste0(seed, ".csv"))
    holey <- read.csv(path, na.strings = "", stringsAsFactors = TRUE)
    tables <- mice::mice(holey, m = as.integer(arguments[3]), seed = seed, printFlag = FALSE)
    write.csv(mice::complete(tables, "long"), path, row.names = FALSE)
}
"""


def nhanes(folder):
    """A health survey, with weak relations: weight on height, age, sex, race, exercise and rated health."""
    names = ["Weight", "Height", "Age", "Gender", "Race1", "PhysActive", "HealthGen"]
    population = problems.table(folder, "nhanes")[0][names].dropna()
    return population, {"Gender": "male", "Race1": "Black", "PhysActive": "Yes"}


def simulated(folder):
    """Strong relations: a number on a number, a skewed one, a rating, a count, a yes/no and a category."""
    rng, n = np.random.default_rng(0), 200_000
    hidden = np.sqrt(0.4) * rng.normal(size=(n, 1)) + np.sqrt(0.6) * rng.normal(size=(n, 6))
    utilities = hidden[:, 5:] * [-1, 0, 1] + rng.gumbel(size=(n, 3))
    causes = pd.DataFrame(
        {
            "number": hidden[:, 0],
            "skewed": np.exp(0.5 * hidden[:, 1]),
            "rating": 1 + np.searchsorted([-1.2, -0.5, 0.2, 1.0], hidden[:, 2]),
            "count": rng.poisson(np.exp(0.7 + 0.5 * hidden[:, 3])),
            "yes/no": np.where(hidden[:, 4] > 0.3, "yes", "no"),
            "category": np.array(["a", "b", "c"])[utilities.argmax(1)],
        }
    )
    marked = {"yes/no": "yes", "category": "b"}
    causes.insert(0, "outcome", _numeric(causes, marked) @ [0.5, 0.5, 0.3, 0, 0.8, 0.6] + rng.normal(size=n))
    return causes, marked


def _numeric(table, marked):
    return table.assign(**{name: table[name] == level for name, level in marked.items()}).astype(float)


def analysis(table, marked):
    """The slopes of the first column on the others, and each column's mean; then their robust variances."""
    table = _numeric(table, marked)
    outcome, inputs = table.to_numpy()[:, 0], np.column_stack([np.ones(len(table)), table.to_numpy()[:, 1:]])
    solver = np.linalg.pinv(inputs)
    residuals = (outcome - inputs @ (solver @ outcome)) / (1 - (inputs * solver.T).sum(1))  # HC3
    names = [f"slope of {name}" for name in table.columns[1:]] + [f"mean of {name}" for name in table]
    estimates = np.r_[solver[1:] @ outcome, table.mean()]
    variances = np.r_[((solver[1:] * residuals) ** 2).sum(1), table.var() / len(table)]
    return pd.Series(estimates, names), pd.Series(variances, names)


def sampled(population, seed):
    """A sample, and the same with holes."""
    rng = np.random.default_rng([seed, 1])
    sample = population.sample(ROWS, replace=True, random_state=rng, ignore_index=True)
    return sample, sample.mask(rng.random(sample.shape) < HIDDEN)


def mice(rscript, samples):
    """The completed tables of each sample with holes."""
    names = {name: f"x{j}" for j, name in enumerate(samples[0])}
    with tempfile.TemporaryDirectory() as folder:
        paths, script = [Path(folder, f"{seed}.csv") for seed in range(len(samples))], Path(folder, "mice.R")
        for holey, path in zip(samples, paths, strict=True):
            holey.rename(columns=names).to_csv(path, index=False)
        script.write_text(MICE)
        subprocess.run([rscript, script, folder, str(len(samples)), str(DRAWS)], check=True)
        draws = [pd.read_csv(path).groupby(".imp") for path in paths]
    return [[one[[*names.values()]].set_axis(list(names), axis=1) for _, one in each] for each in draws]


def judged(tables, marked, truth):
    """For each estimate, whether its pooled interval holds the truth, its width and its error."""
    estimates, variances = zip(*(analysis(table, marked) for table in tables), strict=True)
    pooled = nlfa.pool(list(estimates), list(variances), df_complete=ROWS - tables[0].shape[1])
    covered = (pooled["low"] <= truth) & (truth <= pooled["high"])
    width, error = pooled["high"] - pooled["low"], pooled["estimate"] - truth
    return pd.DataFrame({"covered %": 100.0 * covered, "width": width, "bias": error, "RMSE": error**2})


def summary(trials):
    """Widths are in those without holes, and errors in standard errors without holes."""
    means = {name: sum(frames) / len(frames) for name, frames in trials.items()}
    width = means["no holes"]["width"].copy()
    for frame in means.values():
        frame["RMSE"] **= 0.5
        frame[["bias", "RMSE"]] = frame[["bias", "RMSE"]].div(width / (2 * 1.96), axis=0)
        frame["width"] /= width
        kinds = frame.index.str.split().str[0]
        for kind, average in frame.abs().groupby(kinds).mean().iterrows():
            frame.loc[f"all {kind}s"] = average
    return {(row, name): means[name].loc[row].to_dict() for row in means["no holes"].index for name in means}


def coverage(population, marked, samples, rscript):
    truth, trials = analysis(population, marked)[0], {}
    pairs = [sampled(population, seed) for seed in range(samples)]
    peers = mice(rscript, [holey for _, holey in pairs]) if rscript else None
    for seed, (sample, holey) in enumerate(pairs):
        imputer = nlfa.Imputer(random_state=seed).fit(holey)
        methods = {
            "no holes": [sample] * 2,
            "nlfa": imputer.draw(holey, DRAWS),
        } | ({"mice": peers[seed]} if peers else {})
        for name, tables in methods.items():
            trials.setdefault(name, []).append(judged(tables, marked, truth))
        so_far = (f"{name} {pd.concat(frames)['covered %'].mean():.1f}%" for name, frames in trials.items())
        print(f"{seed + 1} samples:", ", ".join(so_far), flush=True)
    return summary(trials)


def main():
    parts = {part.__name__: part for part in (nhanes, simulated)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", help="the folder that holds mixed/")
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options.add_argument("--samples", type=int, default=200)
    options.add_argument("--rscript", default=shutil.which("Rscript"), help="an Rscript that has mice")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.only:
        rows = coverage(*parts[name](arguments.data), arguments.samples, arguments.rscript)
        harness.show(parts[name].__doc__, rows)


if __name__ == "__main__":
    main()
