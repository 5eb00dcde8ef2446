"""DuckDB's casts and scalar functions, spelled for PostgreSQL."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from tablewright.declarations.types import FLOATS, INTEGER_DIGITS, decimal_digits
from tablewright.engines.dialect import POSTGRES
from tablewright.engines.translation_queries import refusal
from tablewright.engines.translation_types import NULL

if TYPE_CHECKING:
    from tablewright.engines.translation_postgres import PostgresWriter

Rule = Callable[["PostgresWriter", Any], str]
cast = POSTGRES.cast
_NAN, _INFINITY = "cast('NaN' as float8)", "cast('Infinity' as float8)"
_PARTS = {
    **{part: part for part in ("year", "quarter", "month", "week", "day", "hour", "minute")},
    **{part: part for part in ("second", "isoyear", "isodow", "dow", "doy", "epoch")},
} | {"dayofweek": "dow", "dayofyear": "doy", "dayofmonth": "day", "weekofyear": "week"}
_SECONDS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_FORMATS = {"Y": "YYYY", "m": "MM", "d": "DD", "H": "HH24", "M": "MI", "S": "SS"}
_FORMATS |= {"G": "IYYY", "V": "IW", "j": "DDD", "u": "ID", "y": "YY"}


def converted(sql: str, source: str, target: str) -> str:
    if target == NULL or (source == target and target != "text"):
        return sql
    digits = decimal_digits(target)
    if source in FLOATS and digits and target not in INTEGER_DIGITS:
        scaled = _half_away(f"({cast(sql, 'double')} * 1e{digits[1]}::float8)")
        return cast(f"{scaled}::text::numeric * 1e-{digits[1]}", target)
    if source in FLOATS and target == "hugeint":
        return cast(f"round({cast(sql, 'double')})::text", target)
    if target == "text" and (source in (*FLOATS, "interval", "blob") or source.endswith("]")):
        raise refusal(f"Turning {source} into text")
    if target == "boolean" and (decimal_digits(source) or source in FLOATS):
        return f"({sql} <> 0)"
    if source == "boolean" and (digits or target in FLOATS):
        sql = cast(sql, "integer")
    elif target == "text" and decimal_digits(source):
        sql = cast(sql, source)
    elif source == "text" and target in INTEGER_DIGITS:
        sql = f"cast({sql} as numeric)"
    return cast(sql, target)


def spelled(node: exp.Expr) -> str:
    """A function or operator as its author knows it."""
    name = re.match(r"\w+(?=\()", node.sql("duckdb"))
    return (
        f"{name[0].lower()}()" if name and isinstance(node, exp.Func) else node.sql("duckdb")[:60]
    )


def _half_away(x: str) -> str:
    # PostgreSQL rounds a double's halves to even.
    return (
        f"(case when abs({x} - trunc({x})) = 0.5 then trunc({x}) + sign({x}) else round({x}) end)"
    )


def _arguments(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.Anonymous):
        return list(node.expressions)
    values = [node.args.get(key) for key in node.arg_types]
    flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [value for value in flat if isinstance(value, exp.Expr)]


def _template(template: str, *kinds: str) -> Rule:
    """A rule that converts each argument to a type: `=` for the result's, `~` for its own."""

    def rule(writer: PostgresWriter, node: exp.Expr) -> str:
        arguments, result = _arguments(node), writer.types.of(node)
        wanted = [kinds[0]] * len(arguments) if "{all}" in template else kinds
        lists = any(writer.types.of(argument).endswith("]") for argument in arguments)
        if len(arguments) != len(wanted) or (lists and "text" in kinds):
            raise refusal(f"This form of {spelled(node)}")
        written = [
            writer.write(value) if kind == "~" else writer.typed(value, kind.replace("=", result))
            for value, kind in zip(arguments, wanted, strict=True)
        ]
        if result == NULL:
            return "null"
        collated = [f'({w} collate "C")' if result == "text" else w for w in written]
        return cast(template.format(*written, all=", ".join(collated)), result)

    return rule


