"""The precision matrix of all the unknowns along a path. Time and memory are linear in its rows."""

import numpy as np

from nlfa.kernels import envelope
from nlfa.model.packed import Floats, Indices, padded

JITTERS = 0.0, 1e-10, 1e-6  # relative to the diagonal, in turn, should rounding spoil the factorisation


class PathPrecision:
    """Over the `free` entries of a (T, K) path, in which rows more than `lags` apart are not linked.

    Build it with `clear` and `add`, then `factorise`. Answers are (T, K), with 0 where a path is not free.
    """

    def __init__(self, free: np.ndarray, lags: int) -> None:
        self.free = free
        rows, places = np.nonzero(free)
        self._places = np.ascontiguousarray(places)
        self._firsts = np.append(0, np.cumsum(free.sum(1)))
        ends = self._firsts[np.minimum(rows + lags + 1, len(free))]
        self._starts = np.append(0, np.cumsum(ends - np.arange(len(rows))))
        self._values = np.zeros(self._starts[-1])

    def clear(self, diagonal: Floats) -> None:
        self._values[:] = 0
        self._values[self._starts[:-1]] = diagonal[self.free]

    def add(self, rows: Indices, shared: Floats, own: Floats) -> None:
        """Adds a standard normal residual for each of `rows`; see `nlfa.kernels.envelope.add_rows`."""
        lags, K, width = shared.shape
        arrays = (np.ascontiguousarray(part) for part in (rows, shared, own))
        scratch = np.zeros((lags * K, padded(width)))
        envelope.add_rows(self._values, self._starts, self._firsts, self._places, *arrays, scratch)

    def factorise(self) -> None:
        for jitter in JITTERS:
            factor = self._values.copy()
            factor[self._starts[:-1]] *= 1 + jitter
            if envelope.factorise(factor, self._starts):
                self._values = factor
                return
        raise FloatingPointError("the precision of the path is not positive definite")

    def solved(self, side: Floats) -> Floats:
        x = side[self.free]
        envelope.substitute(self._values, self._starts, x, True)
        envelope.substitute(self._values, self._starts, x, False)
        return self._scattered(x)

    def draw(self, rng: np.random.Generator) -> Floats:
        """A whole path with mean zero and this precision."""
        x = rng.normal(size=len(self._places))
        envelope.substitute(self._values, self._starts, x, False)
        return self._scattered(x)

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._values[self._starts[:-1]]).sum())

    def variances(self) -> Floats:
        return self._scattered(self._inverse()[self._starts[:-1]])

    def leading_covariances(self, count: int) -> Floats:
        """(T, count, count), of the first entries of each row, which must all be free."""
        i, j = np.indices((count, count))
        return self._inverse()[self._starts[self._firsts[:-1, None, None] + np.minimum(i, j)] + abs(i - j)]

    def _inverse(self) -> Floats:
        inverse = np.zeros(len(self._values))
        envelope.invert(self._values, self._starts, inverse)
        return inverse

    def _scattered(self, x: Floats) -> Floats:
        result = np.zeros(self.free.shape)
        result[self.free] = x
        return result
