"""Which cell of a row is wrong, if any, and what it should have been.

A cell is right, or was swapped for any value of its column, or has a slipped decimal point. With t for the
density of its hidden value y given the rest of the row, the odds against its being right are

    swapped     SWAPPED  p(y) / t(y),  for a wide density p around the column's mean
    slipped     SLIPPED  t(y') |dy' / dy| / t(y),  where y' belongs to the value with its point put back
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from nlfa.inference.interface import LeaveOneOut, Rows
from nlfa.inference.surprise import Detector, Suspect
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Category, Count, Real
from nlfa.model.packed import Floats, Indices
from nlfa.monitoring.gauge import Gauge, log_student

SWAPPED, SLIPPED = 0.003, 0.001  # the share of cells that is expected of each
SLIPS, SLIP_SHARES = np.array([10, 0.1, 100, 0.01, 1000, 0.001]), np.array([1, 1, 0.2, 0.2, 0.2, 0.2])
WIDE_DOF = 4.0  # of p
LEAST_DOF = 8.0  # of t; a column's measured tail also holds the wrong cells that were not found
ROW_CELLS = 3.0  # the weight of the belief that the rest of a row is no noisier than usual
OVERSTATED = (
    2.0  # a cell that itself tells its row's cluster seems farther out than so many times what it adds
)
NEAR = 8.0  # squared deviations; a row without a farther cell is not looked at
COLUMNS_PER_WRONG = 10  # a row with more wrong cells is odd as a whole
STEP, FLAT = 1e-4, 1e-3  # for a warp's slope; and the slope of a pile, whose point has not slipped


class WrongCells(NamedTuple):
    rows: Indices
    columns: Indices
    chances: Floats
    slips: Floats  # what puts the decimal point back, or 1


def found(
    engine: Engine,
    detector: Detector,
    gauge: Gauge,
    rows: Rows,
    verdict: LeaveOneOut,
    zeros: Floats,
    sure: float,
) -> WrongCells:
    """The cells whose chance is above `sure`: each row's likeliest, and then, without it, the next.

    `zeros` are each column's 0, standardised, or NaN where no point can slip.
    """
    rows, places, parts = rows._replace(z=rows.z.copy()), np.arange(len(rows.z)), [_nothing()]
    for turn in range(1 + detector.inverter.net.D // COLUMNS_PER_WRONG):
        verdict = detector.measure(engine, rows.z[places], rows.at(places).widths)[0] if turn else verdict
        now = [_nothing()]
        for own in detector.chunks(len(places)):
            cells = _likeliest(
                engine, detector, gauge, rows.at(places[own]), LeaveOneOut.joined([verdict], own), zeros
            )
            cells = cells._replace(rows=places[own][cells.rows])
            now.append(WrongCells._make(each[cells.chances > sure] for each in cells))
        parts.append(WrongCells(*map(np.concatenate, zip(*now, strict=True))))
        if not len(places := parts[-1].rows):
            break
        rows.z[places, parts[-1].columns] = np.nan
    return WrongCells(*map(np.concatenate, zip(*parts, strict=True)))


def _nothing() -> WrongCells:
    return WrongCells(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0))


def _likeliest(
    engine: Engine, detector: Detector, gauge: Gauge, rows: Rows, first: LeaveOneOut, zeros: Floats
) -> WrongCells:
    assert first.squares is not None and first.rarities is not None
    odd = np.flatnonzero((first.squares > NEAR).any(1) & (first.counts > 1))
    if not len(odd):
        return _nothing()
    rows = rows.at(odd)
    whole = (first.distances + first.rarities)[odd]
    suspects = list(detector.suspects(engine, rows, first.squares[odd]))
    odds = np.array([_log_odds(detector, gauge, rows.z, each, whole, zeros) for each in suspects])
    chances = softmax(np.vstack([logsumexp(odds, axis=1), np.zeros(len(odd))]), axis=0)[:-1]
    best, places = chances.argmax(0), np.arange(len(odd))
    columns, slips = np.array([each.columns for each in suspects]), np.append(1, SLIPS)
    return WrongCells(
        odd, columns[best, places], chances[best, places], slips[odds[best, :, places].argmax(1)]
    )


def _log_odds(
    detector: Detector, gauge: Gauge, z: Floats, suspect: Suspect, whole: Floats, zeros: Floats
) -> Floats:
    """(1 + slips, rows). `whole` is each row's distance and rarity with its suspect."""
    net, j, tangent = detector.inverter.net, suspect.columns, suspect.tangent
    cells = np.arange(len(j)), j
    mean, variance = (part[cells] for part in detector.given_others(tangent))
    y, others = tangent.y[cells], tangent.seen.sum(1) - 1
    squares = np.minimum(
        (y - mean) ** 2 / variance, OVERSTATED * np.maximum(whole - suspect.rest - suspect.rarities, 0)
    )
    noisy = np.maximum((ROW_CELLS + suspect.rest / gauge.scale) / (ROW_CELLS + others), 1)

    def fit(squares: Floats) -> Floats:
        return log_student(
            squares * variance,
            gauge.cell_scales[j] * variance * noisy,
            np.maximum(gauge.cell_dofs[j], LEAST_DOF),
        )

    spread = gauge.variances[j] + tangent.excess[cells]
    odds = [np.log(SWAPPED) + log_student((y - gauge.centres[j]) ** 2, spread, WIDE_DOF)]

    def hidden(x: Floats) -> tuple[Floats, Floats]:
        """y, and its slope."""
        both = np.column_stack([x, x + STEP])
        for each in net.likelihoods:
            if isinstance(each, Real) and (own := j == each.columns[0]).any():
                both[own] = each.hidden(both[own])
        return both[:, 0], np.maximum(np.abs(both[:, 1] - both[:, 0]) / STEP, FLAT)

    if np.isfinite(zeros).any():
        slope = hidden(z[cells])[1]
        slope = np.where(slope > FLAT, slope, np.nan)
        for slip, share in zip(SLIPS, SLIP_SHARES, strict=True):
            back, steep = hidden(zeros[j] + slip * (z[cells] - zeros[j]))
            odds.append(fit((back - mean) ** 2 / variance) + np.log(SLIPPED * share * slip * steep / slope))
    indicators = [k for each in net.likelihoods if isinstance(each, Category) for k in each.columns]
    counts = [k for each in net.likelihoods if isinstance(each, Count) for k in each.columns]
    result = np.array(odds) - fit(squares)
    result[1:, np.isin(j, counts)] = -np.inf  # a count has no point
    return np.where(np.isnan(result) | np.isin(j, indicators), -np.inf, result)
