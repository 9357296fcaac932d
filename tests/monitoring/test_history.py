"""Learning from a history as it is: abnormal rows, modes, striking them out, and repair."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import SENSORS, pump
from scipy import stats

import nlfa
from nlfa.inference.interface import LeaveOneOut
from nlfa.messages import AbnormalRowWarning, FitWarning
from nlfa.monitoring import modes, tail
from nlfa.monitoring.gauge import Gauge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")


def table(rows, seed=0, noise=np.random.Generator.standard_normal):
    rng = np.random.default_rng(seed)
    weights = np.array([[1, 1, 0, 1, -1, 0.5], [0, 1, 1, -1, -0.5, 1]])
    return 20 + rng.normal(size=(rows, 2)) @ weights + 0.2 * noise(rng, (rows, 6))


def alarms(monitor, rows):
    return np.mean(monitor.predict(rows) < 0)


@pytest.mark.parametrize("time", [None, True])
def test_abnormal_rows_shape_neither_the_model_nor_the_limit(time):
    X, rng, bad = table(3000), np.random.default_rng(1), np.arange(7, 1000, 20)
    X[bad] += 3 * rng.normal(size=(50, 6))
    with pytest.warns(AbnormalRowWarning, match="row 7, row 27"):
        monitor = nlfa.Monitor(time=time, random_state=0).fit(X[:1000])
    assert len(np.setxor1d(monitor.abnormal_rows_, bad)) <= 3
    assert alarms(monitor, X[1000:]) < 0.02
    X[1000::10, 1] += 1.3
    assert np.mean(monitor.predict(X[1000:])[::10] < 0) > 0.8


@pytest.mark.parametrize("skewed", [False, True])
def test_the_limit_holds_on_heavy_tails(skewed):
    X = np.exp(table(9000) - 20) if skewed else table(9000, noise=lambda rng, size: rng.standard_t(3, size))
    monitor = nlfa.Monitor(random_state=0).fit(X[:3000])
    assert 0.004 < alarms(monitor, X[3000:]) < 0.016


def test_the_worst_cell_counts_in_a_wide_row():
    rng = np.random.default_rng(0)
    X = rng.normal(rng.normal(size=(1200, 2)) @ rng.normal(size=(2, 60)), 0.3)
    monitor = nlfa.Monitor(random_state=0).fit(X[:800])
    assert alarms(monitor, X[800:] + 0.3 * 5.5 * np.eye(60)[0]) > 0.75  # the row's distance catches half


@pytest.fixture(scope="module")
def shutdown():
    log = pump(rows=900).drop(columns="faults")
    log.loc[400:519, SENSORS] = np.random.default_rng(0).normal([5, 1, 0.5, 25], 0.1, (120, 4)).round(3)
    log.loc[400:519, "state"] = "OFF"
    return log


def test_a_mode_is_shown_and_taken_for_normal(shutdown, tmp_path):
    X = shutdown.drop(columns="stamp")
    nlfa.Monitor(random_state=0).fit(X).save(tmp_path / "monitor.nlfa")
    monitor = nlfa.load(tmp_path / "monitor.nlfa")
    assert monitor.modes_.loc[2].tolist() == [120 / 900, 120, 1, 400, 519, 0] and len(monitor.modes_) == 2
    assert monitor.mode_values_.loc[2, SENSORS].tolist() == pytest.approx([5, 1, 0.5, 25], abs=0.1)
    assert monitor.mode_values_["state"].tolist() == ["RUN", "OFF"]
    assert alarms(monitor, X[400:520]) < 0.05
    assert (
        alarms(monitor, X[:400].assign(temp=X["temp"] + 3)) > 0.9
    )  # one block's mode must not blunt the limit


@pytest.mark.parametrize(
    ("time", "strike"),
    [(None, [2]), (None, [(400, 519)]), ("stamp", [2]), ("stamp", [("2025-01-17 16:00", "2025-01-22")])],
)
def test_a_mode_or_a_period_is_struck_out(shutdown, time, strike):
    X = shutdown if time else shutdown.drop(columns="stamp")
    monitor = nlfa.Monitor(time=time, strike=strike, random_state=0).fit(X)
    assert monitor.modes_["struck"].tolist() == pytest.approx([0, 1], abs=0.011)
    assert set(monitor.alarms(X[400:520])["reason"]) == {"new state"}
    assert alarms(monitor, X[400:520].assign(state="RUN")) == 1 and alarms(monitor, X[:400]) < 0.03


@pytest.mark.parametrize(
    ("strike", "message"),
    [
        ([3], "no mode 3"),
        (2, "strike must be"),
        ([("2030", "2031")], "No row lies"),
        ([("1/2/2025", "3/2/2025")], "as in 2025-03-31"),
    ],
)
def test_what_cannot_be_struck_is_named(shutdown, strike, message):
    with pytest.raises(ValueError, match=message):
        nlfa.Monitor(time="stamp", strike=strike).fit(shutdown)


def test_a_rare_far_mode_is_pointed_out():
    X = table(800)
    X[100:140, 0] += 8
    with pytest.warns(FitWarning, match="Mode 2 holds 5.0%"):
        assert alarms(nlfa.Monitor(random_state=0).fit(X), X[100:140]) < 0.2


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.integers(1, 8), st.sampled_from([0, 0.1]), st.integers(0, 999))
def test_modes_are_the_groups_that_a_valley_parts(count, columns, holes, seed):
    rng, groups = np.random.default_rng(seed), np.arange(800) % count
    x = rng.normal(size=(800, columns)) + 12 * groups[:, None]
    x[:, 1:][rng.random((800, columns - 1)) < holes] = np.nan
    found = modes.labels((x - np.nanmean(x)) / np.nanstd(x))
    assert found.max() == count - 1 and pd.crosstab(groups, found).max().sum() > 800 * (1 - holes / 2) - 2


@pytest.mark.parametrize("dof", [3, 100])
def test_the_worst_cell_has_the_chance_that_it_claims(dof):
    def verdict(rows):
        squares = stats.t.rvs(dof, size=(rows, 10), random_state=rows) ** 2
        return LeaveOneOut(
            np.zeros(rows), np.full(rows, 10), squares, squares, squares=squares, hidden=squares
        )

    gauge = Gauge.of(verdict(5000), tail.Tail.gaussian(), covariates=True)
    assert np.mean(gauge.log_chances(verdict(40_000)) < np.log(0.01)) == pytest.approx(0.01, rel=0.5)


def test_a_power_law_is_a_tail_but_a_group_beyond_it_is_not():
    distances, counts = np.random.default_rng(0).pareto(1.5, 2000) + 1, np.full(2000, 5)
    assert not tail.beyond_any_tail(distances, counts, 0.05).any()
    distances[:100] = 1e4
    assert np.flatnonzero(tail.beyond_any_tail(distances, counts, 0.05))[:101].tolist()[:100] == list(
        range(100)
    )


@pytest.fixture(scope="module")
def dirty():
    truth = pd.DataFrame(table(600).round(2), columns=list("abcdef"))
    truth = truth.assign(
        count=np.random.default_rng(0).poisson(2, 600), word=["x", "y"] * 300, sum=truth.a + truth.c
    )
    X = truth.round(2)
    for row, column, slip in (10, "a", 10), (20, "b", 0.1), (30, "d", 1000), (60, "sum", 10):
        X.loc[row, column] *= slip
    X.loc[40, "e"] += 3
    X.loc[50, "count"], X.loc[70, "f"] = -50, np.nan
    return truth.round(2), X


def test_repair_replaces_the_wrong_cells_and_no_other(dirty):
    truth, X = dirty
    monitor = nlfa.Monitor(random_state=0).fit(X)
    repaired, log = monitor.repair(X, return_log=True)
    cells = [[10, "a"], [20, "b"], [30, "d"], [40, "e"], [50, "count"], [60, "sum"]]
    assert log[["row", "column"]].to_numpy().tolist() == cells and (log["chance"] > 0.9).all()
    assert log["reason"][[0, 1, 2, 3, 5]].tolist() == [
        *["slipped decimal"] * 3,
        "out of line",
        "slipped decimal",
    ]
    expected = X.copy()
    for (row, column), old, new in zip(cells, log["old"], log["new"], strict=True):
        assert old == X.loc[row, column]
        assert new == pytest.approx(truth.loc[row, column], abs={"e": 0.7, "count": 4}.get(column, 1e-9))
        expected.loc[row, column] = new
    pd.testing.assert_frame_equal(repaired, expected)
    assert monitor.repair(pl.from_pandas(X)).equals(pl.from_pandas(expected))
    assert monitor.repair(truth).equals(truth)


def test_repair_allows_for_groups_and_covariates_and_refuses_time():
    rng, site = np.random.default_rng(0), np.arange(600) % 6
    X = (
        pd.DataFrame(table(600) + 3 * np.eye(6)[site])
        .add_prefix("x")
        .assign(site=site, age=rng.normal(size=600))
    )
    X["x0"] += 2 * X["age"]
    X.loc[5, "x1"] += 3
    repaired, log = (
        nlfa.Monitor(groups="site", covariates=["age"], random_state=0).fit(X).repair(X, return_log=True)
    )
    assert log[["row", "column"]].to_numpy().tolist() == [[5, "x1"]] and list(repaired) == list(X)
    with pytest.raises(ValueError, match="repair does not work with time"):
        nlfa.Monitor(time=True).fit(table(50)).repair(table(50))


@pytest.mark.parametrize("time", [None, True])
def test_learning_without_the_alarms_keeps_the_rate_and_the_fault(time):
    X = table(6000)
    monitor = nlfa.Monitor(time=time, random_state=0).fit(X[:1000])
    X[1000:4000].reshape(3, 1000, 6)[:, 500:600, 1] += 3
    for first in 1000, 2000, 3000:
        monitor.partial_fit(X[first : first + 1000], skip_alarms=True)
    assert alarms(monitor, X[4000:]) < 0.02 and alarms(monitor, X[4000:] + 3 * np.eye(6)[1]) > 0.99
