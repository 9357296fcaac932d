"""What each move of the structure search earns: the search is repeated with the move taken out."""

import sys
import time
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pandas as pd
from scipy.stats import ortho_group
from threadpoolctl import threadpool_limits

from benchmarks import counting, harness, problems
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search import moves, starts
from nlfa.learning.search.driver import Options, search
from nlfa.model.engine import Engine

REAL = (
    "concrete",
    "wine_red",
    "pendigits",
    "vehicle",
    "bfi",
    "breast_cancer",
    "satellite",
    "sonar",
    "tecator",
)
REAL_ROWS = 600
CLEAR = 0.005  # nats per cell; a smaller change counts as none


def _unchanged(run, *_):
    return run


def _no_starts(*_):
    return []


# For each move: its module, its function, and what stands in for that.
MOVES = {
    "more linear latents": (moves, "with_more_latents", _unchanged),
    "more units and factors": (moves, "with_more_room", _unchanged),
    "fewer factors": (moves, "with_fewer_factors", _unchanged),
    "far fewer factors": (moves, "with_far_fewer_factors", _unchanged),
    "geodesic starts": (starts, "geodesic_starts", _no_starts),
}


def _unevenly_noisy(seed):
    """Three linear factors. Principal components mistake the noisiest columns for more."""
    draw = np.random.default_rng(seed).normal
    return draw(size=(1000, 3)) @ draw(size=(3, 10)) + draw(size=(1000, 10)) * np.linspace(0.3, 1, 10)


def tables(folder, seed):
    """Yields (kind, name, table, the number of factors to ask for, the true number)."""
    for name in REAL:
        yield "real", name, problems.distinct_rows(problems.table(folder, name)[0], REAL_ROWS), None, None
    yield "oil", "oil flow", problems.table(folder, "oil_train")[0].to_numpy(), 2, None
    yield "counting", "8 sources", problems.mixture(seed)[0], None, 8
    yield "counting", "linear, uneven noise", _unevenly_noisy(seed), None, 3
    for name, values, truth in counting.tables(seed):
        yield "counting", name, values, None, truth
    yield "helix", "helix", problems.helix(seed), None, 1
    yield "helix", "rotated helix", problems.helix(seed) @ ortho_group.rvs(3, random_state=seed), None, 1


def _fit(values, n_factors, seed):
    values, began = problems.standardised(values), time.process_time()
    best = search(
        FitSettings(Engine(), 1e-4, 2000), values, Options(n_factors), np.random.default_rng(seed)
    ).best
    cost = best.cost / best.data.row_counts.mean()
    return {"cost": cost, "factors": best.net.n_factors, "seconds": time.process_time() - began}


class Watched:
    """A move that notes its time, and whether it ever returned something other than its stand-in would."""

    def __init__(self, name):
        self.module, self.attribute, self.stand_in = MOVES[name]
        self.seconds, self.mattered = 0.0, False

    def patched(self, removed):
        function = getattr(self.module, self.attribute)

        def call(*arguments):
            if removed:
                return self.stand_in(*arguments)
            began = time.process_time()
            result = function(*arguments)
            self.seconds += time.process_time() - began
            self.mattered |= result != self.stand_in(*arguments)
            return result

        return mock.patch.object(self.module, self.attribute, call)


def _fits(values, n_factors, seed):
    """The whole search, and the search without each move. A move that changed nothing needs no new fit."""
    watched = {name: Watched(name) for name in MOVES}
    with ExitStack() as stack:
        for move in watched.values():
            stack.enter_context(move.patched(removed=False))
        whole = _fit(values, n_factors, seed)
    results = {"nothing": whole}
    for name, move in watched.items():
        with move.patched(removed=True):
            unused = whole | {"seconds": whole["seconds"] - move.seconds}
            results[name] = _fit(values, n_factors, seed) if move.mattered else unused
    return results


def _summary(fits):
    rises = fits.groupby("kind")["rise"].mean()
    worst = fits.loc[fits["rise"].idxmax()]
    right = fits["factors"] == fits["truth"]
    return {
        **{f"rise, {kind}": rises[kind] for kind in ("real", "oil", "counting", "helix")},
        "worse": (fits["rise"] > CLEAR).sum(),
        "better": (fits["rise"] < -CLEAR).sum(),
        "worst rise": f"{worst['rise']:.3f} ({worst['table']})",
        "right counts": f"{right.sum()} of {fits['truth'].count()}",
        "CPU (s)": fits["seconds"].sum(),
    }


def ablation(folder, seeds):
    """Without each move: the cost's mean rise in nats per cell, and the fits that end worse or better."""
    records = []
    with threadpool_limits(1):
        _fit(problems.helix(0, 100), None, 0)  # loads the kernels
        for seed in seeds:
            for kind, table, values, n_factors, truth in tables(folder, seed):
                fits = _fits(values, n_factors, seed)
                for removed, fit in fits.items():
                    rise = fit["cost"] - fits["nothing"]["cost"]
                    records.append(
                        fit | {"without": removed, "kind": kind, "table": table, "truth": truth, "rise": rise}
                    )
                print(seed, table, pd.DataFrame(fits).T.round(3), sep="\n", file=sys.stderr, flush=True)
    return {name: _summary(fits) for name, fits in pd.DataFrame(records).groupby("without", sort=False)}


if __name__ == "__main__":
    harness.main(__doc__, (ablation,), [102])
