"""Builds the report: one HTML page that needs no other file and no network."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nlfa import plot, validation, wording
from nlfa.plot import _groups, _surprise, _time
from nlfa.plot._columns import MOST_COLUMNS, shown_columns
from nlfa.plot._levels import usual_levels
from nlfa.plot._map import MOST_POINTS, draw_map, mapped_rows, posterior_at
from nlfa.plot._paths import drawn_paths
from nlfa.plot._rows import MOST_MARKS, surprise_chart
from nlfa.report import factors, rows, words
from nlfa.report.causes import covariate_rows
from nlfa.report.contents import contents
from nlfa.report.pictures import Picture, page_style, picture
from nlfa.report.templates import rendered, script

MOST_LISTED_COLUMNS = 2000  # a longer table makes the page slow to open
MOST_COMPARED_ROWS = 50_000  # a group's mean is then known to about a hundredth
MOST_LISTED_GROUPS = 30
EIGENVALUES_BEYOND = 4  # past the last factor that anyone keeps, to show where the curve flattens

PerRow = Collection[Any] | Callable[[np.ndarray], Any]


def render(
    model: Any, X: pd.DataFrame, *, title: str, color: PerRow | None = None, row_names: PerRow | None = None,
    notes: Iterable[str] = (), n_rows: int | None = None, set_aside: Mapping[str, str] | None = None,
    evidence: pd.DataFrame | None = None,
) -> str:  # fmt: skip
    """The page for a fitted `NonlinearFactorAnalysis` and the rows X, which may be a sample of `n_rows`.

    `color` and `row_names` hold a value for each row of X. Either may instead be a function from increasing
    positions to their values, since few are needed. Rows are named by X's index by default.
    `notes` are the warnings to show, and `set_aside` gives the reason for each column that was not fitted.
    `evidence` is the model's `parallel_analysis`, to which the columns of its `count_evidence` may be joined.
    """
    for name, values in ("color", color), ("row_names", row_names):
        if isinstance(values, Sized) and len(values) != len(X):
            raise ValueError(f"{name} must hold one value for each of the {len(X):,} rows.")
    with page_style():
        scores = _surprise.surprises(model, X)
        worst = rows.listed_rows(scores)
        sample = mapped_rows(len(X), MOST_POINTS if color is None else MOST_COMPARED_ROWS)
        named = np.append(worst, sample[: MOST_POINTS * bool(model.n_components_)])
        labels = list(_at(X.index if row_names is None else row_names, named)) if len(named) else []
        unusual = rows.unusual_table(model, X, scores, worst, labels[: len(worst)])
        pictures = _pictures(model, X) | _count_pictures(model, evidence)
        pictures["unusual"] = picture(lambda ax: surprise_chart(scores, worst, labels, ax), 8.2, 1.9)
        parts: dict[str, Any] = dict.fromkeys(["map", "groups", "loadings"])
        parts["causes"] = covariate_rows(model, X)
        if model.n_components_:
            colours = None if color is None else _at(color, sample)
            parts |= _map_and_groups(model, X, sample, labels[len(worst) :], scores, colours, pictures)
            parts["loadings"] = factors.loading_table(model)
    table = contents(model, X, set_aside or {})
    columns = zip(
        wording.column_names(model), model.kinds_.values(), table["holes"], usual_levels(model), model.mean_,
        model.scale_, model.noise_std_, model.signal_share_, strict=True,
    )  # fmt: skip
    return rendered(
        "page.html", title, notes, model=model, pictures=pictures, table=table, n_rows=n_rows or len(X),
        n_given=len(X), n_mapped=min(len(X), MOST_POINTS), n_marks=MOST_MARKS, n_pictured=MOST_COLUMNS,
        n_compared=len(sample), cycles=wording.cycles_found(model), findings=words.findings(model),
        count=wording.count_verdict(model, evidence), nonlinearity=wording.nonlinearity(model),
        misfit=words.misfit(model, n_rows or len(X)), validation=validation.parts(model),
        confirmatory=wording.has_pattern(model),
        instability=wording.instability(model, wording.factor_names(model), major_only=True),
        technical=words.technical(model), standing_out=words.unusual(unusual["count"]),
        factors=factors.factor_rows(model), covariates=wording.covariate_names(model), evidence=evidence,
        best={} if evidence is None else wording.best_counts(evidence), has_levels=any(usual_levels(model)),
        unusual=unusual, columns=list(columns)[:MOST_LISTED_COLUMNS], **parts, **script(),
    )  # fmt: skip


def _at(values: PerRow, positions: np.ndarray) -> pd.Series:
    if not callable(values):
        return pd.Series(values).iloc[positions]
    increasing, back = np.unique(positions, return_inverse=True)
    return pd.Series(values(increasing)).iloc[back]


def _pictures(model: Any, X: pd.DataFrame) -> dict[str, Picture]:
    count, varied = model.n_components_, np.count_nonzero(wording.modelled(model))
    height = 0.22 * varied + 0.1 if varied <= MOST_COLUMNS else 3.2
    pictures = {"signal": picture(partial(plot.signal, model), 4.0, height)}
    pictures["cost"] = picture(partial(plot.cost, model), 5.0, 2.4)
    if count:
        lines = len(shown_columns(model))
        width, height = min(0.9 * count + 0.5, 7.2), min(0.7 * lines, 0.26 * lines + 1.6)
        pictures["strengths"] = picture(partial(plot.strengths, model), min(2.6 + 0.3 * count, 6.0), 1.7)
        pictures["curves"] = picture(lambda ax: plot.curves(model, ax=ax), width, height)
    if wording.has_pattern(model):
        pictures["paths"] = picture(
            partial(plot.paths, model), 7.0, 0.3 * int(drawn_paths(model).any(1).sum()) + 0.2
        )
    if count and model.time:
        first = X.iloc[next(iter(_time.courses(model, X).values())).rows]
        pictures["time"] = picture(lambda ax: plot.factors_over_time(model, first, ax), 6.8, 2.2)
    return pictures


def _count_pictures(model: Any, evidence: pd.DataFrame | None) -> dict[str, Picture]:
    if evidence is None:
        return {}
    first = evidence.loc[: max(model.n_components_, wording.parallel_count(evidence)) + EIGENVALUES_BEYOND]
    pictures = {"scree": picture(partial(plot.count_evidence, first, "eigenvalue"), 3.6, 2.0)}
    if "cost" in evidence:
        pictures["errors"] = picture(partial(plot.count_evidence, evidence, "held_out_error"), 3.6, 2.0)
        pictures["costs"] = picture(partial(plot.count_evidence, evidence, "cost"), 3.6, 2.4)
    return pictures


def _map_and_groups(
    model: Any, X: pd.DataFrame, sample: np.ndarray, labels: list[Any], scores: np.ndarray,
    colours: pd.Series | None, pictures: dict[str, Picture],
) -> dict[str, Any]:  # fmt: skip
    """The groups are compared in the whole `sample`, and its first rows are mapped. Adds to `pictures`."""
    first = slice(MOST_POINTS)
    mean, std = posterior_at(model, X, sample)[:2]
    shown = None if colours is None else colours.iloc[first]
    pictures["map"] = picture(lambda ax: draw_map(model, X, sample[first], shown, (0, 1), ax), 5.6, 4.2)
    data = partial(rows.map_data, model, (mean[first], std[first]), sample[first], labels, scores, shown)
    if colours is None:
        return {"map": data(None)}
    few, many = _groups.Groups.of(colours), _groups.Groups.of(colours, MOST_LISTED_GROUPS)
    table = rows.group_table(model, many, _groups.compared(model, mean, many), colours.name)
    if table["compared"]:
        lines, count = few.proper.sum(), min(model.n_components_, _groups.MOST_FACTORS)
        draw = partial(_groups.draw_groups, model, few, _groups.compared(model, mean, few), colours.name)
        pictures["groups"] = picture(draw, 4.6, max(count * (0.16 + 0.07 * lines), 0.2 * lines + 0.3))
    return {"map": data(few._replace(codes=few.codes[first])), "groups": table}
