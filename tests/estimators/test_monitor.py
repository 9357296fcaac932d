import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import nlfa
from benchmarks import problems
from nlfa.estimators import monitor as monitor_module
from nlfa.monitoring import calibration


def fitted(table, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return nlfa.Monitor(random_state=0, **options).fit(table)


def alarms(monitor, rows):
    return np.mean(monitor.predict(rows) == -1)


def linear_table(seed, rows, columns, factors=2):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, columns)) + 0.3 * rng.normal(
        size=(rows, columns)
    )


@pytest.fixture(scope="module")
def sensors():
    table, _, clean = problems.mixture(7, 2500, 3, 15, 12, gaussian=True)
    return fitted(table[:1000]), table[1000:], clean[1000:]


@pytest.fixture(scope="module")
def awkward():
    frame = pd.DataFrame(problems.mixture(0, 400, 2, 10, 8, gaussian=True)[0], columns=list("abcdefgh"))
    frame = frame.assign(constant=5.0, copy=3 - 2 * frame["b"], empty=np.nan)
    normal = frame[:300].copy()
    normal.loc[17, "d"] = 1e12
    monitor = fitted(normal)
    new = frame[300:]
    return monitor, new[monitor.predict(new) == 1]


@parametrize_with_checks([nlfa.Monitor(kinds="gaussian", random_state=0)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("size", [1, -20])
def test_a_broken_sensor_is_caught_blamed_and_corrected(sensors, size):
    monitor, new, clean = sensors
    cells = np.arange(360), np.arange(360) % 12
    broken = new[:360].copy()
    broken[cells] += size
    assert alarms(monitor, broken) >= 0.95
    assert np.mean(monitor.contributions(broken).argmax(1) == cells[1]) >= 0.95
    assert np.quantile(np.abs(monitor.expected(broken)[cells] - clean[cells]), 0.9) < 0.2


@pytest.mark.parametrize("share", [0, 0.2, 0.6])
def test_normal_rows_alarm_at_the_rate_with_or_without_holes(sensors, share):
    monitor, new, _ = sensors
    assert 0.003 <= alarms(monitor, problems.hide(new, 0, share)[0]) <= 0.025


def test_the_rate_changes_without_a_refit(sensors):
    monitor, new = pickle.loads(pickle.dumps(sensors[0])), sensors[1]
    assert 0.07 < alarms(monitor.set_params(false_alarm_rate=0.1), new) < 0.13
    limits = [monitor.set_params(false_alarm_rate=rate).offset_ for rate in (1e-6, 1e-4, 0.01, 0.5)]
    assert np.all(np.diff(limits) > 0)
    with pytest.raises(ValueError, match="false_alarm_rate"):
        monitor.set_params(false_alarm_rate=5).predict(new)


def test_a_row_is_judged_alone(sensors):
    monitor, new, _ = sensors
    rows = np.vstack([new[:2], problems.hide(new[2:4], 0, 0.3)[0], new[4:5] + 3 * np.eye(12)[0]])
    crowd = np.vstack([problems.hide(9 * new[:100], 1, 0.1)[0], rows])
    for method in (monitor.score_samples, monitor.contributions, monitor.expected):
        alone = np.concatenate([method(row[None]) for row in rows])
        np.testing.assert_allclose(method(crowd)[-5:], alone, rtol=1e-7, atol=1e-9)


def test_holes_are_predicted_and_never_blamed(sensors):
    monitor, new, clean = sensors
    rows, holes = problems.hide(new[:200], 0, 0.2)
    assert not monitor.contributions(rows)[holes].any()
    assert problems.rmse(clean[:200], monitor.expected(rows), holes) < 0.15
    assert monitor.score_samples(np.full((1, 12), np.nan)) == 0


@pytest.mark.parametrize(
    ("column", "change"), [("c", 1e12), ("c", -1e300), ("constant", 0.01), ("copy", 1), ("b", 1), ("b", 1e9)]
)
def test_what_the_fit_set_aside_alarms_and_is_blamed(awkward, column, change):
    monitor, new = awkward
    rows, j = new.assign(**{column: new[column] + change}), new.columns.get_loc(column)
    blame = monitor.contributions(rows)
    assert np.isfinite(blame).all() and np.isfinite(monitor.score_samples(rows)).all()
    assert alarms(monitor, rows) == 1
    assert np.mean(blame.argmax(1) == j) > 0.95
    assert problems.rmse(new[column], monitor.expected(rows)[:, j]) < (0.2 if column == "c" else 1e-6)


def test_notes_and_a_wild_training_cell_that_does_not_blunt_the_limit(awkward):
    monitor, new = awkward
    for word in ("'constant'", "'copy'", "'empty'", "row 17 of 'd'"):
        assert word in " ".join(monitor.notes_)
    assert monitor.wild_cells_.tolist() == [[17, 3]]
    assert len(new) >= 95 and alarms(monitor, new.assign(d=new["d"] + 1.5)) > 0.9
    assert alarms(monitor, new.assign(copy=new["copy"] + 0.01)) == 1


def test_saving_changes_nothing(awkward, tmp_path):
    monitor, new = awkward
    monitor.save(tmp_path / "monitor.nlfa")
    loaded, rows = nlfa.load(tmp_path / "monitor.nlfa"), new.assign(a=new["a"] + 1, e=np.nan)
    assert loaded.offset_ == monitor.offset_ and loaded.notes_ == monitor.notes_
    for method in ("decision_function", "contributions", "expected"):
        np.testing.assert_array_equal(getattr(loaded, method)(rows), getattr(monitor, method)(rows))


def test_units_and_threads_change_nothing():
    table, units = linear_table(0, 200, 5), np.logspace(-8, 8, 5)
    scores = fitted(table[:150]).decision_function(table[150:])
    other = fitted(table[:150] * units, n_jobs=2).decision_function(table[150:] * units)
    np.testing.assert_allclose(other, scores, atol=1e-5)


def test_a_slow_process_gets_a_limit_that_holds():
    rng = np.random.default_rng(0)
    state = rng.normal(size=(6000, 15))
    for t in range(1, len(state)):
        state[t] = 0.95 * state[t - 1] + np.sqrt(1 - 0.95**2) * state[t]
    table = state @ rng.normal(size=(15, 15)) + 0.5 * rng.normal(size=state.shape)
    monitor = fitted(table[:500])
    in_sample = np.quantile(monitor.score_samples(table[:500]), 0.01)
    rate = alarms(monitor, table[500:])
    assert rate < 0.06 and 2 * rate < np.mean(monitor.score_samples(table[500:]) < in_sample)


@pytest.mark.parametrize(("rows", "columns"), [(15, 6), (20, 2000)])
def test_few_rows_give_a_cautious_but_useful_limit(rows, columns):
    table = linear_table(1, rows + 200, columns)
    with pytest.warns(UserWarning, match="extrapolated"):
        monitor = nlfa.Monitor(random_state=0).fit(table[:rows])
    new = table[rows:]
    assert alarms(monitor, new) < 0.05
    assert alarms(monitor, new + 4 * np.random.default_rng(0).normal(size=new.shape)) > 0.8
    assert monitor._monitor_.detector.noise.size <= max(columns, 36)


def test_a_column_that_moves_once_does_not_blunt_the_limit():
    table = np.column_stack([linear_table(2, 160, 6), np.arange(160) == 30])
    monitor = fitted(table[:120], false_alarm_rate=0.02)
    assert alarms(monitor, table[120:] + 4 * np.eye(7)[0]) > 0.9


def test_a_long_table_is_sampled(monkeypatch):
    monkeypatch.setattr(monitor_module, "MOST_ROWS", 1500)
    monkeypatch.setattr(calibration, "FITTED_ROWS", 300)
    table = linear_table(3, 9000, 5)
    table[:6000:400, 0] = 1e9
    monitor = fitted(table[:6000].astype(np.float32))
    assert len(monitor._monitor_.held_out) == 1500
    assert len(monitor.wild_cells_) and not (monitor.wild_cells_ % [400, 5]).any()
    assert 0.003 < alarms(monitor, table[6000:]) < 0.025


def test_bad_input_is_named():
    with pytest.raises(NotFittedError):
        nlfa.Monitor().offset_  # noqa: B018
    with pytest.raises(ValueError, match="at least 5 rows"):
        nlfa.Monitor().fit(np.ones((30, 3)))
    with pytest.raises(ValueError, match="'kind' is not numeric"):
        nlfa.Monitor().fit(pd.DataFrame({"x": range(9), "kind": list("abcdefghi")}))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(5, 40), st.integers(1, 7), st.sampled_from([0, 0.3, 0.8]), st.booleans(), st.integers(0, 999)
)
def test_any_small_table_gives_finite_answers_or_a_clear_error(rows, columns, share, whole, seed):
    table = linear_table(seed, rows + 10, columns)
    table = problems.hide(table.round() if whole else table, seed, share)[0]
    try:
        monitor = fitted(table[:rows])
    except ValueError as error:
        assert "at least 5 rows" in str(error)
        return
    assert np.isfinite(monitor.decision_function(table)).all()
    assert np.isfinite(monitor.contributions(table)).all()
    assert np.isfinite(monitor.expected(table)[:, ~np.isnan(table[:rows]).all(0)]).all()
