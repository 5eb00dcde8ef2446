"""Turns users' queries and predicates into the engine's SQL, over the tables at a version."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from sqlglot import exp

from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold
from tablewright.declarations.types import CAST_THE_SUM
from tablewright.engines.dialect import quote
from tablewright.engines.scratch import scratch
from tablewright.engines.types import arrow_type
from tablewright.errors import DefinitionError, NotFoundError, QueryError
from tablewright.formats.labels import with_labels
from tablewright.sql.outline import Outline
from tablewright.sql.parse import bind_parameters, duckdb_sql, parse
from tablewright.sql.results import integer_sums
from tablewright.sql.tables import redirect, source_tables, written_name
from tablewright.sql.translate import render
from tablewright.sql.types import empty_relation
from tablewright.storage.inheritance import inherited_labels
from tablewright.storage.reads import Viewpoint
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.unwritten import table_to_read

Parameters = Sequence[Any] | Mapping[str, Any] | None
# The engine looks up the tables of these functions itself, and so finds their present rows.
_BY_NAME = ("query", "query_table", "histogram", "histogram_values")
_NARROWED = {arrow_type(f"hugeint{of}"): arrow_type(f"bigint{of}") for of in ("", "[]")}


def query(snap: Snapshot, sql: str, params: Parameters, view: Viewpoint) -> pa.Table:
    """Run a user's SELECT."""
    tree = parse(bind_parameters(sql, params))
    if not isinstance(tree, exp.Query | exp.Values) or tree.find(exp.DML, exp.DDL, exp.Into):
        raise DefinitionError("Only a SELECT can be run here. Change tables through their writes.")
    if not view.is_present:
        _require_named_tables(tree)
    marked = _MarkedTree(snap, tree, view)
    exact = snap.dialect.infers_reference_types
    columns = None if exact else scratch().describe(marked.without_rows())
    result = snap.session.arrow(marked.for_engine(), (), columns)
    if exact and marked.has_other_clock:
        # The engine has named the columns after the time that was put in.
        described = scratch().fetch(f"describe {marked.without_rows()}")
        result = result.rename_columns([name for name, *_ in described])
    if any(kind in _NARROWED for kind in result.schema.types):
        for position in integer_sums(Outline(marked.without_rows()), {}):
            result = _narrowed(result, position)
    labels = marked.labels(result.num_columns)
    if not any(labels):
        return result
    schema = pa.schema(map(with_labels, result.schema, labels))
    return pa.Table.from_arrays(result.columns, schema=schema)


def _require_named_tables(tree: exp.Expr) -> None:
    for source in tree.find_all(exp.Table, exp.Lateral):
        call = source.this.expression if isinstance(source.this, exp.Dot) else source.this
        if isinstance(call, exp.Anonymous) and fold(call.name) in _BY_NAME:
            raise DefinitionError(
                f"{call.name}() reads a table only as it is now, and not at a version or a date. "
                "Name the table after FROM."
            )


def _narrowed(result: pa.Table, position: int) -> pa.Table:
    name, values = result.column_names[position], result.column(position)
    try:
        return result.set_column(position, name, values.cast(_NARROWED[values.type]))
    except pa.ArrowInvalid:
        raise QueryError(f"Column {name!r} is out of range for its type. {CAST_THE_SUM}") from None


def predicate(
    snap: Snapshot,
    columns: Mapping[str, str],
    where: str,
    params: Parameters = None,
    view: Viewpoint | None = None,
) -> str:
    """Return the engine's SQL for a condition on a row with these columns."""
    if not isinstance(where, str) or not where.strip():
        raise DefinitionError("A condition is SQL text, such as \"week < '2020-01-01'\".")
    try:
        return _predicate(snap, columns, where, params, view or Viewpoint())
    except DefinitionError:
        if not snap.any_table_has("corrections"):
            raise
    # A store with corrections may hold patient data, and the cause often quotes an unquoted key.
    raise DefinitionError(
        "The condition does not fit the table. Check its column names, and put text in single "
        "quotes or in params."
    )


def _predicate(
    snap: Snapshot, columns: Mapping[str, str], where: str, params: Parameters, view: Viewpoint
) -> str:
    tree = parse(bind_parameters(where, params))
    if not isinstance(tree, exp.Condition) or tree.find(exp.DML, exp.DDL):
        raise DefinitionError('A condition is what would follow WHERE, such as "cases > 0".')
    marked = _MarkedTree(snap, tree, view)
    # Binding it outside the store keeps it from reading hidden columns or aborting a transaction.
    try:
        types = scratch().describe(
            f"select {marked.without_rows()} from ({empty_relation(columns)}) t"
        )
    except QueryError as error:
        raise DefinitionError(f"The condition does not fit the table. {error}") from None
    if list(types.values()) != ["boolean"]:
        raise DefinitionError("The condition gives a value, not true or false. Add a comparison.")
    return f"({marked.for_engine(columns)})"


class _MarkedTree:
    """A tree with markers in place of its tables, which become subqueries after rendering."""

    def __init__(self, snap: Snapshot, tree: exp.Expr, view: Viewpoint) -> None:
        self._snap, self._tree, self._view = snap, tree, view
        self._tables: dict[str, StoredTable] = {}
        for node in source_tables(tree, bfs=True):
            self._mark(node)
        schemas = {fold(table.name.partition(".")[0]) for table in self._tables.values()}
        for column in tree.find_all(exp.Column):
            if fold(column.db) in {*schemas, "main", "public"}:
                column.set("db", None)
        view.include(list(self._tables.values()))
        self._timed = view.with_clock(tree)
        self.has_other_clock = self._timed is not tree

    def for_engine(self, columns: Mapping[str, str] | None = None) -> str:
        types = {marker: self._types(table) for marker, table in self._tables.items()}
        sql = render(self._timed, self._snap.dialect, columns=columns, tables=types)
        return self._filled(sql, self._view.rows)

    def without_rows(self) -> str:
        sql = duckdb_sql(self._tree)
        return self._filled(sql, lambda table: empty_relation(self._types(table)))

    def labels(self, width: int) -> list[Labels]:
        sql = partial(duckdb_sql, self._tree)
        return inherited_labels(sql, self._tables, width, self._view.version)

    def _types(self, table: StoredTable) -> dict[str, str]:
        return table.layout_at(self._view.version).types

    def _mark(self, node: exp.Table) -> None:
        table = table_to_read(self._snap, written_name(node))
        if not table.columns:
            raise NotFoundError(
                f"{table.name} has not been written yet. To query it before, declare its columns."
            )
        marker = f"_tw_{os.urandom(8).hex()}"
        self._tables[marker] = table
        redirect(node, marker, quoted=True)

    def _filled(self, sql: str, select: Callable[[StoredTable], str]) -> str:
        for marker, table in self._tables.items():
            sql = sql.replace(quote(marker), f"({select(table)})")
        return sql
