"""Matches a new file's codes to a model's by their value labels, since a second wave may be coded anew."""

from collections.abc import Mapping, Sequence
from typing import Any

from nlfa.cli.console import CommandError, Console, some
from nlfa.io.options import shown
from nlfa.io.table import Table
from nlfa.io.value_labels import plain_label
from nlfa.io.variables import Variable
from nlfa.table.words import ranks


def labels_of(table: Table, names: Sequence[str]) -> dict[str, dict[float, str]]:
    """The value labels of those columns that are fitted as their codes."""
    variables = {name: table.source.variables.get(name) for name in names if table.column(name).numeric}
    return {name: labels for name, variable in variables.items() if variable and (labels := variable.steps)}


def recodings(model: Any, table: Table, console: Console) -> dict[str, dict[float, float]]:
    """For each column whose labels have other codes than in the fit, the fit's code for each of its own."""
    found = {}
    for name, labels in model.value_labels_.items():
        variable = table.source.variables.get(table.column(name).name)
        if variable and variable.steps and (codes := _recoding(name, labels, variable)):
            found[name] = codes
    if found:
        names = some(list(map(shown, found)), 5)
        console.warn(f"The codes of {names} differ from those in the fit, and were matched by their labels.")
    return found


def _recoding(name: str, fitted: Mapping[float, str], variable: Variable) -> dict[float, float]:
    old, new = ({plain_label(*pair): pair[0] for pair in each.items()} for each in (fitted, variable.steps))
    pairs = {new[word]: old[word] for word in new.keys() & old.keys() if word}
    used = set(variable.used) - set(variable.withheld)
    if len(pairs) < 2 and len(old) == len(new) and (one := ranks(list(old))) and (other := ranks(list(new))):
        by_rank = dict(zip(one, old.values(), strict=True))  # the same scale in other words
        pairs = {code: by_rank[rank] for rank, code in zip(other, new.values(), strict=True)}
    if all(code == fit for code, fit in pairs.items()):
        return {}
    for sign in 1, -1:  # a scale with words on only some steps, shifted or reversed
        if len(shifts := {fit - sign * code for code, fit in pairs.items()}) == 1 and len(pairs) > 1:
            pairs = {code: sign * code + min(shifts) for code in used}
    if lacking := sorted(used - pairs.keys()):
        marker = shown(f"{name}={lacking[0]:g}")
        raise CommandError(
            f"column {shown(name)} is coded otherwise than in the fit, which had nothing like "
            f"{variable.described(lacking[0])}. Recode it, or give --missing {marker}."
        )
    return pairs
