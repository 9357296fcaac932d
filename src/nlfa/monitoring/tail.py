"""Turns distances into scores that compare across rows with different holes, and scores into a limit."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaln

from nlfa.model.packed import Floats

DOF_RANGE = 1.0, 1e5  # from Cauchy's tails to a Gaussian's
SMALLEST_CHANCE = 1e-250  # below this the incomplete beta function is about to underflow


@dataclass(frozen=True)
class Tail:
    """Normal rows as a multivariate t: a squared distance over n cells is `scale * n * F(n, dof)`.

    Hiding cells of a multivariate t changes n alone, so one fit serves every pattern of holes.
    """

    scale: float
    dof: float

    @classmethod
    def of(cls, distances: Floats, counts: Floats) -> "Tail":
        """By maximum likelihood. Every row must show a cell."""
        distances, b = np.maximum(distances, 1e-12), counts / 2

        def cost(logs: Floats) -> float:
            ratio, a = distances / np.exp(logs.sum()), np.exp(logs[1]) / 2
            return float(np.mean((a + b) * np.log1p(ratio) - b * np.log(ratio) + betaln(a, b)))

        start = np.log([np.median(distances / counts), 10.0])
        found = minimize(cost, start, method="L-BFGS-B", bounds=[(-30, 30), np.log(DOF_RANGE)])
        return cls(*map(float, np.exp(found.x)))

    def scores(self, distances: Floats, counts: Floats) -> Floats:
        """The log of the chance that a normal row lies farther out. An empty row gets 0."""
        a, b, ratio = self.dof / 2, np.maximum(counts, 1) / 2, distances / (self.scale * self.dof)
        x = 1 / (1 + ratio)
        chance = betainc(a, b, x)
        with np.errstate(all="ignore"):  # the leading term of the function's continued fraction
            far = (
                b * np.log(ratio) + (a + b) * np.log(x) - betaln(a, b) - np.log(a - a * x * (a + b) / (a + 1))
            )
            return np.where(chance > SMALLEST_CHANCE, np.log(chance), far)


def limit(held_out: Floats, rate: float) -> float:
    """The score below which a share `rate` of normal rows fall.

    A new row falls below the k-th lowest of n held-out scores with chance k / (n + 1). Below the lowest,
    the fitted tail takes over: a score is a log chance, so a tenth of the rate is log(10) lower.
    """
    beyond = min(np.log(rate * (len(held_out) + 1)), 0.0)
    return float(np.quantile(held_out, rate, method="weibull") + beyond)
