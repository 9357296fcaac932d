"""`nlfa fit`."""

import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.applying import factor_columns
from nlfa.cli.console import CommandError, Console
from nlfa.cli.describing import factor_facts, factor_lines, time_facts, time_lines
from nlfa.cli.features import asked_kinds, choose, column_lines, naming_options, used_kinds
from nlfa.io.table import Table
from nlfa.io.writing import write_table

FILES = ("model.nlfa", "factors.csv", "summary.json", "report.html")


def fit(arguments: Namespace, console: Console) -> None:
    model = unfitted(arguments)
    outputs.check_outputs(arguments, [arguments.out / name for name in FILES])
    ignored = [name for name in arguments.exclude if name != arguments.color]
    table = tables.read(arguments.file, arguments, console, ignore=ignored)
    fit_and_publish(model, table, arguments, console, {})


def unfitted(arguments: Namespace) -> nlfa.NonlinearFactorAnalysis:
    if arguments.rotation and arguments.prior == "independent":
        raise CommandError("--rotation would mix the sources that --prior independent separates.")
    return nlfa.NonlinearFactorAnalysis(
        arguments.factors or "auto",
        noise=arguments.noise,
        prior=arguments.prior,
        rotation=arguments.rotation,
        n_jobs=arguments.jobs,
        random_state=arguments.seed,
        verbose=1,
    )


def fit_and_publish(
    model: nlfa.NonlinearFactorAnalysis,
    table: Table,
    arguments: Namespace,
    console: Console,
    copies: dict[str, Path],
) -> pd.DataFrame:
    """Returns the rows that were fitted. `copies` are further files for the folder of results."""
    features, aside = choose(table, arguments, console)
    table, names, X = features.table, features.names, features.frame()
    with naming_options(), console.placing(table.where):
        model.set_params(kinds=asked_kinds(features, arguments), **features.timing).fit(X)
    model.set_params(verbose=0)
    for name, scale in zip(names, model.scale_, strict=True):
        if not scale > 0:  # the model also sets aside a column that varies by rounding alone
            aside[name] = "constant" if scale == 0 else "empty"

    with outputs.publishing(arguments.out, [*FILES, *copies]) as paths:
        factors = outputs.beside_labels(
            table, names, lambda batch: factor_columns(model, features.frame(batch)), console
        )
        console.warn(*write_table(paths["factors.csv"], factors))
        paths["report.html"].write_text(_report(model, table, X, arguments, console), "utf-8", "replace")
        summary = {
            "file": arguments.file.name,
            "n_rows": table.n_rows,
            "columns_used": [name for name in names if name not in aside],
            "kinds": used_kinds(model, aside),
            "columns_set_aside": aside,
            **factor_facts(model),
            **time_facts(model),
        }
        outputs.write_summary(paths["summary.json"], summary, arguments, console)
        model.set_params(n_jobs=None).save(paths["model.nlfa"])  # threads are for whoever loads it to choose
        for name, source in copies.items():
            shutil.copyfile(source, paths[name])
    console.say(*column_lines(table, model, aside), *factor_lines(model), *time_lines(model))
    console.say(f"Wrote {', '.join(paths)} in {arguments.out}.")
    return X


def _report(model: Any, table: Table, X: pd.DataFrame, arguments: Namespace, console: Console) -> str:
    from nlfa.report.page import render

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
        notes=console.warnings,
    )
