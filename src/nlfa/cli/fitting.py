"""`nlfa fit` and `nlfa demo`."""

import shutil
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.applying import factor_columns
from nlfa.cli.console import CommandError, Console
from nlfa.cli.describing import factor_facts, factor_lines
from nlfa.io.reading import read_table
from nlfa.io.table import Table
from nlfa.io.writing import write_table
from nlfa.messages import ParameterError

FILES = ("model.nlfa", "factors.csv", "summary.json", "report.html")
DEMO_FILE = "demo.csv"
OPTIONS = {"n_components": "--factors", "n_jobs": "--jobs"}  # by the parameter that each sets


def fit(arguments: Namespace, console: Console) -> None:
    model = _model(arguments)
    outputs.check_outputs(arguments, [arguments.out / name for name in FILES])
    ignored = [name for name in arguments.exclude if name != arguments.color]
    table = tables.read(arguments.file, arguments, console, ignore=ignored)
    _fit(model, table, arguments, console, {})


def demo(arguments: Namespace, console: Console) -> None:
    from sklearn.datasets import load_wine

    model, wine = _model(arguments), load_wine(as_frame=True)
    outputs.check_outputs(arguments, [arguments.out / name for name in (*FILES, DEMO_FILE)])
    console.say(
        "The chemistry of wines from three Italian cultivars (Forina et al.; shipped with scikit-learn)."
    )
    cultivars = np.array(["first", "second", "third"])[wine.target]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, DEMO_FILE)
        write_table(path, [{"id": wine.data.index + 1, "cultivar": cultivars, **wine.data}])
        arguments = Namespace(**vars(arguments), file=path, exclude=[], color="cultivar")
        _fit(model, read_table(path), arguments, console, {DEMO_FILE: path})


def _model(arguments: Namespace) -> nlfa.NonlinearFactorAnalysis:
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


def _fit(
    model: nlfa.NonlinearFactorAnalysis,
    table: Table,
    arguments: Namespace,
    console: Console,
    copies: dict[str, Path],
) -> None:
    left_out = dict.fromkeys(arguments.exclude, "excluded")
    if arguments.color is not None:
        left_out[arguments.color] = "colours the report"
    names, aside = tables.choose(table, table.measurements, left_out)
    X = tables.frame(table, names)
    try:
        with console.placing(table.where):
            model.fit(X)
    except ParameterError as error:
        option = OPTIONS.get(error.name, f"--{error.name}")
        raise CommandError(str(replace(error, name=option))) from error
    except ValueError as error:
        raise CommandError(str(error)) from error
    model.set_params(verbose=0)
    for name, scale in zip(names, model.scale_, strict=True):
        if not scale > 0:  # the model also sets aside a column that varies by rounding alone
            aside[name] = "constant" if scale == 0 else "empty"

    with outputs.publishing(arguments.out, [*FILES, *copies]) as paths:
        factors = outputs.beside_labels(
            table, names, lambda batch: factor_columns(model, tables.frame(batch, names)), console
        )
        console.warn(*write_table(paths["factors.csv"], factors))
        paths["report.html"].write_text(_report(model, table, X, arguments, console), "utf-8", "replace")
        summary = {
            "file": arguments.file.name,
            "n_rows": table.n_rows,
            "columns_used": [name for name in names if name not in aside],
            "columns_set_aside": aside,
            **factor_facts(model),
        }
        outputs.write_summary(paths["summary.json"], summary, arguments, console)
        model.set_params(n_jobs=None).save(paths["model.nlfa"])  # threads are for whoever loads it to choose
        for name, source in copies.items():
            shutil.copyfile(source, paths[name])
    console.say(*tables.column_lines(table, aside), *factor_lines(model))
    console.say(f"Wrote {', '.join(paths)} in {arguments.out}.")


def _report(model: Any, table: Table, X: pd.DataFrame, arguments: Namespace, console: Console) -> str:
    from nlfa.report.page import render

    def colours(rows: np.ndarray) -> pd.Series:
        column, batch = table.column(arguments.color), table.take(rows)
        values = batch.numbers([column.name])[:, 0] if column.numeric else batch.labels(column.name)
        return pd.Series(values, name=column.name)

    return render(
        model,
        X,
        title=arguments.file.name,
        color=None if arguments.color is None else colours,
        row_names=lambda rows: tables.row_names(table, table.take(rows)),
        notes=console.warnings,
    )
