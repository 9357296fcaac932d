"""Frames of pandas, Polars, Arrow and Dask are read by their labels, and come back as they went in."""

import copy
import datetime
import unicodedata
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from commands import COLUMNS, survey
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import nlfa
from nlfa.messages import WildCellWarning

ROWS = 60
NUMBERS = survey(rows=ROWS)[COLUMNS]
HOLEY = NUMBERS.mask(np.random.default_rng(0).random(NUMBERS.shape) < 0.1)
ESTIMATORS = nlfa.NonlinearFactorAnalysis, nlfa.Imputer, nlfa.Monitor
ANSWERS = "transform", "transform", "score_samples"

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("small_ensemble")]

MONEY = pd.ArrowDtype(pa.decimal128(9, 2))
SIZES = pd.CategoricalDtype(["S", "M", "L", "XL"], ordered=True)
# How each column's cells are drawn, and their type. The last three are passed through unfilled.
KINDS = {
    "double": (lambda rng: rng.normal(size=ROWS), "float64"),
    "single": (lambda rng: rng.normal(size=ROWS), "float32"),
    "masked": (lambda rng: rng.normal(size=ROWS), "Float64"),
    "byte": (lambda rng: rng.integers(0, 256, ROWS), "UInt8"),
    "account": (lambda rng: 2**62 + rng.integers(0, 10**6, ROWS), "Int64"),
    "hash": (lambda rng: rng.integers(2**63, 2**64 - 1, ROWS, np.uint64), "UInt64"),
    "flag": (lambda rng: rng.random(ROWS) < 0.5, object),
    "tick": (lambda rng: rng.random(ROWS) < 0.5, "boolean"),
    "price": (lambda rng: [Decimal(int(n)) / 100 for n in rng.integers(0, 9999, ROWS)], MONEY),
    "lead": (lambda rng: rng.choice(["<0.05", "0.07", "0.25", "0.4", "1.5"], ROWS), "string"),
    "country": (lambda rng: rng.choice(["BW", "ZA", "NA"], ROWS), "string"),
    "product": (lambda rng: rng.choice(["007", "012", "310"], ROWS), "category"),
    "size": (lambda rng: rng.choice(["S", "M", "L"], ROWS), SIZES),
    "often": (lambda rng: rng.choice(["Never", "Sometimes", "Always"], ROWS), "string[pyarrow]"),
    "day": (lambda rng: pd.to_datetime(rng.integers(0, 99, ROWS), unit="D"), "datetime64[ns]"),
    "wait": (lambda rng: pd.to_timedelta(rng.integers(0, 99, ROWS), "s"), "timedelta64[ns]"),
    "note": (lambda rng: [f"note {k}" for k in rng.permutation(ROWS)], "string"),
}
UNFILLED = list(KINDS)[-3:]
INDEXES = (
    pd.RangeIndex(1000, 1000 + 3 * ROWS, 3, name="animal"),
    pd.Index(np.arange(ROWS) % 7),
    pd.MultiIndex.from_product([["x", "y"], range(ROWS // 2)], names=["plot", None]),
    pd.period_range("2015-01", periods=ROWS, freq="M"),
)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def fitted():
    return [kind(random_state=0).fit(HOLEY) for kind in ESTIMATORS]


def generated(seed):
    rng, columns = np.random.default_rng(seed), {}
    for name in rng.permutation(list(KINDS)).tolist():
        draw, dtype = KINDS[name]
        columns[name] = pd.Series(draw(rng)).astype(dtype).mask(rng.permutation(ROWS) < rng.integers(0, 9))
    return pd.DataFrame(columns)


@pytest.mark.parametrize("seed", range(len(INDEXES)))
def test_a_pandas_frame_keeps_its_observed_cells_labels_index_and_types(seed):
    frame = generated(seed).set_axis(INDEXES[seed]).rename_axis(columns="measure")
    imputer, numeric = nlfa.Imputer(random_state=0).fit(frame), frame.drop(columns=UNFILLED)
    model = nlfa.NonlinearFactorAnalysis(1, random_state=0).fit(numeric)
    for result in imputer.transform(frame), *imputer.draw(frame, 1), model.impute(numeric):
        assert result.drop(columns=UNFILLED, errors="ignore").notna().all(axis=None)
        before = frame[result.columns]
        assert_frame_equal(result.mask(before.isna().to_numpy()), before, check_exact=True)
    assert_frame_equal(imputer.transform(frame)[UNFILLED], frame[UNFILLED])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("library", [pa.table, pl.from_arrow], ids=["arrow", "polars"])
def test_another_librarys_frame_comes_back_as_its_own_kind(library, seed):
    frame = library(pa.Table.from_pandas(generated(seed)))
    result = nlfa.Imputer(random_state=0).fit_transform(frame)
    assert type(result) is type(frame) and result.schema == frame.schema
    for name in KINDS:
        before, after = (pa.table(table)[name].to_pylist() for table in (frame, result))
        assert [new for old, new in zip(before, after, strict=True) if old is not None and old != new] == []
        assert after.count(None) == (before.count(None) if name in UNFILLED else 0)


@pytest.mark.parametrize("kind", [nlfa.NonlinearFactorAnalysis, nlfa.Monitor])
@pytest.mark.parametrize("first", [datetime.datetime(2020, 1, 1), datetime.date(2020, 1, 1)])
def test_a_polars_time_is_no_measurement(kind, first):
    times = pl.Series("when", [first + datetime.timedelta(days=k) for k in range(ROWS)])
    with pytest.raises(ValueError, match="'when' is not numeric"):
        kind().fit(pl.from_pandas(NUMBERS).with_columns(times))


def test_another_librarys_frame_of_numbers_comes_back_as_its_own_kind_too(fitted):
    filled = fitted[1].transform(pl.from_pandas(HOLEY))
    assert isinstance(filled, pl.DataFrame) and filled.columns == COLUMNS
    assert_allclose(filled.to_numpy(), fitted[1].transform(HOLEY))


@pytest.mark.parametrize(
    ("frame", "name"),
    [(NUMBERS.set_axis(INDEXES[1]), "__index_level_0__"), (NUMBERS.assign(month=INDEXES[3]), "month")],
)
def test_an_index_or_a_period_that_arrow_holds_is_no_measurement(frame, name):
    with pytest.raises(ValueError, match=f"'{name}' is not numeric"):
        nlfa.NonlinearFactorAnalysis().fit(pa.table(frame))


def test_a_polars_enum_keeps_its_order_and_its_type():
    sizes = [None, *SIZES.categories[np.digitize(NUMBERS["a"][1:], [-0.5, 0.5])]]
    frame = pl.from_pandas(NUMBERS).with_columns(pl.Series("size", sizes, pl.Enum(list(SIZES.categories))))
    model = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(frame)
    assert model.kinds_["size"] == "ordinal" and model.impute(frame).schema == frame.schema


def test_a_lazy_polars_frame_is_refused_as_one():
    with pytest.raises(ValueError, match="lazy frame"):
        nlfa.Imputer().fit(pl.from_pandas(NUMBERS).lazy())


def test_a_hole_among_true_and_false_objects_gets_one_of_them():
    frame = NUMBERS.assign(up=[None, *(NUMBERS["a"][1:] > 0)])
    filled = nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(frame).impute(frame)
    assert filled["up"][0] is bool(NUMBERS["a"][0] > 0)


def test_a_censored_cell_stays_and_a_hole_beside_such_cells_is_filled_below_the_limit():
    lead = np.exp(NUMBERS["a"]).round(2)
    frame = NUMBERS.assign(lead=lead.astype(object).where(lead >= 1, "<1"))
    frame.loc[lead.idxmin(), "lead"] = None
    filled = nlfa.Imputer(random_state=0).fit_transform(frame)["lead"]
    assert filled.drop(lead.idxmin()).tolist() == frame["lead"].dropna().tolist()
    assert 0 <= filled[lead.idxmin()] < 1


@pytest.mark.parametrize("odd", ["AD\u00c9LIE", unicodedata.normalize("NFD", "Ad\u00e9lie"), "Ad\u00e9lie "])
def test_a_slip_in_a_level_is_no_new_level_and_is_not_corrected(odd):
    frame = NUMBERS.assign(species=[odd, *["Ad\u00e9lie"] * 29, *["Gentoo"] * 30])
    with pytest.warns(UserWarning, match="count as one"):
        model = nlfa.NonlinearFactorAnalysis(1, random_state=0).fit(frame)
    assert set(model.sample(200, 0)["species"]) == {"Ad\u00e9lie", "Gentoo"}
    assert_frame_equal(model.impute(frame), frame)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: dd.from_pandas(frame, npartitions=2),
        lambda frame: frame.set_axis(pd.Index(list(np.array(list(frame))), object), axis=1),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
    ids=["dask", "numpy labels", "polars", "arrow"],
)
def test_columns_in_another_order_are_refused(fitted, convert):
    for model, answer in zip(fitted, ANSWERS, strict=True):
        with pytest.raises(ValueError, match="same order"):
            getattr(model, answer)(convert(HOLEY[COLUMNS[::-1]]))


def test_files_that_dask_reads_together_may_order_their_columns_differently(fitted, tmp_path):
    HOLEY[:30].to_csv(tmp_path / "1.csv", index=False)
    HOLEY[30:][COLUMNS[::-1]].to_csv(tmp_path / "2.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv")
    assert_allclose(nlfa.NonlinearFactorAnalysis(random_state=0).fit(lazy).components_, fitted[0].components_)
    for model, answer in zip(fitted, ANSWERS, strict=True):
        assert_allclose(getattr(model, answer)(lazy).compute(), getattr(model, answer)(HOLEY), atol=1e-4)


@pytest.mark.parametrize("kind", [0, 1], ids=["factors", "imputer"])
def test_wild_cells_are_warned_of_and_set_output_leaves_an_answer_lazy(fitted, kind):
    with pytest.warns(WildCellWarning):
        fitted[kind].transform(1e9 * HOLEY)
    with sklearn.config_context(transform_output="pandas"):
        lazy = fitted[kind].transform(dd.from_pandas(1e9 * HOLEY, npartitions=2))
    assert dask.is_dask_collection(lazy)
    with pytest.warns(WildCellWarning, match="partition"):
        lazy.compute()


@pytest.mark.parametrize(("output", "library"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
@pytest.mark.parametrize("method", ["contributions", "expected"])
def test_a_monitors_blame_honours_set_output(fitted, method, output, library):
    frame, monitor = HOLEY.set_axis(INDEXES[0]), copy.copy(fitted[2])
    plain = getattr(monitor, method)(frame)
    result = getattr(monitor.set_output(transform=output), method)(frame)
    assert isinstance(result, library) and list(result.columns) == COLUMNS
    assert output == "polars" or result.index.equals(frame.index)
    assert_allclose(result.to_numpy(), plain)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_labels_of_two_levels_come_back(output, small_ensemble):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(rng.normal(size=(60, 1)), 0.3, (60, 3))).assign(site=["a", "b"] * 30)
    frame = frame.mask(rng.random(frame.shape) < 0.1).set_axis(
        pd.MultiIndex.from_product([["x", "y"], ["1", "2"]]), axis=1
    )
    imputer = nlfa.Imputer(random_state=0).set_output(transform=output).fit(frame)
    for found in imputer.transform(frame), imputer.interval(frame)[0], imputer.draw(frame, 1)[0]:
        assert found.columns.equals(frame.columns)
