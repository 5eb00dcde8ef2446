"""A PostgreSQL connection."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.types import canonical_type
from tablewright.engines.base import LockMode, Params, Relation, Session, TableInUse
from tablewright.engines.dialect import quote
from tablewright.engines.location import CREATION_LOCK, Location
from tablewright.errors import DefinitionError, Error, LockError, StoreError

with needs_extra("postgres", "A PostgreSQL store"):
    import psycopg

from tablewright.engines.postgres import grants, locks
from tablewright.engines.postgres.connection import connecting
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.engines.postgres.errors import translate
from tablewright.engines.postgres.ownership import OwningRole, assume_owner
from tablewright.engines.postgres.statistics import limit_sampling
from tablewright.engines.postgres.temps import TempPool

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.engines.rows import Rows

_SETTINGS = {
    # Compiling a query over hundreds of columns takes far longer than running it.
    "jit": "off",
    "work_mem": "128MB",
    "temp_buffers": "128MB",
}
# No function of a user's may take a built-in's place, and no policy may silently hide stored rows.
_STORE_SETTINGS = {"search_path": "pg_catalog", "row_security": "off"}
# EXCLUSIVE lets readers through, and waiters are served in order of arrival.
_LOCK_MODES = {"read": "access share", "write": "exclusive"}
_LITERALS = re.compile(r"'(?:[^']|'')*'|\b\d+\b")


class PostgresSession(Session):
    dialect = POSTGRES
    needs_indexes = True
    skips_blocks = False

    def __init__(self, location: Location, lock_timeout: float, *, is_store: bool = True) -> None:
        super().__init__()
        self._location = location
        self._lock_timeout = lock_timeout
        self._is_store = is_store
        self._pool = TempPool()
        # Outside a store, the role that connected works as itself.
        self.owner = OwningRole("", is_assumed=True, owns_database=True)
        self._guarded(self._connect)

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
        shape: Hashable = None
        if self._pool.is_reusing:
            # Types do not show collations, so the query's text is part of the shape.
            found = self._guarded(lambda: self._run(f"select * from ({select}) q limit 0", params))
            types = ((c.name, c.type_display) for c in found.description or ())
            shape = (_LITERALS.sub("", select), *types)
        name = self._pool.take(shape, new := self._temp_name())
        if name != new:
            self.execute(f"truncate {name}")
        into = (
            f"create temp table {name} on commit drop as" if name == new else f"insert into {name}"
        )
        return self._analyzed(Relation(name, self.execute(f"{into} {select}", params)))

    @contextmanager
    def temp_scope(self) -> Iterator[None]:
        staged = len(self._staged)
        try:
            with self._pool.scope():
                yield
        finally:
            del self._staged[staged:]

    def begin(self, *, write: bool) -> None:
        # A writer must see what was committed while it waited for the commit lock.
        statement = f"begin isolation level {'read committed' if write else 'repeatable read'}"
        try:
            self._run(statement, ())
        except psycopg.OperationalError:
            # The server dropped an idle connection; nothing has been done on it yet.
            self._guarded(self._connect)
            self.execute(statement)
        self.failed = False

    def finish(self, *, commit: bool) -> None:
        self._staged.clear()
        self._pool = TempPool()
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

    def lock_alone(self, tables: Sequence[str]) -> None:
        query = (
            "select name from unnest(cast($1 as text[])) name where to_regclass(name) is not null"
        )
        present = [name for (name,) in self.fetch(query, [list(tables)])]
        attempt = partial(self._guarded, partial(self._queue_for, present))
        locks.when_free(self, present, attempt, self._lock_timeout)
        self.failed = False

    def wait_for_holders(self, in_use: TableInUse, deadline: float) -> None:
        locks.wait_for_holders(self, in_use, deadline)

    def lock_creation(self) -> None:
        self.execute(f"select pg_advisory_xact_lock({CREATION_LOCK})")

    def ensure_schema(self, schema: str) -> None:
        # Even IF NOT EXISTS needs the right to create schemas.
        if self.value("select to_regnamespace($1) is null", [schema]):
            super().ensure_schema(schema)

    def prepare_table(self, table: str) -> None:
        if not self.owner.is_assumed:
            raise StoreError(
                f"Only {self.owner.name}, which owns the store, and its members can create tables "
                "in it. Connect as that role, or have it granted to yours."
            )
        # Without one, a publication of the table would forbid deletes.
        self.execute(f"alter table {table} replica identity full")
        self.revoke_all(table)
        self._limit_sampling(table)

    def revoke_all(self, relation: str) -> None:
        grants.revoke_all(self, relation)

    def replace_view(self, view: str, query: str, renamed: Mapping[str, str]) -> None:
        # Rename through temporary names, since two columns may be swapping theirs.
        steps = [(old, f"_tw_{n}") for n, old in enumerate(renamed)]
        steps += [(f"_tw_{n}", new) for n, new in enumerate(renamed.values())]
        for old, new in steps:
            self.execute(f"alter view {view} rename {quote(old)} to {quote(new)}")
        options = grants.view_options(self, view, view)
        super().replace_view(view, query, renamed)
        for statement in options:
            self.execute(statement)

    def view_grants(self, view: str, columns: Mapping[str, str], onto: str) -> list[str]:
        return grants.view_grants(self, view, columns, onto)

    def other_readers(self, view: str, than: str) -> list[str]:
        return grants.other_readers(self, view, than)

    def analyze(self, columns: Mapping[str, Sequence[str]], detail: int = 20) -> None:
        for table in columns:
            self._limit_sampling(table)
        listed = (f"{t} ({', '.join(names)})" if names else t for t, names in columns.items())
        # A small sample is enough to choose a join, and costs a fraction of the default one.
        self.execute(
            f"set local default_statistics_target = {detail}; analyze {', '.join(listed)};"
            "set local default_statistics_target to default"
        )

    def _limit_sampling(self, table: str) -> None:
        if self.owner.is_assumed and not self.owner.owns_database:
            limit_sampling(self, table)

    def _queue_for(self, tables: Sequence[str]) -> None:
        brief = _milliseconds(min(self._lock_timeout, locks.QUEUE_SECONDS))
        try:
            self._run(
                f"savepoint _tw; set local lock_timeout = {brief};"
                f"lock table {', '.join(tables)} in access exclusive mode;"
                f"set local lock_timeout = {_milliseconds(self._lock_timeout)}; release _tw",
                (),
            )
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            self._run("rollback to _tw; release _tw", ())
            raise LockError(f"{tables[-1]} was in use for longer than lock_timeout.") from None

    def _connect(self) -> None:
        settings = _SETTINGS | {"lock_timeout": str(_milliseconds(self._lock_timeout))}
        settings |= _STORE_SETTINGS if self._is_store else {}
        with connecting(self._location, settings) as self.connection:
            self.connection.cursor_factory = psycopg.RawCursor
            if self._is_store:
                self.owner = assume_owner(self.connection)

    def _run(self, sql: str, params: Params) -> psycopg.Cursor[Any]:
        return self.connection.execute(sql.encode(), list(params) or None)

    def _load(self, rows: Rows) -> Relation:
        from tablewright.engines.postgres.copy import copy_in

        columns = ", ".join(
            f"{POSTGRES.quote(column)} {POSTGRES.type(type_name)}"
            for column, type_name in rows.columns.items()
        )
        name = self._pool.take(columns, new := self._temp_name())
        create = f"create temp table {name} ({columns}) on commit drop"
        self._run(create if name == new else f"truncate {name}", ())
        copy_in(self.connection, name, rows)
        return self._analyzed(Relation(name, rows.count))

    def _analyzed(self, relation: Relation) -> Relation:
        # Nothing else gathers statistics for a temporary table, and joins go wrong without them.
        self.analyze({relation.sql: ()}, detail=5)
        return relation

    def _translate(self, error: Exception) -> Error | None:
        return translate(error, self._location) if isinstance(error, psycopg.Error) else None


def _milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))


def _canonical(type_display: str) -> str:
    try:
        return canonical_type(type_display)
    except DefinitionError:
        return "double" if type_display.startswith("numeric") else "text"
