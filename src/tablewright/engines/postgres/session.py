"""A PostgreSQL connection."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.types import canonical_type
from tablewright.engines.base import LockMode, Params, Relation, Session
from tablewright.engines.dialect import quote
from tablewright.engines.location import CREATION_LOCK, Location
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
# EXCLUSIVE lets readers through, and waiters are served in order of arrival.
_LOCK_MODES = {"read": "access share", "write": "exclusive", "alter": "access exclusive"}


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
    needs_indexes = True
    skips_blocks = False

    def __init__(self, location: Location, lock_timeout: float) -> None:
        super().__init__()
        self._location = location
        self._settings = _SETTINGS | {"lock_timeout": f"{max(1, round(lock_timeout * 1000))}ms"}
        self._connect()

    @property
    def is_idle(self) -> bool:
        return self.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE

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

    def set_zone(self, name: str) -> None:
        if name != self.connection.info.parameter_status("TimeZone"):
            self.execute(f"set TimeZone = {POSTGRES.text(name)}")

    def describe(self, sql: str) -> dict[str, str]:
        """A numeric of unstated scale is described as a double."""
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

    def has_table(self, schema: str, name: str) -> bool:
        query = "select count(*) from pg_catalog.pg_tables where schemaname = $1 and tablename = $2"
        return bool(self.value(query, [schema, name]))

    def current_user(self) -> str:
        return str(self.value("select session_user"))

    def lock(self, table: str, mode: LockMode) -> None:
        self.execute(f"lock table {table} in {_LOCK_MODES[mode]} mode")

    def lock_creation(self) -> None:
        self.execute(f"select pg_advisory_xact_lock({CREATION_LOCK})")

    def ensure_schema(self, schema: str) -> None:
        # Even IF NOT EXISTS needs the right to create schemas.
        if self.value("select to_regnamespace($1) is null", [schema]):
            super().ensure_schema(schema)

    def replace_view(self, view: str, query: str, renamed: Mapping[str, str]) -> None:
        # Rename through temporary names, since two columns may be swapping theirs.
        steps = [(old, f"_tw_{n}") for n, old in enumerate(renamed)]
        steps += [(f"_tw_{n}", new) for n, new in enumerate(renamed.values())]
        for old, new in steps:
            self.execute(f"alter view {view} rename {quote(old)} to {quote(new)}")
        super().replace_view(view, query, renamed)

    def view_grants(self, view: str, columns: Collection[str]) -> list[str]:
        granted = self.fetch(
            "select a.privilege_type, o.col, a.is_grantable, "
            "case a.grantee when 0 then 'public' else a.grantee::regrole::text end "
            "from (select null::name as col, coalesce(relacl, acldefault('r', relowner)) as acl "
            "from pg_class where oid = to_regclass($1) union all "
            "select attname, attacl from pg_attribute where attrelid = to_regclass($1)) o, "
            "aclexplode(o.acl) a",
            [view],
        )
        return [
            f"grant {privilege}{f' ({quote(column)})' if column else ''} on {view} to {role}"
            + (" with grant option" if grantable else "")
            for privilege, column, grantable, role in granted
            if column is None or column in columns
        ]

    def analyze(self, columns: Mapping[str, Sequence[str]]) -> None:
        listed = ", ".join(f"{table} ({', '.join(names)})" for table, names in columns.items())
        self._analyze(listed, detail=20)

    def reset_statistics(self, table: str) -> None:
        # ANALYZE keeps an empty table's old statistics, so give it a row meanwhile.
        row = self.value(f"insert into {table} default values returning ctid")
        self.execute(f"analyze {table}; delete from {table} where ctid = '{row}'")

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
        self._analyze(relation.sql, detail=5)
        return relation

    def _analyze(self, tables: str, detail: int) -> None:
        # A small sample is enough to choose a join, and costs a fraction of the default one.
        self.execute(
            f"set local default_statistics_target = {detail}; analyze {tables};"
            "set local default_statistics_target to default"
        )

    def _translate(self, error: Exception) -> Error | None:
        return translate(error, self._location) if isinstance(error, psycopg.Error) else None


def _canonical(type_display: str) -> str:
    try:
        return canonical_type(type_display)
    except DefinitionError:
        return "double" if type_display.startswith("numeric") else "text"
