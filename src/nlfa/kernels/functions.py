"""The logarithm, the exponential and the moments of an asinh unit, on lanes."""

import math

import numpy as np

from nlfa.kernels.jit import inlined, inner
from nlfa.kernels.simd.lanes import Vec, copysign, exponent, power_of_two, splat, sqrt
from nlfa.kernels.simd.matrix import Mat

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
TINY_VARIANCE = 1e-18  # keeps a unit's slope defined when its input is certain
_NEAR, _FAR = float(NODES[3]), float(NODES[4])
_W_FAR, _W_NEAR, _W_CENTRE = (float(w) for w in WEIGHTS[:3])
_INVERSE_FACTORIALS = np.array([1 / math.factorial(n) for n in range(13)])
_LOG2, _ROOT2 = math.log(2), math.sqrt(2)

# What the forward pass keeps of a unit whose input is N(y, v): its mean, its slope g, the variance that
# the slope leaves over, the part of v that the latents cause, and derivatives by y and by v.
MEAN, SLOPE, RESIDUAL_VARIANCE, CAUSED, MEAN_Y, MEAN_V, SLOPE_Y, SLOPE_V, VAR_Y, VAR_V = range(10)
UNIT_FIELDS = 10


@inlined
def _log_series(k: Vec, s: Vec) -> Vec:
    """log(2^k (1 + s) / (1 - s)), for |s| < 0.172."""
    t = s * s
    t2 = t * t
    t4 = t2 * t2
    low = (2 + t * (2 / 3)) + t2 * (2 / 5 + t * (2 / 7))
    high = (2 / 9 + t * (2 / 11)) + t2 * (2 / 13 + t * (2 / 15))
    return k * _LOG2 + s * (low + t4 * (high + t4 * (2 / 17 + t * (2 / 19))))


@inlined
def log(x: Vec) -> Vec:
    """For positive, finite x; the error is a few units in the last place."""
    k = exponent(x * _ROOT2)
    centre = power_of_two(k)
    return _log_series(k, (x - centre) / (x + centre))


@inlined
def _asinh(x: Vec, root: Vec) -> tuple[Vec, Vec]:
    """log(x + root) and its slope 1 / root, for root = sqrt(1 + x^2). One division serves both."""
    u = copysign(x, 1.0) + root
    k = exponent(u * _ROOT2)
    centre = power_of_two(k)
    inverse = 1.0 / ((u + centre) * root)
    return copysign(_log_series(k, (u - centre) * root * inverse), x), (u + centre) * inverse


@inlined
def exp(x: Vec) -> Vec:
    """For x <= 0; anything below -700 counts as -700."""
    x = max(x, -700.0)
    k = (x * (1 / _LOG2) + 1.5 * 2.0**52) - 1.5 * 2.0**52  # rounds to a whole number
    r, even, odd = x - k * _LOG2, splat(0.0), splat(0.0)
    for n in range(12, 0, -2):  # two short chains keep the processor busier than one long one
        even = even * (r * r) + _INVERSE_FACTORIALS[n]
        odd = odd * (r * r) + _INVERSE_FACTORIALS[n - 1]
    return (1.0 + r * (odd + r * even)) * power_of_two(k)


@inner
def log_diagonal(a: Mat) -> Vec:
    """The sum of the logarithms of the diagonal."""
    result = splat(0.0)
    for i in range(a.rows):
        result += log(a[i, i])
    return result


@inner
def unit_moments(unit: Mat, y: Mat, v: Mat, f: Mat, d: Mat) -> None:
    """Five-point Gauss-Hermite moments of asinh(N(y, v)). `f` and `d` are scratch, five rows a unit."""
    # Short loops of independent steps keep the divider busy; one long loop would wait on it.
    for h in range(y.rows):
        v[h] = sd = sqrt(v[h] + TINY_VARIANCE)
        f[5 * h], f[5 * h + 1], f[5 * h + 2] = y[h], y[h] + _NEAR * sd, y[h] - _NEAR * sd
        f[5 * h + 3], f[5 * h + 4] = y[h] + _FAR * sd, y[h] - _FAR * sd
    for i in range(f.rows):
        d[i] = sqrt(1.0 + f[i] * f[i])
    for i in range(f.rows):
        f[i], d[i] = _asinh(f[i], d[i])
    for h in range(y.rows):
        i, inverse = 5 * h, 1.0 / v[h]
        a, b, c, e = f[i + 1] - f[i], f[i + 2] - f[i], f[i + 3] - f[i], f[i + 4] - f[i]
        da, db, dc, de = _W_NEAR * d[i + 1], _W_NEAR * d[i + 2], _W_FAR * d[i + 3], _W_FAR * d[i + 4]
        shift = _W_NEAR * (a + b) + _W_FAR * (c + e)
        g = (_W_NEAR * _NEAR * (a - b) + _W_FAR * _FAR * (c - e)) * inverse
        variance = _W_NEAR * (a * a + b * b) + _W_FAR * (c * c + e * e) - shift * shift
        d0, d1 = _W_CENTRE * d[i] + (da + db) + (dc + de), _NEAR * (da - db) + _FAR * (dc - de)
        d2 = _NEAR * _NEAR * (da + db) + _FAR * _FAR * (dc + de)
        unit[h, MEAN], unit[h, SLOPE] = f[i] + shift, g
        unit[h, RESIDUAL_VARIANCE] = variance - g * g * unit[h, CAUSED]
        unit[h, MEAN_Y], unit[h, MEAN_V] = d0, 0.5 * d1 * inverse
        unit[h, SLOPE_Y], unit[h, SLOPE_V] = d1 * inverse, 0.5 * (d2 - g) * inverse * inverse
        unit[h, VAR_Y] = 2.0 * (a * da + b * db + c * dc + e * de - shift * d0)
        unit[h, VAR_V] = (_NEAR * (a * da - b * db) + _FAR * (c * dc - e * de) - shift * d1) * inverse
