"""Write a table in batches, in the format that the file's extension names."""

import gzip
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io import limits
from nlfa.io.atomic import replacing
from nlfa.io.cells import NUMBER, as_text, is_numeric, matches
from nlfa.io.options import Dialect, TableError, shown
from nlfa.io.sheet_writing import check_sheet, write_workbook
from nlfa.io.written import Cells, Columns, Labels, Numbers, typed, uncoded

_FORMATS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".xlsx")
_PACKAGES = (".sav", ".zsav", ".dta")
_PACKAGE_CELL_BYTES = 64  # such a file is put together in memory, and read back
_STATA_COLUMNS = 32_767
_FORMULA = r"^\s*[-+=@]"
_HARMLESS = "|".join([*NUMBER.values(), "^[-+]+$"])


@dataclass
class Guard:
    """Puts an apostrophe before text that a spreadsheet would run as a formula when it opens a text file.

    When `rewriting` a text file, its own cells are only noted.
    """

    rewriting: bool = False
    first_escaped: str | None = None
    first_kept: str | None = None

    def __call__(
        self, text: pa.Array, among: np.ndarray | bool = True, new: np.ndarray | bool = False
    ) -> pa.Array:
        """Looks only `among` these cells. Those that are `new` did not stand there in the input."""
        risky = matches(text, _FORMULA) & among
        if risky.any():
            risky &= ~matches(pc.utf8_trim_whitespace(text), _HARMLESS)
        escaped = risky & new if self.rewriting else risky
        if (kept := risky & ~escaped).any():
            self.first_kept = self.first_kept or text[int(kept.argmax())].as_py()
        if not escaped.any():
            return text
        self.first_escaped = self.first_escaped or text[int(escaped.argmax())].as_py()
        return pc.if_else(escaped, pc.utf8_replace_slice(text, 0, 0, "'"), text)

    @property
    def warnings(self) -> list[str]:
        endings = (
            (self.first_escaped, ", so it was written with a leading apostrophe."),
            (self.first_kept, ". It was kept as in the input; an .xlsx output stores it as text."),
        )
        return [
            f"A spreadsheet would take text such as {shown(text)} for a formula{ending}"
            for text, ending in endings
            if text is not None
        ]


def output_format(path: str | os.PathLike[str], n_rows: int = 0, n_columns: int = 0) -> str:
    """The format that `path` names. Call it before long work, to refuse a hopeless output early."""
    name = Path(path).name.lower()
    found = next((ending for ending in _FORMATS + _PACKAGES if name.endswith(ending)), None)
    if found is None:
        endings = ", ".join(_FORMATS + _PACKAGES)
        raise TableError(f"{path}: the name of an output table must end in one of {endings}.")
    if found == ".xlsx":
        check_sheet(n_rows, n_columns)
    if found == ".dta" and n_columns > _STATA_COLUMNS:
        raise TableError(f"A Stata file holds at most {_STATA_COLUMNS:,} columns. Write .parquet instead.")
    if found in _PACKAGES and _PACKAGE_CELL_BYTES * n_rows * n_columns > limits.memory():
        raise TableError(f"A {found} file of this size would not fit in memory. Write .parquet instead.")
    return found


def write_table(
    path: str | os.PathLike[str],
    batches: Iterable[Mapping[str, Any]],
    as_read: Dialect | None = None,
    schema: pa.Schema | None = None,
    stored: Mapping[str, object] | None = None,
    title: str | None = None,
) -> list[str]:
    """Write batches of rows, each a mapping of the same names to columns, all or nothing.

    A column is an array, a list, or the result of `Batch.original` or `Batch.filled`. NaN and None
    are written as empty cells. Returns warnings.

    `as_read` is the dialect of a text file that is being written again. A text format then follows it,
    and puts no apostrophe before that file's own cells and names, since they had none there either.
    `schema` is that of a Parquet file that is being written again, whose index a Parquet output keeps.
    `stored` gives the dates and booleans of a workbook that is being written again, by their text.
    `title` is the label of an SPSS or Stata file.
    """
    ending = output_format(path)
    guard = Guard(rewriting=as_read is not None)
    with replacing(path) as temporary:
        names, columns = _peek(batches)
        if ending in _PACKAGES:
            from nlfa.io.package_writing import write_package

            return write_package(temporary, ending, names, columns, title)
        columns = ({name: uncoded(cells) for name, cells in batch.items()} for batch in columns)
        if ending == ".parquet":
            _write_parquet(temporary, names, columns, schema)
        elif ending == ".xlsx":
            write_workbook(temporary, names, columns, stored or {})
        else:
            _write_text(temporary, names, columns, ending, as_read or Dialect(), guard)
    return guard.warnings


