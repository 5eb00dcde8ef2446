"""Converts between dates, time zones and instants (seconds since 1970; whole ones for slots)."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, tzinfo

from tablewright.errors import DefinitionError

Moment = datetime | date | str

DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1800, 3000)


def zone(name: str) -> tzinfo:
    """Return the time zone with this IANA name."""
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        raise DefinitionError(
            f'tz={name!r} is not a time zone. Use an IANA name, such as "Europe/Oslo".'
        ) from None


def local(instant: float, tz: tzinfo = UTC) -> datetime:
    """Return an instant as a zone-aware datetime."""
    return (_EPOCH + timedelta(seconds=instant)).astimezone(tz)


def wall_clock(instant: float, tz: tzinfo) -> datetime:
    """Return an instant as the naive datetime that a clock in `tz` shows."""
    return local(instant, tz).replace(tzinfo=None, fold=0)


def instant_of(wall: datetime, tz: tzinfo, fold: int = 0) -> int:
    """Return when a clock in `tz` first shows `wall`. A skipped time moves forward by the gap."""
    return int(wall.replace(tzinfo=tz, fold=fold).timestamp())


def midnight(day: date, tz: tzinfo) -> int:
    """Return the instant at which `day` begins in `tz`."""
    return instant_of(datetime.combine(day, time()), tz)


def add_months(wall: datetime, months: int) -> datetime:
    """Return the same day and time `months` later, or the last day of a month that is too short."""
    year, month = divmod(wall.year * 12 + wall.month - 1 + months, 12)
    first = date(year, month + 1, 1)
    last = (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)
    return wall.replace(year=year, month=month + 1, day=min(wall.day, last.day))


def parse_moment(value: Moment, keyword: str) -> datetime:
    """Return a date, a timestamp or their ISO text as a datetime, naive if it has no offset."""
    try:
        moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
    except (ValueError, TypeError):
        raise DefinitionError(
            f"{keyword}={value!r} is not a date or a time. "
            "Write it as 2026-03-01, or as 2026-03-01T06:00."
        ) from None
    if moment.year not in _YEARS:
        raise DefinitionError(f"{keyword} must lie in the years {_YEARS[0]} to {_YEARS[-1]}.")
    return moment


def parse_instant(value: Moment, keyword: str, tz: tzinfo = UTC) -> float:
    """Return the instant that `value` names. Without an offset it is read in `tz`."""
    moment = parse_moment(value, keyword)
    return (moment if moment.tzinfo else moment.replace(tzinfo=tz)).timestamp()
