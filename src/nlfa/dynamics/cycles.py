"""Finds the cycles of a series, which the dynamics then take as known inputs.

Each column is whitened by its own last row. An ordinate of its periodogram, divided by the typical one
nearby, is then exponentially distributed, unless a cycle has that frequency.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import fft, ndimage
from scipy.special import gammaincc

from nlfa.dynamics.series import Series, interpolated
from nlfa.model.packed import Floats

MOST_CYCLES, MOST_FREQUENCIES = 3, 24
FIRST_HARMONICS = 6  # a cycle always gets these; it gets a higher one if that stands out by itself
FEWEST_TURNS = 4  # with fewer, a cycle cannot be told from wandering
CHANCE = 1e-3  # that a series without cycles is given one
HARMONIC_CHANCE = 1e-3  # likewise for one frequency that is named in advance
FINENESS = 8  # ordinates between two Fourier frequencies
NEARBY = 41  # Fourier frequencies that set the typical ordinate
TAPER = 0.25  # of the rows fade in and out, so that a strong cycle does not leak into other frequencies
SIDE_BANDS = np.array([2, 6])  # their least and greatest reach, in Fourier frequencies
EXPLAINED = 1e-4  # a column with smaller errors has only rounding left
TRUST = 0.65  # discounts a peak for the error of that typical ordinate
MOST_COMPONENTS = 8  # fainter ones add more noise than power
SUBHARMONICS = 4, 3, 2  # the highest peak may be any of these harmonics of the true cycle


@dataclass(frozen=True)
class Cycles:
    periods: Floats  # in steps, the strongest first
    frequencies: Floats  # in turns per step: the periods' harmonics

    @classmethod
    def none(cls) -> "Cycles":
        return cls(np.empty(0), np.empty(0))

    @classmethod
    def of(cls, series: Series, calendar: Sequence[float] = ()) -> "Cycles":
        """`calendar` holds periods that are likely in advance, such as a day's number of steps."""
        spectrum, periods, frequencies = _Spectrum(series, []), list[float](), list[float]()
        weeks: list[float] = []
        while len(periods) < MOST_CYCLES and (period := spectrum.strongest([*calendar, *weeks])):
            harmonics = np.arange(1, min(period / 2, MOST_FREQUENCIES) + 1e-9) / period
            wanted = spectrum.chances(harmonics) < HARMONIC_CHANCE
            wanted[:FIRST_HARMONICS] = True
            known = np.abs(harmonics[:, None] - frequencies) < spectrum.resolution / 2
            periods.append(period)
            frequencies += harmonics[wanted & ~known.any(1)].tolist()
            spectrum = _Spectrum(cls(np.array(periods), np.array(frequencies)).taken_from(series), periods)
            weeks = [] if calendar else [7 * periods[0]]  # the strongest cycle is often a day
        return cls(np.array(periods), np.array(frequencies[:MOST_FREQUENCIES]))

    def taken_from(self, series: Series) -> Series:
        """What the waves leave of each column. Holes in a strong cycle would else look like further ones."""
        waves, z = self.waves(series.times), series.z.copy()
        for column in z.T:
            own = waves[seen := ~np.isnan(column)]
            column -= waves @ np.linalg.solve(own.T @ own + 1e-3 * np.eye(len(own.T)), own.T @ column[seen])
        return replace(series, z=z)

    def waves(self, times: Floats) -> Floats:
        """(..., 1 + 2 * frequencies): a constant, and then the cosine and the sine of each frequency."""
        angles = 2 * np.pi * (times[..., None] * self.frequencies % 1)
        pairs = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(*times.shape, -1)
        return np.concatenate([np.ones((*times.shape, 1)), pairs], axis=-1)


