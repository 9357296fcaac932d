"""Fits 25,000 rows that lie on two Dask workers. Needs the extra `nlfa[dask]`."""

import dask.array as da
import numpy as np
from distributed import Client

import nlfa

if __name__ == "__main__":
    rng, weights = da.random.default_rng(0), np.random.default_rng(0).normal(size=(2, 10))
    signal = da.tanh(rng.normal(size=(25_000, 2), chunks=(5000, 2)) @ weights)
    table = signal + rng.normal(0, 0.1, signal.shape, chunks=signal.chunks)

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        table = table.persist()
        model = nlfa.NonlinearFactorAnalysis(random_state=0).fit(table)
        print(model.n_components_, "factors, with spreads of", model.transform(table).std(0).compute())
