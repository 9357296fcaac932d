"""Warnings and errors as classes with fields, so that a program never has to parse their text."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

MOST_LISTED = 10
ORDERING = "Make it an ordered categorical"
_ABOUT_COLUMNS = {
    "empty": "Empty columns stay empty",
    "zero_filled": "Empty columns are filled with 0",
    "constant": "Constant columns were set aside",
    "copy": "Columns that are a copy of another were merged with it",
    "noise_free": "Columns that are almost noise-free, as if computed from others",
    "unfilled": "Dates and many-valued text pass through unfilled",
    "moved": "Columns that were constant or empty now vary, but stay aside until a new fit",
    "extrapolated": "Covariates lie beyond their range in the fit, so their effects are less certain",
    "unseen": "Levels that the fit never saw count as missing",
    "new_state": "Levels that the fit never saw are new states, or count as missing in a covariate",
    "numbered": "Numbered covariates were taken as levels, which fit clearly better than an amount",
    "new_groups": "New groups were learned from their own rows, so a fault in all of those is not seen",
    "respelt": "Levels that differ only in case, spacing or the encoding of accents count as one",
}


def listed(items: Sequence[str], total: int | None = None, most: int = MOST_LISTED) -> str:
    """The first `most` of `items`, and how many more there are out of `total`."""
    more = (len(items) if total is None else total) - min(len(items), most)
    return ", ".join(items[:most]) + (f" and {more:,} more" if more else "")


@dataclass(eq=False)
class ColumnWarning(UserWarning):
    """Some columns get special treatment. `reason` is a word such as "empty", "constant" or "copy"."""

    reason: str
    columns: list[str]

    def __str__(self) -> str:
        return f"{_ABOUT_COLUMNS[self.reason]}: {listed(self.columns)}."


def about_columns(**columns: list[str]) -> list[Warning]:
    """A `ColumnWarning` for each reason that some columns give."""
    return [ColumnWarning(reason, names) for reason, names in columns.items() if names]


@dataclass(eq=False)
class WildCellWarning(UserWarning):
    """Cells lie too far out to be used. `cells` holds the row and the column's name of the first few."""

    cells: list[tuple[int, str]]
    count: int
    in_fit: bool

    def describe(self, place: Callable[[int], str] | None = None) -> str:
        """The warning's text. `place` names a row, given its position."""
        cells = [f"{place(row) if place else f'row {row}'} of {column}" for row, column in self.cells]
        fate = "set aside for the fit" if self.in_fit else "treated as holes"
        return f"Wild cells were {fate}{'' if place else ' (counting from 0)'}: {listed(cells, self.count)}."

    def __str__(self) -> str:
        return self.describe()


@dataclass(eq=False)
class AbnormalRowWarning(UserWarning):
    """A monitor did not learn from rows that it took for abnormal. `rows` holds the first few."""

    rows: list[int]
    count: int

    def describe(self, place: Callable[[int], str] | None = None) -> str:
        """The warning's text. `place` names a row, given its position."""
        rows = [place(row) if place else f"row {row}" for row in self.rows]
        counting = "" if place else " (counting from 0)"
        return f"Abnormal rows were left out of the fit{counting}: {listed(rows, self.count)}."

    def __str__(self) -> str:
        return self.describe()


class FitWarning(UserWarning):
    """Concerns the fit as a whole: it found no factors, reached a ceiling, or had too few rows."""


class DriftWarning(UserWarning):
    """A monitor's alarms look like a slow change of what is normal, and not like a sudden fault."""


@dataclass(eq=False)
class ParameterError(ValueError):
    """A parameter has a value that cannot be used."""

    name: str
    expected: str
    value: object

    def __str__(self) -> str:
        return f"{self.name} must be {self.expected}; got {self.value!r}."


@dataclass(eq=False)
class StampError(ValueError):
    """The stamp in a `row` cannot be used. If it can be read in two ways, `formats` are those."""

    row: int
    before: str  # the message, up to where it names the row
    after: str
    formats: tuple[str, ...] = ()

    def describe(self, place: Callable[[int], str] | None = None, option: str = "time_format={!r}") -> str:
        remedy = f" Give {' or '.join(map(option.format, self.formats))}." * bool(self.formats)
        return f"{self.before}{place(self.row) if place else f'row {self.row} (from 0)'}{self.after}{remedy}"

    def __str__(self) -> str:
        return self.describe()


@dataclass(eq=False)
class KindError(ValueError):
    """A column cannot be of the kind that was asked for. `column` is its position, or its name."""

    column: int | str
    kind: str
    reason: str

    def __str__(self) -> str:
        return f"{self.column} cannot be of kind {self.kind!r}: {self.reason}."


def warn(found: Sequence[Warning]) -> None:
    """Gives each warning, from the line that called the library."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("nlfa."):
        frame, level = frame.f_back, level + 1
    for warning in found:
        warnings.warn(warning, stacklevel=level)
