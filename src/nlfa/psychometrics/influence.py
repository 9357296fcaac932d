"""How `Moments` vary from sample to sample, if the hidden responses are Gaussian.

Rows are drawn from the moments themselves, so no training row is needed. Each row's influence is how far it
moves each moment, to first order, and the moments' covariance is the sum of the influences' outer products.
For a correlation that solves mean(r r') = f(rho, cuts),

    influence = (r r' - f - df/dcuts . influence on the cuts) / (df/drho)
"""

from typing import NamedTuple

import numpy as np

from nlfa.model.packed import Floats, Indices
from nlfa.psychometrics.moments import (
    TERMS,
    Moments,
    centred_scores,
    coefficients,
    hermite_terms,
    positive_roots,
    rating_steps,
    series,
)
from nlfa.psychometrics.probit import Probit
from nlfa.psychometrics.structures import vectors

MOST_DRAWS, FEWEST_DRAWS = 8000, 1000  # which leave an error of 1% to 2% in a standard error
DRAWN_NUMBERS = 1 << 22


class Influences(NamedTuple):
    draws: Floats  # (rows, groups, moments), in random order
    correlation_variances: Floats  # (groups, D, D)


def influences(moments: Moments) -> Influences:
    (G, D), rng = moments.means.shape, np.random.default_rng(0)
    n = int(np.clip(DRAWN_NUMBERS // (G * D * D), FEWEST_DRAWS, MOST_DRAWS))
    members = np.arange(n) % G
    shares = moments.counts.diagonal(0, 1, 2) / moments.rows[:, None]
    y, seen = rng.normal(size=(n, D)), rng.random((n, D)) < shares[members]
    for g in range(G):
        y[g::G] = y[g::G] @ positive_roots(moments.correlations[g]).T
    # A drawn row stands for so many real ones, and their influences add up as independent errors do.
    scales = np.sqrt(moments.rows / np.bincount(members))[members]
    covariates = rng.normal(size=(n, moments.imbalance.shape[1])) @ moments.imbalance.T / moments.rows.sum()

    cuts = (moments.cuts - moments.means[:, :, None]) / moments.stds[:, :, None]
    a = np.stack([coefficients(own) for own in cuts], axis=1)  # (terms, groups, D)
    f, slopes = series(a[..., None] * a[:, :, None], moments.correlations)
    powers = moments.correlations ** np.arange(1, TERMS + 1)[:, None, None, None]
    means, log_stds, rho, scores = np.zeros((n, G, D)), np.zeros((n, G, D)), np.zeros((n, G, D, D)), y.copy()
    for j, count in enumerate(moments.n_cuts):
        if count:
            own = cuts[:, j, :count]
            levels, steps = (y[:, j, None] > own[members]).sum(1), rating_steps(own)
            scores[:, j] = centred_scores(levels, own[members], steps[members])
            means[:, :, j], log_stds[:, :, j], moves = _on_rating(moments, j, levels, members)
            # d(term m)/dc = -sqrt(m + 1) (term m + 1)
            bends = (
                -hermite_terms(own, TERMS + 1)[1:] * np.sqrt(np.arange(2, TERMS + 2))[:, None, None] * steps
            )
            by_cut = np.einsum("mgl,mgk->glk", bends, powers[:, :, j] * a)
            rho[:, :, j] = -(moves.transpose(1, 0, 2) @ by_cut).transpose(1, 0, 2) * seen[:, j, None, None]
        else:
            rows = moments.counts[members, j, j]
            means[range(n), members, j] = y[:, j] * moments.stds[members, j] / rows
            log_stds[range(n), members, j] = (y[:, j] ** 2 - 1) / (2 * rows)
        residuals = scores[:, j] * moments.stds[members, j] / a[0, members, j] / shares[members, j]
        means[:, :, j] -= covariates * residuals[:, None]
    for g in range(G):
        r, both = scores[g::G], seen[g::G, :, None] & seen[g::G, None]
        half = (r[:, :, None] * r[:, None] - f[g]) / 2 - f[g] * ((moments.n_cuts == 0) * (r**2 - 1) / 2)[
            :, :, None
        ]
        real = np.maximum(moments.counts[g], 1) * moments.rows[g] * np.outer(shares[g], shares[g])
        rho[g::G, g] += half * both / np.sqrt(np.maximum(real, 1e-300))  # columns may be missing together
    rho += rho.mT.copy()
    rho *= ~np.eye(D, dtype=bool) / np.maximum(slopes, 1e-9) * scales[:, None, None, None]
    means, log_stds = (part * (seen * scales[:, None])[:, None] for part in (means, log_stds))
    variances, (i, k) = np.einsum("ngij,ngij->gij", rho, rho), np.tril_indices(D)
    draws = vectors(means, rho)
    draws[:, :, D:] += moments.correlations[:, i, k] * (log_stds[:, :, i] + log_stds[:, :, k])
    draws[:, :, D:] *= moments.stds[:, i] * moments.stds[:, k]
    return Influences(draws[rng.permutation(n)], variances)


def _on_rating(moments: Moments, j: int, levels: Indices, members: Indices) -> tuple[Floats, Floats, Floats]:
    """Each row's influence on each group's mean, log standard deviation and standardised cuts."""
    G, count = len(moments.rows), moments.n_cuts[j]
    x = np.eye(G)
    z = x[:, 1 : G if count > 1 else 1]
    probit = Probit(moments.cuts[j, :count], moments.means[:, j], np.log(moments.stds[:, j]) @ z)
    scores, information = probit.scores(moments.counts[:, j, j], x, z)
    moves = probit.by_parameter(scores, x, z) @ np.linalg.inv(information)  # (groups, levels, parameters)
    cuts, shifts, log_spreads = np.split(moves, [count, count + G], axis=2)
    found = (
        shifts - cuts.mean(2, keepdims=True),
        log_spreads @ z.T,
        np.inner(moves, probit.by_parameter(probit.slopes(x, z), x, z)),
    )
    return found[0][members, levels], found[1][members, levels], found[2][members, levels]
