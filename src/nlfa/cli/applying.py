"""The commands that use a saved model: `transform`, `denoise`, `score` and `sample`."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import annotated, covariates, keys, outputs, tables
from nlfa.cli.console import CommandError, Console, some
from nlfa.cli.features import Features, levels_of
from nlfa.cli.outputs import Columns
from nlfa.io import limits
from nlfa.io.h5ad import is_h5ad
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.table import Batch, Table
from nlfa.io.writing import output_format, text_lines
from nlfa.wording import column_names, counted, covariate_names, has_pattern, joined

# What a saved estimator of each kind can do.
_USES = {
    "NonlinearFactorAnalysis": ("transform", "denoise", "score", "sample", "forecast", "report"),
    "Imputer": (),
    "Monitor": ("score", "monitor"),
}


def transform(arguments: Namespace, console: Console) -> None:
    model = loaded(arguments)
    table, names, rows_of = _open(model, arguments, console)

    def results(batch: Batch) -> Columns:
        with console.placing(batch.where):
            return factor_columns(model, rows_of(batch))

    if not is_h5ad(arguments.out):
        _write(table, outputs.beside_labels(table, names, results, console), arguments, console)
        return
    factors = annotated.Factors(model, table.n_rows)
    for batch in tables.following(table, console):
        factors.add(batch, results(batch))
    with outputs.publishing(arguments.out.parent, [arguments.out.name]) as paths:
        factors.write(arguments.file, paths[arguments.out.name], console)
    console.say(f"Wrote {arguments.out}, with the factors of {counted(table.n_rows, 'row')} in its obsm.")


def factor_columns(model: Any, X: Any) -> Columns:
    posterior, names = model.posterior(X), model.get_feature_names_out()
    means, taken = dict(zip(names, posterior.mean.T, strict=True)), set(map(name_key, names))
    doubts = [outputs.unused(f"{name}_std", "_new", taken) for name in names]  # a factor may have such a name
    columns = means | dict(zip(doubts, posterior.std.T, strict=True))
    if has_pattern(model):
        sums = [outputs.unused(f"{name}_sum", "_new", taken) for name in names]
        columns |= dict(zip(sums, np.asarray(model.sum_scores(X)).T, strict=True))
    return columns


def denoise(arguments: Namespace, console: Console) -> None:
    model = loaded(arguments)
    features = opened(model, arguments.file, arguments, console)
    table, names, known = features.table, features.table.match(features.names), features.covariates
    removed = covariates.removed(arguments.remove_effect, known)
    # The model knows nothing of a column that was empty, so what the file has there stays.
    explained = zip(names, features.names, model.mean_, strict=True)
    replaced = {name for name, own, mean in explained if own not in known and not np.isnan(mean)}
    labels = [label for own, label in zip(features.names, model.kinds_, strict=True) if own in removed]

    def batches() -> Iterator[Columns]:
        for batch in tables.following(table, console):
            X = features.frame(batch)
            for name in known:
                if name not in removed and X[name].hasnans:
                    console.warn(f"Where covariate {shown(name)} is missing, it was held at its average.")
            with console.placing(batch.where):
                clean = _named(model.denoise(X, remove=labels), names)
            yield {
                table.heading(name): clean[name] if name in replaced else batch.carried(name)
                for name in table.names()
            }

    _write(table, batches(), arguments, console)
    if removed:
        console.say(f"The effect of {joined(removed)} was removed.")


def _named(rows: Any, names: list[str]) -> dict[str, Any]:
    """A model's array, or its frame if it has categories, as columns to write."""
    return {
        name: np.asarray(cells) for name, (_, cells) in zip(names, pd.DataFrame(rows).items(), strict=True)
    }


def score(arguments: Namespace, console: Console) -> None:
    model = loaded(arguments)
    table, names, rows_of = _open(model, arguments, console)
    batches = outputs.beside_labels(table, names, lambda batch: score_columns(model, rows_of(batch)), console)
    _write(table, batches, arguments, console)


