"""Turn the rows of a text file or a sheet into named columns, never shifting a cell."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io import limits
from nlfa.io.cells import CellReader, is_number
from nlfa.io.footer import footer_rows, subtotal_rows
from nlfa.io.header import SAMPLE_ROWS, Layout, Row, is_blank, usual_width
from nlfa.io.names import unique_names
from nlfa.io.options import Dialect, ReadOptions, TableError, listed
from nlfa.io.source import Source, batches_of

_KEY = re.compile(r"(?i)(\b|_)(id|name|date|time|index|row|key|sample|subject)$")
_FEWEST_LABELS = 5  # fewer cells may well be distinct by chance
_CHUNK_CELLS = 2**18  # cells held as Python strings at a time
_CHUNK_ROWS = 64  # but enough rows to pay for a call for each column of a wide table


def read_grid(
    rows: Iterator[Row], options: ReadOptions, expected: Sequence[str], dialect: Dialect | None
) -> Source:
    warnings: list[str] = []
    header_line, header, width, body = _split_header(rows, options, expected, warnings)
    table, lines, empty = _collect(body, width)
    if empty.all():
        raise TableError(f"there are no rows below the header on line {header_line}.")

    names = [name.strip() for name in header] + [""] * (width - len(header))
    for j in range(len(header), width):
        if len(extra := _filled(table.column(j))):
            raise _ragged(lines[extra[0]], width, len(header))
    used = [j for j in range(width) if names[j] or len(_filled(table.column(j)))]
    table = table.select(used)
    headings = {"column_1": ""} if header_line and not names[used[0]] else {}  # an index has no name
    names = unique_names([names[j] for j in used])

    filled = np.flatnonzero(~empty)
    if footer := footer_rows(table, filled):
        places = listed(lines[filled[-footer:]])
        warnings.append(f"Lines with a total, another summary or a note ({places}) were left out.")
        empty = empty[: filled[-footer]]
        filled = filled[:-footer]
    end = filled[-1] + 1
    table = table.slice(0, end)
    if len(subtotals := subtotal_rows(table)):
        places = listed(lines[subtotals])
        warnings.append(f"Lines labelled as totals ({places}) were kept. Delete them if they are no records.")
    source = Source(names, int(end), batches_of(table), lines[:end], dialect, warnings, headings)
    if not empty.any():
        return source
    notes = [*warnings]
    if len(filled) < end:
        gaps = listed(lines[:end][empty[:end]])
        notes.append(f"Lines with only separators ({gaps}) were kept as rows with every value missing.")
    if end < len(empty):
        notes.append(f"The lines after line {lines[end - 1]} hold only separators and were left out.")
    return replace(
        source,
        n_rows=len(filled),
        batches=batches_of(table.filter(~empty[:end]) if len(filled) < end else table),
        lines=lines[filled],
        with_empty_rows=replace(source, warnings=notes) if dialect else None,
    )


def _split_header(
    rows: Iterator[Row], options: ReadOptions, expected: Sequence[str], warnings: list[str]
) -> tuple[int, list[str], int, Iterator[Row]]:
    """The header's line and cells, the number of cells that a row must have, and the rows below."""
    start = options.header_line
    head: list[Row] = []
    sample: list[Row] = []
    for row in rows:
        blank = is_blank(row[1])
        if row[0] >= (start or 0) and (not blank or ((sample or start == 0) and row[1])):
            head.append(row)
            sample += [] if blank else [row]
        if len(sample) == SAMPLE_ROWS:
            break
    if start and (not sample or sample[0][0] != start):
        raise TableError(f"--header-line is {start}, but no row of names starts on that line.")
    if not sample:
        raise TableError("it is empty.")
    limits.check_columns(max(len(cells) for _, cells in sample))
    if start == 0:
        width = usual_width(cells for _, cells in sample)
        return 0, [""] * width, width, chain(head, rows)

    _name_row_labels(sample, warnings)
    markers = [*options.missing, *(marker.rpartition("=")[2] for marker in options.missing)]
    layout = Layout(sample, CellReader(markers).holes)
    index = 0 if start else layout.header(expected)
    line, header = sample[index]
    if index or (not start and not expected and 2 * sum(map(is_number, header)) > len(header)):
        above = ", and the lines above it were left out" if index else ""
        warnings.append(f"Line {line} was taken as the header{above}; --header-line names another.")
    while layout.is_heading(index + 1):
        index += 1
        warnings.append(f"Line {sample[index][0]} was taken for units or a second header and left out.")
    # The header and the rows may differ by separators at the end, provided that all rows agree.
    width = usual_width(cells for _, cells in sample[index + 1 :])
    padded = any(is_blank(cells[len(header) :]) for _, cells in sample if len(cells) == width)
    if not (padded and is_blank(header[width:])):
        width = len(header)
    body = chain((row for row in head if row[0] > sample[index][0]), rows)
    headings = [sample[i][1] for i in range(index + 1) if len(layout.words[i]) > 1]
    return line, header[:width], width, _without_repeats(body, headings, warnings)


