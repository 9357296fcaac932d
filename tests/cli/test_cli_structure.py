"""Groups, weights, rules and long logs, from the shell."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from commands import read, refusal, saved, succeeds
from numpy.testing import assert_allclose

import nlfa
from benchmarks.structure_problems import plant, pumps, schools, survey, unequal_sample
from nlfa.io.options import ReadOptions
from nlfa.io.package_bytes import set_weight
from nlfa.io.reading import read_table

WIDE = pumps(0, (1,), 200).drop(columns="pump")[["stamp", "flow", "amps", "press", "temp"]]
WIDE.loc[50:55, "amps"] = np.nan
LONG = WIDE.melt("stamp", var_name="tag").dropna()


def test_rules_are_listed_kept_and_can_be_switched_off(tmp_path):
    table = survey(0)
    path = saved(table.mask(np.random.default_rng(0).random(table.shape) < 0.1), tmp_path / "t.csv")
    result = succeeds("impute", path, "--out", tmp_path / "f.csv", "--intervals")
    filled = read(tmp_path / "f.csv")
    assert "  total = a + b + c\n" in result.out and "km is skipped where drives is no" in result.out
    assert "Too few" not in result.err and filled["km"].isna().equals(filled["drives"] == "no")
    assert_allclose(filled["total"], filled[["a", "b", "c"]].sum(axis=1))
    named = "--rule", "KM=none", "--rule", "bmi=from:Weight, height", "--kind", "drives=category"
    succeeds("fit", path, "--out", tmp_path / "out", *named)
    assert list(json.loads((tmp_path / "out" / "summary.json").read_text())["rules"]) == [
        "total",
        "bmi",
        "wind",
    ]
    assert "10000 * weight / height^2" in (tmp_path / "out" / "report.html").read_text()
    assert "is an angle" in succeeds("info", tmp_path / "out" / "model.nlfa").out
    succeeds("denoise", path, "--model", tmp_path / "out" / "model.nlfa", "--out", tmp_path / "d.csv")
    assert "Rules" not in succeeds("impute", path, "--out", tmp_path / "g.csv", "--rule", "none").out
    assert "is not COLUMN=RULE" in refusal("impute", path, "--out", tmp_path / "h.csv", "--rule", "total")


def test_a_meter_is_forecast_and_monitored(tmp_path):
    log = plant(0, 500).reset_index(names="time")
    past, new = saved(log[:450], tmp_path / "past.csv"), saved(log[450:], tmp_path / "new.csv")
    succeeds("forecast", past, "--steps", 3, "--out", tmp_path / "f.csv", "--report", tmp_path / "f.html")
    assert_allclose(read(tmp_path / "f.csv")["meter"], log["meter"][450:453], atol=4)
    assert (
        "meter is a running total"
        in succeeds("monitor", past, new, "--time", "time", "--out", tmp_path / "m").out
    )


@pytest.mark.parametrize("name", ["school", "Subject ID"])
def test_ids_with_a_plain_effect_are_the_groups(name, tmp_path):
    given = schools(0)[1].rename(columns={"school": name})
    result = succeeds("impute", saved(given, tmp_path / "t.csv"), "--out", tmp_path / "d.csv", "--draws", 2)
    assert "taken as --groups" in result.err and "budget is constant within groups" in result.out
    assert (read(tmp_path / "d.csv").groupby(["draw", name])["budget"].nunique() == 1).all()
    given[name] = np.random.default_rng(0).permutation(given[name])
    assert (
        "groups" not in succeeds("impute", saved(given, tmp_path / "u.csv"), "--out", tmp_path / "f.csv").err
    )


def test_groups_reach_the_report_and_later_files(tmp_path):
    path = saved(schools(0)[1], tmp_path / "t.csv")
    result = succeeds("fit", path, "--out", tmp_path / "out", "--groups", "School", "--factors", 1)
    assert "Rows are in groups, by 'school'" in result.out
    model = tmp_path / "out" / "model.nlfa"
    succeeds("transform", path, "--model", model, "--out", tmp_path / "f.csv")
    assert read(tmp_path / "f.csv").equals(read(tmp_path / "out" / "factors.csv"))
    succeeds("report", path, "--model", model, "--out", tmp_path / "again")
    succeeds("sample", "--model", model, "-n", 3)
    succeeds("monitor", path, path, "--groups", "school", "--out", tmp_path / "m")


def test_an_spss_files_weight_is_used_unless_it_is_excluded(tmp_path):
    table, path = unequal_sample(0, 500), tmp_path / "t.sav"
    pyreadstat.write_sav(table, path)
    set_weight(path, 6)
    assert "weighted by 'weight'" in succeeds("fit", path, "--out", tmp_path / "a").out
    succeeds("fit", saved(table, tmp_path / "t.csv"), "--out", tmp_path / "b", "--weights", "weight")
    succeeds("fit", path, "--out", tmp_path / "c", "--exclude", "weight")
    first, second, plain = (nlfa.load(tmp_path / name / "model.nlfa") for name in "abc")
    assert_allclose(first.scale_, second.scale_)
    assert plain.weights is None and plain.scale_[0] > 1.2 * first.scale_[0]
    table.loc[3, "weight"] = -1
    bad = saved(table, tmp_path / "bad.csv")
    assert "'weight', line 5, is no number from 0 up" in refusal(
        "fit", bad, "--out", tmp_path / "d", "--weights", "weight"
    )


@pytest.mark.parametrize("options", [(), ("--series", "tag")])
def test_a_long_log_gives_the_wide_ones_answers(options, tmp_path):
    for name, table in ("wide", WIDE), ("long", LONG):
        path, own = saved(table, tmp_path / f"{name}.csv"), options * (name == "long")
        succeeds("forecast", path, "--time", "stamp", "--steps", 4, "--out", tmp_path / f"{name}-f.csv", *own)
    assert (tmp_path / "long-f.csv").read_text() == (tmp_path / "wide-f.csv").read_text()


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    "names", [("stamp", "tag", "value"), ("DateTime", "TagName", "Value"), ("Time", "Name", "Reading")]
)
def test_a_long_log_is_read_however_it_is_saved(names, ending, tmp_path):
    long = pd.concat([LONG, LONG[:3]]).sort_values("stamp", kind="stable").set_axis(names, axis=1)
    long = long.assign(Quality=np.where((long[names[1]] == "temp") & (long.index % 200 == 7), "Bad", "Good"))
    long, path = long[[names[2], "Quality", *names[:2]]], tmp_path / f"t.{ending}"
    {"csv": long.to_csv, "parquet": long.to_parquet, "xlsx": long.to_excel}[ending](path, index=False)
    table = read_table(path)
    assert (
        table.names() == [names[0], "flow", "amps", "press", "temp"]
        and "1 values of bad" in table.warnings[-1]
    )
    assert_allclose(table.numbers(table.measurements), WIDE.assign(temp=WIDE["temp"].drop(7)).iloc[:, 1:])


def test_decimal_commas_and_further_columns_do_not_hide_a_long_log(tmp_path):
    path = saved(LONG, tmp_path / "t.csv", sep=";", decimal=",")
    assert_allclose(read_table(path).numbers(["flow", "amps"]), WIDE[["flow", "amps"]])
    path = saved(LONG.assign(id=range(len(LONG)), operator="night shift"), tmp_path / "t.csv")
    assert "looks like a long log, but for 'operator'" in read_table(path).warnings[0]
    assert read_table(path, ignore=["operator"]).measurements == ["flow", "amps", "press", "temp"]


def test_other_tables_stay_long(tmp_path):
    for table, options in [
        (LONG, ReadOptions(numeric=("value",))),
        (LONG.assign(load=1.5), None),
        (LONG.rename(columns={"tag": "subject"}), None),
    ]:
        assert read_table(saved(table, tmp_path / "t.csv"), options).n_rows == len(LONG)
