"""The tables with holes that imputers are compared on, and the peers' results on them.

Run as a module, it fills the cache of the peers' results that `benchmarks.imputation` reads.
"""

import json
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import datasets
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from threadpoolctl import threadpool_limits

from benchmarks import harness, problems

PEERS = {
    "mean": SimpleImputer,
    "kNN": KNNImputer,
    "ridge": IterativeImputer,
    "forest": lambda: IterativeImputer(ExtraTreesRegressor(100, random_state=0), max_iter=5),
}
MAIN = (
    "oil_train", "banknote", "breast_cancer", "concrete", "gas_turbine", "ionosphere", "pendigits",
    "power_plant", "satellite", "sonar", "vehicle", "wine_red", "yeast", "air_quality", "bfi",
)  # fmt: skip
OTHERS = ("iris", "wine", "wine:50", "diabetes", "breast_cancer:80", "penguins", "wine_white", "digits:800",
          "frey_faces:500")  # fmt: skip
SMALL = ("banknote", "concrete", "oil_train", "wine", "penguins")
SHIPPED = {name: getattr(datasets, f"load_{name}") for name in ("iris", "wine", "diabetes", "digits")}


class Case(NamedTuple):
    """`table` may end in `:ROWS`. `holes` is "fifth", "half" or "dependent"."""

    table: str
    mask: int
    holes: str = "fifth"

    def load(self, folder):
        """The standardised truth, the same with holes, and the cells to score."""
        name, _, rows = self.table.partition(":")
        frame = pd.DataFrame(SHIPPED[name]().data) if name in SHIPPED else problems.table(folder, name)[0]
        if name == "frey_faces":  # every fourth pixel each way; the forest would take days on all 560
            frame = frame.iloc[:, np.arange(560).reshape(28, 20)[1::4, 1::4].ravel()]
        truth = problems.distinct_rows(frame, int(rows or 2000))
        share = {"fifth": 0.2, "half": 0.5, "dependent": dependent_share(truth)}[self.holes]
        return truth, *problems.hide(truth, self.mask, share)


def dependent_share(truth):
    """The first column has no holes. The higher it is, the more the others have: from none to 60%."""
    return 0.6 * expit(3 * np.nan_to_num(truth[:, :1])) * (np.arange(truth.shape[1]) > 0)


def suites(masks):
    """The cases of each part of the benchmark. Only the main tables get every mask."""
    return {
        "main": [Case(name, mask) for mask in masks for name in MAIN],
        "others": [Case(name, masks[0]) for name in OTHERS],
        "harder": [Case(name, masks[0], holes) for holes in ("half", "dependent") for name in SMALL],
    }


def measure(imputer, truth, holey, scored):
    """The RMSE and the CPU seconds of `fit_transform`."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        start = time.process_time()
        filled = imputer.fit_transform(holey)
    return {"seconds": time.process_time() - start, "rmse": problems.rmse(truth, filled, scored)}


def results(folder, case, cache=None):
    """Each peer's measurements, from the JSON file `cache` if it has them."""
    key = " ".join(map(str, case))
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if key not in known:
        problem = case.load(folder)
        known[key] = {name: measure(peer(), *problem) for name, peer in PEERS.items()}
        if cache:
            draft = cache.with_suffix(".part")
            draft.write_text(json.dumps(known, indent=1))
            draft.replace(cache)
    return known[key]


def parser(description):
    result = harness.parser(description, [11, 12])
    result.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' results between runs")
    return result


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    every = [case for cases in suites(arguments.seeds).values() for case in cases]
    for case in sorted(every, key=lambda case: arguments.seeds.index(case.mask)):
        print(*case, results(arguments.data, case, arguments.cache), flush=True)
