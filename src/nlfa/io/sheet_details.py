"""What an .xlsx sheet says beyond its values: how numbers are shown, and which formulas lack a result.

python-calamine gives neither, so they are taken from the workbook's XML.
"""

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring, iterparse

Place = tuple[int, int]  # a cell's row and column, counted from 1

_BUILT_IN = {"9": "0%", "10": "0.00%"}  # formats that a file need not spell out
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')  # the parts of a format that leave the number alone
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")


@dataclass
class SheetDetails:
    formats: dict[Place, str] = field(default_factory=dict)  # "%", or the zeros that pad a code
    uncalculated: list[Place] = field(default_factory=list)


def column_number(letters: str) -> int:
    """1 for A, and 27 for AA."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def sheet_details(path: Path, sheet: str) -> SheetDetails:
    details = SheetDetails()
    if not zipfile.is_zipfile(path):
        return details
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():  # an old workbook may hold a zipped theme
            return details
        book = fromstring(archive.read("xl/workbook.xml"))
        part = _sheet_part(archive, book, sheet)
        formats = _formats(archive)
        if not formats and not _FORMULA.search(archive.read(part)):
            return details
        results: dict[int, dict[Place, str]] = defaultdict(dict)  # of the formulas in each column
        for place, cell in _cells(archive, part):
            if style := formats.get(cell.get("s", "0")):
                details.formats[place] = style
            if cell.find("{*}f") is not None:
                result = cell.findtext("{*}v")
                if result is None or (not result and cell.get("t") != "str"):
                    details.uncalculated.append(place)
                else:
                    results[place[1]][place] = result
    # A program that cannot calculate may store 0 for each result, and ask the spreadsheet to start afresh.
    if any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in book.iterfind("{*}calcPr")):
        for column in results.values():
            if set(column.values()) == {"0"}:
                details.uncalculated += column
    return details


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
                    column = column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
                    yield (line, column), cell
                row.clear()
