"""The smoother, the filter and the forecasts, against a textbook Kalman smoother and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from logs import as_series, wandering
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal, norm

from nlfa.dynamics.autoregression import Transition
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.kalman import KalmanFilter
from nlfa.dynamics.learning import DynamicsLearner
from nlfa.dynamics.preparing import short_fit
from nlfa.dynamics.regression import LinearRegression, memory_basis
from nlfa.dynamics.series import LEAD, Series
from nlfa.dynamics.simulation import simulated
from nlfa.dynamics.smoother import Smoother
from nlfa.inference.rows import Inverter
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search.starts import first_linear
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Ordinal

ENGINE, CYCLES = Engine(), Cycles(np.array([8.0]), np.array([1 / 8]))
RNG = np.random.default_rng(0)
Z = wandering(RNG, 300, 2) @ RNG.normal(size=(2, 4)) + 0.3 * RNG.normal(size=(300, 4))
Z += np.sin(np.arange(300) * np.pi / 4)[:, None]
HOLEY = np.where(RNG.random((40, 4)) < 0.2, np.nan, Z[:40])
HOLEY[10:15], HOLEY[20:30, 1], HOLEY[30:37] = np.nan, np.nan, Z[30:37]


def learner(inverter):
    return DynamicsLearner(ENGINE, as_series(Z), CYCLES, (), inverter, np.random.default_rng(1)).advance(3)


@pytest.fixture(scope="module", params=["no factors", "linear factors"])
def model(request):
    linear = first_linear(FitSettings(ENGINE, 1e-4, 100), Cells(Z), 2, 0.0)
    return learner(Inverter.of(linear.point) if request.param == "linear factors" else None).model


@pytest.fixture(scope="module")
def bent():
    """With both networks."""
    rng = np.random.default_rng(2)
    model = learner(short_fit(ENGINE, np.tanh(Z), (), 0, 2, rng)).model
    B, A = rng.normal(size=(LEAD * model.Q, 5)), 0.05 * rng.normal(size=(5, model.Q))
    first = replace(model.blocks[0], network=Transition(B, rng.normal(size=5), A))
    return replace(model, blocks=(first, model.blocks[1]))


def kalman(model, z):
    """By Rauch, Tung and Striebel: the moments of (s, y), and the filter's distances and cost."""
    Q, K = model.Q, model.Q + z.shape[1]
    F, reading, bias = np.eye(LEAD * K, k=-K), np.eye(K, LEAD * K), np.zeros(K)
    for lag in range(LEAD):
        weights = [b.weights[lag] if lag < b.lags else 0 * b.weights[0] for b in model.blocks]
        F[:K, lag * K : (lag + 1) * K] = block_diag(*weights).T
    noise = block_diag(*(b.covariance for b in model.blocks), np.zeros(((LEAD - 1) * K,) * 2))
    if Q:
        reading[Q:, :Q], bias[Q:] = model.inverter.net.A[1:].T, model.inverter.net.A[0]
    drives = model.cycles.waves(np.arange(len(z), dtype=float)) @ np.hstack([b.cycles for b in model.blocks])
    m, P, steps, distances, cost = model.start.mean, model.start.covariance, [], [], 0.0
    for row, drive in zip(z, drives, strict=True):
        ahead, spread, seen = F @ m + np.pad(drive, (0, len(m) - K)), F @ P @ F.T + noise, ~np.isnan(row)
        H = reading[Q:][seen]
        error, S = (row - bias[Q:])[seen] - H @ ahead, H @ spread @ H.T
        gain = spread @ H.T @ np.linalg.inv(S)
        m, P = ahead + gain @ error, spread - gain @ S @ gain.T
        steps.append((ahead, spread, m, P))
        distances.append(error @ np.linalg.inv(S) @ error)
        cost -= multivariate_normal(cov=S).logpdf(error) if seen.any() else 0
    smoothed = [(m, P)]
    for (_, _, m, P), (ahead, spread, _, _) in zip(steps[-2::-1], steps[:0:-1], strict=True):
        gain = P @ F.T @ np.linalg.pinv(spread, 1e-11, hermitian=True)
        smoothed.append(
            (m + gain @ (smoothed[-1][0] - ahead), P + gain @ (smoothed[-1][1] - spread) @ gain.T)
        )
    means, covariances = map(np.array, zip(*smoothed[::-1], strict=True))
    return means @ reading.T + bias, reading @ covariances @ reading.T, np.array(distances), cost


def test_a_linear_model_gets_the_kalman_smoothers_moments_and_evidence(model):
    smoother, (means, covariances, _, cost) = (
        Smoother(ENGINE, model, as_series(HOLEY)).settled(),
        kalman(model, HOLEY),
    )
    assert_allclose(smoother.path[LEAD:], means, atol=1e-6)
    assert_allclose(smoother.precision.variances()[LEAD:], covariances.diagonal(0, 1, 2), atol=1e-6)
    Q = model.Q
    assert_allclose(smoother.precision.leading_covariances(Q)[LEAD:], covariances[:, :Q, :Q], atol=1e-6)
    assert smoother.cost() == pytest.approx(cost, abs=1e-6)


