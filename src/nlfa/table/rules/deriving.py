"""Finds the columns that are sums or products of others, to their rounding.

A sum is a null vector of the columns' covariance, and a product is one of their logarithms'. Each column is
regressed on those before it. If next to nothing is left, the weights are rounded to whole numbers, and that
formula is put to the rows themselves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nlfa.model.packed import Floats
from nlfa.table.rules.formulas import Formula

MOST_COLUMNS = 200  # the search takes their cube
SCREENED_ROWS, EM_STEPS = 600, 12  # with holes; each step about halves what a derived column has left
SUSPECT = 0.03  # of a column's variance; rounding, and rows with holes, leave some of it
FEWEST_ROWS = 20  # that must bear a formula out, beyond those that it was solved from
EXCEPTIONS = 0.01  # of those rows, as typing errors
CLEAR = 8  # times its slack, that a derived column must vary; a third of it for each part
MOST_POWER = 3
SINGLE = 2.0**-21  # rounding to single precision, relative to a cell


def find_formulas(codes: Floats, usable: Sequence[int], units: Floats, kept: set[int]) -> dict[int, Formula]:
    """Among the `usable` columns, whose cells were rounded to `units`. Those `kept` are never derived."""
    found: dict[int, Formula] = {}
    for product in (False, True) if 1 < len(usable) <= MOST_COLUMNS else ():
        for pool, members, weights in _null_vectors(codes, usable, product):
            taken = kept | set(found) | {j for formula in found.values() for j in formula.parts}
            if len(members) == 2 and (not product or abs(weights[0] + 1) < 0.01):
                if np.linalg.det(np.corrcoef(_complete(codes, members).T)) < 1e-5:
                    pool.remove(members[-1])  # a copy, which the scaling merges
                continue
            for j in _likeliest_derived(codes, members, weights, product):
                if j not in taken and (formula := _borne_out(codes, j, members, weights, product, units)):
                    found[j] = formula
                    pool.remove(j)
                    break
    return found


def fitted_formula(codes: Floats, j: int, parts: Sequence[int], units: Floats) -> Formula | None:
    """For a column that the user says is derived from these parts. A sum may then have any weights."""
    members = [*parts, j]
    for product in False, True:
        if len(rows := _complete(_terms(codes, product), members)) > len(members):
            weights = np.append(-_regression(rows)[0], 1)
            guess = _rounded(codes, j, members, weights, product)
            own = Formula(tuple(parts), tuple((-weights[:-1]).tolist()), 0.0, False)
            for each in filter(None, [guess, None if product else _with_constant(own, codes, j)]):
                if formula := _measured(each, codes, j, units):
                    return formula
    return None


@np.errstate(divide="ignore")
def _terms(codes: Floats, product: bool) -> Floats:
    return np.where(codes == 0, np.nan, np.log(np.abs(codes))) if product else codes


def _complete(cells: Floats, columns: Sequence[int]) -> Floats:
    return cells[:, columns][~np.isnan(cells[:, columns]).any(1)]


def _null_vectors(codes: Floats, usable: Sequence[int], product: bool) -> Iterator[tuple]:
    """Yields the columns so far, from which the caller takes any that it derives; and a vector's entries."""
    terms = _terms(codes, product)
    shown = (~np.isnan(terms)).sum(0)
    enough = shown > np.maximum(FEWEST_ROWS, (~np.isnan(codes)).sum(0) / 2)  # zeros have no logarithm
    usable = [j for j in usable if enough[j] and np.nanmin(terms[:, j]) < np.nanmax(terms[:, j])]
    if len(usable) < 2:
        return
    C, pool = np.zeros((codes.shape[1],) * 2), list[int]()
    C[np.ix_(usable, usable)], filled = _correlations(terms[:, usable])
    n, z = len(filled), np.zeros((len(filled), len(C)))
    z[:, usable] = filled
    for j in usable[: min(n - FEWEST_ROWS, n // 2)]:
        before, inverse = list(pool), np.linalg.inv(C[np.ix_(pool, pool)] + 1e-9 * np.eye(len(pool)))
        slopes = inverse @ C[before, j]
        left = max(1 - float(slopes @ C[before, j]), 0) + 1e-9
        usual, missed = (
            np.ptp(np.quantile(x, [0.03, 0.97])) for x in (z[:, j], z[:, j] - z[:, before] @ slopes)
        )
        suspect = left < SUSPECT or missed**2 < SUSPECT * usual**2  # a typing error may rule the variance
        pool.append(j)
        members = [*np.compress(slopes**2 > 9 * left * inverse.diagonal() / n, before).tolist(), j]
        while suspect and len(rows := _complete(terms, members)) >= len(members) + FEWEST_ROWS:
            weights, needed = _regression(rows)
            if needed.all() and len(weights):
                yield pool, members, np.append(-weights, 1)
            if needed.all():
                break
            members = [*np.compress(needed, members[:-1]).tolist(), j]


def _correlations(cells: Floats) -> tuple[Floats, Floats]:
    """Of the rows with the fewest holes, by EM under a Gaussian. Also returns them, filled."""
    holes = np.isnan(cells)
    z = np.nan_to_num((cells - np.nanmean(cells, 0)) / np.nanstd(cells, 0))
    complete, D = ~holes.any(1), cells.shape[1]
    enough = complete.sum() >= max(3 * D, len(z) / 4) and z[complete].std(0).all()
    rows = np.flatnonzero(complete) if enough else np.argsort(holes.sum(1), kind="stable")[:SCREENED_ROWS]
    z, holes = z[rows], holes[rows]
    places = np.argsort(~holes, axis=1, kind="stable")[:, : holes.sum(1).max()]
    live, each = np.take_along_axis(holes, places, 1), np.arange(len(z))[:, None]
    pairs, both = D * places[:, :, None] + places[:, None], live[:, :, None] & live[:, None]
    C = np.cov(z.T, bias=True)
    for _ in range(EM_STEPS * holes.any()):
        P = np.linalg.inv(C + 1e-9 * np.eye(D))
        doubts = np.linalg.inv(np.where(both, P.ravel()[pairs], np.eye(places.shape[1]))) * both
        z -= z.mean(0)
        z[each, places] -= (doubts @ (z @ P)[each, places, None])[:, :, 0]
        C = np.cov(z.T, bias=True) + np.bincount(pairs.ravel(), doubts.ravel(), D * D).reshape(D, D) / len(z)
    sizes = np.sqrt(np.maximum(C.diagonal(), 1e-12))
    return C / np.outer(sizes, sizes), z / sizes


def _regression(rows: Floats) -> tuple[Floats, np.ndarray]:
    """Of the last column on the others, without the worst rows: the weights, and which are clear."""
    rows = rows - rows.mean(0)
    sizes = rows.std(0) + 1e-300
    x, y = np.column_stack([rows[:, :-1] / sizes[:-1], np.ones(len(rows))]), rows[:, -1] / sizes[-1]
    misses = np.abs(y - x @ np.linalg.lstsq(x, y)[0])
    kept = misses <= np.quantile(misses, 1 - EXCEPTIONS) + 1e-9
    inverse = np.linalg.pinv(x[kept].T @ x[kept], 1e-13)
    weights = inverse @ (x[kept].T @ y[kept])
    needed = weights**2 > 25 * ((y - x @ weights)[kept].var() + 1e-12) * inverse.diagonal()
    return weights[:-1] * sizes[-1] / sizes[:-1], needed[:-1]


def _likeliest_derived(codes: Floats, members: list[int], weights: Floats, product: bool) -> list[int]:
    """The last column first, unless one is the total of amounts, which then cannot come out negative."""
    alone = [j for j, w in zip(members, weights, strict=True) if (np.sign(weights) == np.sign(w)).sum() == 1]
    total = not product and bool(np.nanmin(codes[:, members]) >= 0)
    return list(dict.fromkeys([*alone * total, *members[::-1]]))


def _rounded(codes: Floats, j: int, members: list[int], weights: Floats, product: bool) -> Formula | None:
    """A product has small whole powers. A sum's weights have one size, such as 1 or that of a mean."""
    k = members.index(j)
    own, parts = -np.delete(weights, k) / weights[k], np.delete(members, k)
    size = 1.0 if product else float(np.median(np.abs(own)))
    whole = np.round(own / size)
    if np.abs(own / size - whole).max() > 0.15 or not 0 < np.abs(whole).max() <= (
        MOST_POWER if product else 1
    ):
        return None
    near = round(size) if size > 0.75 else 1 / round(1 / size)
    size = near if abs(near / size - 1) < 0.02 else size
    formula = Formula(
        tuple(parts[whole != 0].tolist()), tuple((size * whole[whole != 0]).tolist()), product, product
    )
    return _with_constant(formula, codes, j)


@np.errstate(all="ignore")
def _with_constant(formula: Formula, codes: Floats, j: int) -> Formula | None:
    """The roundest one that fits about as well as the best."""
    bare = formula.of(codes)
    each = codes[:, j] / bare if formula.product else codes[:, j] - bare
    if not len(each := each[np.isfinite(each)]):
        return None
    low, best, high = np.quantile(each, [0.1, 0.5, 0.9])
    leeway = high - low + 1e-9 * (abs(best) if formula.product else np.nanstd(codes[:, j]))
    choices = [0.0, *(float(f"{best:.{digits}g}") for digits in range(1, 18))][formula.product :]
    return replace(formula, constant=next(each for each in choices if abs(each - best) <= leeway))


def _measured(formula: Formula, codes: Floats, j: int, units: Floats) -> Formula | None:
    """With its slack and its kinship, if rounding explains what it misses."""
    codes = codes[~np.isnan(codes[:, j] - formula.of(codes))]
    if len(codes) <= len(formula.parts) + 1:
        return None
    steps = units + SINGLE * np.abs(codes)
    misses = np.abs(codes[:, j] - formula.of(codes))
    within = misses <= 1.001 * (
        steps[:, j] + (np.abs(formula.slopes(codes)) * steps[:, formula.parts]).sum(1) / 2
    )
    if (~within).sum() > EXCEPTIONS * _telling(codes[:, j]):
        return None
    terms = np.nan_to_num(_terms(codes, formula.product)[:, formula.parts]) * formula.weights
    terms = (terms - terms.mean(0)) / (terms.std(0) + 1e-300)
    count = len(formula.parts)
    kinship = (terms.sum(1).var() - count) / max(count * (count - 1), 1)
    slack = max(
        misses[within].max(), units[j] / 2 * (misses[within].max() > 1e-9 * units[j] or formula.product)
    )
    return replace(
        formula, slack=float(1.001 * slack + SINGLE * np.abs(codes[:, j]).mean()), kinship=float(kinship)
    )


def _telling(cells: Floats) -> int:
    """How many differ from the commonest value, which chance would hit too."""
    return len(cells) - np.unique(cells, return_counts=True)[1].max()


def _borne_out(
    codes: Floats, j: int, members: list[int], weights: Floats, product: bool, units: Floats
) -> Formula | None:
    """If it holds far more closely than chance would have it, and needs each of its parts."""
    guess = _rounded(codes, j, members, weights, product)
    if not (formula := guess and _measured(guess, codes, j, units)):
        return None
    rows = _complete(codes, [*formula.parts, j])
    if _telling(rows[:, -1]) < len(members) + FEWEST_ROWS or rows[:, -1].std() < CLEAR * formula.slack:
        return None
    terms = _complete(_terms(rows, product), range(rows.shape[1]))[:, :-1] * formula.weights
    inverse = np.linalg.pinv(np.atleast_2d(np.cov(terms.T)), 1e-14)
    own = (np.abs(rows[:, -1]).mean() if product else 1) / np.sqrt(inverse.diagonal() + 1e-300)
    return formula if own.min() > CLEAR / 3 * formula.slack else None
