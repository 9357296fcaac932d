"""A long log of stamp, tag and value, as historians export it, read as the wide table that it stands for."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io import limits
from nlfa.io.cells import as_text
from nlfa.io.names import name_key, unique_names
from nlfa.io.options import TableError, listed, shown
from nlfa.io.source import Source, batches_of

# These are matched to a name in lower case, without anything but its letters.
_STAMP = re.compile(r".*(time|date|stamp).*|ts|dt|t|when|day|zeit.*|datum")
_TAG = re.compile(r"(tag|sensor|signal|point|variable|metric|channel|parameter|measurement)(name|id)?")
_NAME = re.compile(
    "name|item|key|field|series|attribute"
)  # a tag only beside a column that is called a value
_VALUE = re.compile(r"(tag|sensor|raw|num)?(value|reading)|val|wert")
_QUALITY = re.compile(r"(data|tag)?(quality|status)(code|flag)?")
_REMARK = re.compile(r"(eng)?units?|uom|description|(remark|comment|note)s?|(row|record)?id|index|")
_BAD = r"(?i)^\s*bad"


def widened(source: Source, named: Collection[str], ignored: Collection[str]) -> Source:
    """Or the source as it is, if it is no long log, or if its tags or its values are `named` by the user.

    An `ignored` column keeps each row's first cell.
    """
    words = {j: re.sub("[^a-z]", "", name.lower()) for j, name in enumerate(source.names)}
    stamps, quality, remarks = (
        [j for j in words if each.fullmatch(words[j])] for each in (_STAMP, _QUALITY, _REMARK)
    )
    aside = [j for j in words if j not in stamps and name_key(source.names[j]) in map(name_key, ignored)]
    rest = [j for j in words if j not in (*stamps, *quality, *remarks, *aside)]
    if source.variables or source.annotations or len(stamps) not in (1, 2):
        return source
    others = [
        shown(source.names[j]) for j in rest if not (_TAG.fullmatch(words[j]) or _VALUE.fullmatch(words[j]))
    ]
    if len(rest) != 2:
        told = f"The file looks like a long log, but for {listed(others)}. --exclude would make it wide."
        return replace(
            source, warnings=source.warnings + [told] * (len(rest) - len(others) == 2 and not named)
        )
    pairs = [
        (tag, value)
        for tag, value in (rest, rest[::-1])
        if _TAG.fullmatch(words[tag]) or (_NAME.fullmatch(words[tag]) and _VALUE.fullmatch(words[value]))
    ]
    if not pairs or {name_key(source.names[j]) for j in rest} & set(map(name_key, named)):
        return source
    (tag, value), cells = pairs[0], [pa.concat_arrays(parts) for parts in zip(*source.batches(), strict=True)]
    tags = pc.utf8_trim_whitespace(as_text(cells[tag])).fill_null("").to_pandas()
    places, labels = pd.factorize(tags.map({each: name_key(each) for each in tags.unique()}))
    if not 1 < len(labels) <= len(tags) / 2:
        return source
    if "" in labels:
        raise TableError(f"{source.where(int((tags == '').argmax()))} of this long log has no tag.")
    rows, firsts = _rows(
        pd.DataFrame({j: as_text(cells[j]).to_pandas() for j in stamps}), places, cells[value]
    )
    limits.check_shape(len(firsts), len(stamps) + len(labels))
    limits.check_memory(24 * len(firsts) * len(labels))
    bad = np.zeros(len(tags), bool)
    for j in quality:
        bad |= (
            pc.match_substring_regex(as_text(cells[j]), _BAD).fill_null(False).to_numpy(zero_copy_only=False)
        )
    positions = np.full((len(labels), len(firsts)), -1)
    positions[places[~bad], rows[~bad]] = np.flatnonzero(~bad)
    columns = [cells[j].take(firsts) for j in (*stamps, *aside)] + [
        cells[value].take(pa.array(own, mask=own < 0)) for own in positions
    ]
    names = unique_names([*(source.names[j] for j in (*stamps, *aside)), *tags.groupby(places).first()])
    table = pa.table(columns if source.typed else [column.fill_null("") for column in columns], names)
    told = (
        f"The file is a long log, and was read as a table with a column for each {shown(source.names[tag])}"
    )
    told += f"; {bad.sum():,} values of bad quality are holes" * bool(bad.any())
    return replace(
        source, names=names, n_rows=len(firsts), batches=batches_of(table), with_empty_rows=None,
        lines=firsts + 1 if source.lines is None else source.lines[firsts], tags=source.names[tag],
        schema=table.schema if source.typed else None, categoricals={}, headings={},
        kinds={name: kind for name, kind in source.kinds.items() if name in names[: len(stamps)]},
        warnings=[*source.warnings, f"{told}. --numeric {shown(source.names[value])} keeps it long."],
    )  # fmt: skip


def _rows(stamps: pd.DataFrame, tags: np.ndarray, values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each record's row, and each row's first record. A tag's second value at a stamp starts another."""
    records = stamps.assign(tag=tags, value=as_text(values).to_pandas())
    keys = [*stamps, "tag"]
    count = (~records.duplicated()).groupby([records[key] for key in keys], dropna=False).cumsum()
    rows = (
        stamps.assign(count=count).groupby([*stamps, "count"], sort=False, dropna=False).ngroup().to_numpy()
    )
    return rows, np.unique(rows, return_index=True)[1]
