"""Converts the numbers that a display format marks as dates or times."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tablewright.declarations.labels import Language

_SAS_FORMATS = {
    "date": r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY"
    r"|WEEK[UVW]|WORDDAT[EX]|YEAR|YYMON|NENGO|MINGUO|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?"
    r"|(B|E|IS)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)",
    "timestamp": r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|EURDFDT"
    r"|(B|E|IS)8601(DN|DT|DX|DZ|LX)|NLDATM[A-Z]*",
    "time": r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(TM|TX|TZ|LZ)|NLTIM(E|AP)",
}
_SPSS_FORMATS = {
    "date": "[AEJS]?DATE|QYR|MOYR|WKYR",
    "timestamp": "DATETIME|YMDHMS",
    "time": "TIME",
    "interval": "DTIME|MTIME",
}
# For each period: how many make a year, and the format that displays a day as Stata displays it.
_STATA_PERIODS = {
    "w": (52, "CCYY!www"),
    "m": (12, "CCYY!mnn"),
    "q": (4, "CCYY!qq"),
    "h": (2, "CCYY!hh"),
}
_STATA_CLOCK = r"(HH|Hh|hH|hh|MM|mm|SS|ss|\.s+|[aApP]\.?[mM]\.?|[:._+ -])+"
# Each of these months followed a leap second.
_LEAP_MONTHS = """1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07
1982-07 1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01
2006-01 2009-01 2012-07 2015-07 2017-01"""

# In microseconds; the first three as lengths, and the others as moments since 1970.
_MILLISECOND, _SECOND, _DAY = 10**3, 10**6, 86_400 * 10**6
_YEAR_1960, _GREGORIAN_EVE = -3_653 * _DAY, -141_428 * _DAY
_YEAR_1, _YEAR_10000 = -719_162 * _DAY, 2_932_897 * _DAY


@dataclass(frozen=True)
class Scale:
    """How a column counts time: in `unit`s of microseconds since `epoch`, after `prepare`.

    `types` are the column types to try, narrowest first. `format` displays the converted values.
    """

    types: tuple[str, ...]
    unit: int
    epoch: int
    format: str
    prepare: Callable[[Any], Any] = np.asarray

    def holds(self, type_name: str, numbers: pa.Array) -> bool:
        """Return whether the type holds these numbers unchanged."""
        counts = self.prepare(numbers.drop_null().to_numpy())
        low, high = {"time": (0, _DAY - 1), "interval": (-(2**53), 2**53)}.get(
            type_name, (_YEAR_1 - self.epoch, _YEAR_10000 - self.epoch)
        )
        if not ((low / self.unit <= counts) & (counts < high / self.unit)).all():
            return False
        return type_name != "date" or not (counts % (_DAY // self.unit)).any()

    def convert(self, type_name: str, numbers: pa.Array) -> pa.Array:
        counts = self.prepare(numbers.fill_null(0).to_numpy())
        # Split off whole units, as a double of microseconds is not exact after 285 years.
        whole = np.floor(counts)
        fraction = exact = (counts - whole) * self.unit
        # Nor is a double of seconds: of the times that it may stand for, take the roundest.
        for step in (10, 100, 1000):
            rounded = np.round(exact / step) * step
            fraction = np.where(whole + rounded / self.unit == counts, rounded, fraction)
        micros = whole.astype(np.int64) * self.unit + np.round(fraction).astype(np.int64)
        build = partial(pa.array, mask=numbers.is_null().to_numpy(zero_copy_only=False))
        if type_name in ("time", "interval"):
            return build(micros, pa.time64("us") if type_name == "time" else pa.duration("us"))
        moments = build(micros + self.epoch, pa.timestamp("us"))
        return moments.cast(pa.date32()) if type_name == "date" else moments


def format_name(display: str | None) -> str:
    """Return a SAS or SPSS format without its width and decimals: `DATE` for `date9.`."""
    return (display or "").upper().partition(".")[0].rstrip("0123456789")


def time_scale(language: Language, display: str) -> Scale | None:
    """Return the scale of a column with this display format, or None if it holds plain numbers."""
    if language == "stata":
        return _stata_scale(display)
    formats = _SAS_FORMATS if language == "sas" else _SPSS_FORMATS
    name = format_name(display)
    kind = next((kind for kind, names in formats.items() if re.fullmatch(names, name)), None)
    if kind is None:
        return None
    types = ("date", "timestamp") if kind == "date" else (kind,)
    if language == "sas":
        return Scale(types, _DAY if kind == "date" else _SECOND, _YEAR_1960, display)
    return Scale(
        ("time", "interval") if kind == "time" else types, _SECOND, _GREGORIAN_EVE, display
    )


def _stata_scale(display: str) -> Scale | None:
    if not (match := re.fullmatch(r"%-?(?:t([cCdwmqh])|d)(.*)", display)):
        return None
    unit, details = match[1] or "d", match[2]
    if unit == "d":
        return Scale(("date", "timestamp"), _DAY, _YEAR_1960, display)
    if unit in _STATA_PERIODS:
        in_year, usual = _STATA_PERIODS[unit]
        first_days = partial(_first_days, in_year)
        return Scale(("date",), _DAY, _YEAR_1960, f"%td{details or usual}", first_days)
    types = ("time", "timestamp") if re.fullmatch(_STATA_CLOCK, details) else ("timestamp",)
    if unit == "c":
        return Scale(types, _MILLISECOND, _YEAR_1960, display)
    return Scale(types, _MILLISECOND, _YEAR_1960, f"%tc{details}", _without_leap_seconds)


def _first_days(in_year: int, periods: Any) -> Any:
    """Turn periods since 1960 into days. Stata's week 1 starts on 1 January. NaN: no such day."""
    whole = periods.clip(-(10**6), 10**6).astype(np.int64)
    years, within = np.divmod(whole, in_year)
    if in_year == 52:
        return np.where(whole == periods, _days(12 * years) + 7 * within, np.nan)
    return np.where(whole == periods, _days(whole * (12 // in_year)), np.nan)


def _days(months: Any) -> Any:
    return (np.datetime64("1960-01") + months - np.datetime64("1960-01-01")).astype(np.int64)


def _without_leap_seconds(millis: Any) -> Any:
    """Turn `%tC`, which counts leap seconds, into `%tc`. A leap second itself becomes NaN."""
    months = np.array(_LEAP_MONTHS.split(), "datetime64[ms]") - np.datetime64("1960-01-01")
    starts = months.astype(np.int64) + 1000 * np.arange(len(months))
    begun, ended = (np.searchsorted(edges, millis, "right") for edges in (starts, starts + 1000))
    return np.where(begun == ended, millis - 1000 * ended, np.nan)
