"""Questions about a SQL tree that its shape answers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from sqlglot import exp

from tablewright.engines.scratch import scratch

_CLOCKS = (
    exp.CurrentDate,
    exp.CurrentDatetime,
    exp.CurrentTime,
    exp.CurrentTimestamp,
    exp.Localtime,
    exp.Localtimestamp,
)
_CLOCK_NAMES = re.compile(r"now|today|ago|transaction_timestamp|(get_)?current_\w*(time|date)\w*")
_CHANCE = (exp.Rand, exp.Uuid, exp.CurrentUser, exp.CurrentSchema, exp.CurrentDatabase)
_CALL_WRAPPERS = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """The operands of nested ANDs, looking through parentheses and a WHERE or HAVING."""
    pending = [condition] if condition else []
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Where | exp.Having | exp.Qualify | exp.Paren):
            pending.append(node.this)
        elif isinstance(node, exp.And):
            pending += [node.expression, node.this]
        else:
            yield node


def bare(node: exp.Expr) -> exp.Expr:
    """An expression without its alias and parentheses."""
    while isinstance(node, exp.Alias | exp.Paren):
        node = node.this
    return node


def own_nodes(root: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes of an expression or SELECT, without entering its subqueries."""
    return root.walk(prune=lambda node: node is not root and isinstance(node, exp.Query))


def aggregate_calls(root: exp.Expr) -> list[exp.Expr]:
    """Calls that aggregate over a group, each with its FILTER. Window functions do not."""
    calls = []
    for node in own_nodes(root):
        if isinstance(node, exp.AggFunc) or function_kind(node) == "aggregate":
            while isinstance(node.parent, _CALL_WRAPPERS) and node.arg_key == "this":
                node = node.parent
            if not (isinstance(node.parent, exp.Window) and node.arg_key == "this"):
                calls.append(node)
    return calls


def reads_clock(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        name = node.name.lower()
        return bool(_CLOCK_NAMES.fullmatch(name)) or (name == "age" and len(node.expressions) == 1)
    return isinstance(node, _CLOCKS)


def is_chance(node: exp.Expr) -> bool:
    """Whether a function's value depends on something other than its arguments and the clock."""
    return isinstance(node, _CHANCE) or (
        function_kind(node) == "volatile" and not reads_clock(node)
    )


def is_repeatable(root: exp.Expr) -> bool:
    """Whether an expression always gives the same value for the same row."""
    return not any(reads_clock(node) or is_chance(node) for node in root.walk())


def function_kind(node: exp.Expr) -> str | None:
    """For a function that sqlglot does not know: scalar, aggregate, volatile or other."""
    if not isinstance(node, exp.Anonymous):
        return None
    return _function_kinds().get(node.name.lower(), "other")


@cache
def _function_kinds() -> dict[str, str]:
    functions = scratch().fetch(
        "select function_name, list(function_type), bool_and(stability <> 'CONSISTENT'), "
        "string_agg(macro_definition, ' ') from duckdb_functions() "
        "where function_type in ('scalar', 'aggregate', 'macro') group by function_name"
    )
    kinds = {"unnest": "other"}
    for name, types, unstable, _ in functions:
        kinds[name] = "aggregate" if "aggregate" in types else "volatile" if unstable else "scalar"
    for name, _, _, definition in functions:
        called = {kinds.get(word) for word in re.findall(r'(\w+)"?\(', definition or "")}
        kinds[name] = next(
            (k for k in ("other", "aggregate", "volatile") if k in called), kinds[name]
        )
    return kinds
