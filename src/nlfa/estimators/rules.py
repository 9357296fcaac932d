"""The parameter `rules`: which columns get one, by evidence or by name, and how each is told."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nlfa.estimators import inputs
from nlfa.inference.interface import Timeline
from nlfa.learning.kinds import ANGLE, GAUSSIAN
from nlfa.messages import KindError, listed
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats
from nlfa.table.columns import LEVELS, NUMBER, Column
from nlfa.table.kinds import AUTO, decimals_of
from nlfa.table.rules import deriving
from nlfa.table.rules.angles import Angle, find_angle
from nlfa.table.rules.courses import Held, Total, find_course
from nlfa.table.rules.skips import Skip, find_skips
from nlfa.table.sources import Parts, random_rows, rows_at
from nlfa.table.structure import neighbours, series_of

MOST_ROWS, MOST_COLUMNS = (
    4000,
    2000,
)  # that the search looks at; a wider table gets only the rules that it names
LARGEST_POWER = 30  # of ten; products of larger or smaller numbers could overflow
NONE, TOTAL, HELD = "none", "total", "held"
EXPECTED = (
    "'auto', 'none', or a dict that gives columns 'total', 'held', 'none', a list of their parts, "
    "or {gate: answers} that skip them"
)


def ruled(
    table: Parts, rules: Any, kinds: list[str], labels: list[str], timeline: Timeline | None
) -> tuple[Column, ...]:
    """The table's columns with their rules. `labels` are their names, and `kinds` are the user's."""
    named, columns = _named(rules, labels), list(table.columns)
    searched = rules != NONE and set(kinds) != {GAUSSIAN} and len(columns) <= MOST_COLUMNS
    if not (searched or any(rule != NONE for rule in named.values()) or ANGLE in kinds):
        return table.columns
    rows = random_rows(table.n_rows, table.n_rows if timeline else MOST_ROWS, np.random.default_rng(0))
    codes, pairs = rows_at(Engine(), table, rows), neighbours(timeline)
    modelled = [j for j, column in enumerate(columns) if column.width and not column.known]
    numbers = [j for j in modelled if columns[j].kind == NUMBER and not columns[j].limits]
    free = [j for j in numbers if searched and j not in named and kinds[j] == AUTO]

    for j in (j for j, kind in enumerate(kinds) if kind == ANGLE):
        if j not in numbers or not (angle := Angle.holding(codes[:, j])):
            raise KindError(
                j, ANGLE, "it must be numbers within one turn of degrees or radians, and no covariate"
            )
        columns[j] = replace(columns[j], angle=angle)
    for j in free:
        series = [(codes[own, j], steps) for _, own, steps in series_of(timeline)]
        angle = find_angle(codes, j, pairs)
        columns[j] = replace(
            columns[j], angle=angle, course=find_course(series) if series and not angle else None
        )
    if searched:
        gates = [j for j, column in enumerate(columns) if column.width == 1 or column.kind == LEVELS]
        for j, skips in find_skips(codes, gates, [j for j in modelled if j not in named]).items():
            columns[j] = replace(columns[j], skips=skips)
    units = np.zeros(len(columns))
    plain = [
        j
        for j in numbers
        if not (columns[j].angle or columns[j].course) and named.get(j) not in (TOTAL, HELD)
    ]
    for j in plain if len(plain) <= deriving.MOST_COLUMNS or named else ():
        decimals = decimals_of(np.unique(codes[~np.isnan(codes[:, j]), j]))
        units[j] = 0 if decimals is None else 10.0**-decimals
    for j, rule in named.items():
        if rule != NONE and j not in (modelled if isinstance(rule, Mapping) else numbers):
            raise ValueError(f"rules names {labels[j]!r}, which is a covariate or holds no plain numbers.")
        columns[j] = _as_named(columns, j, rule, labels, codes, units, plain, timeline)
    if searched:
        tame = np.abs(np.log10(np.fmax.reduce(np.abs(codes)) + 1e-300)) < LARGEST_POWER
        pool = [j for j in plain if tame[j] and not columns[j].formula and named.get(j) != NONE]
        parts = {k for column in columns if column.formula for k in column.formula.parts}
        kept = {*pool} - {*free} | parts | {skip.gate for column in columns for skip in column.skips}
        for j, formula in deriving.find_formulas(
            codes[:: -(-len(codes) // MOST_ROWS)], pool, units, kept
        ).items():
            if all(columns[k].skips in ((), columns[j].skips) for k in formula.parts):
                columns[j] = replace(columns[j], formula=formula)
    return tuple(columns)


def _named(rules: Any, labels: list[str]) -> dict[int, Any]:
    if not isinstance(rules, Mapping):
        inputs.require("rules", rules, isinstance(rules, str) and rules in (AUTO, NONE), EXPECTED)
        return {}
    for rule in rules.values():
        valid = (
            rule in (NONE, TOTAL, HELD) if isinstance(rule, str) else isinstance(rule, Mapping | list | tuple)
        )
        inputs.require("rules", rule, valid and len(rule) > 0, EXPECTED)
    return dict(zip(_places(list(rules), labels), rules.values(), strict=True))


def _places(names: Sequence[Any], labels: list[str]) -> list[int]:
    if unknown := [repr(name) for name in names if str(name) not in labels]:
        raise ValueError(f"rules names columns that X lacks: {listed(unknown)}.")
    return [labels.index(str(name)) for name in names]


def _as_named(
    columns: list[Column], j: int, rule: Any, labels: list[str], codes: Floats, units: Floats,
    plain: list[int], timeline: Timeline | None,
) -> Column:  # fmt: skip
    """Column j with this rule, which needs no evidence but must not be plainly false."""
    column, name = columns[j], repr(labels[j])
    if isinstance(rule, Mapping):
        gates = zip(_places(list(rule), labels), rule.values(), strict=True)
        return replace(column, skips=tuple(_skip(columns[k], k, own, labels[k], codes) for k, own in gates))
    if not isinstance(rule, str):
        parts = _places(rule, labels)
        taken = {k for each in columns if each.formula for k in each.formula.parts}
        if j in {*parts, *taken} or not {j, *parts} <= set(plain) or any(columns[k].formula for k in parts):
            raise ValueError(f"The parts of {name} must be other columns of plain numbers, and none derived.")
        if not (formula := deriving.fitted_formula(codes, j, parts, units)):
            raise ValueError(
                f"{name} is no sum or product of {listed(list(map(repr, rule)))}, to their rounding."
            )
        return replace(column, formula=formula)
    if rule == NONE:
        return column
    if not (series := [(codes[own, j], steps) for _, own, steps in series_of(timeline)]):
        raise ValueError(f"The rule {rule!r} for {name} needs time.")
    return replace(column, course=Total() if rule == TOTAL else Held.of(series))


def _skip(gate: Column, place: int, answers: Any, label: str, codes: Floats) -> Skip:
    """An answer may be given as its text."""
    values = range(len(gate.levels)) or np.unique(codes[~np.isnan(codes[:, place]), place]).tolist()
    known = {_text(gate, code): code for code in values}
    asked = [
        f"{each:g}" if isinstance(each, float) else str(each)
        for each in np.atleast_1d(np.array(answers, object))
    ]
    if not asked or not set(asked) < set(known):
        raise ValueError(
            f"A gate skips some of its answers, and those of {label!r} are {listed(list(known))}."
        )
    return Skip.of(codes, place, [known[each] for each in asked])


def _text(column: Column, code: float) -> str:
    level = column.levels[int(code)] if column.levels else float(code)
    return f"{level:g}" if isinstance(level, float) else str(level)


def told(columns: tuple[Column, ...], labels: list[str]) -> dict[int, str]:
    """For each column that has a rule, a phrase that follows its name."""
    found: dict[int, str] = {}
    for j, column in enumerate(columns):
        phrases = [f"= {column.formula.text(labels)}"] if column.formula else []
        for skip in column.skips:
            answers = " or ".join(_text(columns[skip.gate], code) for code in skip.answers)
            phrases.append(f"is skipped where {labels[skip.gate]} is {answers}")
        if column.angle:
            phrases.append(f"is an angle in {'degrees' if column.angle.turn == 360 else 'radians'}")
        if isinstance(column.course, Held):
            phrases.append(f"is held until its next sample, about every {column.course.every} steps")
        phrases += ["is a running total"] * isinstance(column.course, Total)
        phrases += ["is constant within groups"] * column.shared
        found |= {j: ", and ".join(phrases)} if phrases else {}
    return found
