"""The cost of knowing only that a Gaussian value lies between two cuts.

With a = (low - f) / sigma and b = (high - f) / sigma, a cell has probability P = Phi(b) - Phi(a). Its cost
is the mean of -log P over f ~ N(m, v), by five-point Gauss-Hermite quadrature. The derivatives are those of
the quadrature itself.
"""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from nlfa.kernels.arguments import Array
from nlfa.kernels.functions import NODES, WEIGHTS, exp, log
from nlfa.kernels.jit import entry, inlined
from nlfa.kernels.simd.lanes import Vec, copysign, splat, sqrt, where
from nlfa.kernels.simd.matrix import chunks

LOW, HIGH, MEAN, VARIANCE, NOISE = range(5)
# The cost, sigma dl/dm, 2 sigma^2 dl/dv, dl/dlog(sigma), and -dl/dlog(high - low) about a fixed centre.
COST, BY_MEAN, BY_VARIANCE, BY_NOISE, BY_WIDTH = range(5)
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def _mills_polynomial() -> np.ndarray:
    """Mills' ratio over t, as a polynomial in 2 t - 1, where t = 1 / (1 + x / 4). The error is near 1e-12."""

    def scaled(u: Any) -> Any:
        t = (u + 1) / 2
        return math.sqrt(math.pi / 2) * erfcx(4 * (1 / t - 1) / math.sqrt(2)) / t

    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(scaled, 17))[::-1].copy()


_MILLS = _mills_polynomial()


@inlined
def _mills(x: Vec) -> Vec:
    """(1 - Phi(x)) / phi(x), for x >= 0."""
    t = 1.0 / (1.0 + 0.25 * x)
    u = 2.0 * t - 1.0
    even, odd = splat(0.0), splat(0.0)
    for i in range(0, len(_MILLS), 2):
        odd = odd * (u * u) + _MILLS[i]
        even = even * (u * u) + _MILLS[i + 1]
    return (even + odd * u) * t


@entry
def interval_costs(cells: Array, results: Array) -> None:
    """Both arrays have five rows, as named above, and a column for each cell."""
    given, out = chunks(cells), chunks(results)
    for j in range(given.cols):
        inverse = 1.0 / sqrt(given[NOISE, j])
        spread = sqrt(given[VARIANCE, j]) * inverse + 1e-6
        low = (given[LOW, j] - given[MEAN, j]) * inverse
        high = (given[HIGH, j] - given[MEAN, j]) * inverse
        for field in range(out.rows):
            out[field, j] = 0.0
        for k in range(len(NODES)):
            # Mirrored if need be, so that a is the nearer cut. Far in a tail, P is kept in units of phi(a).
            side = copysign(1.0, low + high - 2.0 * NODES[k] * spread)
            first, second = side * (low - NODES[k] * spread), side * (high - NODES[k] * spread)
            a, b = min(first, second), max(first, second)
            inside, log_density = a < 0.0, -0.5 * a * a - _HALF_LOG_2PI
            at_a = where(inside, exp(log_density), 1.0)
            at_b = at_a * exp(min(0.5 * (a - b) * (a + b), 0.0))
            near = _mills(copysign(a, 1.0))
            P = max(where(inside, 1.0 - at_a * near, near) - at_b * _mills(b), 1e-300)
            share = WEIGHTS[k] / P
            by_mean = side * (at_b - at_a) * share
            out[COST, j] -= WEIGHTS[k] * (log(P) + where(inside, 0.0, log_density))
            out[BY_MEAN, j] += by_mean
            out[BY_VARIANCE, j] += NODES[k] * by_mean / spread
            out[BY_NOISE, j] += (b * at_b - a * at_a) * share
            out[BY_WIDTH, j] += 0.5 * (b - a) * (at_a + at_b) * share
