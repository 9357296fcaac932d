"""Dates in SPSS, Stata and SAS, which are plain numbers that only their display format marks.

pyreadstat would convert some formats, and leave the others, such as months and quarters, as measurements.
"""

import re

import numpy as np
import pyarrow as pa

_DAY = 86_400  # seconds
_EPOCHS = {"SPSS": np.datetime64("1582-10-14"), "Stata": np.datetime64("1960"), "SAS": np.datetime64("1960")}
_FIRST, _LAST = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31T23:59:59", "us")
_FARTHEST = 1e12  # seconds; any more would overflow

# What the numbers count, by their format
_FORMATS = {
    "SPSS": {
        "moment": r"(DATETIME|YMDHMS)[\d.]*",
        "day": r"([AEJS]?DATE|QYR|MOYR|WKYR)[\d.]*",
        "time": r"[DM]?TIME[\d.]*",
    },
    "Stata": {
        "time": r"%-?t[cC][Hh][Hh][:_.MSsmAaPp]*",
        "moment": r"%-?t[cC].*",
        "day": r"%-?t?d.*",
        "week": r"%-?tw.*",
        "month": r"%-?tm.*",
        "quarter": r"%-?tq.*",
        "half": r"%-?th.*",
        "other": r"%-?t[ybg].*",
    },
    "SAS": {
        "moment": r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|EURDFDT"
        r"|([BE]|IS)8601D[NTXZ])[\d.]*",
        "day": r"(DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JULDAY|JULIAN|MONNAME"
        r"|MONTH|MONYY|QTRR?|WEEK(DATE|DATX|DAY|[UVW])|WORDDAT[EX]|YEAR|YYMON|NLDATE\w*"
        r"|EURDF\w+|([BE]|IS)8601DA)[\d.]*",
        "time": r"(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601T[MZ])[\d.]*",
    },
}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}


def counted_unit(package: str, display: str | None) -> str | None:
    """What a variable of this format counts, or None if it is no date."""
    display = (display or "") if package == "Stata" else (display or "").upper()
    return next((unit for unit, form in _FORMATS[package].items() if re.fullmatch(form, display)), None)


def are_moments(package: str, times: np.ndarray) -> bool:
    """Whether what is shown as a time of day has a date too. No duration is years long in most rows."""
    return len(times) > 0 and bool(np.median(np.abs(times)) * _seconds(package, "time") > 1000 * _DAY)


def as_dates(package: str, unit: str, values: np.ndarray) -> pa.Array | None:
    """None if no calendar or clock holds them, as with a time of 30 hours. A period is its first day."""
    holes = np.isnan(values)
    values = np.where(holes, 0, values)
    seconds = values * _seconds(package, unit)
    if unit == "other" or (np.abs(seconds) > _FARTHEST).any():
        return None
    micros = (np.floor(seconds).astype(int) * 10**6 + np.round(seconds % 1 * 1e6).astype(int)).astype(
        "m8[us]"
    )
    if unit == "time":
        if ((seconds < 0) | (seconds >= _DAY)).any():
            return None
        clock = pa.array(micros.astype(int), pa.time64("us"), mask=holes)
        return clock if (seconds % 1).any() else clock.cast(pa.time32("s"))
    epoch, counts = _EPOCHS[package], np.floor(values).astype(int)
    if unit == "week":  # Stata's years have 52, of which the last is longer
        moments = (epoch + (counts // 52).astype("m8[Y]")).astype("M8[D]") + (counts % 52).astype("m8[W]")
    else:
        moments = epoch + ((counts * _MONTHS[unit]).astype("m8[M]") if unit in _MONTHS else micros)
    moments = moments.astype("M8[us]")
    if ((moments < _FIRST) | (moments > _LAST)).any():
        return None
    units = ("s", "ms", "us") if unit == "moment" else ("D", "s", "ms", "us")
    coarsest = next(each for each in units if (moments.astype(f"M8[{each}]") == moments).all())
    return pa.array(moments.astype(f"M8[{coarsest}]"), mask=holes)


def as_numbers(package: str, cells: pa.Array) -> tuple[np.ndarray, str]:
    """Dates, moments or times of day as SPSS or Stata counts them, and the format that shows them."""
    if pa.types.is_time(cells.type):
        unit, formats = "time", ("TIME8", "%tcHH:MM:SS")
        micros = cells.cast(pa.time64("us"), safe=False).cast(pa.int64())
        elapsed = micros.fill_null(0).to_numpy().astype("m8[us]")
    else:
        dated = pa.types.is_date(cells.type)
        unit, formats = ("day", ("SDATE10", "%td")) if dated else ("moment", ("DATETIME20", "%tc"))
        elapsed = cells.to_numpy(zero_copy_only=False).astype("M8[us]") - _EPOCHS[package]
    numbers = elapsed / np.timedelta64(round(1e6 * _seconds(package, unit)), "us")
    return np.where(cells.is_null(), np.nan, numbers), formats[package == "Stata"]


def _seconds(package: str, unit: str) -> float:
    """The length of what is counted; for a period, a bound on it."""
    if unit in ("moment", "time"):
        return 1e-3 if package == "Stata" else 1
    return 1 if package == "SPSS" else _DAY if unit == "day" else 184 * _DAY if unit == "half" else 92 * _DAY
