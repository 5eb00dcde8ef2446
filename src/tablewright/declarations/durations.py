"""Parses durations such as `15 minutes`."""

from datetime import timedelta

from tablewright.errors import DefinitionError

Duration = str | int | float | timedelta

UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_YEAR_SECONDS = 365 * UNIT_SECONDS["day"]
_NOMINAL_SECONDS = {**UNIT_SECONDS, "month": 30 * UNIT_SECONDS["day"], "year": _YEAR_SECONDS}
_LONGEST = 1000 * _YEAR_SECONDS


def seconds(value: Duration, keyword: str) -> float:
    """Return a duration in seconds. A month is 30 days and a year 365. Errors name `keyword`."""
    length = -1.0
    if isinstance(value, timedelta):
        length = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        length = float(value)
    elif isinstance(value, str):
        amount, _, unit = value.strip().lower().partition(" ")
        unit = unit.strip().removesuffix("s")
        if amount.replace(".", "", 1).isdecimal() and unit in _NOMINAL_SECONDS:
            length = float(amount) * _NOMINAL_SECONDS[unit]
    if not 0 <= length <= _LONGEST:
        raise DefinitionError(
            f"{keyword}={value!r} is not a length of time. "
            'Write a number and a unit, such as "90 seconds", "15 minutes" or "7 days".'
        )
    return length


def positive_seconds(value: Duration, keyword: str) -> float:
    """Like `seconds`, but raise if the duration is zero."""
    length = seconds(value, keyword)
    if not length:
        raise DefinitionError(f"{keyword} must be longer than zero.")
    return length
