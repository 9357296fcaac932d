import datetime
import gzip

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from nlfa.io import limits
from nlfa.io.options import ReadOptions, TableError
from nlfa.io.reading import read_table

NAN = np.nan
CLEAN = "id,x,y\na,1.5,1200\nb,-2.25,\nc,3,7\n"
VALUES = [[1.5, 1200], [-2.25, NAN], [3, 7]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", expect=(), **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, ReadOptions(**options), expect=expect)

    return read


def values(table):
    return table.numbers(table.measurements)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\nb", "\n,,\nb") + ",,\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My title\n\n" + CLEAN,
        "My title,,\nYear,2024,\n,,\n" + CLEAN,
        *(CLEAN.replace("y\n", f"y\n{units}\n") for units in (",mm,g", ",mm,", ",-,-", "[-],[m],[m]")),
        CLEAN + "Total,2.25,1207\n",
        *(CLEAN.replace("1200", number) for number in ('"1,200"', "1 200", "1'200", "1.2E3", "+1200 ")),
        *(CLEAN.replace("-2.25", number) for number in ("\u22122.25", "(2.25)", "2.25-")),
        *(CLEAN.replace("5,\n", f"5,{hole}\n") for hole in ("NA", "n/A", "nUll", " ? ", "-", "#DIV/0!")),
    ],
)
def test_untidy_files_read_as_the_clean_one(read, text):
    table = read(text)
    assert table.names() == ["id", "x", "y"]
    assert_array_equal(values(table), VALUES)


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("a;b\n1,234;2\n5,678;3\n", "'1,234'.*line 2.*--decimal", {"decimal": ","}, [1.234, 2]),
        ("a;b\n1.234;2\n5.678;3\n", "--decimal", {"decimal": ","}, [1234, 2]),
        ('a,b\n"1,234",2\n999,3\n', "--decimal", {"decimal": "."}, [1234, 2]),
        ("850,852\n1.5,2\n3,4\n", "--header-line 1", {"header_line": 1}, [1.5, 2]),
        ("850,852\n1.5,2\n3,4\n", "--header-line 0", {"header_line": 0}, [850, 852]),
        ("x\n1,5\n2,25\n", "--separator", {"separator": ";"}, [1.5]),
        ("1\n2\n3\n4\nERR\n6\n7\n8\n", "--header-line", {"header_line": 0}, [1]),
        ("é,b\n1,2\n3,4\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [1, 2]),
        ("a,b\n1,2\n3,4\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [1, 2]),
        ("a,b\n1,2\n3,-inf\n", "'b', line 3.*infinite", {"missing": ("-inf",)}, [1, 2]),
    ],
)
def test_the_message_names_the_option_that_settles_it(read, content, message, options, first_row):
    with pytest.raises(TableError, match=message):
        read(content)
    assert_array_equal(values(read(content, **options))[0], first_row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 fields"),
        ("a,b,c\n4,5\n1,2,3\n6,7,8\n", "line 2 has 2 fields"),
        ("a,b\n1,2\n\n4,5,6\n7,8\n", "line 4 has 3 fields"),
        ("a,b\n1,2,5\n4,5,6\n", "line 2 has 3 fields"),
        ("a,b,,\n1,2,,\n4,,\n5,6,,\n", "line 3 has 3 fields"),
        ('a,b\n"two\nlines",1\nc\nd,2\n', "line 4 has 1 field"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3 cannot be split"),
        ("a,b,a\n1,2,3\n", "more than one column is named 'a'"),
        ("a,b\n1,2\n1e999,3\n", "line 3.*too large"),
        ("a,b\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_damage_is_refused(read, text, message):
    with pytest.raises(TableError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.xls", "t.parquet"])
def test_a_foreign_file_is_refused(read, name):
    with pytest.raises(TableError, match="it is not a"):
        read(CLEAN, name)


def test_a_stray_word_is_a_hole_and_never_the_header(read):
    table = read(",x\n\na,1.5\nb,ERR\nc,2\nd,3\n")
    assert_array_equal(values(table), [[1.5], [NAN], [2], [3]])
    assert "'ERR' on line 4" in table.warnings[0]


def test_the_header_is_found_in_narrow_tables(read):
    assert read("Operator,Ann\nRate,100\n\nt,v\n1,2.5\n2,3.5\n3,1\n5,2\n").names() == ["t", "v"]
    assert read("Na,x\n1,p\nERR,q\n3,r\n4,s\n").names() == ["Na", "x"]


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (("$1,200.50", "-$3", "NA", "0", "($4)"), "$"),
        (("\u00a3 1200.5", "\u00a3-3", "", "\u00a30", "\u00a3-4"), "\u00a3"),
        (("1.200,50\u00a0\u20ac", "-3\u20ac", "", "0 \u20ac", "-4 \u20ac"), "\u20ac"),
        (("1200.5%", "-3 %", "-", "0%", "-4%"), "%"),
        (("1200,5 m", "-3 m", "?", "0", "-4,0 m"), "m"),
        (("1.2005e3km/h", "-3 km/h", "", "0km/h", "-4km/h"), "km/h"),
        (("1200.5\u00b0C", "\u22123\u00b0C", "", "0\u00b0C", "-4\u00b0C"), "\u00b0C"),
    ],
)
def test_a_unit_that_a_whole_column_shares_is_taken_off(read, cells, unit):
    table = read("m\tx\n" + "".join(f"{cell}\t{i * i}\n" for i, cell in enumerate(cells)))
    assert_array_equal(values(table)[:, 0], [1200.5, -3, NAN, 0, -4])
    assert len(table.warnings) == 1 and f"'m' ({unit})" in table.warnings[0]


@pytest.mark.parametrize(
    "cells", ["1 kg|500 g|2 kg", "12%|0.13|14%", "$1|\u20ac2|$3", "3k|4k|7k", "<1 kg|<2 g|<5 kg"]
)
def test_unlike_units_are_never_mixed(read, cells):
    table = read("m,x\n" + "".join(f"{cell},{i * i}\n" for i, cell in enumerate(cells.split("|"))))
    assert table.measurements == ["x"]
    assert f"{cells.split('|')[0]!r} on line 2" in table.warnings[0]


def test_another_unit_far_down_a_column_is_a_stray_word(read):
    table = read("m,x\n" + "1 kg,1\n2 kg,5\n" * 1000 + "500 g,2\n7,3\n")
    assert_array_equal(values(table)[-3:, 0], [2, NAN, NAN])
    assert "'500 g' on line 2002, '7' on line 2003" in table.warnings[0]


def test_markers_are_warned_of_and_match_by_value(read):
    text = "a;b\n-200;1,5\n-200,0;2\n3;bad\n4;7\n"
    assert "--missing=-200" in read(text).warnings[0]
    for marker in ("-200", "-200,0", "-200.00"):
        table = read(text, missing=(marker, "BAD"))
        assert_array_equal(values(table), [[NAN, 1.5], [NAN, 2], [3, NAN], [4, 7]])
        assert not table.warnings


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\nNA,NA\n3,4\n", "a,b\n1,2\n,\n3,4\n", "n,a,b\np,1,2\nq,,\nr,3,4\n"]
)
def test_a_record_with_no_values_is_kept(read, text):
    table = read(text)
    assert_array_equal(values(table), [[1, 2], [NAN, NAN], [3, 4]])
    assert table.where(2) == "line 4"


def test_kinds_of_column(read):
    columns = {
        "": ("id", lambda i: 500 + 3 * i),
        "n": ("id", lambda i: i + 1),
        "SubjectID": ("id", lambda i: i // 2),
        "code": ("id", lambda i: f"{7 * i:03}"),
        "NO": ("number", lambda i: 7 * i % 31),
        "heat index": ("number", lambda i: 80 + i),
        "Id": ("number", lambda i: i / 7),
        "lipid": ("number", lambda i: 2 * i),
        "time": ("number", lambda i: 300 + i * i),
        "sales to date": ("number", lambda i: 30000 + i * i),
        "date": ("date", lambda i: 20240101 + i),
        "Datum": ("date", lambda i: 45352 + 2 * i),
        "day": ("number", lambda i: 1 + 5 * i % 28),
        "when": ("date", lambda i: f"{i + 1} Mar 2024 10:00"),
        "pain": ("category", lambda i: ["None", "mild", "NA"][i % 3]),
        "note": ("text", lambda i: f"seen by nurse {i}"),
        "Comments": ("text", lambda i: ["late", "ill"][i % 2]),
        "tick": ("text", lambda i: "" if i % 3 else "x"),
        "level": ("constant", lambda i: 4),
        "site": ("constant", lambda i: "north"),
        "spare": ("empty", lambda i: "NA"),
    }
    rows = [",".join(str(cell(i)) for _, cell in columns.values()) for i in range(25)]
    text = "\n".join([",".join(columns), *rows])
    table = read(text)
    assert [column.kind for column in table.columns] == [kind for kind, _ in columns.values()]
    assert table.column("pain").holes == 8
    assert list(next(table.batches()).labels("pain")[:3]) == ["None", "mild", None]
    assert table.measurements[-1] == "level"
    assert read(text, numeric=("n",)).column("n").kind == "number"


def test_a_new_file_is_matched_by_name(read):
    names = ["x", "id", "850", "gap"]
    assert_array_equal(read("GAP,850, X ,id\n,2,1.5,7\n", expect=names).numbers(names), [[1.5, 7, 2, NAN]])
    assert_array_equal(read("a,A\n1,2\n", expect=["A", "a"]).numbers(["A", "a"]), [[2, 1]])
    with pytest.raises(TableError, match="no column named 'z'"):
        read(CLEAN, expect=["x", "z"])
    with pytest.raises(TableError, match=r"'id' should hold numbers.*'a' on line 2"):
        read(CLEAN, expect=["id"])


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Cover"
    sheet = book.create_sheet("Data")
    sheet["B3"] = "Title"
    day = datetime.date(2024, 3, 1)
    for row in [["day", "x", "y"], [day, 1.234, "1,5"], [day, "oops", "2,5"], [day, 2.25, None]]:
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    for options in (ReadOptions(), ReadOptions(sheet="2", decimal=","), ReadOptions(header_line=4)):
        table = read_table(tmp_path / "t.xlsx", options)
        assert_array_equal(values(table), [[1.234, 1.5], [NAN, 2.5], [2.25, NAN]])
        assert table.names("date") == ["day"]
        assert "'oops' on row 6" in table.warnings[-1]
    with pytest.raises(TableError, match="no sheet 'z', only 'Sheet', 'Data'"):
        read_table(tmp_path / "t.xlsx", ReadOptions(sheet="z"))


def test_thousands_typed_into_a_workbook_are_not_guessed(tmp_path):
    book = openpyxl.Workbook()
    for row in [["typed", "comma", "real"], ["1.234", "1,5", 1.125], ["5.678", "2,5", 2.375]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(TableError, match="--decimal"):
        read_table(tmp_path / "t.xlsx")
    assert_array_equal(
        values(read_table(tmp_path / "t.xlsx", ReadOptions(decimal=",")))[0], [1234, 1.5, 1.125]
    )


def test_a_large_parquet_file_is_streamed_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 160)
    monkeypatch.setattr(limits, "SPOOL_BYTES", 100)
    x = np.random.default_rng(0).normal(size=95).astype(np.float32)
    x[90] = -999.9
    columns = {
        "n": np.arange(95),
        "x": x,
        "late": [0] * 94 + [1],
        "ok": x > 0,
        "group": pa.array(["p", "q", None, "p", "q"] * 19).dictionary_encode(),
        "day": np.arange(95).astype("datetime64[D]"),
        "tags": [[i, 1] for i in range(95)],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", ReadOptions(missing=("-999.9",)))
    assert [c.kind for c in table.columns] == [
        "id",
        "number",
        "number",
        "category",
        "category",
        "date",
        "text",
    ]
    assert len(list(table.batches())) == 10
    assert isinstance(values(table), np.memmap)
    x[90] = NAN
    assert_array_equal(values(table), np.c_[x, columns["late"]])


def test_what_would_not_fit_is_refused(read, tmp_path, monkeypatch):
    with pytest.raises(TableError, match="unpacks to more"):
        read(gzip.compress(b"0,0\n" * 2**20) * 30, "t.csv.gz")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "t.xlsx")
    monkeypatch.setattr(limits, "memory", lambda: 2**20)
    with pytest.raises(TableError, match="1,048,576 rows by 16,384 columns"):
        read_table(tmp_path / "t.xlsx")
    with pytest.raises(TableError, match="GiB of memory"):
        read("a,b\n" + "1,2\n" * 2**16)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'ab12.,,;\t"\n\n- ', "NA", "inf", "1,234"]), max_size=30))
def test_any_text_is_read_or_clearly_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(pieces))
    try:
        table = read_table(path)
    except TableError as error:
        assert str(error).startswith(str(path))
    else:
        assert len(values(table)) == table.n_rows > 0
        assert not np.isinf(values(table)).any()


def test_full_width_digits_are_numbers_but_superscripts_are_not(read):
    table = read("x,y\n\uff0d\uff13\uff0e\uff15,\uff11\uff12\n2,10\u00b2\n4,5\n")
    assert_array_equal(table.numbers(["x", "y"]), [[-3.5, 12], [2, NAN], [4, 5]])


def test_a_column_that_is_only_carried_cannot_stop_the_reading(tmp_path):
    (tmp_path / "t.csv").write_text('x,y,z\n1,inf,"1,234"\n2,3,"2,345"\n4,5,"3,456"\n')
    for columns in ({"ignore": ["Y", "z"]}, {"expect": ["x"]}):
        table = read_table(tmp_path / "t.csv", **columns)
        assert (table.measurements, table.warnings) == (["x"], [])
        assert next(table.batches()).labels("z").tolist() == ["1,234", "2,345", "3,456"]
    with pytest.raises(TableError, match="--decimal"):
        read_table(tmp_path / "t.csv", ignore=["y"])
