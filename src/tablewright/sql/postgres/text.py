"""Translates text and list functions for PostgreSQL."""

from sqlglot import exp

from tablewright.declarations.types import INTEGER_DIGITS
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.sql.postgres.rules import (
    Rule,
    Writer,
    arguments_of,
    cast,
    display_name,
    form_refusal,
    refusal,
    template,
)

# DuckDB maps case one character at a time; ICU would expand some and look at their neighbours.
_LOWER = """(lower(translate({0}, 'Σİ', 'σi') collate "und-x-icu") collate "C")"""
_UPPER = """(upper(translate({0}, 'ß', 'ẞ') collate "und-x-icu") collate "C")"""


def _like(writer: Writer, node: exp.Expr) -> str:
    like = node.this if isinstance(node, exp.Escape) else node
    escape = writer.write(node.expression) if isinstance(node, exp.Escape) else "''"
    if not isinstance(like, exp.Like | exp.ILike) or isinstance(like.expression, exp.Any | exp.All):
        raise refusal(display_name(like))
    sides = [writer.typed(side, "text") for side in (like.this, like.expression)]
    if isinstance(like, exp.ILike):
        sides = [_LOWER.format(side) for side in sides]
    operator = "not like" if like.args.get("negate") else "like"
    return f"({sides[0]} {operator} {sides[1]} escape {escape})"


def _substring(writer: Writer, node: exp.Substring) -> str:
    text = writer.typed(node.this, "text")
    start = writer.typed(node.args.get("start") or exp.Literal.number(1), "integer")
    start = f"(case when {start} < 0 then length({text}) + {start} + 1 else {start} end)"
    if node.args.get("length") is None:
        return f"substr({text}, {start})"
    length = writer.typed(node.args["length"], "integer")
    return f"substr({text}, {start} + least({length}, 0), abs({length}))"


def _trim(writer: Writer, node: exp.Trim) -> str:
    side = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "btrim")
    spaces = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
    what = writer.typed(node.expression, "text") if node.expression else POSTGRES.text(spaces)
    return f"{side}({writer.typed(node.this, 'text')}, {what})"


def _length(writer: Writer, node: exp.Expr) -> str:
    is_list = writer.types.of(arguments_of(node)[0]).endswith("]")
    rule = template("cardinality({0})", "~") if is_list else template("length({0})", "text")
    return rule(writer, node)


def _subscript(writer: Writer, node: exp.Bracket) -> str:
    """Translate an index or a slice of text or a list. Negative positions count from the end."""
    kind, value, index = writer.types.of(node.this), writer.write(node.this), node.expressions[0]
    if len(node.expressions) > 1 or index.args.get("step") or not kind.endswith(("]", "text")):
        raise refusal(display_name(node))
    size = f"{'length' if kind == 'text' else 'cardinality'}({value})"

    def position(bound: exp.Expr) -> str:
        at = writer.typed(bound, "integer")
        return f"(case when {at} < 0 then {size} + {at} + 1 else {at} end)"

    if not isinstance(index, exp.Slice):
        at = position(index)
        return f"substr({value}, {at}, 1)" if kind == "text" else f"({value})[{at}]"
    first = position(index.this) if index.this else "1"
    last = position(index.expression) if index.expression else size
    if kind != "text":
        return f"({value})[{first}:{last}]"
    count = f"{last} - {first} + 1"
    return f"substr({value}, {first}, case when {count} < 0 then 0 else {count} end)"


def _list_contains(writer: Writer, node: exp.Expr) -> str:
    items, item = arguments_of(node)
    kind = writer.types.common(writer.types.of(items).removesuffix("[]"), writer.types.of(item))
    values, value = writer.typed(items, f"{kind}[]"), writer.typed(item, kind)
    return f"(case when {value} is not null then {values} @> array[{value}] end)"


def _list(writer: Writer, node: exp.Array) -> str:
    kind = writer.types.of(node)
    item = kind.removesuffix("[]")
    if item.endswith("]") or not node.expressions or node.find(exp.Query):
        raise refusal(display_name(node))
    return cast(f"array[{', '.join(writer.typed(e, item) for e in node.expressions)}]", kind)


def _array_to_string(writer: Writer, node: exp.Expr) -> str:
    if writer.types.of(node.expressions[0]).removesuffix("[]") not in ("text", *INTEGER_DIGITS):
        raise form_refusal(node)
    # A list of only NULLs gives NULL, but an empty list gives an empty text.
    some = "cardinality({0}) = 0 or cardinality(array_remove({0}, null)) > 0"
    rule = template(f"case when {some} then array_to_string({{0}}, {{1}}) end", "~", "~")
    return rule(writer, node)


_SPLIT = template(
    "case when {0} = '' then array[''] when {1} = '' then string_to_array({0}, null) "
    "else string_to_array({0}, coalesce({1}, {0} || '.')) end",
    "text",
    "text",
)

TEXT: dict[type[exp.Expr] | str, Rule] = {
    exp.Like: _like,
    exp.ILike: _like,
    exp.Escape: _like,
    exp.DPipe: template("{0} || {1}", "text", "text"),
    exp.Concat: template("concat({all})", "text"),
    exp.ConcatWs: template("concat_ws({all})", "text"),
    exp.Lower: template(_LOWER, "text"),
    exp.Upper: template(_UPPER, "text"),
    exp.Length: _length,
    exp.Substring: _substring,
    exp.Trim: _trim,
    exp.Left: template("left({0}, {1})", "text", "integer"),
    exp.Right: template("right({0}, {1})", "text", "integer"),
    exp.Replace: template("replace({0}, {1}, {2})", "text", "text", "text"),
    exp.StrPosition: template("strpos({0}, {1})", "text", "text"),
    exp.Contains: template("strpos({0}, {1}) > 0", "text", "text"),
    exp.StartsWith: template("starts_with({0}, {1})", "text", "text"),
    exp.EndsWith: template("right({0}, length({1})) = {1}", "text", "text"),
    exp.SplitPart: template("split_part({0}, {1}, {2})", "text", "text", "integer"),
    exp.MD5: template("md5({0})", "text"),
    "sha256": template("encode(sha256(convert_to({0}, 'UTF8')), 'hex')", "text"),
    "lpad": template("lpad({0}, {1}, {2})", "text", "integer", "text"),
    "rpad": template("rpad({0}, {1}, {2})", "text", "integer", "text"),
    "repeat": template("repeat({0}, {1})", "text", "integer"),
    "translate": template("translate({0}, {1}, {2})", "text", "text", "text"),
    "ascii": template("ascii({0})", "text"),
    "chr": template("chr({0})", "integer"),
    exp.Array: _list,
    exp.Bracket: _subscript,
    "array_length": _length,
    "array_to_string": _array_to_string,
    **dict.fromkeys(("list_contains", "list_has", "array_contains", "array_has"), _list_contains),
    **dict.fromkeys(("string_split", "str_split", "string_to_array", "split"), _SPLIT),
}
