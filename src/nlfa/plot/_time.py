"""Plots along a time axis: factors, filled gaps, forecasts and a monitor's episodes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from sklearn.utils.validation import check_is_fitted

from nlfa.estimators.timing import stamps_after, timeline_of
from nlfa.plot._style import AS_TEXT, BLUE, INK, RED, factor_name, label, legend, prepared, without_factors
from nlfa.plot._surprise import as_table

MOST_FACTORS, MOST_POINTS = 4, 3000  # more lines would hide each other; more points than pixels add nothing
CONTEXT = 60  # the fewest rows shown on each side of a gap or an episode, and before a forecast
OBSERVED: dict[str, Any] = {"marker": ".", "color": INK, "linewidth": 1, "markersize": 2}
BAND: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}


class Course(NamedTuple):
    """The rows of one series, in their order in time."""

    rows: np.ndarray  # their positions in the table
    times: pd.Index  # their stamps, or else those positions
    steps: np.ndarray  # since the row before; 0 starts afresh

    def part(self, first: int, last: int, margin: int) -> "Course":
        return Course(*(each[max(first - margin, 0) : last + margin + 1] for each in self))

    def broken(self, *lines: np.ndarray) -> list[Any]:
        """The times, and values for all rows of the table, with a break wherever stamps are absent."""
        breaks = 1 + np.flatnonzero(self.steps[1:] != 1)
        times = np.insert(np.arange(len(self.rows)), breaks, breaks)
        return [drawable(self.times[times]), *(np.insert(line[self.rows], breaks, np.nan) for line in lines)]


def courses(model: Any, X: Any) -> dict[Any, Course]:
    """For each series of X, by its label."""
    check_is_fitted(model)
    timeline = timeline_of(model, X)
    times = pd.Index(timeline.order) if timeline.stamps is None else timeline.stamps
    whole = Course(timeline.order, times, timeline.steps)
    return {key: Course(*(each[run] for each in whole)) for key, run in timeline.runs.items()}


def drawable(times: pd.Index) -> np.ndarray:
    """Dates as their own clock shows them, and durations in seconds."""
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp().to_numpy()
    if isinstance(times, pd.DatetimeIndex):
        return times.tz_localize(None).to_numpy()
    return np.asarray(times.total_seconds() if isinstance(times, pd.TimedeltaIndex) else times, float)


def time_axis(ax: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=8)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    ax.set_xlabel("")


def numbers(table: Any, column: Any) -> np.ndarray:
    """A column by its name, or in an array by its position. Levels and censored cells become NaN."""
    frame = pd.DataFrame(as_table(table))
    if column not in frame.columns:
        raise ValueError(f"There is no column {column!r}.")
    return pd.to_numeric(frame[column].astype(object), errors="coerce").to_numpy(float)


def factors_over_time(model: Any, X: Any, ax: Axes | None = None) -> Axes:
    """The four strongest factors along time, each with a band of two standard deviations.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A model that was fitted with `time`.
    X : array or data frame of shape (n_samples, n_features)
        The rows of one series.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nlfa, numpy as np
    >>> X = np.sin(np.arange(150) / 4)[:, None] + np.random.default_rng(0).normal(0, 0.2, (150, 3))
    >>> model = nlfa.NonlinearFactorAnalysis(1, time=True, random_state=0).fit(X)
    >>> nlfa.plot.factors_over_time(model, X).get_legend().get_texts()[0].get_text()
    'factor 1'
    """
    course, ax = _only(courses(model, X)), prepared(ax, "left", "bottom")
    if not model.n_components_:
        return without_factors(ax)
    (mean, std, _), lines = model.posterior(X), []
    shown = slice(None, None, -(-len(course.rows) // MOST_POINTS))
    count = min(model.n_components_, MOST_FACTORS)
    for k in range(count):
        times, centre, spread = (each[shown] for each in course.broken(mean[:, k], std[:, k]))
        lines += ax.plot(times, centre, color=f"C{k}", linewidth=0.8, zorder=9 - k)
        ax.fill_between(times, centre - 2 * spread, centre + 2 * spread, color=f"C{k}", **BAND)
    return _finish(ax, course, "standard deviations", lines, [factor_name(model, k) for k in range(count)])


def gaps(imputer: Any, X: Any, column: Any, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """A numeric column around its longest gap, with the fills and their band.

    Parameters
    ----------
    imputer : Imputer
        An imputer that was fitted with `time`.
    X : array or data frame of shape (n_samples, n_features)
        Rows with holes, of one series or several.
    column : str or int
        Its name, or its position in an array.
    level : float, default=0.9
        What the band covers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nlfa, numpy as np
    >>> X = np.sin(np.arange(150) / 4)[:, None] + np.random.default_rng(0).normal(0, 0.2, (150, 3))
    >>> X[70:90, 1] = np.nan
    >>> nlfa.plot.gaps(nlfa.Imputer(time=True, random_state=0).fit(X), X, 1).get_ylabel()
    'column 1'
    """
    found, filled = courses(imputer, X), pd.DataFrame(as_table(imputer.transform(X)))
    labels = pd.DataFrame(as_table(X)).columns
    tables = X, filled.iloc[:, : len(labels)].set_axis(labels, axis=1), *imputer.interval(X, level)
    return draw_gap(found, [numbers(table, column) for table in tables], column, level, ax)


def draw_gap(
    found: dict[Any, Course], lines: list[np.ndarray], column: Any, level: float, ax: Axes | None
) -> Axes:
    """`lines` hold the column as it is, filled, and at the two ends of its intervals."""
    spans: list[tuple[int, int, Course]] = []
    for course in found.values():
        edges = np.flatnonzero(np.diff(np.isnan(lines[0][course.rows]), prepend=False, append=False))
        spans += [(first, stop, course) for first, stop in edges.reshape(-1, 2)] or [(0, 0, course)]
    first, stop, course = max(spans, key=lambda span: span[1] - span[0])
    course, ax = course.part(first, stop, max(CONTEXT, stop - first)), prepared(ax, "left", "bottom")
    times, seen, filled, low, high = course.broken(*lines)
    band = ax.fill_between(times, low, high, color=BLUE, **BAND)
    (fills,) = ax.plot(times, filled, color=BLUE, linewidth=1)
    marks = [*ax.plot(times, seen, **OBSERVED), fills, band]
    return _finish(ax, course, _name(column), marks, ["observed", "filled", _band(level)])


def forecast(
    model: Any,
    past: Any,
    steps: int,
    column: Any,
    level: float = 0.9,
    ax: Axes | None = None,
    *,
    covariates: Any = None,
) -> Axes:
    """A numeric column's last rows, and its forecast with a band.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A model that was fitted with `time`.
    past : array or data frame of shape (n_samples, n_features)
        The rows of one series.
    steps : int
        How many rows to forecast.
    column : str or int
        Its name, or its position in an array.
    level : float, default=0.9
        What the band covers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    covariates : data frame or dict, optional
        If the model has any, their values in the rows to come, as for its `forecast`.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nlfa, numpy as np
    >>> X = np.sin(np.arange(150) / 4)[:, None] + np.random.default_rng(0).normal(0, 0.2, (150, 3))
    >>> model = nlfa.NonlinearFactorAnalysis(1, time=True, random_state=0).fit(X)
    >>> len(nlfa.plot.forecast(model, X, 20, 0).lines[1].get_xdata())
    20
    """
    past = as_table(past)
    course, ahead = _only(courses(model, past)), model.forecast(past, steps, level, covariates=covariates)
    return draw_forecast(model, course, numbers(past, column), ahead, column, level, ax)


def draw_forecast(
    model: Any, course: Course, seen: np.ndarray, ahead: Any, column: Any, level: float, ax: Axes | None
) -> Axes:
    mean, low, high = (numbers(table, column) for table in ahead)
    n, ax = len(course.rows), prepared(ax, "left", "bottom")
    stamped = course.times.name is not None or course.times.dtype.kind != "i"
    times = drawable(stamps_after(model, course.times, len(mean))) if stamped else n + np.arange(len(mean))
    course = course.part(n, n, max(CONTEXT, 3 * len(mean)))
    marks = ax.plot(*course.broken(seen), **OBSERVED)
    marks += ax.plot(times, mean, ".-", color=BLUE, linewidth=1.2, markersize=2)
    band = ax.fill_between(times, low, high, color=BLUE, **BAND)
    return _finish(ax, course, _name(column), [*marks, band], ["observed", "forecast", _band(level)])


def episode(monitor: Any, X: Any, number: int = 0, ax: Axes | None = None) -> Axes:
    """Expected against observed around one episode, in the column that is most to blame.

    Parameters
    ----------
    monitor : Monitor
        A monitor that was fitted with `time`.
    X : array or data frame of shape (n_samples, n_features)
        The rows to check.
    number : int, default=0
        The episode's row in `monitor.episodes(X)`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nlfa, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(600, 3))
    >>> X[550:570, 2] += 6
    >>> monitor = nlfa.Monitor(time=True, random_state=0).fit(X[:500])
    >>> nlfa.plot.episode(monitor, X[500:], monitor.episodes(X[500:])["score"].idxmin()).get_ylabel()
    'column 2'
    """
    X = as_table(X)
    found, episodes = courses(monitor, X), monitor.episodes(X)
    if number not in episodes.index:
        raise ValueError(f"There is no episode {number!r}: X has {len(episodes):,}, counted from 0.")
    return draw_episode(found, X, expected_frame(monitor, X), episodes.loc[number], ax)


def expected_frame(monitor: Any, X: Any) -> pd.DataFrame:
    """What the monitor expected, under X's labels."""
    keys = monitor._reserved()
    labels = [name for name in pd.DataFrame(X).columns if name not in keys]
    return pd.DataFrame(as_table(monitor.expected(X))).set_axis(labels, axis=1)


