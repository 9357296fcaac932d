"""`nlfa impute`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.console import CommandError, Console, some
from nlfa.cli.describing import error_lines
from nlfa.cli.outputs import Columns
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.table import Batch, Table
from nlfa.wording import counted

LEVEL = 0.9
# The imputer copies what it is given, and learns from a few thousand rows. It picks them from so many cells,
# which leaves it room to look for rare levels and sparse columns.
OFFERED_CELLS, LEAST_ROWS = 2**24, 4000


def impute(arguments: Namespace, console: Console) -> None:
    outputs.check_table_output(arguments)
    table = tables.read(arguments.file, arguments, console, ignore=arguments.exclude)
    offered = table.names("number", "category", "constant")
    names, aside = tables.choose(table, offered, dict.fromkeys(arguments.exclude, "excluded"))
    level = arguments.level or (LEVEL if arguments.intervals else None)
    added = sum(1 if _has_levels(table, name) else 2 for name in names) if level else 0
    outputs.check_room(arguments.out, table, len(table.columns) + added)
    imputer = _fit(table, names, arguments, console)

    filled = Counter[str]()
    batches = _completed(imputer, table, level, filled, console)
    outputs.publish_table(arguments.out, batches, console, like=table)
    if left := [name for name in names if filled[name] < table.column(name).holes]:
        console.warn(f"Too few values were seen to fill the holes of {some(list(map(shown, left)))}.")
    console.say(*tables.column_lines(table, aside), *error_lines(imputer, filled))
    console.say(
        f"Filled {counted(filled.total(), 'hole')} and wrote {arguments.out}"
        + (f", with {100 * level:g}% intervals." if level else ".")
    )


def _fit(table: Table, names: list[str], arguments: Namespace, console: Console) -> nlfa.Imputer:
    numeric = [name for name in names if not _has_levels(table, name)]
    # The imputer would take a column for one that is never negative if its sample happened to be so.
    low = {name: -np.inf for name in numeric if table.column(name).low < 0}
    high = _bounds(table, numeric, arguments.max, "--max")
    low |= _bounds(table, numeric, arguments.min, "--min")
    for name in high:
        if high[name] < low.get(name, -np.inf):
            raise CommandError(f"--min is above --max for column {shown(name)}.")
    imputer = nlfa.Imputer(
        min_value=low, max_value=high, n_jobs=arguments.jobs, random_state=arguments.seed, verbose=1
    )
    count = min(table.n_rows, max(OFFERED_CELLS // len(table.columns), LEAST_ROWS))
    rows = table.take(
        np.sort(np.random.default_rng(arguments.seed).choice(table.n_rows, count, replace=False))
    )
    with console.placing(rows.where):
        imputer.fit(_frame(table, rows, names))
    return imputer.set_params(verbose=0).set_output(transform="pandas")


def _bounds(
    table: Table, numeric: list[str], given: list[tuple[str, float]], option: str
) -> dict[str, float]:
    """A bound for one column overrides a bound for all."""
    bounds = {name: value for column, value in given if not column for name in numeric}
    for column, value in given:
        if column:
            name = table.column(column).name
            if name not in numeric:
                raise CommandError(f"{option} names {shown(name)}, which is not filled with numbers.")
            bounds[name] = value
    return bounds


def _has_levels(table: Table, name: str) -> bool:
    column = table.column(name)
    return column.yes_no or not column.numeric


def _frame(table: Table, batch: Batch, names: list[str]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in names:
        cells = batch.numbers([name])[:, 0] if table.column(name).numeric else batch.labels(name)
        columns[name] = pd.Categorical(cells) if _has_levels(table, name) else cells
    return pd.DataFrame(columns)


def _completed(
    imputer: nlfa.Imputer, table: Table, level: float | None, filled: Counter[str], console: Console
) -> Iterator[Columns]:
    """The table with its holes filled, which are counted in `filled`."""
    names = list(imputer.feature_names_in_)
    for batch in tables.following(table, console):
        X = _frame(table, batch, names)
        result = imputer.transform(X)
        filled.update((X.isna() & result.notna()).sum().to_dict())
        columns = {}
        for name in table.names():
            column = table.column(name)
            if name in result and column.holes:
                cells = batch.filled(name, result[name].to_numpy(float if column.numeric else object))
            else:
                cells = batch.original(name)
            columns[table.heading(name)] = cells
        yield {**columns, **(_doubts(imputer, table, X, level, console) if level else {})}


def _doubts(imputer: nlfa.Imputer, table: Table, X: pd.DataFrame, level: float, console: Console) -> Columns:
    """Each number's interval, and the probability of each level that is written."""
    (low, high), chances = imputer.interval(X, level), imputer.probabilities(X)
    found = {}
    for name in X:
        if name in chances:
            found[f"{name}_probability"] = chances[name].to_numpy().max(1)
        elif not _has_levels(table, name):
            found |= {f"{name}_low": low[name].to_numpy(), f"{name}_high": high[name].to_numpy()}
    taken = {name_key(name) for name in table.names()}
    names = {name: outputs.unused(name, "_new", taken) for name in found}
    if moved := [shown(new) for name, new in names.items() if new != name]:
        console.warn(f"To keep clear of the table's own names, added columns are called {some(moved, 5)}.")
    return {names[name]: values for name, values in found.items()}
