"""`nlfa forecast`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import outputs, stamps, tables
from nlfa.cli.applying import loaded, opened
from nlfa.cli.console import CommandError, Console
from nlfa.cli.covariates import Future
from nlfa.cli.describing import time_lines
from nlfa.cli.features import Features, choose, column_lines, fit_to, naming_options
from nlfa.estimators.timing import stamps_after, timeline_of
from nlfa.io.names import name_key
from nlfa.io.writing import output_format, text_lines
from nlfa.wording import counted

# The model, the past's columns, the covariates to come, and what the console says of the fit
Prepared = tuple[Any, Features, Future, list[str]]


def forecast(arguments: Namespace, console: Console) -> None:
    if arguments.out is not None:
        outputs.check_table_output(arguments)
    outputs.check_report(arguments)
    model, features, future, lines = (_saved if arguments.model else _fitted)(arguments, console)
    X = features.frame()
    pasts = dict(list(X.groupby(model.series, sort=False))) if model.series else {None: X}
    with naming_options():
        ahead = {
            key: model.forecast(past, arguments.steps, arguments.level, covariates=future.values(model, key))
            for key, past in pasts.items()
        }
    if arguments.report is not None:
        from nlfa.report.series import forecast_page

        key, title = next(iter(pasts)), arguments.file.name
        page = forecast_page(model, pasts[key], ahead[key], arguments.level, title, console.warnings)
        outputs.publish_report(arguments.report, page)
    batches = _batches(model, features, ahead, pasts, arguments.out)
    if arguments.out is None:
        console.stream(text_lines(batches))
        return
    outputs.publish_table(arguments.out, batches, console, stored=features.table.source.stored)
    steps = f"{counted(arguments.steps, 'step')} with {100 * arguments.level:g}% intervals"
    console.say(*lines, *time_lines(model), f"Wrote {steps} to {arguments.out}.")


def _fitted(arguments: Namespace, console: Console) -> Prepared:
    """Without --time, regular stamps are used if there are any, and else the rows' order."""
    table = tables.read(arguments.file, arguments, console, ignore=arguments.exclude)
    if arguments.time is None:
        arguments.time = stamps.regular(table) or True
        if arguments.time is True and table.names("date"):
            console.warn("No column has regular stamps, so the rows were taken in order. --time names one.")
    features = choose(table, arguments, console)
    model, future = nlfa.NonlinearFactorAnalysis(), Future(features, arguments, console)
    with console.placing(table.where):
        fit_to(model, features, features.frame(), arguments)
    return model, features, future, column_lines(model, features)


def _saved(arguments: Namespace, console: Console) -> Prepared:
    model = loaded(arguments)
    if not model.time:
        raise CommandError(f"{arguments.model} was fitted without --time, so it cannot forecast.")
    features = opened(model, arguments.file, arguments, console)
    return model, features, Future(features, arguments, console), []


def _batches(
    model: Any, features: Features, ahead: dict[Any, Any], pasts: dict[Any, Any], out: Path | None
) -> Iterator[outputs.Columns]:
    """For each series: its label, the stamps or else the steps, and each column with its interval."""
    for key, (mean, low, high) in ahead.items():
        mean, low, high = (pd.DataFrame(table) for table in (mean, low, high))
        taken = {name_key(name) for name in (*features.names, *features.keys)}
        columns: dict[str, Any] = {model.series: [key] * len(mean)} if model.series else {}
        if isinstance(model.time, str):
            own = stamps.columns(features.table, model.time, mean.index, output_format(out) if out else None)
            if len(own) > 1:  # beside the parts, a whole stamp to sort by
                past = timeline_of(model, pasts[key]).stamps
                columns[model.time] = stamps.plain(stamps_after(model, past, len(mean)))
            columns |= own
        else:
            columns[outputs.unused("step", "_new", taken)] = np.arange(1, 1 + len(mean))
        for j, name in enumerate(features.names):
            columns[name] = np.asarray(mean.iloc[:, j])
            if mean.dtypes.iloc[j].kind == "f" and name not in features.covariates:
                for end, table in ("low", low), ("high", high):
                    columns[outputs.unused(f"{name}_{end}", "_new", taken)] = table.iloc[:, j].to_numpy()
        yield columns
