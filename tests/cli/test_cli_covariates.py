"""`--covariate` in each command."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from commands import COLUMNS, read, refusal, saved, signal_of, succeeds, survey
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import nlfa

KNOWN = "--covariate", "BATCH", "--covariate", "heat"
SHIFTS = {"x": [3, 0, -3, 3, 0, 1], "y": [0] * 6, "z": [-2, 3, 0, 0, 3, -3]}
WARMING = np.array([0, 0, 0.3, 0.3, 0, 0])


def plant(seed=0, rows=240):
    """Two hidden factors, a batch that shifts every column, and heat that moves c and d."""
    rng = np.random.default_rng(seed + 50)
    batch, heat = rng.choice(list(SHIFTS), rows), rng.normal(20, 5, rows).round(1)
    values = signal_of(seed, rows) + [SHIFTS[name] for name in batch] + np.outer(heat - 20, WARMING)
    table = pd.DataFrame((values + rng.normal(0, 0.1, values.shape)).round(3), columns=COLUMNS)
    return table.assign(batch=batch, heat=heat)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("covariates"), plant()
    table.loc[0, "batch"], table.loc[1, "heat"] = None, None
    result = succeeds("fit", saved(table, folder / "t.csv"), "--out", folder, *KNOWN, "--color", "batch")
    return folder, table, result


def test_the_factors_are_what_the_covariates_leave(fitted):
    folder, table, result = fitted
    summary, factors = json.loads((folder / "summary.json").read_text()), read(folder / "factors.csv")
    assert summary["n_factors"] == 2 == summary["n_factors_by"]["parallel_analysis"]
    assert summary["kinds"]["batch"] == summary["kinds"]["heat"] == "covariate"
    assert not summary["columns_set_aside"] and list(summary["signal_share"]) == COLUMNS
    assert_frame_equal(factors[["batch", "heat"]], table[["batch", "heat"]])
    assert factors.groupby("batch")[["factor_1", "factor_2"]].mean().abs().max().max() < 0.25
    assert read(folder / "loadings.csv")["communality"].isna().tolist() == [False] * 6 + [True] * 2
    assert "Allowed for batch and heat" in result.out and "nan" not in result.out
    assert re.search(r"heat .* covariate", succeeds("info", folder / "model.nlfa").out)


def test_the_report_tells_what_each_covariate_explains(fitted):
    folder, table, _ = fitted
    page = (folder / "report.html").read_text("utf-8")
    assert (
        "of the remaining variance" in page
        and "6 columns, 2 covariates" in page
        and "also a covariate" in page
    )
    assert "No cell is missing outside the covariates" in page and "heat</bdi> is missing in 1 row" in page
    heat = page.split('id="causes"')[1].split("<bdi>heat</bdi>")[1].split("</tr>")[0]
    shares = {name: int(share) / 100 for name, share in re.findall(r"<bdi>(\w)</bdi> \((\d+)%", heat)}
    truth = (0.3**2 * table["heat"].var() / table[["c", "d"]].var()).to_dict()
    assert shares == pytest.approx(truth, abs=0.07)
    assert "heat" not in page.split('id="loadings"')[1].split("</section>")[0]
    assert not re.search(r"\bnan\b", re.sub('<script.*|base64,[^"]*', "", page, flags=re.DOTALL))


def test_denoise_keeps_the_covariates_effect_or_removes_it(fitted, tmp_path):
    folder, table, _ = fitted

    def denoised(*options):
        result = succeeds(
            "denoise",
            folder / "t.csv",
            "--model",
            folder / "model.nlfa",
            "--out",
            tmp_path / "d.csv",
            *options,
        )
        clean = read(tmp_path / "d.csv")
        assert_frame_equal(clean[["batch", "heat"]], table[["batch", "heat"]])
        return clean[COLUMNS][2:], result

    def spread(errors):
        return (errors - errors.mean()).std().max()

    (kept, result), signal = denoised(), signal_of(0, 240)[2:]
    assert (kept - table[COLUMNS][2:]).abs().max().max() < 0.5 and "held at its average" in result.err
    assert spread(denoised("--remove-effect")[0] - signal) < 0.25
    warm, result = denoised("--remove-effect", "Batch")
    assert spread(warm - signal - np.outer(table["heat"][2:], WARMING)) < 0.25
    assert "The effect of batch was removed" in result.out


def test_new_rows_may_have_a_new_level(fitted, tmp_path):
    folder, new = fitted[0], plant(1, 30)
    new.loc[3, "batch"] = "new"
    for command in "transform", "score", "denoise":
        result = succeeds(
            command,
            saved(new, tmp_path / "n.csv"),
            "--model",
            folder / "model.nlfa",
            "--out",
            tmp_path / "o.csv",
        )
        assert (
            read(tmp_path / "o.csv")["batch"].tolist() == new["batch"].tolist() and "never saw" in result.err
        )
    short = saved(new.drop(columns="heat"), tmp_path / "n.csv")
    assert "no column named 'heat'" in refusal(
        "score", short, "--model", folder / "model.nlfa", "--out", tmp_path / "o.csv"
    )


def test_sample_draws_or_fixes_the_covariates(fitted, tmp_path):
    options = "sample", "--model", fitted[0] / "model.nlfa", "--rows", 500, "--out", tmp_path / "s.csv"
    succeeds(*options, "--covariate", "batch=Z")
    rows = read(tmp_path / "s.csv")
    assert set(rows["batch"]) == {"z"} and rows["heat"].std() == pytest.approx(5, abs=1)
    assert_allclose(rows[COLUMNS].mean(), SHIFTS["z"], atol=0.45)
    for setting, message in (
        ("batch=q", "never saw 'q'"),
        ("heat=hot", "takes a number"),
        ("a=1", "no covariate"),
    ):
        assert message in refusal(*options, "--covariate", setting)


def test_a_model_without_names_takes_its_covariates_by_position(tmp_path):
    table = plant().query("batch == 'y'").drop(columns="batch")
    nlfa.NonlinearFactorAnalysis(2, covariates=[6], random_state=0).fit(table.to_numpy()).save(
        tmp_path / "m.nlfa"
    )
    options = saved(table, tmp_path / "t.csv"), "--model", tmp_path / "m.nlfa", "--out"
    succeeds("denoise", *options, tmp_path / "d.csv")
    assert_allclose(read(tmp_path / "d.csv"), table, atol=0.5)
    assert "no names for its columns" in refusal("report", *options, tmp_path / "out")


def test_the_monitor_blames_no_covariate(tmp_path):
    new = plant(1, 60)
    new.loc[5, "heat"] += 8  # c and d do not follow
    result = succeeds(
        "monitor",
        saved(plant(), tmp_path / "a.csv"),
        saved(new, tmp_path / "b.csv"),
        "--out",
        tmp_path,
        *KNOWN,
    )
    alarms = read(tmp_path / "alarms.csv")
    assert 6 in alarms["row"].tolist() and len(alarms) <= 3 and set(alarms["column"]) <= set(COLUMNS)
    assert {"batch", "heat"} <= set(alarms) and "covariate: batch, heat" in result.out
    assert "for learning" in refusal(
        "monitor", "--model", tmp_path / "monitor.nlfa", tmp_path / "b.csv", "--out", tmp_path / "o", *KNOWN
    )


@pytest.mark.parametrize("options", [["--intervals"], ["--draws", 2]], ids=str)
def test_impute_leaves_a_covariates_holes(tmp_path, small_ensemble, options):
    table = plant()
    holed = table.copy()
    holed.loc[:4, "a"], holed.loc[5, "heat"], holed.loc[6, "batch"] = np.nan, np.nan, None
    out, page = tmp_path / "o.csv", tmp_path / "r.html"
    result = succeeds(
        "impute", saved(holed, tmp_path / "t.csv"), "--out", out, "--report", page, *KNOWN, *options
    )
    filled = read(out)[:240]
    assert_frame_equal(filled[["batch", "heat"]], holed[["batch", "heat"]])
    assert_allclose(filled["a"], table["a"], atol=0.6)
    assert (
        not result.warnings
        and "Filled 5 holes" in result.out
        and not [name for name in filled if re.match("(heat|batch)_", name)]
    )
    assert "heat" not in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--covariate", "nowhere"], "no column named"),
        (["--covariate", "heat", "--exclude", "heat"], "--covariate names 'heat'"),
        ([word for name in [*COLUMNS, "heat"] for word in ("--covariate", name)], "heat (covariate)"),
    ],
)
def test_refusals(tmp_path, options, message):
    assert message in refusal("fit", saved(plant(), tmp_path / "t.csv"), "--out", tmp_path / "o", *options)


def test_numbered_batches_are_found_to_be_levels(tmp_path, no_report):
    table = plant().assign(batch=lambda rows: rows["batch"].map({"x": 1, "y": 2, "z": 3}))
    options = "fit", saved(table, tmp_path / "t.csv"), "--out", tmp_path, "--factors", 2, *KNOWN
    assert not succeeds(*options, "--kind", "batch=category").warnings
    assert "taken as levels" in succeeds(*options).warnings[0]
    succeeds("denoise", tmp_path / "t.csv", "--model", tmp_path / "model.nlfa", "--out", tmp_path / "d.csv")
    assert_allclose(read(tmp_path / "d.csv"), table, atol=0.5)
    succeeds(
        "sample", "--model", tmp_path / "model.nlfa", "--covariate", "batch=3", "--out", tmp_path / "s.csv"
    )
    assert set(read(tmp_path / "s.csv")["batch"]) == {3}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Two machines follow a load that cannot be foreseen. Returns the folder, and their last hours."""
    folder, rng, parts = tmp_path_factory.mktemp("log"), np.random.default_rng(0), []
    for machine in "left", "right":
        load, wave = rng.normal(size=206).round(2), np.sin(np.arange(206) / 5)
        values = np.outer(load, [2, -1, 1]) + np.outer(wave, [1, 1, -1]) + rng.normal(0, 0.1, (206, 3))
        stamps = pd.date_range("2024-01-01", periods=206, freq="h")
        parts.append(
            pd.DataFrame(values.round(3), columns=list("abc")).assign(
                load=load, stamp=stamps, machine=machine
            )
        )
    saved(pd.concat([part[:200] for part in parts]), folder / "past.csv")
    succeeds(
        "fit",
        folder / "past.csv",
        "--out",
        folder,
        "--time",
        "stamp",
        "--series",
        "machine",
        "--covariate",
        "load",
    )
    return folder, pd.concat([part[200:] for part in parts], ignore_index=True)


