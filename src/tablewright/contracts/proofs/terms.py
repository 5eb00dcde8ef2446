"""SQL values as z3 terms, and the axioms gathered about them for one proof.

Every type but boolean is embedded in the real numbers in its own order: times as seconds, text
as abstract points, and floats with -infinity < finite < infinity < NaN, which is how both engines
compare them. Every axiom is true of any real database, so whatever follows from them is too.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import z3

from tablewright.declarations.types import FLOATS, INTEGER_DIGITS, decimal_digits
from tablewright.sql.types import INTEGER_BITS, is_exact, scale_of

Term: TypeAlias = Any

INFINITY = z3.RealVal(2**1024)
NAN = z3.RealVal(2**1025)
TRUE, FALSE, ZERO = z3.BoolVal(True), z3.BoolVal(False), z3.RealVal(0)
DAY = 86_400

# The limits count steps, not seconds, so that a busy machine proves the same as an idle one.
_MAX_STEPS = 4_000
_SOLVER_STEPS = 3_000_000
_SOLVER_MILLISECONDS = 20_000
_MAX_THRESHOLDS = 16
_MAX_MAPPED_TEXTS = 64


class Unmodelled(Exception):
    """Raised for a construct that the prover has no sound model of. Nothing follows from it."""


@dataclass(frozen=True, eq=False)
class Value:
    """A nullable SQL value. `term` means nothing where `null` is true.

    `literal` is the SQL of a string literal, which takes its type from what it is compared with.
    """

    type: str
    null: Term
    term: Term
    literal: str | None = None

    @property
    def present(self) -> Term:
        return TRUE if self.null is FALSE else z3.Not(self.null)

    @property
    def number(self) -> Term:
        return z3.If(self.term, z3.RealVal(1), ZERO) if self.type == "boolean" else self.term

    @property
    def true(self) -> Term:
        return self.term if self.null is FALSE else z3.And(self.present, self.term)

    @property
    def false(self) -> Term:
        return z3.And(self.present, z3.Not(self.term))

    def or_null(self, condition: Term) -> Value:
        return Value(self.type, either(condition, self.null), self.term)


def either(*conditions: Term) -> Term:
    possible = [condition for condition in conditions if condition is not FALSE]
    return z3.Or(possible) if len(possible) > 1 else possible[0] if possible else FALSE


def choose(condition: Term, then: Value, otherwise: Value) -> Value:
    null = then.null if then.null is otherwise.null else z3.If(condition, then.null, otherwise.null)
    return Value(then.type, null, z3.If(condition, then.term, otherwise.term))


def same(left: Value, right: Value) -> Term:
    """Return the formula for IS NOT DISTINCT FROM."""
    return z3.And(left.null == right.null, z3.Or(left.null, left.term == right.term))


def null_of(type_name: str) -> Value:
    return Value(type_name, TRUE, FALSE if type_name == "boolean" else ZERO)


def real(number: Fraction | int) -> Term:
    return z3.RealVal(str(number))


def finite(term: Term) -> Term:
    return z3.And(term > -INFINITY, term < INFINITY)


def has_distinct_equals(type_name: str) -> bool:
    """Whether equal values can be told apart, like 0.0 and -0.0, or a month and 30 days."""
    return type_name in FLOATS or type_name == "interval" or type_name.endswith("[]")


class Model:
    """The unknowns and axioms of one proof.

    A `portable` model leaves out what is true of DuckDB but depends on the server elsewhere.
    """

    def __init__(self, portable: bool) -> None:
        self.portable = portable
        self._axioms: list[Term] = []
        self._names = itertools.count()
        self._steps = 0
        self._texts: dict[str, Term] = {}
        self._thresholds = dict.fromkeys(map(Fraction, (0, 1, -1)))
        self._threshold_rules: list[Callable[[Fraction, Term], Term | None]] = []
        self._mappings: list[tuple[Term, Term, Callable[[str], str]]] = []
        self._seen: dict[object, list[tuple[Term, ...]]] = {}

    def step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise Unmodelled("too large")

    def assume(self, *axioms: Term) -> None:
        self._axioms += axioms

    def flag(self) -> Term:
        return z3.Bool(f"b{next(self._names)}")

    def unknown(self, type_name: str, null: Term | None = None) -> Value:
        """Return an arbitrary value of a type, which may be NULL."""
        return self.function(f"v{next(self._names)}", type_name, [], null)

    def stored(self, type_name: str) -> Value:
        """Return an arbitrary value that fits a column. Computed values may overflow."""
        value = self.unknown(type_name)
        if type_name in INTEGER_BITS:
            limit = 2 ** (INTEGER_BITS[type_name] - 1)
            self.assume(value.term >= real(-limit), value.term < real(limit))
        elif digits := decimal_digits(type_name):
            limit = 10 ** (digits[0] - digits[1])
            self.assume(value.term > real(-limit), value.term < real(limit))
        return value

    def function(
        self, name: str, type_name: str, operands: Sequence[Value], null: Term | None = None
    ) -> Value:
        """Return the result of a function that is known only to be repeatable."""
        arguments: list[Term] = []
        for operand in operands:
            name += f"|{operand.type}"
            if has_distinct_equals(operand.type):
                # The axiom keeps the term alive, so that z3 never gives its id to another.
                self.assume(operand.term == operand.term)
                name += f"#{operand.term.get_id()}"
            arguments += [operand.null, operand.number]
        name = f"{name}:{type_name}".encode("unicode_escape").decode()

        def call(suffix: str, sort: Term) -> Term:
            if not arguments:
                return z3.Const(name + suffix, sort)
            return z3.Function(name + suffix, *(a.sort() for a in arguments), sort)(*arguments)

        if type_name == "boolean":
            term = call("", z3.BoolSort())
        elif type_name in INTEGER_DIGITS:
            term = z3.ToReal(call("", z3.IntSort()))
        elif is_exact(type_name) or type_name == "date":
            unit = Fraction(DAY) if type_name == "date" else Fraction(1, 10 ** scale_of(type_name))
            term = z3.ToReal(call("", z3.IntSort())) * real(unit)
        else:
            term = call("", z3.RealSort())
        if type_name in FLOATS:
            self.assume(term >= -INFINITY, z3.Or(term <= INFINITY, term == NAN))
        return Value(type_name, call("?", z3.BoolSort()) if null is None else null, term)

    def text(self, text: str) -> Term:
        if text not in self._texts:
            self._texts[text] = z3.Real(f"t{len(self._texts)}")
        return self._texts[text]

    def maps_ascii(self, argument: Term, result: Term, mapping: Callable[[str], str]) -> None:
        """Assume that `result` is `mapping` of `argument` where that is a known ASCII text."""
        if not self.portable:  # Elsewhere, a text's case depends on the server's locale.
            self._mappings.append((argument, result, mapping))

    def add_threshold(self, number: Fraction) -> None:
        """Record a constant of the query or its conditions, against which bounds are tracked."""
        if len(self._thresholds) < _MAX_THRESHOLDS:
            self._thresholds[number] = None

    def for_each_threshold(self, rule: Callable[[Fraction, Term], Term | None]) -> None:
        """Assume the axiom that `rule` gives for each threshold, including later ones."""
        self._threshold_rules.append(rule)

    def monotone(self, family: object, argument: Term, result: Term, when: Term = TRUE) -> None:
        """Assume that all results of one `family` are ordered like their arguments."""
        earlier = self._seen.setdefault(family, [])
        for other_argument, other_result, other_when in earlier[-8:]:
            ordered = z3.And(
                z3.Implies(argument <= other_argument, result <= other_result),
                z3.Implies(argument >= other_argument, result >= other_result),
            )
            self.assume(z3.Implies(z3.And(when, other_when), ordered))
        earlier.append((argument, result, when))

    def follows(self, goal: Term) -> bool:
        """Whether the axioms imply `goal`. Running out of steps counts as no."""
        solver = z3.SimpleSolver()
        solver.set(rlimit=_SOLVER_STEPS, timeout=_SOLVER_MILLISECONDS)
        solver.add(z3.And(z3.Not(goal), *self._axioms, *self._text_axioms()))
        if (verdict := solver.check()) != z3.sat or not self._threshold_rules:
            return bool(verdict == z3.unsat)
        for threshold in self._thresholds:
            term = real(threshold)
            axioms = (rule(threshold, term) for rule in self._threshold_rules)
            solver.add(z3.And([axiom for axiom in axioms if axiom is not None]))
        return bool(solver.check() == z3.unsat)

    def _text_axioms(self) -> list[Term]:
        mapped = [
            z3.Implies(argument == self._texts[text], result == self.text(mapping(text)))
            for argument, result, mapping in self._mappings
            for text in list(self._texts)[:_MAX_MAPPED_TEXTS]
            if text.isascii()
        ]
        points = [self._texts[text] for text in sorted(self._texts)]
        if self.portable:  # Elsewhere, the order of text depends on the server's encoding.
            return [z3.Distinct(points)] if points else []
        return [*mapped, *(low < high for low, high in itertools.pairwise(points))]
