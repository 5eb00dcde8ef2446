"""Reads and writes SQL with DuckDB's own parser, whose trees are JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from tablewright.engines.base import Session

Node = dict[str, Any]
# These depend on the connection, though DuckDB's catalog does not call them volatile.
_CONNECTION = re.compile(r"current_(catalog|database|schemas?|setting)|txid_current|in_search_path")


class Undecided(Exception):
    """The query may have several answers, in a way that is not analysed."""


class Syntax:
    def __init__(self, session: Session) -> None:
        self.session = session

    def parse(self, query: str) -> Node:
        parsed = json.loads(self.session.value("select json_serialize_sql($1)", [query]))
        if parsed["error"]:
            raise Undecided
        node: Node = parsed["statements"][0]["node"]
        return node

    def query(self, node: Node) -> str:
        document = json.dumps({"error": False, "statements": [{"node": node}]})
        return str(self.session.value("select json_deserialize_sql($1)", [document]))

    def expression(self, sql: str, alias: str = "") -> Node:
        node: Node = self.parse(f"select {sql}")["select_list"][0]
        return node | {"alias": alias}

    def text(self, expression: Node) -> str:
        select = self._select | {"select_list": [expression | {"alias": ""}]}
        return self.query(select).removeprefix("SELECT ")

    def arguments(self, call: Node) -> list[str]:
        return [self.text(argument["expression"]) for argument in call["arguments"]]

    def sorted_by(self, orders: Sequence[Node]) -> list[str]:
        return [self.text(order["expression"]) + direction(order) for order in orders]

    def beside(self, call: Node, sql: str) -> str:
        """Return the aggregate call `sql` with the filter and the window of another call."""
        new = self.expression(sql)
        if call["class"] == "FUNCTION":
            return self.text(new | {"filter": call["filter"]})
        own = {key: new[key] for key in ("function_name", "qualified_name", "arguments")}
        return self.text(call | own | {"type": "WINDOW_AGGREGATE"})

    def kind(self, node: Node) -> str | None:
        """Classify an expression as a `window`, an `aggregate`, `volatile`, or none of these."""
        if node.get("class") == "WINDOW":
            return "window"
        name = node.get("function_name") or ".".join(node.get("column_names", ()))
        if _CONNECTION.fullmatch(name.lower()):
            return "volatile"
        return self._kinds.get(name.lower()) if node.get("class") == "FUNCTION" else None

    @cached_property
    def _select(self) -> Node:
        return self.parse("select 1")

    @cached_property
    def _kinds(self) -> dict[str, str]:
        listed = self.session.fetch(
            "select function_name, function_type, macro_definition from duckdb_functions() where "
            "function_type in ('aggregate', 'macro') or stability = 'VOLATILE'"
        )
        kinds = {}
        for name, kind, body in listed * 2:  # Twice, since a macro may call another.
            if kind != "macro":
                kinds[name] = "aggregate" if kind == "aggregate" else "volatile"
            for called in re.findall(r'(\w+)"?\(', body or ""):
                if called in kinds and called != "error":
                    kinds[name] = kinds[called]
        del kinds["error"]
        return kinds


def direction(order: Node) -> str:
    """Return the words that follow a term of ORDER BY."""
    nulls = " nulls first" if "FIRST" in order["null_order"] else ""
    return (" desc" if order["type"] == "DESCENDING" else "") + nulls


def children(node: Node) -> Iterator[Node]:
    for value in node.values():
        parts = value if isinstance(value, list) else [value]
        yield from (part for part in parts if isinstance(part, dict))


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def modifier(query: Node, kind: str) -> Node:
    """Return a query's LIMIT, ORDER or DISTINCT clause, which is empty if it has none."""
    return next((m for m in query.get("modifiers", ()) if m["type"] == f"{kind}_MODIFIER"), {})


def overwrite(node: Node, new: Node) -> None:
    node.clear()
    node.update(new)
