"""Loadings beside those of R's psych, and whether their standard errors hold.

The part `personality` needs Rscript with psych and GPArotation. Set RSCRIPT if it is not on the path.
"""

import io
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks import harness, problems
from nlfa import NonlinearFactorAnalysis
from nlfa.psychometrics import rotations

QUESTIONNAIRES, OTHER_QUESTIONNAIRES = 100, 20
PER_DESIGN = 10  # samples of respondents, over which a loading's spread is measured
PSYCH = """
given <- commandArgs(TRUE)
found <- psych::fa(read.csv(given[1]), 5, rotate = given[2], cor = given[3])
Phi <- if (is.null(found$Phi)) diag(5) else found$Phi
S <- found$loadings %*% Phi
for (part in list(unclass(found$loadings), Phi, found$residual, diag(t(S) %*% solve(found$r, S)))) {
  write.table(part, row.names = FALSE, col.names = FALSE); cat("\\n")
}
"""


def psych(path, rotation, correlations):
    """The loadings, factor correlations, residuals and reliabilities diag(S' R^-1 S) from `psych::fa`."""
    command = [os.environ.get("RSCRIPT", "Rscript"), "-e", PSYCH, str(path), rotation, correlations]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [np.loadtxt(io.StringIO(part)) for part in text.strip().split("\n\n")]


def aligned(reference, loadings):
    """The order and signs that match `loadings` to `reference`, and the congruences."""
    _, order, congruences = rotations.matched(reference, np.asarray(loadings))
    return order, np.sign(congruences), np.abs(congruences)


def personality(data, seeds):
    """bfi with five factors, beside psych::fa on Pearson (cor) and polychoric (poly) correlations: the least
    congruence, factors of opposite sign, and the largest gaps. `rotation alone` turns psych's loadings."""
    path, rows = Path(data) / "tables" / "bfi.csv", {}
    frame, apart = pd.read_csv(path), ~np.eye(25, dtype=bool)
    for rotation in rotations.OBLIQUE:
        models = [NonlinearFactorAnalysis(5, rotation=rotation, random_state=s).fit(frame) for s in seeds]
        for correlations in ("cor", "poly"):
            pattern, correlation, residuals, reliabilities = psych(path, rotation, correlations)
            unrotated = pattern @ np.linalg.cholesky(correlation)
            ours = unrotated @ rotations.oblique(unrotated, rotation)
            order, signs, _ = aligned(pattern, ours)
            alone = np.abs(ours[:, order] * signs - pattern).max()
            for seed, model in zip(seeds, models, strict=True):
                order, signs, congruences = aligned(pattern, model.loadings_)
                found = model.factor_correlation_.to_numpy()[np.ix_(order, order)] * np.outer(signs, signs)
                rows[f"{rotation}, {correlations}, seed {seed}"] = {
                    "congruence": congruences.min(),
                    "opposite": (signs < 0).sum(),
                    "loading": np.abs(model.loadings_.to_numpy()[:, order] * signs - pattern).max(),
                    "correlation": np.abs(found - correlation).max(),
                    "reliability": np.abs(model.reliability_.to_numpy()[order] - reliabilities).max(),
                    "residual": np.abs(model.residual_correlation_.to_numpy() - residuals)[apart].max(),
                    "rms": model.residual_rms_,
                    "psych's rms": np.sqrt(np.mean(residuals[apart] ** 2)),
                    "rotation alone": alone,
                }
    return rows


def major(data, seeds):
    """Questionnaires with only oblimin asked for: the factors, the major ones, and the percent of items that
    load most on their own trait's factor."""
    rows = {}
    for name, trait in {"bfi": r"^[A-Z]", "spi": r"^[^_\d]+", "holzinger": None}.items():
        frame = pd.read_csv(next(Path(data).glob(f"*/{name}.csv*"))).select_dtypes("number")
        frame = frame.filter(regex=r"^x\d") if trait is None else frame
        traits = np.arange(9) // 3 if trait is None else frame.columns.str.extract(f"({trait})")[0].to_numpy()
        for seed in seeds:
            model = NonlinearFactorAnalysis(rotation="oblimin", random_state=seed).fit(frame)
            items = pd.crosstab(traits, model.loadings_.abs().to_numpy().argmax(1)).to_numpy()
            rows[f"{name}, seed {seed}"] = {
                "factors": model.n_components_,
                "major": model.major_factors_.sum(),
                "on their trait": 100 * items[linear_sum_assignment(-items)].sum() / len(traits),
            }
    return rows


