"""Filling holes with `nlfa.Imputer`, beside scikit-learn's imputers."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import harness, imputation_peers, problems
from benchmarks.imputation_peers import PEERS
from nlfa import Imputer, load

COMPLETE = (
    "office", "concrete", "vehicle", "gas_turbine", "wine_red", "breast_cancer", "power_plant", "oil_train",
)  # fmt: skip


def ours(truth, holey, scored, seed):
    imputer = Imputer(random_state=seed)
    result = imputation_peers.measure(imputer, truth, holey, scored)
    low, high = imputer.interval(holey)
    covered = (low <= truth) & (truth <= high)
    return result | {"covered": 100 * covered[scored].mean(), "width": (high - low)[scored].mean()}


def compared(folder, cases, cache):
    """A row for each table, with the means over its masks, and a last row that sums them up."""
    rows = {}
    for case in cases:
        peers, own = imputation_peers.results(folder, case, cache), ours(*case.load(folder), case.mask)
        rows[case] = {
            **{name: peers[name]["rmse"] for name in PEERS},
            "nlfa": own["rmse"],
            "over best": own["rmse"] / min(peer["rmse"] for peer in peers.values()),
            "covered %": own["covered"],
            "width": own["width"],
            "seconds": own["seconds"],
            "forest's time over ours": peers["forest"]["seconds"] / own["seconds"],
        }
    names = [case.table if case.holes == "fifth" else f"{case.table}, {case.holes}" for case in rows]
    table = pd.DataFrame(list(rows.values())).groupby(np.array(names), sort=False).mean()
    ratios = ["over best", "forest's time over ours"]
    return table.to_dict("index") | {
        "geometric mean": table[ratios].apply(stats.gmean).to_dict(),
        "median": table[["covered %", "width"]].median().to_dict(),
    }


def spectra(folder, seeds):
    """tecator, which is almost noise-free: RMSE."""
    truth = problems.distinct_rows(problems.table(folder, "tecator")[0])
    results = {}
    for seed in seeds:
        problem = truth, *problems.hide(truth, seed)
        ridge = imputation_peers.measure(PEERS["ridge"](), *problem)["rmse"]
        results[f"mask {seed}"] = ours(*problem, seed) | {"ridge": ridge}
    return results


def second_opinions(folder, seeds):
    """The RMSE over that of the whole imputer, when the members get the weight of a second opinion."""
    results = {}
    for name in imputation_peers.MAIN:
        truth, holey, scored = imputation_peers.Case(name, seeds[0]).load(folder)
        imputer = Imputer(random_state=seeds[0]).fit(holey)
        blend, whole = (
            imputer._stream_.imputer.model.blend,
            problems.rmse(truth, imputer.transform(holey), scored),
        )
        fitted, row = blend.copy(), results.setdefault(name, {})
        for label, parts in {"no regression": [1], "no neighbours": [2], "neither": [1, 2]}.items():
            blend[:] = fitted
            blend[0], blend[parts] = fitted[0] + fitted[parts].sum(0), 0
            row[label] = problems.rmse(truth, imputer.transform(holey), scored) / whole
    return results | {"geometric mean": pd.DataFrame(results).T.apply(stats.gmean).to_dict()}


def _reloaded(imputer):
    with tempfile.TemporaryDirectory() as folder:
        imputer.save(Path(folder, "imputer.nlfa"))
        return load(Path(folder, "imputer.nlfa"))


def _judged(imputer, truth, hidden):
    """The RMSE in standard deviations, and the percent within the 90% intervals."""
    holey = np.where(hidden, np.nan, truth)
    (low, high), scale = imputer.interval(holey), truth.std(0)
    inside = (low <= truth) & (truth <= high)
    return problems.rmse(truth / scale, imputer.transform(holey) / scale, hidden), 100 * inside[hidden].mean()


def new_holes(folder, seeds):
    """Complete training rows, and new rows with holes: the imputer in memory, and one loaded from a file."""
    results = {}
    for name in COMPLETE:
        frame = problems.table(folder, name)[0].select_dtypes("number").dropna().drop_duplicates()
        rows = frame.sample(min(len(frame), 2000), random_state=0).to_numpy(float)
        train, new = np.split(rows, [len(rows) * 3 // 4])
        ranks = np.abs(np.tril(stats.spearmanr(train).statistic, -1))
        columns = np.broadcast_to(np.arange(rows.shape[1]), new.shape)
        holes = {
            "the closest pair": np.isin(columns, np.unravel_index(ranks.argmax(), ranks.shape)),
            "all but the first": columns > 0,
            "a fifth": problems.hide(new, seeds[0])[1],
        }
        imputer = Imputer(random_state=seeds[0]).fit(train)
        loaded = _reloaded(imputer)
        for kind, hidden in holes.items():
            own, other = (_judged(each, new, hidden) for each in (imputer, loaded))
            results[f"{name}, {kind}"] = dict(zip(("RMSE", "covered %"), own, strict=True)) | {
                "loaded: RMSE over that": other[0] / own[0],
                "loaded: covered %": other[1],
            }
    return results


def penguins(folder, seeds):
    """Penguins with 15% of cells hidden: percent of levels filled rightly, as a mean over ten masks."""
    frame, right = pd.read_csv(Path(folder, "as-found", "penguins.csv")), []
    for seed in range(seeds[0], seeds[0] + 10):
        hidden = (np.random.default_rng(seed).random(frame.shape) < 0.15) & frame.notna()
        filled = Imputer(random_state=seed).fit_transform(frame.mask(hidden))
        right.append((filled == frame)[hidden].astype(float).mean()[["species", "island", "sex"]])
    right = 100 * pd.DataFrame(right)
    return {"mean": right.mean().to_dict(), "worst mask": right.min().to_dict()}


def main():
    extras = {part.__name__: part for part in (new_holes, second_opinions, spectra, penguins)}
    options, parts = imputation_peers.parser(__doc__), [*imputation_peers.suites([0]), *extras]
    options.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = options.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    Imputer().fit_transform(problems.hide(problems.helix(0, 100), 0)[0])  # loads the kernels
    for name in arguments.only:
        if name in extras:
            harness.show(extras[name].__doc__, extras[name](arguments.data, arguments.seeds))
        else:
            rows = compared(arguments.data, imputation_peers.suites(arguments.seeds)[name], arguments.cache)
            harness.show(f"{name}: RMSE on hidden standardised cells, and 90% intervals.", rows)


if __name__ == "__main__":
    main()
