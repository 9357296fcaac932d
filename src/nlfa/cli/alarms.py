"""Judges the new files of `nlfa monitor`, and writes what it finds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import nlfa
from nlfa.cli import outputs, stamps, tables
from nlfa.cli.console import Console, aligned, figure, some
from nlfa.cli.features import Features
from nlfa.cli.outputs import Columns
from nlfa.io.names import name_key
from nlfa.io.table import Batch
from nlfa.wording import counted, percent

PRINTED_ALARMS = 20


@dataclass
class NewFile:
    path: Path
    features: Features
    judged: np.ndarray  # (rows,): all but those that the monitor has had
    scores: np.ndarray
    alarms: pd.DataFrame | None = None  # by the file's rows, where they depend on each other

    @classmethod
    def of(cls, path: Path, features: Features) -> "NewFile":
        return cls(
            path, features, np.ones(features.table.n_rows, bool), np.full(features.table.n_rows, np.nan)
        )


@dataclass
class Findings:
    """What the summary and the report need of the alarms. It fills as the files are written."""

    blamed: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    printed: list[tuple[str, ...]] = field(default_factory=list)


def judge_together(model: nlfa.Monitor, files: Sequence[NewFile], X: pd.DataFrame) -> None:
    """X has some rows of the files, under an index of the file's number and the row's."""
    scores, alarms = model.score_samples(X), model.alarms(X).set_index("row")
    numbers, rows = (X.index.get_level_values(level).to_numpy() for level in (0, 1))
    for k, file in enumerate(files):
        own = alarms[numbers[alarms.index] == k]
        file.scores[rows[numbers == k]] = scores[numbers == k]
        file.alarms = pd.concat([file.alarms, own.set_axis(rows[own.index])])


def score_batches(model: nlfa.Monitor, files: Sequence[NewFile], console: Console) -> Iterator[Columns]:
    for file in files:
        for batch in tables.following(file.features.table, console):
            if not file.features.keyed_by:
                file.scores[batch.rows] = model.score_samples(file.features.frame(batch))
            own = batch.take(np.flatnonzero(file.judged[batch.rows]))
            scores = file.scores[own.rows]
            yield _labelled(
                files, file, own, {"score": scores, "alarm": (scores < model.offset_).astype(int)}, console
            )


def alarm_batches(
    model: nlfa.Monitor, files: Sequence[NewFile], found: Findings, console: Console
) -> Iterator[Columns]:
    for file in files:
        table = file.features.table
        for batch in tables.following(table, console):
            raised = batch.take(np.flatnonzero(file.scores[batch.rows] < model.offset_))
            if not len(raised.rows):
                alarms = pd.DataFrame(columns=["reason", "column", "expected", "observed"])
            elif file.alarms is None:
                alarms = model.alarms(file.features.frame(raised))
                raised = raised.take(alarms["row"].to_numpy())
            else:
                alarms = file.alarms.loc[raised.rows]
            blamed, scores = list(map(str, alarms["column"])), file.scores[raised.rows]
            found.blamed.update(blamed)
            found.reasons.update(alarms["reason"])
            shown = raised.take(np.arange(min(len(alarms), PRINTED_ALARMS - len(found.printed))))
            for where, one, score in zip(
                tables.row_names(table, shown), alarms.itertuples(), scores, strict=False
            ):
                where = f"{file.path.name} {where}" if len(files) > 1 else where
                cells = _told_apart(one.expected, one.observed)
                found.printed.append((where, str(one.column), *cells, figure(score), one.reason))
            results = {
                "row": raised.rows + 1,
                "line": np.array([table.line(row) for row in raised.rows], int),
                "score": scores,
                "column": pa.array(blamed, pa.string()),
                **{
                    name: pa.array(
                        [None if pd.isna(cell) else str(cell) for cell in alarms[name]], pa.string()
                    )
                    for name in ("expected", "observed", "reason")
                },
            }
            yield _labelled(files, file, raised, results, console)


def _labelled(
    files: Sequence[NewFile], file: NewFile, batch: Batch, results: Columns, console: Console
) -> Columns:
    """After the labels that all the files have, as the first spells them. Several files are also named."""
    first, table = files[0].features, file.features.table
    shared = set.intersection(*({name_key(name) for name in each.features.table.names()} for each in files))
    used = first.table.match(first.outcomes)
    labels = [name for name in first.table.names() if name not in used and name_key(name) in shared]
    results = (
        {"file": pa.array([str(file.path)] * len(batch.rows), pa.string()), **results}
        if len(files) > 1
        else results
    )
    names = outputs.carried_names(labels, list(results), console)
    return {
        first.table.heading(new): batch.carried(table.column(old).name) for old, new in names.items()
    } | dict(results)


def _told_apart(expected: Any, observed: Any) -> tuple[str, ...]:
    """Both cells. Numbers get digits enough to show two of their difference."""
    if isinstance(expected, str) or isinstance(observed, str) or pd.isna(expected) or pd.isna(observed):
        return tuple(
            cell if isinstance(cell, str) else "" if pd.isna(cell) else figure(cell)
            for cell in (expected, observed)
        )
    gap, size = abs(expected - observed), max(abs(expected), abs(observed))
    digits = int(np.clip(3 + np.log10(size / gap), 4, 15)) if 0 < gap < np.inf else 4
    return figure(expected, digits), figure(observed, digits)


def episode_columns(episodes: pd.DataFrame) -> Columns:
    columns: dict[str, Any] = dict(episodes.items())
    for name in "start", "end", "peak":
        columns[name] = stamps.plain(pd.Index(episodes[name]))
    for name in "first_column", "reason":
        columns[name] = pa.array(map(str, episodes[name]), pa.string())
    return columns | {"columns": pa.array(map(_joined, episodes["columns"]), pa.string())}


def _joined(names: list[Any]) -> str:
    return ", ".join(map(str, names))


def lines(found: Findings, rows: int, episodes: pd.DataFrame | None) -> list[str]:
    count = found.blamed.total()
    if not count:
        return [f"No alarms in {counted(rows, 'new row')}."]
    result = [f"{counted(count, 'alarm')} in {counted(rows, 'new row')} ({percent(count / rows)}):"]
    if episodes is not None:
        shown = [
            (
                str(one.start),
                str(one.end),
                f"{one.alarms:,}",
                one.reason,
                _joined(one.columns) + " (drift)" * one.drift,
            )
            for one in episodes.itertuples()
        ]
        result[0] = result[0].removesuffix(":") + f", in {counted(len(episodes), 'episode')}:"
        return result + aligned(
            ("start", "end", "alarms", "reason", "columns to blame"), shown, PRINTED_ALARMS
        )
    result += aligned(("where", "column to blame", "expected", "observed", "score", "reason"), found.printed)
    if count > len(found.printed):
        blamed = [f"{name} ({times:,})" for name, times in found.blamed.most_common()]
        result.append(f"  and {count - len(found.printed):,} more in alarms.csv")
        result.append(f"Most blamed: {some(blamed, 5)}.")
    return result
