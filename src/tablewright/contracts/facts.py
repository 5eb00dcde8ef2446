"""The prover's premises: a table's columns and the conditions that are known to hold for it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tablewright.declarations.conditions import Condition, Predicate, Unique
from tablewright.sql.parse import column_sql


@dataclass(frozen=True)
class Facts:
    """A table's name, column types and known bound conditions, including those of its key.

    The conditions of a `derived` table are what it ensures; those of any other are its checks.
    """

    name: str
    columns: Mapping[str, str]
    conditions: tuple[Condition, ...] = ()
    key: tuple[str, ...] = ()
    derived: bool = False

    def given(self, conditions: Iterable[Condition]) -> Facts:
        return replace(self, conditions=tuple(dict.fromkeys((*self.conditions, *conditions))))


@dataclass(frozen=True)
class Query:
    """A DuckDB query, what is known of the tables it reads, and its columns' types."""

    sql: str
    inputs: tuple[Facts, ...]
    columns: Mapping[str, str]


def not_null(column: str) -> Predicate:
    return Predicate(f"{column_sql(column)} is not null")


def key_conditions(key: Sequence[str]) -> tuple[Condition, ...]:
    """Return the conditions that a table's key guarantees."""
    return (Unique(tuple(key)), *map(not_null, key)) if key else ()
