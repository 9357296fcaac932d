"""Find the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import dropwhile, pairwise

from nlfa.io.cells import is_censored, is_number
from nlfa.io.names import name_key
from nlfa.io.options import TableError
from nlfa.table.spelling import STAMP

Row = tuple[int, list[str]]  # the line on which a row starts, and its cells

SAMPLE_ROWS = 200  # rows that decide the layout: more than any instrument's preamble
_LEVEL_ROWS = 20  # with fewer rows, a record may well be alone in most of its words


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def usual_width(rows: Iterable[list[str]]) -> int:
    """The commonest number of cells. Titles are one cell wide, so such rows count half."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * min(width, 2), width), default=0)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


class Layout:
    """The first rows that are not blank, with the places of their numbers and words."""

    def __init__(self, rows: list[Row], holes: Collection[str]) -> None:
        self.rows = rows
        self.numbers = [{j for j, cell in enumerate(cells) if is_number(cell)} for _, cells in rows]

        def is_word(cell: str) -> bool:
            hole = cell != "Na" and cell.strip().lower() in holes  # sodium can head a column
            return not hole and not is_censored(cell)

        self.words = [
            {j for j, cell in enumerate(cells) if j not in numbers and is_word(cell)}
            for (_, cells), numbers in zip(rows, self.numbers, strict=True)
        ]
        # The later half is past any title and header.
        numbers = Counter(j for row in self.numbers[len(rows) // 2 :] for j in row)
        words = Counter(j for row in self.words[len(rows) // 2 :] for j in row)
        self.numeric = {j for j in numbers if numbers[j] >= words[j]}

    def header(self, expected: Sequence[str]) -> int:
        """The index of the row that names the columns."""
        indices = range(len(self.rows))
        distinct = [{name_key(cell) for cell in cells} - {""} for _, cells in self.rows]
        keys = {name_key(name) for name in expected}
        for i in indices:
            if keys and keys <= distinct[i]:
                return i
        # Names are words above columns of numbers.
        named = [len(words & self.numeric) for words in self.words]
        records = (i for i in indices if self._is_record(i))
        above = range(next(records, len(self.rows) - 1) + 1)
        used = {j for _, cells in self.rows[len(self.rows) // 2 :] for j, cell in enumerate(cells) if cell}
        width = usual_width(cells for _, cells in self.rows)

        def merit(i: int) -> tuple[int, ...]:
            """A preamble's line may be as full as the names, but is wider, has numbers or a #."""
            cells = self.rows[i][1]
            unnamed_index = cells[0] == ""
            covered = {name_key(cell) for j, cell in enumerate(cells) if j in used} - {""}
            return (
                2 * named[i] > len(self.numeric),
                len(covered) + unnamed_index,
                is_blank(cells[width:]),
                not self.numbers[i] and not cells[0].startswith("# "),
                len(distinct[i]) + unnamed_index,
                self._opens(i),
            )

        best = max(above, key=merit)
        if 2 * named[best] > len(self.numeric):
            return best
        # Failing that, the first row that is too full for a title.
        filled = [len(cells) - cells.count("") for _, cells in self.rows]
        first = next(i for i in indices if 2 * filled[i] > max(filled))
        line, cells = self.rows[first]
        counting = len(cells) > 2 and cells[cells[0] == "" :] == [str(j) for j in range(filled[first])]
        if named[first] or counting or not self.numbers[first]:
            return first
        raise TableError(
            f"line {line} holds numbers where the column names should be. Give --header-line {line} if "
            "these are names, or --header-line 0 if the file has no header."
        )

    def _opens(self, i: int) -> bool:
        """Whether a row has a blank line above it and numbers directly below."""
        if not 0 < i < len(self.rows) - 1:
            return False
        before, line, after = (row[0] for row in self.rows[i - 1 : i + 2])
        return before + 1 < line == after - 1 and bool(self.numbers[i + 1])

    def _is_record(self, i: int) -> bool:
        """Whether a row is data for certain, unlike a line such as 'Year,2024' above the header."""
        found = len(self.numbers[i] & self.numeric)
        run = i >= 3 and all(numbers >= self.numeric for numbers in self.numbers[i - 3 : i + 1])
        return (found > 1 or run) and 2 * found > len(self.numeric)

    def is_heading(self, i: int) -> bool:
        """Whether a row says more about the columns, and is not a record whose measurements all failed."""
        if i >= len(self.rows) - 1:
            return False
        cells = dict(enumerate(cell.strip() for cell in self.rows[i][1]))
        words = [cells[j] for j in self.words[i] & self.numeric]
        labels = self.words[-1] - self.numeric
        dates = [cells.get(j, "") for j in labels if re.match(STAMP, self.rows[-1][1][j].strip())]
        if any(re.match(STAMP, cell) for cell in dates) or any(map(is_censored, cells.values())):
            return False
        if self._breaks_the_key(i):
            return True
        unlike = len(set(words)) > 1 and 2 * len(words) > len(self.numeric)
        if self.numbers[i]:  # as in the units m, 1, kg, s
            return unlike and len(set(words)) > 2 * len(self.numbers[i])
        unlabelled = bool(labels) and not any(cells.get(j) for j in labels)
        if not words:
            dashes = set(cells.values()) == {"", "-"}  # a dash stands for no unit
            rule = bool(labels) and all(re.fullmatch("-{2,}", cell) for cell in cells.values())
            return (unlabelled and dashes) or rule or self._is_unlike_levels(i)
        bracketed = all(word[0] in "([{" for word in words)
        if unlabelled or bracketed or unlike or dates:
            return True
        return self._is_lone_word(i, words, labels) or self._is_unlike_levels(i)

    def _breaks_the_key(self, i: int) -> bool:
        """Whether a row starts with a bare word, above a first column of dates or of row numbers."""
        if 0 not in self.words[i] or _has_digit(self.rows[i][1][0]):
            return False
        below = [cells[0].strip() for _, cells in self.rows[i + 1 :]]
        keys = list(dropwhile(lambda cell: not _has_digit(cell), below))
        if len(keys) < _LEVEL_ROWS or self.rows[i][1][0].strip() in below:
            return False
        keys = keys[:_LEVEL_ROWS]
        if all(key.isdecimal() for key in keys):
            return all(float(b) == float(a) + 1 for a, b in pairwise(keys))
        return all(re.match(STAMP, key) for key in keys)

    def _is_lone_word(self, i: int, words: list[str], labels: set[int]) -> bool:
        """Whether one word heads most columns of numbers, as mm may, with no label of a record beside it."""
        if len(words) < 2 or 2 * len(words) <= len(self.numeric):
            return False
        if any(words[0] in cells for _, cells in self.rows[i + 1 :]):  # a failure's word comes back
            return False
        own = self.rows[i][1]
        last = self.rows[-1][1]
        return all(j < len(own) and _has_digit(last[j]) and not _has_digit(own[j]) for j in labels)

    def _is_unlike_levels(self, i: int) -> bool:
        """Whether a row has a word of its own in most columns whose words repeat."""
        if len(self.rows) - i < _LEVEL_ROWS:
            return False
        repeating = own = 0
        for j in self.words[i] - self.numeric:
            below = [cells[j] for _, cells in self.rows[i + 1 :] if j < len(cells) and cells[j]]
            if 4 * len(set(below)) <= len(below) and below:
                repeating += 1
                own += self.rows[i][1][j] not in below
        return own >= 3 and 2 * own > repeating
