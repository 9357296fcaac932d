"""The monitor's closed forms, each by a second route."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import problems
from nlfa.inference.interface import Rows
from nlfa.inference.rows import Inverter
from nlfa.inference.surprise import Detector
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search.driver import Options, search
from nlfa.model.engine import Engine
from nlfa.monitoring import tail

ENGINE = Engine()


@pytest.fixture(scope="module")
def found():
    z = problems.standardised(problems.mixture(1, 300, 2, 10, 6, gaussian=True)[0])
    return z, search(FitSettings(ENGINE, 1e-4, 200), z, Options(2), np.random.default_rng(0))


@pytest.mark.parametrize("full", [False, True])
def test_the_verdict_is_gaussian_conditioning(found, full):
    z, runs = found
    inverter, rng = Inverter.of(runs.linear.point), np.random.default_rng(0)
    noise = np.cov(rng.normal(size=(6, 12))) if full else rng.uniform(0.1, 1, 6)
    mean, weights = inverter.net.A[0], inverter.net.A[1:]
    C = weights.T @ weights + (noise if full else np.diag(noise))
    detector, rows = Detector(inverter, noise), np.vstack([z[:3], problems.hide(z[:9], 0, 0.3)[0]])
    verdict, ((distances, *_), volumes) = detector.judge(ENGINE, Rows(rows)), detector.measure(ENGINE, rows)
    np.testing.assert_allclose(verdict.distances, distances)
    for i, row in enumerate(rows):
        seen = ~np.isnan(row)
        density = stats.multivariate_normal(mean[seen], C[np.ix_(seen, seen)]).logpdf(row[seen])
        assert -2 * density == pytest.approx(distances[i] + volumes[i] + seen.sum() * np.log(2 * np.pi))
        for j in range(6):
            rest = seen & (np.arange(6) != j)
            slopes = np.linalg.solve(C[np.ix_(rest, rest)], C[rest, j])
            assert verdict.expected[i, j] == pytest.approx(mean[j] + slopes @ (row - mean)[rest])
            if seen[j] or not full:
                assert verdict.variances[i, j] == pytest.approx(C[j, j] - slopes @ C[rest, j])


def test_the_tangent_matches_finite_differences(found):
    z, runs = found
    inverter = Inverter.of(runs.best.point)
    net, factors = inverter.net, inverter.infer(ENGINE, z[:5])[0].means
    assert net.Q == 2
    slopes = [(net.outputs(factors + step) - net.outputs(factors - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    tangent = Detector(inverter, np.ones(6))._tangent(ENGINE, Rows(z[:5]))
    np.testing.assert_allclose(tangent.slopes, np.stack(slopes, axis=1), atol=1e-6)


def test_correlated_noise_brings_a_linear_model_close_to_the_sample_covariance(found):
    z, runs = found
    inverter = Inverter.of(runs.linear.point)
    shared, noise = (
        inverter.net.A[1:].T @ inverter.net.A[1:],
        Detector.of(ENGINE, inverter, z, np.zeros(6)).noise,
    )
    before, after = (
        np.abs(shared + part - np.cov(z.T, ddof=0)).max() for part in (np.diag(noise.diagonal()), noise)
    )
    assert after < before / 2 and np.linalg.eigvalsh(noise).min() > 0


def test_the_tail_is_a_multivariate_t():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 30, 20_000)
    found = tail.Tail.of(2.5 * counts * rng.f(counts, 7), counts)
    assert (found.scale, found.dof) == pytest.approx((2.5, 7), rel=0.05)
    row, n = np.array([1.0, -2, 0.5]), np.array([3])
    density = stats.multivariate_t(shape=found.scale * np.eye(3), df=found.dof).logpdf(row)
    assert found.cost(row @ row, n) == pytest.approx(-density)
    assert found.scores(np.array([40.0]), n) == pytest.approx(
        stats.f.logsf(40 / found.scale / 3, 3, found.dof)
    )


@pytest.mark.parametrize(("dof", "cells"), [(1, 1), (50, 12), (1e5, 3), (1e5, 2000)])
def test_scores_stay_finite_and_ordered_far_out(dof, cells):
    distances = cells * np.logspace(0, 12, 5000)
    scores = tail.Tail(1.0, dof, np.ones(1), np.ones(1)).scores(distances, np.full(5000, cells))
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


@pytest.mark.parametrize(("rows", "rate"), [(99, 0.05), (19, 0.01)])
def test_the_limit_gives_the_rate_on_average(rows, rate):
    samples = np.log(np.random.default_rng(0).random((2000, rows)))
    assert np.mean([np.exp(tail.limit(sample, rate)) for sample in samples]) == pytest.approx(rate, rel=0.07)
