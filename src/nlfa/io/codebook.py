"""Turn the variables of an SPSS, Stata or SAS file into columns, and say what was made of their codes."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nlfa.io import value_labels
from nlfa.io.missing import Marker, split_markers
from nlfa.io.names import name_key, unique_names
from nlfa.io.options import ReadOptions, listed, quoted, shown
from nlfa.io.package_dates import are_moments, as_dates, counted_unit
from nlfa.io.packages import read_variables
from nlfa.io.source import Kind, Source, batches_of
from nlfa.io.variables import Variable, among, spelled
from nlfa.wording import counted

# What may be asked of a variable. The second also keeps codes off its scale.
_NUMBERS = "number", "measurement"


def read_package(
    path: Path, options: ReadOptions, expect: Sequence[str], as_text: Sequence[str], ignore: Sequence[str]
) -> Source:
    """The arguments are those of `read_table`. The user's or the model's word overrides the labels'."""
    variables, title, warnings = read_variables(path, options.encoding)
    names = unique_names([variable.name for variable in variables])
    markers = split_markers(options.missing, names).values()
    numbers = _keys([*options.numeric, *options.ordered, *(name for name in expect if name not in as_text)])
    asked = dict.fromkeys(_keys(as_text), "labels") | dict.fromkeys(_keys(options.categories), "category")
    asked |= dict.fromkeys(numbers, "number")
    asked |= dict.fromkeys(_keys(options.numeric), "measurement")
    alike = Counter(tuple(variable.value_labels.items()) for variable in variables)

    read, verdicts, columns, matched = {}, {}, [], {}
    kinds: dict[str, Kind] = {}
    for name, variable in zip(names, variables, strict=True):
        named = {m.value: _named_codes(variable, m) for m in markers if m.applies_to(name)}
        matched[name] = {value for value, codes in named.items() if codes}
        variable = replace(variable, marked=set().union(*named.values()))
        n_alike = alike[tuple(variable.value_labels.items())]
        read[name], verdicts[name] = _interpreted(variable, asked.get(name_key(name)), n_alike)
        cells, kind = _cells(read[name], name_key(name) in numbers)
        columns.append(cells)
        kinds |= {name: kind} if kind else {}

    heeded = _keys(expect or names) - _keys(ignore)
    told = {name: variable for name, variable in read.items() if name_key(name) in heeded}
    warnings += _about_declared(told.values()) + _about_non_answers(told.values(), bool(expect))
    warnings += _about_verdicts({name: verdicts[name] for name in told if name_key(name) not in asked})
    roles = {
        name: "weight" if v.weight else "filter"
        for name, v in read.items()
        if v.weight or v.name == "filter_$"
    }
    if not expect:
        unused = "Column {} is the file's filter, which is not applied and was left out of the fit."
        filters = [name for name, role in roles.items() if role == "filter"]
        warnings += [
            unused.format(shown(name)) for name in filters if name_key(name) in heeded - asked.keys()
        ]
    table = pa.table(columns, names=names)
    return Source(
        names, len(table), batches_of(table), warnings=warnings, kinds=kinds, variables=read, title=title,
        matched=matched, roles=roles,
    )  # fmt: skip


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(name_key, names))


def _named_codes(variable: Variable, marker: Marker) -> set[Any]:
    """`--missing` may name a labelled variable's code or its label."""
    if not variable.value_labels:
        return set()
    return {
        code
        for code in variable.used
        if marker.value in (spelled(code).lower(), variable.value_labels.get(code, "\n").strip().lower())
    }


