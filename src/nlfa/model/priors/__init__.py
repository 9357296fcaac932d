"""Priors of the factors: `base` is the seam, and each variant has its own file."""

from nlfa.model.priors.base import FactorPrior
from nlfa.model.priors.correlated import CorrelatedNormal
from nlfa.model.priors.gaussian import StandardNormal
from nlfa.model.priors.independent import IndependentPrior
from nlfa.model.priors.mixture import MixturePrior

__all__ = ["CorrelatedNormal", "FactorPrior", "IndependentPrior", "MixturePrior", "StandardNormal"]
