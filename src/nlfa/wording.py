"""How counts, shares and columns are written, wherever people read them."""

import math
from typing import Any

# An imputer's error over that of the column mean. These explain 75% and 19% of a column's variance.
HIGH_TRUST, LOW_TRUST = 0.5, 0.9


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


def trust(error: float, baseline: float) -> str:
    if math.isnan(error + baseline):
        return "not measured"
    if error <= HIGH_TRUST * baseline:
        return "high"
    return "some" if error < LOW_TRUST * baseline else "low"


def cycles_found(model: Any) -> str:
    """What a model learned of time; nothing if its rows stand alone."""
    if model.dynamics_ == "none":
        return ""
    periods = [f"{period:,.4g}" if period < 1000 else f"{period:,.0f}" for period in model.periods_]
    cycles = f"{'a cycle' if len(periods) == 1 else 'cycles'} of {' and '.join(periods)} steps"
    return f"Rows follow {model.dynamics_} dynamics in time, with {cycles if periods else 'no cycle'}."


def rows_from_one(monitor: Any, episodes: Any) -> Any:
    """The episodes of a file. Without stamps, its rows are counted from 1."""
    places = {name: episodes[name] + 1 for name in ("start", "end", "peak") if monitor.time is True}
    return episodes.assign(**places)
