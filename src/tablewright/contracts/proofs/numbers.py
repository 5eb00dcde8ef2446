"""Models arithmetic and conversions for the prover, with rounding, infinities and NaN.

The axioms stay linear, which keeps the solver fast and decisive: a product or quotient of two
unknowns is not computed, but bounded against each of the model's thresholds.
"""

from fractions import Fraction

import z3

from tablewright.contracts.proofs.terms import (
    INFINITY,
    NAN,
    TRUE,
    ZERO,
    Model,
    Term,
    Value,
    either,
    finite,
    null_of,
    real,
)
from tablewright.declarations.types import INTEGER_DIGITS, decimal_digits, is_number
from tablewright.sql.types import NULL, is_exact, scale_of

# Whole numbers up to here stay exact in a float of either width, also when scaled for rounding.
SMALL = 2**20
_WHOLE_DOUBLES = 2**53


def is_double(number: Fraction) -> bool:
    return abs(number) < 2**1000 and Fraction(float(number)) == number


def assume_bounds(
    model: Model, low: Term, high: Term, result: Term, *, up_to: float = SMALL, when: Term = TRUE
) -> None:
    """Assume that rounding moves `result` past no whole number outside low..high."""

    def rule(threshold: Fraction, mark: Term) -> Term | None:
        if threshold.denominator != 1 or abs(threshold) > up_to:
            return None
        above = z3.Implies(low >= mark, result >= mark)
        below = z3.Implies(high <= mark, result <= mark)
        return z3.Implies(when, z3.And(above, below))

    model.for_each_threshold(rule)


def convert(model: Model, value: Value, target: str, purpose: str = "implicit") -> Value:
    """Convert a value. `purpose` separates conversions that an engine may do differently."""
    source = value.type
    if source == target:
        return value
    if source == NULL:
        return null_of(target)
    if (
        (source, target) in (("real", "double"), ("date", "timestamp"))
        or (source == "boolean" and is_exact(target))
        or (is_exact(source) and is_exact(target) and scale_of(target) >= scale_of(source))
    ):
        return Value(target, value.null, value.number)
    if is_exact(source) and target == "double":
        return _to_double(model, value)
    if is_exact(source) and is_exact(target) and purpose != "cast":
        # Without a cast, each engine may round to the narrower scale in its own way.
        return model.function("narrow", target, [value], value.null)
    result = model.function(f"convert {purpose}", target, [value], value.null)
    if is_exact(source) and is_exact(target):
        assume_near(model, value.term, result.term, scale_of(target))
    elif is_number(source) and is_number(target):
        if max(scale_of(source), scale_of(target)) <= 6:
            assume_bounds(model, value.term, value.term, result.term)
    elif (source, target) == ("timestamp", "date"):
        model.assume(result.term <= value.term)
        model.monotone("date", value.term, result.term)
    return result


def assume_near(model: Model, exact: Term, rounded: Term, scale: int) -> None:
    unit = real(Fraction(10) ** -scale)
    model.assume(rounded < exact + unit, rounded > exact - unit)


def arithmetic(model: Model, operator: str, left: Value, right: Value, result_type: str) -> Value:
    """Model one of + - * / // % on numbers, given the type that DuckDB gives its result."""
    null = either(left.null, right.null)
    if result_type == "double" and operator in ("+", "-", "*", "/"):
        left, right = convert(model, left, "double"), convert(model, right, "double")
        return _float_arithmetic(model, operator, left, right)
    if not (is_exact(result_type) and is_exact(left.type) and is_exact(right.type)):
        strict = operator in "+-*"
        return model.function(operator, result_type, [left, right], null if strict else None)
    if operator in "+-*":
        scales = scale_of(left.type), scale_of(right.type)
        if scale_of(result_type) < (sum(scales) if operator == "*" else max(scales)):
            return model.function(operator, result_type, [left, right], null)
        return Value(result_type, null, _exact(model, operator, left, right))
    result = model.function(operator, result_type, [left, right])
    if left.type in INTEGER_DIGITS and right.type in INTEGER_DIGITS:
        _integer_division(model, operator, left.term, right.term, result.term)
        model.assume(z3.Implies(z3.Or(null, right.term != 0), result.null == null))
    return result


def _to_double(model: Model, value: Value) -> Value:
    constant = _constant(value.term)
    scale = scale_of(value.type)
    if constant is not None and abs(constant) * 10**scale <= _WHOLE_DOUBLES and scale <= 22:
        nearest = Fraction(float(constant))
        model.add_threshold(nearest)
        return Value("double", value.null, real(nearest))
    precision = (decimal_digits(value.type) or (38, 0))[0]
    if scale == 0 and precision <= 15:
        model.monotone(("to double", 0), value.term, value.term, value.present)
        return Value("double", value.null, value.term)
    x, result = value.term, model.function("to double", "double", [value], value.null)
    y, present = result.term, value.present
    whole = z3.And(z3.IsInt(x), x <= _WHOLE_DOUBLES, x >= -_WHOLE_DOUBLES)
    facts = [y <= real(2**128), y >= real(-(2**128)), (x > 0) == (y > 0), (x < 0) == (y < 0)]
    if scale <= 4:
        facts.append(z3.Implies(whole, y == x))
        assume_bounds(model, x, x, y, when=present)
    model.assume(z3.Implies(present, z3.And(facts)))
    if scale == 0 or precision <= 15:
        model.monotone(("to double", scale), x, y, present)
    return result


