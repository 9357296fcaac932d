"""The report's plain sentences, and its numbers as text."""

from typing import Any

import numpy as np
import pandas as pd

from nlfa import wording
from nlfa.wording import counted, covariate_names, factor_names, joined, nonlinear_gain, percent

GOOD_FIT = 0.05  # the customary bar for the root mean square of the residual correlations
LONGEST_NAME = 80  # characters of a level or a row's name, of which a page holds thousands


def number(value: Any, unit: float = np.nan) -> str:
    """To four significant digits, or as many as show a tenth of `unit`. A level stays a word."""
    if isinstance(value, str | bool):
        return str(value)
    if pd.isna(value):
        return ""
    digits = 4
    if value and 0 < unit < np.inf:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(unit)) + 2, 4, 15))
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:,.15g}" if 1e-4 <= abs(rounded) < 1e15 else f"{rounded:.{digits}g}"


def decimals(value: float, digits: int = 2) -> str:
    """With a true minus sign, and blank for NaN."""
    return "" if np.isnan(value) else wording.decimals(value, digits).replace("-", "\N{MINUS SIGN}")


def clipped(name: Any) -> str:
    """A long name loses its middle, since a row's ends with its place in the file."""
    text, tail = str(name), LONGEST_NAME // 4
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - tail - 1]}…{text[-tail:]}"


def findings(model: Any) -> list[str]:
    """The first is the headline."""
    count, weak, known = model.n_components_, int(model.weak_factors_.sum()), covariate_names(model)
    adjusted = [f"The effect of {joined(known)} was allowed for: the factors are what is left."] * bool(known)
    if count == 0:
        apart = f", apart from the effect of {joined(known)}" * bool(known)
        apart += ", each along its own course in time" * (model.dynamics_ != "none")
        detail = f"As far as these rows show, the columns vary independently{apart}."
        return ["No hidden factors were found.", detail]
    shares, names = model.explained_variance_ratio_, factor_names(model)
    verb, rest = "explains" if count == 1 else "explain", "remaining " * bool(known)
    sentences = [f"{counted(count, 'hidden factor')} {verb} {percent(shares.sum())} of the {rest}variance."]
    sentences.append("A factor is something that was not measured, but moves several columns together.")
    sentences += adjusted or ["The rest is noise that the columns do not share."]
    if count > 1 and not wording.has_pattern(model):
        first, second = ("" if names[k] == f"factor {k + 1}" else f", {names[k]}," for k in (0, 1))
        most, less = percent(shares[0]), percent(shares[1])
        sentences.append(f"The strongest factor{first} accounts for {most} and the next{second} for {less}.")
    sentences += [f"These shares are of what varies within the groups of {model.groups}."] * bool(
        model.groups
    )
    sentences += [f"Rows are weighted by {model.weights}."] * bool(model.weights)
    if weak:
        sentences.append(f"Read little into the {counted(weak, 'factor')} marked as weak.")
    return sentences


def misfit(model: Any, n_rows: int) -> str:
    """Nothing if the fit is good. Chance alone gives a correlation a variance of up to 1 / rows."""
    if not model.residual_rms_**2 > GOOD_FIT**2 + 1 / n_rows:
        return ""
    return (
        f"The fit is poor: the correlations between columns that it leaves unexplained are typically "
        f"{model.residual_rms_:.2f}, where below {GOOD_FIT} is called good."
    )


def technical(model: Any) -> str:
    """The same for a reader who knows the model."""
    if wording.has_pattern(model):
        return f"With its pattern, this model costs {model.cost_:.4g} nats per row."
    if not nonlinear_gain(model):
        return f"No network beat the linear model, which costs {model.cost_:.4g} nats per row."
    return (
        f"This model costs {nonlinear_gain(model):.3g} nats per row less than the linear one, even after "
        f"paying for its {counted(model.n_hidden_, 'hidden unit')}."
    )


def unusual(count: int) -> str:
    if not count:
        return "No row stands out from the rest."
    verb = "stands" if count == 1 else "stand"
    return f"{counted(count, 'row')} {verb} out from the rest, and may need checking."
