"""The map of the rows in factor space."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_datetime64_any_dtype
from sklearn.utils.validation import check_is_fitted

from nlfa.plot._groups import Groups, is_amount, one_for_each_row
from nlfa.plot._style import AS_TEXT, BLUE, GREY, INK, factor_name, label, prepared, without_factors
from nlfa.plot._surprise import as_table

MOST_POINTS, MOST_ERROR_BARS = 3000, 40  # more would only hide each other
SHADED_RANGE = 0.01, 0.99  # quantiles, so that one wild value does not take all the shades


def factor_map(
    model: Any, X: Any, color: Any = None, factors: tuple[int, int] = (0, 1), ax: Axes | None = None
) -> Axes:
    """The rows of X on two factors, with ellipses of one standard deviation around some.

    Past 3,000 rows a fixed random sample is drawn. A model with one factor has the rows' order as its
    other axis.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A fitted model.
    X : array or data frame of shape (n_samples, n_features)
        Rows with the model's columns. NaN marks a hole.
    color : array-like of shape (n_samples,), optional
        A number, date or label for each row.
    factors : tuple of two int, default=(0, 1)
        The factors across and up, counted from 0.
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
    >>> ax = nlfa.plot.factor_map(model, X, color=load_iris().target)
    >>> [name.get_text() for name in ax.get_legend().get_texts()]
    ['0', '1', '2']
    """
    check_is_fitted(model)
    X, count = as_table(X), model.n_components_
    values = None if color is None else one_for_each_row(color, X)
    if count > 1 and (len(factors) != 2 or len(set(factors) & set(range(count))) != 2):
        raise ValueError(f"factors must be two different numbers from 0 to {count - 1}; got {factors!r}.")
    if count == 0:
        return without_factors(prepared(ax))
    rows = mapped_rows(len(X))
    return draw_map(model, X, rows, None if values is None else values.iloc[rows], factors, ax)


def mapped_rows(n_rows: int, most: int = MOST_POINTS) -> np.ndarray:
    """In random order, so that no group is painted over the others and the first rows are a fair sample."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)


def posterior_at(model: Any, X: Any, rows: np.ndarray, covariance: bool = False) -> list[Any]:
    """The model's `posterior` for these rows of X."""
    if model.time or model.groups:  # a row needs the others
        return [part[rows] for part in model.posterior(X, covariance=covariance) if part is not None]
    some = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
    return model.posterior(some, covariance=covariance)


def draw_map(
    model: Any, X: Any, rows: np.ndarray, color: pd.Series | None, factors: tuple[int, int], ax: Axes | None
) -> Axes:
    """`color` holds a value for each of these `rows` of X."""
    ax, few = prepared(ax, "left", "bottom"), slice(MOST_ERROR_BARS)
    mean, std, cov = posterior_at(model, X, rows, covariance=True)
    if model.n_components_ == 1:
        points = np.column_stack([mean[:, 0], rows])
        ax.hlines(rows[few], (mean - std)[few, 0], (mean + std)[few, 0], INK, linewidth=0.8, zorder=3)
        ax.set_xlabel(factor_name(model, 0), **AS_TEXT)
        ax.set_ylabel("position in the table")
    else:
        pair = list(factors)
        points = mean[:, pair]
        variances, directions = np.linalg.eigh(cov[few][:, pair][:, :, pair])
        widths, heights = 2 * np.sqrt(np.maximum(variances.T, 0))
        angles = np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0]))
        ellipses = EllipseCollection(widths, heights, angles, units="xy", offsets=points[few])
        ellipses.set(facecolor="none", edgecolor=INK, linewidth=0.6, alpha=0.75, zorder=3)
        ellipses.set_offset_transform(ax.transData)
        ax.add_collection(ellipses, autolim=False)
        ax.set_xlabel(factor_name(model, pair[0]), **AS_TEXT)
        ax.set_ylabel(factor_name(model, pair[1]), **AS_TEXT)
    dots = {"s": np.clip(9000 / len(rows), 5, 26), "linewidths": 0, "alpha": 0.75}
    if color is None:
        ax.scatter(*points.T, color=BLUE, **dots)
    else:
        values, title = color.infer_objects(), "" if color.name is None else label(color.name)
        (_shaded if is_amount(values) else _grouped)(ax, points, values, title, dots)
    ax.locator_params(nbins=6)
    return ax


def _shaded(ax: Axes, points: np.ndarray, values: pd.Series, title: str, dots: dict[str, Any]) -> None:
    dates = is_datetime64_any_dtype(values)
    amounts = (values - values.min()).dt.total_seconds() if dates else values
    numbers = amounts.to_numpy(float, na_value=np.nan)
    known = np.isfinite(numbers)
    low, high = np.quantile(numbers[known], SHADED_RANGE, method="nearest")
    shades = colormaps["viridis"].with_extremes(bad=GREY)
    x, y = points.T
    cloud = ax.scatter(x, y, c=numbers, cmap=shades, vmin=low, vmax=high, plotnonfinite=True, **dots)
    bar = ax.figure.colorbar(cloud, ax.inset_axes((1.03, 0.15, 0.03, 0.7)), ticks=MaxNLocator(5))
    if dates:
        ends = [values.min() + pd.Timedelta(seconds=end) for end in (low, high)]
        bar.set_ticks([low, high], labels=[f"{end:%Y-%m-%d\n%H:%M}" for end in ends])
    bar.set_label(title + " (grey: missing)" * (not known.all()), **AS_TEXT)
    bar.ax.spines["outline"].set_visible(False)


def _grouped(ax: Axes, points: np.ndarray, values: pd.Series, title: str, dots: dict[str, Any]) -> None:
    groups, handles = Groups.of(values), []
    for code, colour in enumerate(groups.colours):
        rows = groups.codes == code
        depth = rows.mean() / 2 + (not groups.proper[code])  # small groups lie on top, and grey ones below
        handles.append(ax.scatter(*points[rows].T, color=colour, zorder=2 - depth, **dots))
    groups.legend(ax, handles, title, markerscale=(36 / dots["s"]) ** 0.5)
