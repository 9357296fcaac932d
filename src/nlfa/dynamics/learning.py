"""Learns a `DynamicModel` by Monte Carlo EM: smooth, draw whole paths, and regress each row on its past.

The paths keep the covariance between rows, without which learning creeps and gaps get too narrow bands.
They come in opposite pairs, so that the statistics are exact in all that is linear in the draw.
"""

import copy
from dataclasses import replace

import numpy as np

from nlfa.dynamics import guesses
from nlfa.dynamics.autoregression import Autoregression
from nlfa.dynamics.cycles import Cycles
from nlfa.dynamics.model import DynamicModel, Start, known_path, outputs
from nlfa.dynamics.network_regression import NetworkRegression
from nlfa.dynamics.regression import LinearRegression
from nlfa.dynamics.series import LEAD, Series, interpolated, lagged
from nlfa.dynamics.smoother import Smoother
from nlfa.inference.rows import Inverter
from nlfa.model import packed
from nlfa.model.engine import Engine
from nlfa.model.likelihoods import Likelihood
from nlfa.model.packed import Floats

MOST_INPUTS = 192  # a block has fewer lags if they would give each row more inputs than this
NOISE_LAGS = 2  # beside factors, which carry most of what a third would add
# The second network is tried if its inputs are few and the rows many, and it is grown if after some steps
# it predicts the last rows, which it has not seen, better by so many nats for each variable.
MOST_NETWORK_INPUTS, FEWEST_NETWORK_ROWS = 30, 200
TRIAL_ROWS, TRIAL_SHARE, TRIAL_STEPS, TRIAL_GAIN = 1200, 0.8, 8, 0.03
FIRST_STEPS = 2  # a trial that has only lost in so many ends there


