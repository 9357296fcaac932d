"""The path diagram: factors, their columns, and the loadings and correlations between them."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from nlfa.plot._levels import pictured_names
from nlfa.plot._style import AS_TEXT, BLUE, GREY, INK, PALE, RED, label, prepared, without_factors
from nlfa.psychometrics.patterns import oblique_factors
from nlfa.wording import SALIENT, decimals, factor_names, has_pattern

MOST_COLUMNS = 150
MOST_ARCS = 15  # the strongest correlations; more would hide each other
# Across the picture: the farthest arc, the factors, the columns' left and right edges, and general factors
ARCS, LEFT, NEAR, FAR, RIGHT = 0.0, 0.3, 0.66, 0.96, 1.35
BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}


def drawn_paths(model: Any) -> np.ndarray:
    """(columns, factors): a pattern's loadings, or else the salient ones of the columns that load most."""
    sizes = np.nan_to_num(np.abs(model.loadings_.to_numpy()))
    sizes[np.argsort(-sizes.max(1, initial=0), kind="stable")[MOST_COLUMNS:]] = 0
    return sizes > 0 if has_pattern(model) else sizes >= SALIENT


def paths(model: Any, ax: Axes | None = None) -> Axes:
    """A path diagram, with the standardised loadings and the factors' correlations.

    Without a `pattern`, it has the loadings of 0.3 or more. A negative one is dashed.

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
    >>> from sklearn.datasets import load_wine
    >>> X = load_wine(as_frame=True).data[["total_phenols", "flavanoids", "proanthocyanins"]]
    >>> model = nlfa.NonlinearFactorAnalysis(pattern={"phenols": list(X)}).fit(X)
    >>> "phenols" in [text.get_text() for text in nlfa.plot.paths(model).texts]
    True
    """
    check_is_fitted(model)
    ax, drawn = prepared(ax), drawn_paths(model)
    if not drawn.any():
        return without_factors(ax)
    loadings, factors = model.loadings_.to_numpy(), np.flatnonzero(drawn.any(0))
    oblique = oblique_factors(drawn.T) if has_pattern(model) else np.ones(drawn.shape[1], bool)
    general = oblique & (drawn[:, ~oblique].any(1) @ drawn)  # those that hold a specific factor's columns
    homes = np.where(drawn, np.abs(loadings) + ~general, 0).argmax(1)
    columns = sorted(np.flatnonzero(drawn.any(1)), key=lambda j: homes[j])
    places = np.zeros((len(general), 2))
    for side, own in (LEFT, factors[~general[factors]]), (RIGHT, factors[general[factors]]):
        places[own] = np.column_stack(
            [np.full(len(own), side), (np.arange(len(own)) + 0.5) / max(len(own), 1)]
        )
    places[:, 1] = places[:, 1] * len(columns) - 0.5

    nodes = {}
    for k in factors:
        shape = {"boxstyle": "round,pad=0.6,rounding_size=0.9", "facecolor": PALE, "edgecolor": INK}
        name = label(factor_names(model)[k])
        nodes[k] = ax.text(
            places[k, 0], places[k, 1], name, ha="center", va="center", bbox=shape, zorder=3, **AS_TEXT
        )
    names = pictured_names(model)
    for row, j in enumerate(columns):
        ax.fill_between([NEAR, FAR], row - 0.36, row + 0.36, facecolor="white", edgecolor=GREY)
        ax.text((NEAR + FAR) / 2, row, label(names[j]), ha="center", va="center", size="small", **AS_TEXT)
        for k in np.flatnonzero(drawn[j]):
            end = np.array([FAR if general[k] else NEAR, row])
            style = _style(loadings[j, k]) | {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", tuple(end), tuple(places[k]), arrowprops=style, zorder=1)
            along = 0.78 if homes[j] == k or general[k] else 0.55  # a cross-loading keeps out of the way
            _number(ax, places[k] + along * (end - places[k]), loadings[j, k])
    _arcs(ax, model.factor_correlation_.to_numpy(), factors, places)
    right = RIGHT + LEFT if general.any() else FAR + 0.02
    ax.set(xlim=(ARCS - 0.04, right), ylim=(len(columns) - 0.4, -0.6), xticks=[], yticks=[])
    return ax


def _arcs(ax: Axes, correlation: np.ndarray, factors: np.ndarray, places: np.ndarray) -> None:
    pairs = sorted(combinations(factors, 2), key=lambda pair: -abs(correlation[pair]))[:MOST_ARCS]
    t, span = np.linspace(0, 1, 41), np.ptp(places[factors, 1])
    for pair in (pair for pair in pairs if abs(correlation[pair]) > 1e-9):
        start, end = places[list(pair)]
        curve = start + t[:, None] * (end - start)
        reach = (LEFT - ARCS) * (0.45 + 0.55 * abs(end[1] - start[1]) / max(span, 1))
        curve[:, 0] += np.sin(np.pi * t) * (reach if min(start[0], end[0]) == RIGHT else -reach)
        ax.plot(*curve.T, **_style(correlation[pair]), zorder=1)
        _number(ax, curve[len(t) // 2], correlation[pair])


def _style(value: float) -> dict[str, Any]:
    return {
        "color": BLUE if value > 0 else RED,
        "linestyle": "-" if value > 0 else "--",
        "lw": 0.5 + abs(value),
    }


def _number(ax: Axes, place: np.ndarray, value: float) -> None:
    ax.text(
        place[0], place[1], decimals(value), ha="center", va="center", size="small", bbox=BACKING, zorder=2
    )
