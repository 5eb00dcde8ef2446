"""Computes a pipeline's slots (scheduled times), in constant time however old the start is."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from tablewright.schedule.instants import DAY, add_months, instant_of, midnight, wall_clock

MONTH = 28 * DAY
# This many steps span a calendar cycle, so filters that match none of them never match.
_SEARCH_STEPS = 20_000
_LAST_YEAR = 9000
_SECOND = timedelta(seconds=1)


class Filters(NamedTuple):
    """The hours, days and months that slots are limited to. Empty means all."""

    hours: tuple[int, ...] = ()
    days: tuple[int, ...] = ()
    weekdays: tuple[int, ...] = ()
    months: tuple[int, ...] = ()

    def excluded_span(self, wall: datetime) -> tuple[datetime, datetime] | None:
        """Return the month, day or hour around `wall` that is filtered out, or None."""
        hour = wall.replace(minute=0, second=0)
        day = hour.replace(hour=0)
        if self.months and wall.month not in self.months:
            return day.replace(day=1), add_months(day.replace(day=1), 1)
        if (self.days and wall.day not in self.days) or (
            self.weekdays and wall.weekday() not in self.weekdays
        ):
            return day, day + timedelta(days=1)
        if self.hours and wall.hour not in self.hours:
            return hour, hour + timedelta(hours=1)
        return None


class Cadence(ABC):
    """An increasing sequence of slots, from `first` on if that is given."""

    def __init__(self, tz: tzinfo, first: int | None, period: int, rule: object) -> None:
        self.tz = tz
        self.first = first
        self.period = period
        """The nominal seconds between slots; a month counts 28 days."""
        self.fingerprint = f"{tz} {first} {rule}"
        """Changes when the schedule is edited."""

    def after(self, instant: float) -> int | None:
        """Return the first slot later than `instant`."""
        second = math.floor(instant)
        return self._search(second + 1 if self.first is None else max(second + 1, self.first), 1)

    def latest(self, instant: float) -> int | None:
        """Return the last slot that is not later than `instant`."""
        slot = self._search(math.floor(instant), -1)
        return None if slot is None or (self.first is not None and slot < self.first) else slot

    def between(self, start: float, end: float = math.inf) -> Iterator[int]:
        """Yield the slots later than `start`, up to and including `end`."""
        slot = self.after(start)
        while slot is not None and slot <= end:
            yield slot
            slot = self.after(slot)

    @abstractmethod
    def _search(self, instant: int, direction: int) -> int | None:
        """Return the nearest slot at or beyond `instant`, forwards (1) or backwards (-1)."""


class ElapsedCadence(Cadence):
    """Steps of under a day, in elapsed time, which clock changes do not affect."""

    def __init__(
        self, tz: tzinfo, first: int | None, anchor: int, step: int, filters: Filters
    ) -> None:
        super().__init__(tz, first, step, (anchor % step, step, *filters))
        self._anchor = anchor
        self._filters = filters

    def _search(self, instant: int, direction: int) -> int | None:
        for _ in range(_SEARCH_STEPS):
            instant += direction * (direction * (self._anchor - instant) % self.period)
            if not any(self._filters):
                return instant
            wall = wall_clock(instant, self.tz)
            span = self._filters.excluded_span(wall)
            if span is None:
                return instant
            edge = span[1] if direction > 0 else span[0] - _SECOND
            jump = edge - wall
            # A clock change could carry a jump past the edge, so it is approached in halves.
            while abs(jump) > _SECOND and (
                wall_clock(instant + jump // _SECOND, self.tz) != wall + jump
            ):
                jump = jump // _SECOND // 2 * _SECOND
            instant += jump // _SECOND
        return None


class WallClockCadence(Cadence):
    """Steps of a day or more, in `seconds` on the clock or in calendar `months`."""

    def __init__(
        self,
        tz: tzinfo,
        first: int | None,
        anchor: datetime,
        filters: Filters,
        *,
        seconds: int = 0,
        months: int = 0,
    ) -> None:
        rule = (anchor.isoformat(), seconds, months, *filters)
        super().__init__(tz, first, seconds or months * MONTH, rule)
        self._anchor = anchor
        self._filters = filters
        self._months = months

    def _search(self, instant: int, direction: int) -> int | None:
        # One step back, since a clock change can carry a slot across `instant`.
        start = self._steps_until(wall_clock(instant, self.tz)) - direction
        for step in range(start, start + direction * _SEARCH_STEPS, direction):
            try:
                wall = self._wall_time(step)
            except (OverflowError, ValueError):
                break
            if not 1 < wall.year < _LAST_YEAR:
                break
            if not self._filters.excluded_span(wall):
                slot = instant_of(wall, self.tz)
                if direction * (slot - instant) >= 0:
                    return slot
        return None

    def _steps_until(self, wall: datetime) -> int:
        if self._months:
            months = (wall.year - self._anchor.year) * 12 + wall.month - self._anchor.month
            return months // self._months
        return (wall - self._anchor) // timedelta(seconds=self.period)

    def _wall_time(self, step: int) -> datetime:
        if self._months:
            return add_months(self._anchor, step * self._months)
        return self._anchor + timedelta(seconds=step * self.period)


def end_of_period(slot: int, period: int, tz: tzinfo) -> int:
    """Return the end of the calendar period, such as the hour or the month, that holds `slot`."""
    wall = wall_clock(slot, tz)
    if period < DAY:
        return slot + period - (wall.hour * 3600 + wall.minute * 60 + wall.second) % period
    if period < MONTH:
        days = 1 if period < 7 * DAY else 7 - wall.weekday()
        return midnight(wall.date() + timedelta(days=days), tz)
    months = max(length for length in (1, 3, 12) if length * MONTH <= period)
    return midnight(add_months(wall.replace(day=1), months - (wall.month - 1) % months).date(), tz)
