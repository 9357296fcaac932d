"""`nlfa impute` returns each observed cell, label and index as it was, from any format to any other.

The files are written and read here without nlfa. Mostly the imputer is a stand-in that fills with one value
a column and spoils every observed cell, so only the path from file to file can keep them.
"""

import csv
import datetime
import gzip
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from commands import succeeds

import nlfa
from nlfa import Imputer
from nlfa.io import limits

ROWS = 30
ENDINGS = [".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx"]
WORDS = ["Adelie", "ADELIE", "Ad\u00e9lie", "Ade\u0301lie", "Gentoo"]
TEXTS = ["a,b", 'say "so"', "two\nlines", "x;y", "\U0001f427", "ends ", "1/2", "_x0041_", "'quoted"]
# How each column's cells are drawn, and whether its holes are filled.
KINDS = {
    "float": (lambda rng: rng.normal(size=ROWS).round(3), True),
    "tiny": (lambda rng: rng.integers(1, 999, ROWS) / 1e20, True),
    "count": (lambda rng: rng.integers(0, 500, ROWS), True),
    "tick": (lambda rng: rng.random(ROWS) < 0.5, True),
    "country": (lambda rng: rng.choice(["BW", "ZA", "NA"], ROWS), True),
    "product": (lambda rng: rng.choice(["007", "012", "310"], ROWS), True),
    "species": (lambda rng: rng.choice(WORDS, ROWS), True),
    "often": (lambda rng: rng.choice(["Never", "Sometimes", "Always"], ROWS), True),
    "lead": (lambda rng: rng.choice(["<0.05", "0.07", "0.25", ">9"], ROWS), True),
    "account": (lambda rng: (2**62 + rng.integers(0, 3, ROWS)).astype(str), True),
    "serial": (lambda rng: (2**62 + rng.permutation(ROWS)).astype(str), False),
    "notes": (lambda rng: rng.choice(TEXTS, ROWS), False),
    "day": (lambda rng: rng.choice(["2024-01-31", "2015-12-01"], ROWS), False),
}


class Spoiler(Imputer):
    kinds_ = property(lambda self: dict.fromkeys(self.fills_, "real"))
    dynamics_, periods_, rules_ = "none", (), MappingProxyType({})

    def fit(self, X, y=None):
        self.feature_names_in_ = np.array(X.columns, object)
        self.fills_ = {name: X[name].dropna().iloc[0] if name != "lead" else 0.1 for name in X}
        self.categories_ = {}
        self.error_ = self.baseline_error_ = np.ones(X.shape[1])
        return self

    def transform(self, X):
        return pd.DataFrame(self.fills_, index=X.index)

    def set_output(self, **_):
        return self

    def interval(self, X, level):
        return X, X

    def probabilities(self, X):
        return {}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(nlfa, "Imputer", Spoiler)
    monkeypatch.setattr(limits, "BATCH_CELLS", 16 * 17)


def generated(seed):
    """Columns of Python values, with None for a hole, after a column of row labels."""
    rng = np.random.default_rng(seed)
    columns = {"animal": (1000 + 3 * np.arange(ROWS)).tolist()}
    for name in rng.permutation(list(KINDS)).tolist():
        holes = rng.permutation(ROWS) < rng.integers(name == "float", 6)
        columns[name] = [None if h else c for h, c in zip(holes, KINDS[name][0](rng).tolist(), strict=True)]
    return columns


def opened(path, mode):
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, encoding="utf-8", newline="")


def save(columns, path):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if path.suffix == ".parquet":
        frame = pd.DataFrame({name: pd.array(cells) for name, cells in columns.items()})
        frame = frame.drop(columns="animal").set_axis(pd.RangeIndex(1000, 1000 + 3 * ROWS, 3, name="animal"))
        frame.to_parquet(path, row_group_size=11)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:  # openpyxl leaves it to its caller to escape what looks like an escape
            book.active.append(["_x005F_x0041_" if cell == "_x0041_" else cell for cell in row])
        book.save(path)
    else:
        with opened(path, "wt") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def load(path):
    if path.suffix == ".parquet":
        frame = pd.read_parquet(path)
        frame = frame.reset_index() if frame.index.name else frame
        return {name: [None if pd.isna(cell) else cell for cell in frame[name].tolist()] for name in frame}
    if path.suffix == ".xlsx":
        rows = [
            ["_x0041_" if cell == "_x005F_x0041_" else cell for cell in row]
            for row in openpyxl.load_workbook(path).active.values
        ]
    else:
        with opened(path, "rt") as file:
            rows = list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))
    return {name: [None if c == "" else c for c in cells] for name, *cells in zip(*rows, strict=True)}


def same(before, after):
    """Text must keep its spelling, and anything else its value."""
    if isinstance(before, bool):
        return str(after).lower() == str(before).lower()
    if isinstance(before, str):
        return str(after) == before
    return Decimal(str(after)) == Decimal(str(before))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize("output", ENDINGS)
