"""Standard errors of rotated, standardised loadings.

The network's own posterior takes the rows' factors as given and the axes as fixed, so it is too narrow.
Instead, loadings are drawn as further samples of n rows would give them. Each draw is standardised, rotated
afresh and matched to the reported factors. The standard error is the draws' root mean square distance from
the reported loadings.

The draws follow the large-sample law of maximum-likelihood factor analysis. Let psi be the noise variances,
L / sqrt(psi) = U d V' the singular value decomposition, and Q = I - U U'. In units of the noise, a sample's
covariance is off by a Gaussian matrix E, whose blocks Q E Q, Q E U and U' E U are independent. Then

    e = change of psi / psi           ~ N(0, 2 inverse(Q * Q) / n)
    change of L V / sqrt(psi)         = Q (E - diag(e)) U / d  +  U M
    M_kl                              = [U' (E - diag(e)) U]_kl d_l / (d_k^2 + d_l^2)

so no draw needs a matrix of columns by columns. A coarse record adds to psi the variance that it loses, and a
column that only a share p of the rows show has psi / p.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from nlfa.model.packed import Floats
from nlfa.psychometrics import rotations

MOST_DRAWS, FEWEST_DRAWS = 1000, 100  # which leave an error of 2% to 7% in a standard error
DRAWN_NUMBERS = 1 << 23  # loadings in all draws together, unless that makes too few draws
BATCH_NUMBERS = 1 << 17  # and in those that are rotated at once
MOST_COUPLED = 1000  # columns; among more, the errors of their noise levels are as good as independent
SHARE_PRECISION = 12.0  # of a uniform share of noise: all that is known where factors are too many to tell it
ROUGH = 1e-4  # a draw's rotation need be no more exact than a small part of its error
SMOOTHING = 0.1  # the least noise under which a source's density is measured from its draws

Rule = Callable[[Floats], Floats]  # from a stack of loadings to a stack of rotated ones


@dataclass(frozen=True)
class Sampling:
    """What the law of the loadings depends on."""

    loadings: Floats  # (D, factors): standardised, by uncorrelated factors
    kept: Floats  # (D,): the share of each column's variance that its record keeps
    shown: Floats  # (D,): the share of the rows that show it
    n_rows: float
    factors: Floats | None = None  # draws from their prior, unless that is Gaussian

    def draws(self, rng: np.random.Generator) -> Iterator[Floats]:
        """Stacks of standardised loadings, by the same axes."""
        (D, K), n = self.loadings.shape, self.n_rows
        noise = np.maximum(1 / self.kept - (self.loadings**2).sum(1), 1e-9)
        units = np.sqrt(noise / self.shown)[:, None]
        U, d, V = np.linalg.svd(self.loadings / units, full_matrices=False)
        noise_errors = _noise_errors(U, n, SHARE_PRECISION * (noise * self.kept) ** 2 / self.shown)
        seen = None if self.factors is None else self.factors @ V.T * d + rng.normal(size=self.factors.shape)
        spreads = np.sqrt(1 + d**2)
        d = np.maximum(d, (D / n) ** 0.25)  # chance alone makes a factor so strong

        total = int(np.clip(DRAWN_NUMBERS // (D * K), FEWEST_DRAWS, MOST_DRAWS))
        batch = max(BATCH_NUMBERS // (D * K), 1)
        for count in np.diff([*range(0, total, batch), total]):
            e = noise_errors(rng.normal(size=(count, D)))[:, :, None]
            across = rng.normal(size=(count, D, K)) * spreads / np.sqrt(n) - e * U
            across -= U @ (U.T @ across)
            within = _covariance_errors(spreads, seen, count, rng) / np.sqrt(n) - U.T @ (e * U)
            change = across / d + U @ (within * d / np.add.outer(d**2, d**2))
            loadings = self.loadings + units * change @ V
            noises = np.maximum(noise * (1 + e[:, :, 0] / np.sqrt(self.shown)), 0)
            yield loadings / np.sqrt(((loadings**2).sum(2) + noises) * self.kept)[:, :, None]


def _noise_errors(U: Floats, n: float, prior: Floats) -> Callable[[Floats], Floats]:
    """Maps standard normal (draws, D) to e."""
    if len(U) > MOST_COUPLED:
        return lambda draws: draws / np.sqrt(n / 2 * (1 - (U**2).sum(1)) ** 2 + prior)
    precision = n / 2 * (np.eye(len(U)) - U @ U.T) ** 2
    root = np.linalg.cholesky(precision + np.diag(prior + 1e-12 * n))
    return lambda draws: solve_triangular(root.T, draws.T).T


def _covariance_errors(spreads: Floats, seen: Floats | None, count: int, rng: np.random.Generator) -> Floats:
    """Draws of sqrt(n) U' E U. Non-Gaussian factors give it the fourth moments of the rows `seen`."""
    if seen is None:
        draws = rng.normal(size=(count, len(spreads), len(spreads)))
        return (draws + draws.mT) / np.sqrt(2) * np.outer(spreads, spreads)
    weights = rng.normal(size=(count, len(seen)))
    weights -= weights.mean(1, keepdims=True)
    return np.array([seen.T * own @ seen for own in weights]) / np.sqrt(len(seen))


