"""Turns distances into scores that compare across rows with different holes, and scores into a limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaln, fdtrc, fdtri, gammaln, logsumexp

from nlfa.inference.interface import LeaveOneOut
from nlfa.model.packed import Floats

DOF_RANGE = 1.0, 1e5  # from Cauchy's tails to a Gaussian's
SMALLEST_CHANCE = 1e-250  # below this the incomplete beta function is about to underflow
WORST_SHARE, FEWEST_WORST = 0.03, 8  # the rows that show a tail's weight: near usual limits, yet enough
LEAST_DISTANCE = 1e-12
MOST_ABNORMAL = 0.1
LEAST_TAIL = 0.1  # of the log distance, between those two shares of the rows
# For rows that may not all be normal; see `Tail.of_table`.
FEWEST_ROWS = 20  # fewer say nothing of their tail
TAIL_SHARE = 0.25  # of the rows; those that fit well say little about those that fit badly
DOFS = np.geomspace(2, 2000, 60)  # equally likely
ABNORMAL_SHARES = np.array([0, 0.001, 0.004, 0.016, 0.064])  # equally likely
ABNORMAL_SPAN = 5.0  # of the log of a squared distance; a farther row counts as lying at its end
RARE = 1e-4  # the chance at which the one tail that is kept agrees with the average of all


@dataclass(frozen=True)
class Tail:
    """Normal rows as a multivariate t: a squared distance over n cells is `scale * n * F(n, dof)`.

    Hiding cells of a multivariate t changes n alone. Real rows lose more of their tail than that, so scores
    are also stretched, by a factor that was measured at a few numbers of cells.
    """

    scale: float
    dof: float
    counts: Floats  # increasing
    stretches: Floats
    most_cells: float = np.inf  # a fuller row counts as this many cells of its mean distance

    @classmethod
    def gaussian(cls) -> "Tail":
        return cls(1.0, DOF_RANGE[1], np.ones(1), np.ones(1))

    @classmethod
    def of(cls, distances: Floats, counts: Floats) -> "Tail":
        """By maximum likelihood, and not yet stretched. Every row must show a cell."""

        def tail(logs: Floats) -> "Tail":
            return cls(float(np.exp(logs[0])), float(np.exp(logs[1])), np.ones(1), np.ones(1))

        start = np.log([max(np.median(distances / counts), LEAST_DISTANCE), 10.0])
        bounds = [(-30, 30), np.log(DOF_RANGE)]
        return tail(minimize(lambda logs: tail(logs).cost(distances, counts), start, bounds=bounds).x)

    @classmethod
    def of_table(cls, distances: Floats, counts: Floats) -> "Tail":
        """From rows among which a few may be abnormal. Every row must show a cell.

        The worst quarter is taken as a mixture of the F and of a small share whose log distance is spread
        evenly, so that abnormal rows do not hide each other by widening the tail. The result stands for the
        average over the posterior of `dof`, so a short table promises only what it can show.
        """
        if len(distances) < FEWEST_ROWS:
            return cls.gaussian()
        ratios, dofs = np.maximum(distances, LEAST_DISTANCE) / counts, DOFS[:, None]
        sizes, which = np.unique(counts, return_inverse=True)
        scales = np.quantile(ratios / fdtri(sizes, dofs, 1 - TAIL_SHARE)[:, which], 1 - TAIL_SHARE, axis=1)
        start = np.quantile(ratios, 1 - TAIL_SHARE)
        worst, own = (
            np.minimum(ratios[ratios >= start], start * np.exp(ABNORMAL_SPAN)),
            which[ratios >= start],
        )
        # With u = n ratio / (dof scale), the log of a ratio has the density u^a (1 + u)^(-a-b) / B(a, b).
        a, b, u = sizes / 2, dofs / 2, sizes[own] * worst / (dofs * scales[:, None])
        beyond = betaln(a, b) + np.log(fdtrc(sizes, dofs, start / scales[:, None]) + np.exp(-100))
        ordinary = np.exp(a[own] * np.log(u) - (a[own] + b) * np.log1p(u) - beyond[:, own])
        shares = ABNORMAL_SHARES[:, None, None] / TAIL_SHARE
        joint = np.log((1 - shares) * ordinary + shares / ABNORMAL_SPAN + 1e-300).sum(2)
        posterior, n = np.exp(logsumexp(joint, axis=0) - logsumexp(joint)), np.median(counts)
        chances = fdtrc(n, DOFS, (scales * fdtri(n, DOFS, 1 - RARE))[:, None] / scales)
        best = np.abs(np.log(chances @ posterior / RARE + 1e-300)).argmin()
        return replace(cls.gaussian(), scale=float(scales[best]), dof=float(DOFS[best]))

    def log_chances(self, verdict: LeaveOneOut) -> Floats:
        return self.scores(verdict.distances, verdict.counts)

    def cost(self, distances: Floats, counts: Floats) -> float:
        """Minus the mean log density of whitened rows at these distances."""
        a, b, spread = self.dof / 2, counts / 2, self.scale * self.dof
        normaliser = b * np.log(np.pi * spread) + betaln(a, b) - gammaln(b)
        return float(np.mean((a + b) * np.log1p(distances / spread) + normaliser))

    def stretched(self, samples: Sequence[tuple[Floats, Floats]]) -> "Tail":
        """Each sample holds distances and counts. Its worst rows come to score as their ranks say."""
        knots = {}
        for distances, counts in samples:
            n = len(distances)
            worst = np.sort(self.scores(distances, counts))[
                : min(max(int(WORST_SHARE * n), FEWEST_WORST), n // 2)
            ]
            due = np.log(np.arange(0.5, len(worst)) / n)
            knots[counts.mean()] = np.exp(np.log(due / np.minimum(worst, -0.1)).mean())
        cells, stretches = np.array(sorted(knots.items())).T.copy()
        return replace(self, counts=cells, stretches=stretches)

    def scores(self, distances: Floats, counts: Floats) -> Floats:
        """The log of the chance that a normal row lies farther out. An empty row gets 0."""
        distances = distances * np.minimum(self.most_cells / np.maximum(counts, 1), 1)
        counts = np.minimum(counts, self.most_cells)
        logs = log_beyond(distances / self.scale, np.maximum(counts, 1), self.dof)
        return logs * np.interp(counts, self.counts, self.stretches)


def log_beyond(distances: Floats, counts: Floats | float, dof: Floats | float) -> Floats:
    """The log chance that a multivariate t in so many dimensions has a larger squared distance."""
    a, b, ratio = dof / 2, counts / 2, distances / dof
    x = 1 / (1 + ratio)
    chance = betainc(a, b, x)
    with np.errstate(all="ignore"):  # the leading term of the function's continued fraction
        far = b * np.log(ratio) + (a + b) * np.log(x) - betaln(a, b)
        far -= np.log(a - a * x * (a + b) / (a + 1))
        return np.where(chance > SMALLEST_CHANCE, np.log(chance), far)


def beyond_any_tail(distances: Floats, counts: Floats, false_share: float) -> np.ndarray:
    """The rows that are `abnormal` even if the tail of the others' distances is a power law.

    Its index is that between the farthest quarter and the farthest tenth of those others.
    """
    sizes, which = np.unique(np.maximum(counts, 1), return_inverse=True)
    logs = np.log(np.maximum(distances, LEAST_DISTANCE) / (sizes * fdtri(sizes, 20, 0.9))[which])
    ordered, n = -np.sort(-logs[counts > 0]), np.count_nonzero(counts)
    k = np.arange(1, 1 + int(MOST_ABNORMAL * n))
    start, end = (ordered[k + (share * (n - k)).astype(int)] for share in (TAIL_SHARE, MOST_ABNORMAL))
    index = np.log(TAIL_SHARE / MOST_ABNORMAL) / np.maximum(end - start, LEAST_TAIL)
    chances = np.log(MOST_ABNORMAL) - index * (ordered[k - 1] - end)
    return (logs >= ordered[k - 1][chances < np.log(false_share * k / n)].min(initial=np.inf)) & (counts > 0)


def abnormal(scores: Floats, false_share: float) -> np.ndarray:
    """The rows that score too low to be normal, by Benjamini and Hochberg's rule.

    About that share of them are normal after all. More than `MOST_ABNORMAL` of a table are a way of its own.
    """
    ordered = np.sort(scores)[: int(MOST_ABNORMAL * len(scores))]
    due = np.log(false_share * np.arange(1, 1 + len(ordered)) / len(scores))
    return scores <= ordered[ordered < due].max(initial=-np.inf)


def limit(held_out: Floats, rate: float) -> float:
    """The score below which a share `rate` of normal rows fall.

    A new row falls below the k-th lowest of n held-out scores with chance k / (n + 1). Below the lowest,
    the fitted tail takes over: a score is a log chance, so a tenth of the rate is log(10) lower.

    A score of -inf stands for a row that was taken for abnormal. It may be no more than the end of a heavy
    tail, so such rows use up as much as half of the rate.
    """
    if not len(normal := held_out[held_out > -np.inf]):
        return float(np.log(rate))
    rate -= min(1 - len(normal) / len(held_out), rate / 2)
    beyond = min(np.log(rate * (len(normal) + 1)), 0.0)
    return float(np.quantile(normal, rate, method="weibull") + beyond)
