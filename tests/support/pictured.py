"""Small fitted models, shared by the tests of the plots and of the report."""

import functools
import warnings

import numpy as np
import pandas as pd

import nlfa
from benchmarks import problems

HOSTILE = ["<img src=x>", "$a_{$", "_hidden", "</text><script>a()</script>", "温度 & \x00\n{{ 1 + 1 }}"]
KINDS = ("none", "one", "curved", "many", "mixed")
WILD_ROW, BROKEN_ROW, EMPTY_ROW = 17, 40, 60


def _table(kind):
    rng = np.random.default_rng(0)
    if kind == "none":
        return pd.DataFrame(rng.normal(size=(200, 5)), columns=HOSTILE), {}
    if kind == "one":
        values = rng.normal(size=(200, 1)) * [1, -2, 3] + 0.3 * rng.normal(size=(200, 3))
        return pd.DataFrame(values, columns=HOSTILE[:3]), {"n_components": 1}
    if kind == "mixed":
        cause = rng.normal(size=300)
        noisy = iter(cause + 0.3 * rng.normal(size=(4, 300)))
        lead = np.exp(next(noisy)).round(2)
        columns = {
            "cause": cause + 0.1 * rng.normal(size=300),
            "size": np.exp(next(noisy)),
            "visits": rng.poisson(np.exp(cause)),
            "often": np.array(["Never", "Sometimes", "Always"])[np.digitize(next(noisy), [-0.7, 0.7])],
            "group": np.array(HOSTILE[2::-1])[np.digitize(next(noisy), [-1, -0.3])],
            "lead": pd.Series(lead, dtype=object).where(lead >= 0.5, "<0.5"),
        }
        return pd.DataFrame(columns), {"n_components": 1}
    if kind == "many":
        weights = rng.normal(size=(20, 500)) * np.linspace(1, 0.2, 20)[:, None]
        values = rng.normal(size=(80, 20)) @ weights + rng.normal(size=(80, 500))
        return pd.DataFrame(values).add_prefix("gene "), {"n_components": 20, "max_iter": 4, "tol": 0}
    values = problems.hide(problems.mixture(0, 300, 2, 10, 8, gaussian=True)[0], 0, 0.03)[0]
    frame = pd.DataFrame(values, columns=[*HOSTILE, "f", "g", "h"]).assign(constant=5.0, empty=np.nan)
    frame.loc[WILD_ROW, "f"] = 1e12
    frame.loc[EMPTY_ROW] = np.nan
    return frame, {"n_components": 2}


@functools.cache
def fitted(kind):
    """A model and its table. In the curved table, one cell of BROKEN_ROW has moved since the fit."""
    table, options = _table(kind)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = nlfa.NonlinearFactorAnalysis(random_state=0, **options).fit(table)
    if kind == "curved":
        table.loc[BROKEN_ROW, "g"] += 2
    return model, table


@functools.cache
def named():
    """A questionnaire of three correlated traits. Two of them, and one item, have hostile names."""
    table = problems.questionnaire(0, 300, holes=0.02)[0].rename(columns={"A1": HOSTILE[3]})
    model = nlfa.NonlinearFactorAnalysis(3, rotation="oblimin", random_state=0).fit(table)
    return model.name_factors([*HOSTILE[:2], "calm"]), table
