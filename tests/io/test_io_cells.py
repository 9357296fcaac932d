"""Cells that look like something they are not: levels, codes, limits and markers of a hole."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from nlfa.io import limits
from nlfa.io.options import ReadOptions, TableError
from nlfa.io.reading import read_table
from nlfa.io.writing import write_table

NAN = np.nan
ANSWERS = [1, 2, 3, 4, 5] * 20


@pytest.fixture
def read(tmp_path):
    """Reads a column `v`, beside a column `x` of numbers whose first cell is `hole`."""

    def read(cells, hole="1.5", **options):
        others = [hole, *(f"{i * i % 17}.5" for i in range(1, len(cells)))]
        rows = "".join(f"{cell}\t{other}\n" for cell, other in zip(cells, others, strict=True))
        (tmp_path / "t.tsv").write_text("v\tx\n" + rows, "utf-8")
        return read_table(tmp_path / "t.tsv", ReadOptions(**options))

    return read


def labels(table):
    return next(table.batches()).labels("v").tolist()


@pytest.mark.parametrize(
    ("cells", "hole"),
    [
        (["BW", "ZA", "NA"], ""),
        (["BW", "ZA", "NA"], "1.5"),
        (["Europe", "Asia", "NA", ""], "1.5"),
        (["K", "Cl", "Na"], ""),
        (["yes", "no", "N/A"], ""),
        (["Ann", "Bob", "Nan"], ""),
    ],
)
def test_a_word_is_a_level_in_a_file_that_marks_its_holes_otherwise(read, cells, hole):
    table = read(cells * 5, hole)
    assert labels(table) == [cell or None for cell in cells] * 5
    assert table.column("v").holes == 5 * cells.count("")
    assert f"--missing={cells[2]}" in table.warnings[0]


@pytest.mark.parametrize(
    ("cells", "hole", "missing"),
    [
        (["BW", "ZA", "NA"], "NA", ()),
        (["BW", "ZA", "NA"], "", ("NA",)),
        (["BW", "ZA", "NA"], "", ("v=NA",)),
        (["male", "female", "NA"], "1.5", ()),
        (["male", "female", "#N/A"], "", ()),
    ],
)
def test_otherwise_it_is_a_hole(read, cells, hole, missing):
    table = read(cells * 5, hole, missing=missing)
    assert labels(table) == [*cells[:2], None] * 5
    assert not table.warnings


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("Adelie", "ADELIE"),
        ("Ad\u00e9lie", "Ade\u0301lie"),
        ("King  George", "king george"),
        ("m", "M"),
        ("east", "east."),
        ("AB1", "\uff21\uff22\uff11"),
        ("east", "east\u200b"),
    ],
)
def test_spellings_of_one_level_are_fitted_as_one_and_written_as_they_were(read, tmp_path, usual, odd):
    cells = [odd, *[usual, "Gentoo"] * 20]
    table = read(cells)
    assert labels(table) == [usual, *cells[1:]]
    assert "taken as one level" in table.warnings[0]
    write_table(tmp_path / "out.csv", [{"v": next(table.batches()).filled("v", ["Gentoo"] * 41)}])
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines()[1:] == cells


def test_short_symbols_that_differ_in_case_stay_apart(read):
    table = read(["AA", "Aa", "aa", "Aa"] * 5)
    assert labels(table) == ["AA", "Aa", "aa", "Aa"] * 5
    assert "separate levels" in table.warnings[0]


@pytest.mark.parametrize(
    "codes", [["007", "012", "310"], ["01", "002", "45"], ["1234567890123456789", "1234567890123456780"]]
)
def test_repeating_codes_are_levels(read, codes):
    table = read(codes * 10)
    assert table.column("v").kind == "category"
    assert labels(table) == codes * 10
    assert "--numeric" in table.warnings[0]
    assert read(codes * 10, numeric=("v",)).column("v").measured


def test_a_code_is_noticed_far_down_a_column(read):
    assert read(["310", "450"] * 1500 + ["007"]).column("v").kind == "category"


@pytest.mark.parametrize("cells", [["0", "10", "7"], ["007.5", "012.5", "310.0"], ["07", *["5", "120"] * 9]])
def test_other_zeros_make_no_code(read, cells):
    assert read(cells * (1 if "07" in cells else 5)).column("v").kind == "number"


@pytest.mark.parametrize(
    "cells",
    [
        ["<0.05", "0.25", ">100", ""],
        ["< 0,05", "0,25", "> 100", "NA"],
        ["\u22640.05", "0.25", "\u2265100", ""],
        ["<=0.05", "0.25", ">=1e2", ""],
        ["<0.05 mg/L", "0.25 mg/L", ">100 mg/L", ""],
    ],
)
def test_a_censored_cell_gives_its_limit_and_its_side(read, cells, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 16 * 7)
    table = read([cells[0]] * 30 + cells)
    column = table.column("v")
    assert (column.kind, column.censored, column.holes) == ("number", 32, 1)
    assert_array_equal(table.numbers(["v"])[:, 0], [0.05] * 31 + [0.25, 100, NAN])
    assert_array_equal(table.take(np.arange(34)).limits("v"), np.int8([-1] * 31 + [0, 1, 0]), strict=True)
    assert_array_equal(table.take(np.arange(34)).limits("x"), np.zeros(34, np.int8), strict=True)


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("way", ["filled", "original", "carried"])
def test_a_censored_cell_is_still_one_in_every_output(read, tmp_path, ending, way):
    batch = next(read(["<0,05", "0,25", "", ">100"]).batches())
    cells = batch.filled("v", np.full(4, 7.5)) if way == "filled" else getattr(batch, way)("v")
    write_table(tmp_path / f"out{ending}", [{"v": cells, "n": [1, 5, 2, 7]}])
    table = read_table(tmp_path / f"out{ending}")
    assert_array_equal(table.numbers(["v"])[:, 0], [0.05, 0.25, 7.5 if way == "filled" else NAN, 100])
    assert_array_equal(next(table.batches()).limits("v"), [-1, 0, 0, 1])


def test_parquet_keeps_the_spelling_of_a_censored_cell(read, tmp_path):
    batch = next(read(["< 0.050", "0.25", ""]).batches())
    write_table(tmp_path / "out.parquet", [{"v": batch.filled("v", np.ones(3))}])
    assert pq.read_table(tmp_path / "out.parquet")["v"].to_pylist() == ["< 0.050", "0.25", "1"]


@pytest.mark.parametrize("classes", [["<50", ">=50"], ["<18", "18-64", ">64"]])
def test_classes_are_not_censored_numbers(read, classes):
    assert read(classes * 10).column("v").kind == "category"


def test_a_limit_that_is_not_stated_is_refused(read):
    with pytest.raises(TableError, match=r"'<LOD' in column 'v', line 2.*--missing '<LOD'"):
        read(["<LOD", *ANSWERS])
    assert read(["<LOD", *ANSWERS], missing=("<LOD",)).column("v").holes == 1


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        *((ANSWERS + [code] * 4, [code]) for code in (99, 98, 9, -9, -99, -1, 77, 999)),
        ([*ANSWERS, 99], [99]),
        (ANSWERS + [8, 9] * 3, [8, 9]),
        (ANSWERS + [97, 98, 99] * 3, [97, 98, 99]),
        ([1, 2, 3, 4, 5, 6, 7] * 10 + [9] * 3, [9]),
        ([0, 1] * 20 + [9], [9]),
        ([*range(18, 80, 2), 99, 99], [99]),
        ([*range(0, 5000, 70), -1, -1, -1], [-1]),
    ],
)
def test_a_code_that_lies_apart_is_warned_of(read, cells, codes):
    warnings = read(cells).warnings
    assert len(warnings) == len(codes)
    for code, warning in zip(codes, warnings, strict=True):
        assert f"--missing=v={code} " in warning


@pytest.mark.parametrize(
    "scale",
    [
        range(1, 10),
        range(11),
        range(-3, 4),
        range(-9, 10),
        range(1, 100, 2),
        (-1, 1),
        (-1, 0, 1),
        (4, 6, 8),
        (7, 8, 9),
    ],
)
def test_the_ends_of_a_scale_are_no_codes(read, scale):
    assert not read([*scale] * 12).warnings


def test_a_marker_may_be_for_one_column(read):
    table = read([99, 1, 2, 3], hole="99", missing=("V=99",))
    assert_array_equal(table.numbers(["v", "x"])[0], [NAN, 99])
    assert not table.warnings


@pytest.mark.parametrize(
    ("marker", "warning"),
    [
        ("98", "--missing '98' matches no cell."),
        ("x=99", "--missing 'x=99' matches no cell."),
        ("z=99", "--missing 'z=99' matches no cell, and there is no column named 'z'."),
    ],
)
def test_a_marker_that_matches_nothing_is_warned_of(read, marker, warning):
    assert read([99, 1, 2, 3], missing=(marker,)).warnings == [warning]


def test_a_marker_may_hold_an_equals_sign(read):
    table = read(["=NA()", "a=b", 1, 2, 3], missing=("=NA()", "a=b"))
    assert table.column("v").holes == 2
    assert not table.warnings


def test_a_marker_matches_typed_numbers(tmp_path):
    pq.write_table(pa.table({"v": [99, 1, 2], "x": [99.0, 1.5, 2.5]}), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", ReadOptions(missing=("x=99",)))
    assert_array_equal(table.numbers(["v", "x"])[0], [99, NAN])
    assert not table.warnings
