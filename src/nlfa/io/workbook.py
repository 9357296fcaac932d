"""Read one sheet of a workbook as rows of text."""

import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_rowcol_to_cell

from nlfa.io import limits
from nlfa.io.cells import is_number
from nlfa.io.grid import read_grid
from nlfa.io.header import SAMPLE_ROWS, Row, is_blank
from nlfa.io.options import ReadOptions, TableError, listed, quoted, shown
from nlfa.io.source import Source

Place = tuple[int, int]  # a cell's row and column, counted from 1

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, ParseError)
_MEMORY_PER_BYTE = 4  # of unpacked XML
_MEMORY_PER_CELL = 64  # the reader lays out the whole rectangle, empty cells included
_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})([0-9]{1,10})["'][^<>]*(?<!/)>""")
_SHARED = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>([0-9]{1,10})""")
_BUILT_IN = {"9": "0%", "10": "0.00%"}  # formats that a file need not spell out
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')  # the parts of a format that leave the number alone
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")


def read_workbook(path: Path, options: ReadOptions, expected: Sequence[str]) -> Source:
    try:
        _check_size(path)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheet, warnings = _choose_sheet(workbook, options.sheet)
        formats, uncalculated = _details(path, sheet.name)
        if uncalculated:
            _refuse_uncalculated(uncalculated, sheet, options, expected)
        source = read_grid(_rows(sheet, options.decimal or ".", formats), options, expected, None)
    except _DAMAGE as error:
        raise TableError(f"it is not a readable workbook ({error}).") from None
    except OverflowError:
        raise TableError("a cell is formatted as a time, but its number is too large for one.") from None
    source.warnings[:0] = warnings
    special = (value for row in sheet.iter_rows() for value in row if type(value) not in (str, float, int))
    source.stored = {_text(value, ".", None): value for value in special}
    return source


def _refuse_uncalculated(
    places: list[Place], sheet: CalamineSheet, options: ReadOptions, expected: Sequence[str]
) -> None:
    """Such a formula would pass for a hole or a zero. It is harmless only in a title or a total."""
    left_out = set()
    with suppress(TableError):  # the missing results may be why the sheet cannot be read
        records = read_grid(_rows(sheet, ".", {}), options, expected, None)
        left_out = {line for line, _ in _rows(sheet, ".", {})} - set(map(records.line, range(records.n_rows)))
    if cells := [xl_rowcol_to_cell(row - 1, column - 1) for row, column in places if row not in left_out]:
        raise TableError(
            f"the formulas in {listed(cells)} of sheet {shown(sheet.name)} were never calculated, so the "
            "file lacks their results. Open it in a spreadsheet, recalculate it and save it."
        )


def _check_size(path: Path) -> None:
    limits.check_memory(_MEMORY_PER_BYTE * path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return  # the old binary format is not compressed, and ends at 65,536 rows by 256 columns
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
        limits.check_expansion(path.stat().st_size, unpacked)
        limits.check_memory(_MEMORY_PER_BYTE * unpacked)
        parts = [name for name in archive.namelist() if name.lower().endswith(".xml")]
        shared = b"".join(archive.read(name) for name in parts if "sharedstrings" in name.lower())
        lengths = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:])))
        for name in parts:
            xml = archive.read(name)
            height, letters = 0, set()
            for cell in _CELL.finditer(xml):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            width = max((_column_number(column.decode()) for column in letters), default=0)
            text = sum(lengths.get(int(use[1]), 0) for use in _SHARED.finditer(xml))  # each use is a copy
            if _MEMORY_PER_CELL * height * width > limits.memory():
                raise TableError(
                    f"a sheet spans {height:,} rows by {width:,} columns, which would not fit in memory. "
                    "Delete any stray cells far from the table."
                )
            limits.check_memory(_MEMORY_PER_BYTE * text)


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None) -> tuple[CalamineSheet, list[str]]:
    """The sheet asked for, or else the first visible one that holds a table of numbers."""
    names = workbook.sheet_names
    if wanted is not None:
        known = {str(i): name for i, name in enumerate(names, 1)} | {name.lower(): name for name in names}
        if wanted.lower() not in known:
            raise TableError(f"there is no sheet {shown(wanted)}, only {quoted(names)}.")
        return workbook.get_sheet_by_name(known[wanted.lower()], load_merged_cells=False), []
    best, best_rank, filled = None, -1, []
    for meta in workbook.sheets_metadata:
        if meta.typ == SheetTypeEnum.WorkSheet and meta.visible == SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(meta.name, load_merged_cells=False)
            if sheet.start is not None:
                filled.append(meta.name)
                rows = islice(_rows(sheet, ".", {}), SAMPLE_ROWS)
                rank = min(2, max((sum(map(is_number, cells)) for _, cells in rows), default=0))
                if rank > best_rank:
                    best, best_rank = sheet, rank
    if best is None:
        raise TableError("no visible sheet holds anything. Give --sheet to read a hidden one.")
    others = quoted(name for name in filled if name != best.name)
    return best, [f"Sheet {shown(best.name)} was read, not {others}; --sheet chooses."] if others else []


def _rows(sheet: CalamineSheet, decimal: str, formats: Mapping[Place, str]) -> Iterator[Row]:
    if sheet.end is None:
        return
    for line, values in enumerate(sheet.iter_rows(), 1):
        first = sheet.end[1] + 2 - len(values)  # empty columns on the left are not given
        cells = [_text(value, decimal, formats.get((line, j))) for j, value in enumerate(values, first)]
        if not is_blank(cells):
            yield line, cells


def _text(value: object, decimal: str, number_format: str | None) -> str:
    """A cell as the sheet's CSV would have it, but with all its digits."""
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, float | int):
        return str(value)
    text = repr(value).removesuffix(".0")
    if number_format == "%":
        text = f"{Decimal(text).scaleb(2):f}%"
    elif number_format and text.isdigit():
        text = text.zfill(len(number_format))
    return text.replace(".", decimal)


