"""What kind of function a call is. DuckDB's own catalog says, as the parser knows only some."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from sqlglot import exp

from tablewright.declarations.types import FLOATS
from tablewright.engines.scratch import scratch
from tablewright.sql.parse import duckdb_sql
from tablewright.sql.postgres.aggregates import Call
from tablewright.sql.types import Types

WRAPPERS = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_CALL = re.compile(r"(\w+)\s*\(")
_SETTINGS = ("current_setting", "getvariable", "txid_current", "current_schema", "current_database")
_MANY_ROWS = ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
_CLOCK_TYPES: dict[type[exp.Expr] | str, str] = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), "timestamptz"),
    exp.CurrentTimestamp: "timestamptz",
    exp.CurrentDate: "date",
    exp.Localtimestamp: "timestamp",
    **dict.fromkeys((exp.Localtime, "current_localtime"), "time"),
    **dict.fromkeys((exp.CurrentTime, "get_current_time"), "timetz"),
}
# However the rows are ordered, these give the same value.
_ORDER_FREE = {
    *("count", "count_if", "countif", "min", "max", "bool_and", "bool_or", "bit_and", "bit_or"),
    *("bit_xor", "median", "quantile", "quantile_cont", "quantile_disc", "mad", "regr_count"),
    *("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist", "approx_count_distinct"),
}
_SUMS = ("sum", "avg", "mean")
_PICKS = re.compile(
    r"arg_?m(in|ax).*|m(in|ax)_by|first|last|any_value|arbitrary|mode|list.*|.*_agg|group_concat"
    r"|json_group_.*|approx_(quantile|top_k)|reservoir_quantile"
)


def name_of(node: exp.Expr) -> str:
    """The name under which DuckDB knows a call; empty for anything else."""
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    if not isinstance(node, exp.Func) or isinstance(node, exp.Connector | exp.Case | exp.If):
        return ""
    if isinstance(node, exp.Cast | exp.Exists):
        return ""
    called = _CALL.match(duckdb_sql(node))
    return called[1].lower() if called else ""


def is_aggregate(node: exp.Expr) -> bool:
    """Whether this is a call of an aggregate, with whatever FILTER and the like are around it."""
    while isinstance(node, WRAPPERS):
        node = node.this
    return isinstance(node, exp.AggFunc) or name_of(node) in _catalog()[0]


def aggregates(node: exp.Expr) -> Iterator[exp.Expr]:
    """The outermost aggregate calls of this query level. A window's own function is none."""
    if isinstance(node, exp.Query):
        return
    caller = node.parent if node.arg_key == "this" else None
    while isinstance(caller, WRAPPERS):
        caller = caller.parent if caller.arg_key == "this" else None
    if not isinstance(caller, exp.Window) and is_aggregate(node):
        yield node
    else:
        for child in node.iter_expressions():
            yield from aggregates(child)


def order_free(node: exp.Expr, types: Types) -> bool:
    """Whether an aggregate or window function ignores the order in which it meets the rows."""
    call = Call.of(node)
    name = name_of(call.function)
    if name in _SUMS:
        return types.of(call.arguments[0]) not in FLOATS
    sorted_by_itself = [term.this for term in call.order[:1]] == call.arguments[:1]
    return name in _ORDER_FREE or (bool(call.order) and sorted_by_itself)


def may_pick(node: exp.Expr) -> bool:
    """Whether an aggregate chooses among its rows, or lists them, in an order it may be free in."""
    return is_aggregate(node) and bool(_PICKS.fullmatch(name_of(Call.of(node).function)))


def clock_type(node: exp.Expr) -> str | None:
    """The type of the time that a call reads; None if it reads none."""
    return _CLOCK_TYPES.get(node.name.lower() if isinstance(node, exp.Anonymous) else type(node))


def unrepeatable(tree: exp.Expr) -> str | None:
    """What, apart from the clock, can make two runs on the same rows differ."""
    if tree.find(exp.TableSample):
        return "a sample"
    for node in tree.find_all(exp.Func):
        name = name_of(node)
        if (name in _catalog()[1] and name != "error") or name in _SETTINGS:
            return f"{name}()"
    return None


def gives_many_rows(node: exp.Expr) -> bool:
    return isinstance(node, exp.Explode | exp.Unnest) or name_of(node) in _MANY_ROWS


@cache
def _catalog() -> tuple[frozenset[str], frozenset[str]]:
    """The names of the aggregates and of the volatile functions, macros over them included."""
    found = scratch().fetch(
        "select function_name, function_type, stability, coalesce(macro_definition, '') "
        "from duckdb_functions() "
        "where function_type in ('aggregate', 'macro') or stability = 'VOLATILE'"
    )
    aggregate = {name for name, kind, _, _ in found if kind == "aggregate"}
    volatile = {name for name, _, stability, _ in found if stability == "VOLATILE"} - {"error"}
    for name, _, _, body in found * 2:
        calls = set(_CALL.findall(body.replace('"', "").lower()))
        if calls & aggregate and "select" not in body.lower():
            aggregate.add(name)
        if calls & volatile:
            volatile.add(name)
    return frozenset(aggregate), frozenset(volatile)
