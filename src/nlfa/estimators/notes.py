"""What a user should know about a fit, in plain sentences."""

import numpy as np

from nlfa.estimators import inputs
from nlfa.model.packed import Floats, Indices
from nlfa.table.scaling import EMPTY, Scaling, listed
from nlfa.table.training import FitResult

NOISE_FREE = 0.01  # of a column's standard deviation
UNCONVERGED = "The fit did not converge"


def of(trained: FitResult, names: list[str]) -> list[str]:
    fitted = trained.fitted
    notes = [*fitted.scaling.notes(names), *trained.notes, *wild_cells(trained.wild, names)]
    if exact := [names[j] for j in fitted.scaling.used[fitted.noise_variance() < NOISE_FREE**2]]:
        notes.append(f"Columns that are almost noise-free, as if computed from others: {listed(exact)}.")
    if fitted.net.n_factors == 0:
        notes.append("No factors were found: the columns look like independent noise.")
    if trained.stopped:
        notes.append(f"{UNCONVERGED}: {trained.stopped}.")
    return notes


def wild_cells(wild: Indices, names: list[str]) -> list[str]:
    cells = listed([inputs.cell_name(row, names[j]) for row, j in wild[:10]], len(wild))
    return [f"Wild cells were set aside for the fit (counting from 0): {cells}."] if len(wild) else []


def moved(scaling: Scaling, values: Floats, names: list[str]) -> str:
    """For a stream: the columns that were set aside as constant or empty, and no longer are."""
    aside = np.flatnonzero(scaling.source < 0)
    cells = values[:, aside]
    same = np.isclose(cells, scaling.centre[aside], atol=0) & (scaling.source[aside] != EMPTY)
    which = [names[j] for j in aside[~(same | np.isnan(cells)).all(0)]]
    if not which:
        return ""
    return f"Columns that were constant or empty now vary, but stay aside until a new fit: {listed(which)}."
