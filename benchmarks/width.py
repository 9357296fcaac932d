"""Wide tables, perhaps beside another checkout: CPU seconds on one thread, and errors.

Run it with nothing else running:

python -m benchmarks.width [OTHER_CHECKOUT]
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import nlfa
from benchmarks import harness, problems

NEW_ROWS = 500
FAULT = 0.8  # of a column's standard deviation, which is eight of its noise


def _table(seed, rows, columns):
    """Six factors: the rows to fit, new rows, and those without their noise."""
    values, _, signal = problems.mixture(seed, rows + NEW_ROWS, 6, 25, columns, gaussian=True)
    return values[:rows], values[rows:], signal[rows:]


def _timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def _fit(seed, rows, columns, holes):
    """The error is the RMSE to the noise-free values of new rows."""
    values, new, signal = _table(seed, rows, columns)
    values = problems.hide(values, seed, holes)[0]
    model, seconds = _timed(nlfa.NonlinearFactorAnalysis(random_state=0).fit, values)
    return seconds, problems.rmse(signal, model.inverse_transform(model.transform(new))), model.n_components_


def _mixture(seed):
    values, _, signal = problems.mixture(seed)
    model, seconds = _timed(nlfa.NonlinearFactorAnalysis(random_state=0).fit, values)
    return (
        seconds,
        problems.rmse(signal, model.inverse_transform(model.transform(values))),
        model.n_components_,
    )


def _imputer(seed):
    values = _table(seed, 1000, 200)[0]
    holey = problems.hide(values, seed, 0.1)[0]
    filled, seconds = _timed(nlfa.Imputer(random_state=0).fit_transform, holey)
    return seconds, problems.rmse(values, filled, np.isnan(holey)), np.nan


def _monitor(seed):
    """The error is the share of rows with one faulty cell that raise no alarm."""
    values, new, _ = _table(seed, 1000, 200)
    monitor, seconds = _timed(nlfa.Monitor(random_state=0).fit, values)
    faulty = new + FAULT * np.eye(200)[np.arange(NEW_ROWS) % 200]
    return seconds, np.mean(monitor.predict(faulty) > 0), monitor.n_components_


JOBS = {
    "fit, 2,000 x 500, 10% holes": lambda seed: _fit(seed, 2000, 500, 0.1),
    "fit, 300 x 3,000": lambda seed: _fit(seed, 300, 3000, 0),
    "Imputer, 1,000 x 200, 10% holes": _imputer,
    "Monitor, 1,000 x 200": _monitor,
    "fit, 1,000 x 20": _mixture,
}


def measure(job, seed):
    """Runs in a process of its own, which imports one release."""
    warnings.simplefilter("ignore")
    nlfa.NonlinearFactorAnalysis(2).fit_transform(problems.hide(_table(0, 60, 41)[0], 0, 0.1)[0])  # compiles
    with threadpool_limits(1):
        print(json.dumps(list(map(float, JOBS[job](seed)))))


def _measured(checkout, job, seed):
    code = f"from benchmarks.width import measure; measure({job!r}, {seed})"
    environment = os.environ | {"PYTHONPATH": str(Path(checkout, "src"))}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", help="a checkout to compare with")
    parser.add_argument("--seed", type=int, default=101)
    arguments, rows = parser.parse_args(), {}
    for job in JOBS:
        rows[job] = dict(
            zip(("seconds", "error", "factors"), _measured(".", job, arguments.seed), strict=True)
        )
        if arguments.other:
            seconds, error, _ = _measured(arguments.other, job, arguments.seed)
            rows[job] |= {"times quicker": seconds / rows[job]["seconds"], "other's error": error}
    harness.show(__doc__.splitlines()[0], rows)
