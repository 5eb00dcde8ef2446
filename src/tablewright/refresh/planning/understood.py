"""The SQL that the planner understands. A query with any other part is recomputed as written.

Add a node only if sqlglot writes it back with its meaning, and it either gives one value for one
row or has its own rule in the planner. The clauses of each node are checked where it is planned.
"""

from sqlglot import exp

from tablewright.refresh.planning.ordering import with_named_window
from tablewright.refresh.planning.scopes import Unsupported
from tablewright.sql.analysis import aggregate_calls, own_nodes
from tablewright.sql.functions import RANKS, AggregateCall, function_kind, name_of

_STRUCTURE = """
    Select Union Except Intersect Subquery With CTE From Join Table TableAlias Values Unnest Explode
    GenerateSeries Where Group Having Qualify Distinct Order Ordered Limit Offset Fetch LimitOptions
    Window WindowSpec Filter IgnoreNulls RespectNulls WithinGroup Exists Any All
    Star Column Identifier Alias Paren Tuple Var DataType DataTypeParam
"""
_OPERATORS = """
    Literal RawString ByteString Null Boolean Interval Array Bracket Slice Cast TryCast Case If
    AtTimeZone And Or Not Is In Between EQ NEQ LT LTE GT GTE NullSafeEQ NullSafeNEQ
    Add Sub Mul Div IntDiv Mod Neg Pow DPipe BitwiseAnd BitwiseOr BitwiseNot BitwiseLeftShift
    BitwiseRightShift Like ILike Escape Glob SimilarTo RegexpLike RegexpILike RegexpFullMatch
    ArrayContainsAll ArrayContainedBy ArrayOverlaps
    JSONExtract JSONExtractScalar JSONPath JSONPathRoot JSONPathKey JSONPathSubscript
"""
_FUNCTIONS = """
    Abs Sign Round Floor Ceil Trunc Sqrt Ln Log Exp IsNan IsInf Coalesce Nullif Greatest Least
    Concat ConcatWs Lower Upper Length Substring Trim Left Right Replace StrPosition Contains
    StartsWith EndsWith SplitPart MD5 Overlay
    Extract Year Quarter Month Week WeekOfYear Day DayOfMonth DayOfWeek DayOfWeekIso DayOfYear Hour
    Minute Second TimeToUnix TimeToStr DateBin DateFromParts DateDiff DateTrunc TimestampTrunc
    Count CountIf Sum Avg Min Max LogicalAnd LogicalOr BitwiseAndAgg BitwiseOrAgg Stddev StddevSamp
    StddevPop Variance VariancePop CovarPop CovarSamp Median PercentileCont PercentileDisc
    GroupConcat ArrayAgg First AnyValue ArgMin ArgMax
    RowNumber Rank DenseRank PercentRank CumeDist Ntile Lag Lead FirstValue LastValue NthValue
"""
_UNDERSTOOD = {*_STRUCTURE.split(), *_OPERATORS.split(), *_FUNCTIONS.split()}
_BY_ORDER = (
    *("first", "last", "any_value", "arbitrary", "list", "array_agg", "listagg", "string_agg"),
    *("group_concat", "json_group_array", "json_group_object", "row_number", "ntile", "lag"),
    *("lead", "first_value", "last_value", "nth_value"),
)
_CALLED = {
    **dict.fromkeys(("Rollup", "Cube"), "ROLLUP or CUBE"),
    **dict.fromkeys(("Grouping", "GroupingSets"), "grouping() or GROUPING SETS"),
    **dict.fromkeys(("Lambda", "Comprehension"), "a lambda or a list comprehension"),
    "Pivot": "PIVOT or UNPIVOT",
    "PositionalColumn": "a #position",
    "Dot": "a field or a chained call",
}


def require_understood(tree: exp.Expr) -> None:
    for node in tree.walk():
        kind = type(node).__name__
        if isinstance(node, exp.Anonymous):
            if function_kind(node) == "other" and name_of(node) not in RANKS:
                raise Unsupported(f"{name_of(node)}()")
        elif kind not in _UNDERSTOOD:
            raise Unsupported(_CALLED.get(kind, kind.upper()))
    # Operators keep no order, but DuckDB carries a subquery's order into the query around it.
    ordered = [query for query in tree.find_all(exp.Query) if query.args.get("order")]
    for query in filter(_takes_rows_as_they_come, tree.find_all(exp.Query)) if ordered else ():
        beneath = {id(inner) for inner in query.find_all(exp.Query)}
        others = (inner for inner in ordered if inner is not query)
        if any(id(inner) in beneath or inner.find_ancestor(exp.CTE) for inner in others):
            raise Unsupported("a result that depends on the ORDER BY of a subquery")


def _takes_rows_as_they_come(query: exp.Expr) -> bool:
    clause = query.args.get
    on = isinstance(distinct := clause("distinct"), exp.Distinct) and distinct.args.get("on")
    cuts = clause("limit") or clause("offset") or on
    windows = [n for n in own_nodes(query) if isinstance(n, exp.Window) and n.arg_key != "windows"]
    named = (with_named_window(window, clause("windows") or []) for window in windows)
    unsorted = [window for window in named if not window.args.get("order")]
    calls = [*aggregate_calls(query), *(window.this for window in unsorted)]
    by_order = (call for call in map(AggregateCall.of, calls) if call.name in _BY_ORDER)
    framed = any(window.args.get("spec") for window in unsorted)
    return bool(cuts and not clause("order")) or framed or not all(call.order for call in by_order)
