"""Resolves a query's names with sqlglot: expands stars and aliases, and qualifies columns."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify

from tablewright.sql.parse import definition_errors


def qualify_columns(
    query: exp.Expr, tables: Mapping[str, Iterable[str]], *, quoted: bool
) -> exp.Expr:
    """Give each column its table, in place. `tables` maps names without a schema to columns."""
    for column in query.find_all(exp.Column):
        column.set("db", None)
    schema: dict[str, object] = {name: dict.fromkeys(tables[name], "unknown") for name in tables}
    with definition_errors():
        return qualify(query, dialect="duckdb", schema=schema, quote_identifiers=quoted)


def normalized(tree: exp.Expr) -> exp.Expr:
    """Fold the case of a tree's identifiers as DuckDB does, in place."""
    return normalize_identifiers(tree, dialect="duckdb")


@lru_cache(maxsize=4096)
def normalized_name(name: str) -> str:
    return normalized(exp.to_identifier(name, quoted=True)).name
