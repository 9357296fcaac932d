"""Each formula reaches its number by a second route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.signal import lfilter

from nlfa.psychometrics import errors, parallel, rotations
from nlfa.table.counting import usual_counts

PATTERN = np.eye(3).repeat(4, axis=0) * np.linspace(0.45, 0.85, 12)[:, None]
CORRELATION = np.array([[1, 0.5, 0.2], [0.5, 1, -0.3], [0.2, -0.3, 1]])
UNROTATED = PATTERN @ np.linalg.cholesky(CORRELATION)


def aligned(reference, loadings):
    _, order, congruences = rotations.matched(reference, loadings)
    return loadings[:, order] * np.sign(congruences)


@pytest.mark.parametrize(("rotation", "tolerance"), [("oblimin", 1e-4), ("promax", 0.02)])
def test_a_simple_structure_is_recovered(rotation, tolerance):
    turn = rotations.oblique(UNROTATED, rotation)
    assert_allclose(aligned(PATTERN, UNROTATED @ turn), PATTERN, atol=tolerance)
    assert_allclose(np.diag(np.linalg.inv(turn.T @ turn)), 1)


def test_oblimin_reaches_the_minimum_that_a_general_optimiser_finds():
    loadings = UNROTATED + np.random.default_rng(0).normal(0, 0.15, UNROTATED.shape)

    def pattern(free):
        axes = free.reshape(3, 3)
        return loadings @ np.linalg.inv(axes / np.linalg.norm(axes, axis=1, keepdims=True))

    def criterion(free):
        return np.triu(pattern(free).T ** 2 @ pattern(free) ** 2, 1).sum()

    expected = pattern(minimize(criterion, np.eye(3).ravel(), tol=1e-10).x)
    assert_allclose(aligned(expected, loadings @ rotations.oblimin(loadings)), expected, atol=1e-4)


def maximum_likelihood(correlations, loadings):
    """By EM, from these loadings."""
    noise = 1 - (loadings**2).sum(1)
    for _ in range(150):
        weights = np.linalg.solve(loadings @ loadings.T + np.diag(noise), loadings)
        moments = np.eye(3) - weights.T @ loadings + weights.T @ correlations @ weights
        loadings = correlations @ weights @ np.linalg.inv(moments)
        noise = 1 - (loadings * (correlations @ weights)).sum(1)
    return loadings


@pytest.mark.parametrize("most_coupled", [1000, 0])
def test_standard_errors_are_the_spread_of_maximum_likelihood(monkeypatch, most_coupled):
    monkeypatch.setattr(errors, "MOST_COUPLED", most_coupled)
    rng, rule = np.random.default_rng(0), errors.rotation_rule(UNROTATED, "oblimin")
    root = np.linalg.cholesky(UNROTATED @ UNROTATED.T * (1 - np.eye(12)) + np.eye(12))
    fits = [
        maximum_likelihood(np.corrcoef(root @ rng.normal(size=(12, 1000))), UNROTATED) for _ in range(300)
    ]
    spread = np.std([aligned(PATTERN, each) for each in rule(np.array(fits))], axis=0)
    claimed = errors.standard_errors(
        errors.Sampling(UNROTATED, np.ones(12), np.ones(12), 1000), rule, PATTERN
    )
    assert_allclose(claimed, spread, rtol=0.2)
    assert claimed.mean() == pytest.approx(spread.mean(), rel=0.04)


def test_memory_in_time_counts_as_bartlett_says():
    noise = np.random.default_rng(0).normal(size=(40_000, 2))
    assert errors.rows_per_independent_row([noise]) == pytest.approx(1, abs=0.01)
    series = np.split(lfilter([1], [1, -0.8], noise, axis=0), 4)
    assert errors.rows_per_independent_row(series) == pytest.approx((1 + 0.8**2) / (1 - 0.8**2), rel=0.08)


@pytest.mark.parametrize("shape", [(50, 4), (20, 600)])
def test_eigenvalues_are_those_of_the_correlations(shape):
    z = np.random.default_rng(0).normal(3, 2, shape)
    found = parallel.eigenvalues(z, 5)
    assert_allclose(found[:4], np.linalg.eigvalsh(np.corrcoef(z.T))[:-5:-1])
    assert np.isnan(found[4]) == (shape[1] == 4)


def test_a_categorys_own_levels_make_no_factor():
    rng = np.random.default_rng(0)
    z = np.hstack([np.eye(3)[rng.integers(3, size=500)], rng.normal(size=(500, 4))])
    chance = parallel.chance_eigenvalues(z, np.array([0, 0, 0, 1, 2, 3, 4]), 1, rng)
    assert 1.5 < parallel.eigenvalues(z, 1)[0] < chance[0] < 1.7


def test_many_counts_thin_out_away_from_the_models_own():
    assert usual_counts(0, 9) == [1, 2, 3] and usual_counts(3, 4) == [1, 2, 3, 4]
    assert usual_counts(33, 64) == [1, 6, 11, 16, 21, 26, 31, 32, 33, 34, 35, 36]


@pytest.mark.parametrize("degrees", [0, 14, 30, 45])
def test_varimax_finds_two_clean_factors_of_equal_size(degrees):
    clean, angle = np.repeat(0.8 * np.eye(2), 4, axis=0), np.radians(degrees)
    mixed = clean @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    assert np.sort(np.abs(mixed @ rotations.varimax(mixed))) == pytest.approx(np.sort(clean), abs=1e-6)
