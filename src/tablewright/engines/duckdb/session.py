"""A DuckDB connection."""

from __future__ import annotations

import glob
import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import duckdb

from tablewright.engines.base import Limits, LockMode, Params, Relation, Session
from tablewright.engines.dialect import DUCKDB, described_type, quote
from tablewright.engines.macros import BAD_FIRST_WEEK, CREATE_MACROS, may_need_macros
from tablewright.engines.temporary import TemporaryFolder
from tablewright.errors import DefinitionError, Error, QueryError, SchemaError, StoreError

if TYPE_CHECKING:
    import pyarrow as pa

    from tablewright.engines.rows import Rows

_SETTINGS = (
    "set autoinstall_known_extensions = false; set autoload_known_extensions = false;"
    "set python_enable_replacements = false; set enable_progress_bar = false;"
    "set TimeZone = 'UTC'; set Calendar = 'gregorian';"
    # In DuckDB 2.0.1 this pass makes ORDER BY with LIMIT miss rows, after others were deleted.
    "set disabled_optimizers = 'row_group_pruner';"
    # Otherwise Ctrl-C waits for the end of a whole task.
    "set scheduler_process_partial = true"
)
# These errors are about the SQL or the machine. Any other may quote a cell.
_ABOUT_SQL = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.DependencyException,
    duckdb.ParserException,
    duckdb.SyntaxException,
)
_ABOUT_MACHINE = (
    duckdb.ConnectionException,
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.PermissionException,
    duckdb.TransactionException,
)
_CAUSES = {
    BAD_FIRST_WEEK: BAD_FIRST_WEEK,
    "division by zero": "a division by zero",
    "more than one row": "a subquery gave more than one row where one value was needed",
    "overflow": "a number overflowed its type",
    "out of range": "a value is out of range for its type",
    "no space left": "the disk is full",
    "out of memory": "it ran out of memory",
    "read-only": "the store is read-only",
    "conversion error": "a value could not be converted to the type it is used as",
    "constraint error": "a constraint was broken",
}
_CACHED_KINDS = ("select ", "with ", "insert ", "delete ", "create temp table ")
_LONGEST_CACHED_SQL = 20_000
_MAX_CACHED_STATEMENTS = 512


def translate(error: Exception) -> Error | None:
    """Convert one of DuckDB's errors to one of ours. Return None for any other error."""
    if not isinstance(error, Error) and str(error).startswith("Query interrupted"):
        raise KeyboardInterrupt from None
    # Errors met while streaming reach us through Arrow, as OSError or ArrowInvalid.
    streamed = re.match(r"[A-Za-z ]+ Error: ", str(error)) and not isinstance(error, Error)
    if not isinstance(error, duckdb.Error) and not streamed:
        return None
    text = re.split(r"\n+LINE \d+:", str(error))[0].strip()
    if isinstance(error, _ABOUT_SQL):
        return QueryError(text)
    if isinstance(error, _ABOUT_MACHINE) and "constraint" not in text.lower():
        return StoreError(text.split("\n\n")[0])
    cause = next((said for sign, said in _CAUSES.items() if sign in text.lower()), None)
    if isinstance(error, duckdb.ConversionException) and "date field" in text:
        cause = "text that is used as a date is not a whole one, such as '2026-01-31'"
    if cause is None:
        cause = f"{text.partition(':')[0].lower()} (its text is withheld, as it may quote data)"
    kind = StoreError if isinstance(error, duckdb.FatalException) else QueryError
    return kind(f"DuckDB could not finish the query: {cause}.")


