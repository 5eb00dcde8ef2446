"""DuckDB's regular expression functions, spelled for PostgreSQL."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sqlglot import exp

from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.sql.postgres.patterns import Pattern
from tablewright.sql.postgres.queries import refusal
from tablewright.sql.postgres.rules import (
    Rule,
    arguments_of,
    constant,
    spelled,
    unusual_form,
)

if TYPE_CHECKING:
    from tablewright.sql.postgres.writer import PostgresWriter


def _text(writer: PostgresWriter, node: exp.Expr) -> str:
    # Under this collation a word, for \b, is of ASCII characters, as it is in DuckDB.
    return f'({writer.typed(arguments_of(node)[0], "text")} collate "C")'


def _pattern(node: exp.Expr, options_at: int) -> tuple[Pattern, str]:
    arguments = arguments_of(node)
    options = "".join(constant(node, given, "option") for given in arguments[options_at:])
    options += "i" if isinstance(node, exp.RegexpILike) else ""
    if unknown := set(options) - set("gics"):
        raise refusal(f"{spelled(node)} with the option {min(unknown)!r}")
    flags = "i" * (options.rfind("i") > options.rfind("c")) + "s" * ("s" in options)
    return Pattern(constant(node, arguments[1], "pattern"), flags), options


def _matches(form: str) -> Rule:
    def rule(writer: PostgresWriter, node: exp.Expr) -> str:
        pattern, _ = _pattern(node, 2)
        return f"({_text(writer, node)} ~ {POSTGRES.text(form.format(pattern.written))})"

    return rule


def _extract(writer: PostgresWriter, node: exp.Anonymous) -> str:
    group = constant(node, node.expressions[2], "group") if len(node.expressions) > 2 else "0"
    if not group.isdecimal():
        raise unusual_form(node)
    text, (pattern, _) = _text(writer, node), _pattern(node, 3)
    found = f"regexp_match({text}, {POSTGRES.text(f'({pattern.for_locating()})')})"
    return f"coalesce(({found})[{int(group) + 1}], left({text}, 0))"


def _replace(writer: PostgresWriter, node: exp.Anonymous) -> str:
    pattern, options = _pattern(node, 3)
    everywhere = "g" in options

    def escape(found: re.Match[str]) -> str:
        if found[1] not in ("\\", *map(str, range(pattern.groups + 1))):
            raise refusal(f"{spelled(node)} with {found[0]} in its replacement")
        return r"\&" if found[1] == "0" else found[0]

    new = re.sub(r"\\(.?)", escape, constant(node, node.expressions[2], "replacement"))
    texts = (pattern.for_locating(repeatedly=everywhere), new, "g" * everywhere)
    return f"regexp_replace({_text(writer, node)}, {', '.join(map(POSTGRES.text, texts))})"


def _split(writer: PostgresWriter, node: exp.Anonymous) -> str:
    pattern = _pattern(node, 2)[0]
    # DuckDB looks for each separator in what is left, as if the text began there.
    if pattern.has_anchors:
        raise refusal(f"{spelled(node)} with an anchor")
    separator = POSTGRES.text(pattern.for_locating(repeatedly=True))
    return f"regexp_split_to_array({_text(writer, node)}, {separator})"


REGEX: dict[type[exp.Expr] | str, Rule] = {
    **dict.fromkeys((exp.RegexpLike, exp.RegexpILike, "regexp_matches"), _matches("{}")),
    **dict.fromkeys((exp.RegexpFullMatch, "regexp_full_match"), _matches("^(?:{})$")),
    "regexp_extract": _extract,
    "regexp_replace": _replace,
    **dict.fromkeys(("regexp_split_to_array", "string_split_regex", "str_split_regex"), _split),
}