def _column_number(letters: str) -> int:
    """1 for A, and 27 for AA."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _details(path: Path, sheet: str) -> tuple[dict[Place, str], list[Place]]:
    """How numbers are shown ("%", or the zeros that pad a code), and which formulas lack a result.

    python-calamine gives neither, so they are taken from the XML of an .xlsx workbook.
    """
    if not zipfile.is_zipfile(path):
        return {}, []
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():  # an old workbook may hold a zipped theme
            return {}, []
        book = fromstring(archive.read("xl/workbook.xml"))
        part = _sheet_part(archive, book, sheet)
        styles = _formats(archive)
        if not styles and not _FORMULA.search(archive.read(part)):
            return {}, []
        formats, uncalculated = {}, []
        results: dict[int, dict[Place, str]] = defaultdict(dict)  # of the formulas in each column
        for place, cell in _cells(archive, part):
            if style := styles.get(cell.get("s", "0")):
                formats[place] = style
            if cell.find("{*}f") is not None:
                result = cell.findtext("{*}v")
                if result is None or (not result and cell.get("t") != "str"):
                    uncalculated.append(place)
                else:
                    results[place[1]][place] = result
    # A program that cannot calculate may store 0 for each result, and ask the spreadsheet to start afresh.
    if any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in book.iterfind("{*}calcPr")):
        for column in results.values():
            if set(column.values()) == {"0"}:
                uncalculated += column
    return formats, uncalculated


def _sheet_part(archive: zipfile.ZipFile, book: Element, name: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in book.iterfind("{*}sheets/{*}sheet")}
    link = next(value for key, value in sheets[name].items() if key.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.get("Id"): relation.attrib["Target"] for relation in links}
    return posixpath.normpath(posixpath.join("/xl", targets[link])).lstrip("/")


def _formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """The styles that change what a number says, by their position."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = fromstring(archive.read("xl/styles.xml"))
    codes = dict(_BUILT_IN)
    for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[custom.attrib["numFmtId"]] = custom.get("formatCode", "")
    found = {}
    for position, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        code = _LITERAL.sub("", codes.get(style.get("numFmtId", ""), "")).partition(";")[0]
        if "%" in code:
            found[str(position)] = "%"
        elif re.fullmatch("00+", code):
            found[str(position)] = code
    return found


def _cells(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[Place, Element]]:
    """Each cell of a sheet. One without an address follows the one before it."""
    line = 0
    with archive.open(part) as file:
        for _, row in iterparse(file):
            if row.tag.rpartition("}")[2] == "row":
                line = int(row.get("r", line + 1))
                column = 0
                for cell in row.iterfind("{*}c"):
                    column = _column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
                    yield (line, column), cell
                row.clear()
