"""One rating's hidden response, by ordered probit regression.

    P(level <= l) = Phi(c_l)        c_l = (cut_l - x . shifts) exp(-z . log_spreads)

x holds a row's indicators of the groups and its covariates, and z those of all groups but the first. The cuts
are the same in every group: they are the scale on which the groups' responses are compared.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from nlfa.model.likelihoods.intervals import density
from nlfa.model.packed import Floats, Indices

MOST_STEPS, FLAT = 30, 1e-3  # scoring stops after a step that gains fewer nats than this
LEAST_NOISE = 0.1  # of the variance of y, at the start
LONGEST_STEP = 0.5
RIDGE = 0.01  # rows' worth; a group that gives one answer only would else have no finite mean
RAREST = 1e-12


class Probit(NamedTuple):
    cuts: Floats
    shifts: Floats
    log_spreads: Floats

    @classmethod
    def of(cls, levels: Indices, weights: Floats, x: Floats, z: Floats) -> "Probit":
        """By Fisher scoring. Every level from 0 to the highest must occur."""
        counts = np.bincount(levels, weights)
        model = cls(ndtri(counts.cumsum()[:-1] / counts.sum()), np.zeros(x.shape[1]), np.zeros(z.shape[1]))
        if x.shape[1] == 1:  # one group without covariates
            return model
        # A start: the regression of E[y | level], which has only a share of the variance of y.
        guesses = (-np.diff(density(model.cuts), prepend=0, append=0) * counts.sum() / counts)[levels]
        shifts = np.linalg.lstsq(x.T * weights @ x, x.T * weights @ guesses)[0] / np.average(
            guesses**2, 0, weights
        )
        noise = np.sqrt(np.maximum(1 - weights @ (x @ shifts) ** 2 / counts.sum(), LEAST_NOISE))
        model = cls(model.cuts / noise, shifts / noise, model.log_spreads)
        for _ in range(MOST_STEPS):
            scores, information = model.scores(weights, x, z)
            own = scores[np.arange(len(x)), levels]
            prior = RIDGE * np.concatenate([0 * model.cuts, model.shifts, model.log_spreads])
            slope = weights @ model.by_parameter(own[:, None], x, z)[:, 0] - prior
            step = np.linalg.solve(information, slope)
            step *= min(1, LONGEST_STEP / np.abs(step).max())
            cuts, *others = np.split(
                np.concatenate(model) + step, np.cumsum([len(part) for part in model[:2]])
            )
            model = cls(np.sort(cuts), *others)
            if step @ slope < FLAT:
                break
        return model

    def standardised(self, x: Floats, z: Floats) -> Floats:
        """(rows, cuts): c."""
        return (self.cuts - (x @ self.shifts)[:, None]) * np.exp(-z @ self.log_spreads)[:, None]

    def slopes(self, x: Floats, z: Floats) -> Floats:
        """(rows, cuts, cuts + 2): the derivatives of c by the cuts, and by a row's shift and log spread."""
        c, scales = self.standardised(x, z)[:, :, None], np.exp(-z @ self.log_spreads)[:, None, None]
        return np.concatenate([scales * np.eye(len(self.cuts)), 0 * c - scales, -c], axis=2)

    @property
    def _owners(self) -> Indices:
        count = len(self.cuts)
        return np.repeat(np.arange(count + 2), [1] * count + [len(self.shifts), len(self.log_spreads)])

    def by_parameter(self, slopes: Floats, x: Floats, z: Floats) -> Floats:
        """(rows, any, parameters), by the chain rule from (rows, any, cuts + 2)."""
        return slopes[:, :, self._owners] * np.hstack([np.ones((len(x), len(self.cuts))), x, z])[:, None]

    def scores(self, weights: Floats, x: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The (rows, levels, cuts + 2) derivatives of the log chances, and the parameters' information."""
        c, owners = self.standardised(x, z), self._owners
        chances = np.maximum(np.diff(ndtr(c), prepend=0, append=1), RAREST)[:, :, None]
        scores = np.diff(density(c)[:, :, None] * self.slopes(x, z), axis=1, prepend=0, append=0) / chances
        by_row = scores.mT @ (scores * chances) * weights[:, None, None]
        inputs, information = (
            self.by_parameter(np.ones_like(by_row[:, :1]), x, z)[:, 0],
            RIDGE * np.eye(len(owners)),
        )
        for owner in np.unique(owners):
            information[owners == owner] += inputs[:, owners == owner].T @ (inputs * by_row[:, owner, owners])
        return scores, information