def count(data, seeds):
    """The evidence for the number of bfi's factors, for the first seed."""
    frame = pd.read_csv(Path(data) / "tables" / "bfi.csv")
    return NonlinearFactorAnalysis(random_state=seeds[0]).fit(frame).count_evidence(frame).to_dict("index")


def _truth(pattern, correlation, rotation):
    """The population's loadings under a rotation. Oblimin's are the pattern itself."""
    unrotated = pattern @ np.linalg.cholesky(correlation)
    if rotation in rotations.OBLIQUE:
        return unrotated @ rotations.oblique(unrotated, rotation)
    return unrotated @ (rotations.varimax(unrotated) if rotation else rotations.principal(unrotated)[0])


def _counted(seed, design):
    """Counts of mean 5. The truth is that of their logs, to which Poisson noise adds log(1 + 1 / 5)."""
    responses, pattern, correlation = problems.questionnaire(seed, levels=0, design=design)
    counts = np.random.default_rng(seed).poisson(5 * np.exp(responses - 0.5))
    return counts, pattern / np.sqrt(1 + np.log(1.2)), correlation


def _bent(seed, design):
    """Numbers, of which every other one also follows the square of its trait."""
    _, pattern, correlation = problems.questionnaire(seed, design=design)
    rng, bends = np.random.default_rng(seed), 0.3 * (np.arange(len(pattern)) % 2)
    lines = rng.normal(size=(500, 3)) @ np.linalg.cholesky(correlation).T @ pattern.T
    sizes = np.abs(pattern).max(1)
    numbers = lines + bends * (lines / sizes) ** 2 + np.sqrt(1 - sizes**2) * rng.normal(size=lines.shape)
    return numbers, pattern / np.sqrt(1 + 2 * bends**2)[:, None], correlation


def _covered(first, total, source=problems.questionnaire, **options):
    options = {"n_components": 3, "rotation": "oblimin"} | options
    errors, claims, large, counted = [], [], [], []
    for k in range(total):
        answers, *population = source(first * 1000 + k, design=first + k // PER_DESIGN)
        truth = _truth(*population, options["rotation"])
        model = NonlinearFactorAnalysis(random_state=k, **options).fit(answers)
        error, claim = np.full((2, *truth.shape), np.nan)  # a trait that is not found counts as not covered
        own, order, congruences = rotations.matched(truth, model.loadings_.to_numpy())
        error[:, own] = model.loadings_.to_numpy()[:, order] * np.sign(congruences) - truth[:, own]
        claim[:, own] = model.loadings_std_error_.to_numpy()[:, order]
        errors.append(error * np.where(truth < 0, -1, 1))
        claims.append(claim)
        large.append(np.abs(truth) > 0.3)
        counted.append(model.n_components_ == truth.shape[1])
    errors, claims, large, counted = map(np.array, (errors, claims, large, counted))
    covered = np.abs(errors) <= 1.96 * claims
    spreads = np.nanvar(errors.reshape(-1, PER_DESIGN, *errors.shape[1:]), axis=1, ddof=1)
    return {
        "right count": counted.mean(),
        "covered": covered.mean(),
        "of large": covered[large].mean(),
        "of small": covered[~large].mean(),
        "standard error": np.sqrt(np.nanmean(claims**2)),
        "spread": np.sqrt(np.nanmean(spreads)),
        "bias of large": np.nanmean(errors[large]),
    }


def coverage(_, seeds):
    """100 questionnaires of 500 rows, with 15 items of five levels and three correlated traits. The fit
    chooses the number of factors. The share of true loadings within 1.96 standard errors, for all and for
    those above and below 0.3; and the standard error beside the spread over samples."""
    return {"oblimin": _covered(seeds[0], QUESTIONNAIRES, n_components="auto")}


def other_designs(_, seeds):
    """The same for 20 questionnaires each, with the number of factors given."""
    designs = {
        "promax": {"rotation": "promax"},
        "varimax": {"rotation": "varimax"},
        "no rotation, numbers": {"rotation": None, "source": partial(problems.questionnaire, levels=0)},
        "yes or no": {"source": partial(problems.questionnaire, levels=2)},
        "30% holes": {"source": partial(problems.questionnaire, holes=0.3)},
        "150 rows": {"source": partial(problems.questionnaire, rows=150)},
        "three items a trait": {"source": partial(problems.questionnaire, items=3)},
        "counts": {"source": _counted, "kinds": "count"},
        "bent numbers": {"source": _bent, "kinds": "gaussian"},
    }
    return {name: _covered(seeds[0], OTHER_QUESTIONNAIRES, **design) for name, design in designs.items()}


if __name__ == "__main__":
    harness.main(__doc__, [personality, major, count, coverage, other_designs], seeds=[101])
