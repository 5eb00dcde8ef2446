"""Parses dates, times and intervals, and converts between their types without loss."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.engines.types import arrow_type
from tablewright.formats.arrays import any_true, map_distinct
from tablewright.formats.notation import BadValue, Notation

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH = "(?:" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS) + r"|sept)\.?"

# These patterns serve both Python's and Arrow's regular expressions, ignoring case.
CLOCK = r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
ZONE = r" ?(z|utc|[+-]\d\d(?::?\d\d)?)"
YEAR_FIRST = r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})"
YEAR_LAST = r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})"
DAY_MONTH_NAME = rf"(\d{{1,2}})\.?[- ]?({_MONTH})[- ]?(\d{{4}})"
MONTH_NAME_DAY = rf"({_MONTH}) (\d{{1,2}}),? (\d{{4}})"
BEFORE_CLOCK = "(?:[t:]|,? +)"

_NOT_A_DATE = "is not a date such as 2026-04-03. For another spelling, set the option date_format"
_ZONED = "has a time zone, which {} would lose. Declare the column as timestamptz"
_NAIVE = "has no time zone, which timestamptz needs. Give it one (for a file, with the option tz)"
_TIMED = "has a time of day, which a date would lose"
_TOO_FINE = "is finer than a microsecond, or out of range. Round it first"


def parse_dates(text: pa.Array, type_name: str, notation: Notation) -> pa.Array:
    """Parse trimmed text as a date, time, timestamp or timestamptz."""
    if type_name == "time":
        stamps = map_distinct(text, lambda cell: f"1970-01-01 {_iso_time(cell)}")
        return _cast(stamps, pa.timestamp("us"), "is not a time of day").cast(pa.time64("us"))
    target = arrow_type(type_name)
    # Arrow would take the year 0000, which neither Python nor PostgreSQL has.
    if notation.date_format is None and not any_true(pc.starts_with(text, "0000")):
        with suppress(pa.ArrowInvalid):
            return text.cast(target)
    return map_distinct(text, lambda cell: _iso_datetime(cell, type_name, notation)).cast(target)


def convert_dates(values: pa.Array, type_name: str) -> pa.Array:
    """Convert among date, timestamp and timestamptz."""
    zoned = getattr(values.type, "tz", None) is not None
    if zoned != (type_name == "timestamptz"):
        raise BadValue(_ZONED.format(type_name) if zoned else _NAIVE)
    result = _cast(values, arrow_type(type_name), _TOO_FINE)
    if type_name == "date" and any_true(pc.not_equal(result.cast(values.type), values)):
        raise BadValue(_TIMED)
    return result


def convert_times(values: pa.Array) -> pa.Array:
    return _cast(values, pa.time64("us"), _TOO_FINE)


def convert_durations(values: pa.Array) -> pa.Array:
    microseconds = _cast(values, pa.duration("us"), _TOO_FINE).cast(pa.int64())

    def interval(count: int) -> tuple[int, int, int]:
        days, rest = divmod(abs(count), 86_400_000_000)
        sign = -1 if count < 0 else 1
        return 0, sign * days, sign * rest * 1000

    return map_distinct(microseconds, interval, _intervals)


def parse_intervals(text: pa.Array) -> pa.Array:
    """Parse ISO 8601 durations, such as P1DT2H30M."""
    whole = r"(?:(-?\d{1,6})%s)?"
    pattern = re.compile(
        f"P(?=.){whole % 'Y'}{whole % 'M'}{whole % 'D'}"
        rf"(?:T{whole % 'H'}{whole % 'M'}(?:(-?\d{{1,9}}(?:\.\d{{1,6}})?)S)?)?"
    )

    def interval(cell: str) -> tuple[int, int, int]:
        if not (match := pattern.fullmatch(cell)):
            raise BadValue("is not a duration such as P1DT2H30M")
        years, months, days, hours, minutes = (int(part or 0) for part in match.groups()[:5])
        microseconds = (hours * 60 + minutes) * 60_000_000 + round(float(match[6] or 0) * 1e6)
        return years * 12 + months, days, microseconds * 1000

    return map_distinct(text, interval, _intervals)


def _intervals(parts: list[tuple[int, int, int]]) -> pa.Array:
    return pa.array(parts, pa.month_day_nano_interval())


def _cast(values: pa.Array, target: pa.DataType, problem: str) -> pa.Array:
    try:
        return values.cast(target)
    except pa.ArrowInvalid:
        raise BadValue(problem) from None


def _iso_datetime(cell: str, type_name: str, notation: Notation) -> str:
    moment = parse_datetime(cell, notation)
    if type_name == "timestamptz":
        return (moment if moment.tzinfo else _localize(moment, notation.tz)).isoformat()
    if moment.tzinfo:
        raise BadValue(_ZONED.format(type_name))
    if type_name == "timestamp":
        return moment.isoformat()
    if moment.time() != datetime.min.time():
        raise BadValue(_TIMED)
    return moment.date().isoformat()


def _localize(moment: datetime, tz: str | None) -> datetime:
    if tz is None:
        raise BadValue(_NAIVE)
    local = moment.replace(tzinfo=ZoneInfo(tz))
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise BadValue(f"is skipped or repeated by a clock change in {tz}. Write its UTC offset")
    return local.astimezone(UTC)


def parse_datetime(cell: str, notation: Notation) -> datetime:
    """Parse one date or timestamp, in the given format or in any unambiguous one."""
    if notation.date_format:
        for clock in ("", " %H:%M:%S", " %H:%M"):
            with suppress(ValueError, re.error):
                return datetime.strptime(cell, notation.date_format + clock)
    year, month, day, rest = _split_date(cell.lower(), notation)
    stamp = f"{year}-{month:0>2}-{day:0>2}"
    if rest:
        if not (match := re.fullmatch(f"{BEFORE_CLOCK}({CLOCK})(?:{ZONE})?", rest)):
            raise BadValue(_NOT_A_DATE)
        zone = match.groups()[-1] or ""
        stamp += f"T{_iso_time(match[1])}{'Z' if zone.isalpha() else zone}"
    try:
        return datetime.fromisoformat(stamp)
    except ValueError:
        raise BadValue("is not a day or time that exists") from None


def _split_date(cell: str, notation: Notation) -> tuple[str, str, str, str]:
    """Return the year, the month, the day and the rest of the cell."""
    match = re.match(YEAR_FIRST, cell)
    # Besides the given format, 2026-04-03 is accepted, unless that format would read it otherwise.
    if notation.date_format and (not match or re.match(r"%Y.%d", notation.date_format)):
        raise BadValue(f"does not match the date_format {notation.date_format}")
    if match:
        year, month, day = match.groups()
    elif match := re.match(YEAR_LAST, cell):
        day, month, year = match.groups()
        if notation.day_first is None:
            raise BadValue(
                "is a date with the day or the month first, and the other dates do not settle "
                'which. Set the option date_format, as in "%d/%m/%Y" or "%m/%d/%Y"'
            )
        if not notation.day_first:
            day, month = month, day
    elif match := re.match(DAY_MONTH_NAME, cell):
        day, month, year = match.groups()
    elif match := re.match(MONTH_NAME_DAY, cell):
        month, day, year = match.groups()
    elif re.fullmatch(r"\d{5}(\.\d+)?", cell):
        raise BadValue("looks like a spreadsheet's day number. Format the cells as dates there")
    else:
        raise BadValue(_NOT_A_DATE)
    if not month.isdigit():
        month = str([name[:3] for name in _MONTHS].index(month[:3]) + 1)
    return year, month, day, cell[match.end() :]


def _iso_time(cell: str) -> str:
    if not (match := re.fullmatch(CLOCK, cell.lower())):
        raise BadValue("is not a time of day such as 14:30:00")
    hour, fraction = int(match[1]), (match[4] or "").rstrip("0")
    if len(fraction) > 6:
        raise BadValue(_TOO_FINE)
    if match[5] and hour <= 12:
        hour = hour % 12 + (12 if match[5] == "pm" else 0)
    return f"{hour:02}:{match[2]}:{match[3] or '00'}.{fraction:0<6}"
