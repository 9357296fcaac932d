"""What each move of the structure search earns: the search is repeated with the move taken out."""

import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.stats import ortho_group, trim_mean
from threadpoolctl import threadpool_limits

from benchmarks import counting, harness, problems
from nlfa import NonlinearFactorAnalysis
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search import choices, driver, growing, moves, starts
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
# Tables on which no constant of the search was tuned.
UNSEEN = (
    "anomalies/ad_annthyroid.csv.gz",
    "anomalies/ad_cardio.csv.gz",
    "anomalies/ad_magic.csv.gz",
    "anomalies/ad_mammography.csv.gz",
    "anomalies/ad_pima.csv.gz",
    "anomalies/ad_vowels.csv.gz",
    "anomalies/ad_waveform.csv.gz",
    "anomalies/ad_wilt.csv.gz",
    "logs/office.csv.gz",
    "mixed/nmes.csv.gz",
    "research/boys.csv.gz",
    "tables/wine_white.csv",
)
UNSEEN_ROWS = 1300  # of which a quarter are held out
TRIMMED = 0.01  # of those, at each end, since a single wild row could outweigh all others
CLEAR = 0.005  # nats per cell; a smaller change counts as none


def _unchanged(run, *_):
    return run


def _no_starts(*_):
    return []


def _no_suspects(values, _):
    return np.zeros(values.shape, bool)


# For each move: the modules that hold its name, that name, and what stands in for it.
MOVES = {
    "more linear latents": ([moves], "with_more_latents", _unchanged),
    "more units and factors": ([moves], "with_more_room", _unchanged),
    "fewer factors": ([moves], "with_fewer_factors", _unchanged),
    "geodesic starts": ([starts], "geodesic_starts", _no_starts),
    "keeping factors that predict": ([moves, growing], "preferred", moves.cheapest),
}
# The plain model, in which every column is Gaussian, has no use for these.
CHOICES = {
    "later warps": ([choices], "with_warps", _unchanged),
    "straightening": ([choices], "without_slight_warps", _unchanged),
    "suspects": ([driver], "suspects", _no_suspects),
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


def _fit_and_score(rows, seed):
    """The default model, on three quarters of the rows. Its cost, and its loss on the others, per cell."""
    held_out, training, began = rows.iloc[: len(rows) // 4], rows.iloc[len(rows) // 4 :], time.process_time()
    model = NonlinearFactorAnalysis(random_state=seed, n_jobs=1).fit(training)
    seconds = time.process_time() - began
    return {
        "cost": model.cost_ / training.count(axis=1).mean(),
        "loss": -trim_mean(model.score_samples(held_out), TRIMMED) / held_out.count(axis=1).mean(),
        "factors": model.n_components_,
        "seconds": seconds,
    }


class Watched:
    """A move that notes its time, and whether it ever returned something other than its stand-in would."""

    def __init__(self, modules, attribute, stand_in):
        self.modules, self.attribute, self.stand_in = modules, attribute, stand_in
        self.function = getattr(modules[0], attribute)
        self.seconds, self.mattered = 0.0, False

    def __call__(self, *arguments):
        began = time.process_time()
        result = self.function(*arguments)
        self.seconds += time.process_time() - began
        self.mattered |= not np.array_equal(result, self.stand_in(*arguments))
        return result


def _patched(fit, replacements):
    with ExitStack() as stack:
        for move, function in replacements.items():
            for module in move.modules:
                stack.enter_context(mock.patch.object(module, move.attribute, function))
        return fit()


def _fits(fit, removals, **labels):
    """The whole search, and the search without each move. A move that changed nothing needs no new fit."""
    watched = {name: Watched(*removal) for name, removal in removals.items()}
    whole = _patched(fit, {move: move for move in watched.values()})
    results = {"nothing": whole}
    for name, move in watched.items():
        unused = whole | {"seconds": whole["seconds"] - move.seconds}
        results[name] = _patched(fit, {move: move.stand_in}) if move.mattered else unused
    fits = pd.DataFrame(results).T
    print(labels, fits.round(3), sep="\n", file=sys.stderr, flush=True)
    rises = (fits - fits.loc["nothing"]).add_suffix(" rise")
    return fits.join(rises).assign(**labels)


def _summary(fits):
    rises = fits.groupby("kind")["cost rise"].mean()
    worst = fits.iloc[fits["cost rise"].argmax()]
    right = fits["factors"] == fits["truth"]
    return {
        **{f"rise, {kind}": rises[kind] for kind in ("real", "oil", "counting", "helix")},
        "worse": (fits["cost rise"] > CLEAR).sum(),
        "better": (fits["cost rise"] < -CLEAR).sum(),
        "worst rise": f"{worst['cost rise']:.3f} ({worst['table']})",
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
                fit = partial(_fit, values, n_factors, seed)
                records.append(_fits(fit, MOVES, kind=kind, table=table, truth=truth, seed=seed))
    return {name: _summary(fits) for name, fits in pd.concat(records).groupby(level=0, sort=False)}


def _unseen_summary(fits):
    rises = fits.groupby("table")[["cost rise", "loss rise"]].mean()
    return {
        "cost rise": rises["cost rise"].mean(),
        "cost worse": (rises["cost rise"] > CLEAR).sum(),
        "cost better": (rises["cost rise"] < -CLEAR).sum(),
        "loss rise": rises["loss rise"].mean(),
        "loss worse": (rises["loss rise"] > CLEAR).sum(),
        "loss better": (rises["loss rise"] < -CLEAR).sum(),
        "factors": fits["factors"].mean(),
        "CPU (s)": fits["seconds"].sum(),
    }


def unseen(folder, seeds):
    """Without each move, the default model on tables that the search was not tuned on: the mean rise of the
    cost and of the held-out loss in nats per cell, and the tables that end worse or better."""
    records = []
    with threadpool_limits(1):
        for seed in seeds:
            for path in UNSEEN:
                frame = pd.read_csv(Path(folder, path)).drop(columns=["label", "time"], errors="ignore")
                rows = frame.drop_duplicates().sample(frac=1, random_state=seed).head(UNSEEN_ROWS)
                fit = partial(_fit_and_score, rows, seed)
                records.append(_fits(fit, MOVES | CHOICES, table=path, seed=seed))
    return {name: _unseen_summary(fits) for name, fits in pd.concat(records).groupby(level=0, sort=False)}


if __name__ == "__main__":
    harness.main(__doc__, (ablation, unseen), [102])
