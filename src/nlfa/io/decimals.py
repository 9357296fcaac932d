"""Decide whether 1,234 and 1.234 are about one or about a thousand."""

from collections import Counter
from collections.abc import Sequence

import pyarrow.compute as pc

from nlfa.io.cells import NUMBER, CellReader, Unit, is_text, mask, matches, without_limit_sign
from nlfa.io.options import TableError, shown
from nlfa.io.source import Source

_AGREEMENT = 0.9  # the share of telling cells that must agree, so that a typing slip decides nothing


def decimal_marks(
    source: Source, readers: Sequence[CellReader], units: Sequence[Unit | None]
) -> tuple[str, list[str | TableError]]:
    """The file's decimal mark and each column's, or the error to raise if that column is needed.

    A cell that is a number under one mark only is a vote for it. A column follows its own votes,
    failing those the votes of its censored cells, and failing those the file's.
    """
    separator = source.dialect.separator if source.dialect else ","
    if separator != ";" and not any(
        is_text(cells.type) and mask(pc.match_substring(cells, ",")).any()
        for batch in source.batches()
        for cells in batch
    ):
        return ".", ["."] * len(source.names)

    votes: list[Counter[str]] = [Counter() for _ in source.names]
    limit_votes: list[Counter[str]] = [Counter() for _ in source.names]
    doubts: dict[int, tuple[int, str]] = {}
    start = 0
    for batch in source.batches():
        for j, cells in enumerate(batch):
            if not is_text(cells.type):
                continue
            labels = readers[j].labels(cells)
            text = without_limit_sign(labels)
            censored = mask(pc.not_equal(text, labels))
            text = unit.remove(text) if (unit := units[j]) else text
            point, comma = (matches(text, NUMBER[mark]) for mark in ".,")
            both = point & comma & matches(text, "[.,]")
            for shown_mark, telling in ((".", point & ~comma), (",", comma & ~point)):
                votes[j][shown_mark] += int((telling & ~censored).sum())
                limit_votes[j][shown_mark] += int((telling & censored).sum())
            votes[j].update(numbers=int((point | comma).sum()), filled=len(text) - text.null_count)
            if both.any():
                doubts.setdefault(j, (start + int(both.argmax()), text[int(both.argmax())].as_py()))
        start += len(batch[0])

    for own, further in zip(votes, limit_votes, strict=True):
        if not own["."] and not own[","]:
            own.update(further)
    overall = sum((own for own in votes if 2 * own["numbers"] > own["filled"]), Counter[str]())
    usual = _winner(overall)
    marks: list[str | TableError] = []
    for j, own in enumerate(votes):
        voted = own["."] or own[","]
        mark = _winner(own) if voted else usual
        row, cell = doubts.get(j, (0, ""))
        if "." in cell and separator == ",":
            # Here 1.234 may be a workbook's own number, so commas elsewhere cannot make it a thousand.
            doubtful = mark == "," or (not mark and overall[","] > 0)
        else:
            doubtful = bool(cell) and not mark and ("," in cell or separator == ";" or overall[","] > 0)
        if doubtful:
            marks.append(
                TableError(
                    f"{shown(cell)} in column {shown(source.names[j])}, {source.where(row)}, could have a "
                    "decimal mark or a thousands separator. Give --decimal . or --decimal , to say which "
                    "mark is the decimal one."
                )
            )
            continue
        marks.append(mark or ("," if own[","] > own["."] else "."))
    return usual or ".", marks


def _winner(votes: Counter[str]) -> str | None:
    return next((mark for mark in ".," if votes[mark] > _AGREEMENT * (votes["."] + votes[","])), None)
