import csv

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from nlfa.io.options import Dialect, ReadOptions, TableError
from nlfa.io.reading import read_table
from nlfa.io.writing import output_format, write_table

ENDINGS = [".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx"]
CELLS = st.floats(-1e300, 1e300) | st.just(np.nan)
HOLED = '\ufeffid;x;sex;note\r\n007;1,50;m;"a;b"\r\n008;-200;NA;NA\r\n009;-2E0;f;\r\n010;;m;ok\r\n'


def fill(tmp_path, name):
    (tmp_path / "in.csv").write_bytes(HOLED.encode())
    table = read_table(tmp_path / "in.csv", ReadOptions(missing=("-200",)))
    batches = (
        {
            "id": batch.original("id"),
            "x": batch.filled("x", np.full(4, 0.25)),
            "sex": batch.filled("sex", ["f"] * 4),
            "note": batch.original("note"),
        }
        for batch in table.batches()
    )
    write_table(tmp_path / name, batches, table.dialect)
    return tmp_path / name


def test_observed_cells_come_out_as_they_went_in(tmp_path):
    expected = HOLED.replace("-200;NA", "0,25;f").replace(";;m", ";0,25;m")
    assert fill(tmp_path, "out.csv").read_bytes() == expected.encode()


def test_typed_formats_get_numbers_and_text(tmp_path):
    expected = {"id": ["007", "008", "009", "010"], "x": [1.5, 0.25, -2, 0.25], "sex": list("mffm")}
    assert pq.read_table(fill(tmp_path, "out.parquet"), columns=list(expected)).to_pydict() == expected
    sheet = openpyxl.load_workbook(fill(tmp_path, "out.xlsx")).active
    assert {name: cells for name, *cells in sheet.iter_cols(max_col=3, values_only=True)} == expected


def test_text_stays_text(tmp_path):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-5", 'a;=1,"b"\nc', "{=1}", "<r>&</r>"]
    batch = {"=name": cells, "x": np.full(len(cells), -1.5)}
    assert "leading apostrophe" in write_table(tmp_path / "t.csv", [batch])[0]
    with open(tmp_path / "t.csv", newline="") as file:
        text, numbers = zip(*csv.reader(file), strict=True)
    assert list(text) == ["'" + cell for cell in ["=name", *cells[:5]]] + cells[5:]
    assert set(numbers) == {"x", "-1.5"}
    assert read_table(tmp_path / "t.csv").match(["=name"]) == ["'=name"]

    write_table(tmp_path / "t.xlsx", [batch])
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(c, "s") for c in ["=name", *cells]]
    assert sheet["B2"].value == -1.5


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_interrupted_write_leaves_the_older_file(tmp_path, ending):
    def batches():
        yield {"x": [1.0]}
        raise KeyboardInterrupt

    path = tmp_path / f"t{ending}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, batches())
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_hopeless_outputs_are_refused_early():
    with pytest.raises(TableError, match="must end in"):
        output_format("t.xls")
    with pytest.raises(TableError, match="at most 1,048,575 rows"):
        output_format("t.xlsx", n_rows=2**20)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    arrays(float, st.tuples(st.integers(2, 6), st.integers(1, 4)), elements=CELLS),
    st.sampled_from(ENDINGS),
    st.sampled_from([Dialect(), Dialect(";", ",", "\r\n", "utf-8", True), Dialect(",", ",")]),
)
def test_what_is_written_reads_back(tmp_path_factory, X, ending, dialect):
    path = tmp_path_factory.getbasetemp() / f"t{ending}"
    names = [f"x{j}" for j in range(X.shape[1])]
    batches = [{"id": ["a"] * len(part), **dict(zip(names, part.T, strict=True))} for part in (X[:1], X[1:])]
    write_table(path, batches, dialect)
    table = read_table(path, ReadOptions(decimal=dialect.decimal), expect=names)
    assert_allclose(table.numbers(names), X, rtol=1e-15 if ending == ".xlsx" else 0)