@pytest.mark.parametrize("source", ENDINGS)
def test_observed_cells_labels_and_index_come_back(tmp_path, source, output, seed):
    before = generated([seed, ENDINGS.index(source), ENDINGS.index(output)])
    succeeds("impute", save(before, tmp_path / f"in{source}"), "--out", tmp_path / f"out{output}")
    after = load(tmp_path / f"out{output}")
    assert list(after) == list(before)
    for name, cells in before.items():
        pairs = list(zip(cells, after[name], strict=True))
        assert [(old, new) for old, new in pairs if old is not None and not same(old, new)] == []
        filled = name == "animal" or KINDS[name][1]
        assert after[name].count(None) == (0 if filled else cells.count(None)), name


@pytest.mark.slow
@pytest.mark.usefixtures("small_ensemble")
@pytest.mark.parametrize(
    ("source", "output"), [(".csv", ".parquet"), (".parquet", ".xlsx"), (".xlsx", ".csv")]
)
def test_they_come_back_from_the_real_imputer_too(tmp_path, source, output, monkeypatch):
    monkeypatch.setattr(nlfa, "Imputer", Imputer)
    test_observed_cells_labels_and_index_come_back(tmp_path, source, output, seed=3)


def test_a_frame_comes_back_from_parquet_with_its_dtypes(tmp_path):
    frame = pd.DataFrame(
        {
            "x": np.float32([1.5, np.nan, 2.5, 0.1]),
            "n": pd.array([1, 7, 2, 9], "Int64"),
            "ok": pd.array([True, None, False, True]),
            "shop": pd.array([2**62, None, 2**62 + 1, 2**62], "Int64"),
            "grade": pd.Categorical(["low", None, "high", "low"], ["low", "high"], ordered=True),
            "side": pd.Categorical(["right", None, "left", "right"], ["unused", "left", "right"]),
            "when": pd.date_range("2024-01-01", periods=4, tz="Europe/Oslo"),
        },
        index=pd.period_range("2015-01", periods=4, freq="M"),
    )
    frame.to_parquet(tmp_path / "in.parquet")
    succeeds("impute", tmp_path / "in.parquet", "--out", tmp_path / "out.parquet", "--intervals")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[list(frame)], frame.ffill())


def test_a_polars_frame_comes_back_from_parquet_with_its_types(tmp_path):
    frame = pl.DataFrame(
        [
            pl.Series("grade", ["low", None, "high", "low"], pl.Enum(["low", "unused", "high"])),
            pl.Series("shop", ["a", None, "b", "a"], pl.Categorical),
            pl.Series("price", [Decimal("9.99"), None, Decimal("0.10"), Decimal(2)], pl.Decimal(3, 2)),
            pl.Series("typed", ["1.5", None, "2.50", "7.0"]),
        ]
    )
    frame.write_parquet(tmp_path / "in.parquet")
    succeeds("impute", tmp_path / "in.parquet", "--out", tmp_path / "out.parquet")
    after = pl.read_parquet(tmp_path / "out.parquet")
    assert after.schema == frame.schema
    assert after.rows() == [frame.row(k) for k in (0, 0, 2, 3)]


def test_dates_times_and_booleans_come_back_from_a_workbook_as_such(tmp_path):
    book, start = openpyxl.Workbook(), datetime.datetime(2024, 1, 31)
    book.active.append(["x", "day", "when", "clock", "wait", "ok"])
    for k in range(1, 5):
        wait = datetime.timedelta(hours=7 * k, seconds=k)
        book.active.append(
            [k / 2, start + datetime.timedelta(k), start + wait, datetime.time(k), wait, k > 2]
        )
    book.save(tmp_path / "in.xlsx")
    succeeds("impute", tmp_path / "in.xlsx", "--out", tmp_path / "out.xlsx")
    assert load(tmp_path / "out.xlsx") == load(tmp_path / "in.xlsx")


def test_a_duration_is_written_with_its_unit(tmp_path):
    waits = pd.to_timedelta([90, 3600, 100_000], "s")
    pd.DataFrame({"x": [1.5, None, 2], "wait": waits}).to_parquet(tmp_path / "in.parquet")
    succeeds("impute", tmp_path / "in.parquet", "--out", tmp_path / "out.csv")
    assert pd.to_timedelta(load(tmp_path / "out.csv")["wait"]).tolist() == waits.tolist()


def test_names_and_fills_that_we_make_are_escaped_and_the_files_own_are_kept(tmp_path):
    (tmp_path / "in.csv").write_text("=1+1,side\n1.5,@left\n2.5,\n4,right\n1,@left\n7,right\n")
    result = succeeds("impute", tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--intervals")
    after = load(tmp_path / "out.csv")
    assert list(after) == ["=1+1", "side", "'=1+1_low", "'=1+1_high"]
    assert after["side"] == ["@left", "'@left", "right", "@left", "right"]
    assert "leading apostrophe" in result.err
