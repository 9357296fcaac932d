"""The faults that a plant or a survey meets first, and the reason that each alarm gives."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import SENSORS, pump, wandering
from sklearn.metrics import roc_auc_score

import nlfa
from nlfa.table import rounding

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

LOG = pump(rows=1400)
NORMAL, NEW = LOG[:900], LOG[900:].reset_index(drop=True)
FAULTS = {
    "frozen": ([*SENSORS, "faults"], None, 24, "stuck"),
    "stuck": (["temp"], None, 24, "stuck"),
    "stuck at a round value": (["temp"], 60.0, 24, "stuck"),
    "blank gauge": (["press"], np.nan, 24, "gone missing"),
    "blank rows": ([*SENSORS, "faults", "state"], np.nan, 300, "gone missing"),
    "tripped": (["state"], "TRIPPED", 24, "new state"),
    "negative count": (["faults"], -50, 100, "impossible value"),
}


@pytest.fixture(scope="module")
def monitor():
    return nlfa.Monitor(time="stamp", random_state=0).fit(NORMAL)


def broken(name):
    columns, value, length, _ = FAULTS[name]
    X = NEW.astype({"faults": float})
    for column in columns:
        X.loc[100 : 99 + length, column] = X.loc[99, column] if value is None else value
    return X


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_after_its_sixth_row_with_its_reason(monitor, name):
    (columns, _, length, reason), X = FAULTS[name], broken(name)
    alarms = monitor.alarms(X)
    own = alarms[alarms["row"].between(106, 99 + length)]
    assert len(own) == length - 6 and set(own["reason"]) == {reason} and set(own["column"]) <= set(columns)
    assert alarms["row"].tolist() == np.flatnonzero(monitor.predict(X) < 0).tolist()
    longest = monitor.episodes(X).sort_values("alarms").iloc[-1]
    assert longest["reason"] == reason and longest["columns"][0] in columns and not longest["drift"]


@pytest.mark.parametrize("name", ["stuck", "blank gauge"])
def test_a_run_goes_on_from_piece_to_piece(monitor, name):
    X, live, pieces = broken(name)[:130], copy.copy(monitor), []
    for first in range(0, 130, 4):
        pieces.append(live.score_samples(X[first : first + 4]))
        live.advance(X[first : first + 4])
    np.testing.assert_allclose(np.concatenate(pieces), monitor.score_samples(X), rtol=1e-7, atol=1e-9)


def test_learning_from_a_faults_first_rows_does_not_excuse_the_next(monitor):
    X = broken("blank gauge")
    live = copy.copy(monitor).partial_fit(X[:200], skip_alarms=True)
    X.loc[300:320, "press"] = np.nan
    assert (live.predict(X[200:])[106:121] < 0).all()


def test_a_column_is_judged_by_its_own_habits():
    log = pump(1, 1400)
    log["press"] = log["press"].mask(np.arange(1400) % 48 < 20)
    log["amps"] = log["amps"].mask(np.arange(1400) % 100 < 30, 0.0)
    monitor = nlfa.Monitor(time="stamp", random_state=0).fit(log[:900])
    assert set(monitor.alarms(log[900:])["reason"]) <= {"out of line"}
    lost = monitor.alarms(log[900:].assign(press=np.nan))
    assert lost["row"][lost["reason"] == "gone missing"].min() < 45 and len(lost) > 450


def test_a_second_fault_is_a_second_episode(monitor):
    X = broken("stuck")
    X.loc[122:150, "press"] = np.nan
    episodes = monitor.episodes(X).query("alarms > 10")
    assert episodes["reason"].tolist() == ["stuck", "gone missing"]
    assert [columns[0] for columns in episodes["columns"]] == ["temp", "press"]


def test_one_spike_does_not_take_the_blame_for_a_lasting_fault(monitor):
    X = NEW.copy()
    X.loc[100:, "temp"] += 1.2
    X.loc[300, "amps"] += 40
    assert monitor.episodes(X).sort_values("alarms")["columns"].iloc[-1][0] == "temp"


def test_states_and_bounds_without_time():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=500)
    X = pd.DataFrame(
        {"a": rng.normal(cause, 0.3), "valve": np.clip(60 + 40 * rng.normal(cause, 0.3), 0, 100)}
    )
    X = X.assign(
        gear=np.digitize(rng.normal(cause), [-1, 1]) + 1, side=rng.choice(["left", "right"], 500), spare=1.0
    )
    monitor, row = (
        nlfa.Monitor(random_state=0).fit(X),
        {"a": 1.5, "valve": 100.0, "gear": 3, "side": "left", "spare": 1},
    )
    changes = {}, {"valve": 100.4}, {"valve": 130}, {"gear": 4}, {"gear": -1}, {"side": "top"}, {"spare": 2}
    found = monitor.alarms(pd.DataFrame([row | change for change in changes]))
    assert found[["row", "column", "reason", "observed"]].to_numpy().tolist() == [
        [2, "valve", "impossible value", 130],
        [3, "gear", "new state", 4],
        [4, "gear", "impossible value", -1],
        [5, "side", "new state", "top"],
        [6, "spare", "new state", 2],
    ]
    taught = pd.DataFrame([row | {"side": "top"}])
    assert monitor.partial_fit(taught).predict(taught) == 1


@pytest.mark.parametrize("time", [None, True])
def test_a_cell_stands_for_the_interval_that_it_was_rounded_from(time):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(wandering(rng, 1200, 1) * [0.1, 0.2, 0.1, 1], [1e-3, 1e-3, 2e-3, 0.1]) + 1)
    X = (
        X.round(5)
        .add_prefix("x")
        .assign(copy=lambda X: 3 * X["x0"], total=lambda X: X["x1"] + X["x2"], level=0.12345)
    )
    monitor, new = nlfa.Monitor(time=time, random_state=0).fit(X[:700]), X[700:].round(2)
    assert np.mean(monitor.predict(new) < 0) < 0.02
    new.loc[1000:, "x1"] = (new["x1"] + 0.1).round(2)
    assert np.mean(monitor.predict(new)[300:] < 0) > 0.95


def test_a_rounded_row_stays_in_its_narrow_cluster():
    rng, cluster = np.random.default_rng(0), np.arange(1500) % 6
    lines = rng.normal(size=(6, 2, 6))[cluster]
    X = (
        lines[:, 0] + 0.3 * rng.normal(size=(1500, 1)) * lines[:, 1] + 0.002 * rng.normal(size=(1500, 6))
    ).round(4)
    monitor = nlfa.Monitor(prior="mixture", random_state=0).fit(X[:900])
    assert np.mean(monitor.predict(X[900:].round(1)) < 0) < np.mean(monitor.predict(X[900:]) < 0) + 0.02
    assert np.mean(monitor.predict((X[900:] + np.eye(6)[0]).round(1)) < 0) > 0.9


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 3), st.integers(0, 999), st.sampled_from([np.float32, np.float64]))
def test_an_interval_holds_the_value_that_was_rounded(decimals, seed, dtype):
    exact = np.random.default_rng(seed).uniform(1, 9, (30, 4))
    codes = exact.round(decimals).astype(dtype).astype(float)
    widths = rounding.widths(codes, np.full(4, 5), np.ones(4))
    assert (np.abs(codes - exact) <= widths / 2 + 1e-6).all() and np.median(widths) == 10.0**-decimals
    assert rounding.widths(exact, np.full(4, 5), np.ones(4)) is None


def test_too_regular_is_abnormal_too():
    rng = np.random.default_rng(0)
    loadings = np.eye(4)[np.arange(32) % 4].T * rng.choice([-0.8, 0.8], 32)
    X = 1.0 + np.digitize(rng.normal(rng.normal(size=(500, 4)) @ loadings, 0.7), [-1.3, -0.4, 0.4, 1.3])
    X[:10], X[10:20] = (
        np.arange(10)[:, None] % 5 + 1,
        np.tile([rng.permutation(5)[:2] + 1 for _ in range(10)], 16),
    )
    surprise = nlfa.NonlinearFactorAnalysis(4, random_state=0).fit(X).surprise(X)
    assert roc_auc_score(np.arange(500) < 20, surprise) > 0.99 and np.mean(surprise[20:] > 3) < 0.01
    assert nlfa.Monitor(random_state=0).fit(X[20:]).alarms(X[:20])["reason"].tolist() == ["stuck"] * 20


def test_a_machine_that_rests_in_a_wrong_state_keeps_its_alarm():
    rng, moving = np.random.default_rng(0), np.arange(1500) % 40 < 20
    X = rng.normal(np.column_stack([moving, moving, ~moving]), 0.03)
    monitor, new = nlfa.Monitor(time=True, random_state=0).fit(X[:1000]), X[1000:].copy()
    assert np.mean(monitor.predict(new) < 0) < 0.03
    new[205:220, 1] -= 0.4
    assert (monitor.predict(new)[208:220] < 0).all()
