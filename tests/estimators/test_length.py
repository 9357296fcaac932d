"""All three estimators learn from every row of a long table, a stream or a Dask collection."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nlfa
from benchmarks.problems import hide, mixture, rmse
from nlfa import Imputer, Monitor, NonlinearFactorAnalysis
from nlfa.imputation import fitting as imputer_fitting
from nlfa.imputation import members, streaming
from nlfa.learning import fitting
from nlfa.monitoring import calibration
from nlfa.persistence import container

VALUES = mixture(1, 12_000, 2, 8, 8, gaussian=True)[0]
ROWS, NEW = hide(VALUES[:8000], 0, 0.1)[0], VALUES[8000:]
POSED, SAMPLE = hide(NEW, 1, 0.1)[0], 150


@pytest.fixture(scope="module", autouse=True)
def early_limits():
    """Tables count as long much sooner."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(imputer_fitting, "MOST_ROWS", SAMPLE)
        patch.setattr(members, "RECIPES", (members.RECIPES[0], members.MemberRecipe(4, 12, clustered=False)))
        patch.setattr(streaming, "SAMPLE_ROWS", 2500)
        patch.setattr(calibration, "FITTED_ROWS", SAMPLE)
        patch.setattr(nlfa.estimators.monitor, "FITTED_ROWS", SAMPLE)
        yield


def error(imputer):
    holes = np.isnan(POSED)
    return rmse(NEW[holes], imputer.transform(POSED)[holes])


def coverage(imputer):
    low, high = imputer.interval(POSED)
    return ((low <= NEW) & (high >= NEW))[np.isnan(POSED)].mean()


def streamed(model, rows, size=250):
    for first in range(0, len(rows), size):
        model.partial_fit(rows[first : first + size])
    return model


def alarms(monitor, rows=NEW):
    return np.mean(monitor.predict(rows) < 0)


@pytest.fixture(scope="module")
def short_imputer():
    return Imputer(random_state=0).fit(ROWS[:SAMPLE])


@pytest.fixture(scope="module")
def short_monitor():
    return Monitor(random_state=0).fit(ROWS[:SAMPLE])


@pytest.mark.parametrize("lazy", [False, True], ids=["array", "dask"])
def test_an_imputer_gains_from_all_rows_and_knows_its_error(short_imputer, lazy):
    rows = ROWS.copy()
    rows[7777, 2] = 1e9
    with dask.config.set(scheduler="synchronous"), pytest.warns(UserWarning, match="row 7777 of column 2"):
        imputer = Imputer(random_state=0).fit(da.from_array(rows, chunks=(3000, -1)) if lazy else rows)
    assert error(imputer) < 0.9 * error(short_imputer)
    assert np.sqrt(np.mean(imputer.error_**2)) == pytest.approx(error(imputer), rel=0.15)
    assert 0.87 < coverage(imputer) < 0.94
    assert not np.isnan(imputer.draw(POSED[:50], 2)).any()


def test_an_imputer_gains_from_a_stream_however_it_is_interrupted(short_imputer, tmp_path):
    straight = streamed(pickle.loads(pickle.dumps(short_imputer)), ROWS[SAMPLE:900])
    straight.save(tmp_path / "imputer.nlfa", rows=True)
    resumed = nlfa.load(tmp_path / "imputer.nlfa")
    for imputer in straight, resumed:
        streamed(imputer, ROWS[900:5000])
    assert_array_equal(resumed.transform(POSED[:200]), straight.transform(POSED[:200]))
    assert error(straight) < 0.95 * error(short_imputer)
    assert np.sqrt(np.mean(straight.error_**2)) == pytest.approx(error(straight), rel=0.15)
    assert 0.87 < coverage(straight) < 0.94


def test_a_stream_lifts_the_bound_of_a_column_that_turns_out_to_be_negative():
    high, low = ROWS[ROWS[:, 0] > 0][:SAMPLE], ROWS[ROWS[:, 0] < 0][:SAMPLE]
    free, bound = (Imputer(min_value=least, random_state=0).partial_fit(high) for least in (None, {0: 0}))
    posed = np.where(np.arange(8) == 0, np.nan, low)
    assert free.transform(posed)[:, 0].min() >= 0
    assert free.partial_fit(low).transform(posed)[:, 0].min() < -0.1
    assert bound.partial_fit(low).transform(posed)[:, 0].min() >= 0


def detection(monitor, size=0.6):
    """The share of small faults that are caught when 1% of normal rows raise an alarm."""
    return np.mean(
        monitor.score_samples(NEW + size * np.eye(8)[3]) < np.quantile(monitor.score_samples(NEW), 0.01)
    )


