"""How much each covariate moves the columns, for the report."""

from typing import Any

import numpy as np
import pandas as pd

from nlfa.plot._columns import mirrored_draws
from nlfa.plot._levels import means_at, pictured_names
from nlfa.plot._map import mapped_rows
from nlfa.wording import column_names, modelled

VALUES = 400  # rows whose values of a covariate stand for all
MOST_CELLS = 1 << 22  # that are computed for one covariate, which limits the draws for a very wide table
MOST_DRAWS = 16  # settings of the factors, over which an effect is averaged
NAMED_COLUMNS, LEAST_SHARE = 5, 0.01


def covariate_rows(model: Any, X: pd.DataFrame) -> list[dict[str, Any]]:
    """The share of each column's variance that a covariate gives while the others are at their averages."""
    places = [j for j, kind in enumerate(model.kinds_.values()) if kind == "covariate"]
    if not places:
        return []
    names, used = pictured_names(model), np.flatnonzero(modelled(model))
    rows = X.iloc[mapped_rows(len(X), VALUES)]
    pairs = np.clip(MOST_CELLS // (2 * len(rows) * len(names)), 1, MOST_DRAWS // 2)
    draws = mirrored_draws(model, pairs)
    codes, found = model._read(rows).codes, []
    for j in places:
        given = np.where(np.arange(codes.shape[1]) == j, codes, np.nan)[~np.isnan(codes[:, j])]
        shares = np.zeros(len(used))
        if len(given):
            means = [means_at(model, np.tile(each, (len(given), 1)), given)[:, used] for each in draws]
            shares = np.minimum(np.mean(means, axis=0).var(0) / model.scale_[used] ** 2, 1)
        most = [k for k in np.argsort(-shares, kind="stable")[:NAMED_COLUMNS] if shares[k] >= LEAST_SHARE]
        columns = [(names[used[k]], shares[k]) for k in most]
        found.append({"name": column_names(model)[j], "share": shares.mean(), "columns": columns})
    return found
