"""Between a table's codes and the model's: what takes more than one row to work out.

A running total becomes its rises, and a held value its changes. A column that is constant within groups is
filled from them. The groups' offsets, and an imputer's weights, follow the user's columns as hidden inputs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nlfa.inference.interface import Timeline
from nlfa.model.packed import Floats, Indices
from nlfa.table.columns import NUMBER, Column, factorised, plain
from nlfa.table.groups import Groups, Offsets, Sums
from nlfa.table.rules.courses import Total

HIDDEN = Column(NUMBER, known=True, hidden=True)
FIRST_ROWS = 100  # from which a monitor learns a new series, so that a later fault is not taken for its level
SLIGHT_WEIGHT = 0.05  # of the mean; it keeps the logarithm of a zero finite


def memberships(cells: pd.Index | None, n_rows: int) -> tuple[Indices, list[str]]:
    """Each row's group, and their labels. A row without one is a group of its own, whose label is empty."""
    if cells is None:
        return np.zeros(n_rows, np.intp), [""]
    members, found = factorised(pd.Series(cells))
    texts = [
        str(int(each) if isinstance(each, float) and each.is_integer() else each)
        for each in map(plain, found)
    ]
    places, labels = pd.factorize(np.array(texts, object))
    alone = members < 0
    members = np.where(alone, len(labels) + alone.cumsum() - 1, np.append(places, 0)[members])
    return members, [*labels, *[""] * alone.sum()]


def series_of(timeline: Timeline | None) -> Iterator[tuple[Any, Indices, Floats]]:
    """For each: its label, its rows in the order of time, and the steps that each lies after the last."""
    for label, run in timeline.runs.items() if timeline else ():
        assert timeline
        yield label, timeline.order[run], np.diff(timeline.times[run], prepend=timeline.times[run][0] - 1)


def neighbours(timeline: Timeline | None) -> Indices:
    """(2, any): the rows that are one step apart."""
    later = np.flatnonzero(timeline.steps == 1) if timeline else np.empty(0, np.intp)
    return timeline.order[[later - 1, later]] if timeline else np.array([later, later])


@dataclass(frozen=True)
class Structure:
    """What an estimator keeps of this."""

    labels: str | None = None  # the names of the columns of `groups` and of `weights`
    weights: str | None = None
    groups: Groups | None = None
    usual_weight: float = 0.0  # their mean, if they are an input
    # For each series that a monitor follows: its time, and then the last reading of each column with a course
    latest: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.labels, self.weights) if name is not None]

    @property
    def n_hidden(self) -> int:
        return (self.groups.projection.shape[1] if self.groups else 0) + (self.usual_weight > 0)

    @property
    def holds_rows(self) -> bool:
        return bool(self.latest)

    def without_rows(self) -> "Structure":
        return replace(self, latest={})

    def columns(self, own: tuple[Column, ...]) -> tuple[Column, ...]:
        """The model's."""
        constant = self.groups.constant if self.groups else np.zeros(len(own), bool)
        marked = (
            replace(each, known=True, shared=True) if constant[j] else each for j, each in enumerate(own)
        )
        return *marked, *[HIDDEN] * self.n_hidden

    def matters(self, own: tuple[Column, ...]) -> bool:
        return bool(self.groups or self.usual_weight or any(column.course for column in own))

    def courses(self, columns: tuple[Column, ...], codes: Floats, timeline: Timeline | None) -> Floats:
        """The codes with rises and changes in place of readings."""
        result, ruled = np.array(codes[:], float), _ruled(columns)
        for label, rows, steps in series_of(timeline if ruled else None):
            assert timeline
            last = self.latest.get(str(label), np.full(1 + len(ruled), np.nan))
            gap = 1 if timeline.counted else timeline.times[timeline.runs[label]][0] - last[0]
            for (j, course), reading in zip(ruled.items(), last[1:], strict=True):
                cells = np.append(reading if gap > 0 else np.nan, result[rows, j])
                result[rows, j] = course.modelled(cells, np.append([1, gap], steps[1:]))[1:]
        return result

    def after(self, rows: "Arranged") -> "Structure":
        """For a monitor that has followed these rows. It keeps what they showed of new groups."""
        latest, ruled, groups = dict(self.latest), _ruled(rows.columns), self.groups
        for label, own, _ in series_of(rows.timeline if ruled else None):
            assert rows.timeline
            before = latest.get(str(label), np.full(1 + len(ruled), np.nan))[1:]
            cells = pd.DataFrame(np.vstack([before, rows.recorded[own][:, list(ruled)]]))
            held = [not isinstance(course, Total) for course in ruled.values()]
            readings = np.where(held, cells.ffill().iloc[-1], cells.iloc[-1])
            latest[str(label)] = np.append(rows.timeline.times[rows.timeline.runs[label]][-1], readings)
        if groups and rows.sums:
            groups = replace(groups, known=groups.known.joined(rows.sums.at(rows.new_groups)))
        return replace(self, latest=latest, groups=groups)

    def arranged(
        self, columns: tuple[Column, ...], codes: Floats, timeline: Timeline | None,
        labels: pd.Index | None, weights: Floats | None, judged: bool,
    ) -> "Arranged":  # fmt: skip
        """Rows that are to be `judged` must not move what is known of their groups."""
        modelled, (members, names) = self.courses(columns, codes, timeline), memberships(labels, len(codes))
        extra, sums = np.empty((len(codes), 0)), None
        if self.usual_weight and weights is not None:
            extra = np.log(weights / self.usual_weight + SLIGHT_WEIGHT)[:, None]
        if self.groups:
            used = np.ones(len(codes), bool)
            for _, rows, _ in series_of(timeline if judged else None):
                used[rows[FIRST_ROWS:]] = False
            own = Sums.of(self.groups.schema.standardise(modelled), members, names, used)
            sums = self.groups.informed(own, not judged)
        recorded = np.asarray(codes[:], float)
        return Arranged(columns, recorded, modelled, extra, timeline, self.groups, members, sums)


