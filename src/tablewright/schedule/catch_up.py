"""Applies `catch_up=`: which slot is due, and which were missed. `tick` is a length in seconds."""

from __future__ import annotations

import math
from itertools import islice
from typing import NamedTuple

from tablewright.errors import DefinitionError
from tablewright.schedule.cadence import Cadence, end_of_period

_MAX_COUNTED_SLOTS = 2_000


class Cursor(NamedTuple):
    """A pipeline's progress. No slot up to `position` is still due."""

    position: int
    fingerprint: str
    period: int
    served: int | None = None
    """The last slot for which a run was started."""


class Missed(NamedTuple):
    """The slots from `first` to `last`. `slots` is None when there are too many to count."""

    first: int
    last: int
    slots: int | None


class Due(NamedTuple):
    """The slot to run now, the missed slots, and the cursor once both are recorded."""

    slot: int | None
    missed: Missed | None
    cursor: Cursor


def align_cursor(
    cursor: Cursor | None, cadence: Cadence, now: float, tick: float | None, last_tick: float | None
) -> Cursor:
    """Return a cursor for `cadence`. It changes if the pipeline is new or its schedule edited."""
    if cursor is None:
        start = now - _required(tick, "to tell whether a pipeline that has never run is due")
        return Cursor(math.floor(start), cadence.fingerprint, cadence.period)
    if cursor.fingerprint == cadence.fingerprint:
        return cursor
    position = cursor.position
    if cursor.served is not None:
        period = min(cursor.period, cadence.period)
        position = max(position, end_of_period(cursor.served, period, cadence.tz) - 1)
    # The new schedule did not apply at the last tick, so at most one earlier slot is due.
    if last_tick is not None and (latest := cadence.latest(now)) is not None:
        position = max(position, min(math.floor(last_tick), latest - 1))
    return Cursor(position, cadence.fingerprint, cadence.period, cursor.served)


def due_slot(
    cursor: Cursor, cadence: Cadence, catch_up: str, now: float, tick: float | None
) -> Due:
    """Return which of the slots between the cursor and `now` to run, and which were missed."""
    first = cadence.after(cursor.position)
    if first is None or first > now:
        return Due(None, None, cursor)
    slot = first if catch_up == "all" else cadence.latest(now) or first
    if catch_up == "none" and slot <= now - _required(tick, 'for catch_up="none"'):
        return Due(None, _missed(cadence, first, slot), cursor._replace(position=slot))
    missed = _missed(cadence, first, cadence.latest(slot - 1) or first) if slot > first else None
    return Due(slot, missed, cursor._replace(position=slot, served=slot))


def _missed(cadence: Cadence, first: int, last: int) -> Missed:
    count = sum(1 for _ in islice(cadence.between(first - 1, last), _MAX_COUNTED_SLOTS + 1))
    return Missed(first, last, count if count <= _MAX_COUNTED_SLOTS else None)


def _required(tick: float | None, purpose: str) -> float:
    if tick is None:
        raise DefinitionError(
            f"tick is not set, and is needed {purpose}. It is how often `run` is called: "
            'put tick = "15 minutes" in tablewright.toml, or pass it to run.'
        )
    return tick
