"""Replaces the cells that are clearly wrong, for one chunk of codes."""

import numpy as np

from nlfa.inference.interface import Rows
from nlfa.inference.surprise import Detector
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.monitoring import wrong
from nlfa.monitoring.gauge import Gauge
from nlfa.monitoring.habits import IMPOSSIBLE, OUT_OF_LINE, REASONS
from nlfa.monitoring.surprise import Surprise
from nlfa.table.schema import LEEWAY

SURE = 0.5  # the chance of being wrong above which a cell is replaced
SLIPPED = "slipped decimal"
WHY = OUT_OF_LINE, SLIPPED, IMPOSSIBLE
NEAR = 3.0  # standard deviations from its expected value, within which a wild cell's point is put back
WILD_SLIPS = 10.0 ** -np.arange(1, 7)


def repaired(surprise: Surprise, engine: Engine, codes: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """For each cell: its new code, the chance that it was wrong or else 0, and a place in `WHY`."""
    schema, detector, gauge = surprise.schema, surprise.detector, surprise.tail
    assert isinstance(detector, Detector) and isinstance(gauge, Gauge)
    chances, slips, why = np.zeros(codes.shape), np.ones(codes.shape), np.zeros(codes.shape, np.int8)
    impossible = surprise.habits.judge(schema, codes[:, schema.own], None)[1] == REASONS.index(IMPOSSIBLE)
    chances[*schema.wild_cells(codes, np.arange(len(codes))).T] = 1
    chances[:, schema.own][impossible], why[:, schema.own][impossible] = 1, WHY.index(IMPOSSIBLE)
    open_ = schema.is_number & ~schema.is_known
    chances *= open_ & ~np.isnan(codes)
    wild, shown = chances > 0, np.where(chances > 0, np.nan, codes)

    widths, owners = surprise.habits.widths(schema, shown), schema.model_owners[: schema.D]
    rows = Rows(schema.standardise(shown), None, schema.standard_widths(widths))
    plain = np.array([schema.is_number[j] and schema.columns[j].width == 1 for j in owners], bool)
    zeros = np.where(plain, [kind.zero for kind in schema.model_kinds[: schema.D]], np.nan)
    found = wrong.found(engine, detector, gauge, rows, detector.judge(engine, rows), zeros, SURE)
    cells = found.rows, owners[found.columns]
    chances[cells], slips[cells] = found.chances, found.slips
    chances *= open_ & ~np.isnan(codes)
    if schema.formulas:  # a derived cell is wrong if its parts stand, and it is theirs with a slipped point
        derived, standing = list(schema.formulas.by_column), np.where(chances > 0, np.nan, codes)
        broken = (
            schema.formulas.misses(standing, np.zeros(codes.shape) if widths is None else widths) > LEEWAY
        )
        with np.errstate(all="ignore"):
            places = np.log10(schema.formulas.computed(standing)[:, derived] / codes[:, derived])
        slipped = broken & (np.abs(places - places.round()) < 0.002) & (places.round() != 0)
        chances[:, derived] = np.where(slipped, 1, chances[:, derived])
        slips[:, derived] = np.where(slipped, 10.0 ** places.round(), 1)

    result, own = codes.copy(), np.flatnonzero(chances.any(1))
    if len(own):
        result[own], slips[own] = _replaced(
            surprise, engine, codes[own], chances[own] > 0, slips[own], wild[own]
        )
    chances *= ~np.isnan(result) & (result != codes)
    return np.where(chances > 0, result, codes), chances, np.where(slips != 1, WHY.index(SLIPPED), why)


@np.errstate(all="ignore")
def _replaced(
    surprise: Surprise, engine: Engine, codes: Floats, at: np.ndarray, slips: Floats, wild: np.ndarray
) -> tuple[Floats, Floats]:
    """With the points put back, and else with what the other cells imply. Also returns the slips."""
    schema, hidden = surprise.schema, np.where(at, np.nan, codes)
    expected = surprise.expected(engine, hidden, None)[0]
    for slip in WILD_SLIPS if wild.any() else ():
        tried = np.where(wild, slip * codes, hidden)
        blame, near = (
            surprise.contributions(engine, tried, None)[0],
            np.abs(np.log10(np.abs(tried / expected))) < 0.5,
        )
        slips = np.where(wild & near & (blame < NEAR**2) & (tried * expected > 0), slip, slips)
    if schema.formulas:
        solved = schema.formulas.solved(hidden, lambda j, numbers: schema.domains[j].nearest(numbers))
        expected = np.where(np.isnan(solved), expected, solved)
    exact = np.vectorize(lambda number: float(f"{number:.12g}"), otypes=[float])  # 0.1 * 3 is not quite 0.3
    result = np.where(at, schema.possible(expected), codes)
    result[slips != 1] = exact((slips * codes)[slips != 1])
    whole = np.array([domain.decimals == 0 for domain in schema.domains])
    return np.where(at & whole, result.round(), result), slips
