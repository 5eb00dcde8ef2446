"""Translates aggregate and window functions for PostgreSQL."""

from sqlglot import exp

from tablewright.declarations.types import FLOATS, decimal_digits
from tablewright.sql.functions import AggregateCall, average_sql
from tablewright.sql.postgres.rules import Writer, cast, display_name, refusal

_EQUIVALENTS: dict[type[exp.Expr], str] = {
    exp.RowNumber: "row_number",
    exp.Rank: "rank",
    exp.DenseRank: "dense_rank",
    exp.PercentRank: "percent_rank",
    exp.CumeDist: "cume_dist",
    exp.Ntile: "ntile",
    exp.FirstValue: "first_value",
    exp.LastValue: "last_value",
    exp.NthValue: "nth_value",
    exp.LogicalAnd: "bool_and",
    exp.LogicalOr: "bool_or",
    exp.BitwiseAndAgg: "bit_and",
    exp.BitwiseOrAgg: "bit_or",
    exp.ArrayAgg: "array_agg",
}
_STATISTICS: dict[type[exp.Expr], str] = {
    exp.Stddev: "stddev_samp",
    exp.StddevSamp: "stddev_samp",
    exp.StddevPop: "stddev_pop",
    exp.Variance: "var_samp",
    exp.VariancePop: "var_pop",
    exp.CovarPop: "covar_pop",
    exp.CovarSamp: "covar_samp",
}


def aggregate(writer: Writer, node: exp.Expr, over: str = "") -> str:
    """Translate an aggregate call, or with `over` a window function."""
    call = AggregateCall.of(node)
    function, arguments, kind = call.function, call.arguments, type(call.function)
    known = isinstance(function, exp.AggFunc) or kind in _EQUIVALENTS
    if not known or (call.skips_nulls and kind is not exp.AnyValue):
        raise refusal("IGNORE NULLS" if known else display_name(function))
    if call.distinct and over:
        raise refusal("DISTINCT in a window function")
    if call.order and over:
        raise refusal("ORDER BY inside a window function")
    result = writer.types.of(node.parent if over and node.parent else node)
    kinds = [writer.types.of(argument) for argument in arguments]
    values = [writer.sortable(argument) for argument in arguments]
    order = [writer.write(term) for term in call.order]
    where = [writer.typed(call.where, "boolean")] if call.where else []

    def apply(name: str, *inputs: str, by: list[str] = order, only: tuple[str, ...] = ()) -> str:
        inside = f"{'distinct ' if call.distinct else ''}{', '.join(inputs)}"
        tests = " and ".join([*where, *only])
        filtered = f" filter (where {tests})" if tests else ""
        if name.startswith(("percentile", "mode")):
            return f"{name}({inside}) within group (order by {by[0]}){filtered}{over}"
        return f"{name}({inside}{' order by ' + ', '.join(by) if by else ''}){filtered}{over}"

    def first(by: list[str], *present: str) -> str:
        only = tuple(f"{value} is not null" for value in present)
        return f"({apply('array_agg', values[0], by=by, only=only)})[1]"

    if kind is exp.Count and len(values) <= 1:
        return apply("count", *(values or ["*"]))
    if kind is exp.CountIf:
        return apply("sum", cast(writer.typed(arguments[0], "boolean"), "integer"))
    if kind in (exp.Sum, exp.Avg) and kinds[0] != "interval":
        # Floats are summed exactly, via text, so that the order of the rows cannot matter.
        exact = f"{cast(values[0], 'double')}::text::numeric"
        value = exact if kinds[0] in FLOATS else values[0]
        total = apply("sum", cast(value, "integer") if kinds[0] == "boolean" else value)
        if kind is exp.Sum:
            return cast(total, result) if result in FLOATS else total
        return average_sql(total, apply("count", values[0]), kinds[0])
    if kind in (exp.Min, exp.Max) and len(values) == 1:
        if kinds[0] == "boolean":
            return apply("bool_and" if kind is exp.Min else "bool_or", values[0])
        value = f'({values[0]}::text collate "C")' if kinds[0] == "uuid" else values[0]
        return cast(apply(function.key, value), result)
    if kind in (exp.Lag, exp.Lead):
        wanted = (result, "integer", result)
        return apply(function.key, *map(writer.typed, arguments, wanted))
    if kind in _EQUIVALENTS:
        return apply(_EQUIVALENTS[kind], *values)
    if kind in _STATISTICS:
        return apply(_STATISTICS[kind], *(writer.typed(value, "double") for value in arguments))
    if kind is exp.AnonymousAggFunc and function.name != "mode":
        pair = [writer.typed(argument, "double") for argument in arguments]
        found = apply(function.name, *pair)
        # Where a variable is constant, DuckDB divides by zero and PostgreSQL gives NULL.
        undefined = f"case when {apply('regr_count', *pair)} > 0 then 'NaN'::float8 end"
        return found if function.name == "regr_intercept" else f"coalesce({found}, {undefined})"
    if kind is exp.AnonymousAggFunc and not (over or order or call.distinct):
        return apply("mode", by=values)
    if kind is exp.GroupConcat:
        text = f'({writer.typed(arguments[0], "text")} collate "C")'
        by = [text + term.removeprefix(values[0]) for term in order] if call.distinct else order
        return apply("string_agg", text, *(values[1:] or ["','"]), by=by)
    if kind in (exp.First, exp.AnyValue):
        return first(order, *(values if kind is exp.AnyValue else ()))
    if kind in (exp.ArgMax, exp.ArgMin) and len(values) == 2 and not over:
        return first([f"{values[1]} {'desc' if kind is exp.ArgMax else 'asc'}"], *values)
    if kind in (exp.Median, exp.PercentileCont, exp.PercentileDisc) and not (over or call.distinct):
        within = len(arguments) == 1 and kind is not exp.Median
        ranked = call.order[0].this if within else arguments[0]
        share = "0.5" if kind is exp.Median else writer.typed(arguments[-1], "double")
        direction = " desc" if call.order and call.order[0].args.get("desc") else ""
        if kind is exp.PercentileDisc and not direction and not result.endswith("]"):
            return apply("percentile_disc", share, by=[writer.sortable(ranked)])
        if result == "double" and kind is not exp.PercentileDisc:
            return apply("percentile_cont", share, by=[writer.typed(ranked, "double") + direction])
        if kind is exp.Median:
            low, high = (apply("percentile_disc", share, by=[values[0] + d]) for d in ("", " desc"))
            if result == "text":
                return low
            if kinds[0] == "date":
                return f"({low} + ({high} - {low}) * interval '12 hours')"
            # DuckDB interpolates in a double, and truncates to the result's scale.
            if (digits := decimal_digits(result)) and digits[0] <= 15:
                return f"trunc(({low} + {high}) * 0.5, {digits[1]})"
        raise refusal(f"{display_name(function)} giving {result}")
    raise refusal(display_name(function))
