"""Bayesian nonlinear factor analysis."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = ["Imputer", "Monitor", "NonlinearFactorAnalysis", "load", "plot", "pool"]

if TYPE_CHECKING:
    from nlfa import plot
    from nlfa.estimators.factor_analysis import NonlinearFactorAnalysis
    from nlfa.estimators.imputer import Imputer
    from nlfa.estimators.loading import load
    from nlfa.estimators.monitor import Monitor
    from nlfa.estimators.pooling import pool

# Imported on first use, so that `nlfa --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "Imputer": "imputer",
    "Monitor": "monitor",
    "NonlinearFactorAnalysis": "factor_analysis",
    "load": "loading",
    "pool": "pooling",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("nlfa.plot")
    if name in _HOMES:
        return getattr(importlib.import_module(f"nlfa.estimators.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nlfa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
