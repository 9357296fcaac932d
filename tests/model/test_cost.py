"""The cost against the oracle and against Monte Carlo, and the changes that must not harm it."""

from dataclasses import replace

import monte_carlo
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from states import KINDS, PHASES, State, random_state

from nlfa.learning import structure
from nlfa.learning.structure import VariationalState
from nlfa.model import cost, packed
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.rows import Latents


def shares_of(state):
    return oracle.responsibilities(oracle.Model.of(state.net), *state.rows[1:])


def predictions(point):
    return np.array(Engine().predict(point.net, point.latents, variance=True))


def point_of(state):
    return VariationalState.at_rest(state.net, state.latents)


def test_the_cost_is_that_of_the_updated_posterior(state):
    after, value = state.updated()
    assert_allclose(value, oracle.cost(after.net, *state.rows, state.latents.weights, shares_of(state)))


def test_the_cost_matches_monte_carlo(state):
    state = state.learned(5)
    after, value = state.updated()
    mean, error = monte_carlo.sampled_cost(after.net, *state.rows, state.latents.weights, shares_of(state))
    approximation = 0.05 * state.data.n if state.net.Q else 0  # the linear model's cost is exact
    assert error < 0.03 * state.data.n
    assert abs(value - mean) < 4 * error + approximation


@pytest.mark.parametrize("holes", [0.0, 0.5, 0.9])
def test_cells_moments_match_monte_carlo(holes):
    state = random_state(**PHASES["phase 3"], holes=holes)
    Engine().invert(state.net, state.data, state.latents, 100, 1e-6)
    model, q = oracle.Model.of(state.net), monte_carlo.Draws(20000)
    A, B, s = q.gaussians(model.A, model.VA), q.gaussians(model.B, model.VB), q.gaussians(*state.rows[1:])
    cells, (mean, variance) = monte_carlo.cells(A, B, s), predictions(state)
    assert_allclose((mean - cells.mean(0)) / cells.std(0), 0, atol=0.1)
    assert_allclose(np.sqrt(variance), cells.std(0), rtol=0.1)


@pytest.mark.parametrize(("std", "error"), [(0.1, 1e-6), (0.5, 0.003), (1, 0.03), (2, 0.1), (3, 0.15)])
def test_a_units_moments_are_as_accurate_as_documented(std, error):
    net = random_state(H=1, Q=1, K=0, D=1).net
    A = np.array([[0.0], [1.0]])
    net = net.changed(A=A, AA=packed.outer(A), B=A.T, B_precision=1e30 * np.array([[1.0], [0.0], [1.0]]))
    centres, grid = np.linspace(-4, 4, 33)[:, None] * std, np.linspace(-8, 8, 4001)
    mean, variance = Engine().predict(net, Latents.at(centres, np.array([[std]])), variance=True)
    f, density = np.arcsinh(centres + std * grid), np.exp(-0.5 * grid**2)
    exact = np.average(f, 1, density, keepdims=True)
    spread = np.average((f - exact) ** 2, 1, density, keepdims=True)
    assert_allclose((mean - exact) / np.sqrt(spread), 0, atol=error)
    assert_allclose(variance, spread, rtol=error)


def test_closed_form_updates_never_raise_the_cost(state):
    state = state.updated()[0]  # the random state's centres are not its units' means
    costs = [oracle.cost(state.net, *state.rows, state.latents.weights)]
    for _ in range(30):
        state, value = state.updated()
        costs.append(value)
    assert (np.diff(costs) < 1e-8).all()
    assert costs[-1] < costs[0]


def test_small_steps_of_the_rows_lower_every_rows_cost(state):
    moved = replace(state, latents=state.step(0.05, 0.05)[0])
    assert (oracle.row_costs(state.net, *moved.rows) <= oracle.row_costs(state.net, *state.rows)).all()


def test_the_solved_first_layer_is_a_minimum(state):
    solved, rng = state.updated()[0].net, np.random.default_rng(0)
    net = state.net.changed(A=solved.A, AA=solved.AA, centres=solved.centres)

    def value(shift, stretch):
        A = net.A + shift
        changed = net.changed(A=A, AA=stretch * net.A_covariance + packed.outer(A))
        return oracle.cost(changed, *state.rows, state.latents.weights)

    shift, least = 1e-4 * rng.normal(size=net.A.shape), value(0, 1)
    assert min(value(shift, 1), value(-shift, 1), value(0, 1.001), value(0, 0.999)) > least


