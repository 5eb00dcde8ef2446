"""The ledger of a PostgreSQL store: tables in that database, shared by every host."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tablewright.declarations.extras import needs_extra
from tablewright.engines.base import RIGHTS_ADVICE
from tablewright.engines.location import CREATION_LOCK, Location
from tablewright.engines.server import connect_as_owner
from tablewright.errors import StoreError
from tablewright.ledger.connection import LOCK_WAIT_SECONDS, Connection

with needs_extra("postgres", "A PostgreSQL store"):
    import psycopg

# The first half of an advisory lock's key. The second is a tick's id, or 0 for the write lock.
_LOCK_SPACE = int.from_bytes(b"TWlg")
_SETTINGS = {
    "search_path": "_tablewright",
    "row_security": "off",
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
    # The connection holds the tick's lock, so it must last while pipelines run.
    "idle_session_timeout": "0",
}


class PostgresConnection(Connection):
    """A ledger in the store's private schema."""

    id_type = "bigint primary key"

    def __init__(self, location: Location) -> None:
        self._display = location.display
        with self._translating_errors():
            self._postgres = connect_as_owner(location, _SETTINGS)

    def execute(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self._translating_errors():
            cursor = self._postgres.execute(sql.replace("?", "%s").encode(), params or None)
            return cursor.fetchall() if cursor.description else []

    def insert_many(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        statement = f"copy {table} from stdin".encode()
        with self._translating_errors(), self._postgres.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row(row)

    def has_tables(self) -> bool:
        return bool(
            self.execute(
                "select 1 from pg_catalog.pg_tables "
                "where schemaname = '_tablewright' and tablename = 'ledger_marks'"
            )
        )

    def create_tables(self) -> None:
        with self.transaction(write=False):
            self.execute(f"select pg_advisory_xact_lock({CREATION_LOCK})")
            if not self.execute("select 1 where to_regnamespace('_tablewright') is not null"):
                self.execute("create schema if not exists _tablewright")
        super().create_tables()

    def begin(self, *, write: bool, durable: bool) -> None:
        if write:
            self.execute(
                "begin isolation level read committed; "
                f"select pg_advisory_xact_lock({_LOCK_SPACE}, 0)"
            )
        else:
            self.execute("begin isolation level repeatable read")

    def lock_tick(self, tick: int) -> None:
        self.execute(f"select pg_advisory_lock({_LOCK_SPACE}, {tick:d})")

    def is_tick_locked(self, tick: int) -> bool:
        return bool(
            self.execute(
                "select 1 from pg_catalog.pg_locks join pg_catalog.pg_database d "
                "on d.oid = database where d.datname = current_database() and granted "
                "and locktype = 'advisory' "
                f"and (classid, objid, objsubid) = ({_LOCK_SPACE}, {tick:d}, 2)"
            )
        )

    def remove_tick_lock(self, tick: int) -> None:
        """An advisory lock leaves nothing behind."""

    def close(self) -> None:
        # The server frees locks some time after a disconnect; the next tick may start sooner.
        with suppress(StoreError):
            self.execute("select pg_advisory_unlock_all()")
        self._postgres.close()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._translated(error) from None

    def _translated(self, error: psycopg.Error) -> StoreError:
        message = error.diag.message_primary or str(error).strip().partition("\n")[0]
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            message += f". {RIGHTS_ADVICE}"
        return StoreError(f"The run ledger at {self._display} cannot be used: {message}")
