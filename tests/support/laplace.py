"""A new noise model, whole in one file: x = f + Laplace noise, as a Gaussian with an exponential variance.

With R^2 = E[(x - f)^2] and noise of standard deviation sigma, a bound on the cell's cost is

    l = sqrt(2) R / sigma + log(sqrt(2) sigma)
"""

import numpy as np

from nlfa.model.likelihoods import Likelihood, Sites


class Laplace(Likelihood):
    tag = "laplace"

    def sites(self, prepared, outputs):
        x = np.nan_to_num(prepared)
        squares = (x - outputs.mean) ** 2 + outputs.variance + 1e-12
        weight = np.sqrt(2 * outputs.noise / squares)
        cost = np.sqrt(2 * squares / outputs.noise) + 0.5 * np.log(2 * outputs.noise)
        return Sites(x, weight, weight * squares + (weight - 1) * outputs.noise, cost)
