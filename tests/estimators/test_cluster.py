"""Dask collections, on a real cluster of two processes on loopback."""

import os
import signal
from multiprocessing import forkserver

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from distributed.diagnostics.plugin import SchedulerPlugin

from benchmarks.problems import hide, mixture, rmse
from nlfa import Imputer, Monitor, NonlinearFactorAnalysis
from nlfa.imputation import fitting, streaming
from nlfa.monitoring import calibration

VALUES, _, SIGNAL = mixture(4, 12_000, 2, 8, 10, gaussian=True)
ROWS, NEW = hide(VALUES[:10_000], 0, 0.1)[0], slice(10_000, None)
QUICK = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
}


def error(model):
    return rmse(SIGNAL[NEW], model.inverse_transform(model.transform(VALUES[NEW])))


def fit(X):
    return NonlinearFactorAnalysis(random_state=0).fit(X)


@pytest.fixture(scope="module")
def client():
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    forkserver.set_forkserver_preload(["distributed", "dask.array", "dask.dataframe", Imputer.__module__])
    forkserver.ensure_running()  # imports once, for all the workers that there will be
    with dask.config.set(QUICK), LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def model(client):
    return fit(da.from_array(ROWS, chunks=(1250, 4)))


def test_the_fit_matches_one_in_memory(model):
    local = fit(ROWS)
    assert model.n_components_ == 2 and error(model) == pytest.approx(error(local), rel=0.02)
    np.testing.assert_allclose(model.history_["cost"][:-1], local.history_["cost"][:-1], rtol=0, atol=2e-4)


def test_the_workers_teach_an_imputer_and_a_monitor_as_memory_does(client, monkeypatch, small_ensemble):
    monkeypatch.setattr(fitting, "MOST_ROWS", 200)
    monkeypatch.setattr(streaming, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(calibration, "FITTED_ROWS", 200)
    tables = ROWS[:3000], da.from_array(ROWS[:3000], chunks=(1500, 10))
    local, shared = (Imputer(kinds="gaussian", random_state=0).fit(X) for X in tables)
    assert shared.error_.mean() == pytest.approx(local.error_.mean(), rel=0.03)
    local, shared = (Monitor(kinds="gaussian", random_state=0).fit(X) for X in tables)
    assert np.corrcoef(local.score_samples(VALUES[NEW]), shared.score_samples(VALUES[NEW]))[0, 1] > 0.98


def test_answers_for_an_array_are_lazy_and_equal_those_in_memory(model):
    rows = ROWS[:700]
    lazy = da.from_array(rows, chunks=(300, 10))
    for ask in (
        lambda X: [model.transform(X), model.score_samples(X)],
        lambda X: model.impute(X, return_std=True),
        lambda X: model.posterior(X, covariance=True),
    ):
        for found, expected in zip(ask(lazy), ask(rows), strict=True):
            assert isinstance(found, da.Array) and found.shape == expected.shape
            np.testing.assert_allclose(found.compute(), expected, atol=1e-9)
    assert model.score(lazy) == pytest.approx(model.score(rows))


def test_a_data_frame_keeps_its_names_and_index(client):
    frame = pd.DataFrame(ROWS[:600], pd.RangeIndex(100, 700, name="row")).add_prefix("x")
    lazy, kept = dd.from_pandas(frame, npartitions=4), frame[frame["x0"].isna() | (frame.index >= 250)]
    lazy = lazy[lazy["x0"].isna() | (lazy.index >= 250)]
    model = fit(lazy)
    assert model.feature_names_in_.tolist() == list(frame)
    pd.testing.assert_frame_equal(model.impute(lazy).compute(), model.impute(kept))
    factors = pd.DataFrame(model.transform(kept), kept.index, model.get_feature_names_out())
    pd.testing.assert_frame_equal(model.transform(lazy).compute(), factors)
    pd.testing.assert_series_equal(
        model.score_samples(lazy).compute(), pd.Series(model.score_samples(kept), kept.index)
    )
    np.testing.assert_allclose(model.posterior(lazy, True).cov.compute(), model.posterior(kept, True).cov)
    with pytest.raises(ValueError, match="x9"):
        model.transform(lazy.drop(columns="x9"))


def test_empty_partitions_and_no_cluster_at_all():
    lazy = da.from_array(ROWS[:300], chunks=((0, 200, 0, 100), 10))
    with dask.config.set(scheduler="threads"):
        np.testing.assert_array_equal(
            fit(lazy).transform(lazy).compute(), fit(ROWS[:300]).transform(ROWS[:300])
        )


def test_a_bad_cell_is_named_with_its_partition(client):
    rows = ROWS[:100].copy()
    rows[60, 3] = np.inf
    with pytest.raises(ValueError, match=r"partition 1.*row 10 of column 3"):
        fit(da.from_array(rows, chunks=(50, 10)))


class Killer(SchedulerPlugin):
    """Kills a worker as it finishes a task, some way into a fit."""

    name = "killer"

    def __init__(self, processes, after):
        self.processes, self.left = processes, after

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        self.left -= finish == "memory"
        if finish == "memory" and self.left == 0:
            os.kill(self.processes[worker], signal.SIGKILL)


def test_a_worker_killed_in_mid_fit_changes_nothing(client, model):
    before = client.run(os.getpid)
    client.register_plugin(Killer(before, 60))
    try:
        again = fit(da.from_array(ROWS, chunks=(1250, 4)))
    finally:
        client.unregister_scheduler_plugin("killer")
    assert set(before.values()) - set(client.run(os.getpid).values())
    np.testing.assert_array_equal(again.transform(VALUES[NEW]), model.transform(VALUES[NEW]))
