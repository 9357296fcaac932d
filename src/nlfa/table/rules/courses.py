"""Columns whose course in time is a rule: running totals, and values that are held until the next sample.

The model sees a total's rise for each step, and a held value only where it changes. Arrays here hold one
column of one series, in the order of time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nlfa.model.packed import Floats

FEWEST_CHANGES = 30  # of a total; a column that is free to fall rises so often by a chance of 1e-9
RESETS = 0.01  # of its steps, at most
FEWEST_SAMPLES, REPEATED = 10, 0.45  # of a held value; and the least share of its cells that repeat the last
UNEVEN = 0.35  # the most variance of the time between samples, as a share of that of changes by chance


@dataclass(frozen=True)
class Total:
    def modelled(self, cells: Floats, steps: Floats) -> Floats:
        rises = np.diff(cells, prepend=np.nan) / np.maximum(steps, 1)
        return np.where(rises >= 0, rises, np.nan)  # a reset tells nothing

    def recorded(self, cells: Floats, steps: Floats, rises: Floats) -> Floats:
        """Totals in the holes, from guesses of every rise. They are stretched to meet the next reading."""
        (before, since), (after, until) = _readings(cells, _climbed(rises, steps))
        (_, ticks), (_, left) = _readings(cells, np.cumsum(np.maximum(steps, 1.0)))
        with np.errstate(invalid="ignore"):
            share = np.where(since + until > 0, since / (since + until), ticks / (ticks + left))
        onward = np.where(after >= before, before + share * (after - before), before + since)
        back = np.maximum(after - until, np.minimum(after, 0))
        return np.where(np.isnan(cells), np.where(np.isnan(before), back, onward), cells)

    def ends(self, cells: Floats, steps: Floats, rises: Floats) -> Floats:
        """For (low, best, high) rises. All of a gap's may be off together, within its two readings."""
        best = self.recorded(cells, steps, rises[1])
        (before, least), (after, least_left) = _readings(cells, _climbed(rises[0], steps))
        (_, most), (_, most_left) = _readings(cells, _climbed(rises[2], steps))
        after = np.where(after < before, np.nan, after)
        low = np.fmax(before + least, np.maximum(after - most_left, np.minimum(after, 0)))
        high = np.fmin(before + most, after - least_left)
        low, high = np.fmax(np.minimum(low, high), before), np.fmin(np.maximum(low, high), after)
        return np.where(np.isnan(cells), [np.minimum(low, best), best, np.maximum(high, best)], cells)

    def sampled(self, rises: Floats) -> Floats:
        return np.cumsum(np.maximum(rises, 0))


@dataclass(frozen=True)
class Held:
    every: int  # steps from one sample to the next, as a median

    def modelled(self, cells: Floats, steps: Floats) -> Floats:
        return np.where(cells == pd.Series(cells).ffill().shift().to_numpy(), np.nan, cells)

    def recorded(self, cells: Floats, steps: Floats, values: Floats) -> Floats:
        """A hole repeats the last reading. After a sample was due, it has the next reading or a guess."""
        times = np.cumsum(np.maximum(steps, 1.0))
        (before, _), (after, _) = _readings(cells, times)
        (_, age), (_, until) = _readings(self.modelled(cells, steps), times)
        fresh = np.where(np.isnan(before), np.ceil(until / self.every), np.floor(age / self.every))
        known = np.isnan(before) * (fresh <= 0) | (until < self.every) & (fresh > 0) & ~np.isnan(after)
        runs = pd.Series(np.cumsum(~np.isnan(cells)) + 1j * fresh)
        guesses = pd.Series(values).groupby(pd.factorize(runs)[0]).transform("first").to_numpy()
        filled = np.where((fresh == 0) | (before == after), before, np.where(known, after, guesses))
        return np.where(np.isnan(cells), filled, cells)

    def ends(self, cells: Floats, steps: Floats, values: Floats) -> Floats:
        return np.array([self.recorded(cells, steps, each) for each in values])

    def sampled(self, values: Floats) -> Floats:
        return values[np.arange(len(values)) // self.every * self.every]

    @classmethod
    def of(cls, series: Sequence[tuple[Floats, Floats]]) -> "Held":
        return cls(max(round(float(np.median(lengths))), 1) if len(lengths := _held_for(series)) else 1)


def _climbed(rises: Floats, steps: Floats) -> Floats:
    return np.cumsum(np.maximum(np.nan_to_num(rises), 0) * np.maximum(steps, 1))


def _readings(cells: Floats, path: Floats) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
    """The last reading and how far `path` has come since; the next reading and how far it has yet to go."""
    marks = pd.DataFrame({"cell": cells, "path": np.where(np.isnan(cells), np.nan, path)})
    (before, left), (after, reached) = marks.ffill().to_numpy().T, marks.bfill().to_numpy().T
    return (before, path - left), (after, reached - path)


def _held_for(series: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The steps between one change and the next."""
    changes = (np.cumsum(steps)[~np.isnan(Held(1).modelled(cells, steps))] for cells, steps in series)
    return np.concatenate([np.diff(times[1:]) for times in changes])


def find_course(series: Sequence[tuple[Floats, Floats]]) -> Total | Held | None:
    """From the cells of each series, and the steps since the row before."""
    readings = [cells[~np.isnan(cells)] for cells, _ in series]
    before, after = (np.concatenate([own[part] for own in readings]) for part in (slice(-1), slice(1, None)))
    falls, rises = after < before, after > before
    if rises.sum() >= FEWEST_CHANGES * (1 + falls.sum()) and falls.sum() <= RESETS * len(falls):
        cycle = falls.sum() > 2 and np.diff(np.flatnonzero(falls)).std() < 2  # a calendar is no meter
        steady = np.ptp((after - before)[rises]) <= 1e-6 * np.median(
            (after - before)[rises]
        )  # nor is a clock
        if not cycle and not (steady and rises.mean() > 1 - RESETS) and (after < before / 2)[falls].all():
            return Total()
    lengths, samples = _held_for(series), after[falls | rises]
    if len(lengths) < FEWEST_SAMPLES or (falls | rises).mean() > 1 - REPEATED or not falls.any():
        return None
    # A slow sensor moves by its last digit, and a switch or a schedule comes back to the same few values.
    values, moves = np.unique(samples), np.abs(after - before)[falls | rises]
    fresh = len(values) >= min(len(samples) / 2, 25) and np.median(moves) > 1.5 * np.diff(values).min()
    regular = lengths.var() < UNEVEN * lengths.mean() * (lengths.mean() - 1)
    return Held.of(series) if fresh and regular else None
