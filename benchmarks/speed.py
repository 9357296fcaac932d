"""Speed on ordinary tables, on one thread unless stated. Run it with nothing else running."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import FactorAnalysis, KernelPCA

from benchmarks import harness, problems
from benchmarks.harness import timed
from nlfa import NonlinearFactorAnalysis
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search.driver import Options, search
from nlfa.model.engine import Engine
from tests.support import oracle


def quickest(function, repeats):
    return min(timed(function)[1] for _ in range(repeats))


def _products(net, holes):
    """The operations in one row's matrix products, forward and backward. The asinh is extra."""
    H, L, D = 1 + net.H, 1 + net.Q, net.D
    return 3 * H * H * L + 9 * H * L * L + 2 * H * H + 4 * H * D + holes * 2 * H * H * D


def sweep(_, seeds):
    """One sweep over the 1,000 x 20 mixture, beside the NumPy oracle and the rate of dgemm."""
    square, results = np.ones((1000, 1000)), {}
    dgemm = 2e9 / quickest(lambda: square @ square, 10)
    for share in (0.0, 0.2):
        values = problems.hide(problems.standardised(problems.mixture(seeds[0])[0]), 0, share)[0]
        engine = Engine()
        found = search(FitSettings(engine, 1e-4, 2000), values, Options(), np.random.default_rng(0)).best
        net, data, latents = found.net, found.data, found.point.latents
        rows = oracle.Model.of(net), values, latents.means, latents.spreads @ latents.spreads.mT

        def passes(arguments=(net, data, latents), engine=engine):
            engine.forward(*arguments), engine.backward(*arguments, 0.5, 0.5, 0.0)

        kernels = quickest(passes, 50)
        rate = data.n * _products(net, data.holes) / kernels
        results[f"{share:.0%} holes"] = {
            "sweep (ms)": 1000 * quickest(Optimiser(found.context, data, found.point).sweep, 50),
            "kernels (ms)": 1000 * kernels,
            "oracle over kernels": quickest(lambda rows=rows: oracle.row_passes(*rows), 3) / kernels,
            "GFLOP/s": rate / 1e9,
            "share of dgemm": rate / dgemm,
        }
    return results


def fit(_, seeds):
    """Fitting the mixture, and the RMSE to its noise-free data. The peers are told the number of factors."""
    methods = {
        "nlfa": lambda: NonlinearFactorAnalysis(random_state=0),
        "FactorAnalysis": lambda: FactorAnalysis(8),
        "KernelPCA": lambda: KernelPCA(8, kernel="rbf", gamma=0.01, alpha=1e-4, fit_inverse_transform=True),
    }
    methods["nlfa"]().fit_transform(problems.helix(0, 100))  # loads the kernels
    results = {}
    for name, method in methods.items():
        trials = []
        for values, _, signal in map(problems.mixture, seeds):
            model, seconds = timed(method().fit, values)
            factors, inferring = timed(model.transform, values)
            linear = isinstance(model, FactorAnalysis)
            rows = factors @ model.components_ + model.mean_ if linear else model.inverse_transform(factors)
            trials.append(
                {"fit (s)": seconds, "transform (s)": inferring, "RMSE": problems.rmse(signal, rows)}
            )
        results[name] = pd.DataFrame(trials).mean().to_dict()
    return results


def _products_on(threads):
    square = np.ones((600, 600))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda _: (square @ square).sum(), range(200)))


def threads(_, seeds):
    """20,000 rows on one thread and on two, in seconds: the quickest of five each. dgemm shows what the
    machine's second core is worth."""
    tables = {
        "20 columns": problems.mixture(seeds[0], 20_000)[0],
        "50 columns, holes": problems.hide(
            problems.mixture(seeds[0], 20_000, 6, 25, 50, gaussian=True)[0], 0, 0.1
        )[0],
    }
    jobs = {"dgemm": _products_on}
    for name, values in tables.items():
        model = NonlinearFactorAnalysis(random_state=0).fit(values)
        jobs[f"fit, {name}"] = lambda n, m=model, x=values: m.set_params(n_jobs=n).fit(x)
        jobs[f"transform, {name}"] = lambda n, m=model, x=values: m.set_params(n_jobs=n).transform(x)
    results = {}
    for name, job in jobs.items():
        one, two = np.min([[timed(job, count)[1] for count in (1, 2)] for _ in range(5)], axis=0)
        results[name] = {"one": one, "two": two, "ratio": one / two}
    return results


def startup(_, seeds):
    """Whole processes, in seconds: the median of five, but for the first run, which compiles."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        pd.DataFrame(problems.mixture(seeds[0], 1000, 3, 15, 12)[0]).add_prefix("x").to_csv(
            table, index=False
        )
        commands = {
            "import sklearn.decomposition, pandas": ["-c", "import sklearn.decomposition, pandas"],
            "nlfa --help": ["-m", "nlfa", "--help"],
            "nlfa fit, 1,000 x 12": ["-m", "nlfa", "fit", table, "--out", Path(folder, "out")],
        }

        def seconds(arguments):
            start, env = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=env)
            return time.perf_counter() - start

        first = seconds(commands["nlfa fit, 1,000 x 12"])
        times = np.median([[seconds(command) for command in commands.values()] for _ in range(5)], axis=0)
    found = dict(zip(commands, times, strict=True)) | {"nlfa fit, first run": first}
    return {name: {"seconds": value, "over the import": value / times[0]} for name, value in found.items()}


if __name__ == "__main__":
    harness.main(__doc__, (sweep, fit, threads, startup), [101, 102, 103])
