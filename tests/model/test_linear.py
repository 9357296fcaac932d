"""Equation (2) against exact factor analysis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.decomposition import FactorAnalysis
from states import KINDS, State, random_state

import nlfa
from nlfa.model import packed
from nlfa.model.engine import Engine
from nlfa.model.hyperpriors import LogStdPosterior


def exact_posterior(row, loadings, mean, noise):
    """The factors' mean and covariance, and the log density of the observed cells."""
    seen = ~np.isnan(row)
    W, apart = loadings[:, seen], (row - mean)[seen]
    covariance = W.T @ W + np.diag(noise[seen] ** 2)
    gain = W @ np.linalg.inv(covariance)
    density = stats.multivariate_normal(cov=covariance).logpdf(apart) if seen.any() else 0.0
    return gain @ apart, np.eye(len(W)) - gain @ W.T, density


@pytest.mark.parametrize("holes", [0.0, 0.4, 0.9])
@pytest.mark.parametrize("K", [0, 1, 4])
def test_with_known_weights_inference_is_exact(K, holes):
    state = random_state(H=K, Q=0, K=K, holes=holes)
    net = state.net
    noise = LogStdPosterior(net.noise.mean, np.zeros(net.D), net.noise.hyperprior)
    net = net.changed(AA=packed.outer(net.A), noise=noise, floor=np.zeros(net.D))
    exact = [exact_posterior(row, net.A[1:], net.A[0], np.exp(noise.mean)) for row in state.data.values]
    means, covariances, densities = map(np.array, zip(*exact, strict=True))

    state = State(net, state.data, state.latents)
    stepped = State(net, state.data, state.step(1.0, 1.0)[0])
    assert_allclose(-Engine().invert(net, state.data, state.latents, 2, 0.0), densities, atol=1e-9)
    for found in (stepped, state):  # one full step is enough, in learning and in inference
        assert_allclose(found.rows[1], means, atol=1e-9)
        assert_allclose(found.rows[2], covariances, atol=1e-9)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith(("phase 1", "no factors"))])
def test_no_sweep_raises_the_cost(kind):
    state, costs = random_state(**KINDS[kind], N=60).learned(1), []
    for _ in range(40):
        costs.append(state.updated()[1])
        state = state.learned(1)
    assert (np.diff(costs) < 1e-6).all()


@pytest.fixture(scope="module")
def fits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3)) @ rng.normal(size=(3, 10)) + rng.normal(size=(1500, 10)) * np.linspace(
        0.3, 1, 10
    )
    X = X * np.geomspace(0.1, 10, 10) + np.arange(10)
    model = nlfa.NonlinearFactorAnalysis(random_state=0).fit(X)
    return X, model, FactorAnalysis(3, tol=1e-6, svd_method="lapack").fit(X)


def test_linear_data_get_the_linear_model(fits):
    _, model, _ = fits
    assert (model.n_components_, model.n_hidden_, model.cost_) == (3, 0, model.linear_cost_)


def test_the_fit_is_that_of_scikit_learn(fits):
    X, _, peer = fits
    model = nlfa.NonlinearFactorAnalysis(3, tol=1e-6, random_state=0).fit(X)  # both at their optimum
    units = np.outer(X.std(0), X.std(0))
    covariance = model.components_.T @ model.components_ + np.diag(model.noise_std_**2)
    assert_allclose(covariance / units, peer.get_covariance() / units, atol=0.01)
    assert_allclose(model.noise_std_, np.sqrt(peer.noise_variance_), rtol=0.03)
    assert peer.score(X) - 0.05 < model.score(X) < peer.score(X)
    assert -peer.score(X) < model.cost_ < -peer.score(X) + 0.2
    denoised = peer.transform(X) @ peer.components_ + peer.mean_
    assert np.std((model.inverse_transform(model.transform(X)) - denoised) / X.std(0)) < 0.01


def test_the_public_attributes_give_the_public_answers(fits):
    X, model, _ = fits
    rows = np.where(np.random.default_rng(1).random((30, 10)) < 0.3, np.nan, X[:30])
    exact = [exact_posterior(row, model.components_, model.mean_, model.noise_std_) for row in rows]
    means, covariances, densities = map(np.array, zip(*exact, strict=True))
    posterior, (filled, std) = model.posterior(rows, covariance=True), model.impute(rows, return_std=True)
    assert_allclose(posterior.mean, means, atol=0.03)
    assert_allclose(posterior.cov, covariances, atol=0.01)
    assert_allclose(model.score_samples(rows), densities, atol=0.1)

    W, holes = model.components_, np.isnan(rows)
    assert_allclose(((filled - means @ W - model.mean_) / X.std(0))[holes], 0, atol=0.02)
    assert_allclose(std[holes], np.sqrt((covariances @ W * W).sum(1) + model.noise_std_**2)[holes], rtol=0.02)
