"""`--time`, `--series`, `nlfa forecast` and `nlfa monitor --model`, with their reports and plots."""

import base64
import io
import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from commands import refusal, saved, succeeds
from logs import plant, rmse
from matplotlib.dates import ConciseDateFormatter

import nlfa

HOSTILE = "=<b>$x$"
TRUTH = plant(rows=500).round(3).rename(columns={"d": HOSTILE})
QUICK = "--jobs", 1


def as_found(frame):
    """With the day first, and the time of day in a column of its own."""
    clock = {"Date": frame.index.strftime("%d/%m/%Y"), "Time": frame.index.strftime("%H.%M.%S")}
    return frame.assign(**clock)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, log, new = tmp_path_factory.mktemp("time"), TRUTH[:350].copy(), TRUTH[350:].copy()
    log.iloc[100:130] = np.nan
    new.iloc[60:70, 3] += 3
    saved(as_found(log), folder / "log.csv"), saved(as_found(new), folder / "new.csv")
    succeeds(
        "fit", folder / "log.csv", "--time", "date+time", "--factors", 2, "--out", folder / "fit", *QUICK
    )
    return folder


def pictures(path):
    page = path.read_text()
    assert "<b>" not in page and "=&lt;b&gt;$x$" in page
    return [base64.b64decode(data).decode() for data in re.findall('base64,([^"]*)', page)]


def test_fit_learns_the_cycle_and_its_model_is_applied_in_time(folder, tmp_path):
    summary = json.loads((folder / "fit/summary.json").read_text())
    assert (summary["time"], summary["periods"], summary["columns_set_aside"]["Date"]) == (
        "Date+Time",
        [24],
        "time",
    )
    assert "The factors over time" in (folder / "fit/report.html").read_text()
    model = folder / "fit/model.nlfa"
    succeeds("denoise", folder / "log.csv", "--model", model, "--out", tmp_path / "clean.csv", *QUICK)
    assert rmse(pd.read_csv(tmp_path / "clean.csv")["a"][100:130], TRUTH["a"][100:130]) < 0.2
    assert "a cycle of 24 steps" in succeeds("info", model).out


def test_impute_fills_a_blackout_and_pictures_it(folder, tmp_path):
    out, page = tmp_path / "filled.csv", tmp_path / "filled.html"
    succeeds(
        "impute",
        folder / "log.csv",
        "--time",
        "Date+Time",
        "--out",
        out,
        "--intervals",
        "--report",
        page,
        *QUICK,
    )
    filled = pd.read_csv(out)
    assert (
        rmse(filled["a"][100:130], TRUTH["a"][100:130]) < 0.2
        and (filled["a_low"] < filled["a"])[100:130].all()
    )
    assert filled["Time"].equals(pd.read_csv(folder / "log.csv")["Time"])
    assert len(pictures(page)) == 5 and "Jan" in pictures(page)[0]


def test_forecast_writes_future_stamps_from_a_saved_model(folder, tmp_path):
    options = "--model", folder / "fit/model.nlfa", "--report", tmp_path / "next.html"
    found = pd.read_csv(io.StringIO(succeeds("forecast", folder / "log.csv", "--steps", 24, *options).out))
    assert list(pd.to_datetime(found["Date+Time"])) == list(TRUTH.index[350:374])
    assert (
        found[["Date", "Time"]].values.tolist() == as_found(TRUTH[350:374])[["Date", "Time"]].values.tolist()
    )
    assert rmse(found["a"], TRUTH["a"][350:374]) < 0.2 and (found["a"] < found["a_high"]).all()
    assert f"'{HOSTILE}" in found and len(pictures(tmp_path / "next.html")) == 5


def test_forecast_finds_the_stamps_and_keeps_series_apart(tmp_path):
    parts = [TRUTH[["a"]][: 100 + k].reset_index().assign(site=name) for k, name in enumerate(["x", "y"])]
    path, out = saved(pd.concat(parts), tmp_path / "sites.csv"), tmp_path / "next.csv"
    succeeds("forecast", path, "--steps", 2, "--series", "site", "--out", out, *QUICK)
    found = pd.read_csv(out, parse_dates=["when"])
    assert list(found["site"]) == list("xxyy") and list(found["when"]) == list(
        TRUTH.index[[100, 101, 101, 102]]
    )