def _interpreted(variable: Variable, asked: str | None, n_alike: int) -> tuple[Variable, str]:
    """The variable as it is to be read, and the verdict on its labels."""
    if variable.is_text:
        return replace(variable, as_labels=bool(variable.value_labels) and asked not in _NUMBERS), "text"
    labels = variable.steps
    if not labels:
        return variable, "number"
    if asked == "category":
        return replace(variable, as_labels=True), "category"
    withheld = value_labels.non_answers(labels, variable.used)
    apart = value_labels.off_scale(*_without(withheld, labels, variable.used))
    apart = set() if asked == "measurement" else apart
    labels, used = _without(withheld | apart, labels, variable.used)
    verdict = value_labels.verdict(labels, used, variable.measure, n_alike)
    if asked == "labels":  # the model knows whether "Don't know" is one of its levels
        return replace(variable, as_labels=True, withheld=withheld), "category"
    if verdict in ("category", "shuffled rating") and asked not in _NUMBERS:
        return replace(variable, as_labels=True, withheld=withheld), verdict
    return replace(variable, withheld=withheld | apart), verdict


def _without(
    codes: Collection[float], labels: dict[float, str], used: list[float]
) -> tuple[dict[float, str], list[float]]:
    return {c: label for c, label in labels.items() if c not in codes}, [c for c in used if c not in codes]


def _cells(variable: Variable, as_number: bool) -> tuple[pa.Array, Kind | None]:
    """The cells, and their kind if the file settles it."""
    values = variable.values
    holes = variable.holes(values) | among(values, variable.withheld)
    unit = None if variable.is_text or as_number else counted_unit(variable.package, variable.display)
    if unit and not variable.as_labels:
        unit = "moment" if unit == "time" and are_moments(variable.package, values[~holes]) else unit
        dates = as_dates(variable.package, unit, np.where(holes, np.nan, values))
        if dates is not None or unit != "time":  # a time of more than a day is a measurement
            return (variable.cells(values, holes) if dates is None else dates), "date"
    return variable.cells(values, holes), "category" if variable.as_labels else None


def _about_declared(variables: Iterable[Variable]) -> list[str]:
    cells, holders = Counter[str](), []
    for variable in variables:
        found = list(map(variable.described, variable.values[variable.declared(variable.values)].tolist()))
        if variable.tags is not None:
            tags = variable.tags[variable.tags != ""].tolist()
            found += [variable.described(tag, tag=True) for tag in tags]
        cells.update(found)
        holders += [variable.name] if found else []
    codes = listed(f"{code} in {counted(count, 'cell')}" for code, count in cells.most_common())
    warning = f"Codes that the file declares missing became holes: {codes}. They are in {quoted(holders)}."
    return [warning] if cells else []


def _about_non_answers(variables: Iterable[Variable], fitted: bool) -> list[str]:
    """One for each code and label, however many variables have it. A `fitted` model takes no --kind."""
    withheld: dict[tuple[str, str], list[str]] = defaultdict(list)
    middles: dict[tuple[str, str], list[str]] = defaultdict(list)
    for variable in variables:
        if variable.is_text or not variable.value_labels:
            continue
        steps = {*variable.steps, *variable.used} - {*variable.withheld}
        kept = () if variable.as_labels else value_labels.middles(variable.steps, steps)
        for group, codes in (withheld, variable.withheld), (middles, kept):
            for code in sorted(set(codes) & set(variable.used)):
                option = f"--missing={shlex.quote(variable.value_labels[code].strip())}"
                group[variable.described(code), option].append(variable.name)
    return [
        f"{code} in {quoted(names)} is not declared missing, but seems to be no answer. Those cells "
        f"are neither fitted nor filled. Give {option} to make them holes"
        + ("." if fitted else ", or --kind COLUMN=category to fit every label as a level.")
        for (code, option), names in withheld.items()
    ] + [
        f"{code} in {quoted(names)} was fitted as the middle of its scale. If it is no answer, give {option}."
        for (code, option), names in middles.items()
    ]


def _about_verdicts(verdicts: dict[str, str]) -> list[str]:
    texts = {
        "category": "The labels of {} show no order, so they were read as categories. "
        "If the codes of one are in order, give --kind COLUMN=ordinal.",
        "probably a rating": "The codes of {} share their labels, so they were read as ratings. "
        "If they have no order, give --kind COLUMN=category.",
    }
    found = {kind: [name for name in verdicts if verdicts[name] == kind] for kind in texts}
    return [texts[kind].format(quoted(names)) for kind, names in found.items() if names]
