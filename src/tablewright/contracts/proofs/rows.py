"""Models an arbitrary row of a query: its values, and a formula for the query having that row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import z3
from sqlglot import exp

from tablewright.contracts.expressions import parse_expression
from tablewright.contracts.facts import Facts
from tablewright.contracts.proofs import probes, windows
from tablewright.contracts.proofs.aggregates import Group, Member
from tablewright.contracts.proofs.modelled import require_modelled
from tablewright.contracts.proofs.names import position
from tablewright.contracts.proofs.numbers import convert
from tablewright.contracts.proofs.resolved import ResolvedQuery, group_keys, is_limited, sources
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
from tablewright.sql.analysis import conjuncts


@dataclass(frozen=True, eq=False)
class Row:
    """A symbolic row, whose cells are modelled on demand. `holds` can always be made false.

    Only the rows that conditions speak of have `names`: those of a table, and of the result.
    """

    holds: Term
    cell: Callable[[int], Value]
    names: Sequence[str] = ()

    def __getitem__(self, name: str) -> Value:
        if name in self.names:
            return self.cell(self.names.index(name))
        for n, known in enumerate(self.names):
            if fold(known) == fold(name):
                return self.cell(n)
        raise Unmodelled(f"no column {name}")

    def only_if(self, matched: Term) -> Row:
        """Return the row as an outer join has it: all NULL unless `matched`."""
        return Row(matched, cache(lambda n: self.cell(n).or_null(z3.Not(matched))))


@dataclass
class Relations:
    """Makes symbolic rows of a query's relations. `base_rows` are those of its input tables."""

    model: Model
    query: ResolvedQuery
    base_rows: list[tuple[Facts, Row]] = field(default_factory=list)

    def row(self, node: exp.Expr, outer: RowScope | None = None) -> Row:
        self.model.step()
        relation = self.query.relation(node)
        if isinstance(relation, Facts):
            return self.table_row(relation)
        if isinstance(relation, exp.SetOperation):
            return self._set_row(relation, outer)
        holds, scope = self._before_windows(relation, outer)
        scope.frames = windows.Frames(
            self.model, Member(holds, scope), lambda: Member(*self._before_windows(relation, outer))
        )

        def cell(n: int) -> Value:
            value = scope.value(relation.expressions[n])
            return Value(value.type, value.null, value.term)

        holds = z3.And(holds, scope.passes(relation.args.get("qualify")))
        return Row(holds, cache(cell))

    def table_row(self, facts: Facts) -> Row:
        types = list(facts.columns.values())
        exists = self.model.flag()
        row = Row(exists, cache(lambda n: self.model.stored(types[n])), list(facts.columns))
        scope = RowScope(self, {"": row})
        for condition in facts.conditions:
            if isinstance(condition, Predicate):
                for part in conjuncts(parse_expression(condition.sql)):
                    with suppress(Unmodelled):  # A premise may always be left out.
                        require_modelled(part)
                        self.model.assume(z3.Implies(exists, scope.passes(part)))
        self.base_rows.append((facts, row))
        return row

    def joined(self, select: exp.Select, outer: RowScope | None) -> tuple[Term, RowScope]:
        """Return a row of FROM that passes WHERE."""
        start = len(self.base_rows)
        holds = TRUE
        rows: dict[str, Row] = {}
        for item, join in zip(sources(select), [None, *select.args.get("joins", [])], strict=False):
            name, earlier = item.alias_or_name, self.base_rows[start:]
            right = self.row(item, outer)
            on = RowScope(self, rows | {name: right}, outer).passes(join and join.args.get("on"))
            side, kind = (join.side, join.kind) if join else ("", "")
            if kind in ("SEMI", "ANTI"):
                holds = z3.And(holds, right.holds, on) if kind == "SEMI" else holds
                continue
            both = z3.And(holds, right.holds, on)
            if side == "LEFT" and join:
                found = self._parents_found(join, earlier, RowScope(self, dict(rows), outer))
                self.model.assume(z3.Implies(z3.And(holds, found), both))
            rows[name] = right
            holds, rows = _outer_join(side, holds, both, rows, name)
        scope = RowScope(self, rows, outer)
        return z3.And(self.model.flag(), holds, scope.passes(select.args.get("where"))), scope

    def _parents_found(
        self, join: exp.Join, earlier: list[tuple[Facts, Row]], left: RowScope
    ) -> Term:
        """Return a formula for when a reference to the joined table guarantees a match."""
        parent, found = self.query.relation(join.this), []
        if not isinstance(parent, Facts) or not join.args.get("on"):
            return FALSE
        for facts, child in earlier:
            for link in facts.conditions:
                if isinstance(link, References) and fold(link.table) == fold(parent.name):
                    row = self.table_row(parent)
                    scope = RowScope(self, left.rows | {join.this.alias_or_name: row}, left.outer)
                    try:
                        pairs = zip(link.columns, link.to or (), strict=True)
                        equal = [scope.equal(child[a], row[b]).true for a, b in pairs]
                        found.append(z3.And(row.holds, scope.truth(join.args["on"]).true))
                    except Unmodelled:
                        continue
                    filled = z3.And(child.holds, *(child[name].present for name in link.columns))
                    self.model.assume(z3.Implies(filled, z3.And(row.holds, *equal)))
        return z3.Or(found)

    def _before_windows(self, select: exp.Select, outer: RowScope | None) -> tuple[Term, RowScope]:
        keys = group_keys(select)
        if keys is None:
            return self.joined(select, outer)
        if keys:
            holds, first = self.joined(select, outer)
            known = [Member(holds, first)]
        else:  # Without GROUP BY there is a row even for no input.
            holds, first, known = self.model.flag(), RowScope(self, {}, outer), []

        def new_member() -> Member:
            exists, row = self.joined(select, outer)
            same_keys = (same(first.value(key), row.value(key)) for key in keys)
            return Member(z3.And(exists, *same_keys), row)

        scope = RowScope(self, first.rows, outer)
        scope.group = Group(self.model, new_member, *known)
        return z3.And(holds, scope.passes(select.args.get("having"))), scope

    def _set_row(self, operation: exp.SetOperation, outer: RowScope | None) -> Row:
        left, right = self.row(operation.this, outer), self.row(operation.expression, outer)
        from_left = self.model.flag() if isinstance(operation, exp.Union) else TRUE

        def cell(n: int) -> Value:
            a, b = left.cell(n), right.cell(n)
            common = probes.union_type(a, b)
            a, b = convert(self.model, a, common), convert(self.model, b, common)
            if isinstance(operation, exp.Intersect):
                self.model.assume(z3.Implies(left.holds, z3.Or(z3.Not(right.holds), same(a, b))))
            return choose(from_left, a, b)

        holds = z3.If(from_left, left.holds, right.holds)
        if isinstance(operation, exp.Intersect):
            holds = z3.And(left.holds, right.holds)
        return Row(holds, cache(cell))