class DynamicsLearner:
    """One model as it is being learned from one series."""

    def __init__(
        self,
        engine: Engine,
        series: Series,
        cycles: Cycles,
        likelihoods: tuple[Likelihood, ...],
        inverter: Inverter | None,
        rng: np.random.Generator,
        random_walks: bool = False,
        U: int = 0,
    ) -> None:
        self.engine, self.rng = engine, rng
        states = guesses.hidden_values(series.z, likelihoods)[0]
        parts, lags = [states], [LEAD]
        if inverter:
            means, spreads = guesses.row_factors(engine, inverter, series.z)
            factors = means + (spreads @ rng.normal(size=(*means.shape, 1)))[:, :, 0]
            noise = states - outputs(inverter.net, factors, known_path(series.z, U))
            parts, lags = [factors, noise], [LEAD, NOISE_LAGS]
        lags = [int(np.clip(MOST_INPUTS // part.shape[1], 1, k)) for part, k in zip(parts, lags, strict=True)]
        n_waves = 1 + 2 * len(cycles.frequencies)
        blocks = tuple(guesses.first_dynamics(*each, n_waves) for each in zip(parts, lags, strict=True))
        start = Start.of(series, interpolated(np.hstack(parts)))
        model = DynamicModel(inverter, likelihoods, cycles, blocks, start, U=U)
        self.smoother = Smoother(engine, model, series)
        self.regressions: list[LinearRegression | NetworkRegression] = [
            LinearRegression(k, random_walks=random_walks) for k in lags
        ]
        self.paths: list[Floats] = []  # of the states, as last drawn

    @property
    def model(self) -> DynamicModel:
        return self.smoother.model

    def moved_to(self, series: Series) -> "DynamicsLearner":
        """A learner that carries on from this one with other rows."""
        result = copy.copy(self)
        result.smoother = Smoother(self.engine, self.model, series)
        result.regressions, result.rng = list(self.regressions), self.rng.spawn(1)[0]
        if not self.model.linear or not all(each.conjugate for each in self.model.likelihoods):
            result.smoother.step()
        return result

    def advance(self, sweeps: int) -> "DynamicsLearner":
        for _ in range(sweeps):
            self._sweep()
        return self

    def cost(self) -> float:
        """Minus the evidence bound, but for terms that all dynamics of the same factors share."""
        self.smoother.step()
        return self.smoother.cost() + sum(regression.cost for regression in self.regressions)

    def remembering(self, regression: LinearRegression) -> DynamicModel:
        """The model with a long memory, which is learned from the last paths."""
        smoother = self.smoother
        regression = replace(regression, lags=self.model.blocks[0].lags)
        block = regression.fitted(smoother.series, self.paths[:1], smoother.waves)[1]
        return replace(self.model, remembering=block)

    def with_network(self) -> "DynamicsLearner | None":
        """A rival whose first block also has the second network, if that shows promise."""
        smoother, size = self.smoother, self.model.blocks[0].size
        rows, path = smoother.series.rows[:TRIAL_ROWS], self.paths[0][:, self.model.parts[0]]
        if LEAD * size > MOST_NETWORK_INPUTS or len(rows) < FEWEST_NETWORK_ROWS:
            return None
        late = rows[int(TRIAL_SHARE * len(rows)) :]
        early = smoother.series.until(late[0])
        linear = LinearRegression(LEAD).fitted(early, [path], smoother.waves)[1]

        def volume(block: Autoregression) -> float:
            errors = path[late] - block.predicted(lagged(path, late, LEAD), smoother.waves[late])
            return np.linalg.slogdet(errors.T @ errors + 1e-9 * np.eye(size))[1]

        regression, gains = NetworkRegression.beside(linear, early, path, self.rng), []
        for step in range(1, 1 + TRIAL_STEPS):
            regression, bent = regression.fitted(early, [path], smoother.waves)
            gains.append((volume(linear) - volume(bent)) / (2 * size))
            if step == FIRST_STEPS and max(gains) < -TRIAL_GAIN / 10:
                return None
        if gains[-1] < TRIAL_GAIN:
            return None
        rival = self.moved_to(smoother.series)
        rival.regressions[0] = regression
        rival.smoother.model = replace(self.model, blocks=(bent, *self.model.blocks[1:]))
        return rival

    def _sweep(self) -> None:
        smoother, model = self.smoother, self.model
        smoother.step()
        states, deviation = smoother.states(smoother.path), smoother.state_deviation(self.rng)
        self.paths = [states + deviation, states - deviation]
        if model.inverter:
            model = replace(model, inverter=self._refitted(model.inverter))
        blocks = []
        for k, part in enumerate(model.parts):
            paths = [path[:, part] for path in self.paths]
            self.regressions[k], block = self.regressions[k].fitted(smoother.series, paths, smoother.waves)
            blocks.append(block)
        smoother.model = replace(model, blocks=tuple(blocks), start=Start.of(smoother.series, self.paths[0]))

    def _refitted(self, inverter: Inverter) -> Inverter:
        """With the output weights A that suit the paths' factors. Their noise becomes what is left."""
        net, rows, Q = inverter.net, self.smoother.series.rows, self.model.Q
        known, own = self.smoother.known, slice(Q, Q + net.D)
        hidden = [
            np.column_stack([np.ones(len(known)), net.hidden(path[:, :Q], known)]) for path in self.paths
        ]
        inputs = np.vstack([each[rows] for each in hidden])
        noise = np.vstack([path[rows, own] for path in self.paths])
        penalties = len(self.paths) * np.append(0, net.A_scales.precision)[:, None] * noise.var(0)
        gram = inputs.T @ inputs + penalties.T[:, :, None] * np.eye(len(net.A))
        change = np.linalg.solve(gram, (inputs.T @ noise - penalties * net.A).T[:, :, None])[:, :, 0].T
        for path, each in zip(self.paths, hidden, strict=True):
            path[:, own] -= each @ change
        A = net.A + change
        return replace(inverter, net=net.changed(A=A, AA=net.A_covariance + packed.outer(A)))
