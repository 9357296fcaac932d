"""Replaces the standard normal prior of a fitted network's factors by mixtures of Gaussians."""

import warnings

import numpy as np
from scipy.linalg import block_diag
from sklearn.cluster import KMeans
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from nlfa.learning import structure
from nlfa.learning.structure import VariationalState
from nlfa.model import packed
from nlfa.model.likelihoods import Category, Ordinal
from nlfa.model.packed import Floats
from nlfa.model.priors import IndependentPrior, MixturePrior
from nlfa.model.priors.mixture import MEAN_WEIGHT, TYPICAL_VARIANCE

MOST_CLUSTERS = 20
ROWS_PER_CLUSTER = 25  # fewer rows than this cannot pay for a cluster's mean and covariance
FEW_CLUSTERS, LEAST_GAP_GAIN = (
    (2, 3, 4, 6),
    0.4,
)  # nats per row; two clusters six deviations apart gain so much
SOURCE_COMPONENTS = 4


def _row_moments(point: VariationalState) -> Floats:
    """(rows, packed): each row's E[(1, s) (1, s)']."""
    roots = point.latents.roots.take(point.net.factor_places, axis=1).transpose(0, 3, 1, 2)
    seconds = (roots @ roots.swapaxes(2, 3)).reshape(-1, roots.shape[2], roots.shape[2])[: point.latents.n]
    return packed.pack(seconds.transpose(1, 2, 0)).T


def _with_mixture(point: VariationalState, shares: Floats, kind: type[MixturePrior]) -> VariationalState:
    return point.restarted(prior=kind(shares.T @ _row_moments(point)))


def clustered(point: VariationalState, rng: np.random.Generator) -> VariationalState:
    """One mixture over all the factors, started from k-means. Spare clusters empty themselves."""
    means = point.latents.means
    count = int(np.clip(len(means) // ROWS_PER_CLUSTER, 1, MOST_CLUSTERS))
    return _with_mixture(point, memberships(means, count, rng), MixturePrior)


def memberships(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows are harmless
        labels = KMeans(count, n_init=1, max_iter=20, random_state=rng.integers(2**31)).fit_predict(points)
    return np.eye(count)[labels][:, np.bincount(labels, minlength=count) > 0]


def far_apart(point: VariationalState, rng: np.random.Generator) -> VariationalState | None:
    """A linear model's clusters if wide gaps part them, with the factors scaled to the spread within them.

    A row gains  (log det T - log det W) / 2 - entropy of the labels,  for the total and the within covariance
    of its numbers. Levels and ratings do not count, since nothing could lie between them.
    """
    net, means, best, start = point.net, point.latents.means, LEAST_GAP_GAIN, None
    precisions = net.noise.precision.copy()
    for each in net.likelihoods:
        precisions[each.columns] *= not isinstance(each, Category | Ordinal)
    root, n = np.asarray(np.linalg.qr((net.output_weights * np.sqrt(precisions)).T, mode="r")), len(means)
    moments = packed.unpack(_row_moments(point).mean(0))

    def volume(centres: Floats) -> tuple[float, Floats]:
        within = moments[1:, 1:] - centres.T @ centres / n
        return np.linalg.slogdet(np.eye(len(root)) + root @ within @ root.T)[1] / 2, within

    total = volume(means.sum(0, keepdims=True) / np.sqrt(n))[0]
    for count in (count for count in FEW_CLUSTERS if count * ROWS_PER_CLUSTER <= n and precisions.any()):
        shares = memberships(means @ root.T, count, rng)
        sizes = shares.sum(0)
        left, within = volume(shares.T @ means / np.sqrt(sizes)[:, None])
        gain = total - left + sizes @ np.log(sizes / n) / n
        if gain > best:
            best, start = gain, (shares, within)
    if start is None:
        return None
    back = block_diag(1.0, np.linalg.cholesky(start[1] / TYPICAL_VARIANCE))
    point = structure.turned(point, back)
    weight = min(
        TYPICAL_VARIANCE / (point.latents.means**2).sum(1).mean(), MEAN_WEIGHT
    )  # lets centres lie so far
    return point.restarted(prior=MixturePrior(start[0].T @ _row_moments(point), float(weight)))


def separated(point: VariationalState, rng: np.random.Generator) -> VariationalState:
    """Turns whitened factors to their independent components, and gives each a mixture of its own."""
    means = point.latents.means
    back = np.eye(1 + means.shape[1])
    if len(means) > means.shape[1] > 1:
        values, vectors = np.linalg.eigh(np.cov(means.T))
        white = (means - means.mean(0)) @ (vectors / np.sqrt(np.maximum(values, 1e-6))) @ vectors.T
        # Learning finishes the turn.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            back[1:, 1:] = FastICA(whiten=False, random_state=rng.integers(2**31)).fit(white).components_.T
    point = structure.turned(point, back)
    shares = np.hstack([_first_shares(source) for source in point.latents.means.T])
    return _with_mixture(point, shares, IndependentPrior)


def _first_shares(source: Floats) -> Floats:
    """Overlapping components: side by side for a light-tailed source, nested for a heavy-tailed one."""
    z = (source - source.mean()) / max(source.std(), 1e-12)
    key = np.abs(z) if np.mean(z**4) > 3 else z
    ranks = np.argsort(np.argsort(key)) / len(z) * SOURCE_COMPONENTS - 0.5
    shares = np.exp(-((ranks[:, None] - np.arange(SOURCE_COMPONENTS)) ** 2))
    return shares / shares.sum(1, keepdims=True)
