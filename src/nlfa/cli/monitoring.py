"""`nlfa monitor`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import alarms, following, outputs, tables
from nlfa.cli.alarms import Findings, NewFile
from nlfa.cli.applying import loaded, opened
from nlfa.cli.arguments import ALARMED
from nlfa.cli.console import CommandError, Console, aligned, some
from nlfa.cli.describing import limit_line, time_facts, time_lines
from nlfa.cli.features import Features, choose, column_facts, column_lines, fit_to
from nlfa.estimators.timing import timeline_of
from nlfa.io.options import shown
from nlfa.io.table import Table
from nlfa.io.writing import write_table
from nlfa.wording import counted, modes_listed, percent, rows_from_one

_TABLES = "alarms.csv", "episodes.csv", "scores.csv"
FILES = *_TABLES, "control_chart.png", "report.html", "monitor.nlfa", "summary.json"
RATE = 0.01

# The monitor, the new files, and what summary.json and the console say of where it came from
Prepared = tuple[nlfa.Monitor, list[NewFile], dict[str, Any], list[str]]


def monitor(arguments: Namespace, console: Console) -> int:
    names = [name for name in FILES if not arguments.model or name != "monitor.nlfa"]
    running = [arguments.model] if arguments.advance or arguments.learn else []
    outputs.check_outputs(arguments, [arguments.out / name for name in names])
    model, files, facts, lines = (_saved if arguments.model else _fitted)(arguments, console)
    X, late = _together(model, files, bool(running), console) if files else (None, np.empty(0, bool))
    if not (n_rows := sum(int(file.judged.sum()) for file in files)):
        console.say(f"There are no new rows, so nothing was written, and {arguments.model} stays as it is.")
        return 0
    parts = [] if X is None else [part for part in (X[late], X[~late]) if len(part)]
    for part in parts:
        alarms.judge_together(model, files, part)
    episodes = pd.concat(map(model.episodes, parts), ignore_index=True) if model.time else None
    found, listed = Findings(), None if episodes is None else rows_from_one(model, episodes)
    names = [name for name in names if model.time or name != "episodes.csv"]
    with outputs.publishing(arguments.out, names, *running) as paths:
        console.warn(*write_table(paths["scores.csv"], alarms.score_batches(model, files, console)))
        write_table(paths["alarms.csv"], alarms.alarm_batches(model, files, found, console))
        if listed is not None:
            console.warn(*write_table(paths["episodes.csv"], [alarms.episode_columns(listed)]))
        title = some([file.path.name for file in files], 3)
        _picture(model, files, X if model.time else None, episodes, found, paths, title, console.warnings)
        lines += [*time_lines(model), limit_line(model), *alarms.lines(found, n_rows, listed)]
        summary = {
            **facts,
            "new_file": ", ".join(file.path.name for file in files),
            "n_rows": n_rows,
            "false_alarm_rate": model.false_alarm_rate,
            "limit": float(model.offset_),
            "n_alarms": found.blamed.total(),
            "blamed": dict(found.blamed.most_common()),
            "reasons": dict(found.reasons.most_common()),
            "modes": modes_listed(model),
            **time_facts(model),
            **({} if listed is None else {"n_episodes": len(listed)}),
        }
        if running:
            _carry_on(model, files, X, late, arguments.learn, console)
            model.set_params(false_alarm_rate=facts["saved_false_alarm_rate"])
        if kept := paths.get("monitor.nlfa") or (running and paths[str(arguments.model.absolute())]):
            model.set_params(n_jobs=None).save(kept, rows=arguments.keep_rows or bool(running))
        outputs.write_summary(paths["summary.json"], summary, arguments, console)
    console.say(*lines, f"Wrote {', '.join(names)} in {arguments.out}.")
    console.say(
        *(f"{path} has {'learned from' if arguments.learn else 'moved past'} these rows." for path in running)
    )
    return ALARMED if arguments.exit_code and found.blamed else 0


def _fitted(arguments: Namespace, console: Console) -> Prepared:
    history, *paths = arguments.files
    if not paths:
        arguments.misused("one of the arguments NORMAL_FILE --model is required, besides the file to check")
    if arguments.advance or arguments.learn:
        raise CommandError("--advance and --learn change a saved monitor, so they need --model.")
    normal = tables.read(history, arguments, console, ignore=arguments.exclude)
    features = choose(normal, arguments, console)
    names, new = features.names, {}
    for path in _unseen(paths, [], console):
        new[path] = tables.read(path, arguments, console, expect=names, as_text=list(features.levels))
        _check_units(normal, new[path], names, (history, path), console)
    model = nlfa.Monitor(arguments.false_alarm_rate or RATE, strike=_strike(arguments, features))
    with console.placing(lambda row: f"{history} {normal.where(row)}"):
        fit_to(model, features, features.frame(), arguments)
    files = [
        NewFile.of(path, replace(features, table=table).read_by(model, console, f"{path} "))
        for path, table in new.items()
    ]
    facts = {"normal_file": history.name, "n_normal_rows": normal.n_rows}
    lines = column_lines(model, features, "normal row") + _mode_lines(model)
    return model, files, facts | column_facts(model, features), lines


def _saved(arguments: Namespace, console: Console) -> Prepared:
    running = arguments.advance or arguments.learn
    for name in "keep_rows", "strike_mode", "strike_period":
        if getattr(arguments, name):
            raise CommandError(
                f"--{name.replace('_', '-')} is for learning from a NORMAL_FILE, not for --model."
            )
    model = loaded(arguments)
    if arguments.advance and not arguments.learn and not model.time:
        raise CommandError("--advance needs a monitor that was fitted with --time. This one has no state.")
    facts = {"model_file": arguments.model.name, "saved_false_alarm_rate": model.false_alarm_rate}
    model.set_params(false_alarm_rate=arguments.false_alarm_rate or model.false_alarm_rate)
    paths = _unseen(arguments.files, model.followed_.get("files", []) if running else [], console)
    files = [NewFile.of(path, opened(model, path, arguments, console)) for path in paths]
    return model, files, facts | {"columns_used": files and files[0].features.names}, []


def _unseen(paths: list[Path], digests: list[str], console: Console) -> list[Path]:
    """Without the files that have come before."""
    if len(paths) == 1 and not digests:
        return paths
    known, result = set(digests), []
    for path in paths:
        result += [] if (digest := following.digest(path)) in known else [path]
        known.add(digest)
    if len(result) < len(paths):
        console.warn(f"Skipped {counted(len(paths) - len(result), 'file')} that the monitor has had already.")
    return result


def _together(model: Any, files: list[NewFile], running: bool, console: Console) -> tuple[Any, np.ndarray]:
    """Where rows depend on each other: those of all the files, each once, and which of them come late."""
    if not files[0].features.keyed_by:
        return None, np.empty(0, bool)
    X = pd.concat([file.features.frame() for file in files], keys=range(len(files)))
    if following.has_stamps(model):
        had = X.duplicated().to_numpy(copy=True) if len(files) > 1 else np.zeros(len(X), bool)
        with console.placing(lambda row: _where(files, X[~had].index[row])):
            known, late = following.sorted_out(
                model, X[~had], model.followed_.get("spans", {}) if running else {}
            )
        had[~had], late = known, late[~known] & running
        for k, row in X.index[had]:
            files[k].judged[row] = False
        if had.any():
            console.warn(f"Skipped {counted(int(had.sum()), 'row')} that the monitor has had already.")
        if late.any():
            console.warn(
                f"{counted(int(late.sum()), 'row')} came late. They start afresh, and leave the state alone."
            )
        return X[~had], late
    return X, np.zeros(len(X), bool)


def _where(files: list[NewFile], place: tuple[int, int]) -> str:
    return f"{files[place[0]].path} {files[place[0]].features.table.where(place[1])}"


def _carry_on(
    model: Any, files: list[NewFile], X: Any, late: np.ndarray, learn: bool, console: Console
) -> None:
    digests = [*model.followed_.get("files", []), *(following.digest(file.path) for file in files)]
    spans = model.followed_.get("spans", {})
    spans = following.with_spans(model, X, spans) if following.has_stamps(model) else spans
    batches = (
        file.features.frame(batch)
        for file in files
        for batch in tables.following(file.features.table, console)
    )
    for rows in batches if X is None else [] if late.all() else [X[~late]]:
        if learn:
            model.partial_fit(rows, skip_alarms=True)
        else:
            model.advance(rows)
    model.followed_ = {"files": digests[-following.MOST_REMEMBERED :], "spans": spans}


def _strike(arguments: Namespace, features: Features) -> list[Any] | None:
    periods = list(map(tuple, arguments.strike_period))
    if not isinstance(features.keyed_by.get("time"), str):
        if not all(end.isdecimal() for period in periods for end in period):
            raise CommandError(
                "without --time COLUMN, --strike-period takes two row numbers, counted from 1."
            )
        periods = [(int(start) - 1, int(end) - 1) for start, end in periods]
    return [*arguments.strike_mode, *periods] or None


def _mode_lines(model: nlfa.Monitor) -> list[str]:
    if len(modes := modes_listed(model)) < 2:
        return []
    rows = [(str(one["mode"]), percent(one["share"]), one["when"], one["fate"]) for one in modes]
    heading = (
        f"The history has {len(modes)} modes. The report has their values, and --strike-mode takes one out."
    )
    return [heading, *aligned(("mode", "share", "when", "taken for"), rows)]


def _check_units(
    normal: Table, new: Table, names: list[str], paths: tuple[Path, Path], console: Console
) -> None:
    for name, other in zip(names, new.match(names), strict=True):
        if not normal.column(name).numeric:
            continue
        before, now = normal.column(name).unit, new.column(other).unit
        if before and now and str(before) != str(now):
            raise CommandError(
                f"column {shown(name)} is in {before} in {paths[0]}, but in {now} in {paths[1]}."
            )
        if (str(before) == "%") != (str(now) == "%"):
            console.warn(f"Column {shown(name)} has % signs in only one of the files; 6.5% is read as 6.5.")


def _picture(
    model: Any, files: list[NewFile], X: Any, episodes: Any, found: Findings,
    paths: dict[str, Path], title: str, notes: list[str],
) -> None:  # fmt: skip
    """Writes the chart and the report. Several series share one chart, in the file's order."""
    from matplotlib.figure import Figure

    from nlfa.report.series import alarms_page

    scores = pd.Series(np.concatenate([file.scores[file.judged] for file in files]))
    X = None if X is None else X.reset_index(drop=True)
    if (
        model.time
        and not model.series
        and isinstance((line := timeline_of(model, X)).stamps, pd.DatetimeIndex)
    ):
        scores = scores.iloc[line.order].set_axis(line.stamps)
    chart = Figure(figsize=(10, 3.6), layout="constrained")
    nlfa.plot.control_chart(scores, model.offset_, chart.add_subplot())
    chart.savefig(paths["control_chart.png"], dpi=120)
    counts = dict(found.blamed.most_common()), dict(found.reasons.most_common())
    page = alarms_page(model, scores, *counts, X, episodes, title, notes)
    paths["report.html"].write_text(page, "utf-8")
