"""`nlfa monitor` left running, and `nlfa clean`."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from commands import refusal, run, succeeds
from logs import SENSORS, pump

import nlfa

LOG = pump(rows=800).drop(columns=["faults", "state"])
LOG.loc[620:, "temp"] = (LOG["temp"] + 0.7).round(3)
LOG.loc[700:730, "press"] = LOG.loc[699, "press"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    LOG[:600].to_csv(folder / "normal.csv", index=False)
    LOG[600:].to_csv(folder / "new.csv", index=False)
    succeeds(
        "monitor",
        folder / "normal.csv",
        folder / "new.csv",
        "--time",
        "stamp",
        "--keep-rows",
        "--out",
        folder,
    )
    return folder


@pytest.fixture
def model(made, tmp_path):
    return shutil.copy(made / "monitor.nlfa", tmp_path / "live.nlfa")


def piece(folder, first, stop):
    LOG[first:stop].to_csv(path := folder / f"{first}-{stop}.csv", index=False)
    return path


def scores(folder):
    return pd.read_csv(folder / "scores.csv").set_index("stamp")["score"]


def test_pieces_give_the_whole_files_alarms(made, model, tmp_path):
    bounds, found = [600, 640, 690, 704, 708, 712, 800], []
    for first, stop in pairwise(bounds):
        succeeds(
            "monitor", "--model", model, piece(tmp_path, first, stop), "--advance", "--out", tmp_path / "out"
        )
        found.append(pd.read_csv(tmp_path / "out" / "alarms.csv"))
    whole, columns = pd.read_csv(made / "alarms.csv"), ["stamp", "column", "reason"]
    assert pd.concat(found)[columns].to_numpy().tolist() == whole[columns].to_numpy().tolist()
    assert {"stuck", "out of line"} == set(whole["reason"]) and len(whole) > 80
    assert (
        set(pd.read_csv(made / "episodes.csv")["reason"]) == {"out of line"}
        and "stuck" in (made / "report.html").read_text()
    )


def test_files_may_come_twice_overlap_or_be_out_of_order(made, model, tmp_path):
    early, middle, late = (piece(tmp_path, *ends) for ends in [(600, 660), (640, 720), (720, 800)])
    out = succeeds("monitor", "--model", model, middle, early, early, "--advance", "--out", tmp_path / "a")
    assert "Skipped 1 file" in out.err and "Skipped 20 rows" in out.err
    before = model.read_bytes(), (tmp_path / "a" / "alarms.csv").read_bytes()
    assert (
        "no new rows"
        in succeeds("monitor", "--model", model, middle, "--advance", "--out", tmp_path / "a").out
    )
    assert before == (model.read_bytes(), (tmp_path / "a" / "alarms.csv").read_bytes())
    grown = piece(tmp_path, 600, 800)
    succeeds("monitor", "--model", model, grown, late, "--advance", "--out", tmp_path / "b")
    found = pd.concat([scores(tmp_path / "a"), scores(tmp_path / "b")]).sort_index()
    pd.testing.assert_series_equal(found, scores(made), rtol=1e-6)


def test_a_late_file_is_judged_and_leaves_the_state(model, tmp_path):
    succeeds("monitor", "--model", model, piece(tmp_path, 740, 780), "--advance", "--out", tmp_path / "a")
    before = nlfa.load(model).score_samples(LOG[780:])
    out = succeeds("monitor", "--model", model, piece(tmp_path, 600, 740), "--learn", "--out", tmp_path / "b")
    assert "140 rows came late" in out.err and "stuck" in (tmp_path / "b" / "alarms.csv").read_text()
    np.testing.assert_array_equal(nlfa.load(model).score_samples(LOG[780:]), before)


def test_a_failed_run_leaves_the_model(model, tmp_path):
    before, bad = model.read_bytes(), tmp_path / "bad.csv"
    LOG[640:660].drop(columns="flow").to_csv(bad, index=False)
    assert "flow" in refusal(
        "monitor", "--model", model, piece(tmp_path, 600, 640), bad, "--learn", "--out", tmp_path / "a"
    )
    assert model.read_bytes() == before and not (tmp_path / "a").exists()


def test_learning_takes_only_the_rows_without_an_alarm(made, model, tmp_path):
    arguments = (
        "monitor",
        "--model",
        model,
        made / "new.csv",
        "--learn",
        "--exit-code",
        "--out",
        tmp_path / "a",
    )
    assert run(*arguments).code == 3 and run(*arguments).code == 0
    learned = nlfa.load(model)._monitor_.window.codes
    assert (~np.isnan(learned[:, 0])).sum() == 800 - len(pd.read_csv(made / "alarms.csv"))


def test_a_monitor_without_time_learns_and_has_no_state(tmp_path):
    for name, rows in ("normal", slice(300)), ("new", slice(300, 500)):
        LOG[SENSORS][rows].to_csv(tmp_path / f"{name}.csv", index=False)
    succeeds("monitor", tmp_path / "normal.csv", tmp_path / "new.csv", "--out", tmp_path)
    arguments = "monitor", "--model", tmp_path / "monitor.nlfa", tmp_path / "new.csv", "--out", tmp_path / "a"
    assert "--time" in refusal(*arguments, "--advance")
    assert "need --model" in refusal("monitor", tmp_path / "normal.csv", *arguments[3:], "--learn")
    for _ in range(2):
        succeeds(*arguments, "--learn", "--false-alarm-rate", 0.005)
        assert nlfa.load(tmp_path / "monitor.nlfa").false_alarm_rate == 0.01
        assert 490 <= nlfa.load(tmp_path / "monitor.nlfa")._monitor_.memory.seen <= 500


@pytest.mark.parametrize(
    "option",
    [
        ("--strike-mode", 2),
        ("--strike-period", 201, 300),
        ("--time", "stamp", "--strike-period", "2025-01-09 08:00", "2025-01-13 11:00"),
    ],
)
def test_the_report_shows_the_modes_and_one_is_struck(option, tmp_path):
    log = LOG[:600].rename(columns={"flow": "<b>flow"})
    log.loc[200:299, "<b>flow"] -= 45
    log.round(3).to_csv(tmp_path / "normal.csv", index=False)
    log[200:300].round(3).to_csv(tmp_path / "new.csv", index=False)
    out = succeeds("monitor", tmp_path / "normal.csv", tmp_path / "new.csv", *option, "--out", tmp_path / "a")
    summary, page = (
        json.loads((tmp_path / "a" / "summary.json").read_text()),
        (tmp_path / "a" / "report.html").read_text(),
    )
    assert [mode["fate"] for mode in summary["modes"]] == ["normal", "struck out"] and summary[
        "n_alarms"
    ] == 100
    assert "struck out" in out.out and "struck out" in page and "<b>flow" not in page
    assert ("2025-01-09 08:00:00" if "--time" in option else "rows 201 to 300") in page


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_clean_changes_only_the_wrong_cells(style, tmp_path):
    X = LOG[:600].assign(note="=1+1").copy()
    X.loc[3, "amps"], options = (
        np.nan,
        ("--decimal", style.get("decimal", "."), "--out", tmp_path / "clean.csv"),
    )
    X.to_csv(tmp_path / "truth.csv", index=False, float_format="%.3f", na_rep="NA", **style)
    X.loc[10, "flow"] *= 10
    X.loc[20, "temp"] += 8
    X.to_csv(tmp_path / "dirty.csv", index=False, float_format="%.3f", na_rep="NA", **style)
    assert "Replaced 2 cells" in succeeds("clean", tmp_path / "dirty.csv", *options).out
    dirty, clean = ((tmp_path / name).read_text().splitlines() for name in ("dirty.csv", "clean.csv"))
    log = pd.read_csv(tmp_path / "clean-log.csv")
    assert [k + 1 for k in range(601) if dirty[k] != clean[k]] == log["line"].tolist() == [12, 22]
    assert log["column"].tolist() == ["flow", "temp"] and (log["chance"] > 0.99).all()
    assert log["new"][0] == LOG.loc[10, "flow"] and log["new"][1] == pytest.approx(LOG.loc[20, "temp"], abs=1)
    assert "Replaced 0 cells" in succeeds("clean", tmp_path / "truth.csv", *options).out
    assert (tmp_path / "clean.csv").read_bytes() == (tmp_path / "truth.csv").read_bytes()
    assert "overwrite" in refusal("clean", tmp_path / "dirty.csv", "--out", tmp_path / "dirty.csv")


def test_clean_keeps_the_types_of_a_parquet_file(tmp_path):
    X = LOG[:600].assign(flow=(100 * LOG["flow"]).astype("int32"), amps=LOG["amps"].astype("float32"))
    dirty = X.copy()
    dirty.loc[10, "flow"] *= 10
    dirty.to_parquet(tmp_path / "dirty.parquet")
    succeeds(
        "clean",
        tmp_path / "dirty.parquet",
        "--out",
        tmp_path / "clean.parquet",
        "--log",
        tmp_path / "log.tsv",
    )
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "clean.parquet"), X)
