"""One run of learning: natural-gradient sweeps with momentum, and the schedule that hands s1 over to s2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nlfa.kernels.parameters import LOG_STD_LIMIT
from nlfa.learning import structure
from nlfa.learning.check import sampled_error
from nlfa.learning.curvature import Curvature, unit_precision
from nlfa.learning.structure import VariationalState
from nlfa.learning.tether import Tether, pull
from nlfa.model import cost, packed, student
from nlfa.model.cells import Cells
from nlfa.model.cost import SufficientStatistics
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood
from nlfa.model.network import Network
from nlfa.model.packed import Floats

FIRST_RATE, TOP_RATE = 0.5, 0.6  # Nesterov steps on coupled blocks diverge not far above this
LEAST_RATE = 1e-3  # when even such a step raises the cost, no downhill direction is left
TOP_MOMENTUM = 0.97
CURVATURE_EVERY = 3  # sweeps
B_STRIDE = 0.35  # of a Newton step, beyond which a curvature that old no longer holds
SLACK = 1e-4  # nats per row by which the cost may rise before a step is taken back
TIDY_EVERY = 5  # sweeps between whitening and pruning
TIDY_OFTEN = 2  # in its place for linear models and independent sources, which mostly need turning
LIKELIHOODS_EVERY = 2  # of those turns; warps and cuts move slowly, and take as long as a sweep
PATTERN_LIKELIHOODS_EVERY = 4  # a confirmatory model has no search that would move them
WINDOW, LINEAR_WINDOW = 6, 3  # sweeps over which progress is measured
S1_LAST_STD = 0.15  # the ceiling on s1's prior when s1 is removed; any lower, and A grows to make up for it


@dataclass(frozen=True)
class Schedule:
    """Sweeps for which parts of a new network are held, so that the rest can adapt to them."""

    factors: int = 0
    noise: int = 0
    scales: int = 0
    handover: int = 0  # sweeps over which s1 is faded out; with 0 it is left to fade by itself
    units: int = 0  # no unit is pruned before this
    likelihoods: int = 0  # nor does a warp or a cut learn

    @property
    def length(self) -> int:
        return max(self.factors, self.noise, self.scales, self.handover)


class Sweep(NamedTuple):
    """One sweep of a run's history."""

    phase: int
    cost: float
    n_components: int
    n_hidden: int
    first_layer_share: float


@dataclass(frozen=True)
class FitSettings:
    """What all the runs of one fit share."""

    engine: Engine
    tol: float
    max_iter: int  # bounds the length of each run's history
    fewest_factors: int = 0
    on_sweep: Callable[[Sweep], None] = lambda _: None


def step_B_precision(net: Network, target: Floats, rate: float) -> Network:
    """Moves each row of B's precision towards `target` plus the prior's, as far as it stays well positive."""
    change = target - net.B_precision
    change[packed.diagonal(net.B.shape[1])] += net.B_prior[1][:, None]
    rates = np.full(net.H, rate)
    for shrink in (0.25, 0.25, 0.0, 0.0):
        stepped = net.changed(B_precision=net.B_precision + rates * change)
        unsafe = ~(stepped.B_spread[1] - net.B_spread[1] < 0.5 * net.B.shape[1])
        if not unsafe.any():
            break
        rates[unsafe] *= shrink
    return stepped


class Evaluation(NamedTuple):
    """A posterior after the updates that need no backward pass."""

    point: VariationalState
    cells: Cells
    sums: SufficientStatistics
    cost: float  # nats per row
    tension: float  # the tether's
    slope: Floats | None  # its gradient


