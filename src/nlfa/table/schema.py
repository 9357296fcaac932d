"""From the user's columns to the model's, and back. Every estimator's rows take this one way:

    table    an array or a data frame; see `nlfa.table.frames`
    codes    (rows, user's columns): a number, or a level's position
    values   (rows, numbers and indicators), in the user's units
    z        (rows, model's columns): standardised, without constant, empty, copied and derived columns

NaN marks a hole at each step. In z the covariates come last. The codes may end in `hidden` columns, which
`nlfa.table.structure` adds to the user's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlfa.learning.kinds import ANGLE, CATEGORY, COUNT, GAUSSIAN, ORDINAL, ColumnKind
from nlfa.messages import about_columns
from nlfa.model.likelihoods.real import SAME
from nlfa.model.packed import Floats, Indices
from nlfa.table.columns import LEVELS, NUMBER, Column
from nlfa.table.kinds import Domain, domains
from nlfa.table.rules import skips
from nlfa.table.rules.angles import Angle
from nlfa.table.rules.formulas import Formulas
from nlfa.table.rules.skips import Skip
from nlfa.table.scaling import CONSTANT, EMPTY, FARTHEST, GRID, Scaling
from nlfa.table.words import censored_code

MOSTLY, FEWEST_COUNTED = 0.9, 10  # of the cells that are not zero, and how many of those it takes to tell
LEEWAY = 2  # times a formula's slack, for new rows
FAR_BEYOND = 0.25  # of a covariate's range; new rows of the same kind seldom pass its ends by so much


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    scaling: Scaling  # between values and z
    domains: tuple[Domain, ...]  # for each of the user's columns

    @classmethod
    def of(cls, columns: tuple[Column, ...], codes: Floats, kinds: Sequence[str]) -> "Schema":
        """`kinds` are the user's, with "auto" where the cells decide."""
        widths, values = [column.width for column in columns], _values(columns, codes)
        known = np.repeat([column.known for column in columns], widths)
        derived = np.repeat([bool(column.formula) for column in columns], widths)
        scaling = Scaling.of(np.where(derived, np.nan, values) if derived.any() else values, known)
        schema, tame = cls(columns, scaling.with_derived(values, derived), ()), codes.copy()
        tame[*schema.wild_cells(codes, np.arange(len(codes))).T] = np.nan
        return cls(columns, schema.scaling, domains(columns, tame, kinds))

    @cached_property
    def model_kinds(self) -> tuple[ColumnKind, ...]:
        """For each column of z. A single indicator is a yes/no answer."""
        kinds = []
        for j, place in zip(self.model_owners.tolist(), self.scaling.used, strict=True):
            kind, centre, scale = self.domains[j].kind, self.scaling.centre[place], self.scaling.scale[place]
            kind = ORDINAL if kind == CATEGORY and self.columns[j].width == 1 else kind
            kind, limits = GAUSSIAN if kind == ANGLE else kind, self.limits(j)
            kinds.append(ColumnKind(kind, j, -centre / scale, 1 / scale, limits))
        return tuple(kinds)

    def limits(self, j: int) -> Floats:
        """A standardised row (value, low, high) for each limit that censors the user's column j."""
        limits = [
            (censored_code(bound, side), bound, side * np.inf) for bound, side in self.columns[j].limits
        ]
        centre, scale = self.scaling.centre[self.firsts[j]], self.scaling.scale[self.firsts[j]]
        limits = np.round((np.reshape(limits, (-1, 3)) - centre) / scale / GRID) * GRID
        return np.column_stack([limits[:, 0], np.sort(limits[:, 1:])])

    @cached_property
    def _unusable(self) -> list[tuple[int, float]]:
        """The codes of censored cells in columns of counts or answers, whose likelihoods take no limit."""
        return [
            (j, code)
            for j, (column, domain) in enumerate(zip(self.columns, self.domains, strict=False))
            for limit in column.limits
            if domain.kind in (COUNT, ORDINAL) and (code := censored_code(*limit)) not in domain.answers
        ]

    @cached_property
    def owners(self) -> Indices:
        """For each number or indicator, the user's column."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @cached_property
    def firsts(self) -> Indices:
        """For each of the user's columns, the place of its number or of its commonest level's indicator."""
        return np.searchsorted(self.owners, np.arange(len(self.columns)))

    @cached_property
    def own(self) -> slice:
        """The user's columns, without the hidden ones."""
        return slice(sum(not column.hidden for column in self.columns))

    @cached_property
    def formulas(self) -> Formulas | None:
        found = [(j, column.formula) for j, column in enumerate(self.columns) if column.formula]
        return Formulas(dict(sorted(found, key=lambda pair: pair[1].product))) if found else None

    @cached_property
    def skips(self) -> dict[int, tuple[Skip, ...]]:
        return {j: column.skips for j, column in enumerate(self.columns) if column.skips}

    @cached_property
    def angles(self) -> dict[int, Angle]:
        return {j: column.angle for j, column in enumerate(self.columns) if column.angle}

    @cached_property
    def scales(self) -> Floats:
        """The standard deviation of each of the user's columns, or of its first indicator."""
        return np.abs(np.append(self.scaling.scale, 0)[self.firsts])

    @cached_property
    def model_owners(self) -> Indices:
        """For each column of z, the user's column. Of several copies, that is the first."""
        return self.owners[self.scaling.used]

    @cached_property
    def is_indicator(self) -> np.ndarray:
        """For each column of z, whether it is a level's indicator."""
        return np.array([c.kind == LEVELS and not c.ranks for c in self.columns], bool)[self.model_owners]

    @cached_property
    def is_number(self) -> np.ndarray:
        """For each of the user's columns, whether it holds numbers."""
        return np.array([column.kind == NUMBER for column in self.columns])

    @cached_property
    def is_count(self) -> np.ndarray:
        """For each of the user's columns, whether it holds counts."""
        return np.array([domain.kind == COUNT for domain in self.domains] or [False])

    @cached_property
    def is_known(self) -> np.ndarray:
        """For each of the user's columns, whether it is a covariate."""
        return np.array([column.known for column in self.columns])

    @cached_property
    def U(self) -> int:
        """How many of the last columns of z are known inputs."""
        return int(self.is_known[self.model_owners].sum())

    @cached_property
    def D(self) -> int:
        """How many come before them."""
        return len(self.model_owners) - self.U

    @cached_property
    def categories(self) -> list[int]:
        """The user's columns whose levels are predicted."""
        return [j for j, column in enumerate(self.columns) if column.levels and not column.known]

    def shown(self, z: Floats) -> np.ndarray:
        """The rows that have a cell which the model predicts."""
        return np.asarray(~np.isnan(z[:, : self.D]).all(1))

    def departures(self, values: Floats, expected: Floats, std: Floats, widths: Floats | None) -> Floats:
        """As `Scaling.departures`, but a covariate may be anything, and a derived cell must be right.

        `widths` are for the user's columns.
        """
        widths = np.zeros((len(values), len(self.columns))) if widths is None else widths
        found = self.scaling.departures(values, expected, std, widths[:, self.owners])
        found = np.where(self.is_known[self.owners], 0, found)
        if self.formulas:
            misses = self.formulas.misses(self._bare(values), widths)
            found[:, self.firsts[list(self.formulas.by_column)]] = np.clip(misses - LEEWAY, 0, FARTHEST) ** 2
        return found

    def extrapolated(self, codes: Floats) -> Indices:
        """The covariates that these rows take well beyond their range in the fit."""
        own = np.flatnonzero(
            [column.known and not (column.hidden or column.shared) for column in self.columns]
        )
        low, high = self.bounds[:, own]
        cells, margin = codes[:, own], FAR_BEYOND * (high - low)
        return own[((cells < low - margin) | (cells > high + margin)).any(0)]

    def uncounted(self, codes: Floats, judged: bool) -> Indices:
        """The columns of counts that these rows hold on another scale. Some fractions may be fills.

        In rows that are `judged`, negative whole numbers are a fault to find.
        """
        own = np.flatnonzero(self.is_count & [not column.course for column in self.columns])
        cells = codes[:, own]
        tallies = np.array(
            [
                (np.abs(cells) > 0).sum(0),
                (cells % 1 > 0).sum(0),
                ((cells < 0) & ((cells % 1 > 0) | (not judged))).sum(0),
            ]
        )
        given, fractions, negative = np.column_stack([tallies, tallies.sum(1)])
        odd = (given >= FEWEST_COUNTED) & (
            (fractions > MOSTLY * given) | (negative > (1 - MOSTLY) * given + 1)
        )
        return own if odd[-1] else own[odd[:-1]]

    def blame(self, by_value: Floats) -> Floats:
        """For each of the user's columns, from that of each number and indicator."""
        return np.where(self.is_known, 0, np.add.reduceat(by_value, self.firsts, axis=1))

    def values(self, codes: Floats) -> Floats:
        codes = self.formulas.solved(codes, self._nearest) if self.formulas and self.domains else codes
        for j, code in self._unusable:
            codes = np.where((codes == code) & (np.arange(codes.shape[1]) == j), np.nan, codes)
        if (negative := self.is_count & (codes < 0)).any():  # so far out that it is wild
            codes = np.where(negative, codes - 2 * np.append(self.scaling.reach, 0)[self.firsts], codes)
        return codes if self.is_number.all() and not self.angles else _values(self.columns, codes)

    def standardise(self, codes: Floats) -> Floats:
        return self.scaling.standardise(self.values(codes))

    def standard_widths(self, widths: Floats | None) -> Floats | None:
        """Of intervals in z, given those in the user's columns. An angle's are left out."""
        if widths is None:
            return None
        plain = np.array([column.width == 1 for column in self.columns])
        return (widths * plain)[:, self.model_owners] / np.abs(self.scaling.scale[self.scaling.used])

    def numbers(self, values: Floats) -> Floats:
        """Codes for the numeric columns, and NaN for the others and for covariates."""
        codes = self._bare(values)
        return self.formulas.computed(codes) if self.formulas else codes

    def _bare(self, values: Floats) -> Floats:
        codes = np.full((len(values), len(self.columns)), np.nan)
        own = self.is_number & ~self.is_known
        codes[:, own] = values[:, self.firsts[own]]
        for j, angle in self.angles.items():
            codes[:, j] = angle.of(values[:, self.owners == j])
        return codes

    def _nearest(self, j: int, numbers: Floats) -> Floats:
        return self.domains[j].nearest(numbers)

    def obeyed(self, codes: Floats, given: Floats, spreads: Floats, bounds: Floats) -> Floats:
        """Answers for the holes of `given`, moved by their `spreads` to where they break no rule."""
        if not self.formulas and not self.skips:
            return codes
        free = np.isnan(given)
        codes, spreads = np.where(free, codes, given), np.fmax(spreads, 1e-3 * self.scales)
        if self.formulas:
            codes = self.formulas.met(
                codes, free, np.broadcast_to(spreads, codes.shape), bounds, self._nearest
            )
        return skips.kept(self.skips, codes, free, self.is_number)

    @cached_property
    def bounds(self) -> Floats:
        """(2, user's columns): the lowest and highest number that each can take."""
        return np.array([(domain.low, domain.high) for domain in self.domains]).T

    @cached_property
    def rounding(self) -> Floats:
        """By how much standardising may have moved a number of each of the user's columns."""
        return SAME * self.scales

    def possible(self, codes: Floats) -> Floats:
        """The nearest numbers that the columns can take."""
        for bound in self.bounds:
            codes = np.where(np.abs(codes - bound) < self.rounding, bound, codes)
        return np.column_stack([each.nearest(own) for each, own in zip(self.domains, codes.T, strict=True)])

    def probabilities(
        self, values: Floats, j: int, sharpness: float = 1.0, std: Floats | None = None
    ) -> Floats:
        """Of the levels of the user's column j, given predicted values and their spread: (rows, levels)."""
        own = self.owners == j
        return self.columns[j].probabilities(values[:, own], sharpness, None if std is None else std[:, own])

    def codes(self, values: Floats, std: Floats | None = None) -> Floats:
        """The numbers within their bounds, and each category's likeliest level."""
        codes = np.clip(self.numbers(values), *self.bounds)
        for j in self.categories:
            codes[:, j] = self.probabilities(values, j, std=std).argmax(1)
        return codes

    def known_codes(self, values: Floats) -> Floats:
        """The nearest codes of the covariates, and NaN for the other columns."""
        codes = np.full((len(values), len(self.columns)), np.nan)
        for j in np.flatnonzero(self.is_known):
            column, own = self.columns[j], values[:, self.owners == j]
            if column.levels:
                codes[:, j] = column.nearest_levels(own)
            elif column.width:
                codes[:, j] = own[:, 0]
        return codes

    def shared_log_chances(self, codes: Floats) -> Floats:
        """For each row: rare levels share an indicator, and split its probability by their frequencies."""
        result = np.zeros(len(codes))
        for j in self.categories:
            column, seen = self.columns[j], ~np.isnan(codes[:, j])
            if not column.ranks:
                shares = column.counts / np.bincount(column.slots, column.counts)[column.slots]
                result[seen] += np.log(shares[codes[seen, j].astype(int)])
        return result

    def wild_cells(self, codes: Floats, positions: Indices) -> Indices:
        """The position and the user's column of each cell that is too far out to be used: (cells, 2)."""
        rows, places = np.nonzero(self.scaling.wild(self.values(codes)))
        return np.column_stack([positions[rows], self.owners[places]])

    def value_names(self, names: list[str]) -> list[str]:
        """A name for each number or indicator, given those of the user's columns."""
        return [
            f"{name} = {column.levels[k]!r}" if len(column.levels) > 1 and not column.ranks else name
            for name, column in zip(names, self.columns, strict=True)
            for k in range(column.width)
        ]

    def warnings(self, names: list[str], empty: str = "empty") -> list[Warning]:
        """What was set aside. `empty` is the reason to give for empty columns."""
        numbered = [name for name, column in zip(names, self.columns, strict=True) if column.numbered]
        names, source, used = self.value_names(names), self.scaling.source, self.scaling.used
        told = np.array([not column.hidden for column in self.columns])[self.owners]
        return about_columns(
            **{empty: [names[j] for j in np.flatnonzero(told & (source == EMPTY))]},
            constant=[names[j] for j in np.flatnonzero(told & (source == CONSTANT))],
            copy=[f"{names[j]} (of {names[used[source[j]]]})" for j in self.scaling.copies if told[j]],
            numbered=numbered,
        )


def _values(columns: tuple[Column, ...], codes: Floats) -> Floats:
    return np.hstack([column.indicators(cells) for column, cells in zip(columns, codes.T, strict=True)])
