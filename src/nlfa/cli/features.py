"""The columns that an estimator takes from a table: which they are, their kinds and their cells."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nlfa.cli import keys, stamps
from nlfa.cli.confirming import asked_pattern
from nlfa.cli.console import CommandError, Console, some
from nlfa.cli.recoding import labels_of, recodings
from nlfa.estimators.timing import timeline_of
from nlfa.io.cells import is_censored
from nlfa.io.options import shown
from nlfa.io.table import Batch, Table
from nlfa.messages import ORDERING, KindError, ParameterError
from nlfa.table.patterns import PatternError
from nlfa.wording import SETTLED, counted

# The options whose names differ from those of the parameters that they set
_OPTIONS = {
    "covariates": "covariate",
    "n_components": "factors",
    "n_jobs": "jobs",
    "rules": "rule",
    "time_format": "time-format",
}
MOST_RULES = 20  # on the console
_KEEPING_OUT = "--exclude, --color, --time, --series, --groups or --weights"
GROUPS = "colours the report"  # why the column of --color is set aside


@dataclass(frozen=True)
class Features:
    table: Table
    names: list[str]  # as the model spells them
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # of the columns that are not numbers
    keyed_by: Mapping[str, Any] = field(
        default_factory=dict
    )  # the estimator's `time`, `groups` and so on, if set
    keys: pd.DataFrame = field(default_factory=pd.DataFrame)  # the columns that those name
    covariates: Sequence[str] = ()  # those of `names` that are known causes
    # Why each column does not shape the fit. Constant ones are also in `names`, since a constant that moves
    # makes a row abnormal.
    aside: Mapping[str, str] = field(default_factory=dict)
    recodings: Mapping[str, Mapping[float, float]] = field(default_factory=dict)  # to the model's codes

    @property
    def outcomes(self) -> list[str]:
        """The names that the model explains. Results carry the covariates along, as they do labels."""
        return [name for name in self.names if name not in self.covariates]

    def keyed(self, by: Mapping[str, Any]) -> "Features":
        """With any keys, rows depend on each other, so the table becomes a single batch."""
        if not by:
            return self
        table = self.table.whole()
        return replace(self, table=table, keyed_by=by, keys=keys.cells(table, by))

    def read_by(self, model: Any, console: Console, file: str = "") -> "Features":
        """For a fitted model. A flaw in the stamps is refused here, where its line is known."""
        result = replace(self, recodings=recodings(model, self.table, console)).keyed(
            keys.of_model(model, self.table)
        )
        with console.placing(lambda row: file + self.table.where(row)):
            if isinstance(model.time, str):
                timeline_of(model, result.keys)
        return result

    def frame(self, rows: Batch | None = None) -> pd.DataFrame:
        """Some rows, or all, with the keys as the last columns."""
        X = self._values(rows)
        if not self.keys.shape[1]:
            return X
        return X.join(self.keys if rows is None else self.keys.iloc[rows.rows].reset_index(drop=True))

    def _values(self, rows: Batch | None) -> pd.DataFrame:
        """A large table's plain numbers are mapped from disk, and are not copied."""
        batches = self.table.batches if rows is None else lambda: [rows]
        numeric = [name for name in self.names if name not in self.levels]
        numbers = pd.DataFrame((rows or self.table).numbers(numeric), columns=numeric, copy=False)
        special: dict[str, Any] = {}
        for name in self.names:
            if name in self.levels:
                known = list(self.levels[name])
                cells = np.concatenate([batch.levels(name, known) for batch in batches()])
                # A level that the model lacks is passed on, so that it can say so.
                levels = list(dict.fromkeys([*known, *pd.unique(cells[pd.notna(cells)])]))
                special[name] = pd.Categorical(cells, levels, ordered=bool(self.table.column(name).order))
            elif name in self.recodings:
                special[name] = numbers[name].map(self.recodings[name])
            elif self.table.column(name).censored:
                sides = np.concatenate([batch.limits(name) for batch in batches()])
                special[name] = _with_limits(numbers[name].to_numpy(), sides)
        if not special:
            return numbers
        every = {name: special[name] if name in special else numbers[name] for name in self.names}
        return pd.DataFrame(every, copy=False)


def _with_limits(values: np.ndarray, sides: np.ndarray) -> pd.Series:
    """Numbers, with text such as <0.05 in the censored cells."""
    cells = values.astype(object)
    for side, sign in (-1, "<"), (1, ">"):
        cells[sides == side] = [f"{sign}{limit!r}" for limit in cells[sides == side]]
    return pd.Series(cells, dtype=object)


def levels_of(model: Any, words_only: bool = True) -> dict[str, list[Any]]:
    """The levels of a model's columns of words, the commonest first."""
    if not hasattr(model, "feature_names_in_"):
        return {}
    own = zip(model.feature_names_in_, model._schema_.columns, strict=False)
    found = {name: list(column.levels) for name, column in own if column.levels and not column.numbered}
    return {name: levels for name, levels in found.items() if not words_only or any(map(_is_word, levels))}