def _float_arithmetic(model: Model, operator: str, left: Value, right: Value) -> Value:
    a, b = left.term, right.term
    null = either(left.null, right.null)
    result = model.function(operator, "double", [left, right], null)
    y = result.term
    ordinary = z3.And(z3.Not(null), finite(a), finite(b), b != 0 if operator == "/" else TRUE)
    exact = _exact(model, operator, left, right)

    def rounds(mark: Term) -> Term:
        """Rounding to the nearest double never passes another double."""
        above, below = z3.Implies(exact >= mark, y >= mark), z3.Implies(exact <= mark, y <= mark)
        return z3.Implies(ordinary, z3.And(above, below))

    model.assume(z3.Implies(ordinary, y != NAN), rounds(a), rounds(b))
    model.for_each_threshold(lambda threshold, mark: rounds(mark) if is_double(threshold) else None)
    model.assume(z3.Implies(z3.Not(null), _non_finite_rules(operator, a, b, y)))
    return result


def _non_finite_rules(operator: str, a: Term, b: Term, y: Term) -> Term:
    """Return IEEE 754's rules for an infinite or NaN operand, or a zero divisor."""
    nan = z3.Or(a == NAN, b == NAN)
    infinite = z3.Or(z3.Not(finite(a)), z3.Not(finite(b)))
    signed = z3.If((a > 0) == (b > 0), INFINITY, -INFINITY)
    if operator in "+-":
        b = b if operator == "+" else -b
        special = z3.If(finite(a), b, z3.If(z3.Or(finite(b), a == b), a, NAN))
    elif operator == "*":
        special = z3.If(z3.Or(a == 0, b == 0), NAN, signed)
    else:
        special = z3.If(finite(a), ZERO, z3.If(finite(b), signed, NAN))
        # Zero has a sign that comparisons do not show, so x / 0 may be either infinity.
        by_zero = z3.If(z3.Or(nan, a == 0), y == NAN, z3.Or(y == INFINITY, y == -INFINITY))
        return z3.If(b == 0, by_zero, z3.Implies(infinite, y == z3.If(nan, NAN, special)))
    return z3.Implies(infinite, y == z3.If(nan, NAN, special))


def _exact(model: Model, operator: str, left: Value, right: Value) -> Term:
    """Return the mathematical result of + - * or /."""
    a, b = left.term, right.term
    if operator in "+-":
        return a + b if operator == "+" else a - b
    if operator == "*" and (_constant(a) is not None or _constant(b) is not None):
        return a * b
    if operator == "/" and _constant(b):
        return a / b
    y = z3.Function(f"exact {operator}", *[z3.RealSort()] * 3)(a, b)
    if operator == "*":
        model.assume(z3.Implies(a == b, y >= 0), z3.Or(a == 0, b == 0) == (y == 0))
        model.for_each_threshold(
            lambda _, c: z3.And(_scaled(a, c, b, y, c * b), _scaled(b, c, a, y, c * a))
        )
    else:
        model.for_each_threshold(lambda _, c: z3.Implies(b != 0, _scaled(a, c * b, b, y, c)))
        model.assume(z3.Implies(z3.And(a >= 0, b >= 1), y <= a))
    return y


def _scaled(a: Term, b: Term, factor: Term, scaled_a: Term, scaled_b: Term) -> Term:
    """Return the axiom that scaling two numbers by one factor keeps or reverses their order."""
    kept = z3.And((a < b) == (scaled_a < scaled_b), (a > b) == (scaled_a > scaled_b))
    reversed_ = z3.And((a < b) == (scaled_a > scaled_b), (a > b) == (scaled_a < scaled_b))
    return z3.And(z3.Implies(factor > 0, kept), z3.Implies(factor < 0, reversed_))


def _integer_division(model: Model, operator: str, a: Term, b: Term, y: Term) -> None:
    """Assume division towards zero, so that a remainder has the sign of the dividend."""
    if operator == "%":
        remainder = y
        if _constant(b):
            model.assume(a == b * model.unknown("hugeint").term + y)
    elif _constant(b):
        remainder = a - y * b
    else:
        model.assume(z3.Implies(z3.And(a >= 0, b > 0), z3.And(y >= 0, y <= a)))
        return
    size = z3.If(b < 0, -b, b)
    bounded = z3.If(
        a >= 0,
        z3.And(remainder >= 0, remainder < size, remainder <= a),
        z3.And(remainder <= 0, remainder > -size, remainder >= a),
    )
    model.assume(z3.Implies(b != 0, bounded))


def _constant(term: Term) -> Fraction | None:
    return term.as_fraction() if z3.is_rational_value(term) else None
