"""Resolves column names for the planner, by DuckDB's rules."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from tablewright.declarations.names import fold
from tablewright.refresh.operators.operator import Operator
from tablewright.sql.analysis import parenthesized, rewritten
from tablewright.sql.parse import duckdb_sql

_STAR_PARTS = ("except_", "replace", "rename")


class Unsupported(Exception):
    """Raised for a part of a valid query that no operator can maintain."""


class UnresolvedName(Unsupported):
    """Raised for a name that is not in scope. It may belong to an enclosing query."""


class SourceTable(NamedTuple):
    name: str
    columns: Mapping[str, str]


class PlannedQuery(NamedTuple):
    """A planned query: its operator, and each column's (user's name, plan's name)."""

    operator: Operator
    names: list[tuple[str, str]]

    def with_names(self, names: list[str]) -> PlannedQuery:
        """Rename the leading columns, as the alias `t(a, b)` does."""
        renamed = [(new, column) for new, (_, column) in zip(names, self.names, strict=False)]
        return PlannedQuery(self.operator, renamed + self.names[len(renamed) :])


class ScopeColumn(NamedTuple):
    """A column of a FROM clause. After USING has merged it, it is no longer `unqualified`."""

    table: str
    name: str
    value: exp.Expr
    unqualified: bool = True


@dataclass
class Scope:
    columns: list[ScopeColumn] = field(default_factory=list)
    aliases: dict[str, exp.Expr] = field(default_factory=dict)
    outer: Scope | None = None

    def find(self, column: exp.Column) -> exp.Expr | None:
        candidates = self._columns_of(fold(column.table))
        found = [visible.value for visible in candidates if visible.name == fold(column.name)]
        if any(value != found[0] for value in found):
            raise Unsupported(f"the name {column.name!r} occurs twice")
        return found[0] if found else None

    def value(self, column: exp.Column) -> exp.Expr:
        found = self.find(column)
        if found is None and not column.table:
            found = self.aliases.get(fold(column.name))
        if found is not None:
            return parenthesized(found.copy())
        if self.outer:
            return self.outer.value(column)
        raise UnresolvedName(f"the name {duckdb_sql(column)} is not a plain column of its query")

    def resolve(self, node: exp.Expr) -> exp.Expr:
        """Return a copy that refers to the plan's columns. Subqueries are left as written."""

        def resolved(part: exp.Expr) -> exp.Expr | None:
            return self.value(part) if isinstance(part, exp.Column) else None

        return rewritten(node, resolved)

    def star(self, node: exp.Expr) -> list[tuple[str, exp.Expr]]:
        """Return the names and values that `*` or `table.*` expands to."""
        star, table = (node.this, fold(node.table)) if isinstance(node, exp.Column) else (node, "")
        if any(value for key, value in star.args.items() if key not in _STAR_PARTS):
            raise Unsupported("* with a pattern")
        renamed = {fold(r.this.name): fold(r.alias) for r in star.args.get("rename") or ()}
        if any(r.this.table for r in star.args.get("rename") or ()):
            raise Unsupported("RENAME of a qualified column")
        excluded = {(fold(c.table), fold(c.name)) for c in star.args.get("except_") or ()}
        replaced = {fold(r.alias): self.resolve(r.this) for r in star.args.get("replace") or ()}
        return [
            (renamed.get(column.name, column.name), replaced.get(column.name, column.value).copy())
            for column in self._columns_of(table)
            if not {("", column.name), (column.table, column.name)} & excluded
        ]

    def _columns_of(self, table: str) -> list[ScopeColumn]:
        return [c for c in self.columns if (c.table == table if table else c.unqualified)]


def allow_only(node: exp.Expr, *known: str) -> None:
    """Raise Unsupported if a node has any other clause, so that none is silently ignored."""
    for key, value in node.args.items():
        if value and key not in known:
            raise Unsupported(f"the clause {key.strip('_').upper()}")
