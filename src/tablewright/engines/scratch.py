"""An in-memory DuckDB for binding queries and converting values, whatever the store's engine."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import duckdb

from tablewright.engines.base import Limits
from tablewright.engines.duckdb.session import DuckDBSession, private_spill_folder

_MAX_MEMORY = 2 * 2**30
_scratch = threading.local()


def scratch() -> DuckDBSession:
    """This thread's in-memory database.

    Work between `begin` and `finish(commit=False)` leaves nothing behind.
    """
    # A forked child has none of the threads of its parent's database, so it starts its own.
    sessions: dict[int, DuckDBSession] = vars(_scratch).setdefault("sessions", {})
    if os.getpid() not in sessions:
        sessions[os.getpid()] = _connect()
    return sessions[os.getpid()]


@contextmanager
def temporary_database(limits: Limits | None) -> Iterator[DuckDBSession]:
    """A database for many rows. What exceeds its memory spills to files, until it is closed."""
    session = _connect()
    with closing(session.connection):
        threads, memory = limits or session.limits()
        session.set_limits(Limits(threads, min(memory, _MAX_MEMORY)))
        yield session


def _connect() -> DuckDBSession:
    spill = private_spill_folder()
    return DuckDBSession(duckdb.connect(":memory:", config={"temp_directory": spill}))
