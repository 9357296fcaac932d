"""Where the smoother and learning start: what each row says by itself, with lines through the gaps."""

import numpy as np

from nlfa.dynamics.autoregression import Autoregression
from nlfa.dynamics.model import known_path, outputs
from nlfa.dynamics.series import interpolated
from nlfa.inference.rows import Inverter, chunks
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats
from nlfa.model.rows import Latents

STARTS, TOLERANCE = 2, 1e-2  # of inverting the network for each row; the smoother does the rest
PERSISTENCE_RANGE = 0.01, 0.9999


def hidden_values(z: Floats, likelihoods: tuple[Likelihood, ...]) -> tuple[Floats, np.ndarray]:
    """Each cell's y, or a guess of it, or NaN; and which of them are exact."""
    y, exact = z.copy(), ~np.isnan(z)
    for likelihood in likelihoods:
        x = z[:, likelihood.columns]
        y[:, likelihood.columns] = likelihood.hidden(x)
        exact[:, likelihood.columns] = likelihood.continuous(x)
    return y, exact


def row_factors(engine: Engine, inverter: Inverter, z: Floats) -> tuple[Floats, Floats]:
    """Each row's factors without the dynamics: means (NaN for a blank row), and roots of covariances."""
    Q, shown = inverter.net.n_factors, np.flatnonzero(~np.isnan(z[:, : inverter.net.D]).all(1))
    means, spreads = np.full((len(z), Q), np.nan), np.zeros((len(z), Q, Q))
    for rows in chunks(inverter.net, len(shown)):
        latents: Latents = inverter.infer(engine, z[shown[rows]], STARTS, TOLERANCE)[0].pinned()
        means[shown[rows]], spreads[shown[rows]] = latents.means, latents.spreads
    return means, spreads


def first_path(engine: Engine, inverter: Inverter | None, z: Floats, y: Floats) -> Floats:
    """(s, y) without holes."""
    if not inverter:
        return np.where(np.isnan(y), interpolated(y), y)
    factors = interpolated(row_factors(engine, inverter, z)[0])
    f = outputs(inverter.net, factors, known_path(z, inverter.net.U))
    return np.hstack([factors, np.where(np.isnan(y), f + interpolated(y - f), y)])


def first_dynamics(values: Floats, lags: int, n_waves: int) -> Autoregression:
    """Each variable by itself, v(t) = r v(t - 1) + e(t), from the pairs of cells at its usual spacing."""
    K = values.shape[1]
    weights, cycles, variances = np.zeros((lags, K, K)), np.zeros((n_waves, K)), np.ones(K)
    for j, column in enumerate(values.T):
        places = np.flatnonzero(~np.isnan(column))
        if len(places) > 2:
            spacings, variance = np.diff(places), max(column[places].var(), 1e-8)
            usual = np.quantile(spacings, 0.5, method="lower")
            correlation = 1 - np.mean(np.diff(column[places])[spacings <= usual] ** 2) / (2 * variance)
            r = weights[0, j, j] = np.clip(correlation, *PERSISTENCE_RANGE) ** (1 / usual)
            cycles[0, j], variances[j] = (1 - r) * column[places].mean(), (1 - r**2) * variance
    return Autoregression(weights, cycles, np.diag(variances), np.empty((0, K)))
