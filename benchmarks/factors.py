"""Finding the factors: their number, the noise, the signal, the sources and the error bars."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import PCA, FactorAnalysis, FastICA
from sklearn.model_selection import cross_val_score

from benchmarks import counting, harness, problems
from benchmarks.growth import growth
from nlfa import NonlinearFactorAnalysis


def fitted(values, seed, *arguments, **options):
    return NonlinearFactorAnalysis(*arguments, random_state=seed, **options).fit(values)


def helix(_, seeds):
    """One factor wound through three columns, under noise of 0.05."""
    results = {}
    for seed in seeds:
        values = problems.helix(seed)
        model, linear = fitted(values, seed), FactorAnalysis(1).fit(values)
        results[f"seed {seed}"] = {
            "factors": model.n_components_,
            "least noise": model.noise_std_.min(),
            "most noise": model.noise_std_.max(),
            "FactorAnalysis, most noise": np.sqrt(linear.noise_variance_.max()),
        }
    return results


def mixture(_, seeds):
    """Eight sources in 20 columns, under noise of 0.1: RMSE to the noise-free data, and the sources' dB."""
    results = {}
    for seed in seeds:
        values, sources, signal = problems.mixture(seed)
        model, pca = fitted(values, seed), PCA(8).fit(values)
        separated = fitted(values, seed, prior="independent").transform(values)
        results[f"seed {seed}"] = {
            "factors": model.n_components_,
            "RMSE": problems.rmse(signal, model.inverse_transform(model.transform(values))),
            "PCA RMSE": problems.rmse(signal, pca.inverse_transform(pca.transform(values))),
            "dB": problems.source_snr(sources, separated),
            "FastICA dB": problems.source_snr(sources, FastICA(8, random_state=seed).fit_transform(values)),
        }
    return results | pd.DataFrame(list(results.values())).agg(["min", "mean", "max"]).to_dict("index")


def _cross_validated_count(values):
    scores = [
        cross_val_score(FactorAnalysis(k), values, cv=3).mean() for k in range(min(values.shape[1], 13))
    ]
    return int(np.argmax(scores))


def count(_, seeds):
    """The number of factors found with each seed, and by cross-validating FactorAnalysis with the first."""
    results = {}
    for seed in seeds:
        for name, values, truth in counting.tables(seed):
            if name not in results:
                results[name] = {"true": truth, "FactorAnalysis": _cross_validated_count(values)}
            results[name][f"seed {seed}"] = fitted(values, seed).n_components_
    rows = list(results.values())
    return results | {"right": {key: sum(row[key] == row["true"] for row in rows) for key in rows[0]}}


def oil(folder, seeds):
    """Oil flow in two dimensions: rows of 1,000 whose nearest neighbour is of another regime."""
    results = {}
    for name in ("oil_train", "oil_test"):
        frame, labels = problems.table(folder, name)
        maps = {f"seed {seed}": fitted(frame, seed, 2).transform(frame) for seed in seeds}
        errors = {key: problems.neighbour_errors(points, labels) for key, points in maps.items()}
        results[name] = errors | {
            "median": np.median(list(errors.values())),
            "PCA": problems.neighbour_errors(PCA(2).fit_transform(frame), labels),
        }
    return results


def _on_own_trait(loadings):
    """Items come five to a trait. Traits and factors are paired so that most items agree."""
    votes = np.eye(5)[np.abs(loadings).argmax(0)].reshape(5, 5, 5).sum(1)
    return votes[linear_sum_assignment(votes, maximize=True)].sum()


def traits(folder, seeds):
    """A personality test with five factors and varimax: items of 25 that load most on their own trait."""
    frame = problems.table(folder, "bfi")[0]
    linear = FactorAnalysis(5, rotation="varimax").fit(problems.standardised(frame.dropna().to_numpy()))
    loadings = {f"seed {seed}": fitted(frame, seed, 5, rotation="varimax").components_ for seed in seeds}
    loadings["FactorAnalysis"] = linear.components_
    return {"items": {name: _on_own_trait(values) for name, values in loadings.items()}}


def error_bars(_, seeds):
    """Percent of hidden cells within 1.645 standard deviations of `impute`, which should be 90."""
    shapes = {(1000, 10, 0.2): 3, (15, 10, 0.2): 2, (20, 2000, 0.2): 2, (300, 10, 0.8): 2}
    results = {}
    for (rows, columns, share), sources in shapes.items():
        row = results[f"{rows} x {columns}, {share:.0%} hidden"] = {}
        for seed in seeds:
            truth = problems.mixture(seed, rows, sources, 10, columns, gaussian=True)[0]
            holey, hidden = problems.hide(truth, seed, share)
            filled, std = fitted(holey, seed).impute(holey, return_std=True)
            row[f"seed {seed}"] = 100 * np.mean((np.abs(filled - truth) < 1.645 * std)[hidden])
        row["mean"] = np.mean(list(row.values()))
    return results


if __name__ == "__main__":
    harness.main(__doc__, (helix, mixture, count, oil, traits, error_bars, growth), [101, 102, 103, 104, 105])
