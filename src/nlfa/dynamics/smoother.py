"""The posterior of a whole path, given every cell before and after each row.

The unknowns u are the factors, and the hidden values y that no cell gives exactly. Their cost is

    C(u) = (|whitened innovations|^2 + |whitened leads|^2 + sum over sites of precision (y - centre)^2) / 2

and q(u) is the Gaussian at its minimum, with its Gauss-Newton curvature as the precision. For a linear model
that is exactly the Kalman smoother's answer. But only holes and factors are solved for, so a cell that is
seen costs next to nothing. A cell that merely bounds its y, such as a level or a count, enters through its
likelihood's site, which is refreshed by expectation propagation (Minka, 2001).
"""

import numpy as np

from nlfa.dynamics.autoregression import Autoregression
from nlfa.dynamics.guesses import first_path, hidden_values
from nlfa.dynamics.model import DynamicModel
from nlfa.dynamics.precision import PathPrecision
from nlfa.dynamics.series import LEAD, Series, lagged
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Outputs
from nlfa.model.packed import Floats, Indices

MOST_STEPS, TOLERANCE = 6, 2e-3  # steps stop when one gains fewer nats than this for each unknown
HALVINGS = 8  # of a step that would raise the cost
FIRST_SITE_PRECISION = 3.0  # about what a yes or no tells of a standard normal y
SITE_RATE = 0.7  # neighbours' sites are refreshed all at once, so each moves only part of the way
MOST_SITE_WEIGHT = 1 - 1e-4
MEMORY_STEPS, MEMORY_TOLERANCE = 25, 1e-6  # of conjugate gradients, likewise
CHUNK_NUMBERS = 1 << 21  # of the slopes that are held at once


