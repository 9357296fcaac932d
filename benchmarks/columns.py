"""Factors and densities of tables whose columns are skewed, rated, counted or spiky."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from benchmarks import harness, problems
from nlfa import NonlinearFactorAnalysis

SHUFFLED = ("breast_cancer", "concrete", "yeast", "pendigits", "bfi", "ames", "nmes", "wine_red", "vehicle",
            "anxiety", "gss", "penguins", "mite", "ability")  # fmt: skip
DENSITIES = (
    "breast_cancer",
    "vehicle",
    "wine_red",
    "concrete",
    "banknote",
    "sonar",
    "gas_turbine",
    "pendigits",
)


def recovery(sources, factors):
    """The share of the sources' variance that a cubic in the first 8 factors predicts for unseen rows."""
    if not factors.size:
        return 0.0
    model = make_pipeline(StandardScaler(), PolynomialFeatures(3), RidgeCV([0.1, 10, 1000]))
    left = (cross_val_predict(model, factors[:, :8], sources).reshape(sources.shape) - sources) ** 2
    return max(1 - np.mean(left.mean(0) / sources.var(0)), 0.0)


def recorded(_, seeds):
    """Mixtures of 2, 3 and 4 factors, recorded in seven ways: the factors found, and their recovery."""
    results = {}
    for way in [*problems.RECORDINGS, "mixed"]:
        row, shares = results.setdefault(way, {}), []
        for count, seed in zip((2, 3, 4), np.resize(seeds, 3).tolist(), strict=True):
            values, sources = problems.recorded_mixture(way, seed, count)
            factors = NonlinearFactorAnalysis(random_state=seed).fit_transform(values)
            row[f"found of {count}"] = factors.shape[1]
            shares.append(recovery(sources, factors))
        row["recovery"] = np.mean(shares)
    return results | {"mean": {"recovery": np.mean([row["recovery"] for row in results.values()])}}


def shuffled(folder, seeds):
    """Factors found once each numeric column is shuffled by itself, which leaves none."""
    results = {}
    for name in SHUFFLED:
        values = problems.table(folder, name)[0][:2000].select_dtypes("number").to_numpy(float)
        values = np.random.default_rng(seeds[0]).permuted(values, axis=0)
        results[name] = {"factors": NonlinearFactorAnalysis(random_state=seeds[0]).fit(values).n_components_}
    return results


def _split(frame, seed):
    """Three quarters and a quarter. Rounding is undone by noise, so that a density means something."""
    values, rng = frame.drop_duplicates().to_numpy(float), np.random.default_rng(seed)
    steps = [np.median(np.diff(np.unique(column))) for column in values.T]
    values = problems.standardised(values + rng.uniform(-0.5, 0.5, values.shape) * steps)
    values = values[rng.permutation(len(values))[:2000]]
    return values[: 3 * len(values) // 4], values[3 * len(values) // 4 :]


def density(folder, seeds):
    """Log density of held-out rows, in nats, beside a tuned Gaussian mixture. Seeds change only the fit."""
    results, grid = {}, {"n_components": 2 ** np.arange(5), "reg_covar": np.logspace(-3, -1, 3)}
    for name in DENSITIES:
        known, new = _split(problems.table(folder, name)[0], seeds[0])
        models = [NonlinearFactorAnalysis(random_state=seed).fit(known) for seed in seeds]
        scores = [model.score(new) for model in models]
        results[name] = {
            "nlfa": np.mean(scores),
            "worst seed": min(scores),
            "mixture": GridSearchCV(GaussianMixture(random_state=0), grid, cv=3).fit(known).score(new),
            "factors": " ".join(str(model.n_components_) for model in models),
        }
    return results


def classes(folder, seeds):
    """Five-fold accuracy of 15 nearest neighbours on the factors, and on principal components."""
    counts, cell_types = problems.table(folder, "pbmc")
    logs = np.log1p(counts.div(counts.sum(axis=1), axis=0) * counts.sum(axis=1).median())
    digits, folds = load_digits(), StratifiedKFold(5, shuffle=True, random_state=0)
    tables = {"pbmc": (counts, logs, cell_types), "digits": (digits.data, digits.data, digits.target)}
    results = {}
    for name, (raw, prepared, labels) in tables.items():
        factors = NonlinearFactorAnalysis(random_state=seeds[0]).fit_transform(raw)
        maps = {"nlfa": factors, "PCA, 10": PCA(10, random_state=0).fit_transform(prepared)}
        results[name] = pd.Series(
            {
                key: cross_val_score(KNeighborsClassifier(15), at, labels, cv=folds).mean()
                for key, at in maps.items()
            }
        ).to_dict() | {"factors": factors.shape[1]}
    return results


if __name__ == "__main__":
    harness.main(__doc__, (recorded, shuffled, density, classes), [0, 1, 2])
