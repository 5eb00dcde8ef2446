"""Proves uniqueness: that two rows of a query that agree on some columns are the same row."""

from collections.abc import Iterable, Iterator, Set

import z3
from sqlglot import exp

from tablewright.contracts.facts import Facts
from tablewright.contracts.proofs.names import position
from tablewright.contracts.proofs.resolved import group_keys, sources
from tablewright.contracts.proofs.rows import Relations, RowScope
from tablewright.contracts.proofs.terms import Unmodelled, has_distinct_equals, same
from tablewright.declarations.conditions import Unique
from tablewright.declarations.names import fold
from tablewright.sql.analysis import aggregate_calls, bare, conjuncts
from tablewright.sql.functions import is_repeatable
from tablewright.sql.types import is_exact


def is_unique(relations: Relations, node: exp.Expr, known: Set[int]) -> bool:
    """Whether no two rows of a relation agree on the columns at these positions."""
    relations.model.step()
    relation = relations.query.relation(node)
    if isinstance(relation, Facts):
        names = {fold(name) for n, name in enumerate(relation.columns) if n in known}
        keys = (c.columns for c in relation.conditions if isinstance(c, Unique))
        return any(set(map(fold, key)) <= names for key in keys)
    limit = relation.args.get("limit")
    if limit and limit.expression == exp.Literal.number(1):
        return True
    if isinstance(relation, exp.SetOperation):
        return _set_is_unique(relations, relation, known)
    closure = KeyClosure(relations, relation, [bare(relation.expressions[n]) for n in known])
    return closure.identifies_one_row()


