"""Groups of rows, compared on each factor."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from pandas.api.types import is_any_real_numeric_dtype, is_datetime64_any_dtype
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from nlfa.plot._style import AS_TEXT, BLUE, GREY, PALE, factor_name, label, legend, prepared, without_factors
from nlfa.plot._surprise import as_table

RANGES = 5  # of equally many rows, into which numbers and dates are cut
MOST_FACTORS = 12  # more cannot be read in one picture
LEVEL = 0.95  # of an interval, and of the test over all factors together
FEWEST_ROWS = 5  # a smaller group says too little of its own spread to have an interval or to be tested
COLOURS = [
    BLUE, "#e8831d", "#2f9e5b", "#d13b3b", "#8a5cc2", "#17b0c4", "#8c564b", "#e377c2", "#b5b520", "#1a202c",
]  # fmt: skip
MISSING = "#d5dbe3"


def is_amount(values: pd.Series) -> bool:
    """Whether they are numbers or dates, and too many to give each a colour."""
    ordered = is_datetime64_any_dtype(values) or is_any_real_numeric_dtype(values)
    return ordered and values.nunique() > len(COLOURS)


def level_name(level: Any) -> str:
    if isinstance(level, pd.Timestamp):
        return f"{level:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"{level:.12g}" if isinstance(level, float) else str(level)


def one_for_each_row(color: Any, X: Any) -> pd.Series:
    if np.shape(color) != (len(X),):
        raise ValueError(f"color must hold one value for each of the {len(X):,} rows.")
    return pd.Series(color)


class Groups(NamedTuple):
    codes: np.ndarray  # each row's group
    names: list[str]
    colours: list[str]
    proper: np.ndarray  # False for the rows without a value, and for the rare levels taken together

    @classmethod
    def of(cls, values: pd.Series, most: int = len(COLOURS)) -> "Groups":
        """The `most` commonest levels in their order, or ranges of numbers or dates."""
        values = values.infer_objects().reset_index(drop=True)
        if is_amount(values):
            codes, names = _ranges(values)
            colours = list(map(to_hex, colormaps["viridis"](np.linspace(0, 0.9, len(names)))))
            rare = 0
        else:
            found, levels = pd.factorize(values, sort=True)
            common = np.sort(np.argsort(-np.bincount(found[found >= 0]), kind="stable")[:most])
            places = np.full(len(levels), len(common))
            places[common] = np.arange(len(common))
            codes, names = np.append(places, -1)[found], list(map(level_name, levels[common]))
            colours, rare = (COLOURS + [GREY] * most)[: len(names)], len(levels) - len(common)
        count = len(names)
        if rare:
            names, colours = [*names, f"{rare:,} others"], [*colours, GREY]
        if (codes < 0).any():
            codes = np.where(codes < 0, len(names), codes)
            names, colours = [*names, "(missing)"], [*colours, MISSING]
        return cls(codes, names, colours, np.arange(len(names)) < count)

    def legend(self, ax: Axes, marks: list[Any], title: str, **options: Any) -> None:
        """Beside the axes, for the `marks` of the first groups."""
        names = [label(name) for name in self.names[: len(marks)]]
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left", "handlelength": 1}
        legend(ax, marks, names, title=title, **options)


def _ranges(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    known = values.notna() & ~values.isin([np.inf, -np.inf]) if values.dtype.kind == "f" else values.notna()
    middles = (values[known].rank().to_numpy(float) - 0.5) / known.sum()  # equal values stay together
    codes = np.full(len(values), -1)
    codes[known.to_numpy()] = np.unique((middles * RANGES).astype(int), return_inverse=True)[1]
    ends = [(values[codes == code].min(), values[codes == code].max()) for code in range(codes.max() + 1)]
    return codes, [" to ".join(dict.fromkeys(map(level_name, pair))) for pair in ends]


class Comparison(NamedTuple):
    sizes: np.ndarray  # (groups,)
    means: np.ndarray  # (groups, factors)
    margins: np.ndarray  # (groups, factors): half an interval's width; NaN where there is none
    shares: np.ndarray  # (factors,): of the variance, between the groups, less what chance gives
    clear: np.ndarray  # (factors,): whether the means differ by more than chance
    tested: np.ndarray  # (groups,): those that `shares` and `clear` are about

    @classmethod
    def of(cls, scores: np.ndarray, groups: Groups, independent: bool = True) -> "Comparison":
        """Rows that are not `independent` get no intervals and no test, since both would be too sure."""
        codes = pd.Categorical(groups.codes, range(len(groups.names)))
        grouped = pd.DataFrame(scores).groupby(codes, observed=False)
        sizes, means, variances = map(np.asarray, (grouped.size(), grouped.mean(), grouped.var()))
        enough = (sizes >= FEWEST_ROWS)[:, None]
        margins = stats.t.ppf((1 + LEVEL) / 2, sizes[:, None] - 1) * np.sqrt(variances / sizes[:, None])
        tested = groups.proper & enough[:, 0]
        shares, chances = _analysis_of_variance(sizes[tested, None], means[tested], variances[tested])
        clear = independent & (chances < (1 - LEVEL) / scores.shape[1])
        return cls(sizes, means, np.where(enough & independent, margins, np.nan), shares, clear, tested)


@np.errstate(invalid="ignore", divide="ignore")
def _analysis_of_variance(n: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each factor, omega squared and the p-value of Welch's test, which allows unequal spreads."""
    k = len(n)
    if k < 2:
        return (np.full(means.shape[1], np.nan),) * 2
    between = (n * (means - (n * means).sum(0) / n.sum()) ** 2).sum(0)
    within = ((n - 1) * variances).sum(0)
    error = within / (n.sum() - k)
    shares = np.maximum(between - (k - 1) * error, 0) / (between + within + error)
    weights = n / np.maximum(variances, 1e-12)
    parts = weights / weights.sum(0)
    spread = (weights * (means - (parts * means).sum(0)) ** 2).sum(0) / (k - 1)
    doubt = ((1 - parts) ** 2 / (n - 1)).sum(0) / (k**2 - 1)
    return shares, stats.f.sf(spread / (1 + 2 * (k - 2) * doubt), k - 1, 1 / (3 * doubt))


