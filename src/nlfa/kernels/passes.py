"""The passes over a range of tiles: forward, backward, and the inversion of the network.

Arrays of rows are shaped (tiles, rows, cols, LANES). Sums over rows are added to arrays whose size does
not depend on the number of rows. See `nlfa.model.network.Network` for the shared arguments.
"""

from typing import Any, TypeAlias

from nlfa.kernels.algebra import ADD, LOWER, SET, add_outer, add_totals, clear, multiply, pack, scale
from nlfa.kernels.functions import RESIDUAL_VARIANCE, SLOPE, UNIT_FIELDS, log
from nlfa.kernels.jit import entry, inner
from nlfa.kernels.simd.lanes import Vec, splat, sqrt, total, where
from nlfa.kernels.simd.matrix import Mat, chunks, shared, take, tile
from nlfa.kernels.tile import (
    activate,
    data_terms,
    hidden_root,
    latent_moments,
    misfit,
    natural_step,
    prior_cost,
    through_units,
    to_latents,
)

Array: TypeAlias = Any

# A row's scalars: log |F|, the weight of its noise precision, its expected weighted squared error, its cost.
LOG_VOLUME, WEIGHT, MISFIT, COST = range(4)
ROW_FIELDS = 4
LIVE, COUNT = range(2)  # a row's constants: 0 for padding, else 1; and its number of observed cells


@inner
def _row_noise(error: Vec, count: Vec, dof: float) -> tuple[Vec, Vec]:
    """The weight of a row's noise precision, and the part of its cost that depends on `error`."""
    if dof == 0:  # Gaussian noise
        return splat(1.0), 0.5 * error
    error = max(error, 0.0)
    return (dof + count) / (dof + error), 0.5 * (dof + count) * log(1.0 + error / dof)


@entry
def forward(
    first: int, last: int, scratch: Array, xs: Array, seens: Array, row_constants: Array,
    roots: Array, rows: Array, units: Array, inputs: Array,
    B_: Array, VB_: Array, quadratics_: Array, groups: int,
    hx: Array, hh: Array, xx: Array, moments: Array,
) -> float:  # fmt: skip
    """Keeps the hidden layer's moments and adds up the output layer's sums. Returns the latents' cost."""
    B, VB, quadratics = shared(B_), shared(VB_), shared(quadratics_)
    H1, L1, D, holes = len(hx), roots.shape[1], xs.shape[1], seens.shape[1] > 0
    ss, free = take(chunks(scratch), quadratics.cols, 1)
    shares, free = take(free, quadratics.rows, 1)
    Z, free = take(free, H1, L1)
    outer, free = take(free, H1, H1)
    packed, free = take(free, len(hh), 1)
    cells, free = take(free, D, 1)
    clear(outer)
    cost = 0.0
    for t in range(first, last):
        root, row, unit, x, live = (
            tile(roots, t),
            tile(rows, t),
            tile(units, t),
            tile(xs, t),
            tile(row_constants, t)[LIVE],
        )
        latent_moments(ss, root, free)
        cost += total(live * (prior_cost(shares, ss, quadratics, groups) - row[LOG_VOLUME]))
        scale(shares, shares, live)
        add_outer(chunks(moments), shares, ss, free)
        activate(unit, tile(inputs, t), root, ss, B, VB, free)
        hidden_root(Z, unit, tile(inputs, t), root, B.cols - 1)
        size = sqrt(row[WEIGHT])
        scale(Z, Z, size)
        multiply(outer, Z, Z.T, LOWER if holes else LOWER | ADD)
        for h in range(unit.rows):
            outer[1 + h, 1 + h] += row[WEIGHT] * unit[h, RESIDUAL_VARIANCE]
        if holes:
            pack(packed, outer)
            add_outer(chunks(hh), packed, tile(seens, t), free)
        scale(cells, x, size)
        add_outer(chunks(hx), Z, cells, free)
        squares = chunks(xx)
        for d in range(D):
            squares[d] += cells[d] * cells[d]
    if not holes:
        pack(packed, outer)
        add_totals(shared(hh), packed)
    return cost


