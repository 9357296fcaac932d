"""Read the variables of an SPSS, Stata or SAS file with pyreadstat."""

import codecs
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from nlfa.io import limits
from nlfa.io.options import TableError, quoted, shown
from nlfa.io.package_bytes import mapped, weight_position
from nlfa.io.package_dates import counted_unit
from nlfa.io.variables import Variable

_READERS: dict[str, tuple[str, Callable[..., Any]]] = {
    ".sav": ("SPSS", partial(pyreadstat.read_sav, user_missing=True)),
    ".zsav": ("SPSS", partial(pyreadstat.read_sav, user_missing=True)),
    ".por": ("SPSS", pyreadstat.read_por),
    ".dta": ("Stata", partial(pyreadstat.read_dta, user_missing=True)),
    ".sas7bdat": ("SAS", partial(pyreadstat.read_sas7bdat, user_missing=True)),
    ".xpt": ("SAS", pyreadstat.read_xport),
}
LIBRARY_ERRORS = pyreadstat.ReadstatError, pyreadstat.PyreadstatError
_ICONV_NAMES = {  # where they are not Python's
    "MAC-ROMAN": "MACINTOSH", "MAC-LATIN2": "MAC-CENTRALEUROPE", "MAC-ICELAND": "MAC-IS",
    "UTF-8-SIG": "UTF-8", "SHIFT-JIS": "SHIFT_JIS", "KZ1048": "RK1048", "PTCP154": "PT154",
}  # fmt: skip
_NUMBER_BYTES, _TEXT_BYTES = 40, 120  # of memory for a cell, in all its copies
_ROWS_RESERVED = 100_000  # by pyreadstat, where a file does not say how many it has
_RECORD = 80  # bytes; a transport file is made of such records
_SAS_FORMATS = re.compile(  # those that need no catalogue
    r"|F|D|E|Z|BEST[DX]?|COMMAX?|DOLLARX?|EUROX?|NUMX|PERCENTN?|NEGPAREN|PVALUE|FRACT|HEX|BINARY|SSN|NL\w+"
)


def read_variables(path: Path, encoding: str | None) -> tuple[list[Variable], str | None, list[str]]:
    """The file's variables, its own label, and warnings."""
    ending = path.suffix.lower()
    package, read = _READERS[ending]
    with path.open("rb") as file:  # a missing file gets the system's own message
        if not file.read(1):
            raise TableError("it is empty.")
    given = {"encoding": _iconv_name(encoding)} if encoding and ending != ".por" else {}
    with _refusing(f"it is not a readable {package} file"):
        header = read(path, metadataonly=True, **given)[1]
        _check_size(header, path.stat().st_size)
        frame, facts = read(path, disable_datetime_conversion=True, **given)
    if frame.empty:
        raise TableError("it is empty.")
    _check_whole(path, facts)
    labels, found = (facts.variable_value_labels, []) if package != "SAS" else _catalogued(path, facts, given)
    names = list(frame)
    variables = [_variable(name, package, frame.pop(name), facts, labels.get(name, {})) for name in names]
    if ending in (".sav", ".zsav") and (j := weight_position(path)) is not None:
        variables[j] = replace(variables[j], weight=True)
    if ending in (".por", ".xpt") and any(not v.is_text and np.isnan(v.values).any() for v in variables):
        found.append(
            f"Any codes that the file declares missing became holes. In a {ending} file, they cannot be told "
            "from its empty cells."
        )
    if leaping := [v.name for v in variables if re.match("%-?tC", v.display or "")]:
        found.append(
            f"The times in {quoted(leaping)} count leap seconds, and were read up to 27 seconds late."
        )
    return variables, facts.file_label, found


