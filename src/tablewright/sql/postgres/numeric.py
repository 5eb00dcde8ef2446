"""Translates numeric functions, and conditionals such as `coalesce`, for PostgreSQL."""

from sqlglot import exp

from tablewright.declarations.types import FLOATS, INTEGER_DIGITS
from tablewright.sql.postgres.casts import round_half_away
from tablewright.sql.postgres.rules import Rule, Writer, cast, refusal, template
from tablewright.sql.types import NULL

_NAN, _INFINITY = "cast('NaN' as float8)", "cast('Infinity' as float8)"


def _divide(writer: Writer, node: exp.Expr) -> str:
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
    """Return a division that gives infinity or NaN for a zero divisor, where PostgreSQL fails."""
    factor = cast(f"case when {divisor} = 0 then {_INFINITY} else 1 end", kind)
    return f"* {factor} / (case when {divisor} = 0 then 1 else {divisor} end)"


def _remainder(writer: Writer, node: exp.Expr) -> str:
    if writer.types.of(node) in FLOATS:
        raise refusal("The remainder (%) of floating-point numbers")
    return template("{0} % {1}", "~", "~")(writer, node)


def _round(writer: Writer, node: exp.Round) -> str:
    kind, places = writer.types.of(node), node.args.get("decimals")
    if places is not None and not places.is_int:
        raise refusal("round() to a varying number of places")
    digits, value = int(places.to_py()) if places else 0, writer.write(node.this)
    if kind not in FLOATS:
        return cast(f"round(cast({value} as numeric), {digits})", kind)
    x, scale = cast(value, "double"), f"1e{abs(digits)}::float8"
    if digits <= 0:
        return cast(f"{round_half_away(f'({x} / {scale})')} * {scale}", kind)
    # The double 2.675 is a little less than that, though scaling makes it exactly 267.5.
    scaled, exact = f"({x} * {scale})", f"to_char({x}, '9.{'9' * 40}EEEE')::numeric"
    half = f"when abs({scaled} - trunc({scaled})) = 0.5 then round({exact}, {digits})::float8"
    return cast(f"case {half} else round({scaled}) / {scale} end", kind)


def _if(writer: Writer, node: exp.If) -> str:
    test, kind = writer.typed(node.this, "boolean"), writer.types.of(node)
    yes, no = (writer.typed(node.args.get(arm) or exp.Null(), kind) for arm in ("true", "false"))
    return f"(case when {test} then {yes} else {no} end)"


_TRIGONOMETRY = ("sin", "cos", "tan", "asin", "acos", "atan")
_LOGARITHM = f"case when {{0}} < 0 then {_NAN} when {{0}} = 0 then -{_INFINITY} else ln({{0}}) end"

NUMERIC: dict[type[exp.Expr] | str, Rule] = {
    exp.Neg: template("- {0}", "="),
    exp.Div: _divide,
    exp.IntDiv: _divide,
    exp.Mod: _remainder,
    "mod": _remainder,
    exp.Abs: template("abs({0})", "="),
    exp.Sign: template("case when {0} = 'NaN' then 0 else sign({0}) end", "double"),
    exp.Round: _round,
    exp.Floor: template("floor({0})", "~"),
    exp.Ceil: template("ceil({0})", "~"),
    exp.Trunc: template("trunc({0} + 0.0)", "~"),
    exp.Sqrt: template(f"case when {{0}} < 0 then {_NAN} else sqrt({{0}}) end", "double"),
    exp.Ln: template(_LOGARITHM, "double"),
    exp.Log: template(_LOGARITHM.replace("ln(", "log("), "double"),
    "log10": template(_LOGARITHM.replace("ln(", "log("), "double"),
    "pi": template("pi()"),
    "radians": template("radians({0})", "double"),
    **{name: template(name + "({0})", "double") for name in _TRIGONOMETRY},
    "atan2": template("atan2({0}, {1})", "double", "double"),
    exp.Exp: template("exp({0})", "double"),
    exp.Pow: template("power({0}, {1})", "double", "double"),
    exp.IsNan: template("{0} = 'NaN'", "double"),
    exp.IsInf: template("abs({0}) = 'Infinity'", "double"),
    "isfinite": template("abs({0}) < 'Infinity'", "double"),
    exp.If: _if,
    exp.Coalesce: template("coalesce({all})", "="),
    exp.Greatest: template("greatest({all})", "="),
    exp.Least: template("least({all})", "="),
    exp.Nullif: template("nullif({0}, {1})", "~", "~"),
    exp.Rand: template("random()"),
    exp.Uuid: template("gen_random_uuid()"),
}
