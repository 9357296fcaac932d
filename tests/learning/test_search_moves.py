"""Each move of the structure search, on a run that needs it and on one that does not."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ortho_group, spearmanr

from benchmarks import problems
from nlfa.learning import embeddings, phases
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search import moves, starts
from nlfa.learning.search.driver import Options, search
from nlfa.learning.search.settings import SETTINGS
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine

CONTEXT = FitSettings(Engine(), 1e-4, 2000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def linear_table(factors):
    draw = np.random.default_rng(1).normal
    return draw(size=(300, factors)) @ draw(size=(factors, 20)) + 0.3 * draw(size=(300, 20))


def curved_table(sources):
    return problems.mixture(1, 300, sources, 10, 12, gaussian=True)[0]


def linear_run(values, K):
    data = Cells(problems.standardised(values))
    return Optimiser(CONTEXT, data, phases.linear_start(data, K)).advance(SETTINGS.linear_sweeps)


def network(values, Q, units, rng):
    linear = linear_run(values, Q)
    start = phases.grown(linear.point, embeddings.principal_components(linear.data.values, Q), units, 1, rng)
    return moves.roughly_settled(linear.branch(start, SETTINGS.growth))


@pytest.mark.parametrize("first", [2, 6])
def test_a_linear_model_is_widened_to_its_table_and_no_further(first):
    assert moves.with_more_latents(linear_run(linear_table(6), first)).advance(200).net.K == 6


def test_a_cramped_network_gets_more_units(rng):
    cramped = network(curved_table(2), 2, 3, rng)
    roomy = moves.with_more_room(cramped, 2, rng)
    assert roomy.net.H > cramped.net.H
    assert roomy.net.Q == 2
    assert roomy.cost < cramped.cost - 0.5


def test_a_network_that_uses_all_its_factors_gets_more(rng):
    narrow = network(curved_table(4), 2, 24, rng)
    wide = moves.with_more_room(narrow, 4, rng)
    assert wide.net.Q == 4
    assert wide.cost < narrow.cost - 0.5


def test_factors_that_stand_in_for_bends_are_dropped(rng):
    wide = network(curved_table(2), 6, 6, rng)
    narrow = moves.with_fewer_factors(wide, rng)
    assert narrow.net.Q < wide.net.Q
    assert narrow.cost < wide.cost


def test_latents_that_stand_in_for_uneven_noise_are_dropped(rng):
    draw = rng.normal
    values = draw(size=(1500, 3)) @ draw(size=(3, 10)) + draw(size=(1500, 10)) * np.linspace(0.3, 1, 10)
    wide = moves.roughly_settled(linear_run(values, 6))
    assert wide.net.K > 3
    assert moves.with_fewer_factors(wide, rng).net.K == 3


@pytest.mark.parametrize(("columns", "factors"), [(4, 1), (6, 1), (12, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_no_latent_is_left_to_stand_in_for_one_columns_noise(columns, factors, seed):
    rng = np.random.default_rng([seed, columns, factors])
    sizes = rng.uniform(0.35, 0.9, columns)
    values = rng.normal(
        rng.normal(size=(2500, factors))[:, np.arange(columns) % factors] * sizes, np.sqrt(1 - sizes**2)
    )
    assert factors == search(CONTEXT, values, Options(linear=True), rng).best.net.K


def test_factors_that_are_needed_stay(rng):
    run = network(curved_table(2), 2, 24, rng)
    assert moves.with_fewer_factors(run, rng) is run


def test_a_hopeless_challenger_is_dropped_early():
    def raced(target):
        linear = linear_run(curved_table(3), 5)
        return moves.race_against(starts.principal_start(linear, 3, np.random.default_rng(0)), target)

    hopeless, leading = raced(-1e3), raced(np.inf)
    assert SETTINGS.growth.units < hopeless.sweeps <= SETTINGS.growth.units + SETTINGS.stretch
    assert leading.sweeps > hopeless.sweeps


def test_only_the_holes_are_filled():
    truth = problems.standardised(linear_table(2))
    holey, hidden = problems.hide(truth, 0)
    run = starts.first_linear(CONTEXT, Cells(holey), 2, 0.0)
    filled = starts.filled(run)
    assert np.array_equal(filled[~hidden], truth[~hidden])
    assert problems.rmse(truth, filled, hidden) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("rotated", [False, True])
def test_a_helix_is_unrolled_however_it_lies(rotated, rng):
    helix = problems.helix(7)
    values = helix @ ortho_group.rvs(3, random_state=7) if rotated else helix
    best = search(replace(CONTEXT, tol=3e-4), problems.standardised(values), Options(), rng).best
    assert best.net.n_factors == 1
    assert abs(spearmanr(best.point.latents.means[:, 0], helix[:, 2])[0]) > 0.99
    assert np.exp(best.net.noise.mean) * values.std(0) == pytest.approx(0.05, rel=0.2)
