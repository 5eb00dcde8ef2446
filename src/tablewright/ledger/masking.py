"""Masks text in what a ledger keeps of past runs."""

from __future__ import annotations

import json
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
        ("ledger_details", "document", lambda text: _masked_details(text, masker)),
        ("ledger_marks", "value", masker.mask_json),
    ):
        key = TABLES[table].partition(" ")[0]
        for identity, text in paged_rows(ledger, table, f"{key}, {column}"):
            if (masked := mask(text)) != text:
                yield f"update {table} set {column} = ? where {key} = ?", [masked, identity]


def _masked_details(text: str, masker: Masker) -> str:
    details = json.loads(text)
    # A metric's value may be a number or a dict, and the column's name may be the metric's.
    for metric in details.get("metrics", ()):
        shown = f"{masker.mask(metric[0])}={metric[1]}"
        if (masked := masker.mask(shown)) != shown:
            metric[1] = masked.partition("=")[2]
            text = json.dumps(details)
    return masker.mask_json(text)
