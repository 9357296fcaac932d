"""The report's tables of factors and of loadings."""

from typing import Any

import numpy as np

from nlfa.plot._columns import picked_in_turns
from nlfa.plot._levels import pictured_names
from nlfa.wording import BENT, SALIENT, STABLE, bent_columns, factor_names, has_pattern, modelled

NAMED_LOADINGS = 4  # in each direction, for each factor
MOST_LOADINGS = 6000  # cells; a larger table is slow to open and to sort


def factor_rows(model: Any) -> list[dict[str, Any]]:
    """For each factor, the columns that it moves at least half as much as its leading one."""
    names, rows = pictured_names(model), []
    own = zip(
        factor_names(model), np.nan_to_num(model.loadings_.to_numpy().T), model.explained_variance_ratio_,
        model.major_factors_, model.weak_factors_, model.reliability_, model.stability_, strict=True,
    )  # fmt: skip
    for name, effects, share, major, weak, reliability, stability in own:
        order = np.argsort(-np.abs(effects), kind="stable")
        main = order[np.abs(effects[order]) > 0.5 * np.abs(effects).max()]
        sides = main[effects[main] > 0], main[effects[main] < 0]
        named = [([names[j] for j in side[:NAMED_LOADINGS]], len(side[NAMED_LOADINGS:])) for side in sides]
        rows.append({
            "name": name, "share": share, "size": "weak" if weak else "major" if major else "minor",
            "reliability": reliability, "stability": stability, "unstable": stability < STABLE,
            "sides": named, "folded": not major and model.major_factors_.any(),
        })  # fmt: skip
    return rows


def loading_table(model: Any) -> dict[str, Any]:
    """Columns are grouped by the factor on which they load most. Of too many, factors take turns to pick."""
    used, names = np.flatnonzero(modelled(model)), pictured_names(model)
    loadings, errors = model.loadings_.to_numpy(), model.loadings_std_error_.to_numpy()
    communalities, curvatures = model.communalities_.to_numpy(), model.curvature_.to_numpy()
    sizes, most = np.nan_to_num(np.abs(loadings)), MOST_LOADINGS // (model.n_components_ + 3)
    shown = used[picked_in_turns(sizes[used], most)]
    fixed = (loadings == 0) & has_pattern(model)
    loadings, errors = np.where(fixed, np.nan, loadings), np.where(fixed, np.nan, errors)
    rows = [
        {
            "position": j, "name": names[j], "cells": list(zip(loadings[j], errors[j], strict=True)),
            "communality": communalities[j], "curvature": curvatures[j],
        }
        for j in shown
    ]  # fmt: skip
    correlation = model.factor_correlation_.to_numpy()
    return {
        "rows": rows, "salient": SALIENT, "bent": BENT, "n_bent": bent_columns(model),
        "correlation": None if np.allclose(correlation, np.eye(len(correlation))) else correlation,
    }  # fmt: skip
