"""What a Parquet file says of its columns."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from nlfa.io import limits
from nlfa.io.options import ReadOptions, TableError
from nlfa.io.reading import read_table
from nlfa.io.writing import write_table

FRAME = pd.DataFrame({"x": [1.5, 2.5, 0.5, 4.0, 3.5, 1.0]})


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 16 * 4)

    def read(data, **options):
        table = pa.Table.from_pandas(data) if isinstance(data, pd.DataFrame) else pa.table(data)
        pq.write_table(table, tmp_path / "t.parquet", row_group_size=3)
        return read_table(tmp_path / "t.parquet", ReadOptions(**options))

    return read


def copied(table, path):
    batches = ({table.heading(n): batch.original(n) for n in table.names()} for batch in table.batches())
    write_table(path, batches, schema=table.schema)
    return path


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(6),
        pd.RangeIndex(6, name="animal"),
        pd.RangeIndex(130, 100, -5, name="animal"),
        pd.RangeIndex(7, 13),
        pd.RangeIndex(7, 13, name="x"),
        pd.Index([3, 3, 9, 9, 1, 4]),
        pd.Index([0.5, 0.25, 3, 9, 1, 4], name=" depth"),
        pd.period_range("2015-01", periods=6, freq="M", name="month"),
        pd.MultiIndex.from_product([[5, 8], [1, 2, 4]]),
    ],
)
def test_an_index_is_never_fitted_and_comes_back(read, tmp_path, index):
    frame = FRAME.set_axis(index)
    table = read(frame)
    assert table.measurements == ["x"]
    pd.testing.assert_frame_equal(pd.read_parquet(copied(table, tmp_path / "out.parquet")), frame)


def test_a_range_index_is_a_column_of_a_text_output(read, tmp_path):
    table = read(FRAME.set_axis(pd.RangeIndex(100, 106, name="animal")))
    assert pd.read_csv(copied(table, tmp_path / "out.csv"))["animal"].tolist() == list(range(100, 106))


def test_a_stale_note_of_a_range_index_is_not_believed(tmp_path):
    whole = pa.Table.from_pandas(FRAME.rename_axis("animal"))
    pq.write_table(whole.slice(2), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").names() == ["x"]


def test_an_index_that_lost_its_note_is_known_by_name(read):
    assert read({"x": FRAME["x"], "__index_level_0__": [3, 3, 9, 9, 1, 4]}).measurements == ["x"]


@pytest.mark.parametrize(("frequency", "first"), [("M", "2015-01"), ("Y", "2015"), ("Q", "2015Q1")])
def test_periods_are_dates(read, tmp_path, frequency, first):
    periods = pd.Series(pd.period_range("2015-01", periods=6, freq=frequency)).mask(FRAME.index == 1)
    table = read(FRAME.assign(when=periods))
    assert table.names("date") == ["when"]
    assert copied(table, tmp_path / "out.csv").read_text().splitlines()[1:3] == [f"1.5,{first}", "2.5,"]


def test_an_ordered_categorical_gives_its_order(read, tmp_path):
    order = ("nil", "low", "unused", "high")
    grades = pd.Categorical(["high", "high", None, "low", "nil", "low"], order, ordered=True)
    frame = FRAME.assign(grade=grades, plain=grades.as_unordered())
    table = read(frame)
    assert table.column("grade").order == order
    assert table.column("plain").order == ()
    again = pd.read_parquet(copied(table, tmp_path / "out.parquet"))
    pd.testing.assert_series_equal(again["grade"], frame["grade"])


def test_an_unordered_categorical_of_numbers_holds_codes(read):
    assert read(FRAME.assign(shop=pd.Categorical([7, 12, 310] * 2))).names("category") == ["shop"]


def test_na_is_a_level_since_parquet_has_its_own_holes(read):
    table = read({"x": FRAME["x"], "region": ["Asia", "NA", None, "Asia", "NA", "Asia"]})
    assert table.column("region").holes == 1


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="older releases cannot write them")
def test_string_views_are_text(read):
    table = read({"x": FRAME["x"], "site": pa.array(["p", "q", None] * 2, pa.string_view())})
    assert table.take(np.arange(3)).labels("site").tolist() == ["p", "q", None]


@pytest.mark.parametrize(
    "cells", [[2**62 + 1, None, 5], [Decimal("0.12345678901234567890"), None, Decimal("50.5")]]
)
def test_filling_keeps_digits_that_a_float_would_lose(read, tmp_path, cells):
    batch = next(read({"v": cells}).batches())
    write_table(tmp_path / "out.parquet", [{"v": batch.filled("v", np.full(3, 12.0))}])
    written = pq.read_table(tmp_path / "out.parquet")["v"].to_pylist()
    assert [Decimal(cell) for cell in written] == [cells[0], 12, cells[2]]


def test_a_changed_byte_is_caught_by_its_checksum(tmp_path):
    path = tmp_path / "t.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table(FRAME), path, write_page_checksum=True, **options)
    assert_array_equal(read_table(path).numbers(["x"]), FRAME)
    path.write_bytes(path.read_bytes().replace(np.float64(2.5).tobytes(), np.float64(9.5).tobytes()))
    with pytest.raises(TableError, match="checksum"):
        read_table(path)
