"""Write a table as an SPSS or Stata file, with the labels of the columns that came from such a file."""

import re
import shutil
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat

from nlfa.io.cells import LONG_WHOLE, as_floats, as_text, is_numeric, matches
from nlfa.io.options import TableError, listed, shown
from nlfa.io.package_bytes import rename_in_dta, set_weight
from nlfa.io.package_dates import as_numbers, counted_unit
from nlfa.io.packages import LIBRARY_ERRORS, read_variables
from nlfa.io.variables import Variable
from nlfa.io.written import Cells, Coded, Columns, typed

_RESERVED = {
    "SPSS": re.compile(r"(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with"),
    "Stata": re.compile(
        r"_(all|b|coef|cons|n|N|pi|pred|rc|skip)|byte|double|float|if|in|int|long|str(\d+|L)|using|with"
    ),
}
_NAME_LENGTH = {"SPSS": 64, "Stata": 32}  # in bytes, or in characters
_LABEL_LENGTH = {"SPSS": 255, "Stata": 80}  # of a variable's label, in bytes or in characters
_VALUE_LABEL_BYTES = {"SPSS": 120, "Stata": 32_000}
_LARGEST_LONG = 2_147_483_620  # in Stata; the numbers above are its missing values
_STATA_VERSION = 14  # the first with Unicode

# What a file could not take over, and the columns that it concerns
Losses = dict[str, list[str]]


def write_package(
    path: Path, ending: str, names: list[str], batches: Iterable[Columns], title: str | None
) -> list[str]:
    """Returns warnings. The file is read back, and refused if a value or its label has changed."""
    package, parts = "Stata" if ending == ".dta" else "SPSS", list(batches)
    losses: Losses = defaultdict(list)
    legal = _legal_names(names, package)
    variables = []
    for name in names:
        variable = _variable(name, package, [part.pop(name) for part in parts], losses)
        if legal[name] != name:
            change = f"{shown(name)} to {legal[name]}"
            losses[f"names that {package} does not allow were changed"].append(change)
            variable = replace(variable, label=variable.label or name)
        variables.append(replace(_with_legal_labels(variable, losses), name=legal[name]))
    try:
        if package == "SPSS":
            _write_sav(path, variables, _cut(title or "", 64), compress=ending == ".zsav")
        else:
            _write_dta(path, variables, (title or "")[:80])
        _verify(path, variables)
    except (*LIBRARY_ERRORS, TableError) as error:
        full = not shutil.disk_usage(path.parent).free
        advice = "The disk is full." if full else "Write a .csv or .parquet file instead."
        raise TableError(f"the {package} file could not be written ({error}). {advice}") from None
    return [f"In the {package} file, {loss}: {listed(columns)}." for loss, columns in losses.items()]


def _variable(name: str, package: str, parts: list[Cells], losses: Losses) -> Variable:
    """A whole column, in this package's terms."""
    coded = [part for part in parts if isinstance(part, Coded)]
    if not coded:
        return _plain(name, package, parts)
    origin = coded[0].variable
    tags = None if origin.tags is None else np.concatenate([part.tags for part in coded])
    values = np.concatenate([part.values for part in coded])
    variable = replace(origin, name=name, package=package, values=values, tags=tags)
    variable = replace(variable, weight=origin.weight and name == origin.name)
    if origin.weight and package != "SPSS":
        losses["the weight is an ordinary variable"].append(shown(name))
    if name != origin.name and origin.label:
        variable = replace(variable, label=f"{origin.label} ({name})")
    new = np.concatenate([part.new for part in coded])
    if origin.declared(values[new]).any():  # such a fill would be a hole again
        losses["codes are no longer declared missing, since fills have those values"].append(shown(name))
        left = origin.declared(values) & ~new
        variable = replace(variable, values=np.where(left, _hole(origin), values), missing=())
    if origin.package == package:
        return variable
    declared = variable.declared(variable.values)
    if declared.any() or (tags is not None and (tags != "").any()):
        losses[f"{origin.package}'s codes for missing values became plain holes"].append(shown(name))
    if counted_unit(origin.package, origin.display) and pa.types.is_temporal(typed(parts[0]).type):
        return replace(_plain(name, package, parts), label=variable.label)
    labels = {c: text for c, text in origin.value_labels.items() if isinstance(c, str) == origin.is_text}
    values = np.where(declared, _hole(origin), variable.values)
    return replace(
        variable, values=values, tags=None, missing=(), value_labels=labels, display=None, width=None
    )


def _hole(variable: Variable) -> Any:
    return "" if variable.is_text else np.nan


def _plain(name: str, package: str, parts: list[Cells]) -> Variable:
    """Numbers or dates, or else text. A number that no float can stand for is text."""
    arrays = [typed(part) for part in parts]
    arrays = [cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells for cells in arrays]
    kind = next((cells.type for cells in arrays if cells.null_count < len(cells)), arrays[0].type)
    cells = pa.concat_arrays([cells.cast(kind) for cells in arrays])
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        values, display = as_numbers(package, cells)
        return Variable(name, package, values, display=display)
    if is_numeric(kind) or pa.types.is_boolean(kind):
        long = not pa.types.is_floating(kind) and matches(as_text(cells), LONG_WHOLE).any()
        values = as_floats(cells)
        if not long and not np.isinf(values).any():
            return Variable(name, package, values)
    return Variable(name, package, as_text(cells).fill_null("").to_numpy(zero_copy_only=False))


