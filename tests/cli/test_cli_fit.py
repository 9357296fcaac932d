import base64
import json
import re

import numpy as np
import pytest
from commands import COLUMNS, read, refusal, saved, succeeds, survey
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import nlfa
from nlfa.cli import fitting
from nlfa.io import limits

STD = ["factor_1_std", "factor_2_std"]


@pytest.fixture
def rendered(monkeypatch):
    """Stands in for the report, which takes longer than these fits, and keeps what it was given."""
    given = {}
    monkeypatch.setattr("nlfa.report.page.render", lambda model, X, **rest: given.update(rest, X=X) or "")
    return given


def fit(path, *options):
    out = path.with_name(f"{path.name}-out")
    result = succeeds("fit", path, "--out", out, *options)
    return result, json.loads((out / "summary.json").read_text()), out


def test_demo_writes_every_file_and_they_agree(tmp_path):
    result = succeeds("demo", "--out", tmp_path / "new" / "demo")
    out = tmp_path / "new" / "demo"
    assert {path.name for path in out.iterdir()} == {*fitting.FILES, "demo.csv"}
    summary, model = json.loads((out / "summary.json").read_text()), nlfa.load(out / "model.nlfa")
    assert (summary["n_rows"], len(summary["columns_used"]), summary["n_factors"]) == (500, 15, 3)
    assert set(summary["kinds"].values()) == {"real", "count", "ordinal", "category"}
    assert summary["n_hidden"] > 0 and not summary["warnings"] and "include 4 of the 4" in result.out
    table = read(out / "demo.csv", keep_default_na=False, na_values=[""])
    posterior, factors = model.posterior(table[summary["columns_used"]]), read(out / "factors.csv")
    assert_allclose(factors.filter(like="factor_"), np.hstack(posterior[:2]), atol=1e-9)
    pictures = re.findall(r'base64,([^"]+)', (out / "report.html").read_text("utf-8"))
    assert any(b"season" in base64.b64decode(picture) for picture in pictures)
    assert "3 factors" in result.out and "Learning" in result.err and "Learning" not in result.out
    assert (model.verbose, model.n_jobs) == (0, None)


def test_summary_says_what_was_set_aside_and_why(tmp_path, rendered):
    frame = survey().assign(batch=7, blank=None, price=np.inf, dose=np.arange(80) % 7 / 2)
    result, summary, out = fit(
        saved(frame, tmp_path / "t.csv"), "--exclude", "PRICE", "--exclude", "price", "--color", "dose"
    )
    reasons = {"id": "row ID", "day": "date", "site": "text", "batch": "constant", "blank": "empty"}
    reasons |= {"price": "excluded", "dose": "colours the report"}
    assert (summary["columns_used"], summary["columns_set_aside"]) == (COLUMNS, reasons)
    assert all(f"{name} ({reason})" in result.out for name, reason in reasons.items())
    assert summary["n_factors"] == 2 and "Found 2 factors" in result.out
    carried = ["id", "day", "site", "price", "dose"]
    assert_frame_equal(read(out / "factors.csv")[carried], frame[carried])
    assert_series_equal(rendered["color"](np.arange(80)), frame["dose"])
    assert rendered["row_names"](np.array([1])) == ["0079 (line 3)"]
    assert list(nlfa.load(out / "model.nlfa").feature_names_in_) == [*COLUMNS, "batch"]


def test_a_spreadsheet_export_gives_the_same_files_as_a_clean_one(tmp_path, rendered):
    frame = survey().assign(weight=np.arange(80) % 9 + 0.5)
    frame.loc[3, "b"] = np.nan
    text = frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n", na_rep="-200")
    (tmp_path / "messy.csv").write_bytes(f"\ufeffField notes\r\n\r\n{text}\r\n".encode())
    options = "--factors", 2, "--exclude", "weight"
    clean = fit(saved(frame, tmp_path / "clean.csv"), *options)[2]
    messy = fit(tmp_path / "messy.csv", *options, "--missing", "-200")[2]
    for name in ("factors.csv", "model.nlfa"):
        assert (clean / name).read_bytes() == (messy / name).read_bytes()


def test_warnings_are_given_once_by_line_and_kept(tmp_path, rendered):
    frame = survey().astype({"a": object}).assign(twin=lambda f: 2 * f["f"])
    frame.loc[2, "a"], frame.loc[10, "c"] = "oops", 1e12
    (tmp_path / "t.csv").write_text("\n\n" + frame.to_csv(index=False))
    result, summary, _ = fit(tmp_path / "t.csv", "--factors", 2)
    assert result.warnings == summary["warnings"] == list(rendered["notes"])
    for part in ("'oops' on line 6", "line 14 of 'c'", "Wild cells", "copy"):
        assert result.err.count(part) == 1
    assert "Warning" not in result.err and "row 10" not in result.err


