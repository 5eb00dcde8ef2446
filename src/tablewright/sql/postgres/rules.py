"""Building blocks of the rules that translate one function each for PostgreSQL."""

import re
from collections.abc import Callable
from typing import Any, Protocol

from sqlglot import exp

from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.errors import DefinitionError
from tablewright.sql.types import NULL, Types


class Writer(Protocol):
    """The part of `PostgresWriter` with which a rule writes its arguments."""

    types: Types

    def write(self, node: exp.Expr) -> str: ...
    def typed(self, node: exp.Expr, kind: str) -> str: ...
    def sortable(self, node: exp.Expr) -> str: ...


Rule = Callable[[Writer, Any], str]
cast = POSTGRES.cast


def refusal(what: str) -> DefinitionError:
    return DefinitionError(
        f"{what} cannot be given DuckDB's meaning on PostgreSQL. Write it another way."
    )


def display_name(node: exp.Expr) -> str:
    """Return a function's name or an operator's SQL, for an error message."""
    sql = node.sql("duckdb")
    name = re.match(r"\w+(?=\()", sql)
    return f"{name[0].lower()}()" if name and isinstance(node, exp.Func) else sql[:60]


def form_refusal(node: exp.Expr) -> Exception:
    return refusal(f"This form of {display_name(node)}")


def literal_text(node: exp.Expr, argument: exp.Expr, what: str) -> str:
    """Return the text of an argument. Raise if it is not a literal."""
    argument = argument.unnest()
    if not isinstance(argument, exp.Literal | exp.RawString):
        raise refusal(f"{display_name(node)} with a varying {what}")
    return argument.name


def arguments_of(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.Anonymous):
        return list(node.expressions)
    values = [node.args.get(key) for key in node.arg_types]
    flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [value for value in flat if isinstance(value, exp.Expr)]


def template(form: str, *kinds: str) -> Rule:
    """Make a rule that casts each argument to a type: `=` is the result's, `~` means no cast."""

    def rule(writer: Writer, node: exp.Expr) -> str:
        arguments, result = arguments_of(node), writer.types.of(node)
        wanted = [kinds[0]] * len(arguments) if "{all}" in form else kinds
        lists = any(writer.types.of(argument).endswith("]") for argument in arguments)
        if len(arguments) != len(wanted) or (lists and "text" in kinds):
            raise form_refusal(node)
        written = [
            writer.write(value) if kind == "~" else writer.typed(value, kind.replace("=", result))
            for value, kind in zip(arguments, wanted, strict=True)
        ]
        if result == NULL:
            return "null"
        collated = [f'({w} collate "C")' if result == "text" else w for w in written]
        return cast(form.format(*written, all=", ".join(collated)), result)

    return rule
