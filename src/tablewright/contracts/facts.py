"""What is known of a table without reading it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from tablewright.declarations.conditions import Condition, Predicate, Unique


@dataclass(frozen=True)
class Facts:
    """A table's name and column types, and bound conditions that hold, its key's among them.

    Conditions of a `derived` table are what it ensures; those of any other are its checks.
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


def column_sql(name: str) -> str:
    """A column as a user would write it in a condition: quoted only where it must be."""
    plain = name.isascii() and name.isidentifier() and name.upper() not in _keywords()
    return name if plain else exp.to_identifier(name, quoted=True).sql("duckdb")


def not_null(column: str) -> Predicate:
    return Predicate(f"{column_sql(column)} is not null")


def key_conditions(key: Sequence[str] | None) -> tuple[Condition, ...]:
    """What a table's key guarantees."""
    return (Unique(tuple(key)), *map(not_null, key)) if key else ()


def _keywords() -> set[str]:
    from sqlglot.dialects.duckdb import DuckDB

    reserved = {word.upper() for word in DuckDB.generator_class.RESERVED_KEYWORDS}
    return reserved | set(DuckDB.tokenizer_class.KEYWORDS)
