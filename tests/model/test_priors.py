"""The hierarchical priors, Student weights and mixtures, each against a second route."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from states import random_state

from nlfa.model import packed, student
from nlfa.model.hyperpriors import NARROWEST, Hyperprior, LogStdPosterior
from nlfa.model.priors import FactorPrior, IndependentPrior
from nlfa.model.priors.mixture import MEAN_WEIGHT, TYPICAL_VARIANCE, MixturePrior
from nlfa.persistence.network import read_variant, write_variant
from nlfa.persistence.section import Section


def settled(scales, *arguments):
    for _ in range(200):
        scales, cost = scales.updated(*arguments)
    return scales, cost


@pytest.mark.parametrize("start", [1e-6, 1.0, 1e6])
def test_scales_reach_the_minimum_from_any_start(start):
    counts, squares = np.array([1.0, 5, 40, 1000, 0]), np.array([0.3, 50, 10, 2000, 0])
    scales, cost = settled(LogStdPosterior.at(np.full(5, start)), counts, squares)

    def total(flat):
        mean, variance = flat[:7], np.exp(flat[7:])
        family = Hyperprior(mean[5], variance[5], mean[6], variance[6])
        mean, variance = mean[:5], variance[:5]
        values = counts * (mean + 0.5 * oracle.LOG_2PI) + 0.5 * squares * np.exp(2 * variance - 2 * mean)
        own = oracle.family_cost(family, mean, variance) - oracle.entropy(np.diag(variance))
        return values.sum() + own

    best = optimize.minimize(total, np.append(np.zeros(7), np.full(7, -3.0)))
    assert_allclose(cost, best.fun, atol=1e-5)
    assert_allclose(scales.mean, best.x[:5], atol=1e-3)


def test_much_data_overrules_the_prior():
    std = np.array([1e-4, 1.0, 30.0])
    scales, _ = settled(LogStdPosterior.at(np.ones(3)), 1e6, 1e6 * std**2)
    assert_allclose(np.exp(scales.mean), std, rtol=1e-4)
    assert_allclose(scales.variance, 0.5e-6, rtol=1e-4)


def test_a_scale_with_little_data_borrows_from_its_family():
    counts = np.append(np.full(20, 500.0), 1)
    scales, _ = settled(
        LogStdPosterior.at(np.ones(21)), counts, counts * np.append(np.full(20, 0.1), 1e-4) ** 2
    )
    assert 0.08 < np.exp(scales.mean[-1]) < 0.1
    assert_allclose(np.exp(scales.hyperprior.log_std), NARROWEST)


def test_a_ceiling_holds():
    scales, _ = settled(LogStdPosterior.at(np.ones(2)), 100.0, np.array([100.0, 0.01]), np.log(0.1))
    assert_allclose(np.exp(scales.mean), [0.1, 0.01], rtol=0.03)


@pytest.mark.parametrize("squares", [0.0, 1e-300, 1e20])
def test_extreme_sums_leave_the_scales_finite(squares):
    scales, cost = settled(LogStdPosterior.at(np.ones(2)), 10.0, np.array([squares, 1.0]))
    assert np.isfinite([cost, *scales.precision, *vars(scales.hyperprior).values()]).all()


def test_a_family_learns_its_members_mean_and_spread():
    members, family = np.random.default_rng(0).normal(3, 2, 5000), Hyperprior()
    for _ in range(10):
        family, _ = family.updated(members, np.zeros(5000))
    assert_allclose([family.centre, family.precision**-0.5], [members.mean(), members.std()], rtol=1e-3)


@pytest.mark.parametrize("dof", [2.5, 30.0])
@pytest.mark.parametrize("count", [1, 2, 9])
def test_the_best_weight_gives_students_density(dof, count):
    x, counts = np.random.default_rng(0).normal(size=count), np.array([float(count)])
    misfit, constant = x @ x, 0.5 * count * oracle.LOG_2PI
    exact = -stats.multivariate_t(np.zeros(count), df=dof).logpdf(x)
    closed = student.normaliser(counts, dof) + (dof + count) / 2 * np.log1p(misfit / dof)
    assert_allclose(closed + constant, exact)

    best = optimize.minimize_scalar(
        lambda w: student.weights_cost(np.array([w]), counts, dof) + 0.5 * w * misfit, bounds=(0.01, 20)
    )
    assert_allclose([best.x, best.fun + constant], [(dof + count) / (dof + misfit), exact], rtol=1e-4)


@pytest.mark.parametrize("dof", [3, 10])
def test_degrees_of_freedom_are_recovered(dof):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 12, 5000).astype(float)
    misfits = rng.chisquare(counts) * dof / rng.chisquare(dof, 5000)
    assert_allclose(student.best_dof(misfits, counts)[0], dof, rtol=0.2)


def certain(points, labels, components):
    moments = packed.outer(np.vstack([np.ones(len(points)), points.T]))
    return np.eye(components)[labels].T @ moments.T


def chained_cost(points, labels, components):
    """-log p(points, labels) by the chain rule: each point under the Student density of those before it."""
    d, cost = points.shape[1], 0.0
    for i, (point, label) in enumerate(zip(points, labels, strict=True)):
        before = points[:i][labels[:i] == label]
        beta, mean = MEAN_WEIGHT + len(before), before.sum(0) / (MEAN_WEIGHT + len(before))
        scatter = TYPICAL_VARIANCE * (d + 2) * np.eye(d) + before.T @ before - beta * np.outer(mean, mean)
        dof = len(before) + 3
        cost -= stats.multivariate_t(mean, scatter * (beta + 1) / (beta * dof), df=dof).logpdf(point)
        cost -= np.log((len(before) + 1) / (i + components))
    return cost


def test_a_mixtures_cost_is_its_exact_evidence():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(25, 3)), rng.integers(3, size=(3, 25))  # the fourth stays empty
    assert_allclose(MixturePrior(certain(points, labels[0], 4)).cost(), chained_cost(points, labels[0], 4))
    independent = IndependentPrior(np.vstack([certain(points, own, 4) for own in labels]))
    assert_allclose(independent.cost(), sum(chained_cost(points[:, [k]], labels[k], 4) for k in range(3)))


@pytest.mark.parametrize("prior", ["mixture", "independent"])
def test_draws_have_the_mixtures_moments(prior):
    mixture = random_state(H=3, Q=3, K=0, prior=prior).net.prior
    draws, (mean, covariance) = mixture.draw(3, 100_000, np.random.default_rng(0)), mixture.spread(3)
    assert_allclose(draws.mean(0), mean, atol=0.015)
    assert_allclose(np.cov(draws.T), covariance, atol=0.025)


def test_a_well_learned_mixture_is_a_density():
    quadratics = random_state(H=1, Q=1, K=0, N=5000, prior="mixture").net.quadratics
    mass = integrate.quad(lambda s: np.exp(-quadratics @ [1, s, s * s]).sum(), -20, 20)[0]
    assert 0.995 < mass <= 1


def test_a_small_component_is_widened_for_new_rows_and_stays_so_when_saved():
    rng = np.random.default_rng(0)
    clouds = [
        np.column_stack([np.ones(n), centre + 0.3 * rng.normal(size=(n, 3))])
        for n, centre in [(6, -4), (5000, 4)]
    ]
    plain = MixturePrior(np.array([packed.pack(cloud.T @ cloud) for cloud in clouds]))
    predictive, at = replace(plain, predictive=True), np.array([[-4.0] * 3, [4.0] * 3])
    small, large = predictive.around(at)[1][:, 0, 0] / plain.around(at)[1][:, 0, 0]
    assert small > 1.2
    assert_allclose(large, 1, atol=0.002)
    for prior in plain, predictive:
        opened = read_variant(Section(write_variant(prior)), FactorPrior.variants)
        assert_allclose(opened.around(at)[1], prior.around(at)[1])
