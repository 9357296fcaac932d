"""What a network predicts for the cells of standardised rows.

A row's factors may have several posterior modes, reached from different starts k, with costs C_k. Then

    share_k    is proportional to exp(-C_k / temperature)
    mean       = sum_k share_k E_k[x]
    variance   = sum_k share_k (Var_k[x] + (E_k[x] - mean)^2)

where x is the column's record of y = f(s) + noise, and E_k is over the noise, the factors and the weights.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax

from nlfa.inference.correlation import NoiseCorrelation
from nlfa.inference.remote import WeighedDraws, remoteness, widened
from nlfa.inference.rows import STARTS, STEPS, TOLERANCE, Inverter
from nlfa.model import packed
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Outputs
from nlfa.model.network import Network
from nlfa.model.packed import Floats
from nlfa.model.rows import PINNED, Latents

RANKED_AMONG = 200  # draws from the prior


@dataclass(frozen=True)
class PredictionSettings:
    starts: int
    steps: int
    tolerance: float  # nats
    temperature: float  # with 0 the best start alone counts
    expected_noise: bool  # else the noise is as in learning, floor included, and is calibrated afterwards
    widened: bool = False  # whether the doubt follows each row's holes; see `nlfa.inference.remote`


BEST_START = PredictionSettings(STARTS, STEPS, TOLERANCE, temperature=0.0, expected_noise=True)
# A row with holes often has several explanations. Many rough ones predict better than the best, polished,
# and their costs overstate how much better one is than another.
MIXED_STARTS = PredictionSettings(6, 7, 3e-3, temperature=2.0, expected_noise=False, widened=True)
# A network that has converged is sharper than an imputer's members, and its rows take more steps to settle.
SETTLED_STARTS = PredictionSettings(6, STEPS, 1e-3, temperature=2.0, expected_noise=True, widened=True)


@dataclass(frozen=True)
class CellPrediction:
    """For a fresh measurement of the holes of some rows. Entries at other cells mean nothing.

    The known inputs are columns like the others here, without noise.
    """

    net: Network
    latents: Latents  # rows * starts of them
    shares: Floats  # (rows, starts)
    noise: Floats  # (rows * starts, columns) variances
    mean: Floats  # (rows, columns)
    variance: Floats  # noise included
    remoteness: Floats
    hidden: tuple[Floats, Floats]  # the mean and variance of the y that `draw` gives
    blank: np.ndarray  # (rows,): those that show nothing
    weighed: WeighedDraws | None

    @classmethod
    def of(
        cls,
        engine: Engine,
        inverter: Inverter,
        z: Floats,
        settings: PredictionSettings,
        correlation: NoiseCorrelation | None = None,
    ) -> "CellPrediction":
        if not settings.temperature:
            latents = inverter.infer(engine, z, settings.starts, settings.tolerance)[0]
            return cls.at(engine, inverter, z, latents, settings, correlation=correlation)
        starts = settings.starts if inverter.net.Q else len(inverter.anchors)  # one for each cluster
        latents, costs = inverter.explore(engine, z, starts, settings.steps, settings.tolerance)
        shares = softmax(-costs / settings.temperature, 1)
        return cls.at(engine, inverter, z, latents, settings, shares, correlation)

    @classmethod
    def at(
        cls,
        engine: Engine,
        inverter: Inverter,
        z: Floats,
        latents: Latents,
        settings: PredictionSettings,
        shares: Floats | None = None,
        correlation: NoiseCorrelation | None = None,
    ) -> "CellPrediction":
        """From posteriors that are at hand: one for each row, or several with their `shares`."""
        net, shares = inverter.net, np.ones((len(z), 1)) if shares is None else shares
        starts, rows = shares.shape[1], np.repeat(z, shares.shape[1], 0)
        noise = _row_noise(net, latents, (~np.isnan(rows[:, : net.D])).sum(1), settings)
        means, narrow = engine.predict(net, latents, variance=True)
        alone: Floats = narrow + noise
        variances, weighed = narrow, None
        if settings.widened and net.n_factors:
            cells = Cells.of(net, rows)
            cells = engine.refreshed(net, cells, latents) if net.Q else cells
            variances, alone, weighed = widened(inverter, cells, latents, shares, narrow, noise)
        if weighed:
            narrow = weighed.mixed(starts, means, narrow)[1]
            means, variances = weighed.mixed(starts, means, variances)
        if correlation:
            residuals = (Cells.of(net, rows).values - means) / np.sqrt(noise)
            means += np.sqrt(noise) * correlation.expected(residuals)
        if net.U:
            means, beyond = np.hstack([means, latents.known]), inverter.extrapolation(latents.known)
            variances, narrow = (
                np.hstack([part + beyond, latents.known_stds**2 + PINNED**2]) for part in (variances, narrow)
            )
            noise, alone = (np.pad(part, ((0, 0), (0, net.U))) for part in (noise, alone))
        blank = np.asarray(np.isnan(z).all(1))

        def over_starts(*moments: Floats) -> tuple[Floats, Floats]:
            by_start = [part.reshape(*shares.shape, z.shape[1]).swapaxes(0, 1) for part in moments]
            mean, variance = pooled(shares.T[:, :, None], *by_start)
            # A blank row's posterior is exactly the prior, of which a few Gaussians cover only patches.
            mean[blank], variance[blank] = 0, 1
            return mean, variance

        moments = over_starts(*recorded_moments(net, rows, Outputs(means, variances, noise)))
        alone = np.einsum("nk,nkd->nd", shares, alone.reshape(*shares.shape, -1))
        remote = remoteness(over_starts(means, variances + noise)[1], alone) * settings.widened
        hidden = over_starts(means, narrow + noise)
        return cls(net, latents, shares, noise, *moments, remote, hidden, blank, weighed)

    @property
    def moments(self) -> tuple[Floats, Floats, Floats]:
        return self.mean, self.variance, self.remoteness

    def draw(self, weights: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """One joint draw of each row's y under these output weights, scaled to its record's moments.

        Also returns that draw's f(s).
        """
        n, starts = self.shares.shape
        chosen = starts * np.arange(n) + drawn_choices(self.shares, rng)
        latents = self.latents.rows(chosen)
        factors, known = latents.drawn(rng.normal(size=(n, latents.dimension)))
        if draws := self.weighed:
            own = rng.random(len(draws.rows)) < draws.trust[:, 0]
            factors[draws.rows[own]] = draws.factors[drawn_choices(draws.weights[own], rng)]
        factors[self.blank] = self.net.draw_factors(int(self.blank.sum()), rng)

        def outputs_at(factors: Floats, known: Floats) -> Floats:
            return np.hstack([self.net.hidden(factors, known) @ weights[1:] + weights[0], known])

        outputs = outputs_at(factors, known)
        y = outputs + np.sqrt(self.noise[chosen]) * rng.normal(size=outputs.shape)
        if self.blank.any():  # as normal scores, to which the imputer gives each column's own shape
            factors = self.net.draw_factors(RANKED_AMONG, rng)
            others = outputs_at(factors, rng.normal(size=(RANKED_AMONG, self.net.U)))
            others += np.sqrt(self.noise[chosen[self.blank]].mean(0)) * rng.normal(size=others.shape)
            y[self.blank] = ndtri(((others[:, None] < y[self.blank]).sum(0) + 0.5) / (RANKED_AMONG + 1))
        mean, variance = self.hidden
        return self.mean + np.sqrt(self.variance / variance) * (y - mean), outputs


def noise_variance(net: Network) -> Floats:
    """Each column's expected noise. Most of the floor is taken off again: it only steers learning."""
    learned = np.exp(2 * (net.noise.mean + net.noise.variance)) * (net.dof / (net.dof - 2) if net.dof else 1)
    return np.maximum(learned - net.floor, 0.1 * net.floor)


