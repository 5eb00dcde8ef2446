"""Chooses the date that a read is as of: the one that it names, or else a backfill's slot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING

from tablewright.errors import DefinitionError

if TYPE_CHECKING:
    from tablewright.engines.location import Location
    from tablewright.storage.database import Database
    from tablewright.storage.reads import Viewpoint
    from tablewright.storage.releases import Moment
    from tablewright.storage.snapshot import Snapshot
    from tablewright.storage.tables import StoredTable

_slots: ContextVar[Mapping[Location, datetime | None]] = ContextVar("tablewright_slots")


@contextmanager
def reading_at(location: Location, slot: datetime | None) -> Iterator[None]:
    """Make this thread read a store as of a slot, or as it is now, however it was opened."""
    token = _slots.set({**_slots.get({}), location: slot})
    try:
        yield
    finally:
        _slots.reset(token)


def viewpoint_of(
    database: Database, snap: Snapshot, version: int | None, as_of: Moment | None
) -> Viewpoint:
    from tablewright.storage.reads import Viewpoint

    moment = _backfill_slot(database, snap) if as_of is None else as_of
    if moment is None:
        return Viewpoint(version)
    from tablewright.refresh.as_of.viewpoint import AsOf

    return AsOf(snap, version, moment, is_slot=as_of is None)


def is_as_of_slot(database: Database, snap: Snapshot, table: StoredTable) -> bool:
    return bool(_backfill_slot(database, snap) and vintages_above(snap, [table]))


def refuse_in_backfill(database: Database, snap: Snapshot, table: StoredTable) -> None:
    """Raise if a record of a table's versions would show a backfill what came after its slot."""
    if is_as_of_slot(database, snap, table):
        raise DefinitionError(
            f"A backfill reads {table.name} as of its slot, but its changes, history and "
            "quarantine go by when rows were loaded. Compare two reads with as_of=."
        )


def vintages_above(snap: Snapshot, tables: Iterable[StoredTable]) -> list[StoredTable]:
    """The tables with vintages that these are, or derive from."""
    if not snap.any_table_has("vintages"):
        return []
    from tablewright.refresh.as_of.ancestry import Ancestry

    return Ancestry(snap, None).with_vintages(tables)


def _backfill_slot(database: Database, snap: Snapshot) -> datetime | None:
    slot = _slots.get({}).get(database.location, database.slot)
    return slot if slot and snap.any_table_has("vintages") else None
