"""Ratings, categories and censored cells, from a file to the model and back."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from commands import COLUMNS, read, refusal, saved, succeeds, survey
from numpy.testing import assert_allclose

import nlfa
from nlfa.io import limits

SCALE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
USED = [*COLUMNS, "opinion", "lead", "country"]


def mixed(seed=0, rows=150):
    frame, rng = survey(seed, rows), np.random.default_rng(seed + 1)
    noisy = frame[["a", "d", "b"]] + rng.normal(scale=0.2, size=(rows, 3))
    lead = np.exp(noisy["d"]).round(2)
    frame["opinion"] = np.array(SCALE)[np.digitize(noisy["a"], [-1, -0.3, 0.3, 1])]
    frame["lead"] = lead.astype(object).where(lead >= 1.5, "<1.5")
    frame["country"] = np.array(["BW", "NA", "ZA"])[np.digitize(noisy["b"], [-0.4, 0.6])]
    return frame


def text(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("nlfa.report.page.render", lambda *_, **__: "")


def fit(path, *options):
    out = path.parent / "out"
    result = succeeds("fit", path, "--out", out, "--factors", 2, *options)
    return result, json.loads((out / "summary.json").read_text())["kinds"], out


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    return (
        fit(saved(mixed(), tmp_path_factory.mktemp("fit") / "t.csv"), "--kind", "Country=category")[2]
        / "model.nlfa"
    )


def test_ratings_are_used_and_other_text_is_carried_until_it_is_asked_for(tmp_path):
    result, kinds, out = fit(saved(mixed(), tmp_path / "t.csv"))
    assert kinds == dict.fromkeys([*COLUMNS, "lead"], "real") | {"opinion": "ordinal"}
    assert "ordinal: opinion" in result.out and "--kind COLUMN=category" in result.out
    assert text(out / "factors.csv")["country"].tolist() == mixed()["country"].tolist()


def test_the_fit_is_the_librarys_fit_of_the_same_frame(model_file):
    model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(mixed()[USED])
    assert_allclose(nlfa.load(model_file).components_, model.components_, atol=1e-6)
    assert model.impute(mixed()[USED].assign(lead=np.nan))["lead"].min() < 0.7  # well below the limit


def test_an_ordered_categorical_is_used_in_its_own_order(tmp_path):
    frame = survey()
    frame["size"] = pd.cut(frame["a"], [-9, -0.5, 0.5, 9], labels=["S", "M", "L"])
    frame.to_parquet(tmp_path / "t.parquet")
    _, kinds, out = fit(tmp_path / "t.parquet")
    model = nlfa.load(out / "model.nlfa")
    assert kinds["size"] == "ordinal"
    assert model.components_[:, -1] @ model.components_[:, 0] > 0.5


def test_a_rating_with_another_answer_says_how_to_use_it(tmp_path):
    frame = mixed()
    frame.loc[::20, "opinion"] = "Don't know"
    result, kinds, _ = fit(saved(frame, tmp_path / "t.csv"))
    assert "opinion" not in kinds and 'would be a rating scale but for "Don\'t know"' in result.err
    assert fit(tmp_path / "t.csv", "--missing=Don't know")[1]["opinion"] == "ordinal"


def test_a_kind_for_one_column_overrides_that_for_all_and_the_readers_guess(tmp_path):
    path = saved(mixed().assign(shop_id=np.arange(150) % 3, dose=np.arange(150)), tmp_path / "t.csv")
    assert set(fit(path, "--kind", "gaussian")[1].values()) == {"gaussian"}
    assert nlfa.load(tmp_path / "out" / "model.nlfa").kinds == "gaussian"
    kinds = fit(path, "--kind", "shop_id=category", "--kind", "real", "--kind", "dose=count")[1]
    assert [kinds[name] for name in ("shop_id", "dose", "a", "opinion")] == [
        "category",
        "count",
        "real",
        "ordinal",
    ]


@pytest.mark.parametrize("command", ["fit", "impute", "monitor"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--kind", "a=nominal"], "the kinds are"),
        (["--kind", "z=real"], "no column named 'z'"),
        (["--kind", "a=count"], "'a' cannot be of kind 'count'"),
        (["--kind", "country=real"], "'country' should hold numbers"),
        (["--kind", "country=ordinal"], "order of its words is unknown"),
        (["--kind", "day=category"], "'day' cannot be fitted"),
        (["--kind", "a=real", "--exclude", "a"], "--exclude"),
    ],
)
def test_an_impossible_kind_is_refused(tmp_path, command, options, message):
    files = [saved(mixed(), tmp_path / "t.csv")] * (2 if command == "monitor" else 1)
    assert message in refusal(command, *files, "--out", tmp_path / "out.csv", *options)


def test_far_more_factors_than_columns_are_refused(tmp_path):
    path = saved(survey(), tmp_path / "t.csv")
    assert "--factors must be at most" in refusal("fit", path, "--out", tmp_path / "out", "--factors", 64)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_saved_model_reads_words_and_limits_however_a_new_file_spells_them(
    model_file, tmp_path, rows, monkeypatch
):
    monkeypatch.setattr(limits, "BATCH_CELLS", 16 * 15)
    new = mixed(1).sort_values(["country", "d"], key=lambda c: c != "NA" if c.name == "country" else c)[:rows]
    assert (new["country"].iloc[0], new["lead"].iloc[0]) == ("NA", "<1.5")
    lead = new["lead"].astype(str).str.replace(".", ",").str.replace("<", "< ")
    path = saved(
        new.assign(opinion=new["opinion"].str.upper(), lead=lead), tmp_path / "new.csv", sep=";", decimal=","
    )
    assert not succeeds("score", path, "--model", model_file, "--out", tmp_path / "s.csv").warnings
    assert_allclose(read(tmp_path / "s.csv")["score"], nlfa.load(model_file).score_samples(new[USED]))


def test_a_level_that_the_model_never_saw_is_warned_of(model_file, tmp_path):
    path = saved(mixed(1, 9).assign(country="ZW"), tmp_path / "new.csv")
    assert "'ZW'" in succeeds("transform", path, "--model", model_file, "--out", tmp_path / "f.csv").err


def test_a_model_answers_in_the_tables_words(model_file, tmp_path):
    new = mixed(1)
    path = saved(new.assign(opinion=None), tmp_path / "new.csv")
    succeeds("denoise", path, "--model", model_file, "--out", tmp_path / "d.xlsx")
    clean = pd.read_excel(tmp_path / "d.xlsx", engine="openpyxl", keep_default_na=False)
    assert (clean[["opinion", "country"]] == new[["opinion", "country"]]).mean().min() > 0.6
    drawn = text(io.StringIO(succeeds("sample", "--model", model_file).out))
    assert set(drawn["opinion"]) == set(SCALE) and set(drawn["country"]) == {"BW", "NA", "ZA"}
    assert ["opinion", "-", "-", "-"] in [
        line.split()[:4] for line in succeeds("info", model_file).out.splitlines()
    ]


def test_the_monitor_blames_a_wrong_rating_and_a_false_limit(tmp_path):
    new = mixed(1)
    agreeing, leaden = new["a"].idxmax(), new["d"].idxmax()
    new.loc[agreeing, "opinion"], new.loc[leaden, "lead"] = SCALE[0], "<1.5"
    files = saved(mixed(rows=300), tmp_path / "normal.csv"), saved(new, tmp_path / "new.csv")
    assert "ordinal: opinion" in succeeds("monitor", *files, "--out", tmp_path / "out").out
    alarms = text(tmp_path / "out" / "alarms.csv").set_index("row")[["column", "observed", "expected"]]
    assert alarms.loc[str(agreeing + 1)].tolist() == ["opinion", SCALE[0], SCALE[-1]]
    assert alarms.loc[str(leaden + 1)].tolist()[:2] == ["lead", "<1.5"]
    succeeds("score", files[1], "--model", tmp_path / "out" / "monitor.nlfa", "--out", tmp_path / "s.csv")
    assert_allclose(read(tmp_path / "s.csv")["score"], read(tmp_path / "out" / "scores.csv")["score"], 1e-4)


def test_fills_have_their_columns_precision_and_range_and_limits_stay(tmp_path, small_ensemble):
    truth = mixed().assign(answer=lambda f: f["c"].round().clip(-1, 1).astype("Int64"), trace="<0.1")
    truth["e"] = truth["e"].round(1)
    holes = (np.random.default_rng(3).random(truth.shape) < 0.15) & (np.arange(truth.shape[1]) > 2)
    path = saved(truth.mask(holes), tmp_path / "t.csv")
    result = succeeds("impute", path, "--out", tmp_path / "full.csv", "--intervals", "--max", "e=0.57")
    before, full = text(path), text(tmp_path / "full.csv")
    assert (full[list(before)] == before).to_numpy()[~holes].all() and (full != "").all(axis=None)
    assert "ordinal: opinion, answer" in result.out
    assert set(full.filter(like="answer").stack()) == {"-1", "0", "1"} and set(full["trace"]) == {"<0.1"}
    fills = full.loc[before["e"] == "", ["e", "e_low", "e_high"]].stack()
    assert fills.str.fullmatch(r"-?\d(\.\d)?").all() and fills.astype(float).max() == 0.5
    unseen = before["lead"] == ""
    assert full["lead"][unseen].str.fullmatch(r"\d+(\.\d\d?)?").all()
    assert full["lead"][unseen & (truth["d"] < -0.5)].astype(float).max() < 1.5
    assert set(full["lead_high"][before["lead"] == "<1.5"]) == {"<1.5"}


def test_whole_numbers_in_parquet_keep_their_type_when_filled(tmp_path, small_ensemble):
    frame = survey()[COLUMNS].assign(n=lambda f: (40 * f["a"] + 128).clip(0, 255).round().astype("UInt8"))
    frame.assign(n=frame["n"].mask(frame.index % 9 == 0)).to_parquet(tmp_path / "t.parquet")
    succeeds("impute", tmp_path / "t.parquet", "--out", tmp_path / "full.parquet")
    filled = pd.read_parquet(tmp_path / "full.parquet")["n"]
    assert filled.dtype == "UInt8"
    assert_allclose(filled.to_numpy(float), frame["n"].to_numpy(float), atol=15)
