"""Whether a covariate of a few whole numbers is an amount, or numbers that only name its levels.

Each is regressed on by the table's leading principal components. With the residual sums of squares R under
an amount and under levels, and the further weights w that levels take, a component gains

    n log(R_amount / R_levels) / 2  -  w log(n) / 2

nats from levels. It keeps the amount if that is negative, and pays log(components) to be singled out.
"""

import numpy as np
from scipy.stats import rankdata
from sklearn.utils.extmath import randomized_svd

from nlfa.model.packed import Floats

MOST_VALUES, ROWS_PER_VALUE, MOST_ROWS, COMPONENTS = 20, 4, 2000, 10
VALUES_PER_DEGREE = 3  # an amount may bend, so it is a polynomial with a degree for every so many values
CLEARLY = 5.0  # nats; levels cannot take a value that the fit never saw


def may_be_codes(cells: Floats) -> bool:
    values = np.unique(cells[~np.isnan(cells)])
    return 2 < len(values) <= min(MOST_VALUES, len(cells) // ROWS_PER_VALUE) and not (values % 1).any()


def are_levels(cells: Floats, others: Floats, outcomes: Floats, in_time: bool) -> bool:
    """Beside the `others` of the covariates. `in_time`, only changes from row to row are evidence."""
    shown, outcomes = (
        ~np.isnan(cells),
        np.nan_to_num(_standardised(rankdata(outcomes, axis=0, nan_policy="omit"))),
    )
    values, x = np.unique(cells[shown]), _standardised(cells[shown, None])
    amount = x ** np.arange(1, 1 + np.clip((len(values) - 1) // VALUES_PER_DEGREE, 1, 4))
    parts = [
        outcomes[shown],
        np.nan_to_num(_standardised(others[shown])),
        amount,
        cells[shown, None] == values,
    ]
    y, others, *designs = (np.diff(part * 1.0, axis=0) if in_time else part for part in parts)
    scores, sizes, _ = randomized_svd(y, min(COMPONENTS, *y.shape), random_state=0)
    scores, n, misses = scores[:, sizes > 1e-6 * sizes[0]], len(y), []
    for design in designs:
        inputs = np.column_stack([np.ones(n), others, design])
        misses.append(((scores - inputs @ np.linalg.lstsq(inputs, scores)[0]) ** 2).sum(0) + 1e-12)
    gains = n * np.log(misses[0] / misses[1]) / 2 - (len(values) - 1 - amount.shape[1]) * np.log(n) / 2
    return bool(np.maximum(gains - np.log(max(len(gains), 1)), 0).sum() > CLEARLY)


def _standardised(cells: Floats) -> Floats:
    masked = np.ma.masked_invalid(cells)
    return ((masked - masked.mean(0)) / masked.std(0)).filled(np.nan) if cells.size else cells
