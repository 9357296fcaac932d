"""The commands that use a saved model: `transform`, `denoise`, `score` and `sample`."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.console import CommandError, Console, some
from nlfa.cli.features import Features, levels_of
from nlfa.cli.outputs import Columns
from nlfa.io import limits
from nlfa.io.table import Batch, Table
from nlfa.io.writing import output_format, text_lines
from nlfa.wording import column_names, counted

# What a saved estimator of each kind can do.
_USES = {
    "NonlinearFactorAnalysis": ("transform", "denoise", "score", "sample"),
    "Imputer": (),
    "Monitor": ("score",),
}


def transform(arguments: Namespace, console: Console) -> None:
    model = _load(arguments)
    table, names, rows_of = _open(model, arguments, console)

    def results(batch: Batch) -> Columns:
        with console.placing(batch.where):
            return factor_columns(model, rows_of(batch))

    _write(table, outputs.beside_labels(table, names, results, console), arguments, console)


def factor_columns(model: Any, X: Any) -> Columns:
    posterior, names = model.posterior(X), model.get_feature_names_out()
    means = dict(zip(names, posterior.mean.T, strict=True))
    return means | {f"{name}_std": std for name, std in zip(names, posterior.std.T, strict=True)}


def denoise(arguments: Namespace, console: Console) -> None:
    model = _load(arguments)
    table, names, rows_of = _open(model, arguments, console)

    def batches() -> Iterator[Columns]:
        for batch in tables.following(table, console):
            with console.placing(batch.where):
                clean = _named(model.inverse_transform(model.posterior(rows_of(batch)).mean), names)
            # The model knows nothing of a column that was empty, so what the file has there stays.
            found = {
                name: clean[name] for name, mean in zip(names, model.mean_, strict=True) if ~np.isnan(mean)
            }
            yield {
                table.heading(name): found[name] if name in found else batch.carried(name)
                for name in table.names()
            }

    _write(table, batches(), arguments, console)


def _named(rows: Any, names: list[str]) -> Columns:
    """A model's array, or its frame if it has categories, as columns to write."""
    return {
        name: np.asarray(cells) for name, (_, cells) in zip(names, pd.DataFrame(rows).items(), strict=True)
    }


def score(arguments: Namespace, console: Console) -> None:
    model = _load(arguments)
    table, names, rows_of = _open(model, arguments, console)
    batches = outputs.beside_labels(table, names, lambda batch: score_columns(model, rows_of(batch)), console)
    _write(table, batches, arguments, console)


def score_columns(model: Any, X: Any) -> Columns:
    scores = model.score_samples(X)
    if type(model).__name__ == "Monitor":
        return {"score": scores, "alarm": (scores < model.offset_).astype(int)}
    return {"score": scores}


def sample(arguments: Namespace, console: Console) -> None:
    model = _load(arguments)
    names, rng = column_names(model, in_file=True), np.random.default_rng(arguments.seed)
    step = limits.batch_rows(len(names))
    draws = (model.sample(min(step, arguments.rows - done), rng) for done in range(0, arguments.rows, step))
    batches = (_named(rows, names) for rows in draws)
    if arguments.out is None:
        console.stream(text_lines(batches))
        return
    output_format(arguments.out, arguments.rows, len(names))
    outputs.publish_table(arguments.out, batches, console)
    console.say(f"Wrote {counted(arguments.rows, 'row')} to {arguments.out}.")


def _load(arguments: Namespace) -> Any:
    if arguments.out is not None:
        outputs.check_table_output(arguments)
    model = nlfa.load(arguments.model)
    kind, command = type(model).__name__, arguments.run[1]
    if command not in _USES[kind]:
        raise CommandError(
            f"{arguments.model} is a saved {kind}, but 'nlfa {command}' needs a model from 'nlfa fit'."
        )
    return model.set_params(n_jobs=getattr(arguments, "jobs", None), verbose=0).set_output(
        transform="default"
    )


def _open(
    model: Any, arguments: Namespace, console: Console
) -> tuple[Table, list[str], Callable[[Batch], Any]]:
    """The table, the file's name for each of the model's columns, and what the model takes for a batch."""
    if hasattr(model, "feature_names_in_"):
        known = column_names(model, in_file=True)
        levels = levels_of(model)
        table = tables.read(arguments.file, arguments, console, expect=known, as_text=list(levels))
        return table, table.match(known), Features(table, known, levels).frame
    table = tables.read(arguments.file, arguments, console)
    names = table.measurements
    if len(names) != model.n_features_in_:
        raise CommandError(
            f"{arguments.model} was fitted on {counted(model.n_features_in_, 'column')} without names, "
            f"but {arguments.file} has {len(names)} of numbers: {some(names, 10)}."
        )
    console.warn(f"The model has no column names, so these were taken in order: {some(names, 10)}.")
    return table, names, lambda batch: batch.numbers(names)


def _write(table: Table, batches: Iterator[Columns], arguments: Namespace, console: Console) -> None:
    outputs.check_room(arguments.out, table)
    outputs.publish_table(arguments.out, batches, console)
    console.say(f"Wrote {counted(table.n_rows, 'row')} to {arguments.out}.")
