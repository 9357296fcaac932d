"""Learns a `SeriesEnsemble`: fits members without some cells, pools them on those, then puts the cells back.

No one model suits all columns. Those without factors can follow each column's own course, and those with
factors can follow columns that are curved functions of each other.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nlfa.dynamics import holdout
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.ensemble import SeriesEnsemble
from nlfa.dynamics.learning import DynamicsLearner
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.preparing import TrainingSeries, likelihoods_in_time, short_fit
from nlfa.dynamics.regression import LinearRegression, memory_basis
from nlfa.dynamics.series import LEAD, Series, run_lengths
from nlfa.dynamics.simulation import USUAL_DISTANCE, farness, recent_volatility, simulated
from nlfa.dynamics.smoother import Smoother
from nlfa.inference.cells import pooled
from nlfa.inference.rows import Inverter
from nlfa.learning.kinds import Candidates
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats
from nlfa.prediction import stacking
from nlfa.prediction.answers import Predictor
from nlfa.prediction.calibration import Calibration, HeldOut
from nlfa.prediction.shapes import shapes_of

SWEEPS, RETURN_SWEEPS = 6, 2  # without the held-out cells, and with them
NETWORK_SWEEPS, MOST_ROUNDS = 8, 5  # the second network gets rounds of sweeps while it gains on its rival
FINISHING_SWEEPS = 40  # for a second network that has won; its forecasts keep improving long after that
ROUND_GAIN = 0.01  # nats for each row and variable
MOST_REMEMBERING, FEWEST_REMEMBERED = 100, 50  # columns that can afford a long memory; rows that need one
LENGTHS = np.array([1, 4, 16])  # of a gap or a forecast, at which widths are measured
PAST_SHARE = 0.8  # of the rows; forecasts are tried on the rest
ORIGINS, TRIAL_PAIRS = 100, 16  # of forecasts in each of those two parts, and of each one's paths
# Warps and networks go far astray once a series leaves its training range. So a member that has either takes
# part in forecasts only if its error is below this share of that of the better plain member.
CLEARLY = 0.9


FirstNetwork = Callable[[Floats], Inverter | None]  # gives it, from the cells that it may see


class SeriesFit(NamedTuple):
    gaps: Predictor
    forecasts: Predictor | None
    ordered: bool  # whether the training rows' order mattered
    errors: Floats | None = None  # in the gaps; see `Predictor.judged`


def fit(
    engine: Engine,
    log: TrainingSeries,
    network: FirstNetwork,
    forecasting: bool,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> SeriesFit:
    series, schema = log.sample, log.schema
    hidden = holdout.hidden_cells(series, schema.model_owners, rng)
    hidden[:, schema.D :] = False
    posed, candidates = series.without(hidden), Candidates.of(series.z, schema.model_kinds)
    split = series.rows[int(PAST_SHARE * len(series.rows))]
    warped = likelihoods_in_time(series, candidates)
    say("Learning the dynamics")
    learners = _learners(
        engine, posed.until(split) if forecasting else posed, log.cycles, candidates, warped, network, rng
    )
    say("Calibrating")
    members = _members(learners)
    plain = {int(real.scored.columns[0]) for real in candidates.reals} - {
        int(each.columns[0]) for each in warped
    }
    shapes = {
        j: shape for j, shape in shapes_of(series.z, schema.model_kinds, candidates).items() if j not in plain
    }
    holes = engine.map(lambda member: Smoother(engine, member, posed).settled().holes(), members)
    (means, variances), truth = np.swapaxes(holes, 0, 1), np.where(hidden, series.z, np.nan)
    weights, lengths = _weights(truth, means), np.maximum(run_lengths(np.isnan(posed.z)), 1)
    trials = [
        (weights, HeldOut(truth, *pooled(weights[:, None], means, variances), np.log(lengths), lengths**-0.5))
    ]
    usual = np.where(np.isin(range(truth.shape[1]), list(shapes)), USUAL_DISTANCE, np.inf)
    trials += [_tried(engine, members, series, split, usual, rng)] if forecasting else []

    def finished(learner: DynamicsLearner) -> DynamicsLearner:
        sweeps = FINISHING_SWEEPS if learner.model.blocks[0].network else RETURN_SWEEPS
        return learner.moved_to(series).advance(sweeps)

    def calibrated(weights: Floats, held: HeldOut) -> Predictor:
        numbers = held._replace(truth=np.where(schema.is_indicator, np.nan, held.truth))
        return Predictor.of(
            schema,
            SeriesEnsemble(members, weights, usual),
            Calibration.of(numbers, np.log(LENGTHS), True, shapes, rng),
        )

    members = _members(engine.map(finished, learners))
    gaps, errors = calibrated(*trials[0]).judged(trials[0][1])
    return SeriesFit(gaps, calibrated(*trials[1]) if forecasting else None, log.ordered, errors)


def fit_for_gaps(
    engine: Engine,
    log: TrainingSeries,
    n_factors: int | None,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> SeriesFit:
    """With a first network of its own, and no forecasts."""
    candidates = Candidates.of(log.sample.z, log.schema.model_kinds)
    likelihoods = tuple(dict.fromkeys([*candidates.settled, *candidates.counts[:1], *candidates.plain()]))
    return fit(
        engine,
        log,
        lambda z: short_fit(engine, z, likelihoods, log.schema.U, n_factors, rng),
        False,
        rng,
        say,
    )


def _weights(truth: Floats, means: Floats) -> Floats:
    """(members, D), for `means` of shape (members, ..., D). `truth` is NaN where nothing is asked.

    Neighbours' errors are alike, so a column's own cells tell less than their number suggests.
    """
    asked = ~np.isnan(truth)
    errors, columns = (means - truth)[:, asked], np.nonzero(asked)[-1]
    return (stacking.by_column(errors, columns, truth.shape[-1]) + stacking.overall(errors)[:, None]) / 2


def _learners(
    engine: Engine,
    series: Series,
    cycles: Cycles,
    candidates: Candidates,
    warped: tuple[Likelihood, ...],
    network: FirstNetwork,
    rng: np.random.Generator,
) -> list[DynamicsLearner]:
    """Of the cells as they are, of their columns' hidden values, and of the factors."""
    starts: list[tuple[tuple[Likelihood, ...], Inverter | None]] = [(candidates.plain(), None)]
    if warped:
        starts.append((warped, None))
    if inverter := network(series.z):
        starts.append((inverter.net.without_strays().likelihoods, inverter))

    def learned(k: int) -> list[DynamicsLearner]:
        linear = DynamicsLearner(engine, series, cycles, *starts[k], streams[k], U=candidates.U).advance(
            SWEEPS
        )
        bent = _bent(linear) if k == 0 or linear.model.inverter else None
        return [linear, bent] if bent else [linear]

    streams = rng.spawn(len(starts))
    return [learner for part in engine.map(learned, range(len(starts))) for learner in part]