@entry
def backward(
    first: int, last: int, scratch: Array, xs: Array, seens: Array, row_constants: Array,
    roots: Array, rows: Array, units: Array, inputs: Array,
    B_: Array, VB_: Array, quadratics_: Array, groups: int,
    A_: Array, AA_: Array, G_: Array, tau_: Array, dof: float,
    speeds: Array, new_roots: Array, new_rows: Array, new_speeds: Array,
    rate: float, stride: float, momentum: float, reach: float,
    dB: Array, dVB: Array, gg: Array,
) -> None:  # fmt: skip
    """Adds up the second layer's gradients, and steps each row's posterior.

    Precisions move by `rate`; means move by `stride`, with Nesterov momentum.
    """
    B, VB, quadratics = shared(B_), shared(VB_), shared(quadratics_)
    A, AA, G_shared, tau = shared(A_), shared(AA_), shared(G_), shared(tau_)
    H1, L1, Q, holes = A.rows, roots.shape[1], B.cols - 1, seens.shape[1] > 0
    ss, free = take(chunks(scratch), quadratics.cols, 1)
    shares, free = take(free, quadratics.rows, 1)
    Z, free = take(free, H1, L1)
    dZ, free = take(free, H1, L1)
    r, free = take(free, H1, 1)
    dv, free = take(free, B.rows, 1)
    droot, free = take(free, L1, L1)
    dB_lanes, free = take(free, B.rows, B.cols)
    G, free = take(free, H1, H1)
    clear(dB_lanes)
    for t in range(first, last):
        root, unit, constants, new = (
            tile(roots, t),
            tile(units, t),
            tile(row_constants, t),
            tile(new_roots, t),
        )
        latent_moments(ss, root, free)
        prior_cost(shares, ss, quadratics, groups)
        hidden_root(Z, unit, tile(inputs, t), root, Q)
        constant = data_terms(G, r, tile(xs, t), tile(seens, t), A, AA, G_shared, tau, free)
        error = misfit(dZ, Z, unit, G, G_shared, holes, r, constant)
        weight = constants[LIVE] * _row_noise(error, constants[COUNT], dof)[0]
        through_units(dZ, dv, droot, unit, tile(inputs, t), G, weight, Q)
        to_latents(droot, root, dZ[1 : 1 + B.rows, :], dv, shares, B, VB, quadratics, free)
        if B.rows:
            multiply(dB_lanes, dZ[1:, :], root.T, ADD)
            add_outer(chunks(dVB), ss[: VB.cols, :], dv, free)
            scale(dv, unit[:, SLOPE:], sqrt(weight))
            add_outer(chunks(gg), dv, dv, free)
        row = tile(new_rows, t)
        row[LOG_VOLUME] = tile(rows, t)[LOG_VOLUME] + natural_step(new, root, droot, splat(rate), reach, free)
        row[WEIGHT], row[MISFIT] = weight, error
        speed, new_speed = tile(speeds, t), tile(new_speeds, t)
        for i in range(1, L1):
            new_speed[i] = momentum * speed[i] + stride * new[i]
            new[i] = root[i] + momentum * new_speed[i] + stride * new[i]
    add_totals(shared(dB), dB_lanes)


@inner
def _keep(kept: Mat, trial: Mat, better: Vec) -> None:
    for i in range(kept.rows):
        for j in range(kept.cols):
            kept[i, j] = where(better, trial[i, j], kept[i, j])


