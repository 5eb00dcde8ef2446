"""The list of SQL that the prover models. Anything else leaves a claim unproved.

A node is listed by its exact type, with the arguments that it may have. So a node or an argument
that a later sqlglot adds is unproved until someone has checked what it means, and listed it.
Columns must also resolve to exactly one known column, which `names.py` sees to.
"""

from sqlglot import exp

from tablewright.contracts.proofs.terms import Unmodelled
from tablewright.sql.functions import function_kind

_ORDERING = "with_ order limit offset"
_MODELLED = {
    # Queries
    "Select": f"expressions from_ joins where group having qualify windows distinct {_ORDERING}",
    "Union Intersect Except": f"this expression distinct {_ORDERING}",
    "Subquery": f"this alias {_ORDERING}",
    "With": "expressions",
    "CTE": "this alias materialized",
    "From Where Having Qualify": "this",
    "Table": "this db alias",
    "TableAlias": "this columns",
    "Join": "this on using side kind",
    "Group": "expressions all",
    "Distinct": "expressions",
    "Order": "this expressions",
    "Ordered": "this desc nulls_first",
    "Limit Offset": "expression",
    # Names and constants
    "Column": "this table db",
    "Star": "except_ replace",
    "Alias": "this alias",
    "Identifier": "this quoted",
    "Null CurrentDate CurrentTimestamp Localtimestamp Rand Uuid": "",
    "Literal": "this is_string",
    "Boolean Var DataTypeParam": "this",
    "Interval": "this unit",
    "DataType": "this expressions nested",
    # Logic and comparisons
    "Paren Not Exists Any All": "this",
    "And Or Is EQ NEQ LT LTE GT GTE NullSafeEQ NullSafeNEQ Nullif": "this expression",
    "In": "this expressions query",
    "Between": "this low high",
    "Case": "this ifs default",
    "If": "this true false",
    "Coalesce": "this expressions",
    "Greatest Least": "this expressions ignore_nulls",
    "Cast": "this to",
    "TryCast": "this to safe",
    # Numbers
    "Add Sub Mul Div IntDiv Mod Pow Log BitwiseAnd BitwiseOr": "this expression",
    "Neg Abs Sign Floor Ceil Sqrt Ln Exp IsNan IsInf": "this",
    "Round Trunc": "this decimals",
    # Text and lists
    "Lower Upper Length MD5": "this",
    "Left Right Contains StartsWith EndsWith RegexpLike RegexpFullMatch Glob": "this expression",
    "Like ILike": "this expression negate",
    "DPipe": "this expression safe",
    "Concat ConcatWs": "expressions coalesce safe",
    "Substring": "this start length",
    "Trim": "this expression position",
    "Replace": "this expression replacement",
    "StrPosition": "this substr",
    "SplitPart": "this delimiter part_index",
    "Array": "expressions",
    "Bracket": "this expressions offset source_offset",
    # Times
    "Year Quarter Month Week WeekOfYear Day DayOfMonth DayOfWeekIso DayOfYear": "this",
    "Hour Minute Second TimeToUnix": "this",
    "DayOfWeek": "this zero_based",
    "Extract": "this expression",
    "DateTrunc TimestampTrunc": "this unit century_from_zero",
    "DateBin": "this expression unit",
    "DateDiff": "this expression unit date_part_boundary",
    "DateFromParts": "year month day",
    "TimeToStr": "this format",
    "AtTimeZone": "this zone",
    # Aggregates
    "Count": "this big_int",
    "CountIf Sum Avg Median Min Max LogicalAnd LogicalOr First AnyValue ArrayAgg": "this",
    "Stddev StddevSamp StddevPop Variance VariancePop IgnoreNulls": "this",
    "ArgMin ArgMax PercentileCont PercentileDisc Filter": "this expression",
    "GroupConcat": "this separator",
    # Windows
    "Window": "this over alias partition_by order spec",
    "WindowSpec": "kind start start_side end end_side exclude",
    "RowNumber Rank DenseRank PercentRank CumeDist": "",
    "Ntile FirstValue LastValue": "this",
    "NthValue": "this offset",
    "Lag Lead": "this offset default",
    # Any other function in DuckDB's catalog that gives one value. See `functions.py`.
    "Anonymous": "this expressions",
}
_ARGUMENTS = {node: set(given.split()) for row, given in _MODELLED.items() for node in row.split()}
# A join's side and kind.
_JOINS = {
    *(("", kind) for kind in ("", "INNER", "CROSS", "SEMI", "ANTI")),
    *((side, kind) for side in ("LEFT", "RIGHT", "FULL") for kind in ("", "OUTER")),
}
# Where a bare word is a keyword. Elsewhere it may be a column that sqlglot took for one.
_TAKE_KEYWORDS = (
    *(exp.Interval, exp.Extract, exp.DateTrunc, exp.TimestampTrunc, exp.DateDiff),
    *(exp.Ordered, exp.WindowSpec),
)


def require_modelled(tree: exp.Expr) -> None:
    """Raise Unmodelled unless every node of a query or expression is listed."""
    for node in tree.walk():
        name = type(node).__name__
        if name not in _ARGUMENTS or not _is_modelled_form(node):
            raise Unmodelled(name)
        for argument, given in node.args.items():
            if given and argument not in _ARGUMENTS[name]:
                raise Unmodelled(f"{argument} in {name}")


def _is_modelled_form(node: exp.Expr) -> bool:
    if isinstance(node, exp.Join):
        return (node.side, node.kind) in _JOINS
    if isinstance(node, exp.Var):
        return isinstance(node.parent, _TAKE_KEYWORDS)
    return function_kind(node) != "other"
