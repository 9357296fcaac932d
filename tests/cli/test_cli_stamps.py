"""Stamps in files as people keep them: a forecast goes on in the file's own columns, spelling and type."""

import io
import shlex

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from commands import refusal, saved, succeeds

from nlfa.cli import stamps
from nlfa.io.reading import read_table
from nlfa.table.stamps import read

HOURS, MONTHS = (
    pd.date_range("2024-01-25", periods=122, freq="h"),
    pd.date_range("2015", periods=62, freq="MS"),
)


def wave(count, period=24):
    return (
        np.sin(2 * np.pi * np.arange(count) / period) + np.random.default_rng(0).normal(0, 0.05, count)
    ).round(3)


def forecast(path, *options):
    result = succeeds("forecast", path, "--steps", 2, "--jobs", 1, *options)
    assert not result.warnings
    return pd.read_csv(io.StringIO(result.out), dtype=str)


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"month": MONTHS.strftime("%b-%y")}, None),
        ({"period": MONTHS.strftime("%Y.%m")}, None),
        ({"hour": HOURS.strftime("%Y%m%d%H")}, None),
        ({"timestamp": HOURS.as_unit("ms").asi8}, None),
        ({"clock": pd.date_range("2024 22:00", periods=122, freq="2min").strftime("%H:%M")}, None),
        ({"day": pd.bdate_range("2024-01-01", periods=122).strftime("%m/%d/%Y")}, None),
        ({"when": HOURS.strftime("%d-%b-%Y %H:%M:%S UTC")}, None),
        ({"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour}, None),
        ({"Monat": MONTHS.strftime("%B"), "Jahr": MONTHS.year}, "Monat+Jahr"),
        ({"Date": HOURS.strftime("%d/%m/%Y"), "HE": HOURS.hour + 1}, "Date+HE"),
    ],
    ids=lambda each: "+".join(each) if isinstance(each, dict) else "",
)
def test_a_forecast_writes_the_files_own_stamps_and_keeps_its_cycle(columns, time, tmp_path):
    frame = pd.DataFrame(columns).astype(str)
    level = wave(len(frame), 12 if len(frame) == len(MONTHS) else 24)
    found = forecast(
        saved(frame.assign(level=level)[:-2], tmp_path / "log.csv"), *["--time", time] * bool(time)
    )
    assert found[list(columns)].values.tolist() == frame[-2:].values.tolist()
    assert found["level"].astype(float).tolist() == pytest.approx(level[-2:], abs=0.2)


@pytest.mark.parametrize(
    "stamps",
    [
        pd.period_range("2010Q1", periods=42, freq="Q-MAR"),
        pd.period_range("2024", periods=42, freq="W"),
        MONTHS[:42].tz_localize("Europe/London"),
        MONTHS.date,
        HOURS.strftime("%Y%m%d%H").astype(int),
        pd.date_range("2024 22:00", periods=42, freq="10min").time,
    ],
    ids=lambda stamps: str(stamps[0]),
)
def test_parquet_keeps_the_type_of_its_stamps(stamps, tmp_path):
    frame = pd.DataFrame({"when": stamps, "level": wave(len(stamps), 6)})
    frame[:-2].to_parquet(tmp_path / "log.parquet")
    out = tmp_path / "next.parquet"
    succeeds(
        "forecast", tmp_path / "log.parquet", "--steps", 2, "--out", out, "--report", tmp_path / "p.html"
    )
    assert pd.read_parquet(out)["when"].tolist() == frame["when"][-2:].tolist()
    assert (
        pq.read_schema(out).field("when").type == pq.read_schema(tmp_path / "log.parquet").field("when").type
    )