@contextmanager
def _refusing(problem: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "column .* is duplicated")
            yield
    except UserWarning as warning:
        raise TableError(f"{str(warning).partition(', renamed')[0]}.") from None
    except TableError:
        raise
    except (*LIBRARY_ERRORS, ValueError, LookupError, OverflowError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise TableError(
                "its text is not in the expected encoding. Name the right one, as in --encoding cp1252."
            ) from None
        raise TableError(f"{problem} ({error}). It may be damaged, encrypted or of another format.") from None


def _iconv_name(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name.replace("_", "-").replace("iso8859", "iso-8859").upper()
        return _ICONV_NAMES.get(name, name)
    except LookupError:
        raise TableError(f"there is no encoding named {shown(encoding)}.") from None


def _check_size(header: Any, size: int) -> None:
    """From the header alone, since pyreadstat reserves memory for as many rows as that claims."""
    limits.check_columns(header.number_columns)
    n_text = list(header.readstat_variable_types.values()).count("string")
    rows = header.number_rows
    if rows is None:
        rows = size // max(sum(header.variable_storage_width.values()), 1)
        limits.check_memory(8 * _ROWS_RESERVED * header.number_columns)
    limits.check_expansion(size, rows * header.number_columns)
    row_bytes = n_text * _TEXT_BYTES + (header.number_columns - n_text) * _NUMBER_BYTES
    limits.check_memory(size + rows * row_bytes)


def _check_whole(path: Path, facts: Any) -> None:
    """pyreadstat overlooks some cuts, and reads a transport file's second table as more rows."""
    with mapped(path) as data:
        cut = data[:11] == b"<stata_dta>" and b"</stata_dta>" not in data[-_RECORD:]
        if path.suffix.lower() == ".xpt":
            start = data.find(b"HEADER RECORD*******OBS") + _RECORD
            if data.find(b"HEADER RECORD*******MEMB", start) >= 0:
                raise TableError("it holds several tables. Export each to a file of its own.")
            end = start + facts.number_rows * sum(facts.variable_storage_width.values())
            cut = bool(len(data) % _RECORD or data[end:].strip(b" \0"))
    if cut:
        raise TableError("its end is missing. Copy or export it again.")


def _catalogued(path: Path, facts: Any, given: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """SAS keeps value labels apart: in a catalogue of the same name, or else in formats.sas7bcat."""
    beside = {other.name.lower(): other for other in path.parent.iterdir()}
    names = [f"{stem}.sas7bcat" for stem in (path.stem.lower(), "formats")]
    formats: dict[str, Any] = {}
    for catalogue in [beside[name] for name in reversed(names) if name in beside]:
        with _refusing(f"its catalogue {shown(catalogue.name)} is not readable"):
            found = pyreadstat.read_sas7bcat(catalogue, encoding=given.get("encoding"))[1].value_labels
        formats |= {name.upper().rstrip("."): labels for name, labels in found.items()}
    wanted = {
        name: re.sub(r"[\d.]*$", "", display.upper())
        for name, display in facts.original_variable_types.items()
        if display and not counted_unit("SAS", display)
    }
    lacking = [
        name
        for name, form in wanted.items()
        if form not in formats and not form.startswith("$") and not _SAS_FORMATS.fullmatch(form)
    ]
    warning = (
        f"The value labels of {quoted(lacking)} were not found, so their codes were read as numbers. "
        f"Put the catalogue beside the file, as {shown(names[0])} or 'formats.sas7bcat'."
    )
    return {name: formats.get(form, {}) for name, form in wanted.items()}, [warning] * bool(lacking)


def _variable(name: str, package: str, cells: pd.Series, facts: Any, labels: dict[Any, str]) -> Variable:
    kind, tags = facts.readstat_variable_types[name], None
    if kind == "string":
        values = cells.fillna("").to_numpy(object)
        labels = {code: label for code, label in labels.items() if isinstance(code, str)}
    else:
        if letters := facts.missing_user_values.get(name):
            tagged = cells.isin(letters)
            tags, cells = cells.where(tagged, "").to_numpy("U1"), cells.mask(tagged)
        values = cells.to_numpy(float, na_value=np.nan)
        labels = {code: label for code, label in labels.items() if code == code}  # SAS can label a plain hole
    return Variable(
        name,
        package,
        values,
        tags,
        label=facts.column_names_to_labels.get(name),
        value_labels=labels,
        missing=[_ends(**ends) for ends in facts.missing_ranges.get(name, ())],
        display=facts.original_variable_types.get(name),
        measure=facts.variable_measure.get(name, "unknown"),
        width=facts.variable_display_width.get(name),
        single=kind == "float",
    )


def _ends(lo: Any, hi: Any) -> tuple[Any, Any]:
    """SPSS's LO and HI may come as NaN."""
    return (-np.inf if lo != lo else lo), (np.inf if hi != hi else hi)
