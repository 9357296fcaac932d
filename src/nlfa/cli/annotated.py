"""The factors of an AnnData file, in the `obsm` of a copy."""

from pathlib import Path
from typing import Any

import numpy as np

from nlfa.cli.console import Console
from nlfa.cli.outputs import Columns
from nlfa.io.h5ad import write_copy
from nlfa.io.table import Batch

MEANS, STDS = "X_nlfa", "nlfa_std"


class Factors:
    """Gathers each row's factors and their standard deviations."""

    def __init__(self, model: Any, n_rows: int) -> None:
        self._both = np.empty((2 * model.n_components_, n_rows))

    def add(self, batch: Batch, columns: Columns) -> Columns:
        """Takes a batch's `factor_columns`, and hands them on."""
        for kept, column in zip(self._both, columns.values(), strict=False):  # any sum scores come last
            kept[batch.rows] = column
        return columns

    def write(self, original: Path, path: Path, console: Console) -> None:
        means, stds = np.split(self._both, 2)
        keys = write_copy(original, path, {MEANS: means.T, STDS: stds.T})
        if keys[MEANS] != MEANS:
            console.warn(f"The file's obsm holds factors already, so the new ones are in '{keys[MEANS]}'.")
