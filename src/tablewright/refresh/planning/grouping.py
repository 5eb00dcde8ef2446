"""Planning aggregates: which accumulators each one needs."""

from __future__ import annotations

from sqlglot import exp

from tablewright.declarations.types import FLOATS, decimal_digits
from tablewright.refresh.operators.aggregate import Aggregate
from tablewright.refresh.operators.operator import Operator
from tablewright.refresh.planning.builder import Builder
from tablewright.refresh.planning.scopes import Unsupported
from tablewright.sql.analysis import parenthesized
from tablewright.sql.functions import AggregateCall, average_sql, ignores_order, picks_or_lists

_COMPARABLE = ("text", "date", "time", "timestamp", "timestamptz", *FLOATS)


def group(
    build: Builder, source: Operator, keys: list[exp.Expr], calls: list[exp.Expr]
) -> tuple[Aggregate, list[str], list[str]]:
    """The operator, and the names of its columns for `keys` and for `calls`."""
    merged = {call: form for call in calls if (form := _mergeable(build, call))}
    source, names = build.extend(source, [*keys, *(value for _, value in merged.values())])
    key_names, values = names[: len(keys)], dict(zip(merged, names[len(keys) :], strict=True))
    slots: dict[tuple[str, str], list[str]] = {}

    def slot(kind: str, sql: str, type_name: str) -> str:
        if (kind, sql) not in slots:
            slots[kind, sql] = [kind, build.name(kind, type_name), type_name, sql]
        return slots[kind, sql][1]

    def result(call: exp.Expr, kind: str) -> str:
        if call not in merged:
            reread, sql = _reread_kind(build, call, kind), build.value(call, kind)
            name = slot(reread, sql, kind)
            if reread == "Unordered" and (keeping := _tie_keeping(build, call, name)):
                slots[reread, sql] = ["Pick", name, kind, sql, build.value(keeping, kind)]
            return name
        function, value = merged[call][0], values[call]
        if function in ("min", "max"):
            return slot("Minimum" if function == "min" else "Maximum", value, kind)
        if function == "rows":
            return "n"
        count = slot("Count", value, "bigint")
        if function == "count":
            return count
        summed = build.column_types[value]
        if summed in FLOATS:
            total = slot("FloatTotal", value, "double")
        else:
            total = slot("Total", value, build.types.of(exp.Sum(this=exp.column(value))))
        if function == "sum":
            return f"case when {count} > 0 then {total} end"
        return average_sql(total, count, summed)

    results = {}
    for call in calls:
        kind = build.types.of(call)
        results[build.name(AggregateCall.of(call).name, kind)] = result(call, kind)
    columns = build.typed([*key_names, *results])
    operator = Aggregate([source], columns, build.typed(key_names), list(slots.values()), results)
    return operator, key_names, list(results)


def distinct(build: Builder, source: Operator, columns: list[str]) -> Aggregate:
    return group(build, source, [exp.column(name) for name in columns], [])[0]


def _mergeable(build: Builder, node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """The function and the value per row, for an aggregate that accumulators can keep."""
    call = AggregateCall.of(node)
    function = call.name
    if isinstance(call.function, exp.Grouping):
        raise Unsupported("grouping()")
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


def _tie_keeping(build: Builder, node: exp.Expr, slot: str) -> exp.Expr | None:
    """An aggregate that picks one row's value, as one that settles ties for the stored value."""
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
    build.column_types[f"was_{slot}"] = build.column_types[slot]
    stored = exp.NullSafeNEQ(
        this=parenthesized(values[0].copy()), expression=exp.column(f"was_{slot}")
    )
    ordered = exp.Order(this=values[0].copy(), expressions=[*order, exp.Ordered(this=stored)])
    tests: list[exp.Expr] = [parenthesized(value).is_(exp.Null()).not_() for value in present]
    tests += [call.where.copy()] if call.where else []
    first = exp.First(this=ordered)
    return exp.Filter(this=first, expression=exp.Where(this=exp.and_(*tests))) if tests else first


def _reread_kind(build: Builder, call: exp.Expr, kind: str) -> str:
    if ignores_order(call, build.types):
        return "Accumulator"
    return "Statistic" if kind in FLOATS and not picks_or_lists(call) else "Unordered"