def recorded_moments(
    net: Network, z: Floats, outputs: Outputs, holes_only: bool = True
) -> tuple[Floats, Floats]:
    """The mean and variance of a fresh record of each hole of z, or of each cell."""
    mean, variance = outputs.mean.copy(), outputs.variance + outputs.noise
    for likelihood in net.likelihoods:
        own: Any = np.ix_(np.isnan(z[:, likelihood.columns]).any(1) | (not holes_only), likelihood.columns)
        mean[own], variance[own] = likelihood.moments(z[own], Outputs(*(part[own] for part in outputs)))
    return mean, variance


def given_factors(net: Network, factors: Floats, known: Floats | None = None) -> tuple[Floats, Floats]:
    """The mean and variance of the rows that these factors cause."""
    mean = net.outputs(factors, known)
    noise = np.broadcast_to(noise_variance(net), mean.shape)
    return recorded_moments(net, np.full(mean.shape, np.nan), Outputs(mean, np.zeros(mean.shape), noise))


def sample(
    net: Network,
    count: int,
    rng: np.random.Generator,
    correlation: NoiseCorrelation | None = None,
    known: Floats | None = None,
) -> Floats:
    """New rows from the prior. Their noise includes the output weights' doubt."""
    factors = net.draw_factors(count, rng)
    covariances = net.A_covariance * packed.multiplicity(len(net.A))[:, None]
    doubt = packed.outer(np.vstack([np.ones(count), net.hidden(factors, known).T])).T @ covariances
    noise = noise_variance(net) * ((net.dof - 2) / rng.chisquare(net.dof, (count, 1)) if net.dof else 1)
    draws: Floats = rng.normal(size=(count, net.D))
    draws = correlation.correlated(draws) if correlation else draws
    y = net.outputs(factors, known) + np.sqrt(noise + np.maximum(doubt, 0)) * draws
    for likelihood in net.likelihoods:
        own = y[:, likelihood.columns]
        y[:, likelihood.columns] = likelihood.recorded(np.full(own.shape, np.nan), own, rng)
    return y


def drawn_weights(net: Network, rng: np.random.Generator) -> Floats:
    """A draw from q(A). All rows of one completed table share it, as multiple imputation requires."""
    sizes, axes = np.linalg.eigh(packed.unpack(net.A_covariance).transpose(2, 0, 1))
    steps = np.sqrt(np.maximum(sizes, 0)) * rng.normal(size=sizes.shape)
    return net.A + np.einsum("dij,dj->id", axes, steps)


def drawn_choices(probabilities: Floats, rng: np.random.Generator) -> np.ndarray:
    """For each row of `probabilities`, a column drawn by them."""
    return (probabilities.cumsum(1)[:, :-1] < rng.random((len(probabilities), 1))).sum(1)


def pooled(weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a mixture whose parts lie along the first axis."""
    mean = (weights * means).sum(0)
    return mean, (weights * (variances + (means - mean) ** 2)).sum(0)


def _row_noise(net: Network, latents: Latents, counts: Floats, settings: PredictionSettings) -> Floats:
    """With Student-t noise, a row's `counts` observed cells tell how noisy its other cells are."""
    if not settings.expected_noise:
        return np.exp(2 * net.noise.mean) / latents.weights[:, None]
    dof = net.dof
    ratios = (dof - 2) / dof * (dof + latents.misfits) / (dof + counts - 2) if dof else np.ones(latents.n)
    return ratios[:, None] * noise_variance(net)
