"""Writes a tree as SQL for a store's engine, with the meaning that it has in DuckDB."""

from collections.abc import Mapping
from importlib import import_module

from sqlglot import exp

from tablewright.engines.dialect import Dialect
from tablewright.sql.parse import definition_errors, duckdb_sql

# For each dialect that needs translation, the module with its `translate` function.
_TRANSLATORS = {"postgres": "tablewright.sql.postgres.writer"}


def render(
    tree: exp.Expr,
    dialect: Dialect,
    *,
    columns: Mapping[str, str] | None = None,
    tables: Mapping[str, Mapping[str, str]] | None = None,
) -> str:
    """Return SQL for an engine. Raise, naming the construct, if it cannot match DuckDB.

    Translation depends on types. `columns` gives those of an expression's columns, by `name` or
    `alias.name`. `tables` gives those of a query's tables, whose names must be lower case and
    without a schema.
    """
    if not dialect.needs_translation:
        return duckdb_sql(tree)
    with definition_errors():
        return str(import_module(_TRANSLATORS[dialect.name]).translate(tree, columns, tables))
