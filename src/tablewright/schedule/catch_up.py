"""Which slot a pipeline owes, given how far it has been served. Pure."""

from __future__ import annotations

import math
from itertools import islice
from typing import NamedTuple

from tablewright.errors import DefinitionError
from tablewright.schedule.cadence import Cadence, end_of_period

_COUNTED_SLOTS = 2_000


class Cursor(NamedTuple):
    """Every slot up to `position` is settled: run, recorded as missed, or before its time."""

    position: int
    fingerprint: str
    period: int
    served: int | None = None
    """The last slot that was taken up."""


class Missed(NamedTuple):
    """The slots from `first` to `last`. `slots` is None when there are too many to count."""

    first: int
    last: int
    slots: int | None


class Owed(NamedTuple):
    """The slot to run now, those passed over, and the cursor once both are recorded."""

    slot: int | None
    missed: Missed | None
    cursor: Cursor


def align(
    cursor: Cursor | None, cadence: Cadence, now: float, tick: float | None, last_tick: float | None
) -> Cursor:
    """A cursor for `cadence`: the same one, unless the pipeline is new or its schedule edited."""
    if cursor is None:
        start = now - _needed(tick, "to tell whether a pipeline that has never run is due")
        return Cursor(math.floor(start), cadence.fingerprint, cadence.period)
    if cursor.fingerprint == cadence.fingerprint:
        return cursor
    position = cursor.position
    if cursor.served is not None:
        period = min(cursor.period, cadence.period)
        position = max(position, end_of_period(cursor.served, period, cadence.tz) - 1)
    # The new schedule was not in force at the last tick, so it owes at most one slot from before.
    if last_tick is not None and (latest := cadence.latest(now)) is not None:
        position = max(position, min(math.floor(last_tick), latest - 1))
    return Cursor(position, cadence.fingerprint, cadence.period, cursor.served)


def owed(cursor: Cursor, cadence: Cadence, catch_up: str, now: float, tick: float | None) -> Owed:
    """What to do about the slots between the cursor and `now`."""
    first = cadence.after(cursor.position)
    if first is None or first > now:
        return Owed(None, None, cursor)
    slot = first if catch_up == "all" else cadence.latest(now) or first
    if catch_up == "none" and slot <= now - _needed(tick, 'for catch_up="none"'):
        return Owed(None, _missed(cadence, first, slot), cursor._replace(position=slot))
    missed = _missed(cadence, first, cadence.latest(slot - 1) or first) if slot > first else None
    return Owed(slot, missed, cursor._replace(position=slot, served=slot))


def _missed(cadence: Cadence, first: int, last: int) -> Missed:
    count = sum(1 for _ in islice(cadence.between(first - 1, last), _COUNTED_SLOTS + 1))
    return Missed(first, last, count if count <= _COUNTED_SLOTS else None)


def _needed(tick: float | None, purpose: str) -> float:
    if tick is None:
        raise DefinitionError(
            f"tick is not set, and is needed {purpose}. It is how often `run` is called: "
            'put tick = "15 minutes" in tablewright.toml, or pass it to run.'
        )
    return tick
