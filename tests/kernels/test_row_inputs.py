"""Weights for cells and a prior for each row, each against a case that the oracle covers."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from states import PHASES, State, random_state

from nlfa.model import packed
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine

each_phase = pytest.mark.parametrize("phase", PHASES)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


def derivatives(state):
    """By each row's mean and covariance, as the backward pass implies them."""
    (_, m, S), rate = state.rows, 1e-4
    latents = state.step(rate, 1.0)[0]
    old, new = S, latents.spreads @ latents.spreads.mT
    by_mean = np.linalg.solve(new, (m - latents.means)[:, :, None])[:, :, 0]
    return by_mean, ((np.linalg.inv(new) - np.linalg.inv(old)) / rate + np.linalg.inv(old)) / 2


@pytest.fixture(autouse=True)
def unlimited_steps(monkeypatch):
    monkeypatch.setattr("nlfa.model.engine.REACH", np.inf)


@each_phase
def test_a_cell_counts_in_proportion_to_its_weight(phase):
    state, rng = random_state(**PHASES[phase], holes=0.2), np.random.default_rng(1)
    x, m, S = state.rows
    masks = rng.random((3, *x.shape)) < 0.6
    cells = Cells(x)
    cells.weights = cells.weights * masks.mean(0)
    weighted, model = State(state.net, cells, state.latents), oracle.Model.of(state.net)
    parts = [oracle.row_passes(model, np.where(mask, x, np.nan), m, S) for mask in masks]

    sums = weighted.sums()
    close(sums.xx, np.mean([part.xx for part in parts], axis=0))
    close(sums.hx, np.mean([part.hx for part in parts], axis=0))
    close(oracle.unpacked(sums.hh), np.mean([part.hh for part in parts], axis=0))
    close(weighted.step(0.5, 0.5)[1].B, np.mean([part.gradients.B for part in parts], axis=0))
    close(derivatives(weighted)[0], np.mean([part.gradients.m for part in parts], axis=0))


@each_phase
def test_a_rows_own_prior_adds_its_quadratic(phase):
    state, rng = random_state(**PHASES[phase]), np.random.default_rng(1)
    x, m, S = state.rows
    centres, precisions = rng.normal(size=m.shape), rng.uniform(0.5, 2, m.shape)
    sides = np.concatenate([-centres[:, None], np.tile(np.eye(m.shape[1]), (len(m), 1, 1))], axis=1)
    full = 0.5 * (sides * precisions[:, None]) @ sides.mT
    priors = packed.pack(full.T).T * packed.multiplicity(1 + m.shape[1])
    own = State(state.net, Cells(x, priors=priors), state.latents)

    extra = 0.5 * (precisions * ((m - centres) ** 2 + np.diagonal(S, axis1=1, axis2=2))).sum(1)
    close(own.updated()[1], state.updated()[1] + extra.sum())
    (by_mean, by_covariance), plain = derivatives(own), derivatives(state)
    close(by_mean, plain[0] + precisions * (m - centres))
    assert_allclose(by_covariance, plain[1] + 0.5 * precisions[:, None] * np.eye(m.shape[1]), atol=1e-6)
    close(Engine().invert(own.net, own.data, own.latents, 1, 0.0), oracle.row_costs(own.net, x, m, S) + extra)
