"""What a monitor tells of its history: the operating modes, and the rows that `strike` takes out."""

import numbers
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import trim_mean

from nlfa.estimators import inputs
from nlfa.inference.interface import Timeline
from nlfa.model.packed import Floats, Indices
from nlfa.persistence.container import Tree
from nlfa.persistence.section import Section, decoded, encoded
from nlfa.table.columns import Column
from nlfa.table.sources import Sample

EXPECTED = "None, or a list of modes' numbers and of pairs (start, end)"
DIGITS = 3  # of a typical value, after the first of its column's spread
FACTS = "share", "rows", "periods", "first", "last", "struck"


class Modes(NamedTuple):
    """A list for each mode: of its `FACTS`, and of each column's typical value."""

    facts: list[list[Any]]
    typical: list[list[Any]]

    @classmethod
    def of(
        cls, sample: Sample, labels: Indices, struck: np.ndarray, recorded: Floats, timeline: Timeline | None
    ) -> "Modes":
        """`labels` and the user's `recorded` codes are of the sample's shown rows; `struck` is of all."""
        ranks = sample.positions if timeline is None else np.argsort(timeline.order)[sample.positions]
        ordered, schema, facts, typical = labels[np.argsort(ranks)], sample.schema, [], []
        stamps = None if timeline is None else timeline.stamps
        for mode in range(labels.max() + 1):
            own = labels == mode
            places = sample.positions[own] if stamps is None else stamps[ranks[own]]
            periods = np.count_nonzero(np.diff(ordered == mode, prepend=False) & (ordered == mode))
            ends = encoded([places.min(), places.max()])
            facts.append(
                [
                    float(own.mean()),
                    int(own.sum()),
                    int(periods),
                    *ends,
                    float(struck[sample.positions[own]].mean()),
                ]
            )
            columns = zip(schema.columns[schema.own], recorded[own].T, schema.scales, strict=False)
            typical.append([_typical(*each) for each in columns])
        return cls(facts, typical)

    def frames(self, names: list[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
        index = pd.RangeIndex(1, 1 + len(self.facts), name="mode")
        return pd.DataFrame(self.facts, index, list(FACTS)), pd.DataFrame(self.typical, index, names)

    def written(self) -> Tree:
        return {"optional": True, "facts": encoded(self.facts), "typical": encoded(self.typical)}

    @classmethod
    def read(cls, root: Section) -> "Modes":
        if "modes" not in root:
            return cls([], [])
        section = root.section("modes")
        return cls(*(decoded(section.value(name, list)) for name in cls._fields))


def _typical(column: Column, codes: Floats, scale: float) -> Any:
    """The commonest level, or the mean of the middle half, which is no one's cell."""
    if not len(codes := codes[~np.isnan(codes)]):
        return None
    if column.levels:
        return column.levels[np.bincount(codes.astype(int)).argmax()]
    return round(float(trim_mean(codes, 0.25)), DIGITS - 1 - int(np.floor(np.log10(scale))) if scale else 12)


def asked(strike: Any) -> tuple[list[int], list[tuple[Any, Any]]]:
    """The modes and the periods."""
    inputs.require("strike", strike, isinstance(strike, list | None), EXPECTED)
    modes = [int(each) for each in strike or () if isinstance(each, numbers.Integral)]
    periods = [
        (each[0], each[1]) for each in strike or () if isinstance(each, tuple | list) and len(each) == 2
    ]
    inputs.require("strike", strike, len(modes) + len(periods) == len(strike or ()), EXPECTED)
    return modes, periods


def struck(
    strike: Any, sample: Sample, labels: Indices, n_rows: int, timeline: Timeline | None
) -> np.ndarray:
    """Which rows of the table are in these modes or periods."""
    (modes, periods), result = asked(strike), np.zeros(n_rows, bool)
    if modes and len(sample.codes) < n_rows:
        raise ValueError(
            f"A mode can be struck from at most {len(sample.codes):,} rows. Strike its periods instead."
        )
    if unknown := [mode for mode in modes if not 1 <= mode <= labels.max() + 1]:
        raise ValueError(f"There is no mode {unknown[0]} to strike: these rows have {labels.max() + 1}.")
    result[sample.positions[np.isin(labels + 1, modes)]] = True
    for start, end in periods:
        inside = _within(start, end, n_rows, timeline)
        if not inside.any():
            raise ValueError(f"No row lies in the period to strike, from {start} to {end}.")
        result |= inside
    return result


def _within(start: Any, end: Any, n_rows: int, timeline: Timeline | None) -> np.ndarray:
    """Both ends count, and a day that is given as the end counts in full."""
    if timeline is None or timeline.stamps is None:
        if not all(isinstance(each, numbers.Integral) for each in (start, end)):
            raise ValueError(
                f"These rows have no stamps, so a period is two row numbers; got {start} to {end}."
            )
        return (start <= np.arange(n_rows)) & (np.arange(n_rows) <= end)
    stamps = (
        timeline.stamps.to_timestamp() if isinstance(timeline.stamps, pd.PeriodIndex) else timeline.stamps
    )
    order, inside = stamps.argsort(), np.zeros(n_rows, bool)
    if isinstance(stamps, pd.DatetimeIndex):
        try:
            [
                pd.to_datetime(each, format="ISO8601")
                for each in (start, end)
                if isinstance(each, str | numbers.Number)
            ]
        except ValueError:
            raise ValueError(
                f"Write the period to strike as in 2025-03-31 14:00; got {start} to {end}."
            ) from None
    elif stamps.dtype.kind != "m":
        start, end = float(start), float(end)
    inside[order[stamps[order].slice_indexer(start, end)]] = True
    return timeline.in_table_order(inside)
