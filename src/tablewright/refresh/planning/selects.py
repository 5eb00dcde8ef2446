"""Plans one SELECT, clause by clause in the order in which SQL applies them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from sqlglot import exp

from tablewright.declarations.names import fold
from tablewright.refresh.operators.window import Window
from tablewright.refresh.planning.aggregates import distinct, group
from tablewright.refresh.planning.joins import from_clause
from tablewright.refresh.planning.ordering import limit, windows, with_named_window
from tablewright.refresh.planning.scopes import PlannedQuery, Scope, Unsupported, allow_only
from tablewright.refresh.planning.subqueries import SubqueryPlanner
from tablewright.sql.analysis import (
    aggregate_calls,
    bare,
    conjuncts,
    group_by_all_keys,
    parenthesized,
    rewritten,
    substituted,
)
from tablewright.sql.functions import is_aggregate

if TYPE_CHECKING:
    from tablewright.refresh.planning.queries import QueryPlanner


class SelectPlanner:
    """Plans a SELECT. Its pending expressions always refer to the operator built so far."""

    def __init__(
        self, queries: QueryPlanner, select: exp.Expr, rows: SubqueryPlanner | None = None
    ) -> None:
        self.build, self.select = queries.build, select
        if rows is None:
            operator, visible = from_clause(queries, select)
            rows = SubqueryPlanner(queries, operator, Scope(visible))
        self.rows, self.scope = rows, rows.scope
        self.names: list[str] = []
        self.values: list[exp.Expr] = []
        self.having: list[exp.Expr] = []
        self.qualify: list[exp.Expr] = []
        self.order: list[exp.Expr] = []
        self.distinct_on: list[exp.Expr] = []

    def plan(self) -> PlannedQuery:
        allow_only(
            self.select,
            *("with_", "expressions", "from_", "joins", "where", "group", "having", "windows"),
            *("qualify", "distinct", "order", "limit", "offset"),
        )
        clause = self.select.args.get
        self._read_select_list()
        self.rows.filter([self._resolve(test) for test in conjuncts(clause("where"))])
        keys = self._keys()
        self.having = [self._resolve_having(test, keys) for test in conjuncts(clause("having"))]
        self.qualify = [self._resolve(test) for test in conjuncts(clause("qualify"))]
        self._read_order()
        calls = [call for node in self._pending() for call in aggregate_calls(node)]
        if keys or calls or self.having:
            self._group(keys, list(dict.fromkeys(calls)))
        self._window()
        return self._finish()

    def _resolve(self, node: exp.Expr) -> exp.Expr:
        definitions = self.select.args.get("windows") or []

        def expanded(part: exp.Expr) -> exp.Expr | None:
            return with_named_window(part, definitions) if isinstance(part, exp.Window) else None

        return self.scope.resolve(rewritten(node, expanded) if definitions else node)

    def _read_select_list(self) -> None:
        for item in self.select.expressions:
            if isinstance(item.this if isinstance(item, exp.Column) else item, exp.Star):
                found = self.scope.star(item)
            else:
                plain = bare(item)
                name = item.alias or (plain.name if isinstance(plain, exp.Column) else "")
                value = item.this if isinstance(item, exp.Alias) else item
                found = [(fold(name) if isinstance(name, str) else "", bare(self._resolve(value)))]
                if isinstance(item, exp.Alias):
                    self.scope.aliases[found[0][0]] = found[0][1]
            self.names += [name for name, _ in found]
            self.values += [value for _, value in found]

    def _keys(self) -> list[exp.Expr]:
        clause = self.select.args.get("group")
        if clause is None:
            return []
        if any(isinstance(key, exp.Tuple) for key in clause.expressions):
            raise Unsupported("GROUP BY with a list in parentheses")
        allow_only(clause, "expressions", "all")
        if clause.args.get("all") and not clause.expressions:
            keys = group_by_all_keys(self.values)
            if any(key.find(exp.Query, exp.Window) for key in keys):
                raise Unsupported("GROUP BY ALL with a subquery or a window")
            return keys
        return [self._position(key) or bare(self._resolve(key)) for key in clause.expressions]

    def _position(self, node: exp.Expr) -> exp.Expr | None:
        node = bare(node)
        is_position = type(node) is exp.Literal and node.is_int
        return self.values[int(node.name) - 1].copy() if is_position else None

    def _resolve_having(self, test: exp.Expr, keys: list[exp.Expr]) -> exp.Expr:
        """Resolve HAVING. Outside aggregates, an alias wins over an ungrouped column."""

        def resolved(part: exp.Expr) -> exp.Expr | None:
            if is_aggregate(part):
                return self._resolve(part)
            if not isinstance(part, exp.Column):
                return None
            alias = None if part.table else self.scope.aliases.get(fold(part.name))
            if alias is None or self.scope.find(part) in keys:
                return self.scope.value(part)
            return parenthesized(alias.copy())

        return rewritten(test, resolved)

    def _read_order(self) -> None:
        clause = self.select.args.get
        on = clause("distinct") and self.select.args["distinct"].args.get("on")
        if on:
            self.distinct_on = [self._sort_key(key) for key in on.expressions]
        # A table has no order, but an aggregate in ORDER BY still makes the query grouped.
        for term in self.select.args["order"].expressions if clause("order") else ():
            every = isinstance(term.this, exp.Var)
            for key in self.values if every else [self._sort_key(term.this)]:
                self.order.append(exp.Ordered(**{**term.copy().args, "this": key.copy()}))
        if not (on or clause("limit") or clause("offset")):
            self.order = [term for term in self.order if aggregate_calls(term)]

    def _sort_key(self, node: exp.Expr) -> exp.Expr:
        node = bare(node)
        if isinstance(node, exp.Column) and not node.table:
            if fold(node.name) in self.scope.aliases:
                return self.scope.aliases[fold(node.name)].copy()
            if self.names.count(fold(node.name)) == 1:
                return self.values[self.names.index(fold(node.name))].copy()
        return self._position(node) or self._resolve(node)

    def _pending(self) -> list[exp.Expr]:
        return [*self.values, *self.having, *self.qualify, *self.order, *self.distinct_on]

    def _rewrite(self, change: Callable[[exp.Expr], exp.Expr]) -> None:
        for nodes in (self.values, self.having, self.qualify, self.order, self.distinct_on):
            nodes[:] = map(change, nodes)

    def _substitute(self, columns: Mapping[exp.Expr, str]) -> None:
        values = {node: exp.column(name) for node, name in columns.items()}
        self._rewrite(lambda node: substituted(node, values))

    def _group(self, keys: list[exp.Expr], calls: list[exp.Expr]) -> None:
        rows = self.rows
        plain_keys = [rows.without_subqueries(key) for key in keys]
        plain_calls = [rows.without_subqueries(call) for call in calls]
        rows.operator, key_names, names = group(self.build, rows.operator, plain_keys, plain_calls)
        pairs = zip(keys, key_names, strict=True)
        varying = {key: name for key, name in pairs if key.find(exp.Column, exp.Query)}
        self._substitute(varying | dict(zip(calls, names, strict=True)))
        rows.filter(self.having)
        self.having = []

    def _window(self) -> None:
        rows = self.rows
        self._rewrite(rows.without_subqueries)
        calls = [call for node in self._pending() for call in node.find_all(exp.Window)]
        if calls:
            rows.operator, columns = windows(self.build, rows.operator, list(dict.fromkeys(calls)))
            self._substitute(columns)
        self._filter_after_window(self.qualify)
        if self.distinct_on:
            order = exp.Order(expressions=[t.copy() for t in self.order]) if self.order else None
            rank = exp.Window(this=exp.RowNumber(), partition_by=self.distinct_on, order=order)
            rows.operator, columns = windows(self.build, rows.operator, [rank])
            self._filter_after_window([exp.column(columns[rank]).eq(1)])

    def _filter_after_window(self, tests: list[exp.Expr]) -> None:
        if tests and isinstance(window := self.rows.operator, Window):
            window.where = self.build.condition(tests)
        else:
            self.rows.filter(tests)

    def _finish(self) -> PlannedQuery:
        build, operator, clause = self.build, self.rows.operator, self.select.args.get
        limited = clause("limit") or clause("offset")
        if clause("distinct") and not self.distinct_on:
            operator, names = build.extend(operator, self.values)
            columns = dict(zip(map(bare, self.values), names, strict=True))
            if limited and any(bare(term.this) not in columns for term in self.order):
                raise Unsupported("DISTINCT sorted by something that is not selected")
            for term in self.order if limited else ():
                term.set("this", exp.column(columns[bare(term.this)]))
            self.values = [exp.column(name) for name in names]
            operator = distinct(build, operator, names)
        if limited:
            operator = limit(build, operator, self.order, self.select)
        return build.project(operator, list(zip(self.names, self.values, strict=True)))
