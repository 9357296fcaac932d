"""Chooses the cells that are hidden from the members, so that their errors can be measured."""

from dataclasses import dataclass

import numpy as np

from nlfa.model.packed import Floats, Indices

SHARE = 0.15  # of a column's observed cells; more would make the members worse than the final ones
ENOUGH_CELLS, ENOUGH_PER_COLUMN = 600, 20  # a small table is fitted several times to reach these
MOST_FOLDS = 4
MOST_CELLS, MOST_PER_COLUMN = 2500, 60  # a fold stops growing once it has both
HIDDEN_TOGETHER = 0.04  # of a row's cells: hiding so few at once hardly makes each harder to predict


@dataclass(frozen=True)
class Questions:
    """Copies of training rows, each with a few held-out cells to predict from all its others."""

    rows: Indices
    asked: np.ndarray  # (questions, columns)

    def posed(self, values: Floats) -> Floats:
        return np.where(self.asked, np.nan, values[self.rows])


def folds(seen: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Disjoint masks of observed cells, with an equal share of each column."""
    counts, n_columns = seen.sum(0), seen.shape[1]
    most = max(MOST_CELLS // n_columns, MOST_PER_COLUMN)
    sizes = np.where(counts > 2, np.clip(np.round(SHARE * counts), 1, most), 0)
    wanted = max(ENOUGH_CELLS, ENOUGH_PER_COLUMN * n_columns)
    count = int(min(np.ceil(wanted / max(sizes.sum(), 1)), MOST_FOLDS))
    ranks = np.where(seen, rng.random(seen.shape), 2).argsort(0).argsort(0)
    return [seen & (k * sizes <= ranks) & (ranks < (k + 1) * sizes) for k in range(count)]


def questions(held: np.ndarray, groups: Indices, rng: np.random.Generator) -> Questions:
    """`held` has a column for each of the user's; `groups` says which of those each model column is from."""
    together = max(int(HIDDEN_TOGETHER * held.shape[1]), 1)
    copies = -(-held.sum(1) // together)
    ranks = np.where(held, rng.random(held.shape), 2).argsort(1).argsort(1)
    rows, copy = np.nonzero(np.arange(copies.max()) < copies[:, None])
    asked = held[rows] & (ranks[rows] % copies[rows, None] == copy[:, None])
    return Questions(rows, asked[:, groups])
