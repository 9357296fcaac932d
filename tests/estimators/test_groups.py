"""Rows in groups, rows with weights, and draws that keep an interaction."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nlfa
from benchmarks.structure_problems import LOADINGS, between_share, interaction, pumps, schools, unequal_sample
from nlfa.messages import ColumnWarning
from nlfa.table.columns import NUMBER, Column
from nlfa.table.groups import Groups, Sums
from nlfa.table.schema import Schema

TRUTH, GIVEN = schools(0)
SECTOR = np.array(["state", "church", "private"])[np.digitize(TRUTH["budget"], [-0.5, 0.5])]
GIVEN = GIVEN.assign(sector=pd.Series(SECTOR).mask((GIVEN["school"] % 5 == 0) | (GIVEN.index % 3 == 0)))


@pytest.fixture(scope="module")
def imputer():
    return nlfa.Imputer(groups="school", random_state=0).fit(GIVEN)


def test_offsets_are_those_of_the_two_level_gaussian():
    rng, members = np.random.default_rng(0), np.arange(6000) // 4
    within, between = np.array([[1, 0.5], [0.5, 1]]), np.array([[0.5, -0.2], [-0.2, 0.3]])
    true = rng.multivariate_normal([0, 0], between, 1500)
    x = true[members] + rng.multivariate_normal([0, 0], within, 6000)
    schema, labels = Schema.of((Column(NUMBER),) * 2, x, ["gaussian"] * 2), list(map(str, range(1500)))
    groups = Groups.of(schema, x, members, labels, np.empty((2, 0), int), True, False)
    sizes = np.outer(x.std(0), x.std(0))
    assert_allclose(groups.within * sizes, within, atol=0.05)
    assert_allclose(groups.between * sizes, between, atol=0.06)
    sums = Sums.of(schema.standardise(x), members, labels)
    found, drawn = groups.offsets(sums), groups.offsets(sums, rng)
    assert_allclose(np.std(found.codes - true, axis=0), found.stds[0], rtol=0.06)
    assert_allclose(np.cov(drawn.codes.T), between, atol=0.07)


def test_draws_keep_the_groups_share_and_their_constants(imputer):
    draws = imputer.draw(GIVEN, 10)
    share = np.mean([between_share(each["score"], each["school"]) for each in draws])
    assert share == pytest.approx(between_share(TRUTH["score"], TRUTH["school"]), abs=0.03)
    assert imputer.rules_ == dict.fromkeys(["budget", "sector"], "is constant within groups")
    for table in imputer.transform(GIVEN), *draws:
        assert table.notna().all(axis=None) and table.where(GIVEN.notna()).equals(GIVEN)
        assert (table.groupby("school")[["budget", "sector"]].nunique() == 1).all(axis=None)
    assert np.std([each["budget"][0] for each in draws]) > 0.1


def test_a_groups_own_holes_have_intervals_and_probabilities(imputer):
    (low, high), lost = imputer.interval(GIVEN), GIVEN["budget"].isna()
    assert ((low["budget"] <= TRUTH["budget"]) & (TRUTH["budget"] <= high["budget"]))[lost].mean() > 0.7
    assert low["sector"].equals(GIVEN["sector"]) and (high["budget"] - low["budget"])[lost].min() > 0.5
    chances = imputer.probabilities(GIVEN)["sector"]
    assert_allclose(chances.sum(axis=1), 1)
    assert (chances.max(axis=1) == 1).equals(GIVEN["school"] % 5 != 0)


def test_a_new_group_is_learned_from_its_rows_and_a_known_one_is_remembered(imputer):
    row = GIVEN[:1].assign(prior=0.0, score=np.nan, budget=np.nan, sector=None)
    best, worst = (
        (TRUTH["score"] - TRUTH["prior"] / 2).groupby(TRUTH["school"]).mean().agg(["idxmax", "idxmin"])
    )
    fills = imputer.transform(pd.concat([row.assign(school=k) for k in (best, 999, np.nan, worst)]))[
        "score"
    ].to_numpy()
    assert fills[0] > fills[1] + 0.4 and fills[1] == fills[2] > fills[3] + 0.4
    mates = pd.concat([row, *[row.assign(score=1.2)] * 20]).assign(school=999)
    assert imputer.transform(mates)["score"].iloc[0] > fills[1] + 0.6


def test_a_shared_file_names_no_small_group_and_answers_alike(tmp_path, short_search):
    table = GIVEN.assign(school="school number " + GIVEN["school"].astype(str))
    model = nlfa.NonlinearFactorAnalysis(1, groups="school", random_state=0).fit(table)
    model.save(tmp_path / "m.nlfa")
    loaded = nlfa.load(tmp_path / "m.nlfa")
    assert (
        model.holds_rows_
        and not loaded.holds_rows_
        and b"school number" not in (tmp_path / "m.nlfa").read_bytes()
    )
    assert_allclose(loaded.transform(table), model.transform(table))
    assert loaded.impute(table).equals(model.impute(table)) and list(model.impute(table)) == list(table)
    assert model.impute(pl.from_pandas(table)).columns == list(table)
    assert (
        model.contributions(table).shape == model.denoise(table).shape == model.sample(900).shape == (900, 4)
    )


def test_scores_include_the_groups_offsets_of_the_factors(short_search):
    rng, group = np.random.default_rng(0), np.arange(800) // 8
    factor = rng.normal(size=100)[group] + rng.normal(size=800)
    cells = rng.normal(factor[:, None], 0.7, (800, 6)) + rng.normal(0, 0.5, (100, 6))[group]
    table = pd.DataFrame(cells).add_prefix("x").assign(group=group)
    model = nlfa.NonlinearFactorAnalysis(groups="group", random_state=0).fit(table)
    assert model.n_components_ == 1 and np.corrcoef(model.transform(table)[:, 0], factor)[0, 1] > 0.95
    assert_allclose(model.noise_std_, 0.7, atol=0.08)


def test_a_monitor_judges_a_row_by_its_own_group(short_search):
    table = pumps(0, np.linspace(1, 1.5, 40), 40).drop(columns="stamp")
    monitor, new = nlfa.Monitor(groups="pump", random_state=0).fit(table[::2]), table[1::2]
    assert (monitor.predict(new) < 0).mean() < 0.04
    assert (monitor.predict(new.assign(flow=1.15 * new["flow"])) < 0).mean() > 0.95
    with pytest.warns(ColumnWarning, match="New groups were learned from their own rows.*'other'"):
        assert (monitor.predict(new[:20].assign(pump="other")) < 0).mean() < 0.2


def test_series_are_groups_where_they_differ(short_search):
    log = pumps(0, rows=700)
    normal, new = log.groupby("pump").head(500), log.groupby("pump").tail(200)
    monitor = nlfa.Monitor(time="stamp", series="pump", random_state=0).fit(normal)
    first = new[new["pump"] == "P0"]
    assert (monitor.predict(new) < 0).mean() < 0.04
    assert (monitor.predict(first.assign(flow=1.15 * first["flow"])) < 0).mean() > 0.9
    assert (monitor.partial_fit(new[:100]).predict(new[100:]) < 0).mean() < 0.04
    model = nlfa.NonlinearFactorAnalysis(time="stamp", series="pump", random_state=0).fit(normal)
    ahead = [model.forecast(past, 200).mean.iloc[-1] for _, past in normal.groupby("pump")]
    assert_allclose([each["flow"] / each["amps"] for each in ahead], [2.5, 2.875], rtol=0.03)
    alike = nlfa.Imputer(time="stamp", series="pump")._open(pumps(0, (1, 1, 1), 500), 1)
    assert not any(column.hidden for column in alike.columns)


def test_weights_give_the_populations_loadings_whatever_their_scale(short_search, tmp_path):
    table = unequal_sample(0, 3000)
    model = nlfa.NonlinearFactorAnalysis(weights="weight", random_state=0).fit(table)
    assert model.n_components_ == 1
    assert_allclose(model.loadings_["factor_1"], LOADINGS, atol=3 * model.loadings_std_error_.max().max())
    assert_allclose(model.mean_, np.average(table.drop(columns="weight"), 0, table["weight"]), atol=1e-6)
    plain = nlfa.NonlinearFactorAnalysis(1, random_state=0).fit(table.drop(columns="weight"))
    assert np.abs(plain.loadings_["factor_1"] - LOADINGS).max() > 0.08
    scaled = nlfa.NonlinearFactorAnalysis(weights="weight", random_state=0).fit(
        table.eval("weight = 1000 * weight")
    )
    assert_allclose(scaled.loadings_, model.loadings_, atol=1e-4)
    effective = table["weight"].sum() ** 2 / (table["weight"] ** 2).sum()
    assert model._result_.effective_rows == pytest.approx(effective, rel=0.02)
    assert model.parallel_analysis(table)["eigenvalue"][1] == pytest.approx(3.0, abs=0.15)
    model.save(tmp_path / "m.nlfa")
    assert nlfa.load(tmp_path / "m.nlfa").summary() == model.summary() and "weighted by" in model.summary()
    assert_allclose(model.transform(table.drop(columns="weight")), model.transform(table))


def test_an_imputer_fills_given_the_weights(small_ensemble):
    rng = np.random.default_rng(0)
    weight = rng.choice([1.0, 5.0], 600)
    table = pd.DataFrame({"x": rng.normal(size=600), "y": rng.normal(weight / 2), "weight": weight})
    given = table.assign(y=table["y"].mask(rng.random(600) < 0.5))
    draws = nlfa.Imputer(weights="weight", random_state=0).fit(given).draw(given, 10)
    means = [np.average(each["y"], weights=each["weight"]) for each in (table, *draws)]
    assert np.mean(means[1:]) == pytest.approx(means[0], abs=0.15)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"groups": "class"}, {}, "groups='class' needs a data frame"),
        ({"groups": 3}, {}, "groups must be"),
        ({"groups": "school", "weights": "school"}, {}, "no other parameter names"),
        ({"groups": "school", "covariates": ["school"]}, {}, "cannot be a covariate"),
        ({"weights": "prior"}, {}, "must be numbers from 0 up"),
        ({"weights": "w"}, {"w": np.nan}, "must be numbers from 0 up"),
        ({"weights": "w"}, {"w": 0}, "rows' worth"),
        ({"weights": "w", "time": True}, {"w": 1}, "weights do not work with time"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, change, message):
    for kind in nlfa.NonlinearFactorAnalysis, nlfa.Imputer:
        with pytest.raises(ValueError, match=message):
            kind(**options).fit(TRUTH.assign(**change))


def test_streams_and_dask_are_refused_by_name(imputer):
    for name in "groups", "weights":
        with pytest.raises(ValueError, match=f"partial_fit does not work with {name}"):
            nlfa.Imputer(**{name: "school"}).partial_fit(TRUTH)
        with pytest.raises(ValueError, match=f"{name}='school' needs a data frame .* in memory"):
            nlfa.Imputer(**{name: "school"}).fit(dd.from_pandas(TRUTH, 2))
    with pytest.raises(ValueError, match="With groups"):
        imputer.transform(dd.from_pandas(GIVEN, 2))


def test_draws_keep_an_interaction(small_ensemble):
    def product(table):
        return np.linalg.lstsq(table.assign(y=1, xz=table["x"] * table["z"]), table["y"])[0][-1]

    kept = []
    for truth, given in map(interaction, range(3)):
        draws = nlfa.Imputer(random_state=0).fit(given).draw(given, 6)
        kept.append(np.mean(list(map(product, draws))) / product(truth))
    assert 0.87 < np.mean(kept) < 1.13
