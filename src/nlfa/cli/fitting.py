"""`nlfa fit`, and `nlfa report`, which writes the same files from a saved model."""

import shutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import nlfa
from nlfa.cli import annotated, confirming, naming, outputs, tables
from nlfa.cli.applying import factor_columns, loaded, opened
from nlfa.cli.console import CommandError, Console, plain
from nlfa.cli.describing import count_facts, count_lines, factor_facts, factor_lines, time_facts, time_lines
from nlfa.cli.features import GROUPS, Features, choose, column_facts, column_lines, fit_to, loaded_levels
from nlfa.io.h5ad import is_h5ad
from nlfa.io.table import Batch, Table
from nlfa.io.writing import write_table
from nlfa.wording import column_names

_TABLES = "factors.csv", "loadings.csv", "evidence.csv"
FILES = "model.nlfa", *_TABLES, "summary.txt", "summary.json", "report.html"
ANNOTATED = "factors.h5ad"


def fit(arguments: Namespace, console: Console) -> None:
    model = unfitted(arguments)
    outputs.check_outputs(arguments, [arguments.out / name for name in _files(arguments)])
    ignored = [name for name in arguments.exclude if name != arguments.color]
    table = tables.read(arguments.file, arguments, console, ignore=ignored)
    fit_and_publish(model, table, arguments, console, {})


def report(arguments: Namespace, console: Console) -> None:
    outputs.check_outputs(arguments, [arguments.out / name for name in _files(arguments)])
    model = loaded(arguments)
    if not hasattr(model, "feature_names_in_"):
        raise CommandError(
            f"{arguments.model} has no names for its columns. Fit it to a data frame or a file."
        )
    naming.name_factors(model, arguments)
    console.warn(*model.notes_)
    features = opened(model, arguments.file, arguments, console)
    table, used = features.table, set(features.table.match(features.names))
    aside = {c.name: c.reason or "not in the model" for c in table.columns if c.name not in used}
    if arguments.color is not None and (name := table.column(arguments.color).name) in aside:
        aside[name] = GROUPS
    arguments.seed = model.random_state if isinstance(model.random_state, int) else None
    _publish(model, replace(features, aside=aside), features.frame(), arguments, console, {})


def _files(arguments: Namespace) -> list[str]:
    return [*FILES, ANNOTATED] if is_h5ad(arguments.file) else list(FILES)


def unfitted(arguments: Namespace) -> nlfa.NonlinearFactorAnalysis:
    confirming.check_options(arguments)
    if arguments.rotation and arguments.prior == "independent":
        raise CommandError("--rotation would mix the sources that --prior independent separates.")
    return nlfa.NonlinearFactorAnalysis(
        arguments.factors or "auto", noise=arguments.noise, prior=arguments.prior, rotation=arguments.rotation
    )


def fit_and_publish(
    model: Any, table: Table, arguments: Namespace, console: Console, copies: dict[str, Path]
) -> pd.DataFrame:
    """Returns the rows that were fitted. `copies` are further files for the folder of results."""
    features = choose(table, arguments, console)
    model.set_params(pattern=confirming.asked_pattern(table, arguments) or None)
    naming.check_names(arguments, [*features.outcomes, *(model.pattern or ())])
    X = features.frame()
    with console.placing(table.where):
        fit_to(model, features, X, arguments)
    naming.name_factors(model, arguments)
    _publish(model, features, X, arguments, console, copies)
    return X


