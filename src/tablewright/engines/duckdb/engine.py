"""A store in one DuckDB file."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from threading import get_ident

import duckdb

from tablewright.engines.base import Engine, Session
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.duckdb.file import create
from tablewright.engines.duckdb.process import shared_file
from tablewright.engines.duckdb.session import DuckDBSession
from tablewright.engines.heads import Versions, forget_heads
from tablewright.engines.location import Location, put_in_place
from tablewright.engines.permissions import match_store, restrict
from tablewright.errors import LockError, StoreError


class DuckDBEngine(Engine):
    dialect = DUCKDB
    is_file = True

    def __init__(
        self, location: Location, lock_timeout: float, linger: float, memory_limit: str | None
    ) -> None:
        self.location = location
        self._lock_timeout = lock_timeout
        self._linger = linger
        self._memory_limit = memory_limit

    def hold(self, *, write: bool) -> AbstractContextManager[Session]:
        return self._hold(write=write, alone=False)

    def cache_heads(self, heads: Callable[[], Versions] | None) -> None:
        file = shared_file(self.location)
        if heads is None:
            forget_heads(self.location)
        # A reader beside a writing thread may have seen an older state.
        if file.writer == get_ident() or not file.writable:
            file.heads = heads

    def copy_file(self, path: Path) -> None:
        with self._hold(write=True, alone=True) as session:
            session.execute("checkpoint")
            self._disconnect(session)
            shutil.copy(self.location.path, path)
            restrict(path, self.location)

    def shrink(self) -> None:
        # Only a checkpoint with something to write cuts the file. If it fails, a later one does.
        with suppress(StoreError), self.hold(write=True) as session:
            with session.transaction(write=True):
                session.execute("create table _tw_x (x int); drop table _tw_x")
            session.execute("checkpoint")

    def restrict_to(self, source: Location) -> None:
        if self.location.is_missing:
            with suppress(OSError, duckdb.Error):  # opening the store reports the cause
                create(self.location, source)
        restrict(self.location.path, source)

    def wipe_deleted(self) -> tuple[str, ...]:
        # DuckDB cannot write in a folder with a `?`, so such a store's draft has its own.
        side = self.location.side_folder
        fresh = side.with_name(side.name.replace("?", "%3F")) / "rewrite.duckdb"
        with self._hold(write=True, alone=True) as session:
            fresh.parent.mkdir(mode=0o700, exist_ok=True)
            _remove(fresh)
            own = quote(session.value("select current_database()"))
            try:
                try:
                    session.execute(f"checkpoint; attach {DUCKDB.literal(str(fresh))} as _tw_new")
                    # Also lets the account that runs ticks go on after an administrator's purge.
                    match_store(fresh, self.location)
                    session.execute(f"copy from database {own} to _tw_new; checkpoint _tw_new")
                finally:
                    self._disconnect(session)
                put_in_place(fresh, self.location.path)
            finally:
                _remove(fresh)
                if fresh.parent != side:
                    fresh.parent.rmdir()
        return ()

    def close(self) -> None:
        with suppress(LockError):  # a file that was open at a fork is the parent's to close
            shared_file(self.location).close_when_free()

    @contextmanager
    def _hold(self, *, write: bool, alone: bool) -> Iterator[DuckDBSession]:
        file = shared_file(self.location)
        session = file.enter(write=write, alone=alone, timeout=self._lock_timeout)
        try:
            if self._memory_limit not in (None, file.memory_limit):
                session.execute(f"set memory_limit = {DUCKDB.literal(self._memory_limit)}")
                file.memory_limit = self._memory_limit
            yield session
        finally:
            file.leave(session, write=write, linger=self._linger)

    def _disconnect(self, session: DuckDBSession) -> None:
        session.connection.close()
        shared_file(self.location).disconnect()


def _remove(database: Path) -> None:
    for suffix in ("", ".wal"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
