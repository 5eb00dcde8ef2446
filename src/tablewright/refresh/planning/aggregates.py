"""Plans aggregate functions: chooses the accumulators that maintain each one.

Any DuckDB aggregate works, by recomputing the touched groups. To merge changes into one instead,
add it to `_mergeable` and `group`, with accumulators listed in `operators.accumulators`, and raise
`PLAN_FORMAT`. To run it on PostgreSQL, add it to `sql.postgres.aggregates`. If it ignores row
order, say so in `sql.functions`.
"""

from sqlglot import exp

from tablewright.declarations.types import FLOATS, decimal_digits
from tablewright.refresh.operators import accumulators as acc
from tablewright.refresh.operators.aggregate import Aggregate, Formula
from tablewright.refresh.operators.operator import Operator
from tablewright.refresh.planning.builder import Builder
from tablewright.sql.analysis import parenthesized
from tablewright.sql.functions import AggregateCall, average_sql, ignores_order, picks_or_lists

_COMPARABLE = ("text", "date", "time", "timestamp", "timestamptz", *FLOATS)
# These are chosen for their last digits, so no change in them counts as rounding.
_COMPENSATED = ("fsum", "kahan_sum", "sumkahan", "favg")


def group(
    build: Builder, source: Operator, keys: list[exp.Expr], calls: list[exp.Expr]
) -> tuple[Aggregate, list[str], list[str]]:
    """Return the aggregate operator, and the names of its columns for `keys` and for `calls`."""
    merged = {call: form for call in calls if (form := _mergeable(build, call))}
    source, names = build.extend(source, [*keys, *(value for _, value in merged.values())])
    key_names, values = names[: len(keys)], dict(zip(merged, names[len(keys) :], strict=True))
    accumulators: dict[tuple[type[acc.Accumulator], str], acc.Accumulator] = {}

    def merging(cls: type[acc.Accumulator], column: str, kind: str) -> str:
        if (cls, column) not in accumulators:
            accumulators[cls, column] = cls(build.name(cls.__name__, kind), kind, column, [column])
        return accumulators[cls, column].name

    def recomputing(call: exp.Expr, kind: str) -> str:
        cls, value = _recomputing_class(build, call, kind), build.value(call, kind)
        if (key := (cls, value.sql)) not in accumulators:
            name = build.name(cls.__name__, kind)
            accumulators[key] = cls(name, kind, value.sql, value.columns)
            if cls is acc.Unordered and (stable := _tie_preserving(build, call, name)):
                stable_sql = build.value(stable, kind).sql
                accumulators[key] = acc.Pick(name, kind, value.sql, value.columns, stable_sql)
        return accumulators[key].name

    def result(call: exp.Expr, kind: str) -> Formula:
        if call not in merged:
            return Formula("{0}", [recomputing(call, kind)])
        function, value = merged[call][0], values[call]
        if function in ("min", "max"):
            extreme = acc.Minimum if function == "min" else acc.Maximum
            return Formula("{0}", [merging(extreme, value, kind)])
        count = "n" if function == "rows" else merging(acc.Count, value, "bigint")
        if function in ("rows", "count"):
            return Formula("{0}", [count])
        summed = build.column_types[value]
        if summed in FLOATS:
            total = merging(acc.FloatTotal, value, "double")
        else:
            total = merging(acc.Total, value, build.types.of(exp.Sum(this=exp.column(value))))
        if function == "sum":
            return Formula("case when {0} > 0 then {1} end", [count, total])
        return Formula(average_sql("{0}", "{1}", summed), [total, count])

    results = {}
    for call in calls:
        kind = build.types.of(call)
        results[build.name(AggregateCall.of(call).name, kind)] = result(call, kind)
    columns, key_types = build.typed([*key_names, *results]), build.typed(key_names)
    operator = Aggregate([source], columns, key_types, list(accumulators.values()), results)
    return operator, key_names, list(results)


def distinct(build: Builder, source: Operator, columns: list[str]) -> Aggregate:
    return group(build, source, [exp.column(name) for name in columns], [])[0]


def _mergeable(build: Builder, node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """Return the function and its per-row value, if changes can be merged into the aggregate."""
    call = AggregateCall.of(node)
    function = call.name
    if call.distinct or call.order or len(call.arguments) > 1:
        return None
    if function == "count" and not call.arguments and not call.where:
        return "rows", exp.Literal.number(1)
    value = call.arguments[0].copy() if call.arguments else exp.Literal.number(1)
    kind = build.types.of(value)
    if function in ("sum", "count_if") and kind == "boolean":
        function, value = "sum", exp.cast(value, "int")
    elif function in ("sum", "avg", "mean") and kind in FLOATS:
        value = value if kind == "double" else exp.cast(value, "double")
    elif function in ("min", "max"):
        if kind not in _COMPARABLE and not decimal_digits(kind):
            return None
    elif function != "count" and not (function in ("sum", "avg", "mean") and decimal_digits(kind)):
        return None
    if call.where:
        value = exp.Case(ifs=[exp.If(this=call.where.copy(), true=value)])
    return function, value


def _tie_preserving(build: Builder, node: exp.Expr, name: str) -> exp.Expr | None:
    """Rewrite an aggregate that picks one row's value so that the stored value wins a tie."""
    call = AggregateCall.of(node)
    function, values = call.name, [argument.copy() for argument in call.arguments]
    order, present = [term.copy() for term in call.order], values
    if function in ("arg_min", "arg_max") and len(values) == 2:
        order.insert(0, exp.Ordered(this=values[1].copy(), desc=function == "arg_max"))
    elif function == "first":
        present = []
    elif function != "any_value":
        return None
    if call.distinct or (call.skips_nulls and function == "first"):
        return None
    stored = f"was_{name}"
    build.column_types[stored] = build.column_types[name]
    differs = exp.NullSafeNEQ(this=parenthesized(values[0].copy()), expression=exp.column(stored))
    ordered = exp.Order(this=values[0].copy(), expressions=[*order, exp.Ordered(this=differs)])
    tests: list[exp.Expr] = [parenthesized(value).is_(exp.Null()).not_() for value in present]
    tests += [call.where.copy()] if call.where else []
    first = exp.First(this=ordered)
    return exp.Filter(this=first, expression=exp.Where(this=exp.and_(*tests))) if tests else first


def _recomputing_class(build: Builder, call: exp.Expr, kind: str) -> type[acc.Accumulator]:
    if ignores_order(call, build.types):
        return acc.Accumulator
    exact = picks_or_lists(call) or AggregateCall.of(call).name in _COMPENSATED
    return acc.Statistic if kind in FLOATS and not exact else acc.Unordered
