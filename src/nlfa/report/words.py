"""The report's plain sentences, and its numbers as text."""

from typing import Any

import numpy as np
import pandas as pd

from nlfa.wording import counted, percent

CLEAR_GAIN = 0.02  # nats per cell; a smaller gain is like shrinking every column's noise by under 2%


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


def findings(model: Any) -> list[str]:
    """The first is the headline."""
    count, weak = model.n_components_, int(model.weak_factors_.sum())
    if count == 0:
        return ["No hidden factors were found.", "As far as these rows show, the columns vary independently."]
    shares = model.explained_variance_ratio_
    verb = "explains" if count == 1 else "explain"
    sentences = [f"{counted(count, 'hidden factor')} {verb} {percent(shares.sum())} of the variance."]
    sentences.append("The rest is noise that the columns do not share.")
    if count > 1:
        first, second = map(percent, shares[:2])
        sentences.append(f"The strongest factor accounts for {first} and the next for {second}.")
    if weak:
        sentences.append(f"Read little into the {counted(weak, 'factor')} marked as weak.")
    if model.n_components != "auto":
        sentences.append("The number of factors was set, not learned.")
    return sentences


def nonlinearity(model: Any) -> str:
    gain = model.linear_cost_ - model.cost_
    if model.n_hidden_ == 0 or gain <= 0:
        return "Nonlinearity did not help: no curved model beat the linear one, so this model is linear."
    clear = gain > CLEAR_GAIN * np.isfinite(model.signal_share_).sum()
    return (
        f"Nonlinearity helped{'' if clear else ' only a little'}: this model costs {gain:.3g} nats per row "
        f"less than the linear one, even after paying for its {counted(model.n_hidden_, 'hidden unit')}."
    )
