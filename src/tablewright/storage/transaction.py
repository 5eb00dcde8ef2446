"""A write transaction. Every write adds rows with `append`, and removes them with `retire`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tablewright.declarations.names import fold
from tablewright.engines.base import Session
from tablewright.storage import catalog
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import Head, StoredTable, physical_names


@dataclass
class TableChange:
    """What this transaction has done to one table so far."""

    name: str
    rows_in: int = 0
    rows_out: int = 0
    # Keys that were both retired and appended, where the writer has counted them.
    changed: int | None = None
    writes: int = 0
    # The table gets a new version although no row may have changed.
    altered: bool = False
    # The commit is logged under the table even if that gets no new version, so nothing is due.
    noted: bool = False
    # The write may override `no_drop` and `arrives_within`.
    forced: bool = False

    @property
    def moved(self) -> bool:
        return bool(self.rows_in or self.rows_out or self.altered)


class Transaction(Snapshot):
    """A snapshot that can be written. Its rows get the version `next_version`."""

    def __init__(
        self,
        session: Session,
        entries: Mapping[str, str],
        message: str | None = None,
        run: str | None = None,
        token: str | None = None,
        *,
        next_version: int | None = None,
    ) -> None:
        self._entries = dict(entries)
        super().__init__(session, self._entries)
        self.next_version = self.version + 1 if next_version is None else next_version
        self.commit_id = catalog.new_id()
        self.began = datetime.now(UTC)
        self.message = message
        self.run = run
        self.token = token
        self.changes: dict[int, TableChange] = {}
        self.unsaved: dict[str, str | None] = {}
        # Remarks for the commit log, such as a forced write.
        self.remarks: list[str] = []
        # Called just before the commit, when no further row will change.
        self.before_commit: list[Callable[[], None]] = []
        # Called before an erasure with the table, and predicates for its current and past rows.
        self.on_erase: list[Callable[[StoredTable, str, str], None]] = []
        # Counts the changes made, to tell whether a failed step left any behind.
        self.steps = 0
        self.aborted = False
        # The last version written so far, for each table whose history was cleared.
        self._rewritten_to: dict[int, int] = {}

    @property
    def latest(self) -> int:
        moved = any(change.moved for change in self.changes.values())
        return self.next_version if moved else self.version

    def head(self, table_id: int) -> Head:
        head, change = super().head(table_id), self.changes.get(table_id)
        if change is None or not change.moved:
            return head
        return Head(
            self.next_version,
            head.rows + change.rows_in - change.rows_out,
            head.rows_in + change.rows_in,
            head.rows_out + change.rows_out,
            self.commit_id,
        )

    def change(self, table: StoredTable) -> TableChange:
        return self.changes.setdefault(table.id, TableChange(table.name))

    def set_entry(self, key: str, value: Any) -> None:
        """Store a JSON document with this commit; None removes it."""
        text = None if value is None else json.dumps(value, separators=(",", ":"))
        if text == self._entries.get(key):
            return
        self.steps += 1
        self.unsaved[key] = text
        if text is None:
            del self._entries[key]
        else:
            self._entries[key] = text

    def set_notes(self, space: str, notes: Mapping[str, str | None]) -> None:
        self.steps += 1
        catalog.write_notes(self.session, space, notes)

    def save(self, table: StoredTable) -> StoredTable:
        """Put a table's changed definition in the catalog."""
        self.set_entry(f"table/{fold(table.name)}", table.document())
        return self.table(table.name)

    def append(self, table: StoredTable, select: str) -> int:
        """Add the rows of a query whose columns are the table's, in the table's order."""
        columns = physical_names(table.columns)
        count = self.session.execute(
            f"insert into {table.current} ({columns}, valid_from) "
            f"select q.*, {self.session.parameter(self.next_version)} from ({select}) q"
        )
        self._count(table, count, 0)
        return count

    def retire(self, table: StoredTable, where: str = "true", using: str = "") -> int:
        """Move rows to the past. `where` reads the physical columns under the alias `t`.

        It may also read the relation `using`, in which no row has more than one match.
        """
        columns = ", ".join([*table.physical_types, "valid_from"])
        count = self.session.execute(
            f"with gone as (delete from {table.current} t {using and f'using {using} '}"
            f"where {where} returning {columns}) "
            f"insert into {table.past} ({columns}, valid_to) "
            f"select {columns}, {self.session.parameter(self.next_version)} from gone"
        )
        never_seen = 0
        if count and self.change(table).rows_in:
            never_seen = self.session.execute(
                f"delete from {table.past} "
                f"where valid_to = {self.next_version} and valid_from = {self.next_version}"
            )
        self._count(table, -never_seen, count - never_seen)
        return count

    def clear_history(self, table: StoredTable) -> None:
        """Delete every row of every version, so that `at_version` can write them again."""
        head = self.head(table.id)
        self.session.execute(f"delete from {table.current}")
        self.session.execute(f"delete from {table.past}")
        self.changes.pop(table.id, None)
        self.set_entry(f"head/{table.id}", head._replace(rows=0))
        self._rewritten_to[table.id] = -1

    @contextmanager
    def at_version(
        self, table: StoredTable, version: int
    ) -> Iterator[tuple[Transaction, StoredTable]]:
        """Write to a table at a past version, as part of this transaction.

        Yields a transaction whose writes get that version, and the table with the columns and key
        that it had then. Call `clear_history` first, and write the versions in ascending order.
        """
        last = self._rewritten_to.get(table.id, version)
        if not last < version <= self.version or table.id in self.changes:
            raise ValueError(f"Version {version} of {table.name} is written out of order.")
        head = self.head(table.id)
        past = Transaction(self.session, self._entries, next_version=version)
        yield past, replace(table, snapshot=past, layout_version=version)
        self.set_entry(f"head/{table.id}", head._replace(rows=past.head(table.id).rows))
        self._rewritten_to[table.id] = version

    def _count(self, table: StoredTable, rows_in: int, rows_out: int) -> None:
        if rows_in or rows_out:
            change = self.change(table)
            change.rows_in += rows_in
            change.rows_out += rows_out
            change.changed = None
            self.steps += 1