def _bent(linear: DynamicsLearner) -> DynamicsLearner | None:
    """With the second network, if that ends at a lower cost than the linear dynamics, which learn on too."""
    if not (rival := linear.with_network()):
        return None
    size, leads = len(linear.smoother.series.rows) * linear.model.blocks[0].size, [-np.inf]
    for _ in range(MOST_ROUNDS):
        leads.append(linear.advance(NETWORK_SWEEPS // 2).cost() - rival.advance(NETWORK_SWEEPS).cost())
        if leads[-1] - leads[-2] < ROUND_GAIN * size:
            break
    return rival if leads[-1] > 0 else None


def _members(learners: list[DynamicsLearner]) -> tuple[DynamicModel, ...]:
    """The first learner gives two. In the second of them, a column is moved by its own past alone."""
    first = learners[0]
    series, periods = first.smoother.series, first.model.cycles.periods
    remembers = series.z.shape[1] <= MOST_REMEMBERING and series.ages.max() >= FEWEST_REMEMBERED
    basis = memory_basis(periods[0] if len(periods) else None) if remembers else None
    members = [
        each.model
        if each.model.inverter or each.model.blocks[0].network
        else each.remembering(LinearRegression(LEAD, basis, random_walks=True))
        for each in learners
    ]
    members.insert(1, first.remembering(LinearRegression(LEAD, basis, crossed=False, random_walks=True)))
    return tuple(members)


def _tried(
    engine: Engine,
    members: Sequence[DynamicModel],
    series: Series,
    split: int,
    usual: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, HeldOut]:
    """Weighs the members by their forecasts of the rows from `split` on, which they have not seen.

    Those rows may be calmer or wilder than most, so the widths also come from forecasts of earlier ones.
    """
    parts = np.split(series.rows, [np.searchsorted(series.rows, split - 1)])
    origins = np.concatenate([np.sort(rng.permutation(part)[:ORIGINS]) for part in parts])
    steps, streams = np.arange(1, 1 + LENGTHS[-1]), rng.spawn(len(members))
    rows = np.minimum(origins[:, None] + steps, len(series) - 1)
    unbroken = series.ages[rows] == series.ages[origins, None] + steps
    truth = np.where(unbroken[:, :, None], series.z[rows], np.nan)
    D = truth.shape[-1] - members[0].U
    future, truth[..., D:] = truth[..., D:].copy(), np.nan

    def forecast(k: int, own: np.ndarray) -> Floats:
        return np.array(
            simulated(
                engine,
                members[k],
                series,
                origins[own],
                len(steps),
                TRIAL_PAIRS,
                streams[k],
                future[own],
                rough=True,
            )
        )

    late, found = origins >= split - 1, np.zeros((len(members), 2, *truth.shape))
    found[:, :, late] = engine.map(lambda k: forecast(k, late), range(len(members)))
    means = found[:, 0, late]
    errors, weights = (
        np.nansum((means - truth[late]) ** 2, axis=(1, 2, 3)),
        np.zeros((len(members), truth.shape[-1])),
    )
    allowed = (errors < CLEARLY**2 * errors[:2].min()) | (np.arange(len(members)) < 2)
    weights[allowed] = _weights(truth[late], means[allowed])
    for k in np.flatnonzero(weights.any(1)).tolist():
        found[k][:, ~late] = forecast(k, ~late)
    mean, variance = pooled(
        weights[:, None, None], found[:, 0], found[:, 1] * recent_volatility(members[0], series, origins)
    )
    variance *= farness(mean, usual)
    remoteness = np.broadcast_to(np.log(steps)[:, None], truth.shape)
    worth = (
        min(len(series.rows) / len(origins), len(steps)) / len(steps) ** 1.5
    )  # forecasts overlap, and err alike
    cells = np.reshape([truth, mean, variance, remoteness], (4, -1, truth.shape[-1]))
    return weights, HeldOut(*cells)._replace(worth=worth)