def standard_errors(sampling: Sampling, rule: Rule, reported: Floats) -> Floats:
    """(D, factors), for the `reported` loadings, which `rule` chose."""
    squares, count = np.zeros(reported.shape), 0
    for draws in sampling.draws(np.random.default_rng(0)):
        for draw in rule(draws):
            _, order, congruences = rotations.matched(reported, draw)
            squares += (draw[:, order] * np.where(congruences < 0, -1, 1) - reported) ** 2
        count += len(draws)
    return np.sqrt(squares / count)


def principal_rule(sampling: Sampling, powers: Floats, gains: Floats) -> Rule:
    """The eigenvectors of a matrix P of the squares of `gains * loadings` and of the bends, now diag(powers).

    Chance pushes neighbouring eigenvalues apart, so a sample's axes look too firm. That is undone:

        E[gap^2] = true gap^2 + Var(P_kk - P_ll) + 4 Var(P_kl)
    """

    def squares(loadings: Floats) -> Floats:
        return (gains * loadings).mT @ (gains * loadings)

    drawn = np.vstack([squares(draws) for draws in sampling.draws(np.random.default_rng(1))])
    order = np.argsort(powers)
    low, high = order[:-1], order[1:]
    chance = (drawn[:, high, high] - drawn[:, low, low]).var(0) + 4 * drawn[:, high, low].var(0)
    gaps = np.sqrt(np.maximum((powers[high] - powers[low]) ** 2 - chance, 0))
    rest = np.diag(np.append(0, gaps.cumsum())[np.argsort(order)]) - squares(sampling.loadings)
    return lambda draws: draws @ np.linalg.eigh(rest + squares(draws))[1]


def rotation_rule(loadings: Floats, rotation: str, left_out: int = 0) -> Rule:
    """Each draw's rotation starts from that of `loadings`, and leaves as many directions alone."""
    axes, count = rotations.principal(loadings, left_out)
    count = count if rotation in rotations.OBLIQUE else len(axes) - left_out
    if count > 1 and rotation == "oblimin":
        start = rotations.oblimin(loadings @ axes[:, :count])
    elif count > 1:
        axes[:, :count] @= rotations.varimax(loadings @ axes[:, :count])

    def rule(draws: Floats) -> Floats:
        draws = draws @ axes
        if left_out:  # each draw has its own leading axes, which are turned to be most like these
            turn = rotations.principal(draws)[0]
            left, _, right = np.linalg.svd(turn[:, :count, :count])
            turn[:, :, :count] @= (left @ right).mT
            draws = draws @ turn
        own = draws[:, :, :count]
        if count > 1 and rotation == "oblimin":
            own @= rotations.oblimin_from(own, np.tile(start, (len(own), 1, 1)), ROUGH)[0]
        elif count > 1:
            own @= (rotations.promax if rotation == "promax" else rotations.varimax)(own, ROUGH**2)
        return draws

    return rule


def sources_rule(sources: Floats, reliabilities: Floats, n_rows: float) -> Rule:
    """For independent sources, whose shapes fix the axes. `sources` are standardised draws from their prior.

    The angle between sources k and l has the variance 1 / (n (I_k + I_l - 2)), where I is the Fisher
    information of a source's density as the noise blurs it. That of a Gaussian is 1.
    """
    grid, information = np.linspace(-6, 6, 601), []
    for source, reliability in zip(sources.T, reliabilities, strict=True):
        blur = max(np.sqrt(1 - reliability), SMOOTHING)
        apart = (grid[:, None] - np.sqrt(1 - blur**2) * (source - source.mean()) / source.std()) / blur
        bumps = np.exp(-0.5 * apart**2)
        density, slope = bumps.sum(1), (bumps * apart).sum(1) / blur
        information.append((slope**2 / (density + 1e-300)).sum() / density.sum())
    excess = np.maximum(np.add.outer(information, information) - 2, 0)
    spreads = 1 / np.sqrt(n_rows * excess + 1)  # an angle of one radian is as good as unknown
    rng, identity = np.random.default_rng(1), np.eye(len(spreads))

    def rule(draws: Floats) -> Floats:
        halves = np.triu(rng.normal(size=(len(draws), *spreads.shape)) * spreads, 1) / 2
        halves = halves - halves.mT
        return draws @ np.linalg.solve(identity - halves, identity + halves)  # Cayley's rotation

    return rule


def rows_per_independent_row(series: list[Floats]) -> float:
    """How far memory in time inflates the variance of a covariance, for the worst of some (rows, factors).

    inflation = 1 + 2 sum over lags of autocorrelation^2            (Bartlett, 1946)

    The sum stops at the first lag whose autocorrelation chance could explain.
    """
    n, longest = sum(map(len, series)), max(map(len, series))
    centre = np.vstack(series).mean(0)
    sums = np.zeros((longest, len(centre)))
    for part in series:
        spectrum = np.abs(np.fft.rfft(part - centre, 2 * len(part), axis=0)) ** 2
        sums[: len(part)] += np.fft.irfft(spectrum, axis=0)[: len(part)]
    squares = (sums[1:] / np.maximum(sums[0], 1e-300)) ** 2
    counted = np.minimum.accumulate(squares > 4 / n, axis=0)
    return float(1 + 2 * (squares * counted).sum(0).max(initial=0))
