"""A confirmatory model, as its users meet it."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from commands import refusal, succeeds
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.base import clone

import nlfa
from nlfa import NonlinearFactorAnalysis

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)

PATTERN = {"calm": ["a1", "a2", "a3", "a4"], "bold": ["b1", "b2", "b3", "b4"]}
ITEMS = PATTERN["calm"] + PATTERN["bold"]
SIZES = np.array([0.8, -0.7, 0.7, 0.6, 0.6, 0.7, 0.75, 0.8])
TRUTH = np.eye(2).repeat(4, axis=0) * SIZES[:, None]
OPTIONS = [part for name, own in PATTERN.items() for part in ("--factor", f"{name}={','.join(own)}")]


def responses(seed=0, rows=1000, loadings=TRUTH, correlation=0.4, means=0.0):
    """Also returns the factors."""
    rng, K = np.random.default_rng(seed), loadings.shape[1]
    Phi = correlation + (1 - correlation) * np.eye(K)
    factors = rng.multivariate_normal(np.zeros(K), Phi, rows) + means
    y = rng.normal(factors @ loadings.T, np.sqrt(1 - (loadings @ Phi * loadings).sum(1)))
    return pd.DataFrame(y, columns=ITEMS if len(loadings) == 8 else None), factors


def rated(X):
    return X.map(lambda y: 1.0 + np.searchsorted([-1.2, -0.4, 0.4, 1.2], y))


def fitted(X, pattern=PATTERN, **options):
    return NonlinearFactorAnalysis(pattern=pattern, random_state=0, **options).fit(X)


def two_sites(record=rated, rows=1600):
    """The south is 0.5 calmer, a3 is easier there, and b2 loads less."""
    south = np.arange(rows) % 2
    X, factors = responses(1, rows, means=np.outer(south, [0.5, 0]))
    X["a3"] += 0.6 * south
    X["b2"] -= 0.45 * south * factors[:, 1]
    return record(X).assign(site=np.where(south, "south", "north"))


@pytest.fixture(scope="module")
def survey():
    X, factors = responses()
    X = rated(X).mask(np.random.default_rng(0).random(X.shape) < 0.1)
    return X, factors, fitted(X)


@pytest.fixture(scope="module")
def sites():
    return fitted(two_sites(), groups="site")


def test_ratings_with_holes_give_the_true_loadings_and_exact_zeros(survey):
    X, factors, model = survey
    assert list(model.loadings_) == list(PATTERN) == model.get_feature_names_out().tolist()
    assert ((model.loadings_ == 0) == (TRUTH == 0)).all().all() and not model.components_[TRUTH.T == 0].any()
    assert (np.abs(model.loadings_ - TRUTH) <= 3.5 * model.loadings_std_error_).all().all()
    assert model.loadings_std_error_.max().max() < 0.04
    assert_allclose(model.tested_loadings_, model.loadings_, atol=0.03)
    assert model.factor_correlation_.iloc[0, 1] == pytest.approx(0.4, abs=0.08)
    assert_allclose(
        np.corrcoef(model.transform(X).T, factors.T).diagonal(2) ** 2, model.reliability_, atol=0.04
    )
    filled = model.impute(X)
    assert ((filled - rated(responses()[0])) ** 2)[X.isna()].mean().mean() < 0.8 * X.var().mean()


def test_a_true_pattern_fits_and_costs_less_than_free_loadings(survey):
    found = survey[2].fit_indices_
    assert (found.name, found["df"]) == ("WLSMV", 19) and found["p_value"] > 0.01 and found["cfi"] > 0.99
    assert found["rmsea_low"] <= found["rmsea"] <= found["rmsea_high"] and found["srmr"] < 0.04
    assert found["cost"] < found["free_linear_cost"] == found["free_curved_cost"]
    assert "the fit is good" in survey[2].summary() and not survey[2].bends_.any()


def test_the_scores_of_numbers_are_the_regression_scores():
    X = responses(rows=4000)[0]
    model = fitted(X, kinds="gaussian")
    L, Phi = model.components_.T, model.factor_correlation_.to_numpy()
    weights = np.linalg.solve(L @ Phi @ L.T + np.diag(model.noise_std_**2), L @ Phi)
    assert_allclose(model.transform(X), (X - model.mean_) @ weights, atol=0.01)


def test_a_missing_loading_and_a_pair_of_residuals_come_first():
    loadings = TRUTH.copy()
    loadings[3, 1] = 0.35
    X = responses(loadings=loadings)[0]
    X[["b1", "b2"]] += np.random.default_rng(5).normal(0, 0.6, (1000, 1))
    model = fitted(X, kinds="gaussian")
    changes = model.modification_indices_
    assert changes["chi_square"].is_monotonic_decreasing and len(changes) == 8 + 28
    first = {(row.kind, row.column, row.other) for row in changes.head(2).itertuples()}
    assert first == {("loading", "a4", "bold"), ("residual", "b1", "b2")}
    assert model.fit_indices_["p_value"] < 1e-6 and "so it lacks some" in " ".join(model.summary().split())
    freed = fitted(X, PATTERN | {"bold": [*PATTERN["bold"], "a4"]}, kinds="gaussian")
    assert freed.loadings_.loc["a4", "bold"] == pytest.approx(0.35, abs=0.08) and freed.cost_ < model.cost_


def test_a_bend_is_told_from_a_missing_loading():
    X, factors = responses(rows=600)
    X["b4"] += factors[:, 1] ** 2
    model = fitted(X, kinds="gaussian")
    found = model.fit_indices_
    assert found["free_curved_cost"] + 0.1 < found["cost"] < found["free_linear_cost"]
    assert model.bends_.idxmax() == "b4" and "share of their variance: b4" in " ".join(
        model.summary().split()
    )


def test_a_bifactor_pattern_has_uncorrelated_factors_and_its_omegas():
    loadings = np.column_stack([np.tile([0.7, 0.5, 0.6, 0.4], 3), 0.5 * np.eye(3).repeat(4, axis=0)])
    pattern = {name: np.flatnonzero(own) for name, own in zip("gxyz", loadings.T, strict=True)}
    model = fitted(responses(0, 3000, loadings, 0)[0].to_numpy(), pattern, kinds="gaussian")
    assert_allclose(model.factor_correlation_, np.eye(4), atol=1e-12)
    assert_allclose(model.loadings_, loadings, atol=0.08)
    parts, noise = loadings.sum(0) ** 2, (1 - (loadings**2).sum(1)).sum()
    expected = np.array([parts.sum(), parts[0]]) / (parts.sum() + noise)
    assert_allclose(
        model.scales_.loc["g", ["omega", "omega_hierarchical"]].astype(float), expected, atol=0.025
    )
    assert model.fit_indices_["df"] == 42 and len(nlfa.plot.paths(model).texts) == 4 + 12 + 2 * 24
    plt.close("all")


def test_two_factors_that_are_nearly_one_are_called_so():
    model = fitted(responses(rows=2000, correlation=0.96)[0], kinds="gaussian")
    assert model.factor_correlation_.iloc[0, 1] > 0.93 and "may be one factor" in " ".join(
        model.summary().split()
    )


def test_sums_are_keyed_and_prorated_and_have_their_reliabilities():
    X, factors = responses(rows=3000)
    model = fitted(X := rated(X))
    keyed, scale = X[PATTERN["calm"]].assign(a2=6 - X["a2"]), model.scales_.loc["calm"]
    total = keyed.sum(axis=1)
    assert scale["reversed"] == ["a2"] and scale["items"] == PATTERN["calm"]
    assert_allclose(model.sum_scores(X)[:, 0], total)
    assert scale["alpha"] == pytest.approx(4 / 3 * (1 - keyed.var().sum() / total.var()))
    told = np.polyval(np.polyfit(factors[:, 0], total, 5), factors[:, 0])
    assert scale["omega"] == pytest.approx(told.var() / total.var(), abs=0.02)
    holed = pd.DataFrame([[5, 2, np.nan, np.nan, 1, np.nan, np.nan, np.nan]], columns=ITEMS)
    assert_allclose(model.sum_scores(holed), [[18, np.nan]])


def test_words_sum_as_their_numbers_do():
    X = rated(responses(rows=300)[0])
    words = X.map(
        lambda x: ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"][int(x) - 1]
    )
    assert_allclose(fitted(words).sum_scores(words), fitted(X).sum_scores(X))


def test_every_kind_of_column_goes_with_covariates_and_weights():
    rng, X = np.random.default_rng(0), responses(rows=1500)[0]
    age = rng.normal(size=1500)
    X += np.outer(age, [0.6, 0, 0, 0, 0.6, 0, 0, 0])
    X = X.assign(a1=X["a1"] > 0, a2=np.exp(X["a2"]), a3=np.maximum(X["a3"], 0), b1=rated(X[["b1"]])["b1"])
    X["b2"] = np.where(X["b2"] > 0, "most", rng.choice(["this", "that"], 1500))
    X = X.assign(b3=np.floor(np.exp(1 + X["b3"])), age=age, w=rng.uniform(0.5, 2, 1500))
    model = fitted(X, covariates=["age"], weights="w", rules="none")
    assert_allclose(model.loadings_.loc[ITEMS].abs(), np.abs(TRUTH), atol=0.09)
    assert model.fit_indices_["df"] == 19 and model.fit_indices_["p_value"] > 0.01
    assert model.fit_indices_["n_rows"] == pytest.approx(X["w"].sum() ** 2 / (X["w"] ** 2).sum(), abs=15)
    assert "b2" not in model.scales_.loc["bold", "items"]


def test_the_biased_columns_are_flagged_and_the_means_are_free_of_them(sites):
    ladder, dif = sites.invariance_, sites.dif_
    flagged = set(dif.index[dif["flagged"]])  # one sample in twenty has a third by chance
    assert {"a3", "b2"} <= flagged and len(flagged) <= 3 and dif["flagged"].dtype == bool
    assert ladder["df"].to_dict() == {
        "configural": 38,
        "metric": 44,
        "scalar": 50,
        "partial": 50 - 2 * len(flagged),
    }
    assert ladder["rejected"].tolist() == [False, True, True, False]
    assert abs(dif.loc["a3", "shift"] - 0.6) < 3 * dif.loc["a3", "shift_std_error"] < 0.2
    assert abs(dif.loc["b2", "slope"] + 0.45) < 3 * dif.loc["b2", "slope_std_error"] < 0.25
    south = sites.group_factors_.xs("south", level="group")
    assert (np.abs(south["mean"] - [0.5, 0]) < 3 * south["mean_std_error"]).all()
    assert (np.abs(south["std"] - 1) < 3 * south["std_std_error"]).all()
    assert south.filter(like="error").max().max() < 0.08


def test_yes_or_no_answers_are_compared_too():
    model = fitted(two_sites(lambda X: 1.0 * (X > 0.2), 4000), groups="site")
    assert model.dif_.query("flagged").index.tolist() == ["a3", "b2"]
    assert model.group_factors_.loc[("calm", "south"), "mean"] == pytest.approx(0.5, abs=0.13)


def test_a_groups_own_copy_differs_in_nothing():
    X = responses(rows=300)[0]
    model = fitted(pd.concat([X.assign(g=g) for g in "xyz"]), groups="g", kinds="gaussian")
    alone = fitted(X, kinds="gaussian").fit_indices_["chi_square"]
    assert_allclose(model.invariance_["chi_square"], 3 * alone, atol=1e-3)
    assert_allclose(model.group_factors_[["mean", "std"]], [[0, 1]] * 6, atol=1e-3)
    assert not model.dif_["flagged"].any()


@settings(max_examples=5)
@given(st.permutations(ITEMS), st.integers(0, 1000))
def test_the_fit_depends_on_no_order_unit_or_sign(order, seed):
    X = responses(rows=300)[0]
    moved = (X * np.random.default_rng(seed).normal(0, 100, 8) + 7)[order].sample(frac=1, random_state=seed)
    first, second = (fitted(each, kinds="gaussian") for each in (X, moved))
    assert_allclose(first.fit_indices_[:"srmr"], second.fit_indices_[:"srmr"], atol=1e-3)
    assert_allclose(first.loadings_.abs(), second.loadings_.loc[ITEMS].abs(), atol=0.01)


def test_a_saved_model_gives_the_same_tests_and_follows_a_flip(sites, tmp_path):
    sites.save(tmp_path / "model.nlfa")
    loaded, X = nlfa.load(tmp_path / "model.nlfa"), two_sites(rows=20)
    assert not loaded.holds_rows_ and loaded.summary() == sites.summary() and clone(loaded).pattern == PATTERN
    assert_series_equal(loaded.fit_indices_, sites.fit_indices_)
    assert_frame_equal(loaded.dif_, sites.dif_)
    assert_allclose(loaded.transform(X), sites.transform(X))
    loaded.name_factors({"calm": "tense"}, flip=["tense"])
    assert_allclose(
        loaded.group_factors_.loc["tense", "mean"], -sites.group_factors_.loc["calm", "mean"], atol=1e-3
    )
    assert loaded.scales_.loc["tense", "reversed"] == ["a1", "a3", "a4"]
    assert_allclose(loaded.sum_scores(X)[:, 0], 24 - sites.sum_scores(X)[:, 0])


def test_a_table_that_is_streamed_keeps_its_pattern(small_samples):
    model = fitted(responses(rows=6000)[0], kinds="gaussian")
    assert model.fit_indices_["n_rows"] < 6000 and ((model.loadings_ == 0) == (TRUTH == 0)).all().all()
    assert_allclose(model.loadings_, TRUTH, atol=0.04)
    assert model.loadings_std_error_.max().max() < 0.013


def test_a_linear_fit_without_a_pattern_is_tested_too():
    X = responses(rows=500)[0]
    one, two = (fitted(X, None, n_components=count, kinds="gaussian", rotation="oblimin") for count in (1, 2))
    assert (one.fit_indices_["df"], two.fit_indices_["df"]) == (20, 13)
    assert one.fit_indices_["p_value"] < 1e-6 < 0.01 < two.fit_indices_["p_value"]
    assert_allclose(
        one.fit_indices_[:"srmr"],
        fitted(X, {"all": ITEMS}, kinds="gaussian").fit_indices_[:"srmr"],
        atol=1e-3,
    )
    assert sorted(two.scales_["items"]) == list(PATTERN.values())
    with pytest.raises(AttributeError, match="fitted with a pattern"):
        two.dif_  # noqa: B018
    with pytest.raises(AttributeError, match="not from a stream"):
        two.partial_fit(X).fit_indices_  # noqa: B018


def test_a_column_outside_the_pattern_changes_no_test():
    X = responses(rows=400)[0]
    with pytest.warns(UserWarning, match="does not name 'other'"):
        model = fitted(X.assign(other=X["a1"] + np.random.default_rng(1).normal(size=400)), kinds="gaussian")
    found, alone = model.fit_indices_, fitted(X, kinds="gaussian").fit_indices_
    assert not model.loadings_.loc["other"].any() and found["cost"] < found["free_linear_cost"]
    assert_allclose(found[:"srmr"], alone[:"srmr"], atol=1e-3)


@pytest.mark.parametrize(
    ("labels", "reason"), [(np.arange(400) % 20, "there are 20"), (np.arange(400) < 9, "has 9")]
)
def test_groups_that_cannot_be_compared_say_why(labels, reason):
    with pytest.warns(UserWarning, match=reason):
        model = fitted(responses(rows=400)[0].assign(g=labels), groups="g")
    with pytest.raises(AttributeError, match=reason):
        model.invariance_  # noqa: B018


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": {"f": ["a1", "a2", "zz"]}}, "lacks: 'zz', for 'f'"),
        ({"pattern": {"f": "a1"}}, "a dict from each factor's name"),
        ({"pattern": {}}, "a dict from each factor's name"),
        ({"pattern": {"f": ["a1", "a2", "a1"]}}, "'a1' twice"),
        ({"pattern": PATTERN | {"f": ["a1"]}}, "'f' needs at least two columns"),
        ({"pattern": {"f": ["a1", "a2"]}}, "cannot be identified: other loadings on 'f'"),
        ({"pattern": PATTERN | {"f": ["a1", "a2"]}}, "cannot be identified: other loadings on 'f'"),
        ({"pattern": {"f": ITEMS, "g": ITEMS}}, "'f' and 'g' name the same columns"),
        ({"pattern": {"f": [*ITEMS, "same"]}}, "'same', which is constant"),
        ({"pattern": {"f": [*ITEMS, "twin"]}}, "'twin', which is a copy of 'a1'"),
        ({"covariates": ["b1"]}, "'b1', which is a covariate"),
        ({"groups": "b1"}, "'b1', which gives the groups"),
        ({"time": True}, "does not work with time"),
        ({"rotation": "varimax"}, "does not work with rotation"),
        ({"prior": "mixture"}, "does not work with prior"),
        ({"n_components": 3}, "to 2, so it cannot be 3"),
    ],
)
def test_a_refusal_names_its_cause(options, message):
    X = responses(rows=60)[0]
    with pytest.raises(ValueError, match=message):
        fitted(X.assign(same=1.0, twin=2 * X["a1"]), **options)


def test_a_pattern_takes_no_stream(survey):
    assert not hasattr(survey[2], "partial_fit") and not hasattr(clone(survey[2]), "partial_fit")


def test_the_command_writes_the_validation_and_a_saved_model_writes_it_again(tmp_path):
    file, out, name = tmp_path / "in.csv", tmp_path / "out", "<b>$x$"
    two_sites(rows=1000).assign(spare=np.arange(1000) % 7).replace("south", "z<i>").to_csv(file, index=False)
    options = *OPTIONS, "--groups", "site", "--name", f"bold={name}"
    said = succeeds("fit", file, "--out", out, *options).out
    assert "spare (in no factor)" in said and "equal intercepts are rejected" in said and "a3 and b2" in said
    facts, text = json.loads((out / "summary.json").read_text()), (out / "summary.txt").read_text()
    assert facts["fit_indices"]["statistic"] == "WLSMV" and facts["pattern"]["calm"] == PATTERN["calm"]
    assert [row["name"] for row in facts["dif"] if row["flagged"]] == ["a3", "b2"]
    page, scores = (out / "report.html").read_text("utf-8"), pd.read_csv(out / "factors.csv")
    for title in "Fit", "What to change", "Scales", "Whether the groups answer alike":
        assert f"\n{title}\n" in text and f"<h2>{title}</h2>" in page
    assert 'alt="Path diagram' in page and name not in page and "z<i>" not in page
    assert scores["calm_sum"].between(4, 20).all() and scores["calm_sum"].corr(scores["calm"]) > 0.9
    assert "calm_tested" in pd.read_csv(out / "loadings.csv")
    assert succeeds("info", out / "model.nlfa", "--loadings").out.split() == text.split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--factor", "f"], "is not NAME=COLUMN"),
        (["--factor", "f=a1,zz,a2"], "zz"),
        (["--factor", "f=a1,a2"], "--factor: the pattern cannot be identified"),
        ([*OPTIONS, "--factor", "calm=a1,a2,b1"], "is given twice"),
        ([*OPTIONS, "--rotation", "oblimin"], "does not work with --rotation"),
        ([*OPTIONS, "--factors", "3"], "does not work with --factors 3"),
        ([*OPTIONS, "--exclude", "a1"], "keeps out of the fit"),
        ([*OPTIONS[:2], "--kind", "b1=real"], "which is in no --factor"),
    ],
)
def test_the_command_refuses_by_name(options, message, tmp_path):
    responses(rows=60)[0].to_csv(tmp_path / "in.csv", index=False)
    assert message in refusal("fit", tmp_path / "in.csv", "--out", tmp_path / "out", *options)
