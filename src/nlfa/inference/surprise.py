"""A row's distance from the model, and each cell's part in it.

Near a row's own factors the network is linear: y = offset + J s + e, with s ~ N(0, I) and e ~ N(0, noise).
Under a prior of clusters, s is measured from the row's likeliest one.
So y is Gaussian with covariance C = J J' + noise. With u = C^-1 (y - offset), over the observed cells,

    squared distance                 (y - offset)' u
    cell j, given the other cells    has mean y_j - u_j / (C^-1)_jj and variance 1 / (C^-1)_jj

For a linear model with a full noise covariance this is the Mahalanobis distance. A cell that does not give
its y exactly stands in by its site: the target is y, and the noise is divided by the weight. Known inputs
only move the offset, so they add nothing to the distance; a hole in one counts as a further factor. A cell
that was rounded is the middle of its interval, with the variance of a uniform error added to its noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from nlfa.inference.cells import recorded_moments
from nlfa.inference.interface import LeaveOneOut, Rows
from nlfa.inference.rows import STARTS, TOLERANCE, Inverter
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Outputs, Sites
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents

MOST_CORRELATED = 128  # columns; a row with holes costs their cube, and past this the noise stays diagonal
# The noise covariance is shrunk towards its diagonal by the share (this many columns per row).
SHRINKAGE = 2.0
NOISE_ROWS = 2000  # enough to estimate that covariance
SUSPECTS = 4  # cells of an abnormal row that are hidden in turn
REACH = 4.0  # of y; an interval that goes beyond says no more than that it lies within
# A cell with so many times its noise in rounding does not help to find its row's factors, unless most are
# so. Then it takes the second variance.
COARSE, BLURRED = 4.0, 0.1
FAR = 2.5  # times a row's usual distance
ROUGHLY = 0.03  # nats a row
CHUNK_NUMBERS = 1 << 20
TINY = 1e-8  # a squared miss below this is rounding


class Tangent(NamedTuple):
    """The network near each row's factors, and the row's cells as it sees them there."""

    offset: Floats  # (rows, D)
    slopes: Floats  # (rows, factors, D): J'
    y: Floats  # (rows, D), with NaN for a hole
    excess: Floats  # (rows, D): the variance that a site, or extrapolation, adds to its column's noise
    site_cost: Floats  # (rows,): what the cells cost beyond their Gaussian stand-ins
    hidden: Floats  # (rows, D): y as each cell gives it by itself
    factors: Floats

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.y)


class Solution(NamedTuple):
    """By Woodbury's identity C^-1 = P - E' E, where P inverts the observed cells' noise covariance."""

    pulls: Floats  # u
    diagonal: Floats  # of P
    explained: Floats  # E
    root: Floats  # R, such that R' R is the factors' posterior covariance
    information: Floats  # J' P J


class Suspect(NamedTuple):
    """One cell of each of some rows, as the rest of its row sees it."""

    columns: Indices
    tangent: Tangent  # at the factors that the rest gives
    rest: Floats  # its squared distance
    rarities: Floats