@entry
def invert(
    first: int, last: int, scratch: Array, xs: Array, seens: Array, row_constants: Array, roots: Array, rows: Array,
    B_: Array, VB_: Array, quadratics_: Array, groups: int,
    A_: Array, AA_: Array, G_: Array, tau_: Array, dof: float,
    steps: int, tolerance: float, reach: float,
) -> None:  # fmt: skip
    """Lowers each row's cost in place, with the weights frozen.

    Every row has its own step size and stops by itself, so its result does not depend on its neighbours.
    """
    B, VB, quadratics = shared(B_), shared(VB_), shared(quadratics_)
    A, AA, G_shared, tau = shared(A_), shared(AA_), shared(G_), shared(tau_)
    H1, L1, Q, holes = A.rows, roots.shape[1], B.cols - 1, seens.shape[1] > 0
    ss, free = take(chunks(scratch), quadratics.cols, 1)
    shares, free = take(free, quadratics.rows, 1)
    unit, free = take(free, B.rows, UNIT_FIELDS)
    inputs, free = take(free, B.rows, L1)
    Z, free = take(free, H1, L1)
    dZ, free = take(free, H1, L1)
    r, free = take(free, H1, 1)
    dv, free = take(free, B.rows, 1)
    trial, free = take(free, L1, L1)
    dtrial, free = take(free, L1, L1)
    droot, free = take(free, L1, L1)
    G, free = take(free, H1, H1)
    for t in range(first, last):
        root, row, constants = tile(roots, t), tile(rows, t), tile(row_constants, t)
        constant = data_terms(G, r, tile(xs, t), tile(seens, t), A, AA, G_shared, tau, free)
        scale(trial, root, splat(1.0))
        clear(droot)
        volume, active, rate = row[LOG_VOLUME], constants[LIVE], splat(1.0)
        row[COST] = 1e300
        for _ in range(steps):
            latent_moments(ss, trial, free)
            activate(unit, inputs, trial, ss, B, VB, free)
            hidden_root(Z, unit, inputs, trial, Q)
            error = misfit(dZ, Z, unit, G, G_shared, holes, r, constant)
            weight, cost = _row_noise(error, constants[COUNT], dof)
            cost += prior_cost(shares, ss, quadratics, groups) - volume
            gain = row[COST] - cost
            better = active * (gain > 0.0)
            _keep(root, trial, better)
            row[LOG_VOLUME], row[COST] = (
                where(better, volume, row[LOG_VOLUME]),
                where(better, cost, row[COST]),
            )
            row[WEIGHT], row[MISFIT] = where(better, weight, row[WEIGHT]), where(better, error, row[MISFIT])
            active *= (1.0 - (gain * gain < (tolerance * rate) * (tolerance * rate))) * (rate > 1e-3)
            if total(active) == 0:
                break
            through_units(dZ, dv, dtrial, unit, inputs, G, weight, Q)
            to_latents(dtrial, trial, dZ[1 : 1 + B.rows, :], dv, shares, B, VB, quadratics, free)
            _keep(droot, dtrial, better)
            rate = where(better, min(1.4 * rate, 1.0), 0.4 * rate)
            volume = row[LOG_VOLUME] + natural_step(trial, root, droot, rate, reach, free)
            for i in range(1, L1):
                trial[i] = root[i] + rate * trial[i]


@entry
def predict(
    first: int, last: int, scratch: Array, roots: Array, B_: Array, VB_: Array, A_: Array, VA: Array,
    means: Array, variances: Array,
) -> None:  # fmt: skip
    """The mean of each noise-free cell and, unless `variances` has no rows, its variance."""
    B, VB, A = shared(B_), shared(VB_), shared(A_).T
    H1, L1, D = A.cols, roots.shape[1], A.rows
    ss, free = take(chunks(scratch), L1 * (L1 + 1) // 2, 1)
    unit, free = take(free, B.rows, UNIT_FIELDS)
    inputs, free = take(free, B.rows, L1)
    Z, free = take(free, H1, L1)
    outer, free = take(free, H1, H1)
    packed, free = take(free, len(VA), 1)
    J, free = take(free, D, L1 - 1)
    for t in range(first, last):
        root, variance = tile(roots, t), tile(variances, t)
        latent_moments(ss, root, free)
        activate(unit, inputs, root, ss, B, VB, free)
        hidden_root(Z, unit, inputs, root, B.cols - 1)
        multiply(tile(means, t), A, Z, SET)
        if variance.rows == 0:
            continue
        multiply(outer, Z, Z.T, LOWER)
        for h in range(unit.rows):
            outer[1 + h, 1 + h] += unit[h, RESIDUAL_VARIANCE]
        pack(packed, outer)
        multiply(variance, shared(VA).T, packed, SET)
        multiply(J, A, Z[:, 1:], SET)
        for d in range(D):
            for j in range(J.cols):
                variance[d] += J[d, j] * J[d, j]
            for h in range(unit.rows):
                variance[d] += A[d, 1 + h] * A[d, 1 + h] * unit[h, RESIDUAL_VARIANCE]