class RowScope(Scalars):
    """The rows that the expressions of one SELECT can refer to."""

    def __init__(
        self, relations: Relations, rows: dict[str, Row], outer: RowScope | None = None
    ) -> None:
        super().__init__(relations.model)
        self.relations, self.rows, self.outer = relations, rows, outer
        self.group: Group | None = None
        self.frames: windows.Frames | None = None

    def of_row(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.Column):
            if node.table in self.rows:
                row = self.rows[node.table]
                return row.cell(position(node)) if node.table else row[node.name]
            if self.outer:
                return self.outer.of_row(node)
        elif isinstance(node, exp.Exists):
            return self.model.unknown("boolean", FALSE)
        elif isinstance(node, exp.In):
            found, row = self.model.unknown("boolean"), self.relations.row(node.args["query"], self)
            equal = self.equal(self.value(node.this), row.cell(0))
            self.model.assume(z3.Implies(found.true, z3.And(row.holds, equal.true)))
            return found
        elif isinstance(node, exp.Subquery):
            row = self.relations.row(node, self)
            return row.cell(0) if _has_one_row(node) else row.only_if(row.holds).cell(0)
        elif isinstance(node, exp.Window):
            if self.frames:
                return self.frames.value(node)
        elif self.group:
            return self.group.aggregate(node)
        raise Unmodelled(node.key)


def _outer_join(
    side: str, left: Term, both: Term, rows: dict[str, Row], name: str
) -> tuple[Term, dict[str, Row]]:
    """Return when a join has this row, and its sources with NULLs for a missing side."""
    right = rows[name].holds
    if not side:
        return both, rows
    if side == "LEFT":
        return left, rows | {name: rows[name].only_if(both)}
    if side == "RIGHT":
        return right, {n: row if n == name else row.only_if(both) for n, row in rows.items()}
    padded = {n: row.only_if(right if n == name else left) for n, row in rows.items()}
    return z3.Or(both, z3.Xor(left, right)), padded


def _has_one_row(node: exp.Subquery) -> bool:
    select = node.unnest()
    return (
        isinstance(select, exp.Select)
        and group_keys(select) == []
        and not (is_limited(node) or select.args.get("having") or select.args.get("qualify"))
    )
