"""Users' SQL: parsed once, and written for either engine with DuckDB's meaning."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError

from tablewright.declarations.limits import MAX_SQL_DEPTH, MAX_SQL_LENGTH
from tablewright.engines.dialect import Dialect
from tablewright.errors import DefinitionError, LimitError
from tablewright.sql.reader import TablewrightDuckDB
from tablewright.sql.types import Types

# The parser takes about 25 frames for each level of nesting.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 50 * MAX_SQL_DEPTH))
_TOO_DEEP = "The SQL is nested too deeply. Split it into CTEs, or into several tables."


def parse(sql: str, dialect: str = "duckdb") -> exp.Expr:
    """The tree of one query or expression, in DuckDB's terms whatever `dialect` it is in."""
    if len(sql) > MAX_SQL_LENGTH:
        raise LimitError(f"SQL may have at most {MAX_SQL_LENGTH:,} characters.")
    if "\0" in sql:
        raise DefinitionError("SQL cannot contain a NUL character.")
    try:
        reader = sqlglot.Dialect.get_or_raise(TablewrightDuckDB if dialect == "duckdb" else dialect)
    except ValueError as error:
        raise DefinitionError(str(error)) from None
    with _as_definition_errors():
        trees = [t for t in reader.parse(sql) if t and not isinstance(t, exp.Semicolon)]
        if len(trees) != 1:
            raise DefinitionError(f"Expected one SQL statement, but found {len(trees)}.")
        tree = _balanced(trees[0])
        if dialect != "duckdb":
            return parse(duckdb_sql(_with_integer_division(tree)))
    _check_depth(tree)
    for node in list(tree.find_all(exp.Not)):
        # `a is not null` is kept as NOT (a is null), which binds more loosely than it was written.
        operand = isinstance(node.parent, exp.Binary | exp.In | exp.Between)
        if operand and not isinstance(node.parent, exp.Connector):
            node.replace(exp.Paren(this=node.copy()))
    return tree


def render(
    tree: exp.Expr,
    dialect: Dialect,
    *,
    columns: Mapping[str, str] | None = None,
    tables: Mapping[str, Mapping[str, str]] | None = None,
) -> str:
    """SQL for an engine. What PostgreSQL cannot do the way DuckDB does is refused by name.

    The translation depends on types. `columns` gives those of an expression's columns, by `name`
    or `alias.name`; `tables` gives a query's, by table name as the query writes it.
    """
    if not dialect.needs_translation:
        return duckdb_sql(tree)
    from tablewright.sql.postgres.queries import (
        prepared,
        prepared_condition,
        with_aggregates,
    )
    from tablewright.sql.postgres.writer import PostgresWriter

    with _as_definition_errors():
        tree = with_aggregates(tree)
        if tables is not None:
            tree = prepared_condition(tree, columns, tables) if columns else prepared(tree, tables)
        return PostgresWriter(Types(columns or {}, tables or {})).write(tree)


def duckdb_sql(tree: exp.Expr) -> str:
    with _as_definition_errors():
        return tree.sql("duckdb", comments=False, unsupported_level=ErrorLevel.RAISE)


@contextmanager
def _as_definition_errors() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except SqlglotError as error:
        if "recursion depth" in str(error):
            raise LimitError(_TOO_DEEP) from None
        if isinstance(error, ParseError) and error.errors:
            first = error.errors[0]
            cause = str(first["description"]).partition(" <")[0].removesuffix(" but got")
            place = f"line {first['line']}, near {first['highlight']!r}"
            raise DefinitionError(f"The SQL cannot be read at {place}: {cause}.") from None
        raise DefinitionError(f"The SQL is not supported: {error}") from None


def _with_integer_division(tree: exp.Expr) -> exp.Expr:
    """Where `7 / 2` is 3, it is DuckDB's `//`, which divides other numbers as usual."""
    for node in reversed([node for node in tree.find_all(exp.Div) if node.args.get("typed")]):
        divisor = node.expression
        if node.args.get("safe"):
            divisor = exp.Nullif(this=divisor, expression=exp.Literal.number(0))
        division = exp.IntDiv(this=node.this, expression=divisor)
        tree = division if node is tree else tree
        node.replace(division)
    return tree


def _balanced(tree: exp.Expr) -> exp.Expr:
    """Long chains of AND or OR as shallow trees, since their length is not nesting."""
    for chain in [node for node in tree.find_all(exp.Connector) if not node.same_parent][::-1]:
        terms = list(chain.flatten(unnest=False))
        if len(terms) > 16:
            while len(terms) > 1:
                pairs = zip(terms[::2], terms[1::2], strict=False)
                joined = [exp.Paren(this=type(chain)(this=a, expression=b)) for a, b in pairs]
                terms = [*joined, *terms[2 * len(joined) :]]
            tree = terms[0] if chain is tree else tree
            chain.replace(terms[0])
    return tree


def _check_depth(tree: exp.Expr) -> None:
    level, depth = [tree], 0
    while level:
        level = [child for node in level for child in node.iter_expressions()]
        depth += 1
        # A subquery takes three levels of the tree.
        if depth > 3 * MAX_SQL_DEPTH:
            raise LimitError(_TOO_DEEP)
