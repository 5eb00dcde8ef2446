"""Plans a FROM clause and its joins."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from tablewright.declarations.names import fold
from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.lookup import RIGHT, Lookup
from tablewright.refresh.operators.operator import Expression, Operator
from tablewright.refresh.operators.rowwise import Constant, Select, Union
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.scopes import Scope, ScopeColumn, Unsupported, allow_only
from tablewright.sql.analysis import conjuncts

if TYPE_CHECKING:
    from tablewright.refresh.planning.queries import QueryPlanner

FromClause = tuple[Operator, list[ScopeColumn]]


def from_clause(queries: QueryPlanner, select: exp.Expr) -> FromClause:
    if not select.args.get("from_"):
        return Constant([], {}), []
    return _with_joins(queries, _from_item(queries, select.args["from_"].this), select)


def _with_joins(queries: QueryPlanner, first: FromClause, parent: exp.Expr) -> FromClause:
    """Apply a node's joins to `first`. A comma binds more loosely than JOIN does."""
    groups = [first]
    for join in parent.args.get("joins") or ():
        allow_only(join, "this", "on", "using", "side", "kind", "method")
        right = _from_item(queries, join.this)
        if any(value for key, value in join.args.items() if key != "this"):
            groups[-1] = _join(queries.build, groups[-1], right, join)
        else:
            groups.append(right)
    visible = [column for _, columns in groups for column in columns]
    return _inner_join([operator for operator, _ in groups]), visible


def _from_item(queries: QueryPlanner, node: exp.Expr) -> FromClause:
    if isinstance(node, exp.Table | exp.Subquery):
        allow_only(node, "this", "db", "alias", "joins")
    nested = isinstance(node, exp.Subquery) and (
        isinstance(node.this, exp.Table) or node.this.args.get("alias")
    )
    if nested and node.alias:
        raise Unsupported("an alias for a join in parentheses")
    if nested:
        return _with_joins(queries, _from_item(queries, node.this), node)
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        output = queries.table(node)
    elif isinstance(node, exp.Subquery):
        output = queries.plan(node.this)
    else:
        output = queries.constant(node)
    names = output.with_names(node.alias_column_names).names
    alias = fold(node.alias or (node.name if isinstance(node, exp.Table) else ""))
    visible = [ScopeColumn(alias, fold(name), exp.column(column)) for name, column in names]
    return _with_joins(queries, (output.operator, visible), node)


def _inner_join(operators: list[Operator]) -> Operator:
    if len(operators) == 1:
        return operators[0]
    inputs = [part for op in operators for part in (op.inputs if isinstance(op, Join) else [op])]
    conditions = [test for op in operators if isinstance(op, Join) for test in op.conditions]
    return Join(inputs, {c: t for op in operators for c, t in op.columns.items()}, conditions)


def _join(build: Builder, left: FromClause, right: FromClause, join: exp.Join) -> FromClause:
    if join.method not in ("", "NATURAL"):
        raise Unsupported(f"{join.method} JOIN")
    tests, visible = _using(left[1], right[1], join)
    tests += [Scope(visible).resolve(test) for test in conjuncts(join.args.get("on"))]
    if any(test.find(exp.Query) for test in tests):
        raise Unsupported("a subquery in a join's ON")
    if not join.side and join.kind in ("", "INNER", "CROSS"):
        operator = _inner_join([left[0], right[0]])
        for test in tests:
            operator = build.filter(operator, test)
        return operator, visible
    match = build.condition(tests)
    if join.kind in ("SEMI", "ANTI"):
        if join.side not in ("", "LEFT"):
            raise Unsupported(f"{join.side} {join.kind} JOIN")
        return _semi_join(left[0], right[0], match, found=join.kind == "SEMI"), left[1]
    preserved, other = (right[0], left[0]) if join.side == "RIGHT" else (left[0], right[0])
    columns = left[0].columns | right[0].columns
    outer = Lookup.left_join(preserved, other, "outer join", match)
    outer.columns = dict(columns)
    if join.side != "FULL":
        return outer, visible
    padding = {name: build.value(exp.Null(), kind) for name, kind in preserved.columns.items()}
    unmatched = Select([_semi_join(other, preserved, match, found=False)], dict(columns), padding)
    return Union([outer, unmatched], dict(columns)), visible


def _semi_join(left: Operator, right: Operator, match: Expression, *, found: bool) -> Lookup:
    clause = f"where {'' if found else 'not '}exists (select 1 from {RIGHT} where {match})"
    kind = "semi join" if found else "anti join"
    return Lookup([left, right], dict(left.columns), kind, match, Expression(clause, match.columns))


def _using(
    left: list[ScopeColumn], right: list[ScopeColumn], join: exp.Join
) -> tuple[list[exp.Expr], list[ScopeColumn]]:
    """Return the equalities of USING or NATURAL, and the columns visible after the join."""
    shared = [fold(name.name) for name in join.args.get("using") or ()]
    theirs = {column.name: column.value for column in right if column.unqualified}
    if join.method == "NATURAL":
        shared = [column.name for column in left if column.unqualified and column.name in theirs]
    tests: list[exp.Expr] = []
    visible = []
    for column in left:
        if column.unqualified and column.name in shared:
            ours, other = column.value, theirs[column.name]
            tests.append(exp.EQ(this=ours.copy(), expression=other.copy()))
            either = exp.Coalesce(this=ours.copy(), expressions=[other.copy()])
            merged = {"RIGHT": other, "FULL": either}.get(join.side, ours)
            visible += [ScopeColumn("", column.name, merged), column._replace(unqualified=False)]
        else:
            visible.append(column)
    if len(tests) != len(shared):
        raise Unsupported("USING a name that occurs twice")
    visible += [c._replace(unqualified=False) if c.name in shared else c for c in right]
    return tests, visible