def _publish(
    model: Any, features: Features, X: pd.DataFrame, arguments: Namespace, console: Console, copies: dict
) -> None:
    table, aside, evidence = features.table, dict(features.aside), _evidence(model, X, arguments)
    for name, scale in zip(features.names, model.scale_, strict=True):
        if not scale > 0:
            aside[name] = "constant" if scale == 0 else "empty"  # also one that varies by rounding alone
    features = replace(features, aside=aside)

    with outputs.publishing(arguments.out, [*_files(arguments), *copies]) as paths:
        kept = annotated.Factors(model, table.n_rows) if ANNOTATED in paths else None

        def results(batch: Batch) -> outputs.Columns:
            columns = factor_columns(model, features.frame(batch))
            return kept.add(batch, columns) if kept else columns

        factors = outputs.beside_labels(table, table.match(features.outcomes), results, console)
        console.warn(*write_table(paths["factors.csv"], factors))
        if kept:
            kept.write(arguments.file, paths[ANNOTATED], console)
        console.warn(*write_table(paths["loadings.csv"], [_loading_columns(model)]))
        write_table(paths["evidence.csv"], [dict(evidence.reset_index(names="factors").items())])
        text = "".join(f"{plain(line)}\n" for line in model.summary().split("\n"))
        paths["summary.txt"].write_text(text, "utf-8", "replace")
        page = _page(model, features, X, evidence, arguments, console.warnings)
        paths["report.html"].write_text(page, "utf-8", "replace")
        summary = {
            "file": arguments.file.name,
            "n_rows": table.n_rows,
            **column_facts(model, features),
            **factor_facts(model),
            **count_facts(evidence),
            **confirming.facts(model),
            **time_facts(model),
        }
        outputs.write_summary(paths["summary.json"], summary, arguments, console)
        model.set_params(n_jobs=None).save(paths["model.nlfa"])  # threads are for whoever loads it to choose
        for name, source in copies.items():
            shutil.copyfile(source, paths[name])
    console.say(*column_lines(model, features), *factor_lines(model), *count_lines(model, evidence))
    console.say(*confirming.lines(model), *naming.direction_lines(model, arguments))
    console.say(*time_lines(model), f"Wrote {', '.join(paths)} in {arguments.out}.")


def _evidence(model: Any, X: pd.DataFrame, arguments: Namespace) -> pd.DataFrame:
    """Parallel analysis and, with --evidence, the cost and the error of the counts that were tried."""
    evidence = model.set_params(verbose=1).parallel_analysis(X)
    if arguments.evidence:
        evidence = evidence.join(model.count_evidence(X).drop(columns=evidence.columns), how="outer")
    model.set_params(verbose=0)
    return evidence


def _loading_columns(model: Any) -> outputs.Columns:
    """A row for each of the model's columns. A category's numbers are those of the `level` that is given."""
    names, kinds = column_names(model, in_file=True), list(model.kinds_.values())
    first = {"column": pa.array(names, pa.string()), "kind": pa.array(kinds, pa.string())}
    if "category" in kinds:
        first["level"] = pa.array(map(loaded_levels(model).get, names), pa.string())
    shared = model.communalities_.to_numpy()
    last = {"communality": shared, "uniqueness": 1 - shared, "curvature": model.curvature_.to_numpy()}
    tested = getattr(model, "tested_loadings_", pd.DataFrame())
    taken = {*first, *last}  # a factor may have been given the name of another column
    factors = [outputs.unused(name, "_factor", taken) for name in model.loadings_]
    errors = [outputs.unused(f"{name}_std_error", "_factor", taken) for name in factors]
    numbers = np.hstack([model.loadings_, model.loadings_std_error_])
    last |= {
        outputs.unused(f"{name}_tested", "_factor", taken): own.to_numpy() for name, own in tested.items()
    }
    return first | dict(zip(factors + errors, numbers.T, strict=True)) | last


def _page(
    model: Any, features: Features, X: pd.DataFrame, evidence: pd.DataFrame, arguments: Namespace, notes: list
) -> str:
    from nlfa.report.page import render

    table = features.table

    def colours(rows: np.ndarray) -> pd.Series:
        column, batch = table.column(arguments.color), table.take(rows)
        values: Any = batch.numbers([column.name])[:, 0] if column.numeric else batch.labels(column.name)
        if column.order:  # the legend follows it
            values = pd.Categorical(values, column.order)
        return pd.Series(values, name=column.name)

    return render(
        model,
        X,
        title=arguments.file.name,
        color=None if arguments.color is None else colours,
        row_names=lambda rows: tables.row_names(table, table.take(rows)),
        notes=notes,
        set_aside=features.aside,
        evidence=evidence,
    )
