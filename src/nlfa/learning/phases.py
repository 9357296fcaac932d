"""The networks that each phase starts from."""

from typing import Any

import numpy as np

from nlfa.learning.embeddings import principal_components, unexplained
from nlfa.learning.structure import VariationalState
from nlfa.model import packed
from nlfa.model.cells import Cells
from nlfa.model.hyperpriors import Hyperprior, LogStdPosterior
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import Latents

LEAST_NOISE = 1e-5  # of a standardised column; keeps the precisions well inside double precision
LEAST_DISCRETE_NOISE = 0.05  # a level that is predicted without fail would drive its noise to nothing
FIRST_NOISE = 0.3  # low enough to make a new second layer follow the data, high enough to let it move
FIRST_GAIN = 2.0  # the spread of a new unit's input; nearly linear units take long to find their bends
FIRST_B_PRECISION = 1e4
FIRST_KNOWN_STD = 0.3  # of the known inputs' direct weights
KNOWN_GAIN = 0.5  # times `gain`: how far they together move a new unit's input
# Latents that carry on from the linear model must outweigh the new units' outputs, or A passes them over.
S1_INHERITED_STD, S1_FRESH_STD = 3.0, 0.5


def _unsolved(D: int, H: int) -> dict[str, Any]:
    return {"A": np.zeros((1 + H, D)), "AA": np.zeros((packed.size(1 + H), D)), "centres": np.zeros(H)}


def noise_floor(cells: Cells) -> Floats:
    """A value that many rows share could be hit exactly, and that would outweigh all other columns.

    So ties count as rounding: to lump a share p of a uniform variable loses p^3 of its variance.
    """
    continuous = cells.seen.copy()
    for likelihood in cells.likelihoods:
        continuous[:, likelihood.columns] = likelihood.continuous(cells.recorded[:, likelihood.columns])
    floor = np.where((cells.seen & ~continuous).any(0), LEAST_DISCRETE_NOISE, LEAST_NOISE) ** 2
    for j, column in enumerate(cells.recorded.T[: len(floor)]):
        own = np.sort(column[continuous[:, j]])
        if not (own[1:] == own[:-1]).any():
            continue
        counts = np.unique(own, return_counts=True)[1]
        floor[j] = max(floor[j], (((counts - 1) / max(cells.seen[:, j].sum() - 1, 1)) ** 3).sum())
    return floor


def linear_start(data: Cells, K: int, dof: float = 0.0) -> VariationalState:
    """Equation (2), from the principal components of the table with zeros in its holes."""
    D, U = data.values.shape[1], data.U
    scores, sizes = principal_components(unexplained(np.nan_to_num(data.values), data.known), K)
    noise = np.clip(sizes[-1] if K else 1.0, 1e-4, 1.0) / 2
    A_stds = np.append(np.full(U, FIRST_KNOWN_STD), np.maximum(sizes, noise) / np.sqrt(D))
    net = Network(
        **_unsolved(D, U + K),
        B=np.empty((0, 1 + U)),
        B_precision=np.empty((packed.size(1 + U), 0)),
        noise=LogStdPosterior.at(np.full(D, noise)),
        A_scales=LogStdPosterior.at(A_stds),
        B_scales=LogStdPosterior.at(np.empty(0)),
        s1_scales=LogStdPosterior.at(np.empty(0)),
        A_biases=Hyperprior(),
        B_biases=Hyperprior(),
        floor=noise_floor(data),
        dof=dof,
        likelihoods=data.likelihoods,
        U=U,
    )
    spread = np.diag(noise / np.hypot(noise, sizes))
    return VariationalState.at_rest(net, Latents.at(scores, spread, known=data.known))


def common_start(point: VariationalState, data: Cells, filled: Floats) -> VariationalState:
    """Equation (2) afresh, with only what the columns of a linear model have in common.

    A latent can stand in for one column's noise, and such a model cannot give up its latents one by one. Here
    each noise starts as what the other columns leave, psi = 1 / diag(C^-1) for the model's covariance C, and
    the latents are the principal components of y / sqrt(psi) that stand out of that noise.
    """
    net, W = point.net, point.net.output_weights
    C = W.T @ W + np.diag(1 / net.noise.precision)
    noise = np.linalg.inv(C).diagonal() ** -0.5
    sizes, axes = np.linalg.eigh(C / np.outer(noise, noise))
    clear = np.flatnonzero(sizes > (1 + np.sqrt(net.D / data.n)) ** 2)[::-1]
    sizes, axes, start = sizes[clear], axes[:, clear], linear_start(data, len(clear), net.dof)
    means = (filled - filled.mean(0)) / noise @ axes * np.sqrt(sizes - 1) / sizes
    latents = Latents.at(means, np.diag(sizes**-0.5), known=data.known)
    return VariationalState.at_rest(start.net.changed(noise=LogStdPosterior.at(noise)), latents)


def grown(
    linear: VariationalState, guess: tuple[Floats, Floats], H: int, K: int, rng: np.random.Generator,
    gain: float = FIRST_GAIN, noise: float = FIRST_NOISE, inherit: bool = True,
) -> VariationalState:  # fmt: skip
    """Equation (3): a second layer of H units on top of the linear model. With K = 0, equation (4).

    `guess` holds first values of s2 and their relative sizes. s1 has K latents, which carry on from the
    linear model's if `inherit`, and otherwise start at their prior and take up what s2 leaves.
    """
    old, (factors, sizes) = linear.net, guess
    U, kept = old.U, min(K, old.K) if inherit else 0
    s1_std = S1_INHERITED_STD if kept else S1_FRESH_STD
    sizes = np.maximum(sizes, 1e-3 * sizes.max() + 1e-12)
    scale = gain * np.concatenate([[1], np.full(U, KNOWN_GAIN) / np.sqrt(U), sizes / np.linalg.norm(sizes)])
    precision = packed.pack(FIRST_B_PRECISION * np.eye(len(scale)))
    net = old.changed(
        **_unsolved(old.D, U + H),
        B=rng.normal(size=(H, len(scale))) * scale,
        B_precision=np.tile(precision[:, None], H),
        noise=LogStdPosterior.at(np.full(old.D, noise)),
        A_scales=LogStdPosterior.at(np.append(np.full(U, FIRST_KNOWN_STD), np.full(H, 1 / gain))),
        B_scales=LogStdPosterior.at(scale[1:]),
        s1_scales=LogStdPosterior.at(np.full(K, s1_std)),
        B_biases=Hyperprior(),
    )
    s1, weights = np.zeros((len(factors), K)), np.zeros(K)
    s1[:, :kept] = linear.latents.means[:, :kept]
    weights[:kept] = np.linalg.norm(old.output_weights[:kept], axis=1)
    spread = np.append(_first_spread(sizes, noise), s1_std * _first_spread(weights, noise))
    means = np.column_stack([factors, s1_std * s1])
    return VariationalState.at_rest(net, linear.latents.replaced(means, np.diag(spread)))


def transferred(found: VariationalState, linear: VariationalState) -> VariationalState:
    """The second layer and the factors that were `found`, under the columns of a `linear` model."""
    net, old = found.net, linear.net
    of_columns = {name: getattr(old, name) for name in ("noise", "floor", "A_biases", "likelihoods")}
    return found.restarted(**_unsolved(old.D, len(net.centres)), **of_columns)


def _first_spread(sizes: Floats, noise: float) -> Floats:
    return 1 / np.hypot(1, 3 / noise * sizes / sizes.max(initial=1e-9))
