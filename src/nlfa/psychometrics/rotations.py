"""Rotations to simple structure.

Each takes (..., columns, factors) loadings L of uncorrelated factors, and returns a matrix T. The new factors
have unit variances, the pattern L T and the correlations inverse(T' T).
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from nlfa.model.packed import Floats, Indices

OBLIQUE = ("oblimin", "promax")
ROTATIONS = ("varimax", *OBLIQUE)
PROMAX_POWER = 4  # as in psych and SPSS
RANDOM_STARTS = 10  # of oblimin, beside varimax's solution: its criterion has local minima
MOST_STEPS, FLAT = 1000, 1e-6  # oblimin stops at this slope, relative to the loadings' fourth powers
RECALLED = 10  # a step of oblimin must beat the worst of so many before it
# A direction whose standardised loadings are shorter explains under 1% of one column. It is not rotated:
# nothing would hold its correlations with the others.
SHORTEST = 0.1


def _normalised(loadings: Floats) -> Floats:
    """Kaiser's normalisation: each column of the table counts alike, whatever its communality."""
    return loadings / np.maximum(np.linalg.norm(loadings, axis=-1, keepdims=True), 1e-12)


def varimax(loadings: Floats, tolerance: float = 1e-12) -> Floats:
    """The orthogonal T that makes the squares of the normalised loadings most uneven (Kaiser, 1958).

    Each pair of factors x, y is turned by its best angle, which for w = (x + iy)^2 is arg(var w) / 4, where
    var w = mean(w^2) - mean(w)^2. The pairs of a round, as in a tournament, turn at once.
    """
    n, D = loadings.shape[-1], loadings.shape[-2]
    both = np.concatenate(
        [_normalised(loadings), np.broadcast_to(np.eye(n), (*loadings.shape[:-2], n, n))], -2
    )
    seats = np.arange(n + n % 2)
    for _ in range(MOST_STEPS):
        largest = 0.0
        for turn in range(len(seats) - 1):
            pairs = np.append(0, np.roll(seats[1:], turn)).reshape(2, -1)
            pairs = np.array([pairs[0], pairs[1, ::-1]])
            x, y = pairs[:, (pairs < n).all(0)]
            planes = both[..., x] + 1j * both[..., y]
            w = planes[..., :D, :] ** 2
            spread = (w * w).mean(-2) - w.mean(-2) ** 2
            planes *= np.exp(-0.25j * np.angle(spread))[..., None, :]
            both[..., x], both[..., y] = planes.real, planes.imag
            largest = max(largest, (np.abs(spread) - spread.real).max(initial=0))
        if largest <= tolerance:
            break
    return both[..., D:, :]


def promax(loadings: Floats, tolerance: float = 1e-12) -> Floats:
    """The least-squares map of normalised varimax loadings V to sign(V) V^4 (Hendrickson and White, 1964)."""
    rotation = varimax(loadings, tolerance)
    turned = _normalised(loadings) @ rotation
    target = turned * np.abs(turned) ** (PROMAX_POWER - 1)
    fitted = rotation @ np.linalg.solve(turned.mT @ turned, turned.mT @ target)
    return fitted * np.linalg.norm(np.linalg.inv(fitted), axis=-1)[..., None, :]


def _quartimin(loadings: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """The criterion and its gradient along the unit rows of `axes`, which is inverse(T). For P = L T,

    criterion = sum over columns j and factors k != l of P_jk^2 P_jl^2 / 4
    """
    turn = np.linalg.inv(axes)
    pattern = loadings @ turn
    squares = pattern**2
    others = squares.sum(-1, keepdims=True) - squares
    gradient = -pattern.mT @ (pattern * others) @ turn.mT
    gradient -= axes * (axes * gradient).sum(-1, keepdims=True)
    return (squares * others).sum((-2, -1)) / 4, gradient


def oblimin_from(loadings: Floats, starts: Floats, flat: float = FLAT) -> tuple[Floats, Floats]:
    """The nearest minimum of the quartimin criterion from each of a stack of T, and the criterion there.

    This is gradient projection (Jennrich, 2002), with the step lengths of Barzilai and Borwein (1988).
    """
    loadings = np.broadcast_to(loadings, (len(starts), *loadings.shape[-2:]))
    size = ((loadings**2).sum(-1) ** 2).sum(-1)
    axes, steps = np.linalg.inv(starts), 1 / size
    values, gradients = _quartimin(loadings, axes)
    recent = np.tile(values, (RECALLED, 1))
    for count in range(MOST_STEPS):
        going = np.flatnonzero(np.linalg.norm(gradients, axis=(1, 2)) > flat * size)
        if not len(going):
            break
        tried = _normalised(axes[going] - steps[going, None, None] * gradients[going])
        value, gradient = _quartimin(loadings[going], tried)
        moves, changes = tried - axes[going], gradient - gradients[going]
        bends = np.maximum(np.abs((moves * changes).sum((1, 2))), 1e-300)
        better = value < recent[:, going].max(0)
        steps[going] = np.where(better, (moves**2).sum((1, 2)) / bends, steps[going] / 4)
        kept = going[better]
        axes[kept], values[kept], gradients[kept] = tried[better], value[better], gradient[better]
        recent[count % RECALLED] = values
    return np.linalg.inv(axes), values


def oblimin(loadings: Floats) -> Floats:
    """Direct oblimin with gamma = 0 and without normalisation, as in psych: the best of several starts."""
    n = loadings.shape[1]
    random = np.linalg.qr(np.random.default_rng(0).normal(size=(RANDOM_STARTS, n, n)))[0]
    turns, values = oblimin_from(loadings, np.concatenate([varimax(loadings)[None], random]))
    return turns[values.argmin()]


def principal(loadings: Floats, left_out: int = 0) -> tuple[Floats, int]:
    """The orthogonal T to principal axes, longest first, and how many of them are to be rotated."""
    squares, turn = np.linalg.eigh(loadings.mT @ loadings)
    long = int((squares > SHORTEST**2).sum(-1).min())
    return turn[..., ::-1].copy(), min(long, loadings.shape[-1] - left_out)


def oblique(loadings: Floats, rotation: str, left_out: int = 0) -> Floats:
    """T for one of `OBLIQUE`, from standardised loadings. The weakest principal axes are `left_out`."""
    turn, count = principal(loadings, left_out)
    if count > 1:
        turn[:, :count] @= (oblimin if rotation == "oblimin" else promax)(loadings @ turn[:, :count])
    return turn


def matched(reference: Floats, loadings: Floats) -> tuple[Indices, Indices, Floats]:
    """Pairs the factors of two solutions: their positions in each, and Tucker's congruence of each pair.

    congruence = a . b / (|a| |b|), for the loadings a and b of two factors
    """
    congruences = _normalised(reference.T) @ _normalised(loadings.T).T
    ours, theirs = linear_sum_assignment(np.abs(congruences), maximize=True)
    return ours, theirs, congruences[ours, theirs]
