"""Learns an `Ensemble`: fits its members without some cells, pools them on those, then puts the cells back.

No one model suits all columns. Those without factors can follow each column's own course, and those with
factors can follow columns that are curved functions of each other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nlfa.dynamics import holdout
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.ensemble import Ensemble
from nlfa.dynamics.learning import Learner
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.pooling import LENGTHS, Pool, best_weights
from nlfa.dynamics.regression import LinearRegression, memory_basis
from nlfa.dynamics.series import LEAD, Series, run_lengths
from nlfa.dynamics.simulation import simulated, unrest
from nlfa.dynamics.smoother import Smoother
from nlfa.inference.rows import Inverter
from nlfa.learning.kinds import Candidates, ColumnKind, count_known
from nlfa.learning.marginals import FAR_FROM_GAUSSIAN
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats

SWEEPS, RETURN_SWEEPS = 6, 2  # without the held-out cells, and with them
NETWORK_SWEEPS, MOST_ROUNDS = 8, 5  # the second network gets rounds of sweeps while it gains on its rival
FINISHING_SWEEPS = 40  # for a second network that has won; its forecasts keep improving long after that
ROUND_GAIN = 0.01  # nats for each row and variable
MOST_REMEMBERING, FEWEST_REMEMBERED = 100, 50  # columns that can afford a long memory; rows that need one
OPTIMISM = 1.06  # weights and widths are chosen on the same few gaps, so new errors are a little larger
PAST_SHARE = 0.8  # of the rows; forecasts are tried on the rest
ORIGINS, TRIAL_PAIRS = 100, 16  # of forecasts in each of those two parts, and of each one's paths
# Warps and networks go far astray once a series leaves its training range. So a member that has either takes
# part in forecasts only if its error is below this share of that of the better plain member.
CLEARLY = 0.9


@dataclass(frozen=True)
class Task:
    series: Series
    kinds: Sequence[ColumnKind]
    cycles: Cycles
    forecasting: bool
    factors: Callable[[Floats], Inverter | None]  # gives the first network, from the cells that it may see


def fit(
    engine: Engine, task: Task, rng: np.random.Generator, say: Callable[[str], None]
) -> tuple[Ensemble, Floats]:
    """Also returns the (2, T, D) means and standard deviations of the held-out cells, among NaN."""
    series = task.series
    hidden = holdout.hidden_cells(series, np.array([kind.owner for kind in task.kinds]), rng)
    hidden[:, len(task.kinds) - count_known(task.kinds) :] = False
    posed = series.without(hidden)
    split = series.rows[int(PAST_SHARE * len(series.rows))]
    say("Learning the dynamics")
    learners = _learners(engine, task, posed.until(split) if task.forecasting else posed, rng)

    say("Calibrating")
    members = _members(learners)
    holes = engine.map(lambda member: Smoother(engine, member, posed).settled().holes(), members)
    (means, variances), lengths = np.swapaxes(holes, 0, 1), run_lengths(np.isnan(posed.z))
    truth = np.where(hidden, series.z, np.nan)
    gaps = Pool.of(best_weights(truth, means), truth, means, variances, lengths)
    gaps = replace(gaps, by_column=OPTIMISM * gaps.by_column)
    fills = gaps.pooled(means[gaps.counted], variances[gaps.counted], lengths)
    forecasts = _tried(engine, members, series, split, rng) if task.forecasting else None

    def finished(learner: Learner) -> Learner:
        sweeps = FINISHING_SWEEPS if learner.model.blocks[0].network else RETURN_SWEEPS
        return learner.moved_to(series).advance(sweeps)

    members = _members(engine.map(finished, learners))
    return Ensemble(members, gaps, forecasts), np.where(hidden, fills, np.nan)


def _learners(engine: Engine, task: Task, series: Series, rng: np.random.Generator) -> list[Learner]:
    """Of the cells as they are, of their columns' hidden values, and of the factors."""
    candidates = Candidates.of(task.series.z, task.kinds)
    censored = tuple(real.straight for real in candidates.reals if real.scored.censored.any())
    starts: list[tuple[tuple[Likelihood, ...], Inverter | None]] = [(censored, None)]
    if shaped := candidates.warped(FAR_FROM_GAUSSIAN / 4):
        starts.append((shaped, None))
    if inverter := task.factors(series.z):
        starts.append((inverter.net.without_strays().likelihoods, inverter))

    def learned(k: int) -> list[Learner]:
        linear = Learner(engine, series, task.cycles, *starts[k], streams[k], U=candidates.U).advance(SWEEPS)
        bent = _bent(linear) if k == 0 or linear.model.inverter else None
        return [linear, bent] if bent else [linear]

    streams = rng.spawn(len(starts))
    return [learner for part in engine.map(learned, range(len(starts))) for learner in part]


def _bent(linear: Learner) -> Learner | None:
    """With the second network, if that ends at a lower cost than the linear dynamics, which learn on too."""
    if not (rival := linear.with_network()):
        return None
    size, leads = len(linear.smoother.series.rows) * linear.model.blocks[0].size, [-np.inf]
    for _ in range(MOST_ROUNDS):
        leads.append(linear.advance(NETWORK_SWEEPS // 2).cost() - rival.advance(NETWORK_SWEEPS).cost())
        if leads[-1] - leads[-2] < ROUND_GAIN * size:
            break
    return rival if leads[-1] > 0 else None


def _members(learners: list[Learner]) -> tuple[DynamicModel, ...]:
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
    engine: Engine, members: Sequence[DynamicModel], series: Series, split: int, rng: np.random.Generator
) -> Pool:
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

    def forecast(k: int) -> tuple[Floats, Floats]:
        return simulated(engine, members[k], series, origins, len(steps), TRIAL_PAIRS, streams[k], future)

    means, variances = np.swapaxes(engine.map(forecast, range(len(members))), 0, 1)
    unseen = np.where(origins[:, None, None] >= split - 1, truth, np.nan)
    errors, weights = (
        np.nansum((means - unseen) ** 2, axis=(1, 2, 3)),
        np.zeros((len(members), truth.shape[-1])),
    )
    allowed = (errors < CLEARLY**2 * errors[:2].min()) | (np.arange(len(members)) < 2)
    weights[allowed] = best_weights(unseen, means[allowed])
    return Pool.of(weights, truth, means, variances * unrest(members[0], series, origins), steps[:, None])
