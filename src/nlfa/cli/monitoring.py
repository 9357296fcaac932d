"""`nlfa monitor`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import nlfa
from nlfa.cli import outputs, stamps, tables
from nlfa.cli.applying import loaded, opened, score_columns
from nlfa.cli.console import CommandError, Console, aligned, figure, some
from nlfa.cli.describing import limit_line, time_facts, time_lines
from nlfa.cli.features import Features, choose, column_facts, column_lines, fit_to
from nlfa.cli.outputs import Columns
from nlfa.estimators.timing import timeline_of
from nlfa.io.options import shown
from nlfa.io.table import Table
from nlfa.io.writing import write_table
from nlfa.wording import counted, percent, rows_from_one

_TABLES = "alarms.csv", "episodes.csv", "scores.csv"
FILES = *_TABLES, "control_chart.png", "report.html", "monitor.nlfa", "summary.json"
RATE, PRINTED_ALARMS = 0.01, 20

# The monitor, the new rows' columns, and what summary.json and the console say of where it came from
Prepared = tuple[nlfa.Monitor, Features, dict[str, Any], list[str]]


@dataclass
class Findings:
    """What the summary and the chart need of the new rows. It fills as the files are written."""

    scores: np.ndarray
    X: Any = None  # the rows and their episodes, if the monitor has `time`
    episodes: pd.DataFrame | None = None
    blamed: Counter[str] = field(default_factory=Counter)
    printed: list[tuple[str, ...]] = field(default_factory=list)


def monitor(arguments: Namespace, console: Console) -> None:
    outputs.check_outputs(arguments, [arguments.out / name for name in _files(arguments)])
    model, checked, facts, lines = (_saved if arguments.model else _fitted)(arguments, console)
    found, listed = Findings(np.empty(checked.table.n_rows)), None
    if model.time:
        found.X = checked.frame()
        found.episodes = model.episodes(found.X)
        listed = rows_from_one(model, found.episodes)
    names = [name for name in _files(arguments) if model.time or name != "episodes.csv"]
    with outputs.publishing(arguments.out, names) as paths:
        console.warn(*write_table(paths["scores.csv"], _scores(model, checked, found, console)))
        write_table(paths["alarms.csv"], _alarms(model, checked, found, console))
        if listed is not None:
            console.warn(*write_table(paths["episodes.csv"], [_episode_columns(listed)]))
        _picture(model, found, paths, arguments.new.name, console.warnings)
        if "monitor.nlfa" in paths:
            model.set_params(n_jobs=None).save(paths["monitor.nlfa"], rows=arguments.keep_rows)
        summary = {
            **facts,
            "new_file": arguments.new.name,
            "n_rows": checked.table.n_rows,
            "false_alarm_rate": model.false_alarm_rate,
            "limit": float(model.offset_),
            "n_alarms": found.blamed.total(),
            "blamed": dict(found.blamed.most_common()),
            **time_facts(model),
            **({} if listed is None else {"n_episodes": len(listed)}),
        }
        outputs.write_summary(paths["summary.json"], summary, arguments, console)
    console.say(*lines, *time_lines(model), limit_line(model), *_alarm_lines(found, listed))
    console.say(f"Wrote {', '.join(paths)} in {arguments.out}.")


def _files(arguments: Namespace) -> list[str]:
    """A saved monitor is not written again."""
    return [name for name in FILES if not arguments.model or name != "monitor.nlfa"]


def _fitted(arguments: Namespace, console: Console) -> Prepared:
    normal = tables.read(arguments.normal, arguments, console, ignore=arguments.exclude)
    features = choose(normal, arguments, console)
    names = features.names
    new = tables.read(arguments.new, arguments, console, expect=names, as_text=list(features.levels))
    _check_units(normal, new, names, arguments, console)
    model = nlfa.Monitor(arguments.false_alarm_rate or RATE)
    with console.placing(lambda row: f"{arguments.normal} {normal.where(row)}"):
        fit_to(model, features, features.frame(), arguments)
    checked = replace(features, table=new).read_by(model, console, f"{arguments.new} ")
    facts = {"normal_file": arguments.normal.name, "n_normal_rows": normal.n_rows}
    return model, checked, facts | column_facts(model, features), column_lines(model, features, "normal row")


def _saved(arguments: Namespace, console: Console) -> Prepared:
    if arguments.keep_rows:
        raise CommandError("--keep-rows is for learning, since a saved monitor is not written again.")
    model = loaded(arguments)
    model.set_params(false_alarm_rate=arguments.false_alarm_rate or model.false_alarm_rate)
    checked = opened(model, arguments.new, arguments, console)
    return model, checked, {"model_file": arguments.model.name, "columns_used": checked.names}, []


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
    table = features.table
    for batch in tables.following(table, console):
        results = score_columns(model, features.frame(batch))
        found.scores[batch.rows] = results["score"]
        yield outputs.with_labels(table, batch, table.match(features.outcomes), results, console)


def _alarms(model: nlfa.Monitor, features: Features, found: Findings, console: Console) -> Iterator[Columns]:
    table, names = features.table, features.names
    for batch in tables.following(table, console):
        raised = np.flatnonzero(found.scores[batch.rows] < model.offset_)
        alarms = batch.take(raised)
        X, scores = features.frame(alarms), found.scores[alarms.rows]
        # In time a row needs its past, and in a new group its fellows.
        asked, own = (features.frame(batch), raised) if features.keyed_by else (X, slice(None))
        answers = (model.contributions(asked), model.expected(asked)) if len(X) else (np.empty(X.shape),) * 2
        blame, guesses = np.asarray(answers[0])[own], np.asarray(answers[1], object)[own]
        cells = np.arange(len(X)), blame.argmax(1)
        blamed = [names[j] for j in cells[1]]
        expected, observed = guesses[cells], X.to_numpy(object)[cells]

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
        yield outputs.with_labels(table, alarms, table.match(features.outcomes), results, console)


def _told_apart(expected: float | str, observed: float | str) -> tuple[str, ...]:
    """Both cells. Numbers get digits enough to show two of their difference."""
    if isinstance(expected, str) or isinstance(observed, str):
        return tuple(cell if isinstance(cell, str) else figure(cell) for cell in (expected, observed))
    gap, size = abs(expected - observed), max(abs(expected), abs(observed))
    digits = int(np.clip(3 + np.log10(size / gap), 4, 15)) if 0 < gap < np.inf else 4
    return figure(expected, digits), figure(observed, digits)


def _episode_columns(episodes: pd.DataFrame) -> Columns:
    columns: dict[str, Any] = dict(episodes.items())
    for name in "start", "end", "peak":
        columns[name] = stamps.plain(pd.Index(episodes[name]))
    columns["first_column"] = pa.array(map(str, episodes["first_column"]), pa.string())
    return columns | {"columns": pa.array(map(_joined, episodes["columns"]), pa.string())}


def _joined(names: list[Any]) -> str:
    return ", ".join(map(str, names))


def _picture(model: Any, found: Findings, paths: dict[str, Path], title: str, notes: list[str]) -> None:
    """Writes the chart and the report. Several series share one chart, in the file's order."""
    from matplotlib.figure import Figure

    from nlfa.report.series import alarms_page

    scores, X = pd.Series(found.scores), found.X
    if (
        model.time
        and not model.series
        and isinstance((line := timeline_of(model, X)).stamps, pd.DatetimeIndex)
    ):
        scores = scores.iloc[line.order].set_axis(line.stamps)
    chart = Figure(figsize=(10, 3.6), layout="constrained")
    nlfa.plot.control_chart(scores, model.offset_, chart.add_subplot())
    chart.savefig(paths["control_chart.png"], dpi=120)
    blamed = dict(found.blamed.most_common())
    page = alarms_page(model, scores, blamed, X, found.episodes, title, notes)
    paths["report.html"].write_text(page, "utf-8")


def _alarm_lines(found: Findings, episodes: pd.DataFrame | None) -> list[str]:
    count, rows = found.blamed.total(), len(found.scores)
    if not count:
        return [f"No alarms in {counted(rows, 'new row')}."]
    lines = [f"{counted(count, 'alarm')} in {counted(rows, 'new row')} ({percent(count / rows)}):"]
    if episodes is not None:
        shown_episodes = [
            (str(one.start), str(one.end), f"{one.alarms:,}", _joined(one.columns) + " (drift)" * one.drift)
            for one in episodes.itertuples()
        ]
        lines[0] = lines[0].removesuffix(":") + f", in {counted(len(episodes), 'episode')}:"
        return lines + aligned(("start", "end", "alarms", "columns to blame"), shown_episodes, PRINTED_ALARMS)
    lines += aligned(("where", "column to blame", "expected", "observed", "score"), found.printed)
    if count > len(found.printed):
        blamed = [f"{name} ({times:,})" for name, times in found.blamed.most_common()]
        lines.append(f"  and {count - len(found.printed):,} more in alarms.csv")
        lines.append(f"Most blamed: {some(blamed, 5)}.")
    return lines
