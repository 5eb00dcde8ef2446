"""An in-memory DuckDB for binding queries and converting values, whatever the store's engine."""

import os
import threading

import duckdb

from tablewright.engines.duckdb.session import DuckDBSession, private_spill_folder

_scratch = threading.local()


def scratch() -> DuckDBSession:
    """This thread's in-memory database.

    Work between `begin` and `finish(commit=False)` leaves nothing behind.
    """
    # A forked child has none of the threads of its parent's database, so it starts its own.
    sessions: dict[int, DuckDBSession] = vars(_scratch).setdefault("sessions", {})
    if os.getpid() not in sessions:
        connection = duckdb.connect(":memory:", config={"temp_directory": private_spill_folder()})
        sessions[os.getpid()] = DuckDBSession(connection)
    return sessions[os.getpid()]