def draw_episode(
    found: dict[Any, Course], X: Any, expected: pd.DataFrame, one: pd.Series, ax: Axes | None
) -> Axes:
    course, column, ax = found[one.get("series")], one["columns"][0], prepared(ax, "left", "bottom")
    first = np.flatnonzero(course.times == one["start"])[0]
    last = np.flatnonzero(course.times == one["end"])[-1]
    lines = [numbers(table, column) for table in (X, expected)]
    if isinstance(kind := expected[column].dtype, pd.CategoricalDtype):
        cells = [pd.Categorical(pd.DataFrame(each)[column], kind.categories).codes for each in (X, expected)]
        lines = [np.where(codes < 0, np.nan, codes) for codes in cells]
        ax.set_yticks(range(len(kind.categories)), list(map(label, kind.categories)), **AS_TEXT)
    span = ax.axvspan(*drawable(course.times[[first, last]]), color=RED, alpha=0.15, linewidth=2)
    course = course.part(first, last, max(CONTEXT, (last - first) // 2))
    times, seen, guessed = course.broken(*lines)
    marks = ax.plot(times, seen, **OBSERVED) + ax.plot(times, guessed, color=BLUE, linewidth=1)
    return _finish(ax, course, _name(column), [*marks, span], ["observed", "expected", "episode"])


def _only(found: dict[Any, Course]) -> Course:
    if len(found) > 1:
        raise ValueError(f"X holds {len(found):,} series. Give the rows of one at a time.")
    return next(iter(found.values()))


def _name(column: Any) -> str:
    return label(column if isinstance(column, str) else f"column {column}")


def _band(level: float) -> str:
    return f"{100 * level:g}% interval"


def _finish(ax: Axes, course: Course, name: str, marks: list[Any], names: list[str]) -> Axes:
    if isinstance(course.times, pd.DatetimeIndex | pd.PeriodIndex):
        time_axis(ax)
    else:
        axis = "position in the table" if course.times.name is None else label(course.times.name)
        ax.set_xlabel(axis, **AS_TEXT)
    ax.set_ylabel(name, **AS_TEXT)
    ax.margins(x=0.01)
    legend(ax, marks, names, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