def loaded_levels(model: Any) -> dict[str, str]:
    """For each column of unordered levels, the one that its loadings are about."""
    levels = levels_of(model, words_only=False).items()
    return {name: str(own[0]) for name, own in levels if model.kinds_[name] not in ("ordinal", *SETTLED)}


def _is_word(level: Any) -> bool:
    return isinstance(level, bool) or (isinstance(level, str) and not is_censored(level))


def choose(table: Table, arguments: Namespace, console: Console, filling: bool = False) -> Features:
    """What to fit, and the reason for every column that will not shape the fit.

    For `filling`, all categories are used, and IDs with a plain effect are the groups.
    """
    left_out = {table.column(name).name: "excluded" for name in arguments.exclude}
    known = list(dict.fromkeys(table.column(name).name for name in getattr(arguments, "covariate", ())))
    if getattr(arguments, "color", None) is not None and table.column(arguments.color).name not in known:
        left_out[table.column(arguments.color).name] = GROUPS
    named = {table.column(name).name for name, _ in [*arguments.kind, *arguments.rule] if name}
    items = [name for own in asked_pattern(table, arguments).values() for name in own]
    asked = {*named, *items, *known, *table.match(getattr(arguments, "numeric", ()))}
    by = keys.asked(table, arguments, {*asked, *left_out}, console)
    if (
        filling
        and not by.keys() & {"time", "groups"}
        and (ids := keys.plain_groups(table, {*asked, *left_out, *by.values()}))
    ):
        by["groups"] = ids
        console.warn(
            f"{shown(ids)} repeats and plainly goes with the other columns, so it was taken as --groups. "
            "--exclude leaves it out."
        )
    for role, name in by.items():
        left_out |= dict.fromkeys(stamps.parts(table, name), role) if isinstance(name, str) else {}
    if both := [shown(name) for name in left_out if name in named]:
        raise CommandError(f"--kind or --rule names {some(both)}, which {_KEEPING_OUT} keeps out of the fit.")
    if both := [shown(name) for name in left_out if name in known]:
        raise CommandError(f"--covariate names {some(both)}, which {_KEEPING_OUT} keeps out of the fit.")
    if both := [shown(name) for name in left_out if name in items]:
        raise CommandError(f"--factor names {some(both)}, which {_KEEPING_OUT} keeps out of the fit.")
    if items and (spare := [shown(name) for name in named.difference(items, known)]):
        raise CommandError(f"--kind or --rule names {some(sorted(spare))}, which is in no --factor.")
    _refuse_row_labels(table, known)
    named.update(known, items)
    if items:
        left_out = {
            c.name: "in no factor" for c in table.columns if c.name not in named and (c.measured or c.order)
        } | left_out
    roles = dict.fromkeys(table.source.annotations, "annotation") | table.source.roles
    left_out = {name: role for name, role in roles.items() if name not in asked} | left_out
    if filling:
        named.update(table.names("category", "constant"))
    used = {c.name: c for c in table.columns if c.measured or c.order or c.name in named}
    used = {name: column for name, column in used.items() if name not in left_out}
    aside = {
        column.name: left_out.get(column.name, column.reason)
        for column in table.columns
        if column.name not in used or column.kind in ("constant", "empty")
    }
    if table.n_rows < 2:
        raise CommandError("the table has one row, and a fit needs at least two.")
    if len({*aside, *known}) == len(table.columns):
        reasons = _with_reasons(dict.fromkeys(known, "covariate") | aside)
        raise CommandError(
            f"no column of measurements is left to fit. Set aside: {some(reasons, 10)}. "
            "--scale gives the order of rating words, --kind COLUMN=category brings in other text, "
            "--numeric COLUMN takes a column as a measurement, and --separator corrects a misjudged layout."
        )
    levels = {
        name: column.order or list(dict.fromkeys(column.levels.values()))
        for name, column in used.items()
        if not column.numeric
    }
    covariates = [name for name in used if name in known]
    features = Features(table, list(used), levels, covariates=covariates, aside=aside)
    return features.keyed(by)


def _with_reasons(aside: Mapping[str, str]) -> list[str]:
    return [f"{name} ({reason})" for name, reason in aside.items()]


def _refuse_row_labels(table: Table, covariates: list[str]) -> None:
    """A level for nearly every row would explain the whole table, and leave no factor."""
    for name in covariates:
        if (levels := len(set(table.column(name).levels.values()))) > max(table.n_rows / 2, 2):
            raise CommandError(
                f"--covariate: {shown(name)} has {levels} different values in {table.n_rows:,} rows, "
                "so it would explain everything. For IDs there is --groups, and for dates --time."
            )


