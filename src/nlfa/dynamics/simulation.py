"""Runs a model forward from the end of some stretches, along many drawn paths."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nlfa.dynamics.guesses import hidden_values
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.series import LEAD, Series, interpolated, lagged
from nlfa.dynamics.smoother import Smoother
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices

RECENT = 64  # rows that are smoothed to find the present state; older ones matter only to the long memory
ROUGHLY_RECENT = 12
VOLATILITY_SPAN, VOLATILITY_PULL = (
    30,
    5,
)  # rows over which it fades, and rows' worth of belief that it is usual
USUAL_DISTANCE = 1.0  # standard deviations, of a skewed column; see `farness`
FARTHEST = 1e6  # keeps growth that goes on for very many steps finite


def simulated(
    engine: Engine,
    model: DynamicModel,
    series: Series,
    origins: Indices,
    steps: int,
    pairs: int,
    rng: np.random.Generator,
    future: Floats | None = None,
    rough: bool = False,
) -> tuple[Floats, Floats]:
    """The mean and variance of the records after each of the rows `origins`, as (origins, steps, D).

    No row after an origin is looked at. Paths come in opposite `pairs`, so a linear model's mean is exact.
    `future` holds the covariates, as (origins, steps, U). In its holes they follow their own dynamics.
    A `rough` forecast takes its present state from fewer rows, and without the long memory.
    """
    smoothed = replace(model, remembering=None) if rough else model
    smoother = Smoother(
        engine, smoothed, series.before(origins, ROUGHLY_RECENT if rough else RECENT)
    ).settled()
    states, following = smoother.states(smoother.path), smoother.series.ends + 1
    deviations = np.array([lagged(smoother.state_deviation(rng), following, LEAD) for _ in range(pairs)])
    past = lagged(states, following, LEAD) + np.concatenate([deviations, -deviations])

    length = len(model.best_blocks[0].memory)
    changes = np.array([_changes(smoother, series, origin, k, length) for k, origin in enumerate(origins)])
    future = np.full((len(origins), steps, 0), np.nan) if future is None else future
    means, variances = np.empty((2, len(origins), steps, series.z.shape[1]))
    for step, y in enumerate(_paths(model, past, changes, series.times[origins], future, rng)):
        rows = y.reshape(-1, y.shape[-1])
        records = model.recorded(np.full(rows.shape, np.nan), rows, rng).reshape(y.shape)
        means[:, step], variances[:, step] = records.mean(0), records.var(0)
    return means, variances


def sampled(model: DynamicModel, known: Floats, rng: np.random.Generator) -> Floats:
    """A new series that begins at the clock's origin, with a row for each row of the covariates `known`."""
    start = model.start.mean + np.linalg.cholesky(model.start.covariance) @ rng.normal(
        size=len(model.start.mean)
    )
    past = np.tile(start.reshape(LEAD, -1), (2, 1, 1, 1))
    paths = _paths(replace(model, remembering=None), past, np.empty(0), np.array([-1.0]), known[None], rng)
    y = np.reshape([pair[0, 0] for pair in paths], (len(known), past.shape[-1] - model.Q))
    return model.recorded(np.full(y.shape, np.nan), y, rng)


def _paths(
    model: DynamicModel,
    past: Floats,
    changes: Floats,
    times: Floats,
    future: Floats,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """Step by step, the (paths, origins, D) hidden values after the (paths, origins, LEAD, K) states."""
    blocks, memory = model.best_blocks, model.best_blocks[0].memory
    roots = [np.linalg.cholesky(block.covariance).T for block in blocks]
    own = np.empty((0, *past[:, :, 0].shape))  # each path's changes since the origin, the latest first
    for step in range(future.shape[1]):
        waves, luck = (
            model.cycles.waves(times + 1 + step),
            rng.normal(size=past[: len(past) // 2, :, 0].shape),
        )
        state = np.concatenate([luck, -luck])
        for block, part, root in zip(blocks, model.parts, roots, strict=True):
            state[..., part] = block.predicted(past[..., part], waves) + state[..., part] @ root
        if len(memory):
            known = changes[:, : max(len(memory) - step, 0)]
            state += np.einsum("olk,lk->ok", known, memory[step:]) + np.einsum(
                "lpok,lk->pok", own, memory[: len(own)]
            )
        state = _steered(state, blocks[-1].covariance, model.Q, future[:, step])
        if len(memory):
            own = np.concatenate([(state - past[:, :, 0])[None], own[: len(memory) - 1]])
        past = np.concatenate([np.clip(state, -FARTHEST, FARTHEST)[:, :, None], past[:, :, :-1]], axis=2)
        state = past[:, :, 0]
        yield state[..., model.Q :] + model.outputs(state, state[..., state.shape[-1] - model.U :])


def _steered(states: Floats, covariance: Floats, Q: int, known: Floats) -> Floats:
    """Drawn states (paths, origins, K), conditioned on the (origins, U) covariates that are given.

    By Matheron's rule, with the innovations' covariance S:  n += (u - n_u) S_uu^-1 S_un
    """
    if not known.size:
        return states
    own, given = slice(-known.shape[1], None), ~np.isnan(known)
    among = np.where(given[:, :, None] & given[:, None], covariance[own, own], np.eye(known.shape[1]))
    misses = np.nan_to_num(known - states[..., own])
    states[..., Q:] += np.einsum(
        "pou,ouk->pok", misses, np.linalg.solve(among, given[:, :, None] * covariance[own])
    )
    return states


def farness(means: Floats, usual: Floats) -> Floats:
    """The factor on the variance of (origins, steps, D) forecasts that start or end beyond `usual`.

    A skewed column's errors grow with its value, and few training rows lay so far from their mean.
    """
    return np.maximum(np.maximum(np.abs(means), np.abs(means[:, :1])) / usual, 1) ** 2


def recent_volatility(model: DynamicModel, series: Series, origins: Indices) -> Floats:
    """(origins, 1, D): each column's recent innovations against its usual ones, as a ratio of variances.

    The model has no factors. Sizes are averaged and not squares, so that one spike does not decide.
    """
    past, block = series.before(origins, 5 * VOLATILITY_SPAN), model.blocks[0]
    y, exact = hidden_values(past.z, model.likelihoods)
    sizes, result = np.zeros(y.shape), []
    sizes[past.rows] = np.abs(block.innovations(past, interpolated(y), model.cycles.waves(past.times)))
    counted = lagged(exact, np.arange(len(y)) + 1, 2).all(1) & (past.ages[:, None] >= 2 * LEAD)
    for stretch in past.stretches:
        weights = (
            counted[stretch] * np.exp(np.arange(stretch.start - stretch.stop, 0) / VOLATILITY_SPAN)[:, None]
        )
        recent = (weights * sizes[stretch]).sum(0) / np.sqrt(block.covariance.diagonal() * 2 / np.pi)
        result.append((recent + VOLATILITY_PULL) / (weights.sum(0) + VOLATILITY_PULL))
    return np.array(result)[:, None] ** 2


def _changes(smoother: Smoother, series: Series, origin: int, stretch: int, length: int) -> Floats:
    """(length, D): the changes of y up to an origin, the latest first. Old holes get straight lines."""
    result = np.zeros((length, series.z.shape[1]))
    if length:
        first = origin - min(series.ages[origin] - LEAD, length)
        y = hidden_values(series.z[first : origin + 1], smoother.model.likelihoods)[0]
        recent = smoother.path[smoother.series.stretches[stretch]][LEAD:][-len(y) :]
        y[-len(recent) :] = recent
        result[: len(y) - 1] = np.diff(interpolated(y), axis=0)[::-1]
    return result
