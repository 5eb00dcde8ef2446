"""Parses and validates the cadence keywords: every, cron, start, tz, hours, days and months.

A new keyword also needs an entry in `declarations.pipeline.CADENCE_KEYWORDS`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from tablewright.declarations.durations import UNIT_SECONDS
from tablewright.errors import DefinitionError
from tablewright.schedule.cadence import Cadence, ElapsedCadence, Filters, WallClockCadence
from tablewright.schedule.instants import DAY, instant_of, parse_moment, wall_clock, zone

DEFAULT_EVERY = "1 day"
_DEFAULT_ANCHOR = datetime(2024, 1, 1)  # a Monday, in a month of 31 days
_UNIT_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_NAMED_STEPS = {
    "hourly": "1 hour",
    "daily": "1 day",
    "weekly": "1 week",
    "biweekly": "2 weeks",
    "monthly": "1 month",
    "quarterly": "3 months",
    "yearly": "1 year",
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY_NUMBERS = {name: n for n, day in enumerate(_WEEKDAYS) for name in (day, day[:3])}
_MAX_YEARS = 100


def parse_cadence(
    every: str | None = None,
    cron: str | None = None,
    start: str | date | None = None,
    tz: str = "UTC",
    hours: Any = None,
    days: Any = None,
    months: Any = None,
) -> Cadence:
    """Return the cadence that these keywords of `@tw.pipeline` describe."""
    filters = parse_filters(hours, days, months)
    if cron is None:
        cadence = _step_cadence(DEFAULT_EVERY if every is None else every, start, zone(tz), filters)
    elif every is not None or any(filters) or not isinstance(cron, str):
        raise DefinitionError(
            "cron= is one piece of text that says it all. Drop every=, hours=, days= and months=."
        )
    else:
        from tablewright.schedule.cron import CronCadence

        first = None if start is None else _instant(parse_moment(start, "start"), zone(tz))
        cadence = CronCadence(zone(tz), first, cron)
    if (cron or any(filters)) and cadence.after(_instant(_DEFAULT_ANCHOR, cadence.tz)) is None:
        raise DefinitionError(
            "No slot ever passes this schedule's hours, days and months, so it would never run. "
            "Loosen them, or move start= so that the steps meet them."
        )
    return cadence


def _step_cadence(every: str, start: object, tz: tzinfo, filters: Filters) -> Cadence:
    count, unit = _parse_every(every)
    seconds, months = count * UNIT_SECONDS.get(unit, 0), count * _UNIT_MONTHS.get(unit, 0)
    if max(seconds / DAY / 365, months / 12) > _MAX_YEARS:
        raise DefinitionError(f"every={every!r} is more than {_MAX_YEARS} years.")
    is_elapsed = 0 < seconds < DAY
    for keyword, is_set, fits, steps in (
        ("hours", filters.hours, is_elapsed, "steps of under a day"),
        ("days", filters.days or filters.weekdays, seconds and unit != "week", "days or finer"),
        ("months", filters.months, unit != "year", "months or finer"),
    ):
        if is_set and not fits:
            raise DefinitionError(
                f"{keyword}= filters {steps}, not every={every!r}. "
                "Use a shorter step, or say when with start=."
            )
    anchor, first = _parse_phase(start, unit), None
    if anchor is None:
        anchor = parse_moment(start, "start").replace(microsecond=0)  # type: ignore[arg-type]
        first = _instant(anchor, tz)
    if is_elapsed:
        return ElapsedCadence(tz, first, _instant(anchor, tz), seconds, filters)
    if anchor.tzinfo:
        anchor = wall_clock(anchor.timestamp(), tz)
        first = instant_of(anchor, tz)
    return WallClockCadence(tz, first, anchor, filters, seconds=seconds, months=months)


def _instant(moment: datetime, tz: tzinfo) -> int:
    return int(moment.timestamp()) if moment.tzinfo else instant_of(moment, tz)


def _parse_every(every: object) -> tuple[int, str]:
    text = every.strip().lower() if isinstance(every, str) else ""
    count, _, unit = _NAMED_STEPS.get(text, text).partition(" ")
    unit = unit.strip().removesuffix("s")
    is_count = count.isdecimal() and len(count) < 12 and int(count) > 0
    if not is_count or (unit not in UNIT_SECONDS and unit not in _UNIT_MONTHS):
        raise DefinitionError(
            f"every={every!r} is not a frequency. Write a whole number of seconds, minutes, hours, "
            f'days, weeks, months or years, such as "2 hours", or one of {", ".join(_NAMED_STEPS)}.'
        )
    return int(count), unit


def _parse_phase(start: object, unit: str) -> datetime | None:
    """Return the anchor for a `start` without a date, such as "Mon 04:00", or else None."""
    if start is None:
        return _DEFAULT_ANCHOR
    text = str(start).strip().lower()
    if isinstance(start, date) or (len(text) > 4 and text[:4].isdecimal()):
        return None
    match = re.fullmatch(r"([a-z]+|\d\d?(?![\d:]))? *(?:(\d\d?):(\d\d)(?::(\d\d))?)?", text)
    try:
        if not match or not text:
            raise ValueError
        day, *clock = match.groups("")
        anchor = datetime.combine(_DEFAULT_ANCHOR, time(*(int(part or 0) for part in clock)))  # type: ignore[arg-type]
        if day.isdecimal():
            anchor = anchor.replace(day=int(day))
        elif day:
            anchor += timedelta(days=_WEEKDAY_NUMBERS[day])
    except (ValueError, KeyError):
        raise DefinitionError(
            f"start={start!r} is not a start. Write a date, a timestamp, "
            '"08:00", "Mon 04:00" (for weeks) or "15 04:00" (for months).'
        ) from None
    if day.isalpha() and unit != "week":
        raise DefinitionError(
            f"start={start!r} names a weekday, which needs every= in weeks. "
            "For other steps, filter with days=."
        )
    if day.isdecimal() and unit not in ("month", "quarter"):
        raise DefinitionError(
            f"start={start!r} names a day of the month, which needs every= in months. "
            'For a time of day, write "08:00".'
        )
    return anchor


def parse_filters(hours: Any, days: Any, months: Any) -> Filters:
    listed = _as_list(days, "days")
    weekdays = {_WEEKDAY_NUMBERS.get(str(day).lower(), -1) for day in listed}
    if listed and -1 not in weekdays:
        days = None
    else:
        days, weekdays = listed or None, set()
    return Filters(
        _parse_numbers(hours, "hours", range(24)),
        _parse_numbers(days, "days", range(1, 32), ', or names from "Mon" to "Sun", but not both'),
        tuple(sorted(weekdays)),
        _parse_numbers(months, "months", range(1, 13)),
    )


def _as_list(value: Any, keyword: str) -> list[Any]:
    if value is None:
        return []
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise DefinitionError(f"{keyword}= is empty, so the pipeline would never run. Drop it.")
    return values


def _parse_numbers(value: Any, keyword: str, allowed: range, hint: str = "") -> tuple[int, ...]:
    values = _as_list(value, keyword)
    if not all(type(number) is int and number in allowed for number in values):
        raise DefinitionError(
            f"{keyword}={value!r} must be whole numbers from {allowed[0]} to {allowed[-1]}{hint}."
        )
    return tuple(sorted(set(values)))
