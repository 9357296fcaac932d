"""Builds the report: one HTML page that needs no other file and no network."""

from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from nlfa import __version__, plot
from nlfa.plot import _surprise
from nlfa.plot._columns import MOST_COLUMNS, shown_columns, standard_loadings
from nlfa.plot._map import MOST_POINTS
from nlfa.plot._rows import MARKED_ROWS, surprise_chart
from nlfa.plot._style import column_names
from nlfa.report import words
from nlfa.report.pictures import Picture, page_style, picture

MOST_LISTED_COLUMNS = 2000  # a longer table makes the page slow to open
NAMED_LOADINGS = 4  # in each direction, for each factor
CLEAR_DISTANCE = 3  # standard deviations; a nearer cell is no explanation of its row


def render(
    model: Any, X: pd.DataFrame, *, title: str, color: pd.Series | None = None, row_names: Any = None,
    notes: Iterable[str] = (), n_rows: int | None = None,
) -> str:  # fmt: skip
    """The page for a fitted `NonlinearFactorAnalysis` and the rows X, which may be a sample of `n_rows`.

    `color` and `row_names` hold a value for each row of X. Rows are named by X's index by default.
    `notes` are the warnings to show.
    """
    names = column_names(model)
    labels = pd.Index(X.index if row_names is None else row_names)
    if len(labels) != len(X):
        raise ValueError(f"row_names must hold one name for each of the {len(X):,} rows.")
    scores = _surprise.surprises(model, X)
    with page_style():
        pictures = _pictures(model, X, color)
        pictures["unusual"] = picture(lambda ax: surprise_chart(scores, labels, ax), 8.2, 1.9)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nlfa.report", "."), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters.update(counted=words.counted, percent=words.percent, number=words.number)
    page = environment.get_template("page.html").render(
        title=title, version=__version__, model=model, notes=list(dict.fromkeys(notes)), pictures=pictures,
        n_rows=n_rows or len(X), n_given=len(X), n_mapped=min(len(X), MOST_POINTS),
        n_varied=int(np.count_nonzero(model.scale_ > 0)), n_pictured=MOST_COLUMNS,
        findings=words.findings(model), nonlinearity=words.nonlinearity(model), factors=_factors(model, names),
        unusual=_unusual(model, X, scores, labels, names), columns=_columns(model, names),
    )  # fmt: skip
    return page.encode(errors="replace").decode()  # a file's name may hold bytes that are not text


def _pictures(model: Any, X: pd.DataFrame, color: pd.Series | None) -> dict[str, Picture]:
    count, varied = model.n_components_, np.count_nonzero(model.scale_ > 0)
    height = 0.22 * varied + 0.1 if varied <= MOST_COLUMNS else 3.2
    pictures = {
        "signal": picture(lambda ax: plot.signal(model, ax), 4.0, height),
        "cost": picture(lambda ax: plot.cost(model, ax), 5.0, 2.4),
    }
    if count:
        lines = len(shown_columns(model))
        width, height = (
            min(0.75 * count + 0.5, max(2.9, 0.36 * count), 7.6),
            min(0.7 * lines, 0.26 * lines + 1.6),
        )
        pictures |= {
            "strengths": picture(lambda ax: plot.strengths(model, ax), 3.2, 2.2),
            "map": picture(lambda ax: plot.factor_map(model, X, color, ax=ax), 5.6, 4.2),
            "loadings": picture(lambda ax: plot.loadings(model, ax=ax), width, height),
            "curves": picture(lambda ax: plot.curves(model, ax=ax), width, height),
        }
    return pictures


def _factors(model: Any, names: Sequence[str]) -> list[dict[str, Any]]:
    """For each factor, the columns that it moves at least half as much as its leading one."""
    rows = []
    for k, effects in enumerate(standard_loadings(model)):
        order = np.argsort(-np.abs(effects), kind="stable")
        main = order[np.abs(effects[order]) > 0.5 * np.abs(effects).max()]
        up, down = main[effects[main] > 0], main[effects[main] < 0]
        sides = [
            ([names[j] for j in side[:NAMED_LOADINGS]], len(side[NAMED_LOADINGS:])) for side in (up, down)
        ]
        rows.append(
            {"share": model.explained_variance_ratio_[k], "weak": model.weak_factors_[k], "sides": sides}
        )
    return rows


def _unusual(
    model: Any, X: pd.DataFrame, scores: np.ndarray, labels: pd.Index, names: Sequence[str]
) -> list[dict[str, Any]]:
    rows = _surprise.most_unusual(scores, MARKED_ROWS)
    return [
        {
            "name": labels[row], "surprise": scores[row], "column": names[why.column], "why": why,
            "unit": np.fmin(abs(why.observed - why.expected), model.scale_[why.column] or np.nan),
            "clear": why.distance >= CLEAR_DISTANCE,
        }
        for row, why in zip(rows, _surprise.reasons(model, X.iloc[rows]) if len(rows) else (), strict=True)
    ]  # fmt: skip


def _columns(model: Any, names: Sequence[str]) -> list[tuple]:
    listed = names[:MOST_LISTED_COLUMNS]
    return list(zip(listed, model.mean_, model.scale_, model.noise_std_, model.signal_share_, strict=False))