class KeyClosure:
    """Infers what else two rows of a SELECT agree on, if they agree on some expressions."""

    def __init__(
        self, relations: Relations, select: exp.Select, agreed: Iterable[exp.Expr]
    ) -> None:
        self._relations, self._select = relations, select
        self._scope: RowScope | None = None
        self._agreed = {expression for expression in agreed if is_repeatable(expression)}
        self._joins: list[exp.Join] = select.args.get("joins") or []
        self._sources = {item.alias_or_name: item for item in sources(select)}
        # Sources that an outer join pads with NULLs. Their keys alone do not identify a row.
        self._padded: set[str] = set()
        self._equal = list(_equalities(select.args.get("where")))
        for n, join in enumerate(self._joins, start=1):
            name = join.this.alias_or_name
            if join.kind in ("SEMI", "ANTI"):
                del self._sources[name]
            elif not join.side:
                self._equal += _equalities(join.args.get("on"))
            if join.side in ("LEFT", "FULL"):
                self._padded.add(name)
            if join.side in ("RIGHT", "FULL"):
                self._padded |= {item.alias_or_name for item in sources(select)[:n]}
                self._equal = list(_equalities(select.args.get("where")))
        self._equal += _equalities(select.args.get("qualify"))
        self.same_row: set[str] = set()

    def identifies_one_row(self) -> bool:
        select = self._select
        self.close()
        distinct = select.args.get("distinct")
        if distinct and all(map(self._agrees, distinct.expressions or select.expressions)):
            return True
        if any(self._numbers_its_partition(expression) for expression in self._agreed):
            return True
        keys = group_keys(select)
        if keys is not None:
            return all(map(self._agrees, keys))
        return self.same_row >= set(self._sources) or self._is_keyed_full_join()

    def close(self) -> None:
        """Follow equalities and keys until nothing more can be inferred."""
        size = None
        while size != (size := (len(self._agreed), len(self.same_row))):
            for left, right in self._equal:
                if right not in self._agreed and self._fixes(left, right):
                    self._agreed.add(right)
            for name in self._sources.keys() - self.same_row:
                if self._identifies(name):
                    self.same_row.add(name)

    def _identifies(self, name: str) -> bool:
        columns = _columns(name, self._agreed)
        if name in self._padded:
            join = self._only_padding_join(name)
            on = join.args.get("on") if join else None
            if on is None or not is_repeatable(on):
                return False
            if not {column.table for column in on.find_all(exp.Column)} <= {name, *self.same_row}:
                return False
            # Both rows then have the same matches, or none.
            columns |= _columns(name, [b for a, b in _equalities(on) if self._fixes(a, b)])
        return is_unique(self._relations, self._sources[name], columns)

    def _only_padding_join(self, name: str) -> exp.Join | None:
        if len(self._joins) == 1 and self._joins[0].side == "RIGHT":
            return self._joins[0]
        if any(join.side in ("RIGHT", "FULL") for join in self._joins):
            return None
        return next(join for join in self._joins if join.this.alias_or_name == name)

    def _agrees(self, expression: exp.Expr) -> bool:
        expression = bare(expression)
        if expression in self._agreed:
            return True
        if expression.find(exp.Window, exp.Query) or aggregate_calls(expression):
            return False
        return is_repeatable(expression) and all(
            column.table in self.same_row
            or (column in self._agreed and not has_distinct_equals(self._type(column)))
            for column in expression.find_all(exp.Column)
        )

    def _fixes(self, left: exp.Expr, right: exp.Expr) -> bool:
        """Whether the rows agree on `left`, and just one value of `right` can equal that."""
        if not self._agrees(left):
            return False
        if isinstance(right, exp.Window):
            return left.is_int
        if not right.find(exp.Column) or left.find(exp.Window) or right.find(exp.Window):
            return False
        # A lossy conversion would let several values be equal to one.
        a, b = self._type(left), self._type(right)
        widens = is_exact(a) and (is_exact(b) or b == "double")
        return "" not in (a, b) and (a == b or left.is_string or widens)

    def _type(self, expression: exp.Expr) -> str:
        if self._scope is None:
            self._scope = self._relations.joined(self._select, None)[1]
        try:
            return self._scope.value(expression).type
        except Unmodelled:
            if isinstance(expression, exp.Column):
                raise
            return ""

    def _numbers_its_partition(self, expression: exp.Expr) -> bool:
        return (
            isinstance(expression, exp.Window)
            and isinstance(expression.this, exp.RowNumber)
            and not expression.args.get("alias")
            and all(map(self._agrees, expression.args.get("partition_by") or ()))
        )

    def _is_keyed_full_join(self) -> bool:
        """Whether this is a FULL JOIN on non-NULL keys, and the rows agree on their COALESCE."""
        if len(self._joins) != 1 or self._joins[0].side != "FULL":
            return False
        on = self._joins[0].args.get("on")
        pairs = [
            (a, b)
            for a, b in _equalities(on)
            if isinstance(a, exp.Column) and isinstance(b, exp.Column) and a.table != b.table
            if exp.Coalesce(this=a.copy(), expressions=[b.copy()]) in self._agreed
            if self._type(a) == self._type(b)
        ]
        if not pairs or len(pairs) != len(conjuncts(on)):
            return False
        for name, item in self._sources.items():
            positions = _columns(name, [column for pair in pairs for column in pair])
            row = self._relations.row(item)
            filled = z3.Implies(row.holds, z3.And([row.cell(n).present for n in positions]))
            if not is_unique(self._relations, item, positions):
                return False
            if not self._relations.model.follows(filled):
                return False
        return True


def _set_is_unique(relations: Relations, operation: exp.SetOperation, known: Set[int]) -> bool:
    if operation.args.get("distinct") and len(known) == len(operation.selects):
        return True
    left, right = relations.row(operation.this), relations.row(operation.expression)
    if any(left.cell(n).type != right.cell(n).type for n in known):
        return False  # A conversion could make two values equal.
    if not is_unique(relations, operation.this, known):
        return False
    if not isinstance(operation, exp.Union):
        return True
    overlap = z3.And(left.holds, right.holds, *(same(left.cell(n), right.cell(n)) for n in known))
    right_is_unique = is_unique(relations, operation.expression, known)
    return right_is_unique and relations.model.follows(z3.Not(overlap))


def _equalities(condition: exp.Expr | None) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """Yield both directions of each `a = b` that a condition requires."""
    for part in conjuncts(condition):
        if isinstance(part, exp.EQ | exp.NullSafeEQ) and is_repeatable(part):
            left, right = bare(part.this), bare(part.expression)
            if not (isinstance(left, exp.Any | exp.All) or isinstance(right, exp.Any | exp.All)):
                yield from ((left, right), (right, left))


def _columns(source: str, expressions: Iterable[exp.Expr]) -> set[int]:
    return {position(e) for e in expressions if isinstance(e, exp.Column) and e.table == source}