class Smoother:
    """`path` is the (T, Q + D) mean of (s, y). `model` may be replaced by one of the same shape."""

    def __init__(self, engine: Engine, model: DynamicModel, series: Series) -> None:
        self.model, self.series = model, series
        self.waves, self.known = model.cycles.waves(series.times), model.known(series.z)
        y, exact = hidden_values(series.z, model.likelihoods)
        self.path = first_path(engine, model.inverter, series.z, y)
        self._leads = np.flatnonzero(series.ages == LEAD - 1)
        self._sited = ~np.isnan(y) & ~exact
        self._site_precisions = FIRST_SITE_PRECISION * self._sited
        self._site_pulls = self._site_precisions * np.nan_to_num(y)
        self._prepared = [
            (each, each.prepared(series.z[:, each.columns]))
            for each in model.likelihoods
            if not each.conjugate
        ]
        free = np.hstack([np.ones((len(series), model.Q), bool), ~exact])
        self.precision = PathPrecision(free, max(len(model.slopes), LEAD) - 1)
        self._steps = 0

    def settled(self) -> "Smoother":
        """After as many steps as it takes, and with the mean that the long memory gives."""
        for _ in range(MOST_STEPS):
            gain = self.step()
            if not self._sited.any() and (self.model.linear or gain < TOLERANCE * self.precision.free.sum()):
                break
        if self.model.remembering:
            self._follow_memory()
        return self

    def step(self) -> float:
        """One Gauss-Newton step, which is exact for a linear model. Returns the nats that it gained."""
        if self._steps and self._sited.any():
            self._refresh_sites()
        self._steps += 1
        self._linearise()
        cost, gradient = self._cost(self.path, self.model.blocks)
        direction = -self.precision.solved(gradient)
        if self.model.linear:
            self.path += direction
            return -0.5 * float((gradient * direction).sum())
        for _ in range(HALVINGS):
            if (gain := cost - self._cost(self.path + direction, self.model.blocks)[0]) > 0:
                self.path += direction
                return gain
            direction /= 2
        return 0.0

    def states(self, path: Floats) -> Floats:
        """(s, n) for (s, y)."""
        states = path.copy()
        states[:, self.model.Q :] -= self.model.outputs(path, self.known)
        return states

    def state_deviation(self, rng: np.random.Generator) -> Floats:
        """How far a path of (s, n) that is drawn from q lies from the mean."""
        deviation, Q = self.precision.draw(rng), self.model.Q
        if self.model.inverter:
            net = self.model.inverter.net
            moves = net.slopes(self.path[:, :Q], self.known) * (deviation[:, :Q] @ net.input_weights.T)
            deviation[:, Q : Q + net.D] -= moves @ net.output_weights
        return deviation

    def holes(self) -> tuple[Floats, Floats]:
        """The mean and variance of each hole's record."""
        Q = self.model.Q
        return self.model.moments(self.series.z, self.path[:, Q:], self.precision.variances()[:, Q:])

    def draw(self, rng: np.random.Generator) -> Floats:
        """One joint draw of all the holes' records."""
        y = (self.path + self.precision.draw(rng))[:, self.model.Q :]
        return self.model.recorded(self.series.z, y, rng)

    def cost(self) -> float:
        """Minus the log evidence of the cells given the weights, without the warps' Jacobians:

        C(mean) + (log det precision + sum of log det covariance over the innovations and leads) / 2

        A site only stands in for its likelihood, so it is scaled to have the same integral.
        """
        model, precision = self.model, self.precision
        volume = len(self.series.rows) * sum(np.linalg.slogdet(block.covariance)[1] for block in model.blocks)
        volume += len(self._leads) * np.linalg.slogdet(model.start.covariance)[1]
        volume += precision.log_determinant() + np.count_nonzero(~precision.free) * np.log(2 * np.pi)
        others, weights = self._cavities(), self._site_precisions
        mean, variance = others.mean, others.noise
        scales = (mean + variance * self._site_pulls) ** 2 / (1 + variance * weights) - mean**2
        scales = (scales / variance - np.log1p(variance * weights)) / 2
        for likelihood, prepared in self._prepared:
            scales[:, likelihood.columns] += likelihood.sites(prepared, others.of(likelihood.columns)).cost
        return self._cost(self.path, model.blocks)[0] + float(volume / 2 + scales[self._sited].sum())

    def _cost(self, path: Floats, blocks: tuple[Autoregression, ...]) -> tuple[float, Floats]:
        """C, but for a constant, and its gradient by the unknowns."""
        model, series, Q = self.model, self.series, self.model.Q
        states, gradient, y = self.states(path), np.empty(path.shape), path[:, Q:]
        squares = (y * (self._site_precisions * y - 2 * self._site_pulls)).sum()
        for block, part in zip(blocks, model.parts, strict=True):
            white = block.innovations(series, states[:, part], self.waves) @ block.whitener
            gradient[:, part] = block.pulled_back(series, states[:, part], white @ block.whitener.T)
            squares += (white**2).sum()
        leads = lagged(states, self._leads + 1, LEAD)
        white = (leads.reshape(len(leads), -1) - model.start.mean) @ model.start.whitener
        gradient[self._leads[:, None] - np.arange(LEAD)] += (white @ model.start.whitener.T).reshape(
            leads.shape
        )
        if model.inverter:
            net = model.inverter.net
            by_units = gradient[:, Q : Q + net.D] @ net.output_weights.T
            gradient[:, :Q] -= (by_units * net.slopes(path[:, :Q], self.known)) @ net.input_weights
        gradient[:, Q:] += self._site_precisions * y - self._site_pulls
        return float(squares + (white**2).sum()) / 2, gradient * self.precision.free

    def _linearise(self) -> None:
        """Sets q's precision to the Gauss-Newton curvature of C at the path."""
        model, K = self.model, self.path.shape[1]
        self.precision.clear(np.hstack([np.zeros((len(self.path), model.Q)), self._site_precisions]))
        start = model.start.whitener.reshape(LEAD, K, -1)
        self.precision.add(self._leads, start, self._own_slopes(self._leads, start, None))
        first, rows = model.blocks[0], self.series.rows
        size = max(CHUNK_NUMBERS // (len(model.slopes) * first.size * K), 1)
        for chunk in np.split(rows, np.arange(size, len(rows), size)):
            self.precision.add(chunk, model.slopes, self._own_slopes(chunk, model.slopes, first))
        self.precision.factorise()

    def _own_slopes(self, rows: Indices, shared: Floats, first: Autoregression | None) -> Floats:
        """(rows, lags, variables, residuals), for the leading variables, whose slopes the networks bend."""
        model = self.model
        n = first.size if first and first.network else model.Q
        own = np.tile(shared[:, :n], (len(rows), 1, 1, 1))
        if model.inverter:  # n = y - f(s), so a factor also moves the noise's residuals
            needed, places = np.unique(rows - np.arange(len(shared))[:, None], return_inverse=True)
            jacobians = model.jacobians(self.path[needed, :n], self.known[needed])
            for lag, at in enumerate(places.reshape(len(shared), -1)):
                own[:, lag] -= np.tensordot(jacobians[at], shared[lag, n:], 1)
        if first and first.network:
            past = lagged(self.path[:, :n], rows, LEAD).reshape(len(rows), -1)
            own[:, 1:, :, :n] -= (first.network.jacobians(past) @ first.whitener).reshape(-1, LEAD, n, n)
        return own

    def _cavities(self) -> Outputs:
        """Where all the other cells put each y that has a site, with that belief's variance as the noise."""
        Q = self.model.Q
        whole = 1 / np.where(self._sited, self.precision.variances()[:, Q:], 1)
        variance = 1 / np.maximum(whole - self._site_precisions, 1e-6 * whole)
        return Outputs(variance * (whole * self.path[:, Q:] - self._site_pulls), 1e-6 * variance, variance)

    def _refresh_sites(self) -> None:
        """Each site is matched to its likelihood where all the other cells put its y.

        With that belief N(m, v) as the noise, a likelihood's weight w and target are those of a measurement
        of y at the target, with the precision w / (v (1 - w)).
        """
        others, sited = self._cavities(), self._sited
        for likelihood, prepared in self._prepared:
            own = likelihood.columns
            sites = likelihood.sites(prepared, others.of(own))
            weight = np.clip(sites.weight, 0, MOST_SITE_WEIGHT)
            precision = weight / (others.noise[:, own] * (1 - weight))
            for old, new in (self._site_precisions, precision), (self._site_pulls, precision * sites.target):
                old[:, own] += SITE_RATE * (np.where(sited[:, own], new, 0) - old[:, own])

    def _follow_memory(self) -> None:
        """Minimises the cost under the long memory, by conjugate gradients with q's precision as a guide."""
        blocks = self.model.best_blocks
        gradient = self._cost(self.path, blocks)[1]
        direction, before = np.zeros(self.path.shape), 1.0
        for _ in range(MEMORY_STEPS):
            guided = self.precision.solved(gradient)
            size = (gradient * guided).sum()
            if size <= MEMORY_TOLERANCE * self.precision.free.sum():
                return
            direction = size / before * direction - guided
            change = self._cost(self.path + direction, blocks)[1] - gradient  # the gradient is linear
            length = size / (direction * change).sum()
            self.path += length * direction
            gradient += length * change
            before = size
