"""A correlated aggregate as an outer join to groups, which have accumulators of their own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.lookup import RIGHT, Lookup
from tablewright.refresh.operators.operator import Operator
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.grouping import distinct, group
from tablewright.refresh.planning.scopes import Output
from tablewright.sql.analysis import column_names, parenthesized, rewritten
from tablewright.sql.functions import AggregateCall, ignores_order

_NULL_OF_NO_ROWS = (
    *(
        "sum",
        "avg",
        "mean",
        "min",
        "max",
        "median",
        "mode",
        "listagg",
        "array_agg",
        "first",
        "last",
    ),
    *("stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop", "corr"),
    *("any_value", "arg_min", "arg_max", "quantile_cont", "quantile_disc", "bool_and", "bool_or"),
)


@dataclass
class Inner:
    """A subquery as `select`, over the rows of `operator` that pass `correlation`."""

    operator: Operator
    select: exp.Select
    correlation: list[exp.Expr] = field(default_factory=list)


def as_groups(
    build: Builder, outer: Operator, inner: Inner, calls: list[exp.Expr]
) -> tuple[Operator, exp.Expr] | None:
    """`outer` joined to the groups, and the subquery's value; None if that is not its meaning."""
    functions = [AggregateCall.of(call).name for call in calls]
    clauses = [key for key, value in inner.select.args.items() if value]
    if clauses != ["expressions"] or not set(functions) <= {"count", *_NULL_OF_NO_ROWS}:
        return None
    own = set(inner.operator.columns)
    pairs = [_equated(build, test, own) for test in inner.correlation]
    if all(pairs) and column_names(*calls) <= own:
        sides = [pair for pair in pairs if pair]
        groups, keys, names = group(build, inner.operator, [ours for ours, _ in sides], calls)
        tests = [
            build.sql(exp.EQ(this=exp.column(key), expression=parenthesized(theirs.copy())))
            for key, (_, theirs) in zip(keys, sides, strict=True)
        ]
    elif all(ignores_order(call, build.types) for call in calls):
        return None
    else:
        # One group for each combination of the outer values that the subquery uses.
        used = sorted(column_names(*inner.correlation, *calls) - own)
        asked, copies = build.renamed(Output(distinct(build, outer, used), [(n, n) for n in used]))
        copied: dict[exp.Expr, exp.Expr] = {exp.column(n): exp.column(c) for n, c in copies}
        conditions = [build.value(_replaced(test, copied), "boolean") for test in inner.correlation]
        joined = Join([asked, inner.operator], asked.columns | inner.operator.columns, conditions)
        measured = [_replaced(call, copied) for call in calls]
        groups, _, names = group(build, joined, list(copied.values()), measured)
        tests = [build.dialect.same(copy, name, build.column_types[name]) for name, copy in copies]
    match = " and ".join(tests) or "true"
    clause = f"left join {RIGHT} on {match}"
    values: dict[exp.Expr, exp.Expr] = {
        call: exp.func("coalesce", exp.column(name), "0") if f == "count" else exp.column(name)
        for call, name, f in zip(calls, names, functions, strict=True)
    }
    lookup = Lookup([outer, groups], outer.columns | groups.columns, "subquery", match, clause)
    return lookup, parenthesized(_replaced(inner.select.expressions[0], values))


def _equated(build: Builder, test: exp.Expr, own: set[str]) -> tuple[exp.Expr, exp.Expr] | None:
    """The inner and the outer side of an equality that at most one group can satisfy."""
    if not isinstance(test, exp.EQ):
        return None
    ours, theirs = sorted(
        (test.this, test.expression), key=lambda side: not column_names(side) & own
    )
    if not column_names(ours) or not column_names(ours) <= own or column_names(theirs) & own:
        return None
    kinds = build.types.of(ours), build.types.of(theirs)
    return (ours, theirs) if kinds[0] == build.types.common(*kinds) else None


def _replaced(node: exp.Expr, values: Mapping[exp.Expr, exp.Expr]) -> exp.Expr:
    return rewritten(node, lambda part: values[part].copy() if part in values else None)
