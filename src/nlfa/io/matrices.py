"""Tell a matrix of correlations, covariances or distances from a table of cases."""

import numpy as np

from nlfa.io.names import name_key
from nlfa.io.options import TableError, shown
from nlfa.io.table import Table

_CORNER = 50  # rows and columns that are compared
_ROUNDING = 1e-6  # the two halves may have been computed apart
_FEWEST_LABELS = 3
_ADVICE = (
    "not a table of cases. Give the table that it was computed from, with a row for each case, or name a "
    "column with --numeric if these rows are cases."
)


def refuse_matrix(table: Table) -> None:
    """Raises if the rows are the table's own columns, to judge by their numbers or by their labels."""
    _refuse_mirrored(table)
    if not table.columns[0].measured and table.n_rows <= 2 * len(table.columns):
        first, *others = table.names()
        labels = table.take(np.arange(table.n_rows)).labels(first)
        shared = {name_key(label) for label in labels if label} & set(map(name_key, others))
        if len(shared) >= _FEWEST_LABELS and 2 * len(shared) > max(len(others), table.n_rows):
            raise TableError(
                f"its rows are named as its columns are, so it is a correlation or other matrix, {_ADVICE}"
            )


def _refuse_mirrored(table: Table) -> None:
    """The first or last columns of numbers may form a square that mirrors itself, or half of one."""
    names = [column.name for column in table.columns if column.measured or column.kind == "empty"]
    size = table.n_rows
    least = 3 if len(names) < len(table.columns) else 4  # three unlabelled rows could mirror by chance
    if not least <= size <= len(names):
        return
    corner = table.take(np.arange(min(size, _CORNER)))
    for block in (names[:size], names[-size:]):
        square = corner.numbers(block[:_CORNER])
        if _is_mirrored(square):
            raise TableError(
                f"its {size:,} rows and its columns {shown(block[0])} to {shown(block[-1])} form a "
                f"{_kind(square)} matrix, {_ADVICE}"
            )


def _is_mirrored(square: np.ndarray) -> bool:
    places = np.triu_indices(len(square), 1)
    upper = square[places]
    lower = square.T[places]
    if np.isnan(upper).all() or np.isnan(lower).all():
        return bool(np.isfinite(np.fmax(upper, lower)).all())
    varied = np.nanmin(square) < np.nanmax(square)
    return bool(varied and np.allclose(upper, lower, rtol=_ROUNDING, atol=0, equal_nan=True))


def _kind(square: np.ndarray) -> str:
    diagonal = np.diag(square)
    if np.allclose(diagonal, 0):
        return "distance"
    if np.allclose(np.nan_to_num(diagonal, nan=1), 1) and np.nanmax(np.abs(square)) <= 1 + _ROUNDING:
        return "correlation"
    return "covariance or other symmetric"
