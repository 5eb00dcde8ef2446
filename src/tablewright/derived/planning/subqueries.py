"""Planning subqueries in expressions. Each becomes a lookup that adds a column or drops rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlglot import exp

from tablewright.derived.operators.lookup import RIGHT, Lookup
from tablewright.derived.operators.operator import Operator
from tablewright.derived.planning.functions import aggregates, name_of, order_free
from tablewright.derived.planning.grouping import group
from tablewright.derived.planning.joins import from_clause
from tablewright.derived.planning.scopes import (
    Scope,
    Unresolved,
    Unsupported,
    bare,
    conjuncts,
    grouped,
    names_in,
    only,
    rewritten,
)
from tablewright.engines.translation_aggregates import Call

if TYPE_CHECKING:
    from tablewright.derived.planning.queries import Queries

_NULL_OF_NO_ROWS = ("sum", "avg", "min", "max", "median", "stddev", "stddev_samp", "var_samp")


@dataclass
class Inner:
    """A subquery as `select`, over the rows of `operator` that pass `correlation`."""

    operator: Operator
    select: exp.Select
    correlation: list[exp.Expr] = field(default_factory=list)


class Rows:
    """An operator that grows as conditions are applied and subqueries are looked up."""

    def __init__(self, queries: Queries, operator: Operator, scope: Scope) -> None:
        self.queries, self.build = queries, queries.build
        self.operator, self.scope = operator, scope

    def filter(self, conditions: list[exp.Expr]) -> None:
        for condition in sorted(conditions, key=lambda test: test.find(exp.Query) is not None):
            test = bare(condition.this) if isinstance(condition, exp.Not) else condition
            if _subquery_of(test) and not isinstance(test, exp.Subquery):
                self._look_up(test, keep=test is condition)
            else:
                plain = self.plain(condition)
                self.operator = self.build.filter(self.operator, plain)

    def plain(self, node: exp.Expr) -> exp.Expr:
        """The expression with columns in place of its subqueries."""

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
            value = self.plain(node.this)
            self.operator, [operand] = build.extend(self.operator, [value])
            node.set("this", value if value.is_string else exp.column(operand))
        inner = self._inner(query)
        select, option = inner.select, inner.select.expressions[0]
        calls = list(dict.fromkeys(c for e in select.iter_expressions() for c in aggregates(e)))
        exact = all(order_free(call, build.types) for call in calls)
        # PostgreSQL would run the subquery once for each row.
        wants_groups = not exact or build.dialect.name == "postgres"
        if scalar and calls and wants_groups and (joined := self._from_groups(inner, calls)):
            return joined
        if not exact:
            raise Unsupported("a correlated aggregate that depends on the order of its rows")
        tests, nullable = list(inner.correlation), []
        cut = any(select.args.get(key) for key in ("limit", "offset"))
        if isinstance(node, exp.In) and not calls and not cut and (keep or not tests):
            tests.append(exp.EQ(this=node.this.copy(), expression=grouped(option.copy())))
            nullable = [] if keep else [operand, option.name]
        open_ties = cut and not isinstance(node, exp.Exists)
        if open_ties:
            # Ties must fall the same way each time, or the old value could not be found again.
            select.order_by(exp.Ordered(this=option.copy()), copy=False)
        select.set("from_", exp.From(this=exp.Var(this=RIGHT)))
        if inner.correlation:
            select.where(*(grouped(test.copy()) for test in inner.correlation), copy=False)
        wrapped = exp.Subquery(this=select) if isinstance(query, exp.Subquery) else select
        node = wrapped if scalar else node
        query.replace(wrapped)
        match = " and ".join(f"({build.value(test, 'boolean')})" for test in tests) or "true"
        columns = dict(self.operator.columns)
        lookup = Lookup([self.operator, inner.operator], columns, "subquery", match)
        lookup.nullable, lookup.open_ties = nullable, open_ties
        self.operator = lookup
        if keep is not None:
            lookup.kind = "semi join" if keep else "anti join"
            lookup.clause = f"where {'' if keep else 'not '}({build.sql(node)})"
            return exp.true()
        kind = build.types.of(node)
        name = build.name("subquery", kind)
        lookup.columns[name], lookup.values[name] = kind, build.value(node, kind)
        return exp.column(name)

    def _inner(self, query: exp.Expr) -> Inner:
        try:
            operator, names = self.queries.plan(query)
        except Unresolved:
            return self._correlated(query.unnest())
        return Inner(operator, exp.Select(expressions=[exp.column(names[0][1])]))

    def _correlated(self, query: exp.Expr) -> Inner:
        if not isinstance(query, exp.Select):
            raise Unsupported("a correlated set operation")
        clauses = ("group", "having", "order", "limit", "offset", "distinct")
        only(query, "expressions", "from_", "joins", "where", *clauses)
        operator, visible = from_clause(self.queries, query)
        own = set(operator.columns)
        scope = Scope(visible, outer=self.scope)
        rows = Rows(self.queries, operator, Scope(visible))
        tests = [scope.resolve(test) for test in conjuncts(query.args.get("where"))]
        local = [test for test in tests if test.find(exp.Query) or names_in(test) <= own]
        for test in conjuncts(query.args.get("where")):
            if test.find(exp.Query):
                rows.scope.resolve(test)
        rows.filter(local)
        first = query.expressions[0]
        if first.is_star:
            value = scope.star(first)[0][1]
        else:
            value = scope.resolve(first.unalias())
        if len(query.expressions) > 1 and any(
            aggregates(exp.Tuple(expressions=query.copy().expressions))
        ):
            raise Unsupported("a correlated subquery with several aggregates")
        if first.alias and any(query.args.get(key) for key in ("group", "having", "order")):
            raise Unsupported("an alias in a correlated subquery that is grouped or sorted")
        parts = {key: scope.resolve(query.args[key]) for key in clauses if query.args.get(key)}
        select = exp.Select(expressions=[value], **parts)
        if any(part.find(exp.Query, exp.Window) for part in select.iter_expressions()):
            raise Unsupported("a subquery or a window inside a correlated subquery's result")
        for call in (c for part in select.iter_expressions() for c in aggregates(part)):
            if names_in(call) and not names_in(call) & own:
                raise Unsupported("an aggregate of the enclosing query inside a subquery")
        if select.args.get("distinct") and select.args["distinct"].args.get("on"):
            raise Unsupported("DISTINCT ON in a correlated subquery")
        return Inner(rows.operator, select, [test for test in tests if test not in local])

    def _from_groups(self, inner: Inner, calls: list[exp.Expr]) -> exp.Expr | None:
        """A correlated aggregate as an outer join to its groups, if equalities define them."""
        build, own = self.build, set(inner.operator.columns)
        functions = [name_of(Call.of(call).function) for call in calls]
        clauses = [key for key, value in inner.select.args.items() if value]
        known = set(functions) <= {"count", *_NULL_OF_NO_ROWS}
        if clauses != ["expressions"] or not known or not names_in(*calls) <= own:
            return None
        pairs = []
        for test in inner.correlation:
            if not isinstance(test, exp.EQ):
                return None
            ours, theirs = sorted((test.this, test.expression), key=lambda n: not names_in(n) & own)
            mixed = not names_in(ours) <= own or names_in(theirs) & own
            if mixed or build.types.of(ours) != build.types.common(
                *map(build.types.of, (ours, theirs))
            ):
                return None
            pairs.append((ours, theirs))
        groups, keys, names = group(build, inner.operator, [ours for ours, _ in pairs], calls)
        equal = [
            build.sql(exp.EQ(this=exp.column(key), expression=grouped(theirs.copy())))
            for key, (_, theirs) in zip(keys, pairs, strict=True)
        ]
        match = " and ".join(equal) or "true"
        columns = self.operator.columns | groups.columns
        clause = f"left join {RIGHT} on {match}"
        self.operator = Lookup([self.operator, groups], columns, "subquery", match, clause)
        values: dict[exp.Expr, exp.Expr] = {
            call: exp.func("coalesce", exp.column(name), "0") if f == "count" else exp.column(name)
            for call, name, f in zip(calls, names, functions, strict=True)
        }
        value = inner.select.expressions[0]
        return grouped(rewritten(value, lambda n: values[n].copy() if n in values else None))


def _subquery_of(node: exp.Expr) -> exp.Expr | None:
    """The query, if this is a scalar subquery, EXISTS, IN, or a comparison with ANY or ALL."""
    query = node if isinstance(node, exp.Subquery) else None
    if isinstance(node, exp.Exists):
        query = node.this
    elif isinstance(node, exp.In):
        query = node.args.get("query")
    elif isinstance(node, exp.Binary) and isinstance(node.expression, exp.Any | exp.All):
        query = node.expression.this
    return query if isinstance(query, exp.Query) else None