@pytest.mark.parametrize("kind", [*PHASES, "phase 1, mixture", "phase 3, mixture"])
def test_a_change_of_coordinates_keeps_the_predictions(kind):
    before = point_of(random_state(**KINDS[kind]))
    back = np.eye(1 + before.net.n_factors)
    back[1:] += np.random.default_rng(0).normal(size=back[1:].shape)
    after = structure.turned(before, back)
    assert_allclose(predictions(after), predictions(before), atol=1e-9)


@pytest.mark.parametrize("kind", PHASES)
def test_whitening_whitens_and_keeps_the_predictions(kind):
    state = random_state(**KINDS[kind]).learned(3).updated()[0]
    point, n = structure.whitened(point_of(state), state.sums().latents(1)), 1 + state.net.n_factors
    white = State(point.net, state.data, point.latents)
    assert_allclose(white.sums().latents(1)[:n, :n], np.eye(n), atol=1e-9)
    assert_allclose(predictions(white), predictions(state), atol=1e-9)
    after, value = white.updated()  # the rows' entropies must have followed
    assert_allclose(value, oracle.cost(after.net, *white.rows))


@pytest.mark.parametrize(("kind", "keep"), [("phase 1", [0, 2]), ("phase 2", [1, 2, 4]), ("phase 3", [0, 2])])
def test_dropping_latents_keeps_the_marginal_of_the_others(kind, keep):
    state, keep = random_state(**KINDS[kind]), np.array(keep)
    state = replace(state, net=state.net.changed(B_precision=1e12 * state.net.B_precision))
    point, (_, m, S) = structure.with_latents(point_of(state), keep), state.rows
    smaller = State(point.net, state.data, point.latents)
    assert_allclose(smaller.rows[1], m[:, keep])
    assert_allclose(smaller.rows[2], S[:, keep][:, :, keep])
    after, value = smaller.updated()
    assert_allclose(value, oracle.cost(after.net, *smaller.rows))

    mask = np.isin(np.arange(m.shape[1]), keep)  # the same as holding the dropped ones at zero
    expected = oracle.predictions(oracle.Model.of(state.net), m * mask, S * np.outer(mask, mask))
    assert_allclose(predictions(point), expected, atol=1e-9)


def test_a_dead_factor_is_dropped_unless_it_is_asked_for():
    state = random_state(**PHASES["phase 3"])
    means = state.latents.means * [1, 1e-3, 1]
    point = VariationalState.at_rest(state.net, Latents.at(means, state.latents.spreads))
    assert_array_equal(structure.without_dead_latents(point, 1).latents.means, means[:, [0, 2]])
    assert structure.without_dead_latents(point, 3).net.Q == 3


def test_pruning_drops_only_the_units_that_the_data_never_used():
    state = random_state(H=3, Q=2, K=0, N=400, D=12)
    rng, factors = np.random.default_rng(0), state.latents.means
    data = Cells(rng.normal(state.net.outputs(factors), 0.1))
    net = state.net.changed(B_precision=1e3 * state.net.B_precision)  # else spare units average out its doubt
    state = State(net, data, Latents.at(factors, 0.01 * np.eye(2)))
    wider = structure.with_more_units(point_of(state.updated()[0]), rng.normal(size=(4, 3)))
    state = replace(state, net=wider.net)
    for _ in range(100):
        state, before = state.updated()
    point = structure.without_spare_units(point_of(state), 1)
    assert_array_equal(point.net.B, state.net.B[:3])
    assert_allclose(predictions(point)[0], predictions(state)[0], atol=0.1)
    assert replace(state, net=point.net).updated()[1] < before


def test_a_units_worth_is_the_rise_in_cost_without_it():
    state = random_state(H=4, Q=2, K=0, N=100).learned(30).updated()[0]
    whole = oracle.cost(state.net, *state.rows)
    for unit, worth in enumerate(cost.unit_worth(state.net)):
        less = replace(state, net=state.net.with_units(np.delete(np.arange(4), unit)))
        solved = less.updated()[0].net
        net = less.net.changed(A=solved.A, AA=solved.AA)
        # The worth takes the priors' scales as known, which leaves out about one nat.
        assert 0 < worth - (oracle.cost(net, *state.rows) - whole) < 1.5
