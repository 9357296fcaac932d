"""Whether the scale of surprise keeps its promise, and whether the report still lists planted rows."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

import nlfa
from benchmarks import harness, problems
from nlfa.plot._surprise import limit

ROWS, PLANTED = 1000, 5
REAL = "bfi", "anxiety", "ability", "gss", "penguins", "wine_red", "concrete", "yeast"


def _linear(seed, rows, dof=None):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 0.5, (rows, 12))
    if dof:
        noise *= np.sqrt(dof / rng.chisquare(dof, (rows, 1)))
    return rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 12)) + noise


TABLES = {
    "linear": lambda seed, rows: pd.DataFrame(_linear(seed, rows)),
    "uneven noise": lambda seed, rows: pd.DataFrame(_linear(seed, rows, dof=6)),
    "40% holes": lambda seed, rows: pd.DataFrame(problems.hide(_linear(seed, rows), seed, 0.4)[0]),
    "curved": lambda seed, rows: pd.DataFrame(problems.mixture(seed, rows, 3, 15, 12, gaussian=True)[0]),
    "ratings": lambda seed, rows: problems.questionnaire(seed, rows, holes=0.03)[0],
    "counts": lambda seed, rows: pd.DataFrame(problems.recorded_mixture("counted", seed, 3, rows, 12)[0]),
}


def _counts(X, seed):
    """After the fit, rows are planted whose cells are random values of their columns, or random extremes."""
    model, rng = nlfa.NonlinearFactorAnalysis(random_state=seed).fit(X), np.random.default_rng(seed)
    scores = model.surprise(X)
    choices = {"random": lambda cells: cells, "extreme": lambda cells: np.sort(cells)[[0, -1]]}
    found = {}
    for name, among in choices.items():
        planted = pd.DataFrame(
            {key: rng.choice(among(np.array(X[key].dropna().unique())), PLANTED) for key in X}
        )
        found[f"{name}, listed"] = (model.surprise(planted) > limit(scores)).sum()
    return {
        "due above 3": np.isfinite(scores).sum() * ndtr(-3),
        "above 3": (scores > 3).sum(),
        "listed": (scores > limit(scores)).sum(),
        "tables that list": (scores > limit(scores)).any(),
        "planted": PLANTED,
        **found,
    }


def simulated(_, seeds):
    """Rows of clean tables of 1,000 rows, summed over the seeds."""
    return {
        name: pd.DataFrame([_counts(make(seed, ROWS), seed) for seed in seeds]).sum().to_dict()
        for name, make in TABLES.items()
    }


def real(folder, seeds):
    """Rows of public tables, up to 3,000 of each, with the first seed."""
    return {name: _counts(problems.table(folder, name)[0][:3000], seeds[0]) for name in REAL}


if __name__ == "__main__":
    harness.main(__doc__, [simulated, real], list(range(5)))
