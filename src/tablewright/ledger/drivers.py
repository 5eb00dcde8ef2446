"""Chooses the driver for a store's ledger, SQLite or PostgreSQL, and connects."""

from tablewright.engines.location import Location
from tablewright.ledger.connection import Connection
from tablewright.ledger.sqlite import LEDGER_FILE, SqliteConnection


def connect(location: Location, *, create: bool) -> Connection:
    """Connect to a store's ledger. Without `create`, a missing ledger reads as empty."""
    connection: Connection
    if location.is_postgres:
        from tablewright.ledger.postgres import PostgresConnection

        connection = PostgresConnection(location)
    else:
        path = location.side_folder / LEDGER_FILE
        connection = SqliteConnection(path if create or path.exists() else None, reading=not create)
    try:
        if connection.has_tables():
            connection.check_format()
            return connection
        if not create:
            connection.close()
            connection = SqliteConnection(None)
        connection.create_tables()
    except BaseException:
        connection.close()
        raise
    return connection
