"""Plots of a score along the rows of a table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from sklearn.utils.validation import check_is_fitted

from nlfa.plot import _surprise
from nlfa.plot._style import AS_TEXT, BLUE, GREY, INK, RED, label, prepared
from nlfa.plot._surprise import as_table, most_unusual
from nlfa.plot._time import time_axis
from nlfa.wording import counted

MOST_MARKS = 1500  # about one for each pixel across
NAMED_ROWS = 5
USUAL_SURPRISE = 5  # the axis is linear up to here


def unusual_rows(model: Any, X: Any, ax: Axes | None = None) -> Axes:
    """Each row's surprise, in standard deviations, beside the limit that chance seldom passes.

    The scale is measured on X's own rows, so about one ordinary row in 740 passes 3 even where the model's
    `surprise` has heavier tails. In 19 of 20 clean tables no row passes the limit; those that do are red.
    Every row is scored. In a long table each dot is the most unusual of some neighbouring rows.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A fitted model.
    X : array or data frame of shape (n_samples, n_features)
        Rows with the model's columns. NaN marks a hole.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nlfa
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris(as_frame=True).data
    >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
    >>> X.loc[17, "petal width (cm)"] = 2.5
    >>> nlfa.plot.unusual_rows(model, X).texts[0].get_text()
    '17'
    """
    check_is_fitted(model)
    X = as_table(X)
    scores = _surprise.surprises(model, X)
    worst = most_unusual(scores)
    return surprise_chart(scores, worst, X.index[worst] if isinstance(X, pd.DataFrame) else worst, ax)


def surprise_chart(scores: np.ndarray, worst: np.ndarray, names: Iterable[Any], ax: Axes | None) -> Axes:
    """`worst` are the positions of the most unusual rows, and `names` their names."""
    ax, shown = prepared(ax, "left", "bottom"), _peaks(scores)
    ax.plot(shown, scores[shown], ".", color=GREY, markersize=4, markeredgewidth=0)
    limit = _surprise.limit(scores)
    beyond = shown[scores[shown] > limit]
    beyond = beyond[np.argsort(-scores[beyond], kind="stable")]
    ax.plot(beyond, scores[beyond], "o", color=RED, markersize=4.5, markeredgewidth=0)
    ax.axhline(limit, color=INK, linewidth=0.8, linestyle="--")
    named: list[int] = []
    for row, name in zip(worst[:NAMED_ROWS], names, strict=False):
        apart = all(abs(row - other) > 0.25 * len(scores) for other in named)  # else the names would overlap
        if apart and scores[row] > limit:
            named.append(row)
            side = ("left", "center", "right")[np.digitize(row / len(scores), [0.1, 0.9])]
            ax.annotate(
                label(name), (row, scores[row]), (0, 4), textcoords="offset points", ha=side,
                fontsize="small", **AS_TEXT,
            )  # fmt: skip
    ax.margins(y=0.12)
    _finish(ax, scores[shown], USUAL_SURPRISE)
    ax.set(xlabel="position in the table", ylabel="surprise (s.d.)")
    return ax


def control_chart(scores: Any, limit: float, ax: Axes | None = None) -> Axes:
    """A monitor's scores in the rows' order, against its limit. Alarms are red.

    Signs are turned, so that up is abnormal. In a long run each point is the worst of some neighbouring rows.

    Parameters
    ----------
    scores : array-like of shape (n_samples,)
        What `Monitor.score_samples` returns. A pandas series with a DatetimeIndex gets a time axis.
    limit : float
        The monitor's `offset_`. A score below it is an alarm.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import nlfa
    >>> ax = nlfa.plot.control_chart([-0.5, -1.0, -7.0, -0.8], limit=-3.0)
    >>> ax.get_legend().get_texts()[0].get_text()
    '1 alarm in 4 rows'
    """
    heights = -np.asarray(scores, float)
    if heights.ndim != 1 or not np.isfinite(limit):
        raise ValueError("scores must hold one number for each row, and limit must be a finite number.")
    ax, shown = prepared(ax, "left", "bottom"), _peaks(heights)
    alarms, count = shown[heights[shown] > -limit], np.count_nonzero(heights > -limit)
    dated = isinstance(scores, pd.Series) and isinstance(scores.index, pd.DatetimeIndex)
    places = scores.index.tz_localize(None).to_numpy() if dated else np.arange(len(heights))
    ax.plot(places[shown], heights[shown], color=BLUE, linewidth=0.7, marker="." if len(shown) < 100 else "")
    name = f"{counted(int(count), 'alarm')} in {counted(len(heights), 'row')}"
    ax.plot(places[alarms], heights[alarms], "o", color=RED, markersize=3.5, markeredgewidth=0, label=name)
    ax.axhline(-limit, color=INK, linewidth=1, linestyle="--", label="limit")
    _finish(ax, np.append(heights[shown], -limit), max(abs(limit), 1))
    ax.set(xlabel="position in the table", ylabel="abnormality (minus the score)")
    if dated:
        time_axis(ax)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def _peaks(heights: np.ndarray) -> np.ndarray:
    """The position of the highest value in each run of neighbouring rows, so that thinning hides no peak."""
    run = max(-(-len(heights) // MOST_MARKS), 1)
    padded = np.append(np.where(np.isnan(heights), -np.inf, heights), [-np.inf] * (-len(heights) % run))
    return np.arange(0, len(heights), run) + padded.reshape(-1, run).argmax(1)


def _finish(ax: Axes, heights: np.ndarray, usual: float) -> None:
    """If some heights dwarf the usual ones, the axis turns logarithmic above those."""
    finite = heights[np.isfinite(heights)]
    top = finite.max(initial=0)
    if top > 6 * usual:
        first = int(np.ceil(np.log10(usual)))
        ax.set_yscale("symlog", linthresh=10.0**first)
        powers = np.arange(first, np.log10(top) + 0.3)
        ax.set_yticks([0, 10.0**first / 2, *10 ** powers[:: len(powers) // 6 + 1]])
        ax.minorticks_off()
        ax.set_ylim(finite.min(initial=0) - 0.1 * usual, 1.5 * top * (top / usual) ** 0.1)
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    else:
        ax.locator_params("y", nbins=5)
    ax.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
