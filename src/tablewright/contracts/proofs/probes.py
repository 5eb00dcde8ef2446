"""Asks DuckDB for the types and constants that a proof needs. A failure is `Unmodelled`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tablewright.contracts.proofs.terms import Unmodelled, Value
from tablewright.engines.dialect import described_type
from tablewright.engines.scratch import scratch
from tablewright.errors import Error
from tablewright.sql.types import NULL, empty_relation, typed_null


def type_of(sql: str, operands: Sequence[Value] = ()) -> str:
    """Return the type of an expression in which the columns a0, a1, ... are `operands`."""
    return _described(sql, tuple(value.type for value in operands))


@lru_cache(maxsize=4096)
def _described(sql: str, types: tuple[str, ...]) -> str:
    operands = empty_relation({f"a{n}": kind for n, kind in enumerate(types)})
    try:
        [(_, spelled, *_)] = scratch().fetch(f"describe select {sql} from ({operands})")
        # A table would widen an unsigned integer, but within a query it has its own arithmetic.
        if spelled.startswith("U") and "INT" in spelled:
            raise Unmodelled(spelled)
        return NULL if spelled == '"NULL"' else described_type(spelled)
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
