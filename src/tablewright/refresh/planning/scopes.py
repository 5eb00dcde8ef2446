"""Which column a name means, by DuckDB's rules."""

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
    """The query is valid, but no operator maintains this part of it."""


class Unresolved(Unsupported):
    """A name is not in this scope. It may belong to an enclosing query."""


class SourceTable(NamedTuple):
    name: str
    columns: Mapping[str, str]


class Output(NamedTuple):
    """A planned query: its operator, and each column's name for the user and in the plan."""

    operator: Operator
    names: list[tuple[str, str]]


class Visible(NamedTuple):
    """A column of a FROM clause. One that USING has merged is not `bare`: it needs its table."""

    table: str
    name: str
    value: exp.Expr
    bare: bool = True


@dataclass
class Scope:
    columns: list[Visible] = field(default_factory=list)
    aliases: dict[str, exp.Expr] = field(default_factory=dict)
    outer: Scope | None = None

    def find(self, column: exp.Column) -> exp.Expr | None:
        table, name = fold(column.table), fold(column.name)
        found = [
            visible.value
            for visible in self.columns
            if visible.name == name and (visible.table == table if table else visible.bare)
        ]
        if any(value != found[0] for value in found):
            raise Unsupported(f"the name {column.name!r} occurs twice")
        return found[0] if found else None

    def value(self, column: exp.Column) -> exp.Expr:
        found = self.find(column)
        if found is None and not column.table:
            found = self.aliases.get(fold(column.name))
        if found is not None:
            return parenthesized(found.copy())
        if self.outer is None:
            raise Unresolved(f"the name {duckdb_sql(column)} is not a plain column of its query")
        return self.outer.value(column)

    def resolve(self, node: exp.Expr) -> exp.Expr:
        """A copy in terms of the plan's columns. Subqueries stay as they are written."""

        def resolved(part: exp.Expr) -> exp.Expr | None:
            if isinstance(part, exp.Columns | exp.PositionalColumn | exp.Lambda):
                raise Unsupported("COLUMNS, a #position or a lambda")
            return self.value(part) if isinstance(part, exp.Column) else None

        return rewritten(node, resolved)

    def star(self, node: exp.Expr) -> list[tuple[str, exp.Expr]]:
        """The names and values for which `*` or `table.*` stands."""
        star, table = (node.this, fold(node.table)) if isinstance(node, exp.Column) else (node, "")
        if any(value for key, value in star.args.items() if key not in _STAR_PARTS):
            raise Unsupported("* with a pattern")
        renamed = {fold(r.this.name): fold(r.alias) for r in star.args.get("rename") or ()}
        if any(r.this.table for r in star.args.get("rename") or ()):
            raise Unsupported("RENAME of a qualified column")
        excluded = {(fold(c.table), fold(c.name)) for c in star.args.get("except_") or ()}
        replaced = {fold(r.alias): self.resolve(r.this) for r in star.args.get("replace") or ()}
        return [
            (
                renamed.get(visible.name, visible.name),
                replaced.get(visible.name, visible.value).copy(),
            )
            for visible in self.columns
            if (visible.table == table if table else visible.bare)
            and not {("", visible.name), (visible.table, visible.name)} & excluded
        ]


def only(node: exp.Expr, *known: str) -> None:
    """Refuse a node that has any part but these, so that no clause is ever ignored."""
    for key, value in node.args.items():
        if value and key not in known:
            raise Unsupported(f"the clause {key.strip('_').upper()}")
