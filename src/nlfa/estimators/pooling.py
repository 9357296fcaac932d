"""`pool`: Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999).

With estimates Q_i and variances U_i from m completed tables, and n degrees of freedom without holes,

    estimate = mean(Q)
    between  = (1 + 1/m) var(Q)
    total    = mean(U) + between
    share    = between / total
    1 / df   = share^2 / (m - 1)  +  (n + 3) / (n (n + 1) (1 - share))

    missing information = share + (1 - share) 2 / (df + 3)
"""

import numbers
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t as student

from nlfa.estimators import inputs
from nlfa.messages import listed


def pool(estimates: Any, variances: Any, *, df_complete: float = np.inf, level: float = 0.95) -> pd.DataFrame:
    """Combine the analyses of several completed tables into estimates whose errors count the holes.

    Parameters
    ----------
    estimates : array, data frame or list of Series or dicts, of shape (draws, coefficients)
        What the same analysis found in each table from `Imputer.draw`. One coefficient may be of
        shape (draws,).
    variances : the same, of shape (draws, coefficients)
        The **squares** of their standard errors. If both are labelled, they are matched by label.
    df_complete : float, default=inf
        The analysis's degrees of freedom in a table without holes: for a regression, its rows less its
        coefficients. The default suits a large table, and makes a small one's intervals too narrow.
    level : float, default=0.95
        What the intervals cover.

    Returns
    -------
    pooled : DataFrame of shape (coefficients, 6)
        A row for each coefficient, under its label: `estimate`, `std_error`, `df`, the interval's `low` and
        `high`, and `missing_information`, the fraction of the information about it that the holes cost.

    Examples
    --------
    >>> import nlfa
    >>> slopes = [{"age": 0.52}, {"age": 0.47}, {"age": 0.57}]
    >>> nlfa.pool(slopes, [{"age": 0.1**2}] * 3, df_complete=98).round(2)
         estimate  std_error     df   low  high  missing_information
    age      0.52       0.12  22.16  0.28  0.76                 0.31
    """
    inputs.require_share("level", level)
    is_number = isinstance(df_complete, numbers.Real) and not isinstance(df_complete, bool)
    inputs.require("df_complete", df_complete, is_number and df_complete > 0, "a positive number")
    estimates, variances = _matched(_table("estimates", estimates), _table("variances", variances))
    _refuse("estimates", estimates, ~np.isfinite(estimates), "must be finite")
    _refuse("variances", variances, ~np.isfinite(variances), "must be finite")
    _refuse("variances", variances, variances < 0, "cannot be negative")

    values, m = estimates.to_numpy(), len(estimates)
    offsets = values - values[0]  # exactly 0 where the draws agree
    estimate, between = values[0] + offsets.mean(0), (1 + 1 / m) * offsets.var(0, ddof=1)
    total = variances.to_numpy().mean(0) + between
    share = np.divide(between, total, out=np.zeros(len(total)), where=total > 0)
    inverse_df = share**2 / (m - 1)
    with np.errstate(divide="ignore"):
        if np.isfinite(df_complete):
            inverse_df += (df_complete + 3) / (df_complete * (df_complete + 1) * (1 - share))
        df = 1 / inverse_df
    reach = np.where(df > 0, student.ppf(0.5 + level / 2, df), np.inf) * np.sqrt(total)
    pooled = {
        "estimate": estimate,
        "std_error": np.sqrt(total),
        "df": df,
        "low": estimate - reach,
        "high": estimate + reach,
        "missing_information": share + (1 - share) * 2 / (df + 3),
    }
    return pd.DataFrame(pooled, estimates.columns)


def _table(name: str, given: Any) -> pd.DataFrame:
    """Floats as (draws, coefficients). Without labels, the columns are a RangeIndex."""
    expected = f"{name} must be numbers of shape (draws, coefficients)"
    if hasattr(given, "to_pandas"):
        given = given.to_pandas()
    try:
        table = pd.DataFrame(given)
        if table.select_dtypes(["datetime", "datetimetz", "timedelta", "complex"]).shape[1]:
            raise TypeError
        table = table.astype(float)
    except (TypeError, ValueError):
        hint = " Of a covariance matrix, give the diagonal." if name == "variances" else ""
        raise ValueError(f"{expected}.{hint}") from None
    if len(table) < 2 or not table.shape[1]:
        raise ValueError(f"{expected}, with at least two draws and one coefficient, not {table.shape}.")
    if isinstance(given, pd.Series):  # its name, such as "variance", need not be the coefficient's
        table.attrs["single"] = True
    return table


def _matched(estimates: pd.DataFrame, variances: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both under the same labels, in the order of the estimates."""
    if estimates.shape != variances.shape:
        raise ValueError(
            "estimates and variances must have the same shape (draws, coefficients), "
            f"not {estimates.shape} and {variances.shape}."
        )
    if _unlabelled(variances):
        variances = variances.set_axis(estimates.columns, axis=1)
    elif _unlabelled(estimates):
        estimates = estimates.set_axis(variances.columns, axis=1)
    elif not estimates.columns.equals(variances.columns):
        odd = estimates.columns.symmetric_difference(variances.columns, sort=False)
        if len(odd) or estimates.columns.has_duplicates:
            problem = f"Only one has {listed(list(map(repr, odd)))}" if len(odd) else "A label stands twice"
            raise ValueError(f"estimates and variances must have the same coefficients. {problem}.")
        variances = variances[estimates.columns]
    draws = estimates.index
    if draws.is_unique and set(draws) == set(variances.index):
        variances = variances.loc[draws]
    return estimates, variances


def _unlabelled(table: pd.DataFrame) -> bool:
    return "single" in table.attrs or table.columns.equals(pd.RangeIndex(table.shape[1]))


def _refuse(name: str, table: pd.DataFrame, wrong: Any, rule: str) -> None:
    for row, column in np.argwhere(np.asarray(wrong))[:1]:
        raise ValueError(
            f"{name} {rule}, but coefficient {table.columns.tolist()[column]!r} has {table.iat[row, column]} "
            f"in draw {row + 1} of {len(table)}."
        )
