"""`--factor`, and what a confirmatory model adds to the results."""

import json
from argparse import Namespace
from typing import Any

from nlfa import validation
from nlfa.cli.console import CommandError
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.table import Table
from nlfa.wording import has_pattern

_TABLES = "scales", "invariance", "dif", "group_factors"


def check_options(arguments: Namespace) -> None:
    """Before the file is read."""
    if not (names := [name for name, _ in getattr(arguments, "factor", ())]):
        return
    clashes = {
        "--time": arguments.time,
        "--rotation": arguments.rotation,
        f"--prior {arguments.prior}": arguments.prior not in ("auto", "gaussian"),
        f"--factors {arguments.factors}": arguments.factors not in (None, len(names)),
    }
    if given := [option for option, clash in clashes.items() if clash]:
        raise CommandError(f"--factor does not work with {given[0]}. Leave out one of the two.")
    keys = list(map(name_key, names))
    if twice := [name for k, name in enumerate(names) if keys[k] in keys[:k]]:
        raise CommandError(f"--factor: {shown(twice[0])} is given twice. List all its columns at once.")


def asked_pattern(table: Table, arguments: Namespace) -> dict[str, list[str]]:
    """With the file's spelling of the columns."""
    return {name: [table.column(each).name for each in own] for name, own in getattr(arguments, "factor", ())}


def lines(model: Any) -> list[str]:
    if not has_pattern(model):
        return []
    return [finding for part in validation.parts(model) for finding in part.findings]


def facts(model: Any) -> dict[str, Any]:
    """For summary.json, in which a number that does not exist is null."""
    if not has_pattern(model):
        return {}
    found = {"pattern": {name: list(own.index[own.abs() > 0]) for name, own in model.loadings_.items()}}
    if hasattr(model, "fit_indices_"):
        indices, changes = model.fit_indices_, model.modification_indices_.head(validation.MOST_CHANGES)
        found["fit_indices"] = {"statistic": indices.name, **json.loads(indices.to_json())}
        found["modification_indices"] = _records(changes)
    for name in _TABLES:
        if (table := getattr(model, f"{name}_", None)) is not None:
            found[name] = _records(table.reset_index(names=None if table.index.nlevels > 1 else "name"))
    return found


def _records(table: Any) -> Any:
    return json.loads(table.to_json(orient="records"))
