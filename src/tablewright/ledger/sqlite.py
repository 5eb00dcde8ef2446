"""The ledger of a DuckDB store: a SQLite file of its own, so that `status` never waits."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tablewright.errors import Error, LockError, StoreError
from tablewright.ledger.connection import LOCK_WAIT_SECONDS, Connection

LEDGER_FILE = "ledger.sqlite"


class SqliteConnection(Connection):
    """A ledger in the file at `path`, or an empty one in memory."""

    id_type = "integer primary key"

    def __init__(self, path: Path | None, *, reading: bool = False) -> None:
        self._path = path
        self._tick_lock: tuple[int, sqlite3.Connection] | None = None
        self._synchronous = ""
        with self._translating_errors():
            address = ":memory:"
            if path:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                address = path.as_uri()
                # SQLite's shared memory needs a writable folder; without a WAL, none is needed.
                is_read_only = not os.access(path.parent, os.W_OK)
                if reading and is_read_only and not os.path.exists(f"{path}-wal"):
                    address += "?immutable=1"
            self._sqlite = sqlite3.connect(
                address, timeout=LOCK_WAIT_SECONDS, isolation_level=None, uri=True
            )

    def execute(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        try:
            return self._sqlite.execute(sql, params).fetchall()
        except sqlite3.Error as error:
            raise self._translated(error) from None

    def insert_many(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        marks = ", ".join("?" * len(self.execute(f"pragma table_info({table})")))
        with self._translating_errors():
            self._sqlite.executemany(f"insert into {table} values ({marks})", rows)

    def has_tables(self) -> bool:
        return bool(self.execute("select 1 from sqlite_master where name = 'ledger_marks'"))

    def create_tables(self) -> None:
        # A run touches a few short rows in several indexes, and each touch logs a whole page.
        self.execute("pragma page_size = 1024")
        # Changing the journal mode does not wait for other connections, unlike other statements.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                self.execute("pragma journal_mode = wal")
                break
            except LockError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        super().create_tables()

    def begin(self, *, write: bool, durable: bool) -> None:
        if (wanted := "full" if durable else "normal") != self._synchronous:
            self.execute(f"pragma synchronous = {wanted}")
            self._synchronous = wanted
        self.execute("begin immediate" if write else "begin")

    def lock_tick(self, tick: int) -> None:
        # An open exclusive transaction on an empty database is a file lock on every platform.
        with self._translating_errors():
            self._lock_file(tick).parent.mkdir(exist_ok=True)
            lock = sqlite3.connect(self._lock_file(tick), isolation_level=None)
            self._tick_lock = tick, lock
            lock.execute("pragma journal_mode = off")
            lock.execute("begin exclusive")

    def is_tick_locked(self, tick: int) -> bool:
        address = f"{self._lock_file(tick).as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, timeout=0, uri=True)) as lock:
                lock.execute("pragma schema_version")
        except sqlite3.Error as error:
            return _is_busy(error)
        return False

    def remove_tick_lock(self, tick: int) -> None:
        with suppress(OSError):
            self._lock_file(tick).unlink()

    def wipe_deleted(self) -> None:
        self.execute("vacuum")
        [(is_busy, _, _)] = self.execute("pragma wal_checkpoint(truncate)")
        if is_busy:
            raise LockError(f"Another process is reading the run ledger {self._path}. Try again.")

    def close(self) -> None:
        if self._tick_lock:
            self._tick_lock[1].close()
            self.remove_tick_lock(self._tick_lock[0])
            self._tick_lock = None
        self._sqlite.close()

    def _lock_file(self, tick: int) -> Path:
        assert self._path
        return self._path.parent / "ticks" / f"{tick}.lock"

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._translated(error) from None

    def _translated(self, error: Exception) -> Error:
        if _is_busy(error):
            return LockError(f"Another process has locked the run ledger {self._path}. Try again.")
        return StoreError(
            f"The run ledger {self._path} cannot be used: {error}. Check the folder's permissions "
            "and free space; if the file is damaged, restore it from a backup."
        )


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
