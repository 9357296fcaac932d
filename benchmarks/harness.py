"""What the benchmarks share: their command line, their timing and how they print."""

import argparse
import time
import warnings

import pandas as pd
from threadpoolctl import threadpool_limits


def timed(function, *arguments):
    """The function's result and its wall-clock seconds, with BLAS on one thread."""
    with threadpool_limits(1):
        start = time.perf_counter()
        result = function(*arguments)
        return result, time.perf_counter() - start


def show(title, rows):
    table = pd.DataFrame(list(rows.values()), list(rows))
    text = table.to_string(float_format="{:.4g}".format, na_rep="")
    print(" ".join(title.split()), text, "", sep="\n", flush=True)


def parser(description, seeds):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", help="the folder that holds tables/, mixed/, tep/ and as-found/")
    result.add_argument("--seeds", type=int, nargs="+", default=seeds)
    return result


def main(description, parts, seeds):
    """A part takes the data folder and the seeds, and returns a dict of rows. Its docstring is its title."""
    parts = {part.__name__: part for part in parts}
    options = parser(description, seeds)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    arguments = options.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.only:
        show(parts[name].__doc__, parts[name](arguments.data, arguments.seeds))