def test_options_reach_the_model_and_weak_factors_are_marked(tmp_path, rendered):
    path = saved(survey(), tmp_path / "t.csv")
    options = "--factors", 4, "--seed", 5, "--noise", "student", "--jobs", 2
    result, summary, out = fit(path, *options)
    model = nlfa.load(out / "model.nlfa")
    assert (model.n_components_, model.random_state, model.noise) == (4, 5, "student")
    assert summary["weak_factors"] == ["factor_3", "factor_4"] and result.out.count("(weak)") == 2
    for name, value in (("rotation", "varimax"), ("prior", "independent")):
        out = fit(path, "--factors", 2, "--kind", "gaussian", f"--{name}", value)[2]
        assert getattr(nlfa.load(out / "model.nlfa"), name) == value


def test_noise_alone_still_gives_a_row_for_each_row(tmp_path, rendered):
    np.savetxt(tmp_path / "t.csv", np.random.default_rng(0).normal(size=(200, 3)), delimiter=",")
    result, summary, out = fit(tmp_path / "t.csv", "--header-line", 0)
    assert summary["n_factors"] == 0 and "no factors" in result.out
    assert read(out / "factors.csv").to_dict("list") == {"row": list(range(1, 201))}
    succeeds(
        "denoise",
        tmp_path / "t.csv",
        "--header-line",
        0,
        "--model",
        out / "model.nlfa",
        "--out",
        out / "d.csv",
    )
    assert read(out / "d.csv").shape == (200, 3)


def test_names_stay_text_and_do_not_clash(tmp_path, rendered):
    names = {"site": "Factor_1", "day": "Factor_1_input", "a": "a\x1b[2J\nb", "id": "=1+1"}
    result, summary, out = fit(saved(survey().rename(columns=names), tmp_path / "t.csv"), "--factors", 2)
    header = ["'=1+1", "Factor_1_input", "Factor_1_input_input", "factor_1", "factor_2", *STD]
    assert list(read(out / "factors.csv")) == header and "Factor_1_input_input" in summary["warnings"][0]
    assert "\x1b" not in result.out and r"a\x1b[2J\nb" in result.out


def test_a_large_parquet_file_stays_on_disk_and_gives_the_same_factors(tmp_path, rendered, monkeypatch):
    frame = survey(rows=150)
    frame.to_parquet(tmp_path / "t.parquet")
    whole = read(fit(tmp_path / "t.parquet", "--factors", 2)[2] / "factors.csv")

    seen, original = [], nlfa.NonlinearFactorAnalysis.fit
    monkeypatch.setattr(nlfa.NonlinearFactorAnalysis, "fit", lambda m, X: original(m, seen.append(X) or X))
    monkeypatch.setattr(limits, "SPOOL_BYTES", 0)
    monkeypatch.setattr(limits, "BATCH_CELLS", 16 * 40)
    out = fit(tmp_path / "t.parquet", "--factors", 2, "--color", "site")[2]
    assert_frame_equal(read(out / "factors.csv"), whole)
    values = np.asarray(seen[0])
    while not isinstance(values, np.memmap):
        values = values.base
    assert values.shape == (150, 6) and list(seen[0]) == COLUMNS
    rows = np.array([0, 39, 40, 149])
    assert rendered["row_names"](rows) == [f"{frame['id'][row]} (row {row + 1})" for row in rows]
    assert rendered["color"](rows).tolist() == frame["site"][rows].tolist()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", [], "line 3"),
        ("a,b\n1,2\n3,inf\n4,5\n", [], "line 3"),
        ("a,b\n1,2\n", [], "one row"),
        ("a,b\nx,1\ny,1\n", [], "b (constant)"),
        ("a,b\n1,2\n3,5\n", ["--exclude", "z"], "no column named 'z'"),
        ("a,b\n1,2\n3,5\n", ["--color", "z"], "no column named 'z'"),
        ("a,b\n1,2\n3,5\n", ["--factors", "0"], "--factors"),
        ("a,b\n1,2\n3,5\n", ["--factors", "100000"], "--factors"),
        ("a,b\n1,2\n3,5\n", ["--seed", "-1"], "--seed"),
        ("a,b\n1,2\n3,5\n", ["--decimal", "x"], "--decimal"),
        ("a,b\n1,2\n3,5\n", ["--prior", "independent", "--rotation", "varimax"], "--rotation"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(tmp_path, text, options, message):
    (tmp_path / "t.csv").write_text(text)
    assert message in refusal("fit", tmp_path / "t.csv", "--out", tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()