def forecast(folder, future, check=succeeds, report=False):
    options = [] if future is None else ["--future", saved(future, folder / "future.csv")]
    options += ["--report", folder / "f.html"] * report
    return check(
        "forecast", folder / "past.csv", "--model", folder / "model.nlfa", "--steps", 6,
        "--out", folder / "f.csv", *options,
    )  # fmt: skip


def test_a_forecast_follows_the_future_values_by_their_stamps_or_in_order(log):
    folder, truth = log
    assert not forecast(folder, truth[["machine", "stamp", "load"]][::-1], report=True).warnings
    told = read(folder / "f.csv")
    assert_allclose(told["a"], truth["a"], atol=0.7)
    assert_allclose(told["load"], truth["load"])
    forecast(folder, truth[["machine", "load"]])
    assert_frame_equal(read(folder / "f.csv"), told)
    forecast(folder, pd.DataFrame({"load": [1.5]}))
    assert_allclose(read(folder / "f.csv")["load"], 1.5)
    assert "Without --future" in forecast(folder, None, report=True).warnings[0]
    untold = read(folder / "f.csv")
    assert ((untold["a_high"] - untold["a_low"]) > 2 * (told["a_high"] - told["a_low"])).all()
    assert "lack 1 of the stamps" in forecast(folder, truth.drop(index=3)).warnings[0]


