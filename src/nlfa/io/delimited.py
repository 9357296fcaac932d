"""Split CSV and its relatives into rows of cells, strictly."""

import csv
import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from nlfa.io import limits
from nlfa.io.cells import is_number
from nlfa.io.grid import read_grid
from nlfa.io.header import SAMPLE_ROWS, Row, is_blank, usual_width
from nlfa.io.options import Dialect, ReadOptions, TableError
from nlfa.io.source import Source

_SEPARATORS = ",;\t|"
_MEMORY_PER_BYTE = 6  # a cell such as '1,' is two bytes in the file, and nine as text plus its number
_BLOCK = 2**22  # bytes unpacked at a time


def read_delimited(path: Path, options: ReadOptions, expected: Sequence[str]) -> Source:
    encoding = options.encoding or "utf-8"
    packed = path.suffix.lower() == ".gz"
    try:
        "".encode(encoding)
    except LookupError:
        raise TableError(f"--encoding {encoding!r} is not a known text encoding.") from None
    try:
        _check_size(path, packed)
        with (gzip.open if packed else open)(path, "rt", encoding=encoding, newline="") as file:
            return _read(file, encoding, options, expected)  # type: ignore[arg-type]
    except UnicodeError:
        raise TableError(
            f"it is not {encoding} text. Give --encoding (such as cp1252 or utf-16), or save it as UTF-8."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"it is not a complete gzip file ({error}).") from None


def _check_size(path: Path, packed: bool) -> None:
    size = path.stat().st_size
    limits.check_memory(_MEMORY_PER_BYTE * size)
    if packed:  # the length that gzip records is modulo 4 GiB and covers only its last member
        with gzip.open(path) as file:
            while file.read(_BLOCK):
                limits.check_expansion(size, file.tell())
                limits.check_memory(_MEMORY_PER_BYTE * file.tell())


def _read(file: TextIO, encoding: str, options: ReadOptions, expected: Sequence[str]) -> Source:
    lines = _lines(file)
    first = next(lines, "")
    marked = first.startswith("\ufeff")
    head = [first.removeprefix("\ufeff"), *islice(lines, SAMPLE_ROWS + (options.header_line or 0))]
    if "\0" in first:
        raise TableError("it holds zero bytes, as UTF-16 and binary files do. Give --encoding if it is text.")
    separator = options.separator
    if head[0].lower().startswith("sep=") and len(declared := head[0][4:].rstrip("\r\n")) > 0:
        separator, head[0] = separator or declared[0], "\n"  # Excel's way to state the separator
    separator = separator or _find_separator(head[max(0, (options.header_line or 0) - 1) :])
    dialect = Dialect(separator, ".", "\r\n" if first.endswith("\r\n") else "\n", encoding, marked)
    return read_grid(_rows(chain(head, lines), separator), options, expected, dialect)


def _lines(file: TextIO) -> Iterator[str]:
    for line in iter(partial(file.readline, limits.MAX_LINE), ""):
        if len(line) == limits.MAX_LINE:
            raise TableError(f"a line is longer than the limit of {limits.MAX_LINE:,} characters.")
        yield line


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = map(str.strip, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"line {line} cannot be split into cells ({error}). Look for a stray quotation mark there."
        ) from None


def _find_separator(lines: list[str]) -> str:
    """The separator that gives rows of one width and cells that are numbers."""
    first, *rest = [line for line in lines if line.strip()] or [""]
    if "," not in first and all(map(is_number, rest)) and any("," in line for line in rest):
        raise TableError(
            "its commas could part two columns or stand inside the numbers of one. "
            "Give --separator , for two columns or --separator ';' for one."
        )
    scores = {separator: _score(lines, separator) for separator in _SEPARATORS}
    best = max(scores.values())
    if not best:  # a single column, unless spaces part it into mostly numbers
        return " " if _score(lines, " ") > 1.25 else ","
    winners = [separator for separator in scores if scores[separator] == best]
    if len(winners) > 1:
        raise TableError(f"the separator could be {winners[0]!r} or {winners[1]!r}. Give --separator.")
    return winners[0]


def _score(lines: list[str], separator: str) -> float:
    """The share of rows of the usual width, plus the share of numbers in the last of them.

    Decimal commas also make rows of one width, but they leave out the header.
    """
    rows = []
    with suppress(TableError):  # a wrong separator trips on quotes, and the sample may end inside some
        for _, cells in _rows(lines, separator):
            rows += [] if is_blank(cells) else [cells]
    width = usual_width(rows)
    if width < 2:
        return 0.0
    limits.check_columns(width)
    even = [row for row in rows if len(row) == width]
    cells = list(chain.from_iterable(even[-20:]))
    without_exception = 0.5 * (len(even) == len(rows) and width > 2 and separator != " ")
    return len(even) / len(rows) + sum(map(is_number, cells)) / len(cells) + without_exception
