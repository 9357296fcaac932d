"""How a column's hidden values are recorded: `base` is the seam, and each variant has its own file."""

from nlfa.model.likelihoods.base import Likelihood, Outputs, Sites

__all__ = ["Likelihood", "Outputs", "Sites"]