def test_monitor_writes_episodes_and_a_saved_one_gives_the_same(folder, tmp_path):
    first, second, new = tmp_path / "first", tmp_path / "second", folder / "new.csv"
    result = succeeds(
        "monitor", folder / "log.csv", new, "--time", "Date+Time", "--out", first, "--keep-rows", *QUICK
    )
    worst = pd.read_csv(first / "episodes.csv").sort_values("score").iloc[0]
    assert (pd.Timestamp(worst["start"]), worst["first_column"]) == (TRUTH.index[410], f"'{HOSTILE}")
    assert str(TRUTH.index[410]) in result.out and len(pictures(first / "report.html")) > 1
    alarm = pd.read_csv(first / "alarms.csv").set_index("row").loc[61]
    assert alarm["observed"] - alarm["expected"] == pytest.approx(3, abs=0.6)
    succeeds("monitor", "--model", first / "monitor.nlfa", new, "--out", second, *QUICK)
    for name in "episodes.csv", "alarms.csv", "scores.csv":
        assert (first / name).read_text() == (second / name).read_text()
    assert "remembers its own" in refusal(
        "monitor", "--model", first / "monitor.nlfa", new, "--out", second, "--time"
    )


def test_without_time_there_is_a_hint_and_a_report(folder, tmp_path):
    path = saved(as_found(TRUTH[:40]), tmp_path / "short.csv")
    assert "give --time 'Date+Time'" in succeeds("monitor", path, path, "--out", tmp_path / "out", *QUICK).out
    assert "Control chart" in (tmp_path / "out/report.html").read_text()
    assert not (tmp_path / "out/episodes.csv").exists()
    succeeds("monitor", "--model", tmp_path / "out/monitor.nlfa", path, "--out", tmp_path / "again", *QUICK)
    assert (tmp_path / "again/scores.csv").read_text() == (tmp_path / "out/scores.csv").read_text()


def test_bad_options_and_stamps_are_refused(folder, tmp_path):
    log, out = folder / "log.csv", ("--out", tmp_path / "out")
    assert "is repeated" in refusal("fit", log, "--time", "Date", *out)
    assert "'clock'" in refusal("fit", log, "--time", "clock", *out)
    assert "needs --time" in refusal("fit", log, "--series", "Date", *out)
    assert "NORMAL_FILE --model is required" in refusal("monitor", log, *out)
    assert "from 'nlfa monitor'" in refusal("monitor", "--model", folder / "fit/model.nlfa", log, *out)
    assert "must end in .html" in refusal("forecast", log, "--steps", 1, "--report", tmp_path / "page.csv")
    broken = saved(as_found(TRUTH[:40]).replace({"Time": {"05.00.00": "soon"}}), tmp_path / "broken.csv")
    assert "line 7, holds '01/01/2024 soon'" in refusal("fit", broken, "--time", "Date+Time", *out)


def test_plots_have_time_axes_and_break_where_rows_are_absent(folder):
    model, X = nlfa.load(folder / "fit/model.nlfa"), TRUTH[:350].drop(TRUTH.index[100:130])
    axes = nlfa.plot.factors_over_time(model, X), nlfa.plot.forecast(model, X, 5, HOSTILE)
    assert all(isinstance(ax.xaxis.get_major_formatter(), ConciseDateFormatter) for ax in axes)
    assert np.isnan(axes[0].lines[0].get_ydata()).sum() == 1
    assert list(axes[1].lines[1].get_xdata()) == list(TRUTH.index[350:355])
    assert axes[1].get_ylabel() == HOSTILE and not axes[1].yaxis.label.get_parse_math()
    with pytest.raises(ValueError, match="no column 'z'"):
        nlfa.plot.forecast(model, X, 5, "z")
    plt.close("all")
