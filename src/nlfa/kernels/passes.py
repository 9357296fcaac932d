"""The passes over a range of tiles: forward, backward, inversion and prediction.

Sums over rows are added to arrays whose size does not depend on the number of rows.
"""

from nlfa.kernels.algebra import (
    ADD,
    LOWER,
    SET,
    add_outer,
    add_totals,
    clear,
    multiply,
    pack,
    prefetch_next,
    scale,
    to_rows,
)
from nlfa.kernels.arguments import (
    COST,
    COUNT,
    EXCESS,
    LIVE,
    LOG_VOLUME,
    MISFIT,
    WEIGHT,
    Array,
    BackwardSums,
    CellTiles,
    FirstLayer,
    ForwardSums,
    HiddenTiles,
    PosteriorTiles,
    SecondLayer,
    Step,
)
from nlfa.kernels.functions import RESIDUAL_VARIANCE, SLOPE, UNIT_FIELDS, log
from nlfa.kernels.jit import entry, inner
from nlfa.kernels.simd.lanes import LANES, Vec, splat, sqrt, total, where
from nlfa.kernels.simd.matrix import Mat, chunks, shared, take, tile
from nlfa.kernels.tile import (
    data_terms,
    hidden_root,
    latent_moments,
    misfit,
    natural_step,
    prior_cost,
    through_units,
    to_latents,
)


@inner
def _row_noise(error: Vec, count: Vec, dof: float) -> tuple[Vec, Vec]:
    """The weight of a row's noise precision, and the part of its cost that depends on `error`."""
    if dof == 0:  # Gaussian noise
        return splat(1.0), 0.5 * error
    error = max(error, 0.0)
    return (dof + count) / (dof + error), 0.5 * (dof + count) * log(1.0 + error / dof)


@inner
def _uneven(weights: Mat) -> bool:
    """Whether any weight is not 1. A tile without such a cell takes the fast path in any table."""
    count = splat(0.0)
    for d in range(weights.rows):
        count += (weights[d] < 1.0) + (weights[d] > 1.0)
    return total(count) > 0


