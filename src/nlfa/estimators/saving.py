"""Turns estimators into the model file's metadata and arrays, and back."""

import dataclasses
import datetime
import importlib
import inspect
import os
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nlfa.persistence import container

# The only classes that a file can name. Their names and fields are part of the file format.
CLASSES = {
    "NonlinearFactorAnalysis": "nlfa.estimators.factor_analysis",
    "Trained": "nlfa.table.training",
    "Memory": "nlfa.learning.streaming",
    "Sums": "nlfa.model.cost",
    "Fitted": "nlfa.table.model",
    "Scaling": "nlfa.table.scaling",
    "Axes": "nlfa.learning.axes",
    "Inverter": "nlfa.inference.rows",
    "Network": "nlfa.model.network",
    "Scales": "nlfa.model.hyperpriors",
    "Family": "nlfa.model.hyperpriors",
    "Mixture": "nlfa.model.priors.mixture",
    "Monitor": "nlfa.estimators.monitor",
    "Watch": "nlfa.estimators.watch",
    "Detector": "nlfa.monitoring.detector",
    "Tail": "nlfa.monitoring.tail",
    "Imputer": "nlfa.estimators.imputer",
    "Filling": "nlfa.estimators.filling",
    "Column": "nlfa.imputation.columns",
    "Predictor": "nlfa.imputation.predictor",
    "Calibration": "nlfa.imputation.calibration",
    "Refiner": "nlfa.imputation.refinement",
    "Examples": "nlfa.imputation.neighbours",
    "Regression": "nlfa.imputation.regression",
}
_RENAMED = {
    "Trained": "FitResult", "Memory": "RunningStatistics", "Sums": "SufficientStatistics",
    "Fitted": "TableModel", "Scales": "LogStdPosterior", "Family": "Hyperprior", "Mixture": "MixturePrior",
    "Watch": "FittedMonitor", "Filling": "FittedImputer",
}  # fmt: skip
_SAVED_AS = {_RENAMED.get(name, name): name for name in CLASSES}


class Saveable:
    """Saves an estimator's parameters and every attribute whose name ends in an underscore."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to `path`, atomically. `nlfa.load` reads it."""
        check_is_fitted(self)
        arrays: list[np.ndarray] = []
        container.write(path, _encode(self, arrays), arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that its `save` method wrote. No code from the file runs.

    Raises
    ------
    ValueError
        If the file is truncated, foreign, too large or of a newer format.
    """
    tree, arrays = container.read(path)
    try:
        model = _decode(tree, arrays)
        check_is_fitted(model)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise container.ModelFileError(
            f"{path} is not a whole nlfa model: it is damaged ({error})."
        ) from error
    return model


def _class(name: str) -> Any:
    return getattr(importlib.import_module(CLASSES[name]), _RENAMED.get(name, name))


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _plain(value: Any) -> Any:
    """The nearest thing that the format holds. Only parameters and labels need this."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # a generator that the fit has drawn from no longer describes that fit
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | pd.Interval | pd.Period):
        return str(value)
    if isinstance(value, pd.Series | pd.Index | range):
        return np.array(value)
    if isinstance(value, Decimal | Fraction):
        return float(value)
    return None if value is pd.NA else value.item() if isinstance(value, np.generic) else value


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, arrays) for name, item in items.items()}

    value = _plain(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": [_encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return {"objects": _encode(value.ravel().tolist(), arrays), "shape": list(value.shape)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    name = next(
        (_SAVED_AS[kind.__name__] for kind in type(value).__mro__ if kind.__name__ in _SAVED_AS), None
    )
    if name and isinstance(value, BaseEstimator):
        fitted = {key: item for key, item in vars(value).items() if _is_fitted_name(key)}
        fields = {key: getattr(value, key) for key in inspect.signature(_class(name)).parameters}
        output = getattr(value, "_sklearn_output_config", {}).get("transform")  # `set_output` has no getter
        return {"class": name, "fields": each(fields), "fitted": each(fitted), "output": output}
    if name:
        return {
            "class": name,
            "fields": each({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}),
        }
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def _decode(node: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "tuple" in node:
        return tuple(_decode(node["tuple"], arrays))
    if "dict" in node:
        return dict(_decode(node["dict"], arrays))
    if "objects" in node:
        return np.fromiter(_decode(node["objects"], arrays), object).reshape(node["shape"])
    if "array" in node:
        return arrays[node["array"]]
    value = _class(node["class"])(**{name: _decode(item, arrays) for name, item in node["fields"].items()})
    for name, item in node.get("fitted", {}).items():
        if not _is_fitted_name(name):
            raise ValueError(f"unknown attribute {name}")
        setattr(value, name, _decode(item, arrays))
    if node.get("output"):
        value.set_output(transform=node["output"])
    _check(value)
    return value


def _check(record: Any) -> None:
    """The kernels trust the shapes that they are given, so each record checks its own on loading."""
    for name, kind in inspect.get_annotations(type(record)).items():
        if dataclasses.is_dataclass(kind) and name in vars(record) and type(vars(record)[name]) is not kind:
            raise ValueError(f"{name} is of the wrong kind")
    if hasattr(record, "check"):
        record.check()
