"""What the rules that spell DuckDB's functions for PostgreSQL are made of."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.sql.postgres.queries import refusal
from tablewright.sql.types import NULL

if TYPE_CHECKING:
    from tablewright.sql.postgres.writer import PostgresWriter

Rule = Callable[["PostgresWriter", Any], str]
cast = POSTGRES.cast


def spelled(node: exp.Expr) -> str:
    """A function or operator as its author knows it."""
    name = re.match(r"\w+(?=\()", node.sql("duckdb"))
    return (
        f"{name[0].lower()}()" if name and isinstance(node, exp.Func) else node.sql("duckdb")[:60]
    )


def unusual_form(node: exp.Expr) -> Exception:
    return refusal(f"This form of {spelled(node)}")


def constant(node: exp.Expr, argument: exp.Expr, what: str) -> str:
    """The text of an argument that must be known when the query is translated."""
    argument = argument.unnest()
    if not isinstance(argument, exp.Literal | exp.RawString):
        raise refusal(f"{spelled(node)} with a varying {what}")
    return argument.name


def arguments_of(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.Anonymous):
        return list(node.expressions)
    values = [node.args.get(key) for key in node.arg_types]
    flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [value for value in flat if isinstance(value, exp.Expr)]


def template(form: str, *kinds: str) -> Rule:
    """A rule that converts each argument to a type: `=` for the result's, `~` for its own."""

    def rule(writer: PostgresWriter, node: exp.Expr) -> str:
        arguments, result = arguments_of(node), writer.types.of(node)
        wanted = [kinds[0]] * len(arguments) if "{all}" in form else kinds
        lists = any(writer.types.of(argument).endswith("]") for argument in arguments)
        if len(arguments) != len(wanted) or (lists and "text" in kinds):
            raise unusual_form(node)
        written = [
            writer.write(value) if kind == "~" else writer.typed(value, kind.replace("=", result))
            for value, kind in zip(arguments, wanted, strict=True)
        ]
        if result == NULL:
            return "null"
        collated = [f'({w} collate "C")' if result == "text" else w for w in written]
        return cast(form.format(*written, all=", ".join(collated)), result)

    return rule
