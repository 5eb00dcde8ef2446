"""Opens a DuckDB file while there is work on it, and closes it so that other processes can."""

import atexit
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from tablewright.engines.base import Engine, Session
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.duckdb.queue import POLL_SECONDS, Ticket
from tablewright.engines.duckdb.session import DuckDBSession, private_spill_folder, translate
from tablewright.engines.heads import Versions, forget_heads, remember_heads
from tablewright.engines.location import Location, put_in_place
from tablewright.errors import LockError, StoreError

_LINGER_POLL_SECONDS = 0.02


class _File:
    """One process's connection to one file, shared by its threads and its store objects."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.changed = threading.Condition()
        self.connection: duckdb.DuckDBPyConnection | None = None
        self.ticket: Ticket | None = None
        self.writable = False
        self.idle: list[DuckDBSession] = []
        self.users: list[int] = []
        self.writer: int | None = None
        self.close_at = 0.0
        self.memory_limit: str | None = None
        self.heads: Callable[[], Versions] | None = None

    def enter(self, *, write: bool, timeout: float) -> DuckDBSession:
        thread, deadline = threading.get_ident(), time.monotonic() + timeout
        with self.changed:
            if thread in self.users and write and (self.writer == thread or not self.writable):
                raise LockError(
                    f"This thread is already using {self.location.display} through another "
                    "store object. Write through that one, or after it has finished."
                )
            while not self._may_join(thread, write):
                if not self.users:
                    self.close()
                    self._open(write, deadline, timeout)
                    break
                if not self.changed.wait(deadline - time.monotonic()):
                    raise self._timed_out("another thread of this process", timeout)
            assert self.connection is not None
            session = self.idle.pop() if self.idle else DuckDBSession(self.connection.cursor())
            self.users.append(thread)
            if write:
                self.writer = thread
            return session

    def leave(self, session: DuckDBSession, *, write: bool, linger: float) -> None:
        with self.changed:
            self.idle.append(session)
            self.users.remove(threading.get_ident())
            if write:
                self.writer = None
            self.close_at = time.monotonic() + linger
            if not self.users and (linger <= 0 or (session.failed and not _works(session))):
                self.close()
            self.changed.notify_all()

    def close(self) -> None:
        connection, self.connection = self.connection, None
        try:
            while self.idle:
                self.idle.pop().connection.close()
            if connection is not None:
                connection.close()
                if self.heads is not None and self.ticket is not None:
                    remember_heads(self.location, self.heads())
        finally:
            self.heads = self.memory_limit = None
            self._leave_queue()

    def close_if_idle(self) -> None:
        with self.changed:
            if not self.users:
                self.close()

    def _may_join(self, thread: int, write: bool) -> bool:
        if self.connection is None or (write and (not self.writable or self.writer is not None)):
            return False
        # A writer may be waiting for this very read, so making the read wait could deadlock.
        return thread in self.users or self.writer is not None or not self._others_wait()

    def _others_wait(self) -> bool:
        return self.ticket is not None and self.ticket.keeps_others_waiting()

    def _open(self, write: bool, deadline: float, timeout: float) -> None:
        write = write or not self.location.path.exists()
        try:
            self.ticket = Ticket(self.location.side_folder / "queue", write=write)
        except OSError as error:
            # A folder that cannot be written can still be read, without a place in the queue.
            if write:
                raise StoreError(
                    f"Cannot write to the store {self.location.display}: {error.strerror}."
                ) from None
        try:
            while holder := self._try_to_connect(write):
                if time.monotonic() >= deadline:
                    raise self._timed_out(holder, timeout)
                time.sleep(POLL_SECONDS)
        except BaseException:
            self._leave_queue()
            raise
        self.writable = write
        if write:
            # No other process has the file now, so these were left by one that was killed.
            for leftover in self.location.side_folder.glob("spill-*"):
                shutil.rmtree(leftover, ignore_errors=True)
        threading.Thread(target=self._linger, args=(self.connection,), daemon=True).start()

    def _try_to_connect(self, write: bool) -> str | None:
        """Connect and return None, or describe who holds the file."""
        if self.ticket is not None and (process := self.ticket.blocker()):
            return f"another Tablewright process (PID {process})"
        # Beside the store, since the system's temporary folder is often small or in memory.
        spill = self.location.side_folder / f"spill-{os.getpid()}"
        try:
            if write and not self.location.path.exists():
                _create(self.location)
            # The prefix keeps DuckDB from opening a CSV or SQLite file as if it were a database.
            self.connection = duckdb.connect(
                f"duckdb:{self.location.url}",
                read_only=not write,
                config={"temp_directory": str(spill) if self.ticket else private_spill_folder()},
            )
        except duckdb.Error as error:
            if held := re.search(r"(?:held|open) in\s+(.+?\(PID \d+\))", str(error), re.DOTALL):
                return held[1]
            if re.search("set lock|used by another process", str(error)):
                return "another program"
            if re.search("file handle conflict|different configuration", str(error)):
                raise LockError(
                    f"This process has opened {self.location.display} with duckdb.connect(). "
                    "Close that connection first."
                ) from None
            raise StoreError(f"Cannot open {self.location.display}. {translate(error)}") from None
        return None

    def _linger(self, connection: object) -> None:
        while True:
            time.sleep(_LINGER_POLL_SECONDS)
            with self.changed:
                if self.connection is not connection:
                    return
                if not self.users and (time.monotonic() >= self.close_at or self._others_wait()):
                    self.close()

    def _leave_queue(self) -> None:
        ticket, self.ticket = self.ticket, None
        if ticket is not None:
            ticket.leave()

    def _timed_out(self, holder: str, timeout: float) -> LockError:
        return LockError(
            f"{self.location.display} is still held by {holder} after {timeout:g} seconds. "
            "Close it there, or raise lock_timeout."
        )


def _create(location: Location) -> None:
    """Create the file under another name first, since DuckDB never opens a half-written one."""
    draft = location.side_folder / f"new-{os.getpid()}.duckdb"
    try:
        draft.unlink(missing_ok=True)
        duckdb.connect(str(draft)).close()
        # A link replaces nothing. Where there are no links, DuckDB creates the file in place.
        with suppress(OSError):
            os.link(draft, location.path)
    finally:
        draft.unlink(missing_ok=True)


def _remove(database: Path) -> None:
    for suffix in ("", ".wal"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)


def _works(session: DuckDBSession) -> bool:
    # After a fatal error, such as a full disk, DuckDB answers nothing until it is reopened.
    try:
        session.execute("select 1")
    except StoreError:
        return False
    return True


_files: dict[tuple[int, str], _File] = {}


@atexit.register
def _close_all() -> None:
    for (process, _), file in list(_files.items()):
        if process == os.getpid():
            file.close_if_idle()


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

    @property
    def _file(self) -> _File:
        key = os.getpid(), self.location.url
        return _files.get(key) or _files.setdefault(key, _File(self.location))

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[Session]:
        file = self._file
        session = file.enter(write=write, timeout=self._lock_timeout)
        try:
            if self._memory_limit not in (None, file.memory_limit):
                session.execute(f"set memory_limit = {DUCKDB.literal(self._memory_limit)}")
                file.memory_limit = self._memory_limit
            yield session
        finally:
            file.leave(session, write=write, linger=self._linger)

    def cache_heads(self, heads: Callable[[], Versions] | None) -> None:
        file = self._file
        if heads is None:
            forget_heads(self.location)
        # A reader beside a writing thread may have seen an older state.
        if file.writer == threading.get_ident() or not file.writable:
            file.heads = heads

    def copy_file(self, path: Path) -> None:
        with self._exclusive() as (session, close_file):
            session.execute("checkpoint")
            close_file()
            shutil.copy(self.location.path, path)

    def wipe_deleted(self, tables: Sequence[str]) -> None:
        path, fresh = self.location.path, self.location.side_folder / "rewrite.duckdb"
        with self._exclusive() as (session, close_file):
            _remove(fresh)
            own = quote(session.value("select current_database()"))
            try:
                try:
                    session.execute(f"checkpoint; attach {DUCKDB.literal(str(fresh))} as _tw_new")
                    session.execute(f"copy from database {own} to _tw_new; checkpoint _tw_new")
                finally:
                    close_file()
                # Otherwise an administrator's purge would lock out the account that runs ticks.
                before = path.stat()
                for owner in ((-1, before.st_gid), (before.st_uid, -1)):
                    with suppress(OSError, AttributeError):
                        os.chown(fresh, *owner)
                shutil.copymode(path, fresh)
                put_in_place(fresh, path)
            finally:
                _remove(fresh)

    @contextmanager
    def _exclusive(self) -> Iterator[tuple[Session, Callable[[], None]]]:
        """Hold the file alone. Also yields a function that closes it but keeps others waiting."""
        file = self._file
        try:
            with self.hold(write=True) as session, file.changed:
                file.changed.wait_for(lambda: len(file.users) == 1)

                def close_file() -> None:
                    assert isinstance(session, DuckDBSession)
                    session.connection.close()
                    ticket, file.ticket = file.ticket, None
                    try:
                        file.close()
                    finally:
                        file.ticket = ticket

                yield session, close_file
        finally:
            if file.connection is None:
                file.close_if_idle()

    def close(self) -> None:
        self._file.close_if_idle()