class DuckDBSession(Session):
    dialect = DUCKDB
    needs_indexes = False
    skips_blocks = True

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__()
        self.connection = connection
        self._temps: list[str] = []
        self._registered: list[str] = []
        self._reader: pa.RecordBatchReader | None = None
        self._statements: dict[str, Any] = {}
        self._parameters: dict[int, str] = {}
        self._first_number = 0
        self._zone = "UTC"
        self._has_macros = self._macros_are_committed = False
        self.execute(_SETTINGS)

    def execute(self, sql: str, params: Params = ()) -> int:
        result = self.fetch(sql, params)
        return result[0][0] if result and isinstance(result[0][0], int) else 0

    def fetch(self, sql: str, params: Params = ()) -> list[tuple[Any, ...]]:
        run = self.connection.execute
        return self._guarded(lambda: run(self._parsed(sql), params or None).fetchall())

    def batches(
        self, sql: str, params: Params = (), columns: Mapping[str, str] | None = None
    ) -> pa.RecordBatchReader:
        import pyarrow as pa

        size = max(2_048, min(131_072, 4_000_000 // len(columns or "-")))
        reader = self._guarded(lambda: self._relation(sql, params).to_arrow_reader(size))
        self._reader = reader
        schema = _schema(reader.schema, columns)

        def pieces() -> Iterator[pa.RecordBatch]:
            while (batch := self._guarded(lambda: next(reader, None))) is not None:
                yield _conform(batch, schema)

        return pa.RecordBatchReader.from_batches(schema, pieces())

    def arrow(
        self, sql: str, params: Params = (), columns: Mapping[str, str] | None = None
    ) -> pa.Table:
        relation = self._guarded(lambda: self._relation(sql, params))
        for name, kind in zip(relation.columns, relation.types, strict=True) if not columns else ():
            if "TIME WITH TIME ZONE" in str(kind):
                raise SchemaError(
                    f"Column {name!r} has the type {kind}, whose offset a result cannot hold. "
                    "Cast it to time or text."
                )
        table = self._guarded(relation.to_arrow_table)
        return _conform(table, _schema(table.schema, columns))

    def set_zone(self, name: str) -> None:
        if name != self._zone:
            self.execute(f"set TimeZone = {DUCKDB.text(name)}")
            self._zone = name

    def describe(self, sql: str) -> dict[str, str]:
        described = {}
        for name, spelled, *_ in self.fetch(f"describe select * from ({sql})"):
            try:
                described[name] = described_type(spelled)
            except DefinitionError:
                raise SchemaError(
                    f"Column {name!r} has the type {spelled}, which a table cannot hold. "
                    "Cast it to a plain type."
                ) from None
        return described

    def temp(self, select: str, params: Params = ()) -> Relation:
        name = self._temp_name()
        count = self.execute(f"create temp table {name} as {select}", params)
        self._temps.append(name)
        return Relation(name, count)

    def begin(self, *, write: bool) -> None:
        if self._temps or self._registered or self.failed:
            self._first_number = next(self._numbers)
        # Temporary names start again, so that the same work gives the same statements.
        self._numbers = itertools.count(self._first_number)
        self._parameters.clear()
        self.failed = False
        if self._has_macros and not self._macros_are_committed:
            # The transaction that made them may have been rolled back, as every read is.
            self.execute(CREATE_MACROS)
            self._macros_are_committed = True
        self.execute("begin")

    def finish(self, *, commit: bool) -> None:
        temps, self._temps = self._temps, []
        if self._reader is not None:
            # A result left half read would block the rollback, and keep the file open for good.
            self._reader.close()
            self._reader = None
        try:
            if commit:
                self.execute("".join(f"drop table if exists {name};" for name in temps) + "commit")
        except BaseException:
            commit = False
            raise
        finally:
            if not commit:
                self._quietly(self.connection.abort)
                self._quietly(self.connection.rollback)
            self._staged.clear()
            while self._registered:
                self._quietly(self.connection.unregister, self._registered.pop())

    def has_table(self, schema: str, name: str) -> bool:
        query = "select count(*) from duckdb_tables() where schema_name = $1 and table_name = $2"
        return bool(self.value(query, [schema, name]))

    def current_user(self) -> str:
        # Not getpass.getuser(), which believes LOGNAME and USERNAME.
        if sys.platform == "win32":
            return os.getlogin()
        import pwd

        try:
            return pwd.getpwuid(os.getuid()).pw_name
        except KeyError:  # a container's user may have no name
            return f"uid {os.getuid()}"

    def lock(self, table: str, mode: LockMode) -> None:
        """Nothing to do: a writer holds the whole file."""

    def lock_creation(self) -> None:
        """Nothing to do: a writer holds the whole file."""

    def parameter(self, number: int) -> str:
        # A variable keeps the statement's text the same, so it is parsed only once.
        if number not in self._parameters:
            name = f"tw_{len(self._parameters)}"
            self.execute(f"set variable {name} = {number:d}")
            self._parameters[number] = f"getvariable('{name}')"
        return self._parameters[number]

    def qualified_schema(self, schema: str) -> str:
        # DuckDB names the catalog after the file, and that name may equal the schema's.
        return f"{quote(self.value('select current_database()'))}.{schema}"

    def limits(self) -> Limits:
        [row] = self.fetch(
            "select current_setting('threads'), "
            "parse_formatted_bytes(current_setting('memory_limit'))"
        )
        return Limits(*row)

    def set_limits(self, limits: Limits) -> None:
        self.execute(f"set threads = {limits.threads:d}; set memory_limit = '{limits.memory:d}B'")

    def _parsed(self, sql: str) -> Any:
        """Parse through a cache, since parsing is a sixth of a small statement's time."""
        if sql in self._statements:
            return self._statements[sql]
        self._provide_macros(sql)
        if len(sql) > _LONGEST_CACHED_SQL or not sql.startswith(_CACHED_KINDS):
            return sql
        if len(self._statements) >= _MAX_CACHED_STATEMENTS:
            self._statements.clear()
        found = self.connection.extract_statements(sql)
        self._statements[sql] = found[0] if len(found) == 1 else sql
        return self._statements[sql]

    def _quietly(self, call: Any, *arguments: object) -> None:
        # Cleaning up after a failure must not hide that failure.
        try:
            call(*arguments)
        except duckdb.Error:
            self.failed = True

    def _provide_macros(self, sql: str) -> None:
        """Create them on first use, since that adds nearly a tenth to opening a store."""
        if not self._has_macros and may_need_macros(sql):
            self.connection.execute(CREATE_MACROS)
            self._has_macros = True

    def _relation(self, sql: str, params: Params) -> Any:
        self._provide_macros(sql)
        return self.connection.sql(sql, params=list(params) or None)

    def _load(self, rows: Rows) -> Relation:
        if rows.count == 0:
            source, cell = "(select 1 where false)", "null"
        elif isinstance(rows.data, tuple):
            paths = ", ".join(DUCKDB.text(glob.escape(str(path))) for path in rows.data)
            source, cell = f"read_parquet([{paths}], hive_partitioning = false)", None
        else:
            source, cell = self._temp_name(), None
            self.connection.register(source, rows.data)
            self._registered.append(source)
        columns = ", ".join(
            f"cast({cell or quote(name)} as {type_name}) as {quote(name)}"
            for name, type_name in rows.columns.items()
        )
        return Relation(f"(select {columns} from {source})", rows.count)

    def _translate(self, error: Exception) -> Error | None:
        return translate(error)


def private_spill_folder() -> str:
    """A path at which DuckDB may spill rows where no other user can read them."""
    return os.path.join(_spill_root(os.getpid()).path, os.urandom(4).hex())


@cache
def _spill_root(process: int) -> TemporaryFolder:
    return TemporaryFolder()


def _schema(found: pa.Schema, columns: Mapping[str, str] | None) -> pa.Schema:
    import pyarrow as pa

    from tablewright.engines.types import arrow_schema, arrow_type

    if columns is not None:
        return arrow_schema(columns)
    # DuckDB labels instants with the session's zone. Ours are in UTC on every engine.
    instant = arrow_type("timestamptz")
    return pa.schema(f.with_type(instant) if getattr(f.type, "tz", None) else f for f in found)


def _conform(data: Any, schema: pa.Schema) -> Any:
    return data if data.schema == schema else data.rename_columns(schema.names).cast(schema)
