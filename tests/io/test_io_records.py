"""Lines of a file that are not records, and columns that are not measurements."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nlfa.io.options import ReadOptions, TableError
from nlfa.io.reading import read_table

VALUES = np.random.default_rng(0).normal(size=(60, 9)).round(3)


@pytest.fixture
def read(tmp_path):
    def read(lines, **options):
        (tmp_path / "t.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
        return read_table(tmp_path / "t.csv", ReadOptions(**options))

    return read


def survey_headings(names):
    return [names, [f"How is {name}?" for name in names], [f'"{{""ImportId"":""{n}""}}"' for n in names]]


@pytest.mark.parametrize("width", [1, 2, 6])
def test_a_survey_with_three_lines_of_headings(read, width):
    names = [f"Q{j}" for j in range(width)]
    records = [["2024-05-01 10:00", *row] for row in VALUES[:, :width]]
    table = read(survey_headings(["StartDate", *names]) + records)
    assert_array_equal(table.numbers(names), VALUES[:, :width])
    assert [warning[:6] for warning in table.warnings] == ["Line 2", "Line 3"]


def test_a_survey_whose_answers_are_all_words(read):
    answers = np.where(VALUES[:, :4] > 0, "agree", "disagree")
    table = read(survey_headings(["a", "b", "c", "d"]) + answers.tolist())
    assert_array_equal(next(table.batches()).labels("a"), answers[:, 0])


@pytest.mark.parametrize("options", [{}, {"header_line": 2}])
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("width", [2, 4, 6, 9])
def test_a_logger_file_with_four_lines_of_headings(read, width, padded, options):
    names = [f"v{j}" for j in range(width)]
    lines = [
        ["TOA5", "mast", "CR1000", 1234, "CR1000.Std.32", "CPU:wind.CR1", 5678, "Table1"],
        ["TIMESTAMP", "RECORD", *names],
        ["TS", "RN", *["m/s"] * width],
        ["", "", *["Avg"] * width],
        *([f"2024-05-01 10:{i:02}:00", 5000 + i, *row] for i, row in enumerate(VALUES[:, :width])),
    ]
    if padded:  # as a spreadsheet saves it
        lines = [line + [""] * (max(8, width + 2) - len(line)) for line in lines]
    table = read(lines, **options)
    assert table.measurements == names
    assert_array_equal(table.numbers(names), VALUES[:, :width])


@pytest.mark.parametrize(
    "lines",
    [
        [["who", "a", "b"], ["string", "float", "float"]],
        [["who", "a", "b"], ["---", "---", "---"]],
        [["# made on Monday", " by Ann", " at sea"], ["who", "a", "b"]],
    ],
)
def test_other_lines_around_the_names(read, lines):
    table = read(lines + [[f"p{i}", *row] for i, row in enumerate(VALUES[:, :2])])
    assert_array_equal(table.numbers(["a", "b"]), VALUES[:, :2])


def test_one_unit_for_all_columns(read):
    assert read([["a", "b"], ["mm", "mm"], *VALUES[:, :2]]).n_rows == len(VALUES)


def test_a_first_record_that_failed_is_kept(read):
    records = [[f"p{i}", *row] for i, row in enumerate(VALUES[:, :2], 1)]
    assert read([["who", "a", "b"], ["p0", "ERR", "ERR"], *records]).n_rows == 1 + len(VALUES)


@pytest.mark.parametrize(
    ("notes", "kept"),
    [
        (["Source: census"], 0),
        (["Weights are in grams", "Ann"], 0),
        (["p60", "* estimated"], 1),
        (["p60"], 1),
    ],
)
def test_notes_below_the_records_are_left_out(read, notes, kept):
    records = [[f"p{i}", *row] for i, row in enumerate(VALUES[:, :2])]
    assert (
        read([["who", "a", "b"], *records, *([note, "", ""] for note in notes)]).n_rows == len(VALUES) + kept
    )


def test_subtotals_among_the_records_are_warned_of(read):
    table = read([["who", "a"], ["p", 1], ["q", 2], ["Subtotal", 3], ["r", 4], ["Subtotal", 4]])
    assert "labelled as totals (4, 6)" in table.warnings[0]


def test_units_may_include_a_number(read):
    assert read([list("abcd"), ["m", 1, "kg", "s"], *VALUES[:, :4]]).n_rows == len(VALUES)


@pytest.mark.parametrize("first", [["2024-05-01", "ERR", "FAIL"], ["2024-05-01", "<0.1", "<0.2"]])
def test_a_first_record_without_plain_numbers_is_kept(read, first):
    table = read([["day", "a", "b"], first, *(["2024-05-02", *row] for row in VALUES[:, :2])])
    assert table.n_rows == 1 + len(VALUES)


def test_the_headers_of_joined_files_are_left_out(read):
    headings = [["a", "b"], ["m", "kg"]]
    table = read([*headings, *VALUES[:30, :2], *headings, *VALUES[30:, :2]])
    assert_array_equal(table.numbers(["a", "b"]), VALUES[:, :2])
    assert "repeat the header (33, 34)" in table.warnings[-1]


@pytest.mark.parametrize(
    ("labels", "kept"),
    [(["Mean", "SD"], 0), (["Total:", "Average", "Min", "Max"], 0), (["Max", "Total"], 1), (["SD"], 1)],
)
def test_summaries_below_the_records_are_left_out(read, labels, kept):
    records = [[f"p{i}", *row] for i, row in enumerate(VALUES[:, :2])]
    table = read([["who", "a", "b"], *records, *([label, 1, 2] for label in labels)])
    assert table.n_rows == len(VALUES) + kept


@pytest.mark.parametrize(
    ("count", "kind"),
    [
        (np.arange(5000, 5200), "id"),
        (np.arange(5200, 5000, -1), "id"),
        (np.r_[5000:5100, 5107:5207], "id"),
        (np.r_[5000:5100, 0:100], "id"),
        (np.arange(5000, 7000, 10), "id"),
        (1_700_000_000 + 600 * np.arange(200), "id"),
        (np.arange(200) % 12 * 50, "number"),
        (np.arange(0, 300, 10), "number"),
        (np.arange(200) % 12, "number"),
        (np.arange(200) // 2, "number"),
    ],
)
def test_a_counter_is_known_by_its_steps_wherever_it_starts(read, count, kind):
    assert read([["v", "x"], *([value, 0.5] for value in count)]).column("v").kind == kind


@pytest.mark.parametrize(("name", "kind"), [("Time (s)", "date"), ("elapsed", "date"), ("dose", "number")])
def test_a_clock_may_tick_in_fractions(read, name, kind):
    assert read([[name, "x"], *([k / 10, 0.5] for k in range(200))]).column(name).kind == kind


@pytest.mark.parametrize(
    ("name", "kind"), [("ProductCode", "category"), ("sku", "category"), ("lines of code", "number")]
)
def test_a_name_can_say_that_numbers_are_codes(read, name, kind):
    assert read([[name, "x"], *([code, 0.5] for code in [101, 310, 205] * 9)]).column(name).kind == kind


@pytest.mark.parametrize("key", ["{}", "2024-05-01 10:{:02}"])
@pytest.mark.parametrize("lines", [[["Date", "", ""]], [["height", 2, 10], ["serial", 1234, 1235]]])
def test_a_word_above_dates_or_row_numbers_starts_a_heading(read, key, lines):
    table = read([["id", "a", "b"], *lines, *([key.format(i), *row] for i, row in enumerate(VALUES[:, :2]))])
    assert_array_equal(table.numbers(["a", "b"]), VALUES[:, :2])
    assert len(table.warnings) == len(lines)


@pytest.mark.parametrize("label", ["", "Gesamt", "All sites"])
def test_a_total_is_known_by_its_sums_whatever_it_is_called(read, label):
    records = [[f"site {i}", *row] for i, row in enumerate(VALUES[:, :3])]
    table = read([["site", "a", "b", "c"], *records, [label, *VALUES[:, :3].sum(0).round(3)]])
    assert table.n_rows == len(VALUES) and "total" in table.warnings[0]


@pytest.mark.parametrize("code", [55, 95, -100, 255, 65535, 1e30])
def test_any_value_that_repeats_far_from_the_rest_may_be_a_code(read, code):
    answers = [[1 + k % 5, k % 7] for k in range(100)]
    assert f"--missing={code:g}" in read([["a", "b"], *answers, [code, 1], [code, 2]]).warnings[0]
    assert not read([["a", "b"], *answers, [code, 1]]).warnings


def test_a_code_in_many_columns_gets_one_warning(read):
    (warning,) = read([list("abcdefghi"), *VALUES, *[[-200] * 9] * 3]).warnings
    assert "'e' and 4 more hold -200" in warning and "--missing=-200" in warning


@pytest.mark.parametrize("form", ["{k} - {word}", "{k}={word}", "({k}) {word}", "{word} ({k})"])
def test_the_words_of_a_rating_may_be_numbered(read, form):
    steps = [form.format(k=3 - k, word=word) for k, word in enumerate(["Never", "Sometimes", "Always"])]
    assert read([["x", "often"], *([0.5, step] for step in steps[::-1] * 9)]).column("often").order == tuple(
        steps
    )


def test_the_top_of_a_negative_column_is_no_code(read):
    assert not read([["a", "b"], *([-a, 0.5] for a in [1, 1, 4, 4, 9, 9, *range(20, 50, 2)])]).warnings


def test_a_word_among_codes_is_never_a_hole_in_silence(read):
    table = read([["x", "region", "ion"], *[[0.5, "EMEA", "K"], [0.7, "APAC", "Ca"], [0.2, "NA", "Na"]] * 9])
    assert (table.column("region").holes, table.column("ion").holes) == (9, 0)
    assert "'NA' in column 'region' counted as missing" in table.warnings[0]


FRAME = pd.DataFrame(VALUES[:, :6], columns=list("abcdef"))
LOWER = np.tri(6, dtype=bool)


@pytest.mark.parametrize(
    ("matrix", "labelled", "kind"),
    [
        (FRAME.corr(), True, "correlation"),
        (FRAME.corr(), False, "correlation"),
        (FRAME.corr().where(LOWER), True, "correlation"),
        (FRAME.corr().mask(LOWER), True, "correlation"),
        (FRAME.corr().assign(mean=FRAME.mean()), True, "correlation"),
        (FRAME.corr()[::-1], True, "correlation"),
        (FRAME.corr().where(LOWER, FRAME[:30].corr()), True, "correlation"),
        (FRAME.cov(), True, "covariance"),
        (1 - FRAME.corr(), True, "distance"),
    ],
)
def test_a_matrix_is_refused_as_what_it_is(tmp_path, matrix, labelled, kind):
    matrix.round(3).to_csv(tmp_path / "t.csv", index=labelled)
    with pytest.raises(TableError, match=f"{kind} .*matrix, not a table of cases"):
        read_table(tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", ReadOptions(numeric=("b",))).n_rows == 6


def test_a_matrix_with_stars_and_further_rows_is_known_by_its_labels(tmp_path):
    starred = FRAME.corr().map(lambda r: f"{r:.2f}" + "*" * (abs(r) > 0.1))
    pd.concat([FRAME.agg(["mean", "std"]), starred]).to_csv(tmp_path / "t.csv")
    with pytest.raises(TableError, match="matrix, not a table of cases"):
        read_table(tmp_path / "t.csv")


def test_a_square_table_of_cases_is_read(read):
    assert read([list("abcdef"), *VALUES[:6, :6]]).n_rows == 6
