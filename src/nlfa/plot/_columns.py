"""Plots with a line for each column: what moves it, and how much of it is noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import PercentFormatter
from sklearn.utils.validation import check_is_fitted

from nlfa.plot._levels import means_at, pictured_names
from nlfa.plot._style import AS_TEXT, BLUE, GREY, INK, PALE, factor_ticks, label, prepared, without_factors
from nlfa.wording import column_names, modelled

MOST_COLUMNS = 30  # more names than this cannot be read on one page
MOST_NUMBERS, LEAST_NUMBERED = 48, 0.2  # which loadings are also printed
CURVE_POINTS = np.linspace(-2, 2, 17)  # in standard deviations of a factor
CURVE_DRAWS = 32  # settings of the other factors over which a curve is averaged
CURVE_CELLS = 1 << 22  # the most that are computed at once, which limits the draws for a very wide table


def standard_loadings(model: Any) -> np.ndarray:
    """(factors, columns), in standard deviations of the column. Zero where a column is not modelled."""
    return np.divide(model.components_, model.scale_, np.zeros_like(model.components_), where=modelled(model))


def shown_columns(model: Any, columns: Sequence[str | int] | None = None) -> np.ndarray:
    """The positions of `columns`. By default factors take turns to pick the column that they move most,
    and columns are grouped by their leading factor."""
    names = column_names(model)
    if columns is not None:
        known: dict[str | int, int] = {j: j for j in range(len(names))}
        known.update((name, j) for j, name in enumerate(names))
        if isinstance(columns, str) or not len(columns) or any(column not in known for column in columns):
            raise ValueError(f"columns must list names or positions of the model's columns; got {columns!r}.")
        return np.array([known[column] for column in columns])
    varied = np.flatnonzero(modelled(model))
    return varied[picked_in_turns(np.abs(standard_loadings(model)).T[varied], MOST_COLUMNS)]


def picked_in_turns(sizes: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` columns by the rule of `shown_columns`, from (columns, factors) absolute loadings."""
    turns = np.argsort(-sizes, axis=0, kind="stable")[:most].ravel()
    picked = pd.unique(turns)[:most]
    return picked[np.lexsort((-sizes[picked].max(1), sizes[picked].argmax(1)))]


def mirrored_draws(model: Any, pairs: int) -> np.ndarray:
    """(2 pairs, factors): settings of the factors, and then their opposites, to average an effect over."""
    draws = np.random.default_rng(0).normal(size=(pairs, model.n_components_))
    draws = draws @ np.linalg.cholesky(model.factor_correlation_.to_numpy()).T
    return np.vstack([draws, -draws])


def loadings(model: Any, columns: Sequence[str | int] | None = None, ax: Axes | None = None) -> Axes:
    """A heat map of each factor's average effect on each column, in standard deviations of both.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A fitted model.
    columns : sequence of str or int, optional
        Names or positions. By default, the 30 that tell most about the factors.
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
    >>> ax = nlfa.plot.loadings(model, columns=["petal width (cm)", 0])
    >>> [name.get_text() for name in ax.get_yticklabels()]
    ['petal width (cm)', 'sepal length (cm)']
    """
    check_is_fitted(model)
    names, ax = pictured_names(model), prepared(ax)
    if model.n_components_ == 0:
        return without_factors(ax)
    shown = shown_columns(model, columns)
    values = standard_loadings(model)[:, shown].T
    sizes = np.abs(values)
    top = max(sizes.max(), 1.0)
    edges = [np.arange(count + 1) - 0.5 for count in values.shape[::-1]]
    ax.pcolormesh(*edges, values, cmap=colormaps["RdBu_r"], vmin=-top, vmax=top, edgecolor="white", lw=0.5)
    least = max(LEAST_NUMBERED, np.sort(sizes, axis=None)[-MOST_NUMBERS:][0])
    for row, factor in np.argwhere(sizes >= least)[:MOST_NUMBERS] if model.n_components_ <= 24 else ():
        ink = "white" if sizes[row, factor] > 0.55 * top else INK
        text = f"{values[row, factor]:.1f}"
        ax.text(factor, row, text, ha="center", va="center", color=ink, fontsize="small")
    return _grid(ax, model, [names[j] for j in shown], "red: up, blue: down")


