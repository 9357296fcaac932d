"""Small-matrix algebra on a tile. Symmetric matrices are packed by rows of their lower triangle."""

import numpy as np

from nlfa.kernels.jit import inner
from nlfa.kernels.lanes import LANES, Vec, splat, sqrt, total
from nlfa.kernels.matrix import Mat, narrow, take

# Modes of `multiply`; LOWER may leave entries above the diagonal unwritten. As NumPy integers they
# share one compiled version, where Numba would specialise on each Python constant.
SET, ADD, LOWER = np.arange(3)


@inner
def _multiply(out: Mat, a: Mat, b: Mat, mode: int) -> None:
    # Blocks of 3 x 2 entries stay in registers. At an edge a block repeats its last row or column.
    for i in range(0, out.rows, 3):
        i1, i2 = min(i + 1, out.rows - 1), min(i + 2, out.rows - 1)
        for j in range(0, i2 + 1 if mode & LOWER else out.cols, 2):
            j1 = min(j + 1, out.cols - 1)
            c00 = c01 = c10 = c11 = c20 = c21 = splat(0.0)
            if mode & ADD:
                c00, c01, c10, c11 = out[i, j], out[i, j1], out[i1, j], out[i1, j1]
                c20, c21 = out[i2, j], out[i2, j1]
            if j1 == j:
                for k in range(a.cols):
                    b0 = b[k, j]
                    c00, c10, c20 = c00 + a[i, k] * b0, c10 + a[i1, k] * b0, c20 + a[i2, k] * b0
            else:
                for k in range(a.cols):
                    b0, b1 = b[k, j], b[k, j1]
                    c00, c01 = c00 + a[i, k] * b0, c01 + a[i, k] * b1
                    c10, c11 = c10 + a[i1, k] * b0, c11 + a[i1, k] * b1
                    c20, c21 = c20 + a[i2, k] * b0, c21 + a[i2, k] * b1
                out[i, j1], out[i1, j1], out[i2, j1] = c01, c11, c21
            out[i, j], out[i1, j], out[i2, j] = c00, c10, c20


@inner
def _apply(out: Mat, a: Mat, b: Mat, mode: int) -> None:
    # A single column needs more rows in flight to hide the latency of each multiply-add.
    last = out.rows - 1
    for i in range(0, out.rows, 5):
        i1, i2, i3, i4 = min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last)
        c0 = c1 = c2 = c3 = c4 = splat(0.0)
        if mode & ADD:
            c0, c1, c2, c3, c4 = out[i], out[i1], out[i2], out[i3], out[i4]
        for k in range(a.cols):
            x = b[k]
            c0, c1, c2 = c0 + a[i, k] * x, c1 + a[i1, k] * x, c2 + a[i2, k] * x
            c3, c4 = c3 + a[i3, k] * x, c4 + a[i4, k] * x
        out[i], out[i1], out[i2], out[i3], out[i4] = c0, c1, c2, c3, c4


@inner
def multiply(out: Mat, a: Mat, b: Mat, mode: int) -> None:
    """out = a b, or out += a b. `a` may be shared by the tile's rows."""
    if out.cols == 1:
        _apply(out, a, b, mode)
    else:
        _multiply(out, a, b, mode)


@inner
def add_outer(out: Mat, left: Mat, right: Mat, free: Mat) -> None:
    """Adds the sum over the tile's rows of left right' to `out`, whose lanes run along `right`."""
    turned, free = take(free, LANES, out.cols)
    width = out.cols * LANES
    source, target = (
        narrow(right, 0, right.rows, LANES, right.down, 1),
        narrow(turned, 0, LANES, width, width, 1),
    )
    for lane in range(LANES):
        turned[lane, out.cols - 1] = 0.0
    for j in range(right.rows):
        for lane in range(LANES):
            target[lane, j] = source[j, lane]
    multiply(out, narrow(left, 0, left.rows, LANES, left.down, 1), turned, ADD)


@inner
def add_totals(out: Mat, a: Mat) -> None:
    """Adds each entry's sum over the lanes to the numbers in `out`."""
    for i in range(a.rows):
        for j in range(a.cols):
            out[i, j] += total(a[i, j])


@inner
def clear(out: Mat) -> None:
    for i in range(out.rows):
        for j in range(out.cols):
            out[i, j] = 0.0


@inner
def scale(out: Mat, a: Mat, factor: Vec) -> None:
    for i in range(out.rows):
        for j in range(out.cols):
            out[i, j] = a[i, j] * factor


@inner
def pack(out: Mat, a: Mat) -> None:
    p = 0
    for i in range(a.rows):
        for j in range(i + 1):
            out[p] = a[i, j]
            p += 1


@inner
def unpack(out: Mat, packed: Mat) -> None:
    p = 0
    for i in range(out.rows):
        for j in range(i + 1):
            out[i, j] = out[j, i] = packed[p]
            p += 1


@inner
def cholesky(out: Mat, a: Mat, floor: Vec) -> Vec:
    """The lower factor of `a`, with its diagonal inverted. Returns 1 where every pivot exceeded `floor`."""
    fine = splat(1.0)
    for j in range(a.rows):
        pivot = a[j, j]
        for k in range(j):
            pivot -= out[j, k] * out[j, k]
        fine *= pivot > floor
        out[j, j] = inverse = 1.0 / sqrt(pivot)
        for i in range(j + 1, a.rows, 2):
            i1 = min(i + 1, a.rows - 1)
            x, y = a[i, j], a[i1, j]
            for k in range(j):
                x, y = x - out[i, k] * out[j, k], y - out[i1, k] * out[j, k]
            out[i, j], out[i1, j] = x * inverse, y * inverse
    return fine


@inner
def divide(out: Mat, a: Mat, factor: Mat) -> None:
    """out = a R^-T, for a factor R from `cholesky`. `out` may be `a`."""
    for j in range(a.cols):
        for i in range(0, a.rows, 3):
            i1, i2 = min(i + 1, a.rows - 1), min(i + 2, a.rows - 1)
            x, y, z = a[i, j], a[i1, j], a[i2, j]
            for k in range(j):
                r = factor[j, k]
                x, y, z = x - out[i, k] * r, y - out[i1, k] * r, z - out[i2, k] * r
            out[i, j], out[i1, j], out[i2, j] = x * factor[j, j], y * factor[j, j], z * factor[j, j]
