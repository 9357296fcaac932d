"""Symmetric matrices packed by rows of their lower triangle, along an array's first axis."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from nlfa.kernels import parameters
from nlfa.kernels.simd.lanes import LANES

Floats: TypeAlias = NDArray[np.floating]
Indices: TypeAlias = NDArray[np.intp]
Mapper: TypeAlias = Callable[[Any, Any], Iterable[Any]]  # like `map`, but it may run the jobs on threads

SHARED_FROM = 100  # Gaussians; fewer are solved one by one sooner than their common eigenbasis is found
SHARD_TILES = 16  # of Gaussians, that a thread solves at a time


def size(n: int) -> int:
    return n * (n + 1) // 2


def order(packed_size: int) -> int:
    return math.isqrt(2 * packed_size)


@functools.cache
def positions(n: int) -> Indices:
    """Where entry (i, j) lies in the packed form."""
    i, j = np.indices((n, n))
    high = np.maximum(i, j)
    return high * (high + 1) // 2 + np.minimum(i, j)


@functools.cache
def _triangle(n: int) -> tuple[Indices, Indices]:
    return np.tril_indices(n)


@functools.cache
def diagonal(n: int) -> Indices:
    return positions(n).diagonal().copy()


@functools.cache
def multiplicity(n: int) -> Floats:
    """How often each packed entry occurs in the matrix, so that trace(a b) = a @ (multiplicity * b)."""
    return np.bincount(positions(n).ravel()).astype(float)


def pack(full: Floats) -> Floats:
    return full[_triangle(len(full))]


def unpack(packed: Floats) -> Floats:
    return packed[positions(order(len(packed)))]


def outer(vectors: Floats) -> Floats:
    i, j = _triangle(len(vectors))
    return vectors[i] * vectors[j]


def submatrix(packed: Floats, keep: Indices) -> Floats:
    return packed[positions(order(len(packed)))[np.ix_(keep, keep)][_triangle(len(keep))]]


def transformed(packed: Floats, matrix: Floats) -> Floats:
    """matrix @ a @ matrix' for each column a of `packed`."""
    return pack((matrix @ unpack(packed).transpose(2, 0, 1) @ matrix.T).transpose(1, 2, 0))


def padded(n: int) -> int:
    return -(-n // LANES) * LANES


def _pad(array: Floats, width: int) -> Floats:
    if array.shape[1] == width:
        return np.ascontiguousarray(array)
    result = np.zeros((len(array), width))
    result[:, : array.shape[1]] = array
    return result


class Gaussians(NamedTuple):
    """One Gaussian in each column."""

    means: Floats
    seconds: Floats  # packed second moments
    variances: Floats
    log_volumes: Floats  # half the log-determinant of the covariance; NaN if there is none
    traces: Floats  # of the second moment times the gram matrix


def _in_one_basis(gram: Floats, scales: Floats, prior: Floats, pull: Floats) -> Gaussians | None:
    """For one `gram`; None if the prior is not well positive.

    With V' prior V = I and V' gram V = diag(l), each covariance is V diag(1 / (1 + scale l)) V'.
    """
    try:
        sizes, V = scipy.linalg.eigh(unpack(gram), unpack(prior))
    except ValueError:
        return None
    sizes = np.maximum(sizes, 0)
    shrunk = 1 / (1 + np.outer(sizes, scales))
    turned = shrunk * (V.T @ pull)
    means, seconds = V @ turned, outer(V) @ shrunk
    for i, start in enumerate(positions(len(V))[0]):
        seconds[start : start + i + 1] += means[i] * means[: i + 1]
    volumes = np.linalg.slogdet(V)[1] + 0.5 * np.log(shrunk).sum(0)
    return Gaussians(means, seconds, V**2 @ shrunk, volumes, sizes @ (shrunk + turned**2))


def gaussians(gram: Floats, scales: Floats, prior: Floats, pull: Floats, each: Mapper = map) -> Gaussians:
    """Many Gaussians from their natural parameters; see `nlfa.kernels.parameters.solve`."""
    n, count, width = len(pull), len(scales), padded(len(scales))
    shared = gram.shape[1] == 1 and count > SHARED_FROM
    if shared and (found := _in_one_basis(gram[:, 0], scales, prior, pull)):
        return found
    means, seconds, summary = np.empty((n, width)), np.empty((len(gram), width)), np.empty((n + 2, width))
    gram = gram if gram.shape[1] == 1 < count else _pad(gram, width)
    arguments = gram, _pad(scales[None], width), prior[:, None], _pad(pull, width), means, seconds, summary

    def shard(first: int) -> None:
        last = min(first + SHARD_TILES, width // LANES)
        parameters.solve(first, last, np.empty((3 * (n + 1) ** 2, LANES)), *arguments)

    list(each(shard, range(0, width // LANES, SHARD_TILES)))
    means, seconds, summary = (np.ascontiguousarray(part[:, :count]) for part in (means, seconds, summary))
    return Gaussians(means, seconds, summary[:n], summary[n], summary[n + 1])


def gaussians_within(
    free: np.ndarray, gram: Floats, scales: Floats, prior: Floats, pull: Floats
) -> Gaussians:
    """Likewise, given that each is exactly 0 outside its column of `free`."""
    both = free.T[:, None] & free.T[:, :, None]
    precisions = np.where(both, unpack(scales * gram + prior[:, None]).T, np.eye(len(free)))
    covariances = np.linalg.inv(precisions) * both
    means = (covariances @ pull.T[:, :, None])[:, :, 0].T.copy()
    seconds, volumes = pack(covariances.T) + outer(means), -0.5 * np.linalg.slogdet(precisions)[1]
    traces = multiplicity(len(free)) @ (seconds * gram)
    return Gaussians(means, np.ascontiguousarray(seconds), covariances.diagonal(0, 1, 2).T, volumes, traces)
