"""Finds a query's tables and calls with DuckDB's own parser, and edits them in the user's text.

It needs no sqlglot, so it works for every query that DuckDB can run.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tablewright.declarations.limits import MAX_SQL_LENGTH, SQL_TOO_DEEP
from tablewright.declarations.names import fold
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.scratch import scratch
from tablewright.errors import DefinitionError, LimitError
from tablewright.sql.recursion import deep_recursion

_NOT_A_SELECT = "The SQL must be one SELECT query."
_QUERIES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE")
# The table functions whose rows follow from their arguments.
_GENERATORS = (
    *("range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree"),
)
# These take the name of a table as their first argument.
_TABLE_READERS = ("histogram", "histogram_values")
_IDENTIFIER = rb'(?:"(?:[^"]|"")*"|[\w$\x80-\xff]+)'
_QUALIFIER = re.compile(_IDENTIFIER + rb"\s*\.\s*")
_QUALIFIED = re.compile(_QUALIFIER.pattern + _IDENTIFIER)
_Node = dict[str, Any]


class Span(NamedTuple):
    """A part of a query's text, in bytes of UTF-8."""

    start: int
    end: int


class Outline:
    """One query in DuckDB's dialect."""

    @deep_recursion()
    def __init__(self, sql: str) -> None:
        self.sql, self._encoded = sql, sql.encode(errors="replace")
        self._nodes: list[_Node] = []
        self._tables: list[_Node] = []
        try:
            self.statement = _statement(sql)
            self._visit(self.statement, frozenset())
        except RecursionError:
            raise LimitError(SQL_TOO_DEEP) from None

    @property
    def tables(self) -> list[tuple[str, ...]]:
        """The stored tables that it reads, each as the parts of its written name."""
        return list(dict.fromkeys(map(_path, self._tables)))

    def require_followable(self) -> None:
        """Raise unless it only reads, and only from tables whose changes can be followed."""
        for node in self._nodes:
            _require_followable(node)

    def calls(self, *names: str) -> Iterator[Span]:
        """The calls of these functions. A bare word, such as `current_date`, counts as one."""
        for node in self._nodes:
            name = node.get("function_name") or ".".join(node.get("column_names", ()))
            if fold(name) in names and node.get("query_location_length"):
                yield _span(node)

    def text(self, span: Span) -> str:
        return self._encoded[span.start : span.end].decode()

    def edited(self, edits: Mapping[Span, str]) -> str:
        """Return the text with these spans replaced. An edit inside another is left out."""
        pieces, position = [], 0
        for span in sorted(edits):
            if span.start >= position:
                pieces += [self.text(Span(position, span.start)), edits[span]]
                position = span.end
        return "".join([*pieces, self._encoded[position:].decode()])

    def reading(self, relations: Mapping[str, str]) -> str:
        """Return a subquery that runs the text on `relations`, keyed by folded written name."""
        edits, shadows = {}, {}
        for table in self._tables:
            path = _path(table)
            relation = relations[fold(".".join(path))]
            if len(path) == 1:
                shadows[fold(path[0])] = f"{quote(path[0])} as not materialized (from {relation})"
            elif found := _QUALIFIED.search(self._encoded, *_span(table)):
                alias = (
                    ""
                    if table.get("alias") or "column_names" in table
                    else f" as {quote(path[-1])}"
                )
                edits[Span(*found.span())] = f" {relation}{alias}"
        for node in self._nodes:
            names = node.get("column_names", ())
            has_schema = len(names) > 2 and fold(".".join(names[:2])) in relations
            if has_schema and (found := _QUALIFIER.match(self._encoded, *_span(node))):
                edits[Span(*found.span())] = " "
        # query() takes the text as it is, with its comments and any semicolon.
        select = f"select * from query({DUCKDB.text(self.edited(edits))})"
        return f"with {', '.join(shadows.values())} {select}" if shadows else select

    def _visit(self, node: Any, ctes: frozenset[str]) -> None:
        if not isinstance(node, dict):
            for item in node if isinstance(node, list) else ():
                self._visit(item, ctes)
            return
        self._nodes.append(node)
        if table := _table_of(node):
            *schema, name = map(fold, _path(table))
            if name not in ctes or schema not in ([], ["recurring"]):
                self._tables.append(table)
        for cte in node.get("cte_map", {}).get("map", ()):
            self._visit(cte["value"], ctes)
            ctes |= {fold(cte["key"])}
        for key, value in node.items():
            recursive = key == "right" and node.get("type") == "RECURSIVE_CTE_NODE"
            if key != "cte_map":
                self._visit(value, ctes | {fold(node["cte_name"])} if recursive else ctes)


def _statement(sql: str) -> _Node:
    if len(sql) > MAX_SQL_LENGTH:
        raise LimitError(f"SQL may have at most {MAX_SQL_LENGTH:,} characters.")
    if "\0" in sql:
        raise DefinitionError("SQL cannot contain a NUL character.")
    serialize = "select json_serialize_sql($1::text, skip_null := true, skip_empty := true)"
    parsed = json.loads(scratch().value(serialize, [sql]))
    if parsed["error"] and "max_expression_depth" in parsed["error_message"]:
        raise LimitError(SQL_TOO_DEEP)
    if parsed["error"] and parsed["error_type"] == "parser":
        line = 1 + sql.encode().count(b"\n", 0, int(parsed.get("position", 0)))
        raise DefinitionError(f"The SQL cannot be read at line {line}: {parsed['error_message']}.")
    if parsed["error"] and "pivot" in sql.lower():
        raise DefinitionError("A table's columns are fixed, so list the values: ON x IN (...).")
    if parsed["error"]:
        raise DefinitionError(_NOT_A_SELECT)
    statements: list[_Node] = parsed.get("statements", [])
    if len(statements) != 1:
        raise DefinitionError(f"Expected one SQL statement, but found {len(statements)}.")
    return statements[0]


def _require_followable(node: _Node) -> None:
    kind = str(node.get("type"))
    if kind == "SHOW_REF" or (kind.endswith("_NODE") and kind not in _QUERIES):
        raise DefinitionError(_NOT_A_SELECT)
    if kind == "VALUE_PARAMETER":
        raise DefinitionError("The query cannot have parameters. Write the value, or join to it.")
    name = node["function"].get("function_name", "") if kind == "TABLE_FUNCTION" else None
    if name is not None and fold(name) not in _GENERATORS and not _table_of(node):
        raise DefinitionError(
            f"The query reads {name}(), whose changes cannot be followed. Load it into a table."
        )


def _table_of(node: _Node) -> _Node | None:
    """Return the node that names the table, if this one reads a table."""
    call = node["function"] if node.get("type") == "TABLE_FUNCTION" else {}
    if fold(call.get("function_name", "")) in _TABLE_READERS and call.get("arguments"):
        first: _Node = call["arguments"][0]["expression"]
        return first if "column_names" in first else None
    return node if node.get("type") == "BASE_TABLE" else None


def _path(table: _Node) -> tuple[str, ...]:
    parts = [table.get(f"{part}_name") for part in ("catalog", "schema", "table")]
    return tuple(table.get("column_names") or filter(None, parts))


def _span(node: _Node) -> Span:
    start = node.get("query_location", 0)
    return Span(start, start + node.get("query_location_length", 0))
