"""Models scalar expressions for the prover, under SQL's three-valued logic."""

import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from typing import Any

import z3
from sqlglot import exp

from tablewright.contracts.proofs import functions, probes
from tablewright.contracts.proofs.numbers import arithmetic, convert
from tablewright.contracts.proofs.terms import (
    FALSE,
    INFINITY,
    NAN,
    TRUE,
    Model,
    Term,
    Unmodelled,
    Value,
    choose,
    either,
    null_of,
    real,
    same,
)
from tablewright.declarations.types import DATES, FLOATS, is_number
from tablewright.sql.analysis import conjuncts
from tablewright.sql.functions import CALL_WRAPPERS, is_repeatable
from tablewright.sql.parse import duckdb_sql
from tablewright.sql.types import NULL, is_exact

_COMPARISONS: dict[type[exp.Expr], Callable[[Term, Term], Term]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
}
_OFFSET = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)'$")
# Nodes whose value depends on the current row, and not only on their operands.
_ROW_NODES = (exp.Column, exp.AggFunc, exp.Window, exp.Subquery, exp.Exists, *CALL_WRAPPERS)


class Scalars:
    """Evaluates expressions on one symbolic row. A subclass supplies the row's values."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._values: dict[int, tuple[exp.Expr, Value]] = {}

    def of_row(self, node: exp.Expr) -> Value:
        """Return the value of one of `_ROW_NODES`, or of IN with a subquery."""
        raise NotImplementedError

    def value(self, node: exp.Expr) -> Value:
        if id(node) not in self._values:
            self.model.step()
            self._values[id(node)] = node, self._evaluate(node)
        return self._values[id(node)][1]

    def truth(self, node: exp.Expr) -> Value:
        return convert(self.model, self.value(node), "boolean")

    def passes(self, condition: exp.Expr | None) -> Term:
        """Return a formula that `condition` implies: its conjuncts that can be modelled."""
        parts = []
        for part in conjuncts(condition):
            with suppress(Unmodelled):
                parts.append(self.truth(part).true)
        return z3.And(parts)

    def compare(self, test: Callable[[Term, Term], Term], left: Value, right: Value) -> Value:
        left, right = self.comparable(left, right)
        return Value("boolean", either(left.null, right.null), test(left.number, right.number))

    def equal(self, left: Value, right: Value) -> Value:
        return self.compare(operator.eq, left, right)

    def comparable(self, left: Value, right: Value) -> tuple[Value, Value]:
        types = {left.type, right.type}
        if len(types) == 1 or all(map(is_exact, types)):
            return left, right
        if left.literal or left.type == NULL:
            target = right.type
        elif right.literal or right.type == NULL:
            target = left.type
        elif all(map(is_number, types)):
            target = "double" if "double" in types else "real"
        elif types == {"date", "timestamp"}:
            target = "timestamp"
        else:
            raise Unmodelled(f"comparing {left.type} with {right.type}")
        return self._converted(left, target, "compare"), self._converted(right, target, "compare")

    def type_of(self, node: exp.Expr) -> str:
        operands: list[Value] = []
        sql = self._template(node, _is_of_row, operands)
        return probes.type_of(sql, operands)

    def _evaluate(self, node: exp.Expr) -> Value:
        if _is_of_row(node):
            return self.of_row(node)
        if type(node) in _COMPARISONS:
            return self.compare(_COMPARISONS[type(node)], *self._sides(node))
        if type(node) in _OPERATORS and all(is_number(v.type) for v in self._sides(node)):
            left, right = self._sides(node)
            return arithmetic(self.model, _OPERATORS[type(node)], left, right, self.type_of(node))
        handler = _HANDLERS.get(type(node))
        return (handler and handler(self, node)) or self._call(node)

    def _call(self, node: exp.Expr) -> Value:
        if not isinstance(node, exp.Func | exp.Binary | exp.Unary | exp.Interval | exp.Bracket):
            raise Unmodelled(node.key)
        result_type = self.type_of(node)
        if not (is_repeatable(node) and functions.goes_by_values(node)):
            return self.model.unknown(result_type)
        operands: list[Value] = []
        name = self._template(node, lambda n: n is not node and not _is_fixed(n), operands)
        null = functions.null_of_call(node, operands)
        result = self.model.function(name, result_type, operands, null)
        return functions.with_known_range(self.model, node, result, self.value)

    def _template(
        self, node: exp.Expr, is_operand: Callable[[exp.Expr], bool], found: list[Value]
    ) -> str:
        """Return a node's SQL with a0, a1, ... for its operands, whose values go in `found`."""
        copy = node.copy()
        pending = [(node, copy)]
        while pending:
            original, copied = pending.pop()
            if original is not node and is_operand(original):
                copied.replace(exp.column(f"a{len(found)}"))
                found.append(self.value(original))
            else:
                pending += zip(original.iter_expressions(), copied.iter_expressions(), strict=True)
        return duckdb_sql(copy)

    def _sides(self, node: exp.Expr) -> tuple[Value, Value]:
        return self.value(node.this), self.value(node.expression)

    def _converted(self, value: Value, target: str, purpose: str = "implicit") -> Value:
        if not value.literal or target == "text":
            return convert(self.model, value, target, purpose)
        cast = f"cast({value.literal} as {target})"
        # Without an offset, an instant depends on the store's time zone.
        is_known = target in DATES and (target != "timestamptz" or _OFFSET.search(value.literal))
        if is_known and (micros := probes.constant(f"epoch_us({cast})")) is not None:
            return Value(target, FALSE, real(Fraction(micros, 1_000_000)))
        if target == "double":
            return self._number(probes.constant(cast), target)
        return self.model.function(f"{cast} {purpose}", target, [], FALSE)

    def _number(self, number: Any, type_name: str) -> Value:
        if not math.isfinite(number):
            term = NAN if math.isnan(number) else INFINITY if number > 0 else -INFINITY
            return Value(type_name, FALSE, term)
        self.model.add_threshold(Fraction(number))
        return Value(type_name, FALSE, real(Fraction(number)))

    def _literal(self, node: exp.Expr) -> Value:
        sql = duckdb_sql(node)
        if node.is_string:
            return Value("text", FALSE, self.model.text(node.name), literal=sql)
        if sql.isdigit() and len(sql) < 10:
            return self._number(int(sql), "integer")
        return self._number(probes.constant(sql), probes.type_of(sql))

    def _negation(self, node: exp.Expr) -> Value | None:
        if isinstance(node.this, exp.Literal) and not node.this.is_string:
            return self._literal(node)
        x = self.value(node.this)
        if x.type in FLOATS:
            return Value(x.type, x.null, z3.If(x.term == NAN, NAN, -x.term))
        return Value(x.type, x.null, -x.term) if is_exact(x.type) else None

    def _connective(self, node: exp.Expr) -> Value:
        parts = [self.truth(part) for part in node.flatten()]
        return _all(parts) if isinstance(node, exp.And) else _any(parts)

    def _is(self, node: exp.Expr) -> Value | None:
        if isinstance(node.expression, exp.Null):
            return Value("boolean", FALSE, self.value(node.this).null)
        if isinstance(node.expression, exp.Boolean):
            tested = self.truth(node.this)
            return Value("boolean", FALSE, tested.true if node.expression.this else tested.false)
        return None

    def _distinctness(self, node: exp.Expr) -> Value:
        equal = Value("boolean", FALSE, same(*self.comparable(*self._sides(node))))
        return equal if isinstance(node, exp.NullSafeEQ) else _negated(equal)

    def _comparands(self, node: exp.Expr, others: list[exp.Expr]) -> tuple[Value, list[Value]]:
        """Evaluate a value and those it is compared with.

        DuckDB converts them all to one type, so that must come to the same as comparing each pair.
        """
        tested, values = self.value(node), [self.value(other) for other in others]
        types = {value.type for value in values if not value.literal} - {NULL, tested.type}
        widen = all(map(is_exact, types)) or (types, tested.type) == ({"date"}, "timestamp")
        if tested.literal or (types and (not widen or any(value.literal for value in values))):
            raise Unmodelled("a list of mixed types")
        return tested, values

    def _in(self, node: exp.Expr) -> Value:
        tested, choices = self._comparands(node.this, node.expressions)
        return _any([self.equal(tested, choice) for choice in choices])

    def _between(self, node: exp.Expr) -> Value:
        tested, (low, high) = self._comparands(node.this, [node.args["low"], node.args["high"]])
        above = self.compare(operator.ge, tested, low)
        return _all([above, self.compare(operator.le, tested, high)])

    def _case(self, node: exp.Expr) -> Value:
        branches = node.args["ifs"] if isinstance(node, exp.Case) else [node]
        if isinstance(node, exp.Case) and node.this:
            tested, choices = self._comparands(node.this, [branch.this for branch in branches])
            tests = [self.equal(tested, choice) for choice in choices]
        else:
            tests = [self.truth(branch.this) for branch in branches]
        default = node.args.get("default") or node.args.get("false") or exp.Null()
        outcomes = [branch.args["true"] for branch in branches]
        *results, result = self._in_common_type(node, [*outcomes, default])
        for test, value in zip(reversed(tests), reversed(results), strict=True):
            result = choose(test.true, value, result)
        return result

    def _in_common_type(self, node: exp.Expr, alternatives: list[exp.Expr]) -> list[Value]:
        values = [self.value(alternative) for alternative in alternatives]
        types = {value.type for value in values}
        target = types.pop() if len(types) == 1 else self.type_of(node)
        return [self._converted(value, target) for value in values]

    def _first_or_extreme(self, node: exp.Expr) -> Value:
        """Model COALESCE, GREATEST and LEAST, which all skip NULLs."""

        def pick(best: Value, other: Value) -> Value:
            if isinstance(node, exp.Coalesce):
                return choose(best.null, other, best)
            a, b = best.number, other.number
            beats = b > a if isinstance(node, exp.Greatest) else b < a
            return choose(z3.Or(best.null, z3.And(other.present, beats)), other, best)

        result = reduce(pick, self._in_common_type(node, [node.this, *node.expressions]))
        return Value(result.type, result.null, result.term)

    def _null_if(self, node: exp.Expr) -> Value | None:
        left, right = self._sides(node)
        if left.literal or self.type_of(node) != left.type:
            return None
        return left.or_null(self.equal(left, right).true)

    def _cast(self, node: exp.Expr) -> Value:
        result = self._converted(self.value(node.this), self.type_of(node), "cast")
        return Value(result.type, result.null, result.term)


