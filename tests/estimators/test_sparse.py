"""Sparse matrices and AnnData objects give the answers of the dense array, and are never dense as a whole."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from benchmarks.problems import hide, mixture
from nlfa import Imputer, Monitor, NonlinearFactorAnalysis
from nlfa.table import sources

ROWS = hide(np.maximum(mixture(0, 200, 2, 6, 6)[0], 0), 0, 0.05)[0]
MATRIX = sparse.csr_array(ROWS)
FORMATS = [
    f"{form}_{sort}"
    for form in ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]
    for sort in ("matrix", "array")
]
PLAIN = {"n_components": 2, "kinds": "gaussian", "random_state": 0}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_CELLS", 500)


@pytest.fixture(scope="module")
def model():
    return NonlinearFactorAnalysis(**PLAIN).fit(ROWS)


def annotated(matrix):
    obs, var = (
        pd.Index([f"{p}{k}" for k in range(n)], object) for p, n in zip("cg", ROWS.shape, strict=True)
    )
    return anndata.AnnData(matrix, pd.DataFrame(index=obs), pd.DataFrame(index=var))


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read_and_filled_in_its_own_kind(model, name):
    matrix = getattr(sparse, name)(ROWS[:40])
    assert_array_equal(model.transform(matrix), model.transform(ROWS[:40]))
    filled = model.impute(matrix)
    assert type(filled) is getattr(sparse, name.replace("dia", "csr"))
    assert_allclose(filled.toarray(), model.impute(ROWS[:40]))
    assert_array_equal(matrix.toarray(), ROWS[:40])


def test_a_factor_model_gives_the_dense_answers(model):
    own = NonlinearFactorAnalysis(**PLAIN).fit(MATRIX)
    assert_array_equal(own.components_, model.components_)
    for method in "score_samples", "surprise", "contributions", "expected":
        assert_array_equal(getattr(own, method)(MATRIX), getattr(model, method)(ROWS))
    std = own.impute(MATRIX, return_std=True)[1]
    assert std.nnz == np.isnan(ROWS).sum()
    assert_allclose(std.toarray(), model.impute(ROWS, return_std=True)[1])
    assert_allclose(own.count_evidence(MATRIX, counts=[1]), model.count_evidence(ROWS, counts=[1]))


def test_a_stream_may_come_as_sparse_batches():
    dense, own = NonlinearFactorAnalysis(**PLAIN), NonlinearFactorAnalysis(**PLAIN)
    for rows in slice(70), slice(70, 150), slice(150, 200):
        dense.partial_fit(ROWS[rows]), own.partial_fit(MATRIX[rows])
    assert_array_equal(own.components_, dense.components_)


def test_a_monitor_gives_the_dense_answers():
    dense, own = (Monitor(0.05, **PLAIN).fit(X) for X in (ROWS, MATRIX))
    assert own.offset_ == dense.offset_
    assert_array_equal(own.predict(MATRIX), dense.predict(ROWS))


def test_an_imputer_fills_stored_holes_and_leaves_absent_entries(small_ensemble):
    rows = np.column_stack([ROWS, np.where(np.arange(200) % 9, 5.0 * (ROWS[:, 0] > 0), np.nan)])
    matrix, options = sparse.csc_matrix(rows), dict(add_indicator=True, kinds={6: "category"}, random_state=0)
    dense, own = Imputer(**options).fit(rows), Imputer(**options).fit(matrix)
    assert_allclose(own.transform(matrix).toarray(), dense.transform(rows), atol=1e-5)
    assert_allclose(own.interval(matrix)[1].toarray(), dense.interval(rows)[1], atol=1e-5)
    assert_allclose(own.probabilities(matrix)[6], dense.probabilities(rows)[6], atol=1e-5)
    first, second = (table.toarray() for table in own.draw(matrix, 2))
    assert (first != second).any() and not np.isnan(first).any()
    assert_array_equal(np.where(np.isnan(rows), np.nan, first), rows)


def test_whole_numbers_repeated_entries_and_covariates():
    counts = np.random.default_rng(0).poisson(np.nan_to_num(ROWS) + 0.2)
    halves = sparse.coo_array(counts)
    places = tuple(np.tile(axis, 2) for axis in halves.coords)
    twice = sparse.coo_array((np.append(halves.data - 1, np.ones(halves.nnz, int)), places), counts.shape)
    dense, own = (NonlinearFactorAnalysis(**PLAIN, covariates=[0]).fit(X) for X in (counts, twice))
    assert_array_equal(own.transform(twice), dense.transform(counts))


def test_a_wild_cell_is_reported_once_by_its_row(model):
    rows = ROWS.copy()
    rows[190, 2] = 1e9
    with pytest.warns(UserWarning, match="row 190 of column 2") as caught:
        model.impute(sparse.csr_array(rows))
    assert len(caught) == 1


def test_what_cannot_work_is_refused(model):
    with pytest.raises(ValueError, match="row 150 of column 1"):
        model.transform(sparse.coo_array(([np.inf], ([150], [1])), (200, 6)))
    with pytest.raises(ValueError, match="expecting 6 features"):
        model.transform(MATRIX[:, :5])
    with pytest.raises(ValueError, match="missing_values cannot be 0"):
        Imputer(missing_values=0).fit(MATRIX)
    with pytest.raises(ValueError, match="not sparse"):
        Monitor(time=True).fit(MATRIX)
    with pytest.raises(ValueError, match="has no X"):
        model.transform(annotated(None))


def test_a_long_matrix_is_never_dense_as_a_whole(model, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_CELLS", 1 << 13)
    matrix = sparse.vstack([MATRIX, sparse.csr_array((200_000, 6))], format="csr")
    tracemalloc.start()
    filled = model.impute(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * np.prod(matrix.shape) and filled.nnz <= matrix.nnz


@pytest.mark.parametrize("matrix", [ROWS, sparse.csr_matrix(ROWS)], ids=["dense", "sparse"])
def test_anndata_names_the_columns_and_the_rows(model, matrix):
    cells = annotated(matrix)
    own = NonlinearFactorAnalysis(**PLAIN).set_output(transform="pandas").fit(cells)
    assert own.feature_names_in_.tolist() == cells.var_names.tolist()
    assert own.transform(cells).index.tolist() == cells.obs_names.tolist()
    assert_array_equal(own.transform(cells[5:9]), model.transform(ROWS[5:9]))
    assert own.contributions(cells).columns.tolist() == cells.var_names.tolist()
    assert type(own.impute(cells)) is type(matrix)
    with pytest.raises(ValueError, match="same order"):
        own.transform(cells[:, ::-1])


def test_a_masked_matrix_keeps_its_holes():
    anndata, rng = pytest.importorskip("anndata"), np.random.default_rng(0)
    cells = rng.normal(rng.normal(size=(80, 1)), 0.2, (80, 4))
    holes = rng.random(cells.shape) < 0.1
    masked = anndata.AnnData(np.ma.array(np.where(holes, 0.0, cells), mask=holes))
    found, plain = (
        NonlinearFactorAnalysis(1, random_state=0).fit(X).impute(X)
        for X in (masked, np.where(holes, np.nan, cells))
    )
    np.testing.assert_allclose(found, plain)
