"""The tables that a query reads, and the columns that DuckDB says it gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from sqlglot import exp

from tablewright.declarations.names import fold, name_list
from tablewright.declarations.types import canonical_type
from tablewright.engines.dialect import quote
from tablewright.engines.scratch import scratch
from tablewright.errors import DefinitionError, QueryError
from tablewright.sql.parse import duckdb_sql, parse

_WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock)


class Source(NamedTuple):
    name: str
    columns: Mapping[str, str]


def parse_query(sql: str, dialect: str) -> exp.Expr:
    """A query that reads nothing but the store's tables."""
    tree = parse(sql, dialect)
    if isinstance(tree, exp.Pivot):
        tree = exp.select("*").from_(exp.Subquery(this=tree))
    if not isinstance(tree, exp.Query) or tree.find(*_WRITES):
        raise DefinitionError("The SQL must be one SELECT query.")
    for pivot in tree.find_all(exp.Pivot):
        columns = [] if pivot.args.get("unpivot") or not pivot.this else pivot.expressions
        if not all(isinstance(column, exp.In) and column.expressions for column in columns):
            raise DefinitionError("A table's columns are fixed, so list the values: ON x IN (...).")
    if tree.find(exp.Placeholder, exp.Parameter):
        raise DefinitionError("The query cannot have parameters. Write the value, or join to it.")
    for table in tree.find_all(exp.Table):
        if not isinstance(table.this, exp.Identifier | exp.GenerateSeries):
            raise DefinitionError(
                f"The query reads {duckdb_sql(table.this)[:80]}, whose changes cannot be followed. "
                "Load it into a table."
            )
    return tree


def source_tables(tree: exp.Expr) -> list[exp.Table]:
    """The references to stored tables, as opposed to CTEs and table functions."""
    tables = tree.find_all(exp.Table, bfs=False)
    return [t for t in tables if isinstance(t.this, exp.Identifier) and (t.db or not _is_cte(t))]


def written_name(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts)


def bind(sql: str, tree: exp.Expr, sources: Mapping[str, Source]) -> dict[str, str]:
    """The result's names and types, from running the query's own text on empty tables."""
    session = scratch()
    session.begin(write=True)
    try:
        for table in source_tables(tree):
            columns = sources[fold(written_name(table))].columns
            name = ".".join(quote(part.name) for part in table.parts)
            if table.db:
                session.execute(f"create schema if not exists {quote(table.db)}")
            listed = ", ".join(f"{quote(column)} {kind}" for column, kind in columns.items())
            session.execute(f"create table if not exists {name} ({listed})")
        described = session.fetch(f"describe {sql}")
    except QueryError as error:
        raise DefinitionError(str(error)) from None
    finally:
        session.finish(commit=False)
    name_list([name for name, *_ in described], "the result; give one of them an alias")
    return {name: _column_type(name, spelled) for name, spelled, *_ in described}


def _column_type(name: str, spelled: str) -> str:
    try:
        return canonical_type(spelled.replace('"NULL"', "integer").replace("FLOAT", "real"))
    except DefinitionError:
        raise DefinitionError(
            f"Column {name!r} has the type {spelled}, which a table cannot hold. "
            "Cast it to a plain type."
        ) from None


def _is_cte(table: exp.Table) -> bool:
    node: exp.Expr = table
    while parent := node.parent:
        visible = []
        if isinstance(parent, exp.With):
            visible = parent.expressions[: None if parent.recursive else node.index]
        elif parent.args.get("with_") and node.arg_key != "with_":
            visible = parent.args["with_"].expressions
        if any(fold(cte.alias) == fold(table.name) for cte in visible):
            return True
        node = parent
    return False
