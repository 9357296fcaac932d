"""How a column's hidden values are recorded: `base` is the seam, and each variant has its own file."""

from nlfa.model.likelihoods.base import Likelihood, Outputs, Regression, Sites
from nlfa.model.likelihoods.category import Category
from nlfa.model.likelihoods.count import Count
from nlfa.model.likelihoods.ordinal import Ordinal
from nlfa.model.likelihoods.real import Real

__all__ = ["Category", "Count", "Likelihood", "Ordinal", "Outputs", "Real", "Regression", "Sites"]