def compared(model: Any, scores: np.ndarray, groups: Groups) -> Comparison:
    """A row that shows nothing has the prior's mean of exactly 0, and is left out."""
    shown = scores.any(1)
    return Comparison.of(scores[shown], groups._replace(codes=groups.codes[shown]), model.dynamics_ == "none")


def groups(model: Any, X: Any, color: Any, ax: Axes | None = None) -> Axes:
    """Each group's mean on each factor, with its 95% interval.

    Numbers and dates with many values are cut into fifths. Of many labels the ten commonest are drawn, and of
    many factors the first twelve. Rows that follow each other in time get no intervals.

    Parameters
    ----------
    model : NonlinearFactorAnalysis
        A fitted model.
    X : array or data frame of shape (n_samples, n_features)
        Rows with the model's columns. NaN marks a hole.
    color : array-like of shape (n_samples,)
        A label, number or date for each row.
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
    >>> iris = load_iris()
    >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(iris.data)
    >>> ax = nlfa.plot.groups(model, iris.data, iris.target_names[iris.target])
    >>> [name.get_text() for name in ax.get_legend().get_texts()]
    ['setosa', 'versicolor', 'virginica']
    """
    check_is_fitted(model)
    X = as_table(X)
    values = one_for_each_row(color, X)
    if model.n_components_ == 0:
        return without_factors(prepared(ax))
    found = Groups.of(values)
    return draw_groups(model, found, compared(model, model.posterior(X).mean, found), values.name, ax)


def draw_groups(model: Any, found: Groups, comparison: Comparison, title: Any, ax: Axes | None) -> Axes:
    ax, count = prepared(ax, "bottom"), min(model.n_components_, MOST_FACTORS)
    drawn, marks = np.flatnonzero(found.proper), []
    for place, g in enumerate(drawn):
        heights = np.arange(count) + 0.8 * ((place + 0.5) / len(drawn) - 0.5)
        means, margins = comparison.means[g, :count], comparison.margins[g, :count]
        ax.hlines(heights, means - margins, means + margins, found.colours[g], linewidth=1.2)
        marks += ax.plot(means, heights, "o", color=found.colours[g], markersize=4.5, markeredgewidth=0)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for k in range(1, count):
        ax.axhline(k - 0.5, color=PALE, linewidth=0.8)
    ax.set_yticks(range(count), [factor_name(model, k) for k in range(count)], **AS_TEXT)
    ax.set(ylim=(count - 0.5, -0.5), xlabel="mean score (standard deviations)")
    ax.locator_params("x", nbins=6)
    found.legend(ax, marks, "" if title is None else label(title))
    return ax
