"""An in-memory DuckDB for binding queries and converting values, whatever the store's engine."""

import threading

import duckdb

from tablewright.engines.duckdb.session import DuckDBSession, private_spill_folder

_scratch = threading.local()


def scratch() -> DuckDBSession:
    """This thread's in-memory database.

    Work between `begin` and `finish(commit=False)` leaves nothing behind.
    """
    if not hasattr(_scratch, "session"):
        spill = private_spill_folder()
        _scratch.session = DuckDBSession(
            duckdb.connect(":memory:", config={"temp_directory": spill})
        )
    session: DuckDBSession = _scratch.session
    return session
