"""The pages for filled holes, for a monitor's alarms and for a forecast."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nlfa import plot
from nlfa.plot import _time
from nlfa.report.pictures import page_style, picture
from nlfa.report.templates import rendered
from nlfa.wording import column_names, covariate_names, cycles_found, modes_listed, rows_from_one, trust

MOST_PICTURES, MOST_LISTED = 12, 200  # more would make the page slow to write and to open
MOST_TELLING = 12  # columns that describe the modes
SIZE = 6.8, 1.7  # inches


def filling_page(
    imputer: Any, X: Any, filled: Mapping[str, int], level: float, title: str, notes: Iterable[str]
) -> str:
    """`filled` counts the filled holes of each column. X is the whole table, if the imputer has `time`."""
    errors = zip(imputer.feature_names_in_, imputer.error_, imputer.baseline_error_, strict=True)
    columns = [
        {"name": name, "filled": filled.get(name, 0), "errors": own, "trust": trust(*own)}
        | {"levels": name in imputer.categories_}
        for name, *own in errors
        if name not in (*imputer._reserved(), *covariate_names(imputer))
    ]
    columns.sort(key=lambda column: -column["filled"])
    pictured, pictures = [each["name"] for each in columns if each["filled"] and not each["levels"]], {}
    if X is not None and pictured:
        with page_style():
            courses = _time.courses(imputer, X)
            tables = X, imputer.transform(X), *imputer.interval(X, level)
            for name in pictured[:MOST_PICTURES]:
                lines = [_time.numbers(table, name) for table in tables]
                pictures[name] = picture(partial(_time.draw_gap, courses, lines, name, level), *SIZE)
    return rendered(
        "filling.html", title, notes, columns=columns[:MOST_LISTED], n_columns=len(columns),
        n_filled=sum(filled.values()), pictures=pictures, cycles=cycles_found(imputer),
    )  # fmt: skip


def alarms_page(
    monitor: Any, scores: pd.Series, blamed: Mapping, reasons: Mapping,
    X: Any, episodes: Any, title: str, notes: Iterable[str],
) -> str:  # fmt: skip
    """`blamed` and `reasons` count the alarms. X and its episodes are given if the monitor has `time`."""
    worst, listed = {}, None
    with page_style():
        chart = picture(partial(_chart, scores, monitor.offset_), *SIZE)
        if X is not None and episodes is not None:
            courses, expected = _time.courses(monitor, X), _time.expected_frame(monitor, X)
            ranked = episodes.sort_values("score", kind="stable")
            for k, one in ranked[:MOST_PICTURES].sort_index().iterrows():
                worst[k] = picture(partial(_time.draw_episode, courses, X, expected, one), *SIZE)
            listed = rows_from_one(monitor, ranked[:MOST_LISTED]).sort_index().to_dict("index")
    return rendered(
        "alarms.html", title, notes, n_rows=len(scores), n_alarms=sum(blamed.values()), chart=chart,
        rate=monitor.false_alarm_rate, blamed=list(blamed.items())[:MOST_LISTED], episodes=listed,
        n_episodes=0 if episodes is None else len(episodes), pictures=worst, cycles=cycles_found(monitor),
        reasons=reasons, modes=modes_listed(monitor), telling=_telling(monitor)[:MOST_TELLING],
        n_abnormal=len(monitor.abnormal_rows_),
    )  # fmt: skip


def _telling(monitor: Any) -> list[str]:
    """The columns' names, first those in which the modes differ most."""
    values, scales = monitor.mode_values_, monitor._schema_.scales
    spreads = [
        (cells.max() - cells.min()) / (scale or 1)
        if cells.dtype.kind in "iuf"
        else 2.0 * (cells.nunique() > 1)
        for (_, cells), scale in zip(values.items(), scales, strict=False)
    ]
    return [column_names(monitor)[j] for j in np.argsort(-np.nan_to_num(spreads), kind="stable")]


def forecast_page(model: Any, past: Any, ahead: Any, level: float, title: str, notes: Iterable[str]) -> str:
    """For the rows of one series, and the forecast that follows them."""
    ((series, course),), pictures = _time.courses(model, past).items(), {}
    known = covariate_names(model)
    names = [name for name, low in pd.DataFrame(ahead.low).items() if low.notna().any() and name not in known]
    with page_style():
        for name in names[:MOST_PICTURES]:
            draw = partial(_time.draw_forecast, model, course, _time.numbers(past, name), ahead, name, level)
            pictures[name] = picture(draw, *SIZE)
    return rendered(
        "forecast.html", title, notes, steps=np.shape(ahead.mean)[0], series=series, n_columns=len(names),
        pictures=pictures, cycles=cycles_found(model),
    )  # fmt: skip


def _chart(scores: pd.Series, limit: float, ax: Any) -> None:
    """The page says in words what the legend would."""
    plot.control_chart(scores, limit, ax).set_ylabel("abnormality")
    ax.get_legend().remove()
