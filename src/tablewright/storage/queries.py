"""Users' queries and predicates, bound to the store's tables at a version."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import TokenError

from tablewright.declarations.names import fold
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.scratch import scratch
from tablewright.errors import DefinitionError, NotFoundError, QueryError
from tablewright.sql.parse import parse, render
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable

Parameters = Sequence[Any] | Mapping[str, Any] | None


class BoundQuery(NamedTuple):
    """The engine's SQL, with its columns where the engine cannot be left to type them."""

    sql: str
    columns: dict[str, str] | None


def query(snap: Snapshot, sql: str, params: Parameters, version: int | None) -> BoundQuery:
    tree = parse(_bind(sql, params))
    if not isinstance(tree, exp.Query | exp.Values) or tree.find(exp.DML, exp.DDL, exp.Into):
        raise DefinitionError("Only a SELECT can be run here. Change tables through their writes.")
    bound = _Bound(snap, tree, version)
    if snap.dialect.infers_reference_types:
        return BoundQuery(bound.for_engine(), None)
    columns = scratch().describe(bound.without_rows())
    return BoundQuery(bound.for_engine(), columns)


def predicate(
    snap: Snapshot,
    columns: Mapping[str, str],
    where: str,
    params: Parameters = None,
    version: int | None = None,
) -> str:
    """The engine's SQL for a condition on a row with these columns."""
    if not isinstance(where, str) or not where.strip():
        raise DefinitionError("A condition is SQL text, such as \"week < '2020-01-01'\".")
    try:
        return _predicate(snap, columns, where, params, version)
    except DefinitionError:
        if not snap.any_table_has("corrections"):
            raise
    # In a store of patient data the cause is withheld: it is often a key that lacks its quotes.
    raise DefinitionError(
        "The condition does not fit the table. Check its column names, and put text in single "
        "quotes or in params."
    )


def _predicate(
    snap: Snapshot, columns: Mapping[str, str], where: str, params: Parameters, version: int | None
) -> str:
    tree = parse(_bind(where, params))
    if not isinstance(tree, exp.Condition) or tree.find(exp.DML, exp.DDL):
        raise DefinitionError('A condition is what would follow WHERE, such as "cases > 0".')
    bound = _Bound(snap, tree, version)
    # Bound on its own, it cannot reach hidden columns, nor abort a transaction with a typo.
    try:
        types = scratch().describe(f"select {bound.without_rows()} from ({_no_rows(columns)}) t")
    except QueryError as error:
        raise DefinitionError(f"The condition does not fit the table. {error}") from None
    if list(types.values()) != ["boolean"]:
        raise DefinitionError("The condition gives a value, not true or false. Add a comparison.")
    return f"({bound.for_engine(columns)})"


class _Bound:
    """A tree whose tables have been swapped for markers, to be filled in after rendering."""

    def __init__(self, snap: Snapshot, tree: exp.Expr, version: int | None) -> None:
        self._snap, self._tree, self._version = snap, tree, version
        self._tables: dict[str, StoredTable] = {}
        for node in list(tree.find_all(exp.Table)):
            if isinstance(node.this, exp.Identifier) and not _is_cte(node):
                self._mark(node)
        schemas = {fold(table.name.partition(".")[0]) for table in self._tables.values()}
        for column in tree.find_all(exp.Column):
            if fold(column.db) in {*schemas, "main", "public"}:
                column.set("db", None)

    def for_engine(self, columns: Mapping[str, str] | None = None) -> str:
        dialect, version = self._snap.dialect, self._version
        types = {marker: table.layout_at(version).types for marker, table in self._tables.items()}
        sql = render(self._tree, dialect, columns=columns, tables=types)
        return self._filled(sql, lambda table: rows_sql(table, dialect, version))

    def without_rows(self) -> str:
        sql = render(self._tree, DUCKDB)
        return self._filled(sql, lambda table: _no_rows(table.layout_at(self._version).types))

    def _mark(self, node: exp.Table) -> None:
        table = self._snap.table(".".join(part.name for part in node.parts))
        if table.hidden:
            raise NotFoundError(f"There is no table {table.name!r} in this store.")
        marker = f"_tw_{os.urandom(8).hex()}"
        self._tables[marker] = table
        if not node.alias:
            node.set("alias", exp.TableAlias(this=node.this.copy()))
        node.set("this", exp.to_identifier(marker, quoted=True))
        node.set("db", None)
        node.set("catalog", None)

    def _filled(self, sql: str, select: Callable[[StoredTable], str]) -> str:
        for marker, table in self._tables.items():
            sql = sql.replace(quote(marker), f"({select(table)})")
        return sql


def _is_cte(table: exp.Table) -> bool:
    """Whether the name is that of a common table expression visible at this place."""
    if table.db:
        return False
    child: exp.Expr = table
    while (node := child.parent) is not None:
        visible: Sequence[exp.Expr] = ()
        if isinstance(node, exp.With):
            visible = node.expressions if node.recursive else node.expressions[: child.index]
        elif isinstance(node, exp.Query) and not isinstance(child, exp.With):
            visible = node.ctes
        if any(fold(cte.alias) == fold(table.name) for cte in visible):
            return True
        child = node
    return False


def _no_rows(columns: Mapping[str, str]) -> str:
    typed = (f"cast(null as {type_name}) as {quote(name)}" for name, type_name in columns.items())
    return f"select {', '.join(typed)} where false"


def _bind(sql: str, params: Parameters) -> str:
    """Put literals in the place of ?, $1 and $name, so that they are typed like any other."""
    if params is None:
        return sql
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise DefinitionError("Parameters are a list, for ? and $1, or a dict, for $name.")
    values = params if isinstance(params, Mapping) else {str(n): v for n, v in enumerate(params, 1)}
    try:
        tokens = sqlglot.tokenize(sql, "duckdb")
    except TokenError:
        raise DefinitionError(
            "The SQL cannot be read: a quote or a comment is not closed."
        ) from None
    pieces, used, position, anonymous = [], set(), 0, 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token.token_type in (TokenType.PLACEHOLDER, TokenType.QDCOLON):
            anonymous += 1
            name, end = str(anonymous), token.start + 1
        elif token.token_type is TokenType.PARAMETER and token.text == "$" and following:
            name, end = following.text, following.end + 1
        else:
            continue
        if name not in values:
            raise DefinitionError(f"No value was given for parameter {name}.")
        used.add(name)
        pieces += [sql[position : token.start], f" {DUCKDB.literal(values[name])} "]
        position = end
    if unused := set(values) - used:
        raise DefinitionError(f"The SQL has no place for parameter {min(unused)}.")
    return "".join([*pieces, sql[position:]])
