"""Classifies function calls: aggregate, order-sensitive, volatile or reading the clock."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache

from sqlglot import exp

from tablewright.declarations.types import FLOATS
from tablewright.engines.scratch import scratch
from tablewright.sql.parse import duckdb_sql
from tablewright.sql.types import Types, scale_of

CALL_WRAPPERS = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_CALL = re.compile(r"(\w+)\s*\(")
# The volatile functions that the parser interprets. The others are looked up in the catalog.
_VOLATILE = (
    *(exp.Rand, exp.Uuid, exp.CurrentUser, exp.SessionUser),
    *(exp.CurrentSchema, exp.CurrentDatabase, exp.CurrentCatalog),
)
# DuckDB has no users, so its catalog shows these as constants.
_USERS = ("current_user", "session_user", "user", "current_role")
# DuckDB lists these as volatile, but they raise an error or not by their arguments alone.
_ASSERTIONS = ("error", "assert_true")
_MANY_ROWS = ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
_CLOCK_TYPES: dict[type[exp.Expr] | str, str] = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), "timestamptz"),
    exp.CurrentTimestamp: "timestamptz",
    exp.CurrentDate: "date",
    exp.Localtimestamp: "timestamp",
    **dict.fromkeys((exp.Localtime, "current_localtime"), "time"),
    **dict.fromkeys((exp.CurrentTime, "get_current_time"), "timetz"),
}
# Aggregate and window functions whose result does not depend on the order of the rows.
_ORDER_FREE = {
    *("count", "count_if", "countif", "min", "max", "bool_and", "bool_or", "bit_and", "bit_or"),
    *("bit_xor", "median", "quantile", "quantile_cont", "quantile_disc", "mad", "regr_count"),
    *("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist", "approx_count_distinct"),
}
# These go by the window's order and its ties, whatever its frame.
RANKS = ("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist")
_SUMS = ("sum", "avg", "mean")
# Aggregates that pick one row's value, or list the values.
_PICKS = re.compile(
    r"arg_?m(in|ax).*|m(in|ax)_by|first|last|any_value|arbitrary|mode|list.*|.*_agg|group_concat"
    r"|json_group_.*|approx_(quantile|top_k)|reservoir_quantile"
)


@dataclass
class AggregateCall:
    """The parts of an aggregate call, which the parser nests: DISTINCT, ORDER BY and FILTER."""

    function: exp.Expr
    arguments: list[exp.Expr] = field(default_factory=list)
    distinct: bool = False
    order: list[exp.Expr] = field(default_factory=list)
    where: exp.Expr | None = None
    skips_nulls: bool = False

    @classmethod
    def of(cls, node: exp.Expr) -> AggregateCall:
        call = cls(node)
        while isinstance(node, CALL_WRAPPERS):
            if isinstance(node, exp.Filter):
                call.where = node.expression.this
            elif isinstance(node, exp.WithinGroup):
                call.order = node.expression.expressions
            call.skips_nulls |= isinstance(node, exp.IgnoreNulls)
            call.function = node = node.this
        named = [node.args.get(key) for key in node.arg_types]
        for value in [*(v for v in named if isinstance(v, exp.Expr)), *node.expressions]:
            if isinstance(value, exp.Order):
                call.order, value = value.expressions, value.this
            call.distinct |= isinstance(value, exp.Distinct)
            call.arguments += value.expressions if isinstance(value, exp.Distinct) else [value]
        call.arguments = [a for a in call.arguments if a and not isinstance(a, exp.Star)]
        return call

    @property
    def name(self) -> str:
        return name_of(self.function)


def name_of(node: exp.Expr) -> str:
    """Return the name of a call in DuckDB, or an empty string if the node is not a call."""
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    if not isinstance(node, exp.Func) or isinstance(node, exp.Connector | exp.Case | exp.If):
        return ""
    if isinstance(node, exp.Cast | exp.Exists):
        return ""
    called = _CALL.match(duckdb_sql(node))
    return called[1].lower() if called else ""


def is_aggregate(node: exp.Expr) -> bool:
    """Whether a node is an aggregate call, with or without FILTER and the like around it."""
    while isinstance(node, CALL_WRAPPERS):
        node = node.this
    return isinstance(node, exp.AggFunc) or function_kind(node) == "aggregate"


def ignores_order(node: exp.Expr, types: Types) -> bool:
    """Whether an aggregate or window function gives one result for any order of its rows."""
    call = AggregateCall.of(node)
    if call.name in _SUMS:
        return types.of(call.arguments[0]) not in FLOATS
    sorted_by_itself = [term.this for term in call.order[:1]] == call.arguments[:1]
    return call.name in _ORDER_FREE or (bool(call.order) and sorted_by_itself)


def picks_or_lists(node: exp.Expr) -> bool:
    """Whether an aggregate picks one of its rows or lists them, so that ties can matter."""
    return is_aggregate(node) and bool(_PICKS.fullmatch(AggregateCall.of(node).name))


def average_sql(total: str, count: str, kind: str) -> str:
    """Return a sum divided by a count, for any engine. An exact sum is rounded only once."""
    unit = 10 ** scale_of(kind) if scale_of(kind) <= 15 else 1
    numerator = f"cast({total}{f' * {unit}' if unit > 1 else ''} as double precision)"
    return f"({numerator} / (cast(nullif({count}, 0) as double precision) * {unit}))"


def clock_type(node: exp.Expr) -> str | None:
    """Return the type of a call such as `now()` or `current_date`, or None for any other."""
    return _CLOCK_TYPES.get(node.name.lower() if isinstance(node, exp.Anonymous) else type(node))


def reads_clock(node: exp.Expr) -> bool:
    """Whether a call reads the current time, as `now()`, `ago(x)` and `age(x)` do."""
    name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    return bool(clock_type(node)) or name == "ago" or (name == "age" and len(node.expressions) == 1)


def is_volatile(node: exp.Expr) -> bool:
    """Whether a call depends on something other than its arguments and the clock."""
    listed = isinstance(node, _VOLATILE) or function_kind(node) == "volatile"
    return listed and not reads_clock(node)


def is_repeatable(root: exp.Expr) -> bool:
    """Whether an expression always gives the same value for the same row."""
    return not any(reads_clock(node) or is_volatile(node) for node in root.walk())


def volatile_part(query: exp.Expr) -> str | None:
    """Name what, apart from the clock, can make a query give other rows for the same input."""
    if query.find(exp.TableSample):
        return "a sample"
    calls = filter(is_volatile, query.find_all(exp.Func))
    names = (name_of(call) or call.sql_name().lower() for call in calls)
    return next((f"{name}()" for name in names if name not in _ASSERTIONS), None)


def gives_many_rows(node: exp.Expr) -> bool:
    return isinstance(node, exp.Explode | exp.Unnest) or name_of(node) in _MANY_ROWS


def function_kind(node: exp.Expr) -> str | None:
    """Classify a call that the parser left uninterpreted: scalar, aggregate, volatile or other."""
    if not isinstance(node, exp.Anonymous):
        return None
    return _function_kinds().get(node.name.lower(), "other")


@cache
def _function_kinds() -> dict[str, str]:
    """Read each function's kind from DuckDB's catalog. A macro has the kind of what it calls."""
    functions = scratch().fetch(
        "select function_name, list(function_type), bool_and(stability <> 'CONSISTENT'), "
        "string_agg(macro_definition, ' ') from duckdb_functions() "
        "where function_type in ('scalar', 'aggregate', 'macro') group by function_name"
    )
    kinds = {"unnest": "other"}
    for name, types, unstable, _ in functions:
        kinds[name] = "aggregate" if "aggregate" in types else "volatile" if unstable else "scalar"
    for name, _, _, body in functions * 2:  # Twice, since a macro may call another.
        called = {kinds.get(word) for word in _CALL.findall((body or "").replace('"', ""))}
        inherited = (kind for kind in ("other", "aggregate", "volatile") if kind in called)
        kinds[name] = next(inherited, kinds[name])
    return kinds | dict.fromkeys(_USERS, "volatile")
