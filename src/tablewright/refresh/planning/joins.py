"""Planning a FROM clause."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from tablewright.declarations.names import fold
from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.lookup import RIGHT, Lookup
from tablewright.refresh.operators.operator import Operator
from tablewright.refresh.operators.scan import Constant
from tablewright.refresh.operators.select import Select
from tablewright.refresh.operators.union import Union
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.scopes import Scope, Unsupported, Visible, only
from tablewright.sql.analysis import conjuncts

if TYPE_CHECKING:
    from tablewright.refresh.planning.queries import Queries

Joined = tuple[Operator, list[Visible]]


def from_clause(queries: Queries, select: exp.Expr) -> Joined:
    if not select.args.get("from_"):
        return Constant([], {}), []
    return _chain(queries, _item(queries, select.args["from_"].this), select)


def _chain(queries: Queries, first: Joined, holder: exp.Expr) -> Joined:
    """A comma binds more loosely than JOIN, though the parser lists both alike."""
    groups = [first]
    for join in holder.args.get("joins") or ():
        only(join, "this", "on", "using", "side", "kind", "method")
        right = _item(queries, join.this)
        if any(value for key, value in join.args.items() if key != "this"):
            groups[-1] = _joined(queries.build, groups[-1], right, join)
        else:
            groups.append(right)
    visible = [column for _, columns in groups for column in columns]
    return _inner([operator for operator, _ in groups]), visible


def _item(queries: Queries, node: exp.Expr) -> Joined:
    if isinstance(node, exp.Table | exp.Subquery):
        only(node, "this", "db", "alias", "joins")
    nested = isinstance(node, exp.Subquery) and (
        isinstance(node.this, exp.Table) or node.this.args.get("alias")
    )
    if nested and node.alias:
        raise Unsupported("an alias for a join in parentheses")
    if nested:
        return _chain(queries, _item(queries, node.this), node)
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        output = queries.table(node)
    elif isinstance(node, exp.Subquery):
        output = queries.plan(node.this)
    else:
        output = queries.constant(node)
    renamed = node.alias_column_names
    names = [*renamed, *(name for name, _ in output.names[len(renamed) :])]
    alias = fold(node.alias or (node.name if isinstance(node, exp.Table) else ""))
    visible = [
        Visible(alias, fold(name), exp.column(column))
        for name, (_, column) in zip(names, output.names, strict=False)
    ]
    return _chain(queries, (output.operator, visible), node)


def _inner(operators: list[Operator]) -> Operator:
    if len(operators) == 1:
        return operators[0]
    inputs = [part for op in operators for part in (op.inputs if isinstance(op, Join) else [op])]
    conditions = [test for op in operators if isinstance(op, Join) for test in op.conditions]
    return Join(inputs, {c: t for op in operators for c, t in op.columns.items()}, conditions)


def _joined(build: Builder, left: Joined, right: Joined, join: exp.Join) -> Joined:
    if join.method not in ("", "NATURAL"):
        raise Unsupported(f"{join.method} JOIN")
    tests, visible = _using(left[1], right[1], join)
    tests += [Scope(visible).resolve(test) for test in conjuncts(join.args.get("on"))]
    if any(test.find(exp.Query) for test in tests):
        raise Unsupported("a subquery in a join's ON")
    if not join.side and join.kind in ("", "INNER", "CROSS"):
        operator = _inner([left[0], right[0]])
        for test in tests:
            operator = build.filter(operator, test)
        return operator, visible
    match = " and ".join(f"({build.value(test, 'boolean')})" for test in tests) or "true"
    if join.kind in ("SEMI", "ANTI"):
        if join.side not in ("", "LEFT"):
            raise Unsupported(f"{join.side} {join.kind} JOIN")
        return _existence(left[0], right[0], match, found=join.kind == "SEMI"), left[1]
    kept, other = (right[0], left[0]) if join.side == "RIGHT" else (left[0], right[0])
    columns = left[0].columns | right[0].columns
    outer = Lookup(
        [kept, other], dict(columns), "outer join", match, f"left join {RIGHT} on {match}"
    )
    if join.side != "FULL":
        return outer, visible
    padding = {name: build.value(exp.Null(), kind) for name, kind in kept.columns.items()}
    unmatched = Select([_existence(other, kept, match, found=False)], dict(columns), padding)
    return Union([outer, unmatched], dict(columns)), visible


def _existence(left: Operator, right: Operator, match: str, *, found: bool) -> Lookup:
    clause = f"where {'' if found else 'not '}exists (select 1 from {RIGHT} where {match})"
    kind = "semi join" if found else "anti join"
    return Lookup([left, right], dict(left.columns), kind, match, clause)


def _using(
    left: list[Visible], right: list[Visible], join: exp.Join
) -> tuple[list[exp.Expr], list[Visible]]:
    """The equalities that USING or NATURAL stands for, and the columns seen after the join."""
    shared = [fold(name.name) for name in join.args.get("using") or ()]
    theirs = {column.name: column.value for column in right if column.bare}
    if join.method == "NATURAL":
        shared = [column.name for column in left if column.bare and column.name in theirs]
    tests: list[exp.Expr] = []
    visible = []
    for column in left:
        if column.bare and column.name in shared:
            ours, other = column.value, theirs[column.name]
            tests.append(exp.EQ(this=ours.copy(), expression=other.copy()))
            either = exp.Coalesce(this=ours.copy(), expressions=[other.copy()])
            merged = {"RIGHT": other, "FULL": either}.get(join.side, ours)
            visible += [Visible("", column.name, merged), column._replace(bare=False)]
        else:
            visible.append(column)
    if len(tests) != len(shared):
        raise Unsupported("USING a name that occurs twice")
    return tests, visible + [c._replace(bare=c.bare and c.name not in shared) for c in right]
