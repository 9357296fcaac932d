"""`nlfa monitor`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.applying import score_columns
from nlfa.cli.console import CommandError, Console, aligned, figure, some
from nlfa.cli.describing import limit_line
from nlfa.cli.features import Features, asked_kinds, choose, column_lines, naming_options, used_kinds
from nlfa.cli.outputs import Columns
from nlfa.io.options import shown
from nlfa.io.table import Table
from nlfa.io.writing import write_table
from nlfa.wording import counted, percent

FILES = ("alarms.csv", "scores.csv", "control_chart.png", "monitor.nlfa", "summary.json")
PRINTED_ALARMS = 20


@dataclass
class Findings:
    """What the summary and the chart need of the new rows. It fills as the files are written."""

    scores: np.ndarray
    blamed: Counter[str] = field(default_factory=Counter)
    printed: list[tuple[str, ...]] = field(default_factory=list)


def monitor(arguments: Namespace, console: Console) -> None:
    outputs.check_outputs(arguments, [arguments.out / name for name in FILES])
    normal = tables.read(arguments.normal, arguments, console, ignore=arguments.exclude)
    features, aside = choose(normal, arguments)
    names = features.names
    new = tables.read(arguments.new, arguments, console, expect=names, as_text=list(features.levels))
    _check_units(normal, new, names, arguments, console)
    model = nlfa.Monitor(
        arguments.false_alarm_rate, n_jobs=arguments.jobs, random_state=arguments.seed, verbose=1
    )
    with naming_options(), console.placing(lambda row: f"{arguments.normal} {normal.where(row)}"):
        model.set_params(kinds=asked_kinds(features, arguments)).fit(features.frame()).set_params(verbose=0)

    found, checked = Findings(np.empty(new.n_rows)), replace(features, table=new)
    with outputs.publishing(arguments.out, FILES) as paths:
        console.warn(*write_table(paths["scores.csv"], _scores(model, checked, found, console)))
        write_table(paths["alarms.csv"], _alarms(model, checked, found, console))
        _draw(found.scores, model.offset_, paths["control_chart.png"])
        model.set_params(n_jobs=None).save(paths["monitor.nlfa"])
        summary = {
            "normal_file": arguments.normal.name,
            "new_file": arguments.new.name,
            "n_normal_rows": normal.n_rows,
            "n_rows": new.n_rows,
            "columns_used": [name for name in names if name not in aside],
            "kinds": used_kinds(model, aside),
            "columns_set_aside": aside,
            "false_alarm_rate": model.false_alarm_rate,
            "limit": float(model.offset_),
            "n_alarms": found.blamed.total(),
            "blamed": dict(found.blamed.most_common()),
        }
        outputs.write_summary(paths["summary.json"], summary, arguments, console)
    console.say(*column_lines(normal, model, aside, "normal row"), limit_line(model), *_alarm_lines(found))
    console.say(f"Wrote {', '.join(paths)} in {arguments.out}.")


def _check_units(normal: Table, new: Table, names: list[str], arguments: Namespace, console: Console) -> None:
    for name, other in zip(names, new.match(names), strict=True):
        if not normal.column(name).numeric:
            continue
        before, now = normal.column(name).unit, new.column(other).unit
        if before and now and str(before) != str(now):
            raise CommandError(
                f"column {shown(name)} is in {before} in {arguments.normal}, but in {now} in {arguments.new}."
            )
        if (str(before) == "%") != (str(now) == "%"):
            console.warn(f"Column {shown(name)} has % signs in only one of the files; 6.5% is read as 6.5.")


def _scores(model: nlfa.Monitor, features: Features, found: Findings, console: Console) -> Iterator[Columns]:
    table, names = features.table, features.names
    for batch in tables.following(table, console):
        results = score_columns(model, features.frame(batch))
        found.scores[batch.rows] = results["score"]
        yield outputs.with_labels(table, batch, table.match(names), results, console)


def _alarms(model: nlfa.Monitor, features: Features, found: Findings, console: Console) -> Iterator[Columns]:
    table, names = features.table, features.names
    for batch in tables.following(table, console):
        alarms = batch.take(np.flatnonzero(found.scores[batch.rows] < model.offset_))
        X, scores = features.frame(alarms), found.scores[alarms.rows]
        blame, guesses = (model.contributions(X), model.expected(X)) if len(X) else (np.empty(X.shape),) * 2
        cells = np.arange(len(X)), blame.argmax(1)
        blamed = [names[j] for j in cells[1]]
        expected, observed = np.asarray(guesses, object)[cells], X.to_numpy(object)[cells]

        found.blamed.update(blamed)
        shown_rows = alarms.take(np.arange(min(len(X), PRINTED_ALARMS - len(found.printed))))
        for i, name in enumerate(tables.row_names(table, shown_rows)):
            found.printed.append((name, blamed[i], *_told_apart(expected[i], observed[i]), figure(scores[i])))
        results = {
            "row": alarms.rows + 1,
            "line": np.array([table.line(row) for row in alarms.rows], int),
            "score": scores,
            "column": pa.array(blamed, pa.string()),
            "expected": pa.array(map(str, expected), pa.string()),
            "observed": pa.array(map(str, observed), pa.string()),
        }
        yield outputs.with_labels(table, alarms, table.match(names), results, console)


def _told_apart(expected: float | str, observed: float | str) -> tuple[str, ...]:
    """Both cells. Numbers get digits enough to show two of their difference."""
    if isinstance(expected, str) or isinstance(observed, str):
        return tuple(cell if isinstance(cell, str) else figure(cell) for cell in (expected, observed))
    gap, size = abs(expected - observed), max(abs(expected), abs(observed))
    digits = int(np.clip(3 + np.log10(size / gap), 4, 15)) if 0 < gap < np.inf else 4
    return figure(expected, digits), figure(observed, digits)


def _draw(scores: np.ndarray, limit: float, path: Path) -> None:
    from matplotlib.figure import Figure

    chart = Figure(figsize=(10, 3.6), layout="constrained")
    nlfa.plot.control_chart(scores, limit, chart.add_subplot())
    chart.savefig(path, dpi=120)


def _alarm_lines(found: Findings) -> list[str]:
    count, rows = found.blamed.total(), len(found.scores)
    if not count:
        return [f"No alarms in {counted(rows, 'new row')}."]
    lines = [f"{counted(count, 'alarm')} in {counted(rows, 'new row')} ({percent(count / rows)}):"]
    lines += aligned(("where", "column to blame", "expected", "observed", "score"), found.printed)
    if count > len(found.printed):
        blamed = [f"{name} ({times:,})" for name, times in found.blamed.most_common()]
        lines += [
            f"  and {count - len(found.printed):,} more in alarms.csv",
            f"Most blamed: {some(blamed, 5)}.",
        ]
    return lines
