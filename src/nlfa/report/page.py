"""Builds the report: one HTML page that needs no other file and no network."""

from collections.abc import Callable, Collection, Iterable, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from nlfa import plot
from nlfa.plot import _surprise, _time
from nlfa.plot._columns import MOST_COLUMNS, shown_columns, standard_loadings
from nlfa.plot._levels import pictured_names, usual_levels
from nlfa.plot._map import MOST_POINTS, draw_map, mapped_rows
from nlfa.plot._rows import MOST_MARKS, surprise_chart
from nlfa.report import words
from nlfa.report.pictures import Picture, page_style, picture
from nlfa.report.templates import rendered
from nlfa.wording import column_names, cycles_found

MOST_LISTED_COLUMNS = 2000  # a longer table makes the page slow to open
NAMED_LOADINGS = 4  # in each direction, for each factor
CLEAR_DISTANCE = 3  # standard deviations; a nearer cell is no explanation of its row
CROWDED_LETTERS = 250  # a table of factors with more text goes below its chart, where it is wider

PerRow = Collection[Any] | Callable[[np.ndarray], Any]


def render(
    model: Any, X: pd.DataFrame, *, title: str, color: PerRow | None = None, row_names: PerRow | None = None,
    notes: Iterable[str] = (), n_rows: int | None = None,
) -> str:  # fmt: skip
    """The page for a fitted `NonlinearFactorAnalysis` and the rows X, which may be a sample of `n_rows`.

    `color` and `row_names` hold a value for each row of X. Either may instead be a function from increasing
    positions to their values, since few are needed. Rows are named by X's index by default.
    `notes` are the warnings to show.
    """
    for name, values in ("color", color), ("row_names", row_names):
        if isinstance(values, Sized) and len(values) != len(X):
            raise ValueError(f"{name} must hold one value for each of the {len(X):,} rows.")
    names, scores = column_names(model), model.surprise(X)
    worst, factors = _surprise.most_unusual(scores), _factors(model, pictured_names(model))
    labels = list(_at(X.index if row_names is None else row_names, worst)) if len(worst) else []
    with page_style():
        pictures = _pictures(model, X, color)
        pictures["unusual"] = picture(lambda ax: surprise_chart(scores, worst, labels, ax), 8.2, 1.9)
        unusual = _unusual(model, X.iloc[worst], scores[worst], labels, names) if len(worst) else []
    columns = zip(
        names, model.kinds_.values(), usual_levels(model), model.mean_, model.scale_, model.noise_std_,
        model.signal_share_, strict=True,
    )  # fmt: skip
    return rendered(
        "page.html", title, notes, model=model, pictures=pictures, cycles=cycles_found(model),
        n_rows=n_rows or len(X), n_given=len(X), n_mapped=min(len(X), MOST_POINTS), n_marks=MOST_MARKS,
        n_varied=int(np.count_nonzero(model.scale_ > 0)), n_pictured=MOST_COLUMNS,
        findings=words.findings(model), nonlinearity=words.nonlinearity(model), factors=factors,
        crowded=sum(factor["letters"] for factor in factors) > CROWDED_LETTERS,
        has_levels=any(usual_levels(model)), unusual=unusual, columns=list(columns)[:MOST_LISTED_COLUMNS],
    )  # fmt: skip


def _at(values: PerRow, rows: np.ndarray) -> pd.Series:
    if not callable(values):
        return pd.Series(values).iloc[rows]
    increasing, back = np.unique(rows, return_inverse=True)
    return pd.Series(values(increasing)).iloc[back]


def _pictures(model: Any, X: pd.DataFrame, color: PerRow | None) -> dict[str, Picture]:
    count, varied = model.n_components_, np.count_nonzero(model.scale_ > 0)
    height = 0.22 * varied + 0.1 if varied <= MOST_COLUMNS else 3.2
    pictures = {
        "signal": picture(lambda ax: plot.signal(model, ax), 4.0, height),
        "cost": picture(lambda ax: plot.cost(model, ax), 5.0, 2.4),
    }
    if count:
        lines, rows = len(shown_columns(model)), mapped_rows(len(X))
        width = min(0.75 * count + 0.5, max(2.9, 0.36 * count), 7.6)
        height = min(0.7 * lines, 0.26 * lines + 1.6)
        colours = None if color is None else _at(color, rows)
        pictures |= {
            "strengths": picture(lambda ax: plot.strengths(model, ax), 3.2, 2.2),
            "map": picture(lambda ax: draw_map(model, X, rows, colours, (0, 1), ax), 5.6, 4.2),
            "loadings": picture(lambda ax: plot.loadings(model, ax=ax), width, height),
            "curves": picture(lambda ax: plot.curves(model, ax=ax), width, height),
        }
    if count and model.time:
        first = X.iloc[next(iter(_time.courses(model, X).values())).rows]
        pictures["time"] = picture(lambda ax: plot.factors_over_time(model, first, ax), 6.8, 2.2)
    return pictures


def _factors(model: Any, names: Sequence[str]) -> list[dict[str, Any]]:
    """For each factor, the columns that it moves at least half as much as its leading one."""
    rows = []
    for k, effects in enumerate(standard_loadings(model)):
        order = np.argsort(-np.abs(effects), kind="stable")
        main = order[np.abs(effects[order]) > 0.5 * np.abs(effects).max()]
        up, down = main[effects[main] > 0], main[effects[main] < 0]
        named = [[names[j] for j in side[:NAMED_LOADINGS]] for side in (up, down)]
        sides = [(listed, len(side) - len(listed)) for listed, side in zip(named, (up, down), strict=True)]
        share, letters = model.explained_variance_ratio_[k], len(", ".join(named[0] + named[1]))
        rows.append({"share": share, "weak": model.weak_factors_[k], "sides": sides, "letters": letters})
    return rows


def _unusual(
    model: Any, rows: pd.DataFrame, scores: np.ndarray, labels: Sequence[Any], names: Sequence[str]
) -> list[dict[str, Any]]:
    return [
        {
            "name": label, "surprise": score, "column": names[why.column], "why": why,
            "unit": np.fmin(why.gap, model.scale_[why.column] or np.nan),
            "stands_out": why.distance >= CLEAR_DISTANCE,
        }
        for label, score, why in zip(labels, scores, _surprise.reasons(model, rows), strict=True)
    ]  # fmt: skip
