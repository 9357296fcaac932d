"""Derived columns, which are computed from others:

    x = constant + sum(weight * part)        or        x = constant * prod(part ^ weight)

Where x is known and several parts are not, their guesses v, with variances V, move the least that meets
every formula g(v) = 0. That is a Gaussian's conditional mean, found by Gauss-Newton steps:

    v <- v - V J' (J V J')^-1 g(v)
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nlfa.model.packed import Floats

STEPS = 30  # each may stop a part at its bound, and then the others move on
FREELY = 1e4  # times its spread, for a derived cell that is not known: it gives way before its parts do
ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Formula:
    parts: tuple[int, ...]  # the user's columns
    weights: tuple[float, ...]
    constant: float
    product: bool
    slack: float = 0.0  # by how much the training rows' rounding missed it
    kinship: float = 0.0  # the mean correlation between the terms of two parts

    @np.errstate(all="ignore")
    def of(self, codes: Floats) -> Floats:
        """NaN where a part is missing, or divides by zero."""
        cells = codes[:, self.parts]
        if not self.product:
            return self.constant + cells @ self.weights
        result = self.constant * (cells**self.weights).prod(1)
        return np.where(np.isfinite(result), result, np.nan)

    @np.errstate(all="ignore")
    def slopes(self, codes: Floats) -> Floats:
        """(rows, parts): the derivatives."""
        cells, weights = codes[:, self.parts], np.array(self.weights)
        if not self.product:
            return np.broadcast_to(weights, cells.shape)
        powers = (cells[:, None] ** (weights - np.eye(len(weights)))).prod(2)
        return np.nan_to_num(self.constant * weights * powers, posinf=0, neginf=0)

    @np.errstate(all="ignore")
    def part_for(self, k: int, codes: Floats, derived: Floats) -> Floats:
        """What part number k must be. An even power gives the positive root."""
        neutral = codes.copy()
        neutral[:, self.parts[k]] = self.product
        if not self.product:
            return (derived - self.of(neutral)) / self.weights[k]
        power = derived / self.of(neutral)
        result = np.sign(power) * np.abs(power) ** (1 / self.weights[k])
        return np.where(np.isfinite(result), result, np.nan)

    def text(self, names: Sequence[str]) -> str:
        terms = sorted(zip(self.weights, self.parts, strict=True), key=lambda term: term[0] < 0)
        if self.product:
            powers = (f" {'*/'[w < 0]} {names[j]}" + f"^{abs(w):g}" * (abs(w) != 1) for w, j in terms)
            return f"{self.constant:g}{''.join(powers)}".removeprefix("1 * ")
        added = (f" {'+-'[w < 0]} " + f"{abs(w):g} * " * (abs(w) != 1) + names[j] for w, j in terms)
        return f"{self.constant:g}{''.join(added)}".removeprefix("0 + ")


@dataclass(frozen=True)
class Formulas:
    by_column: Mapping[int, Formula]  # sums first, since a product may have one as a part

    @property
    def members(self) -> list[int]:
        """The parts, and then the derived columns."""
        parts = {j for formula in self.by_column.values() for j in formula.parts}
        return [*sorted(parts - set(self.by_column)), *self.by_column]

    def computed(self, codes: Floats) -> Floats:
        """With every derived cell worked out afresh."""
        codes = codes.copy()
        for j, formula in self.by_column.items():
            codes[:, j] = formula.of(codes)
        return codes

    def solved(self, codes: Floats, nearest: Callable[[int, Floats], Floats]) -> Floats:
        """With each hole filled that is the only one of a formula. `nearest` gives a column's own values."""
        codes, holes = np.array(codes, float), np.inf
        while holes > (holes := np.isnan(codes[:, self.members]).sum()):
            for j, formula in self.by_column.items():
                unknown = np.isnan(codes[:, (*formula.parts, j)])
                unknown &= unknown.sum(1, keepdims=True) == 1
                for k in np.flatnonzero(unknown.any(0)).tolist():
                    rows, column = codes[unknown[:, k]], (*formula.parts, j)[k]
                    found = formula.of(rows) if column == j else formula.part_for(k, rows, rows[:, j])
                    codes[unknown[:, k], column] = nearest(column, found)
        return codes

    def misses(self, codes: Floats, widths: Floats) -> Floats:
        """(rows, formulas): by how many times its slack each is missed. A row with a hole misses none.

        Each cell may lie anywhere in an interval of its `widths`.
        """
        own = [
            (
                np.abs(codes[:, j] - each.of(codes))
                - (widths[:, j] + (np.abs(each.slopes(codes)) * widths[:, each.parts]).sum(1)) / 2
            )
            / each.slack
            for j, each in self.by_column.items()
        ]
        return np.maximum(np.nan_to_num(np.transpose(own)), 0)

    def met(
        self, codes: Floats, free: np.ndarray, spreads: Floats, bounds: Floats,
        nearest: Callable[[int, Floats], Floats],
    ) -> Floats:  # fmt: skip
        """With the `free` cells moved, by their `spreads`, to possible values that meet the formulas."""
        codes = codes.copy()
        for j in self.members:
            guess = self.by_column[j].of(codes) if j in self.by_column else codes[:, j]
            codes[:, j] = np.where(free[:, j], np.clip(nearest(j, guess), *bounds[:, j]), codes[:, j])
        broken = np.flatnonzero(
            (self.misses(codes, np.zeros(codes.shape)) > 1).any(1) & free[:, self.members].any(1)
        )
        for rows in np.array_split(broken, len(broken) // ROWS_AT_ONCE + 1):
            own, variances = codes[rows], free[rows] * spreads[rows] ** 2
            variances[:, list(self.by_column)] *= FREELY**2
            for j in (j for j in self.members if variances[:, j].any()):
                own = self._projected(own, variances, bounds)
                own[:, j] = np.where(free[rows, j], np.clip(nearest(j, own[:, j]), *bounds[:, j]), own[:, j])
                variances[:, j] = 0  # the others make up for its rounding
            codes[rows] = own
        return codes

    def _projected(self, codes: Floats, variances: Floats, bounds: Floats) -> Floats:
        members, codes = self.members, codes.copy()
        V, (low, high) = np.nan_to_num(variances[:, members]), bounds[:, members]
        slack = np.array([formula.slack for formula in self.by_column.values()])
        for _ in range(STEPS):
            gaps = np.transpose([codes[:, j] - each.of(codes) for j, each in self.by_column.items()])
            J = self._jacobians(codes) * ~np.isnan(gaps)[:, :, None]
            steps = -_gains(J, V, slack) @ np.nan_to_num(gaps)[:, :, None]
            moved = codes[:, members] + steps[:, :, 0]
            codes[:, members] = np.where(V > 0, np.clip(moved, low, high), codes[:, members])
            if not (np.abs(J @ steps)[:, :, 0] > 0.01 * slack).any():
                break
            V = np.where((moved < low) | (moved > high), 0, V)
        return codes

    def _jacobians(self, codes: Floats) -> Floats:
        """(rows, formulas, members)"""
        place = {j: k for k, j in enumerate(self.members)}
        J = np.zeros((len(codes), len(self.by_column), len(place)))
        for i, (j, formula) in enumerate(self.by_column.items()):
            J[:, i, place[j]], J[:, i, [place[k] for k in formula.parts]] = 1, -formula.slopes(codes)
        return J

    def spreads(self, codes: Floats, free: np.ndarray, spreads: Floats, scales: Floats) -> Floats:
        """The doubt of the `free` cells, given the parts' own and the columns' standard deviations.

        Two parts' errors correlate as the columns do, as far as the row leaves both in doubt.
        """
        spreads = np.where(free, spreads, 0)
        for j, formula in self.by_column.items():
            own, slopes = spreads[:, formula.parts], np.abs(formula.slopes(codes))
            terms, rounding = slopes * own, formula.slack**2 / 3
            shared = terms * np.minimum(own / scales[list(formula.parts)], 1)
            variance = (terms**2).sum(1) + formula.kinship * (shared.sum(1) ** 2 - (shared**2).sum(1))
            spreads[:, j] = free[:, j] * np.sqrt(np.maximum(variance, 0) + rounding)
            left = own**2 * (1 - terms**2 / ((terms**2).sum(1, keepdims=True) + rounding))
            solved = (
                free[:, formula.parts] & (own == 0) & (slopes > 0)
            )  # so it has only the formula's rounding
            left = np.where(solved, rounding / np.where(solved, slopes, 1) ** 2, left)
            spreads[:, formula.parts] = np.where(free[:, [j]], own, np.sqrt(left))
        return spreads


def _gains(J: Floats, V: Floats, slack: Floats) -> Floats:
    """V J' (J V J')^-1. A formula without a free cell gets no weight."""
    JV = J * V[:, None]
    spread = JV @ J.mT
    ridge = 1e-13 * spread.diagonal(0, 1, 2) + (1e-3 * slack) ** 2
    return np.linalg.solve(spread + ridge[:, :, None] * np.eye(len(slack)), JV).mT
