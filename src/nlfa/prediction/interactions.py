"""Interactions that a table clearly shows, as regressions of a few outcomes on columns and their products.

An interaction is too faint to pay for a network's units long after a regression can see it. A hole in one
of its columns x then has no linear distribution given the outcome y. So it is drawn from

    p(x | y, rest)  proportional to  p(x | rest) N(y; b . (1, x, rest, products), residual variance)

which keeps the product, as in Bartlett, Seaman, White and Carpenter (2015).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from nlfa.model.packed import Floats, Indices

MULTIPLIED = 8  # the columns that are most like an outcome
CHANCE = 0.02  # that a table without an interaction gets one
MOST_OUTCOMES, MOST_ROWS = 3, 2000
RIDGE = 0.01  # in rows; it only keeps collinear inputs apart


def weights_of(inputs: Floats, targets: Floats) -> Floats:
    return np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1]), inputs.T @ targets)


@dataclass(frozen=True)
class Interaction:
    outcome: int
    pairs: Indices  # (2, products)

    def products(self, z: Floats) -> Floats:
        return z[..., self.pairs[0]] * z[..., self.pairs[1]]

    def log_likelihoods(
        self, z: Floats, sample: Indices, rows: Indices, j: int, tried: Floats, left_out: list[int]
    ) -> Floats:
        """Of the outcome in `rows`, for the (rows, any) values `tried` in column j, without `left_out`."""
        others = np.setdiff1d(np.arange(z.shape[1]), [self.outcome, *left_out])
        inputs, y = np.column_stack([np.ones(len(z)), z[:, others], self.products(z)]), z[:, self.outcome]
        weights = weights_of(inputs[sample], y[sample])
        errors, own = y - inputs @ weights, self.pairs == j
        partners = z[rows][:, self.pairs[::-1].T[own.T]]
        slopes = weights[1 + np.searchsorted(others, j)] + partners @ weights[1 + len(others) :][own.any(0)]
        misses = errors[rows, None] - slopes[:, None] * (tried - z[rows, j, None])
        return -0.5 * misses**2 / (errors[sample].var() + 1e-12)


def find_interactions(z: Floats, holes: np.ndarray, outcomes: Indices, owners: Indices) -> list[Interaction]:
    """The clearest first. `z` has its holes filled. No outcome is a part of another's product."""
    z, shown, tested = z[:MOST_ROWS], ~holes[:MOST_ROWS], []
    for j in outcomes.tolist():
        tested.append((j, *_scores(z[shown[:, j]], shown[shown[:, j]], j, owners)))
    bar, found = chdtri(1, CHANCE / max(sum(len(scores) for _, _, scores in tested), 1)), list[Interaction]()
    for j, pairs, scores in sorted(tested, key=lambda each: -each[2].max(initial=0)):
        taken = [each.outcome for each in found]
        pairs = pairs[:, (scores > bar) & ~np.isin(pairs, taken).any(0)]
        if pairs.size and len(found) < MOST_OUTCOMES and not any(j in each.pairs for each in found):
            found.append(Interaction(j, pairs))
    return found


def _scores(z: Floats, shown: np.ndarray, j: int, owners: Indices) -> tuple[Indices, Floats]:
    """Pairs of other columns, and each product's chi-square (a robust one) on the rows that show it."""
    others = np.flatnonzero(owners != owners[j])
    leading = others[np.argsort(-np.abs(z[:, j] @ z[:, others]))[:MULTIPLIED]]
    pairs = leading[np.array(np.triu_indices(len(leading), 1))]
    pairs = pairs[:, owners[pairs[0]] != owners[pairs[1]]]
    inputs = np.column_stack([np.ones(len(z)), z[:, others]])
    both = np.column_stack([z[:, j], z[:, pairs].prod(1) * shown[:, pairs].all(1)])
    left, terms = np.hsplit(both - inputs @ weights_of(inputs, both), [1])
    return pairs, (terms * left).sum(0) ** 2 / (((terms * left) ** 2).sum(0) + 1e-9)