def score_columns(model: Any, X: Any) -> Columns:
    scores = model.score_samples(X)
    if type(model).__name__ == "Monitor":
        return {"score": scores, "alarm": (scores < model.offset_).astype(int)}
    return {"score": scores}


def sample(arguments: Namespace, console: Console) -> None:
    model = loaded(arguments)
    names, rng = column_names(model, in_file=True), np.random.default_rng(arguments.seed)
    step, given = limits.batch_rows(len(names)), covariates.fixed(model, arguments.settings)
    draws = (
        model.sample(min(step, arguments.rows - done), rng, covariates=given)
        for done in range(0, arguments.rows, step)
    )
    batches = (_named(rows, names) for rows in draws)
    if arguments.out is None:
        console.stream(text_lines(batches))
        return
    output_format(arguments.out, arguments.rows, len(names))
    outputs.publish_table(arguments.out, batches, console)
    console.say(f"Wrote {counted(arguments.rows, 'row')} to {arguments.out}.")


def loaded(arguments: Namespace) -> Any:
    command = arguments.run[1]
    if arguments.out is not None and command not in ("monitor", "report"):
        outputs.check_table_output(arguments)
    learning = *keys.PARAMETERS, "kind", "rule", "exclude", "covariate"
    if given := [name for name in learning if getattr(arguments, name, None)]:
        raise CommandError(f"--{given[0]} is for learning, and a saved model remembers its own.")
    model = nlfa.load(arguments.model)
    kind, maker = type(model).__name__, "monitor" if command == "monitor" else "fit"
    if command not in _USES[kind]:
        raise CommandError(
            f"{arguments.model} is a saved {kind}, but 'nlfa {command}' needs a model from 'nlfa {maker}'."
        )
    if getattr(model, "_sklearn_output_config", None):  # else it is saved again exactly as it was
        model.set_output(transform="default")
    if form := getattr(arguments, "time_format", None):
        if not isinstance(model.time, str):
            raise CommandError("--time-format needs a model that was fitted with --time COLUMN.")
        model.set_params(time_format=form)
    return model.set_params(n_jobs=getattr(arguments, "jobs", None), verbose=0)


def opened(model: Any, path: Path, arguments: Namespace, console: Console) -> Features:
    """A file's columns for a saved model. One that has no names for them takes the numbers in order."""
    if hasattr(model, "feature_names_in_"):
        names, levels = column_names(model, in_file=True), levels_of(model)
        table = tables.read(path, arguments, console, expect=names, as_text=list(levels))
        return Features(table, names, levels, covariates=covariate_names(model)).read_by(model, console)
    table = tables.read(path, arguments, console)
    names = table.measurements
    if len(names) != model.n_features_in_:
        raise CommandError(
            f"{arguments.model} was fitted on {counted(model.n_features_in_, 'column')} without names, "
            f"but {path} has {len(names)} of numbers: {some(names, 10)}."
        )
    console.warn(f"The model has no column names, so these were taken in order: {some(names, 10)}.")
    warnings.filterwarnings("ignore", "X has feature names")  # scikit-learn would say so again
    known = [name for name, kind in zip(names, model.kinds_.values(), strict=True) if kind == "covariate"]
    return Features(table, names, covariates=known).read_by(model, console)


def _open(
    model: Any, arguments: Namespace, console: Console
) -> tuple[Table, list[str], Callable[[Batch], Any]]:
    """The table, the file's name for each column that the model explains, and what it takes for a batch."""
    features = opened(model, arguments.file, arguments, console)
    return features.table, features.table.match(features.outcomes), features.frame


def _write(table: Table, batches: Iterator[Columns], arguments: Namespace, console: Console) -> None:
    outputs.check_room(arguments.out, table)
    outputs.publish_table(arguments.out, batches, console)
    console.say(f"Wrote {counted(table.n_rows, 'row')} to {arguments.out}.")