def _legal_names(names: list[str], package: str) -> dict[str, str]:
    """A name that is legal already stays as it is."""
    fold = str.casefold if package == "SPSS" else str
    found, taken = {name: _legal(name, package) for name in names}, set()
    for name in sorted(names, key=lambda name: found[name] != name):
        stem, count = found[name], 1
        while fold(found[name]) in taken:
            count += 1
            found[name] = f"{_within(stem, _NAME_LENGTH[package] - 7, package)}_{count}"
        taken.add(fold(found[name]))
    return found


def _legal(name: str, package: str) -> str:
    """A letter may have marks, as the vowels of Thai and Hindi are."""
    marks = "".join(c for c in name if unicodedata.category(c) in ("Mn", "Mc"))
    name = re.sub(rf"[^\w{marks}.@#$]+|\.$" if package == "SPSS" else rf"[^\w{marks}]+", "_", name)
    starts_well = name[:1].isalpha() or (package == "Stata" and name[:1] == "_")
    reserved = _RESERVED[package].fullmatch(name)
    return _within(name if starts_well and not reserved else f"v{name}", _NAME_LENGTH[package], package)


def _within(text: str, length: int, package: str) -> str:
    return _cut(text, length) if package == "SPSS" else text[:length]


def _cut(text: str, n_bytes: int) -> str:
    return text.encode()[:n_bytes].decode(errors="ignore")


def _with_legal_labels(variable: Variable, losses: Losses) -> Variable:
    package, labels = variable.package, variable.value_labels
    if package == "Stata":
        labels = {c: text for c, text in labels.items() if not variable.is_text and _stata_can_label(c)}
        if len(labels) < len(variable.value_labels):
            losses["labels of text or of fractions were left out"].append(shown(variable.name))
    short = {code: _cut(text, _VALUE_LABEL_BYTES[package]) for code, text in labels.items()}
    label = _within(variable.label or "", _LABEL_LENGTH[package], package)
    if short != labels or label != (variable.label or ""):
        losses["long labels were cut short"].append(shown(variable.name))
    return replace(variable, label=label or None, value_labels=short)


def _stata_can_label(code: Any) -> bool:
    return isinstance(code, str) or (abs(code) <= _LARGEST_LONG and code == int(code))


def _is_whole(variable: Variable) -> bool:
    seen = variable.values[~np.isnan(variable.values)]
    return bool(((seen == np.floor(seen)) & (np.abs(seen) <= _LARGEST_LONG)).all())


def _write_sav(path: Path, variables: list[Variable], title: str, compress: bool) -> None:
    whole = {v.name: "F8.0" for v in variables if not v.is_text and _is_whole(v)}
    measures = {v.name: v.measure for v in variables if v.measure in ("nominal", "ordinal", "scale")}
    pyreadstat.write_sav(
        pd.DataFrame({v.name: v.values for v in variables}),
        path,
        file_label=title,
        column_labels=[v.label for v in variables],
        compress=compress,
        row_compress=not compress,
        variable_value_labels={v.name: dict(v.value_labels) for v in variables},
        missing_ranges={v.name: [{"lo": low, "hi": high} for low, high in v.missing] for v in variables},
        variable_display_width={v.name: v.width for v in variables if v.width},
        variable_measure=measures,
        variable_format=whole | {v.name: v.display for v in variables if v.display and not v.is_text},
    )
    for position in [j for j, v in enumerate(variables) if v.weight][:1]:
        set_weight(path, position)


def _write_dta(path: Path, variables: list[Variable], title: str) -> None:
    """pyreadstat names a set of labels by its variable and a count, so sat1's set 0 is also sat's set 10.

    It also counts a name in bytes. So it is given names that are safe, and the real ones are put in after.
    """
    names = [v.name for v in variables]
    variables = [replace(v, name=f"v{j}_") for j, v in enumerate(variables, 1)]
    columns: dict[str, Any] = {}
    labels: dict[str, dict[Any, str]] = {}
    letters = {}
    for v in variables:
        labels[v.name] = {c if isinstance(c, str) else int(c): text for c, text in v.value_labels.items()}
        tags = set() if v.tags is None else set(v.tags.tolist()) - {""}
        if found := sorted(tags | {code for code in v.value_labels if isinstance(code, str)}):
            letters[v.name] = found
            columns[v.name] = v.values.astype(object)
            if v.tags is not None:
                columns[v.name][v.tags != ""] = v.tags[v.tags != ""].tolist()
        else:
            columns[v.name] = pd.array(v.values, "Int32") if not v.is_text and _is_whole(v) else v.values
    pyreadstat.write_dta(
        pd.DataFrame(columns),
        path,
        file_label=title,
        column_labels=[v.label for v in variables],
        version=_STATA_VERSION,
        variable_value_labels=labels,
        missing_user_values=letters,
        variable_format={v.name: v.display for v in variables if v.display and not v.is_text},
    )
    rename_in_dta(path, names)


def _verify(path: Path, variables: list[Variable]) -> None:
    """Both packages pad text with spaces, so those at its end do not count."""
    found = {variable.name: variable for variable in read_variables(path, None)[0]}
    for variable in variables:
        back = found.get(variable.name)
        if back is None or back.is_text != variable.is_text:
            same = False
        elif variable.is_text:
            same = [text.rstrip() for text in back.values] == [text.rstrip() for text in variable.values]
        else:
            same = np.array_equal(back.values, variable.values, equal_nan=True)
        if not same:
            raise TableError(f"column {shown(variable.name)} would not keep its values")
        if back and _trimmed(back.value_labels) != _trimmed(variable.value_labels):
            raise TableError(f"column {shown(variable.name)} would not keep its labels")


def _trimmed(labels: Mapping[Any, str]) -> dict[Any, str]:
    return {
        c.rstrip() if isinstance(c, str) else c: text.strip() for c, text in labels.items() if text.strip()
    }
