"""Confirmatory fits beside those of R's lavaan, and whether their tests hold their levels.

The parts `abilities`, `schools` and `personality` need Rscript with lavaan. Set RSCRIPT if it is not on the
path. The seeds are those of the made-up samples. Times are CPU seconds on one thread.
"""

import io
import os
import subprocess
import time
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import harness, problems
from nlfa import NonlinearFactorAnalysis

ABILITIES = {"visual": ["x1", "x2", "x3"], "textual": ["x4", "x5", "x6"], "speed": ["x7", "x8", "x9"]}
TRAITS = {trait: [f"{trait}{k}" for k in range(1, 6)] for trait in "ACENO"}
TWO = {trait: [f"{trait}{k}" for k in range(1, 7)] for trait in "ab"}
BIASED = ["a2", "b4"]
INDICES = {"chi_square": "chisq", "df": "df", "cfi": "cfi", "tli": "tli", "rmsea": "rmsea", "srmr": "srmr"}
LAVAAN = """
suppressMessages(library(lavaan)); X <- read.csv(file("stdin"))
seconds <- sum(system.time(fit <- cfa("{model}", X, std.lv = TRUE{options}))[1:2])
found <- standardizedSolution(fit); found <- found[found$op == "=~" | found$op == "~~", ]
write.csv(data.frame(
  name = c(paste(found$lhs, found$op, found$rhs), names(fitMeasures(fit)), "seconds"),
  value = c(found$est.std, fitMeasures(fit), seconds)), row.names = FALSE)
"""


def lavaan(X, pattern, options=""):
    """Its standardised estimates, its measures of fit and its time, by name."""
    model = "; ".join(f"{name} =~ {' + '.join(own)}" for name, own in pattern.items())
    command = [os.environ.get("RSCRIPT", "Rscript"), "-e", LAVAAN.format(model=model, options=options)]
    text = subprocess.run(command, input=X.to_csv(index=False), capture_output=True, text=True, check=True)
    found = pd.read_csv(io.StringIO(text.stdout), index_col="name")["value"]
    return found[~found.index.duplicated()]


def seconds(function):
    with threadpool_limits(1):
        start = time.process_time()
        return function(), time.process_time() - start


def fitted(X, pattern, **options):
    return NonlinearFactorAnalysis(pattern=pattern, random_state=0, **options).fit(X)


def beside(model, theirs, suffix=""):
    """The indices of both, and the largest differences of the estimates. A factor's sign is a convention."""
    pattern, ours = model.pattern, model.fit_indices_
    rows = {
        name: {"nlfa": ours[name], "lavaan": theirs.get(own + suffix, theirs[own])}
        for name, own in INDICES.items()
    }
    loadings = pd.DataFrame(
        {name: {j: theirs[f"{name} =~ {j}"] for j in own} for name, own in pattern.items()}
    )
    signs = np.sign((loadings * model.loadings_).sum())
    for name in "loadings_", "tested_loadings_":
        rows[f"{name} differ by"] = {"nlfa": (getattr(model, name) - loadings * signs).abs().max().max()}
    pairs = [(a, b) for a in pattern for b in pattern if f"{a} ~~ {b}" in theirs]
    apart = [
        model.factor_correlation_.loc[a, b] - signs[a] * signs[b] * theirs[f"{a} ~~ {b}"] for a, b in pairs
    ]
    return rows | {"correlations differ by": {"nlfa": np.abs(apart).max()}}


def abilities(folder, seeds):
    """Holzinger and Swineford's nine tests, as numbers."""
    X = problems.table(folder, "holzinger")[0].drop(columns="school")
    model = fitted(X, ABILITIES, kinds="gaussian")
    changes = model.modification_indices_.head(2).itertuples()
    gains = {f"gain of {row.column}, {row.other}": {"nlfa": row.chi_square} for row in changes}
    return beside(model, lavaan(X, ABILITIES)) | gains


def schools(folder, seeds):
    """The same by school: each structure's chi-square, and the flagged tests."""
    X = problems.table(folder, "holzinger")[0]
    model, rows = fitted(X, ABILITIES, kinds="gaussian", groups="school"), {}
    for name, equal in ("configural", ""), ("metric", '"loadings"'), ("scalar", '"loadings", "intercepts"'):
        theirs = lavaan(X, ABILITIES, ', group = "school"' + f", group.equal = c({equal})" * bool(equal))
        own = model.invariance_.loc[name, ["chi_square", "df", "delta_p_value", "rejected"]]
        rows[name] = {**own, "lavaan": theirs["chisq"], "lavaan's df": theirs["df"]}
    return rows | {
        name: {"chi_square": gain} for name, gain in model.dif_.query("flagged")["chi_square"].items()
    }


