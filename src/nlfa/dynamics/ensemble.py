"""What several models of one series say together: a `FactorModel` and a `Judge` of rows in time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from nlfa.dynamics import simulation
from nlfa.dynamics.kalman import Errors, KalmanFilter
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.phases import aligned
from nlfa.dynamics.series import Series, run_lengths
from nlfa.dynamics.smoother import Smoother
from nlfa.inference.cells import pooled
from nlfa.inference.interface import LeaveOneOut, Prediction, Rows
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices

# Of paths in a forecast, whose spread is then right to 10% or 3%. Pairs times steps times columns keeps to
# the last number if it can, since a path remembers its own past.
FEWEST_PAIRS, MOST_PAIRS, PATH_CELLS = 50, 500, 500_000


@dataclass(frozen=True)
class SeriesEnsemble:
    """Holes get the members' pooled answer. Factors, densities, surprise and samples are the last member's.

    A hole's remoteness is the log of the length of its gap.
    """

    independent: ClassVar = False

    members: tuple[DynamicModel, ...]  # the last has the columns' likelihoods, and the factors if any has
    weights: Floats  # (members, D)
    usual_distances: Floats  # (D,); see `simulation.farness`

    @property
    def counted(self) -> Indices:
        """The members that have any weight."""
        return np.flatnonzero(self.weights.any(1))

    def predict(self, engine: Engine, rows: Rows) -> Prediction:
        series, slots = self._series(rows)
        smoothers = {k: Smoother(engine, self.members[k], series).settled() for k in self.counted}
        holes = {k: smoother.holes() for k, smoother in smoothers.items()}
        mean, variance = pooled(self.weights[self.counted, None], *np.swapaxes(list(holes.values()), 0, 1))
        remoteness = np.log(np.maximum(run_lengths(np.isnan(series.z)), 1))

        def draw(k: Any, rng: np.random.Generator) -> tuple[Floats, None]:
            return ((smoothers[k].draw(rng) - holes[k][0]) / np.sqrt(holes[k][1]))[slots], None

        return Prediction(mean[slots], variance[slots], remoteness[slots], np.zeros(len(slots), bool), draw)

    def drawn_parameters(self, rng: np.random.Generator) -> Any:
        """The member from which a whole path comes."""
        return rng.choice(len(self.members), p=self.weights.mean(1))

    def factors(self, engine: Engine, rows: Rows) -> tuple[Floats, Floats]:
        (series, slots), Q = self._series(rows), self.members[-1].Q
        smoother = Smoother(engine, self.members[-1], series).settled()
        return smoother.path[slots, :Q], np.linalg.cholesky(smoother.precision.leading_covariances(Q)[slots])

    def log_densities(self, engine: Engine, rows: Rows) -> Floats:
        """Of each row given those before it."""
        errors = self._errors(engine, rows)
        return -0.5 * (errors.distances + errors.volumes + np.log(2 * np.pi) * errors.seen.sum(1))

    def sample(self, known: Floats, rng: np.random.Generator) -> Floats:
        return simulation.sampled(self.members[-1], known, rng)

    def after(self, past: Rows) -> "Future":
        return Future(self.members, self.weights, self.usual_distances, past)

    def chunks(self, n_rows: int) -> list[slice]:
        return [slice(0, n_rows)]

    def judge(self, engine: Engine, rows: Rows) -> LeaveOneOut:
        return self.filter.verdict(self._errors(engine, rows))

    def reconsider(self, engine: Engine, rows: Rows, first: LeaveOneOut, odd: np.ndarray) -> None:
        """The filter has taken its second look already."""

    @cached_property
    def filter(self) -> KalmanFilter:
        return KalmanFilter(self.members[-1])

    def _errors(self, engine: Engine, rows: Rows) -> Errors:
        series, slots = self._series(rows)
        widths = np.zeros(series.z.shape)
        widths[slots] = 0 if rows.widths is None else rows.widths
        return Errors.joined(self.filter.over(engine, series, widths), np.searchsorted(series.rows, slots))

    def _series(self, rows: Rows, strict: bool = False) -> tuple[Series, Indices]:
        series, slots = Series.on_grid(rows)
        if rows.timeline and rows.timeline.counted:
            times, clear = aligned(self.members[0], series)
            if strict and not clear:
                raise ValueError(
                    f"The past has no stamps, and its {len(slots):,} rows do not show where in the cycle "
                    "they lie. Give their stamps, or more rows."
                )
            series = replace(series, times=times)
        return series, slots


@dataclass(frozen=True)
class Future(SeriesEnsemble):
    """The `Model` of the rows that follow a `past`. A hole's remoteness is the log of its steps ahead."""

    past: Rows

    def predict(self, engine: Engine, rows: Rows) -> Prediction:
        """The same at each call. Only the covariates of `rows` count."""
        series, (steps, D) = self._series(self.past, strict=True)[0], rows.z.shape
        pairs = int(np.clip(PATH_CELLS // (steps * D), FEWEST_PAIRS, MOST_PAIRS))
        last, known = series.ends[-1:], rows.z[None, :, D - self.members[0].U :]
        found = [
            simulation.simulated(
                engine, self.members[k], series, last, steps, pairs, np.random.default_rng(0), known
            )
            for k in self.counted
        ]
        means, variances = np.swapaxes(found, 0, 1)[:, :, 0]
        variances *= simulation.recent_volatility(self.members[0], series, last)
        remoteness = np.log(np.arange(1.0, 1 + steps))[:, None].repeat(D, 1)
        mean, variance = pooled(self.weights[self.counted, None], means, variances)
        variance *= simulation.farness(mean[None], self.usual_distances)[0]
        return Prediction(mean, variance, remoteness, np.zeros(steps, bool), _no_draws)


def _no_draws(parameters: Any, rng: np.random.Generator) -> tuple[Floats, None]:
    raise NotImplementedError("a forecast keeps only the moments of its paths")
