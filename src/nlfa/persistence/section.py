"""Reads a model file's sections with checks: the kernels trust the shapes that they are given."""

import datetime
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd


class UnknownEntryError(ValueError):
    """The file needs something that this release does not know."""


class Section:
    """Named entries, each of which is taken once. `close` then refuses what nobody has taken."""

    def __init__(self, entries: dict[str, Any], path: str = "") -> None:
        self._entries, self._path = {**entries}, path
        self._parts: list[Section] = []

    def __contains__(self, name: str) -> bool:
        return self._entries.get(name) is not None

    def value(self, name: str, kind: Any = object) -> Any:
        value = self._entries.pop(name, None)
        if not isinstance(value, kind):
            raise ValueError(f"{self._path}{name} is missing or of the wrong kind")
        return value

    def number(self, name: str) -> Any:
        return self.value(name, int | float)

    def array(self, name: str, *shape: int | None, dtype: type = float) -> np.ndarray:
        """None in `shape` allows any length. With no `shape`, the caller checks it."""
        array = self.value(name, np.ndarray)
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=True)
        )
        if (shape and not fits) or array.dtype != dtype:
            raise ValueError(f"{self._path}{name} has the wrong shape or type")
        return array

    def tag(self, *known: str) -> str:
        """The section's kind, which must be one of `known`."""
        if (kind := self.value("kind", str)) not in known:
            raise UnknownEntryError(f"{self._path}kind {kind!r}")
        return kind

    def section(self, name: str) -> "Section":
        self._parts.append(Section(self.value(name, dict), f"{self._path}{name}/"))
        return self._parts[-1]

    def numbered(self, name: str) -> dict[int, "Section"]:
        """The parts of a section whose names are numbers."""
        whole = self.section(name)
        return {int(key): whole.section(key) for key in list(whole._entries)}

    def close(self) -> None:
        for name, entry in self._entries.items():
            optional = isinstance(entry, dict) and entry.get("optional") is True
            if entry is not None and name != "optional" and not optional:
                raise UnknownEntryError(self._path + name)
        for part in self._parts:
            part.close()


def encoded(value: Any) -> Any:
    """A parameter or a label as the nearest thing that JSON holds."""
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        value = value.tolist()
    if value is pd.NA or isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # a generator that the fit has drawn from no longer describes that fit
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | pd.Interval | pd.Period):
        return str(value)
    if isinstance(value, Decimal | Fraction):
        return float(value)
    if isinstance(value, Mapping):
        return {"dict": [encoded(list(pair)) for pair in value.items()]}
    if isinstance(value, list | range | tuple):
        items = [encoded(item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def decoded(node: Any) -> Any:
    if isinstance(node, dict):
        return tuple(decoded(node["tuple"])) if "tuple" in node else dict(decoded(node["dict"]))
    return [decoded(item) for item in node] if isinstance(node, list) else node
