"""`Monitor` with `time`."""

import copy

import numpy as np
import pandas as pd
import pytest
from logs import plant, wandering
from numpy.testing import assert_allclose, assert_array_equal

import nlfa
from nlfa.messages import DriftWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::nlfa.messages.DriftWarning")

WHOLE = plant(rows=2000)
NORMAL, NEW = WHOLE[:1000], WHOLE[1000:]


@pytest.fixture(scope="module")
def fitted():
    return nlfa.Monitor(time=True, random_state=0).fit(NORMAL)


@pytest.fixture
def monitor(fitted):
    return copy.copy(fitted)


def changed(column, by, rows=slice(500, None)):
    X = NEW.copy()
    X.iloc[rows, X.columns.get_loc(column)] += by
    return X


def test_normal_rows_seldom_raise_an_alarm_with_or_without_holes(monitor):
    assert np.mean(monitor.predict(NEW) < 0) < 0.02
    assert np.mean(monitor.predict(NEW.mask(np.random.default_rng(0).random(NEW.shape) < 0.3)) < 0) < 0.02


def test_a_score_depends_on_the_past_alone(monitor):
    assert_allclose(monitor.score_samples(changed("c", 5))[:500], monitor.score_samples(NEW[:500]), atol=1e-9)


def test_a_small_lasting_change_of_level_or_variance_adds_up(monitor):
    assert np.mean(monitor.predict(changed("c", 0.25, slice(None, None, 40)))[::40] < 0) < 0.4
    for by in 0.25, np.random.default_rng(0).normal(0, 0.22, 500):
        X = changed("c", by)
        assert np.mean(monitor.predict(X)[550:] < 0) > 0.6
        assert monitor.contributions(X)[550:].mean(0).argmax() == 2


def test_an_episode_has_its_stamps_and_its_column(monitor):
    X = changed("d", 2.0, slice(300, 320))
    episodes = monitor.episodes(X)
    worst = episodes.loc[episodes["score"].idxmin()]
    assert worst["start"] == NEW.index[300] <= worst["peak"] <= worst["end"] < NEW.index[380]
    assert (worst["first_column"], worst["columns"][0], worst["drift"]) == ("d", "d", False)
    assert episodes["alarms"].sum() == np.sum(monitor.predict(X) < 0)
    assert monitor.expected(X)[300, 3] == pytest.approx(NEW["d"].iloc[300], abs=0.5)
    assert list(monitor.episodes(NEW[:3])) == list(episodes) and monitor.episodes(NEW[:3]).empty


def test_drift_is_named_and_partial_fit_moves_on(monitor):
    X = changed("c", np.minimum(np.arange(1000) / 1000, 0.5), slice(None))
    with pytest.warns(DriftWarning, match="look like drift"):
        assert monitor.episodes(X).sort_values("alarms")["drift"].iloc[-1]
    assert np.mean(monitor.predict(X[800:]) < 0) > 0.9
    assert np.mean(monitor.partial_fit(X[:800]).predict(X[800:]) < 0) < 0.1


@pytest.mark.parametrize("stamped", [True, False])
def test_a_stream_in_pieces_scores_as_a_whole_also_through_a_file(monitor, stamped, tmp_path):
    X = changed("c", 0.3, slice(50, None))[:200].mask(np.random.default_rng(0).random((200, 5)) < 0.05)
    X = X.drop(X.index[90:97])
    if not stamped:
        monitor, X = nlfa.Monitor(time=True, random_state=0).fit(NORMAL[:300].to_numpy()), X.to_numpy()
    whole, pieces = monitor.score_samples(X), []
    for rows in slice(1), slice(1, 60), slice(60, 90), slice(90, None):
        pieces.append(monitor.score_samples(X[rows]))
        monitor.advance(X[rows]).save(tmp_path / "live.nlfa", rows=True)
        monitor = nlfa.load(tmp_path / "live.nlfa")
    assert_allclose(np.concatenate(pieces), whole, rtol=1e-7, atol=1e-9)


def test_partial_fit_learns_a_column_that_has_begun_to_vary():
    X = plant(rows=500).assign(spare=np.random.default_rng(0).normal(size=500) * (np.arange(500) >= 100))
    with pytest.warns(UserWarning, match="Constant"):
        monitor = nlfa.Monitor(time=True, random_state=0).fit(X[:100])
    assert (monitor.predict(X[400:]) < 0).all()
    assert np.mean(monitor.partial_fit(X[100:400]).predict(X[400:]) < 0) < 0.1


def test_series_are_watched_apart():
    X = pd.concat([plant(k, 400).reset_index().assign(machine=name) for k, name in enumerate("pq")])
    early = X["when"] < X["when"].iloc[300]
    monitor, later = (
        nlfa.Monitor(time="when", series="machine", random_state=0).fit(X[early]),
        X[~early].copy(),
    )
    later.iloc[150:160, 1] += 3
    assert_array_equal(monitor.score_samples(later)[:100], monitor.score_samples(later[:100]))
    worst = monitor.episodes(later).sort_values("score").iloc[0]
    assert (worst["series"], worst["start"], worst["first_column"]) == ("q", later["when"].iloc[150], "a")


def test_a_curved_process_gets_factors_and_a_constant_that_moves_is_an_alarm():
    rng = np.random.default_rng(0)
    s = wandering(rng, 1800, 1, 0.3)
    X = np.hstack([s, s**2, np.sin(2 * s), np.abs(s), np.cos(s)]) + rng.normal(0, 0.05, (1800, 5))
    X = np.column_stack([X, np.ones(1800)])
    monitor = nlfa.Monitor(time=True, random_state=0).fit(X[:600])
    assert np.mean(monitor.predict(X[600:]) < 0) < 0.02
    X[650::25, 2] += 0.7
    X[640, 5] = 2
    assert monitor.n_components_ > 0 and np.mean(monitor.predict(X[600:])[50::25] < 0) > 0.7
    assert monitor.predict(X[600:])[40] < 0 and monitor.contributions(X[600:])[40].argmax() == 5
