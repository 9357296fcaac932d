"""Say what each column is, from one pass over its cells in constant memory."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io.cells import LONG_WHOLE, CellReader, Reading, Unit, as_text, is_text, matches
from nlfa.io.levels import level_warnings, merge_spellings, rating_order, real_words
from nlfa.io.missing import SuspectCodes
from nlfa.io.options import TableError, listed, shown
from nlfa.io.source import Categories, Kind, Source
from nlfa.table.spelling import STAMP
from nlfa.table.stamps import are_packed
from nlfa.table.words import MOST_STEPS

_STRAY_SHARE = 0.1  # with more words than this, holes in their place would hide too much
_MAX_LEVELS = 100  # text with more different values is not a category
_MAX_SPELLINGS = 4 * _MAX_LEVELS  # each level may be spelled in several ways
_SAMPLE = 2000  # values kept from the top of a column, to see whether they repeat or are dates
_MOST_DECIMALS = 12  # numbers with more were not rounded
_COUNTER_ROWS = 20  # a shorter run of 1, 2, 3, ... could well be a dose or a rank
_LONG_COUNTER = 50  # values that a count must pass through if it starts elsewhere, skips or starts again
_COUNTER_STEPS = 0.9  # the share of such a count's steps that are of one size

# These are matched to a name's words, in lower case and joined by spaces.
_ID_NAME = re.compile(r"id|idx|index|row|rownames?|key|nr|#")
_COUNTER_NAME = re.compile(r"rec|record|scan|seq|sequence")  # over whole numbers only
_KEY_NAME = re.compile(
    r".+ id|id .+|(zip|post|postal) ?code|unnamed 0|index level \d+"
    r"|(sample|serial|row|rec|record|case|subject|patient|customer|order|obs) ?(id|no|nr|num|number|#)"
)
_DATE_NAME = re.compile(r"(.+ )?(?<!to )(date|datetime|timestamp)( .+)?|day|dt|datum|fecha")
_CLOCK_NAME = re.compile(r"(.+ )?(time|epoch|ts|elapsed)( .+)?")
_REMARK_NAME = re.compile(r"(.+ )?(comment|note|remark|description)s?")
_CODE_NAME = re.compile(r"(.+ )?(?<!of )(bar)?code|phone|isbn|ean|sku")
_PADDED = r"^\s*0[0-9]+\s*$"
_WITH_UNIT = r"^[<>$€£¥~]? ?[-+]?[0-9][0-9.,]*( ?[^0-9]{1,8})?$"
# Such as <LOD, or a laboratory's words for it. A hole in its place would be filled with too large a value.
_UNSTATED_LIMIT = re.compile(r"(?i)\s*([<>≤≥]=?\s*[^\W\d_][^>]*|b(dl|lq|ql)|below .*|no[nt].?detect.*)\s*")


@dataclass(frozen=True)
class FileColumn:
    name: str
    kind: Kind
    numeric: bool = False  # whether its cells can be read as numbers
    decimal: str = "."
    unit: Unit | None = None
    holes: int = 0  # counted among numbers and levels only
    decimals: int | None = None  # those that its numbers were rounded to, if they were
    yes_no: bool = False  # whether its numbers are two codes, such as 0 and 1
    censored: int = 0  # cells that give only a limit, such as <0.05
    long: bool = False  # whether a whole number in it has more digits than a float keeps
    levels: Mapping[str, str] = field(default_factory=dict)  # the level for each spelling in a category
    order: tuple[str, ...] = ()  # its levels from least to most, if they have an order

    @property
    def measured(self) -> bool:
        """Whether it holds measurements, though perhaps constant ones."""
        return self.numeric and self.kind in ("number", "constant")

    @property
    def reason(self) -> str:
        """Why a fit of numbers sets it aside."""
        return {"category": "text", "id": "row ID", "number": ""}.get(self.kind, self.kind)


class Profile:
    """Running facts about one column."""

    def __init__(
        self, name: str, decimal: str, unit: Unit | None, reader: CellReader, scales: Sequence[Sequence[str]]
    ) -> None:
        self.scales = scales  # the user's
        self.name, self.decimal, self.unit, self.reader = name, decimal, unit, reader
        self.rows = self.numbers = self.words = 0
        self.below = self.above = 0  # censored cells
        self.padded = 0  # cells with a leading zero
        self.long = False
        self.whole = True
        self.decimals = 0
        self.low, self.high = np.inf, -np.inf
        self.last = np.nan
        self.step = 0.0  # the usual size of a step from one number to the next
        self.steps = 0  # such steps up, less those down
        self.infinite: int | None = None
        self.strays: list[tuple[int, str]] = []
        self.codes = SuspectCodes()
        self.matched: set[str] = set()  # the user's markers that some cell holds
        self.holes: Counter[str] = Counter()  # by their spelling
        self.spellings: Counter[str] = Counter()
        self.sample = pa.array([], pa.large_string())

    def add(self, cells: pa.Array) -> None:
        reading = self.reader.read(cells, self.decimal, self.unit)
        known = ~np.isnan(reading.values) | reading.words
        if len(self.sample) < _SAMPLE:
            first = cells.filter(known)[: _SAMPLE - len(self.sample)]
            self.sample = pa.concat_arrays([self.sample, self.reader.labels(first).drop_null()])
        if len(self.spellings) <= _MAX_SPELLINGS and not pa.types.is_floating(cells.type):
            self._add_spellings(cells)
        if len(self.matched) < len(self.reader.markers):
            self.matched |= self.reader.markers_in(cells.filter(~known), self.decimal, self.unit)
        if is_text(cells.type):
            rows = np.flatnonzero(reading.words)[: 5 - len(self.strays)]
            self.strays += [(self.rows + row, cells[row].as_py()) for row in rows]
            for hole in pc.value_counts(pc.utf8_trim_whitespace(cells.filter(~known))).to_pylist():
                self.holes[hole["values"] or ""] += hole["counts"]
        self._add_numbers(reading, cells)
        self.words += int(reading.words.sum())
        self.rows += len(cells)

    def _add_spellings(self, cells: pa.Array) -> None:
        distinct = pc.value_counts(cells if pa.types.is_integer(cells.type) else as_text(cells))
        distinct = distinct[: 2 * _MAX_SPELLINGS]  # more than enough to show that there are too many
        labels = self.reader.labels(distinct.field("values")).to_pylist()
        for label, count in zip(labels, distinct.field("counts").to_pylist(), strict=True):
            if label is not None:
                self.spellings[label] += count

    def _add_numbers(self, reading: Reading, cells: pa.Array) -> None:
        seen = reading.values[~np.isnan(reading.values)]
        if not len(seen):
            return
        if self.infinite is None and np.isinf(seen).any():
            self.infinite = self.rows + int(np.isinf(reading.values).argmax())
        self.numbers += len(seen)
        self.below += int(np.count_nonzero(reading.limits < 0))
        self.above += int(np.count_nonzero(reading.limits > 0))
        self.low = min(self.low, seen.min())
        self.high = max(self.high, seen.max())
        exact = reading.limits == 0
        self.codes.add(seen if exact.all() else reading.values[exact & ~np.isnan(reading.values)])
        self._add_decimals(seen.astype(np.float32) if pa.types.is_float32(cells.type) else seen)
        self.whole &= bool((seen == np.floor(seen)).all())
        if self.whole or _CLOCK_NAME.fullmatch(self._name_words()):
            self._add_steps(seen)
        if self.whole and is_text(cells.type):
            self.padded += int((matches(cells, _PADDED) & ~np.isnan(reading.values)).sum())
        if np.abs(seen).max() >= 1e15 and not pa.types.is_floating(cells.type):
            self.long |= bool(matches(as_text(cells), LONG_WHOLE).any())

    def _add_steps(self, seen: np.ndarray) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.diff(seen, prepend=self.last)
            if not self.step and len(seen) > 1:
                self.step = float(np.median(np.abs(steps[1:_SAMPLE]))) or 1.0
            self.steps += int(np.sign(steps[np.abs(np.abs(steps) - self.step) < 1e-6 * self.step]).sum())
        self.last = seen[-1]

    def _add_decimals(self, seen: np.ndarray) -> None:
        for part in seen[:8], seen:  # a few cells spare most of the passes over all
            with np.errstate(over="ignore", invalid="ignore"):
                while self.decimals <= _MOST_DECIMALS:
                    if (part.astype(float).round(self.decimals).astype(part.dtype) == part).all():
                        break
                    self.decimals += 1

    @property
    def numeric(self) -> bool:
        if self.below + self.above == self.numbers and (self.words or (self.below and self.above)):
            return False  # with no exact number, these are classes such as <50 and >=50
        if self.words and len(self.spellings) <= MOST_STEPS and rating_order(self.spellings, self.scales):
            return False  # only some steps have words
        return self.numbers > self.words and self.words <= max(1, _STRAY_SHARE * (self.numbers + self.words))

    def column(self, source: Source, needed: bool, used: bool, habits: Collection[str]) -> FileColumn:
        """The verdict. A `needed` column is a measurement whatever it looks like.

        A `used` one is a measurement or a category. `habits` is how the file spells its holes.
        """
        if needed and not self.numeric and (self.words > 1 or self.words > len(self.strays)):
            example = f", such as {self._strays(source)}" if self.strays else ""
            raise TableError(
                f"column {shown(self.name)} should hold numbers, but {self.words:,} of its cells are "
                f"something else{example}. Give --missing for a word that marks a missing value."
            )
        if needed:
            return self._numeric_column("number", yes_no=False)
        if not self.words and not self.numbers:
            return FileColumn(self.name, "empty", True, self.decimal, holes=self.rows)
        declared = source.kinds.get(self.name)
        if used:
            if self.numeric and declared != "category" and not self._coded():
                return self._numeric_column("number", yes_no=False)
            column = self._text_column(source, habits, "category")
            if not column.levels:
                raise TableError(
                    f"column {shown(self.name)} cannot be fitted: it does not hold numbers, and a category "
                    f"needs from 2 to {_MAX_LEVELS} different values."
                )
            return column
        if declared == "date":
            return FileColumn(self.name, "date")
        if self.numeric and declared != "category":
            kind = declared or self._numeric_kind(source.headings.get(self.name) == "")
            if kind in ("id", "date") or not self._coded():
                two_codes = self.whole and self.high - self.low == 1 and not self.below + self.above
                return self._numeric_column(kind, yes_no=bool(two_codes))
        return self._text_column(source, habits, declared)

    def _numeric_column(self, kind: Kind, yes_no: bool) -> FileColumn:
        return FileColumn(
            self.name,
            kind,
            numeric=True,
            decimal=self.decimal,
            unit=self.unit,
            holes=self.rows - self.numbers,
            decimals=self.decimals if self.decimals <= _MOST_DECIMALS else None,
            yes_no=yes_no,
            censored=self.below + self.above,
            long=self.long,
        )

    def _text_column(self, source: Source, habits: Collection[str], declared: Kind | None) -> FileColumn:
        words = real_words(self.holes, self.spellings, self._certain(habits))
        counts = self.spellings + words
        listing = source.categoricals.get(self.name, Categories())
        order = list(dict.fromkeys(level.strip() for level in listing.levels if listing.ordered))
        levels = {level: level for level in counts} if order else merge_spellings(counts)
        kind = self._text_kind(len(set(levels.values())), declared)
        if kind not in ("category", "constant"):
            return FileColumn(self.name, kind)
        order = [level for level in order if level and level.lower() not in self.reader.markers]
        order, holes = order or rating_order(levels.values(), self.scales), self.rows - counts.total()
        return FileColumn(self.name, kind, holes=holes, levels=levels, order=tuple(order))

    def _certain(self, habits: Collection[str]) -> set[str]:
        """The spellings that are holes beyond doubt."""
        return {*habits, *self.reader.markers}

    def _name_words(self) -> str:
        return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", self.name).lower()))

    def _distinct(self) -> bool:
        return len(pc.unique(self.sample)) == len(self.sample) > 1

    def _coded(self) -> bool:
        """Whether its numbers are codes: by its name, leading zeros, or more digits than a float keeps."""
        if not self.whole or self.low < 0 or self.below + self.above:
            return False
        if _CODE_NAME.fullmatch(self._name_words()) and self.high - self.low > 1:
            return True
        one_length = len(pc.unique(pc.utf8_length(self.sample))) == 1
        return self.padded > 1 or (one_length and (self.padded > 0 or self.long))

    def _counts_rows(self) -> bool:
        if self.numbers < self.rows:
            return False
        if self.low <= 1 == self.step and self.steps == self.rows - 1 and self.rows >= _COUNTER_ROWS:
            return True
        long = self.high - self.low >= (_LONG_COUNTER - 1) * self.step
        return long and abs(self.steps) >= _COUNTER_STEPS * self.rows

    def _numeric_kind(self, unnamed: bool) -> Kind:
        if self.below + self.above:
            alike = self.low == self.high and self.numbers in (self.below, self.above)
            return "constant" if alike else "number"
        name = self._name_words()
        # Day numbers in spreadsheets passed 20,000 in 1954; seconds since 1970 passed 1e9 in 2001.
        least = 2e4 if _DATE_NAME.fullmatch(name) else 1e9 if _CLOCK_NAME.fullmatch(name) else np.inf
        if self.low > max(least, self.high / 2):
            return "date"
        if self.low > max(1800, self.high / 2) and are_packed(pd.Index(self.sample.to_pylist())):
            return "date"
        if _CLOCK_NAME.fullmatch(name) and self._counts_rows():
            return "date"
        if self.whole and self.low >= 0:
            numbered = name == "no" and self.steps == self.numbers - 1  # otherwise it may be the gas
            named = numbered or _ID_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)
            if self._counts_rows() or _KEY_NAME.fullmatch(name):
                return "id"
            if (named or unnamed or self._coded()) and (self._distinct() or self.rows == 1):
                return "id"
        return "constant" if self.low == self.high else "number"

    def _text_kind(self, n_levels: int, declared: Kind | None) -> Kind:
        few = n_levels <= _MAX_LEVELS and len(self.spellings) <= _MAX_SPELLINGS
        if declared == "category" and few and n_levels > 1:
            return "category"
        if matches(self.sample, STAMP).sum() > (1 - _STRAY_SHARE) * len(self.sample):
            return "date"
        name = self._name_words()
        if declared == "id" or _KEY_NAME.fullmatch(name) or _ID_NAME.fullmatch(name):
            return "id"
        if _REMARK_NAME.fullmatch(name) or not n_levels:
            return "text"
        if n_levels == 1:  # in a column of ticks, an empty cell means no
            return "constant" if 2 * self.spellings.total() > self.rows else "text"
        if few and n_levels <= max(2, (self.words + self.numbers) / 2):
            return "category"
        spaced = matches(self.sample, r"\s").any() or matches(self.sample, _WITH_UNIT).all()
        return "id" if self._distinct() and not spaced else "text"

    def _strays(self, source: Source) -> str:
        return listed([f"{shown(word)} on {source.where(row)}" for row, word in self.strays], self.words)

    def warnings(self, column: FileColumn, source: Source, habits: Collection[str]) -> list[str]:
        """What the user should hear about this column. A measurement that cannot be used is refused."""
        if column.measured:
            self._refuse_unusable(source)
            strays = f"Column {shown(self.name)} holds numbers, so {self._strays(source)} counted as missing."
            return [strays] * bool(self.words)
        if column.kind in ("id", "date"):
            return []
        found = level_warnings(self.name, column.levels, self.holes, self._certain(habits))
        with_units = matches(self.sample, _WITH_UNIT).sum() > len(self.sample) / 2
        if self.numeric and self._coded():
            sign = "very long numbers" if self.long else "the name of a code"
            sign = "leading zeros" if self.padded else sign
            found.append(
                f"Column {shown(self.name)} has {sign}, so it was read as codes. "
                "If it is a measurement, name it with --numeric."
            )
        elif self.strays and (self.numbers or with_units) and not column.order:
            found.append(
                f"Column {shown(self.name)} was read as text because of {self._strays(source)}. Measurements "
                "need the same unit in every cell, or none; --missing names a word that marks a hole, and "
                "--scale the steps of a rating."
            )
        return found

    def _refuse_unusable(self, source: Source) -> None:
        if self.infinite is not None:
            raise TableError(
                f"column {shown(self.name)}, {source.where(self.infinite)}, holds an infinite or too large "
                "number. Mend it, or give --missing=inf or --missing=-inf to treat such cells as missing."
            )
        for row, word in self.strays:
            if _UNSTATED_LIMIT.fullmatch(word):
                raise TableError(
                    f"{shown(word)} in column {shown(self.name)}, {source.where(row)}, does not say what the "
                    f"limit is. Write it as in '<0.05', or give --missing {shown(word)} to make it a hole."
                )


def hole_habits(profiles: Sequence[Profile], source: Source) -> set[str]:
    """How a file spells its holes where there can be no doubt, in lower case. A blank is ''."""
    habits = {""} if source.typed else set()  # such a file has holes of its own
    for profile in profiles:
        spellings = {hole.lower() for hole in profile.holes}
        if profile.numeric:
            habits |= spellings
        elif not profile.words:  # an unused column is blank however the file marks its holes
            habits |= spellings - {""}
        elif 1 < len(profile.spellings) <= _MAX_LEVELS:
            habits |= spellings & {""}
    return habits
