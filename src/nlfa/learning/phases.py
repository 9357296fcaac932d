"""The networks that each phase starts from."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nlfa.learning.structure import Point
from nlfa.model import packed
from nlfa.model.hierarchy import Family, Scales
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import Data, Latents

import os


def _e(n, d):
    return float(os.environ.get(n, d))


FIRST_NOISE = _e(
    "N0", 0.3
)  # low enough to make a new second layer follow the data, high enough to let it move
FIRST_B_PRECISION = 1e4


def principal_components(filled: Floats, count: int) -> tuple[Floats, Floats]:
    """Unit-variance scores, and the standard deviation that each accounts for."""
    scores, sizes, _ = randomized_svd(filled - filled.mean(0), count, random_state=0)
    return scores * np.sqrt(len(filled)), sizes / np.sqrt(len(filled))


def _unsolved(D: int, H: int) -> dict[str, Floats]:
    return {"A": np.zeros((1 + H, D)), "AA": np.zeros((packed.size(1 + H), D)), "centres": np.zeros(H)}


def linear_start(data: Data, K: int, floor: Floats) -> Point:
    """Equation (2), from the principal components of the table with zeros in its holes."""
    D, none = data.values.shape[1], Scales.at(np.empty(0))
    rank = min(K, *data.values.shape)
    scores, sizes = np.zeros((data.n, K)), np.zeros(K)
    if rank:
        scores[:, :rank], sizes[:rank] = principal_components(np.nan_to_num(data.values), rank)
    noise = np.clip(sizes[-1] if K else 1.0, 0.01, 1.0) / 2
    net = Network(
        **_unsolved(D, K), B=np.empty((0, 1)), B_precision=np.empty((1, 0)),
        noise=Scales.at(np.full(D, noise)), A_scales=Scales.at(np.maximum(sizes, 0.01) / np.sqrt(D)),
        B_scales=none, s1_scales=none, A_biases=Family.around(), B_biases=Family.around(), floor=floor,
    )  # fmt: skip
    return Point.at_rest(net, Latents.at(scores, np.diag(noise / np.hypot(noise, sizes))))


def grown(
    linear: Point, factors: Floats, sizes: Floats, H: int, K: int, gain: float, rng: np.random.Generator
) -> Point:
    """Equation (3): a second layer on top of the linear model, whose first K latents become s1.

    `factors` are first guesses of s2, `sizes` their relative importance, and `gain` the typical size of
    a unit's input. With K = 0 this is equation (4).
    """
    old, Q = linear.net, factors.shape[1]
    scale = gain * np.append(1, sizes / np.linalg.norm(sizes))
    B = rng.normal(size=(H, 1 + Q)) * scale
    B[:K] *= 0.1  # the units that s1 feeds start almost silent, so A keeps its meaning
    first = np.sqrt((old.A[1 : 1 + K] ** 2).sum(1))
    net = old.changed(
        **_unsolved(old.D, H), B=B, B_precision=np.tile(packed.pack(FIRST_B_PRECISION * np.eye(1 + Q))[:, None], H),
        noise=Scales.at(np.full(old.D, FIRST_NOISE)), A_scales=Scales.at(np.full(H, 1 / gain)),
        B_scales=Scales.at(scale[1:]), s1_scales=Scales.at(np.full(K, 0.5)), B_biases=Family.around(),
    )  # fmt: skip
    spread = np.append(
        1 / np.hypot(1, 10 * sizes / sizes.max()), 0.5 / np.hypot(1, 10 * first / first.max(initial=1e-9))
    )
    means = np.column_stack([factors, 0.5 * linear.latents.means[:, :K]])
    return Point.at_rest(net, Latents.at(means, np.diag(spread), linear.latents.weights))
