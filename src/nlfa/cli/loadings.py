"""A factor model's tables for a paper, as columns to write."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nlfa.cli.features import levels_of
from nlfa.cli.outputs import Columns, unused
from nlfa.wording import column_names


def loading_columns(model: Any) -> Columns:
    """A row for each of the model's columns. A category's numbers are those of the `level` that is given."""
    names, kinds = column_names(model, in_file=True), list(model.kinds_.values())
    first = {"column": pa.array(names, pa.string()), "kind": pa.array(kinds, pa.string())}
    if "category" in kinds:
        levels = loaded_levels(model)
        first["level"] = pa.array([levels.get(name) for name in names], pa.string())
    shared = model.communalities_.to_numpy()
    last = {"communality": shared, "uniqueness": 1 - shared, "curvature": model.curvature_.to_numpy()}
    taken = {*first, *last}
    loadings = _by_factor(model.loadings_, taken)
    errors = _by_factor(
        model.loadings_std_error_.set_axis(list(loadings), axis=1).add_suffix("_std_error"), taken
    )
    return first | loadings | errors | last


def loaded_levels(model: Any) -> dict[str, str]:
    """For each column of unordered levels, the one that its loadings are about."""
    levels = levels_of(model, words_only=False).items()
    return {name: str(own[0]) for name, own in levels if model.kinds_[name] not in ("ordinal", "covariate")}


def evidence_columns(evidence: pd.DataFrame) -> Columns:
    return {"factors": evidence.index.to_numpy()} | {
        str(name): cells.to_numpy() for name, cells in evidence.items()
    }


def _by_factor(table: pd.DataFrame, taken: set[str]) -> dict[str, np.ndarray]:
    """A factor may have been given the name of another column."""
    return {unused(str(name), "_factor", taken): cells.to_numpy() for name, cells in table.items()}