def _divide(writer: PostgresWriter, node: exp.Expr) -> str:
    kind = writer.types.of(node)
    if kind == NULL:
        return "null"
    if kind not in FLOATS and kind not in INTEGER_DIGITS:
        raise refusal(f"Dividing {kind}")
    left, right = (cast(writer.write(side), kind) for side in (node.this, node.expression))
    if kind in INTEGER_DIGITS:
        return f"div({left}, {right})" if kind == "hugeint" else f"({left} / {right})"
    if isinstance(node, exp.IntDiv) or (node.expression.is_number and node.expression.to_py()):
        return f"({left} / {right})"
    return f"({left} {_by_zero(right, kind)})"


def _by_zero(divisor: str, kind: str) -> str:
    """Division that gives infinity or NaN for a zero divisor, where PostgreSQL would fail."""
    factor = cast(f"case when {divisor} = 0 then {_INFINITY} else 1 end", kind)
    return f"* {factor} / (case when {divisor} = 0 then 1 else {divisor} end)"


def _remainder(writer: PostgresWriter, node: exp.Expr) -> str:
    if writer.types.of(node) in FLOATS:
        raise refusal("The remainder (%) of floating-point numbers")
    return _template("{0} % {1}", "~", "~")(writer, node)


def _round(writer: PostgresWriter, node: exp.Round) -> str:
    kind, places = writer.types.of(node), node.args.get("decimals")
    if places is not None and not places.is_int:
        raise refusal("round() to a varying number of places")
    digits, value = int(places.to_py()) if places else 0, writer.write(node.this)
    if kind not in FLOATS:
        return cast(f"round(cast({value} as numeric), {digits})", kind)
    up, down = ("*", "/") if digits >= 0 else ("/", "*")
    scale = f"1e{abs(digits)}::float8"
    return cast(f"{_half_away(f'({value}::float8 {up} {scale})')} {down} {scale}", kind)


def _like(writer: PostgresWriter, node: exp.Expr) -> str:
    like = node.this if isinstance(node, exp.Escape) else node
    escape = writer.write(node.expression) if isinstance(node, exp.Escape) else "''"
    if not isinstance(like, exp.Like | exp.ILike) or isinstance(like.expression, exp.Any | exp.All):
        raise refusal(spelled(like))
    sides = [writer.typed(side, "text") for side in (like.this, like.expression)]
    if isinstance(like, exp.ILike):
        sides = [_LOWER.format(side) for side in sides]
    return (
        f"({sides[0]} {'not ' if like.args.get('negate') else ''}like {sides[1]} escape {escape})"
    )


def _substring(writer: PostgresWriter, node: exp.Substring) -> str:
    text = writer.typed(node.this, "text")
    start = writer.typed(node.args.get("start") or exp.Literal.number(1), "integer")
    start = f"(case when {start} < 0 then length({text}) + {start} + 1 else {start} end)"
    if node.args.get("length") is None:
        return f"substr({text}, {start})"
    length = writer.typed(node.args["length"], "integer")
    return f"substr({text}, {start} + least({length}, 0), abs({length}))"


def _trim(writer: PostgresWriter, node: exp.Trim) -> str:
    side = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "btrim")
    spaces = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
    what = writer.typed(node.expression, "text") if node.expression else POSTGRES.text(spaces)
    return f"{side}({writer.typed(node.this, 'text')}, {what})"


def _unit(node: exp.Expr, unit: exp.Expr | str, known: Any) -> str:
    name = (unit if isinstance(unit, str) else unit.name).lower().removesuffix("s")
    if isinstance(unit, exp.Column) or name not in known:
        raise refusal(f"{spelled(node)} with the unit {name!r}")
    return name


def _moment(writer: PostgresWriter, node: exp.Expr) -> str:
    kind = writer.types.of(node)
    if kind in ("interval", "time"):
        raise refusal(f"A date function of {kind}")
    return writer.typed(node, "timestamptz" if kind == "timestamptz" else "timestamp")


def _part(unit: str | None = None) -> Rule:
    def rule(writer: PostgresWriter, node: exp.Expr) -> str:
        arguments = _arguments(node)
        part = _PARTS[_unit(node, unit or arguments[0], _PARTS)]
        own = writer.types.of(arguments[-1]) in ("interval", "time") and part in _SECONDS
        moment = writer.write(arguments[-1]) if own else _moment(writer, arguments[-1])
        value = f"extract({part} from {moment})"
        return cast(value if part == "epoch" else f"trunc({value})", writer.types.of(node))

    return rule