def test_a_future_that_does_not_fit_is_refused(log):
    folder, truth = log
    for future, message in (
        (truth[["load"]][:3], "has 3 rows"),
        (truth.assign(stamp=truth["stamp"] + pd.Timedelta(days=9)), "none of the stamps"),
        (pd.concat([truth, truth]), "repeats a stamp"),
        (truth.drop(columns="machine"), "repeats a stamp"),
        (truth.drop(columns="load"), "no column named 'load'"),
    ):
        assert message in forecast(folder, future, refusal)


def test_forecast_learns_with_covariates_too(log, tmp_path):
    folder, truth = log
    options = "forecast", folder / "past.csv", "--steps", 6, "--time", "stamp", "--series", "machine"
    future = "--future", saved(truth, tmp_path / "future.csv")
    succeeds(*options, *future, "--covariate", "load", "--missing", "a=-999", "--out", tmp_path / "f.csv")
    assert_allclose(read(tmp_path / "f.csv")["a"], truth["a"], atol=0.7)
    assert "needs a model with --covariate" in refusal(*options, *future)


def test_a_covariate_that_names_the_rows_is_refused(tmp_path):
    path = saved(plant(rows=60).assign(day=pd.date_range("2024", periods=60)), tmp_path / "t.csv")
    assert "60 different values in 60 rows" in refusal("fit", path, "--out", tmp_path, "--covariate", "day")


def test_the_report_does_not_compare_the_groups_of_a_covariate(tmp_path):
    path = saved(survey(), tmp_path / "t.csv")
    succeeds("fit", path, "--covariate", "site", "--color", "site", "--factors", 1, "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "taken out of the factors" in page and "do not differ" not in page
