"""Values of a model's covariates: from a file's rows, from `--covariate COLUMN=VALUE`, or from `--future`."""

import math
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nlfa.cli import stamps, tables
from nlfa.cli.console import CommandError, Console, some
from nlfa.cli.features import Features, levels_of
from nlfa.io.levels import level_key
from nlfa.io.names import name_key
from nlfa.io.options import TableError, shown
from nlfa.io.table import Table
from nlfa.wording import counted, covariate_names


def matched(given: str, known: Sequence[str], option: str) -> str:
    """The model's spelling of a covariate that the user named."""
    if not known:
        raise CommandError(f"{option} needs a model that was fitted with --covariate.")
    for name in given, *known:
        if name in known and name_key(name) == name_key(given):
            return name
    raise CommandError(f"{option}: {shown(given)} is no covariate of the model, which has {some(known, 10)}.")


def removed(given: Sequence[str], known: Sequence[str]) -> list[str]:
    """The covariates that `--remove-effect` names. Without a name it stands for all."""
    if "" in given and known:
        return list(known)
    return list(dict.fromkeys(matched(name, known, "--remove-effect") for name in given))


def for_model(model: Any, values: pd.DataFrame) -> Any:
    """What a method takes as `covariates`. A model without names for its columns takes them in order."""
    if not values.shape[1]:
        return None
    return values if hasattr(model, "feature_names_in_") else values.to_numpy()


def fixed(model: Any, settings: Sequence[tuple[str, str]]) -> Any:
    """One value for each covariate that `--covariate COLUMN=VALUE` sets, and NaN for the others."""
    if not settings:
        return None
    known, levels = covariate_names(model, in_file=True), levels_of(model)
    values: dict[str, Any] = dict.fromkeys(known, np.nan)
    for given, text in settings:
        name = matched(given, known, "--covariate")
        if name in levels:
            alike = (level for level in levels[name] if level_key(str(level)) == level_key(text))
            values[name] = text if text in levels[name] else next(alike, text)
            continue
        values[name] = pd.to_numeric(text, errors="coerce")
        if not math.isfinite(values[name]):
            raise CommandError(f"--covariate: {shown(name)} takes a number, not {shown(text)}.")
    return for_model(model, pd.DataFrame([values]))


class Future:
    """The covariates in the steps to come. Those that no file gives are NaN, which the model forecasts."""

    def __init__(self, features: Features, arguments: Namespace, console: Console) -> None:
        """Reads `--future`, so that a flaw in it shows before a long fit."""
        self.names, self.path, self.steps = list(features.covariates), arguments.future, arguments.steps
        self.console, self.rows = console, None
        self.time, self.series = (features.keyed_by.get(key) for key in ("time", "series"))
        if self.path is None and self.names:
            console.warn("Without --future, the covariates were forecast too, which widens the intervals.")
        if self.path is None:
            return
        if not self.names:
            raise CommandError("--future gives values of covariates, so it needs a model with --covariate.")
        levels = {name: own for name, own in features.levels.items() if name in self.names}
        options = self._options(arguments)
        table = tables.read(self.path, options, console, expect=self.names, as_text=list(levels))
        self.time, self.series = (key if _has(table, key) else None for key in (self.time, self.series))
        own = Features(table, self.names, levels)
        self.rows = own.keyed({"time": self.time or True, "series": self.series}).frame()

    def _options(self, arguments: Namespace) -> Namespace:
        """The options for reading, without those that concern only the file of the past."""
        keys = {"", *map(name_key, self.names)}
        missing = [marker for marker in arguments.missing if name_key(marker.rpartition("=")[0]) in keys]
        unset: dict[str, Any] = {
            "numeric": [],
            "kind": [],
            "rule": [],
            "scale": [],
            "sheet": None,
            "header_line": None,
        }
        return Namespace(**vars(arguments) | unset | {"missing": missing, "new": self.path})

    def values(self, model: Any, label: Any) -> Any:
        """For the series with this label. The model matches any stamps; else the rows are in order."""
        if self.rows is None:
            return for_model(model, pd.DataFrame(np.nan, [0], self.names))
        rows = self.rows[self.rows[self.series] == label] if self.series else self.rows
        if not len(rows) or (not self.time and 1 < len(rows) < self.steps):
            whose = f" for series {shown(label)}" if self.series else ""
            raise CommandError(
                f"{self.path} has {counted(len(rows), 'row')}{whose}. Give one for each of the "
                f"{self.steps:,} steps, or one for all."
            )
        rows = rows if self.time else rows[self.names].iloc[: self.steps]
        if gaps := [name for name in self.names if rows[name].hasnans]:
            self.console.warn(f"{self.path} lacks some values of {some(gaps, 10)}, which were forecast too.")
        return for_model(model, rows)


def _has(table: Table, key: Any) -> bool:
    """Whether the file has the column, or the pair of columns, that `time` or `series` names."""
    try:
        return isinstance(key, str) and bool(stamps.parts(table, key))
    except TableError:
        return False