def _truncate(writer: PostgresWriter, node: exp.Expr) -> str:
    unit = _unit(node, node.args["unit"], {*_SECONDS, *_MONTHS, "week"})
    return cast(f"date_trunc('{unit}', {_moment(writer, node.this)})", writer.types.of(node))


def _difference(writer: PostgresWriter, node: exp.DateDiff) -> str:
    unit = _unit(node, node.args["unit"], {*_SECONDS, *_MONTHS})

    def boundaries(side: exp.Expr) -> str:
        moment = _moment(writer, side)
        if unit in _SECONDS:
            return f"floor(extract(epoch from {moment}) / {_SECONDS[unit]})"
        months = f"extract(year from {moment}) * 12 + extract(month from {moment}) - 1"
        return f"floor(({months}) / {_MONTHS[unit]})"

    return cast(f"{boundaries(node.this)} - {boundaries(node.expression)}", "bigint")


def _interval(writer: PostgresWriter, node: exp.Interval) -> str:
    if not node.unit:
        return writer.typed(node.this, "interval")
    unit = _unit(node, node.unit, {*_SECONDS, *_MONTHS, "week", "millisecond"})
    one = "3 months" if unit == "quarter" else f"1 {unit}"
    amount = writer.typed(node.this, "double")
    whole = amount if unit in ("second", "millisecond") else f"trunc({amount})"
    return f"({whole} * interval '{one}')"


def _bucket(writer: PostgresWriter, node: exp.DateBin) -> str:
    width = node.this
    if not isinstance(width, exp.Interval) or not width.unit or len(_arguments(node)) != 2:
        raise refusal("This form of time_bucket()")
    _unit(node, width.unit, {*_SECONDS, "week"})
    bucket = f"date_bin({writer.write(width)}, {_moment(writer, node.expression)}, '2000-01-03')"
    return cast(bucket, writer.types.of(node))


def _format_time(writer: PostgresWriter, node: exp.TimeToStr) -> str:
    pattern = node.args["format"]
    if not pattern.is_string:
        raise refusal("strftime() with a varying format")
    pieces = []
    for code, text in re.findall(r"%(.?)|([^%]+)", pattern.name):
        if not text and code not in _FORMATS:
            raise refusal(f"strftime() with %{code}")
        pieces.append('"' + re.sub(r'(["\\])', r"\\\1", text) + '"' if text else _FORMATS[code])
    template = POSTGRES.text('""'.join(pieces))
    return f"to_char({_moment(writer, node.this)}, {template})"


def _series(writer: PostgresWriter, node: exp.GenerateSeries) -> str:
    kind = writer.types.of(node).removesuffix("[]")
    if not isinstance(node.parent, exp.Table) or node.args.get("is_end_exclusive"):
        raise refusal(spelled(node))
    start, end, *step = _arguments(node)
    arguments = [writer.typed(start, kind), writer.typed(end, kind), *map(writer.write, step)]
    return f"generate_series({', '.join(arguments)})"


def _if(writer: PostgresWriter, node: exp.If) -> str:
    test, kind = writer.typed(node.this, "boolean"), writer.types.of(node)
    yes, no = (writer.typed(node.args.get(arm) or exp.Null(), kind) for arm in ("true", "false"))
    return f"(case when {test} then {yes} else {no} end)"


# DuckDB maps case one character at a time; ICU would expand some and look at their neighbours.
_LOWER = """(lower(translate({0}, 'Σİ', 'σi') collate "und-x-icu") collate "C")"""
_UPPER = """(upper(translate({0}, 'ß', 'ẞ') collate "und-x-icu") collate "C")"""
_LOGARITHM = f"case when {{0}} < 0 then {_NAN} when {{0}} = 0 then -{_INFINITY} else ln({{0}}) end"