def fit_to(model: Any, features: Features, X: pd.DataFrame, arguments: Namespace) -> None:
    """Fits any estimator to the rows X of `features`, under the options that all commands share."""
    model.set_params(kinds=_asked_kinds(features, arguments), covariates=list(features.covariates) or None)
    model.set_params(n_jobs=arguments.jobs, random_state=arguments.seed, verbose=1, **features.keyed_by)
    model.set_params(
        time_format=getattr(arguments, "time_format", None), rules=_asked_rules(features, arguments)
    )
    with naming_options():
        model.fit(X)
    model.set_params(verbose=0).value_labels_ = labels_of(features.table, features.names)


def _asked_kinds(features: Features, arguments: Namespace) -> str | dict[str, str]:
    """`--kind` as an estimator's `kinds`. Of the kinds for all columns, only "gaussian" applies to words."""
    given = {name and features.table.column(name).name: kind for name, kind in arguments.kind}
    common = given.pop("", "auto")
    suited = [name for name in features.names if common == "gaussian" or name not in features.levels]
    if common == "category":  # the only kind that would change a covariate
        suited = [name for name in suited if name not in features.covariates]
    if not given and (common == "auto" or suited == features.names):
        return common
    return {name: common for name in suited if common != "auto"} | given


def _asked_rules(features: Features, arguments: Namespace) -> Any:
    """`--rule` as an estimator's `rules`, with the file's spelling of the names."""

    def spelled(rule: Any) -> Any:
        if isinstance(rule, dict):
            return {features.table.column(gate).name: answers for gate, answers in rule.items()}
        return rule if isinstance(rule, str) else features.table.match(rule)

    given = {name and features.table.column(name).name: spelled(rule) for name, rule in arguments.rule}
    if given.pop("", None):
        return dict.fromkeys(features.outcomes, "none") | given if given else "none"
    return given or "auto"


@contextmanager
def naming_options() -> Iterator[None]:
    """An estimator's refusal names the command's option, not the parameter."""
    try:
        yield
    except ParameterError as error:
        raise CommandError(str(replace(error, name=f"--{_OPTIONS.get(error.name, error.name)}"))) from error
    except PatternError as error:
        raise CommandError(f"--factor: the {error}") from error
    except KindError as error:
        remedy = "Give them in order, as in --scale 'low,middle,high'"
        raise CommandError(f"--kind: {error}".replace(ORDERING, remedy)) from error


def column_lines(model: Any, features: Features, noun: str = "row", timed: bool = True) -> list[str]:
    """The opening of a summary: what was used, as which kind, and what was not. See --time if `timed`."""
    table, aside, by_kind = features.table, features.aside, defaultdict(list)
    for name, kind in _used_kinds(model, aside).items():
        by_kind[kind].append(name)
    lines = [f"Read {counted(table.n_rows, noun)}."]
    lines.append(f"Used {counted(sum(map(len, by_kind.values())), 'column')}, of these kinds:")
    lines += [f"  {kind}: {some(names, 12)}" for kind, names in by_kind.items()]
    if aside:
        lines.append(f"Set aside: {some(_with_reasons(aside))}.")
    if any(table.column(name).numeric and reason in ("row ID", "date") for name, reason in aside.items()):
        lines[-1] += " If one of these is a measurement, give --numeric COLUMN."
    if any(table.column(name).kind == "category" and reason == "text" for name, reason in aside.items()):
        lines.append(
            "Text is carried through. To fit it, give --kind COLUMN=category, or for ratings --scale."
        )
    lines += rule_lines(model)
    return lines if model.time or not timed else lines + stamps.hint(table)


def rule_lines(model: Any) -> list[str]:
    """What the model knows of the table's structure."""
    lines = [f"Rows are in groups, by {shown(model.groups)}."] if model.groups else []
    lines += [f"Rows are weighted by {shown(name)}."] if (name := getattr(model, "weights", None)) else []
    rules = [f"  {name} {phrase}" for name, phrase in model.rules_.items()]
    more = [f"  and {len(rules) - MOST_RULES:,} more"] * (len(rules) > MOST_RULES)
    return lines + ["Rules, which --rule COLUMN=none switches off:", *rules[:MOST_RULES], *more] * bool(rules)


def column_facts(model: Any, features: Features) -> dict[str, Any]:
    """The same for summary.json."""
    used = [name for name in features.names if name not in features.aside]
    kinds = _used_kinds(model, features.aside)
    structure = {"groups": model.groups, "weights": getattr(model, "weights", None), "rules": model.rules_}
    return {"columns_used": used, "kinds": kinds, "columns_set_aside": features.aside, **structure}


def _used_kinds(model: Any, aside: Mapping[str, str]) -> dict[str, str]:
    return {name: kind for name, kind in model.kinds_.items() if name not in aside and name != model.time}
