"""`nlfa info`, and what the other commands' summaries say of a model."""

import math
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import confirming
from nlfa.cli.console import CommandError, Console, aligned, figure, some
from nlfa.cli.features import levels_of, loaded_levels, rule_lines
from nlfa.wording import (
    best_counts,
    column_names,
    count_verdict,
    counted,
    covariate_names,
    cycles_found,
    has_pattern,
    instability,
    joined,
    modelled,
    nonlinearity,
    parallel_count,
    percent,
    trust,
)

_LEADING = 3  # columns named beside each factor
_HOLDS_ROWS = "The file holds training rows. Before sharing it, load it and save it again, which drops them."
MOST_LINES = 30  # of a table in a summary


def info(arguments: Namespace, console: Console) -> None:
    model = nlfa.load(arguments.model)
    names, kind = column_names(model, in_file=True), type(model).__name__
    if arguments.loadings:
        if kind != "NonlinearFactorAnalysis":
            raise CommandError(
                f"{arguments.model} is a saved {kind}, but --loadings needs a model from 'nlfa fit'."
            )
        console.say(*model.summary().split("\n"))
        return
    console.say(f"{arguments.model}: {kind}, fitted on {counted(len(names), 'column')}.")
    console.say(_HOLDS_ROWS if model.holds_rows_ else "The file holds no training rows.")
    console.say(f"Prior: {model.prior_}. Noise: {model.noise_}.", *rule_lines(model))
    if kind == "NonlinearFactorAnalysis":
        console.say(f"Rotation: {model.rotation or 'none'}.")
        console.say(*factor_lines(model), *confirming.lines(model), "Columns:")
        levels = levels_of(model)
        measures = zip(names, model.mean_, model.scale_, model.noise_std_, model.signal_share_, strict=True)
        rows = [
            (name, *(["-"] * 3 if name in levels else map(figure, sizes)), percent(share), kind)
            for (name, *sizes, share), kind in zip(measures, model.kinds_.values(), strict=True)
        ]
        console.say(*aligned(("column", "mean", "std", "noise std", "signal", "kind"), rows))
    elif kind == "Imputer":
        known = covariate_names(model, in_file=True)
        console.say(*[f"Covariates: {some(known, len(known))}."] * bool(known), *error_lines(model))
    else:
        names = [f"{name} ({kind})" for name, kind in zip(names, model.kinds_.values(), strict=True)]
        console.say(f"Columns: {some(names, len(names))}.", limit_line(model))
    console.say(*time_lines(model), *(f"Note: {note}" for note in getattr(model, "notes_", ())))


def factor_lines(model: Any) -> list[str]:
    lines = [] if model.converged_ else ["The fit was cut short."]
    if known := covariate_names(model, in_file=True):
        lines.append(f"Allowed for {joined(known)}; the factors are what is left.")
    if not model.n_components_:
        noise = ": the columns look like independent noise" * (model.dynamics_ == "none")
        return [*lines, f"Found no factors{noise}."]
    shares, factors, levels = (
        model.explained_variance_ratio_,
        model.get_feature_names_out(),
        loaded_levels(model),
    )
    names = [
        f"{name}={levels[name]}" if name in levels else name for name in column_names(model, in_file=True)
    ]
    found, rest = (
        "Found" if model.n_components == "auto" and not has_pattern(model) else "Fitted",
        "remaining " * bool(known or model.groups),
    )
    lines.append(
        f"{found} {counted(len(shares), 'factor')}, explaining {percent(shares.sum())} of the {rest}variance."
    )
    rows, measures = [], pd.concat([model.reliability_, model.stability_], axis=1).to_numpy()
    sizes = np.where(model.weak_factors_, "weak", np.where(model.major_factors_, "major", "minor"))
    for k, effects in enumerate(np.nan_to_num(model.loadings_.to_numpy().T)):
        leading = [j for j in np.argsort(-np.abs(effects))[:_LEADING] if effects[j]]
        moved = ", ".join("+-"[int(effects[j] < 0)] + names[j] for j in leading)
        trusted = ("-" if math.isnan(value) else f"{value:.2f}" for value in measures[k])
        rows.append((factors[k], f"{percent(shares[k])} ({sizes[k]})", *trusted, moved))
    lines += aligned(("factor", "explains", "reliability", "stability", "moves most"), rows)
    lines += filter(None, [instability(model, factors)])
    if model.weak_factors_.any():
        lines.append("A weak factor explains very little, or is poorly known for a typical row.")
    correlations = np.triu(model.factor_correlation_.to_numpy(), 1)
    if correlations.any():
        j, k = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        lines.append(
            f"The factors correlate, most of all {factors[j]} with {factors[k]} ({correlations[j, k]:.2f})."
        )
    return [*lines, nonlinearity(model)]


def count_lines(model: Any, evidence: pd.DataFrame) -> list[str]:
    """Which factors matter and, if each count was tried, what came of that."""
    if not (best := best_counts(evidence)):
        return [count_verdict(model, evidence)]
    header = "factors", "cost", "error on hidden cells", "eigenvalue", "by chance"
    rows = [
        (
            str(count), f"{row['cost']:.3f}" + " (least)" * (count == best["cost"]),
            f"{row['held_out_error']:.4f}" + " (least)" * (count == best["held_out_error"]),
            figure(row["eigenvalue"]), figure(row["parallel_eigenvalue"]),
        )
        for count, row in evidence.dropna(subset="cost").iterrows()
    ]  # fmt: skip
    return [count_verdict(model, evidence), *aligned(header, rows)]


def count_facts(evidence: pd.DataFrame) -> dict[str, Any]:
    """For summary.json."""
    best = {name: count for name, count in best_counts(evidence).items() if name in evidence}
    return {"n_factors_by": {"parallel_analysis": parallel_count(evidence), **best}}


def factor_facts(model: Any) -> dict[str, Any]:
    """For summary.json."""
    names, factors = column_names(model, in_file=True), model.get_feature_names_out().tolist()

    def by_column(values: np.ndarray) -> dict[str, float]:
        return {name: float(v) for name, v, own in zip(names, values, modelled(model), strict=True) if own}

    return {
        "n_factors": int(model.n_components_),
        "explained_variance_ratio": dict(zip(factors, model.explained_variance_ratio_.tolist(), strict=True)),
        "weak_factors": [name for name, weak in zip(factors, model.weak_factors_, strict=True) if weak],
        "major_factors": [name for name, major in zip(factors, model.major_factors_, strict=True) if major],
        "rotation": model.rotation,
        "reliability": model.reliability_.to_dict(),
        "stability": model.stability_.dropna().to_dict(),
        "factor_correlation": model.factor_correlation_.to_dict(),
        "residual_rms": None if math.isnan(model.residual_rms_) else model.residual_rms_,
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
    names, rows, known = column_names(imputer, in_file=True), [], covariate_names(imputer, in_file=True)
    for name, error, baseline in zip(names, imputer.error_, imputer.baseline_error_, strict=True):
        if name in (*imputer._reserved(), *known):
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
