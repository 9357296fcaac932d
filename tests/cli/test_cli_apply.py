import io

import numpy as np
import pandas as pd
import pytest
from commands import COLUMNS, read, refusal, saved, signal_of, succeeds, survey
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import nlfa
from nlfa.io import limits

LABELS = ["id", "day", "site"]


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match="Constant"):
        return nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(survey()[COLUMNS].assign(batch=7))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.nlfa")
    return tmp_path / "model.nlfa"


@pytest.fixture
def new():
    frame = survey(1, 50).assign(batch=7)
    frame.loc[2, "b"] = np.nan
    return frame


def apply(name, frame, path, out="out.csv"):
    succeeds(name, saved(frame, path.with_name("new.csv")), "--model", path, "--out", path.with_name(out))
    return {".csv": read, ".parquet": pd.read_parquet}[out[3:]](path.with_name(out))


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_transform_matches_columns_by_name_and_works_in_batches(model, path, new, out, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 16 * 20)
    new.loc[5, [*COLUMNS, "batch"]] = np.nan
    result = apply("transform", new.iloc[:, ::-1].rename(columns={"a": " A"}), path, out)
    assert_frame_equal(result[LABELS], new[LABELS])
    assert_allclose(result.iloc[:, 3:], np.hstack(model.posterior(new[[*COLUMNS, "batch"]])[:2]), atol=1e-9)
    assert result.iloc[5, 3:].tolist() == [0, 0, 1, 1]


def test_a_row_alone_gives_the_same_result(path, new):
    assert_frame_equal(apply("score", new[:1], path), apply("score", new, path)[:1])


def test_denoise_keeps_the_layout_and_removes_noise(path, new):
    result = apply("denoise", new, path)
    assert list(result) == list(new)
    assert_frame_equal(result[[*LABELS, "batch"]], new[[*LABELS, "batch"]])
    before, after = (((table[COLUMNS] - signal_of(1, 50)) ** 2).mean(axis=None) for table in (new, result))
    assert after < 0.6 * before and result.notna().all(axis=None)


def test_score_is_lowest_for_a_wild_cell_and_a_constant_that_moves(model, path, new):
    new.loc[7, "c"], new.loc[9, "batch"] = 1e12, 8
    result = apply("score", new.assign(score="mine"), path)
    assert set(result["score"].nsmallest(2).index) == {7, 9} and set(result["score_input"]) == {"mine"}
    assert_allclose(result["score"], model.score_samples(new[[*COLUMNS, "batch"]]))


def test_a_flaw_in_a_column_that_the_model_lacks_is_carried_through(path, new):
    extra = ["inf", "see note", *map(str, range(48))]
    assert apply("score", new.assign(extra=extra), path, "out.parquet")["extra"].tolist() == extra


def test_sample_prints_or_writes_the_same_rows(path, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 16 * 300)
    printed = succeeds("sample", "--model", path, "--rows", 1000).out
    succeeds("sample", "--model", path, "--rows", 1000, "--out", path.with_name("s.csv"))
    assert printed == path.with_name("s.csv").read_text()
    assert printed != succeeds("sample", "--model", path, "--rows", 1000, "--seed", 1).out
    rows = read(io.StringIO(printed))
    assert list(rows) == [*COLUMNS, "batch"] and len(rows.drop_duplicates()) == 1000
    assert_allclose(rows[COLUMNS].corr(), survey()[COLUMNS].corr(), atol=0.15)


def test_info_describes_the_model(model, path):
    lines = succeeds("info", path).out.splitlines()
    assert any("2 factors" in line for line in lines) and any("Constant columns" in line for line in lines)
    (row,) = [line.split() for line in lines if line.startswith("  c ")]
    assert float(row[3]) == pytest.approx(model.noise_std_[2], rel=0.01)


def test_a_model_without_names_takes_columns_in_order(tmp_path):
    frame, path = survey(), tmp_path / "bare.nlfa"
    model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(frame[COLUMNS].to_numpy())
    model.save(path)
    assert_allclose(apply("score", frame, path)["score"], model.score_samples(frame[COLUMNS].to_numpy()))
    short = saved(frame.drop(columns="a"), tmp_path / "short.csv")
    assert "6 columns without names" in refusal("score", short, "--model", path, "--out", tmp_path / "o.csv")


def test_refusals(path, new, tmp_path):
    file, out = saved(new, tmp_path / "new.csv"), tmp_path / "o.csv"
    short = saved(new.drop(columns="c"), tmp_path / "short.csv")
    (tmp_path / "cut.nlfa").write_bytes(path.read_bytes()[:500])
    for arguments, message in (
        ((short, "--model", path, "--out", out), "no column named 'c'"),
        ((tmp_path / "absent.csv", "--model", path, "--out", out), "absent.csv: No such file"),
        ((file, "--model", tmp_path / "absent.nlfa", "--out", out), "absent.nlfa: No such file"),
        ((file, "--model", tmp_path / "cut.nlfa", "--out", out), "truncated"),
        ((file, "--model", file, "--out", out), "not an nlfa model"),
        ((file, "--model", path, "--out", tmp_path / "o.doc"), "must end in"),
        ((file, "--model", path, "--out", tmp_path), "folder"),
        ((file, "--model", path), "--out"),
    ):
        assert message in refusal("transform", *arguments)
    assert not out.exists()
