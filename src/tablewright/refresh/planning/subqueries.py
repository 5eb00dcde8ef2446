"""Plans subqueries in expressions. Each becomes a Lookup that adds a column or drops rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from tablewright.refresh.operators.lookup import RIGHT, Lookup
from tablewright.refresh.operators.operator import Expression, Operator
from tablewright.refresh.planning.decorrelation import PlannedSubquery, join_to_groups
from tablewright.refresh.planning.joins import from_clause
from tablewright.refresh.planning.scopes import Scope, UnresolvedName, Unsupported, allow_only
from tablewright.sql.analysis import (
    aggregate_calls,
    bare,
    column_names,
    conjuncts,
    own_nodes,
    parenthesized,
    rewritten,
)
from tablewright.sql.functions import ignores_order

if TYPE_CHECKING:
    from tablewright.refresh.planning.queries import QueryPlanner


class SubqueryPlanner:
    """Extends `operator` with filters, and with a Lookup for each subquery in an expression."""

    def __init__(self, queries: QueryPlanner, operator: Operator, scope: Scope) -> None:
        self.queries, self.build = queries, queries.build
        self.operator, self.scope = operator, scope

    def filter(self, conditions: list[exp.Expr]) -> None:
        for condition in sorted(conditions, key=lambda test: test.find(exp.Query) is not None):
            test = bare(condition.this) if isinstance(condition, exp.Not) else condition
            if _subquery_of(test) and not isinstance(test, exp.Subquery):
                self._look_up(test, keep=test is condition)
            else:
                plain = self.without_subqueries(condition)
                self.operator = self.build.filter(self.operator, plain)

    def without_subqueries(self, node: exp.Expr) -> exp.Expr:
        """Return the expression with columns in place of its subqueries."""

        def lifted(part: exp.Expr) -> exp.Expr | None:
            if _subquery_of(part):
                return self._look_up(part)
            if isinstance(part, exp.Query):
                raise Unsupported("a subquery in this place")
            return None

        return rewritten(node, lifted)

    def _look_up(self, node: exp.Expr, keep: bool | None = None) -> exp.Expr:
        """Add the value of `node` as a column, or with `keep` filter on that truth value."""
        build, node = self.build, node.copy()
        query = _subquery_of(node)
        assert query is not None
        scalar = query is node
        if not scalar and not isinstance(node, exp.Exists):
            if isinstance(node.this, exp.Tuple):
                raise Unsupported("comparing several columns with a subquery")
            value = self.without_subqueries(node.this)
            self.operator, [operand] = build.extend(self.operator, [value])
            node.set("this", value if value.is_string else exp.column(operand))
        inner = self._plan_subquery(query)
        select, option = inner.select, inner.select.expressions[0]
        calls = list(dict.fromkeys(aggregate_calls(select)))
        exact = all(ignores_order(call, build.types) for call in calls)
        wants_groups = scalar and calls and not (exact and build.dialect.decorrelates_subqueries)
        if wants_groups and (found := join_to_groups(build, self.operator, inner, calls)):
            self.operator, value = found
            return value
        if not exact:
            raise Unsupported("a correlated aggregate that depends on the order of its rows")
        tests, nullable = list(inner.correlation), []
        limited = any(select.args.get(key) for key in ("limit", "offset"))
        is_plain = isinstance(option, exp.Column) and option.name in inner.operator.columns
        narrows = keep or (is_plain and not tests)
        if isinstance(node, exp.In) and not calls and not limited and narrows:
            tests.append(exp.EQ(this=node.this.copy(), expression=parenthesized(option.copy())))
            nullable = [] if keep else [operand, option.name]
        has_ties = limited and not isinstance(node, exp.Exists)
        if has_ties:
            # Break ties the same way each time, so that the old value can be computed again.
            select.order_by(exp.Ordered(this=option.copy()), copy=False)
        select.set("from_", exp.From(this=exp.Var(this=RIGHT)))
        if inner.correlation:
            select.where(*(parenthesized(test.copy()) for test in inner.correlation), copy=False)
        wrapped = exp.Subquery(this=select) if isinstance(query, exp.Subquery) else select
        node = wrapped if scalar else node
        query.replace(wrapped)
        match = build.condition(tests)
        columns = dict(self.operator.columns)
        lookup = Lookup([self.operator, inner.operator], columns, "subquery", match)
        lookup.nullable, lookup.has_ties = nullable, has_ties
        self.operator = lookup
        if keep is not None:
            lookup.kind = "semi join" if keep else "anti join"
            test = build.expression(node)
            lookup.clause = Expression(f"where {'' if keep else 'not '}({test})", test.columns)
            return exp.true()
        kind = build.types.of(node)
        name = build.name("subquery", kind)
        lookup.columns[name], lookup.values[name] = kind, build.value(node, kind)
        return exp.column(name)

    def _plan_subquery(self, query: exp.Expr) -> PlannedSubquery:
        try:
            operator, names = self.queries.plan(query)
        except UnresolvedName:
            return self._plan_correlated(query.unnest())
        return PlannedSubquery(operator, exp.Select(expressions=[exp.column(names[0][1])]))

    def _plan_correlated(self, query: exp.Expr) -> PlannedSubquery:
        if not isinstance(query, exp.Select):
            raise Unsupported("a correlated set operation")
        clauses = ("group", "having", "order", "limit", "offset", "distinct")
        allow_only(query, "expressions", "from_", "joins", "where", *clauses)
        operator, visible = from_clause(self.queries, query)
        own = set(operator.columns)
        scope = Scope(visible, outer=self.scope)
        rows = SubqueryPlanner(self.queries, operator, Scope(visible))
        tests = [scope.resolve(test) for test in conjuncts(query.args.get("where"))]
        if any(map(aggregate_calls, tests)):
            raise Unsupported("an aggregate of the enclosing query inside a subquery")
        if (order := query.args.get("order")) and isinstance(order.expressions[0].this, exp.Var):
            raise Unsupported("ORDER BY ALL in a correlated subquery")
        local = [test for test in tests if test.find(exp.Query) or column_names(test) <= own]
        parts_read = (part for test in local for part in own_nodes(test))
        if any(isinstance(part, exp.Column) and part.name not in own for part in parts_read):
            raise UnresolvedName(
                "a condition with both a subquery and a column of the enclosing query"
            )
        rows.filter(local)
        first = query.expressions[0]
        value = scope.star(first)[0][1] if first.is_star else scope.resolve(first.unalias())
        if len(query.expressions) > 1 and any(map(aggregate_calls, query.expressions)):
            raise Unsupported("a correlated subquery with several aggregates")
        if first.alias and any(query.args.get(key) for key in ("group", "having", "order")):
            raise Unsupported("an alias in a correlated subquery that is grouped or sorted")
        parts = {key: scope.resolve(query.args[key]) for key in clauses if query.args.get(key)}
        select = exp.Select(expressions=[value], **parts)
        if any(part.find(exp.Query, exp.Window) for part in select.iter_expressions()):
            raise Unsupported("a subquery or a window inside a correlated subquery's result")
        for call in aggregate_calls(select):
            if column_names(call) and not column_names(call) & own:
                raise Unsupported("an aggregate of the enclosing query inside a subquery")
        if select.args.get("distinct") and select.args["distinct"].args.get("on"):
            raise Unsupported("DISTINCT ON in a correlated subquery")
        return PlannedSubquery(rows.operator, select, [test for test in tests if test not in local])


def _subquery_of(node: exp.Expr) -> exp.Expr | None:
    """Return the query of a scalar subquery, EXISTS, IN, or a comparison with ANY or ALL."""
    query = node if isinstance(node, exp.Subquery) else None
    if isinstance(node, exp.Exists):
        query = node.this
    elif isinstance(node, exp.In):
        query = node.args.get("query")
    elif isinstance(node, exp.Binary) and isinstance(node.expression, exp.Any | exp.All):
        query = node.expression.this
    return query if isinstance(query, exp.Query) else None
