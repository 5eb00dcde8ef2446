"""Types and constants of expressions, asked of DuckDB: sqlglot's own typing is often wrong."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tablewright.contracts.proofs.terms import NULL_TYPE, Unmodelled, Value
from tablewright.engines.scratch import scratch
from tablewright.errors import Error


def placeholder(value: Value) -> str:
    """SQL that DuckDB types like the value."""
    return value.literal or ("null" if value.type == NULL_TYPE else f"cast(null as {value.type})")


def type_of(sql: str, operands: Sequence[Value] = ()) -> str:
    """The type of an expression in which the columns a0, a1, ... stand for `operands`."""
    columns = ", ".join(f"{placeholder(value)} as a{n}" for n, value in enumerate(operands))
    return _result_type(f"select {sql} from (select {columns or 1})")


def union_type(left: Value, right: Value) -> str:
    if left.type == right.type:
        return left.type
    return _result_type(f"select {placeholder(left)} union all select {placeholder(right)}")


@lru_cache(maxsize=4096)
def constant(sql: str) -> Any:
    try:
        return scratch().fetch(f"select {sql}")[0][0]
    except Error:
        raise Unmodelled(sql) from None


@lru_cache(maxsize=4096)
def _result_type(select: str) -> str:
    try:
        [type_name] = scratch().describe(select).values()
    except Error:
        raise Unmodelled(select) from None
    return type_name
