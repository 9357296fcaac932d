"""The product of a sparse and a dense matrix, by which holes are paid for by their number."""

from nlfa.kernels.arguments import Array
from nlfa.kernels.jit import entry
from nlfa.kernels.simd.matrix import chunks

PANEL = 4  # vectors of the result that are summed at once; the dense matrix's width must be a multiple


@entry
def add_product(out: Array, base: Array, starts: Array, indices: Array, values: Array, dense: Array) -> None:
    """out = base + sparse @ dense, for one row `base` and a sparse matrix in compressed rows.

    It goes panel by panel, so that the part of `dense` that is gathered from stays in cache.
    """
    result, first, source = chunks(out), chunks(base), chunks(dense)
    for j in range(0, result.cols, PANEL):
        for i in range(result.rows):
            a, b, c, d = first[0, j], first[0, j + 1], first[0, j + 2], first[0, j + 3]
            for p in range(starts[i], starts[i + 1]):
                k, value = indices[p], values[p]
                a, b = a + value * source[k, j], b + value * source[k, j + 1]
                c, d = c + value * source[k, j + 2], d + value * source[k, j + 3]
            result[i, j], result[i, j + 1], result[i, j + 2], result[i, j + 3] = a, b, c, d
