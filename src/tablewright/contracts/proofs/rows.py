"""An arbitrary row of a query, as unknowns and a formula that holds if the query has that row."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import z3
from sqlglot import exp

from tablewright.contracts.expressions import parse_expression
from tablewright.contracts.facts import Facts
from tablewright.contracts.proofs import probes, windows
from tablewright.contracts.proofs.groups import Group, Member
from tablewright.contracts.proofs.numbers import convert
from tablewright.contracts.proofs.outline import Outline, group_keys, is_cut, sources
from tablewright.contracts.proofs.scalars import Scalars
from tablewright.contracts.proofs.terms import (
    FALSE,
    TRUE,
    Model,
    Term,
    Unmodelled,
    Value,
    choose,
    same,
)
from tablewright.declarations.conditions import Predicate, References
from tablewright.declarations.names import fold


@dataclass(frozen=True, eq=False)
class Row:
    """Cells are modelled only when asked for. `holds` can always be made false."""

    holds: Term
    names: list[str]
    cell: Callable[[int], Value]

    def __getitem__(self, name: str) -> Value:
        for position, known in enumerate(self.names):
            if known == name:
                return self.cell(position)
        for position, known in enumerate(self.names):
            if fold(known) == fold(name):
                return self.cell(position)
        raise Unmodelled(f"no column {name}")

    def padded(self) -> Row:
        """The row as an outer join has it: NULLs where there is no such row."""
        return self.only_if(self.holds)

    def only_if(self, matched: Term) -> Row:
        return Row(matched, self.names, cache(lambda n: self.cell(n).or_null(z3.Not(matched))))


@dataclass
class Relations:
    """Makes rows of an outline's relations. `base_rows` are those made of its input tables."""

    model: Model
    outline: Outline
    base_rows: list[tuple[Facts, Row]] = field(default_factory=list)

    def row(self, node: exp.Expr, outer: Scope | None = None) -> Row:
        self.model.step()
        relation = self.outline.relation(node)
        if isinstance(relation, Facts):
            return self.table_row(relation)
        if isinstance(relation, exp.SetOperation):
            return self._set_row(relation, outer)
        holds, scope = self._before_windows(relation, outer)
        scope.frames = windows.Frames(
            self.model, Member(holds, scope), lambda: Member(*self._before_windows(relation, outer))
        )

        def cell(position: int) -> Value:
            value = scope.value(relation.expressions[position])
            return Value(value.type, value.null, value.term)

        holds = z3.And(holds, scope.passes(relation.args.get("qualify")))
        return Row(holds, self.outline.names(relation), cache(cell))

    def table_row(self, facts: Facts) -> Row:
        types = list(facts.columns.values())
        exists = self.model.flag()
        row = Row(exists, list(facts.columns), cache(lambda n: self.model.stored(types[n])))
        scope = Scope(self, {"": row})
        for condition in facts.conditions:
            if isinstance(condition, Predicate):
                self.model.assume(z3.Implies(exists, scope.passes(parse_expression(condition.sql))))
        self.base_rows.append((facts, row))
        return row

    def joined(self, select: exp.Select, outer: Scope | None) -> tuple[Term, Scope]:
        """A row of FROM that passes WHERE."""
        start = len(self.base_rows)
        holds = TRUE
        rows: dict[str, Row] = {}
        for item, join in zip(sources(select), [None, *select.args.get("joins", [])], strict=False):
            name, earlier = item.alias_or_name, self.base_rows[start:]
            if name in rows:
                raise Unmodelled("two sources of one name")
            right = self.row(item, outer)
            on = Scope(self, rows | {name: right}, outer).passes(join and join.args.get("on"))
            side, kind = (join.side, join.kind) if join else ("", "")
            if kind in ("SEMI", "ANTI") and not side:
                holds = z3.And(holds, right.holds, on) if kind == "SEMI" else holds
                continue
            if kind not in ("", "INNER", "CROSS", "OUTER"):
                raise Unmodelled(f"{side} {kind} join")
            both = z3.And(holds, right.holds, on)
            if side == "LEFT" and join:
                found = self._parents_found(join, earlier, Scope(self, dict(rows), outer))
                self.model.assume(z3.Implies(z3.And(holds, found), both))
            rows[name] = right
            holds, rows = _outer_join(side, holds, both, rows, name)
        scope = Scope(self, rows, outer)
        return z3.And(self.model.flag(), holds, scope.passes(select.args.get("where"))), scope

    def _parents_found(self, join: exp.Join, earlier: list[tuple[Facts, Row]], left: Scope) -> Term:
        """True where a reference to the joined table guarantees the join a match."""
        parent, found = self.outline.relation(join.this), []
        if not isinstance(parent, Facts) or not join.args.get("on"):
            return FALSE
        for facts, child in earlier:
            for link in facts.conditions:
                if isinstance(link, References) and fold(link.table) == fold(parent.name):
                    row = self.table_row(parent)
                    scope = Scope(self, left.rows | {join.this.alias_or_name: row}, left.outer)
                    try:
                        pairs = zip(link.columns, link.to or (), strict=True)
                        equal = [
                            scope.compare(operator.eq, child[a], row[b]).true for a, b in pairs
                        ]
                        found.append(z3.And(row.holds, scope.truth(join.args["on"]).true))
                    except Unmodelled:
                        continue
                    filled = z3.And(child.holds, *(child[name].present for name in link.columns))
                    self.model.assume(z3.Implies(filled, z3.And(row.holds, *equal)))
        return z3.Or(found)

    def _before_windows(self, select: exp.Select, outer: Scope | None) -> tuple[Term, Scope]:
        keys = group_keys(select)
        if keys is None:
            return self.joined(select, outer)
        if keys:
            holds, first = self.joined(select, outer)
            known = [Member(holds, first)]
        else:  # Without GROUP BY there is a row even for no input.
            holds, first, known = self.model.flag(), Scope(self, {}, outer), []

        def new_member() -> Member:
            exists, row = self.joined(select, outer)
            return Member(z3.And(exists, *(_same_key(first, row, key) for key in keys)), row)

        scope = Scope(self, first.rows, outer)
        scope.group = Group(self.model, new_member, *known)
        return z3.And(holds, scope.passes(select.args.get("having"))), scope

    def _set_row(self, operation: exp.SetOperation, outer: Scope | None) -> Row:
        left, right = self.row(operation.this, outer), self.row(operation.expression, outer)
        from_left = self.model.flag() if isinstance(operation, exp.Union) else TRUE

        def cell(position: int) -> Value:
            a, b = left.cell(position), right.cell(position)
            common = probes.union_type(a, b)
            a, b = convert(self.model, a, common), convert(self.model, b, common)
            if isinstance(operation, exp.Intersect):
                self.model.assume(z3.Implies(left.holds, z3.Or(z3.Not(right.holds), same(a, b))))
            return choose(from_left, a, b)

        holds = z3.If(from_left, left.holds, right.holds)
        if isinstance(operation, exp.Intersect):
            holds = z3.And(left.holds, right.holds)
        return Row(holds, left.names, cache(cell))


