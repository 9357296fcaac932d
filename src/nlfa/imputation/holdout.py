"""Chooses the cells that are hidden from the members, so that their errors can be measured.

Those errors must be like the real holes'. So a cell is asked for without the cells that go missing with it,
and without copies of its row. New rows may have other holes, so some cells are asked for once more: without
the columns that are most like theirs, or without most of their row.
"""

from dataclasses import dataclass

import numpy as np

from nlfa.model.packed import Floats, Indices

SHARE = 0.15  # of a column's observed cells; more would make the members worse than the final ones
ENOUGH_CELLS, ENOUGH_PER_COLUMN = 600, 20  # a small table is fitted several times to reach these
MOST_FOLDS = 4
MOST_CELLS, MOST_PER_COLUMN = 1500, 50  # a fold stops growing once it has both
HIDDEN_TOGETHER = 0.04  # of a row's cells: hiding so few at once hardly makes each harder to predict
MOST_DONORS = 400  # holes of a column from which its companions are told
SIGNIFICANT = 4.0  # standard errors by which a companion is missing more often than by chance
REMOTE_QUESTIONS = 400  # enough for the one width that all columns share, and a little of each one's own
MOST_RELATIVES, LEAST_LOST = 3, 0.4  # columns that such a question hides, or else the least share of its row
FEWEST_DISTINCT = 30  # fewer different rows are a design, and repeat on purpose
UNLIKELY = 1e-3  # rows that would match any other so seldom, were the columns independent, repeat as copies


@dataclass(frozen=True)
class Questions:
    """Copies of training rows, each with a few held-out cells to predict from all its others."""

    rows: Indices
    asked: np.ndarray  # (questions, columns)
    hidden: np.ndarray  # those and their companions
    usual: np.ndarray  # (questions,): whether their holes are like the table's own

    def posed(self, values: Floats) -> Floats:
        return np.where(self.hidden, np.nan, values[self.rows])


def without_copies(values: Floats) -> Indices:
    """The rows that are left once a table that repeats itself is thinned. Chance repeats stay."""
    cells = np.nan_to_num(values, nan=np.inf)
    groups, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)[1:]
    groups = groups.ravel()  # NumPy 2.0.0 makes it a column
    if not FEWEST_DISTINCT <= len(sizes) < len(values):
        return np.arange(len(values))
    log_chances = np.zeros(len(values))
    for column in cells.T:
        levels, counts = np.unique(column, return_inverse=True, return_counts=True)[1:]
        log_chances += np.log(counts[levels] / len(values))
    copies = np.gcd.reduce(sizes)
    if np.median(log_chances) < np.log(UNLIKELY / len(values)):
        copies = np.quantile(sizes, 0.9, method="lower")
    order = np.argsort(groups, kind="stable")
    within = np.arange(len(values)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(order[within % copies == 0])


def folds(seen: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Disjoint masks of observed cells, with an equal share of each column."""
    counts, n_columns = seen.sum(0), seen.shape[1]
    most = max(MOST_CELLS // n_columns, MOST_PER_COLUMN)
    sizes = np.where(counts > 2, np.clip(np.round(SHARE * counts), 1, most), 0)
    wanted = max(ENOUGH_CELLS, ENOUGH_PER_COLUMN * n_columns)
    count = int(min(np.ceil(wanted / max(sizes.sum(), 1)), MOST_FOLDS))
    ranks = np.where(seen, rng.random(seen.shape), 2).argsort(0).argsort(0)
    return [seen & (k * sizes <= ranks) & (ranks < (k + 1) * sizes) for k in range(count)]


def questions(held: np.ndarray, z: Floats, groups: Indices, rng: np.random.Generator) -> Questions:
    """`held` and z have one column for each of the user's; `groups` says which each model column is from."""
    holes = np.isnan(z)
    together = max(int(HIDDEN_TOGETHER * held.shape[1]), 1)
    copies = -(-held.sum(1) // together)
    ranks = np.where(held, rng.random(held.shape), 2).argsort(1).argsort(1)
    rows, copy = np.nonzero(np.arange(copies.max()) < copies[:, None])
    asked = held[rows] & (ranks[rows] % copies[rows, None] == copy[:, None])
    hidden = asked.copy()
    shares = holes.mean(0)
    for j in np.flatnonzero(asked.any(0) & (shares > 0)).tolist():
        hidden[asked[:, j]] |= _companions(holes, shares, j, asked[:, j].sum(), rng)
    again = rng.permutation(len(rows))[:REMOTE_QUESTIONS]
    lost = hidden[again] | _lost(np.nan_to_num(z), asked[again].argmax(1), rng)
    again, lost = (part[~(lost | holes[rows[again]]).all(1)] for part in (again, lost))
    both, hidden = np.append(np.arange(len(rows)), again), np.vstack([hidden, lost])
    return Questions(rows[both], asked[both][:, groups], hidden[:, groups], np.arange(len(both)) < len(rows))


def _lost(z: Floats, columns: Indices, rng: np.random.Generator) -> np.ndarray:
    """For each of `columns`, a mask of its nearest relatives or, by turns, of a random share of the row."""
    n, D = len(columns), z.shape[1]
    by_likeness = (-np.abs(z[:, columns].T @ z)).argsort(1).argsort(1) <= rng.integers(
        1, 1 + MOST_RELATIVES, (n, 1)
    )
    by_chance = rng.random((n, D)).argsort(1) < rng.uniform(LEAST_LOST, 1, (n, 1)) * (D - 1)
    return np.where(np.arange(n)[:, None] % 2, by_likeness, by_chance)


def _companions(
    holes: np.ndarray, shares: Floats, j: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` patterns of the cells that go missing with column j, copied from rows that lack it.

    A row that shows j lacks column k with chance p0, and one that does not with p1. Copying a share
    (p1 - p0) / ((1 - p0) p1) of the latter's holes gives the former p1 too.
    """
    donors = holes[rng.permutation(np.flatnonzero(holes[:, j]))[:MOST_DONORS]]
    p1 = donors.mean(0)
    p0 = np.clip((shares - shares[j] * p1) / (1 - shares[j]), 0, 1)
    together = p1 - shares > SIGNIFICANT * np.sqrt(shares * (1 - shares) / len(donors)) + 1 / len(donors)
    copied = rng.random((count, 1)) * (1 - p0) * p1 < p1 - p0
    return donors[rng.integers(len(donors), size=count)] & together & copied