def curves(model: Any, columns: Sequence[str | int] | None = None, ax: Axes | None = None) -> Axes:
    """A grid of small curves: each column as each factor goes from -2 to 2.

    Each curve is averaged over the other factors. All share one vertical scale, in standard deviations
    of the column.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A fitted model.
    columns : sequence of str or int, optional
        Names or positions. By default, the 30 that tell most about the factors.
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
    >>> ax = nlfa.plot.curves(model)
    >>> len(ax.get_yticks()), len(ax.get_xticks())
    (4, 2)
    """
    check_is_fitted(model)
    names, ax = pictured_names(model), prepared(ax)
    if model.n_components_ == 0:
        return without_factors(ax)
    shown = shown_columns(model, columns)
    moves = np.stack([_response(model, factor, shown) for factor in range(model.n_components_)], axis=1)
    spans = np.ptp(moves, axis=2)
    moves -= (moves.max(2, keepdims=True) + moves.min(2, keepdims=True)) / 2
    row, factor = np.indices(spans.shape)[..., None]
    tallest = max(spans.max(), 1.0)
    boxes = np.stack([factor + 0.47 * np.array([-1, 1, 1, -1]), row + 0.46 * np.array([-1, -1, 1, 1])], -1)
    ax.add_collection(PolyCollection(list(boxes.reshape(-1, 4, 2)), facecolors="#f1f5f9", linewidths=0))
    lines = np.stack([factor + 0.21 * CURVE_POINTS, row - 0.84 * moves / tallest], -1)
    colours = np.where(spans.ravel() > 0.15 * tallest, BLUE, GREY).tolist()
    ax.add_collection(LineCollection(list(lines.reshape(spans.size, -1, 2)), colors=colours, linewidths=1.4))
    return _grid(ax, model, [names[j] for j in shown], f"box height: {tallest / 0.84 * 0.92:.1f} s.d.")


def signal(model: Any, ax: Axes | None = None) -> Axes:
    """The share of each column's variance that is signal. Past 30 columns, only a spread of them is named.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A fitted model.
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
    >>> nlfa.plot.signal(model).get_xlabel()
    'signal (blue) and noise (grey)'
    """
    check_is_fitted(model)
    names, ax = pictured_names(model), prepared(ax, "bottom")
    order = np.argsort(-model.signal_share_, kind="stable")[: np.isfinite(model.signal_share_).sum()]
    shares, count = model.signal_share_[order], len(order)
    if count <= MOST_COLUMNS:
        named = np.arange(count)
        ax.hlines(named, 0, 1, PALE, linewidth=9)
        ax.hlines(named, 0, shares, BLUE, linewidth=9)
    else:
        named, drawn = (np.linspace(0, count - 1, n).round().astype(int) for n in (12, min(count, 1000)))
        ax.fill_betweenx(drawn, shares[drawn], 1, color=PALE, linewidth=0, step="mid")
        ax.fill_betweenx(drawn, 0, shares[drawn], color=BLUE, linewidth=0, step="mid")
        ax.tick_params(left=True)
    ax.set_yticks(named, [label(names[j]) for j in order[named]], **AS_TEXT)
    ax.set_xticks([0, 0.25, 0.5, 0.75, 1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1), ylim=(count - 0.4, -0.6), xlabel="signal (blue) and noise (grey)")
    return ax


def _response(model: Any, factor: int, shown: np.ndarray) -> np.ndarray:
    """(shown columns, points): the partial dependence on one factor, standardised."""
    pairs = np.clip(CURVE_CELLS // (2 * len(CURVE_POINTS) * model.n_features_in_), 1, CURVE_DRAWS // 2)
    factors = np.tile(mirrored_draws(model, pairs), (len(CURVE_POINTS), 1))
    factors[:, factor] = np.repeat(CURVE_POINTS, 2 * pairs)
    rows = means_at(model, factors)[:, shown] - model.mean_[shown]
    rows = np.divide(rows, model.scale_[shown], np.zeros_like(rows), where=model.scale_[shown] > 0)
    return rows.reshape(len(CURVE_POINTS), 2 * pairs, -1).mean(1).T


def _grid(ax: Axes, model: Any, names: list[str], key: str) -> Axes:
    count, weak = model.n_components_, model.weak_factors_
    factor_ticks(ax, model, range(0, count, -(-count // 24)), ["*" * int(each) for each in weak])
    ax.set_yticks(range(len(names)), map(label, names), **AS_TEXT)
    key += "; * weak" * bool(weak.any())
    ax.set(xlim=(-0.5, count - 0.5), ylim=(len(names) - 0.5, -0.5), xlabel=f"factor ({key})")
    return ax
