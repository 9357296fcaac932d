"""What a fit in time settles first: which rows to learn from, whether their order matters, and a network."""

import numpy as np

from nlfa.dynamics.series import LEAD, Series
from nlfa.inference.rows import Inverter
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search import starts
from nlfa.learning.search.settings import SETTINGS
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats

FEWEST_ROWS, MOST_COLUMNS = 20, 400  # the dynamics hold several matrices of columns by columns
MOST_ROWS, SPANS = 10_000, 4  # a longer series is learned from so many rows, in so many contiguous spans
SURE = 4.5  # standard errors of a correlation between neighbouring rows
NETWORK_ROWS, NETWORK_SWEEPS, TOLERANCE = 1500, 60, 1e-4


def learnable(series: Series) -> Series:
    """The rows to learn from. A long series is sampled in spans, the last of which ends with it."""
    shown, D = np.flatnonzero(~np.isnan(series.z).all(1)), series.z.shape[1]
    if len(shown) < FEWEST_ROWS:
        raise ValueError(
            f"Learning in time needs at least {FEWEST_ROWS} rows with a value in a column that varies; "
            f"there are {len(shown)}."
        )
    if D > MOST_COLUMNS:
        raise ValueError(f"Learning in time takes up to {MOST_COLUMNS} columns and levels; there are {D:,}.")
    if len(shown) <= MOST_ROWS:
        return series.excerpt([(shown[0], shown[-1] + 1)])
    length = MOST_ROWS // SPANS
    firsts = np.linspace(0, len(shown) - length, SPANS).astype(int)
    return series.excerpt(list(zip(shown[firsts], shown[firsts + length - 1] + 1, strict=True)))


def order_matters(series: Series) -> bool:
    """Whether some column is like its last few values beyond chance. Ranks keep outliers from deciding."""
    for column in series.z.T:
        seen = ~np.isnan(column)
        _, places, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2)[places] - seen.sum() / 2
        runs = np.cumsum(series.ages == 0)[seen]
        for lag in range(1, 1 + LEAD):
            products = (ranks[lag:] * ranks[:-lag])[runs[lag:] == runs[:-lag]]
            if abs(products.sum()) > SURE * np.sqrt((products**2).sum()):
                return True
    return False


def short_fit(
    engine: Engine,
    z: Floats,
    likelihoods: tuple[Likelihood, ...],
    U: int,
    most: int | None,
    rng: np.random.Generator,
) -> Inverter | None:
    """A first network from one start, with up to `most` factors. None if the columns have none in common."""
    D = z.shape[1] - U
    z = rng.permutation(z[~np.isnan(z[:, :D]).all(1)])[:NETWORK_ROWS]
    if D < 2:
        return None
    context = FitSettings(engine, TOLERANCE, 2 * NETWORK_SWEEPS)
    linear = starts.first_linear(context, Cells(z, likelihoods, U), None, 0.0)
    if not linear.net.K:
        return None
    Q = min(linear.net.K, most or SETTINGS.first_factors)
    run = starts.principal_start(linear, Q, rng).advance(NETWORK_SWEEPS)
    return Inverter.of(run.point) if run.net.n_factors else None
