"""What the report says of the rows: their map, their groups, and those that stand out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from nlfa.monitoring.tail import FEWEST_ROWS
from nlfa.plot import _surprise
from nlfa.plot._groups import Comparison, Groups, is_amount, level_name
from nlfa.plot._style import BLUE, factor_name
from nlfa.report.words import clipped
from nlfa.wording import column_names, covariate_names, factor_names, joined, percent

CLEAR_DISTANCE = 3  # standard deviations; a nearer cell is no explanation of its row
MOST_UNUSUAL = 100  # rows that are listed


def map_data(
    model: Any, posterior: Sequence[np.ndarray], positions: np.ndarray, names: Sequence[Any],
    scores: np.ndarray, values: pd.Series | None, groups: Groups | None,
) -> dict[str, Any]:  # fmt: skip
    """For the page's script. Everything is given for the mapped rows alone, and numbers go in hundredths."""

    def hundredths(numbers: np.ndarray) -> list[Any]:
        return np.nan_to_num(100 * numbers).clip(-1e9, 1e9).round().astype(int).T.tolist()

    data = {
        "factors": [factor_name(model, k) for k in range(model.n_components_)],
        "means": hundredths(posterior[0]), "stds": hundredths(posterior[1]),
        "rows": list(map(clipped, names)),
        "positions": (positions + 1).tolist() if model.n_components_ == 1 else None,
        "unusual": np.flatnonzero(scores[positions] > _surprise.limit(scores)).tolist(),
        "title": None, "groups": [""], "colours": [BLUE], "codes": [0] * len(positions), "values": None,
    }  # fmt: skip
    if values is None or groups is None:
        return data
    own = is_amount(values.infer_objects()) or values.nunique() > groups.proper.sum()
    cells = [None if pd.isna(value) else clipped(level_name(value)) for value in values]
    return data | {
        "title": clipped("group" if values.name is None else values.name),
        "groups": list(map(clipped, groups.names)), "colours": groups.colours, "codes": groups.codes.tolist(),
        "values": cells if own else None,
    }  # fmt: skip


def group_table(model: Any, groups: Groups, comparison: Comparison, title: Any) -> dict[str, Any]:
    names, tested = list(map(clipped, groups.names)), np.flatnonzero(comparison.tested)
    factors, title = factor_names(model), "the colour" if title is None else clipped(title)
    independent = model.dynamics_ == "none"
    if len(tested) < 2:
        finding = f"Too few rows share a value of {title} for groups to be compared."
    elif title in map(clipped, covariate_names(model)):
        finding = (
            f"The effect of {title} was taken out of the factors, so its groups should be alike on them. "
            "To compare the groups, fit without that covariate."
        )
    elif independent and not comparison.clear.any():
        finding = f"The groups of {title} do not differ clearly on any factor."
    else:
        k = int(np.argmax(np.nan_to_num(comparison.shares) + comparison.clear))
        low, high = (names[tested[pick(comparison.means[tested, k])]] for pick in (np.argmin, np.argmax))
        share = percent(comparison.shares[k])
        finding = (
            f"The groups of {title} differ most on {factors[k]}, and account for "
            f"{share} of its variance: it is highest in “{high}” and lowest in “{low}”."
        )
        if others := [name for j, name in enumerate(factors) if comparison.clear[j] and j != k]:
            finding += f" They also differ on {joined(others)}."
    rows = [
        {"name": name, "size": size, "cells": list(zip(means, margins, strict=True))}
        for name, size, means, margins in zip(names, *comparison[:3], strict=True)
        if size
    ]
    return {
        "title": title, "finding": finding, "rows": rows, "compared": len(tested) > 1,
        "independent": independent, "shares": comparison.shares, "differ": comparison.clear,
    }  # fmt: skip


def listed_rows(scores: np.ndarray) -> np.ndarray:
    """Those beyond the limit, or else the few that come nearest to it."""
    beyond = np.count_nonzero(scores > _surprise.limit(scores))
    return _surprise.most_unusual(scores, int(np.clip(beyond, _surprise.MARKED_ROWS, MOST_UNUSUAL)))


def unusual_table(
    model: Any, X: pd.DataFrame, scores: np.ndarray, worst: np.ndarray, labels: Sequence[Any]
) -> dict[str, Any]:
    names, limit, judged = column_names(model), _surprise.limit(scores), int(np.isfinite(scores).sum())
    reasons = _surprise.reasons(model, X, worst) if len(worst) else []
    rows = [
        {
            "name": clipped(label), "surprise": score, "column": names[why.column], "why": why,
            "unit": np.fmin(why.gap, model.scale_[why.column] or np.nan),
            "stands_out": why.distance >= CLEAR_DISTANCE,
        }
        for label, score, why in zip(labels, scores[worst], reasons, strict=True)
    ]  # fmt: skip
    count = int(np.count_nonzero(scores > limit))
    return {
        "beyond": rows[:count], "near": rows[count:], "count": count, "limit": limit,
        "measured": judged >= FEWEST_ROWS, "above_three": int(np.count_nonzero(scores > 3)),
        "due": judged * ndtr(-3),
    }  # fmt: skip
