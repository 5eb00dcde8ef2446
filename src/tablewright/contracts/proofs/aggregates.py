"""Models aggregate functions for the prover, by witness rows that must be in the group.

A sum that is not NULL has a least and a greatest term, and a sum above another has a row that
contributes more to it. Whatever is known of every input row is then known of those rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import z3
from sqlglot import exp

from tablewright.contracts.proofs import probes
from tablewright.contracts.proofs.numbers import SMALL, assume_bounds
from tablewright.contracts.proofs.scalars import Scalars
from tablewright.contracts.proofs.terms import FALSE, ZERO, Model, Term, Unmodelled, Value, real
from tablewright.declarations.types import FLOATS, is_number
from tablewright.sql.functions import is_repeatable
from tablewright.sql.parse import duckdb_sql
from tablewright.sql.types import is_exact, scale_of

_MAX_ROWS = 2**46
_MAX_COMPARED_TOTALS = 4
_LEAST, _GREATEST = (exp.Min, exp.LogicalAnd), (exp.Max, exp.LogicalOr)
_PICKS = (exp.AnyValue, exp.First, exp.ArgMax, exp.ArgMin)
_SPREADS = (exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop)


@dataclass(frozen=True, eq=False)
class Member:
    """A symbolic row, which belongs to the group if `holds` is true."""

    holds: Term
    row: Scalars


RowTerm = Callable[[Member], Term]


class Group:
    """One group of a GROUP BY, or one window frame."""

    def __init__(self, model: Model, new_member: Callable[[], Member], *known: Member) -> None:
        self.model = model
        self._new_member = new_member
        self._members = list(known)
        self._rules: list[RowTerm] = []
        self._arguments: dict[tuple[exp.Expr, exp.Expr | None], _Arguments] = {}
        self._results: dict[exp.Expr, Value] = {}
        self._totals: list[tuple[Term, RowTerm]] = []

    def witness(self, exists: Term, such_that: RowTerm) -> Member:
        """Return a row of the group that satisfies `such_that`, assumed to exist if `exists`."""
        member = self._new_member()
        self._members.append(member)
        self.model.assume(z3.Implies(exists, z3.And(member.holds, such_that(member))))
        self.model.assume(*(z3.Implies(member.holds, rule(member)) for rule in self._rules))
        return member

    def always(self, rule: RowTerm) -> None:
        """Assume a rule for every row of the group."""
        self.model.assume(*[z3.Implies(member.holds, rule(member)) for member in self._members])
        self._rules.append(rule)

    def aggregate(self, call: exp.Expr) -> Value:
        if call not in self._results:
            self._results[call] = self._aggregate(call)
        return self._results[call]

    def _aggregate(self, call: exp.Expr) -> Value:
        function, where = call, None
        if isinstance(function, exp.Filter):
            function, where = function.this, function.expression.this
        if isinstance(function, exp.IgnoreNulls) and isinstance(function.this, exp.AnyValue):
            function = function.this
        argument = function.this.this if isinstance(function.this, exp.Order) else function.this
        distinct = isinstance(argument, exp.Distinct)
        if distinct and len(argument.expressions) == 1:
            [argument] = argument.expressions
        if isinstance(function, exp.Count) and (argument is None or isinstance(argument, exp.Star)):
            argument = exp.Literal.number(1)
        if not isinstance(function, exp.AggFunc) or not argument:
            raise Unmodelled(call.key)
        separator = function.args.get("separator")
        if not is_repeatable(call) or (separator and not separator.is_string):
            raise Unmodelled(call.key)
        if (argument, where) not in self._arguments:
            self._arguments[argument, where] = _Arguments(self, argument, where)
        arguments = self._arguments[argument, where]
        if isinstance(function, exp.Count):
            return self._distinct_count(arguments) if distinct else arguments.count
        if isinstance(function, _LEAST + _GREATEST):
            extreme = arguments.least if isinstance(function, _LEAST) else arguments.greatest
            return Value(extreme.type, arguments.none, extreme.term)
        result_type = self._type_of(function, arguments.some)
        if isinstance(function, _PICKS) and result_type == arguments.some.type:
            return self._pick(function, arguments)
        result = self.model.unknown(result_type)
        if isinstance(function, exp.Sum | exp.CountIf | exp.Avg | exp.Median | exp.GroupConcat):
            result = Value(result_type, arguments.none, result.term)
        if isinstance(function, exp.CountIf):  # For no rows it is NULL or 0, by engine.
            result = self.model.unknown(result_type, z3.And(arguments.none, self.model.flag()))
            self.model.assume(result.term >= 0, result.term <= arguments.count.term)
        elif isinstance(function, _SPREADS):
            self.model.assume(result.term >= 0)
        elif isinstance(function, exp.Sum) and is_number(arguments.some.type):
            self._sum(arguments, result, distinct)
        elif isinstance(function, exp.Avg | exp.Median) and is_number(arguments.some.type):
            self._average(function, arguments, result)
        return result

    def _type_of(self, function: exp.Expr, argument: Value) -> str:
        if isinstance(function, exp.ArgMax | exp.ArgMin):
            return argument.type
        probe = function.copy()
        probe.set("this", exp.column("a0"))
        return probes.type_of(duckdb_sql(probe), [argument])

    def _distinct_count(self, arguments: _Arguments) -> Value:
        count = self.model.unknown("bigint", FALSE)
        self.model.assume(
            count.term >= z3.If(arguments.none, 0, 1), count.term <= arguments.count.term
        )
        return count

    def _pick(self, function: exp.Expr, arguments: _Arguments) -> Value:
        null = arguments.none if isinstance(function, exp.AnyValue) else self.model.flag()
        return Value(arguments.some.type, null, arguments.one(z3.Not(null)).term)

    def _sum(self, arguments: _Arguments, total: Value, distinct: bool) -> None:
        low, high, y = arguments.least.term, arguments.greatest.term, total.term
        if total.type in FLOATS or not is_exact(arguments.some.type):
            signs = [(low >= 0, y >= 0), (low > 0, y > 0), (high <= 0, y <= 0), (high < 0, y < 0)]
        else:
            signs = [(low >= 0, y >= high), (high <= 0, y <= low)]
            if not distinct:
                self.add_total(z3.If(total.null, ZERO, y), lambda row: arguments.share(row, None))
        facts = z3.And([z3.Implies(*sign) for sign in signs])
        self.model.assume(z3.Implies(total.present, facts))

    def _average(self, function: exp.Expr, arguments: _Arguments, result: Value) -> None:
        source = arguments.some.type
        if isinstance(function, exp.Median) and source in FLOATS:
            return  # Between two infinities it is NaN.
        # A mean is a rounded sum over a count. It is exact at bounds whose multiples stay exact.
        # A float sum that is merged from changes drifts, so only its sign is certain.
        up_to = 0 if source in FLOATS else SMALL / 10 ** scale_of(source)
        low, high = arguments.least.term, arguments.greatest.term
        assume_bounds(self.model, low, high, result.term, up_to=up_to, when=result.present)

    def add_total(self, total: Term, share: RowTerm) -> None:
        """Relate a sum or count to the earlier ones: the greater one has a greater term."""
        for other, other_share in self._totals[:_MAX_COMPARED_TOTALS]:
            self._exceeds(total, share, other, other_share)
            self._exceeds(other, other_share, total, share)
        self._totals.append((total, share))

    def _exceeds(self, a: Term, a_share: RowTerm, b: Term, b_share: RowTerm) -> None:
        self.witness(a > b, lambda member: a_share(member) > b_share(member))


class _Arguments:
    """The non-NULL values of an aggregate's argument in a group."""

    def __init__(self, group: Group, argument: exp.Expr, where: exp.Expr | None) -> None:
        self._group, self._argument, self._where = group, argument, where
        self._cells: dict[Member, Value] = {}
        self.none = group.model.flag()
        self.some = self.one(z3.Not(self.none))
        group.always(lambda member: z3.Implies(self._at(member).present, z3.Not(self.none)))

    def one(self, exists: Term) -> Value:
        return self._at(self._group.witness(exists, lambda member: self._at(member).present))

    def share(self, member: Member, fixed: Term | None) -> Term:
        """Return what a row adds to the sum or, with `fixed` as 1, to the count."""
        value = self._at(member)
        return z3.If(value.null, ZERO, value.term if fixed is None else fixed)

    @cached_property
    def least(self) -> Value:
        least = self.some
        self._group.always(lambda m: z3.Or(self._at(m).null, least.number <= self._at(m).number))
        return least

    @cached_property
    def greatest(self) -> Value:
        most = self.one(z3.Not(self.none))
        self._group.always(lambda m: z3.Or(self._at(m).null, most.number >= self._at(m).number))
        return most

    @cached_property
    def count(self) -> Value:
        model = self._group.model
        count = model.unknown("bigint", FALSE)
        model.assume(count.term >= 0, count.term < real(_MAX_ROWS), (count.term == 0) == self.none)
        self._group.add_total(count.term, lambda member: self.share(member, real(1)))
        return count

    def _at(self, member: Member) -> Value:
        if member not in self._cells:
            value = member.row.value(self._argument)
            skipped = z3.Not(member.row.truth(self._where).true) if self._where else FALSE
            self._cells[member] = value.or_null(skipped)
        return self._cells[member]
