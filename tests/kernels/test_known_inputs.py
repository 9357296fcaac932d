"""Known inputs, against the oracle without them, finite differences and an exact Gaussian posterior."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from states import PHASES, State, covariances, random_state

from nlfa.learning import structure
from nlfa.learning.structure import VariationalState
from nlfa.model import packed
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.rows import Latents

each_phase = pytest.mark.parametrize("phase", PHASES)


def with_known_input(phase, holes=0.0):
    """A random state, and the same with its first latent known and given direct weights of its own."""
    plain, rng = random_state(**PHASES[phase], holes=0.2), np.random.default_rng(1)
    net, (x, m, S) = plain.net.changed(U=1), plain.rows
    if plain.net.Q:
        A = np.insert(net.A, 1, rng.normal(size=net.D), axis=0)
        AA = packed.outer(A) + packed.pack(covariances(rng, net.D, len(A), 0.05).T)
        net = net.changed(
            A=A, AA=AA, centres=np.append(0, net.centres), A_scales=net.A_scales.extended([1.0])
        )
    else:
        net = net.changed(B=np.empty((0, 2)), B_precision=np.empty((3, 0)))
    known = np.where(rng.random((len(m), 1)) < holes, np.nan, m[:, :1])
    latents = Latents.at(m[:, 1:], np.linalg.cholesky(S[:, 1:, 1:]), known=known)
    return plain, State(net, Cells.of(net, np.hstack([x, known])), latents)


def cost(state, **changes):
    return Engine().invert(
        changes.get("net", state.net), state.data, changes.get("latents", state.latents), 1, 0
    )


def slope(function, step=1e-6):
    return (function(step) - function(-step)) / (2 * step)


@each_phase
def test_a_known_input_acts_as_a_latent_without_spread_and_by_its_direct_weights(phase):
    plain, state = with_known_input(phase)
    m, roots = state.latents.inputs, state.latents.input_spreads
    expected = oracle.predictions(oracle.Model.of(plain.net), m, roots @ roots.mT)[0]
    expected += m[:, :1] * state.net.A[1] * (phase != "phase 1")
    assert_allclose(Engine().predict(state.net, state.latents)[0], expected, atol=1e-9)

    Engine().invert(state.net, state.data, state.latents, 20, 0.0)
    assert_array_equal(state.latents.known, m[:, :1])
    assert (state.latents.means != m[:, 1:]).any()


@each_phase
@pytest.mark.parametrize("holes", [0, 0.5])
def test_the_gradients_are_those_of_the_cost(phase, holes, monkeypatch):
    monkeypatch.setattr("nlfa.model.engine.REACH", np.inf)
    state, rng = with_known_input(phase, holes)[1], np.random.default_rng(2)
    assert state.latents.doubtful == bool(holes)
    stepped, gradients = state.step(1e-4, 1.0)
    free = slice(-state.latents.dimension, None)
    roots = stepped.input_spreads[:, free]
    by_mean = np.linalg.solve(roots @ roots.mT, (state.latents.inputs - stepped.inputs)[:, free, None])[
        ..., 0
    ]
    along = rng.normal(size=by_mean.shape)

    def moved(step):
        tiles = state.latents.roots.copy()
        tile, lane = np.divmod(np.arange(len(along)), tiles.shape[-1])
        tiles[tile, free, 0, lane] += step * along
        return cost(state, latents=replace(state.latents, roots=tiles))

    assert_allclose((by_mean * along).sum(1), slope(moved), rtol=1e-4, atol=1e-3)
    along_B = rng.normal(size=state.net.B.shape)
    by_B = slope(lambda step: cost(state, net=state.net.changed(B=state.net.B + step * along_B)).sum())
    assert_allclose((gradients.B * along_B).sum(), by_B, rtol=1e-4, atol=1e-2)


@each_phase
@pytest.mark.parametrize("holes", [0, 0.5])
def test_both_passes_measure_the_same_error(phase, holes):
    state = with_known_input(phase, holes)[1]
    net, sums = state.net, state.sums()
    traces = packed.multiplicity(len(net.A)) @ (net.AA * sums.hh) + net.floor * sums.hh[0]
    errors = sums.xx - 2 * (net.A * sums.hx).sum(0) + traces
    assert_allclose(errors @ net.noise.precision, state.step(0.5, 0.5)[0].misfits.sum())
    mean, variance = Engine().predict(net, state.latents, variance=True)
    squares = np.nansum((state.data.values - mean) ** 2 + variance + net.floor, axis=0)
    assert_allclose(errors, squares)


def test_a_hole_in_a_known_input_is_integrated_out():
    state = with_known_input("phase 1", holes=0.5)[1]
    net = state.net.changed(AA=packed.outer(state.net.A), floor=0 * state.net.floor)
    net = net.changed(noise=replace(net.noise, variance=0 * net.noise.variance))
    found = Engine().invert(net, state.data, state.latents, 200, 1e-12)
    for row, u, own in zip(state.data.values, state.data.known[:, 0], found, strict=True):
        seen, A = ~np.isnan(row), net.A[1:] if np.isnan(u) else net.A[2:]
        mean, covariance = net.A[0] + np.nan_to_num(u) * net.A[1], A.T @ A + np.diag(1 / net.noise.precision)
        exact = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(row[seen])
        assert own == pytest.approx(-exact, abs=1e-3)


@pytest.mark.parametrize("phase", ["phase 1", "phase 3"])
@pytest.mark.parametrize("holes", [0, 0.5])
def test_whitening_parts_the_factors_from_the_known_inputs_and_keeps_the_predictions(phase, holes):
    state = with_known_input(phase, holes)[1]
    point = structure.whitened(VariationalState.at_rest(state.net, state.latents), state.sums().latents(1))
    after = State(point.net, state.data, point.latents)
    moments = after.sums().latents(1)
    assert_allclose(moments[2:], np.eye(len(moments))[2:], atol=1e-5)
    assert_array_equal(after.latents.known, state.latents.known)
    before = Engine().predict(state.net, state.latents, variance=True)
    assert_allclose(Engine().predict(after.net, after.latents, variance=True), before, atol=1e-9)
