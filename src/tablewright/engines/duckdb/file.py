"""Opens a DuckDB file while there is work on it, and closes it so that other processes can."""

import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import duckdb

from tablewright.engines.duckdb.queue import POLL_SECONDS, Ticket, make_side_folder
from tablewright.engines.duckdb.session import DuckDBSession, private_spill_folder, translate
from tablewright.engines.duckdb.wal import connect_checked
from tablewright.engines.heads import Versions, remember_heads
from tablewright.engines.location import Location
from tablewright.engines.permissions import match_store, restrict, restrict_side_folder
from tablewright.errors import LockError, StoreError

_LINGER_POLL_SECONDS = 0.02


class SharedFile:
    """One process's connection to one file, shared by its threads and its store objects."""

    # Cleared at exit, when no thread may be left to close a file later.
    may_linger = True

    def __init__(self, location: Location) -> None:
        self.location = location
        self.changed = threading.Condition()
        self.connection: duckdb.DuckDBPyConnection | None = None
        self.ticket: Ticket | None = None
        self.writable = False
        self.users: list[int] = []
        self.writer: int | None = None
        self.memory_limit: str | None = None
        self.heads: Callable[[], Versions] | None = None
        self._wal = location.wal
        self._idle: list[DuckDBSession] = []
        # Threads in order of arrival, so that busy ones cannot keep the others out.
        self._waiting: list[int] = []
        self._alone = False
        self._close_at = 0.0
        self._closer: threading.Thread | None = None

    def enter(self, *, write: bool, alone: bool, timeout: float) -> DuckDBSession:
        """Wait for this thread's turn. A writer that is `alone` has no readers beside it."""
        thread, deadline = threading.get_ident(), time.monotonic() + timeout
        with self.changed:
            is_nested = thread in self.users
            if is_nested and write and (alone or self.writer == thread or not self.writable):
                raise LockError(
                    f"This thread is already using {self.location.display} through another "
                    "store object. Write through that one, or after it has finished."
                )
            if not self._wait(lambda: self._is_free() or self._may_join(write, alone), timeout):
                raise self._timed_out("another thread of this process", timeout)
            if not self.users and self._must_reopen(write):
                self.close()
                self._open(write, deadline, timeout)
            assert self.connection is not None
            session = self._idle.pop() if self._idle else DuckDBSession(self.connection.cursor())
            if write:
                self._prepare_wal()
                self.writer, self._alone = thread, alone
            self.users.append(thread)
            return session

    def leave(self, session: DuckDBSession, *, write: bool, linger: float) -> None:
        with self.changed:
            self._idle.append(session)
            self.users.remove(threading.get_ident())
            done = self._alone or linger <= 0 or not self.may_linger
            if write:
                self.writer, self._alone = None, False
            self._close_at = time.monotonic() + linger
            self.changed.notify_all()
            if not self.users and (done or (session.failed and not _works(session))):
                self.close()

    def disconnect(self) -> None:
        """Close the file, but keep its place in the queue, so that other processes still wait."""
        connection, self.connection, self._closer = self.connection, None, None
        try:
            while self._idle:
                self._idle.pop().connection.close()
            if connection is not None:
                with suppress(OSError):
                    if self.writable and not self._wal.stat().st_size:
                        self._wal.unlink()
                connection.close()
                if self.heads is not None and self.ticket is not None:
                    remember_heads(self.location, self.heads())
        finally:
            self.heads = self.memory_limit = None

    def close(self) -> None:
        try:
            self.disconnect()
        finally:
            self._leave_queue()

    def close_when_free(self, timeout: float = 0) -> None:
        """Close the file, if the other threads that use it finish within `timeout`."""
        with self.changed:
            if threading.get_ident() not in self.users and (
                not self.users or self._wait(self._is_free, timeout)
            ):
                self.close()

    def _wait(self, ready: Callable[[], bool], timeout: float) -> bool:
        self._waiting.append(threading.get_ident())
        try:
            return self.changed.wait_for(ready, min(timeout, threading.TIMEOUT_MAX))
        finally:
            self._waiting.remove(threading.get_ident())
            if self._waiting:
                self.changed.notify_all()

    def _is_next(self) -> bool:
        return not self._waiting or self._waiting[0] == threading.get_ident()

    def _is_free(self) -> bool:
        return not self.users and self._is_next()

    def _may_join(self, write: bool, alone: bool) -> bool:
        """Whether this thread may use the file beside those that already do."""
        if not self.users or alone or self._alone:
            return False
        if write and (not self.writable or self.writer is not None):
            return False
        # A writer may be waiting for this very read, so making the read wait could deadlock.
        if threading.get_ident() in self.users or self.writer is not None:
            return True
        return self._is_next() and not self._others_wait()

    def _must_reopen(self, write: bool) -> bool:
        return self.connection is None or (write and not self.writable) or self._others_wait()

    def _others_wait(self) -> bool:
        return self.ticket is not None and self.ticket.keeps_others_waiting()

    def _prepare_wal(self) -> None:
        """DuckDB would create its log with the umask's mode, again after each checkpoint."""
        if os.name == "posix":
            with suppress(OSError):  # DuckDB reports a log that cannot be written
                os.close(os.open(self._wal, os.O_CREAT | os.O_WRONLY, 0o600))
                match_store(self._wal, self.location)

    def _open(self, write: bool, deadline: float, timeout: float) -> None:
        write = write or not self.location.path.exists()
        if write and "?" in "".join(self.location.path.parent.parts[1:]):
            raise StoreError(
                f"DuckDB cannot write in a folder with a '?' in its path, as "
                f"{self.location.path.parent} has. Rename the folder, or choose another."
            )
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
            restrict_side_folder(self.location)
            # No other process has the file now, so these were left by one that was killed.
            for leftover in self.location.side_folder.glob("spill-*"):
                shutil.rmtree(leftover, ignore_errors=True)
        if self.may_linger:
            self._closer = threading.Thread(target=self._linger, daemon=True)
            self._closer.start()

    def _try_to_connect(self, write: bool) -> str | None:
        """Connect and return None, or describe who holds the file."""
        if self.ticket is not None and (process := self.ticket.blocker()):
            return f"another Tablewright process (PID {process})"
        try:
            if write and not self.location.path.exists():
                create(self.location)
            self.connection = connect_checked(self.location, self._connect, write)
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

    def _connect(self, write: bool) -> duckdb.DuckDBPyConnection:
        # Beside the store, since the system's temporary folder is often small or in memory.
        spill = self.location.side_folder / f"spill-{os.getpid()}"
        # The prefix keeps DuckDB from opening a CSV or SQLite file as if it were a database.
        return duckdb.connect(
            f"duckdb:{self.location.url}",
            read_only=not write,
            config={"temp_directory": str(spill) if self.ticket else private_spill_folder()},
        )

    def _linger(self) -> None:
        """Close the file once it is idle. Outside the lock, this must hold no object of DuckDB's.

        Freeing one while Python exits would abort the process.
        """
        while True:
            time.sleep(_LINGER_POLL_SECONDS)
            with self.changed:
                if self._closer is not threading.current_thread():
                    return
                if not self.users and (time.monotonic() >= self._close_at or self._others_wait()):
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


def create(location: Location, source: Location | None = None) -> None:
    """Create the file under another name first, since DuckDB never opens a half-written one.

    It is no more open than the store `source`, if it is to hold a copy of one.
    """
    make_side_folder(location.side_folder)
    draft = location.side_folder / f"new-{os.getpid()}.duckdb"
    try:
        draft.unlink(missing_ok=True)
        duckdb.connect(str(draft)).close()
        if source is not None:
            restrict(draft, source)
        # A link replaces nothing. Where there are no links, DuckDB creates the file in place.
        with suppress(OSError):
            os.link(draft, location.path)
    finally:
        draft.unlink(missing_ok=True)


def _works(session: DuckDBSession) -> bool:
    # After a fatal error, such as a full disk, DuckDB answers nothing until it is reopened.
    try:
        session.execute("select 1")
    except StoreError:
        return False
    return True
