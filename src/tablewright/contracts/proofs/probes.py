"""Asks DuckDB for the types and constants that a proof needs. A failure is `Unmodelled`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tablewright.contracts.proofs.terms import Unmodelled, Value
from tablewright.engines.scratch import scratch
from tablewright.errors import Error
from tablewright.sql.types import expression_type, typed_null


def type_of(sql: str, operands: Sequence[Value] = ()) -> str:
    """Return the type of an expression in which the columns a0, a1, ... are `operands`."""
    try:
        return expression_type(sql, tuple((f"a{n}", v.type) for n, v in enumerate(operands)))
    except Error:
        raise Unmodelled(sql) from None


def union_type(left: Value, right: Value) -> str:
    if left.type == right.type:
        return left.type
    return type_of(f"(select {typed_null(left.type)} union all select {typed_null(right.type)})")


@lru_cache(maxsize=4096)
def constant(sql: str) -> Any:
    try:
        return scratch().value(f"select {sql}")
    except Error:
        raise Unmodelled(sql) from None
