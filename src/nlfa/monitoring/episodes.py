"""Gathers alarms that follow each other closely into episodes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nlfa.model.packed import Floats, Indices
from nlfa.monitoring.habits import OUT_OF_LINE
from nlfa.table.clock import Timeline

LONGEST_LULL = 10  # steps between two alarms of one episode
LEAST_SHARE, MOST_BLAMED = 0.5, 5  # a column is named if it has this share of the worst one's votes
LOUDEST = 400  # an alarm's vote grows with its blame up to this, so one spike cannot outweigh a lasting fault
AFTERMATH = 4  # the charts ring after any fault, so another reason counts so many times as much
# An episode looks like drift if it crept up: most of so many rows before it, but no fewer than a third of
# that number, already scored as low as this share of normal rows does.
RUN_UP, UNEASY = 30, 0.15
# It does too if it kept growing: its later rows score so many times as low as its second so many rows, by
# when the charts have caught up with a sudden fault.
GROWTH, CATCH_UP = 1.5, 20


class Episode(NamedTuple):
    """Rows are positions in a timeline's order."""

    series: Any
    start: int
    end: int
    peak: int
    alarms: int
    score: float
    first_column: int
    columns: Indices
    drift: bool
    reason: str


def find(
    timeline: Timeline, scores: Floats, blame: Floats, reasons: np.ndarray, limit: float, held_out: Floats
) -> list[Episode]:
    """The rows' `scores`, `blame` and `reasons` are in the table's order. `held_out` are normal scores."""
    scores, blame, reasons = (each[timeline.order] for each in (scores, blame, reasons))
    uneasy = float(np.quantile(held_out[held_out > -np.inf], UNEASY))
    elapsed = np.cumsum(np.where(timeline.steps, timeline.steps, LONGEST_LULL + 1))
    found = []
    for label, run in timeline.runs.items():
        alarms = run.start + np.flatnonzero(scores[run] < limit)
        shown = run.start + np.flatnonzero(scores[run])
        for rows in np.split(alarms, _breaks(elapsed[alarms], reasons[alarms])):
            if len(rows):
                tops = np.maximum(blame[rows].max(1), 1e-300)
                votes = np.sqrt(np.minimum(tops, LOUDEST)) @ (blame[rows] / tops[:, None]) ** 2
                peak = rows[scores[rows].argmin()]
                counts = Counter(reasons[rows])
                counts[OUT_OF_LINE] //= AFTERMATH
                reason = counts.most_common(1)[0][0]
                worst = np.argsort(-votes, kind="stable")[:MOST_BLAMED]
                during = scores[shown[slice(*np.searchsorted(shown, rows[[0, -1]]))]]
                before = scores[shown[: np.searchsorted(shown, rows[0])][-RUN_UP:]]
                episode = Episode(
                    series=label,
                    start=rows[0],
                    end=rows[-1],
                    peak=peak,
                    alarms=len(rows),
                    score=scores[peak],
                    first_column=int(blame[rows[0]].argmax()),
                    columns=worst[votes[worst] >= LEAST_SHARE * votes.max()],
                    drift=reason == OUT_OF_LINE and _is_drift(before, during, uneasy),
                    reason=reason,
                )
                found.append(episode)
    return found


def _breaks(times: Floats, reasons: np.ndarray) -> Indices:
    """Among alarms: after a lull, and where one named fault follows another."""
    lulls, named = np.append(False, np.diff(times) > LONGEST_LULL), np.flatnonzero(reasons != OUT_OF_LINE)
    numbers = lulls.cumsum()[named]
    changes = named[1:][(reasons[named][1:] != reasons[named][:-1]) & (np.diff(numbers) == 0)]
    return np.union1d(np.flatnonzero(lulls), changes)


def _is_drift(before: Floats, during: Floats, uneasy: float) -> bool:
    _, early, late = np.split(during, [CATCH_UP, 2 * CATCH_UP])
    grew = len(late) >= 2 * CATCH_UP and np.median(late) < GROWTH * np.median(early)
    return bool(grew or (3 * len(before) >= RUN_UP and np.median(before) < uneasy))


def as_frame(found: list[Episode], timeline: Timeline, names: list[Any]) -> pd.DataFrame:
    """With stamps, or else positions in the table, and with the columns' `names`."""
    places = pd.Index(timeline.order) if timeline.stamps is None else timeline.stamps
    types = dict.fromkeys(("start", "end", "peak", "alarms"), int) | {
        "score": float,
        "drift": bool,
        "reason": object,
    }
    frame = pd.DataFrame(found, columns=Episode._fields).astype(types)
    for name in "start", "end", "peak":
        frame[name] = places[frame[name].to_numpy()]
    frame["first_column"] = pd.Series([names[episode.first_column] for episode in found], dtype=object)
    frame["columns"] = pd.Series([[names[j] for j in episode.columns] for episode in found], dtype=object)
    return frame.drop(columns="series") if None in timeline.runs else frame
