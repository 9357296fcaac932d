"""Awkward tables, and their right results."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import problems
from nlfa import NonlinearFactorAnalysis
from nlfa.table.scaling import CONSTANT, Scaling

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

X, _, SIGNAL = problems.mixture(0, 300, 2, 10, 8, gaussian=True)
FRAME = pd.DataFrame(X, columns=list("abcdefgh"))


def fit(table, *count, **options):
    return NonlinearFactorAnalysis(*count, random_state=0, **options).fit(table)


def with_cell(table, row, column, value):
    table = np.array(table, float)
    table[row, column] = value
    return table


def beside(*columns):
    return np.column_stack([X, *columns])


@pytest.fixture(scope="module")
def base():
    return fit(X)


@pytest.mark.parametrize("holes", [0.0, 0.3])
def test_a_row_alone_or_among_outliers_gets_the_same_answers(base, holes):
    rng, rows = np.random.default_rng(0), problems.hide(X[:5], 0, holes)[0]
    crowd = problems.hide(rng.normal(size=(1000, 8)) * 10 ** rng.uniform(0, 4, (1000, 1)), 1, 0.1)[0]
    places = [0, 7, 8, 501, 999]
    crowd[places] = rows
    for answer in (base.transform, base.score_samples, base.impute, lambda t: base.posterior(t).std):
        assert_allclose(answer(crowd)[places], [answer(row[None])[0] for row in rows], rtol=1e-12, atol=1e-12)


def test_fit_transform_is_fit_then_transform(base):
    assert_array_equal(NonlinearFactorAnalysis(random_state=0).fit_transform(X), base.transform(X))


def test_an_empty_row_is_kept_and_gets_the_prior(base):
    table = np.insert(X, [0, 100], np.nan, axis=0)
    model = fit(table)
    posterior, (filled, std) = model.posterior(table, covariance=True), model.impute(table, return_std=True)
    assert_array_equal(posterior.mean, np.insert(base.transform(X), [0, 100], 0, axis=0))
    assert_array_equal(posterior.cov[101], np.eye(2))
    assert_allclose([filled[0], std[0]], [X.mean(0), X.std(0)], atol=1e-9)
    assert model.score_samples(table)[0] == 0


def test_an_empty_column_stays_empty_and_is_named(base):
    table = FRAME.assign(blank=np.nan).iloc[:, [0, 1, 8, *range(2, 8)]]
    with pytest.warns(UserWarning, match="Empty.*'blank'"):
        model = fit(table)
    filled = model.impute(table)
    assert filled.equals(table)
    assert np.isnan(
        [model.noise_std_[2], model.sample(1)[0, 2], model.inverse_transform([[0, 0]])[0, 2]]
    ).all()
    for rows in (table, table.fillna(3.0)):
        assert_array_equal(model.transform(rows), base.transform(X))
        assert_allclose(model.score_samples(rows), base.score_samples(X))


@pytest.mark.parametrize("value", [0.0, 0.1, -7e200])
def test_a_constant_column_is_set_aside_and_still_watched(base, value):
    table = with_cell(beside(np.full(300, value)), 4, 8, np.nan)
    with pytest.warns(UserWarning, match="Constant.*column 8"):
        model = fit(table)
    assert_array_equal(model.transform(table), base.transform(X))
    assert [result[4, 8] for result in model.impute(table, return_std=True)] == [value, 0]
    assert (model.sample(3)[:, 8] == value).all()
    assert_allclose(model.score_samples(table), base.score_samples(X))
    moved = with_cell(table, 0, 8, value * 1.01 or 0.01)
    assert model.score_samples(moved)[0] < base.score_samples(X).min() - 100


@pytest.mark.parametrize(
    "column",
    [np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3), np.where(np.arange(300) == 7, 2.0, np.nan)],
    ids=["rounding errors", "one cell"],
)
def test_neighbours_of_a_constant_column(column):
    assert Scaling.of(beside(column)).source[8] == CONSTANT


@pytest.mark.parametrize("cell", [1.0, np.nan])
def test_a_table_with_nothing_to_model_is_refused(cell):
    with pytest.raises(ValueError, match="constant or empty"):
        fit(np.full((9, 3), cell))


@pytest.mark.parametrize("power", [8, 290])
def test_the_scale_of_a_column_does_not_matter(base, power):
    table = X * np.logspace(-power, power, 8)
    assert_allclose(fit(table).transform(table), base.transform(X), atol=1e-6)


def test_a_large_offset_costs_no_accuracy():
    model = fit(X + 1e9)
    assert problems.rmse(SIGNAL + 1e9, model.inverse_transform(model.transform(X + 1e9))) < 0.06


@pytest.mark.parametrize(
    "copy",
    [X[:, 0], 32 - 1.8 * X[:, 0], (32 + 1.8 * X[:, 0]).astype(np.float32), np.round(32 + 18 * X[:, 0], 1)],
    ids=["exact", "mirrored", "single precision", "rounded in print"],
)
def test_a_copy_changes_nothing_but_is_still_watched(base, copy, short_search):
    table = beside(copy)
    with pytest.warns(UserWarning, match=r"copy.*column 8 \(of column 0\)"):
        model = fit(table)
    assert model.n_components_ == 2
    assert_allclose(model.noise_std_[:8], base.noise_std_, rtol=0.03)
    assert problems.rmse(SIGNAL, model.inverse_transform(model.transform(table))[:, :8]) < 0.06
    scores = model.score_samples(table)
    assert_allclose(scores.mean(), base.score(X), atol=0.2)
    assert model.score_samples(with_cell(table, 0, 8, table[0, 8] + 0.1 * copy.std()))[0] < scores.min()

    for column in (0, 8):  # each fills the other's holes, with an error bar that holds
        filled, std = model.impute(with_cell(table, slice(None), column, np.nan), return_std=True)
        assert (np.abs(filled - table) <= 3 * std + 1e-5).all()
        assert (std < 0.003 * table.std(0)).all()


def test_a_twin_with_few_cells_takes_its_copys_scale():
    low = X[:, 0] < np.quantile(X[:, 0], 0.04)
    table = np.column_stack([np.where(low, 3 * X[:, 0], np.nan), X])
    scaling = Scaling.of(table)
    assert_allclose(scaling.standardise(table), problems.standardised(X), atol=1e-5)
    assert not scaling.wild(np.column_stack([3 * X[:, 0], X])).any()


def test_two_columns_are_not_merged_through_a_third_that_sees_only_their_agreement():
    early = np.arange(300) < 50
    table = np.column_stack([np.where(early, X[:, 0], np.nan), X[:, 0], np.where(early, X[:, 0], X[:, 1])])
    assert list(Scaling.of(table).source) == [0, 0, 1]


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.integers(2, size=(12, 1000)),
        lambda rng: problems.hide(rng.integers(5, size=(20, 1000)), 0, 0.5)[0],
        lambda rng: np.repeat(np.eye(300)[:, :3], 2, axis=1),
        lambda rng: beside(X[:, 0] + 1e-3 * rng.normal(size=300)),
        lambda rng: beside(np.round(X[:, 0])),
        lambda rng: beside(X[:, 0] + 0.5 * (np.arange(300) == 9)),
    ],
    ids=[
        "wide and binary",
        "few shared cells",
        "one shared event",
        "precise twin",
        "coarse twin",
        "one departure",
    ],
)
def test_what_only_resembles_a_copy_is_kept(make):
    assert len(Scaling.of(make(np.random.default_rng(0)).astype(float)).copies) == 0


@pytest.mark.parametrize("seed", range(4))
def test_a_noise_free_column_earns_a_note_and_no_factor(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 8))
    table[:, 3:] += 0.2 * rng.normal(size=(300, 5))
    with pytest.warns(UserWarning, match="noise-free.*column 2"):
        model = fit(table)
    assert model.n_components_ == 2 and np.isfinite(model.score_samples(table)).all()
    assert_allclose(model.impute(with_cell(table, slice(None), 2, np.nan)), table, atol=0.01)


@pytest.mark.parametrize(
    "column", [SIGNAL[:, 0], X[:, 0] + X[:, 1], np.exp(X[:, 0])], ids=["signal", "sum", "exp"]
)
def test_a_computed_column_gives_finite_results(column):
    table = beside(column)
    model, holey = fit(table), problems.hide(table, 0)[0]
    assert np.isfinite([*model.score_samples(holey), model.cost_]).all()
    assert problems.rmse(X, model.impute(holey)[:, :8], np.isnan(holey[:, :8])) < 0.25


@pytest.fixture(scope="module")
def factors_with_a_hole():
    holey = with_cell(X, 5, 3, np.nan)
    return fit(holey, max_iter=40).transform(holey)


@pytest.mark.parametrize("value", [1e12, -999.0, -np.finfo(float).max])
def test_a_wild_cell_is_set_aside_but_counts_in_scoring(value, factors_with_a_hole):
    table = with_cell(X, 5, 3, value)
    with pytest.warns(UserWarning, match="Wild.*row 5 of column 3"):
        model = fit(table, max_iter=40)
    assert_allclose(model.transform(table), factors_with_a_hole, atol=1e-9)
    assert model.impute(table)[5, 3] == value
    scores = model.score_samples(table)
    assert np.isfinite(scores).all() and scores[5] < np.delete(scores, 5).min() - 1000


@pytest.mark.parametrize(
    ("table", "rows", "columns"),
    [
        (X[:15], 5, 3), (X, 5, slice(None)), (X, slice(20), 3),
        (beside(np.full(300, 5.0)), 5, 8), (beside(X[:, 0] > 0), 5, 8), (beside(np.arange(300) > 296), 5, 8),
    ],
    ids=["few rows", "a whole row", "many cells", "in a constant", "in a yes or no", "beside a rare level"],
)  # fmt: skip
def test_neighbours_of_a_wild_cell(table, rows, columns):
    table = with_cell(table, rows, columns, 1e12)
    assert_array_equal(Scaling.of(table).wild(table), table == 1e12)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(300) == 7,
        20 + 80 * (np.arange(300) < 3),
        X[:, 0] + 100 * (np.arange(300) < 20),
        np.exp(2 * X[:, 0]),
    ],
    ids=["rare level", "rare setting", "second regime", "long tail"],
)
def test_what_only_resembles_a_wild_cell_is_kept(column):
    scaling = Scaling.of(beside(column))
    assert len(scaling.used) == 9 and not scaling.wild(beside(column)).any()


def test_a_rare_level_earns_no_factor_and_spoils_no_other_column():
    model = fit(beside(np.arange(300) < 3))
    assert model.n_components_ == 2
    assert_allclose(model.noise_std_[:8], 0.1, rtol=0.2)


@pytest.mark.parametrize(
    "make",
    [lambda x: np.digitize(x, [-0.5, 0.5]), lambda x: np.maximum(x - 1, 0)],
    ids=["three", "mostly zero"],
)
def test_a_column_of_few_values_spoils_no_other(make):
    table, _, signal = problems.mixture(0, 600, 2, 10, 8, gaussian=True)
    table = np.column_stack([table, make(table[:, 0])])
    model = fit(table[:300])
    assert_allclose(model.noise_std_[:8], 0.1, rtol=0.2)
    assert problems.rmse(signal[300:], model.inverse_transform(model.transform(table[300:]))[:, :8]) < 0.067


@pytest.mark.parametrize("method", ["transform", "posterior", "impute"])
def test_wild_cells_in_new_rows_warn(base, method):
    with pytest.warns(UserWarning, match="Wild.*row 1 of column 2"):
        getattr(base, method)(with_cell(X[:3], 1, 2, 1e4))


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity_is_refused_with_its_position(base, value):
    table = with_cell(X, 17, 2, value)
    with pytest.raises(ValueError, match="row 17 of 'c'"):
        fit(pd.DataFrame(table, columns=FRAME.columns))
    for method in (base.transform, base.impute, base.score_samples):
        with pytest.raises(ValueError, match="row 17 of column 2"):
            method(table)


def test_a_column_that_would_overflow_is_refused():
    with pytest.raises(ValueError, match=r"Column 8.*Rescale"):
        fit(beside(np.sign(X[:, 0]) * 1e308))


@pytest.mark.parametrize(
    ("rows", "columns", "seen"),
    [(20, 2000, 0.8), (15, 8, 0.8), (300, 8, 0.2)],
    ids=["wide", "short", "sparse"],
)
def test_error_bars_hold_on_little_data(rows, columns, seen, short_search):
    hits = []
    for seed in range(max(300 // (rows * columns) * 4, 1)):  # short tables are pooled
        truth = problems.mixture(seed, rows, 2, 10, columns, gaussian=True)[0]
        table, hidden = problems.hide(truth, seed, 1 - seen)
        filled, std = fit(table).impute(table, return_std=True)
        hits += list((np.abs(filled - truth) < 1.645 * std)[hidden])
    assert 0.8 < np.mean(hits) < 0.97  # of 90% intervals


def test_a_wide_table_needs_no_columns_by_columns_matrix(base):
    table = problems.mixture(0, 8, 2, 10, 3000, gaussian=True)[0]
    tracemalloc.start()
    try:
        fit(table, max_iter=5).impute(problems.hide(table, 0)[0], return_std=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2


@pytest.mark.parametrize(
    "column",
    [
        [f"x{k}" for k in range(300)], [*range(299), "n/a"], np.arange(300).astype(str),
        pd.date_range("2020", periods=300), pd.to_timedelta(range(300)), X[:, 0] * 1j,
    ],
    ids=["text", "one word", "digits", "date", "duration", "complex"],
)  # fmt: skip
def test_a_column_that_is_not_numeric_is_named(column):
    with pytest.raises(ValueError, match="'odd' is not numeric"):
        fit(FRAME.assign(odd=column))


@pytest.mark.parametrize(
    "table",
    [[[1, "2"], [3, 4]], np.ones((3, 2), "m8[ns]"), np.ones((3, 2), "M8[ns]"), np.ma.array([["1", "2"]] * 3)],
    ids=["digits", "durations", "dates", "masked text"],
)
def test_an_array_that_is_not_numeric_is_refused(table):
    with pytest.raises(ValueError, match=r"Column \d is not numeric"):
        fit(table)


def test_every_spelling_of_a_hole_reads_the_same():
    plain = np.array([[1, np.nan], [0, 4], [np.nan, 2]])
    nullable = pd.DataFrame(plain).convert_dtypes()
    for table in (
        [[True, None], [Decimal(0), 4], [pd.NA, 2.0]],
        np.ma.array(np.nan_to_num(plain, nan=9).astype(int), mask=np.isnan(plain)),
        nullable, nullable.astype(object), nullable.to_numpy(object), nullable.astype("category"),
        nullable.astype({0: "boolean", 1: "int64[pyarrow]"}),
        pd.DataFrame(plain).astype(pd.SparseDtype(float)),
    ):  # fmt: skip
        assert_array_equal(NonlinearFactorAnalysis()._open(table, least_rows=1).codes, plain)


def test_columns_labelled_by_numbers_are_named_and_kept_in_order():
    table = pd.DataFrame(beside(np.ones(300)), columns=range(2010, 2019))
    with pytest.warns(UserWarning, match="Constant.*column 2018"):
        model = fit(table, max_iter=2)
    with pytest.raises(ValueError, match="same order"):
        model.transform(table.iloc[:, ::-1])


@pytest.mark.parametrize(("shape", "message"), [((3, 10**6), "limit is"), ((10**11, 100), "memory")])
def test_a_table_past_the_limits_is_refused_before_it_is_read(shape, message):
    with pytest.raises(ValueError, match=message):
        fit(np.broadcast_to(np.int8(1), shape))
