"""`nlfa info`, and what the other commands' summaries say of a model."""

import math
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np

import nlfa
from nlfa.cli.console import Console, aligned, figure, some
from nlfa.cli.features import levels_of
from nlfa.wording import column_names, counted, cycles_found, percent, trust

_LEADING = 3  # columns named beside each factor
MOST_LINES = 30  # of a table in a summary


def info(arguments: Namespace, console: Console) -> None:
    model = nlfa.load(arguments.model)
    names, kind = column_names(model, in_file=True), type(model).__name__
    console.say(f"{arguments.model}: {kind}, fitted on {counted(len(names), 'column')}.")
    if kind == "NonlinearFactorAnalysis":
        console.say(f"Prior: {model.prior}. Noise: {model.noise}. Rotation: {model.rotation or 'none'}.")
        console.say(*factor_lines(model), "Columns:")
        levels = levels_of(model)
        measures = zip(names, model.mean_, model.scale_, model.noise_std_, model.signal_share_, strict=True)
        rows = [
            (name, *(["-"] * 3 if name in levels else map(figure, sizes)), percent(share), kind)
            for (name, *sizes, share), kind in zip(measures, model.kinds_.values(), strict=True)
        ]
        console.say(*aligned(("column", "mean", "std", "noise std", "signal", "kind"), rows))
    elif kind == "Imputer":
        console.say(*error_lines(model))
    else:
        names = [f"{name} ({kind})" for name, kind in zip(names, model.kinds_.values(), strict=True)]
        console.say(f"Columns: {some(names, len(names))}.", limit_line(model))
    console.say(*time_lines(model), *(f"Note: {note}" for note in getattr(model, "notes_", ())))


def factor_lines(model: Any) -> list[str]:
    lines = [] if model.converged_ else ["The fit was cut short."]
    if not model.n_components_:
        return [*lines, "Found no factors: the columns look like independent noise."]
    shares, names = model.explained_variance_ratio_, column_names(model, in_file=True)
    for name, levels in levels_of(model).items():
        if model.kinds_[name] != "ordinal":  # its loading is that of its commonest level
            names[names.index(name)] += f"={levels[0]}"
    found = "Found" if model.n_components == "auto" else "Fitted"
    lines.append(
        f"{found} {counted(len(shares), 'factor')}, explaining {percent(shares.sum())} of the variance."
    )
    loadings = model.components_ / np.where(model.scale_ > 0, model.scale_, np.inf)
    rows = []
    for k, effects in enumerate(np.nan_to_num(loadings)):
        leading = [j for j in np.argsort(-np.abs(effects))[:_LEADING] if effects[j]]
        share = percent(shares[k]) + (" (weak)" if model.weak_factors_[k] else "")
        rows.append(
            (f"factor_{k + 1}", share, ", ".join("+-"[int(effects[j] < 0)] + names[j] for j in leading))
        )
    lines += aligned(("factor", "explains", "moves most"), rows)
    if model.weak_factors_.any():
        lines.append("A weak factor explains very little, or is poorly known for a typical row.")
    gain = model.linear_cost_ - model.cost_
    if model.n_hidden_ and gain > 0:
        return [*lines, f"The nonlinear model beats the linear one by {figure(gain)} nats per row."]
    return [*lines, "Nonlinearity did not help, so the model is linear."]


def factor_facts(model: Any) -> dict[str, Any]:
    """For summary.json."""
    names, factors = column_names(model, in_file=True), model.get_feature_names_out().tolist()

    def by_column(values: np.ndarray) -> dict[str, float]:
        return {
            name: float(v) for name, v, scale in zip(names, values, model.scale_, strict=True) if scale > 0
        }

    return {
        "n_factors": int(model.n_components_),
        "explained_variance_ratio": dict(zip(factors, model.explained_variance_ratio_.tolist(), strict=True)),
        "weak_factors": [name for name, weak in zip(factors, model.weak_factors_, strict=True) if weak],
        "noise_std": by_column(model.noise_std_),
        "signal_share": by_column(model.signal_share_),
        "n_hidden": int(model.n_hidden_),
        "cost": float(model.cost_),
        "linear_cost": float(model.linear_cost_),
        "converged": bool(model.converged_),
    }


def time_facts(model: Any) -> dict[str, Any]:
    """For summary.json."""
    facts = {"time": model.time, "series": model.series, "dynamics": model.dynamics_}
    return facts | {"periods": model.periods_.tolist()} if model.time else {}


def error_lines(imputer: Any, holes: Mapping[str, int] | None = None) -> list[str]:
    """Each column's error on held-out cells. Given the columns' `holes`, those with most come first."""
    names, rows = column_names(imputer, in_file=True), []
    for name, error, baseline in zip(names, imputer.error_, imputer.baseline_error_, strict=True):
        if name in (imputer.time, imputer.series):
            continue
        if name in imputer.categories_:
            errors = ["-" if math.isnan(share) else f"{share:.0%} wrong" for share in (error, baseline)]
        else:
            errors = [figure(error), figure(baseline)]
        counts = [f"{holes[name]:,}"] if holes else []
        rows.append((name, *counts, *errors, trust(error, baseline)))
    if holes and len(rows) > MOST_LINES:
        rows.sort(key=lambda row: -holes[row[0]])
    header = ("column", *(["filled"] if holes else []), "error", "column mean's", "trust")
    return [
        "The error to expect, measured on held-out cells:",
        *aligned(header, rows, MOST_LINES if holes else None),
        "Errors are RMSE in the column's units."
        + " For levels, the commonest stands in for the mean." * bool(imputer.categories_),
    ]


def time_lines(model: Any) -> list[str]:
    return [text] if (text := cycles_found(model)) else []


def limit_line(monitor: Any) -> str:
    return (
        f"A score below {figure(monitor.offset_, 4)} is an alarm; "
        f"{100 * monitor.false_alarm_rate:g}% of normal rows are expected to raise one."
    )
