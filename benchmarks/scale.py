"""Long tables, wide tables, streams and clusters, on one thread. Run it with nothing else running."""

import multiprocessing
import re
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster
from sklearn.decomposition import FactorAnalysis

from benchmarks import harness, problems
from benchmarks.harness import timed
from nlfa import NonlinearFactorAnalysis

NEW_ROWS = 5000


class Problem:
    """Six factors, with further rows on which to measure the RMSE to the noise-free data."""

    def __init__(self, seed, rows, columns=50):
        values, _, signal = problems.mixture(seed, rows + NEW_ROWS, 6, 25, columns, gaussian=True)
        self.complete, self.new, self.signal = values[:rows], values[rows:], signal[rows:].copy()
        self.holey = problems.hide(self.complete, seed, 0.1)[0]
        NonlinearFactorAnalysis().fit_transform(problems.helix(0, 100))  # loads the kernels

    def judged(self, model, seconds):
        error = problems.rmse(self.signal, model.inverse_transform(model.transform(self.new)))
        return {"factors": model.n_components_, "seconds": seconds, "RMSE": error}

    def fitted(self, rows):
        return self.judged(*timed(NonlinearFactorAnalysis(random_state=0).fit, rows))


def _million(seed):
    problem = Problem(seed, 1_000_000)
    results = {f"{rows:,} rows": problem.fitted(problem.holey[:rows]) for rows in (10_000, 1_000_000)}
    results["1,000,000 rows"]["GiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    linear, seconds = timed(FactorAnalysis(6).fit, problem.complete)
    error = problems.rmse(problem.signal, linear.transform(problem.new) @ linear.components_ + linear.mean_)
    return results | {"FactorAnalysis, 1,000,000 complete rows": {"seconds": seconds, "RMSE": error}}


def million(_, seeds):
    """50 columns with 10% holes. The memory is the peak of a whole process that also makes the table."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_million, seeds[0]).result()


def _own_memory(command):
    """The peak GiB of a process, without the pages of files, which the system can drop. Linux only."""
    peak, process = 0, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.05)
    assert process.returncode == 0
    return peak / 2**20


def parquet(_, seeds):
    """`nlfa fit` on Parquet files of 50 columns, on all cores, with the factors and the report written."""
    block = pa.Table.from_pandas(pd.DataFrame(Problem(seeds[0], 250_000).holey).add_prefix("x"))
    results = {}
    for copies in (4, 16):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.parquet")
            pq.write_table(pa.concat_tables([block] * copies), path)
            peak, seconds = timed(_own_memory, [sys.executable, "-m", "nlfa", "fit", path, "--out", folder])
            size = path.stat().st_size / 2**30
        results[f"{copies * len(block):,} rows"] = {"file GiB": size, "own GiB": peak, "seconds": seconds}
    return results


def _megabytes(rows):
    tracemalloc.start()
    NonlinearFactorAnalysis(random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def columns(folder, seeds):
    """2,000 rows of more and more columns, with the peak memory that the fit allocates."""
    results = {}
    for count in (50, 500):
        problem = Problem(seeds[0], 2000, count)
        for name, rows in (("complete", problem.complete), ("10% holes", problem.holey)):
            results[f"{count} columns, {name}"] = problem.fitted(rows) | {"MiB": _megabytes(rows)}
    faces = problems.table(folder, "frey_faces")[0].to_numpy(float)
    model, seconds = timed(NonlinearFactorAnalysis(random_state=0).fit, faces)
    found = {"factors": model.n_components_, "seconds": seconds, "MiB": _megabytes(faces)}
    return results | {"frey_faces, 1,965 x 560": found}


def _streamed(rows):
    model = NonlinearFactorAnalysis(random_state=0)
    for batch in np.split(rows, len(rows) // 500):
        model.partial_fit(batch)
    return model


def stream(_, seeds):
    """40,000 x 50 with 10% holes: in memory, by partial_fit in batches of 500, and on two Dask workers."""
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    results = {}
    for seed in seeds:
        problem = Problem(seed, 40_000)
        found = {
            "fit": problem.fitted(problem.holey),
            "partial_fit": problem.judged(*timed(_streamed, problem.holey)),
        }
        with LocalCluster(**options) as cluster, Client(cluster):
            found["Dask"] = problem.fitted(da.from_array(problem.holey, chunks=(5000, -1)))
        for name, row in found.items():
            results[f"seed {seed}, {name}"] = row | {"over fit": row["RMSE"] / found["fit"]["RMSE"]}
    return results


if __name__ == "__main__":
    harness.main(__doc__, (million, parquet, columns, stream), [0, 101, 102])