def _is_of_row(node: exp.Expr) -> bool:
    is_subquery_test = isinstance(node, exp.In) and bool(node.args.get("query"))
    return is_subquery_test or isinstance(node, _ROW_NODES)


def _is_fixed(node: exp.Expr) -> bool:
    """Whether a node is a non-NULL constant, or a piece of syntax and not a value."""
    if isinstance(node, exp.Interval):
        return isinstance(node.this, exp.Literal)
    fixed = exp.Literal | exp.Boolean | exp.Var | exp.Identifier | exp.DataType
    return isinstance(node, fixed) or bool(node.find_ancestor(exp.DataType))


def _negated(value: Value) -> Value:
    return Value("boolean", value.null, z3.Not(value.term))


def _any(parts: list[Value]) -> Value:
    true, null = either(*(part.true for part in parts)), either(*(part.null for part in parts))
    return Value("boolean", FALSE if null is FALSE else z3.And(null, z3.Not(true)), true)


def _all(parts: list[Value]) -> Value:
    return _negated(_any([_negated(part) for part in parts]))


# The nodes whose exact meaning is modelled. Where a handler returns None, `_call` takes over.
_HANDLERS: dict[type[exp.Expr], Callable[[Scalars, exp.Expr], Value | None]] = {
    exp.Paren: lambda self, node: self.value(node.this),
    exp.Null: lambda self, node: null_of(NULL),
    exp.Boolean: lambda self, node: Value("boolean", FALSE, TRUE if node.this else FALSE),
    exp.Literal: Scalars._literal,
    exp.Neg: Scalars._negation,
    exp.Not: lambda self, node: _negated(self.truth(node.this)),
    exp.And: Scalars._connective,
    exp.Or: Scalars._connective,
    exp.Is: Scalars._is,
    exp.NullSafeEQ: Scalars._distinctness,
    exp.NullSafeNEQ: Scalars._distinctness,
    exp.In: Scalars._in,
    exp.Between: Scalars._between,
    exp.Case: Scalars._case,
    exp.If: Scalars._case,
    exp.Coalesce: Scalars._first_or_extreme,
    exp.Greatest: Scalars._first_or_extreme,
    exp.Least: Scalars._first_or_extreme,
    exp.Nullif: Scalars._null_if,
    exp.Cast: Scalars._cast,
}
