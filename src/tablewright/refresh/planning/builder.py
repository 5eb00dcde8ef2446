"""Builds simple operators, with unique column names and SQL for the store's engine."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeGuard

from sqlglot import exp

from tablewright.engines.dialect import Dialect
from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.lookup import Lookup
from tablewright.refresh.operators.operator import Expression, Operator, all_of, columns_of
from tablewright.refresh.operators.rowwise import Scan, Select
from tablewright.refresh.planning.scopes import PlannedQuery, Unsupported
from tablewright.sql.analysis import bare, column_names
from tablewright.sql.functions import gives_many_rows
from tablewright.sql.translate import render
from tablewright.sql.types import NULL, Types, type_node

MAX_STEPS = 2_000


class Builder:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.column_types: dict[str, str] = {}
        self.types = Types(self.column_types)
        self._steps = itertools.count(1)

    def names(self, columns: Iterable[tuple[str, str]]) -> list[str]:
        """Return new names for (hint, type) pairs. Adding a source column changes no other name."""
        step = next(self._steps)
        if step > MAX_STEPS:
            raise Unsupported(f"a query of over {MAX_STEPS:,} steps")
        names = []
        for hint, kind in columns:
            stem = name = f"x{step}_{re.sub('[^a-z0-9]', '', hint.lower())[:24]}"
            numbers = itertools.count(2)
            while name in self.column_types:
                name = f"{stem}_{next(numbers)}"
            self.column_types[name] = kind
            names.append(name)
        return names

    def name(self, hint: str, kind: str) -> str:
        return self.names([(hint, kind)])[0]

    def typed(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.column_types[name] for name in names}

    def expression(self, node: exp.Expr) -> Expression:
        if any(gives_many_rows(part) for part in node.find_all(exp.Func)):
            raise Unsupported("unnest()")
        sql = render(node, self.dialect, columns=self.column_types)
        return Expression(sql, sorted(column_names(node)))

    def value(self, node: exp.Expr, kind: str) -> Expression:
        """Return an expression that has exactly this type on any engine."""
        own = self.types.of(node)
        if own not in (kind, NULL):
            return self.expression(exp.cast(node, type_node(kind)))
        value = self.expression(node)
        exact = isinstance(node, exp.Column) or self.dialect.infers_reference_types
        if own == kind and (exact or kind == NULL):
            return value
        return replace(value, sql=self.dialect.cast(value.sql, kind))

    def condition(self, tests: Iterable[exp.Expr]) -> Expression:
        return all_of([self.value(test, "boolean") for test in tests])

    def scan(self, table: str, columns: Mapping[str, str]) -> PlannedQuery:
        names = self.names(columns.items())
        scan = Scan([], self.typed(names), table, dict(zip(names, columns, strict=True)))
        return PlannedQuery(scan, list(zip(columns, names, strict=True)))

    def project(self, source: Operator, values: list[tuple[str, exp.Expr]]) -> PlannedQuery:
        names = self.names([(hint, self.types.of(node)) for hint, node in values])
        return self.project_as(source, values, names)

    def project_as(
        self, source: Operator, values: list[tuple[str, exp.Expr]], names: list[str]
    ) -> PlannedQuery:
        pairs = list(zip(names, values, strict=True))
        sql = {name: self.value(node, self.column_types[name]) for name, (_, node) in pairs}
        select = Select([source], self.typed(names), sql)
        if _only_filters(source):
            select.inputs, select.where = source.inputs, source.where
        return PlannedQuery(select, [(hint, name) for name, (hint, _) in pairs])

    def renamed(self, source: Operator, names: list[tuple[str, str]]) -> PlannedQuery:
        """Return the same rows under new names, so that they can be joined to themselves."""
        return self.project(source, [(hint, exp.column(name)) for hint, name in names])

    def extend(self, source: Operator, nodes: list[exp.Expr]) -> tuple[Operator, list[str]]:
        """Return `source` with a column for each expression, and the names of those columns."""
        nodes = [bare(node) for node in nodes]
        computed = list(dict.fromkeys(n for n in nodes if not isinstance(n, exp.Column)))
        if not computed:
            return source, [node.name for node in nodes]
        select, names = self.project(source, [("value", node) for node in computed])
        select.columns = source.columns | select.columns
        fresh = {node: name for node, (_, name) in zip(computed, names, strict=True)}
        return select, [fresh.get(node, node.name) for node in nodes]

    def filter(self, source: Operator, condition: exp.Expr) -> Operator:
        return _filtered(source, self.value(condition, "boolean"))


def _only_filters(source: Operator) -> TypeGuard[Select]:
    """Whether a step can be merged into the next. Each level of SQL adds planning time."""
    filters = isinstance(source, Select) and source.where and not (source.values or source.copies)
    return bool(filters)


def _filtered(source: Operator, condition: Expression) -> Operator:
    """Apply a condition as deep in the joins as possible, which avoids cross products."""
    names = columns_of(condition)
    if isinstance(source, Join | Lookup):
        for position, part in enumerate(source.inputs[: 1 if isinstance(source, Lookup) else None]):
            if names <= set(part.columns) and isinstance(part, Join | Lookup):
                inputs = list(source.inputs)
                inputs[position] = _filtered(part, condition)
                return replace(source, inputs=inputs)
    if isinstance(source, Join):
        return replace(source, conditions=[*source.conditions, condition])
    if _only_filters(source):
        columns = sorted(columns_of(source.where, condition))
        return replace(source, where=Expression(f"{source.where} and ({condition})", columns))
    return Select([source], dict(source.columns), where=all_of([condition]))
