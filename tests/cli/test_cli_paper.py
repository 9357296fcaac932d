"""From a questionnaire to its tables: rotations, names and signs, loadings.csv and the evidence."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import contents, read, refusal, saved, succeeds, survey
from numpy.testing import assert_allclose

import nlfa
from benchmarks import problems

NAMES = "--name", "a1=Calm", "--name", "B2=Bold", "--flip", "calm"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A questionnaire, its fit in `plain`, and in `named` the same with names and groups."""
    folder = tmp_path_factory.mktemp("paper")
    table = problems.questionnaire(0, 300, holes=0.02)[0].assign(site=np.resize(["north", "south"], 300))
    path = saved(table, folder / "t.csv")
    succeeds("fit", path, "--out", folder / "plain", "--rotation", "oblimin")
    model = folder / "plain" / "model.nlfa"
    succeeds("report", path, "--model", model, "--out", folder / "named", "--color", "site", *NAMES)
    return folder


def test_loadings_csv_has_a_row_for_each_column(folder):
    model, table = (
        nlfa.load(folder / "plain" / "model.nlfa"),
        read(folder / "plain" / "loadings.csv", index_col=0),
    )
    factors = list(model.loadings_)
    errors = [f"{name}_std_error" for name in factors]
    assert list(table) == ["kind", *factors, *errors, "communality", "uniqueness", "curvature"]
    assert table.index.tolist() == list(model.feature_names_in_) and len(factors) == 3
    assert_allclose(table[factors], model.loadings_)
    assert_allclose(table[errors], model.loadings_std_error_)
    assert_allclose(table["communality"], model.communalities_)
    assert (folder / "plain" / "summary.txt").read_text() == model.summary() + "\n"
    assert succeeds("info", folder / "plain" / "model.nlfa", "--loadings").out == model.summary() + "\n"
    summary = json.loads((folder / "plain" / "summary.json").read_text())
    assert summary["major_factors"] == factors and summary["n_factors_by"] == {"parallel_analysis": 3}
    assert_allclose(pd.DataFrame(summary["factor_correlation"]), model.factor_correlation_)


def test_names_and_signs_follow_into_every_file(folder, tmp_path):
    before = read(folder / "plain" / "loadings.csv", index_col=0)
    calm, bold = (before.loc[item].filter(regex=r"factor_\d$").abs().idxmax() for item in ("A1", "B2"))
    for name in "loadings.csv", "factors.csv":
        old, new = (read(folder / each / name) for each in ("plain", "named"))
        assert_allclose(new[["Calm", "Bold"]], old[[calm, bold]] * [-1, 1], atol=1e-12)
    for name in "loadings.csv", "factors.csv", "summary.json", "summary.txt", "report.html":
        text = (folder / "named" / name).read_text("utf-8")
        assert "Calm" in text and calm not in text and calm.replace("_", " ") not in text
    model = folder / "named" / "model.nlfa"
    assert "Calm" in succeeds("info", model).out
    succeeds("transform", folder / "t.csv", "--model", model, "--out", tmp_path / "f.csv")
    assert (tmp_path / "f.csv").read_bytes() == (folder / "named" / "factors.csv").read_bytes()


def test_naming_during_the_fit_gives_the_same_files_as_naming_afterwards(folder, tmp_path):
    result = succeeds(
        "fit", folder / "t.csv", "--out", tmp_path, "--rotation", "oblimin", "--color", "site", *NAMES
    )
    assert contents(tmp_path) == contents(folder / "named")
    assert (
        "All 3 factors are major. Parallel analysis, the usual second opinion, also suggests 3." in result.out
    )
    assert "The factors correlate" in result.out and "nats" not in result.out


def test_a_name_from_a_reversed_item_gets_a_note(folder, tmp_path, no_report):
    options = (
        "--model",
        folder / "plain" / "model.nlfa",
        "--out",
        tmp_path,
        "--name",
        "A4=Calm",
        "--name",
        "B1=Bold",
    )
    notes = [
        line for line in succeeds("report", folder / "t.csv", *options).out.splitlines() if "--flip" in line
    ]
    assert notes == ["Note that 'A4' falls as 'Calm' rises. If it should not, give --flip 'Calm'."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--name", "4=x"], "The model has 3 factors"),
        (["--name", "x"], "FACTOR=NAME"),
        (["--name", "1= "], "FACTOR=NAME"),
        (["--name", "A1=x", "--name", "A2=y"], "'A1' and 'A2' both point to"),
        (["--name", "1=x", "--name", "2=X"], "two factors would be called 'X'"),
        (["--name", "1=factor_2"], "two factors would be called"),
        (["--flip", "site"], "neither a factor nor a fitted column"),
        (["--color", "nowhere"], "no column named"),
    ],
)
def test_a_wrong_name_is_refused_and_nothing_is_written(folder, tmp_path, options, message):
    model = folder / "plain" / "model.nlfa"
    assert message in refusal(
        "report", folder / "t.csv", "--model", model, "--out", tmp_path / "out", *options
    )
    assert not (tmp_path / "out").exists()


def test_a_hopeless_name_is_refused_before_the_fit_and_a_model_is_not_overwritten(
    folder, tmp_path, monkeypatch
):
    monkeypatch.delattr(nlfa.NonlinearFactorAnalysis, "fit")
    for options in ["--name", "Z9=x"], ["--factors", 2, "--flip", 3]:
        assert "neither a factor's number" in refusal("fit", folder / "t.csv", "--out", tmp_path, *options)
    model = folder / "plain" / "model.nlfa"
    assert "would overwrite" in refusal("report", folder / "t.csv", "--model", model, "--out", model.parent)


def test_a_column_between_two_factors_names_neither(tmp_path):
    rng, pattern = np.random.default_rng(0), np.array([[1, 1, 1, 0, 0, 0, 0.7], [0, 0, 0, 1, 1, 1, 0.7]])
    values = rng.normal(size=(500, 2)) @ pattern + rng.normal(0, 0.3, (500, 7))
    table = pd.DataFrame(values, columns=[*"abcdef", "both"])
    nlfa.NonlinearFactorAnalysis(2, rotation="varimax", random_state=0).fit(table).save(tmp_path / "m.nlfa")
    options = "--model", tmp_path / "m.nlfa", "--out", tmp_path / "out", "--name", "both=x"
    assert "does not load clearly" in refusal("report", saved(table, tmp_path / "t.csv"), *options)


def test_a_factor_may_have_the_name_of_another_result(folder, tmp_path):
    names = "--name", "1=kind", "--name", "2=kind_std", "--name", "3=site"
    succeeds(
        "report", folder / "t.csv", "--model", folder / "plain" / "model.nlfa", "--out", tmp_path, *names
    )
    for name in "loadings.csv", "factors.csv":
        assert read(tmp_path / name).to_numpy().tolist() == read(folder / "plain" / name).to_numpy().tolist()


def test_the_full_evidence_for_the_count(tmp_path):
    path = saved(survey(rows=150), tmp_path / "t.csv")
    result = succeeds("fit", path, "--out", tmp_path / "out", "--evidence", "--rotation", "promax")
    evidence = read(tmp_path / "out" / "evidence.csv", index_col="factors")
    assert (
        evidence["cost"].idxmin() == 2 and evidence["held_out_error"][1] > 3 * evidence["held_out_error"][2]
    )
    assert evidence.query("eigenvalue > parallel_eigenvalue").index.tolist() == [1, 2]
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["n_factors_by"]["cost"] == 2
    assert result.out.count("(least)") == 2
    assert "fit and simplicity is at 2" in (tmp_path / "out" / "report.html").read_text("utf-8")
