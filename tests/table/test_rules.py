"""Rules are found where they hold and nowhere else, and no answer breaks one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlfa
from benchmarks.structure_problems import plant, survey
from nlfa.estimators import rules
from nlfa.table.rules.formulas import Formula, Formulas

SURVEY = {
    "total": "= a + b + c",
    "bmi": "= 10000 * weight / height^2",
    "wind": "is an angle in degrees",
    "km": "is skipped where drives is no",
}
PLANT = {
    "meter": "is a running total",
    "lab": "is held until its next sample, about every 8 steps",
    "wind": "is an angle in degrees",
}


def found(table, **options):
    """The rules alone, without a fit."""
    told = rules.told(nlfa.Imputer(**options)._open(table, 1).columns, list(table))
    return {table.columns[j]: phrase for j, phrase in told.items()}


def holey(table, seed, share=0.2):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def shuffled(table, seed):
    rng = np.random.default_rng(seed)
    return table.assign(**{name: rng.permutation(cells.to_numpy()) for name, cells in table.items()})


def check_survey(table):
    assert table.drop(columns="km").notna().all(axis=None)
    assert_allclose(table["total"], table[["a", "b", "c"]].sum(axis=1))
    assert_allclose(table["bmi"], 1e4 * table["weight"] / table["height"] ** 2, atol=0.1)
    assert table[["a", "b", "c"]].isin([1, 2, 3, 4]).all(axis=None) and table["wind"].between(0, 360).all()
    assert table["km"].isna().equals(table["drives"] == "no")


def check_plant(table, given):
    falls = np.flatnonzero(table["meter"].diff() < -1e-9)
    assert table.notna().all(axis=None) and len(falls) <= 1 and table["wind"].between(0, 360).all()
    readings = given["lab"].ffill(), given["lab"].bfill()
    between = readings[0] == readings[1]
    assert table["lab"][between].equals(readings[0][between]) and (table["lab"].diff() != 0).mean() < 0.16


@pytest.mark.parametrize("seed", range(8))
def test_rules_are_found_through_holes_and_not_once_shuffled(seed):
    for share in 0, 0.25:
        assert found(holey(survey(seed), seed, share)) == SURVEY
        assert found(holey(plant(seed), seed, share), time=True) == PLANT
        assert not found(shuffled(holey(survey(seed), seed, share), seed))
        assert not found(shuffled(holey(plant(seed), seed, share), seed), time=True)


@pytest.mark.parametrize(
    ("derive", "phrase"),
    [
        (lambda t: t.x - t.y, "= x - y"),
        (lambda t: ((t.x + t.y + t.z) / 3).round(2), "= 0.333333 * x + 0.333333 * y + 0.333333 * z"),
        (lambda t: 100 - t.x - t.z, "= 100 - x - z"),
        (lambda t: t.x * t.y, "= x * y"),
        (lambda t: (100 * t.x / t.z).round(1), "= 100 * x / z"),
        (lambda t: t.y**2, "= y^2"),
        (lambda t: (t.x + t.y).mask(t.index == 3, 77.0), "= x + y"),
        (lambda t: t.x + t.y + np.random.default_rng(1).normal(0, 0.1, len(t)), None),
        (lambda t: 0.3 * t.x + 1.7 * t.y, None),
        (lambda t: 32 + 1.8 * t.x, None),
    ],
)
def test_each_form_of_a_derived_column(derive, phrase):
    table = pd.DataFrame(
        np.random.default_rng(0).normal([0, 2, 20], 3, (300, 3)).round(2), columns=list("xyz")
    )
    assert found(table.assign(d=derive(table))) == ({"d": phrase} if phrase else {})


@pytest.mark.parametrize("seed", range(4))
def test_what_only_looks_like_a_rule_is_none(seed):
    rng, n = np.random.default_rng(seed), 800
    walk = np.cumsum(rng.normal(0, 0.02, n))
    table = pd.DataFrame(rng.random((n, 12)) < 0.004, dtype=float).add_prefix("rare").assign(
        coarse=walk.round(1), row=np.arange(n), hour=np.arange(n) % 24, shift=np.arange(n) // 8 % 3,
        rain=np.maximum(np.sin(np.arange(n) * np.pi / 12), 0) * rng.random(n), day=rng.integers(0, 361, n),
    )  # fmt: skip
    assert not found(
        table.assign(sales=rng.normal(table["day"], 30), peak=rng.normal(np.abs(table["day"] - 100), 9)),
        time=True,
    )


def test_a_question_under_another_has_both_gates():
    table = survey(0)
    table["owns"] = np.where(table["drives"] == "no", None, np.resize(["own", "hired"], len(table)))
    table["price"] = table["height"].where(table["owns"] == "own") + np.random.default_rng(0).normal(
        size=len(table)
    )
    assert set(found(table)["price"].split(", and ")) == {SURVEY["km"], "is skipped where owns is hired"}


def test_rules_can_be_named_or_switched_off():
    table = survey(0)
    assert found(table, rules="none") == found(table, kinds="gaussian") == {}
    assert set(found(table, rules={"km": "none", "bmi": "none"})) == {"total", "wind"}
    named = {"index": ["a", "height"], "km": {"drives": "no"}}
    few = table.assign(index=2 * table["a"] + table["height"] / 4).drop(columns=["total", "bmi"])[:15]
    assert found(few, rules=named, kinds={"wind": "angle"}) == {
        "wind": SURVEY["wind"], "km": SURVEY["km"], "index": "= 2 * a + 0.25 * height",
    }  # fmt: skip
    assert found(plant(0)[:25], rules={"meter": "total"}, time=True)["meter"] == PLANT["meter"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": True}, "rules must be"),
        ({"rules": {"a": "sum"}}, "rules must be"),
        ({"rules": {"nothing": "none"}}, "X lacks: 'nothing'"),
        ({"rules": {"a": "total"}}, "needs time"),
        ({"rules": {"drives": "held"}}, "no plain numbers"),
        ({"rules": {"bmi": ["a", "b"]}}, "is no sum or product of 'a', 'b'"),
        ({"rules": {"km": {"drives": "never"}}}, "those of 'drives' are yes, no"),
        (
            {"kinds": {"height": "angle", "north": "angle", "drives": "angle"}},
            "'drives' cannot be of kind 'angle'",
        ),
    ],
)
def test_a_wrong_rule_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        nlfa.Imputer(**options).fit(survey(0))


def test_guesses_meet_a_sum_as_a_gaussian_would():
    formulas, spreads = (
        Formulas({2: Formula((0, 1), (1.0, 1.0), 0.0, False, 1e-9)}),
        np.array([[1.0, 2.0, 1.0]]),
    )
    free, bounds = np.array([[True, True, False]]), np.array([[-np.inf] * 3, [np.inf] * 3])

    def met():
        return formulas.met(np.array([[1.0, 1.0, 7.0]]), free, spreads, bounds, lambda _, x: x)

    assert_allclose(met(), [[2, 5, 7]])
    assert_allclose(formulas.spreads(met(), free, spreads, np.ones(3)), [[0.8**0.5, 0.8**0.5, 0]])
    bounds[1, 1] = 4
    assert_allclose(met(), [[3, 4, 7]])


@pytest.mark.parametrize("seed", range(3))
def test_no_fill_draw_or_sample_breaks_a_rule(seed, small_ensemble, short_search, tmp_path):
    truth = survey(seed)
    given, new = holey(truth, seed), holey(survey(seed + 10, 200), seed, 0.6)
    nlfa.Imputer(random_state=seed).fit(given).save(tmp_path / "imputer.nlfa")
    nlfa.NonlinearFactorAnalysis(random_state=seed).fit(given).save(tmp_path / "model.nlfa")
    imputer, model = nlfa.load(tmp_path / "imputer.nlfa"), nlfa.load(tmp_path / "model.nlfa")
    assert imputer.rules_ == model.rules_ == SURVEY and model.kinds_["bmi"] == "derived"
    for rows in given, new:
        filled, (low, high) = imputer.transform(rows), imputer.interval(rows)
        for table in filled, model.impute(rows), *imputer.draw(rows, 3):
            check_survey(table)
            assert table.where(rows.notna()).equals(rows)
        numbers = filled.select_dtypes("number")
        assert not ((low[numbers.columns] > numbers) | (numbers > high[numbers.columns])).any(axis=None)
        assert low["km"].isna().equals(filled["km"].isna())
    check_survey(model.sample(300, random_state=seed))
    truth, parts = survey(seed + 10, 200), ["total", "bmi", "weight", "a"]
    assert ((low[parts] <= truth[parts]) & (truth[parts] <= high[parts])).where(
        new.isna()
    ).mean().min() > 0.75


def test_a_derived_column_fills_its_part_and_takes_no_factor(short_search):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(rng.normal(size=(300, 1)), 0.6, (300, 6)).round(2), columns=list("abcdef")
    )
    table = table.assign(gain=table["a"] - table["b"])
    model = nlfa.NonlinearFactorAnalysis(random_state=0).fit(table)
    assert (
        model.n_components_ == 1
        and model.loadings_.loc["gain"].isna().all()
        and "gain = a - b" in model.summary()
    )
    assert model.mean_[-1] == pytest.approx(table["gain"].mean())
    filled, std = model.impute(table.assign(b=np.nan), return_std=True)
    assert_allclose(filled, table, atol=1e-9)
    assert std.max().max() < 1e-5
    assert_allclose(np.diff(model.denoise(table)[:, [1, 0]]).ravel(), model.denoise(table)[:, -1])


def test_a_computed_cell_has_the_doubt_of_the_rounding(small_ensemble):
    truth = survey(0)[["height", "weight", "bmi"]]
    truth = truth.assign(height=truth["height"].round(), weight=truth["weight"].round())
    imputer = nlfa.Imputer(random_state=0).fit(truth)
    for name in "bmi", "weight":
        low, high = (end[name] for end in imputer.interval(truth.assign(**{name: np.nan})))
        assert truth[name].between(low, high).mean() > 0.85 and (high - low).max() < 0.3 * truth[name].std()


def test_a_broken_formula_is_an_alarm_and_the_right_cell_is_blamed(short_search):
    monitor = nlfa.Monitor(random_state=0).fit(survey(0))
    new = survey(1, 100)
    assert (monitor.predict(new) < 0).mean() < 0.08
    for name, change in ("bmi", 1.0), ("height", -60):
        wrong = new.assign(**{name: new[name] + change})
        assert (monitor.predict(wrong) < 0).all()
        assert np.mean(monitor.contributions(wrong).argmax(1) == new.columns.get_loc(name)) > 0.9


def test_an_angle_is_filled_across_north(small_ensemble):
    truth = survey(0, 600)[["wind", "north", "east"]]
    given = truth.assign(wind=truth["wind"].mask(truth.index % 3 == 0))
    imputer = nlfa.Imputer(random_state=0).set_output(transform="pandas").fit(given)
    filled, (low, high) = imputer.transform(given)["wind"][::3], imputer.interval(given)
    misses = (truth["wind"][::3] - filled + 180) % 360 - 180
    assert misses.abs().max() < 45 and imputer.error_[0] == pytest.approx(misses.std(), rel=0.35)
    assert 0.8 < (misses.abs() <= (high - low)["wind"][::3] / 2).mean() < 0.99


@pytest.mark.parametrize("seed", range(2))
def test_no_answer_in_time_breaks_a_rule(seed, short_search):
    truth = plant(seed)
    given = holey(truth, seed, 0.1)
    given.iloc[:3] = given.iloc[100:130, 1:] = given.iloc[-5:, 1] = np.nan
    imputer = nlfa.Imputer(time=True, random_state=seed).set_output(transform="pandas").fit(given)
    model = nlfa.NonlinearFactorAnalysis(time=True, random_state=seed).fit(given)
    filled, (low, high) = imputer.transform(given), imputer.interval(given)
    for table in filled, model.impute(given, return_std=True)[0], *imputer.draw(given, 2):
        check_plant(table, given)
    assert_allclose(filled["meter"][100:130], truth["meter"][100:130], atol=2)
    assert ((low <= filled) & (filled <= high)).all(axis=None)
    assert ((low <= truth) & (truth <= high)).where(given.isna())["meter"].mean() > 0.85
    new = pd.DataFrame(model.sample(200, random_state=seed), columns=truth.columns)
    check_plant(new, new)
    ahead = model.forecast(truth[:300], 5)
    assert_allclose(ahead.mean["meter"], truth["meter"][300:305], atol=6)
    assert (ahead.low["meter"] >= truth["meter"].iloc[299]).all() and (
        ahead.mean["meter"].diff()[1:] > 0
    ).all()


def test_a_monitor_follows_totals_and_angles_also_in_pieces(short_search, tmp_path):
    log = plant(2, 1400)
    monitor, new = nlfa.Monitor(time=True, random_state=0).fit(log[:1000]), log[1000:]
    whole = monitor.score_samples(new)
    crossings = new["wind"].diff().abs() > 180
    assert crossings.sum() > 5 and np.mean(whole[crossings] < monitor.offset_) < 0.2
    assert_allclose(monitor.expected(new)[1:, 1], new["meter"][1:], atol=1.5)
    assert (monitor.predict(new.assign(meter=new["meter"] + 4 * np.arange(400))) < 0)[1:].mean() > 0.95
    monitor.advance(new[:203]).save(tmp_path / "m.nlfa", rows=True)
    assert_allclose(nlfa.load(tmp_path / "m.nlfa").score_samples(new[203:]), whole[203:], atol=1e-6)
