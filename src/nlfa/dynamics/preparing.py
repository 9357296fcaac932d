"""What a fit in time settles first: which rows to learn from, whether their order matters, and a network."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.guesses import hidden_values, row_factors
from nlfa.dynamics.model import known_path, outputs
from nlfa.dynamics.series import LEAD, Series, interpolated
from nlfa.inference.interface import Rows, Timeline
from nlfa.inference.rows import Inverter
from nlfa.learning.kinds import Candidates
from nlfa.learning.marginals import Marginal
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search import starts
from nlfa.learning.search.settings import SETTINGS
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood, Real
from nlfa.model.packed import Floats
from nlfa.table.clock import Clock
from nlfa.table.schema import Schema

FEWEST_ROWS, MOST_COLUMNS = 20, 400  # the dynamics hold several matrices of columns by columns
MOST_ROWS, SPANS = 10_000, 4  # a longer series is learned from so many rows, in so many contiguous spans
SURE = 4.5  # standard errors of a correlation between neighbouring rows
LITTLE_MEMORY = 0.35  # a correlation between neighbouring rows, in nine columns of ten
WARP_GAIN = 0.1  # nats per cell; a series may go beyond the last knots, where the slope is a guess
NETWORK_ROWS, NETWORK_SWEEPS, TOLERANCE = 1500, 60, 1e-4
UNORDERED = (
    "The rows do not seem to depend on those before them, so holes are filled as they are without time."
)


@dataclass(frozen=True)
class TrainingSeries:
    """A table to learn from, whose rows have times."""

    schema: Schema
    codes: Floats
    timeline: Timeline
    clock: Clock

    @cached_property
    def z(self) -> Floats:
        return self.schema.standardise(np.asarray(self.codes, float))

    @cached_property
    def sample(self) -> Series:
        return learnable(Series.on_grid(Rows(self.z, self.timeline))[0])

    def latest(self, count: int) -> Rows:
        """The last rows of the sample, as a table of their own."""
        series, rows = self.sample, self.sample.rows[-count:]
        steps = np.append(0, series.ages[rows[1:]] > LEAD)
        return Rows(
            series.z[rows], Timeline(np.arange(len(rows)), series.times[rows], steps, {}, None, False)
        )

    @cached_property
    def cycles(self) -> Cycles:
        return Cycles.of(self.sample, self.clock.calendar)

    @cached_property
    def ordered(self) -> bool:
        """Whether the rows' order tells anything."""
        if not self.schema.D:
            return False
        own = replace(self.sample, z=self.sample.z[:, : self.schema.D])
        return order_matters(own) or len(self.cycles.periods) > 0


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


def rests_on_network(engine: Engine, log: TrainingSeries, inverter: Inverter) -> bool:
    """Whether what the network leaves has little memory, so that all answers go through the factors."""
    if not log.ordered or not inverter.net.n_factors:
        return True
    net, z = inverter.net, log.sample.z[:NETWORK_ROWS]
    factors, y = row_factors(engine, inverter, z)[0], hidden_values(z, net.likelihoods)[0]
    left = (y - outputs(net, factors, known_path(z, net.U)))[:, : net.D]
    memories = np.nansum(left[1:] * left[:-1], axis=0) / (np.nansum(left**2, axis=0) + 1e-300)
    return bool(np.quantile(memories, 0.9) < LITTLE_MEMORY)


def short_fit(
    engine: Engine,
    z: Floats,
    likelihoods: tuple[Likelihood, ...],
    U: int,
    n_factors: int | None,
    rng: np.random.Generator,
) -> Inverter | None:
    """A first network from one start, with `n_factors` or as many as it needs. None if it needs none."""
    D = z.shape[1] - U
    z = rng.permutation(z[~np.isnan(z[:, :D]).all(1)])[:NETWORK_ROWS]
    if D < 2:
        return None
    context = FitSettings(engine, TOLERANCE, 2 * NETWORK_SWEEPS, n_factors or 0)
    linear = starts.first_linear(context, Cells(z, likelihoods, U), n_factors, 0.0)
    if not linear.net.K:
        return None
    Q = n_factors or min(linear.net.K, SETTINGS.first_factors)
    run = starts.principal_start(linear, Q, rng).advance(NETWORK_SWEEPS)
    return Inverter.of(run.point) if run.net.n_factors else None


def likelihoods_in_time(series: Series, candidates: Candidates) -> tuple[Likelihood, ...]:
    """With the warps under which the rows clearly follow better from their past and from each other."""

    def cost(likelihoods: tuple[Likelihood, ...], warps: list[Real], columns: Any) -> float:
        y = interpolated(hidden_values(series.z, likelihoods)[0][:, columns])[series.rows]
        past = np.column_stack([np.ones(len(y) - 1), y[:-1]])
        errors = y[1:] - past @ np.linalg.lstsq(past, y[1:])[0]
        volume = np.linalg.slogdet(errors.T @ errors + 1e-9 * np.eye(y.shape[1]))[1] / 2
        cells = [(each, series.z[:, each.columns]) for each in warps]
        return volume - sum(each.log_jacobian(x[~np.isnan(x)]).mean() for each, x in cells)

    def gain(reals: list[Marginal], columns: Any) -> float:
        straight, scored = [real.straight for real in reals], [real.scored for real in reals]
        return (cost(tuple(straight), straight, columns) - cost(tuple(scored), scored, columns)) / len(reals)

    bent = [
        real
        for real in candidates.reals
        if real.gain > WARP_GAIN and gain([real], real.scored.columns) > WARP_GAIN
    ]
    kept = (
        {int(real.scored.columns[0]): real.scored for real in bent}
        if bent and gain(bent, slice(None)) > WARP_GAIN
        else {}
    )
    return tuple(({int(each.columns[0]): each for each in candidates.warped(np.inf)} | kept).values())