class Optimiser:
    """Evolves a posterior. `point`, `data`, `sums` and `cost` describe the last accepted sweep."""

    sums: SufficientStatistics

    def __init__(
        self,
        context: FitSettings,
        data: Cells,
        start: VariationalState,
        schedule: Schedule | None = None,
        history: Sequence[Sweep] = (),
        tether: Tether | None = None,
    ) -> None:
        self.context, self.tether = context, tether
        self.data = data.under(start.net)
        self.schedule = schedule or Schedule()
        self.point = self._next = start
        self.history = list(history)
        self.offered = start.net.n_factors
        self.cost, self._tension = np.inf, 0.0
        self.sweeps = 0
        self.ended = False
        self._error: float | None = None
        self._rate = FIRST_RATE
        self._curvature: Curvature | None = None
        self._age = 0  # sweeps that it has served
        self._streak = 0  # sweeps since a step was taken back
        self._comparable = False  # whether the next cost may be held against this one
        self._noise = start.net.noise.mean
        self._s1_ceiling = start.net.s1_scales.hyperprior.centre

    @property
    def net(self) -> Network:
        return self.point.net

    @property
    def checked_cost(self) -> float:
        """The cost without the error of its approximation, by which different structures are compared."""
        if self._error is None:
            self._error = sampled_error(self.context.engine, self.net, self.data, self.point.latents)
        return self.cost + self._error

    @property
    def predictive_cost(self) -> float:
        """An estimate of the cost of new rows."""
        return self.checked_cost - cost.occam_cost(self.net) / self.data.n

    def branch(
        self, start: VariationalState, schedule: Schedule | None = None, tether: Tether | None = None
    ) -> "Optimiser":
        """A new run that carries on from this one's history, and with its tether unless one is given."""
        return Optimiser(self.context, self.data, start, schedule, self.history, tether or self.tether)

    def released(self, sweeps: int) -> "Optimiser":
        """A converged run ends with so many sweeps without its tether."""
        if not self.tether or not self.converged or len(self.history) + sweeps > self.context.max_iter:
            return self
        run = Optimiser(self.context, self.data, self.point, None, self.history).advance(sweeps)
        run.ended = True
        return run

    def pace(self) -> float:
        """The recent fall of the cost, in nats per observed cell per sweep."""
        window = WINDOW if self.net.Q else LINEAR_WINDOW
        if self.ended:
            return 0.0
        if (
            self.sweeps <= self.schedule.length + window
            or self.history[-1 - window].n_components != self.net.n_factors
        ):
            return np.inf
        fall = max(record.cost for record in self.history[-1 - window :]) - self.cost
        return fall / (window * self.data.row_counts.mean())

    @property
    def converged(self) -> bool:
        return self.pace() <= self.context.tol

    def advance(
        self, sweeps: int, tol: float | None = None, until: Callable[[], bool] = lambda: False
    ) -> "Optimiser":
        for _ in range(min(sweeps, self.context.max_iter - len(self.history))):
            if self.pace() <= (self.context.tol if tol is None else tol) or until():
                break
            self.sweep()
        self._curvature = None  # a search keeps many runs, and it is large
        return self

    def sweep(self) -> None:
        found = self._evaluate(self._next)
        strength = self.tether.strength(self.cost) if self.tether else 0.0
        slack = np.inf if self.sweeps <= self.schedule.length or not self._comparable else SLACK
        if (
            np.isfinite(found.cost)
            and found.cost + strength * (found.tension - self._tension) <= self.cost + slack
        ):
            self._rate = min(1.03 * self._rate, TOP_RATE)
        elif self.sweeps == 0:
            raise FloatingPointError("the cost is not finite at the start of learning")
        else:
            self._rate /= 2 if self._streak <= 2 else 1
            self._streak = 0
            self.ended = self._rate < LEAST_RATE
            found = self._evaluate(self.point.restarted())
            if not np.isfinite(found.cost):  # the run ends where it is, and its rivals carry on
                self.ended = True
                return
        self.point, self.data, self.sums, self.cost, self._tension, slope = found
        self._error = None
        self.history.append(self._record())
        self.context.on_sweep(self.history[-1])
        self.sweeps += 1
        stepped = (
            self._step(None if slope is None else strength * slope) if self.net.Q else self._linear_step()
        )
        self._next = self._tidy(stepped)
        if self._next.net.B is not stepped.net.B:
            self._curvature = None
        self._comparable = self._next.latents.roots.shape == stepped.latents.roots.shape
        self._comparable &= self._next.net.dof == self.net.dof

    @np.errstate(all="ignore")
    def _evaluate(self, point: VariationalState) -> Evaluation:
        old, plan, engine = point.net, self.schedule, self.context.engine
        ceiling = LOG_STD_LIMIT
        if plan.handover:
            ceiling = np.interp(self.sweeps, [0, plan.handover], [self._s1_ceiling, np.log(S1_LAST_STD)])
        cells = self.data.under(old)
        sums = engine.forward(old, cells, point.latents)
        net, value = cost.update(old, sums, ceiling, engine.map)
        if not net.conjugate:
            value -= cells.site_cost(net)
        if self.sweeps < plan.noise:
            net = net.changed(noise=old.noise)
        if self.sweeps < plan.scales:
            net = net.changed(A_scales=old.A_scales, B_scales=old.B_scales, B_biases=old.B_biases)
        if not net.conjugate:  # the sites were for the last sweep's outputs, and so was their cost
            cells = engine.refreshed(net, cells, point.latents, kept=True)
            value += cells.site_cost(net)
        tether = self.tether if net.Q > 1 else None  # one factor's distribution leaves it no freedom
        tension, slope = tether.tension(point.latents, net.Q) if tether else (0.0, None)
        return Evaluation(replace(point, net=net), cells, sums, value / cells.n, tension, slope)

    def _momentum(self) -> float:
        self._streak += 1
        return min((self._streak - 1) / (self._streak + 2), TOP_MOMENTUM)

    def _linear_step(self) -> VariationalState:
        """One full step solves each row. The noise is what creeps, so it gets the momentum."""
        net, momentum = self.net, self._momentum()
        before, self._noise = self._noise, net.noise.mean
        ahead = self._noise + np.clip(momentum * (self._noise - before), -0.3, 0.3) * ~self.data.site_columns
        net = net.changed(noise=replace(net.noise, mean=ahead))
        rate = 1.0 if net.conjugate else min(self._rate / FIRST_RATE, 1.0)  # sites hold only nearby
        latents = self.context.engine.backward(net, self.data, self.point.latents, rate, rate, 0.0)[0]
        return VariationalState(net, latents, self.point.speed)

    def _step(self, tethered: Floats | None) -> VariationalState:
        net, rate, momentum = self.net, self._rate, self._momentum()
        stride = rate if self.sweeps > self.schedule.factors else 0.0
        latents, gradients = self.context.engine.backward(
            net, self.data, self.point.latents, min(rate, 0.5), stride, momentum
        )
        if tethered is not None:
            pull(latents, tethered, stride, momentum)
        if self._curvature is None or self._age >= CURVATURE_EVERY or self._streak == 1:
            self._curvature = Curvature.of(net, self.point.latents, unit_precision(net, self.sums))
            self._age = 0
        self._age += 1
        mean, precision = net.B_prior
        step = rate * B_STRIDE * self._curvature.step(gradients.B + (net.B - mean) * precision)
        speed = momentum * self.point.speed + step
        net = step_B_precision(net, gradients.precision, min(rate, 0.5))
        return VariationalState(net.changed(B=net.B + momentum * speed + step), latents, speed)

    def solved(self, point: VariationalState) -> VariationalState:
        """A linear model's rows after a loss of latents. Precise columns would else take that for noise."""
        if point.net.Q:
            return point
        self.context.engine.forward(point.net, self.data, point.latents)
        latents = self.context.engine.backward(point.net, self.data, point.latents, 1.0, 1.0, 0.0)[0]
        return replace(point, latents=latents)

    def moments(self) -> Floats:
        return self.sums.latents(self.net.prior.groups)

    def residuals(self, point: VariationalState | None = None) -> Floats:
        """Of the run's cells, under its last sweep or another `point`."""
        point = point or self.point
        return self.data.residuals(self.context.engine.predict(point.net, point.latents)[0])

    def learned(self, likelihoods: tuple[Likelihood, ...]) -> tuple[Likelihood, ...]:
        """These likelihoods, after a step of their own parameters from the last sweep's outputs."""
        regression, x = self.context.engine.regression(self.net, self.point.latents), self.data.recorded
        return tuple(
            each.learned(x[:, each.columns], regression.of(each.columns)) if each.learns else each
            for each in likelihoods
        )

    def _tidy(self, point: VariationalState) -> VariationalState:
        """Every few sweeps: the updates that are too slow for each, whitening and pruning."""
        net, plan = point.net, self.schedule
        if net.phase == 2 and 0 < plan.handover <= self.sweeps:
            return structure.with_latents(point, np.arange(net.Q))
        every = TIDY_EVERY if net.Q and not net.prior.fixes_axes else TIDY_OFTEN
        if self.sweeps < plan.scales or self.sweeps % every or (net.Q and self._streak == 1):
            return point
        if net.dof:
            dof = student.best_dof(point.latents.misfits, self.data.row_counts)[0]
            point = replace(point, net=net.changed(dof=dof))
        turns = LIKELIHOODS_EVERY if net.pattern is None else PATTERN_LIKELIHOODS_EVERY
        due = self.sweeps > plan.likelihoods and self.sweeps % (turns * every) == 0
        if due and any(each.learns for each in net.likelihoods):
            point = replace(point, net=point.net.changed(likelihoods=self.learned(net.likelihoods)))
        if net.phase == 3 and self.sweeps >= plan.units:
            point = structure.without_spare_units(point, net.Q)
        if net.pattern is not None:
            return structure.whitened(point, self.moments())
        if net.prior.isotropic:
            point = structure.whitened(point, self.moments())
            alive = structure.without_dead_latents(point, max(self.context.fewest_factors, net.Q > 0))
            return point if alive is point else self.solved(alive)
        prior, turn = net.prior.tidied()
        point = replace(point, net=point.net.changed(prior=prior))
        return point if turn is None else structure.turned(point, np.linalg.inv(turn))

    def _record(self) -> Sweep:
        net, share = self.net, 0.0
        if net.K:
            moments, A = self.moments(), net.output_weights[: net.K]
            first = slice(-net.K, None)
            covariance = moments[first, first] - np.outer(moments[0, first], moments[0, first])
            share = float((covariance @ A * A).sum() / net.D)
        return Sweep(net.phase, self.cost, net.n_factors, len(net.B), share)