@dataclass(frozen=True)
class Detector:
    independent: ClassVar = True

    inverter: Inverter
    noise: Floats  # (D, D) covariance, or (D,) variances
    tolerance: float = TOLERANCE  # of each row's factors
    thorough: bool = False  # whether a far row tries every cluster, and not only the nearest few

    @classmethod
    def of(
        cls,
        engine: Engine,
        inverter: Inverter,
        z: Floats,
        least_noise: Floats,
        latents: Latents | None = None,
    ) -> "Detector":
        """Learns from the training rows `z` how their residuals vary together, by one step of EM.

        The factors leave out weak correlations, which cost more than they explain but still betray a fault.
        The rows' `latents` save time, if they are at hand.
        """
        variances = np.maximum(1 / inverter.net.noise.precision, least_noise)
        plain, D = cls(inverter, variances, ROUGHLY), len(variances)
        shrinkage = SHRINKAGE * D / max((~np.isnan(z[:, :D])).sum(0).mean(), 1)
        if D > MOST_CORRELATED or shrinkage >= 1:
            return cls(inverter, variances, thorough=True)
        some, excess = np.arange(0, len(z), -(-len(z) // NOISE_ROWS)), np.zeros((D, D))
        for rows in (some[own] for own in plain.chunks(len(some))):
            tangent = plain._tangent(engine, Rows(z[rows]), latents=latents and latents.rows(rows))
            pulls, diagonal, explained, *_ = plain._solve(tangent)
            explained = explained.reshape(-1, D)
            excess += pulls.T @ pulls - np.diag(diagonal.sum(0)) + explained.T @ explained
        step = variances[:, None] * excess * variances / len(some)
        return cls(inverter, np.diag(variances) + (1 - shrinkage) * step, thorough=True)

    @property
    def rough(self) -> "Detector":
        """As precise as a summary of many rows needs."""
        return replace(self, tolerance=ROUGHLY)

    @property
    def _variances(self) -> Floats:
        return self.noise.diagonal() if self.noise.ndim == 2 else self.noise

    def chunks(self, n_rows: int) -> Iterator[slice]:
        net = self.inverter.net
        size = max(CHUNK_NUMBERS // (self.noise.size + (net.D + net.H) * (1 + net.U + net.n_factors)), 1)
        return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))

    def judge(self, engine: Engine, rows: Rows) -> LeaveOneOut:
        return self._verdict(rows.z, self._seated(engine, rows))

    def measure(self, engine: Engine, z: Floats, widths: Floats | None = None) -> tuple[LeaveOneOut, Floats]:
        """For any number of rows. Also returns the rest of -2 log density, besides the squared distance."""
        verdicts, volumes = [], []
        for rows in self.chunks(len(z)):
            tangent = self._seated(engine, Rows(z, None, widths).at(rows))
            verdict, solution = self._hidden_verdict(tangent)
            if self.noise.ndim == 2:
                volume = np.full(len(tangent.y), np.linalg.slogdet(self.noise)[1])
                own = ~tangent.seen.all(1) | tangent.excess.any(1)
                volume[own] = np.linalg.slogdet(self._observed_noise(tangent.seen[own], tangent.excess[own]))[
                    1
                ]
            else:
                volume = (tangent.seen * np.log(self.noise + tangent.excess)).sum(1)
            volume += 2 * (tangent.site_cost - np.log(solution.root.diagonal(0, 1, 2)).sum(1))
            volumes.append(volume + self.inverter.net.prior.rarities(tangent.factors))
            verdicts.append(verdict)
        return LeaveOneOut.joined(verdicts), np.concatenate(volumes)

    def suspects(self, engine: Engine, rows: Rows, squares: Floats) -> Iterator[Suspect]:
        """A bad cell drags a row's factors away, and the tangent or the cluster with them.

        So each row's farthest cell is hidden in turn, and so are those with the largest `squares`.
        """
        D, places, misfits = self.inverter.net.D, np.arange(len(squares)), np.nan_to_num(squares, nan=-1)
        misfits[places, np.nan_to_num(np.abs(rows.z[:, :D]), nan=-1).argmax(1)] = np.inf
        for columns in np.argsort(-misfits, axis=1, kind="stable")[:, :SUSPECTS].T:
            shown = rows.z.copy()
            shown[places, columns] = np.nan
            tangent = self._tangent(engine, rows, shown)
            others = tangent._replace(y=np.where(np.isnan(shown[:, :D]), np.nan, tangent.y))
            solution = self._solve(others)
            yield Suspect(columns, tangent, _distances(others, solution), self._rarities(others, solution))

    def given_others(self, tangent: Tangent) -> tuple[Floats, Floats]:
        """The mean and variance of each y."""
        return self._hidden_verdict(tangent)[0][2:4]

    def reconsider(self, engine: Engine, rows: Rows, first: LeaveOneOut, odd: np.ndarray) -> None:
        """Each row is judged from the factors that suit it best without one of its suspects."""
        if (not self.inverter.net.Q and self.inverter.net.prior.isotropic) or not odd.any():
            return
        assert first.squares is not None
        rows = rows.at(odd)
        best, least = None, np.full(len(rows.z), np.inf)
        for _, tangent, distances, rarities in self.suspects(engine, rows, first.squares[odd]):
            best, better = best or tangent, distances + rarities < least
            for kept, part in zip(best, tangent, strict=True):
                kept[better] = part[better]
            least = np.minimum(least, distances + rarities)
        assert best is not None
        first.expected[odd], first.variances[odd] = self._verdict(rows.z, best)[2:4]

    def _tangent(
        self, engine: Engine, rows: Rows, shown: Floats | None = None, latents: Latents | None = None
    ) -> Tangent:
        """At the factors that the `shown` cells give, which by default are all of the rows'."""
        z = rows.z
        net, cells = self.inverter.net, Cells.of(self.inverter.net, z)
        excess, site_cost = np.zeros(cells.values.shape), cells.jacobians
        factors: Floats = np.zeros((len(z), net.n_factors))
        shown = hidden = z if shown is None else shown
        if rows.widths is not None:
            middles, errors, misleading = self._rounded(rows)
            shown = np.where(np.pad(misleading, ((0, 0), (0, net.U))), np.nan, shown)
        if net.Q or not net.conjugate or not net.prior.isotropic:
            latents = latents or self.inverter.infer(engine, shown, STARTS, self.tolerance)[0]
            factors = latents.means
        centre, covariance = net.prior.around(factors)
        if latents and not net.conjugate:
            outputs = engine.outputs(net, latents)
            cells = engine.refreshed(net, cells, latents)
            noise = outputs.noise / np.where(cells.seen, np.minimum(cells.weights, 1), 1)
            stand_ins = Sites.gaussian(cells.targets, outputs._replace(noise=noise)).cost
            excess, site_cost = noise - outputs.noise, cells.costs(outputs) - (cells.seen * stand_ins).sum(1)
        if net.U:
            excess = excess + self.inverter.extrapolation(cells.known)
        y = np.where(cells.seen, cells.targets, np.nan)
        if rows.widths is not None:
            y = np.where((errors > 0) & (cells.weights == 1), middles, y)
            excess = excess + errors
        if net.Q == 0:
            known = np.nan_to_num(cells.known)
            offset = net.outputs(np.broadcast_to(centre, factors.shape), known)
            slopes = np.tile(net.output_weights, (len(z), 1, 1))
        else:
            assert latents
            known = latents.known
            slopes = net.jacobians(factors, known)
            offset = engine.predict(net, latents)[0] - np.einsum("nq,nqd->nd", factors - centre, slopes)
        slopes = np.linalg.cholesky(covariance).mT @ slopes
        if (holes := np.isnan(cells.known)).any():
            by_holes = holes[:, :, None] * net.known_jacobians(factors, known)
            offset -= np.einsum("nu,nud->nd", known, by_holes)
            slopes = np.concatenate([slopes, by_holes], axis=1)
        tangent = Tangent(offset, slopes, y, excess, site_cost, cells.values.copy(), factors.copy())
        if (
            rows.widths is not None
            and not net.Q
            and not net.prior.isotropic
            and (errors > self._variances).any()
        ):
            self._reseat(
                tangent, np.flatnonzero((errors > self._variances).any(1)), np.isnan(hidden[:, : net.D])
            )
        return tangent

    def _seated(self, engine: Engine, rows: Rows) -> Tangent:
        tangent, net = self._tangent(engine, rows), self.inverter.net
        if self.thorough and not net.Q and not net.prior.isotropic:
            far = _distances(tangent, self._solve(tangent)) > FAR * (2 + tangent.seen.sum(1))
            if far.any():
                self._reseat(tangent, np.flatnonzero(far), ~tangent.seen)
        return tangent

    def _reseat(self, tangent: Tangent, rows: Indices, hidden: np.ndarray) -> None:
        """Moves these rows of a linear model to the clusters that suit them without their `hidden` cells."""
        net, least, own = (
            self.inverter.net,
            np.full(len(rows), np.inf),
            Tangent(*(part[rows] for part in tangent)),
        )
        modes = net.prior.modes(net.K)
        offsets = own.offset - net.prior.around(own.factors)[0] @ net.output_weights
        for mode, rarity, centre, covariance in zip(
            modes, net.prior.rarities(modes), *net.prior.around(modes), strict=True
        ):
            own.slopes[:, : net.K], own.factors[:] = (
                np.linalg.cholesky(covariance).T @ net.output_weights,
                mode,
            )
            own.offset[:] = offsets + centre @ net.output_weights
            shown = own._replace(y=np.where(hidden[rows], np.nan, own.y))
            solution = self._solve(shown)
            costs = _distances(shown, solution) + rarity - 2 * np.log(solution.root.diagonal(0, 1, 2)).sum(1)
            for whole, part in zip(tangent, own, strict=True):
                whole[rows[costs < least]] = part[costs < least]
            least = np.minimum(least, costs)

    def _rounded(self, rows: Rows) -> tuple[Floats, Floats, np.ndarray]:
        """The middle of each y's interval, the variance within it, and which cells would drag the factors."""
        assert rows.widths is not None
        low, high = (Cells.of(self.inverter.net, rows.z + side * rows.widths).values for side in (-0.5, 0.5))
        inside = (low < REACH) & (high > -REACH)
        low, high = (
            np.where(inside & (high > low), np.clip(each, -REACH, REACH), each) for each in (low, high)
        )
        errors = np.nan_to_num(high - low) ** 2 / 12
        coarse = errors > COARSE * self._variances
        few = 2 * coarse.sum(1, keepdims=True) <= (~np.isnan(low)).sum(1, keepdims=True)
        return (low + high) / 2, errors, coarse & (few | (errors > BLURRED))

    def _hidden_verdict(self, tangent: Tangent) -> tuple[LeaveOneOut, Solution]:
        """About the cells' y."""
        solution = pulls, diagonal, explained, root, _ = self._solve(tangent)
        seen, J, noise = tangent.seen, tangent.slopes, self._variances
        factors = np.einsum("nqd,nd->nq", J, pulls)
        filled = tangent.offset + np.einsum("nq,nqd->nd", factors, J)
        filled += pulls @ self.noise if self.noise.ndim == 2 else 0
        # No cell is less certain given the others than alone, though rounding could make it seem so.
        alone = (J**2).sum(1) + noise + tangent.excess
        given_others = 1 / np.maximum(diagonal - (explained**2).sum(1), 1 / alone)
        variances = np.where(seen, given_others, ((root @ J) ** 2).sum(1) + noise)
        expected = np.where(seen, tangent.y - pulls * variances, filled)
        verdict = LeaveOneOut(_distances(tangent, solution), seen.sum(1), expected, variances)
        squares, rarities = np.where(seen, pulls**2 * variances, np.nan), self._rarities(tangent, solution)
        return verdict._replace(squares=squares, hidden=tangent.hidden, rarities=rarities), solution

    def _verdict(self, z: Floats, tangent: Tangent) -> LeaveOneOut:
        """About the cells as they are recorded."""
        (z, known), verdict = np.hsplit(z, [self.inverter.net.D]), self._hidden_verdict(tangent)[0]
        expected, variances, noise = verdict.expected, verdict.variances, self._variances
        if self.inverter.net.likelihoods:
            doubts = np.maximum(variances - tangent.excess - noise, 0)
            outputs = Outputs(expected, doubts, np.broadcast_to(noise, z.shape))
            expected, variances = recorded_moments(self.inverter.net, z, outputs, holes_only=False)
            assert verdict.squares is not None
            squares = np.nan_to_num(verdict.squares)
            variances = np.where(np.isnan(z), variances, ((z - expected) ** 2 + TINY) / (squares + TINY))
        expected, variances = np.hstack([expected, known]), np.hstack([variances, np.ones(known.shape)])
        return verdict._replace(expected=expected, variances=variances)

    def _rarities(self, tangent: Tangent, solution: Solution) -> Floats:
        """-2 log(weight) + log det C for the row's own cluster, less the same for a usual one."""
        prior, (n, Q) = self.inverter.net.prior, tangent.factors.shape
        if prior.isotropic:
            return np.zeros(n)
        usual, rarity = self._usual
        turn = np.linalg.solve(
            np.linalg.cholesky(prior.around(tangent.factors)[1]), np.linalg.cholesky(usual)
        )
        own = solution.information[:, :Q, :Q]
        volumes = (np.linalg.slogdet(np.eye(Q) + each)[1] for each in (own, turn.mT @ own @ turn))
        return prior.rarities(tangent.factors) - rarity + np.subtract(*volumes)

    def _solve(self, tangent: Tangent) -> Solution:
        J = tangent.slopes
        residuals = np.nan_to_num(tangent.y - tangent.offset)
        weighted, diagonal = self._weighted(np.concatenate([residuals[:, None], J], axis=1), tangent)
        information = weighted[:, 1:] @ J.swapaxes(1, 2)
        root = np.linalg.inv(np.linalg.cholesky(information + np.eye(J.shape[1])))
        explained = root @ weighted[:, 1:]
        along = np.einsum("nqd,nd->nq", explained, residuals)
        pulls = weighted[:, 0] - np.einsum("nq,nqd->nd", along, explained)
        return Solution(pulls, diagonal, explained, root, information)

    def _weighted(self, sides: Floats, tangent: Tangent) -> tuple[Floats, Floats]:
        """`sides @ P` and P's diagonal, for each row's P."""
        seen = tangent.seen
        if self.noise.ndim == 1:
            precisions = seen / (self.noise + tangent.excess)
            return sides * precisions[:, None], precisions
        weighted, diagonal = sides @ self._precision, np.tile(self._precision.diagonal(), (len(seen), 1))
        own = ~seen.all(1) | tangent.excess.any(1)
        precisions = np.linalg.inv(self._observed_noise(seen[own], tangent.excess[own])) * seen[own, None, :]
        weighted[own], diagonal[own] = sides[own] @ precisions, precisions.diagonal(0, 1, 2)
        return weighted, diagonal

    def _observed_noise(self, seen: np.ndarray, excess: Floats) -> Floats:
        """For each row, the noise covariance with the identity's entries at its holes."""
        identity = np.eye(len(self.noise))
        return np.where(
            seen[:, :, None] & seen[:, None, :], self.noise + excess[:, None] * identity, identity
        )

    @cached_property
    def _usual(self) -> tuple[Floats, float]:
        return self.inverter.net.prior.usual(self.inverter.net.n_factors)

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.noise)


def _distances(tangent: Tangent, solution: Solution) -> Floats:
    return np.maximum(np.nansum((tangent.y - tangent.offset) * solution.pulls, axis=1), 0)
