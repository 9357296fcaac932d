"""How counts, shares and columns are written, wherever people read them."""

import math
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Never rounded to all or nothing unless it is."""
    if math.isnan(share):
        return "-"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{min(share, 0.999):.1%}" if 0 < share < 0.1 or 0.995 <= share < 1 else f"{share:.0%}"


def column_names(model: Any, in_file: bool = False) -> list[str]:
    """An array's columns go by position or, `in_file`, by the names that a file without a header gets."""
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    return [f"column_{j + 1}" if in_file else f"column {j}" for j in range(model.n_features_in_)]
