"""Finds the faults among rows that were given as normal, so that a monitor does not learn from them."""

from dataclasses import dataclass

import numpy as np

from nlfa.inference import rows as inference
from nlfa.inference.cells import recorded_moments
from nlfa.inference.rows import Inverter
from nlfa.learning.optimiser import Optimiser
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices

# A stray cell is a fault, and no part of normal running, if it lies this many deviations of its noise and
# this many of its column from its prediction.
FAULT_NOISES, FAULT_SPREADS = 10.0, 2.0
DRAGGED = 0.5  # a network without strays moves a row's factors towards a fault, which leaves less of it
ROUGHLY = 0.1  # nats per row; a gross cell shows long before its row has settled


@dataclass(frozen=True)
class FaultFinder:
    """A network that allows for stray cells, and so can tell faults in rows that should be normal."""

    inverter: Inverter
    spreads: Floats  # (D,): of the columns, without their tails

    @classmethod
    def of(cls, run: Optimiser, z: Floats) -> "FaultFinder | None":
        """None if the run found no strays in its rows."""
        if run.net.likelihoods == run.net.without_strays().likelihoods:
            return None
        spreads = np.ptp(np.nanquantile(z[:, : run.net.D], [0.05, 0.95], axis=0), axis=0) / 3.3
        return cls(Inverter.of(run.point), spreads)


def find_faults(engine: Engine, finder: FaultFinder | None, z: Floats) -> Indices:
    """Gross stray cells. Left in, a few would raise the limit until no real fault reached it."""
    found = [np.empty((0, 2), np.intp)]
    if finder is None:
        return found[0]
    inverter, net = finder.inverter, finder.inverter.net
    for rows in inference.chunks(net, len(z)):
        latents = inverter.infer(engine, z[rows])[0]
        outputs, x = engine.outputs(net, latents), z[rows, : net.D]
        weights = engine.refreshed(net, Cells(x, net.likelihoods), latents).weights
        mean, variance = recorded_moments(net, x, outputs, holes_only=False)
        gross = np.abs(x - mean) > np.maximum(
            FAULT_NOISES * np.sqrt(variance), FAULT_SPREADS * finder.spreads
        )
        for likelihood in net.likelihoods:
            gross[:, likelihood.columns] &= likelihood.continuous(x[:, likelihood.columns])
        gross &= weights < 0.5
        gross &= (gross | np.isnan(x)).all(1, keepdims=True) == 0  # a row keeps some cell
        found.append(np.argwhere(gross) + np.array([rows.start, 0]))
    return np.vstack(found)


def without_faults(engine: Engine, finder: FaultFinder | None, z: Floats) -> Floats:
    z = z.copy()
    z[*find_faults(engine, finder, z).T] = np.nan
    return z


def sound(engine: Engine, inverter: Inverter, z: Floats) -> np.ndarray:
    """Which rows have no gross cell. A fault too rare for the fitted rows would still swell the noise."""
    net, result = inverter.net, np.ones(len(z), bool)
    allowed = np.maximum(DRAGGED * FAULT_SPREADS, FAULT_NOISES / np.sqrt(net.noise.precision))
    for rows in inference.chunks(net, len(z)):
        latents = inverter.settle(engine, z[rows], 1, ROUGHLY)[0]
        cells = engine.refreshed(net, Cells.of(net, z[rows]), latents)
        result[rows] = (np.abs(cells.residuals(engine.predict(net, latents)[0])) <= allowed).all(1)
    return result


def screened(finder: FaultFinder | None, inverter: Inverter, engine: Engine, z: Floats, _: Indices) -> Floats:
    """With holes for the faults, and blanks for the rows that are still not sound."""
    z = without_faults(engine, finder, z)
    z[~sound(engine, inverter, z)] = np.nan
    return z
