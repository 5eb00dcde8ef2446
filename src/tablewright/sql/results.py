"""The names and types of a query's result: DuckDB's, except that a sum of integers is a bigint."""

import re
from collections.abc import Mapping

from tablewright.declarations.names import fold, name_list
from tablewright.engines.dialect import described_type, quote
from tablewright.engines.scratch import scratch
from tablewright.errors import DefinitionError, QueryError
from tablewright.sql.outline import Outline, Span
from tablewright.sql.types import empty_relation

_SUM_NAME = re.compile(rb'(?i)\b(?:(sum)|count_?if)(?="?\s*\()')
_Tables = Mapping[str, Mapping[str, str]]


def query_columns(query: Outline, tables: _Tables) -> dict[str, str]:
    """Return DuckDB's column names and types. `tables` is keyed by folded written name."""
    described = _described(query.sql, query, tables)
    name_list([name for name, _ in described], "the result; give one of them an alias")
    return {name: _column_type(name, spelled) for name, spelled in described}


def integer_sums(query: Outline, tables: _Tables) -> list[int]:
    """Return the positions of the columns that are hugeint only because DuckDB's sums are.

    They are found by typing the query again, with an aggregate that does not widen in each sum's
    place. `max` keeps a hugeint that the user asked for, and `count` suits sums of booleans.
    """
    calls = list(query.calls("sum", "count_if", "countif"))
    described = _described(query.sql, query, tables) if calls else []
    wide = [n for n, (_, kind) in enumerate(described) if kind in ("HUGEINT", "HUGEINT[]")]
    for stand_in in ("max", "count") if wide else ():
        edits = {}
        for call in calls:
            if name := _SUM_NAME.search(query.text(call).encode()):
                span = Span(call.start + name.start(), call.start + name.end())
                edits[span] = stand_in if name[1] else "count"
        try:
            narrow = _described(query.edited(edits), query, tables)
        except DefinitionError:
            continue
        return [n for n in wide if not re.match("HUGEINT|UBIGINT", narrow[n][1])]
    return []


def _described(sql: str, query: Outline, tables: _Tables) -> list[tuple[str, str]]:
    session = scratch()
    session.begin(write=True)
    try:
        for path in query.tables:
            if len(path) > 1:
                session.execute(f"create schema if not exists {quote(path[0])}")
            rows = empty_relation(tables[fold(".".join(path))])
            session.execute(f"create or replace view {'.'.join(map(quote, path))} as {rows}")
        return [(name, spelled) for name, spelled, *_ in session.fetch(f"describe {sql}")]
    except QueryError as error:
        raise DefinitionError(str(error)) from None
    finally:
        session.finish(commit=False)


def _column_type(name: str, spelled: str) -> str:
    try:
        return described_type(spelled.replace('"NULL"', "integer"))
    except DefinitionError:
        raise DefinitionError(
            f"Column {name!r} has the type {spelled}, which a table cannot hold. "
            "Cast it to a plain type."
        ) from None
