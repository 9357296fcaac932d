"""`time` and `series` on the factor model and the imputer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import plant, rmse, wandering
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import nlfa

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

TRUTH = plant(rows=700)
LOG = TRUTH[:600].mask(np.random.default_rng(0).random((600, 5)) < 0.05)
LOG.iloc[200:230], LOG.iloc[400:440, 2] = np.nan, np.nan
HOLES = LOG.isna().to_numpy()


@pytest.fixture(scope="module")
def model():
    return nlfa.NonlinearFactorAnalysis(2, time=True, max_iter=80, random_state=0).fit(LOG)


@pytest.fixture(scope="module")
def imputer():
    return nlfa.Imputer(time=True, random_state=0).fit(LOG)


def reloaded(estimator, folder):
    estimator.save(folder / "model.nlfa")
    return nlfa.load(folder / "model.nlfa")


def test_gaps_are_filled_far_better_than_by_lines_and_seen_cells_stay(model, imputer):
    truth, lines = TRUTH[:600].to_numpy(), LOG.interpolate(limit_direction="both").to_numpy()
    partial = HOLES & ~HOLES.all(1, keepdims=True)
    for filled in imputer.transform(LOG), model.impute(LOG).to_numpy():
        assert rmse(filled[partial], truth[partial]) < 0.3 * rmse(lines[partial], truth[partial])
        assert (
            rmse(filled[200:230, 0], truth[200:230, 0]) < 0.15
        )  # the daily cycle goes on through a blackout
        assert_array_equal(filled[~HOLES], truth[~HOLES])
    assert imputer.periods_.tolist() == model.periods_.tolist() == [24] and imputer.dynamics_ == "linear"
    assert (imputer.error_ < 0.6 * imputer.baseline_error_).all()


def test_intervals_widen_into_a_gap_and_hold_on_new_rows(model, imputer):
    low, high = imputer.interval(LOG)
    for widths in (high - low)["b"].to_numpy(), model.impute(LOG, return_std=True)[1]["b"].to_numpy():
        assert widths[215] > 1.5 * max(widths[200], widths[229]) and widths[~HOLES[:, 1]].max() == 0
    truth = plant(1, 2000)
    hidden = (np.random.default_rng(1).random(truth.shape) < 0.05) | (np.arange(2000) % 50 < 8)[:, None]
    low, high = imputer.interval(truth.mask(hidden))
    assert 0.85 < ((low <= truth) & (truth <= high)).to_numpy()[hidden].mean() < 0.96


def test_factors_are_smoothed_through_a_blackout(model):
    mean, std, cov = model.posterior(LOG, covariance=True)
    assert std[215].max() > 1.5 * std[200].max() > 2 * std[100].max()
    assert_allclose(np.sqrt(cov.diagonal(0, 1, 2)), std)
    assert rmse(model.inverse_transform(mean)[200:230, 0], TRUTH["a"][200:230]) < 0.2


def test_draws_are_whole_paths(imputer):
    draws = np.array([table["b"][200:230] for table in imputer.draw(LOG, 60)])
    deviations = draws - draws.mean(0)
    assert np.corrcoef(deviations[:, 14], deviations[:, 15])[0, 1] > 0.6
    assert_allclose(draws.mean(0), imputer.transform(LOG)[200:230, 1], atol=0.5)


def test_absent_stamps_are_holes_and_the_rows_order_does_not_matter(imputer):
    rows = np.random.default_rng(0).permutation(np.r_[:200, 229:600])
    assert_allclose(imputer.transform(LOG.iloc[rows]), imputer.transform(LOG)[rows], atol=0.05)


def test_a_forecast_has_future_stamps_and_follows_the_cycle(model):
    mean, low, high = model.forecast(LOG[450:590], 48)
    assert list(mean.index) == list(TRUTH.index[590:638]) and list(mean.columns) == list("abcde")
    assert rmse(mean["a"], TRUTH["a"][590:638]) < 0.15
    assert (high - low)["b"].iloc[-1] > 1.5 * (high - low)["b"].iloc[0]
    assert ((low < mean) & (mean < high)).all().all()
    assert (model.forecast(LOG[450:590], 48, 0.5).high < high).all().all()


def test_a_past_without_stamps_is_counted_from_the_first_training_row(model):
    assert_allclose(model.forecast(LOG[:590].to_numpy(), 5).mean, model.forecast(LOG[:590], 5).mean)
    assert list(model.forecast(LOG[:590].reset_index(drop=True), 2).mean.index) == [590, 591]


def test_a_random_walk_and_a_trend_are_not_pulled_back():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400).cumsum(), 0.1 * np.arange(400) + rng.normal(0, 0.3, 400)])
    model = nlfa.NonlinearFactorAnalysis(1, max_iter=40, time=True, random_state=0).fit(X)
    assert model.forecast(X, 50).mean[-1, 1] == pytest.approx(44.9, abs=1.5)
    X[:, 0] += 40 - X[-1, 0]
    assert model.forecast(X, 10).mean[-1, 0] == pytest.approx(40, abs=5)


def test_the_second_network_forecasts_a_chaotic_map(tmp_path):
    x = [0.3]
    for _ in range(520):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    X = np.array(x)[:, None] + np.random.default_rng(0).normal(0, 0.003, (len(x), 1))
    model = reloaded(nlfa.NonlinearFactorAnalysis(time=True, random_state=0).fit(X[:500]), tmp_path)
    assert model.dynamics_ == "nonlinear"
    assert rmse([model.forecast(X[:t], 1).mean[0] for t in range(500, 510)], X[500:510]) < 0.25 * X.std()


def test_shuffled_rows_are_filled_as_without_time():
    X = np.random.default_rng(0).permutation(LOG.to_numpy())[:40, :2]
    with pytest.warns(UserWarning, match="do not seem to depend"):
        timed = nlfa.Imputer(time=True, random_state=0).fit(X)
    assert timed.dynamics_ == "none"
    assert_array_equal(timed.transform(X), nlfa.Imputer(random_state=0).fit_transform(X))


def mixed_log():
    """Two machines whose rows alternate, with a column of each kind."""
    rng = np.random.default_rng(0)
    cause = wandering(rng, 200, 2, 0.97).ravel()
    level = np.exp(cause + rng.normal(0, 0.1, 400)).round(3)
    return pd.DataFrame(
        {
            "when": np.repeat(pd.date_range("2024", periods=200), 2),
            "heat": cause + rng.normal(0, 0.1, 400),
            "machine": np.tile([7, 8], 200),
            "mode": np.array(["low", "idle", "full"])[np.digitize(cause, [-0.5, 0.5])],
            "rating": np.digitize(cause + rng.normal(0, 0.2, 400), [-1, 0, 1]) + 1.0,
            "calls": rng.poisson(np.exp(cause)).astype(float),
            "lead": np.where(level < 0.5, "<0.5", level.astype(object)),
            "fixed": 1.0,
        }
    )


def test_every_kind_of_column_is_filled_within_its_own_series(tmp_path):
    truth = mixed_log()
    X, rows = truth.copy(), np.flatnonzero(np.arange(400) % 11 == 5)
    X.loc[rows, ["heat", "mode", "rating", "calls", "lead", "fixed"]] = None
    fitted = nlfa.Imputer(time="when", series="machine", random_state=0).fit(X)
    imputer = reloaded(fitted, tmp_path)
    filled, drawn = imputer.transform(X), imputer.draw(X, 1)[0]
    assert_frame_equal(filled, fitted.transform(X))
    assert_frame_equal(filled[["when", "machine"]], X[["when", "machine"]])
    assert not filled.isna().any().any() and rmse(filled["heat"][rows], truth["heat"][rows]) < 0.35
    assert (filled["mode"] == truth["mode"])[rows].mean() > 0.75
    assert rmse(filled["rating"][rows], truth["rating"][rows]) < 0.6 * truth["rating"].std()
    assert (
        set(drawn["rating"]) <= {1, 2, 3, 4} and (drawn["calls"] % 1 == 0).all() and drawn["calls"].min() == 0
    )
    assert_allclose(imputer.probabilities(X)["mode"].sum(axis=1), 1)


def test_stamps_and_labels_are_no_features_of_a_factor_model():
    X = mixed_log().drop(columns="lead")
    X.loc[100:110, "heat"] = np.nan
    model = nlfa.NonlinearFactorAnalysis(1, max_iter=40, time="when", series="machine", random_state=0).fit(X)
    assert list(model.feature_names_in_) == ["heat", "mode", "rating", "calls", "fixed"]
    filled, polars = model.impute(X), pl.from_pandas(X)
    assert_frame_equal(filled.drop(columns="heat"), X.drop(columns="heat"))
    assert model.impute(polars).columns == list(X) and np.allclose(
        model.impute(polars)["heat"], filled["heat"]
    )
    mean, low, _ = model.forecast(X[X["machine"] == 7], 3)
    assert (
        mean.index[0] == pd.Timestamp("2024-07-19")
        and mean["mode"].notna().all()
        and low["mode"].isna().all()
    )
    assert model.forecast(polars.filter(machine=7), 3).mean["when"].to_list() == list(mean.index)
    with pytest.raises(ValueError, match="2 series"):
        model.forecast(X, 3)


def test_a_saved_model_gives_the_same_answers(model, tmp_path):
    again = reloaded(model, tmp_path)
    assert_frame_equal(again.forecast(LOG, 3).high, model.forecast(LOG, 3).high)
    assert_frame_equal(again.impute(LOG), model.impute(LOG))
    assert_array_equal(again.transform(LOG), model.transform(LOG))


def test_threads_do_not_change_the_result(imputer):
    assert_array_equal(
        nlfa.Imputer(time=True, n_jobs=2, random_state=0).fit_transform(LOG), imputer.transform(LOG)
    )


@pytest.mark.parametrize("kind", [nlfa.NonlinearFactorAnalysis, nlfa.Imputer, nlfa.Monitor])
@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"time": 3}, LOG, "time must be None, True, or the name"),
        ({"series": "a"}, LOG, "series must be None unless time is set"),
        ({"time": "clock"}, LOG, "time='clock' needs a data frame that has a column"),
        ({"time": "when"}, LOG.to_numpy(), "needs a data frame"),
        ({"time": True, "series": "a"}, LOG, "'a' has no label in row"),
        ({"time": True}, pd.concat([LOG, LOG]), "is repeated"),
        ({"time": True}, LOG[:10], "at least 20 rows"),
    ],
)
def test_bad_input_is_refused(kind, options, X, message):
    with pytest.raises(ValueError, match=message):
        kind(**options).fit(X)


def test_what_needs_time_or_cannot_have_it_says_so(model):
    with pytest.raises(ValueError, match="steps must be"):
        model.forecast(LOG, 0)
    with pytest.raises(ValueError, match="fitted with time"):
        nlfa.NonlinearFactorAnalysis(1, max_iter=5).fit(LOG[:30]).forecast(LOG, 1)
    with pytest.raises(ValueError, match="in memory"):
        model.impute(pytest.importorskip("dask.array").from_array(LOG.to_numpy()))
    assert not hasattr(model, "partial_fit") and not hasattr(nlfa.Monitor(), "episodes")
