"""`nlfa impute` and `nlfa monitor`, from file to file."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import COLUMNS, read, refusal, saved, succeeds, survey

import nlfa

TRUTH = survey(rows=200)
HOLES = (np.random.default_rng(5).random(TRUTH.shape) < 0.15) & TRUTH.columns.isin(["site", *COLUMNS])


@pytest.fixture
def holey(tmp_path):
    return saved(TRUTH.mask(HOLES), tmp_path / "holey.csv", float_format="%.5f")


def test_holes_are_filled_and_other_cells_keep_their_spelling(holey, tmp_path, small_ensemble):
    result = succeeds("impute", holey, "--out", tmp_path / "full.csv")
    before, after = (pd.read_csv(path, dtype=str) for path in (holey, tmp_path / "full.csv"))
    pd.testing.assert_frame_equal(after.mask(HOLES), before)
    full = read(tmp_path / "full.csv")
    assert np.sqrt(((full[COLUMNS] - TRUTH[COLUMNS]) ** 2).sum().sum() / HOLES[:, 3:].sum()) < 0.25
    assert (full["site"] == TRUTH["site"])[HOLES[:, 2]].mean() > 0.8
    assert f"Filled {HOLES.sum()} holes" in result.out and "column mean" in result.out


def test_intervals_hold_the_fill_and_mostly_the_truth(holey, tmp_path):
    succeeds("impute", holey, "--out", tmp_path / "full.csv", "--intervals")
    full = read(tmp_path / "full.csv")
    low, high = (full[[f"{name}_{end}" for name in COLUMNS]].to_numpy() for end in ("low", "high"))
    assert ((low <= full[COLUMNS]) & (full[COLUMNS] <= high)).all(axis=None)
    assert 0.8 < ((low <= TRUTH[COLUMNS]) & (TRUTH[COLUMNS] <= high)).to_numpy()[HOLES[:, 3:]].mean() < 0.98
    assert (full["site_probability"][~HOLES[:, 2]] == 1).all() and full["site_probability"].min() < 1


def test_a_file_with_decimal_commas_is_written_back_so(holey, tmp_path, small_ensemble):
    other = saved(TRUTH.mask(HOLES), tmp_path / "other.csv", sep=";", decimal=",")
    succeeds("impute", holey, "--out", tmp_path / "a.csv")
    succeeds("impute", other, "--out", tmp_path / "b.csv")
    pd.testing.assert_frame_equal(read(tmp_path / "b.csv", sep=";", decimal=","), read(tmp_path / "a.csv"))


def test_bounds_hold_for_fills_and_leave_observed_cells(holey, tmp_path, small_ensemble):
    succeeds("impute", holey, "--out", tmp_path / "full.csv", "--max", "0.5", "--min", "a=0")
    full = read(tmp_path / "full.csv")
    assert full[COLUMNS].to_numpy()[HOLES[:, 3:]].max() == 0.5 and full["a"][HOLES[:, 3]].min() == 0
    assert full["a"].min() < -1
    assert "'site'" in refusal("impute", holey, "--out", tmp_path / "no.csv", "--min", "site=0")


def test_the_monitor_lists_a_broken_cell_with_its_expected_value(tmp_path):
    new = survey(seed=1)
    right = new.loc[17, "c"]
    new.loc[17, "c"], new.loc[30, "a"] = right + 2, np.nan
    files = saved(TRUTH, tmp_path / "normal.csv"), saved(new[new.columns[::-1]], tmp_path / "new.csv")
    result, out = succeeds("monitor", *files, "--out", tmp_path / "out"), tmp_path / "out"
    alarms = read(out / "alarms.csv").set_index("row")
    alarm = alarms.loc[18]
    assert (alarm["id"], alarm["line"], alarm["column"]) == (new["id"][17], 19, "c")
    assert alarm["observed"] == pytest.approx(right + 2) and alarm["expected"] == pytest.approx(
        right, abs=0.4
    )
    assert json.loads((out / "summary.json").read_text())["n_alarms"] == len(alarms) <= 4
    assert "column to blame" in result.out and (out / "control_chart.png").read_bytes()[1:4] == b"PNG"
    again = nlfa.load(out / "monitor.nlfa").score_samples(new[COLUMNS])
    np.testing.assert_allclose(read(out / "scores.csv")["score"], again, rtol=1e-5)


def test_the_monitor_names_a_column_that_the_new_file_lacks(tmp_path):
    files = saved(TRUTH, tmp_path / "normal.csv"), saved(TRUTH.drop(columns="e"), tmp_path / "new.csv")
    assert "'e'" in refusal("monitor", *files, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_sheet_of_percentages_and_its_csv_raise_no_more_than_false_alarms(tmp_path):
    shares = (TRUTH[COLUMNS] + 6).round(1)
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        (shares / 100).to_excel(book, index=False)
        for row in book.sheets["Sheet1"].iter_rows(min_row=2):
            for cell in row:
                cell.number_format = "0.0%"
    saved(shares.astype(str) + "%", tmp_path / "a.csv")
    succeeds("monitor", tmp_path / "a.xlsx", tmp_path / "a.csv", "--out", tmp_path / "out")
    assert len(read(tmp_path / "out" / "alarms.csv")) <= 6
