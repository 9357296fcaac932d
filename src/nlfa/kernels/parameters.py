"""Updates of the posteriors that all rows share: rows of weights, and log standard deviations."""

import math
from typing import Any, TypeAlias

from nlfa.kernels.algebra import SET, cholesky, multiply, pack
from nlfa.kernels.functions import log_diagonal
from nlfa.kernels.jit import entry, inner
from nlfa.kernels.simd.lanes import splat, where
from nlfa.kernels.simd.matrix import chunks, shared, take

Array: TypeAlias = Any

TOP_VARIANCE = 100.0**2  # of the top-level priors: flat in effect, yet proper, so that costs compare
LOG_STD_LIMIT = 30.0  # keeps exp(2 v) far from overflow


@entry
def solve(
    scratch: Array, gram: Array, scales: Array, prior: Array, pull: Array,
    means: Array, seconds: Array, summary: Array,
) -> None:  # fmt: skip
    """For each column c, the Gaussian with precision scales[c] gram[:, c] + prior and mean precision^-1 pull.

    `gram` may have one column for all. `seconds` gets the packed second moments. The rows of `summary`
    get the variances, half the log-determinant of the covariance (NaN if there is none), and
    trace(second moment x gram).
    """
    n, common = len(pull), gram.shape[1] == 1
    own, free = take(chunks(scratch), len(gram), 1)
    a, free = take(free, n, n)
    root, free = take(free, n, n + 1)
    b, free = take(free, n, 1)
    for c in range(chunks(means).cols):
        second, out = chunks(seconds)[:, c:], chunks(summary)[:, c:]
        p = 0
        for i in range(n):
            for j in range(i + 1):
                own[p] = splat(shared(gram)[p]) if common else chunks(gram)[p, c]
                a[i, j] = chunks(scales)[0, c] * own[p] + shared(prior)[p]
                p += 1
        fine = cholesky(a, a, splat(0.0))
        out[n] = where(fine, log_diagonal(a), math.nan)
        for i in range(n):  # the inverse of the factor, transposed
            for j in range(i):
                root[i, j] = 0.0
            root[i, i] = a[i, i]
        for j in range(n):
            for i in range(j):
                x = splat(0.0)
                for k in range(i, j):
                    x -= root[i, k] * a[j, k]
                root[i, j] = x * a[j, j]
        multiply(b, root[:, :n].T, chunks(pull)[:, c:], SET)
        multiply(root[:, n:], root[:, :n], b, SET)
        for i in range(0, n, 6):  # row i of the root starts at column i
            multiply(a[i : i + 6, : i + 6], root[i : i + 6, i:], root.T[i:, :], SET)
        pack(second, a)
        trace, p = splat(0.0), 0
        for i in range(n):
            chunks(means)[i, c] = root[i, n]
            variance = splat(0.0)
            for j in range(i, n):
                variance += root[i, j] * root[i, j]
            out[i] = variance
            for j in range(i + 1):
                trace += (1.0 if i == j else 2.0) * a[i, j] * own[p]
                p += 1
        out[n + 1] = trace


@inner
def _log_std(
    m: float, s: float, count: float, squares: float, centre: float, pull: float, low: float, high: float
) -> tuple[float, float, float]:
    """Newton steps on q(v) = N(m, s) for `count` values of spread exp(v), under v ~ N(centre, 1 / pull).

    Returns m, s and the values' cost with q(v)'s entropy.
    """
    m = min(max(m, low), high)
    for _ in range(30):
        load = squares * math.exp(2 * s - 2 * m)
        new = min(
            max(m + min(max((load - count - pull * (m - centre)) / (2 * load + pull), -1.0), 1.0), low), high
        )
        load *= math.exp(2 * (m - new))
        change, m, old = abs(new - m), new, s
        s = min(s * math.exp(-math.log(s * (2 * load + pull)) / (1 + 4 * s * load / (2 * load + pull))), 2.0)
        if change + abs(s - old) < 1e-7:
            break
    cost = count * (m + 0.5 * math.log(2 * math.pi)) + 0.5 * squares * math.exp(2 * s - 2 * m)
    return m, s, cost - 0.5 * math.log(2 * math.pi * math.e * s)


@inner
def _top_cost(m: float, s: float) -> float:
    return 0.5 * ((m * m + s) / TOP_VARIANCE + math.log(2 * math.pi * TOP_VARIANCE))


@inner
def _family(family: Array, means: Array, variances: Array, narrowest: float) -> float:
    n, precision = len(means), math.exp(2 * family[3] - 2 * family[2])
    spread, centre = 1 / (n * precision + 1 / TOP_VARIANCE), 0.0
    for i in range(n):
        centre += spread * precision * means[i]
    squares = n * spread
    for i in range(n):
        squares += (means[i] - centre) ** 2 + variances[i]
    m, s, cost = _log_std(
        family[2], family[3], float(n), squares, 0.0, 1 / TOP_VARIANCE, math.log(narrowest), LOG_STD_LIMIT
    )
    family[0], family[1], family[2], family[3] = centre, spread, m, s
    return cost + _top_cost(m, s) + _top_cost(centre, spread) - 0.5 * math.log(2 * math.pi * math.e * spread)


@entry
def update_family(family: Array, means: Array, variances: Array, narrowest: float) -> float:
    """Updates the shared mean and log standard deviation of some Gaussians, in place. Returns the cost."""
    return _family(family, means, variances, narrowest)


@entry
def update_scales(
    m: Array, s: Array, family: Array, counts: Array, squares: Array, ceiling: float, narrowest: float
) -> float:
    """Updates a family of log standard deviations and then its prior, in place. Returns the cost."""
    pull, cost = math.exp(2 * family[3] - 2 * family[2]), 0.0
    for i in range(len(m)):
        m[i], s[i], own = _log_std(
            m[i], s[i], counts[i], squares[i], family[0], pull, -LOG_STD_LIMIT, ceiling
        )
        cost += own
    return cost + _family(family, m, s, narrowest)
