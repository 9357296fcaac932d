"""What a monitor that is left running has had already, so that a file may come twice or late."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nlfa.estimators.timing import timeline_of

MOST_REMEMBERED = 10_000  # files, and spans of each series
SLACK = 0.4  # steps; a stamp that is so near to a span lies in it


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def has_stamps(model: Any) -> bool:
    return isinstance(model.time, str)


def sorted_out(model: Any, X: pd.DataFrame, spans: Mapping[str, list]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that it has had, and those that come too late for its state."""
    had, late = np.zeros((2, len(X)), bool)
    timeline = timeline_of(model, X)
    for label, run in timeline.runs.items() if not timeline.counted else ():
        times, rows = timeline.times[run], timeline.order[run]
        first, last = np.reshape(spans.get(str(label), []), (-1, 2)).T
        had[rows] = times <= np.append(-np.inf, last + SLACK)[np.searchsorted(first - SLACK, times)]
        if state := model._monitor_.states.get(str(label)):
            late[rows] = times <= state.time + SLACK
    return had, late


def with_spans(model: Any, X: pd.DataFrame, spans: Mapping[str, list]) -> dict[str, list]:
    """With the times of these rows added."""
    timeline, result = timeline_of(model, X), dict(spans)
    for label, run in timeline.runs.items() if not timeline.counted else ():
        known = np.vstack(
            [np.reshape(spans.get(str(label), []), (-1, 2)), timeline.times[run, None].repeat(2, 1)]
        )
        first, last = known[known[:, 0].argsort()].T
        last = np.maximum.accumulate(last)
        opens = np.append(True, first[1:] - last[:-1] > 1 + SLACK)
        result[str(label)] = np.column_stack([first[opens], last[np.roll(opens, -1)]])[
            -MOST_REMEMBERED:
        ].tolist()
    return result
