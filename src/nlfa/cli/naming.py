"""`--name` and `--flip`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from nlfa.cli.console import CommandError, some
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.wording import column_names, counted

LEAD = 1.2  # a column points to a factor if it loads so many times more on that one than on any other


def check_names(arguments: Namespace, columns: Sequence[str]) -> None:
    """Before a long fit, refuses what could not work whatever it finds."""
    _check_distinct([name for _, name in arguments.name])
    keys = set(map(name_key, columns))
    new = {name_key(name) for _, name in arguments.name}
    references = [("--name", given) for given, _ in arguments.name]
    references += [("--flip", given) for given in arguments.flip]
    for option, given in references:
        if name_key(given) in keys or (option == "--flip" and name_key(given) in new):
            continue
        number = name_key(given).removeprefix("factor_")
        if not number.isdecimal() or not 1 <= int(number) <= (arguments.factors or np.inf):
            raise CommandError(f"{option}: {shown(given)} is neither a factor's number nor a fitted column.")


def name_factors(model: Any, arguments: Namespace) -> None:
    """Gives the fitted model its names and signs."""
    if not arguments.name and not arguments.flip:
        return
    names, named = model.get_feature_names_out().tolist(), dict[int, str]()
    present = list(names)
    for given, name in arguments.name:
        k = _factor(model, present, given, "--name")
        if k in named:
            raise CommandError(
                f"--name: {shown(named[k])} and {shown(given)} both point to {shown(present[k])}."
            )
        named[k], names[k] = given, name
    _check_distinct(names)
    new = {name_key(names[k]): k for k in named}
    flips = {
        new[key] if (key := name_key(given)) in new else _factor(model, present, given, "--flip")
        for given in arguments.flip
    }
    model.name_factors(names, flip=sorted(flips))


def direction_lines(model: Any, arguments: Namespace) -> list[str]:
    """A column that gave a factor its name may be worded in reverse, or the factor may be upside down."""
    columns = list(map(name_key, column_names(model, in_file=True)))
    flipped = set(map(name_key, arguments.flip))
    return [
        f"Note that {shown(given)} falls as {shown(name)} rises. If it should not, give --flip {shown(name)}."
        for given, name in arguments.name
        if name_key(given) in columns
        and not flipped & {name_key(given), name_key(name)}
        and model.loadings_[name].iloc[columns.index(name_key(given))] < 0
    ]


def _check_distinct(names: Sequence[str]) -> None:
    keys = list(map(name_key, names))
    if twice := [shown(name) for k, name in enumerate(names) if keys[k] in keys[:k]]:
        raise CommandError(f"--name: two factors would be called {twice[0]}.")


def _factor(model: Any, names: list[str], given: str, option: str) -> int:
    """The position of the factor that has this name or number, or on which this column loads most."""
    key, columns = name_key(given), list(map(name_key, column_names(model, in_file=True)))
    for keys in list(map(name_key, names)), [str(k + 1) for k in range(len(names))]:
        if key in keys:
            return keys.index(key)
    if not names:
        raise CommandError(f"{option}: no factors were found.")
    if key not in columns:
        raise CommandError(
            f"{option}: {shown(given)} is neither a factor nor a fitted column. "
            f"The model has {counted(len(names), 'factor')}: {some(list(map(shown, names)), 10)}."
        )
    sizes = np.nan_to_num(np.abs(model.loadings_.to_numpy()[columns.index(key)]))
    first, *others = np.argsort(-sizes)
    if not sizes[first] > LEAD * sizes[others].max(initial=0):
        raise CommandError(
            f"{option}: column {shown(given)} does not load clearly on one factor. "
            "Give another column, or the factor's number."
        )
    return int(first)
