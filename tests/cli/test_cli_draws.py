"""`nlfa impute --draws`, and the commands on the files of statistics packages."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from commands import COLUMNS, read, refusal, saved, succeeds, survey

import nlfa
from nlfa.cli import imputing
from nlfa.io import limits

pytestmark = pytest.mark.usefixtures("small_ensemble")

READERS = {
    "csv": read,
    "tsv.gz": lambda path: read(path, sep="\t"),
    "parquet": pd.read_parquet,
    "xlsx": lambda path: pd.read_excel(path, dtype={"id": str}, engine="calamine"),
    "sav": lambda path: pyreadstat.read_sav(path)[0],
    "dta": pd.read_stata,
}
AGREE = {1: "Disagree", 5: "Agree", 8: "Don't know", 9: "Refused"}
REGIONS = {1: "North", 2: "South", 3: "West"}


def holey_survey():
    frame = survey()
    holes = np.random.default_rng(0).random(frame.shape) < 0.15
    return frame.mask(holes & frame.columns.isin([*COLUMNS, "site"]))


def assert_completes(long, holey, count):
    assert list(long) == ["draw", *holey]
    assert long["draw"].tolist() == np.repeat(np.arange(1, count + 1), len(holey)).tolist()
    assert long.notna().all(axis=None)
    for _, one in long.groupby("draw"):
        kept = one.drop(columns="draw").reset_index(drop=True).mask(holey.isna())
        pd.testing.assert_frame_equal(kept, holey, check_dtype=False, check_exact=True)
    fills = long["a"].to_numpy().reshape(count, -1)[:, holey["a"].isna()]
    assert len(np.unique(fills, axis=0)) == count


@pytest.mark.parametrize("ending", READERS)
def test_draws_are_one_long_table_in_every_format(tmp_path, ending):
    holey, out = holey_survey(), tmp_path / f"out.{ending}"
    result = succeeds("impute", saved(holey, tmp_path / "in.csv"), "--draws", 3, "--out", out)
    assert f"Filled {holey.isna().sum(axis=None)} holes 3 times" in result.out
    assert_completes(READERS[ending](out), holey, 3)


def test_draws_heed_bounds_and_differ_when_they_are_made_in_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 480)
    monkeypatch.setattr(imputing, "DRAWN_AT_ONCE", 1200)
    holey, out = holey_survey(), tmp_path / "out.parquet"
    holey.set_index("id").to_parquet(tmp_path / "in.parquet")
    succeeds("impute", tmp_path / "in.parquet", "--draws", 5, "--min=b=-0.2", "--max", "b=0.3", "--out", out)
    long = pd.read_parquet(out).reset_index()[["draw", *holey]]
    assert_completes(long, holey, 5)
    fills = long["b"][np.tile(holey["b"].isna(), 5)]
    assert (fills.min(), fills.max()) == (-0.2, 0.3)


def test_draws_in_time_with_a_report(tmp_path):
    holey, out = holey_survey()[["day", "a", "b", "c"]], tmp_path / "out.csv"
    holey[["a", "b", "c"]] = (holey[["a", "b", "c"]] / 10).add(np.sin(np.arange(80) / 5), axis=0).round(3)
    path, page = saved(holey, tmp_path / "in.csv"), tmp_path / "page.html"
    succeeds("impute", path, "--time", "day", "--draws", 2, "--out", out, "--report", page)
    assert_completes(read(out), holey, 2)
    assert page.exists()


def test_a_column_called_draw_makes_way(tmp_path):
    holey, out = holey_survey().rename(columns={"f": "Draw"}), tmp_path / "out.csv"
    result = succeeds("impute", saved(holey, tmp_path / "in.csv"), "--draws", 2, "--out", out)
    assert "Column 'Draw' has a result's name, and was written as 'Draw_input'." in result.warnings
    assert_completes(read(out), holey.rename(columns={"Draw": "Draw_input"}), 2)


def test_hopeless_draws_are_refused_before_the_fit(tmp_path, monkeypatch):
    monkeypatch.delattr(imputing, "_fit")
    given = "impute", saved(holey_survey(), tmp_path / "in.csv"), "--out", tmp_path / "out.xlsx", "--draws"
    assert "--draws cannot go with --intervals" in refusal(*given, 5, "--intervals")
    assert "--draws cannot go with --intervals" in refusal(*given, 5, "--level", 0.8)
    assert "A sheet holds at most" in refusal(*given, 20_000)


@pytest.fixture
def answers(tmp_path):
    """Ratings with both kinds of non-answer, a region, a date and a measurement, in an SPSS file."""
    rng, frame = np.random.default_rng(0), survey()
    frame = (
        (frame[COLUMNS] + 3).round().clip(1, 5).assign(a=frame["a"], region=rng.integers(1.0, 4, 80) * 1.0)
    )
    frame.loc[::9, ["a", "region"]], frame.loc[::7, "b"], frame.loc[::11, "c"] = np.nan, 9, 8
    frame.loc[5, "c"], frame["seen"] = 9, 86400.0 * (160_000 + np.arange(80))
    pyreadstat.write_sav(
        frame,
        tmp_path / "in.sav",
        column_labels={"b": "I sleep well"},
        variable_value_labels=dict.fromkeys(COLUMNS[1:], AGREE) | {"region": REGIONS},
        missing_ranges={name: [9] for name in COLUMNS[1:]},
        variable_format={"seen": "SDATE10"},
    )
    return frame, tmp_path / "in.sav"


@pytest.mark.parametrize("options", [(), ("--draws", 2), ("--intervals",)])
@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_a_survey_is_filled_in_its_own_codes(answers, tmp_path, ending, options):
    (frame, path), out = answers, tmp_path / f"out.{ending}"
    result = succeeds("impute", path, "--out", out, *options)
    back, facts = getattr(pyreadstat, f"read_{ending}")(out, user_missing=True)
    holey = frame.drop(columns="seen").replace(9, np.nan)
    filled = back[list(holey)].tail(80).reset_index(drop=True).astype(float)
    pd.testing.assert_frame_equal(filled.mask(holey.isna()), holey, check_exact=True)
    assert filled.notna().all(axis=None) and set(filled["region"]) == {1, 2, 3} and filled["b"].max() <= 5
    assert facts.variable_value_labels["b"] == AGREE and facts.variable_value_labels["region"] == REGIONS
    assert facts.column_names_to_labels["b"] == "I sleep well" and str(back["seen"][0]) == "2020-11-06"
    assert f"Filled {holey.isna().sum(axis=None)} holes" in result.out and len(result.warnings) == 3


def test_a_model_reads_a_survey_as_it_did_in_its_fit(answers, tmp_path):
    _, path = answers
    succeeds("fit", path, "--factors", 2, "--kind", "region=category", "--out", tmp_path)
    model = nlfa.load(tmp_path / "model.nlfa")
    assert model.kinds_["b"] == "ordinal" and model.kinds_["region"] == "category" and model.mean_[2] < 3.5
    succeeds("transform", path, "--model", tmp_path / "model.nlfa", "--out", tmp_path / "again.dta")
    first, again = pd.read_csv(tmp_path / "factors.csv"), pd.read_stata(tmp_path / "again.dta")
    np.testing.assert_allclose(again.iloc[:, 1:3], first.iloc[:, 1:3], atol=0.02)
    assert first["seen"][0] == "2020-11-06" == str(again["seen"][0].date())
