"""Parses and validates the SQL in conditions, and binds it to a table's columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from sqlglot import exp

from tablewright.contracts.facts import Facts
from tablewright.declarations.conditions import (
    ArrivesWithin,
    Condition,
    Conserves,
    Overall,
    Predicate,
    References,
    Unique,
)
from tablewright.declarations.names import fold, suggestion
from tablewright.declarations.types import DATES, decimal_digits
from tablewright.engines.dialect import DUCKDB, Dialect
from tablewright.engines.scratch import scratch
from tablewright.errors import DefinitionError, Error, LimitError
from tablewright.sql.analysis import aggregate_calls, column_names
from tablewright.sql.functions import is_repeatable, is_volatile
from tablewright.sql.parse import duckdb_sql, parse
from tablewright.sql.translate import render
from tablewright.sql.types import expression_type

FindFacts = Callable[[str], Facts | None]
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.In)


@lru_cache(maxsize=1024)
def parse_expression(sql: str) -> exp.Expr:
    """Parse one expression. The tree is cached, so copy it before changing it."""
    select = parse(f"select {sql}\n")
    clauses = [key for key, given in select.args.items() if given]
    if not isinstance(select, exp.Select) or clauses != ["expressions"] or len(select.selects) > 1:
        raise DefinitionError("write one expression, such as cases >= 0.")
    [tree] = select.selects
    if isinstance(tree, exp.Alias):
        raise DefinitionError(f"{tree.alias!r} is not understood there.")
    return tree.pop()


def bind(
    condition: Condition, table: Facts, lookup: FindFacts, dialect: Dialect = DUCKDB
) -> Condition:
    """Return the condition with its column and table names as they are stored.

    Raise DefinitionError, naming the condition, if it cannot be checked in `dialect`.
    """
    types = tuple(table.columns.items())
    try:
        match condition:
            case Predicate(sql) | Overall(sql):
                kind = _validated_type(sql, types, isinstance(condition, Overall), dialect)
                if kind != "boolean":
                    raise DefinitionError(f"it must be true or false, but its type is {kind}.")
            case Unique(columns, keep_last):
                latest = keep_last and _stored_name(keep_last, table.columns)
                return Unique(_stored_names(columns, table), latest)
            case References():
                return _bind_reference(condition, table, _require_table(condition.table, lookup))
            case Conserves(sql, name, source_sql):
                source = _require_table(name, lookup)
                _validated_type(sql, types, True, dialect)
                try:
                    _validated_type(source_sql or sql, tuple(source.columns.items()), True, dialect)
                except DefinitionError as error:
                    raise DefinitionError(
                        f"on {source.name!r}, {error} Give equals= if the aggregate differs there."
                    ) from None
                return replace(condition, source=source.name)
            case ArrivesWithin(column):
                column = _stored_name(column, table.columns)
                if table.columns[column] not in DATES:
                    raise DefinitionError(f"{column!r} is {table.columns[column]}, not a time.")
                return replace(condition, column=column)
    except Error as error:
        cls = LimitError if isinstance(error, LimitError) else DefinitionError
        raise cls(f"The condition `{str(condition)[:500]}` on {table.name!r}: {error}") from None
    return condition


def columns_in(sql: str, columns: Mapping[str, str]) -> list[str]:
    """Return the stored names of the columns that an expression reads."""
    return list(dict.fromkeys(_stored_name(name, columns) for name in _written_names(sql)))


def columns_read(condition: Condition, table: str) -> dict[str, list[str]]:
    """Return the columns that a condition on `table` reads, by table."""
    match condition:
        case Predicate(sql) | Overall(sql):
            return {table: _written_names(sql)}
        case Unique(columns, keep_last):
            return {table: [*columns, *filter(None, [keep_last])]}
        case References(columns, parent, to):
            own = [*columns, *(to or ())] if parent == table else list(columns)
            return {parent: list(to or ()), table: own}
        case Conserves(sql, source, source_sql):
            return {source: _written_names(source_sql or sql), table: _written_names(sql)}
        case ArrivesWithin(column):
            return {table: [column]}
    return {}


def depends_on_clock(condition: Condition) -> bool:
    if not isinstance(condition, Predicate | Overall):
        return False
    return not is_repeatable(parse_expression(condition.sql))


def aliases(columns: Mapping[str, str]) -> dict[str, str]:
    """Return a short alias for each column, so that users' names cannot collide with ours."""
    return {name: f"x{position}" for position, name in enumerate(columns)}


