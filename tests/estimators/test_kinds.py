"""Columns that are skewed, rated, counted, categorical, censored or spiky, from end to end."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import nlfa
from benchmarks import problems
from benchmarks.columns import recovery
from nlfa.table.columns import NUMBER, Column
from nlfa.table.kinds import domains

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

OFTEN = ["Never", "Rarely", "Sometimes", "Often", "Always"]
KINDS = {
    "plain": "real", "income": "real", "rain": "real", "rating": "ordinal", "owner": "ordinal",
    "visits": "count", "often": "ordinal", "region": "category", "lead": "real",
}  # fmt: skip


def survey(rows, seed):
    """One cause, and a column of each kind."""
    rng = np.random.default_rng(seed)
    cause = rng.normal(size=rows)
    y = 0.9 * cause + np.sqrt(0.19) * rng.normal(size=(9, rows))
    columns = [
        y[0],
        np.exp(7 + y[1]).round(),
        np.maximum(y[2], 0).round(2),
        1 + np.digitize(y[3], [-1.5, -0.7, 0, 0.6, 1.2]),
        1 * (y[4] > 0.3),
        rng.poisson(np.exp(y[5])),
        np.array(OFTEN)[np.digitize(y[6], [-1, -0.3, 0.3, 1])],
        np.array(["north", "east", "south"])[np.digitize(y[7], [0, 0.8])],
        [f"{value:.2f}" if value >= 0.5 else "<0.5" for value in np.exp(y[8])],
    ]
    return pd.DataFrame(dict(zip(KINDS, columns, strict=True))), cause[:, None]


TABLE, CAUSE = survey(400, 0)
HOLEY = TABLE.mask(np.random.default_rng(1).random(TABLE.shape) < 0.15)


@pytest.fixture(scope="module")
def model():
    return nlfa.NonlinearFactorAnalysis(random_state=0).fit(HOLEY)


@pytest.fixture(scope="module")
def imputer():
    return nlfa.Imputer(random_state=0).fit(HOLEY)


def assert_possible(table):
    assert set(table["rating"]) <= set(range(1, 7)) and set(table["owner"]) <= {0, 1}
    assert set(table["often"]) <= set(OFTEN) and set(table["region"]) <= {"north", "east", "south"}
    whole = table[["visits", "income"]].to_numpy(float)
    assert_array_equal(whole, np.abs(whole.round()))
    assert (table["rain"] >= 0).all() and np.mean(table["rain"] == 0) > 0.4
    lead = pd.to_numeric(table["lead"], errors="coerce").dropna()
    assert_allclose(lead, lead.round(2).abs(), atol=1e-12)


def test_kinds_are_inferred_and_the_one_cause_is_found(model, imputer):
    assert model.kinds_ == imputer.kinds_ == KINDS
    assert model.n_components_ == 1
    assert recovery(CAUSE, model.transform(HOLEY)) > 0.9


def test_samples_and_draws_are_possible_values(model, imputer):
    assert_possible(model.sample(1000, random_state=0))
    for table in imputer.draw(HOLEY, 3):
        assert_possible(table)


def test_samples_have_each_columns_shape(model):
    sample = model.sample(2000, random_state=0)
    for name in ("income", "rain", "rating", "visits"):
        assert stats.ks_2samp(sample[name].astype(float), TABLE[name]).statistic < 0.08, name


def test_intervals_stay_in_range_hold_the_fill_and_cover(imputer):
    names = ["plain", "income", "rain", "rating", "visits"]
    (low, high), truth = (end[names] for end in imputer.interval(HOLEY)), TABLE[names]
    fills = imputer.transform(HOLEY)[names]
    assert (low[names[1:]] >= 0).all(axis=None) and low["rating"].min() == 1 and high["rating"].max() == 6
    assert ((low <= fills) & (fills <= high)).all(axis=None)
    assert 0.85 < ((low <= truth) & (truth <= high)).to_numpy()[HOLEY[names].isna()].mean() < 0.96


def test_the_fill_of_a_skewed_column_is_its_mean_and_not_its_median(model):
    fresh = survey(4000, 5)[0]
    shown = fresh.mask(np.broadcast_to(fresh.columns != "owner", fresh.shape))
    assert model.impute(shown)["income"].mean() == pytest.approx(fresh["income"].mean(), rel=0.12)


def test_the_probabilities_of_all_answers_add_up_to_one():
    table = TABLE[["rating", "owner", "often", "region"]]
    model = nlfa.NonlinearFactorAnalysis(random_state=0).fit(table)
    every = pd.DataFrame(itertools.product(*(table[name].unique() for name in table)), columns=table.columns)
    assert np.exp(model.score_samples(every)).sum() == pytest.approx(1, abs=0.03)


def test_a_skewed_columns_density_integrates_to_one(model):
    grid = np.geomspace(5, 2e5, 400)
    rows = TABLE.iloc[[0] * len(grid)].assign(income=grid)
    given = model.score_samples(rows) - model.score_samples(rows[:1].assign(income=np.nan))
    assert np.trapezoid(np.exp(given), grid) == pytest.approx(1, abs=0.05)


def test_a_stream_and_a_dask_frame_take_every_kind(model):
    stream = nlfa.NonlinearFactorAnalysis(random_state=0).fit(HOLEY)
    fresh, before = survey(1000, 9)[0], model.score(survey(1000, 9)[0])
    for seed in range(10, 14):
        stream.partial_fit(survey(500, seed)[0])
    assert stream.score(fresh) > before
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        lazy = dd.from_pandas(HOLEY, npartitions=3)
        factors = nlfa.NonlinearFactorAnalysis(random_state=0).fit(lazy).transform(lazy).compute()
    assert_allclose(factors, model.transform(HOLEY), atol=1e-6)


def test_a_monitor_takes_every_kind():
    monitor, fresh = nlfa.Monitor(random_state=0).fit(HOLEY), survey(600, 3)[0]
    assert monitor.kinds_ == KINDS
    assert np.mean(monitor.predict(fresh) < 0) < 0.03
    wrong = fresh[fresh["plain"] < -1].assign(income=30_000.0)
    assert np.mean(monitor.predict(wrong) < 0) > 0.9
    assert np.mean(monitor.contributions(wrong).argmax(1) == 1) > 0.9


def test_a_dict_overrides_some_kinds_and_a_wrong_one_is_refused():
    model = nlfa.NonlinearFactorAnalysis(1, kinds={"rating": "category", "visits": "gaussian"}, max_iter=20)
    assert model.fit(TABLE).kinds_ == KINDS | {"rating": "category", "visits": "gaussian"}
    for kinds, message in [
        ({"plain": "count"}, "'plain'.*whole numbers"),
        ({"region": "ordinal"}, "'region'.*order"),
        ({"nope": "real"}, "nope"),
        ("poisson", "kinds must be one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(kinds=kinds).fit(TABLE)


def test_the_plain_model_has_no_additions():
    values = np.exp(problems.mixture(0, 200, 2, 10, 6)[0])
    net = nlfa.NonlinearFactorAnalysis(kinds="gaussian", random_state=0).fit(values)._result_.model.net
    assert (net.likelihoods, net.dof, net.prior.tag) == ((), 0, "gaussian")


def test_independent_columns_of_any_shape_have_no_factor():
    rng = np.random.default_rng(0)
    humps = rng.normal(rng.choice([-4, 0, 5], (600, 2)))
    values = np.hstack(
        [rng.lognormal(size=(600, 4)), humps, rng.poisson(0.7, (600, 2)), rng.random((600, 1))]
    )
    assert nlfa.NonlinearFactorAnalysis(random_state=0).fit(values).n_components_ == 0


@pytest.mark.parametrize("way", problems.RECORDINGS)
def test_the_recording_does_not_change_the_count(way):
    values, sources = problems.recorded_mixture(way, 0, 2, rows=500, columns=16)
    factors = nlfa.NonlinearFactorAnalysis(random_state=0).fit_transform(values)
    assert factors.shape[1] == 2
    assert recovery(sources, factors) > 0.8


def test_a_rows_overall_size_is_no_factor_of_its_counts():
    rng = np.random.default_rng(0)
    cause, size = rng.normal(size=(2, 300, 1))
    counts = rng.poisson(np.exp(1.5 + size + cause * rng.normal(0, 0.6, 20)))
    factors = nlfa.NonlinearFactorAnalysis(random_state=0).fit_transform(counts)
    assert factors.shape[1] == 1
    assert abs(np.corrcoef(factors[:, 0], cause[:, 0])[0, 1]) > 0.9


@pytest.mark.parametrize(("rate", "kind"), [(0.02, "count"), (0.4, "ordinal")])
def test_columns_of_ones_are_counts_among_counts_only_if_they_are_rare(rate, kind):
    rng = np.random.default_rng(0)
    table = np.hstack([rng.geometric(0.2, (200, 6)) - 1, rng.random((200, 12)) < rate])
    found = domains([Column(NUMBER)] * 18, table * 1.0, ["auto"] * 18)
    assert [domain.kind for domain in found] == ["count"] * 6 + [kind] * 12


def test_a_model_of_counts_refuses_other_scales_and_a_negative_count_is_abnormal():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(size=(200, 1)) * rng.normal(0.7, 0.2, 8))).astype(float)
    model = nlfa.NonlinearFactorAnalysis(1, random_state=0).fit(counts)
    for other in np.log1p(counts), counts - 2, np.where(np.arange(8) == 3, np.log1p(counts), counts):
        with pytest.raises(
            ValueError, match=r"column 3.* for counts, but these rows hold fractions or negative"
        ):
            model.transform(other)
    assert model.transform(model.impute(np.where(rng.random(counts.shape) < 0.3, np.nan, counts))).shape == (
        200,
        1,
    )
    counts[5, 2] = -1
    with pytest.warns(UserWarning, match="row 5 of column 2"):
        model.transform(counts)
    assert model.surprise(counts).argmax() == 5
