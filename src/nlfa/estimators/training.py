"""From a table in the user's units to a fitted model, with what there is to say about the fit."""

from dataclasses import dataclass

import numpy as np

from nlfa.estimators.fitted import Fitted
from nlfa.estimators.scaling import Scaling
from nlfa.learning import fitting, trials
from nlfa.learning.axes import find_axes
from nlfa.learning.inference import Inverter
from nlfa.learning.optimiser import Context, Record
from nlfa.learning.search import MOST_FACTORS, Found, Options
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class Trained:
    """Small enough to send between machines. Costs are nats per row of standardised data."""

    fitted: Fitted
    history: list[Record]
    linear_cost: float
    unit_cost: float  # added to a cost, gives it in the user's units
    stopped: str  # why learning stopped before it converged, or nothing
    doubts: Floats  # (factors,): the mean posterior variance of each
    notes: tuple[str, ...]


def train(
    context: Context, values: Floats, options: Options, rotation: str | None, rng: np.random.Generator
) -> Trained:
    """Fits rows that are in memory."""
    scaling = Scaling.of(values)
    if not len(scaling.used):
        raise ValueError("Every column is constant or empty, so there is nothing to model.")
    z = scaling.standardise(values)
    unit_cost = float((~np.isnan(z)).mean(0) @ np.log(scaling.scale[scaling.used]))
    shown = ~np.isnan(z).all(1)
    found = fitting.fit(context, z[shown], options, rng)
    run, share = found.best, shown.mean()
    inverter, axes = Inverter.of(run.point), find_axes(run.net, run.point.latents.means, rotation)
    stopped = (
        "" if run.converged else f"it reached max_iter={context.max_iter} while the cost was still falling"
    )
    return Trained(
        Fitted(scaling, inverter, axes), [record._replace(cost=record.cost * share) for record in run.history],
        found.linear.cost * share, unit_cost, stopped, ((axes.turn.T @ inverter.spread) ** 2).sum(1), _ceilings(found, options),
    )  # fmt: skip


def _ceilings(found: Found, options: Options) -> tuple[str, ...]:
    net, notes = found.best.net, []
    most = trials.MOST_NONLINEAR_FACTORS if net.Q else MOST_FACTORS
    if not options.n_factors and most <= net.n_factors < net.D - 1:
        notes.append(f"The model reached its ceiling of {most} factors; the table may hold more.")
    if len(net.B) >= trials.MOST_UNITS:
        notes.append(
            f"The model reached its ceiling of {net.H} hidden units; the table may bend more finely."
        )
    return tuple(notes)
