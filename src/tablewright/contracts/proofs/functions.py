"""Axioms about scalar functions. Of one that is not named here, little or nothing is assumed.

Operators, casts and conditionals, whose exact meaning is modelled, are in `scalars.py`.
"""

from collections.abc import Callable, Sequence

import z3
from sqlglot import exp

from tablewright.contracts.proofs.numbers import assume_bounds, assume_near
from tablewright.contracts.proofs.terms import (
    DAY,
    FALSE,
    NAN,
    Model,
    Term,
    Value,
    either,
    finite,
    real,
)
from tablewright.declarations.types import DATES, FLOATS, INTEGER_DIGITS, is_number
from tablewright.sql.types import is_exact

# Functions that give NULL if and only if an operand is NULL.
_STRICT = (
    *(exp.Upper, exp.Lower, exp.Trim, exp.Length, exp.Substring, exp.Replace, exp.Left, exp.Right),
    *(exp.MD5, exp.Like, exp.ILike, exp.RegexpLike, exp.StartsWith, exp.SplitPart),
    *(exp.Abs, exp.Round, exp.Floor, exp.Ceil, exp.Sqrt, exp.Exp, exp.Ln, exp.Pow, exp.Sign),
    *(exp.IsNan, exp.IsInf, exp.Add, exp.Sub, exp.DateTrunc, exp.TimestampTrunc, exp.DPipe),
)
_STRICT_NAMES = (
    *("lpad", "rpad", "repeat", "reverse", "translate", "sha256", "strip_accents"),
    *("regexp_matches", "regexp_full_match", "regexp_replace"),
)
# Other functions of the catalog that are known to give equal results for equal arguments.
_REPEATABLE_NAMES = (
    *("isfinite", "log2", "log10", "ascii", "levenshtein", "regexp_extract", "list_contains"),
    *("date_part", "strptime", "try_strptime", "last_day", "isoyear", "yearweek"),
)
_NUMERIC = (exp.IsNan, exp.Abs, exp.Sqrt, exp.Exp, exp.Sign, exp.Round, exp.Floor, exp.Ceil)
_PARTS = (exp.Year, exp.Quarter, exp.Month, exp.Day, exp.Extract)
_TEMPORAL = (*_PARTS, exp.DateTrunc, exp.TimestampTrunc)
_PART_RANGES = {
    "year": (-6_000_000, 6_000_000),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "dow": (0, 6),
    "isodow": (1, 7),
    "hour": (0, 23),
    "minute": (0, 59),
}
# Units that are cut off towards the past. Before year 1, a decade or century is cut towards it.
_PLAIN_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
# Seconds from 1970 within which a date or timestamp is certainly not 'infinity'.
_FINITE_TIME = 10**12


def goes_by_values(node: exp.Expr) -> bool:
    """Whether only the values of a call's arguments count. `alias(x)`, for one, reads the name."""
    known = _STRICT_NAMES + _REPEATABLE_NAMES
    return not isinstance(node, exp.Anonymous) or node.name.lower() in known


def null_of_call(node: exp.Expr, operands: Sequence[Value]) -> Term | None:
    """Return when a call is NULL, given its non-literal arguments, or None if that is unknown."""
    if any(operand.type.endswith("[]") for operand in operands):
        return None
    if isinstance(node, exp.Concat) and node.args.get("coalesce"):
        return FALSE
    by_name = isinstance(node, exp.Anonymous) and node.name.lower() in _STRICT_NAMES
    # With an infinite origin, which sqlglot calls the unit, `time_bucket` is NULL.
    plain_bucket = isinstance(node, exp.DateBin) and not node.args.get("unit")
    strict = by_name or plain_bucket or isinstance(node, _STRICT)
    return either(*(operand.null for operand in operands)) if strict else None


def with_known_range(
    model: Model, node: exp.Expr, result: Value, value: Callable[[exp.Expr], Value]
) -> Value:
    """Return a call's result, after assuming what is known of its range."""
    if isinstance(node, exp.Length):
        model.assume(result.term >= 0)
    elif isinstance(node, exp.Lower | exp.Upper):
        mapping = str.lower if isinstance(node, exp.Lower) else str.upper
        model.maps_ascii(value(node.this).number, result.term, mapping)
    elif isinstance(node, exp.Sub | exp.DateDiff):
        return _difference(model, node, value(node.this), value(node.expression), result)
    elif isinstance(node, exp.Anonymous) and node.name.lower() == "isfinite":
        x = value(node.expressions[0])
        return Value("boolean", x.null, finite(x.term)) if x.type in FLOATS else result
    elif isinstance(node, _NUMERIC) and is_number(value(node.this).type):
        return _numeric(model, node, value(node.this), result)
    elif isinstance(node, _TEMPORAL):
        x = value(node.expression if isinstance(node, exp.Extract) else node.this)
        if x.type in DATES:
            _temporal(model, node, x, result)
    return result


def _numeric(model: Model, node: exp.Expr, x: Value, result: Value) -> Value:
    y = result.term
    if x.type in FLOATS and isinstance(node, exp.IsNan):
        return Value("boolean", x.null, x.term == NAN)
    if isinstance(node, exp.Abs):
        return Value(result.type, x.null, z3.If(x.term < 0, -x.term, x.term))
    if isinstance(node, exp.Sqrt | exp.Exp):
        model.assume(y >= 0)  # Also true of NaN, the root of a negative number.
    elif isinstance(node, exp.Sign):
        model.assume(y >= -1, z3.Or(y <= 1, x.term == NAN))
    elif isinstance(node, exp.Round | exp.Floor | exp.Ceil):
        digits = node.args.get("decimals") or exp.Literal.number(0)
        if not (isinstance(digits, exp.Literal) and digits.is_int and int(digits.name) <= 6):
            return result
        if is_exact(x.type) and is_exact(result.type):
            assume_near(model, x.term, y, int(digits.name))
            model.monotone((node.key, digits.name), x.term, y, x.present)
        assume_bounds(model, x.term, x.term, y, when=x.present)
    return result


def _temporal(model: Model, node: exp.Expr, x: Value, result: Value) -> None:
    y = result.term
    part = node.name.lower() if isinstance(node, exp.Extract) else node.key
    if part in _PART_RANGES and result.type in INTEGER_DIGITS:
        low, high = _PART_RANGES[part]
        model.assume(y >= low, y <= high, z3.Implies(_is_finite_time(x), result.present))
        model.assume(z3.Implies(x.null, result.null))
    elif _has_plain_unit(node) and x.type != "timestamptz":
        model.assume(z3.Implies(_is_finite_time(x), y <= x.term))


def _difference(model: Model, node: exp.Expr, end: Value, start: Value, result: Value) -> Value:
    if isinstance(node, exp.Sub):
        if start.type == end.type == "date":
            return Value(result.type, result.null, (end.term - start.term) / DAY)
    elif start.type == end.type and start.type in ("date", "timestamp") and _has_plain_unit(node):
        known = z3.And(_is_finite_time(start), _is_finite_time(end))
        model.assume(z3.Implies(known, result.present))
        model.assume(z3.Implies(z3.And(result.present, end.term >= start.term), result.term >= 0))
    return result


def _has_plain_unit(node: exp.Expr) -> bool:
    return node.text("unit").lower() in _PLAIN_UNITS


def _is_finite_time(time: Value) -> Term:
    return z3.And(time.present, time.term < real(_FINITE_TIME), time.term > real(-_FINITE_TIME))