class Scope(Scalars):
    """The rows that the expressions of one SELECT can name."""

    def __init__(
        self, relations: Relations, rows: dict[str, Row], outer: Scope | None = None
    ) -> None:
        super().__init__(relations.model)
        self.relations, self.rows, self.outer = relations, rows, outer
        self.group: Group | None = None
        self.frames: windows.Frames | None = None

    def of_row(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.Column):
            if node.table in self.rows:
                return self.rows[node.table][node.name]
            if self.outer:
                return self.outer.of_row(node)
        elif isinstance(node, exp.Exists):
            return self.model.unknown("boolean", FALSE)
        elif isinstance(node, exp.In):
            found, row = self.model.unknown("boolean"), self.relations.row(node.args["query"], self)
            equal = self.compare(operator.eq, self.value(node.this), row.cell(0))
            self.model.assume(z3.Implies(found.true, z3.And(row.holds, equal.true)))
            return found
        elif isinstance(node, exp.Subquery):
            row = self.relations.row(node, self)
            return row.cell(0) if _has_one_row(node) else row.padded().cell(0)
        elif isinstance(node, exp.Window):
            if self.frames:
                return self.frames.value(node)
        elif self.group:
            return self.group.aggregate(node)
        raise Unmodelled(node.key)


def _outer_join(
    side: str, left: Term, both: Term, rows: dict[str, Row], name: str
) -> tuple[Term, dict[str, Row]]:
    """Whether a join has this row, and its sources with NULLs for a side that is missing."""
    right = rows[name].holds
    if not side:
        return both, rows
    if side == "LEFT":
        return left, rows | {name: rows[name].only_if(both)}
    if side == "RIGHT":
        return right, {n: row if n == name else row.only_if(both) for n, row in rows.items()}
    padded = {n: row.only_if(right if n == name else left) for n, row in rows.items()}
    return z3.Or(both, z3.Xor(left, right)), padded


def _same_key(first: Scope, other: Scope, key: exp.Expr) -> Term:
    return same(first.value(key), other.value(key))


def _has_one_row(node: exp.Subquery) -> bool:
    select = node.unnest()
    return (
        isinstance(select, exp.Select)
        and group_keys(select) == []
        and not (is_cut(node) or select.args.get("having") or select.args.get("qualify"))
    )
