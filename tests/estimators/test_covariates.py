"""Known causes in all three estimators, with and without time."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import rmse, wandering
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import nlfa
from nlfa.messages import ColumnWarning

KNOWN, READINGS = ["heat", "batch"], list("abcdef")
SHIFTS = np.random.default_rng(0).normal(0, 1.5, (3, 6))


def readings(factor, heat, batch):
    warm = (heat - 15) / 8
    columns = [factor, factor + warm**2 / 2, np.tanh(factor + warm), warm - factor, warm, factor / 2 - warm]
    return np.column_stack(columns) + SHIFTS[batch]


def laboratory(rows=500, seed=0):
    """One hidden factor, bent by a measured heat and shifted by a batch, with noise 0.1."""
    rng = np.random.default_rng(seed)
    factor, heat, batch = rng.normal(size=rows), rng.uniform(0, 30, rows).round(1), rng.integers(3, size=rows)
    table = pd.DataFrame(readings(factor, heat, batch) + rng.normal(0, 0.1, (rows, 6)), columns=READINGS)
    table.insert(0, "batch", np.array(["x", "y", "z"])[batch])
    table.insert(3, "heat", heat)
    return table, factor


def with_holes(table, columns, share, seed=0):
    rng = np.random.default_rng(seed)
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < share) for name in columns})


def agreement(model, table, factor):
    return abs(np.corrcoef(model.transform(table)[:, 0], factor)[0, 1])


def reloaded(model, folder):
    model.save(folder / "model.nlfa")
    return nlfa.load(folder / "model.nlfa")


@pytest.fixture(scope="module")
def model():
    return nlfa.NonlinearFactorAnalysis(covariates=KNOWN, random_state=0).fit(laboratory()[0])


@pytest.fixture(scope="module")
def monitor():
    return nlfa.Monitor(covariates=KNOWN, random_state=0).fit(laboratory()[0])


def test_the_factors_are_what_the_covariates_leave(model):
    table, factor = laboratory(seed=1)
    assert model.n_components_ == 1
    assert agreement(model, table, factor) > 0.98  # by chance, 2% of it follows the covariates
    assert [model.kinds_[name] for name in KNOWN] == ["covariate"] * 2
    assert_allclose(model.noise_std_[table.columns.isin(READINGS)], 0.1, rtol=0.25)
    assert np.isnan(model.noise_std_[table.columns.isin(KNOWN)]).all()
    assert model.loadings_.loc[KNOWN].isna().all().all()
    assert abs(model.loadings_.loc["a"].item()) > 0.98
    assert model.communalities_["e"] < 0.15
    assert "factor_1" in model.summary()


def test_parallel_analysis_is_of_the_adjusted_columns():
    rng = np.random.default_rng(0)
    batch = rng.integers(3, size=300)
    table = pd.DataFrame(SHIFTS[batch] + rng.normal(size=(300, 1)) + rng.normal(size=(300, 6)))
    table = table.add_prefix("x").assign(batch=pd.Categorical(batch))
    fitted = nlfa.NonlinearFactorAnalysis(covariates=["batch"], random_state=0).fit(table)
    evidence = fitted.count_evidence(table, counts=[1, 2])
    assert fitted.n_components_ == 1
    assert (evidence.eigenvalue > evidence.parallel_eigenvalue).tolist() == [True, False]
    assert_allclose(fitted.loadings_.iloc[:6, 0], 0.5**0.5, atol=0.1)


def test_covariates_may_have_holes_in_the_fit():
    found = []
    for table, factor in (laboratory(seed=seed) for seed in range(4)):
        holey = with_holes(table, KNOWN, 0.15)
        fitted = nlfa.NonlinearFactorAnalysis(covariates=KNOWN, random_state=0).fit(holey)
        assert fitted.n_components_ == 1
        found.append(agreement(fitted, holey, factor))
    assert np.mean(found) > 0.98  # a row or two whose covariate was guessed wrongly sway a single table


def test_a_hole_in_a_covariate_widens_the_error_bars_and_leaves_other_rows_alone(model):
    table = laboratory(60, seed=1)[0].assign(a=np.nan, b=np.nan, e=np.nan, f=np.nan)
    holey = table.assign(heat=table.heat.mask(table.index < 30))
    whole, part = model.posterior(table), model.posterior(holey)
    assert np.median(part.std[:30] / whole.std[:30]) > 1.5
    assert_allclose(part.mean[30:], whole.mean[30:], atol=1e-9)
    assert_allclose(model.score_samples(holey)[30:], model.score_samples(table)[30:], atol=1e-9)
    assert np.isfinite(model.score_samples(holey)).all()


def test_a_row_of_only_covariates_keeps_the_prior(model):
    table = laboratory(20, seed=1)[0]
    blank = table.assign(**dict.fromkeys(READINGS, np.nan))
    assert_array_equal(model.posterior(blank).std, 1)
    assert np.isnan(model.surprise(blank)).all()
    assert rmse(model.impute(blank).e, table.e) < 0.2


def test_a_table_is_shown_without_its_batch_effect(model):
    table, factor = laboratory(seed=1)
    factors = model.transform(table)
    as_found = model.inverse_transform(factors, covariates=table)
    assert rmse(as_found[READINGS], table[READINGS]) < 0.12
    assert_array_equal(as_found[KNOWN], table[KNOWN])

    moved = model.inverse_transform(factors, covariates=table[["heat"]].assign(batch="y"))
    assert rmse(moved[READINGS], readings(factor, table.heat, 1)) < 0.1
    removed = model.inverse_transform(factors, covariates=table.heat)
    apart = removed[READINGS] - readings(factor, table.heat, 1)
    assert apart.std().max() < 0.12
    assert removed.batch.isna().all()
    assert model.inverse_transform(factors)[KNOWN].isna().all().all()


@pytest.mark.parametrize(
    "given",
    [
        {"heat": 23, "batch": "z"},
        pd.Series({"batch": "z", "heat": 23}),
        [["z", 23]],
        pl.DataFrame({"heat": [23], "batch": ["z"]}),
    ],
)
def test_samples_follow_the_given_covariates(model, given):
    rows = model.sample(2000, 0, covariates=given)
    assert (rows.batch == "z").all() and (rows.heat == 23).all()
    assert rows.e.mean() == pytest.approx(1 + SHIFTS[2, 4], abs=0.05)
    assert rows.e.std() == pytest.approx(0.1, rel=0.3)


def test_samples_otherwise_draw_covariates_like_the_training_rows(model):
    table, rows = laboratory()[0], model.sample(2000, 0)
    assert_allclose(
        *(each.batch.astype(str).value_counts(normalize=True).sort_index() for each in (rows, table)),
        atol=0.04,
    )
    assert_allclose(
        *(each.heat.quantile([0.1, 0.5, 0.9]) for each in (rows, table)), atol=0.1 * table.heat.std()
    )
    assert_allclose(rows[READINGS].std(), table[READINGS].std(), rtol=0.1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"heat": 20, "bach": "x"}, "lacks 'batch'"),
        ({"batch": "w"}, "never saw 'w' in 'batch'"),
        ({"heat": [1, 2]}, "has 2 rows"),
        ({"heat": "warm"}, "'heat' is not numeric"),
        ([1, 2, 3], "an array of 2 columns"),
    ],
)
def test_bad_values_of_covariates_are_refused(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.sample(3, covariates=given)


@pytest.mark.parametrize("kind", [nlfa.NonlinearFactorAnalysis, nlfa.Imputer, nlfa.Monitor])
@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (["warmth"], "lacks: 'warmth'"),
        ([1.5], "list of the names"),
        (["label"], "'label' is not numeric"),
        (["cage"], "of which 'cage' has 150; the limit is 128"),
    ],
)
def test_bad_covariates_are_refused(kind, covariates, message):
    table = laboratory(300)[0].assign(cage=pd.Categorical(np.arange(300) // 2))
    table = table.assign(label=[f"row {k}" for k in range(300)]) if covariates == ["label"] else table
    with pytest.raises(ValueError, match=message):
        kind(covariates=covariates).fit(table)
    with pytest.raises(ValueError, match="'cage' has a level for nearly every row"):
        kind(covariates=["cage"]).fit(laboratory(40)[0].assign(cage=pd.Categorical(range(40))))
    with pytest.raises(ValueError, match="Every column is a covariate"):
        kind(covariates=KNOWN).fit(table[KNOWN])


def test_each_of_many_batches_has_its_own_effect():
    rng = np.random.default_rng(0)
    batch, factor = rng.integers(25, size=600), rng.normal(size=600)
    X = np.column_stack(
        [rng.normal(0, 2, (25, 6))[batch] + rng.normal(factor[:, None], 0.3, (600, 6)), batch]
    )
    fitted = nlfa.NonlinearFactorAnalysis(covariates=[6], kinds={6: "category"}, random_state=0).fit(X)
    assert fitted.n_components_ == 1
    assert agreement(fitted, X, factor) > 0.95


def test_the_batch_of_counts_is_no_factor():
    rng = np.random.default_rng(0)
    batch, factor = rng.integers(2, size=400), rng.normal(size=400)
    logs = 1.5 + np.outer(factor, rng.normal(0, 0.5, 15)) + np.outer(batch - 0.5, rng.normal(0, 1.5, 15))
    table = pd.DataFrame(rng.poisson(np.exp(logs))).add_prefix("gene").assign(batch=batch == 1)
    fitted = nlfa.NonlinearFactorAnalysis(covariates=["batch"], random_state=0).fit(table)
    assert fitted.kinds_["gene0"] == "count"
    assert fitted.n_components_ == 1
    assert agreement(fitted, table, factor) > 0.93


@pytest.mark.parametrize("prior", ["mixture", "independent"])
def test_other_priors_take_covariates(prior):
    table, factor = laboratory(300)
    holey = with_holes(table, ["heat", "a"], 0.05)
    options = dict(covariates=KNOWN, prior=prior, noise="student", random_state=0)
    assert agreement(nlfa.NonlinearFactorAnalysis(1, **options).fit(holey), holey, factor) > 0.97


def test_a_constant_covariate_or_a_copy_of_one_does_no_harm():
    table, factor = laboratory(300)
    table = table.assign(site=1.0, kelvin=table.heat + 273.15)
    with pytest.warns(ColumnWarning):
        fitted = nlfa.NonlinearFactorAnalysis(1, covariates=[*KNOWN, "site", "kelvin"], random_state=0).fit(
            table
        )
    assert agreement(fitted, table, factor) > 0.98
    with pytest.warns(ColumnWarning, match="beyond their range in the fit.*'site'"):
        assert_allclose(fitted.surprise(table.assign(site=2.0)), fitted.surprise(table))


def test_a_long_table_a_stream_and_a_saved_model_keep_their_covariates(model, tmp_path):
    table, factor = laboratory(5000, seed=1)
    holey = with_holes(table, KNOWN, 0.002)
    again = reloaded(model, tmp_path)
    assert_array_equal(again.transform(holey[:200]), model.transform(holey[:200]))
    assert_frame_equal(again.sample(5, 0), model.sample(5, 0))
    assert agreement(again.partial_fit(holey), table, factor) > 0.98
    lazy = nlfa.NonlinearFactorAnalysis(1, covariates=KNOWN, random_state=0).fit(dd.from_pandas(holey, 3))
    assert agreement(lazy, table, factor) > 0.98


def test_the_imputer_uses_covariates_and_leaves_their_holes(tmp_path):
    table = laboratory()[0]
    holey = with_holes(with_holes(table, READINGS, 0.3), KNOWN, 0.05, seed=1)
    imputer = reloaded(nlfa.Imputer(covariates=KNOWN, random_state=0).fit(holey), tmp_path)
    filled, (low, high), draws = imputer.transform(holey), imputer.interval(holey), imputer.draw(holey, 8)
    holes = holey[READINGS].isna().to_numpy()

    def at_holes(frame):
        return frame[READINGS].to_numpy()[holes]

    assert rmse(at_holes(filled), at_holes(table)) < 0.3
    assert 0.85 < np.mean((at_holes(low) <= at_holes(table)) & (at_holes(table) <= at_holes(high))) < 0.97
    assert rmse(at_holes(draws[0]), at_holes(draws[1])) < 0.5
    for each in filled, low, draws[0]:
        assert_frame_equal(each[KNOWN], holey[KNOWN])
    assert imputer.categories_ == {}
    assert np.isnan(imputer.error_).tolist() == table.columns.isin(KNOWN).tolist()


def test_the_monitor_never_blames_a_covariate(monitor, tmp_path):
    table, monitor = laboratory(1000, seed=1)[0], reloaded(monitor, tmp_path)
    assert np.mean(monitor.predict(table) < 0) < 0.03
    assert np.mean(monitor.predict(with_holes(table, KNOWN, 0.3)) < 0) < 0.04
    faulty = table.assign(e=table.e + 1)
    blame = pd.DataFrame(monitor.contributions(faulty), columns=table.columns)
    assert np.mean(monitor.predict(faulty) < 0) > 0.95
    assert np.mean(blame.idxmax(axis=1) == "e") > 0.95
    assert not blame[KNOWN].any().any()
    assert_array_equal(monitor.expected(faulty)[KNOWN], table[KNOWN])


def test_weather_that_the_fit_never_saw_raises_a_warning_and_few_alarms(monitor):
    rng = np.random.default_rng(1)
    heat = rng.uniform(30, 45, 300)
    table = pd.DataFrame(rng.normal(readings(rng.normal(size=300), heat, 0), 0.1), columns=READINGS)
    table = table.assign(heat=heat, batch="x")[monitor.feature_names_in_]
    with pytest.warns(ColumnWarning, match="beyond their range in the fit.*'heat'"):
        assert np.mean(monitor.predict(table) < 0) < 0.05
    with warnings.catch_warnings(action="error"):
        monitor.predict(laboratory(seed=2)[0])


def boiler(rows=500, seed=0):
    """Four sensors that follow a slow hidden cause, a load that jumps about, and a shift."""
    rng = np.random.default_rng(seed)
    cause, load, night = (
        wandering(rng, rows, 1, 0.97),
        rng.normal(size=(rows, 1)),
        rng.random((rows, 1)) < 0.5,
    )
    signal = cause * [0.5, 0.5, -0.5, 0] + load * [1, -1, 2, 1] + night * [0, 1, 0, -2]
    table = pd.DataFrame(rng.normal(signal, 0.1), columns=list("abcd"))
    return table.assign(load=load, shift=np.where(night[:, 0], "night", "day")), cause[:, 0]


def test_a_forecast_follows_the_future_covariates(tmp_path):
    table, cause = boiler()
    past, future = with_holes(table[:-6], ["load", "a"], 0.03), table[-6:]
    fitted = nlfa.NonlinearFactorAnalysis(covariates=["load", "shift"], time=True, random_state=0).fit(past)
    fitted = reloaded(fitted, tmp_path)
    assert fitted.n_components_ == 1
    assert agreement(fitted, table, cause) > 0.97
    mean, low, high = fitted.forecast(past, 6, covariates=future)
    assert rmse(mean[list("abcd")], future[list("abcd")]) < 0.35
    assert_array_equal(mean[["load", "shift"]], future[["load", "shift"]])
    assert (high.d - low.d).max() < 0.7
    _, low, high = fitted.forecast(past, 6, covariates=future[["shift"]])
    assert (high.d - low.d).min() > 2
    with pytest.raises(ValueError, match="Give their future values"):
        fitted.forecast(past, 6)


def test_an_outage_is_filled_from_the_covariates():
    table = boiler()[0]
    holey = with_holes(table, ["load", "shift"], 0.02)
    holey.loc[200:209, list("abcd")] = np.nan
    holey.loc[200:209, ["load", "shift"]] = table
    imputer = nlfa.Imputer(covariates=["load", "shift"], time=True, random_state=0).fit(holey)
    tables = [imputer.transform(holey), *imputer.draw(holey, 15)]
    errors = [rmse(filled.loc[200:209, list("abcd")], table.loc[200:209, list("abcd")]) for filled in tables]
    assert errors[0] < 0.3 and np.median(errors[1:]) < 0.4  # one draw in five wanders further
    for filled in tables[:2]:
        assert_series_equal(filled.load, holey.load)
        assert_series_equal(filled["shift"], holey["shift"])


def test_a_monitor_in_time_allows_for_a_jump_in_a_covariate(tmp_path):
    monitor = nlfa.Monitor(covariates=["load", "shift"], time=True, random_state=0).fit(boiler()[0])
    monitor, table = reloaded(monitor, tmp_path), with_holes(boiler(200, seed=1)[0], ["load"], 0.03)
    hard = table.copy()
    hard.loc[100:, ["a", "b", "c", "d", "load"]] += 2.5 * np.array([1, -1, 2, 1, 1])
    with warnings.catch_warnings(action="ignore", category=ColumnWarning):
        assert np.mean(monitor.predict(hard) < 0) < 0.05
    faulty = table.assign(d=table.d + (table.index >= 100))
    blame = pd.DataFrame(monitor.contributions(faulty), columns=table.columns)
    assert monitor.predict(faulty)[100] == -1
    assert blame.idxmax(axis=1)[100] == "d"
    assert not blame[["load", "shift"]].any().any()


def numbered(effects, rows=160, columns=30):
    rng = np.random.default_rng(0)
    study, cause = rng.integers(len(effects), size=rows), rng.normal(size=(rows, 1))
    signal = cause * rng.normal(size=columns)
    return np.column_stack([rng.normal(signal + effects[study], 0.3), study + 1]), signal


@pytest.mark.parametrize("estimator", [nlfa.NonlinearFactorAnalysis, nlfa.Imputer, nlfa.Monitor])
def test_numbered_batches_are_levels_and_stay_numbers(estimator, tmp_path, small_ensemble):
    X, signal = numbered(np.random.default_rng(1).normal(size=(4, 30)))
    with pytest.warns(UserWarning, match="taken as levels.*column 30"):
        model = reloaded(estimator(n_components=1, covariates=[30], random_state=0).fit(X), tmp_path)
    if estimator is nlfa.NonlinearFactorAnalysis:
        clean = model.denoise(X, remove=[30])
        assert np.std(clean[:, :30] - signal, axis=0).mean() < 0.15 and (clean[:, 30] == X[:, 30]).all()
        assert set(model.sample(50, 0)[:, 30]) == {1, 2, 3, 4}
    else:
        holey = np.where(np.arange(31) == 0, np.nan, X)
        found = model.transform(holey) if estimator is nlfa.Imputer else model.expected(holey)
        assert np.std(found[:, 0] - X[:, 0]) < 0.4 and (found[:, 30] == X[:, 30]).all()


@pytest.mark.parametrize("doses", [np.arange(4.0), np.zeros(5), np.arange(-5.0, 6) ** 2 / 10])
def test_a_numbered_amount_stays_an_amount(doses):
    X = numbered(np.outer(doses, np.random.default_rng(1).normal(size=30)))[0]
    model = nlfa.NonlinearFactorAnalysis(1, covariates=[30], random_state=0).fit(X)
    assert (model.sample(2, covariates=[2.5])[:, 30] == 2.5).all() and not model.notes_