def _name_row_labels(sample: list[Row], warnings: list[str]) -> None:
    """R's write.table gives the rows' labels no name, so that its header is one cell short. This adds one."""
    width = usual_width(cells for _, cells in sample[1:])
    first = next((i for i, (_, cells) in enumerate(sample) if len(cells) == width), 0)
    if not first or len(sample) - first < _FEWEST_LABELS:
        return
    (line, header), body = sample[first - 1], [cells for _, cells in sample[first:]]
    if (
        len(header) != width - 1
        or {len(cells) for cells in body} != {width}
        or is_blank([c[-1] for c in body])
    ):
        return
    labels, below = ([cells[j] for cells in body] for j in (0, 1))
    measured = all(map(is_number, labels)) and not (
        all(map(str.isdecimal, labels)) and min(map(int, labels)) < 100
    )
    # A first name such as "id" belongs to the labels, unless the next column could be one too.
    theirs = _KEY.search(header[0]) and (len(set(below)) < len(below) or re.search(r"^\d*\.\d+$", below[0]))
    if len(set(labels)) == len(labels) and not measured and not theirs and not all(map(is_number, header)):
        header.insert(0, "")
        warnings.append(f"Line {line} is one name short, so the first column was taken for the rows' labels.")


def _without_repeats(rows: Iterator[Row], headings: list[list[str]], warnings: list[str]) -> Iterator[Row]:
    """Files that were joined end to end have their headers among the records."""
    starts = {cells[0] for cells in headings}
    repeats = []
    for line, cells in rows:
        if cells[0] in starts and cells in headings:
            repeats.append(line)
        else:
            yield line, cells
    if repeats:
        warnings.append(f"Lines that repeat the header ({listed(repeats)}) were left out.")


def _collect(rows: Iterator[Row], width: int) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """The rows as columns of text, their lines, and which rows have nothing in any cell."""
    batches, lines, empty = [], array("q"), bytearray()
    pending: list[str] = []  # one flat list, since a list for each row keeps the garbage collector busy

    def flush() -> None:
        flat = pa.array(pending, pa.large_string())
        columns = [flat.take(np.arange(j, len(flat), width)) for j in range(width)]
        batches.append(pa.record_batch(columns, names=[str(j) for j in range(width)]))
        pending.clear()

    for line, cells in rows:
        blank = not cells[0].strip() and is_blank(cells)
        if len(cells) == width:
            pending += cells
            lines.append(line)
            empty.append(blank)
            if len(pending) >= max(_CHUNK_CELLS, _CHUNK_ROWS * width):
                flush()
        elif not blank:
            raise _ragged(line, len(cells), width)
    flush()
    return pa.Table.from_batches(batches), np.array(lines), np.array(empty, dtype=bool)


def _filled(column: pa.ChunkedArray) -> np.ndarray:
    return np.flatnonzero(pc.utf8_length(pc.utf8_trim_whitespace(column)).to_numpy())


def _ragged(line: int, found: int, width: int) -> TableError:
    return TableError(
        f"line {line} has {found} field{'s' * (found != 1)} where {width} {'are' if width > 1 else 'is'} "
        "expected. Mend that line, or give --separator or --header-line if the layout was misjudged."
    )
