"""How a column of words is pictured: a rating by its rank, and a category by its commonest level's chance."""

from typing import Any

import numpy as np

from nlfa.wording import column_names


def pictured_names(model: Any) -> list[str]:
    """The columns' names. A category's also says which level its loadings and curves are about."""
    return [
        f"{name} = {column.levels[0]}"
        if len(column.levels) > 1 and not column.ranks
        else f"cos {name}"
        if column.angle
        else name
        for name, column in zip(column_names(model), model._schema_.columns, strict=False)
    ]


def usual_levels(model: Any) -> list[str | None]:
    """A rating's level that is nearest to its mean, a category's commonest, and None for numbers."""
    return [
        str(column.levels[np.abs(np.array(column.ranks or [mean]) - mean).argmin()])
        if column.levels
        else None
        for mean, column in zip(model.mean_, model._schema_.columns, strict=False)
    ]


def means_at(model: Any, factors: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
    """Like `inverse_transform`, with the mean rank or the chance in place of the likeliest level.

    `given` are the codes of rows whose covariates to use. Without one, a covariate is at its average.
    """
    return model._result_.model.values_at(factors, given)[:, model._schema_.firsts[model._schema_.own]]
