"""The list of engines: finds the dialect or the driver for a name or a location."""

from tablewright.engines.base import Engine
from tablewright.engines.dialect import DUCKDB, Dialect
from tablewright.engines.location import Location
from tablewright.engines.postgres.dialect import POSTGRES

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (DUCKDB, POSTGRES)}


def dialect_of(location: Location) -> Dialect:
    return POSTGRES if location.is_postgres else DUCKDB


def open_engine(
    location: Location, *, lock_timeout: float, linger: float, memory_limit: str | None
) -> Engine:
    if location.is_postgres:
        from tablewright.engines.postgres.session import PostgresEngine

        return PostgresEngine(location, lock_timeout)
    from tablewright.engines.duckdb.engine import DuckDBEngine

    return DuckDBEngine(location, lock_timeout, linger, memory_limit)
