"""What a sheet shows, against what it stores."""

import datetime

import numpy as np
import openpyxl
import pytest
import xlsxwriter
from commands import refusal, saved, survey
from numpy.testing import assert_array_equal

import nlfa
from nlfa.io.options import TableError
from nlfa.io.reading import read_table
from nlfa.io.writing import write_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.xlsx"


def save(path, cells, number_format="General", last_row=()):
    """A second sheet with `cells` in column D, under the name `v`."""
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Data")
    sheet.append([])
    sheet.append([None, "id", "x", "v"])
    for i, cell in enumerate(cells):
        sheet.append([None, f"p{i}", i * i + 0.5, cell])
        sheet.cell(i + 3, 4).number_format = number_format
    sheet.append(last_row)
    book.save(path)
    return path


@pytest.mark.parametrize("number_format", ["0%", "0.00%", "0.0%;[Red]-0.0%", "[Blue]0.0\\ %"])
def test_a_percent_cell_is_read_as_the_sheets_csv_would_be(path, number_format):
    table = read_table(save(path, [0.065, 0.07, None, -1, 1e-7], number_format))
    assert_array_equal(table.numbers(["v"])[:, 0], [6.5, 7, np.nan, -100, 1e-5])
    assert str(table.column("v").unit) == "%"


def test_a_percent_sign_that_is_only_printed_changes_nothing(path):
    assert_array_equal(read_table(save(path, [6.5, 7, 2], '0.0"%"')).numbers(["v"])[:, 0], [6.5, 7, 2])


def test_a_percent_cell_is_written_back_as_one(path, tmp_path):
    batch = next(read_table(save(path, [0.065, None, 0.07], "0%")).batches())
    write_table(tmp_path / "out.xlsx", [{"v": batch.filled("v", np.full(3, 50.0))}])
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]
    assert [cell.value for cell in cells] == [0.065, 0.5, 0.07]
    assert {cell.number_format for cell in cells} == {"0.00%"}


def test_a_code_keeps_the_zeros_that_its_format_shows(path):
    table = read_table(save(path, [7, 12, 310] * 3, "000"))
    assert next(table.batches()).labels("v").tolist() == ["007", "012", "310"] * 3


@pytest.mark.parametrize("cells", [[1, "=C4*2", 3], ["=C3", "=C4", "=C5"]])
def test_a_formula_without_a_result_is_refused(path, cells):
    with pytest.raises(TableError, match=r"D4.* of sheet 'Data' were never calculated"):
        read_table(save(path, cells))


def test_a_total_needs_no_result(path):
    assert read_table(save(path, [1, 5, 3], last_row=[None, "Total", "=SUM(C3:C5)"])).n_rows == 3


def with_results(path, results):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1.5, 0, 4])
        sheet.write("B1", "v")
        for row, result in enumerate(results, 1):
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, result)
    return path


def test_zeros_that_stand_in_for_results_are_refused(path):
    with pytest.raises(TableError, match="B2, B3, B4"):
        read_table(with_results(path, [0, 0, 0]))


def test_stored_results_are_read(path):
    assert_array_equal(read_table(with_results(path, [3, 0, 8])).numbers(["v"])[:, 0], [3, 0, 8])


@pytest.mark.parametrize(
    ("cell", "number_format"),
    [(3e6, "yyyy-mm-dd"), (1e20, "yyyy-mm-dd"), (-1.5, "h:mm"), (datetime.time(), "h:mm")],
)
def test_a_number_that_is_no_date_does_not_stop_the_reading(path, cell, number_format):
    assert read_table(save(path, [45000, cell, 45002], number_format)).n_rows == 3


def test_a_duration_beyond_all_bounds_is_refused(path):
    with pytest.raises(TableError, match="too large"):
        read_table(save(path, [1, 1e15, 2], "[h]:mm"))


def test_limits_typed_with_a_comma_may_stand_among_real_numbers(path):
    table = read_table(save(path, ["<0,05"] * 12 + [0.25]))
    assert_array_equal(table.numbers(["v"])[:, 0], [0.05] * 12 + [0.25])


def test_numbers_are_written_with_all_their_digits(path):
    write_table(path, [{"v": [0.1 + 0.2, 1 / 3, 5e-324]}])
    assert_array_equal(read_table(path).numbers(["v"])[:, 0], [0.1 + 0.2, 1 / 3, 5e-324])


def test_text_that_a_cell_would_cut_is_refused_before_the_fit(path, tmp_path, monkeypatch):
    monkeypatch.setattr(nlfa.Imputer, "fit", lambda *_: pytest.fail("the fit began"))
    frame = survey().assign(note=["\U0001f427" * 20_000] + [""] * 79)
    assert "too long for a sheet" in refusal("impute", saved(frame, tmp_path / "t.csv"), "--out", path)
