"""Translates the regular expression functions for PostgreSQL."""

import re

from sqlglot import exp

from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.sql.postgres.patterns import Pattern
from tablewright.sql.postgres.rules import (
    Rule,
    Writer,
    arguments_of,
    display_name,
    form_refusal,
    literal_text,
    refusal,
)


def _text(writer: Writer, node: exp.Expr) -> str:
    # Under this collation \b counts only ASCII characters as word characters, as DuckDB does.
    return f'({writer.typed(arguments_of(node)[0], "text")} collate "C")'


def _pattern(node: exp.Expr, options_at: int) -> tuple[Pattern, str]:
    arguments = arguments_of(node)
    options = "".join(literal_text(node, given, "option") for given in arguments[options_at:])
    options += "i" if isinstance(node, exp.RegexpILike) else ""
    if unknown := set(options) - set("gics"):
        raise refusal(f"{display_name(node)} with the option {min(unknown)!r}")
    flags = "i" * (options.rfind("i") > options.rfind("c")) + "s" * ("s" in options)
    return Pattern(literal_text(node, arguments[1], "pattern"), flags), options


def _matches(form: str) -> Rule:
    def rule(writer: Writer, node: exp.Expr) -> str:
        pattern, _ = _pattern(node, 2)
        return f"({_text(writer, node)} ~ {POSTGRES.text(form.format(pattern.translated))})"

    return rule


def _extract(writer: Writer, node: exp.Anonymous) -> str:
    group = literal_text(node, node.expressions[2], "group") if len(node.expressions) > 2 else "0"
    if not group.isdecimal():
        raise form_refusal(node)
    text, (pattern, _) = _text(writer, node), _pattern(node, 3)
    found = f"regexp_match({text}, {POSTGRES.text(f'({pattern.for_locating()})')})"
    return f"coalesce(({found})[{int(group) + 1}], left({text}, 0))"


def _replace(writer: Writer, node: exp.Anonymous) -> str:
    pattern, options = _pattern(node, 3)
    everywhere = "g" in options

    def escape(found: re.Match[str]) -> str:
        if found[1] not in ("\\", *map(str, range(pattern.groups + 1))):
            raise refusal(f"{display_name(node)} with {found[0]} in its replacement")
        return r"\&" if found[1] == "0" else found[0]

    new = re.sub(r"\\(.?)", escape, literal_text(node, node.expressions[2], "replacement"))
    texts = (pattern.for_locating(repeatedly=everywhere), new, "g" * everywhere)
    return f"regexp_replace({_text(writer, node)}, {', '.join(map(POSTGRES.text, texts))})"


def _split(writer: Writer, node: exp.Anonymous) -> str:
    pattern = _pattern(node, 2)[0]
    # DuckDB looks for each separator in the remaining text, where an anchor matches again.
    if pattern.has_anchors:
        raise refusal(f"{display_name(node)} with an anchor")
    separator = POSTGRES.text(pattern.for_locating(repeatedly=True))
    return f"regexp_split_to_array({_text(writer, node)}, {separator})"


REGEX: dict[type[exp.Expr] | str, Rule] = {
    **dict.fromkeys((exp.RegexpLike, exp.RegexpILike, "regexp_matches"), _matches("{}")),
    **dict.fromkeys(
        (exp.RegexpFullMatch, exp.SimilarTo, "regexp_full_match"), _matches("^(?:{})$")
    ),
    "regexp_extract": _extract,
    "regexp_replace": _replace,
    **dict.fromkeys(("regexp_split_to_array", "string_split_regex", "str_split_regex"), _split),
}
