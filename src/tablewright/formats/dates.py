"""Converts between the types of dates, times and intervals without loss, and parses intervals."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.engines.types import arrow_type
from tablewright.formats.arrays import any_true, integers, map_distinct
from tablewright.formats.notation import BadValue

TOO_FINE = "is finer than a microsecond, or out of range. Round it first"
_ZONED = "has a time zone, which {} would lose. Declare the column as timestamptz"
_NAIVE = "has no time zone, which timestamptz needs. Give it one (for a file, with the option tz)"
_DAY = 86_400_000_000


def convert_dates(values: pa.Array, type_name: str, tz: str | None) -> pa.Array:
    """Convert among date, timestamp and timestamptz. `tz` is the zone of values without one."""
    zoned = getattr(values.type, "tz", None) is not None
    if tz and not zoned and type_name == "timestamptz":
        return _localized(_cast(values, pa.timestamp("us")), ZoneInfo(tz))
    if zoned != (type_name == "timestamptz"):
        raise BadValue(_ZONED.format(type_name) if zoned else _NAIVE)
    result = _cast(values, arrow_type(type_name))
    if type_name == "date" and any_true(pc.not_equal(result.cast(values.type), values)):
        raise BadValue("has a time of day, which a date would lose")
    return result


def _localized(local: pa.Array, zone: ZoneInfo) -> pa.Array:
    """Look up the offset once a day, except on the days when the clocks change.

    Arrow's own function needs the system's zone files, and knows no summer time after 2037.
    """

    def offset(*times: int) -> int | None:
        try:
            moments = [datetime(1970, 1, 1) + timedelta(microseconds=time) for time in times]
        except OverflowError:
            raise BadValue("is out of the range of years that have a time zone") from None
        found = {zone.utcoffset(each.replace(fold=fold)) for each in moments for fold in (0, 1)}
        return (found.pop() or timedelta()) // timedelta.resolution if len(found) == 1 else None

    days, times = local.cast(pa.date32()).cast(pa.int32()), local.cast(pa.int64())
    offsets = map_distinct(days, lambda day: offset(day * _DAY, (day + 1) * _DAY - 1), integers)
    changing = pc.and_(offsets.is_null(), times.is_valid())
    if any_true(changing):
        exact = map_distinct(times.filter(changing), offset, integers)
        if exact.null_count:
            raise BadValue(
                f"is skipped or repeated by a clock change in {zone}. Write its UTC offset"
            )
        offsets = pc.replace_with_mask(offsets, changing, exact)
    return pc.subtract(times, offsets).cast(arrow_type("timestamptz"))


def convert_times(values: pa.Array) -> pa.Array:
    return _cast(values, pa.time64("us"))


def convert_durations(values: pa.Array) -> pa.Array:
    microseconds = _cast(values, pa.duration("us")).cast(pa.int64())

    def interval(count: int) -> tuple[int, int, int]:
        days, rest = divmod(abs(count), _DAY)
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


def _cast(values: pa.Array, target: pa.DataType) -> pa.Array:
    try:
        return values.cast(target)
    except pa.ArrowInvalid:
        raise BadValue(TOO_FINE) from None
