"""Whether refits find the same factors, whether `stability_` foresees that, and how long a fit takes."""

from itertools import permutations

import numpy as np

from benchmarks import harness, problems
from nlfa import NonlinearFactorAnalysis

TUNED = "penguins concrete wine_red vehicle oil_train yeast nmes gss ames bfi stem_cells"
UNSEEN = "satellite ability mite etth1 etth2 beijing jena exchange ili turbine genesis"
TIMED = "concrete vehicle wine_red credit nmes ames bfi spi"
LARGE = 0.05  # of the variance


def distinct_rows(folder, name, most=1500):
    frame = problems.table(folder, name)[0]
    frame = frame.drop(columns=["time", "study", "run", "anomaly"], errors="ignore").drop_duplicates()
    return frame.sample(min(most, len(frame)), random_state=0).reset_index(drop=True)


def _large(model):
    return model.explained_variance_ratio_ >= min(LARGE, model.explained_variance_ratio_.max())


def agreement(models, rows):
    """The mean over ordered pairs of the worst match that a large factor of one finds in the other."""
    scores = {model: problems.standardised(model.transform(rows)) for model in models}
    matches = (np.abs(scores[a][:, _large(a)].T @ scores[b]).max(1) for a, b in permutations(models, 2))
    return np.mean([best.min() for best in matches]) / len(rows)


def _refitted(folder, seeds, names):
    results = {}
    for name in names.split():
        rows = distinct_rows(folder, name)
        models = [
            NonlinearFactorAnalysis(random_state=seed).fit(rows.sample(frac=0.98, random_state=seed))
            for seed in seeds
        ]
        results[name] = {
            "agreement": agreement(models, rows),
            "least stability": " ".join(f"{model.stability_[_large(model)].min():.2f}" for model in models),
            "major": " ".join(str(model.major_factors_.sum()) for model in models),
            "units": " ".join(str(model.n_hidden_) for model in models),
        }
    return results


def tuned(folder, seeds):
    """A refit for each seed, on 98% of up to 1,500 distinct rows. The search was tuned on these tables."""
    return _refitted(folder, seeds, TUNED)


def unseen(folder, seeds):
    """The same on other tables."""
    return _refitted(folder, seeds, UNSEEN)


def seconds(folder, seeds):
    """A fit to three quarters of up to 2,000 rows, on one thread, and the log density of the others."""
    results = {}
    for name in ("penguins", *TIMED.split()):  # the first only loads the kernels
        trials = []
        for seed in seeds:
            rows = distinct_rows(folder, name, 2000).sample(frac=1, random_state=seed)
            split = len(rows) * 3 // 4
            model, taken = harness.timed(NonlinearFactorAnalysis(random_state=seed).fit, rows[:split])
            trials.append((taken, model.score(rows[split:])))
        results[name] = dict(zip(("seconds", "held out"), np.mean(trials, axis=0), strict=True))
    del results["penguins"]
    taken, scores = np.transpose([list(row.values()) for row in results.values()])
    return results | {"mean": {"seconds": np.exp(np.log(taken).mean()), "held out": scores.mean()}}


if __name__ == "__main__":
    harness.main(__doc__, (tuned, unseen, seconds), [0, 1, 2])
