"""The prover's entry point: proves each kind of condition about a query's rows."""

import threading

import z3
from sqlglot import exp

from tablewright.contracts.expressions import parse_expression
from tablewright.contracts.facts import Facts, Query
from tablewright.contracts.proofs.aggregates import Group, Member
from tablewright.contracts.proofs.keys import KeyClosure, is_unique
from tablewright.contracts.proofs.modelled import require_modelled
from tablewright.contracts.proofs.names import position
from tablewright.contracts.proofs.resolved import ResolvedQuery, group_keys, is_limited, sources
from tablewright.contracts.proofs.rows import Relations, Row, RowScope
from tablewright.contracts.proofs.terms import Model, Term, Unmodelled, Value
from tablewright.declarations.conditions import (
    Condition,
    Conserves,
    Overall,
    Predicate,
    References,
    Unique,
)
from tablewright.declarations.names import fold
from tablewright.errors import LimitError
from tablewright.sql.analysis import bare
from tablewright.sql.recursion import deep_recursion
from tablewright.sql.types import is_exact

# A total: the position of the column that is summed, or None for the number of rows.
Summed = int | None
_z3 = threading.Lock()  # Its context is not safe to share between threads.


def proves(query: Query, claim: Condition, portable: bool) -> bool:
    """Whether `claim` holds for the query's rows on all inputs that satisfy their facts."""
    with _z3, deep_recursion():
        try:
            return _ClaimProof(query, portable).holds(claim)
        except (Unmodelled, RecursionError, LimitError):
            return False


class _ClaimProof:
    def __init__(self, query: Query, portable: bool) -> None:
        self.query, self.model = query, Model(portable)
        self.relations = Relations(self.model, ResolvedQuery(query))
        self.root = self.relations.query.root

    def holds(self, claim: Condition) -> bool:
        if isinstance(claim, Predicate):
            member = self._member()
            true = member.row.truth(_modelled(claim.sql)).true
            return self.model.follows(z3.Implies(member.holds, true))
        if isinstance(claim, Overall):
            scope = RowScope(self.relations, {})
            scope.group = Group(self.model, self._member)
            return self.model.follows(scope.truth(_modelled(claim.sql)).true)
        if isinstance(claim, Unique):
            names = list(self.query.columns)
            return is_unique(self.relations, self.root, set(map(names.index, claim.columns)))
        if isinstance(claim, References):
            return self.model.follows(self._has_parent(claim))
        return isinstance(claim, Conserves) and self._conserves(claim)

    def _row(self) -> Row:
        row, types = self.relations.row(self.root), list(self.query.columns.values())

        def cell(n: int) -> Value:
            value = row.cell(n)
            # A sum of integers is stored as a bigint, or else the refresh fails.
            if value.type != types[n] and (value.type, types[n]) != ("hugeint", "bigint"):
                raise Unmodelled("the model and DuckDB disagree on a type")
            return Value(types[n], value.null, value.term)

        return Row(row.holds, cell, list(self.query.columns))

    def _member(self) -> Member:
        row = self._row()
        return Member(row.holds, RowScope(self.relations, {"": row}))

    def _has_parent(self, claim: References) -> Term:
        """Return a formula: the values come from a parent row, or from a row that has a parent."""
        row = self._row()
        values = [row[name] for name in claim.columns]
        origins = []
        for facts, base in self.relations.base_rows:
            key_columns = [claim.to or ()] if fold(facts.name) == fold(claim.table) else []
            key_columns += [
                link.columns
                for link in facts.conditions
                if isinstance(link, References) and (link.table, link.to) == (claim.table, claim.to)
            ]
            for columns in key_columns:
                pairs = list(zip(values, (base[name] for name in columns), strict=True))
                types = [(a.type, b.type) for a, b in pairs]
                if all(a == b or (is_exact(a) and is_exact(b)) for a, b in types):
                    equal = (z3.And(b.present, a.term == b.term) for a, b in pairs)
                    origins.append(z3.And(base.holds, *equal))
        return z3.Implies(z3.And(row.holds, *(value.present for value in values)), z3.Or(origins))

    def _conserves(self, claim: Conserves) -> bool:
        summed = _summed(claim.sql, list(self.query.columns))
        facts, summed = _trace_total(self.relations, self.root, summed)
        if fold(facts.name) != fold(claim.source):
            return False
        return summed == _summed(claim.source_sql or claim.sql, list(facts.columns))


def _modelled(sql: str) -> exp.Expr:
    tree = parse_expression(sql)
    require_modelled(tree)
    return tree


def _summed(sql: str, columns: list[str]) -> Summed:
    call = bare(_modelled(sql))
    if isinstance(call, exp.Count) and isinstance(call.this, exp.Star):
        return None
    if isinstance(call, exp.Sum) and isinstance(call.this, exp.Column):
        return [fold(name) for name in columns].index(fold(call.this.name))
    raise Unmodelled("neither a sum of a column nor count(*)")


def _trace_total(relations: Relations, node: exp.Expr, summed: Summed) -> tuple[Facts, Summed]:
    """Return the input, and the total over it, that always equals a relation's total."""
    relation = relations.query.relation(node)
    if isinstance(relation, Facts):
        if summed is None or is_exact(list(relation.columns.values())[summed]):
            return relation, summed
        raise Unmodelled("a float sum depends on its order")
    if not isinstance(relation, exp.Select) or is_limited(node) or is_limited(relation):
        raise Unmodelled("rows are combined or cut")
    if any(relation.args.get(key) for key in ("where", "having", "qualify", "distinct")):
        raise Unmodelled("rows are dropped")
    first = _preserved_source(relations, relation)
    term = None if summed is None else bare(relation.expressions[summed])
    if group_keys(relation) is not None:
        if isinstance(term, exp.Count) and isinstance(term.this, exp.Star):
            term = None
        elif isinstance(term, exp.Sum):
            term = bare(term.this)
        else:
            raise Unmodelled("not a sum of sums or counts")
    if term is None:
        return _trace_total(relations, first, None)
    if not isinstance(term, exp.Column) or term.table != first.alias_or_name:
        raise Unmodelled("not a column of the first source")
    return _trace_total(relations, first, position(term))


def _preserved_source(relations: Relations, select: exp.Select) -> exp.Expr:
    """Return the first source. Raise unless the joins keep each of its rows exactly once."""
    items = sources(select)
    if not items or any(join.side != "LEFT" for join in select.args.get("joins") or ()):
        raise Unmodelled("a join may drop rows")
    closure = KeyClosure(relations, select, [])
    closure.same_row.add(items[0].alias_or_name)
    closure.close()
    if len(closure.same_row) < len(items):
        raise Unmodelled("a join may repeat rows")
    return items[0]
