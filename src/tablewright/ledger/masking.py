"""Masks text in what a ledger keeps of past runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any, Protocol

from tablewright.engines.location import Location
from tablewright.ledger.connection import TABLES, Connection
from tablewright.ledger.drivers import connect
from tablewright.ledger.transfer import paged_rows


class Masker(Protocol):
    def mask(self, text: str, /) -> str: ...

    def mask_json(self, text: str, /) -> str: ...


def mask_ledger(location: Location, masker: Masker, *, dry_run: bool) -> int:
    """Mask what runs logged, failed with and were called with. Return the number of records."""
    with closing(connect(location, create=False)) as ledger:
        changes = list(_changes(ledger, masker))
        if not dry_run:
            with ledger.transaction(durable=True):
                for statement, values in changes:
                    ledger.execute(statement, values)
            # Also if nothing was left to mask, since an interrupted call may have stopped here.
            ledger.wipe_deleted()
    return len(changes)


def _changes(ledger: Connection, masker: Masker) -> Iterator[tuple[str, list[Any]]]:
    for table, column, mask in (
        ("ledger_runs", "reason", masker.mask),
        ("ledger_details", "document", masker.mask_json),
        ("ledger_marks", "value", masker.mask_json),
    ):
        key = TABLES[table].partition(" ")[0]
        for identity, text in paged_rows(ledger, table, f"{key}, {column}"):
            if (masked := mask(text)) != text:
                yield f"update {table} set {column} = ? where {key} = ?", [masked, identity]
