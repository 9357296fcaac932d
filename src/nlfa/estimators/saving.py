"""How an estimator goes into a model file, by default without its training rows, and comes out again."""

import copy
import inspect
import os
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nlfa.estimators import inputs
from nlfa.estimators.threads import working
from nlfa.estimators.timing import Timing
from nlfa.inference.rows import Inverter
from nlfa.learning.streaming import EarlyRows
from nlfa.model.engine import Engine
from nlfa.model.records import rebuilt
from nlfa.monitoring.runs import Runs
from nlfa.persistence import container
from nlfa.persistence.dynamics import read_clock, write_clock
from nlfa.persistence.memory import read_early_rows, write_early_rows
from nlfa.persistence.section import Section, decoded, encoded
from nlfa.persistence.structure import read_structure, write_structure
from nlfa.persistence.table import read_schema, write_schema
from nlfa.table.groups import Groups
from nlfa.table.schema import Schema
from nlfa.table.structure import Structure


class SavedEstimator(BaseEstimator):
    """A subclass keeps what it has learned in attributes that are named `_like_this_`."""

    _kind: ClassVar[str]  # in a model file
    _saved_attributes: ClassVar[tuple[str, ...]]  # the public ones, without their last underscore

    _schema_: Schema
    _labels_: list[str]  # the columns' labels if they are not strings, which scikit-learn ignores
    _timing_: Timing | None = None  # None without `time`
    _structure_: Structure = Structure()
    _early_rows_: EarlyRows | None = None  # None once a stream's structure is settled
    # By column, the label of each code. The command line sets these, and matches a new file's codes by them.
    value_labels_: Mapping[str, Mapping[float, str]] = MappingProxyType({})
    n_jobs: int | None
    set_output: Callable[..., Self]

    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write the fitted model to a file, atomically. `nlfa.load` reads it.

        By default the file holds no training row, so it can be shared. The model in memory does not change.

        Parameters
        ----------
        path : str or path
            The file to write or replace.
        rows : bool, default=False
            True keeps the rows that the model holds, for an exact checkpoint. Without them an imputer is a
            little less accurate, a monitor with `time` takes its next rows as a fresh start, and a young
            stream must gather as many rows again before it changes its structure.

        Examples
        --------
        >>> import nlfa, sklearn.datasets
        >>> X = sklearn.datasets.load_iris().data
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     nlfa.Monitor(random_state=0).fit(X).save(f"{folder}/monitor.nlfa")
        """
        check_is_fitted(self)
        inputs.require("rows", rows, isinstance(rows, bool | np.bool_), "True or False")
        model = self
        if not rows and self.holds_rows_:
            model = self._changed(lambda part: part.without_rows() if _holds_rows(part) else part)
            model._early_rows_ = self._early_rows_ and self._early_rows_.emptied()
            with working(self.n_jobs) as engine:
                model._forget_rows(engine)
        own = next(kind for kind in type(self).__mro__ if "_kind" in vars(kind))  # not a user's subclass
        attributes = {name: getattr(model, f"{name}_") for name in self._saved_attributes}
        tree = {
            "kind": self._kind,
            "parameters": {name: encoded(getattr(self, name)) for name in inspect.signature(own).parameters},
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
            "names": encoded(getattr(self, "feature_names_in_", None)),
            "labels": self._labels_,
            "value_labels": encoded(self.value_labels_) if self.value_labels_ else None,
            "schema": write_schema(self._schema_),
            "clock": self._timing_ and write_clock(**vars(self._timing_)),
            "structure": write_structure(model._structure_),
            "attributes": {name: _stored(name, value) for name, value in attributes.items()},
            "early_rows": write_early_rows(model._early_rows_),
        }
        container.write(path, tree | model._sections())

    @property
    def holds_rows_(self) -> bool:
        """Whether the model holds any training row, or anything from which one could be read back."""
        check_is_fitted(self)
        found = [bool(self._early_rows_ and len(self._early_rows_.codes)), self._holds_own_rows()]
        self._changed(lambda part: found.append(_holds_rows(part)) or part)  # type: ignore[func-returns-value]
        return any(found)

    def _changed(self, change: Callable[[Any], Any]) -> Self:
        """A copy with `change(part)` in place of each record that it has learned."""
        result = copy.copy(self)
        result.__dict__.update(
            {name: rebuilt(part, change) for name, part in vars(self).items() if name[0] == name[-1] == "_"}
        )
        return result

    def _holds_own_rows(self) -> bool:
        return False

    def _forget_rows(self, engine: Engine) -> None:
        """Replaces what a subclass holds of its own. It is called on a copy."""

    def _sections(self) -> container.Tree:
        """The subclass's own part of a model file."""
        raise NotImplementedError

    def _restore(self, root: Section) -> None:
        """Reads what `save` wrote. A subclass goes on to read its `_sections`."""
        self.set_params(**{name: decoded(node) for name, node in root.value("parameters", dict).items()})
        self.set_output(transform=root.value("output"))
        self._schema_, self._labels_ = read_schema(root.section("schema")), root.value("labels", list)
        self.n_features_in_ = self._schema_.own.stop
        self._structure_ = read_structure(root, self._schema_)
        self._timing_ = Timing(*read_clock(root.section("clock"))) if "clock" in root else None
        self._early_rows_ = read_early_rows(root, len(self._schema_.columns))
        if "names" in root:
            self.feature_names_in_ = np.array(root.value("names", list), object).reshape(self.n_features_in_)
        if "value_labels" in root:
            self.value_labels_ = decoded(root.value("value_labels", dict))
        attributes = root.section("attributes")
        for name in self._saved_attributes:
            value = attributes.value(name, np.ndarray | dict | list | int | float)
            setattr(self, f"{name}_", value if name == "history" else decoded(value))


def _holds_rows(part: Any) -> bool:
    return isinstance(part, Inverter | Groups | Structure | Runs) and part.holds_rows


def _stored(name: str, value: Any) -> Any:
    return value if isinstance(value, np.ndarray) or name == "history" else encoded(value)
