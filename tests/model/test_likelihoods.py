"""Each likelihood by a second route: finite differences, sums over its values, and Monte Carlo."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_ndtr

from nlfa.learning.marginals import marginal
from nlfa.model import packed
from nlfa.model.likelihoods import Category, Count, Ordinal, Outputs, Real, Regression, warp
from nlfa.model.likelihoods.intervals import interval_sites

ONE, NO_LIMITS = np.array([0]), np.empty((0, 3))
KNOTS, VALUES = np.array([-1.0, -0.2, 0.5, 3.0]), np.array([-1.5, 0.0, 0.4, 2.0])
PILES = np.array([[-1.1, -np.inf, -1.0], [0.1, -0.2, 0.5]])
COUNT = Count(np.arange(3), np.zeros(3), np.ones(3), np.array([-1.0, 1, 3]), np.array([1.0, 0.7, 0.5]), 0.0)
LIKELIHOODS = {
    "warped": Real(ONE, KNOTS, VALUES),
    "piled": Real(ONE, KNOTS, VALUES, PILES, np.zeros(2, bool)),
    "strays": Real(ONE, KNOTS, VALUES, strays=0.05),
    "ordinal": Ordinal.of(0, np.repeat([-1.0, 0, 1, 3], [5, 20, 10, 3]), 1.0, 0.0),
    "yes/no": Ordinal.of(0, np.repeat([0.0, 1], [5, 20]), 1.0, 0.0),
    "category": Category.of(np.arange(3), np.repeat(np.eye(3), [9, 5, 2], axis=0), np.ones(3)),
    "count": COUNT,
    "sized count": replace(COUNT, size_std=0.5),
}


def beliefs(likelihood, rows, seed=0):
    rng, shape = np.random.default_rng(seed), (rows, len(likelihood.columns))
    return Outputs(rng.normal(0, 0.7, shape), rng.uniform(0.02, 0.2, shape), rng.uniform(0.1, 0.4, shape))


def drawn(likelihood, outputs, seed=1):
    rng = np.random.default_rng(seed)
    y = rng.normal(outputs.mean, np.sqrt(outputs.variance + outputs.noise))
    return likelihood.recorded(np.full(y.shape, np.nan), y, rng)


def row_costs(likelihood, x, outputs):
    costs = likelihood.sites(likelihood.prepared(x), outputs).cost
    return np.where(np.isnan(likelihood.hidden(x)), 0, costs).sum(1)


def certain(likelihood, rows, mean=0.3, noise=0.3):
    shape = rows, len(likelihood.columns)
    return Outputs(np.full(shape, mean), np.zeros(shape), np.full(shape, noise))


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_site_has_the_derivatives_of_the_cost(name):
    likelihood = LIKELIHOODS[name]
    outputs = beliefs(likelihood, 200)
    x, along = drawn(likelihood, outputs), np.random.default_rng(2).normal(size=outputs.mean.shape)
    sites, seen = likelihood.sites(likelihood.prepared(x), outputs), ~np.isnan(likelihood.hidden(x))
    expected = {
        "mean": sites.weight * (outputs.mean - sites.target) / outputs.noise,
        "variance": sites.weight / (2 * outputs.noise),
        "noise": (sites.weight - sites.square / outputs.noise) / (2 * outputs.noise),
    }
    for field, derivative in expected.items():
        moved = [outputs._replace(**{field: getattr(outputs, field) + e * along}) for e in (1e-5, -1e-5)]
        slope = (row_costs(likelihood, x, moved[0]) - row_costs(likelihood, x, moved[1])) / 2e-5
        assert_allclose((seen * derivative * along).sum(1), slope, rtol=2e-3, atol=5e-3, err_msg=field)


@pytest.mark.parametrize("name", ["warped", "piled", "strays"])
def test_a_real_columns_density_and_piles_add_up_to_one(name):
    likelihood = LIKELIHOODS[name]
    grid = np.sinh(np.linspace(-12, 12, 400_001))
    density = np.exp(-row_costs(likelihood, grid[:, None], certain(likelihood, len(grid))))
    for _, low, high in likelihood.piles:
        density[(low < grid) & (grid <= high)] = 0
    piles = np.exp(
        -row_costs(likelihood, likelihood.piles[:, :1], certain(likelihood, len(likelihood.piles)))
    )
    assert_allclose(np.trapezoid(density, grid) + piles.sum(), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "values"), [("ordinal", [[-1], [0], [1], [3]]), ("yes/no", [[0], [1]]), ("category", np.eye(3))]
)
def test_levels_are_drawn_as_often_as_their_probabilities_say(name, values):
    likelihood, values = LIKELIHOODS[name], np.array(values, float)
    chances = np.exp(-row_costs(likelihood, values, certain(likelihood, len(values))))
    draws = drawn(likelihood, certain(likelihood, 100_000))
    assert_allclose(chances.sum(), 1, atol=1e-9)
    assert_allclose([(draws == value).all(1).mean() for value in values], chances, atol=5e-3)


@pytest.mark.parametrize("centre", [-2.0, 1.0, 5.0])
def test_a_counts_cost_is_a_close_bound_on_the_poisson_lognormal(centre):
    likelihood = Count(ONE, np.zeros(1), np.ones(1), np.array([centre]), np.ones(1), 0.0)
    x, y = np.arange(0.0, 10 * np.exp(centre) + 5)[:, None], np.linspace(-5, 5, 4001)
    exact = np.trapezoid(stats.poisson.pmf(x, np.exp(centre + y)) * stats.norm.pdf(y, 0.3, np.sqrt(0.3)), y)
    gap = row_costs(likelihood, x, certain(likelihood, len(x))) + np.log(exact)
    assert gap.min() > -1e-6
    assert gap.max() < 0.01


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_moments_are_those_of_the_draws(name):
    likelihood = LIKELIHOODS[name]
    outputs = Outputs(*(np.repeat(part, 200_000, 0) for part in beliefs(likelihood, 1)))
    draws, blank = drawn(likelihood, outputs), np.full((1, len(likelihood.columns)), np.nan)
    mean, variance = likelihood.moments(blank, beliefs(likelihood, 1))
    assert_allclose((mean[0] - draws.mean(0)) / (draws.std(0) + 1e-9), 0, atol=0.01)
    assert_allclose(np.sqrt(variance[0]), draws.std(0), rtol=0.02)


def test_an_interval_far_in_a_tail_keeps_its_precision():
    cuts = np.linspace(-8, 200, 64)[:, None]
    outputs = Outputs(np.zeros(cuts.shape), np.zeros(cuts.shape), np.ones(cuts.shape))
    above, below = (
        interval_sites(cuts, cuts + np.inf, outputs)[0],
        interval_sites(cuts - np.inf, -cuts, outputs)[0],
    )
    assert_allclose(above.cost, -log_ndtr(-cuts), rtol=1e-9, atol=1e-9)
    assert_allclose(below.cost, above.cost, rtol=1e-9, atol=1e-12)


def learned(likelihood, x, hidden, steps=12):
    """Alternates least squares on a known hidden layer with the likelihood's own step."""
    hidden = np.column_stack([np.ones(len(x)), hidden])
    target, weight, noise = likelihood.hidden(x), np.ones(x.shape), 0.5
    for _ in range(steps):
        covariance = np.linalg.inv(hidden.T @ (weight * hidden))
        mean = hidden @ covariance @ hidden.T @ (weight * target)
        outputs = Outputs(mean, np.full(x.shape, 1e-4), np.full(x.shape, noise))
        regression = Regression(outputs, hidden, noise * packed.pack(covariance)[:, None])
        likelihood = likelihood.learned(x, regression)
        target, weight, square, _ = likelihood.sites(likelihood.prepared(x), outputs)
        noise = square.sum() / weight.sum()
    return likelihood


