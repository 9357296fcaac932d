"""The backward pass against finite differences of the cost that the kernels themselves report."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from nlfa.model import packed
from nlfa.model.engine import Engine
from nlfa.model.rows import Latents


def row_costs(net, data, m, S):
    return Engine().invert(net, data, Latents.at(m, np.linalg.cholesky(S)), 1, 0.0)


def slope(function, step=1e-6):
    return (function(step) - function(-step)) / (2 * step)


def symmetric(rng, shape):
    matrices = rng.normal(size=shape)
    return matrices + matrices.mT


@pytest.mark.parametrize("seed", range(2))
def test_a_rows_step_is_its_natural_gradient(state, seed, monkeypatch):
    monkeypatch.setattr("nlfa.model.engine.REACH", np.inf)
    rng, (_, m, S), rate = np.random.default_rng(seed), state.rows, 1e-3
    _, new_m, new_S = replace(state, latents=state.step(rate, 1.0)[0]).rows
    dm = np.linalg.solve(new_S, (m - new_m)[:, :, None])[:, :, 0]
    dS = (np.linalg.inv(new_S) - np.linalg.inv(S)) / (2 * rate)

    along_m, along_S = rng.normal(size=m.shape), symmetric(rng, S.shape)
    by_m = slope(lambda e: row_costs(state.net, state.data, m + e * along_m, S))
    by_S = slope(lambda e: row_costs(state.net, state.data, m, S + e * along_S))
    assert_allclose((dm * along_m).sum(1), by_m, rtol=1e-5, atol=1e-6)
    assert_allclose((dS * along_S).sum((1, 2)), by_S, rtol=1e-5, atol=1e-6)


def test_gradients_of_the_second_layer(state):
    net, (_, m, S), gradients = state.net, state.rows, state.step(0.5, 0.5)[1]
    VB = oracle.Model.of(net).VB

    def total(B, VB):
        changed = net.changed(B=B, B_precision=packed.pack(np.linalg.inv(VB).T))
        return row_costs(changed, state.data, m, S).sum()

    for along in np.eye(net.B.size).reshape(net.B.size, *net.B.shape):
        by_B = slope(lambda e, along=along: total(net.B + e * along, VB))
        assert_allclose((gradients.B * along).sum(), by_B, rtol=1e-5, atol=1e-6)
    along = symmetric(np.random.default_rng(0), VB.shape)
    by_VB = slope(lambda e: total(net.B, VB + e * along))
    assert_allclose(0.5 * (oracle.unpacked(gradients.precision) * along).sum(), by_VB, rtol=1e-5, atol=1e-6)


def test_inversion_ends_where_the_gradient_vanishes(state):
    Engine().invert(state.net, state.data, state.latents, 5000, 1e-13)
    model, (x, m, S) = oracle.Model.of(state.net), state.rows
    d = oracle.gradients(model, x, m, S, oracle.hidden_layer(model, m, S))
    assert_allclose(S @ d.m[:, :, None], 0, atol=1e-4)
    assert_allclose(2 * d.S @ S - np.eye(m.shape[1]), 0, atol=1e-4)