def translated(sql: str | exp.Expr, columns: Mapping[str, str], dialect: Dialect) -> str:
    """Return an expression as an engine's SQL, with the columns under their `aliases`."""
    tree = parse_expression(sql) if isinstance(sql, str) else sql
    short = aliases(columns)

    def shorten(node: exp.Expr) -> exp.Expr:
        is_column = isinstance(node, exp.Column)
        return exp.column(short[_stored_name(node.name, columns)]) if is_column else node

    types = {short[name]: type_name for name, type_name in columns.items()}
    return render(tree.transform(shorten), dialect, columns=types)


def type_of(tree: exp.Expr, columns: Mapping[str, str]) -> str:
    """Return the type that DuckDB gives an expression over these columns."""
    used = {_stored_name(name, columns) for name in column_names(tree)}
    return expression_type(duckdb_sql(tree), tuple((name, columns[name]) for name in used))


@lru_cache(maxsize=1024)
def _validated_type(
    sql: str, items: tuple[tuple[str, str], ...], aggregates: bool, dialect: Dialect
) -> str:
    tree, columns = parse_expression(sql), dict(items)
    for node in tree.walk():
        if isinstance(node, exp.Query | exp.Window):
            raise DefinitionError(
                "it can look at one table and no window. "
                "Use tw.references, tw.unique or tw.conserves to compare rows."
            )
        star = isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)
        if star or isinstance(node, exp.Columns | exp.Placeholder | exp.Parameter | exp.Explode):
            raise DefinitionError(f"{duckdb_sql(node)} cannot be used in a condition.")
        if isinstance(node, exp.Column) and node.table:
            raise DefinitionError(f"write {node.name!r} without a table's name before it.")
        if is_volatile(node):
            raise DefinitionError(f"{duckdb_sql(node)} differs from one call to the next.")
    if aggregates and not aggregate_calls(tree):
        raise DefinitionError("it needs an aggregate, such as count(*) or sum(cases).")
    if not aggregates and aggregate_calls(tree):
        raise DefinitionError("it is about each row. Put an aggregate in tw.overall(...).")
    result = type_of(tree, columns)
    translated(tree, columns, dialect)
    _check_constants(tree, columns)
    return result


def _check_constants(tree: exp.Expr, columns: Mapping[str, str]) -> None:
    """Reject a text such as '2026-13-01' now. The engine would fail only at the first row."""
    for text in (node for node in tree.find_all(exp.Literal) if node.is_string):
        user, kind = text.parent, "text"
        if type(user) is exp.Cast:
            kind = duckdb_sql(user.to)
        elif isinstance(user, _COMPARISONS) and isinstance(user.this, exp.Column):
            kind = columns[_stored_name(user.this.name, columns)]
        fails = f"select try_cast($1 as {kind}) is null"
        if kind != "text" and scratch().value(fails, [text.name]):
            raise DefinitionError(f"{duckdb_sql(text)} is not a valid {kind.lower()}.")


def _bind_reference(condition: References, table: Facts, parent: Facts) -> References:
    columns, to = _stored_names(condition.columns, table), condition.to or parent.key
    if not to or len(to) != len(columns):
        raise DefinitionError(
            f"{parent.name!r} has no key of {len(columns)} column(s). Name its columns with to=."
        )
    to = _stored_names(to, parent)
    for own, other in zip(columns, to, strict=True):
        a, b = table.columns[own], parent.columns[other]
        if a != b and not (decimal_digits(a) and decimal_digits(b)):
            raise DefinitionError(f"{own!r} is {a}, but {other!r} of {parent.name!r} is {b}.")
    return References(columns, parent.name, to)


def _require_table(name: str, lookup: FindFacts) -> Facts:
    facts = lookup(name)
    if facts is None:
        raise DefinitionError(f"there is no table {name!r}. Create it first.")
    return facts


def _written_names(sql: str) -> list[str]:
    return [column.name for column in parse_expression(sql).find_all(exp.Column)]


def _stored_names(names: Sequence[str], table: Facts) -> tuple[str, ...]:
    return tuple(_stored_name(name, table.columns) for name in names)


def _stored_name(name: str, columns: Mapping[str, str]) -> str:
    if name in columns:
        return name
    for known in columns:
        if fold(known) == fold(name):
            return known
    raise DefinitionError(f"there is no column {name!r}.{suggestion(name, columns)}")
