"""What the report says of the table itself: its holes, its kinds of column, and what was set aside."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nlfa.wording import column_names, modelled

BLOCK_CELLS = 1 << 22  # looked at together, since a large table lies on disk
HOLIEST = 5  # columns that are named
KINDS = {
    "real": ("Measurements", "numbers, which may be skewed or stop at a limit"),
    "gaussian": ("Measurements", "numbers, taken as they are"),
    "ordinal": ("Ratings", "ordered answers, whose steps need not be equal"),
    "count": ("Counts", "whole numbers of events"),
    "category": ("Categories", "labels without an order"),
    "covariate": (
        "Known causes",
        "covariates: their effect is allowed for, and the factors are what is left",
    ),
}
REASONS = {
    "constant": "The same in every row",
    "empty": "Empty",
    "text": "Text",
    "row ID": "Names the rows",
    "date": "Dates",
    "excluded": "Excluded on request",
    "colours the report": "Gives the groups",
    "time": "Orders the rows in time",
    "series": "Tells the series apart",
}


def contents(model: Any, X: pd.DataFrame, set_aside: Mapping[str, str]) -> dict[str, Any]:
    """`holes` has a count for each of the model's columns. The other counts are of those that it explains."""
    names, used = column_names(model), modelled(model)
    aside, kinds = dict(set_aside), defaultdict(list)
    for name, kind, scale, own in zip(names, model.kinds_.values(), model.scale_, used, strict=True):
        if own or kind == "covariate":
            kinds[kind].append(name)
        else:
            aside.setdefault(name, "constant" if scale == 0 else "empty")
    reasons = defaultdict(list)
    for name, reason in aside.items():
        reasons[REASONS.get(reason, reason.capitalize())].append(name)
    holes, in_rows = count_holes(model, X)
    known = [j for j, kind in enumerate(model.kinds_.values()) if kind == "covariate"]
    holiest = [j for j in np.argsort(-holes * used, kind="stable")[:HOLIEST] if holes[j] and used[j]]
    return {
        "kinds": [(*KINDS.get(kind, (kind.capitalize(), "")), own) for kind, own in kinds.items()],
        "n_used": int(used.sum()), "aside": dict(reasons), "n_aside": len(aside), "holes": holes,
        "n_holes": int(holes[used].sum()), "share": holes[used].sum() / max(len(X) * used.sum(), 1),
        "holey_rows": int(np.count_nonzero(in_rows)), "blank_rows": int(np.sum(in_rows == used.sum())),
        "unknown": [(names[j], int(holes[j])) for j in known if holes[j]],
        "holiest": [(names[j], holes[j] / len(X)) for j in holiest], "n_wild": len(model.wild_cells_),
    }  # fmt: skip


def count_holes(model: Any, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """In each of the model's columns, and in each row among the columns that it explains."""
    own = [not isinstance(name, str) or name not in model._reserved() for name in X.columns]
    step, used = max(BLOCK_CELLS // X.shape[1], 1), modelled(model)
    columns, rows = np.zeros(len(used), int), np.empty(len(X), int)
    for first in range(0, len(X), step):
        holes = X.iloc[first : first + step].isna().to_numpy()[:, own]
        columns += holes.sum(0)
        rows[first : first + step] = holes[:, used].sum(1)
    return columns, rows
