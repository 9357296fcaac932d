"""`Imputer`: its fills, intervals and draws, on numbers and on mixed tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_iris
from sklearn.impute import KNNImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nlfa
from benchmarks.problems import hide, mixture, rmse
from nlfa import Imputer

TRUTH = mixture(0, 900, 2, 10, 8, gaussian=True)[0]
HOLEY, HIDDEN = hide(TRUTH, 0)
NEW = slice(400, None)


@pytest.fixture(scope="module")
def imputer():
    return Imputer(random_state=0).fit(HOLEY[:400])


@pytest.fixture(scope="module")
def flowers():
    """The truth, the same with holes, and an imputer fitted to that."""
    iris = load_iris(as_frame=True)
    truth = iris.data.set_axis(["a", "b", "c", "d"], axis=1).assign(
        kind=iris.target_names[iris.target],
        size=pd.Categorical(np.where(iris.data.iloc[:, 2] > 4, "large", "small")),
        first=pd.array(iris.target == 0, dtype="boolean"),
    )
    truth.index = truth.index[::-1] * 2
    holey = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.15)
    return truth, holey, Imputer(random_state=0).fit(holey)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([Imputer(random_state=0)])
def test_estimator_checks(estimator, check, small_ensemble):
    check(estimator)


def test_new_rows_are_filled_better_than_by_neighbours_and_observed_cells_stay(imputer):
    filled, rival = imputer.transform(HOLEY[NEW]), KNNImputer().fit(HOLEY[:400]).transform(HOLEY[NEW])
    assert rmse(TRUTH[NEW], filled, HIDDEN[NEW]) < 0.7 * rmse(TRUTH[NEW], rival, HIDDEN[NEW])
    np.testing.assert_array_equal(filled[~HIDDEN[NEW]], TRUTH[NEW][~HIDDEN[NEW]])


def test_fills_approach_the_exact_conditional_mean_of_a_gaussian():
    rng = np.random.default_rng(1)
    root = rng.normal(size=(4, 4))
    rows, covariance = rng.normal(size=(1500, 4)) @ root, root.T @ root
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    std = np.sqrt(covariance[0, 0] - slopes @ covariance[1:, 0])
    imputer, asked = Imputer(random_state=0).fit(rows[:1200]), rows[1200:] * [np.nan, 1, 1, 1]
    assert rmse(asked[:, 1:] @ slopes, imputer.transform(asked)[:, 0]) < 0.2 * std
    low, high = imputer.interval(asked)
    assert np.mean((high - low)[:, 0]) == pytest.approx(2 * 1.645 * std, rel=0.15)


@pytest.fixture(scope="module")
def four_tables(imputer):
    """Each with its holes and its imputer. One alone has a coverage that varies by 0.02 with the seed."""
    cases = [(TRUTH, HOLEY, imputer)]
    for seed in 1, 2, 3:
        truth = mixture(seed, 900, 2, 10, 8, gaussian=True)[0]
        holey = hide(truth, seed)[0]
        cases.append((truth, holey, Imputer(random_state=seed).fit(holey[:400])))
    return cases


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_share_of_new_holes(four_tables, level):
    shares = []
    for truth, holey, imputer in four_tables:
        (low, high), hidden = imputer.interval(holey[NEW], level), np.isnan(holey[NEW])
        shares.append(((low <= truth[NEW]) & (truth[NEW] <= high))[hidden].mean())
        np.testing.assert_array_equal((high - low)[~hidden], 0)
    assert np.mean(shares) == pytest.approx(level, abs=0.06)


def test_the_stated_error_is_near_the_real_one(imputer):
    real = rmse(TRUTH[NEW], imputer.transform(HOLEY[NEW]), HIDDEN[NEW])
    assert np.sqrt(np.mean(imputer.error_**2)) == pytest.approx(real, rel=0.3)
    np.testing.assert_allclose(imputer.baseline_error_, 1, rtol=0.3)


def test_draws_scatter_around_the_fill_and_a_rows_holes_move_together(imputer):
    rows = np.vstack([HOLEY[400:440], np.full(8, np.nan)])
    draws, seen = imputer.draw(rows, 400), ~np.isnan(rows)
    assert (draws[:, seen] == rows[seen]).all()
    apart = (draws.mean(0) - imputer.transform(rows))[~seen] / draws.std(0)[~seen]
    assert np.abs(apart).mean() < 0.15
    assert rmse(np.corrcoef(TRUTH.T), np.corrcoef(draws[:, -1].T)) < 0.1
    assert rmse(np.corrcoef(TRUTH.T), np.eye(8)) > 0.4


def test_a_blank_row_gets_the_columns_means_and_spreads(imputer):
    blank, seen = np.full((1, 8), np.nan), HOLEY[:400]
    np.testing.assert_allclose(imputer.transform(blank)[0], np.nanmean(seen, 0), atol=1e-9)
    np.testing.assert_allclose(imputer.draw(blank, 1000)[:, 0].std(0), np.nanstd(seen, 0), rtol=0.15)
    low, high = imputer.interval(blank)
    assert 0.85 < np.mean((low < TRUTH) & (high > TRUTH)) < 0.95


def test_a_row_gets_the_same_fill_alone(imputer):
    together = imputer.transform(HOLEY[400:420])
    alone = [imputer.transform(row[None])[0] for row in HOLEY[400:420]]
    np.testing.assert_allclose(alone, together, atol=1e-4)


def test_threads_do_not_change_the_result(imputer):
    threaded = Imputer(random_state=0, n_jobs=2).fit(HOLEY[:400])
    np.testing.assert_array_equal(threaded.transform(HOLEY), imputer.transform(HOLEY))
    np.testing.assert_array_equal(threaded.draw(HOLEY, 2), imputer.draw(HOLEY, 2))


def test_levels_are_filled_rightly_and_keep_their_types(flowers):
    truth, holey, imputer = flowers
    filled = imputer.transform(holey)
    assert filled.dtypes.equals(truth.dtypes) and filled.index.equals(truth.index)
    pd.testing.assert_frame_equal(filled.mask(holey.isna()), holey)
    for name in ("kind", "size", "first"):
        assert (filled[name] == truth[name])[holey[name].isna()].mean() > 0.85
    for table in imputer.draw(holey, 2):
        assert table.dtypes.equals(truth.dtypes) and set(table["kind"]) == set(truth["kind"])


def test_probabilities_add_up_and_agree_with_the_fill(flowers):
    _, holey, imputer = flowers
    chances = imputer.probabilities(holey)
    assert list(chances) == list(imputer.categories_) == ["kind", "size", "first"]
    np.testing.assert_allclose(chances["kind"].sum(axis=1), 1)
    assert chances["kind"].idxmax(axis=1).tolist() == imputer.transform(holey)["kind"].tolist()


def test_a_level_informs_the_numbers(flowers):
    truth, _, imputer = flowers
    only_kind = truth.mask(np.tile(truth.columns != "kind", (150, 1)))
    lengths = imputer.transform(only_kind).groupby("kind")["c"].mean()
    np.testing.assert_allclose(lengths, truth.groupby("kind")["c"].mean(), atol=0.6)


def test_an_unseen_level_counts_as_missing_but_stays(flowers):
    truth, _, imputer = flowers
    with pytest.warns(UserWarning, match="'rose' in 'kind'"):
        assert imputer.transform(truth[:1].assign(kind="rose"))["kind"].item() == "rose"
    with pytest.warns(UserWarning, match="'rose' in 'kind'"):
        assert imputer.probabilities(truth[:1].assign(kind="rose"))["kind"].iloc[0].idxmax() == "setosa"


def test_saving_and_pickling_change_nothing(flowers, tmp_path):
    _, holey, imputer = flowers
    imputer.save(tmp_path / "imputer.nlfa", rows=True)
    for copy in (nlfa.load(tmp_path / "imputer.nlfa"), pickle.loads(pickle.dumps(imputer))):
        for ask in (lambda m: m.transform(holey), lambda m: m.interval(holey)[0], lambda m: m.draw(holey)[0]):
            pd.testing.assert_frame_equal(ask(copy), ask(imputer), check_exact=True)


def test_fills_respect_bounds_and_a_column_that_was_never_negative():
    rows = np.where(np.arange(8) == 0, np.maximum(HOLEY[:150], 0), HOLEY[:150])
    imputer, holes = Imputer(max_value={1: 0.2}, random_state=0).fit(rows), np.isnan(rows)
    for table in (imputer.transform(rows), *imputer.interval(rows), *imputer.draw(rows)):
        assert table[:, 0].min() >= 0 and table[holes[:, 1], 1].max() == 0.2
        assert table[holes[:, 2], 2].min() < 0
    assert imputer.interval(rows)[0][holes[:, 0], 0].min() == 0


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
def test_pixels_that_are_almost_always_blank_get_finite_intervals():
    truth = load_digits().data[:400, :32]
    holey, hidden = hide(truth, 0)
    low, high = Imputer(random_state=0).fit(holey).interval(holey)
    assert np.isfinite(high - low).all() and ((low <= truth) & (truth <= high))[hidden].mean() > 0.88


def test_empty_constant_and_date_columns():
    frame = pd.DataFrame(HOLEY[:60, :3], columns=["a", "b", "c"]).assign(
        none=np.nan, same=[7.0, np.nan] * 30, day=pd.date_range("2024-01-01", periods=60)
    )
    with pytest.warns(UserWarning) as caught:
        filled = Imputer(random_state=0).fit_transform(frame)
    assert all(any(f"'{name}'" in str(w.message) for w in caught) for name in ("none", "same", "day"))
    assert filled["none"].isna().all() and (filled["same"] == 7).all() and filled["day"].equals(frame["day"])


def test_it_drops_into_a_pipeline_with_a_marker_and_indicators():
    marked = pd.DataFrame(np.nan_to_num(HOLEY[:150, 1:], nan=-999)).add_prefix("x")
    pipeline = make_pipeline(Imputer(missing_values=-999, add_indicator=True, random_state=0), Ridge())
    assert (
        pipeline.set_output(transform="pandas").fit(marked, TRUTH[:150, 0]).score(marked, TRUTH[:150, 0])
        > 0.8
    )
    np.testing.assert_array_equal(pipeline[0].transform(marked)["missingindicator_x0"], HIDDEN[:150, 1])


def test_a_failed_refit_keeps_the_old_imputer(imputer):
    copy = pickle.loads(pickle.dumps(imputer))
    with pytest.raises(ValueError, match="infinity"):
        copy.fit(np.full((5, 3), np.inf))
    np.testing.assert_array_equal(copy.transform(HOLEY[:9]), imputer.transform(HOLEY[:9]))


def test_columns_labelled_by_years_cannot_change_places():
    frame = pd.DataFrame(HOLEY[:40, :3], columns=[2020, 2021, 2022])
    with pytest.raises(ValueError, match="same order"):
        Imputer(random_state=0).fit(frame).transform(frame[[2022, 2021, 2020]])


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=20)
@given(st.integers(1, 25), st.integers(1, 6), st.floats(0, 0.9), st.integers(-8, 8), st.integers(0, 99))
def test_any_small_table_gets_finite_fills_inside_their_intervals(rows, columns, share, power, seed):
    holey = hide(TRUTH[seed : seed + rows, :columns] * 10.0**power, seed, share)[0]
    imputer, fillable = Imputer(random_state=seed).fit(holey), ~np.isnan(holey).all(0)
    filled, (low, high) = imputer.transform(holey), imputer.interval(holey)
    assert np.isfinite(imputer.draw(holey, 2)[:, :, fillable]).all()
    assert ((low <= filled) & (filled <= high) & np.isfinite(high - low))[:, fillable].all()