@pytest.mark.parametrize("lazy", [False, True], ids=["array", "dask"])
def test_a_monitor_gains_from_all_rows_and_keeps_its_rate(short_monitor, lazy):
    with dask.config.set(scheduler="synchronous"):
        monitor = Monitor(random_state=0).fit(da.from_array(ROWS, chunks=(3000, -1)) if lazy else ROWS)
    assert 0.005 < alarms(monitor, POSED) < 0.017
    assert detection(monitor) > detection(short_monitor) + 0.05


def test_a_monitor_gains_from_a_stream_however_it_is_interrupted(short_monitor, tmp_path):
    straight = streamed(Monitor(random_state=0), ROWS[:100], 50)
    straight.save(tmp_path / "young.nlfa", rows=True)
    resumed = nlfa.load(tmp_path / "young.nlfa")
    for monitor in straight, resumed:  # the same rows as the short monitor's settle the structure
        streamed(monitor.partial_fit(ROWS[100:SAMPLE]), ROWS[SAMPLE:1150])
    resumed.save(tmp_path / "older.nlfa", rows=True)
    resumed = streamed(nlfa.load(tmp_path / "older.nlfa"), ROWS[1150:])
    assert_array_equal(resumed.score_samples(NEW), streamed(straight, ROWS[1150:]).score_samples(NEW))
    assert 0.003 < alarms(straight, POSED) < 0.017
    assert detection(straight) > detection(short_monitor) + 0.05


@pytest.mark.filterwarnings("ignore:Wild cells")
@pytest.mark.parametrize("share, fitted", [(0.01, 1000), (0.0005, SAMPLE)], ids=["common", "rare"])
def test_faults_among_the_further_rows_do_not_blunt_a_monitor(share, fitted, monkeypatch):
    for module in calibration, nlfa.estimators.monitor:
        monkeypatch.setattr(module, "FITTED_ROWS", fitted)
    rng = np.random.default_rng(0)
    rows = np.where(rng.random(ROWS.shape) < share, rng.choice([-8, 8], ROWS.shape), ROWS)[:4000]
    for monitor in Monitor(random_state=0).fit(rows), streamed(Monitor(random_state=0), rows, 1000):
        assert detection(monitor, 1.0) > 0.9 and alarms(monitor, NEW + 2 * np.eye(8)[3]) > 0.9


@pytest.mark.parametrize("kind", [Imputer, Monitor])
def test_covariates_with_holes_are_learned_from_all_rows(kind):
    rng = np.random.default_rng(0)
    known = rng.normal(size=(12_000, 1))
    full = np.hstack([known, VALUES + known * np.linspace(-1, 1, 8)])
    rows = hide(full[:3000], 0, 0.05)[0]
    for model in (
        kind(covariates=[0], random_state=0).fit(rows),
        streamed(kind(covariates=[0], random_state=0), rows),
    ):
        posed = np.where(np.arange(9) == 8, np.nan, full[-500:])
        found = model.transform(posed) if kind is Imputer else model.expected(posed)
        assert rmse(full[-500:, 8], found[:, 8]) < 0.25


@pytest.mark.parametrize("model", ["short_imputer", "short_monitor"])
def test_a_model_saved_without_its_running_means_answers_but_cannot_go_on(model, request, tmp_path):
    model, path = request.getfixturevalue(model), tmp_path / "model.nlfa"
    model.save(path, rows=True)
    container.write(path, container.read(path) | {"learning": None})
    old = nlfa.load(path)
    with pytest.raises(ValueError, match="Fit it again"):
        old.partial_fit(ROWS[:10])
    ask = "transform" if isinstance(model, Imputer) else "score_samples"
    assert_allclose(getattr(old, ask)(POSED[:20]), getattr(model, ask)(POSED[:20]))


@pytest.mark.parametrize("ratio, prior", [(0, "gaussian"), (0.6, "gaussian"), (0.6, "mixture")])
def test_a_factor_too_faint_for_the_search_is_found_and_none_is_made_up(ratio, prior, monkeypatch):
    monkeypatch.setattr(fitting, "SEARCH_ROWS", 300)
    rng = np.random.default_rng(5)
    factor, signs = rng.normal(size=5000), rng.choice([-1, 1], 16)
    rows = mixture(0, 5000, 2, 8, 16, gaussian=True)[0] + 0.1 * np.sqrt(ratio / 16) * np.outer(factor, signs)
    assert NonlinearFactorAnalysis(kinds="gaussian", random_state=0).fit(rows[:300]).n_components_ == 2
    model = NonlinearFactorAnalysis(kinds="gaussian", prior=prior, random_state=0).fit(rows)
    assert model.n_components_ == 2 + (ratio > 0)
    if ratio:  # at best the root of ratio / (1 + ratio), which is 0.61
        assert abs(np.corrcoef(model.transform(rows)[:, -1], factor)[0, 1]) > 0.5
