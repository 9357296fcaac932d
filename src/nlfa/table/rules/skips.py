"""Skipped questions: a column that is always blank for some answers of another, its gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from nlfa.model.packed import Floats

MOST_ANSWERS = 20  # of a gate
MOST_GATES = 500  # the search takes their product with the columns that have holes
CHANCE = 1e-4  # that a table without skipped questions gets one


@dataclass(frozen=True)
class Skip:
    gate: int  # the user's column
    answers: tuple[float, ...]  # its codes that skip the question
    others: tuple[float, ...]  # and those that do not

    def applies(self, codes: Floats) -> np.ndarray:
        return np.isin(codes[:, self.gate], self.answers)

    @classmethod
    def of(cls, codes: Floats, gate: int, answers: Sequence[float]) -> "Skip":
        others = np.setdiff1d(codes[~np.isnan(codes[:, gate]), gate], answers)
        return cls(gate, tuple(map(float, answers)), tuple(others.tolist()))


def find_skips(codes: Floats, gates: Sequence[int], usable: Sequence[int]) -> dict[int, tuple[Skip, ...]]:
    """For each of the `usable` columns, the answers under which it is blank more surely than by chance.

    If s of n rows show a cell, the chance that none of some m rows does is C(n - m, s) / C(n, s).
    """
    seen = ~np.isnan(codes)
    usable = [j for j in usable if 0 < seen[:, j].sum() < len(codes)]
    answers = {g: np.unique(codes[seen[:, g], g]) for g in (gates if usable else ())}
    few = [g for g, own in answers.items() if 1 < len(own) <= MOST_ANSWERS][:MOST_GATES]
    if not (pairs := [(g, answer) for g in few for answer in answers[g].tolist()]):
        return {}
    owners, values = map(np.array, zip(*pairs, strict=True))
    given, bar = codes[:, owners] == values, np.log(CHANCE / (len(pairs) * len(usable)))
    never = given.T.astype(np.float32) @ seen[:, usable].astype(np.float32) == 0
    never &= np.outer(given.sum(0), seen[:, usable].sum(0)) > len(codes)  # else a blank is expected anyway
    found: dict[int, tuple[Skip, ...]] = {}
    for j, blank in zip(usable, never.T, strict=True):
        rows, own = np.ones(len(codes), bool), np.flatnonzero(blank)
        while len(own):  # a question under another has two gates
            asked = seen[np.ix_(rows, owners[own])]
            n, s, m = asked.sum(0), asked[seen[rows, j]].sum(0), given[np.ix_(rows, own)].sum(0)
            chances = gammaln(n - m + 1) - gammaln(n - m - s + 1) - gammaln(n + 1) + gammaln(n - s + 1)
            if chances.min() > bar:
                break
            gate = int(owners[own[chances.argmin()]])
            skip = Skip.of(
                codes, gate, values[own[(owners[own] == gate) & (chances < np.log(0.01))]].tolist()
            )
            found[j] = (*found.get(j, ()), skip)
            rows, own = rows & ~skip.applies(codes), own[owners[own] != gate]
    return found


def kept(skips: Mapping[int, Sequence[Skip]], codes: Floats, free: np.ndarray, ordered: np.ndarray) -> Floats:
    """With the `free` cells blank where they were skipped. A free gate lets an answer that is given through.

    It then takes the nearest such answer if it is `ordered`, and else the commonest.
    """
    codes, blank = codes.copy(), np.zeros(codes.shape, bool)
    pairs = [(j, skip) for j, own in skips.items() for skip in own]
    for gate in {skip.gate for _, skip in pairs}:
        own = [(j, skip) for j, skip in pairs if skip.gate == gate]
        answers = np.union1d(own[0][1].answers, own[0][1].others)
        rows = np.flatnonzero(free[:, gate] & ~np.isnan(codes[:, gate]))
        apart = np.abs(answers - codes[rows, gate, None])
        costs = apart if ordered[gate] else (apart > 0) * (1.0 + answers)
        for j, skip in own:
            costs = costs + 2 * costs.max(initial=1) * np.outer(
                ~free[rows, j], np.isin(answers, skip.answers)
            )
        codes[rows, gate] = answers[costs.argmin(1)]
    for j, skip in pairs:
        blank[:, j] |= skip.applies(codes) & free[:, j]
    return np.where(blank, np.nan, codes)
