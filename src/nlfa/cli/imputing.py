"""`nlfa impute`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.console import CommandError, Console, some
from nlfa.cli.describing import error_lines, time_lines
from nlfa.cli.features import Features, choose, column_lines, fit_to
from nlfa.cli.outputs import Columns
from nlfa.io import limits
from nlfa.io.columns import FileColumn
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.table import Batch, Table
from nlfa.io.writing import output_format
from nlfa.wording import counted

LEVEL = 0.9
DRAWN_AT_ONCE = 2**24  # cells
DRAW = "draw"
DRAWN_CELL_BYTES = 64  # of memory: the cell, its code, and a draw of it as a code and in a frame


@dataclass
class Tally:
    """The holes that were filled in each column, and the columns in which some were not."""

    filled: Counter[str] = field(default_factory=Counter)
    left: dict[str, None] = field(default_factory=dict)

    def add(self, features: Features, batch: Batch, X: pd.DataFrame, result: pd.DataFrame) -> None:
        for name in features.outcomes:
            holes = X[name].isna().to_numpy() & ~batch.withheld(name)
            still = holes & result[name].isna().to_numpy()
            self.filled[name] += int(holes.sum() - still.sum())
            self.left |= {name: None} if still.any() else {}


def impute(arguments: Namespace, console: Console) -> None:
    if arguments.draws and (arguments.intervals or arguments.level):
        raise CommandError(
            "--draws cannot go with --intervals or --level: the draws themselves show the doubt. "
            "For intervals, run the command again without --draws."
        )
    outputs.check_table_output(arguments)
    outputs.check_report(arguments)
    table = tables.read(arguments.file, arguments, console, ignore=arguments.exclude)
    features = choose(table, arguments, console, filling=True)
    table, level = features.table, arguments.level or (LEVEL if arguments.intervals else None)
    added = sum(1 if _has_levels(table, name) else 2 for name in features.outcomes) if level else 0
    outputs.check_room(arguments.out, table, len(table.columns) + added)
    if arguments.draws:
        output_format(arguments.out, arguments.draws * table.n_rows, len(table.columns) + 1)
        if DRAWN_CELL_BYTES * table.n_rows * len(table.columns) > limits.memory():
            raise CommandError("--draws needs the whole table in memory, and this one is too large for that.")
    imputer = _fit(features, arguments, console)

    tally = Tally()
    if arguments.draws:
        batches = _drawn(imputer, features, arguments, tally, console)
    else:
        batches = _completed(imputer, features, level, tally, console)
    outputs.publish_table(arguments.out, batches, console, like=table)
    filled = tally.filled
    if left := [shown(name) for name in tally.left if "is skipped" not in imputer.rules_.get(name, "")]:
        console.warn(f"Too few values were seen to fill the holes of {some(left)}.")
    if arguments.report is not None:
        from nlfa.report.series import filling_page

        X = _frame(features, next(table.batches())) if imputer.time else None
        page = filling_page(imputer, X, filled, level or LEVEL, arguments.file.name, console.warnings)
        outputs.publish_report(arguments.report, page)
    console.say(*column_lines(imputer, features), *time_lines(imputer), *error_lines(imputer, filled))
    holes = counted(filled.total(), "hole")
    if arguments.draws:
        console.say(
            f"Filled {holes} {arguments.draws:,} times and wrote {arguments.out}, numbered in {shown(DRAW)}. "
            "Analyse each draw on its own, and combine the results with nlfa.pool."
        )
    else:
        ending = f", with {100 * level:g}% intervals." if level else "."
        console.say(f"Filled {holes} and wrote {arguments.out}{ending}")


def _fit(features: Features, arguments: Namespace, console: Console) -> nlfa.Imputer:
    table = features.table
    numeric = [name for name in features.outcomes if not _has_levels(table, name)]
    high = _bounds(table, numeric, arguments.max, "--max")
    low = _bounds(table, numeric, arguments.min, "--min")
    for name in high:
        if high[name] < low.get(name, -np.inf):
            raise CommandError(f"--min is above --max for column {shown(name)}.")
    imputer = nlfa.Imputer(min_value=low, max_value=high)
    with console.placing(table.where):
        fit_to(imputer, features, _frame(features), arguments)
    return imputer.set_output(transform="pandas")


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


def _frame(features: Features, batch: Batch | None = None) -> pd.DataFrame:
    X = features.frame(batch)
    if not (answers := {name for name in features.outcomes if features.table.column(name).yes_no}):
        return X
    cells = {name: X[name].astype("category") if name in answers else X[name] for name in X}
    return pd.DataFrame(cells, copy=False)  # a large table's other columns stay on disk


def _completed(
    imputer: nlfa.Imputer, features: Features, level: float | None, tally: Tally, console: Console
) -> Iterator[Columns]:
    """The table with its holes filled, which are counted in `tally`."""
    table = features.table
    for batch in tables.following(table, console):
        X = _frame(features, batch)
        result = imputer.transform(X)
        tally.add(features, batch, X, result)
        cells = _with_fills(imputer, features, batch, result)
        columns = {table.heading(name): cells[name] for name in table.names()}
        yield {**columns, **(_doubts(imputer, features, batch, X, level, console) if level else {})}


def _drawn(
    imputer: nlfa.Imputer, features: Features, arguments: Namespace, tally: Tally, console: Console
) -> Iterator[Columns]:
    """Completed tables, one after another. Each is drawn whole, since its rows share their parameters."""
    table, rng = features.table, np.random.default_rng([arguments.seed, 1])
    rows = next(table.whole().batches())
    X, names = _frame(features, rows), outputs.carried_names(table.names(), [DRAW], console)
    at_once = max(DRAWN_AT_ONCE // X.size, 1)
    for done in range(0, arguments.draws, at_once):
        results = imputer.draw(X, min(at_once, arguments.draws - done), rng)
        for draw, result in enumerate(results, done + 1):
            console.progress(f"Writing: draw {draw:,} of {arguments.draws:,}")
            if draw == 1:
                tally.add(features, rows, X, result)
            cells = _with_fills(imputer, features, rows, result)
            yield {DRAW: np.full(table.n_rows, draw)} | {table.heading(names[n]): cells[n] for n in names}


def _with_fills(imputer: nlfa.Imputer, features: Features, batch: Batch, result: pd.DataFrame) -> Columns:
    """Every column of the file, with `result` in its holes."""
    return {
        column.name: batch.filled(column.name, _fills(imputer, column, result))
        if column.holes and column.name in features.outcomes
        else batch.original(column.name)
        for column in features.table.columns
    }


def _fills(imputer: nlfa.Imputer, column: FileColumn, result: pd.DataFrame) -> np.ndarray:
    """Levels, or numbers with the column's own decimals. Rounding does not cross --min or --max."""
    cells = result[column.name]
    if not column.numeric or isinstance(imputer.categories_.get(column.name, [0])[0], str):
        return cells.to_numpy(object)
    values = pd.to_numeric(cells.astype(object) if column.yes_no else cells, "coerce").to_numpy(float)
    if column.decimals is None:
        return values
    rounded, step = values.round(column.decimals), 10.0**-column.decimals
    low, high = imputer.min_value.get(column.name, -np.inf), imputer.max_value.get(column.name, np.inf)
    rounded = (rounded + step * (rounded < low) - step * (rounded > high)).round(column.decimals)
    return rounded.clip(low, high) + 0.0  # without a negative zero


def _doubts(
    imputer: nlfa.Imputer, features: Features, batch: Batch, X: pd.DataFrame, level: float, console: Console
) -> Columns:
    """Each number's interval, and the probability of each level that is written."""
    ends = dict(zip(("low", "high"), imputer.interval(X, level), strict=True))
    table, chances, found = features.table, imputer.probabilities(X), {}
    for name in features.outcomes:
        if name in chances:
            found[f"{name}_probability"] = chances[name].to_numpy().max(1)
        elif not _has_levels(table, name):
            for end, result in ends.items():
                found[f"{name}_{end}"] = batch.filled(name, _fills(imputer, table.column(name), result))
    taken = {name_key(name) for name in table.names()}
    names = {name: outputs.unused(name, "_new", taken) for name in found}
    if moved := [shown(new) for name, new in names.items() if new != name]:
        console.warn(f"To keep clear of the table's own names, added columns are called {some(moved, 5)}.")
    return {names[name]: values for name, values in found.items()}