def test_a_warp_undoes_the_true_distortion_and_not_the_shape_of_the_cause():
    rng = np.random.default_rng(0)
    cause = rng.uniform(-1.5, 1.5, 2000)
    y = cause + 0.2 * rng.normal(size=2000)
    x = stats.zscore(np.exp(y))[:, None]
    start = marginal(0, x[:, 0], 1.0, NO_LIMITS).scored
    assert np.corrcoef(start.hidden(x)[:, 0], y)[0, 1] < 0.99
    assert np.corrcoef(learned(start, x, cause).hidden(x)[:, 0], y)[0, 1] > 0.999


def test_a_knot_that_no_cell_reaches_stays_near_the_others():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=1000)
    x = stats.zscore(np.exp(cause + 0.2 * rng.normal(size=1000)))[:, None]
    start = marginal(0, x[:, 0], 1.0, NO_LIMITS).scored
    shown = x[:, 0] < start.knots[-2]
    assert np.diff(learned(start, x[shown], cause[shown]).values).max() < 2


def test_a_warp_that_does_not_pay_becomes_straight():
    rng = np.random.default_rng(0)
    cause = rng.choice([-1.0, 1.0], 1000)
    x = stats.zscore(cause + 0.3 * rng.normal(size=1000))[:, None]
    start = marginal(0, x[:, 0], 1.0, NO_LIMITS).scored
    assert start.own_cost > 0
    assert learned(start, x, cause).own_cost == 0


def test_cuts_are_learned_up_to_their_scale():
    rng, cuts = np.random.default_rng(0), np.array([-1.2, -0.8, 0.1, 1.3])
    cause = rng.choice([-1.0, 0.0, 1.0], 5000, p=[0.45, 0.1, 0.45])
    x = np.digitize(cause + 0.4 * rng.normal(size=5000), cuts)[:, None] * 1.0
    found = learned(Ordinal.of(0, x[:, 0], 1.0, 0.0), x, cause, 30).values
    assert_allclose(stats.zscore(found), stats.zscore(cuts), atol=0.04)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(2, 400), st.sampled_from([0, 1, 3, 12]), st.floats(0.1, 3))
def test_any_column_gets_a_rising_warp_with_an_inverse(seed, rows, digits, skew):
    rng = np.random.default_rng(seed)
    x = np.clip(
        np.exp(skew * rng.normal(size=rows)).round(digits), *np.sort(rng.choice([0, 1, 2, 1e9], 2, False))
    )
    x[:2] = 0.0, 1.0
    x = stats.zscore(x)
    found = marginal(0, x, 1.0, NO_LIMITS)
    for real in (found.scored, found.straight):
        assert_array_equal(np.diff([real.knots, real.values]) > 0, True)
        assert np.isfinite(row_costs(real, x[:, None], certain(real, rows))).all()
        back = warp.interpolated(warp.interpolated(x, real.knots, real.values), real.values, real.knots)
        assert_allclose(back, x, atol=1e-6)
