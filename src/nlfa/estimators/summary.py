"""The text of `summary`: a factor model's tables, laid out as a statistics package prints them."""

import textwrap
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nlfa import validation
from nlfa.table.description import Description
from nlfa.wording import BENT, bent_columns, counted, decimals, has_pattern, instability

WIDTH = 100  # of a paragraph
LARGEST_RESIDUALS = 3


class Summary(str):
    """Text that a console or a notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def summarise(model: Any, description: Description, cutoff: float, sort: bool, digits: int) -> Summary:
    number = partial(decimals, digits=digits)
    parts = [_head(model, description)]
    if model.n_components_:
        oblique = description.result.model.axes.oblique is not None
        title = f"Standardised {'pattern ' * oblique}loadings (standard errors)"
        title += f", blank below {cutoff:g}" * (cutoff > 0)
        parts.append(f"{title}\n{_columns(model, description, number, cutoff, sort)}")
        parts.append(f"Factors\n{_factors(model, description, number)}")
        if oblique:
            parts.append(f"Factor correlations\n{model.factor_correlation_.map(number).to_string()}")
    parts.append(_residuals(model, description, digits + 1))
    for part in validation.parts(model, digits):
        paragraph = textwrap.fill(" ".join([*part.findings, part.explanation]), WIDTH)
        parts.append(
            f"{part.title}\n" + "\n\n".join([*(table.to_string() for table in part.tables), paragraph])
        )
    parts += [textwrap.fill(note, WIDTH) for note in _notes(model, description)]
    return Summary("\n\n".join(parts))


def _head(model: Any, description: Description) -> str:
    result = description.result
    form = f"nonlinear, with {counted(model.n_hidden_, 'hidden unit')}" if model.n_hidden_ else "linear"
    rows, columns = counted(int(result.n_rows), "row"), counted(model.n_features_in_, "column")
    rotation = "Confirmatory" if has_pattern(model) else f"Rotation: {result.model.axes.rotation or 'none'}"
    return (
        f"Factor analysis of {rows} and {columns}\n"
        f"{counted(model.n_components_, 'factor')}, {model.major_factors_.sum()} major. "
        f"{rotation}. The model is {form}.\n"
        f"Noise: {model.noise_}. Prior: {model.prior_}."
    )


def _columns(model: Any, description: Description, number: Any, cutoff: float, sort: bool) -> str:
    loadings, communalities = model.loadings_, model.communalities_.to_numpy()
    sizes = np.nan_to_num(loadings.abs().to_numpy(), nan=-1)
    cells = loadings.map(number) + " (" + model.loadings_std_error_.map(number) + ")"
    fixed = False if description.named is None else ~description.named
    cells = cells.mask((sizes < cutoff) | fixed, "").mask(sizes < 0, "-")
    others = {
        "communality": communalities,
        "uniqueness": 1 - communalities,
        "curvature": model.curvature_.to_numpy(),
    }
    table = pd.concat([cells, pd.DataFrame(others, loadings.index).map(number)], axis=1)
    if sort:
        table = table.iloc[np.lexsort((-sizes.max(1), sizes.argmax(1), sizes.max(1) < 0))]
    return table.to_string()


def _factors(model: Any, description: Description, number: Any) -> str:
    """Correlated factors share what they explain together: a sum of squares is an entry of diag(Phi L' L)."""
    loadings = description.loadings[description.own]
    squares = np.diag(model.factor_correlation_.to_numpy() @ loadings.T @ loadings)
    rows = {
        "sum of squared loadings": squares,
        "share of variance": model.explained_variance_ratio_,
        "cumulative share": model.explained_variance_ratio_.cumsum(),
        "reliability": description.reliabilities,
        "stability": description.stabilities,
    }
    table = pd.DataFrame(rows, model.get_feature_names_out()).map(number)
    return table.assign(size=np.where(model.major_factors_, "major", "minor")).T.to_string()


def _residuals(model: Any, description: Description, digits: int) -> str:
    (pairs, values), names = description.residual_pairs(), model.loadings_.index
    if description.result.residuals is None:
        return "Residual correlations: the model's file holds none. Fit it again to get them."
    if not len(values):
        return "Residual correlations: none, since no two columns were seen together."
    largest = ", ".join(
        f"{names[pairs[k, 0]]} with {names[pairs[k, 1]]} {values[k]:.{digits}f}"
        for k in np.argsort(-np.abs(values))[:LARGEST_RESIDUALS]
    )
    count = len(description.residuals()[0])
    among = f" among {count:,} of the columns" * (count < len(names))
    return (
        f"Residual correlations{among}: root mean square {model.residual_rms_:.{digits}f}\nLargest: {largest}"
    )


def _notes(model: Any, description: Description) -> list[str]:
    notes, axes, major = [], description.result.model.axes, int(model.major_factors_.sum())
    if unstable := instability(model, model.get_feature_names_out()):
        notes.append(unstable)
    if axes.left_out:
        notes.append("The minor factors took no part in the rotation, since they could split a major one.")
    elif axes.rotation and 0 < major < model.n_components_:
        notes.append(
            "The minor factors took part in the rotation, and may have split a major one. For a table of "
            f"the major factors alone, fit again with the number of factors set to {major}."
        )
    if model.n_components_ and description.result.model.net.likelihoods:
        notes.append(
            "A loading is that of the continuous response behind a rating, as with polychoric correlations; "
            "of the log of a count; of a skewed number once it is straightened; and of a category's "
            "commonest level. A share of variance is that of the columns as they were recorded."
        )
    if bent := bent_columns(model):
        notes.append(
            f"Curvature is above {BENT} in {counted(bent, 'column')}. A loading gives only the straight "
            "part of a curve, so look at the curves too."
        )
    if model.groups:
        notes.append(f"Loadings and shares are those within the groups of {model.groups!r}.")
    if model.weights:
        rows = counted(round(description.result.effective_rows), "row")
        notes.append(f"Rows are weighted by {model.weights!r}, and tell as much as {rows} of equal weight.")
    notes += [f"{name} {phrase}." for name, phrase in model.rules_.items()]
    if model.dynamics_ != "none":
        rows = counted(round(description.result.effective_rows), "independent row")
        notes.append(f"Rows follow each other in time, so the standard errors are those of {rows}.")
    return notes + model.notes_
