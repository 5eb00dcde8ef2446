"""Plans queries that read the current time. A refresh passes in one instant, on any engine."""

from collections.abc import Collection

from sqlglot import exp

from tablewright.declarations.names import fold
from tablewright.refresh.plan import CLOCK
from tablewright.sql.functions import clock_type, is_aggregate, name_of, volatile_part
from tablewright.sql.outline import Outline
from tablewright.sql.parse import duckdb_sql, parse
from tablewright.sql.types import type_node

CLOCK_COLUMNS = {"instant": "timestamptz"}
_CLOCK_CALLS = (
    *("now", "get_current_timestamp", "transaction_timestamp", "current_timestamp", "age", "ago"),
    *("current_date", "today", "localtimestamp", "current_localtimestamp"),
    *("localtime", "current_localtime", "current_time", "get_current_time"),
)
_DAYS_OR_LONGER = ("DAY", "WEEK", "MONTH", "QUARTER", "YEAR")
_SCALARS = (exp.Func, exp.Binary, exp.Paren)


def readings(tree: exp.Expr) -> list[exp.Expr]:
    """Return the largest expressions that depend on the time alone, such as `year(now())`."""
    found = []
    for node in _with_explicit_clock(tree).find_all(exp.Func):
        if clock_type(node):
            reading: exp.Expr = node
            while isinstance(reading.parent, _SCALARS) and _is_constant(reading.parent):
                reading = reading.parent
            found.append(reading)
    return found


def period(sql: str) -> str | None:
    """How often time alone changes a query's result: each `day`, `always`, or never."""
    query = Outline(sql)
    if text_with_given_time(query) is query:
        return None
    try:
        found = readings(parse(sql))
    except Exception:
        return "always"
    return "day" if found and all(map(_moves_daily, found)) else "always"


def _moves_daily(reading: exp.Expr) -> bool:
    """Whether the value can only change when the date does."""

    def by_day(call: exp.Expr) -> bool:
        outer = call.parent
        if isinstance(outer, exp.TimestampTrunc | exp.DateTrunc):
            return outer.text("unit").upper() in _DAYS_OR_LONGER
        as_date = isinstance(outer, exp.Cast) and outer.is_type("date")
        return as_date or isinstance(outer, exp.Year | exp.Quarter | exp.Month | exp.Week | exp.Day)

    calls = [node for node in reading.find_all(exp.Func) if clock_type(node)]
    return all(clock_type(call) == "date" or by_day(call) for call in calls)


def with_given_time(tree: exp.Expr, now: str = f"(select instant from {CLOCK})") -> exp.Expr:
    """Return a copy that takes the time from the SQL `now`."""

    def given(node: exp.Expr) -> exp.Expr:
        if not (kind := clock_type(node)):
            return node
        instant = parse(now)
        moment = exp.cast(instant, type_node("timestamp")) if kind == "time" else instant
        return exp.Cast(this=moment, to=type_node(kind))

    return _with_explicit_clock(tree).transform(given)


def text_with_given_time(query: Outline, columns: Collection[str] = ()) -> Outline:
    """Like `with_given_time`, but edits only the calls. A name among `columns` is no call."""
    edits = {}
    for call in query.calls(*_CLOCK_CALLS):
        text = query.text(call)
        if fold(text) not in columns and readings(tree := exp.Paren(this=parse(text))):
            edits[call] = duckdb_sql(with_given_time(tree))
    return Outline(query.edited(edits)) if edits else query


def _with_explicit_clock(tree: exp.Expr) -> exp.Expr:
    """Return a copy in which `age(x)` and `ago(x)` name the current time explicitly."""
    tree = tree.copy()
    for node in list(tree.find_all(exp.Anonymous)):
        if name_of(node) == "age" and len(node.expressions) == 1:
            node.set("expressions", [exp.cast(exp.CurrentDate(), "timestamp"), *node.expressions])
        elif name_of(node) == "ago":
            delay = exp.cast(node.expressions[0], "interval")
            node.replace(exp.Paren(this=exp.Sub(this=exp.CurrentTimestamp(), expression=delay)))
    return tree


def _is_constant(node: exp.Expr) -> bool:
    if isinstance(node, exp.If | exp.Explode | exp.GenerateSeries) or is_aggregate(node):
        return False
    return not node.find(exp.Column, exp.Query, exp.Window) and not volatile_part(node)
