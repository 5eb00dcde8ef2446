"""The list of engines: finds the dialect or the driver for a name or a location."""

from tablewright.engines.base import Engine
from tablewright.engines.dialect import DUCKDB, Dialect
from tablewright.engines.location import Location
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.errors import DefinitionError

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (DUCKDB, POSTGRES)}


def dialect_of(location: Location) -> Dialect:
    return POSTGRES if location.is_postgres else DUCKDB


def dialect_named(name: str) -> Dialect:
    found = DIALECTS.get("postgres" if name.lower() == "postgresql" else name.lower())
    if found is None:
        raise DefinitionError(f"dialect is 'duckdb' or 'postgres', not {name!r}.")
    return found


def portable_name(name: str) -> str:
    """Shorten a name to what every engine can hold, so that a store can move between them."""
    return POSTGRES.public_name(name)


def open_engine(
    location: Location,
    *,
    lock_timeout: float,
    linger: float,
    memory_limit: str | None,
    is_store: bool = True,
) -> Engine:
    """Without `is_store`, the engine is for a user's own tables, and keeps the user's role."""
    if location.is_postgres:
        from tablewright.engines.postgres.engine import PostgresEngine

        return PostgresEngine(location, lock_timeout, is_store=is_store)
    from tablewright.engines.duckdb.engine import DuckDBEngine

    return DuckDBEngine(location, lock_timeout, linger, memory_limit)
