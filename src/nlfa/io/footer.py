"""Find the totals and notes that stand below the records of a text file or a sheet."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io.cells import CellReader, matches

_SUMMARY = re.compile(r"grand total|totals?|sum|count|means?|averages?|avg|median|minimum|maximum")
# These could be a person or a state, so they count only below one of the above.
_FURTHER_SUMMARY = re.compile(r"min|max|n|s\.?d|se|sem|st(an)?d(ard)?\.? ?(dev(iation)?)?|variance|\d+%")
_SUBTOTAL = r"(?i)^\s*(sub-? ?|grand )?totals?\s*:?\s*$"
_NOTE = re.compile(r"\s*((sources?|notes?)\s*:|[*©]|# )", re.IGNORECASE)
_NOTE_WORDS = 2  # a note has at least so many more words than any label above it
_MOST_NOTES = 50
_FEWEST_SUMMED = 10  # in fewer rows, one may be the sum of the others by chance
_SUM_ROUNDING = 1e-3  # the cells may be rounded more than what was added up


def footer_rows(table: pa.Table, filled: np.ndarray) -> int:
    """How many of the last `filled` rows are no records. At least two rows are left above them."""
    notes = _notes(table, filled)
    above = filled[: len(filled) - notes]
    return notes + (_summaries(table, above) or int(_ends_in_a_sum(table, above)))


def subtotal_rows(table: pa.Table) -> np.ndarray:
    """The rows whose first cell calls them a total."""
    return np.flatnonzero(matches(table.column(0), _SUBTOTAL))


def _notes(table: pa.Table, filled: np.ndarray) -> int:
    """Counts the last rows that hold nothing but a sentence in their first cell."""
    first, *others = table.columns
    lone = []
    for row in filled[:1:-1][:_MOST_NOTES]:
        if not others or any(column[row].as_py().strip() for column in others):
            break
        lone.append(row)
    if not lone:
        return 0
    labels = first[: lone[-1]]
    most_words = pc.max(pc.count_substring_regex(labels, r"\S+")).as_py()
    count = 0
    for back, row in enumerate(lone, 1):
        text = first[row].as_py()
        if _NOTE.match(text) or len(text.split()) >= most_words + _NOTE_WORDS:
            count = back
    return count


def _summaries(table: pa.Table, filled: np.ndarray) -> int:
    """Counts the last rows that start with a label such as Total or Mean that no row above them has."""
    count = 0
    for back, row in enumerate(filled[:1:-1], 1):
        column = next(column for column in table.columns if column[row].as_py().strip())
        label = column[row].as_py().lower()
        word = label.partition("(")[0].strip().rstrip(":. ")
        if not _SUMMARY.fullmatch(word) and not _FURTHER_SUMMARY.fullmatch(word):
            break
        if pc.any(pc.equal(pc.utf8_lower(column[:row]), label)).as_py():
            break
        if _SUMMARY.fullmatch(word):
            count = back
    return count


def _ends_in_a_sum(table: pa.Table, filled: np.ndarray) -> bool:
    """Whether two or more numbers of the last row add up their columns, whatever the row is called."""
    if len(filled) <= _FEWEST_SUMMED:
        return False
    reader = CellReader()
    sums = others = 0
    for column in table.columns:
        mark = "," if "," in (cell := column[filled[-1]].as_py()) and "." not in cell else "."
        total = reader.read(pa.array([cell]), mark).values[0]
        if not np.isfinite(total) or total == 0:
            continue
        parts = reader.read(column[: filled[-1]].combine_chunks(), mark).values
        parts = parts[np.isfinite(parts) & (parts != 0)]
        with np.errstate(over="ignore", invalid="ignore"):
            close = abs(parts.sum() - total) <= _SUM_ROUNDING * abs(total)
        sums += bool(close and len(parts) >= _FEWEST_SUMMED)
        others += not close
        if others > sums + 1:
            return False
    return sums >= 2 and sums > others
