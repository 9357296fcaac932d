"""What is learned from a series: its weights, its cycles, their phase, and whether its order matters."""

from dataclasses import replace

import numpy as np
import pytest
from logs import as_series, wandering
from numpy.testing import assert_allclose

from nlfa.dynamics import holdout, preparing
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.learning import DynamicsLearner
from nlfa.dynamics.phases import aligned
from nlfa.dynamics.series import LEAD, run_lengths
from nlfa.model.engine import Engine


def learner(z, cycles=None):
    return DynamicsLearner(
        Engine(), as_series(z), cycles or Cycles.none(), (), None, np.random.default_rng(0)
    )


def test_the_weights_are_recovered_through_holes_and_learning_lowers_the_cost():
    rng, weights, z = np.random.default_rng(0), np.array([[0.8, 0.3], [-0.3, 0.6]]), np.zeros((2000, 2))
    for t in range(1, len(z)):
        z[t] = z[t - 1] @ weights + rng.normal(0, 0.5, 2)
    found = learner(np.where(rng.random(z.shape) < 0.25, np.nan, z))
    early = found.advance(1).cost()
    block = found.advance(15).model.blocks[0]
    assert_allclose(block.weights, [weights, 0 * weights, 0 * weights], atol=0.08)
    assert_allclose(block.covariance, 0.25 * np.eye(2), atol=0.03)
    assert found.cost() < early


def test_the_second_network_is_not_grown_for_linear_dynamics():
    assert learner(wandering(np.random.default_rng(0), 600, 2)).advance(2).with_network() is None


@pytest.mark.parametrize("periods", [[24], [7.3], [24, 168]])
def test_cycles_are_found_through_holes(periods):
    rng, t = np.random.default_rng(0), np.arange(1500)[:, None]
    z = sum(np.sin(2 * np.pi * t / period + np.arange(3)) for period in periods) + 0.5 * wandering(
        rng, 1500, 3, 0.5
    )
    z[rng.random(z.shape) < 0.1] = np.nan
    assert_allclose(sorted(Cycles.of(as_series(z)).periods), periods, rtol=0.002)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_clean_cycle_is_found_too(noise):
    z = np.random.default_rng(0).normal(np.sin(np.arange(200) * np.pi / 3), noise)[:, None]
    assert Cycles.of(as_series(z)).periods.tolist() == [6]


@pytest.mark.parametrize("persistence", [0, 0.9, 0.999])
def test_wandering_is_no_cycle(persistence):
    found = [
        Cycles.of(as_series(wandering(np.random.default_rng(k), 600, 3, persistence))) for k in range(10)
    ]
    assert not any(len(cycles.periods) for cycles in found)


def test_rows_without_stamps_find_their_phase():
    z = np.sin(np.arange(400) * np.pi / 10)[:, None] + np.random.default_rng(0).normal(0, 0.3, (400, 2))
    model, later = learner(z, Cycles.of(as_series(z))).advance(3).model, as_series(z[107:300])
    assert aligned(model, later)[0][LEAD] % 20 == 7
    assert_allclose(aligned(model, replace(later, times=later.times + 7))[0], later.times + 7)


def test_order_matters_only_before_shuffling():
    z = wandering(rng := np.random.default_rng(0), 500, 20, 0.4)
    assert preparing.order_matters(as_series(z))
    assert not preparing.order_matters(as_series(rng.permutation(z)))


def test_a_long_series_is_sampled_in_contiguous_spans():
    series = preparing.learnable(as_series(np.arange(50_000.0)[:, None]))
    assert len(series.rows) == preparing.MOST_ROWS and len(series.stretches) == preparing.SPANS
    assert_allclose(series.z[series.rows, 0], series.times[series.rows])
    assert series.z[-1, 0] == 49_999


def test_held_out_cells_copy_the_series_own_gaps():
    z = np.ones((2000, 3))
    z[300:340, :2] = z[900:940, :2] = np.nan
    series = as_series(z)
    hidden = holdout.hidden_cells(series, np.arange(3), np.random.default_rng(0))
    assert not (hidden & np.isnan(series.z)).any() and 0.05 < hidden.mean() < 0.25
    assert run_lengths(hidden[:, :1] & hidden[:, 1:2]).max() >= 40 > run_lengths(hidden[:, 2:]).max()
