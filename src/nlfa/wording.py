"""How counts, shares and columns are written, wherever people read them."""

import math
from collections.abc import Sequence
from typing import Any

from nlfa.messages import listed

# An imputer's error over that of the column mean. These explain 75% and 19% of a column's variance.
HIGH_TRUST, LOW_TRUST = 0.5, 0.9
CLOSE_CALL = 1.05  # times the eigenvalue of chance; another sample of rows could well fall below that
BENT = 0.2  # a line that misses this share of a column's curve is a poor account of it
STABLE = 0.85  # the customary least correlation at which two factors count as alike
SETTLED = "covariate", "derived", "group-level"  # the kinds that have no loadings
SALIENT = 0.3  # the customary least loading that is worth reading
CLEAR_GAIN = 0.02  # nats per cell; a smaller gain is like shrinking every column's noise by under 2%


def decimals(value: float, digits: int = 2) -> str:
    """As a paper prints a loading or a correlation."""
    return "-" if math.isnan(value) else f"{round(value, digits) + 0.0:.{digits}f}"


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


def factor_names(model: Any) -> list[str]:
    """For a picture or a sentence: a factor that has no name of its own is 'factor 1'."""
    names = enumerate(model.get_feature_names_out(), 1)
    return [f"factor {k}" if name == f"factor_{k}" else name for k, name in names]


def covariate_names(model: Any, in_file: bool = False) -> list[str]:
    kinds = zip(column_names(model, in_file), model.kinds_.values(), strict=True)
    return [name for name, kind in kinds if kind == "covariate"]


def has_pattern(model: Any) -> bool:
    return bool(model.prior_ == "correlated")


def modelled(model: Any) -> Any:
    """For each column, whether the factors may move it: it varies, and nothing else settles it."""
    return (model.scale_ > 0) & [kind not in SETTLED for kind in model.kinds_.values()]


def joined(items: Sequence[str], most: int = 8) -> str:
    """A list within a sentence."""
    if len(items) > most + 1:
        return listed(items, most=most)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def parallel_count(evidence: Any) -> int:
    """The factors that parallel analysis keeps: those before the first eigenvalue that chance could give."""
    return int((evidence["eigenvalue"] > evidence["parallel_eigenvalue"]).cumprod().sum())


def best_counts(evidence: Any) -> dict[str, int]:
    """The counts with the least cost and held-out error, and the fewest within two standard errors of it."""
    if "cost" not in evidence or evidence["held_out_error"].isna().all():
        return {}
    errors = evidence["held_out_error"]
    near = errors - errors.min() <= 2 * evidence["held_out_std_error"].fillna(0)
    least = {"cost": int(evidence["cost"].idxmin()), "held_out_error": int(errors.idxmin())}
    return least | {"within_error": int(near.idxmax())}


def count_verdict(model: Any, evidence: Any) -> str:
    """Which factors matter, and what a second opinion says if `evidence` is not None."""
    found, major, sentences = model.n_components_, int(model.major_factors_.sum()), []
    if model.n_components != "auto" or has_pattern(model):
        sentences.append("The number of factors was set, not learned.")
    if found and major == found:
        subject = {1: "The factor is", 2: "Both factors are"}.get(found, f"All {found} factors are")
        sentences.append(f"{subject} major.")
    elif found:
        split = f"Of the {found} factors, {major or 'none'} {'is' if major <= 1 else 'are'} major"
        split += f" and {found - major} minor{' or weak' * bool(model.weak_factors_.any())}" * bool(major)
        sentences.append(f"{split if found > 1 else 'The factor is minor'}: a minor one explains little.")
    if evidence is not None:
        kept = parallel_count(evidence)
        amount = "at least " * (kept == len(evidence)) + str(kept or "none")
        last = evidence.iloc[kept - 1]
        narrowly = kept and last["eigenvalue"] < CLOSE_CALL * last["parallel_eigenvalue"]
        close = ", but only just" if narrowly else ""
        also = "also " * (kept in (found, major))
        sentences.append(f"Parallel analysis, the usual second opinion, {also}suggests {amount}{close}.")
    return " ".join(sentences)


def instability(model: Any, names: Sequence[str], major_only: bool = False) -> str:
    """Says which factors a refit would not find again; nothing if it would find all."""
    unstable = (model.stability_.to_numpy() < STABLE) & (model.major_factors_ | (not major_only))
    if not (own := [name for name, is_own in zip(names, unstable, strict=True) if is_own]):
        return ""
    them = "it" if len(own) == 1 else "them"
    return (
        f"Do not interpret {joined(own)} alone: a refit would not find {them} again (stability below "
        f"{STABLE}). Fills and scores of rows do not depend on that."
    )


def nonlinear_gain(model: Any) -> float:
    return max(model.linear_cost_ - model.cost_, 0) if model.n_hidden_ else 0


def bent_columns(model: Any) -> int:
    """How many columns their loadings describe poorly. A linear model's bend only as they are recorded."""
    return int((model.curvature_ > BENT).sum()) if nonlinear_gain(model) else 0


def nonlinearity(model: Any) -> str:
    if has_pattern(model):
        return "The factors are those of the given pattern, and act along straight lines."
    if not nonlinear_gain(model):
        return "Nonlinearity did not help: the factors act along straight lines."
    if nonlinear_gain(model) <= CLEAR_GAIN * modelled(model).sum():
        return "Nonlinearity helped only a little: a straight-line model does almost as well."
    return "Nonlinearity helped: curves describe this table clearly better than straight lines do."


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


def modes_listed(monitor: Any) -> list[dict[str, Any]]:
    """A monitor's modes in words, with their typical values. Without stamps, rows are counted from 1."""
    stamped, result = monitor._timing_ and monitor._timing_.clock.unit != "rows", []
    for one, typical in zip(monitor.modes_.itertuples(), monitor._modes_.typical, strict=True):
        span = f"{one.first} to {one.last}" if stamped else f"rows {one.first + 1:,} to {one.last + 1:,}"
        fate = (
            "struck out"
            if one.struck == 1
            else f"normal, but {percent(one.struck)}"
            if one.struck
            else "normal"
        )
        values = dict(zip(column_names(monitor), typical, strict=True))
        when = f"{span}, in {counted(one.periods, 'period')}"
        result.append({"mode": one.Index, "share": one.share, "when": when, "fate": fate, "typical": values})
    return result