def text_lines(batches: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """What `write_table` would write to a .csv file, line by line."""
    return _lines(*_peek(batches), Dialect(), Guard())


def _peek(batches: Iterable[Mapping[str, Any]]) -> tuple[list[str], Iterator[Columns]]:
    rest = ({str(name): _column(values) for name, values in batch.items()} for batch in batches)
    first = next(rest, None)
    if not first:
        raise TableError("There are no columns to write.")
    return list(first), chain([first], rest)


def _column(values: Any) -> Cells:
    if isinstance(values, Cells):
        return values
    array = pa.array(values, from_pandas=True)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return as_text(array) if pa.types.is_null(array.type) else array


def _write_text(
    path: Path, names: list[str], batches: Iterator[Columns], ending: str, style: Dialect, guard: Guard
) -> None:
    if ending.startswith(".tsv"):
        style = replace(style, separator="\t")
    elif ending.startswith(".csv") and style.separator.isspace():
        style = replace(style, separator=";" if style.decimal == "," else ",")
    with ExitStack() as stack:
        raw: Any = stack.enter_context(path.open("wb"))
        if ending.endswith(".gz"):  # with no name or time inside, equal tables give equal files
            raw = stack.enter_context(gzip.GzipFile("", "wb", 6, raw, mtime=0))
        file = stack.enter_context(io.TextIOWrapper(raw, style.encoding, newline=""))
        try:
            file.writelines(_lines(names, batches, style, guard))
        except UnicodeEncodeError as error:
            text = shown(error.object[error.start : error.end])
            raise TableError(f"{text} cannot be written in the encoding {style.encoding}.") from None


def _lines(names: list[str], batches: Iterator[Columns], style: Dialect, guard: Guard) -> Iterator[str]:
    known = set(style.names)
    headings = Labels(pa.array(names), np.array([name not in known for name in names]))
    header = style.separator.join(_fields(headings, style, guard).tolist())
    yield "\ufeff" * style.byte_order_mark + header + style.newline
    separator = pa.scalar(style.separator, pa.large_string())
    for batch in batches:
        lines = pc.binary_join_element_wise(*(_fields(batch[n], style, guard) for n in names), separator)
        yield from ((line or '""') + style.newline for line in lines.tolist())


def _fields(column: Cells, style: Dialect, guard: Guard) -> pa.Array:
    """A column as the fields of a text file."""
    column = uncoded(column)
    if isinstance(column, Numbers):
        text = guard(column.spelled(), among=np.isnan(column.values))
    elif is_numeric((cells := typed(column)).type):
        text = as_text(cells)
        text = pc.replace_substring(text, ".", style.decimal) if style.decimal != "." else text
    else:
        text = guard(as_text(cells), new=column.new if isinstance(column, Labels) else False)
    text = text.fill_null("")
    # Quoting every common separator keeps a cell whole in a spreadsheet that expects another one.
    special = rf'^ |["\r\n\t;\x{{{ord(style.separator):x}}}]' + ("|^$" if style.separator == " " else "")
    if (quoted := matches(text, special + r"|,\s*[-+=@]")).any():
        doubled = pc.replace_substring(text, '"', '""')
        text = pc.if_else(quoted, pc.replace_substring_regex(doubled, r"(?s)^(.*)$", r'"\1"'), text)
    return text


def _write_parquet(
    path: Path, names: list[str], batches: Iterator[Columns], origin: pa.Schema | None
) -> None:
    import pyarrow.parquet as pq

    from nlfa.io.parquet import with_notes

    tables = (pa.table([typed(batch[name]) for name in names], names=names) for batch in batches)
    first = next(tables)
    schema = first.schema if origin is None else with_notes(first.schema, origin)
    with path.open("wb") as file, pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))