class _Spectrum:
    """The periodogram of the leading components, summed, on a fine grid of frequencies."""

    def __init__(self, series: Series, explained: Sequence[float]) -> None:
        rows = series.rows
        components = _whitened(series, rows)
        places = np.round(series.times[rows] - series.times[rows].min()).astype(np.int64)
        span = int(min(places.max() + 1, 2 * len(rows)))
        self.resolution, self.count = 1 / span, components.shape[1]
        self._size = fft.next_fast_len(FINENESS * span, real=True)
        self._power = np.zeros(self._size // 2 + 1)
        for component in components.T * scipy.signal.windows.tukey(len(rows), TAPER):
            power = np.abs(fft.rfft(np.bincount(places % self._size, component, self._size))) ** 2
            typical = ndimage.median_filter(power[::FINENESS], NEARBY, mode="mirror") / np.log(2)
            typical = np.maximum(typical, 1e-9 * power.mean() + 1e-300)
            self._power += power / np.interp(
                np.arange(len(power)) / FINENESS, np.arange(len(typical)), typical
            )
        self._explained = explained
        self._grid = np.arange(len(self._power)) / self._size
        self._open = self._grid >= FEWEST_TURNS * self.resolution
        for period in explained:  # a changing amplitude gives its harmonics side bands
            harmonic = np.maximum(np.round(self._grid * period), 1) / period
            self._open &= np.abs(self._grid - harmonic) > np.clip(0.1 / period, *SIDE_BANDS * self.resolution)

    def power(self, frequencies: Floats) -> Floats:
        return np.interp(frequencies, self._grid, self._power)

    def chances(self, frequencies: Floats) -> Floats:
        """Of so much power without a cycle."""
        return gammaincc(max(self.count, 1), TRUST * (self.power(frequencies) + self.count))

    def strongest(self, likely: Sequence[float]) -> float | None:
        """The period of the highest unexplained peak, or else a likely one, if it is beyond chance."""
        peak = self._grid[np.argmax(self._power * self._open)]
        # The typical ordinate is poorly known at the lowest frequencies, so a peak there must be far higher.
        chance = (CHANCE * self.resolution) ** (1 if peak > NEARBY / 2 * self.resolution else 2)
        certain = self._open.any() and self.chances(peak) < chance
        most = MOST_FREQUENCIES if self._explained else FIRST_HARMONICS  # a week shows beside a day's peaks
        for period in likely:
            harmonics = np.arange(1, min(period / 2, most) + 1e-9) / period
            if len(harmonics) and self._is_open(harmonics[0]):
                own = certain and np.abs(harmonics - peak).min() < self.resolution / 2
                if own or (not certain and self.chances(harmonics[:2]).min() < HARMONIC_CHANCE):
                    return float(period)
        if not certain:
            return None
        lower = [peak / k for k in SUBHARMONICS if self._is_open(peak / k)]
        return self._tuned(next((each for each in lower if self.chances(each) < HARMONIC_CHANCE), peak))

    def _is_open(self, frequency: float) -> bool:
        return bool(self._open[round(frequency * self._size)])

    def _tuned(self, frequency: float) -> float:
        """The period nearby whose harmonics have most power. A round one need only come close to that."""
        harmonics = np.arange(1, max(min(0.5 / frequency, FIRST_HARMONICS), 1) + 1e-9)
        harmonics = harmonics[(harmonics == 1) | (self.chances(frequency * harmonics) < HARMONIC_CHANCE)]
        near = frequency + self.resolution * np.linspace(-0.5, 0.5, 129)
        powers = self.power(near[:, None] * harmonics).sum(1)
        best = min(near[powers.argmax()], 0.5)
        period = round(1 / best)
        if (
            abs(1 / period - best) < self.resolution / 2
            and self.power(harmonics / period).sum() > 0.8 * powers.max()
        ):
            return float(period)
        return float(1 / best)


def _whitened(series: Series, rows: np.ndarray) -> Floats:
    """The leading components of what each column's last row does not predict, with 0 in the holes.

    Two rows would predict a clean cycle, and so hide it.
    """
    path = interpolated(series.z)
    now, past = (~np.isnan(series.z[rows]) * path[rows - lag] for lag in (0, 1))
    errors = now - past * (now * past).sum(0) / ((past**2).sum(0) + 1e-3)
    errors = np.clip(errors / np.where(errors.std(0) > EXPLAINED, errors.std(0), np.inf), -4, 4)
    sizes, axes = np.linalg.eigh(errors.T @ errors)
    return errors @ axes[:, sizes > 1e-6 * sizes[-1]][:, -MOST_COMPONENTS:]
