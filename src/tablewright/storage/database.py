"""Opens snapshots and transactions on a store."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tablewright.declarations.names import fold
from tablewright.declarations.table import Table
from tablewright.engines.base import Session, TableInUse
from tablewright.engines.location import Location
from tablewright.engines.registry import open_engine
from tablewright.errors import NotFoundError, StoreError
from tablewright.schedule.instants import zone
from tablewright.storage import catalog, migration
from tablewright.storage.commits import prepare_commit
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

if TYPE_CHECKING:
    from datetime import datetime

    from tablewright.engines.rows import Rows

T = TypeVar("T")
LOCK_TIMEOUT_SECONDS = 600.0
LINGER_SECONDS = 0.5


class Database:
    """The database of one store. Threads may share it; each has its own transaction."""

    def __init__(
        self,
        url: str | os.PathLike[str] | Location,
        *,
        lock_timeout: float = LOCK_TIMEOUT_SECONDS,
        linger: float = LINGER_SECONDS,
        memory_limit: str | None = None,
        create: bool = True,
        tz: str | None = None,
        declared: Iterable[Table] = (),
    ) -> None:
        self._tz = None if tz is None else str(zone(tz))
        self.location = Location.parse(url)
        self.engine = open_engine(
            self.location, lock_timeout=lock_timeout, linger=linger, memory_limit=memory_limit
        )
        self.dialect = self.engine.dialect
        # The pipeline run that commits are logged under, unless they name one.
        self.run: str | None = None
        self.declared = {fold(table.name): table for table in declared}
        # The slot of a backfill, as of which tables with vintages are read.
        self.slot: datetime | None = None
        self._may_create = create
        self._lock_timeout = lock_timeout
        self._entries: Mapping[str, str] = {}
        self._thread = threading.local()

    @property
    def in_transaction(self) -> bool:
        return getattr(self._thread, "transaction", None) is not None

    @contextmanager
    def read(self, *, before_write: bool = False) -> Iterator[Snapshot]:
        """Open a consistent snapshot. Inside a transaction, that transaction is the snapshot.

        `before_write` saves reopening a DuckDB file for a write that is about to follow.
        """
        if self.in_transaction:
            tx = self._usable(self._thread.transaction)
            with tx.session.temp_scope():
                yield tx
            return
        self._find_catalog(before_write)
        with self.engine.hold(write=before_write) as session, session.transaction(write=False):
            catalog.lock_for_reading(session)
            entries = migration.readable_entries(session, self._read_entries(session))
            snap = Snapshot(session, entries)
            snap.declared = self.declared
            session.set_zone(self._tz or snap.tz)
            self.engine.cache_heads(snap.table_versions)
            yield snap

    @contextmanager
    def write(
        self,
        *,
        message: str | None = None,
        run: str | None = None,
        token: str | None = None,
        rows: Sequence[Rows] = (),
    ) -> Iterator[Transaction]:
        """Open a transaction that commits at the end of the block, or join the open one.

        `rows` are staged before the commit lock is taken, so that other writers need not wait.
        """
        if self.in_transaction:
            with self._joined(message) as tx:
                yield tx
            return
        self._find_catalog(True)
        with self.engine.hold(write=True) as session:
            with session.transaction(write=True):
                for staged in rows:
                    session.stage(staged)
                catalog.lock_for_commit(session)
                tx = Transaction(
                    session, self._read_entries(session), message, run or self.run, token
                )
                tx.declared = self.declared
                if self._tz not in (None, tx.tz):
                    _change_zone(tx, str(self._tz))
                session.set_zone(tx.tz)
                try:
                    self._thread.transaction = tx
                    upgraded = migration.upgrade(tx)
                    yield tx
                    prepare_commit(self._usable(tx))
                finally:
                    self._thread.transaction = None
                self.engine.cache_heads(None)
            self._entries = tx.raw_entries
            self.engine.cache_heads(tx.table_versions)
        if upgraded:
            migration.announce_upgrade(self.location.display)

    def transact(self, work: Callable[[Transaction], T], **options: Any) -> T:
        """Like `write`, for work that may change columns: see `retrying`."""

        def attempt() -> T:
            with self.write(**options) as tx:
                return work(tx)

        return self.retrying(attempt)

    def retrying(self, work: Callable[[], T]) -> T:
        """Run work that may change columns, and again if a SQL client kept it from a table.

        It waits outside any transaction, so that other writers go on meanwhile.
        """
        deadline = time.monotonic() + self._lock_timeout
        while True:
            try:
                return work()
            except TableInUse as in_use:
                if self.in_transaction:
                    raise
                with self.engine.hold(write=False) as session:
                    session.wait_for_holders(in_use, deadline)

    def wipe_deleted(self) -> tuple[str, ...]:
        """Remove deleted rows from the files and statistics, and return where some may remain."""
        return self.engine.wipe_deleted()

    def close(self) -> None:
        self.engine.close()

    @contextmanager
    def _joined(self, message: str | None) -> Iterator[Transaction]:
        tx = self._usable(self._thread.transaction)
        steps = tx.steps
        try:
            with tx.session.temp_scope():
                yield tx
        except BaseException:
            # There are no savepoints, so a step that failed halfway aborts the whole transaction.
            tx.aborted |= tx.steps != steps
            raise
        tx.message = tx.message or message

    def _usable(self, tx: Transaction) -> Transaction:
        if tx.aborted or tx.session.failed:
            raise StoreError(
                "An earlier step of this transaction failed, so none of it can be committed."
            )
        return tx

    def _read_entries(self, session: Session) -> Mapping[str, str]:
        self._entries = entries = catalog.read_entries(
            session, self._entries, self.location.display
        )
        return entries

    def _find_catalog(self, write: bool) -> None:
        if self._entries:
            return
        if not self.location.is_missing:
            with self.engine.hold(write=write) as session:
                if catalog.exists(session):
                    return
        if not self._may_create:
            raise NotFoundError(f"There is no Tablewright store at {self.location.display}.")
        with self.engine.hold(write=True) as session, session.transaction(write=True):
            catalog.create(session)


def _change_zone(tx: Transaction, tz: str) -> None:
    if tx.any_table_has("checks"):
        from tablewright.storage.checks import validate_in_new_zone

        # At the commit, so that the same transaction may mend the rows or the checks.
        tx.before_commit.append(partial(validate_in_new_zone, tx, tx.tz))
    tx.set_entry("tz", tz)
