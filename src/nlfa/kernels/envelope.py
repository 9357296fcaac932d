"""A symmetric matrix whose entries lie near its diagonal, as the precision of a path in time does.

Column i is stored from the diagonal down, in `values[starts[i] : starts[i + 1]]`. No column ends above the
one before it, so the Cholesky factor fits in the same places, and so does all of the inverse that is needed.
"""

import math

from nlfa.kernels.arguments import Array
from nlfa.kernels.jit import entry
from nlfa.kernels.simd.lanes import splat, total
from nlfa.kernels.simd.matrix import chunks


@entry
def add_rows(
    values: Array, starts: Array, firsts: Array, places: Array, rows: Array,
    shared: Array, own: Array, scratch: Array,
) -> None:  # fmt: skip
    """Adds C C' for each of `rows`, where C holds the slopes of its residuals by the unknowns.

    Row t's unknowns are `firsts[t]` up to `firsts[t + 1]`, and `places` says which variable each one is.
    Slopes are (lags, variables, residuals). The leading variables have slopes of their `own` in each row.
    `scratch` is padded with zeros to whole lanes.
    """
    lags, _, width = shared.shape
    slopes = chunks(scratch)
    for r in range(len(rows)):
        t = rows[r]
        first = firsts[t + 1 - lags]
        for lag in range(lags):
            for i in range(firsts[t - lag], firsts[t - lag + 1]):
                source = own[r, lag, places[i]] if places[i] < own.shape[2] else shared[lag, places[i]]
                target = scratch[i - first]
                for k in range(width):
                    target[k] = source[k]
        count = firsts[t + 1] - first
        for a in range(count):
            column = values[starts[first + a] :]
            for b in range(count - a):
                product = splat(0.0)
                for k in range(slopes.cols):
                    product += slopes[a, k] * slopes[a + b, k]
                column[b] += total(product)


@entry
def factorise(values: Array, starts: Array) -> bool:
    """Replaces the matrix by its lower Cholesky factor L. Returns whether it was positive definite."""
    for i in range(len(starts) - 1):
        column = values[starts[i] : starts[i + 1]]
        if not column[0] > 0:
            return False
        scale = 1 / math.sqrt(column[0])
        for k in range(len(column)):
            column[k] *= scale
        for j in range(1, len(column)):
            later, rest, pivot = values[starts[i + j] :], column[j:], column[j]
            for k in range(len(rest)):
                later[k] -= pivot * rest[k]
    return True


@entry
def substitute(values: Array, starts: Array, x: Array, forward: bool) -> None:
    """Replaces x by L^-1 x if `forward`, and else by L^-T x."""
    n = len(x)
    for step in range(n):
        i = step if forward else n - 1 - step
        below, rest = values[starts[i] + 1 : starts[i + 1]], x[i + 1 :]
        value = x[i]
        if forward:
            value /= values[starts[i]]
            for k in range(len(below)):
                rest[k] -= below[k] * value
        else:
            for k in range(len(below)):
                value -= below[k] * rest[k]
            value /= values[starts[i]]
        x[i] = value


@entry
def invert(values: Array, starts: Array, inverse: Array) -> None:
    """Adds to `inverse` the entries of Z = (L L')^-1 in the envelope, by Takahashi's recursion:

    Z[i+1:, i] = -Z[i+1:, i+1:] L[i+1:, i] / L[i, i]
    Z[i, i] = (1 / L[i, i] - Z[i+1:, i]' L[i+1:, i]) / L[i, i]
    """
    for i in range(len(starts) - 2, -1, -1):
        column, result = values[starts[i] : starts[i + 1]], inverse[starts[i] : starts[i + 1]]
        for j in range(1, len(column)):
            later, rest, sums = inverse[starts[i + j] :], column[j:], result[j:]
            pivot, across = rest[0], 0.0
            for k in range(len(rest)):
                sums[k] -= later[k] * pivot
            for k in range(len(rest)):
                across += later[k] * rest[k]
            sums[0] -= across - later[0] * pivot
        along = 0.0
        for j in range(1, len(column)):
            result[j] /= column[0]
            along += result[j] * column[j]
        result[0] = (1 / column[0] - along) / column[0]
