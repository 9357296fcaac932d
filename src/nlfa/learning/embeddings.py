"""First guesses of the factors, for tables without holes. No one kind suits every table."""

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from nlfa.model.packed import Floats

LANDMARKS = 64  # rows from which paths are measured


def unexplained(filled: Floats, known: Floats) -> Floats:
    """What a linear function of the known inputs leaves of the table."""
    if not known.shape[1]:
        return filled
    inputs = np.nan_to_num(known) - np.nan_to_num(known).mean(0)
    return filled - inputs @ np.linalg.solve(inputs.T @ inputs + np.eye(len(inputs.T)), inputs.T @ filled)


def principal_components(filled: Floats, count: int) -> tuple[Floats, Floats]:
    """Unit-variance scores, and the standard deviation that each accounts for. Beyond the rank both are 0."""
    scores, sizes, rank = np.zeros((len(filled), count)), np.zeros(count), min(count, *filled.shape)
    if rank:
        centred = filled - filled.mean(0)
        scores[:, :rank], sizes[:rank], _ = randomized_svd(centred, rank, n_iter=4, random_state=0)
    return scores * np.sqrt(len(filled)), sizes / np.sqrt(len(filled))


def unrolled(filled: Floats, neighbours: tuple[int, ...], count: int) -> list[tuple[Floats, Floats]]:
    """For each size of neighbourhood, coordinates that keep the distances along a curled sheet.

    This is landmark Isomap, but paths join only mutual neighbours, so that they cannot cut across where
    rows are sparse. A spanning tree keeps the graph in one piece.
    """
    n = len(filled)
    distances = cdist(filled, filled) + 1e-9  # a graph has no edges of length zero
    ranked = np.partition(distances, np.minimum(neighbours, n - 1), axis=1)
    tree = _spanning_tree(distances)
    landmarks, results = np.linspace(0, n - 1, min(LANDMARKS, n)).astype(int), []
    for k in neighbours:
        near = distances <= ranked[:, min(k, n - 1), None]
        near &= near.T
        near[np.arange(n), tree] = True
        squares = csgraph.dijkstra(csr_array(distances * near), directed=False, indices=landmarks) ** 2
        squares -= squares.mean(0)
        scores, sizes = principal_components(squares.T, count)
        results.append((scores, np.sqrt(sizes)))
    return results


def _spanning_tree(distances: Floats) -> np.ndarray:
    """Each point's parent in the minimum spanning tree, by Prim's method.

    SciPy sorts all the edges, and takes about fifty times as long for 2,000 rows.
    """
    n = len(distances)
    parent, gap, outside, newest = np.zeros(n, int), np.full(n, np.inf), np.ones(n, bool), 0
    for _ in range(n - 1):
        outside[newest], gap[newest] = False, np.inf
        closer = outside & (distances[newest] < gap)
        gap[closer], parent[closer] = distances[newest, closer], newest
        newest = int(gap.argmin())
    return parent


def linear_rank(filled: Floats, most: int) -> int:
    """The number of principal components with the best Bayesian information criterion, up to `most`."""
    (n, D), k = filled.shape, np.arange(most + 1)
    variances = np.maximum(principal_components(filled, most)[1] ** 2, 1e-12)
    rest = np.maximum(filled.var(0).sum() - np.append(0, variances.cumsum()), 1e-12) / (D - k)
    rest *= n / np.maximum(n - k - 1, 0.5)  # in a short table, components also soak up noise
    fit = np.append(0, np.log(variances).cumsum()) + (D - k) * np.log(rest)
    return int(np.argmin(n * fit + k * (D - (k - 1) / 2) * np.log(n)))


def local_dimension(filled: Floats) -> float:
    """How many dimensions the rows fill near each other (Levina and Bickel, 2004). Noise raises it."""
    distances = cdist(filled[:: max(len(filled) // 200, 1)], filled)
    distances[distances == 0] = np.inf
    nearest = np.log(np.sort(distances)[:, :8])
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(1 / np.mean(nearest[:, -1:] - nearest[:, :-1]), nan=np.inf))
