"""Asks DuckDB for the types of expressions and queries. sqlglot's inference is often wrong."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from tablewright.declarations.names import fold
from tablewright.declarations.types import decimal_digits
from tablewright.engines.dialect import described_type, quote
from tablewright.engines.scratch import scratch
from tablewright.errors import DefinitionError, QueryError
from tablewright.sql.tables import written_name

NULL = "null"
INTEGER_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64, "hugeint": 128}
_OPAQUE = (exp.Column, exp.Subquery, exp.Window, exp.Filter, exp.WithinGroup, exp.AggFunc)


class Types:
    """Types the nodes of one tree, given the types of the columns and tables that it reads."""

    def __init__(
        self, columns: Mapping[str, str], tables: Mapping[str, Mapping[str, str]] | None = None
    ) -> None:
        self._columns = columns
        self._tables = {fold(name): _folded(known) for name, known in (tables or {}).items()}
        self._scopes: dict[int, Scope] = {}

    def of(self, node: exp.Expr) -> str:
        """Return the canonical type, `NULL` for a bare NULL, or else DuckDB's name for the type."""
        if isinstance(node, exp.Paren | exp.Alias | exp.Ordered | exp.Subquery | exp.Any | exp.All):
            return self.of(node.this)
        if isinstance(node, exp.Query):
            return self.output(node, 0)
        if isinstance(node, exp.Column):
            return self._column(node)
        if isinstance(node, exp.Predicate | exp.Connector | exp.Not | exp.Escape):
            return "boolean"
        if isinstance(node, exp.Grouping):
            return "bigint"
        window = isinstance(node, exp.Window)
        while isinstance(node, exp.Window | exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
            node = node.this
        operands: list[exp.Expr] = []
        sql = self._with_placeholders(node, operands).sql("duckdb", copy=False)
        return _result_type(sql + (" over ()" if window else ""), tuple(map(self.of, operands)))

    def common(self, *types: str) -> str:
        """Return the type to which DuckDB converts values that share a column."""
        names = ", ".join(f"a{index}" for index in range(len(types)))
        return types[0] if len(set(types)) == 1 else _result_type(f"coalesce({names})", types)

    def _with_placeholders(self, node: exp.Expr, operands: list[exp.Expr]) -> exp.Expr:
        """Return a copy with a0, a1, ... for the parts that need a table, added to `operands`."""

        def placeholder(child: object) -> object:
            if isinstance(child, list):
                return [placeholder(item) for item in child]
            if not isinstance(child, exp.Expr):
                return child
            opaque = isinstance(child, _OPAQUE) and not isinstance(node, exp.WithinGroup)
            if opaque or isinstance(child, exp.Exists | exp.Select | exp.Predicate | exp.Escape):
                if child not in operands:
                    operands.append(child)
                return exp.column(f"a{operands.index(child)}")
            return self._with_placeholders(child, operands)

        if isinstance(node, exp.Lambda) and node.find(exp.Predicate):
            raise DefinitionError("The type of a lambda with a condition is not known.")
        return type(node)(**{key: placeholder(value) for key, value in node.args.items()})

    def output(self, query: exp.Expr, position: int) -> str:
        """Return the type of a query's column."""
        query = query.unnest()
        if isinstance(query, exp.Lateral):
            return self.output(query.this, position)
        if isinstance(query, exp.Unnest):
            return self.of(query.expressions[position]).removesuffix("[]")
        if isinstance(query, exp.Values):
            return self.common(*(self.of(row.expressions[position]) for row in query.expressions))
        if isinstance(query, exp.SetOperation):
            cte = query.find_ancestor(exp.With)
            arms = [query.this] if cte and cte.recursive else [query.this, query.expression]
            kinds = [self.output(arm, position) for arm in arms]
            return "text" if "text" in kinds else self.common(*kinds)
        return self.of(query.expressions[position])

    def _column(self, column: exp.Column) -> str:
        name, alias = fold(column.name), fold(column.table)
        if column.name in self._columns and not alias:
            return self._columns[column.name]
        known = _folded(self._columns)
        inner = self._in_scope(column) if alias and self._tables else None
        found = known.get(f"{alias}.{name}") or inner or known.get(name) or self._in_scope(column)
        if found is None:
            raise DefinitionError(f"There is no column {column.sql('duckdb')}.")
        return found

    def _in_scope(self, column: exp.Column) -> str | None:
        if not self._scopes:
            self._scopes = {id(scope.expression): scope for scope in traverse_scope(column.root())}
        query = column.find_ancestor(exp.Select, exp.SetOperation)
        if query and not column.table and column.name in query.named_selects:
            return self.output(query, query.named_selects.index(column.name))
        scope = self._scopes.get(id(query))
        if scope and not column.table:
            # Qualifying skips the arguments of a table function.
            kinds = (self._in_source(source, column) for source in scope.sources.values())
            return next(filter(None, kinds), None)
        while scope and column.table not in scope.sources:
            scope = scope.parent
        return self._in_source(scope.sources[column.table], column) if scope else None

    def _in_source(self, source: exp.Table | Scope, column: exp.Column) -> str | None:
        if isinstance(source, exp.Table):
            if isinstance(source.this, exp.GenerateSeries):
                is_own = column.name in source.alias_column_names
                return self.of(source.this).removesuffix("[]") if is_own else None
            table = self._tables.get(fold(written_name(source)), {})
            table = dict(zip(source.alias_column_names, table.values(), strict=False)) | table
            return table.get(fold(column.name))
        body: Any = source.expression
        body = body.this if isinstance(body, exp.Lateral) else body
        names = source.outer_columns or body.named_selects
        if column.name not in names:
            return None
        return self.output(source.expression, names.index(column.name))


@lru_cache(maxsize=4096)
def expression_type(sql: str, columns: tuple[tuple[str, str], ...] = ()) -> str:
    """Return the type of an expression over (name, type) pairs. Raise if no table can hold it."""
    return scratch().describe(f"select {sql} as v from ({empty_relation(dict(columns))})")["v"]


def empty_relation(columns: Mapping[str, str]) -> str:
    """Return a DuckDB query with these columns and no rows."""
    nulls = (f"{typed_null(kind)} as {quote(name)}" for name, kind in columns.items())
    return f"select {', '.join(nulls) or 1} where false"


def is_exact(type_name: str) -> bool:
    return decimal_digits(type_name) is not None


def scale_of(type_name: str) -> int:
    return (decimal_digits(type_name) or (0, 0))[1]


def typed_null(kind: str) -> str:
    return "null" if kind == NULL else f"cast(null as {kind})"


def type_node(kind: str) -> exp.DataType:
    return exp.DataType.build(kind, dialect="duckdb")


@lru_cache(maxsize=4096)
def _result_type(expression: str, operands: tuple[str, ...]) -> str:
    """Return the type, as `Types.of` names it, of an expression over the columns a0, a1, ..."""
    columns = empty_relation({f"a{index}": kind for index, kind in enumerate(operands)})
    try:
        described = scratch().fetch(f"describe select {expression} from ({columns})")
    except QueryError as error:
        raise DefinitionError(str(error)) from None
    spelled: str = described[0][1]
    if spelled == '"NULL"':
        return NULL
    try:
        return described_type(spelled)
    except DefinitionError:
        return spelled


def _folded(columns: Mapping[str, str]) -> dict[str, str]:
    return {fold(name): kind for name, kind in columns.items()}
