"""Plots of the evidence for the number of factors."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from nlfa.plot._style import BLUE, INK, RED, prepared

MEASURES = {
    "eigenvalue": "eigenvalue",
    "cost": "cost (nats per row)",
    "held_out_error": "error on hidden cells",
}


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
