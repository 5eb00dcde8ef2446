"""Mirrors a Delta table, through its change feed where that works and otherwise by diff."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from typing import TYPE_CHECKING, Any

from tablewright.api.declare import validate_checks
from tablewright.api.inputs import input_rules
from tablewright.declarations.delta import Delta
from tablewright.declarations.names import fold, unused_name
from tablewright.declarations.table import Table
from tablewright.declarations.types import widens
from tablewright.engines.rows import Rows
from tablewright.engines.types import column_type
from tablewright.errors import (
    Conflict,
    DataError,
    LockError,
    NotFoundError,
    RefreshError,
    SchemaError,
    StoreError,
)
from tablewright.formats.delta import DeltaFolder
from tablewright.formats.read import read_rows
from tablewright.kinds.mirror import source_entry
from tablewright.kinds.registry import kind_of
from tablewright.refresh.report import Notice, RefreshReport, SinkWrite, SourceChange, StageRefresh
from tablewright.storage import schema, writes
from tablewright.storage.key_checks import require_valid_added_keys
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write

if TYPE_CHECKING:
    from tablewright.api.store import Store


def load(store: Store, declaration: Table, *, full: bool) -> StageRefresh:
    """Make the table equal its source. What was read is recorded in the same commit."""
    if declaration.columns is None and declaration.extra is None:
        declaration = copy(declaration)
        declaration.extra = "add"
    store.table(declaration)
    return _MirrorRefresh(store, declaration).refresh(full)


def notices(store: Store, declaration: Table) -> list[Notice]:
    """A Delta table loads whole or not at all, so there are none."""
    return []


class _MirrorRefresh:
    def __init__(self, store: Store, declaration: Table) -> None:
        self._store = store
        self._declaration = declaration
        self._entry = source_entry(declaration.name)
        # The record is read before the source, so that the source is never the older of the two.
        with store.database.read() as snap:
            self._table = snap.find(declaration.name)
            self._seen: dict[str, Any] | None = snap.entry(self._entry)
            self._head = self._own_version(snap)
        assert isinstance(declaration.source, Delta)
        self._folder = DeltaFolder(declaration.source)
        if not self._folder.exists:
            raise NotFoundError(
                f"There is no Delta table at {declaration.source}. {declaration.name} is unchanged."
            )
        self._commit = self._folder.commit_id(self._folder.version)
        self._options = self._table.options if self._table else declaration.options()
        self._message = f"{declaration.source} at version {self._folder.version}"

    def refresh(self, full: bool) -> StageRefresh:
        reason = self._reason_to_compare() or ("asked for" if full else None)
        if reason is None and self._seen and self._seen["version"] == self._folder.version:
            return self._report("unchanged", "", Write(self._head or 0, 0, 0, 0))
        if reason is None:
            reason = self._reason_against_feed()
        if reason is None:
            try:
                return self._report("incremental", "the change feed", self._follow_feed())
            except (Conflict, LockError):
                raise
            except RefreshError:
                reason = "the change feed cannot be read, as after a vacuum"
            except (DataError, StoreError):
                # The fault may be in a row that is gone again. If not, the diff reports it.
                reason = "the change feed does not fit the table"
        return self._report("full", reason, self._compare())

    def _reason_to_compare(self) -> str | None:
        if self._seen is None:
            return "first refresh"
        version = self._seen["version"]
        if self._seen["id"] != self._folder.identity:
            return "the Delta table was recreated"
        if not self._seen.get("commit"):
            return "the Delta commit that was last read is not known"
        is_latest = version == self._folder.version
        if self._seen["commit"] != (self._commit if is_latest else self._folder.commit_id(version)):
            return "the Delta table was restored, or its log no longer has the version last read"
        if self._seen["head"] != self._head:
            return "the table was written to since it was mirrored"
        return None

    def _reason_against_feed(self) -> str | None:
        if not self._folder.has_feed:
            return "the Delta table has no change feed"
        if self._seen and self._seen["schema"] != self._schema():
            return "the Delta table's columns changed"
        if self._options.get("vintages"):
            return "the table has vintages"
        return "the table has a tolerance" if self._options.get("tolerance") else None

    def _compare(self) -> Write:
        columns = self._columns()
        with self._read(self._folder.rows(), columns) as rows, self._writing(rows) as tx:
            reshaped = self._table is not None and columns != self._table.types
            if reshaped:
                self._reshape(tx, rows.columns)
            write = self._store.table(self._declaration).replace(rows)
            if reshaped:
                validate_checks(tx, tx.table(self._declaration.name))
            self._record(tx)
        return write

    def _follow_feed(self) -> Write:
        assert self._seen is not None and self._table is not None
        weight = unused_name("weight", [*self._table.types, *self._folder.schema.names])
        changes = self._folder.changes(self._seen["version"], weight)
        columns = self._table.types | {weight: "integer"}
        with self._read(changes, columns) as rows, self._writing(rows) as tx:
            kind = kind_of(tx.table(self._declaration.name))
            target = kind.write_target()
            write = writes.apply_signed(tx, target, tx.session.stage(rows), weight)
            # Delta enforces no key.
            if target.key and (write.added or write.changed):
                require_valid_added_keys(tx, target)
            kind.after_write(tx)
            self._record(tx)
        return write

    def _columns(self) -> dict[str, str]:
        """The stored columns. Unless declared, they follow those that the source drops or retypes.

        A type that was altered in the store stays, for as long as the source's stays.
        """
        stored = self._table.types if self._table else {}
        if self._declaration.columns or not self._seen or self._seen["schema"] == self._schema():
            return stored
        before, now = self._seen.get("types", {}), self._source_types()
        fields = {fold(field.name): field for field in self._folder.schema}
        columns = {}
        for name, own in stored.items():
            if (key := fold(name)) in fields:
                wanted = own if before.get(key) == now[key] else column_type(fields[key])
                columns[name] = own if widens(wanted, own) else wanted
        return columns

    def _reshape(self, tx: Transaction, columns: Mapping[str, str]) -> None:
        table = tx.table(self._declaration.name)
        dropped = [name for name in table.types if name not in columns]
        if self._options.get("corrections") or self._options.get("vintages"):
            kept = [name for name in table.types if name in columns]
            lost = dropped + [name for name in kept if not widens(table.types[name], columns[name])]
        else:
            lost = [name for name in table.key if name in dropped]
        if lost:
            raise SchemaError(
                f"{self._declaration.source} has dropped or retyped {lost}, on which the "
                f"key, the corrections or the vintages of {table.name} depend. If that is meant, "
                f"first make the same change with store.table({table.name!r}).alter(...)."
            )
        kind = kind_of(table)
        schema.reshape(tx, kind.write_target(), columns, table.key)
        kind.after_rename(tx, dict.fromkeys(map(fold, dropped)))
        kind.after_write(tx)

    def _read(self, batches: object, columns: dict[str, str]) -> AbstractContextManager[Rows]:
        return read_rows(batches, **input_rules(self._declaration.name, columns, self._options))

    @contextmanager
    def _writing(self, rows: Rows) -> Iterator[Transaction]:
        with self._store.database.write(message=self._message, rows=[rows]) as tx:
            if tx.entry(self._entry) != self._seen or self._own_version(tx) != self._head:
                raise Conflict(f"Another writer keeps changing {self._declaration.name}.")
            yield tx

    def _record(self, tx: Transaction) -> None:
        source = {"id": self._folder.identity, "version": self._folder.version}
        source |= {"commit": self._commit, "schema": self._schema(), "types": self._source_types()}
        tx.set_entry(self._entry, source | {"head": self._own_version(tx)})

    def _own_version(self, snap: Snapshot) -> int | None:
        table = snap.find(self._declaration.name)
        return kind_of(table).write_target().head.version if table else None

    def _schema(self) -> str:
        columns = [(field.name, str(field.type)) for field in self._folder.schema]
        return hashlib.sha256(repr(columns).encode()).hexdigest()

    def _source_types(self) -> dict[str, str]:
        return {fold(field.name): str(field.type) for field in self._folder.schema}

    def _report(self, strategy: str, reason: str, write: Write) -> StageRefresh:
        rows_in, rows_out = write.added + write.changed, write.removed + write.changed
        since = self._seen["version"] if self._seen else None
        source = str(self._declaration.source)
        change = SourceChange(source, since, self._folder.version, rows_in, rows_out)
        mode = "created" if self._seen is None else "merge" if write else "skipped"
        return StageRefresh(
            self._declaration.name,
            transform=source,
            strategy=strategy,
            reason=reason,
            report=RefreshReport([change], strategy, reason),
            write=SinkWrite(mode, write.version, rows_in, rows_out),
            barred=write.barred,
        )