def test_draws_have_the_smoothers_moments_and_hang_together(model):
    smoother, rng = Smoother(ENGINE, model, as_series(HOLEY)).settled(), np.random.default_rng(0)
    draws, (mean, variance) = np.array([smoother.draw(rng) for _ in range(2000)]), smoother.holes()
    holes = np.isnan(smoother.series.z)
    assert_allclose(((draws.mean(0) - mean) / np.sqrt(variance))[holes], 0, atol=0.1)
    assert_allclose(draws.var(0)[holes], variance[holes], rtol=0.15)
    assert np.corrcoef(draws[:, LEAD + 11 : LEAD + 13].sum(2).T)[0, 1] > 0.15


def test_the_filter_gives_the_kalman_filters_errors_and_leaves_each_cell_out(model):
    kalman_filter, (_, _, distances, cost) = KalmanFilter(model), kalman(model, HOLEY)
    errors = kalman_filter.run(
        ENGINE, HOLEY, np.arange(40.0), kalman_filter.first_belief(), np.zeros(HOLEY.shape)
    )[0]
    assert_allclose(errors.distances, distances, atol=1e-8)
    constant = np.count_nonzero(~np.isnan(HOLEY)) * np.log(2 * np.pi)
    assert (errors.distances.sum() + errors.volumes.sum() + constant) / 2 == pytest.approx(cost)
    for row in 22, 36:
        without = HOLEY[: row + 1].copy()
        without[row, 2] = np.nan
        means, covariances = kalman(model, without)[:2]
        assert errors.expected[row, 2] == pytest.approx(means[-1, model.Q + 2])
        assert errors.variances[row, 2] == pytest.approx(covariances[-1, model.Q + 2, model.Q + 2])


def test_a_forecast_is_the_smoother_of_blank_rows(model):
    series, Q = as_series(HOLEY), model.Q
    mean, variance = simulated(ENGINE, model, series, series.ends, 6, 3000, np.random.default_rng(0))
    means, covariances = kalman(model, np.vstack([HOLEY, np.full((6, 4), np.nan)]))[:2]
    assert_allclose(mean[0], means[40:, Q:], atol=1e-6)
    assert_allclose(variance[0], covariances[40:].diagonal(0, 1, 2)[:, Q:], rtol=0.1)


def test_stretches_know_nothing_of_each_other(model):
    times, steps = np.tile(np.arange(40.0), 2), np.tile(np.arange(40) > 0, 2).astype(int)
    both = Smoother(ENGINE, model, Series.of(np.vstack([-HOLEY, HOLEY]), times, steps)[0]).settled()
    assert_allclose(both.path[-40:], kalman(model, HOLEY)[0], atol=1e-6)


def test_the_long_memory_fills_a_gap_at_the_end_as_it_forecasts():
    model = learner(None).remembering(LinearRegression(LEAD, memory_basis(8)))
    series, longer = as_series(Z[:60]), as_series(np.vstack([Z[:60], np.full((6, 4), np.nan)]))
    forecast = simulated(ENGINE, model, series, series.ends, 6, 1, np.random.default_rng(0))[0][0]
    plain = simulated(ENGINE, replace(model, remembering=None), series, series.ends, 6, 1, RNG)[0][0]
    error = np.abs(Smoother(ENGINE, model, longer).settled().path[-6:] - forecast).max()
    assert error < 0.01 and error < 0.2 * np.abs(plain - forecast).max()


def test_with_both_networks_the_gradient_and_curvature_match_finite_differences(bent):
    smoother = Smoother(ENGINE, bent, as_series(np.tanh(HOLEY))).settled()
    smoother._linearise()
    path, move = smoother.path, smoother.precision.draw(np.random.default_rng(0))
    away = path + 0.1 * move
    costs = [smoother._cost(away + size * move, bent.blocks)[0] for size in (-1e-6, 1e-6)]
    assert (costs[1] - costs[0]) / 2e-6 == pytest.approx(
        (smoother._cost(away, bent.blocks)[1] * move).sum(), 1e-5
    )

    def residuals(path):
        states = smoother.states(path)
        blocks = zip(bent.blocks, bent.parts, strict=True)
        white = [
            b.innovations(smoother.series, states[:, part], smoother.waves) @ b.whitener for b, part in blocks
        ]
        return np.concatenate([*map(np.ravel, white), states[LEAD - 1 :: -1].ravel() @ bent.start.whitener])

    # A draw is L^-T e, so under the precision L L' its square is that of e.
    square = (np.random.default_rng(0).normal(size=smoother.precision.free.sum()) ** 2).sum()
    slopes = (residuals(path + 1e-6 * move) - residuals(path - 1e-6 * move)) / 2e-6
    assert slopes @ slopes == pytest.approx(square, 1e-5)


def test_a_single_yes_or_no_gets_the_truncated_gaussian_and_its_probability():
    plain, z = learner(None).model, HOLEY.copy()
    z[:, 0] = np.nan
    means, covariances, _, cost = kalman(plain, z)
    answer = Ordinal.of(0, np.array([-1.0, 1.0]), 1.0, 0.0)  # yes if y is above 0
    z[12, 0], mean, std = 1.0, means[12, 0], np.sqrt(covariances[12, 0, 0])
    smoother = Smoother(ENGINE, replace(plain, likelihoods=(answer,)), as_series(z)).settled()
    chance = norm.cdf(mean / std)
    assert smoother.path[LEAD + 12, 0] == pytest.approx(mean + std * norm.pdf(mean / std) / chance, abs=0.02)
    assert smoother.cost() == pytest.approx(cost - np.log(chance), abs=0.01)
