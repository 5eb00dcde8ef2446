"""Copies a ledger, for a backup or for a move between engines."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from tablewright.engines.location import Location
from tablewright.errors import StoreError
from tablewright.ledger.connection import TABLES, Connection
from tablewright.ledger.drivers import connect

_PAGE = 2_000


def copy_ledger(source: Location, target: Location, *, replace: bool = False) -> None:
    """Copy one consistent state of a ledger, all or nothing, while ticks go on.

    Runs in progress count as crashed in the copy. Copy the ledger before its store: a run
    that is then recovered finds its token committed, and publishes nothing twice.
    """
    with (
        closing(connect(source, create=False)) as origin,
        closing(connect(target, create=True)) as copy,
        origin.transaction(write=False),
        copy.transaction(durable=True),
    ):
        if not replace and copy.execute("select 1 from ledger_runs limit 1"):
            raise StoreError(f"{target.display} already has recorded runs. Copy to a new store.")
        for table in TABLES:
            copy.execute(f"delete from {table}")
            copy.insert_many(table, paged_rows(origin, table))


def paged_rows(origin: Connection, table: str, columns: str = "*") -> Iterator[tuple[Any, ...]]:
    """Read a table of any size. The first of the `columns` must be its key."""
    key = TABLES[table].partition(" ")[0]
    page = origin.execute(f"select {columns} from {table} order by {key} limit {_PAGE}")
    while page:
        yield from page
        page = origin.execute(
            f"select {columns} from {table} where {key} > ? order by {key} limit {_PAGE}",
            [page[-1][0]],
        )
