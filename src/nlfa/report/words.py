"""The report's plain sentences, and its numbers as text."""

from typing import Any

import numpy as np

CLEAR_GAIN = 0.02  # nats per cell; a smaller gain is like shrinking every column's noise by under 2%


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Never rounded to all or nothing unless it is."""
    if 0.995 <= share < 1:
        return f"{min(share, 0.999):.1%}"
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def number(value: float, unit: float = np.nan) -> str:
    """To four significant digits, or as many as show a tenth of `unit`."""
    if np.isnan(value):
        return ""
    digits = 4
    if value and 0 < unit < np.inf:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(unit)) + 2, 4, 15))
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:,.15g}" if 1e-4 <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"


def findings(model: Any) -> list[str]:
    """The first is the headline."""
    count, weak = model.n_components_, int(model.weak_factors_.sum())
    if count == 0:
        return ["No hidden factors were found.", "As far as these rows show, the columns vary independently."]
    shares = model.explained_variance_ratio_
    verb = "explains" if count == 1 else "explain"
    sentences = [f"{counted(count, 'hidden factor')} {verb} {percent(shares.sum())} of the variance."]
    if count > 1:
        sentences.append(
            f"The strongest accounts for {percent(shares[0])} and the next for {percent(shares[1])}."
        )
    sentences.append(f"The other {percent(1 - shares.sum())} is noise that the columns do not share.")
    if weak:
        subject = "The factor is" if count == 1 else f"{weak} of the factors {'is' if weak == 1 else 'are'}"
        sentences.append(f"{subject} weak, so read little into {'it' if weak == 1 else 'them'}.")
    if model.n_components != "auto":
        sentences.append("The number of factors was set, not learned.")
    return sentences


def nonlinearity(model: Any) -> str:
    gain = model.linear_cost_ - model.cost_
    if model.n_hidden_ == 0 or gain <= 0:
        return "Nonlinearity did not help: no curved model beat the linear one, so this model is linear."
    clear = gain > CLEAR_GAIN * np.isfinite(model.signal_share_).sum()
    return (
        f"Nonlinearity helped{'' if clear else ' only a little'}: with its {model.n_hidden_} hidden units paid "
        f"for, this model costs {gain:.3g} nats per row less than the linear one."
    )
