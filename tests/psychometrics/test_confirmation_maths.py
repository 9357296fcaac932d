"""The moments, structures and tests of a confirmatory model, each against a second route."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from states import random_state

from nlfa.model import packed
from nlfa.model.priors import CorrelatedNormal
from nlfa.psychometrics import indices, patterns
from nlfa.psychometrics.discrepancy import Discrepancy
from nlfa.psychometrics.influence import influences
from nlfa.psychometrics.moments import Moments, coefficients, rating_steps, series
from nlfa.psychometrics.probit import Probit
from nlfa.psychometrics.structures import (
    CENTRE,
    SPREAD,
    Parameter,
    Structure,
    generic_point,
    pattern_parameters,
    vectors,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = st.integers(0, 10**6)
TWO = np.kron(np.eye(2), np.ones(3)) > 0


def responses(rng, n):
    return 0.75 * rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], n).repeat(3, 1) + rng.normal(
        0, 0.66, (n, 6)
    )


def moments_of(y, rated=False, known=None, weights=None, members=None):
    n = len(y)
    return Moments.of(
        y, np.broadcast_to(rated, y.shape[1]), np.empty((n, 0)) if known is None else known,
        np.ones(n) if weights is None else weights, np.zeros(n, int) if members is None else members,
    )  # fmt: skip


def solved(moments, *more):
    start = Structure.of(0.5 * TWO.T, np.eye(2), moments.means, moments.stds**2)
    return Discrepancy(moments).least(start, [*pattern_parameters(TWO, np.ones(2, bool)), *more])


@settings(max_examples=20)
@given(SEEDS, st.booleans())
def test_weights_within_a_pattern_are_those_given_that_the_others_are_zero(seed, shared):
    rng = np.random.default_rng(seed)
    roots, free = rng.normal(size=(1 if shared else 5, 4, 9)), rng.random((4, 5)) < 0.6
    grams, scales, pull = roots @ roots.mT, rng.uniform(1, 2, 5), rng.normal(size=(4, 5))
    gram, prior = np.ascontiguousarray(packed.pack(grams.T)), packed.pack(np.eye(4) + 0.2)
    found, whole = (
        packed.gaussians_within(free, gram, scales, prior, pull),
        packed.gaussians(gram, scales, prior, pull),
    )
    for j, fixed in enumerate(~free.T):
        mean = whole.means[:, j]
        C = packed.unpack(whole.seconds[:, j]) - np.outer(mean, mean)
        gain = np.linalg.solve(C[fixed][:, fixed], C[fixed]).T
        mean, C = mean - gain @ mean[fixed], C - gain @ C[fixed]
        assert_allclose(found.means[:, j], mean, atol=1e-9)
        assert_allclose(packed.unpack(found.seconds[:, j]), C + np.outer(mean, mean), atol=1e-9)
        assert_allclose(found.log_volumes[j], np.linalg.slogdet(C[~fixed][:, ~fixed])[1] / 2, atol=1e-9)
        assert_allclose(
            found.traces[j], np.trace((C + np.outer(mean, mean)) @ grams[j * (not shared)]), atol=1e-9
        )


def test_a_pattern_without_zeros_has_the_free_models_cost():
    state = random_state(H=3, Q=0, K=3, holes=0.2)
    full = replace(state, net=state.net.changed(pattern=np.ones((3, 6), bool)))
    assert_allclose(full.updated()[1], state.updated()[1])


def test_sweeps_under_a_pattern_lower_the_cost_and_keep_the_zeros():
    state = random_state(H=2, Q=0, K=2, N=200, holes=0.2)
    state = replace(
        state, net=state.net.changed(pattern=TWO, prior=CorrelatedNormal(np.eye(2), np.ones(2, bool)))
    )
    costs = [(state := state.learned(1)).updated()[1] for _ in range(12)]
    assert (np.diff(costs) < 0).all() and not state.net.output_weights[~TWO].any()


def test_the_correlated_prior_is_its_density_and_learns_only_the_free_correlations():
    prior = CorrelatedNormal(0.5 + 0.5 * np.eye(3), np.array([True, True, False]))
    s = prior.draw(3, 20_000, np.random.default_rng(0))
    outers = packed.outer(np.column_stack([np.ones(len(s)), s]).T)
    assert_allclose(prior.log_density(s), stats.multivariate_normal(cov=prior.covariance).logpdf(s))
    assert_allclose(prior.quadratics(3)[0] @ outers, -prior.log_density(s))
    learned = prior.updated(outers.sum(1)[None])[0].covariance
    assert_allclose(learned, [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]], atol=0.04)


@settings(max_examples=20)
@given(SEEDS)
def test_a_structures_derivatives_are_its_finite_differences(seed):
    rng = np.random.default_rng(seed)
    own = [each for g in (0, 1) for each in pattern_parameters(TWO, np.ones(2, bool), g)]
    own += [Parameter(CENTRE, 6, 0, (1,)), Parameter(SPREAD, 7, 7, (0, 1)), Parameter(SPREAD, 0, 4, (1,))]
    point = replace(generic_point(TWO, own), unscaled=rng.random(6) < 0.5)
    step = 1e-6 * rng.normal(size=len(own))
    change = vectors(*point.moved(own, step).implied()) - vectors(*point.moved(own, -step).implied())
    assert_allclose(np.tensordot(step, point.derivatives(own), 1), change / 2, atol=1e-12)


@settings(max_examples=20)
@given(SEEDS, st.floats(-0.9, 0.9))
def test_mehlers_series_is_the_covariance_of_two_ratings_scores(seed, rho):
    cuts = np.sort(np.random.default_rng(seed).uniform(-1.5, 1.5, (2, 3)))
    a, steps, x = coefficients(cuts), rating_steps(cuts), np.linspace(0, rho, 2001)
    c, d = cuts[0, :, None, None], cuts[1, :, None]
    densities = np.exp(-(c * c - 2 * x * c * d + d * d) / (2 - 2 * x * x)) / (2 * np.pi * np.sqrt(1 - x * x))
    value, slope = series(a[:, :1] * a[:, 1:], np.array([rho]))  # by Plackett's identity
    assert_allclose(value, steps[0] @ np.trapezoid(densities, x) @ steps[1], atol=3e-4)
    assert_allclose(slope, steps[0] @ densities[:, :, -1] @ steps[1], atol=0.01)


def test_the_probit_has_the_greatest_likelihood():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.eye(2)[np.arange(600) % 2], rng.normal(size=600)])
    levels, z = np.digitize(rng.normal(x @ [0, 0.5, 0.4], 1 + 0.4 * x[:, 1]), [-0.5, 0.3, 1]), x[:, 1:2]

    def cost(theta):
        chances = np.diff(
            stats.norm.cdf(Probit(*np.split(theta, [3, 6])).standardised(x, z)), prepend=0, append=1
        )
        return -np.log(chances[range(600), levels].clip(1e-12)).sum()

    found = np.concatenate(Probit.of(levels, np.ones(600), x, z))
    assert cost(found) < optimize.minimize(cost, [-0.5, 0.3, 1, 0, 0.5, 0.4, 0.3]).fun + 1e-3


def test_the_hidden_correlations_are_found_through_ratings_covariates_and_holes():
    rng = np.random.default_rng(0)
    y, known = responses(rng, 30_000), rng.random((30_000, 1)) < 0.4
    cells = y + known * [1, -1, 0.5, 1, 0, 1]
    cells[:, 0], cells[:, 1] = cells[:, 0] > 0.8, np.digitize(cells[:, 1], [-1, 0, 0.5])
    cells[:, 3] = np.exp(cells[:, 3])
    cells[rng.random(cells.shape) < 0.1] = np.nan
    found = moments_of(cells, [True, True, False, True, False, False], 1.0 * known)
    assert_allclose(found.correlations[0], np.corrcoef(y.T), atol=0.03)


def test_a_weight_is_so_many_repeats():
    rng = np.random.default_rng(0)
    y, times, rated = responses(rng, 200).round(), rng.integers(1, 4, 200), np.arange(6) < 3
    weighted, repeated = moments_of(y, rated, weights=1.0 * times), moments_of(y.repeat(times, 0), rated)
    assert_allclose(weighted.covariances, repeated.covariances, atol=1e-6)
    assert_allclose(weighted.rows, times.sum() ** 2 / (times**2).sum())


def test_the_influences_give_the_spread_of_the_moments_over_samples():
    rng, rated = np.random.default_rng(0), np.array([True, True, False])

    def sample(n):
        members = np.arange(n) % 2
        known = rng.normal(members, 1)[:, None]
        y = responses(rng, n)[:, :3] * (1 + 0.3 * members[:, None]) + 0.3 * known
        y[:, 0], y[:, 1] = np.digitize(y[:, 0], [-0.5, 0.3, 1]), y[:, 1] > 0.4
        return moments_of(np.where(rng.random(y.shape) < 0.15, np.nan, y), rated, known, members=members)

    found = np.array([vectors(each.means, each.covariances) for each in map(sample, [1000] * 150)])
    expected = np.linalg.norm(influences(sample(10_000)).draws, axis=0) * np.sqrt(10)
    assert_allclose(expected, found.std(0), rtol=0.2, atol=1e-9)
    assert expected.sum() == pytest.approx(found.std(0).sum(), rel=0.07)


def test_the_chi_square_of_numbers_is_the_likelihood_ratio():
    y = responses(np.random.default_rng(0), 300)

    def cost(theta):
        loadings = TWO.T * theta[:6, None]
        C = loadings @ [[1, theta[12]], [theta[12], 1]] @ loadings.T + np.diag(np.exp(theta[6:12]))
        return -2 * stats.multivariate_normal(y.mean(0), C).logpdf(y).sum()

    least = optimize.minimize(cost, [0.7] * 6 + [-1] * 6 + [0.3], bounds=[(-2, 2)] * 12 + [(-0.9, 0.9)]).fun
    saturated = -2 * stats.multivariate_normal(y.mean(0), np.cov(y.T, bias=True)).logpdf(y).sum()
    solution = solved(moments_of(y))
    assert (solution.df, solution.discrepancy.name) == (8, "ML")
    assert solution.chi_square == pytest.approx(least - saturated, abs=1e-3)


def test_the_correction_leaves_an_exact_chi_square_as_it_is():
    y = responses(np.random.default_rng(1), 2000)
    holed = y.copy()
    holed[0, 0] = np.nan
    exact, corrected = solved(moments_of(y)), solved(moments_of(holed))
    assert corrected.discrepancy.name == "MLMV" and corrected.chi_square == pytest.approx(
        exact.chi_square, abs=0.5
    )
    assert_allclose(*(indices.standardised_loadings(each)[1] for each in (exact, corrected)), rtol=0.06)


@pytest.mark.parametrize("rated", [False, True])
def test_a_modification_index_is_what_the_change_gains(rated):
    y = responses(np.random.default_rng(2), 3000)
    y[:, 2] += 0.15 * y[:, 3:].mean(1)
    moments = moments_of(np.digitize(y, [-1, 0, 1]) * 1.0 if rated else y, rated)
    solution = solved(moments)
    change, gain, expected = indices.modifications(solution)[0]
    freer = solved(moments, change)
    assert change.loading and change[1:3] == (2, 1)
    assert solution.against(freer) == (pytest.approx(gain, rel=0.12), 1)
    assert indices.standardised_loadings(freer)[0][2, 1] == pytest.approx(expected, rel=0.12)


def test_the_ends_of_rmseas_interval_leave_five_percent_on_each_side():
    y = responses(np.random.default_rng(3), 500)
    y[:, 0] += 0.4 * y[:, 4]
    solution = solved(moments_of(y))
    found = indices.fit_indices(solution, indices.independence(solution.discrepancy))
    shifts = np.array([found["rmsea_low"], found["rmsea_high"]]) ** 2 * 8 * 500
    assert_allclose(stats.ncx2.cdf(found["chi_square"], 8, shifts), [0.95, 0.05], atol=1e-6)
    independent = -500 * np.linalg.slogdet(np.corrcoef(y.T))[1]
    assert found["cfi"] == pytest.approx(1 - (found["chi_square"] - 8) / (independent - 15))


@settings(max_examples=25)
@given(st.lists(st.integers(2, 4), min_size=1, max_size=4), st.booleans())
def test_identification_follows_the_textbooks_rules(sizes, general):
    pattern = np.eye(len(sizes), dtype=bool).repeat(sizes, axis=1)
    if general and len(sizes) > 2:  # a specific factor correlates with none, and so needs three columns
        pattern, loose = np.vstack([pattern, pattern.any(0)]), [size < 3 for size in sizes] + [False]
    else:
        loose = [sizes == [2]] * len(sizes)
    assert patterns.unidentified_factors(pattern).tolist() == loose
