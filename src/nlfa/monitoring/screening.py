"""Learns from history as it is: wrong cells and abnormal rows must not shape the warps or the noise."""

from dataclasses import dataclass, replace

import numpy as np

from nlfa.inference import rows as inference
from nlfa.inference.interface import LeaveOneOut, Rows
from nlfa.inference.rows import STARTS, Inverter
from nlfa.inference.surprise import Detector
from nlfa.learning import fitting
from nlfa.learning.kinds import Candidates
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search.driver import Options
from nlfa.learning.structure import VariationalState
from nlfa.learning.suspects import suspects
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents
from nlfa.monitoring import gauge, tail, wrong
from nlfa.monitoring.gauge import Gauge
from nlfa.monitoring.history import Survey, with_twins
from nlfa.monitoring.tail import Tail

# A noise variance is at least this share of the whole fit's. Else a column that moves in only one block of
# rows would put that block at an absurd distance, and the limit with it.
LEAST_NOISE_SHARE = 0.5
SURE = 0.99  # that a cell is wrong; leaving out real heavy tails would only make them look farther
ROUNDS = 3  # faults hide each other, until the worst are left out
FEW_CHANGES, MANY_CHANGES = 0.002, 0.02  # of the rows: not worth a sweep; and worth a new search, if left out
FALSE_SHARE = 0.1  # of the rows that are left out, so many may be normal
STILL_FAR = 0.01  # a far row is taken in again if the model gives it a higher chance
LEAST_CLUSTER = 4  # rows; fewer may be faults that have found each other
REFIT_SWEEPS, LINEAR_SWEEPS = 30, 6  # to forget some rows; an output layer forgets them in the first
GROSS_NOISES, GROSS_SPREADS = 10.0, 1.0  # a cell this far from its prediction is no part of normal running
GROSS_DISTANCE = 50.0  # nor is a row whose factors lie so far, squared, beyond twice the usual
ROUGHLY = 0.1  # nats per row; a gross cell shows long before its row has settled


@dataclass(frozen=True)
class Screened:
    best: Optimiser
    linear: Optimiser  # under a Gaussian prior; it may be the same
    z: Floats  # with holes for the wrong cells, and blanks for the abnormal rows


def fit(
    context: FitSettings, z: Floats, survey: Survey, options: Options, rng: np.random.Generator
) -> Screened:
    """Fits, leaves out what the fit finds abnormal, and fits again."""
    engine, D = context.engine, z.shape[1] - (candidates := Candidates.of(z, options.kinds)).U

    def shown(rows: Floats) -> Floats:
        return rows[~np.isnan(rows[:, :D]).all(1)]

    def changes(before: Floats, after: Floats) -> float:
        return float(np.mean((np.isnan(before) != np.isnan(after)).any(1)))

    (_, far, spared), zeros = survey, np.array([kind.zero for kind in options.kinds[:D]])
    kept = np.where(far[:, None] & (np.arange(z.shape[1]) < D), np.nan, z)
    kept = searched = np.where(suspects(kept, candidates) & ~spared[:, None], np.nan, kept)
    found = fitting.fit(
        context, shown(kept), options, rng, candidates=None if changes(z, kept) else candidates
    )
    best, linear = found.best, found.linear
    for _ in range(ROUNDS):
        if changes(kept, now := _without_faults(engine, best, z, kept, survey, zeros)) <= FEW_CHANGES:
            break
        kept = now
        if (np.isnan(kept) & ~np.isnan(searched)).any(1).mean() > MANY_CHANGES:
            found, searched = fitting.fit(context, shown(kept), options, rng), kept
            best, linear = found.best, found.linear
        else:
            latents = inferred(engine, Inverter.with_rows(best.point), shown(kept))
            run = refitted(context, best.net, shown(kept), latents)
            best, linear = run, run if best is linear else linear
    return Screened(best, linear, kept)


