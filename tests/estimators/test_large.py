"""Tables that are streamed: `partial_fit`, memory-mapped arrays and Parquet files, and threads."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from commands import succeeds
from threadpoolctl import threadpool_info, threadpool_limits

import nlfa
from benchmarks.problems import hide, mixture, rmse
from nlfa import NonlinearFactorAnalysis

VALUES, _, SIGNAL = mixture(3, 62_000, 2, 8, 10, gaussian=True)
ROWS, NEW = hide(VALUES[:60_000], 0, 0.1)[0], slice(60_000, None)
LONG = ROWS[:15_000]  # thrice the sample, which is small here: see `SMALL_SAMPLES` in conftest.py


def error(model):
    return rmse(SIGNAL[NEW], model.inverse_transform(model.transform(VALUES[NEW])))


def streamed(model, rows, size=500):
    for first in range(0, len(rows), size):
        model.partial_fit(rows[first : first + size])
    return model


@pytest.fixture(scope="module")
def batch():
    return NonlinearFactorAnalysis(random_state=0).fit(LONG)


@pytest.fixture(scope="module")
def begun():
    return pickle.dumps(streamed(NonlinearFactorAnalysis(random_state=0), ROWS[:2000]))


def test_a_long_table_is_fitted_better_than_its_start(batch):
    assert batch.n_components_ == 2 and batch.converged_
    assert error(batch) < error(NonlinearFactorAnalysis(random_state=0).fit(ROWS[:1000]))
    assert batch.cost_ == pytest.approx(-batch.score(LONG), abs=0.1)


def test_a_mapped_array_on_two_threads_gives_the_same_model(batch, tmp_path):
    np.save(tmp_path / "rows.npy", LONG)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = NonlinearFactorAnalysis(random_state=0, n_jobs=2).fit(mapped)
    np.testing.assert_array_equal(model.transform(mapped[:5000]), batch.transform(ROWS[:5000]))


def test_what_a_sample_would_miss_is_still_found():
    rows = np.column_stack([LONG[:, :4], np.zeros(len(LONG))])
    rows[11_678, 1], rows[12_345, 4] = 1e12, 1
    with pytest.warns(UserWarning, match="row 11678 of column 1"):
        model = NonlinearFactorAnalysis(1, tol=1, random_state=0).fit(rows)
    assert model.wild_cells_.tolist() == [[11_678, 1]] and model.scale_[1] < 2 and model.scale_[4] > 0


def test_a_stream_ends_near_the_batch_fit_and_does_not_grow(batch, begun, tmp_path):
    model = streamed(pickle.loads(begun), LONG[2000:])
    assert model.n_components_ == 2 and error(model) < 1.05 * error(batch)
    model.save(tmp_path / "late")
    pickle.loads(begun).save(tmp_path / "early")
    assert (tmp_path / "late").stat().st_size < 1.01 * (tmp_path / "early").stat().st_size


def test_a_stream_follows_noise_that_changes(begun):
    noisier = SIGNAL[:30_000] + np.random.default_rng(0).normal(scale=0.3, size=(30_000, 10))
    np.testing.assert_allclose(streamed(pickle.loads(begun), noisier, 1000).noise_std_, 0.3, rtol=0.1)


def test_a_stream_carries_on_from_a_saved_model(begun, tmp_path):
    pickle.loads(begun).save(tmp_path / "model.nlfa")
    straight, resumed = (
        streamed(m, ROWS[5000:6000]) for m in (pickle.loads(begun), nlfa.load(tmp_path / "model.nlfa"))
    )
    np.testing.assert_array_equal(resumed.transform(VALUES[NEW]), straight.transform(VALUES[NEW]))
    assert not np.array_equal(resumed.noise_std_, pickle.loads(begun).noise_std_)


def test_single_blank_and_refused_rows_do_a_stream_no_harm(begun):
    model = streamed(pickle.loads(begun), np.vstack([ROWS[5000:5030], np.full((1, 10), np.nan)]), 1)
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(np.full((1, 10), np.inf))
    assert error(model) < 1.01 * error(pickle.loads(begun))


def test_inference_needs_no_memory_for_each_row_beyond_its_answer(batch):
    def peak(count):
        tracemalloc.start()
        batch.score_samples(ROWS[:count])
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    # The search for infinite and wild cells works on blocks of up to a million cells.
    assert peak(60_000)[0] - peak(10_000)[0] < 3 * ROWS[:50_000].nbytes


def test_the_command_line_fits_parquet_in_pieces(batch, tmp_path, no_report):
    frame = pd.DataFrame(LONG).add_prefix("x").assign(name=[f"row {i}" for i in range(len(LONG))])
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=1750)
    succeeds("fit", tmp_path / "rows.parquet", "--out", tmp_path / "out")
    factors = pd.read_csv(tmp_path / "out" / "factors.csv")
    assert factors["name"].tolist() == frame["name"].tolist()
    np.testing.assert_allclose(
        factors[["factor_1", "factor_2"]][-99:], batch.transform(LONG[-99:]), atol=1e-4
    )


def test_thread_settings_are_left_as_they_were():
    with threadpool_limits(2):
        before = threadpool_info()
        NonlinearFactorAnalysis(1, n_jobs=2, random_state=0).fit(ROWS[:100])
        assert threadpool_info() == before
