"""Oblique rotations, named factors, and the numbers that go into a paper."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from fixtures import make
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import ndtri
from sklearn.exceptions import NotFittedError

import nlfa
from benchmarks.problems import questionnaire
from nlfa.persistence import container
from nlfa.psychometrics import residuals
from nlfa.psychometrics.rotations import matched

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

ANSWERS, PATTERN, CORRELATION = questionnaire(0, rows=800, holes=0.05)
NUMBERS = questionnaire(0, rows=800, levels=0)[0]
TABLES = ("loadings_", "loadings_std_error_", "factor_correlation_", "residual_correlation_")
LISTS = ("communalities_", "curvature_", "reliability_", "major_factors_", "residual_rms_")
NAMES = ["calm", "drive", "warmth"]


def fit(X, n_components=3, **options):
    return nlfa.NonlinearFactorAnalysis(n_components, random_state=0, **options).fit(X)


def numbers(model):
    return {name: np.asarray(getattr(model, name)) for name in TABLES + LISTS}


@pytest.fixture(scope="module")
def fitted():
    return fit(ANSWERS, rotation="oblimin")


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.fixture(scope="module")
def plain():
    return fit(NUMBERS, kinds="gaussian")


def test_oblimin_finds_correlated_traits_the_right_way_up(model):
    _, order, congruences = matched(PATTERN, model.loadings_.to_numpy())
    assert congruences.min() > 0.98
    assert_allclose(model.factor_correlation_.to_numpy()[np.ix_(order, order)], CORRELATION, atol=0.1)
    assert model.loadings_.index.tolist() == list(ANSWERS)
    assert model.major_factors_.all() and (np.diff(model.explained_variance_ratio_) < 0).all()
    apart = (model.loadings_.to_numpy()[:, order] - PATTERN) / model.loadings_std_error_.to_numpy()[:, order]
    assert 0.7 < np.sqrt(np.mean(apart**2)) < 1.3


@pytest.mark.parametrize("rotation", ["oblimin", "promax"])
def test_an_oblique_rotation_changes_no_prediction(plain, rotation):
    turned, rows = fit(NUMBERS, kinds="gaussian", rotation=rotation), NUMBERS.mask(NUMBERS > 1.5)
    assert_array_equal(turned.impute(rows), plain.impute(rows))
    assert_array_equal(turned.score_samples(rows), plain.score_samples(rows))
    again = [each.inverse_transform(each.transform(rows)) for each in (turned, plain)]
    assert_allclose(*again, atol=1e-9)
    L, Phi = turned.loadings_.to_numpy(), turned.factor_correlation_.to_numpy()
    assert np.abs(Phi - np.eye(3)).max() > 0.2
    assert_allclose(np.diag(L @ Phi @ L.T), plain.communalities_, atol=1e-9)
    assert_allclose(turned.explained_variance_ratio_.sum(), plain.explained_variance_ratio_.sum())
    assert_array_equal(plain.factor_correlation_, np.eye(3))


def test_scores_and_their_doubts_add_up_to_the_correlations(model):
    posterior = model.posterior(ANSWERS, covariance=True)
    assert_allclose(np.cov(posterior.mean.T) + posterior.cov.mean(0), model.factor_correlation_, atol=0.03)
    assert_allclose(model.reliability_, posterior.mean.var(0), atol=0.03)
    assert_allclose(model.posterior(ANSWERS[:1] * np.nan, covariance=True).cov[0], model.factor_correlation_)


def test_spare_factors_stay_out_of_an_oblique_rotation():
    model = fit(NUMBERS, 6, kinds="gaussian", rotation="oblimin")
    assert model.major_factors_.tolist() == [True] * 3 + [False] * 3
    assert np.abs(model.factor_correlation_ - np.eye(6)).max().max() < 0.6
    assert model.loadings_std_error_.max().max() < 0.4


def test_a_rotation_that_splits_a_trait_makes_no_further_major_factor():
    rng = np.random.default_rng(0)
    traits, facets = rng.normal(size=(3000, 2)), rng.normal(size=(3000, 4))
    X = 0.7 * traits.repeat(8, axis=1) + 0.3 * facets.repeat(4, axis=1) + 0.6 * rng.normal(size=(3000, 16))
    model = fit(X, 4, kinds="gaussian", rotation="oblimin")
    assert model.explained_variance_ratio_.min() > 0.1
    assert model.major_factors_.tolist() == [True, True, False, False] and "set to 2" in " ".join(
        model.summary().split()
    )


def test_residuals_are_the_correlations_less_the_models():
    model = fit(NUMBERS, 2, kinds="gaussian")
    expected = (NUMBERS.corr() - model.loadings_ @ model.loadings_.T) * (1 - np.eye(15))
    assert model.n_hidden_ == 0 and expected.abs().max().max() > 0.15
    assert_allclose(model.residual_correlation_, expected, atol=0.02)
    assert model.residual_rms_ == pytest.approx(np.sqrt((expected**2).sum().sum() / (15 * 14)), rel=0.05)


def test_residuals_show_two_ratings_that_share_their_wording():
    rng = np.random.default_rng(0)
    responses = 0.6 * rng.normal(size=(2000, 1)) + 0.8 * rng.normal(size=(2000, 12))
    responses[:, :2] += 0.4 * rng.normal(size=(2000, 1))
    ratings = np.where(rng.random((2000, 12)) < 0.2, np.nan, np.digitize(responses, [-1, 0, 1]))
    found = fit(ratings, 1).residual_correlation_
    assert 0.08 < found.loc[0, 1] < 0.16 and found.iloc[2:, 2:].abs().max().max() < 0.08


def test_a_wide_table_has_residuals_among_some_columns(monkeypatch):
    monkeypatch.setattr(residuals, "MOST_COLUMNS", 8)
    model = fit(NUMBERS, kinds="gaussian")
    assert model.residual_correlation_.columns.tolist() == list(NUMBERS)[::2]
    assert model.residual_rms_ < 0.03 and "among 8 of the columns" in model.summary()


def test_curvature_tells_a_bend_from_a_line():
    rng = np.random.default_rng(0)
    s = rng.permutation(ndtri((np.arange(600) + 0.5) / 600))  # no chance tail, which a fit may follow or not
    model = fit(np.column_stack([s, -s, s, s**2, s + s**2 / 2]) + rng.normal(0, 0.15, (600, 5)), 1)
    assert_allclose(model.curvature_, [0, 0, 0, 1, 1 / 3], atol=0.05)
    assert model.communalities_.min() > 0.9 and abs(model.loadings_.iloc[3, 0]) < 0.25
    assert model.loadings_.index.tolist() == [0, 1, 2, 3, 4] and "Curvature is above" in model.summary()


def test_axes_that_the_data_leave_open_have_wide_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2)).repeat(5, axis=1) + rng.normal(size=(1000, 10))  # two equal factors
    loose, held = (fit(X, 2, kinds="gaussian", rotation=rotation) for rotation in (None, "varimax"))
    assert loose.loadings_std_error_.mean().mean() > 0.1 and held.loadings_std_error_.max().max() < 0.035


def test_independent_sources_fix_their_axes():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.73, 1.73, (1000, 2)).repeat(5, axis=1) + rng.normal(0, 0.4, (1000, 10))
    model = fit(X, 2, kinds="gaussian", prior="independent")
    assert 0.02 < model.loadings_std_error_.max().max() < 0.04  # fits to twelve such tables spread by 0.02


def test_columns_of_every_kind_and_those_set_aside():
    rng, s = np.random.default_rng(0), np.random.default_rng(1).normal(size=600)
    y = 0.8 * s[:, None] + 0.6 * rng.normal(size=(600, 6))
    X = pd.DataFrame({"a": y[:, 0], "flat": 1.0, "b": y[:, 1], "yes": y[:, 2] > 0, "mirror": 3 - 2 * y[:, 0]})
    X["rare"], X["empty"] = rng.poisson(np.exp(y[:, 3] - 1)), np.nan
    X["place"] = np.where(y[:, 4] > 0, "north", rng.choice(["east", "west"], 600))
    model = fit(X, 1, kinds={"rare": "count"})
    loadings = model.loadings_["factor_1"] * np.sign(model.loadings_.iloc[0, 0])
    assert_allclose(loadings[["a", "b", "yes", "mirror"]], [0.8, 0.8, 0.8, -0.8], atol=0.08)
    assert abs(loadings["place"]) == pytest.approx(0.8, abs=0.08) and 0.4 < loadings["rare"] < 0.7
    for table in (loadings, model.loadings_std_error_["factor_1"], model.communalities_, model.curvature_):
        assert table.index[table.isna()].tolist() == ["flat", "empty"]
    found = model.residual_correlation_
    assert found.loc["a", "b"] == -found.loc["mirror", "b"] and np.isnan(found.loc["a", "mirror"])
    assert model.residual_rms_ < 0.05 and "nan" not in model.summary(sort=True).lower()
    assert model.count_evidence(X, counts=[1])["held_out_error"][1] < 0.9


@pytest.mark.parametrize("rotation", [None, "oblimin"])
def test_no_factors(rotation, tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 5))
    fit(X, "auto", rotation=rotation).name_factors([]).save(tmp_path / "model.nlfa")
    model = nlfa.load(tmp_path / "model.nlfa")
    assert model.loadings_.shape == model.loadings_std_error_.shape == (5, 0)
    assert model.major_factors_.shape == model.reliability_.shape == (0,)
    assert not model.communalities_.any() and not model.curvature_.any()
    assert_allclose(model.residual_correlation_, np.corrcoef(X.T) - np.eye(5), atol=0.01)
    assert "0 factors" in model.summary()
    evidence = model.count_evidence(X)
    assert evidence["held_out_error"].min() > 0.99
    assert evidence["eigenvalue"][1] < evidence["parallel_eigenvalue"][1]


def test_more_factors_than_columns_have_no_errors():
    model = fit(NUMBERS.iloc[:200, :2], 3, rotation="promax")
    assert model.loadings_.notna().all().all() and model.loadings_std_error_.isna().all().all()


def test_names_and_signs_follow_into_every_output(model, fitted, tmp_path):
    signs = np.array([1, -1, 1])
    assert model.name_factors(NAMES, flip=["drive"]) is model
    model.set_output(transform="pandas").save(tmp_path / "model.nlfa")
    before = fitted.posterior(ANSWERS, covariance=True)
    for named in (model, nlfa.load(tmp_path / "model.nlfa"), pickle.loads(pickle.dumps(model))):
        scores = named.transform(ANSWERS)
        assert list(scores) == list(named.loadings_) == list(named.reliability_.index) == NAMES
        assert_allclose(scores, before.mean * signs, atol=1e-12)
        assert_allclose(named.posterior(ANSWERS, True).cov, before.cov * np.outer(signs, signs), atol=1e-12)
        assert_allclose(named.inverse_transform(scores[NAMES[::-1]]), fitted.inverse_transform(before.mean))
        assert_allclose(named.components_, fitted.components_ * signs[:, None])
        assert_allclose(named.loadings_, fitted.loadings_ * signs)
        assert_allclose(named.loadings_std_error_, fitted.loadings_std_error_, rtol=1e-3)
        assert_allclose(named.factor_correlation_, fitted.factor_correlation_ * np.outer(signs, signs))
        assert "warmth" in named.summary()


def test_a_dict_renames_some_and_a_new_fit_forgets(model, fitted):
    model.name_factors({"factor_2": "drive"}, flip=["factor_2", 0]).name_factors({}, flip="factor_1")
    assert list(model.loadings_) == ["factor_1", "drive", "factor_3"]
    assert_allclose(model.components_, fitted.components_ * [[1], [-1], [1]])
    assert model.fit(NUMBERS[:100]).get_feature_names_out()[1] == "factor_2"


@pytest.mark.parametrize(
    ("names", "flip", "message"),
    [
        (["a", "b"], (), "each of the 3"),
        ("abc", (), "a list"),
        (["a", "b", "a"], (), "different"),
        (["a", "b", 3], (), "text"),
        ({"factor_9": "a"}, (), "No factor is named 'factor_9'"),
        (NAMES, ["clam"], "flip lists 'clam'"),
        (NAMES, [3], "flip lists 3"),
        (["factor_2", "factor_1", "c"], ["factor_1"], "Give its position"),
    ],
)
def test_bad_names_change_nothing(model, fitted, names, flip, message):
    with pytest.raises(ValueError, match=message):
        model.name_factors(names, flip=flip)
    assert_frame_equal(model.loadings_, fitted.loadings_)


def test_names_follow_a_stream_through_its_fresh_starts():
    def rows(seed):
        return questionnaire(seed, rows=700, levels=0)[0]

    model = nlfa.NonlinearFactorAnalysis(3, kinds="gaussian", rotation="oblimin", random_state=0)
    leaders = model.partial_fit(rows(0)).loadings_.abs().idxmax().str[0]
    model.name_factors(leaders.to_dict(), flip=["B"])
    for seed in range(1, 12):
        model.partial_fit(rows(seed))
        assert_allclose(model.loadings_[["A", "B", "C"]], PATTERN * [1, -1, 1], atol=0.12)
        assert_array_equal(np.sign(model.components_.sum(1)), np.sign(model.loadings_.sum()))
    assert model.factor_correlation_.loc["A", "B"] == pytest.approx(-CORRELATION[0, 1], abs=0.05)
    assert model.loadings_std_error_.max().max() < 0.03 and model.residual_rms_ < 0.01

    for seed in range(12, 18):  # two items come to share their noise
        model.partial_fit(rows(seed).assign(A1=lambda X: 0.6 * X["A1"] + 0.8 * X["C1"]))
    assert model.residual_correlation_.loc["A1", "C1"] > 0.1


def test_a_stream_says_when_a_named_factor_is_gone():
    rng = np.random.default_rng(0)
    early = np.outer(rng.normal(size=60), [1, 1, 1, 0, 0, 0]) + rng.normal(0, 0.5, (60, 6))
    late = np.outer(rng.normal(size=900), [0, 0, 0, 1, 1, 1]) + rng.normal(0, 0.5, (900, 6))
    model = nlfa.NonlinearFactorAnalysis(1, kinds="gaussian", random_state=0).partial_fit(early)
    with pytest.warns(UserWarning, match="none is now like 'first'"):
        model.name_factors(["first"]).partial_fit(late)
    assert list(model.loadings_) == ["factor_1"]


def test_a_model_in_time_is_named_and_counts_fewer_rows():
    rng, s = np.random.default_rng(0), np.zeros((400, 2))
    for t in range(1, 400):
        s[t] = 0.9 * s[t - 1] + 0.44 * rng.normal(size=2)
    X = s.repeat(3, axis=1) + rng.normal(0, 0.5, (400, 6))
    timed, alone = (fit(X, 2, kinds="gaussian", rotation="promax", time=time) for time in (True, None))
    assert (timed.loadings_std_error_ > 1.5 * alone.loadings_std_error_).all().all()
    before = timed.transform(X)
    assert_allclose(timed.name_factors(["u", "v"], flip=["v"]).transform(X), before * [1, -1])
    assert "independent rows" in timed.summary() and len(timed.count_evidence(X, counts=[2])) == 1


def test_a_saved_model_gives_the_same_numbers(model, tmp_path):
    model.set_params(rotation=None).save(tmp_path / "model.nlfa")  # the fit's rotation is what counts
    np.testing.assert_equal(numbers(nlfa.load(tmp_path / "model.nlfa")), numbers(model))


@pytest.mark.parametrize(
    ("section", "entry", "value"),
    [
        ("factor_names", "names", ["a", "a", "b"]),
        ("reporting", "factor_correlation", np.ones((3, 3))),
        ("reporting", "effective_rows", 0),
        ("reporting", "rotation", "geomin"),
    ],
)
def test_a_damaged_section_is_refused(model, tmp_path, section, entry, value):
    model.name_factors(NAMES).save(path := tmp_path / "model.nlfa")
    tree = container.read(path)
    tree[section][entry] = value
    container.write(path, tree)
    with pytest.raises(ValueError, match="damaged"):
        nlfa.load(path)


@pytest.mark.parametrize("name", ["linear", "nonlinear", "clusters", "sources"])
def test_a_version_1_file_gives_all_but_residuals(name):
    model = nlfa.load(make.FOLDER / "version-1" / f"{name}.nlfa")
    used = model.scale_ > 0
    assert_allclose(model.communalities_[used], model.signal_share_[used], atol=0.06)
    assert (model.loadings_std_error_[used] > 0).all().all()
    assert np.isnan(model.residual_rms_) and "holds none" in model.summary()


def test_the_summary_shows_the_tables(model):
    text = model.summary(cutoff=0.3, sort=True, digits=3)
    assert repr(text) == str(text) and "800 rows and 15 columns" in text and "Factor correlations" in text
    line = next(line for line in text.splitlines() if line.startswith("A1"))
    factor = model.loadings_.loc["A1"].idxmax()
    assert (
        f"{model.loadings_.loc['A1', factor]:.3f} ({model.loadings_std_error_.loc['A1', factor]:.3f})" in line
    )
    assert line.count("(") == 1 and f"{model.residual_rms_:.4f}" in text


def test_a_table_can_be_changed_without_harm(model, fitted):
    for name in TABLES:
        table = getattr(model, name)
        table.iloc[0, 0] = 9
    np.testing.assert_equal(numbers(model), numbers(fitted))


def test_all_evidence_points_to_the_true_count(model):
    evidence = model.count_evidence(ANSWERS)
    assert evidence.index.tolist() == [1, 2, 3, 4, 5, 6] and evidence["cost"].idxmin() == 3
    behind = evidence["held_out_error"] - evidence["held_out_error"].min()
    assert (behind <= 2 * evidence["held_out_std_error"]).idxmax() == 3
    assert evidence.query("eigenvalue > parallel_eigenvalue").index.tolist() == [1, 2, 3]
    assert_allclose(evidence["eigenvalue"], np.linalg.eigvalsh(ANSWERS.corr())[:-7:-1], atol=0.01)
    for counts in ([], [0], 3, [2.5]):
        with pytest.raises(ValueError, match="counts"):
            model.count_evidence(ANSWERS, counts=counts)


def test_a_dask_frame_gives_the_same_evidence_and_takes_the_names(plain):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(NUMBERS, npartitions=3)
    assert_frame_equal(
        plain.count_evidence(lazy, counts=[2, 3]), plain.count_evidence(NUMBERS, counts=[3, 2])
    )
    model = fit(lazy, kinds="gaussian", rotation="promax").name_factors(NAMES)
    assert list(model.transform(lazy).compute()) == NAMES and model.residual_rms_ < 0.03


def test_nothing_is_known_before_a_fit():
    model = nlfa.NonlinearFactorAnalysis()
    assert not any(hasattr(model, name) for name in TABLES + LISTS)
    for call in (model.summary, lambda: model.name_factors([]), lambda: model.count_evidence(NUMBERS)):
        with pytest.raises(NotFittedError):
            call()


def facets(seed):
    """Two correlated traits of 20 items each. Three sets of four items share a little more."""
    rng = np.random.default_rng(seed)
    traits = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 600).repeat(20, axis=1)
    items = rng.normal(0.65 * traits, 0.65)
    items[:, :12] += 0.45 * rng.normal(size=(600, 3)).repeat(4, axis=1)
    return items


@pytest.mark.parametrize("rotation", ["varimax", "oblimin", "promax"])
def test_minor_factors_stay_out_of_a_rotation(rotation, tmp_path):
    options = {"rotation": rotation, "kinds": "gaussian", "random_state": 0}
    nlfa.NonlinearFactorAnalysis(**options).fit(facets(0)).save(tmp_path / "model.nlfa")
    model = nlfa.load(tmp_path / "model.nlfa")
    assert model.major_factors_.tolist() == [True, True] + [False] * (model.n_components_ - 2)
    leading = model.loadings_.abs().to_numpy().argmax(1)
    assert model.n_components_ > 3 and set(leading[:20]) | set(leading[20:]) == {0, 1}
    assert len(set(leading[:20])) == 1 and "took no part in the rotation" in model.summary()
    assert_allclose(model.factor_correlation_.iloc[:2, 2:], 0, atol=1e-9)
    if rotation == "oblimin":
        refits = [nlfa.NonlinearFactorAnalysis(**options).fit(facets(seed)).loadings_ for seed in range(1, 7)]
        spread = np.std([np.abs(each.to_numpy()).max(1) for each in refits], axis=0, ddof=1).mean()
        stated = model.loadings_std_error_.to_numpy()[range(40), leading].mean()
        assert stated == pytest.approx(spread, rel=0.3)