@dataclass(frozen=True)
class Arranged:
    """Some rows, both ways."""

    columns: tuple[Column, ...]  # the user's
    recorded: Floats
    modelled: Floats  # with rises and changes
    extra: Floats  # inputs after the groups'
    timeline: Timeline | None
    groups: Groups | None
    members: Indices
    sums: Sums | None
    drawn: Offsets | None = None

    @cached_property
    def offsets(self) -> Offsets | None:
        return self.drawn or (self.groups.offsets(self.sums) if self.groups and self.sums else None)

    @property
    def new_groups(self) -> Indices:
        if not self.groups or not self.sums:
            return np.empty(0, np.intp)
        return np.flatnonzero(~pd.Index(self.sums.labels, object).isin(["", *self.groups.known.labels]))

    @cached_property
    def codes(self) -> Floats:
        """The model's."""
        if not self.groups or not self.offsets:
            return np.hstack([self.modelled, self.extra])
        codes, own = self.modelled.copy(), self.groups.constant
        shown = pd.DataFrame(codes[:, own]).groupby(self.members).transform("first").to_numpy(float)
        filled = np.where(np.isnan(shown), self.offsets.codes[self.members][:, own], shown)
        codes[:, own] = np.where(np.isnan(codes[:, own]), filled, codes[:, own])
        return np.hstack([codes, self.offsets.inputs[self.members], self.extra])

    @property
    def doubts(self) -> Floats | None:
        """What the doubt of the groups' offsets adds to each number's. In time, neighbours make up for it."""
        if not self.offsets or self.drawn or self.timeline:
            return None
        return np.pad(self.offsets.stds[self.members], ((0, 0), (0, self.codes.shape[1] - len(self.columns))))

    def redrawn(self, rng: np.random.Generator, stretch: float | None = None) -> "Arranged":
        """With the groups' offsets drawn. Without a `stretch`, their prior is drawn too."""
        if not self.groups or not self.sums:
            return self
        groups = self.groups if stretch else self.groups.redrawn(self.sums, rng)
        drawn = groups.offsets(self.sums, rng, stretch or 1.0)
        assert self.offsets
        return replace(self, drawn=drawn._replace(inputs=self.offsets.inputs) if self.timeline else drawn)

    def restored(self, tables: Floats, reach: float | None = None) -> Floats:
        """The user's codes, from some completed tables of the model's.

        With `reach`, they are the low end, the best guess and the high end, so many deviations apart.
        """
        tables = tables[:, :, : len(self.columns)].copy()
        for _, rows, steps in series_of(self.timeline):
            for j, course in _ruled(self.columns).items():
                cells, own = self.recorded[rows, j], tables[:, rows, j]
                tables[:, rows, j] = (
                    course.ends(cells, steps, own)
                    if reach
                    else [course.recorded(cells, steps, x) for x in own]
                )
        if reach and self.groups and self.offsets:
            own, unknown = self.groups.constant, self.unshown
            moves = reach * self.offsets.stds[self.members] * unknown
            tables[::2] = np.where(
                own & unknown, np.clip(tables[1] + [-moves, moves], *self.groups.schema.bounds), tables[::2]
            )
            levels = own & ~self.groups.schema.is_number
            tables[::2, :, levels] = self.recorded[:, levels]
        return tables

    @property
    def unshown(self) -> np.ndarray:
        """For each cell, whether no row of its group has a value in its column."""
        return pd.DataFrame(~np.isnan(self.recorded)).groupby(self.members).transform("sum").to_numpy() == 0

    def expected(self, codes: Floats) -> Floats:
        """The user's codes, where a total is its last reading and its expected rise."""
        codes = codes[:, : len(self.columns)].copy()
        for _, rows, steps in series_of(self.timeline):
            for j, course in _ruled(self.columns).items():
                if isinstance(course, Total):
                    totals, rises = (
                        course.recorded(self.recorded[rows, j], steps, codes[rows, j]),
                        codes[rows, j],
                    )
                    codes[rows, j] = np.append(totals[0], totals[:-1] + (steps * rises)[1:])
        return codes

    def ahead(self, ends: Floats) -> Floats:
        """A forecast's low end, best guess and high end, with each total carried on from its last reading."""
        ((_, rows, steps),), ends, count = series_of(self.timeline), ends.copy(), ends.shape[1]
        for j, course in _ruled(self.columns).items():
            if isinstance(course, Total):
                cells = np.append(self.recorded[rows, j], np.full(count, np.nan))
                rises = np.pad(ends[:, :, j], ((0, 0), (len(rows), 0)), "edge")
                ends[:, :, j] = course.ends(cells, np.append(steps, np.ones(count)), rises)[:, -count:]
        return ends


def sampled(columns: tuple[Column, ...], codes: Floats) -> Floats:
    """The user's codes of a new series."""
    codes = codes.copy()
    for j, course in _ruled(columns).items():
        codes[:, j] = course.sampled(codes[:, j])
    return codes


def _ruled(columns: tuple[Column, ...]) -> dict[int, Any]:
    return {j: column.course for j, column in enumerate(columns) if column.course}
