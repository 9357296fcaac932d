"""Learning from rows that are seen once: invert the network for the next rows, then adapt the weights.

This is online EM. The sums that a sweep would add up are kept as running means, from which q(A) and the
priors are solved as usual, and B takes a natural-gradient step of the same size as the means' update.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nlfa.inference.rows import Inverter, chunks
from nlfa.learning.curvature import cautious_step
from nlfa.learning.optimiser import Optimiser, step_B_precision
from nlfa.model import cost, packed
from nlfa.model.cells import Cells
from nlfa.model.cost import SufficientStatistics
from nlfa.model.engine import Engine, Gradients
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.records import weighted_sum
from nlfa.model.rows import Latents

# A row's weight grows as its place in the stream to this power, less one, because early rows were inferred
# with poorer weights. With 2, the result is as precise as from three quarters of the rows.
FORGETTING = 2
GROWTH = 1.3  # the weights adapt at the latest when the rows seen have grown by this factor
B_RATE = 0.5  # A moves at the same time to explain the same residuals, so B takes half a step
TOLERANCE = 3e-3  # nats per row; sums need less precision than a single row's answer

Watch = Callable[[Engine, Network, Cells, Latents], None]  # is shown rows as they are inferred


@dataclass(frozen=True)
class BatchStatistics:
    """What some rows say about the weights. Its size does not depend on how many they are."""

    sums: SufficientStatistics
    gradients: Gradients


def observe(
    engine: Engine, inverter: Inverter, values: Floats, watch: Watch | None = None
) -> tuple[BatchStatistics, Floats]:
    """Infers one chunk of standardised rows afresh. Also returns their factors."""
    net = inverter.net
    data, latents = inverter.infer_roughly(engine, values, TOLERANCE)
    if watch:
        watch(engine, net, data, latents)
    sums = engine.forward(net, data, latents)
    return BatchStatistics(sums, engine.backward(net, data, latents, 0.0, 0.0, 0.0)[1]), latents.means


def pooled(parts: Sequence[BatchStatistics | None]) -> BatchStatistics | None:
    """The evidence of all the parts together. None stands for no rows."""
    total = None
    for part in filter(None, parts):
        total = weighted_sum(total, 1.0, part, 1.0) if total else part
    return total


@dataclass(frozen=True)
class RunningStatistics:
    """All that is kept of the rows seen so far, as means per row."""

    sums: SufficientStatistics
    slopes: Floats  # (H, H): the mean of g g'
    seen: float  # rows behind these means
    stands_for: float  # rows for which the weights' posterior is meant; more, early in a pass over a table

    @classmethod
    def of(cls, run: Optimiser) -> "RunningStatistics":
        n, latents = run.data.n, run.point.latents
        slopes = run.net.slopes(latents.means, latents.known)[:, : len(run.net.B)]
        return cls(weighted_sum(run.sums, 1 / n), slopes.T @ slopes / n, n, n)

    def fits(self, net: Network) -> bool:
        """The kernels trust these shapes, so a loaded memory must pass."""
        sums, H, units = self.sums, len(net.A), len(net.B)
        shapes = [np.shape(array) for array in (sums.counts, sums.xx, sums.hx, sums.moments, self.slopes)]
        return (
            shapes == [(net.D,), (net.D,), (H, net.D), net.quadratics.shape, (units, units)]
            and sums.hh.shape in ((packed.size(H), 1), (packed.size(H), net.D))
            and min(self.seen, self.stands_for) > 0
        )


def adapt(
    net: Network, memory: RunningStatistics, evidence: BatchStatistics, n_rows: float
) -> tuple[Network, RunningStatistics, float]:
    """Takes in new rows, for a posterior of `n_rows` rows in all. Also returns its cost per row."""
    count, gradients = evidence.sums.n_rows, evidence.gradients
    rate = 1 - (memory.seen / (memory.seen + count)) ** FORGETTING
    sums = weighted_sum(memory.sums, 1 - rate, evidence.sums, rate / count)
    slopes = (1 - rate) * memory.slopes + rate / count * gradients.slopes
    if net.Q:
        scaled = weighted_sum(gradients, n_rows / count)
        step = cautious_step(net, scaled.B, n_rows * slopes, sums)
        net = net.changed(B_precision=net.B_precision * (n_rows / memory.stands_for))
        net = step_B_precision(net, scaled.precision, min(rate, 0.5)).changed(B=net.B + B_RATE * rate * step)
    net, value = cost.update(net, weighted_sum(sums, n_rows))
    if not np.isfinite(value):
        raise FloatingPointError("the cost stopped being finite during learning")
    return net, RunningStatistics(sums, slopes, memory.seen + count, n_rows), value / n_rows


@dataclass(frozen=True)
class Learner:
    """A network that can go on learning."""

    inverter: Inverter
    memory: RunningStatistics

    @classmethod
    def of(cls, run: Optimiser) -> "Learner":
        return cls(Inverter.of(run.point), RunningStatistics.of(run))

    @classmethod
    def after(cls, engine: Engine, inverter: Inverter, values: Floats) -> "Learner":
        """As if the network had been fitted to these standardised rows."""
        total = pooled(
            [observe(engine, inverter, values[rows])[0] for rows in chunks(inverter.net, len(values))]
        )
        assert total
        n = len(values)
        return cls(
            inverter, RunningStatistics(weighted_sum(total.sums, 1 / n), total.gradients.slopes / n, n, n)
        )

    def adapted(self, evidence: BatchStatistics, n_rows: float) -> "Learner":
        net, memory, _ = adapt(self.inverter.net, self.memory, evidence, n_rows)
        return Learner(replace(self.inverter, net=net), memory)

    def continued(self, engine: Engine, values: Floats) -> "Learner":
        """After these further standardised rows, none of them blank."""
        learner = self
        while len(values):
            wanted = min(max(int((GROWTH - 1) * learner.memory.seen), 1), len(values))
            rows, values = np.split(values, [next(chunks(self.inverter.net, wanted)).stop])
            evidence, factors = observe(engine, learner.inverter, rows)
            learner = learner.adapted(evidence, learner.memory.seen + len(factors))
        return learner


@dataclass(frozen=True)
class EarlyRows:
    """A stream's first rows, which are kept until they are enough to settle the model's structure."""

    codes: Floats
    dropped: int = 0  # rows that the model has learned from, but that a file did not keep

    def emptied(self) -> "EarlyRows":
        return EarlyRows(self.codes[:0], self.dropped + len(self.codes))
