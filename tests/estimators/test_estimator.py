"""The contract of `NonlinearFactorAnalysis`."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from benchmarks import problems
from nlfa import NonlinearFactorAnalysis
from nlfa.model import cost

X, SOURCES, SIGNAL = problems.mixture(0, 300, 2, 10, 8, gaussian=True)
HOLEY, HIDDEN = problems.hide(X, 0)
FRAME = pd.DataFrame(X, np.arange(300)[::-1], list("abcdefgh"))


def fit(table, *count, **options):
    return NonlinearFactorAnalysis(*count, **{"random_state": 0, **options}).fit(table)


@pytest.fixture(scope="module")
def model():
    return fit(X)


@pytest.fixture(scope="module")
def named():
    return fit(FRAME)


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [NonlinearFactorAnalysis(max_iter=20), NonlinearFactorAnalysis(2, kinds="gaussian", max_iter=20)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_scikit_learns_checks_of_data_frames(check):
    check("NonlinearFactorAnalysis", NonlinearFactorAnalysis(2, max_iter=20))


def test_it_finds_the_factors_and_the_noise(model):
    assert (model.n_components_, model.converged_, model.notes_) == (2, True, [])
    assert model.n_hidden_ > 0 and model.cost_ < model.linear_cost_ - 1
    assert_allclose(model.noise_std_, 0.1, rtol=0.15)
    assert problems.rmse(SIGNAL, model.inverse_transform(model.transform(X))) < 0.06


def test_the_score_is_the_cost_without_what_rows_share(model):
    assert 0 < model.cost_ + model.score(X) < 3
    assert model.score(X) == model.score_samples(X).mean()
    shuffled = np.random.default_rng(0).permuted(X, axis=0)
    assert np.median(model.score_samples(shuffled)) < model.score_samples(X).min()


def test_the_posterior_is_consistent(model):
    plain, full = model.posterior(HOLEY), model.posterior(HOLEY, covariance=True)
    assert plain.cov is None
    assert_array_equal(plain.mean, model.transform(HOLEY))
    assert_allclose(np.diagonal(full.cov, axis1=1, axis2=2), plain.std**2)
    assert (np.linalg.eigvalsh(full.cov) > 0).all()
    assert plain.std.mean() > model.posterior(X).std.mean()


def test_holes_are_filled_and_observed_cells_untouched():
    model = fit(HOLEY)
    filled, std = model.impute(HOLEY, return_std=True)
    assert_array_equal(filled[~HIDDEN], X[~HIDDEN])
    assert_array_equal(std > 0, HIDDEN)
    assert_array_equal(model.impute(HOLEY), filled)
    assert problems.rmse(X, filled, HIDDEN) < 0.2
    assert 0.85 < np.mean((np.abs(filled - X) < 1.645 * std)[HIDDEN]) < 0.95


@pytest.mark.parametrize("seed", [5, 105])
def test_a_wide_table_sheds_the_factors_that_only_stand_in_for_bends(seed):
    table = problems.mixture(seed, 60, 2, 10, 500, 0.2, gaussian=True)[0]
    assert fit(table, random_state=seed).n_components_ == 2


def test_the_first_layer_carries_data_into_the_second_phase_and_then_fades():
    history = fit(problems.mixture(0, 300)[0]).history_
    share = history["first_layer_share"][history["phase"] == 2]
    assert share[:4].min() > 0.15 and share[-1] < 0.02


def test_samples_look_like_the_data(model):
    rows = model.sample(5000, random_state=0)
    assert_allclose(rows.mean(0), X.mean(0), atol=0.1)
    assert_allclose(np.cov(rows.T), np.cov(X.T), atol=0.2)
    assert_allclose(np.median(model.score_samples(rows)), np.median(model.score_samples(X)), atol=0.5)
    assert_array_equal(model.sample(3, random_state=1), model.sample(3, random_state=1))
    assert model.sample(0).shape == (0, 8)
    with pytest.raises(ValueError, match="memory"):
        model.sample(10**13)


def test_results_are_in_the_users_units(model):
    scale, shift = np.geomspace(0.01, 300, 8), np.arange(8) * 50
    other, rows = fit(X * scale + shift), HOLEY * scale + shift
    jacobians = ~HIDDEN @ np.log(scale)
    assert_allclose(other.noise_std_, model.noise_std_ * scale)
    assert_allclose(other.components_, model.components_ * scale)
    assert_allclose([other.mean_, other.scale_], [X.mean(0) * scale + shift, X.std(0) * scale], atol=1e-9)
    assert_allclose(other.cost_, model.cost_ + np.log(scale).sum())
    assert_allclose(other.linear_cost_, model.linear_cost_ + np.log(scale).sum())
    assert_allclose(other.score_samples(rows), model.score_samples(HOLEY) - jacobians)
    assert_allclose(other.inverse_transform(SOURCES), model.inverse_transform(SOURCES) * scale + shift)
    assert_allclose(other.impute(rows, True)[1], model.impute(HOLEY, True)[1] * scale)
    assert_allclose(other.sample(5, 0), model.sample(5, 0) * scale + shift)


def test_factors_are_white_ordered_and_signed(model):
    posterior, step = model.posterior(X, covariance=True), 1e-5
    factors = posterior.mean
    assert_allclose(factors.mean(0), 0, atol=0.03)
    assert_allclose(np.cov(factors.T) + posterior.cov.mean(0), np.eye(2), atol=0.05)

    at = model.inverse_transform
    slopes = np.array([(at(factors + step * e) - at(factors - step * e)) / (2 * step) for e in np.eye(2)])
    assert_allclose(slopes.mean(1), model.components_, atol=0.01)
    power = ((slopes / model.scale_) ** 2).sum((1, 2))
    assert power[0] > power[1]
    assert_allclose(
        model.explained_variance_ratio_, power / power.sum() * model.signal_share_.mean(), atol=0.01
    )
    loadings = model.components_ / model.scale_
    assert_array_equal(loadings.max(1), np.abs(loadings).max(1))


def test_rotation_changes_the_factors_but_no_prediction(model):
    turned = fit(X, rotation="varimax")
    assert np.abs(turned.transform(X) - model.transform(X)).max() > 0.1
    assert_allclose(*(m.inverse_transform(m.transform(HOLEY)) for m in (turned, model)), atol=1e-9)
    assert_array_equal(turned.impute(HOLEY), model.impute(HOLEY))
    assert_array_equal(turned.score_samples(HOLEY), model.score_samples(HOLEY))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("count", [1, 4, 11])
def test_a_given_number_of_factors_is_exact(count, short_search):
    model = fit(X[:80], count)
    assert model.n_components_ == model.transform(X).shape[1] == count
    assert model.weak_factors_[2:].all()


@pytest.mark.parametrize(
    "options", [{"noise": "student"}, {"prior": "mixture"}, {"prior": "independent"}], ids=str
)
def test_each_option_denoises_and_samples(options, short_search):
    model = fit(HOLEY, 2, **options)
    assert problems.rmse(SIGNAL, model.inverse_transform(model.transform(X))) < 0.07
    assert_allclose(model.sample(3000, 0).std(0), 1, atol=0.2)


def test_the_history_follows_the_three_phases(model):
    history = model.history_
    assert {name: len(values) for name, values in history.items()} == dict.fromkeys(
        ["phase", "cost", "n_components", "n_hidden", "first_layer_share"], model.n_iter_
    )
    phase, share = history["phase"], history["first_layer_share"]
    assert set(phase) == {1, 2, 3} and (np.diff(phase) >= 0).all()
    assert share[phase == 1][-1] > 0.9 and share[phase == 2][-1] < 0.05 and not share[phase == 3].any()
    last = [history[name][-1] for name in ("cost", "n_components", "n_hidden")]
    assert last == [model.cost_, model.n_components_, model.n_hidden_]


@pytest.mark.parametrize("max_iter", [1, 2, 3, 5, 8, 13, 21, 34])
@pytest.mark.parametrize(
    "options", [{}, {"n_components": 3, "noise": "student", "prior": "mixture"}], ids=str
)
def test_a_fit_that_is_cut_short_warns_and_works(max_iter, options):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        model = fit(HOLEY, max_iter=max_iter, **options)
    assert 1 <= model.n_iter_ <= max_iter and not model.converged_
    assert model.cost_ <= model.linear_cost_
    assert np.isfinite(model.impute(HOLEY)).all() and np.isfinite(model.sample(3)).all()


def test_a_looser_tolerance_stops_sooner(model):
    loose = fit(X, tol=0.1)
    assert loose.converged_ and loose.n_iter_ < model.n_iter_


def test_a_cost_that_is_not_finite_is_an_error(monkeypatch):
    update, model = cost.update, NonlinearFactorAnalysis()
    monkeypatch.setattr(cost, "update", lambda *arguments: (update(*arguments)[0], np.nan))
    with pytest.raises(FloatingPointError, match="finite"):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.transform(X)


def test_pure_noise_has_no_factors_and_every_method_works():
    noise = np.random.default_rng(0).normal(5, 2, X.shape)
    with pytest.warns(UserWarning, match="No factors"):
        model = fit(noise)
    holey = np.where(HIDDEN, np.nan, noise)
    filled, std = model.impute(holey, return_std=True)
    assert (model.n_components_, model.n_hidden_, len(model.get_feature_names_out())) == (0, 0, 0)
    assert model.posterior(holey, covariance=True).cov.shape == (300, 0, 0)
    assert_allclose(model.inverse_transform(model.transform(holey)) - noise.mean(0), 0, atol=0.01)
    assert_allclose(filled[HIDDEN], 5, atol=0.4)
    assert_allclose(std[HIDDEN], 2, atol=0.2)
    assert_allclose(model.score(noise), -np.log(np.sqrt(2 * np.pi * np.e) * noise.std(0)).sum(), atol=0.1)
    assert_allclose(model.sample(2000, 0).std(0), 2, atol=0.3)
    assert model.set_output(transform="pandas").transform(holey).shape == (300, 0)


def test_a_data_frame_gives_the_same_model_and_keeps_its_labels(model, named):
    assert_array_equal(named.transform(FRAME), model.transform(X))
    factors = copy.copy(named).set_output(transform="pandas").transform(FRAME)
    assert list(factors) == ["factor_1", "factor_2"] and factors.index.equals(FRAME.index)
    assert_array_equal(named.inverse_transform(factors), model.inverse_transform(factors.to_numpy()))
    for table in named.impute(FRAME.mask(HIDDEN), return_std=True):
        assert table.index.equals(FRAME.index) and table.columns.equals(FRAME.columns)


@pytest.mark.parametrize("method", ["transform", "posterior", "impute", "score_samples"])
def test_other_columns_are_refused(model, named, method):
    with pytest.raises(ValueError, match="same order"):
        getattr(named, method)(FRAME.iloc[:, ::-1])
    with pytest.raises(ValueError, match="7 features"):
        getattr(model, method)(X[:, :7])


def test_it_works_in_a_pipeline(short_search):
    pipeline = make_pipeline(NonlinearFactorAnalysis(2, random_state=0), LinearRegression())
    assert pipeline.fit(HOLEY[:200], SOURCES[:200]).score(HOLEY[200:], SOURCES[200:]) > 0.9


def test_a_pickled_model_gives_the_same_answers(model):
    assert_array_equal(pickle.loads(pickle.dumps(model)).impute(HOLEY), model.impute(HOLEY))


def test_the_seed_alone_decides_and_the_input_is_untouched(model):
    table, global_state = X.copy(), np.random.get_state()[1].copy()
    table.flags.writeable = False
    assert_array_equal(fit(table).history_["cost"], model.history_["cost"])
    assert_array_equal(np.random.get_state()[1], global_state)
    assert fit(X, random_state=1).cost_ != model.cost_


def test_threads_change_no_bit():
    table = problems.hide(problems.mixture(1, 1100, 2, 6, 5, gaussian=True)[0], 0, 0.1)[0]
    one, three, rows = fit(table, n_jobs=1), fit(table, n_jobs=3), np.tile(table, (6, 1))
    assert_array_equal(one.history_["cost"], three.history_["cost"])
    assert_array_equal(one.transform(rows), three.transform(rows))


@pytest.mark.filterwarnings("ignore")
def test_progress_goes_to_standard_error_on_request(model, capsys):
    fit(X, max_iter=3)
    assert capsys.readouterr() == ("", "")
    fit(X, max_iter=3, verbose=1)
    out, err = capsys.readouterr()
    assert not out and "cost" in err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_components", value) for value in (0, -1, 2.5, True, None, "mle", 10**6)),
        *(("max_iter", value) for value in (0, 1.5, None)),
        *(("tol", value) for value in (-1, np.nan, "small")),
        ("noise", "cauchy"), ("prior", None), ("rotation", "geomin"), ("n_jobs", 0),
    ],
)  # fmt: skip
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        fit(X, **{name: value})


@pytest.mark.parametrize("cell", [np.inf, 1.0], ids=["refused on reading", "refused on scaling"])
def test_a_failed_refit_keeps_the_older_model(named, cell):
    model = copy.copy(named)
    with pytest.raises(ValueError, match=r"inf|constant"):
        model.fit(pd.DataFrame(cell, range(5), FRAME.columns[::-1]))
    assert_array_equal(model.transform(FRAME), named.transform(FRAME))