def inferred(engine: Engine, inverter: Inverter, z: Floats) -> Latents:
    parts = engine.map(
        lambda rows: inverter.infer(engine, z[rows], STARTS, ROUGHLY)[0],
        inference.chunks(inverter.net, len(z)),
    )
    return Latents.joined(parts)


def refitted(context: FitSettings, net: Network, z: Floats, latents: Latents) -> Optimiser:
    """The same structure, carried on with only these rows."""
    cells = context.engine.refreshed(net, Cells.of(net, z), latents)
    run = Optimiser(context, cells, VariationalState.at_rest(net, latents))
    return run.advance(REFIT_SWEEPS if net.Q and not net.wide else LINEAR_SWEEPS, 0.0 if net.Q else None)


def of_run(engine: Engine, run: Optimiser, z: Floats, least_noise: Floats | None = None) -> Detector:
    """For a run that has learned from z."""
    least_noise = LEAST_NOISE_SHARE / run.net.noise.precision if least_noise is None else least_noise
    latents = run.point.latents if np.array_equal(run.data.recorded, z, equal_nan=True) else None
    return Detector.of(engine, Inverter.of(run.point), z, least_noise, latents).rough


def _without_faults(
    engine: Engine, run: Optimiser, z: Floats, kept: Floats, survey: Survey, zeros: Floats
) -> Floats:
    """z without what a run finds abnormal that has learned from its `kept` cells."""
    net, holes = run.net.changed(prior=run.net.prior.without_rare(LEAST_CLUSTER)), np.isnan(kept)
    detector = of_run(engine, run, kept[~holes[:, : net.D].all(1)])
    detector = replace(detector, inverter=Inverter.of(replace(run.point, net=net)), thorough=False)
    verdict = detector.measure(engine, z)[0]
    plain = LeaveOneOut.joined([verdict], (verdict.counts > 0) & (holes == np.isnan(z)).all(1))
    scale = Gauge.of(plain, Tail.of_table(gauge.distances(plain), plain.counts), bool(net.U))
    cells, result = wrong.found(engine, detector, scale, Rows(z), verdict, zeros, SURE), z.copy()
    result[cells.rows, cells.columns] = np.nan
    distances, counts = gauge.distances(verdict), verdict.counts
    if len(mended := np.unique(cells.rows)):
        again = detector.measure(engine, result[mended])[0]
        distances[mended], counts[mended] = gauge.distances(again), again.counts
    odd = tail.beyond_any_tail(distances, counts, FALSE_SHARE)
    odd |= survey.far & (scale.tail.scores(distances, counts) < np.log(STILL_FAR))
    result[odd & ~with_twins(z, odd), : net.D] = np.nan
    return np.where(survey.together[:, None], z, result)


def sound(engine: Engine, inverter: Inverter, z: Floats) -> np.ndarray:
    """Which further rows have no gross fault, which would swell the noise or a cluster."""
    net, result = inverter.net, np.ones(len(z), bool)
    allowed = np.maximum(GROSS_SPREADS, GROSS_NOISES / np.sqrt(net.noise.precision))
    for rows in inference.chunks(net, len(z)):
        latents = inverter.settle(engine, z[rows], 1, ROUGHLY)[0]
        cells = engine.refreshed(net, Cells.of(net, z[rows]), latents)
        result[rows] = (np.abs(cells.residuals(engine.predict(net, latents)[0])) <= allowed).all(1)
        centres, covariances = net.prior.around(latents.means)  # many latents can take a fault in
        apart = np.linalg.solve(np.linalg.cholesky(covariances), (latents.means - centres)[:, :, None])
        result[rows] &= (apart**2).sum((1, 2)) <= GROSS_DISTANCE + 2 * net.n_factors
    return result


def only_sound(inverter: Inverter, engine: Engine, z: Floats, _: Indices) -> Floats:
    """With blanks for the other rows."""
    return np.where(sound(engine, inverter, z)[:, None], z, np.nan)