def personality(folder, seeds):
    """The 25 ratings of bfi, with their holes. lavaan's statistic is WLSMV, on pairwise correlations."""
    X = problems.table(folder, "bfi")[0][[item for own in TRAITS.values() for item in own]]
    fitted(X[:200], TRAITS)  # loads the kernels
    model, fitting = seconds(lambda: fitted(X, TRAITS))
    testing = seconds(lambda: (model.fit_indices_, model.loadings_std_error_))[1]
    theirs = lavaan(X, TRAITS, ', ordered = TRUE, missing = "pairwise"')
    rows = beside(model, theirs, ".scaled") | {
        "seconds": {"nlfa": fitting + testing, "lavaan": theirs["seconds"]}
    }
    by_likelihood = beside(model, lavaan(X, TRAITS, ', missing = "ml"'))["loadings_ differ by"]
    return rows | {"loadings_ differ from its ML by": by_likelihood}


def two_groups(seed, biased=(), rows=1000):
    """Two traits of six five-point items. Group y is 0.5 higher on trait a, and on the `biased` items."""
    rng = np.random.default_rng(seed)
    items, second = TWO["a"] + TWO["b"], np.arange(rows) % 2
    traits = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], rows) + np.outer(second, [0.5, 0])
    loadings = rng.uniform(0.55, 0.8, 12)
    responses = rng.normal(traits.repeat(6, axis=1) * loadings, np.sqrt(1 - loadings**2))
    responses += 0.5 * np.outer(second, np.isin(items, biased))
    answers = pd.DataFrame(1 + np.digitize(responses, [-1.2, -0.4, 0.4, 1.2]), columns=items)
    return answers.assign(group=np.array(["x", "y"])[second]), loadings


def bias(folder, seeds):
    """Two groups of 500, with two biased items of twelve: the share of samples, items or intervals."""
    found = []
    for seed in seeds:
        X, truth = two_groups(seed, BIASED)
        model = fitted(X, TWO, groups="group")
        flagged, means = model.dif_["flagged"], model.group_factors_.xs("y", level="group")
        covered = (means["mean"] - [0.5, 0]).abs() < 1.96 * means["mean_std_error"]
        loadings, errors = model.loadings_.sum(axis=1), model.loadings_std_error_.sum(axis=1)
        alike = fitted(two_groups(seed)[0].drop(columns="group"), TWO)
        found.append({
            "biased items flagged": flagged[BIASED].mean(),
            "other items flagged": flagged.drop(BIASED).mean(),
            "difference of 0.5 covered": covered["a"], "difference of 0 covered": covered["b"],
            "loadings covered": ((loadings - truth).abs() < 1.96 * errors).mean(),
            "true pattern rejected, within groups": model.fit_indices_["p_value"] < 0.05,
            "true pattern rejected, without groups or bias": alike.fit_indices_["p_value"] < 0.05,
            "equal loadings rejected": model.invariance_.loc["metric", "rejected"],
            "equal intercepts rejected": model.invariance_.loc["scalar", "rejected"],
        })  # fmt: skip
    return {name: {"share": share} for name, share in pd.DataFrame(found).astype(float).mean().items()}


def speed(folder, seeds):
    """Median seconds for 1,000 rows of 25 ratings, on five samples, and the median ratio."""
    bfi = problems.table(folder, "bfi")[0][[item for own in TRAITS.values() for item in own]]
    made_up = {name: range(5 * k, 5 * k + 5) for k, name in enumerate(TRAITS)}
    tables, rows = {"bfi": [], "made up": []}, {}
    for seed in seeds[:5]:
        rng = np.random.default_rng(seed)
        traits = rng.multivariate_normal(np.zeros(5), 0.3 + 0.7 * np.eye(5), 1000).repeat(5, axis=1)
        tables["bfi"].append((bfi.sample(1000, random_state=seed), TRAITS))
        tables["made up"].append(
            (np.digitize(rng.normal(0.7 * traits, 0.71), [-1.2, -0.4, 0.4, 1.2]), made_up)
        )
    fitted(bfi[:300], None)  # loads the kernels
    for name, own in tables.items():
        times = []
        for X, pattern in own:
            model, fitting = seconds(partial(fitted, X, pattern))
            testing = seconds(partial(getattr, model, "fit_indices_"))[1]
            default = seconds(partial(fitted, X, None))[1]
            times.append(
                {"pattern": fitting, "default": default, "ratio": fitting / default, "test": testing}
            )
        rows[name] = pd.DataFrame(times).median()
    return rows


if __name__ == "__main__":
    harness.main(__doc__, [abilities, schools, personality, bias, speed], seeds=list(range(100)))
