"""A noise model that is written in one file, outside the package, works in all three estimators."""

import numpy as np
import pytest
from laplace import Laplace
from numpy.testing import assert_array_equal
from sklearn.impute import KNNImputer

import nlfa
from benchmarks.problems import hide, mixture, rmse

_, _, SIGNAL = mixture(0, 800, 2, 10, 8, gaussian=True)
VALUES = SIGNAL + np.random.default_rng(0).laplace(scale=0.2 / np.sqrt(2), size=SIGNAL.shape)
KNOWN, NEW = VALUES[:400], VALUES[400:]


def fitted(kind, values, path):
    """After a trip through the model file."""
    kind(kinds=Laplace.tag, random_state=0).fit(values).save(path / "model.nlfa")
    model = nlfa.load(path / "model.nlfa")
    assert set(model.kinds_.values()) == {"laplace"}
    return model


def test_the_factor_model_finds_the_noise_and_scores_new_rows_higher(tmp_path):
    model = fitted(nlfa.NonlinearFactorAnalysis, KNOWN, tmp_path)
    assert model.n_components_ == 2
    assert np.median(model.noise_std_) == pytest.approx(0.2, abs=0.04)
    plain = nlfa.NonlinearFactorAnalysis(kinds="gaussian", random_state=0).fit(KNOWN)
    assert model.score(NEW) > plain.score(NEW)


def test_the_imputer_fills_holes(tmp_path):
    holey, hidden = hide(KNOWN, 0)
    imputer = fitted(nlfa.Imputer, holey, tmp_path)
    for member in imputer._stream_.imputer.model.members:
        assert_array_equal([type(each) is Laplace for each in member.net.likelihoods], [True] * 8)
    assert rmse(KNOWN, imputer.transform(holey), hidden) < rmse(
        KNOWN, KNNImputer().fit_transform(holey), hidden
    )


def test_the_monitor_catches_and_blames_a_broken_sensor(tmp_path):
    monitor, broken = fitted(nlfa.Monitor, KNOWN, tmp_path), NEW + 4 * np.eye(8)[3]
    assert np.mean(monitor.predict(NEW) < 0) < 0.04
    assert np.mean(monitor.predict(broken) < 0) > 0.9
    assert np.mean(monitor.contributions(broken).argmax(1) == 3) > 0.9
