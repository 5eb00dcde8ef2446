"""PostgreSQL connections."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.types import canonical_type
from tablewright.engines.base import Params, Relation, Session
from tablewright.engines.dialect import Dialect
from tablewright.engines.location import CATALOG_SCHEMA, Location
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.errors import DataError, DefinitionError, Error, LockError, QueryError, StoreError

with needs_extra("postgres", "A PostgreSQL store"):
    import psycopg

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.engines.rows import Rows

_SETTINGS = {
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "synchronize_seqscans": "off",
    # Compiling a query over hundreds of columns takes far longer than running it.
    "jit": "off",
    "work_mem": "128MB",
    "temp_buffers": "128MB",
}


def translate(error: psycopg.Error, location: Location) -> Error:
    state, said = error.sqlstate or "", error.diag.message_primary or ""
    if state == "55P03":
        return LockError(
            f"Another connection to {location.display} held a lock for longer than lock_timeout."
        )
    if state == "2BP01":
        dependents = (error.diag.message_detail or "").replace("\n", "; ")
        return StoreError(
            f"Other objects depend on this table ({dependents}). Tablewright never drops them: "
            "drop them yourself, repeat the change, and create them again."
        )
    if state == "54000" and "row" in said:
        return DataError(
            f"A row is too large for PostgreSQL ({said}). Store fewer or narrower columns, "
            "or use a DuckDB store."
        )
    if state[:2] in ("42", "0A", "3F", "25", "54"):
        return QueryError(f"PostgreSQL refused the query: {said}.")
    if state[:2] in ("08", "53", "57", "58") or isinstance(error, psycopg.OperationalError):
        return StoreError(f"PostgreSQL at {location.display} failed: {said or _first_line(error)}")
    # The server's own words would quote the cell, so give only the kind of error.
    kind = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
    return QueryError(f"PostgreSQL could not finish the query: {kind} (SQLSTATE {state}).")


def _first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0]


class PostgresSession(Session):
    dialect = POSTGRES

    def __init__(self, location: Location, lock_timeout: float) -> None:
        super().__init__()
        self._location = location
        self._settings = _SETTINGS | {"lock_timeout": f"{max(1, round(lock_timeout * 1000))}ms"}
        self._connect()

    def execute(self, sql: str, params: Params = ()) -> int:
        return max(0, self._guarded(lambda: self._run(sql, params)).rowcount)

    def fetch(self, sql: str, params: Params = ()) -> list[tuple[Any, ...]]:
        return self._guarded(lambda: self._run(sql, params).fetchall())

    def batches(
        self, sql: str, params: Params = (), columns: Mapping[str, str] | None = None
    ) -> pa.RecordBatchReader:
        from tablewright.engines.postgres.copy import copy_out

        if params:  # COPY takes none
            sql = f"select * from {self.temp(sql, params).sql}"
        known = self.describe(sql) if columns is None else columns
        return self._guarded(lambda: copy_out(self.connection, sql, known))

    def describe(self, sql: str) -> dict[str, str]:
        """As for DuckDB, except that a numeric of unstated scale is described as a double."""
        cursor = self._guarded(lambda: self._run(f"select * from ({sql}) q limit 0", ()))
        return {column.name: _canonical(column.type_display) for column in cursor.description or ()}

    def temp(self, select: str, params: Params = ()) -> Relation:
        name = self._temp_name()
        count = self.execute(f"create temp table {name} on commit drop as {select}", params)
        return self._analyzed(Relation(name, count))

    def begin(self, *, write: bool) -> None:
        # A writer must see what was committed while it waited for the commit lock.
        statement = f"begin isolation level {'read committed' if write else 'repeatable read'}"
        try:
            self._run(statement, ())
        except psycopg.OperationalError:
            # The server dropped an idle connection; nothing has been done on it yet.
            self._connect()
            self.execute(statement)
        self.failed = False

    def finish(self, *, commit: bool) -> None:
        self._staged.clear()
        if not commit:
            with suppress(psycopg.Error):
                self._run("rollback", ())
            return
        try:
            self.execute("commit")
        except StoreError as error:
            if not self.connection.closed:
                raise
            raise StoreError(
                f"The connection was lost during the commit, which took effect either whole or "
                f"not at all; the log shows which. {error}"
            ) from None

    def _connect(self) -> None:
        try:
            self.connection = psycopg.connect(
                self._location.url,
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.RawCursor,
                fallback_application_name="tablewright",
            )
        except psycopg.Error as error:
            # libpq quotes a URL that it cannot parse, and with it the password.
            parsed = (
                isinstance(error, psycopg.OperationalError) and self._location.url.count("@") < 2
            )
            cause = _first_line(error) if parsed else "percent-encode special characters in its URL"
            raise StoreError(f"Cannot connect to {self._location.display}: {cause}") from None
        self.execute(";".join(f"set {name} = '{value}'" for name, value in self._settings.items()))

    def _run(self, sql: str, params: Params) -> psycopg.Cursor[Any]:
        return self.connection.execute(sql.encode(), list(params) or None)

    def _load(self, rows: Rows) -> Relation:
        from tablewright.engines.postgres.copy import copy_in

        name = self._temp_name()
        columns = ", ".join(
            f"{POSTGRES.quote(column)} {POSTGRES.type(type_name)}"
            for column, type_name in rows.columns.items()
        )
        self._run(f"create temp table {name} ({columns}) on commit drop", ())
        copy_in(self.connection, name, rows)
        return self._analyzed(Relation(name, rows.count))

    def _analyzed(self, relation: Relation) -> Relation:
        # Nothing else gathers statistics for a temporary table, and joins go wrong without them.
        # A small sample is enough to choose a join, and costs a fraction of the default one.
        self.execute(
            f"set local default_statistics_target = 5; analyze {relation.sql};"
            "set local default_statistics_target to default"
        )
        return relation

    def _translate(self, error: Exception) -> Error | None:
        return translate(error, self._location) if isinstance(error, psycopg.Error) else None


def _canonical(type_display: str) -> str:
    try:
        return canonical_type(type_display)
    except DefinitionError:
        return "double" if type_display.startswith("numeric") else "text"


class PostgresEngine:
    dialect: Dialect = POSTGRES

    def __init__(self, location: Location, lock_timeout: float) -> None:
        self.location = location
        self._lock_timeout = lock_timeout
        self._idle: dict[int, list[PostgresSession]] = {}

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[Session]:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            session = idle.pop()
        except IndexError:
            session = PostgresSession(self.location, self._lock_timeout)
        try:
            yield session
        finally:
            if session.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                idle.append(session)
            else:
                session.connection.close()

    def lock_commits(self, session: Session) -> None:
        # EXCLUSIVE lets readers through, and waiters are served in order of arrival.
        session.execute(f"lock table {CATALOG_SCHEMA}.commits in exclusive mode")

    def note_heads(self, heads: Callable[[], dict[str, int]] | None) -> None:
        """Other hosts write too, so no local note could be trusted."""

    def close(self) -> None:
        for session in self._idle.pop(os.getpid(), ()):
            session.connection.close()

    def __del__(self) -> None:
        self.close()