@pytest.mark.parametrize("year", ["2204", "0001", "9999"])
def test_a_mistyped_year_is_refused_with_its_line(year, tmp_path):
    log = pd.DataFrame({"when": HOURS.astype(str), "level": wave(122)})
    clean = saved(log, tmp_path / "clean.csv")
    log.loc[50, "when"] = year + log.loc[50, "when"][4:]
    path = saved(log, tmp_path / "log.csv")
    assert "line 52" in refusal("forecast", path, "--steps", 2)
    assert "log.csv line 52" in refusal("monitor", clean, path, "--time", "when", "--out", tmp_path / "out")


def test_two_readings_are_refused_and_the_option_settles_them(tmp_path):
    minutes = pd.date_range("2024-03-04 22:00", periods=122, freq="min").strftime("%m/%d/%Y %H:%M")
    path = saved(pd.DataFrame({"when": minutes, "level": wave(122)})[:-2], tmp_path / "log.csv")
    remedies = refusal("forecast", path, "--steps", 2).split(" Give ")[1].removesuffix(".").split(" or ")
    found = [forecast(path, *shlex.split(remedy))["when"][0] for remedy in remedies]
    assert found == ["04/04/2024 00:00", "03/05/2024 00:00"]
    assert "--time-format must be" in refusal("forecast", path, "--steps", 2, "--time-format", "dd/mm")
    assert "--time-format must be" in refusal(
        "fit", path, "--out", tmp_path / "fit", "--time-format", "%d/%m/%Y"
    )


def test_a_saved_model_remembers_which_comes_first(tmp_path):
    hours = pd.date_range("2024-02-25", periods=216, freq="h")
    log = pd.DataFrame({"when": hours.strftime("%m/%d/%Y %H:%M"), "level": wave(216)})
    normal, day = saved(log[:192], tmp_path / "normal.csv"), saved(log[192:], tmp_path / "day.csv")
    succeeds("monitor", normal, day, "--time", "when", "--out", tmp_path / "out")
    log.loc[200:, "level"] += 2
    succeeds(
        "monitor", "--model", tmp_path / "out/monitor.nlfa", saved(log[192:], day), "--out", tmp_path / "next"
    )
    assert pd.read_csv(tmp_path / "next/episodes.csv")["start"].iloc[-1].startswith("2024-03-04")


@pytest.mark.parametrize(
    ("step", "form"),
    [
        ("h", "%m/%d/%Y %H:%M"), ("h", "%d.%m.%y %H:%M"), ("h", "%m/%d/%y %I:%M %p"),
        ("h", "%d-%b-%Y %H:%M:%S"), ("h", "%Y-%m-%d %H:%M:%S UTC"),
        ("D", "%Y%m%d"), ("D", "%Y.%m.%d"), ("MS", "%Y%m"), ("MS", "%m/%d/%Y"),
    ],
)  # fmt: skip
def test_the_usual_spellings_of_stamps_are_read(step, form, tmp_path):
    truth = pd.date_range("2024", periods=60, freq=step)
    table = read_table(saved(pd.DataFrame({"date": truth.strftime(form), "x": 1.5}), tmp_path / "stamps.csv"))
    assert list(read(stamps.keys(table, "date", None)["date"], "").values.tz_localize(None)) == list(truth)
    assert stamps.regular(table) == "date"


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_dates_and_times_in_two_columns_keep_their_types(ending, tmp_path):
    frame = pd.DataFrame({"Date": HOURS.date, "Time": HOURS.time, "level": wave(122)})
    path, out = tmp_path / f"log.{ending}", tmp_path / f"next.{ending}"
    frame[:-2].to_excel(path, index=False) if ending == "xlsx" else frame[:-2].to_parquet(path)
    succeeds("forecast", path, "--steps", 2, "--out", out)
    found = pd.read_excel(out, engine="openpyxl") if ending == "xlsx" else pd.read_parquet(out)
    assert found["Date"].tolist() == list(HOURS.normalize() if ending == "xlsx" else HOURS.date)[-2:]
    assert list(map(str, found["Time"])) == ["00:00:00", "01:00:00"]
