"""Plans a correlated aggregate subquery as an outer join to groups with their own accumulators."""

from dataclasses import dataclass, field

from sqlglot import exp

from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.lookup import Lookup
from tablewright.refresh.operators.operator import Expression, Operator, columns_of
from tablewright.refresh.planning.aggregates import distinct, group
from tablewright.refresh.planning.builder import Builder
from tablewright.sql.analysis import column_names, parenthesized, substituted
from tablewright.sql.functions import AggregateCall, ignores_order

# The aggregates that give NULL for no rows, as an outer join does for a missing group.
_NULL_OF_NO_ROWS = (
    *("sum", "avg", "mean", "min", "max", "median", "mode", "listagg", "array_agg", "first"),
    *("last", "stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop", "corr"),
    *("any_value", "arg_min", "arg_max", "quantile_cont", "quantile_disc", "bool_and", "bool_or"),
)


@dataclass
class PlannedSubquery:
    """A subquery: `select` over the rows of `operator` that pass the `correlation` conditions."""

    operator: Operator
    select: exp.Select
    correlation: list[exp.Expr] = field(default_factory=list)


def join_to_groups(
    build: Builder, outer: Operator, inner: PlannedSubquery, calls: list[exp.Expr]
) -> tuple[Operator, exp.Expr] | None:
    """Return `outer` joined to the groups and the subquery's value, or None if not applicable."""
    functions = [AggregateCall.of(call).name for call in calls]
    clauses = [key for key, value in inner.select.args.items() if value]
    if clauses != ["expressions"] or not set(functions) <= {"count", *_NULL_OF_NO_ROWS}:
        return None
    own = set(inner.operator.columns)
    pairs = [_equality_sides(build, test, own) for test in inner.correlation]
    if all(pairs) and column_names(*calls) <= own:
        sides = [pair for pair in pairs if pair]
        groups, keys, names = group(build, inner.operator, [ours for ours, _ in sides], calls)
        tests = [
            build.expression(exp.EQ(this=exp.column(key), expression=parenthesized(theirs.copy())))
            for key, (_, theirs) in zip(keys, sides, strict=True)
        ]
    elif all(ignores_order(call, build.types) for call in calls):
        return None
    else:
        # One group for each combination of the outer values that the subquery uses.
        used = sorted(column_names(*inner.correlation, *calls) - own)
        combinations, copies = build.renamed(distinct(build, outer, used), [(n, n) for n in used])
        copied: dict[exp.Expr, exp.Expr] = {exp.column(n): exp.column(c) for n, c in copies}
        on = [build.value(substituted(test, copied), "boolean") for test in inner.correlation]
        columns = combinations.columns | inner.operator.columns
        joined = Join([combinations, inner.operator], columns, on)
        measured = [substituted(call, copied) for call in calls]
        groups, _, names = group(build, joined, list(copied.values()), measured)
        tests = [
            Expression(build.dialect.same(copy, name, build.column_types[name]), [copy, name])
            for name, copy in copies
        ]
    match = Expression(" and ".join(map(str, tests)) or "true", sorted(columns_of(*tests)))
    values: dict[exp.Expr, exp.Expr] = {
        call: exp.func("coalesce", exp.column(name), "0") if f == "count" else exp.column(name)
        for call, name, f in zip(calls, names, functions, strict=True)
    }
    lookup = Lookup.left_join(outer, groups, "subquery", match)
    return lookup, parenthesized(substituted(inner.select.expressions[0], values))


def _equality_sides(
    build: Builder, test: exp.Expr, own: set[str]
) -> tuple[exp.Expr, exp.Expr] | None:
    """Return the inner and outer side of an equality that at most one group can satisfy."""
    if not isinstance(test, exp.EQ):
        return None
    sides = test.this, test.expression
    ours, theirs = sides if column_names(test.this) & own else sides[::-1]
    if not column_names(ours) or not column_names(ours) <= own or column_names(theirs) & own:
        return None
    kinds = build.types.of(ours), build.types.of(theirs)
    return (ours, theirs) if kinds[0] == build.types.common(*kinds) else None
