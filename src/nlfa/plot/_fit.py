"""Plots of the fit as a whole: its factors' strengths, the evidence for their number, and its cost."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from nlfa.plot._style import BLUE, GREY, INK, RED, factor_ticks, legend, prepared, without_factors
from nlfa.wording import percent

PHASES = {1: ("1 linear", "#dd8a1e"), 2: ("2 both layers", "#2f9e77"), 3: ("3 nonlinear", BLUE)}
MINOR = "#95b5d8"
MOST_NUMBERED_BARS = 10
MEASURES = {
    "eigenvalue": "eigenvalue",
    "cost": "cost (nats per row)",
    "held_out_error": "error on hidden cells",
}


def strengths(model: Any, ax: Axes | None = None) -> Axes:
    """A bar for each factor's share of the variance. Minor factors are pale, and weak ones grey and hatched.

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
    >>> len(nlfa.plot.strengths(model).patches)
    2
    """
    check_is_fitted(model)
    ax = prepared(ax, "left", "bottom")
    if model.n_components_ == 0:
        return without_factors(ax)
    shares, weak = model.explained_variance_ratio_, model.weak_factors_
    minor = ~model.major_factors_ & ~weak
    colours = np.where(weak, GREY, np.where(minor, MINOR, BLUE))
    bars = ax.bar(range(len(shares)), shares, 0.72, color=colours, edgecolor="white", linewidth=0)
    for k in np.flatnonzero(weak):
        bars[k].set_hatch("///")
    keys = {name: bars[which.argmax()] for name, which in (("minor", minor), ("weak", weak)) if which.any()}
    if keys:
        legend(ax, keys.values(), list(keys), loc="upper right")
    if len(shares) <= MOST_NUMBERED_BARS:
        ax.bar_label(bars, [percent(share) for share in shares], padding=2, fontsize="small")
    factor_ticks(ax, model, range(0, len(shares), -(-len(shares) // MOST_NUMBERED_BARS)))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(xlabel="factor", ylabel="share of the variance", xlim=(-0.7, max(len(shares), 3) - 0.3))
    ax.margins(y=0.1)
    return ax


def count_evidence(evidence: Any, measure: str = "eigenvalue", ax: Axes | None = None) -> Axes:
    """One kind of evidence against the number of factors. By default a scree plot with parallel analysis.

    Parameters
    ----------
    evidence : DataFrame
        What a model's `count_evidence` returns or, for the eigenvalues, its `parallel_analysis`.
    measure : {"eigenvalue", "cost", "held_out_error"}, default="eigenvalue"
        The least cost or error is marked in red.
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
    >>> X = load_iris().data
    >>> model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X)
    >>> nlfa.plot.count_evidence(model.parallel_analysis(X)).get_ylabel()
    'eigenvalue'
    """
    if not isinstance(evidence, pd.DataFrame) or not evidence.columns.isin(list(MEASURES)).any():
        raise ValueError("evidence must be the result of a model's count_evidence or parallel_analysis.")
    if measure not in (offered := [name for name in MEASURES if name in evidence]):
        raise ValueError(f"measure must be one of {', '.join(offered)}; got {measure!r}.")
    ax, values = prepared(ax, "left", "bottom"), evidence[measure].dropna()
    ax.plot(values.index, values, "o-", color=BLUE, linewidth=1.2, markersize=4, label="this table")
    if measure == "eigenvalue":
        chance = evidence["parallel_eigenvalue"].dropna()
        ax.plot(chance.index, chance, "--", color=INK, linewidth=1, label="shuffled tables")
        ax.legend(loc="upper right", frameon=False)
        ax.set_ylim(bottom=0)
    elif len(values):
        if measure == "held_out_error":
            doubt = evidence["held_out_std_error"][values.index]
            ax.vlines(values.index, values - doubt, values + doubt, BLUE, linewidth=1)
        ax.plot(values.idxmin(), values.min(), "o", color=RED, markersize=6)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.locator_params("y", nbins=5)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="number of factors", ylabel=MEASURES[measure])
    return ax


def cost(model: Any, ax: Axes | None = None) -> Axes:
    """The cost after each sweep, coloured by phase, beside the linear model's final cost.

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
    >>> nlfa.plot.cost(model).get_ylabel()
    'cost (nats per row)'
    """
    check_is_fitted(model)
    ax = prepared(ax, "left", "bottom")
    costs, phases = model.history_["cost"], model.history_["phase"]
    sweeps = np.arange(1, len(costs) + 1)
    for phase in np.unique(phases):
        name, colour = PHASES[phase]
        drawn = phases == phase
        drawn[:-1] |= drawn[1:]  # each phase starts where the one before it ended
        marker = "o" if drawn.sum() == 1 else ""
        ax.plot(sweeps, np.where(drawn, costs, np.nan), color=colour, marker=marker, label=name)
    ax.axhline(model.linear_cost_, color=INK, linewidth=0.8, linestyle="--", label="best linear model")
    # A new layer's first sweeps cost far more than the rest, and would flatten the whole curve.
    low, high = min(costs.min(), model.linear_cost_), max(np.quantile(costs, 0.9), model.linear_cost_)
    if high > low:
        ax.set_ylim(low - 0.08 * (high - low), high + 0.5 * (high - low))
    ax.locator_params(nbins=5)
    ax.locator_params("x", integer=True)
    ax.ticklabel_format(useOffset=False)
    ax.set(xlabel="sweep", ylabel="cost (nats per row)")
    ax.legend(loc="upper right", ncols=2, fontsize="small", edgecolor="none", columnspacing=1)
    return ax
