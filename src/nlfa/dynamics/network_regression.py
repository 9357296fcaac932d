"""Learns the second network from drawn paths, together with the linear dynamics beside it.

    v(t) = [waves(t), x, asinh((1, x) B')] A + e(t),        x: the last few rows, whitened

A is solved in closed form for each B, and B takes damped Gauss-Newton steps on what is left (variable
projection). The weights' priors are Gaussian, with precisions that maximise the evidence (MacKay, 1992).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from nlfa.dynamics.autoregression import Autoregression, Transition, whitener
from nlfa.dynamics.regression import LEAST_VARIANCE
from nlfa.dynamics.series import LEAD, Series, lagged
from nlfa.model.packed import Floats

UNITS = 30
FIRST_GAIN = 0.6  # the spread of a new unit's input
FAINTEST_INPUT = 0.05  # of the mean variance; whitening stops here, since fainter directions are noise
FIRST_PRECISIONS = 10.0, 1e-2, 10.0  # of A, for the waves, the linear inputs and the units
TRIES, DAMPING_RANGE = 8, (1e-3, 1e6)  # of one step, each with more damping
MOST_ROWS = 3000  # more are thinned out, which bounds the time of a step


class _Fit(NamedTuple):
    """The best A for one B, with whitened targets."""

    features: Floats
    spread: Floats  # the posterior covariance of each column of A
    A: Floats
    errors: Floats
    cost: float


@dataclass(frozen=True)
class NetworkRegression:
    centre: Floats  # x = (past - centre) @ turn
    turn: Floats
    B: Floats  # (H, 1 + inputs)
    covariance: Floats
    A_precisions: Floats  # (3,)
    B_precisions: Floats  # (1 + inputs,)
    damping: float = 1.0
    steps: int = 0
    cost: float = 0.0  # what the weights add to the cost, in nats

    @classmethod
    def beside(
        cls, linear: Autoregression, series: Series, path: Floats, rng: np.random.Generator
    ) -> "NetworkRegression":
        """With random units, for variables that have these linear dynamics."""
        past = lagged(path, series.rows, LEAD).reshape(len(series.rows), -1)
        centre, n = past.mean(0), past.shape[1]
        sizes, axes = np.linalg.eigh((past - centre).T @ (past - centre) / len(past))
        turn = axes / np.sqrt(np.abs(sizes) + FAINTEST_INPUT * sizes.mean() + LEAST_VARIANCE)
        B = rng.normal(size=(UNITS, 1 + n)) * np.append(1, np.full(n, FIRST_GAIN / np.sqrt(n)))
        return cls(centre, turn, B, linear.covariance, np.array(FIRST_PRECISIONS), np.ones(1 + n))

    def fitted(
        self, series: Series, paths: list[Floats], waves: Floats
    ) -> tuple["NetworkRegression", Autoregression]:
        """The regression after one step, and the dynamics that it stands for."""
        rows = series.rows[:: -(-len(series.rows) // MOST_ROWS)]
        past = np.vstack([lagged(path, rows, LEAD).reshape(len(rows), -1) for path in paths])
        x = np.column_stack([np.ones(len(past)), (past - self.centre) @ self.turn])
        linear = np.hstack([np.tile(waves[rows, 1:], (len(paths), 1)), x])
        groups = np.repeat(np.arange(3), [waves.shape[1] - 1, x.shape[1], UNITS])
        white, share = whitener(self.covariance), 1 / len(paths)
        targets = np.vstack([path[rows] - path[rows - 1] for path in paths]) @ white
        penalties = self.A_precisions[groups]

        def solved(B: Floats) -> _Fit:
            features = np.hstack([linear, np.arcsinh(x @ B.T)])
            spread = np.linalg.inv(share * features.T @ features + np.diag(penalties))
            A = share * spread @ (features.T @ targets)
            errors = targets - features @ A
            cost = share * (errors**2).sum() + penalties @ (A**2).sum(1) + (self.B_precisions * B**2).sum()
            return _Fit(features, spread, A, errors, cost)

        B, damping, fit = self.B, self.damping, solved(self.B)
        gradient, curvature = self._derivatives(x, fit, share)
        for _ in range(TRIES):
            factor = cho_factor(curvature + damping * np.eye(len(curvature)), lower=True, check_finite=False)
            stepped = self.B - cho_solve(factor, gradient, check_finite=False).reshape(B.shape)
            if (trial := solved(stepped)).cost < fit.cost:
                B, fit, damping = stepped, trial, damping / 3
                break
            damping *= 4

        # How many of the weights the rows determine, rather than the prior
        K, root = len(white), np.tril(lapack.dtrtri(cho_factor(curvature, lower=True)[0], lower=True)[0])
        in_A = np.bincount(groups, 1 - fit.spread.diagonal() * penalties, 3)
        in_B = (1 - (root**2).sum(0).reshape(B.shape) * self.B_precisions).sum(0)
        back = np.linalg.inv(white)
        errors, free = fit.errors @ back, max(len(rows) - in_A.sum() - in_B.sum() / K, len(rows) / 4)
        covariance = share * errors.T @ errors / free + LEAST_VARIANCE * np.eye(K)
        cost = penalties @ (fit.A**2).sum(1) + (self.B_precisions * B**2).sum()
        cost -= K * (np.linalg.slogdet(fit.spread)[1] + np.log(penalties).sum())
        cost -= 2 * np.log(root.diagonal()).sum() + UNITS * np.log(self.B_precisions).sum()
        damping = float(np.clip(damping, *DAMPING_RANGE))
        result = replace(
            self, B=B, covariance=covariance, damping=damping, steps=self.steps + 1, cost=cost / 2
        )
        if self.steps >= 3:  # new units are not judged before they have adapted
            A_precisions = (K * in_A + 1e-3) / (np.bincount(groups, (fit.A**2).sum(1), 3) + 1e-6)
            B_precisions = (in_B + 1) / ((B**2).sum(0) + 1)
            result = replace(result, A_precisions=A_precisions, B_precisions=B_precisions)
        return result, result._dynamics(*np.split(fit.A @ back, np.searchsorted(groups, [1, 2])))

    def _derivatives(self, x: Floats, fit: _Fit, share: float) -> tuple[Floats, Floats]:
        """Half the cost's gradient and Gauss-Newton curvature in B, with A following B."""
        A, n = fit.A[-UNITS:], x.shape[1]
        slopes = 1 / np.hypot(1, x @ self.B.T)
        gradient = self.B_precisions * self.B - share * (fit.errors @ A.T * slopes).T @ x
        one = slice(round(share * len(x)))  # the paths are alike, so one of them shows the curvature
        by_B = (slopes[one, :, None] * x[one, None, :]).reshape(-1, self.B.size)
        features = fit.features[one]
        through_A = features.T @ by_B
        penalties = np.diag(np.linalg.inv(fit.spread) - share * fit.features.T @ fit.features)
        followed = through_A.T @ np.linalg.solve(features.T @ features + np.diag(penalties), through_A)
        curvature = (by_B.T @ by_B - followed) * np.kron(A @ A.T, np.ones((n, n)))
        return gradient.ravel(), curvature + np.diag(np.tile(self.B_precisions, UNITS))

    def _dynamics(self, by_wave: Floats, by_input: Floats, by_unit: Floats) -> Autoregression:
        K = by_unit.shape[1]
        weights, B = self.turn @ by_input[1:], self.turn @ self.B[:, 1:].T
        cycles = np.vstack([by_input[0] - self.centre @ weights, by_wave])
        weights[:K] += np.eye(K)
        network = Transition(B, self.B[:, 0] - self.centre @ B, by_unit)
        return Autoregression(weights.reshape(LEAD, K, K), cycles, self.covariance, np.empty((0, K)), network)
