"""Angles, such as a wind's direction. The model sees their cosine and their sine."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from nlfa.model.packed import Floats

CIRCLES = (0.0, 360.0), (-180.0, 360.0), (0.0, 2 * np.pi), (-np.pi, 2 * np.pi)  # where each starts; its turn
NEAR = 0.1  # of a turn: cells so near to either end should be alike
FEWEST_NEAR = 5  # at each end
CHANCE = 1e-6
MOST_OTHERS = 20  # columns, those that follow it most


@dataclass(frozen=True)
class Angle:
    start: float
    turn: float

    @classmethod
    def holding(cls, cells: Floats) -> "Angle | None":
        """The smallest of the usual circles that holds these cells."""
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
        fitting = [(a, turn) for a, turn in CIRCLES if a - 1e-3 * turn <= low and high <= a + 1.001 * turn]
        return cls(*min(fitting, key=lambda circle: circle[1])) if fitting else None

    def points(self, cells: Floats) -> Floats:
        """(rows, 2)"""
        radians = 2 * np.pi * cells / self.turn
        return np.column_stack([np.cos(radians), np.sin(radians)])

    def of(self, points: Floats) -> Floats:
        cells = np.arctan2(points[:, 1], points[:, 0]) * self.turn / (2 * np.pi)
        return self.start + (cells - self.start) % self.turn

    def apart(self, cells: Floats, others: Floats) -> Floats:
        """The shorter way round."""
        return (cells - others + self.turn / 2) % self.turn - self.turn / 2

    def reach(self, points: Floats, reaches: Floats, widest: float) -> Floats:
        """The angle under which an ellipse with these half axes is seen. At most `widest` of a turn."""
        squares = (points**2).sum(1) + 1e-300
        sines = np.sqrt(((points[:, ::-1] * reaches) ** 2).sum(1)) / squares
        return self.turn * np.minimum(
            np.where(sines < 1, np.arcsin(np.minimum(sines, 1)), np.pi * sines / 2) / (2 * np.pi), widest
        )


def find_angle(codes: Floats, j: int, pairs: np.ndarray) -> Angle | None:
    """If column j fills a circle whose two ends are alike, in the other columns or in time.

    `pairs` are the (2, any) positions of rows that follow each other.
    """
    if not (angle := Angle.holding(cells := codes[:, j])):
        return None
    places = (cells - angle.start) / angle.turn
    near, edge = ([(places < span).sum(), (places > 1 - span).sum()] for span in (NEAR, NEAR / 4))
    if min(near) < FEWEST_NEAR or min(edge) < 1 or sum(edge) < max(sum(near) / 8, FEWEST_NEAR):
        return None  # the tail of any column may end near there, but it thins out
    return angle if _crosses(places, pairs) or _meets(places, np.delete(codes, j, 1)) else None


def _crosses(places: Floats, pairs: np.ndarray) -> bool:
    """Whether it moves round the circle by small steps, some of which jump from one end to the other."""
    steps = np.diff(places[pairs], axis=0)[0]
    if not len(steps := np.abs(steps[~np.isnan(steps)])):
        return False
    jumps, halves = (steps > 1 - 2 * NEAR).sum(), (np.abs(steps - 0.5) < NEAR).sum()
    seen = places[~np.isnan(places)]
    by_chance = np.abs(seen - np.random.default_rng(0).permutation(seen))
    near, far = (np.minimum(each, 1 - each).mean() for each in (steps, by_chance))
    return bool(jumps > halves + 2 and near < (1 - 6 / np.sqrt(len(steps))) * far)


def _meets(places: Floats, others: Floats) -> bool:
    """Whether other columns clearly follow its cosine and sine, without a jump where the ends meet."""
    seen = ~np.isnan(places)
    places, others, tests = places[seen], others[seen], max(others.shape[1], 1)
    if tests > MOST_OTHERS:
        signs = np.nan_to_num(
            np.sign(others - (np.nan_to_num(others).sum(0) / np.maximum((~np.isnan(others)).sum(0), 1)))
        )
        circle = np.exp(2j * np.pi * places)
        others = others[:, np.argsort(-np.abs((circle - circle.mean()) @ signs))[:MOST_OTHERS]]
    ranks = np.where(np.isnan(others), np.nan, others.argsort(0).argsort(0))
    ranks = ranks[:, (~np.isnan(ranks)).sum(0) > 4 * FEWEST_NEAR]
    y = np.nan_to_num((ranks - np.nanmean(ranks, 0)) / np.nanstd(ranks, 0))
    waves = [wave(2 * np.pi * k * places) for k in (1, 2) for wave in (np.cos, np.sin)]
    basis = np.linalg.qr(np.column_stack([np.ones(len(y)), *waves, places]))[0]
    squares = (basis.T @ y) ** 2 / ((y - basis @ (basis.T @ y)).var(0) + 1e-12)
    follows = chdtrc(2, squares[1:3].sum(0)) < CHANCE / tests
    # A line in the angle is nearly a sum of those waves, so the waves must win over a line and a parabola.
    curve = np.linalg.qr(np.vander(places - 0.5, 3))[0]
    better = ((basis[:, :3].T @ y) ** 2).sum(0) > ((curve.T @ y) ** 2).sum(0) + 10
    return bool((follows & better).any() and chdtrc(follows.sum(), squares[-1, follows].sum()) > 1e-3)