FUNCTIONS: dict[type[exp.Expr] | str, Rule] = {
    exp.Neg: _template("- {0}", "="),
    exp.Div: _divide,
    exp.IntDiv: _divide,
    exp.Mod: _remainder,
    "mod": _remainder,
    exp.Abs: _template("abs({0})", "="),
    exp.Sign: _template("case when {0} = 'NaN' then 0 else sign({0}) end", "double"),
    exp.Round: _round,
    exp.Floor: _template("floor({0})", "~"),
    exp.Ceil: _template("ceil({0})", "~"),
    exp.Trunc: _template("trunc({0} + 0.0)", "~"),
    exp.Sqrt: _template(f"case when {{0}} < 0 then {_NAN} else sqrt({{0}}) end", "double"),
    exp.Ln: _template(_LOGARITHM, "double"),
    exp.Log: _template(_LOGARITHM.replace("ln(", "log("), "double"),
    "log10": _template(_LOGARITHM.replace("ln(", "log("), "double"),
    exp.Exp: _template("exp({0})", "double"),
    exp.Pow: _template("power({0}, {1})", "double", "double"),
    exp.IsNan: _template("{0} = 'NaN'", "double"),
    exp.IsInf: _template("abs({0}) = 'Infinity'", "double"),
    "isfinite": _template("abs({0}) < 'Infinity'", "double"),
    exp.If: _if,
    exp.Coalesce: _template("coalesce({all})", "="),
    exp.Greatest: _template("greatest({all})", "="),
    exp.Least: _template("least({all})", "="),
    exp.Nullif: _template("nullif({0}, {1})", "~", "~"),
    exp.Like: _like,
    exp.ILike: _like,
    exp.Escape: _like,
    exp.DPipe: _template("{0} || {1}", "text", "text"),
    exp.Concat: _template("concat({all})", "text"),
    exp.ConcatWs: _template("concat_ws({all})", "text"),
    exp.Lower: _template(_LOWER, "text"),
    exp.Upper: _template(_UPPER, "text"),
    exp.Length: _template("length({0})", "text"),
    exp.Substring: _substring,
    exp.Trim: _trim,
    exp.Left: _template("left({0}, {1})", "text", "integer"),
    exp.Right: _template("right({0}, {1})", "text", "integer"),
    exp.Replace: _template("replace({0}, {1}, {2})", "text", "text", "text"),
    exp.StrPosition: _template("strpos({0}, {1})", "text", "text"),
    exp.Contains: _template("strpos({0}, {1}) > 0", "text", "text"),
    exp.StartsWith: _template("starts_with({0}, {1})", "text", "text"),
    exp.EndsWith: _template("right({0}, length({1})) = {1}", "text", "text"),
    exp.SplitPart: _template("split_part({0}, {1}, {2})", "text", "text", "integer"),
    exp.MD5: _template("md5({0})", "text"),
    exp.Extract: _part(),
    "date_part": _part(),
    "datepart": _part(),
    "isoyear": _part("isoyear"),
    exp.Year: _part("year"),
    exp.Quarter: _part("quarter"),
    exp.Month: _part("month"),
    exp.Week: _part("week"),
    exp.WeekOfYear: _part("week"),
    exp.Day: _part("day"),
    exp.DayOfMonth: _part("day"),
    exp.DayOfWeek: _part("dow"),
    exp.DayOfWeekIso: _part("isodow"),
    exp.DayOfYear: _part("doy"),
    exp.Hour: _part("hour"),
    exp.Minute: _part("minute"),
    exp.Second: _part("second"),
    exp.TimeToUnix: _part("epoch"),
    exp.TimestampTrunc: _truncate,
    exp.DateTrunc: _truncate,
    exp.DateDiff: _difference,
    exp.DateBin: _bucket,
    exp.DateFromParts: _template("make_date({0}, {1}, {2})", "integer", "integer", "integer"),
    exp.Interval: _interval,
    exp.TimeToStr: _format_time,
    exp.GenerateSeries: _series,
    exp.CurrentDate: _template("current_date"),
    exp.CurrentTimestamp: _template("current_timestamp"),
    "now": _template("current_timestamp"),
    exp.Rand: _template("random()"),
    exp.Uuid: _template("gen_random_uuid()"),
}
