"""`nlfa monitor`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.applying import score_columns
from nlfa.cli.console import CommandError, Console, aligned, figure, some
from nlfa.cli.describing import limit_line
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
    names, aside = tables.choose(normal, normal.measurements, dict.fromkeys(arguments.exclude, "excluded"))
    new = tables.read(arguments.new, arguments, console, expect=names)
    _check_units(normal, new, names, arguments, console)
    model = nlfa.Monitor(
        arguments.false_alarm_rate, n_jobs=arguments.jobs, random_state=arguments.seed, verbose=1
    )
    with console.placing(lambda row: f"{arguments.normal} {normal.where(row)}"):
        model.fit(tables.frame(normal, names)).set_params(verbose=0)

    found = Findings(np.empty(new.n_rows))
    with outputs.publishing(arguments.out, FILES) as paths:
        console.warn(*write_table(paths["scores.csv"], _scores(model, new, found, console)))
        write_table(paths["alarms.csv"], _alarms(model, new, found, console))
        _draw(found.scores, model.offset_, paths["control_chart.png"])
        model.set_params(n_jobs=None).save(paths["monitor.nlfa"])
        summary = {
            "normal_file": arguments.normal.name,
            "new_file": arguments.new.name,
            "n_normal_rows": normal.n_rows,
            "n_rows": new.n_rows,
            "columns_used": [name for name in names if name not in aside],
            "columns_set_aside": aside,
            "false_alarm_rate": model.false_alarm_rate,
            "limit": float(model.offset_),
            "n_alarms": found.blamed.total(),
            "blamed": dict(found.blamed.most_common()),
        }
        outputs.write_summary(paths["summary.json"], summary, arguments, console)
    console.say(*tables.column_lines(normal, aside, "normal row"), limit_line(model), *_alarm_lines(found))
    console.say(f"Wrote {', '.join(paths)} in {arguments.out}.")


def _check_units(normal: Table, new: Table, names: list[str], arguments: Namespace, console: Console) -> None:
    for name, other in zip(names, new.match(names), strict=True):
        before, now = normal.column(name).unit, new.column(other).unit
        if before and now and str(before) != str(now):
            raise CommandError(
                f"column {shown(name)} is in {before} in {arguments.normal}, but in {now} in {arguments.new}."
            )
        if (str(before) == "%") != (str(now) == "%"):
            console.warn(f"Column {shown(name)} has % signs in only one of the files; 6.5% is read as 6.5.")


def _scores(model: nlfa.Monitor, table: Table, found: Findings, console: Console) -> Iterator[Columns]:
    names = list(model.feature_names_in_)
    for batch in tables.following(table, console):
        results = score_columns(model, tables.frame(batch, names))
        found.scores[batch.rows] = results["score"]
        yield outputs.with_labels(table, batch, table.match(names), results, console)


def _alarms(model: nlfa.Monitor, table: Table, found: Findings, console: Console) -> Iterator[Columns]:
    names = list(model.feature_names_in_)
    for batch in tables.following(table, console):
        alarms = batch.take(np.flatnonzero(found.scores[batch.rows] < model.offset_))
        X, scores = tables.frame(alarms, names), found.scores[alarms.rows]
        blame, expected = (model.contributions(X), model.expected(X)) if len(X) else (X.to_numpy(),) * 2
        cells = np.arange(len(X)), blame.argmax(1)
        blamed, expected, observed = [names[j] for j in cells[1]], expected[cells], X.to_numpy()[cells]

        found.blamed.update(blamed)
        shown_rows = alarms.take(np.arange(min(len(X), PRINTED_ALARMS - len(found.printed))))
        for i, name in enumerate(tables.row_names(table, shown_rows)):
            found.printed.append((name, blamed[i], *_told_apart(expected[i], observed[i]), figure(scores[i])))
        results = {
            "row": alarms.rows + 1,
            "line": np.array([table.line(row) for row in alarms.rows], int),
            "score": scores,
            "column": pa.array(blamed, pa.string()),
            "expected": expected,
            "observed": observed,
        }
        yield outputs.with_labels(table, alarms, table.match(names), results, console)


def _told_apart(expected: float, observed: float) -> tuple[str, str]:
    """Both numbers, with digits enough to show two of their difference."""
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