@entry
def forward(
    first: int, last: int, scratch: Array,
    cells: CellTiles, rows: PosteriorTiles, hidden: HiddenTiles, second: SecondLayer, sums: ForwardSums,
    outers: Array,
) -> float:  # fmt: skip
    """Keeps the hidden layer's moments and adds up the output layer's sums. Returns the latents' cost.

    If `outers` has columns, it gets each row's packed E[h h'], and the caller sums those.
    """
    B, VB, quadratics = shared(second.B), shared(second.B_covariance), shared(second.quadratics)
    H1, D = len(sums.hx), cells.targets.shape[1]
    ss, free = take(chunks(scratch), quadratics.cols, 1)
    shares, free = take(free, quadratics.rows, 1)
    scaled, free = take(free, H1, rows.roots.shape[2])
    common, free = take(free, H1, H1)
    own, free = take(free, H1, H1)
    packed, free = take(free, H1 * (H1 + 1) // 2, 1)
    pulls, free = take(free, D, 1)
    clear(common)
    direct = H1 - B.rows
    cost = 0.0
    for t in range(first, last):
        root, row = tile(rows.roots, t), tile(rows.scalars, t)
        unit, Z = tile(hidden.units, t), tile(hidden.roots, t)
        live, weights = tile(cells.constants, t)[LIVE], tile(cells.weights, t)
        latent_moments(ss, root, free)
        surprise = prior_cost(shares, ss, quadratics, second.groups, tile(cells.priors, t))
        cost += total(live * (surprise - row[LOG_VOLUME]))
        scale(shares, shares, live)
        add_outer(chunks(sums.moments), shares, ss, free)
        hidden_root(Z, unit, root, ss, B, VB, free)
        size = sqrt(row[WEIGHT])
        if total((size < 1.0) + (size > 1.0)):
            scale(scaled, Z, size)
            Z = scaled
        prefetch_next(root)
        prefetch_next(tile(hidden.roots, t))
        weighted = outers.shape[1] > 0 or _uneven(weights)
        outer = own if weighted else common
        multiply(outer, Z, Z.T, LOWER if weighted else LOWER | ADD)
        for h in range(unit.rows):
            outer[direct + h, direct + h] += row[WEIGHT] * unit[h, RESIDUAL_VARIANCE]
        if weighted:
            pack(packed, outer)
            if outers.shape[1]:
                to_rows(shared(outers)[(t - first) * LANES :, :], packed)
            else:
                add_outer(chunks(sums.hh), packed, weights, free)
        prefetch_next(unit)
        targets, squares = tile(cells.targets, t), chunks(sums.xx)
        for d in range(D):
            target = targets[d] * size
            pulls[d] = target * weights[d] if weighted else target
            squares[d] += pulls[d] * target
        add_outer(chunks(sums.hx), Z, pulls, free)
    pack(packed, common)
    for p in range(packed.rows):
        for_all = total(packed[p])
        for d in range(sums.hh.shape[1]):
            shared(sums.hh)[p, d] += for_all
    return cost


@entry
def backward(
    first: int, last: int, scratch: Array, cells: CellTiles, rows: PosteriorTiles, hidden: HiddenTiles,
    second: SecondLayer, output: FirstLayer, step: Step, stepped: PosteriorTiles, sums: BackwardSums,
    grams: Array,
) -> None:  # fmt: skip
    """Adds up the second layer's gradients, and steps each row's posterior, with Nesterov momentum.

    If `grams` has columns, it holds each row's packed G; see `data_terms`.
    """
    B, VB, quadratics = shared(second.B), shared(second.B_covariance), shared(second.quadratics)
    A, AA, gram, tau = shared(output.A), shared(output.AA), shared(output.gram), shared(output.precisions)
    H1, direct = A.rows, A.rows - B.rows
    _, height, L1, _ = rows.roots.shape
    ss, free = take(chunks(scratch), quadratics.cols, 1)
    shares, free = take(free, quadratics.rows, 1)
    dZ, free = take(free, H1, L1)
    r, free = take(free, H1, 1)
    dv, free = take(free, B.rows, 1)
    droot, free = take(free, height, L1)
    dB, free = take(free, B.rows, B.cols)
    G, free = take(free, H1, H1)
    clear(dB)
    for t in range(first, last):
        root, new = tile(rows.roots, t), tile(stepped.roots, t)
        unit, Z = tile(hidden.units, t), tile(hidden.roots, t)
        constants, own_prior = tile(cells.constants, t), tile(cells.priors, t)
        latent_moments(ss, root, free)
        prior_cost(shares, ss, quadratics, second.groups, own_prior)
        prefetch_next(unit)
        targets, given = tile(cells.targets, t), shared(grams)[(t - first) * LANES :, :]
        weights = tile(cells.weights, t)
        weighted = _uneven(weights)
        constant = data_terms(
            G, r, targets, weights[: weights.rows * weighted, :], A, AA, gram, tau, given, free
        )
        error = misfit(dZ, Z, unit, G, gram, weighted, r, constant + constants[EXCESS])
        weight = constants[LIVE] * _row_noise(error, constants[COUNT], output.dof)[0]
        through_units(dZ, dv, droot, unit, Z, root, G, weight, B.cols)
        prefetch_next(root)
        prefetch_next(new)
        to_latents(droot, root, dZ[direct:, :], dv, shares, B, VB, quadratics, own_prior, free)
        if B.rows:
            multiply(dB, dZ[direct:, :], root.T, ADD)
            add_outer(chunks(sums.by_B_covariance), ss[: VB.cols, :], dv, free)
            scale(dv, unit[:, SLOPE:], sqrt(weight))
            add_outer(chunks(sums.slopes), dv, dv, free)
        prefetch_next(Z)
        growth = natural_step(new, root, droot, splat(step.rate), step.reach, free)
        row = tile(stepped.scalars, t)
        row[LOG_VOLUME] = tile(rows.scalars, t)[LOG_VOLUME] + growth
        row[WEIGHT], row[MISFIT] = weight, error
        speed, new_speed = tile(rows.speeds, t), tile(stepped.speeds, t)
        for i in range(1, height):
            new_speed[i] = step.momentum * speed[i] + step.stride * new[i]
            new[i] = root[i] + step.momentum * new_speed[i] + step.stride * new[i]
    add_totals(shared(sums.by_B), dB)


@inner
def _keep(kept: Mat, trial: Mat, better: Vec) -> None:
    for i in range(kept.rows):
        for j in range(kept.cols):
            kept[i, j] = where(better, trial[i, j], kept[i, j])


@entry
def invert(
    first: int, last: int, scratch: Array, cells: CellTiles, rows: PosteriorTiles,
    second: SecondLayer, output: FirstLayer, steps: int, tolerance: float, reach: float, grams: Array,
) -> None:  # fmt: skip
    """Lowers each row's cost in place, with the weights frozen.

    Every row has its own step size and stops by itself, so its result does not depend on its neighbours.
    """
    B, VB, quadratics = shared(second.B), shared(second.B_covariance), shared(second.quadratics)
    A, AA, gram, tau = shared(output.A), shared(output.AA), shared(output.gram), shared(output.precisions)
    H1, direct, weighted = A.rows, A.rows - B.rows, cells.weights.shape[1] > 0
    _, height, L1, _ = rows.roots.shape
    ss, free = take(chunks(scratch), quadratics.cols, 1)
    shares, free = take(free, quadratics.rows, 1)
    unit, free = take(free, B.rows, UNIT_FIELDS)
    Z, free = take(free, H1, L1)
    dZ, free = take(free, H1, L1)
    r, free = take(free, H1, 1)
    dv, free = take(free, B.rows, 1)
    trial, free = take(free, height, L1)
    dtrial, free = take(free, height, L1)
    droot, free = take(free, height, L1)
    G, free = take(free, H1, H1)
    for t in range(first, last):
        root, row = tile(rows.roots, t), tile(rows.scalars, t)
        constants, own_prior = tile(cells.constants, t), tile(cells.priors, t)
        targets, given = tile(cells.targets, t), shared(grams)[(t - first) * LANES :, :]
        constant = data_terms(G, r, targets, tile(cells.weights, t), A, AA, gram, tau, given, free)
        scale(trial, root, splat(1.0))
        clear(droot)
        volume, active, rate = row[LOG_VOLUME], constants[LIVE], splat(1.0)
        row[COST] = 1e300
        for _ in range(steps):
            latent_moments(ss, trial, free)
            hidden_root(Z, unit, trial, ss, B, VB, free)
            error = misfit(dZ, Z, unit, G, gram, weighted, r, constant + constants[EXCESS])
            weight, cost = _row_noise(error, constants[COUNT], output.dof)
            cost += prior_cost(shares, ss, quadratics, second.groups, own_prior) - volume
            gain = row[COST] - cost
            better = active * (gain > 0.0)
            _keep(root, trial, better)
            row[LOG_VOLUME] = where(better, volume, row[LOG_VOLUME])
            row[COST] = where(better, cost, row[COST])
            row[WEIGHT] = where(better, weight, row[WEIGHT])
            row[MISFIT] = where(better, error, row[MISFIT])
            active *= (1.0 - (gain * gain < (tolerance * rate) * (tolerance * rate))) * (rate > 1e-3)
            if total(active) == 0:
                break
            through_units(dZ, dv, dtrial, unit, Z, trial, G, weight, B.cols)
            to_latents(dtrial, trial, dZ[direct:, :], dv, shares, B, VB, quadratics, own_prior, free)
            _keep(droot, dtrial, better)
            rate = where(better, min(1.4 * rate, 1.0), 0.4 * rate)
            volume = row[LOG_VOLUME] + natural_step(trial, root, droot, rate, reach, free)
            for i in range(1, height):
                trial[i] = root[i] + rate * trial[i]


@entry
def predict(
    first: int, last: int, scratch: Array, roots: Array, hidden: HiddenTiles, second: SecondLayer,
    A_mean: Array, A_seconds: Array, means: Array, variances: Array,
) -> None:  # fmt: skip
    """The mean of each noise-free cell and, unless `variances` has no rows, its variance E[f^2] - mean^2.

    `A_seconds` has a row for each column: its weights' packed second moments, doubled off the diagonal.
    `hidden` is what `forward` has kept of these rows, or has no tiles.
    """
    B, VB, A = shared(second.B), shared(second.B_covariance), shared(A_mean).T
    H1, D, direct = A.cols, A.rows, A.cols - B.rows
    _, height, L1, _ = roots.shape
    ss, free = take(chunks(scratch), height * (height + 1) // 2, 1)
    unit, free = take(free, B.rows, UNIT_FIELDS)
    Z, free = take(free, H1, L1)
    outer, free = take(free, H1, H1)
    packed, free = take(free, A_seconds.shape[1], 1)
    for t in range(first, last):
        root, mean, variance = tile(roots, t), tile(means, t), tile(variances, t)
        if len(hidden.roots):
            unit, Z = tile(hidden.units, t), tile(hidden.roots, t)
        else:
            latent_moments(ss, root, free)
            hidden_root(Z, unit, root, ss, B, VB, free)
        multiply(mean, A, Z, SET)
        if variance.rows == 0:
            continue
        multiply(outer, Z, Z.T, LOWER)
        for h in range(unit.rows):
            outer[direct + h, direct + h] += unit[h, RESIDUAL_VARIANCE]
        pack(packed, outer)
        multiply(variance, shared(A_seconds), packed, SET)
        for d in range(D):
            variance[d] -= mean[d] * mean[d]
